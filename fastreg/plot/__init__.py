"""Pictures of paths, curves and residuals. Nothing is shown or saved until you ask matplotlib."""

# ruff: noqa: E402
from fastreg.data.extras import require

require("matplotlib", "fastreg.plot")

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
