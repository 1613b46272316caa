"""The models of `fastreg fit`, and the options that they take."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import fastreg
from fastreg.data.scan import Scan

# From the keyword of a fitting function to its option and what argparse needs for it.
OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "fit_intercept": ("--no-intercept", {"action": "store_false", "help": "fit through zero"}),
    "cov_type": ("--cov-type", {"help": "standard errors: classical, HC0 to HC3, or cluster"}),
    "groups": ("--groups", {"metavar": "COLUMN", "help": "cluster the errors by this column"}),
    "alpha": ("--alpha", {"type": float, "help": "fix the penalty"}),
    "l1_ratio": ("--l1-ratio", {"type": float, "help": "the share of L1 in the penalty"}),
    "standardize": (
        "--no-standardize",
        {"action": "store_false", "help": "penalise in the file's units"},
    ),
    "cv": ("--cv", {"type": int, "metavar": "FOLDS", "help": "the number of folds"}),
    "rule": ("--rule", {"help": "min, or 1se for the simplest model within a standard error"}),
    "loss": ("--loss", {"help": "squared (default), absolute or huber"}),
    "method": ("--method", {"help": "exhaustive (default), forward, backward or stepwise"}),
    "criterion": ("--criterion", {"help": "bic (default), ebic, aic, cp, adjr2 or cv"}),
    "size": ("--size", {"type": int, "help": "choose this many columns"}),
    "max_size": ("--max-size", {"type": int, "help": "choose at most this many"}),
    "time_limit": ("--time-limit", {"type": float, "metavar": "SECONDS", "help": "default: 60"}),
    "family": ("--family", {"help": "gaussian (default), binomial, poisson or gamma"}),
    "offset": ("--offset", {"metavar": "COLUMN", "help": "a term with coefficient 1"}),
    "epsilon": ("--epsilon", {"type": float, "help": "scales to an outlier (default: 1.35)"}),
    "quantile": ("--quantile", {"type": float, "help": "default: 0.5, the median"}),
}
TUNING = ("cv", "rule")


class Model(NamedTuple):
    """`function` is a public name. Without `--alpha`, `tuner` stands in for it, on 10 folds."""

    title: str
    function: str
    options: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = {}
    tuner: str | None = None
    part: str | None = None  # the attribute of the result that holds the model, if it is not one

    def is_tuned(self, given: Mapping[str, Any]) -> bool:
        return self.tuner is not None and "alpha" not in given

    def accepted(self, given: Mapping[str, Any]) -> tuple[str, ...]:
        return ("fit_intercept", *self.options, *(TUNING if self.is_tuned(given) else ()))

    def fit(self, rows: Scan, given: Mapping[str, Any]) -> Any:
        keywords, function = {**self.defaults, **given}, self.function
        if self.tuner is not None and self.is_tuned(given):
            keywords, function = {"cv": 10, **keywords}, self.tuner
        if "groups" in keywords:
            keywords.setdefault("cov_type", "cluster")
        return getattr(fastreg, function)(rows, **keywords)


PENALISED, SCALED = ("alpha", "standardize"), {"standardize": True}
SEARCH = ("method", "criterion", "size", "max_size", "time_limit")

MODELS = {
    "ols": Model("Least squares", "ols", ("cov_type", "groups")),
    "ridge": Model("Ridge", "ridge", PENALISED, SCALED, "ridge_cv"),
    "lasso": Model("Lasso", "lasso", PENALISED, SCALED, "lasso_cv"),
    "elastic-net": Model(
        "Elastic net", "lasso", (*PENALISED, "l1_ratio"), SCALED | {"l1_ratio": 0.5}, "lasso_cv"
    ),
    "glm": Model("GLM", "glm", ("family", "offset", *PENALISED), SCALED),
    "huber": Model("Huber regression", "huber", ("epsilon", *PENALISED), SCALED | {"alpha": 0}),
    "quantile": Model("Quantile regression", "quantile", ("quantile", *PENALISED), SCALED),
    "sgd": Model("Stochastic gradient descent", "sgd", ("loss",), {"random_state": 0}),
    "subset": Model("Best subset", "best_subset", (*SEARCH, *TUNING), part="best"),
}
