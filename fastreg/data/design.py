"""The centred, weighted X as a linear operator, for problems too wide for its cross-products."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastreg.data.arrays import as_compressed_rows, as_scipy
from fastreg.data.faults import refuse_no_rows, refuse_values
from fastreg.data.passes import (
    multiply,
    multiply_transposed,
    reading_work,
    rows_worth_a_result,
    sum_rows,
)
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.cholesky import column_noise
from fastreg.kernels.packer import read_block, sample_shift
from fastreg.kernels.products import centred_squares, row_roots
from fastreg.kernels.table import CompressedRows, Table

BAND_CELLS = 1 << 19


def intercepts_about(origins: Floats, coef: Floats) -> Floats:
    """The intercepts of planes through `origins`, which lists the features, then the targets."""
    p = coef.shape[-1]
    values: Floats = origins[p:] - np.einsum("...j,j->...", coef, origins[:p])
    return values


class Design:
    """`roots[:, None] * (features - means)`, never formed. Dropped rows have root zero.

    Without `centre`, the origins are zero. Vectors are rows: `times` maps (k, p) to (k, n).
    """

    def __init__(self, source: Source, centre: bool) -> None:
        self.source, self.centre = source, centre
        table = self.table = source.table
        self.n_rows, self.n_features = table.n_rows, table.n_features
        self.roots, self.n_obs, self.n_dropped, self.log_weights = row_roots(table)
        self.weight = float(np.square(self.roots).sum())
        if not np.isfinite(self.weight):
            refuse_values(source, 0)
        if not self.n_obs:
            refuse_no_rows(self.n_dropped, table.weighted)

        shift = sample_shift(table, False)
        totals = multiply_transposed(table, self.roots[None], shift, weigh=True)[0]
        if not np.isfinite(totals).all():
            refuse_values(source, int(np.isfinite(totals).argmin()))
        self.means = (shift + totals / self.weight)[1:]  # of the features, then the targets
        self.origins = np.r_[0, self.means * centre]  # as the kernels' shift
        # The kernels shift dense columns only; the constant column takes care of the others.
        self._unshifted = np.zeros_like(self.origins)
        starts = source.schema.starts
        spans = [(starts[index], starts[index + 1]) for index in source.schema.categories]
        if isinstance(source.features[0], CompressedRows):
            spans = [(0, self.n_features)]
        for start, stop in spans:
            self._unshifted[1 + start : 1 + stop] = self.origins[1 + start : 1 + stop]

    @cached_property
    def norms(self) -> Floats:
        """The norm of each feature, then each target; zero where rounding could explain it."""
        table, origins = self.table, self.origins
        squares, stored = sum_rows(
            table.n_rows,
            reading_work(table),
            lambda start, stop: centred_squares(table, start, stop, origins),
            fewest_rows=rows_worth_a_result(table),
        )
        absent = stored[0] - stored
        absent[absent < 1e-13 * stored[0]] = 0
        norms: Floats = np.sqrt(squares + absent * origins**2)
        if not (norms < 1e145).all():
            refuse_values(self.source, int((norms < 1e145).argmin()))
        noise = column_noise(norms, np.hypot(norms, np.sqrt(self.weight) * origins))
        return np.where(norms > noise, norms, 0)[1:]

    @cached_property
    def targets(self) -> Floats:
        """The centred, weighted targets, of shape (k, n)."""
        table = Table(self.n_rows, self.source.targets)
        shift = np.r_[0, self.origins[1 + self.n_features :]]
        values = read_block(table, 0, self.n_rows, shift)[:, 1:].T
        used = (self.roots > 0) & (self.norms[self.n_features :, None] > 0)
        return np.ascontiguousarray(np.where(used, values, 0) * self.roots)

    def times(self, coef: Floats) -> Floats:
        full = np.zeros((len(coef), len(self.origins)))
        full[:, 1 : 1 + self.n_features] = coef
        full[:, 0] = -np.einsum("tj,j->t", full, self._unshifted)
        return multiply(self.table, full, self.origins, weigh=True)[0]

    def transposed_times(self, vectors: Floats) -> Floats:
        vectors = np.ascontiguousarray(vectors)
        full = multiply_transposed(self.table, vectors, self.origins, weigh=True)
        if self.table.n_sparse:
            full -= full[:, :1] * self._unshifted
        return full[:, 1 : 1 + self.n_features]

    def intercepts(self, coef: Floats) -> Floats:
        """For `coef` of shape (..., k, p)."""
        return intercepts_about(self.origins[1:], coef)

    def bands(self) -> Iterator[Floats]:
        """The matrix itself, a few columns at a time, in Fortran order."""
        n_rows, step = self.n_rows, max(64, BAND_CELLS // self.n_rows)
        source, first = self.source, 0
        weights = None if self.n_obs == n_rows and not self.table.weighted else self.roots**2
        for panels in _column_groups(source, step):
            table = Table(n_rows, panels, (), weights)
            shift = np.r_[0, self.origins[1 + first : 1 + first + table.n_features]]
            band = read_block(table, 0, n_rows, shift, weigh=True)[:, 1:]
            if table.n_sparse:
                unshifted = self._unshifted[1 + first : 1 + first + table.n_features]
                band -= self.roots[:, None] * unshifted
            first += table.n_features
            yield band


def _column_groups(source: Source, step: int) -> Iterator[list[Any]]:
    whole = source.features[0]
    if isinstance(whole, CompressedRows):
        columns = as_scipy(whole).tocsc()
        for start in range(0, whole.width, step):
            yield [as_compressed_rows(columns[:, start : start + step])]
    elif isinstance(whole, np.ndarray) and whole.ndim == 2:
        for start in range(0, whole.shape[1], step):
            yield [whole[:, start : start + step]]
    else:
        for start in range(0, len(source.panels), step):
            yield source.panels[start : start + step]
