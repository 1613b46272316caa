"""Least squares and ridge from the n x n matrix XX', for more columns than rows."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fastreg.data.decompositions import dense_step, eigh, product, svd
from fastreg.data.design import Design
from fastreg.data.lazy import cached_property
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.householder import add_rows
from fastreg.kernels.table import Table
from fastreg.linear.grams import BAND_COLUMNS, row_gram
from fastreg.linear.primal import LARGEST_CONDITION, solve_system
from fastreg.linear.spectrum import Spectrum, decompose, ridge_rss
from fastreg.moments.accumulate import MOST_FEATURES, few_sums
from fastreg.moments.equations import Equations, row_norms

SMALLEST_SINGULAR_VALUE = 1e-13
# The share of the largest eigenvalue of XX' above which no other is ever found again from X.
MOST_SHARPENED = 1e-2
REFINEMENTS = 3
# A column this many times longer than the n-th longest would drown the others in rounding.
HEAVY_RATIO = 1e4


class Dual:
    """Solves for a in `coef = scales² * X'a`, where `scales` multiply the columns."""

    def __init__(self, design: Design, scales: Floats) -> None:
        if design.n_obs > MOST_FEATURES:
            raise ValueError(
                f"X has {design.n_obs:,} rows and {design.n_features:,} columns; a direct solver "
                f"needs one of the two to be at most {MOST_FEATURES:,}"
            )
        self.design = design
        self.scales = scales * (design.norms[: design.n_features] > 0)
        self.used = design.roots.nonzero()[0]
        self.targets = design.targets.take(self.used, 1)
        # Centring makes this vector orthogonal to every column and target.
        self.constant = design.roots[self.used] * (design.centre / math.sqrt(design.weight))
        self.full_rank = design.n_obs - design.centre

    def _scaled(self, features: slice, band: Floats) -> Floats:
        return band[self.used] * self.scales[features]

    def matrix(self) -> Floats:
        """A whole copy of the scaled X."""
        return self._scaled(*self.design.band(0, self.design.source.schema.n_inputs))

    @cached_property
    def kernel(self) -> Floats:
        """XX', in Fortran order."""
        return row_gram(self.design, self.used, self.scales, self.constant).T

    @property
    def mean_eigenvalue(self) -> float:
        return max(float(self.kernel.trace()), 0) / len(self.used)

    def lifted(self, eigenvalue: float) -> Floats:
        """XX', but with this eigenvalue for the constant."""
        matrix = np.outer(eigenvalue * self.constant, self.constant)
        return np.add(matrix, self.kernel.T, out=matrix)

    @cached_property
    def eigen(self) -> tuple[Floats, Floats]:
        """Eigenvalues and vectors of XX' but for the constant, good to 1e-16 of the largest."""
        # Sending the constant below the others, by no more than they span, keeps it apart.
        values, vectors = eigh(self.lifted(-2 * self.mean_eigenvalue))
        skip = int(self.design.centre)
        return np.maximum(values[skip:], 0), vectors[:, skip:]

    def _bands(self) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, self.design.source.schema.n_inputs, BAND_COLUMNS):
            features, band = self.design.band(start, start + BAND_COLUMNS)
            yield features, self._scaled(features, band)

    def _triangle(self, size: int, view: Callable[[slice, Floats], Floats]) -> Floats:
        """The R of the QR of X', seen band by band through `view`, which leaves `size` rows."""
        triangle = np.zeros((size, size), order="F")
        for each in self._bands():
            dense_step(size, add_rows, triangle, np.ascontiguousarray(view(*each)).T)
        return triangle

    @cached_property
    def _is_heavy(self) -> Flags:
        norms = self.design.norms[: len(self.scales)] * self.scales
        usual = np.sort(norms[norms > 0])[-len(self.used) :][:1].sum()
        flags: Flags = norms > HEAVY_RATIO * usual
        return flags

    @cached_property
    def _heavy(self) -> tuple[Spectrum, Floats]:
        """The spectrum of the heavy columns alone, and those columns along its vectors."""
        columns = np.hstack([band[:, self._is_heavy[own]] for own, band in self._bands()])
        sums = few_sums(Table(len(columns), [columns], [np.zeros(len(columns))]))
        spectrum = Spectrum.of(Equations.from_sums(sums, False))
        return spectrum, product(columns, spectrum.vectors.T)

    @cached_property
    def singular(self) -> tuple[Floats, Floats]:
        """The same from a QR of X', without the eigenvalues that are rounding error."""
        is_light = ~self._is_heavy
        triangle = self._triangle(len(self.used), lambda own, band: band * is_light[own])
        triangle -= np.outer(np.einsum("ij,j->i", triangle, self.constant), self.constant)
        if is_light.all():
            _, values, rows = svd(triangle)
            vectors, top = rows.T, values[0]
        else:
            values, vectors, _ = decompose(np.hstack([self._heavy[1], triangle.T]))
            order, top = np.argsort(-values), row_norms(triangle.ravel())
            values, vectors = values[order], vectors[:, order]
        rank = min(self.full_rank, np.count_nonzero(values > SMALLEST_SINGULAR_VALUE * top))
        # Rounding mixes the constant into small directions, and a far row would magnify that.
        vectors = vectors[:, :rank]
        vectors = vectors - np.outer(self.constant, np.einsum("n,nr->r", self.constant, vectors))
        return values[:rank] ** 2, vectors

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
        if not extreme > 0 or (values[0] < extreme and self._is_heavy.any()):
            return *self.singular, True
        limit = MOST_SHARPENED * top * (extreme / max(values[0], extreme))
        count = int(np.searchsorted(values, limit))
        if 2 * count > len(values):
            return *self.singular, True
        basis = vectors[:, : max(count, 1)].T
        _, small, rotation = svd(self._triangle(len(basis), lambda _, band: product(basis, band)))
        kept = small > SMALLEST_SINGULAR_VALUE * np.sqrt(top)
        rotated = product(vectors[:, : len(small)], rotation.T)[:, kept]
        values = np.r_[small[kept] ** 2, values[len(small) :]]
        vectors = np.concatenate([rotated.T, vectors.T[len(small) :]]).T
        return values, vectors, bool(values.min() < extreme)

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
            return product(product(right, vectors) / (values + each), vectors.T)

        targets = np.tile(self.targets, (len(alphas), 1))
        coefs = self._refined(inverse, targets, each, REFINEMENTS if stable else 0)
        projected = np.einsum("tn,nr->tr", self.targets, vectors)
        floor = np.square(self.targets - np.einsum("tr,nr->tn", projected, vectors)).sum(axis=1)
        rss = ridge_rss(values, projected, floor, alphas)
        return coefs.reshape(len(alphas), k, -1), values, rss

    def solve(self, alpha: float, stable: bool = False) -> tuple[Floats, int]:
        """Coefficients of shape (k, p), and the rank of X if `alpha` is zero."""
        if not stable:
            if (duals := self._inverse(alpha, self.targets)) is not None:
                return self.coefficients(duals), self.full_rank
            if self._is_heavy.any() and (coefs := self._solve_apart(alpha)) is not None:
                return coefs, self.full_rank
        path, values, _ = self.path(np.array([alpha]), stable=True)
        return path[0], len(values)

    @property
    def is_nearly_singular(self) -> bool:
        """Whether `solve` met a spread of singular values that X'a cannot bear."""
        if "singular" not in vars(self):
            return False
        values = self.singular[0][np.count_nonzero(self._is_heavy) :]
        is_short = len(self.singular[0]) < self.full_rank
        return is_short or bool(len(values) and values[-1] * LARGEST_CONDITION**2 < values[0])

    def _inverse(self, alpha: float, rights: Floats) -> Floats | None:
        """By Cholesky's method; None if that would lose too many digits."""
        lift = math.sqrt(self.mean_eigenvalue) * self.constant
        return solve_system(self.kernel.T, np.full(len(self.used), float(alpha)), rights, lift)

    def _solve_apart(self, alpha: float) -> Floats | None:
        """Eliminate the light columns, which leaves a small system in the heavy ones."""
        (spectrum, columns), k = self._heavy, len(self.targets)
        light = Dual(self.design, self.scales * ~self._is_heavy)
        if (solved := light._inverse(alpha, np.vstack([self.targets, columns.T]))) is None:
            return None
        products = product(solved, columns)
        along = solve_system(products[k:], np.ones(columns.shape[1]), products[:k])
        if along is None:
            return None
        coefs = light.coefficients(solved[:k] - product(along, solved[k:]))
        coefs[:, self._is_heavy] = product(along, spectrum.vectors) * self.scales[self._is_heavy]
        return coefs

    def coefficients(self, duals: Floats) -> Floats:
        """From rows of a to rows of coefficients."""
        spread = duals
        if len(self.used) < self.design.n_rows:
            spread = np.zeros((len(duals), self.design.n_rows))
            spread[:, self.used] = duals
        coefs = np.ascontiguousarray(self.design.transposed_times(spread))
        if np.count_nonzero(self.scales != 1):
            coefs *= self.scales**2
        return coefs

    def _refined(
        self, inverse: Callable[[Floats], Floats], targets: Floats, alphas: Floats, steps: int
    ) -> Floats:
        duals = inverse(targets)
        coefs = self.coefficients(duals)
        is_split = steps and self._is_heavy.any()
        if is_split:
            self._refit_heavy(coefs, targets, alphas)
        # X'a cancels badly in a column far larger than the rest; corrections do not.
        for _ in range(steps):
            change = inverse(targets - self.design.times(coefs)[:, self.used] - alphas * duals)
            duals += change
            coefs += self.coefficients(change)
            if is_split:
                self._refit_heavy(coefs, targets, alphas)
        return coefs

    def _refit_heavy(self, coefs: Floats, targets: Floats, alphas: Floats) -> None:
        """X'a keeps no digit in those columns, so fit them to what the others leave."""
        (spectrum, columns), is_heavy = self._heavy, self._is_heavy
        coefs[:, is_heavy] = 0
        left = targets - self.design.times(coefs)[:, self.used]
        along = product(left, columns) / (spectrum.values + alphas)
        coefs[:, is_heavy] = product(along, spectrum.vectors) * self.scales[is_heavy]
