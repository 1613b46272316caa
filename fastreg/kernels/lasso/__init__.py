"""Compiled parts of the lasso and the elastic net."""
