"""Rows with too many columns for their cross-products."""

from typing import Any

import numpy as np

from fastreg.data.arrays import as_scipy
from fastreg.data.blas_threads import serial_blas
from fastreg.data.categories import Coded
from fastreg.data.faults import refuse_no_rows, refuse_values
from fastreg.data.inputs import whole
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.lasso.screening import ColumnReader
from fastreg.kernels.packer import read_block
from fastreg.kernels.products import row_roots
from fastreg.kernels.table import CompressedRows, Table
from fastreg.linear.lasso.penalty import Penalty
from fastreg.linear.lasso.pools import DensePool, Pool, SparsePool, beyond_rounding
from fastreg.linear.lasso.tracer import Stretch, Tracer
from fastreg.linear.lasso.working_set import PoolTracer, WorkingSetTracer

SMALLEST_SPREAD, LARGEST_SPREAD = 1e-140, 1e145
# Screening costs more than it saves while all of X fits in L2; for one alpha, a while longer.
CELLS_HELD_WHOLE, CELLS_A_COLUMN = 150_000, 60


def _by_column(source: Source) -> Any:
    """The features as a CSC matrix, with a column for each level of a category."""
    from scipy import sparse

    n, parts = source.table.n_rows, []
    for index, panel in enumerate(source.features):
        if isinstance(panel, CompressedRows):
            return as_scipy(panel).tocsc()
        if isinstance(panel, Coded):
            codes = panel.against(source.schema.categories[index], False)
            levels = codes.lookup[np.maximum(panel.codes.astype(np.int64), -1) + 1]
            part = sparse.csr_array((np.ones(n), levels, np.arange(n + 1)), (n, codes.width))
            parts.append(part.tocsc())
        else:
            parts.append(sparse.csc_array(whole(panel).reshape(n, -1), dtype=np.float64))
    return sparse.hstack(parts, format="csc")


class Wide:
    """Checks the values once, then serves tracers over any rows. Threads may share it.

    `means` and the centred `norms` are the features'; a constant has norm zero. A tracer that would
    copy more than `most_held` columns raises `PoolFullError`.
    """

    def __init__(
        self, source: Source, centre: bool, most_held: float = np.inf, one_alpha: bool = False
    ) -> None:
        table = source.table
        self.source, self.centre, self.most_held = source, centre, most_held
        self.held_whole = CELLS_HELD_WHOLE * (4 if one_alpha else 1)
        self.roots, self.n_obs, self.n_dropped, _ = row_roots(table)
        self.weight = float(np.square(self.roots).sum())
        if not np.isfinite(self.weight):
            refuse_values(source, 0)
        if not self.n_obs:
            refuse_no_rows(self.n_dropped, table.weighted)
        self.targets = read_block(Table(table.n_rows, source.targets), 0, table.n_rows)[:, 1:].T
        self.targets[:, self.roots == 0] = 0
        self.matrix = _by_column(source) if table.n_sparse > table.n_features / 2 else None
        self.means, self.norms = self._pool(self.roots, True).measure()
        sizes = np.r_[np.maximum(self.norms, np.abs(self.means)), np.abs(self.targets).max(axis=1)]
        if (wrong := ~(sizes < LARGEST_SPREAD) | (sizes < SMALLEST_SPREAD) & (sizes > 0)).any():
            refuse_values(source, 1 + int(wrong.argmax()))

    def _pool(self, roots: Floats, threads: bool) -> Pool:
        if self.matrix is None:
            return DensePool(self.source.table, roots, self.centre, threads)
        return SparsePool(self.matrix, roots, self.centre, threads)

    def tracer(
        self, penalty: Penalty, target: int = 0, rows: Integers | None = None, threads: bool = True
    ) -> Tracer:
        """Over these `rows`, which count as often as they are listed, or over all."""
        roots, repeats = self.roots, False
        if rows is not None:
            counts = np.bincount(rows, minlength=len(roots))
            roots, repeats = roots * np.sqrt(counts), counts.max() > 1
        if not roots.any():
            refuse_no_rows(0, True)
        pool = self._pool(roots, threads)
        # The norms over all rows bound those over some, which is all that screening needs.
        means, norms, weight = self.means, self.norms, self.weight
        if rows is not None and (penalty.standardize or repeats):
            (means, norms), weight = pool.measure(), pool.weight
        terms = penalty.terms_in(norms, weight) if penalty.standardize else penalty.terms
        if not self.centre:
            means, norms = np.zeros(len(means)), np.hypot(norms, np.sqrt(weight) * means)
        origin, values = self._centred(self.targets[target, pool.rows], pool.roots, pool.weight)
        pool.begin(values, means, norms)
        if pool.cells + CELLS_A_COLUMN * pool.n_features <= self.held_whole:
            pool.hold(np.ones(pool.n_features, bool))
            return PoolTracer(pool, terms, origin, penalty)
        return WorkingSetTracer(pool, terms, origin, penalty, self.most_held)

    def _centred(self, values: Floats, roots: Floats, weight: float) -> tuple[float, Floats]:
        origin = 0.0
        if self.centre:
            origin = values[roots.argmax()]
            values = values - origin
            rest = (values * roots**2).sum() / weight
            origin, values = origin + rest, values - rest
        values = values * roots
        return origin, values * beyond_rounding(np.sqrt(np.square(values).sum()), origin, weight)

    def residuals(self, stretch: Stretch, rows: Integers, target: int = 0) -> Floats:
        """Unweighted, of shape (n_alphas, len(rows))."""
        if self.matrix is not None:
            fitted = (self.matrix[:, stretch.features][rows] @ stretch.coefs.T).T
        else:
            rising, places = np.unique(rows, return_inverse=True)
            reader = ColumnReader(self.source.table, rising, np.ones(len(rising)))
            with serial_blas():
                fitted = (stretch.coefs @ reader.copy(stretch.features))[:, places]
        residuals: Floats = self.targets[target, rows] - stretch.intercepts[:, None] - fitted
        return residuals
