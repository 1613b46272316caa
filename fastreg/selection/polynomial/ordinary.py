"""Restates a least-squares fit on Chebyshev's polynomials in terms of plain powers."""

from dataclasses import replace

import numpy as np

from fastreg.basis.polynomial import Powers
from fastreg.data.blas_threads import blas_for
from fastreg.data.lazy import cached_property
from fastreg.data.source import training_source
from fastreg.kernels.arrays import Floats
from fastreg.linear.geometry import Geometry
from fastreg.linear.ols_result import OLSResult
from fastreg.moments.accumulate import summarise
from fastreg.moments.equations import Equations, Factor, row_norms

# An entry this small beside the terms that were summed to make it is zero.
CANCELLED = 1e-9
LARGEST_CANCELLATION = 1e5
# Of the spread of y: how far the fit could move, if the aliases hold only to rounding.
LARGEST_DOUBT = 1e-7
OUT_OF_RANGE = "the plain powers of X are too large or too small to square; change its units"


class Change:
    """Acts on the last axis, which runs over `[intercept, levels of categories, terms]`."""

    def __init__(self, powers: Powers) -> None:
        self.powers = powers

    def of_parameters(self, parameters: Floats, absolute: bool = False) -> Floats:
        return self.powers.change_of_basis(to_powers=True).apply(parameters, True, absolute)

    def of_aliases(self, null: Floats) -> Floats:
        changed, summed = self.of_parameters(null), self.of_parameters(np.abs(null), absolute=True)
        changed[np.abs(changed) <= CANCELLED * summed] = 0
        return changed

    def of_rows(self, rows: Floats) -> Floats:
        return self.powers.change_of_basis(to_powers=False).apply(rows)


class OrdinaryGeometry(Geometry):
    """Standard errors come straight from the orthogonal fit; the rest is made if it is needed."""

    _fit: OLSResult
    _inner: Geometry
    _change: Change

    def __init__(self, fit: OLSResult, inner: Geometry, change: Change) -> None:
        vars(self).update(
            _fit=fit, _inner=inner, _change=change, weight=inner.weight, has_intercept=True
        )

    @cached_property
    def basis(self) -> Floats:
        return self._change.of_parameters(self._inner.basis.T).T

    @cached_property
    def null(self) -> Floats:
        return self._change.of_aliases(self._inner.null)

    @cached_property
    def factor(self) -> Factor:
        root = self._change.of_rows(np.pad(self._inner.factor.root, ((0, 0), (1, 0))))
        return Factor(
            *map(np.ascontiguousarray, (root[:, 1:], self.basis[1:, 1:], self.null[:, 1:]))
        )

    @cached_property
    def equations(self) -> Equations:
        """From a few rows that have the same cross-products as the centred data."""
        fit, inner = self._fit, self._inner.equations
        p, n_targets = inner.n_features, len(fit.coefs)
        features = np.pad(self.factor.root, ((0, n_targets), (0, 0)))
        explained = np.einsum("rj,tj->rt", self._inner.factor.root, fit.coefs)
        targets = np.vstack([explained, np.diag(np.sqrt(fit.residual_squares))])
        # With their negatives, the rows are centred.
        rows = [np.sqrt(0.5) * np.vstack([part, -part]) for part in (features, targets)]
        equations = Equations.from_sums(summarise(training_source(*rows)).sums, centre=True)
        origins, noise = inner.origins.copy(), np.r_[equations.noise[:p], inner.noise[p:]]
        origins[0, :p] = self._change.of_rows(np.r_[1, origins[0, :p]][None])[0, 1:]
        origins[1, :p] = 0
        return Equations(equations.system, origins, equations.norms, noise)


def _with_parameters(fit: OLSResult, parameters: Floats, **changes: object) -> OLSResult:
    intercepts, coefs = parameters[:, 0].copy(), parameters[:, 1:].copy()
    return replace(fit, intercepts=intercepts, coefs=coefs, training=None, **changes)  # type: ignore[arg-type]


def in_plain_powers(fit: OLSResult, powers: Powers) -> OLSResult:
    change = Change(powers)
    parameters = change.of_parameters(fit.parameters)
    if not powers.is_in_range:
        return _with_parameters(fit, parameters, geometry=None, no_inference=OUT_OF_RANGE)
    geometry = fit.geometry and OrdinaryGeometry(fit, fit.geometry, change)
    return _with_parameters(fit, parameters, geometry=geometry)


def of_least_plain_norm(fit: OLSResult, powers: Powers) -> OLSResult:
    """Of the fits that tie with this one, that with the least ordinary coefficients.

    Far from the origin that choice is lost in rounding, and this fit is kept.
    """
    if fit.geometry is None or fit.rank == fit.coefs.shape[1] or not powers.is_in_range:
        return fit
    from scipy.linalg import lstsq

    change, null = Change(powers), fit.geometry.null
    noise = fit.geometry.equations.noise[: fit.coefs.shape[1]]
    plain, aliases = change.of_parameters(fit.parameters)[:, 1:], change.of_aliases(null)[:, 1:]
    involved, lengths = plain * aliases.any(axis=0), row_norms(aliases)[:, None]
    if not (np.isfinite(plain).all() and np.isfinite(lengths).all() and lengths.all()):
        return fit
    with blas_for(len(null)):
        amounts = lstsq((aliases / lengths).T, involved.T, lapack_driver="gelsy", cond=1e-12)[0]
        amounts = (amounts / lengths).T
        moves, left = amounts @ null, plain - amounts @ aliases
        effort = row_norms(np.abs(amounts) @ np.abs(null))
        doubt = np.abs(amounts) @ (np.abs(null[:, 1:]) @ noise)
    is_safe = (effort <= LARGEST_CANCELLATION * row_norms(fit.coefs)) & (
        (row_norms(plain) <= LARGEST_CANCELLATION * row_norms(left)) | (not fit.rank)
    )
    is_safe &= doubt <= LARGEST_DOUBT * np.sqrt(fit.total_squares)
    return _with_parameters(fit, fit.parameters - moves * is_safe[:, None])
