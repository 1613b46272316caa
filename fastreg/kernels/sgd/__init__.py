"""Compiled parts of stochastic gradient descent."""
