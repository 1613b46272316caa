"""The centred, weighted X as a linear operator, for problems too wide for its cross-products."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastreg.data.arrays import as_compressed_rows, as_scipy
from fastreg.data.faults import refuse_no_rows, refuse_values
from fastreg.data.lazy import cached_property
from fastreg.data.passes import (
    multiply,
    multiply_transposed,
    reading_work,
    rows_worth_a_result,
    sum_rows,
)
from fastreg.data.source import Source
from fastreg.data.threads import run_tasks, serial_blas
from fastreg.kernels.arrays import Floats
from fastreg.kernels.packer import read_block, sample_shift
from fastreg.kernels.products import centred_squares, row_roots
from fastreg.kernels.sums import MAGNITUDE_NOISE, SPREAD_NOISE
from fastreg.kernels.table import CompressedRows, Table

State = TypeVar("State")

BAND_COLUMNS = 768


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
        noise = np.sqrt(self.weight) * (
            MAGNITUDE_NOISE * np.abs(origins) + SPREAD_NOISE * np.abs(self._unshifted)
        )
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

    @cached_property
    def _stored_by_column(self) -> Any:
        matrix = self.source.features[0]
        return as_scipy(matrix).tocsc() if isinstance(matrix, CompressedRows) else matrix

    def band(self, start: int, stop: int) -> tuple[slice, Floats]:
        """The features of these columns of X, and the matrix itself there, in Fortran order."""
        starts, matrix = self.source.schema.starts, self._stored_by_column
        panels = self.source.panels[start:stop]
        if getattr(matrix, "ndim", 1) == 2:
            part = matrix[:, start:stop]
            panels = [part if isinstance(part, np.ndarray) else as_compressed_rows(part)]
        all_alike = self.n_obs == self.n_rows and not self.table.weighted
        table = Table(self.n_rows, panels, (), None if all_alike else self.roots**2)
        first, last = starts[start], starts[start] + table.n_features
        shift = np.r_[0, self.origins[1 + first : 1 + last]]
        values = read_block(table, 0, self.n_rows, shift, weigh=True)[:, 1:]
        if table.n_sparse:
            values -= self.roots[:, None] * self._unshifted[1 + first : 1 + last]
        return slice(first, last), values

    def map_bands(
        self,
        begin: Callable[[], State],
        step: Callable[[State, slice, Floats], object],
        most_threads: int | None = None,
    ) -> list[State]:
        """Call `step(state, *band)` across X, with one state a thread; return the states."""
        n_columns = self.source.schema.n_inputs
        n_bands = 2 * -(-n_columns // (2 * BAND_COLUMNS))
        width = -(-n_columns // n_bands)
        _ = self._stored_by_column
        with serial_blas():
            return run_tasks(
                -(-n_columns // width),
                begin,
                lambda state, index: step(state, *self.band(index * width, (index + 1) * width)),
                most_threads=most_threads,
                repeatable=True,
            )
