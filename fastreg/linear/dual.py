"""Least squares and ridge from the n x n matrix XX', for more columns than rows."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve, eigh, svd
from scipy.linalg.blas import dgemm
from scipy.linalg.lapack import dpocon, dpotrf, dtpqrt

from fastreg.data.arrays import as_scipy
from fastreg.data.design import BAND_COLUMNS, Design
from fastreg.data.lazy import cached_property
from fastreg.data.threads import blas_for
from fastreg.kernels.accumulator import add_products
from fastreg.kernels.arrays import Floats
from fastreg.kernels.table import CompressedRows, Table
from fastreg.linear.spectrum import ridge_rss
from fastreg.moments.accumulate import ACCUMULATOR_BYTES, MOST_FEATURES

# Above this condition number of XX' + alpha I, rounding in XX' would show in the answer.
LARGEST_CONDITION = 1e6
SMALLEST_SINGULAR_VALUE = 1e-13
# The share of the largest eigenvalue of XX' above which no other is ever found again from X.
MOST_SHARPENED = 1e-2
REFINEMENTS = 3
MANY_VECTORS = 12


class Dual:
    """Solves for a in `coef = scales² * X'a`, where `scales` multiply the columns."""

    def __init__(self, design: Design, scales: Floats) -> None:
        if design.n_obs > MOST_FEATURES:
            raise ValueError(
                f"X has {design.n_obs:,} rows and {design.n_features:,} columns; a direct solver "
                f"needs one of the two to be at most {MOST_FEATURES:,}"
            )
        self.design = design
        self.scales = np.where(design.norms[: design.n_features] > 0, scales, 0)
        self.used = np.flatnonzero(design.roots)
        self.targets = design.targets[:, self.used]
        # Centring makes this vector orthogonal to every column and target.
        self.constant = design.roots[self.used] / np.sqrt(design.weight) * design.centre
        self.full_rank = design.n_obs - design.centre

    def _scaled(self, features: slice, band: Floats) -> Floats:
        if len(self.used) < len(band):
            band = np.asfortranarray(band[self.used])
        if (self.scales[features] != 1).any():
            band *= self.scales[features]
        return band

    def matrix(self) -> Floats:
        """A whole copy of the scaled X."""
        return self._scaled(*self.design.band(0, self.design.source.schema.n_inputs))

    def _transposed_times(self, vectors: Floats) -> Floats:
        if len(vectors) < MANY_VECTORS or self.design.table.n_sparse:
            return self.design.transposed_times(vectors)
        out = np.empty((len(vectors), self.design.n_features))
        self.design.map_bands(
            lambda: None, lambda _, features, band: np.matmul(vectors, band, out=out[:, features])
        )
        return out

    @cached_property
    def kernel(self) -> Floats:
        """XX', in Fortran order."""
        design, n = self.design, len(self.used)
        stored = design.source.features[0]
        if isinstance(stored, CompressedRows) and len(stored.values) < 0.05 * n * stored.width:
            # Centring afterwards is safe only if no mean outweighs its column's spread.
            means = design.origins[1 : 1 + design.n_features] * (self.scales > 0)
            if (means**2 * design.weight <= 100 * design.norms[: len(means)] ** 2).all():
                rows = (as_scipy(stored)[self.used] * design.roots[self.used, None]).tocsr()
                rows = (rows * self.scales).tocsr()
                kernel: Floats = (rows @ rows.T).toarray(order="F")
                for _ in range(2):
                    along = np.einsum("ij,j->i", kernel, self.constant)
                    kernel = (kernel - np.outer(along, self.constant)).T
                return kernel

        def add(total: list[Floats], features: slice, band: Floats) -> None:
            columns = self._scaled(features, band).T
            total[:] = [add_products(Table(len(columns), [columns]), *total)]

        totals = design.map_bands(list, add, 1 + ACCUMULATOR_BYTES // (16 * n * n))
        lower = sum((total[0] for total in totals[1:]), totals[0][0])[1 : 1 + n, 1 : 1 + n]
        return np.where(np.tri(n, dtype=bool), lower, lower.T).T

    @cached_property
    def eigen(self) -> tuple[Floats, Floats]:
        """Eigenvalues and vectors of XX' but for the constant, good to 1e-16 of the largest."""
        trace = np.trace(self.kernel)
        # Sending the constant below the others, by no more than they span, keeps it apart.
        matrix = self._lifted(-2 * trace / len(self.used))
        with blas_for(len(matrix)):
            values, vectors = eigh(matrix, overwrite_a=True, check_finite=False, driver="evd")
        skip = int(self.design.centre)
        return np.maximum(values[skip:], 0), vectors[:, skip:]

    def _by_qr(self, basis: Floats | None = None) -> tuple[Floats, Floats]:
        """Falling singular values and right vectors of X', or of `X' @ basis`, from its QR."""
        size = len(self.used) if basis is None else basis.shape[1]
        triangle = np.zeros((size, size), order="F")
        with blas_for(size):
            for start in range(0, self.design.source.schema.n_inputs, BAND_COLUMNS):
                band = self._scaled(*self.design.band(start, start + BAND_COLUMNS))
                rows = band.T if basis is None else dgemm(1.0, band, basis, trans_a=True)
                triangle = dtpqrt(0, min(size, 32), triangle, rows, overwrite_a=True)[0]
            _, values, vectors = svd(triangle)
        return values, vectors.T

    @cached_property
    def singular(self) -> tuple[Floats, Floats]:
        """The same from a QR of X', without the eigenvalues that are rounding error."""
        values, vectors = self._by_qr()
        rank = min(self.full_rank, np.count_nonzero(values > SMALLEST_SINGULAR_VALUE * values[0]))
        return values[:rank] ** 2, vectors[:, :rank]

    @cached_property
    def _sharpened(self) -> tuple[Floats, Floats, bool]:
        """`eigen` with only its small values found again from X, if they are the fewer.

        Rounding in XX' mixes a small direction with a large one by 1e-16 of the largest value over
        their geometric mean, so the smaller the least value, the more are redone.
        """
        values, vectors = self.eigen
        top = values[-1] if len(values) else 0.0
        # Below this, the rule would redo more than it takes to match the accuracy of a QR.
        extreme = top / (MOST_SHARPENED * LARGEST_CONDITION**2)
        if not extreme > 0:
            return *self.singular, True
        limit = MOST_SHARPENED * top * (extreme / max(values[0], extreme))
        count = int(np.searchsorted(values, limit))
        if 2 * count > len(values):
            return *self.singular, True
        small, rotation = self._by_qr(vectors[:, : max(count, 1)])
        kept = small > SMALLEST_SINGULAR_VALUE * np.sqrt(top)
        with blas_for(len(small)):
            rotated = dgemm(1.0, vectors[:, : len(small)], rotation)[:, kept]
        values = np.r_[small[kept] ** 2, values[len(small) :]]
        vectors = np.concatenate([rotated.T, vectors.T[len(small) :]]).T
        return values, vectors, bool(values.min() < extreme)

    def _lifted(self, eigenvalue: float) -> Floats:
        matrix = np.outer(eigenvalue * self.constant, self.constant).T
        return np.add(matrix, self.kernel, out=matrix)

    def spectrum(self, smallest_alpha: float) -> tuple[Floats, Floats, bool]:
        """The cheapest decomposition that is accurate enough, and whether to refine solutions."""
        values, vectors = self.eigen
        if len(values) and values[0] + smallest_alpha > values[-1] / LARGEST_CONDITION:
            return values, vectors, False
        return self._sharpened

    def path(self, alphas: Floats, stable: bool = False) -> tuple[Floats, Floats, Floats]:
        """Coefficients of shape (n_alphas, k, p), eigenvalues, and residual sums of squares."""
        values, vectors, stable = (*self.singular, True) if stable else self.spectrum(alphas.min())
        k = len(self.targets)
        each = np.repeat(alphas, k)[:, None]

        def inverse(right: Floats) -> Floats:
            if not len(values):
                return np.zeros_like(right)
            with blas_for(len(vectors)):
                along = dgemm(1.0, right, vectors) / (values + each)
                return dgemm(1.0, along, vectors, trans_b=True)

        targets = np.tile(self.targets, (len(alphas), 1))
        coefs = self._coefficients(inverse, targets, each, REFINEMENTS if stable else 0)
        projected = np.einsum("tn,nr->tr", self.targets, vectors)
        floor = np.square(self.targets - np.einsum("tr,nr->tn", projected, vectors)).sum(axis=1)
        rss = ridge_rss(values, projected, floor, alphas)
        return coefs.reshape(len(alphas), k, -1), values, rss

    def solve(self, alpha: float, stable: bool = False) -> tuple[Floats, int]:
        """Coefficients of shape (k, p), and the rank of X if `alpha` is zero."""
        if not stable:
            matrix = self._lifted(np.trace(self.kernel) / len(self.used))
            matrix[np.diag_indices_from(matrix)] += alpha
            size = np.abs(matrix).sum(axis=0).max()
            with blas_for(len(matrix)):
                factor, info = dpotrf(matrix, overwrite_a=True)
            if info == 0 and dpocon(factor, size)[0] * LARGEST_CONDITION > 1:
                coefs = self._coefficients(
                    lambda right: cho_solve((factor, False), right.T).T, self.targets, alpha, 0
                )
                return coefs, self.full_rank
        path, values, _ = self.path(np.array([alpha]), stable=True)
        return path[0], len(values)

    def _coefficients(
        self,
        inverse: Callable[[Floats], Floats],
        targets: Floats,
        alphas: Floats | float,
        refinements: int,
    ) -> Floats:
        # X'a cancels badly in a column far larger than the rest; corrections do not.
        duals, spread = np.zeros_like(targets), np.zeros((len(targets), self.design.n_rows))

        def correction(residuals: Floats) -> Floats:
            spread[:, self.used] = inverse(residuals)
            duals[:] += spread[:, self.used]
            change = self._transposed_times(spread)
            return np.multiply(change, self.scales**2, out=change)

        coefs = correction(targets)
        for _ in range(refinements):
            coefs += correction(targets - self.design.times(coefs)[:, self.used] - alphas * duals)
        return np.ascontiguousarray(coefs)
