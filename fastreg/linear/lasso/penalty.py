"""The checked options of an elastic-net fit."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastreg.data.arrays import as_numbers
from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.options import check_flag, check_number
from fastreg.data.schema import Schema
from fastreg.kernels.arrays import Floats

TOLERANCE = 1e-9
MOST_ITERATIONS = 100_000
# A gap this small is rounding error, whatever tolerance was asked for.
SMALLEST_GAP = 1e-13

# The columns of an array of terms.
L1, L2, LOWER, UPPER = range(4)
PLAIN_TERM = np.array([1, 1, -np.inf, np.inf])


def deviations_of(norms: Floats, weight: float) -> Floats:
    return np.where(norms > 0, norms / np.sqrt(weight), 1)


class Penalty(NamedTuple):
    """Row j of `terms` holds feature j's factors for the two penalties, and its bounds."""

    terms: Floats
    l1_ratio: float
    standardize: bool
    relax: float
    tol: float
    max_iter: int

    def terms_in(self, norms: Floats, weight: float) -> Floats:
        """The terms on the scale of `standardize`, for columns with these centred norms."""
        deviations = deviations_of(norms, weight)
        terms = self.terms.copy()
        terms[:, L1] *= deviations
        terms[:, L2] *= deviations**2
        return terms


def _per_feature(schema: Schema, argument: str, given: Any, default: float) -> Floats:
    """From one number, one for each column of X, or some by name. Levels share their column's."""
    values = np.full(schema.n_inputs, default)
    if hasattr(given, "keys") and schema.names and all(isinstance(k, str) for k in given.keys()):  # noqa: SIM118
        given = dict(given)
    if isinstance(given, Mapping):
        # A key that is a frame's integer label means that column, not that position.
        labels = set(schema.names or ())
        columns = [schema.find(str(key) if str(key) in labels else key, argument) for key in given]
        chosen = as_numbers(list(given.values()), argument)
        if chosen.ndim != 1:
            raise ValueError(f"{argument} must give one number for each column that it names")
        values[columns] = chosen
    elif given is not None:
        chosen = as_numbers(given, argument)
        if chosen.shape not in ((), values.shape):
            raise ValueError(
                f"{argument} must be a number, or one for each of the {len(values):,} columns of "
                f"X, but has shape {chosen.shape}"
            )
        values[:] = chosen
    if np.isnan(values).any():
        name = schema.input_names[np.isnan(values).argmax()]
        raise ValueError(f"{argument} is NaN for column {name!r}")
    return np.repeat(values, np.diff(schema.starts)) if schema.categories else values


def _set_bounds(terms: Floats, schema: Schema, bounds: Any) -> None:
    if isinstance(bounds, str | Mapping) or not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (lower, upper), not {bounds!r}")
    lower = np.maximum(_per_feature(schema, "bounds[0]", bounds[0], -np.inf), terms[:, LOWER])
    upper = _per_feature(schema, "bounds[1]", bounds[1], np.inf)
    if (empty := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
        j = empty.argmax()
        raise ValueError(
            f"bounds leave no value for column {schema.feature_names[j]!r}: "
            f"it must be at least {lower[j]} and at most {upper[j]}"
        )
    terms[:, LOWER], terms[:, UPPER] = lower, upper


def _set_factors(terms: Floats, schema: Schema, penalty_factor: Any) -> None:
    factors = _per_feature(schema, "penalty_factor", penalty_factor, 1.0)
    if factors.min() < 0:
        name = schema.feature_names[factors.argmin()]
        raise ValueError(f"penalty_factor must not be negative, but is for column {name!r}")
    terms[:, L1] = terms[:, L2] = factors
    barred = np.isinf(factors)
    nearest_zero = np.clip(0, terms[barred, LOWER], terms[barred, UPPER])
    terms[barred, :LOWER], terms[barred, LOWER:] = 1, nearest_zero[:, None]


def check_penalty(
    schema: Schema,
    l1_ratio: float = 1.0,
    standardize: bool = False,
    penalty_factor: Any = None,
    positive: bool = False,
    bounds: Any = None,
    relax: float = 0.0,
    tol: float = TOLERANCE,
    max_iter: int = MOST_ITERATIONS,
) -> Penalty:
    if not isinstance(max_iter, Integral) or int(max_iter) < 1:
        raise ValueError(f"max_iter must be a positive integer, not {max_iter!r}")
    terms = np.empty((schema.starts[-1], 4))
    terms[:] = PLAIN_TERM
    if check_flag("positive", positive):
        terms[:, LOWER] = 0
    if bounds is not None:
        _set_bounds(terms, schema, bounds)
    if penalty_factor is not None:
        _set_factors(terms, schema, penalty_factor)
    return Penalty(
        terms,
        check_number("l1_ratio", l1_ratio, 0, 1),
        check_flag("standardize", standardize),
        check_number("relax", relax, 0, 1),
        max(check_number("tol", tol), SMALLEST_GAP),
        min(int(max_iter), 2**62),
    )


def warn_if_short(gaps: Floats, penalty: Penalty) -> None:
    if not (gaps <= penalty.tol).all():
        warnings.warn(
            f"{np.count_nonzero(~(gaps <= penalty.tol))} of {gaps.size} fit(s) stopped short, with "
            f"a duality gap of up to {gaps.max():.1e} of y'y against tol={penalty.tol:.0e}; raise "
            f"max_iter (now {penalty.max_iter:,}) or alpha",
            ConvergenceWarning,
            stacklevel=3,
        )
