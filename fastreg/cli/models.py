"""The models of `fastreg fit`, and the options that they take."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import fastreg
from fastreg.cli.reading import COLUMN_LIST
from fastreg.data.scan import Scan
from fastreg.data.scan.gathering import join


def count_or_cv(text: str) -> int | str:
    return text if text == "cv" else int(text)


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
    "method": ("--method", {"help": "exhaustive, forward, backward or stepwise; reml or gcv"}),
    "criterion": ("--criterion", {"help": "bic (default), ebic, aic, cp, adjr2 or cv"}),
    "size": ("--size", {"type": int, "help": "choose this many columns"}),
    "max_size": ("--max-size", {"type": int, "help": "choose at most this many"}),
    "n_best": ("--n-best", {"type": int, "metavar": "N", "help": "list this many of each size"}),
    "force": ("--force", COLUMN_LIST | {"help": "keep these in every subset"}),
    "time_limit": ("--time-limit", {"type": float, "metavar": "SECONDS", "help": "default: 60"}),
    "family": ("--family", {"help": "gaussian (default), binomial, poisson or gamma"}),
    "offset": ("--offset", {"metavar": "COLUMN", "help": "a term with coefficient 1"}),
    "epsilon": ("--epsilon", {"type": float, "help": "scales to an outlier (default: 1.35)"}),
    "quantile": ("--quantile", {"type": float, "help": "default: 0.5, the median"}),
    "degree": ("--degree", {"type": count_or_cv, "help": "a number; for a polynomial, or cv"}),
    "max_degree": ("--max-degree", {"type": int, "help": "the highest that cv tries"}),
    "n_basis": ("--n-basis", {"type": int, "help": "the functions for each column"}),
    "linear": ("--linear", COLUMN_LIST | {"help": "do not smooth these"}),
    "span": ("--span", {"type": float, "help": "the share of the rows in each window"}),
    "bandwidth": ("--bandwidth", {"type": float, "help": "the radius of each window"}),
    "robust": ("--robust", {"action": "store_true", "help": "weigh outliers down"}),
    "hidden": ("--hidden", {"type": int, "help": "the number of units (default: 10)"}),
    "n_terms": ("--terms", {"type": int, "help": "the number of projections"}),
}
TUNING = ("cv", "rule")


class Model(NamedTuple):
    """`function` is a public name. Without `--alpha`, `tuner` stands in for it, on 10 folds."""

    function: str
    options: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = {}
    tuner: str | None = None
    part: str | None = None  # the attribute of the result that holds the model, if it is not one
    is_linear: bool = True
    in_memory: bool = False

    def is_tuned(self, given: Mapping[str, Any]) -> bool:
        return self.tuner is not None and "alpha" not in given

    def accepted(self, given: Mapping[str, Any]) -> tuple[str, ...]:
        tuning = TUNING if self.is_tuned(given) else ()
        return ("fit_intercept",) * self.is_linear + self.options + tuning

    def fit(self, rows: Scan, given: Mapping[str, Any]) -> Any:
        keywords, function = {**self.defaults, **given}, self.function
        if self.tuner is not None and self.is_tuned(given):
            keywords, function = {"cv": 10, **keywords}, self.tuner
        if "groups" in keywords:
            keywords.setdefault("cov_type", "cluster")
        data = join(list(rows.batches())) if self.in_memory else rows
        return getattr(fastreg, function)(data, **keywords)


PENALISED, SCALED = ("alpha", "standardize"), {"standardize": True}
SEARCH = ("method", "criterion", "size", "max_size", "n_best", "force", "time_limit")
WINDOW = ("span", "bandwidth", "robust")
Curve = partial(Model, is_linear=False)
Held = partial(Curve, in_memory=True)

MODELS = {
    "ols": Model("ols", ("cov_type", "groups")),
    "ridge": Model("ridge", PENALISED, SCALED, "ridge_cv"),
    "lasso": Model("lasso", PENALISED, SCALED, "lasso_cv"),
    "elastic-net": Model("lasso", (*PENALISED, "l1_ratio"), SCALED | {"l1_ratio": 0.5}, "lasso_cv"),
    "glm": Model("glm", ("family", "offset", *PENALISED), SCALED),
    "huber": Model("huber", ("epsilon", *PENALISED), SCALED | {"alpha": 0}),
    "quantile": Model("quantile", ("quantile", *PENALISED), SCALED),
    "sgd": Model("sgd", ("loss",), {"random_state": 0}),
    "subset": Model("best_subset", (*SEARCH, *TUNING), part="best"),
    "polynomial": Curve("polynomial", ("degree", "max_degree", *TUNING)),
    "spline": Curve("spline", ("n_basis", "linear", "method", "alpha")),
    "local": Held("local_regression", ("degree", *WINDOW)),
    "kernel": Held("kernel_regression", WINDOW),
    "neural": Held("neural_fit", ("hidden", "alpha")),
    "pursuit": Held("projection_pursuit", ("n_terms",)),
}
