"""Bases for `BasisRegression`. Each expands the numeric columns, a block of rows at a time."""

from fastreg.basis.polynomial import Polynomial
from fastreg.basis.radial import Radial
from fastreg.basis.splines import BSpline, NaturalSpline

__all__ = ["BSpline", "NaturalSpline", "Polynomial", "Radial"]
