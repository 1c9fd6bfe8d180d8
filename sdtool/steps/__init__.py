"""Every kind of step. Importing them is cheap: each loads its kernels when it first runs."""

from sdtool.steps import affine, chain, codes, machines, normalize, structure

__all__ = ["affine", "chain", "codes", "machines", "normalize", "structure"]
