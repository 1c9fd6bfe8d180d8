"""The table of stages and their methods. It imports nothing heavy, so that `--help` can read it.

A method's options are its keyword-only parameters. To add one, write it and name it here.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

PICTURES = ("images", "maps")
FEATURES = ("images", "maps", "vectors")


@dataclass(frozen=True)
class Stage:
    accepts: tuple[str, ...]
    methods: dict[str, str]  # "module:function" in `sdtool.methods`; the first is the default
    around: str | None = None  # takes the options that all the methods share, and calls the method

    def functions(self, method: str) -> list[Callable[..., Any]]:
        """The method, and then what goes around it."""
        names = [name.split(":") for name in (self.methods[method], self.around) if name]
        return [getattr(import_module(f"sdtool.methods.{module}"), name) for module, name in names]

    def defaults(self, method: str) -> dict[str, Any]:
        """Every option that the method takes."""
        return {
            k: v for function in self.functions(method) for k, v in options_of(function).items()
        }


def options_of(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


def _in(module: str, *names: str) -> dict[str, str]:
    return {name: f"{module}:{name.replace('-', '_')}" for name in names}


STAGES = {
    "whiten": Stage(
        PICTURES, _in("whiten", "zca", "fourier", "lcn", "standardize", "rescale", "binarize")
    ),
    "learn-filters": Stage(
        PICTURES,
        _in("filters.conv", "conv")
        | _in("filters.sparse", "patch", "psd", "ipsd")
        | _in("filters.clusters", "kmeans", "sample")
        | _in("filters.boltzmann", "rbm", "bm", "dbn", "dbm")
        | _in("filters.fixed", "gabor", "leung-malik", "random"),
    ),
    "encode": Stage(PICTURES, _in("encode", "filters", "assign", "sift", "sift-rotated")),
    "refine": Stage(("maps",), _in("refine", "l1", "none", "gd", "mp", "omp", "group")),
    "pool": Stage(
        PICTURES,
        _in("pool", "gaussian", "boxcar")
        | {"max": "pool:maximum"}
        | _in("pool", "topographic", "pyramid", "none"),
        around="pool:around",
    ),
    "project": Stage(FEATURES, _in("project", "pca", "lde", "random", "none"), "project:around"),
    "classify": Stage(
        FEATURES,
        _in("classify", "svm", "logistic", "rbf-svm", "spm-svm", "nn", "ridge", "rbf-ridge"),
    ),
}
