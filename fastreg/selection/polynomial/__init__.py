"""Regression on a basis, and polynomials whose degree is chosen by cross-validation."""

from fastreg.selection.polynomial.degrees import DegreeCurve
from fastreg.selection.polynomial.fitting import Solver, fit_basis, fit_polynomial, polynomial
from fastreg.selection.polynomial.result import BasisFit

__all__ = ["BasisFit", "DegreeCurve", "Solver", "fit_basis", "fit_polynomial", "polynomial"]
