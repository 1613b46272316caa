"""Expansion of rows in polynomial, spline and radial bases."""
