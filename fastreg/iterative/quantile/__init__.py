"""Quantile regression, solved exactly."""

from fastreg.iterative.quantile.fitting import QuantileFit, quantile

__all__ = ["QuantileFit", "quantile"]
