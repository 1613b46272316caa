"""What inference needs to know about X alone."""

from dataclasses import dataclass

import numpy as np

from fastreg.data.decompositions import singular_values
from fastreg.data.lazy import cached_property
from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.linear.positions import orthonormal_basis
from fastreg.moments.equations import Equations, Factor, row_norms

# A combination is identified if it is orthogonal to each alias to this share of the terms summed.
ALIAS_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Geometry:
    """Parameters are `[intercept, coef]`; without an intercept the first is fixed at zero."""

    equations: Equations
    factor: Factor
    weight: float
    has_intercept: bool

    # A subclass may know these four without the equations or the factor.

    @cached_property
    def whitener(self) -> Floats:
        return self.factor.whitener

    @cached_property
    def aliases(self) -> Floats:
        return self.factor.null

    @cached_property
    def centres(self) -> Floats:
        """Rows 0 and 1: high and low parts of the origins of the features, then the targets."""
        return self.equations.origins

    @cached_property
    def noise(self) -> Floats:
        return self.equations.noise

    @property
    def origins(self) -> Floats:
        return self.centres[0, : len(self.whitener)]

    @property
    def feature_noise(self) -> Floats:
        return self.noise[: len(self.whitener)]

    @cached_property
    def basis(self) -> Floats:
        """`[1, X] @ basis` has orthonormal columns, under the weights."""
        return orthonormal_basis(self.whitener, self.centres, self.weight, self.has_intercept)

    @cached_property
    def null(self) -> Floats:
        """Changes of the parameters that change no fitted value."""
        null = self.aliases
        constant = -np.einsum("dj,j->d", null, self.origins)
        constant[np.abs(constant) <= self.alias_doubt] = 0
        return np.column_stack([constant, null])

    @cached_property
    def alias_doubt(self) -> Floats:
        """How far from zero each alias may be in a typical row, by rounding alone."""
        if not len(self.aliases):
            return np.empty(0)
        p = self.equations.n_features
        typical = ALIAS_TOLERANCE * self.equations.norms[:p] + 100 * self.feature_noise
        doubt: Floats = np.einsum("dj,j->d", np.abs(self.aliases), typical)
        return doubt / np.sqrt(self.weight)

    @cached_property
    def unidentified(self) -> Flags:
        """For each parameter."""
        flags = np.zeros(1 + len(self.whitener), bool)
        if len(self.aliases):
            flags[:] = self.null.any(axis=0)
        if not self.has_intercept:
            flags[0] = True
        return flags

    @cached_property
    def unit_errors(self) -> Floats:
        """The parameters' classical standard errors if sigma were 1."""
        errors = row_norms(self.basis)
        errors[self.unidentified] = np.nan
        return errors

    def identifies(self, contrasts: Floats) -> Flags:
        along = np.einsum("cj,dj->cd", contrasts, self.null)
        size = np.einsum("cj,dj->cd", np.abs(contrasts), np.abs(self.null))
        flags: Flags = (np.abs(along) <= ALIAS_TOLERANCE * size).all(axis=1)
        return flags

    def singular_values(self, scaled: bool) -> Floats:
        """Of the centred, weighted X, padded with zeros to one for each column."""
        root, p = self.factor.root, self.equations.n_features
        if scaled:
            root = root / np.where(root.any(axis=0), self.equations.norms[:p], 1)
        return np.concatenate([singular_values(root) if len(root) else [], np.zeros(p - len(root))])
