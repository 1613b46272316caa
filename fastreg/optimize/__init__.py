"""Minimisation of smooth functions, given in Python or compiled."""

from fastreg.optimize.interface import minimize
from fastreg.optimize.local import METHODS, Method, Settings, descend
from fastreg.optimize.result import Minimum, Status, Trace

__all__ = ["METHODS", "Method", "Minimum", "Settings", "Status", "Trace", "descend", "minimize"]
