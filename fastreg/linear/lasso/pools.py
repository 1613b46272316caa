"""Passes over all of a wide X, and the pool of columns copied from it; dense and sparse."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg.data.threads import each_on_threads
from fastreg.kernels.arrays import Flags, Floats, Integers, Numbers
from fastreg.kernels.lasso.columns import Columns, DenseColumns
from fastreg.kernels.lasso.screening import SLACK, ColumnReader
from fastreg.kernels.lasso.sparse_columns import VECTORS, SparseColumns, SparseReader
from fastreg.kernels.sums import MAGNITUDE_NOISE
from fastreg.kernels.table import Table

CELLS_A_TASK = 1 << 19
CELLS_A_STORED_VALUE = 8
SHORTEST_RUN = 256


def beyond_rounding(norms: Any, means: Any, weight: float) -> Any:
    """Whether columns with these centred norms vary by more than storing them could explain."""
    return norms > MAGNITUDE_NOISE * np.sqrt(weight) * np.abs(means)


class Pool(ABC):
    """The rows with a positive root, centred or not. Vectors have an entry for each of `rows`.

    After `begin`, `columns` holds feature `held[i]`, less `origins[i]`, in slot i.
    """

    reader: ColumnReader | SparseReader
    rows: Integers
    columns: Columns
    held: Integers
    origins: Floats
    error: float  # bounds the rounding in `products`, for unit vectors
    narrowest = 1  # the fewest neighbouring features that are read at full speed

    def __init__(self, roots: Floats, n_features: int, cells: float, centre: bool, threads: bool):
        self.roots, self.n_features, self.cells, self.centre = roots, n_features, cells, centre
        self.weight = float(np.square(roots).sum())
        self.most_threads = None if threads else 1

    def _share(self, work: Callable[[int, int], object], count: int | None = None) -> None:
        """Call `work(start, stop)` on bands of all the features, or of `count` of them."""
        count = self.n_features if count is None else count
        n_pairs = round(self.cells * count / self.n_features / (2 * CELLS_A_TASK))
        n_tasks = 2 * min(n_pairs, 1 + self.n_features // (4 * self.narrowest)) or 1
        starts = range(0, count, SLACK * -(-count // (SLACK * n_tasks)) or 1)
        each_on_threads(
            len(starts),
            lambda task: work(starts[task], min(starts[task] + starts.step, count)),
            self.most_threads,
        )

    def measure(self) -> tuple[Floats, Floats]:
        """Each feature's mean, and its norm about that; zero if it is constant."""
        means, squares = found = np.zeros((2, self.n_features))
        self._share(lambda start, stop: self.reader.measure(start, stop, found))
        norms = np.sqrt(np.maximum(squares, 0))
        with np.errstate(invalid="ignore"):
            return means, norms * beyond_rounding(norms, means, self.weight)

    def begin(self, target: Floats, shift: Floats, sizes: Floats) -> None:
        """Start with no features. `sizes` are at least their norms about `shift`."""
        self.target, self.shift, self.sizes = target, shift, sizes
        self.scale = np.zeros(len(sizes) + SLACK)
        np.divide(1, sizes, out=self.scale[: len(sizes)], where=sizes > 0)
        self.held, self.origins = np.zeros(0, np.int64), np.zeros(0)

    def _ignore_constants(self) -> None:
        norms = self.columns.norms
        norms *= beyond_rounding(norms, self.origins, self.weight)

    @abstractmethod
    def products(self, residuals: Floats) -> Numbers:
        """With every feature divided by its size, in single precision."""

    @abstractmethod
    def held_values(self) -> Any:
        """The held features as the user gave them, for `rows`."""

    @abstractmethod
    def hold(self, wanted: Flags) -> None:
        """Copy these features in. Others may stay or go, and any may change slots."""


class DensePool(Pool):
    reader: ColumnReader
    columns: DenseColumns

    def __init__(self, table: Table, roots: Floats, centre: bool, threads: bool = True) -> None:
        self.rows = np.flatnonzero(roots)
        p, n = table.n_features, len(self.rows)
        super().__init__(roots[self.rows], p, n * p, centre, threads)
        self.reader = ColumnReader(table, self.rows, self.roots)
        self.narrowest = SHORTEST_RUN if table.row_major else 1
        self.error = (n / 4 + 32) * 2.0**-24

    def begin(self, target: Floats, shift: Floats, sizes: Floats) -> None:
        super().begin(target, shift, sizes)
        self.columns = DenseColumns(target)

    def products(self, residuals: Floats) -> Numbers:
        narrow = np.zeros((len(residuals), self.reader.n_padded), np.float32)
        narrow[:, : len(self.rows)] = residuals
        out = np.zeros((len(residuals), len(self.scale)), np.float32)
        self._share(lambda a, b: self.reader.screen(a, b, self.shift, self.scale, narrow, out))
        return out

    def held_values(self) -> Any:
        return self.reader.copy(self.held).T

    def hold(self, wanted: Flags) -> None:
        missing = wanted.copy()
        missing[self.held] = False
        new = np.flatnonzero(missing)
        slots = np.flatnonzero(~wanted[self.held])[: len(new)]
        if shortage := len(new) - len(slots):
            slots = np.concatenate([slots, len(self.held) + np.arange(shortage)])
            self.columns.grow(shortage)
        extra = np.zeros(shortage, np.int64)
        self.held = np.concatenate([self.held, extra])
        self.origins = np.concatenate([self.origins, extra])
        self.held[slots] = new
        job = self.shift, self.centre, self.columns, self.origins
        self._share(lambda a, b: self.reader.gather(new[a:b], slots[a:b], *job), len(new))
        self._ignore_constants()


class SparsePool(Pool):
    reader: SparseReader
    # Sums are in double precision, but not centred: see `begin`.
    error = 2.0**-22

    def __init__(self, matrix: Any, roots: Floats, centre: bool, threads: bool = True) -> None:
        super().__init__(roots, matrix.shape[1], matrix.nnz * CELLS_A_STORED_VALUE, centre, threads)
        self.matrix, self.rows = matrix, np.arange(len(roots))
        starts = matrix.indptr.astype(np.int64)
        self.lengths = np.minimum(np.diff(starts), 2**15).astype(np.uint16)
        indices = matrix.indices.astype(np.int32, copy=False)
        self.reader = SparseReader(matrix.data, indices, starts, roots)

    def begin(self, target: Floats, shift: Floats, sizes: Floats) -> None:
        uncentred = 1e-6 * np.sqrt(self.weight) * np.abs(shift) * (sizes > 0)
        super().begin(target, shift, np.maximum(sizes, uncentred))

    def products(self, residuals: Floats) -> Numbers:
        out = np.empty((len(residuals), self.n_features), np.float32)
        for first in range(0, len(residuals), VECTORS):
            self._screen(residuals[first : first + VECTORS], out[first : first + VECTORS])
        return out

    def _screen(self, residuals: Floats, out: Numbers) -> None:
        # Each row of vectors fills one cache line.
        room = np.zeros((len(self.roots) + 1) * VECTORS)
        vectors = room[-room.ctypes.data // 8 % VECTORS :][: len(room) - VECTORS].reshape(
            -1, VECTORS
        )
        np.multiply(residuals, self.roots, out=vectors.T[: len(residuals)])
        self._share(lambda start, stop: self.reader.screen(start, stop, self.scale, vectors, out))

    def held_values(self) -> Any:
        return self.matrix[:, self.held]

    def hold(self, wanted: Flags) -> None:
        features = np.flatnonzero(wanted)
        # In order of length, the ends of the loops over columns are predictable.
        self.held = features[np.argsort(self.lengths[features], kind="stable")]
        self.columns = SparseColumns(self.reader, self.held, self.centre, self.target)
        self.origins = self.columns.origins
        self._ignore_constants()
