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
from fastreg.plot.paths import coefficient_path
from fastreg.plot.residuals import residual_diagnostics

__all__ = [
    "bias_variance",
    "coefficient_path",
    "complexity_curve",
    "cv_curve",
    "learning_curve",
    "residual_diagnostics",
]
