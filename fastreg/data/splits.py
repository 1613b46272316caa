"""Which rows are held out: seeded balanced folds, or the splits of any scikit-learn splitter."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastreg.kernels.arrays import Integers, Numbers
from fastreg.kernels.folds import deal, shuffled_orders

ORDER_CELLS = 4096


class Split(NamedTuple):
    train: Integers
    test: Integers


@dataclass(frozen=True, eq=False)
class Partition(Sequence[Split]):
    """Split i holds out the rows labelled i. Made on demand: leave-one-out's hold n² numbers."""

    labels: Integers
    n_splits: int

    def __len__(self) -> int:
        return self.n_splits

    def __getitem__(self, index: Any) -> Any:
        held_out = self.labels == range(self.n_splits)[index]
        return Split(np.flatnonzero(~held_out), np.flatnonzero(held_out))


class EachRow(Partition):
    """Leave-one-out."""

    def __init__(self, n_rows: int) -> None:
        super().__init__(np.arange(n_rows), n_rows)


@lru_cache(maxsize=8)
def _orders(count: int, seed: int) -> Numbers:
    return shuffled_orders(ORDER_CELLS // count + 1, count, seed)


@dataclass(frozen=True)
class Folds:
    """What `cv=10` means, as a scikit-learn splitter.

    Every `n_splits` consecutive rows are dealt one to each fold, in a shuffled order. So the sizes
    differ by at most one, and a row's fold depends only on its number and the seed.
    """

    n_splits: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.n_splits, Integral) or not 2 <= self.n_splits < 2**31:
            raise ValueError(f"the number of folds must be 2 or more, not {self.n_splits!r}")
        if not isinstance(self.seed, Integral) or not 0 <= self.seed < 2**64:
            raise ValueError(f"seed must be an integer from 0 to 2**64 - 1, not {self.seed!r}")

    def sort_rows(
        self, first_row: int, start: int, stop: int, low: int, high: int
    ) -> tuple[Integers, Integers]:
        """See `kernels.folds.deal`."""
        orders = _orders(self.n_splits, self.seed)
        return deal(orders, self.seed, first_row, start, stop, low, high)

    def labels(self, n_rows: int, first_row: int = 0) -> Integers:
        """The fold of each of `n_rows` rows, numbered from `first_row`."""
        labels = np.empty(n_rows, np.int64)
        rows, spans = self.sort_rows(first_row, 0, n_rows, 0, self.n_splits)
        for fold, (start, stop) in enumerate(spans.tolist()):
            labels[rows[start:stop]] = fold
        return labels

    def check_rows(self, n_rows: int) -> None:
        if n_rows < self.n_splits:
            raise ValueError(
                f"cv asks for {self.n_splits} folds, but X has only {n_rows} sample(s)"
            )

    def of_rows(self, n_rows: int) -> Partition:
        self.check_rows(n_rows)
        return Partition(self.labels(n_rows), self.n_splits)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        return iter(self.of_rows(X.shape[0] if hasattr(X, "shape") else len(X)))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits


Splits: TypeAlias = Folds | Sequence[Split]


def is_leave_one_out(cv: Any) -> bool:
    """Whether `cv` is "loo", or scikit-learn's splitter for it."""
    return cv == "loo" if isinstance(cv, str) else type(cv).__name__ == "LeaveOneOut"


def read_splits(cv: Any, n_rows: int, X: Any = None, y: Any = None, groups: Any = None) -> Splits:
    """From a number of folds, "loo", a splitter, or pairs of training and test rows.

    With `groups`, a number of folds keeps each group whole.
    """
    if is_leave_one_out(cv):
        if groups is not None:
            raise ValueError("leave-one-out cannot keep groups whole; pass a number of folds as cv")
        if n_rows < 2:
            raise ValueError("leave-one-out needs at least 2 rows, but X has 1 sample")
        return EachRow(n_rows)
    folds = Folds(int(cv)) if isinstance(cv, Integral) else cv
    if isinstance(folds, Folds):
        folds.check_rows(n_rows)
        return folds if groups is None else _group_splits(folds, groups, n_rows)
    if isinstance(cv, str | bytes) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv must be a number of folds, 'loo', a splitter or (train, test) pairs, not {cv!r}"
        )
    splits = []
    for pair in cv.split(X, y, groups) if hasattr(cv, "split") else cv:
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"cv must yield (train, test) pairs of row numbers, not {pair!r}")
        splits.append(Split(*(_read_rows(rows, n_rows) for rows in pair)))
    if not splits:
        raise ValueError("cv yields no splits; a generator can be used only once")
    return splits


def listed(splits: Splits, n_rows: int) -> Sequence[Split]:
    return splits.of_rows(n_rows) if isinstance(splits, Folds) else splits


def _read_rows(values: Any, n_rows: int) -> Integers:
    rows = np.asarray(values)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (len(rows) and rows.dtype.kind not in "iu"):
        raise ValueError(f"cv must yield lists of row numbers, not {values!r}")
    lowest, highest = rows.min(initial=0), rows.max(initial=0)
    if lowest < -n_rows or highest >= n_rows:
        wrong = highest if highest >= n_rows else lowest
        raise ValueError(f"cv names row {wrong}, but X has {n_rows:,} rows")
    numbers = np.ascontiguousarray(rows, np.int64)
    return numbers % n_rows if lowest < 0 else numbers


def _group_splits(folds: Folds, groups: Any, n_rows: int) -> Partition:
    """Deal the groups, largest first, as `folds` deals rows."""
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {n_rows:,} rows")
    values = np.asarray(groups)
    _, first, codes, sizes = np.unique(
        values.astype(str) if values.dtype == object else values, True, True, True
    )
    if len(sizes) < folds.n_splits:
        raise ValueError(f"cv asks for {folds.n_splits} folds, but groups has {len(sizes)} values")
    by_group = np.empty_like(sizes)
    by_group[np.lexsort((first, -sizes))] = folds.labels(len(sizes))
    return Partition(by_group[codes], folds.n_splits)
