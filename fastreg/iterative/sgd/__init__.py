"""Preconditioned minibatch stochastic gradient descent."""

from fastreg.iterative.sgd.fitting import sgd
from fastreg.iterative.sgd.learner import DivergenceError
from fastreg.iterative.sgd.result import SGDResult

__all__ = ["DivergenceError", "SGDResult", "sgd"]
