"""The centred, weighted X as a linear operator, for problems too wide for its cross-products."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastreg.data.arrays import as_compressed_rows, as_scipy
from fastreg.data.faults import refuse_no_rows, refuse_values
from fastreg.data.lazy import cached_property
from fastreg.data.passes import (
    READ_WORK,
    map_rows,
    multiply,
    multiply_transposed,
    reading_work,
    rows_worth_a_result,
    sum_rows,
)
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Numbers
from fastreg.kernels.linear.in_place import set_products, strides_in_place
from fastreg.kernels.packer import read_block, sample_shift
from fastreg.kernels.products import centred_squares, row_roots
from fastreg.kernels.sums import MAGNITUDE_NOISE, SPREAD_NOISE, intercepts_about
from fastreg.kernels.table import CompressedRows, Table

# With fewer columns, or so many more rows, blocks of whole rows are as fast.
FEWEST_COLUMNS_IN_PLACE, MOST_ROWS_A_COLUMN = 256, 8


def _matrix_in_place(source: Source) -> Numbers | None:
    """X, if it is wide and one matrix of floats, even as the columns of a frame."""
    table, first = source.table, source.features[0]
    n, p = table.n_rows, table.n_features
    if p < FEWEST_COLUMNS_IN_PLACE or n > MOST_ROWS_A_COLUMN * p:
        return None
    if (strides := strides_in_place(table)) is None or not isinstance(first, np.ndarray):
        return None
    return first if first.shape == (n, p) else as_strided(first, (n, p), strides, writeable=False)


def _products(
    matrix: Numbers, by_row: Floats, by_column: Floats, vectors: Floats, squared: bool = False
) -> Floats:
    """`vectors @ (matrix - by_row[:, None] - by_column)`, with threads across the columns."""
    n, p = matrix.shape
    out, vectors = np.empty((len(vectors), p)), np.ascontiguousarray(vectors)
    fill = partial(set_products, matrix, by_row, by_column, squared, vectors, out)
    map_rows(p, n * (READ_WORK / 2 + len(vectors)), lambda: fill, operator.call, fewest_rows=512)
    return out


class Design:
    """`roots[:, None] * (features - means)`, never formed. Dropped rows have root zero.

    Without `centre`, the origins are zero. Vectors are rows: `times` maps (k, p) to (k, n).
    """

    def __init__(self, source: Source, centre: bool) -> None:
        self.source, self.centre = source, centre
        table = self.table = source.table
        self.n_rows, self.n_features = table.n_rows, table.n_features
        self.roots, self.n_obs, self.n_dropped, self.log_weights = row_roots(table)
        self.weight = float(np.square(self.roots).sum() if table.weighted else self.n_obs)
        if not math.isfinite(self.weight):
            refuse_values(source, 0)
        if not self.n_obs:
            refuse_no_rows(self.n_dropped, table.weighted)

        self.matrix = _matrix_in_place(source)
        if self.matrix is None:
            shift = sample_shift(table, False)
            totals = multiply_transposed(table, self.roots[None], shift, weigh=True)[0]
        else:
            heaviest = self.roots.argmax()
            shift = np.concatenate([[0], self.matrix[heaviest], self._raw_targets[heaviest]])
            totals, self._shifted_squares = self._column_sums(self.matrix, shift)
        is_finite = np.isfinite(totals)
        if not is_finite[first := is_finite.argmin()]:
            refuse_values(source, int(first))
        self._offsets = totals / self.weight
        means = shift + self._offsets
        means[0] = 0
        self.means = means[1:]  # of the features, then the targets
        self.origins = means if centre else np.zeros(len(means))  # as the kernels' shift
        # The kernels shift dense columns only; the constant column takes care of the others.
        self._unshifted = np.zeros(len(self.origins))
        starts = source.schema.starts
        spans = [(starts[index], starts[index + 1]) for index in source.schema.categories]
        if isinstance(source.features[0], CompressedRows):
            spans = [(0, self.n_features)]
        for start, stop in spans:
            self._unshifted[1 + start : 1 + stop] = self.origins[1 + start : 1 + stop]

    @cached_property
    def _raw_targets(self) -> Floats:
        """Of shape (n, k)."""
        return read_block(Table(self.n_rows, self.source.targets), 0, self.n_rows)[:, 1:]

    @cached_property
    def _row_offsets(self) -> Floats:
        """NaN for the rows that `set_products` is to leave out."""
        is_whole = self.n_obs == self.n_rows
        return np.zeros(self.n_rows) if is_whole else np.where(self.roots > 0, 0.0, np.nan)

    def _column_sums(self, matrix: Numbers, shift: Floats) -> Floats:
        """Weighted, of `[1, features, targets] - shift`, and then of its squares."""
        weights, p = np.square([self.roots, self.roots]), self.n_features
        parts = (matrix, shift[1 : 1 + p]), (self._raw_targets, shift[1 + p :])
        sums = [_products(part, self._row_offsets, own, weights, True) for part, own in parts]
        return np.concatenate([[[self.weight]] * 2, *sums], axis=1)

    def _squares(self) -> Floats:
        """Of `[1, features, targets]` about the origins."""
        table, origins = self.table, self.origins
        if self.matrix is not None:
            # About the heaviest row, they are at most n times what is left.
            with np.errstate(over="ignore", invalid="ignore"):
                squares = np.maximum(self._shifted_squares - self.weight * self._offsets**2, 0)
                return squares if self.centre else squares + self.weight * np.r_[1, self.means] ** 2
        squares, stored = sum_rows(
            table.n_rows,
            reading_work(table),
            lambda start, stop: centred_squares(table, start, stop, origins),
            fewest_rows=rows_worth_a_result(table),
        )
        absent = stored[0] - stored
        absent[absent < 1e-13 * stored[0]] = 0
        return squares + absent * origins**2

    @cached_property
    def norms(self) -> Floats:
        """The norm of each feature, then each target; zero where rounding could explain it."""
        norms, origins = np.sqrt(self._squares()), self.origins
        if not norms[norms.argmax()] < 1e145:
            refuse_values(self.source, int((norms < 1e145).argmin()))
        noise = math.sqrt(self.weight) * MAGNITUDE_NOISE * np.abs(origins)
        if self.table.n_sparse:
            noise += math.sqrt(self.weight) * SPREAD_NOISE * np.abs(self._unshifted)
        return (norms * (norms > noise))[1:]

    @cached_property
    def targets(self) -> Floats:
        """The centred, weighted targets, of shape (k, n)."""
        values = (self._raw_targets - self.origins[1 + self.n_features :]).T
        varies = self.norms[self.n_features :, None] > 0
        if self.n_obs < self.n_rows:
            values = np.where(self.roots > 0, values, 0)
        return np.multiply(values, varies * self.roots, order="C")

    def times(self, coef: Floats) -> Floats:
        if self.matrix is not None:
            origins = self.origins[1 : 1 + self.n_features]
            values = _products(self.matrix.T, origins, np.zeros(self.n_rows), coef)
            return np.where(self.roots > 0, values, 0) * self.roots
        full = np.zeros((len(coef), len(self.origins)))
        full[:, 1 : 1 + self.n_features] = coef
        full[:, 0] = -np.einsum("tj,j->t", full, self._unshifted)
        return multiply(self.table, full, self.origins, weigh=True)[0]

    def transposed_times(self, vectors: Floats) -> Floats:
        if self.matrix is not None:
            origins = self.origins[1 : 1 + self.n_features]
            return _products(self.matrix, self._row_offsets, origins, vectors * self.roots)
        vectors = np.ascontiguousarray(vectors)
        full = multiply_transposed(self.table, vectors, self.origins, weigh=True)
        if self.table.n_sparse:
            full -= full[:, :1] * self._unshifted
        return full[:, 1 : 1 + self.n_features]

    def intercepts(self, coef: Floats) -> Floats:
        """For `coef` of shape (..., k, p)."""
        return intercepts_about(self.origins[1:], coef)

    @cached_property
    def stored_by_column(self) -> Any:
        matrix = self.source.features[0]
        return as_scipy(matrix).tocsc() if isinstance(matrix, CompressedRows) else matrix

    def band(self, start: int, stop: int) -> tuple[slice, Floats]:
        """The features of these columns of X, and the matrix itself there, in Fortran order."""
        starts, matrix = self.source.schema.starts, self.stored_by_column
        panels = self.source.panels[start:stop]
        if getattr(matrix, "ndim", 1) == 2:
            part = matrix[:, start:stop]
            panels = [part if isinstance(part, np.ndarray) else as_compressed_rows(part)]
        all_alike = self.n_obs == self.n_rows and not self.table.weighted
        table = Table(self.n_rows, panels, (), None if all_alike else self.roots**2)
        first, last = starts[start], starts[start] + table.n_features
        shift = self.origins[first : 1 + last]  # the constant is never shifted
        values = read_block(table, 0, self.n_rows, shift, weigh=True)[:, 1:]
        if table.n_sparse:
            values -= self.roots[:, None] * self._unshifted[1 + first : 1 + last]
        return slice(first, last), values
