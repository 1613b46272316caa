"""The classes that a file may name. Their names and arguments are part of the format."""

from importlib import import_module
from typing import Any

_CLASSES = {
    "assess.results": "BiasVariance ComplexityCurve CrossValidation LearningCurve",
    "basis.custom": "Custom",
    "basis.pieces": "Pieces",
    "basis.polynomial": "Polynomial Powers",
    "basis.radial": "Bumps Radial",
    "basis.splines": "BSpline NaturalSpline Splines",
    "data.schema": "Category Schema",
    "data.splits": "Folds",
    "estimators.basis": "BasisRegression PolynomialRegression",
    "estimators.cross_validated": "ElasticNetCV LassoCV RidgeCV",
    "estimators.glm": "GLM",
    "estimators.lasso": "ElasticNet Lasso",
    "estimators.least_squares": "LinearRegression Ridge",
    "estimators.local": "KernelRegression LocalRegression",
    "estimators.networks": "NeuralRegressor",
    "estimators.pursuit": "ProjectionPursuit",
    "estimators.robust": "HuberRegressor QuantileRegressor",
    "estimators.sgd": "SGDRegressor",
    "estimators.splines": "SplineRegression",
    "estimators.subsets": "SubsetRegression",
    "iterative.glm.result": "GLMResult",
    "iterative.huber": "HuberFit",
    "iterative.losses": "Loss",
    "iterative.network": "NetworkFit",
    "iterative.nonlinear_result": "NonlinearFit",
    "iterative.pursuit": "PursuitFit",
    "iterative.quantile.fitting": "QuantileFit",
    "iterative.sgd.curvature": "Curvature Sketch",
    "iterative.sgd.layout": "Layout",
    "iterative.sgd.learner": "Learner",
    "iterative.sgd.result": "SGDResult",
    "linear.fit": "LinearFit Path Reader",
    "linear.geometry": "Geometry",
    "linear.lasso.results": "LassoFit LassoPath",
    "linear.ols_result": "OLSResult",
    "linear.ridge_path": "RidgePath",
    "linear.sandwich": "Sandwich",
    "linear.subsets.columns": "SubsetReader",
    "linear.subsets.criteria": "Criteria",
    "linear.subsets.result": "HeldOut Shortlist Subset SubsetResult",
    "moments.coding": "Coding",
    "moments.equations": "Equations Factor",
    "moments.moments": "Moments",
    "moments.running": "Running Training",
    "moments.sums": "Sums",
    "selection.curve": "CVCurve",
    "selection.result": "CVFit",
    "selection.polynomial.degrees": "DegreeCurve",
    "selection.polynomial.result": "BasisFit",
    "smooth.local.result": "LocalFit",
    "smooth.local.smoother": "Smoother",
    "smooth.splines.result": "SplineFit",
    "smooth.splines.terms": "Term",
}
MODULES = {name: f"fastreg.{path}" for path, names in _CLASSES.items() for name in names.split()}
# These differ from the class that they are saved as only in when they compute.
STAND_INS = {"DeferredGeometry": "Geometry", "OrdinaryGeometry": "Geometry", "FewRows": "Training"}


def name_of(kind: type) -> str | None:
    """None for a class of Python's, another library's or the user's."""
    if not kind.__module__.startswith("fastreg.") or kind.__name__ == "NotSaved":
        return None
    name = STAND_INS.get(kind.__name__, kind.__name__)
    if name not in MODULES:
        raise TypeError(f"cannot save a {name}")
    return name


def class_named(name: str) -> Any:
    if name not in MODULES:
        raise ValueError(f"it names the unknown class {name!r}")
    return getattr(import_module(MODULES[name]), name)
