"""How well any estimator predicts new rows, and why."""

from fastreg.assess.curves import complexity_curve, learning_curve
from fastreg.assess.decomposition import bias_variance
from fastreg.assess.results import BiasVariance, ComplexityCurve, CrossValidation, LearningCurve
from fastreg.assess.splits import train_validation_test_split
from fastreg.assess.validation import cross_validate

__all__ = [
    "BiasVariance",
    "ComplexityCurve",
    "CrossValidation",
    "LearningCurve",
    "bias_variance",
    "complexity_curve",
    "cross_validate",
    "learning_curve",
    "train_validation_test_split",
]
