"""Ways to hold rows out."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastreg.assess.rows import Rows, count_rows, group_codes, take
from fastreg.data.options import check_count, check_flag
from fastreg.data.splits import (
    EachRow,
    Folds,
    Partition,
    Split,
    Splits,
    is_leave_one_out,
    listed,
    read_splits,
)
from fastreg.kernels.arrays import Integers
from fastreg.selection.fit import DEFAULT_FOLDS


def seeded(seed: int) -> np.random.Generator:
    return np.random.default_rng(check_count("seed", seed, 0))


def part_labels(
    n_rows: int,
    shares: Sequence[float],
    groups: Integers | None,
    random: np.random.Generator | None,
) -> Integers:
    """The part of each row; no part is empty. Without `random`, in order of first appearance."""
    if groups is None:
        sizes = np.ones(n_rows, np.int64)
    else:
        _, first, codes, sizes = np.unique(groups, True, True, True)
        # Numbered by appearance, so that the groups' names do not matter.
        appearance = np.argsort(first)
        codes, sizes = np.argsort(appearance)[codes], sizes[appearance]
    if len(sizes) < len(shares):
        unit = "row" if groups is None else "group"
        raise ValueError(f"{len(sizes)} {unit}(s) cannot be split into {len(shares)} parts")
    order = np.arange(len(sizes)) if random is None else random.permutation(len(sizes))
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    edges = np.searchsorted(middles, np.cumsum(shares[:-1]) * n_rows)
    steps = np.arange(1, len(shares))
    edges = np.maximum.accumulate((edges - steps).clip(0, len(sizes) - len(shares))) + steps
    labels = np.empty(len(sizes), np.int64)
    labels[order] = np.repeat(np.arange(len(shares)), np.diff(np.r_[0, edges, len(sizes)]))
    return labels if groups is None else labels[codes]


def partition(labels: Integers) -> list[Integers]:
    return [np.flatnonzero(labels == part) for part in range(labels.max() + 1)]


def _share(argument: str, size: Any, n_rows: int) -> float:
    if isinstance(size, Real) and not isinstance(size, bool):
        share = float(size) / (n_rows if isinstance(size, Integral) else 1)
        if 0 < share < 1:
            return share
    raise ValueError(
        f"{argument} must be a share between 0 and 1, or a number of rows from 1 to "
        f"{n_rows - 1:,}, not {size!r}"
    )


def read_cv(cv: Any, data: Rows, seed: int, labels: Any) -> tuple[Splits, str]:
    """The splits that `cv` stands for, and their description. `labels` is `groups`, as given."""
    n_rows, groups, seed = data.n_rows, data.groups, check_count("seed", seed, 0)
    n_units = n_rows if groups is None else len(np.unique(groups))
    if n_units < 2:
        raise ValueError(f"holding out needs 2 {'rows' if groups is None else 'groups'} or more")
    if is_leave_one_out(cv):
        if groups is None:
            return EachRow(n_rows), "leave-one-out"
        return Partition(np.unique(groups, return_inverse=True)[1], n_units), "leave-one-group-out"
    if isinstance(cv, Real) and not isinstance(cv, Integral):
        share = _share("cv", cv, n_rows)
        split = Split(*partition(part_labels(n_rows, (1 - share, share), groups, seeded(seed))))
        return [split], f"a hold-out of {len(split.test):,} rows"
    if cv is None or isinstance(cv, Integral):
        cv = Folds(min(DEFAULT_FOLDS, n_units) if cv is None else int(cv), seed)
    if isinstance(cv, Folds):
        return read_splits(cv, n_rows, groups=groups), f"{cv.n_splits}-fold cross-validation"
    # A splitter's folds may depend on how the labels sort.
    labels = groups if isinstance(labels, str) else labels
    splits = listed(read_splits(cv, n_rows, data.X, data.y, labels), n_rows)
    if len(splits) == 1:
        return splits, f"a hold-out of {len(splits[0].test):,} rows"
    return splits, f"cross-validation on {len(splits):,} splits"


class Parts(NamedTuple):
    """Each is the rows of the one array given, or a tuple with the rows of each."""

    train: Any
    validation: Any
    test: Any


def train_validation_test_split(
    *arrays: Any,
    validation: float = 0.2,
    test: float = 0.2,
    groups: Any = None,
    shuffle: bool = True,
    seed: int = 0,
) -> Parts:
    """Split arrays, sparse matrices or frames alike into three; rows keep their order in each.

    `validation` and `test` are shares of all the rows, or numbers of rows. `groups`, an array or a
    column of the first frame, keeps each group whole. With `shuffle=False` the test rows come last,
    as suits a time series.
    """
    if not arrays:
        raise TypeError("pass at least one array or frame to split")
    counts = [count_rows(array, f"array {index}") for index, array in enumerate(arrays)]
    if len(set(counts)) > 1:
        raise ValueError(f"the arrays must have the same number of rows, but have {counts}")
    n_rows = counts[0]
    if n_rows < 3:
        raise ValueError(f"{n_rows} row(s) cannot be split into 3 parts")
    held = _share("validation", validation, n_rows), _share("test", test, n_rows)
    if sum(held) > 1 - 1e-12:
        raise ValueError(f"validation={validation} and test={test} leave no rows to train on")
    labels = part_labels(
        n_rows,
        (1 - sum(held), *held),
        group_codes(groups, arrays[0], n_rows),
        seeded(seed) if check_flag("shuffle", shuffle) else None,
    )
    taken = [tuple(take(array, rows) for array in arrays) for rows in partition(labels)]
    return Parts(*(each if len(arrays) > 1 else each[0] for each in taken))
