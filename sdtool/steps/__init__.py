"""Every kind of step. Importing them is cheap: each loads its kernels when it first runs."""

import pkgutil
from importlib import import_module

# A store may name any operation, and defining a step's class is what registers it.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
