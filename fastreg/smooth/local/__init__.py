"""Kernel and local regression: a weighted polynomial fit around each point of prediction."""

from fastreg.smooth.local.fitting import kernel_regression, local_regression
from fastreg.smooth.local.result import LocalFit

__all__ = ["LocalFit", "kernel_regression", "local_regression"]
