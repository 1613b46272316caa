"""What inference needs to know about X alone."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import svdvals

from fastreg.data.lazy import cached_property
from fastreg.data.threads import blas_for
from fastreg.kernels.arrays import Flags, Floats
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

    @property
    def origins(self) -> Floats:
        return self.equations.origins[0, : self.equations.n_features]

    @property
    def feature_noise(self) -> Floats:
        return self.equations.noise[: self.equations.n_features]

    @cached_property
    def basis(self) -> Floats:
        """`[1, X] @ basis` has orthonormal columns, under the weights."""
        whitener = self.factor.whitener
        first = int(self.has_intercept)
        basis = np.zeros((1 + len(whitener), first + whitener.shape[1]))
        basis[1:, first:] = whitener
        if self.has_intercept:
            basis[0, 0] = self.weight**-0.5
            basis[0, 1:] = -np.einsum("j,jr->r", self.origins, whitener)
        return basis

    @cached_property
    def null(self) -> Floats:
        """Changes of the parameters that change no fitted value."""
        null = self.factor.null
        constant = -np.einsum("dj,j->d", null, self.origins)
        constant[np.abs(constant) <= self.alias_doubt] = 0
        return np.column_stack([constant, null])

    @cached_property
    def alias_doubt(self) -> Floats:
        """How far from zero each alias may be in a typical row, by rounding alone."""
        p = self.equations.n_features
        typical = ALIAS_TOLERANCE * self.equations.norms[:p] + 100 * self.feature_noise
        doubt: Floats = np.einsum("dj,j->d", np.abs(self.factor.null), typical)
        return doubt / np.sqrt(self.weight)

    @cached_property
    def unidentified(self) -> Flags:
        """For each parameter."""
        flags = np.zeros(1 + self.equations.n_features, bool)
        if len(self.factor.null):
            flags[:] = self.null.any(axis=0)
        flags[0] |= not self.has_intercept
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
        with blas_for(p):
            return np.r_[svdvals(root) if len(root) else [], np.zeros(p - len(root))]
