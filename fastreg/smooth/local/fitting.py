"""The public functions, and the checks of their arguments."""

import math
from typing import Any, Literal

import numpy as np

from fastreg.basis.rows import as_column
from fastreg.data.arrays import as_numbers
from fastreg.data.faults import refuse_no_rows
from fastreg.data.options import check_choice, check_number
from fastreg.data.source import Missing, training_source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.local.local_points import WIDEST
from fastreg.kernels.local.local_rows import units_of
from fastreg.kernels.local.local_window import count_terms
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import frozen, numeric_reader
from fastreg.linear.small import assemble
from fastreg.smooth.local.choice import choose_span_or_bandwidth, choose_width
from fastreg.smooth.local.points import points_of
from fastreg.smooth.local.result import LocalFit
from fastreg.smooth.local.robustness import robust_weights
from fastreg.smooth.local.rows import check_in_memory, read_rows
from fastreg.smooth.local.smoother import KERNELS, Kernel, Smoother

MOST_TERMS = 500
ROBUST_ITERATIONS = 3


@takes_turns
def local_regression(
    X: Any,
    y: Any = None,
    span: float | Literal["cv"] | None = None,
    degree: int = 1,
    *,
    bandwidth: Any = None,
    kernel: Kernel = "tricube",
    robust: bool | int = False,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> LocalFit:
    """Predict each point by a polynomial, fitted with weights that fall with distance from it.

    Every fit is exact: none is interpolated from others (Cleveland and Devlin, 1988).

    Parameters
    ----------
    X : array of shape (n,) or (n, p), or a frame of numeric columns
        Distances are measured after scaling each column to unit variance.
    y : array of shape (n,), or the name of a column of X
    span : float or "cv"
        Each window reaches the nearest `floor(span * n)` rows. "cv" chooses it by leave-one-out.
        So does the default, which also tries a bandwidth if a few points are very heavy.
    degree : {0, 1, 2}
    bandwidth : float, one float for each column, or "cv"
        A fixed radius instead, in the units of X; for the Gaussian, its standard deviation.
    kernel : {"tricube", "biweight", "epanechnikov", "triangular", "uniform", "gaussian"}
    robust : bool or int
        The number of refits that weigh outliers down; True means three.
    sample_weight : array of shape (n,), or the name of a column of X
    missing : {"error", "drop"}
    """
    if span is not None and bandwidth is not None:
        raise ValueError("give span or bandwidth, not both")
    check_choice("kernel", kernel, KERNELS)
    if not isinstance(degree, (int, np.integer)) or degree not in (0, 1, 2):
        raise ValueError(f"degree must be 0, 1 or 2, not {degree!r}")
    n_iterations = ROBUST_ITERATIONS * int(robust) if type(robust) in (bool, np.bool_) else robust
    if not isinstance(n_iterations, (int, np.integer)) or n_iterations < 0:
        raise ValueError(f"robust must be True, False or a number of iterations, not {robust!r}")
    is_span = bandwidth is None
    width = span if is_span else bandwidth
    is_chosen = width is None or (isinstance(width, str) and width == "cv")

    check_in_memory(X)
    source = training_source(as_column(X), y, sample_weight, None, missing)
    schema = source.schema
    if schema.n_targets != 1:
        raise ValueError(f"a local fit takes one target, but y has {schema.n_targets} columns")
    if (n_terms := count_terms(schema.n_inputs, degree)) > MOST_TERMS:
        raise ValueError(
            f"degree {degree} in {schema.n_inputs:,} columns needs {n_terms:,} terms at every "
            f"point; the limit is {MOST_TERMS}"
        )
    values, spreads, weights = read_rows(source, True)
    n_dropped = 0
    if weights is not None and not weights.all():
        n_dropped = int(np.count_nonzero(np.isnan(values).any(axis=1))) * source.drops_missing
        values, weights = values[weights > 0], weights[weights > 0]
        if not len(values):
            refuse_no_rows(n_dropped, sample_weight is not None)
    x, targets = frozen(values)[:, :-1], values[:, -1]

    if is_chosen or is_span:
        units = units_of(x, spreads, weights)
    else:
        units = _check_bandwidths(bandwidth, spreads[:-1])
    size = check_number("span", span, 1e-300) if is_span and not is_chosen else 1.0
    smoother = Smoother(kernel, int(degree), size, is_span)

    points, factors, widths, errors = points_of(x, targets, weights, units), None, None, None
    choose = choose_span_or_bandwidth if width is None else choose_width
    # Outliers sway the first choice, so a robust fit chooses again without them.
    for _ in range(1 + bool(is_chosen and n_iterations)):
        if is_chosen:
            judged = points if factors is None else points.reweighted(factors)
            smoother, widths, errors = choose(smoother, judged)
        if n_iterations:
            factors = robust_weights(smoother, points, int(n_iterations))
    if widths is not None and not smoother.is_span:
        widths = widths * units[np.isfinite(units).argmax()]
    return assemble(
        LocalFit,
        reader=numeric_reader(schema, source.drops_missing, "average"),
        x=x,
        y=targets,
        weights=frozen(points.row_masses if weights is None else weights),
        units=frozen(units),
        smoother=smoother,
        robust_weights=None if factors is None else points.unsorted(factors),
        widths=widths,
        loo_errors=errors,
        n_dropped=n_dropped,
        _plain_points=points,
        _points=points if factors is None else points.reweighted(factors),
    )


@takes_turns
def kernel_regression(
    X: Any,
    y: Any = None,
    bandwidth: Any = None,
    *,
    span: float | Literal["cv"] | None = None,
    kernel: Kernel = "gaussian",
    robust: bool | int = False,
    sample_weight: Any = None,
    missing: Missing = "error",
) -> LocalFit:
    """Predict each point by an average of y, weighted by distance (Nadaraya; Watson, 1964).

    This is `local_regression` of degree 0. By default the bandwidth is chosen by leave-one-out.
    """
    return local_regression(
        X,
        y,
        span,
        0,
        bandwidth="cv" if bandwidth is None and span is None else bandwidth,
        kernel=kernel,
        robust=robust,
        sample_weight=sample_weight,
        missing=missing,
    )


def _check_bandwidths(bandwidth: Any, spreads: list[float]) -> Floats:
    n_columns, values = len(spreads), [bandwidth] * len(spreads)
    if not isinstance(bandwidth, (float, str)):
        given = as_numbers(bandwidth, "bandwidth").astype(np.float64)
        values = np.full(n_columns, given if given.shape in ((), (n_columns,)) else 0).tolist()
    for value, spread in zip(values, spreads, strict=True):
        if isinstance(value, str) or not 0 < value < math.inf:
            raise ValueError(
                f'bandwidth must be "cv", a positive number, or one for each of the {n_columns} '
                f"column(s), not {bandwidth!r}"
            )
        if spread >= WIDEST * value:
            raise ValueError(f"bandwidth must be at least {1 / WIDEST:g} of the range of X")
    return np.array(values)
