"""Seeded starting points, for functions with many local minima."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from fastreg.data.arrays import as_numbers
from fastreg.data.options import check_count
from fastreg.kernels.arrays import Floats
from fastreg.optimize.bounds import Box
from fastreg.optimize.local import BadStartError

Run = TypeVar("Run")


def read_point(values: Any, argument: str) -> Floats:
    point = np.array(as_numbers(values, argument), dtype=np.float64, ndmin=1)
    if point.ndim != 1 or not len(point):
        raise ValueError(f"{argument} must be a vector of numbers, but has shape {point.shape}")
    if not np.isfinite(point).all():
        index = np.isfinite(point).argmin()
        raise ValueError(f"{argument} must be finite, but holds {point[index]} at position {index}")
    return point


def generator(seed: Any, argument: str = "seed") -> np.random.Generator:
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"{argument} must be None, an integer from 0 up or a generator, not {seed!r}"
        ) from None


def starting_points(first: Floats, starts: Any, box: Box | None, seed: Any) -> list[Floats]:
    """`first`, then the rows of `starts`, or as many draws as make that count.

    Between two bounds the draws form a Latin hypercube. Elsewhere they are normal about `first`,
    with a deviation of its own size, or of 1 where it is zero.
    """
    size = len(first)
    if not isinstance(starts, Integral):
        given = as_numbers(starts, "starts")
        if given.ndim != 2 or given.shape[1] != size:
            raise ValueError(f"starts must be a count or have shape (k, {size}), not {starts!r}")
        return [first, *(read_point(row, "starts") for row in given)]
    count = check_count("starts", starts, 1) - 1
    if not count:
        return [first]
    random = generator(seed)
    draws = first + np.where(first != 0, np.abs(first), 1) * random.standard_normal((count, size))
    if box is not None:
        strata = random.permuted(np.tile(np.arange(count), (size, 1)), axis=1).T
        shares = (strata + random.random((count, size))) / count
        # Reflected, so that draws do not pile up on a single bound.
        draws = 2 * box.nearest(draws) - draws
        low, high, shares = box.low[box.closed], box.high[box.closed], shares[:, box.closed]
        draws[:, box.closed] = (1 - shares) * low + shares * high
    return [first, *draws]


def run_each(
    points: Iterable[Floats], run: Callable[[Floats], Run], value: Callable[[Run], float]
) -> tuple[Run, Floats]:
    """The run of least value, and all the values: infinite where a start had no finite one."""
    best, values, refusal = None, [], None
    for point in points:
        try:
            found = run(point)
        except BadStartError as error:
            refusal = error
            values.append(np.inf)
            continue
        values.append(value(found))
        if best is None or values[-1] < value(best):
            best = found
    if best is None:
        assert refusal is not None
        raise refusal
    return best, np.array(values)
