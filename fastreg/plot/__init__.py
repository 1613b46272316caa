"""Pictures of paths, curves and residuals. Nothing is shown or saved until you ask matplotlib."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "matplotlib":
        raise
    raise ImportError(
        "fastreg.plot needs matplotlib. In the folder of fastreg's source, run: "
        'python -m pip install ".[plot]"'
    ) from None

from fastreg.plot.curves import bias_variance, complexity_curve, cv_curve, learning_curve
from fastreg.plot.optimizers import convergence, optimizer_path
from fastreg.plot.paths import coefficient_path
from fastreg.plot.residuals import residual_diagnostics
from fastreg.plot.smooths import additive_terms, fitted_curve
from fastreg.plot.subsets import subset_criterion, subset_membership

__all__ = [
    "additive_terms",
    "bias_variance",
    "coefficient_path",
    "complexity_curve",
    "convergence",
    "cv_curve",
    "fitted_curve",
    "learning_curve",
    "optimizer_path",
    "residual_diagnostics",
    "subset_criterion",
    "subset_membership",
]
