"""Regression at memory speed, right by default."""

from typing import Any

import lazy_loader

try:
    from fastreg.kernels.dispatch import VARIANT as SIMD_VARIANT  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "fastreg.kernels.dispatch":
        raise
    raise ImportError(
        f"fastreg was imported from its source folder, {__path__[0]}, which holds no compiled "
        "code. Start Python in another folder, or with -P, to use the installed package."
    ) from None

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each loads on first use, since the estimators need
# scikit-learn, which takes most of a second to import.
_load, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "plot"]  # which needs an extra


def __getattr__(name: str) -> Any:
    if name not in _names:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = _load(name)
    return value
