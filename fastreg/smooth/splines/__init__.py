"""Penalised splines and additive models."""

from fastreg.smooth.splines.fitting import spline
from fastreg.smooth.splines.result import SplineFit
from fastreg.smooth.splines.terms import Term

__all__ = ["SplineFit", "Term", "spline"]
