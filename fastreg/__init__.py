"""Regression at memory speed, right by default."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

try:
    from fastreg.kernels.dispatch import VARIANT as SIMD_VARIANT
except ModuleNotFoundError as error:
    if error.name != "fastreg.kernels.dispatch":
        raise
    raise ImportError(
        f"fastreg was imported from its source folder, {__path__[0]}, which holds no compiled "
        "code. Start Python in another folder, or with -P, to use the installed package."
    ) from None

from fastreg.data.source import UnseenLevelWarning
from fastreg.data.splits import Folds
from fastreg.data.threads import get_num_threads, set_num_threads
from fastreg.linear.fit import LinearFit, Path
from fastreg.linear.iterative import ConvergenceWarning
from fastreg.linear.ols import ols
from fastreg.linear.ols_result import OLSResult
from fastreg.linear.ridge import RidgePath, ridge, ridge_path
from fastreg.moments.moments import Moments

if TYPE_CHECKING:
    from fastreg.estimators.least_squares import LinearRegression, Ridge

__version__ = "0.1.0"

# These need scikit-learn, which takes most of a second to import.
_LAZY = {
    "LinearRegression": "estimators.least_squares",
    "Ridge": "estimators.least_squares",
}

__all__ = [
    "SIMD_VARIANT",
    "ConvergenceWarning",
    "Folds",
    "LinearFit",
    "LinearRegression",
    "Moments",
    "OLSResult",
    "Path",
    "Ridge",
    "RidgePath",
    "UnseenLevelWarning",
    "get_num_threads",
    "ols",
    "ridge",
    "ridge_path",
    "set_num_threads",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'fastreg' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fastreg.{_LAZY[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
