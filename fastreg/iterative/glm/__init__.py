"""Generalised linear models."""

from fastreg.iterative.glm.fitting import SeparationWarning, glm
from fastreg.iterative.glm.result import GLMResult

__all__ = ["GLMResult", "SeparationWarning", "glm"]
