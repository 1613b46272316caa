"""What `fastreg fit` prints about a model."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from fastreg.data.faults import describe_missing
from fastreg.linear.summary import Summary, number, printable

# Attributes that go into the JSON if the model has them.
BY_COEFFICIENT = ("coef", "stderr", "pvalues")
OVERALL = (
    "intercept",
    "intercept_stderr",
    "r2",
    "r2_adj",
    "sigma",
    "df_resid",
    "aic",
    "bic",
    "alpha",
    "l1_ratio",
    "deviance",
    "null_deviance",
    "dispersion",
    "scale",
    "quantile",
    "degree",
    "edf",
    "span",
)


def _finite(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None


def as_json(fit: Any, missing: Mapping[str, int]) -> dict[str, Any]:
    report = {
        "target": fit.reader.coding.schema.target_labels[0],
        "n_obs": fit.n_obs,
        "n_dropped": fit.n_dropped,
        "missing": dict(missing),
        "intercept": None,
        "coef": {},
    }
    for name in OVERALL:
        if isinstance(value := getattr(fit, name, None), Real):
            report[name] = _finite(np.asarray(value).item())
    if hasattr(fit, "curve"):
        index = fit.curve.index(fit.rule)
        report["cv_error"] = _finite(float(fit.curve.mean[index]))
        report["cv_error_stderr"] = _finite(float(fit.curve.stderr[index]))
    for name in BY_COEFFICIENT:
        if isinstance(values := getattr(fit, name, None), np.ndarray):
            report[name] = dict(zip(fit.names, map(_finite, values.tolist()), strict=True))
    return report


def _subsets(search: Any) -> list[Any]:
    return [subset for ranked in search.ranked.values() for subset in ranked]


def search_as_json(search: Any) -> dict[str, Any]:
    subsets = [{"columns": each.names, "rss": _finite(each.rss)} for each in _subsets(search)]
    return {"optimal": bool(search.optimal), "subsets": subsets}


def search_as_text(search: Any) -> str:
    lines = [str(search)]
    if len(subsets := _subsets(search)) > len(search.ranked):
        lines.append(f"\n  size  {'RSS':>11}  columns")
        lines += (
            f"{each.size:6}  {number(each.rss, 6):>11}  {printable(' '.join(each.names))}".rstrip()
            for each in subsets
        )
    return "\n".join(lines)


def as_text(fit: Any, missing: Mapping[str, int]) -> str:
    notes = [f"Missing values by column: {describe_missing(missing)}."] if missing else []
    if not hasattr(fit, "summary"):
        return "\n".join([repr(fit), *notes])
    summary = fit.summary()
    notes = list(dict.fromkeys([*summary.notes, *notes]))
    return str(Summary(summary.sections, notes)).replace("in to_frame()", "in --json")
