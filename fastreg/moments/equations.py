"""Normal equations in double-double, and their rank-revealing factorisation."""

from typing import NamedTuple

import numpy as np

from fastreg.data.decompositions import cholesky_step, product
from fastreg.data.lazy import cached_property
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.cholesky import factor_double, factor_extended, regress
from fastreg.kernels.sums import add_to_diagonal, intercepts_about, normal_equations
from fastreg.moments.sums import Sums

# Double precision loses about as many digits as the largest variance inflation factor has.
LARGEST_DOUBLE_INFLATION = 1e3
# With this many features double-double is slow, and errors good to ten digits are accepted.
MANY_FEATURES, LARGEST_INFLATION_OF_MANY = 64, 1e5
# An alias of more columns is left as it was found.
MOST_REFITTED = 16
# A left-out column that needs more of a kept one than this is far the longer of the two.
LARGEST_ALIAS_TERM = 1e4


def largest_inflation(n_features: int) -> float:
    """That a factor in double precision may have. Refinement still makes coefficients exact."""
    return LARGEST_DOUBLE_INFLATION if n_features < MANY_FEATURES else LARGEST_INFLATION_OF_MANY


class Factor(NamedTuple):
    """`root.T @ root = X'X`, and `whitener @ whitener.T` is a generalised inverse of it.

    Each row of `null` is a combination of features that is zero, to rounding, in every row of X.
    """

    root: Floats
    whitener: Floats
    null: Floats


class Equations:
    """X'X, X'y and y'y for chosen features, about the means or about zero.

    `system[0]` and `system[1]` are high and low parts. Row j holds column j's products with the p
    features and then its own square; the targets' rows follow the features'.
    """

    _by_length = False

    def __init__(self, system: Floats, origins: Floats, norms: Floats, noise: Floats) -> None:
        self.system, self.origins, self.norms, self.noise = system, origins, norms, noise
        self.n_features: int = system.shape[2] - 1

    @classmethod
    def from_sums(cls, sums: Sums, centre: bool, features: Integers | None = None) -> "Equations":
        return cls(*normal_equations(sums.products, sums.shift, centre, features))

    @property
    def gram(self) -> Floats:
        return self.system[0, : self.n_features, :-1]

    @property
    def cross(self) -> Floats:
        """X'y, of shape (k, p)."""
        return self.system[0, self.n_features :, :-1]

    @property
    def target_squares(self) -> Floats:
        """y'y, or zero for a target that is constant to rounding."""
        p = self.n_features
        return self.system[0, p:, p] * (self.norms[p:] > self.noise[p:])

    @property
    def is_clear_of_noise(self) -> bool:
        """Whether every column is either exactly constant or varies by more than rounding."""
        return bool(np.count_nonzero(self.norms > self.noise) == np.count_nonzero(self.norms))

    def intercepts(self, coef: Floats) -> Floats:
        """For `coef` of shape (..., k, p)."""
        return intercepts_about(self.origins[0], coef)

    def select(self, features: Integers) -> "Equations":
        p = self.n_features
        rows = np.concatenate([features, np.arange(p, len(self.norms))])
        system = self.system.take(rows, 1).take(rows[: len(features) + 1], 2)
        return Equations(system, self.origins.take(rows, 1), self.norms[rows], self.noise[rows])

    def longest_first(self) -> "Equations":
        """The same, but with a factor that leaves out the shortest members of each alias."""
        other = Equations(self.system, self.origins, self.norms, self.noise)
        other._by_length, other.rough_factor = True, self.rough_factor
        return other

    def penalised(self, penalties: Floats) -> "Equations":
        """With `penalties` added to the diagonal of X'X."""
        system = self.system.copy()
        add_to_diagonal(system, penalties)
        return Equations(system, self.origins, self.norms, self.noise)

    @cached_property
    def rough_factor(self) -> tuple[Integers, Floats, Floats, float]:
        """Kept features, root, whitener and largest inflation, all in double precision."""
        return cholesky_step(self.n_features, factor_double, self.system, self.noise)

    def leave_out(self, features: Integers) -> None:
        """Make `rough_factor` pass over these features, which are known to be aliases."""
        noise = self.noise.copy()
        noise[features] = np.inf
        self.rough_factor = cholesky_step(self.n_features, factor_double, self.system, noise)
        # The root still needs their columns, which that factor took for constants.
        _, root, whitener, _ = self.rough_factor
        varying = features[self.norms[features] > self.noise[features]]
        root[:, varying] = product(self.gram[varying], whitener).T

    def left_out(self, kept: Integers) -> Integers:
        absent = np.ones(self.n_features, bool)
        absent[kept] = False
        return np.flatnonzero(absent)

    @cached_property
    def factor(self) -> Factor:
        """From double precision where that is enough, otherwise from double-double."""
        return self._factored[0]

    @cached_property
    def _factored(self) -> tuple[Factor, Floats | None]:
        """Double-double also gives the targets' coordinates along the root."""
        p, along = self.n_features, None
        kept, root, whitener, inflation = self.rough_factor
        null = None
        if inflation <= largest_inflation(p) and not self._by_length:
            if len(kept) == p:
                return Factor(root, whitener, np.empty((0, p))), None
            null = self._aliases(kept, root, whitener, False)
        if null is None:
            kept, root, whitener, along = factor_extended(self.system, self.noise, self._by_length)
            null = self._aliases(kept, root, whitener, True)
            assert null is not None
        if not self._by_length and self._are_nearly_parallel(null, kept):
            return self.longest_first()._factored
        return Factor(root, whitener, null), along

    def _are_nearly_parallel(self, null: Floats, kept: Integers) -> bool:
        """Whether a column dominates several aliases, so that a projection on them would cancel."""
        is_large = np.abs(null[:, kept]) > LARGEST_ALIAS_TERM
        return bool((is_large.any(axis=0) & (np.count_nonzero(null[:, kept], axis=0) > 1)).any())

    def along_root(self) -> tuple[Floats, Floats]:
        """Each target's coordinates along the rows of the factor's root, and the residual sum."""
        factor, along = self._factored
        coefs, rss = regress(self.system, factor.whitener, None, self.noise)
        if along is None:
            return product(coefs[0], factor.root.T), rss
        # The coefficients may be so large that their product would cancel.
        return along * (self.target_squares > 0)[:, None], rss

    def _aliases(
        self, kept: Integers, root: Floats, whitener: Floats, is_final: bool
    ) -> Floats | None:
        """Each left-out feature less its fit on the kept ones; `root` is made to agree with that.

        Unless the factor `is_final`, None if noise does not explain what the fits leave.
        """
        others = self.left_out(kept)
        coef, rss = regress(self.system, whitener, others)
        null = -coef[0]
        null[np.arange(len(others)), others] = 1
        doubt = np.einsum("dj,j->d", np.abs(null), self.noise[: self.n_features])
        if not (is_final or (np.sqrt(rss) <= doubt).all()):
            return None
        # A coefficient that this much noise could have produced is no part of the alias.
        slight = null * (np.abs(null) <= doubt[:, None] * row_norms(whitener))
        slight[np.arange(len(others)), others] = 0
        # Among nearly dependent columns it may be needed all the same, unless the rest make up.
        is_harmless = row_norms(product(slight, root.T)) <= doubt
        null[is_harmless] -= slight[is_harmless]
        for at in np.flatnonzero(~is_harmless):
            rest = kept[(null[at] != slight[at])[kept]]
            if len(rest) <= MOST_REFITTED:
                columns, own = root[:, rest] / self.norms[rest], root[:, others[at]]
                refitted = np.linalg.lstsq(columns, own)[0]
                if row_norms(own - columns @ refitted) <= doubt[at]:
                    null[at, kept], null[at, rest] = 0, -refitted / self.norms[rest]
        # The rounding by which a long column misses a simple alias could outweigh a short column.
        is_simple = np.count_nonzero(null, axis=1) <= MOST_REFITTED + 1
        root[:, others[is_simple]] = -product(root[:, kept], null[is_simple][:, kept].T)
        return null


def row_norms(matrix: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("...i,...i->...", matrix, matrix))
    return norms
