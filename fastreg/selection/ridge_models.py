"""Ridge for every penalty, from whichever of X'X and XX' is smaller, behind one interface."""

from abc import ABC, abstractmethod

import numpy as np

from fastreg.data.design import Design
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.linear.dual import Dual
from fastreg.linear.scaling import design_deviations, deviations
from fastreg.linear.spectrum import Spectrum, default_alphas, ridge_rss
from fastreg.moments.coding import Coding, all_levels
from fastreg.moments.equations import Equations
from fastreg.moments.sums import Sums
from fastreg.selection.fit import mean_squares

# A penalty of zero is taken as its limit, which this share of the least eigenvalue stands for.
VANISHING = 1e-30


class RidgeModel(ABC):
    """`origins` and the coefficients span all features; `norms` only the levels that occur."""

    rows: Sums | Design
    centre: bool
    origins: Floats
    units: Floats
    norms: Floats
    # For `search_grid`.
    growth, flat = 1000, 1e-10

    @abstractmethod
    def grid(self, count: int) -> Floats:
        """The default penalties."""

    @abstractmethod
    def coefs(self, alphas: Floats) -> Floats:
        """Of shape (n_alphas, k, p), for falling penalties."""

    @abstractmethod
    def statistics(self, alphas: Floats, coefs: Floats) -> tuple[Floats, Floats]:
        """The `df` and `rss` of a `RidgePath`."""


class SpectralRidge(RidgeModel):
    """`values`, `projected` and `floor` are as in `Spectrum`."""

    values: Floats
    projected: Floats
    floor: Floats

    @property
    def residual_df(self) -> int:
        """Without a penalty."""
        return max(0, self.rows.n_obs - self.centre - len(self.values))

    def grid(self, count: int) -> Floats:
        return default_alphas(self.values, count)

    def positive(self, alphas: Floats) -> Floats:
        if alphas[-1] > 0:
            return alphas
        return np.where(
            alphas > 0, alphas, VANISHING * self.values.min() if len(self.values) else 1
        )

    def lost(self, alphas: Floats) -> Floats:
        """The share of each direction that each penalty takes from the fit."""
        positive = self.positive(alphas)[:, None]
        return positive / (self.values + positive)

    def rss(self, alphas: Floats) -> Floats:
        floor = self.floor * (self.residual_df > 0)
        return ridge_rss(self.values, self.projected, floor, self.positive(alphas))

    def statistics(self, alphas: Floats, coefs: Floats) -> tuple[Floats, Floats]:
        return (self.values / (self.values + alphas[:, None])).sum(axis=1), self.rss(alphas)


class RowRidge(RidgeModel):
    rows: Design

    def __init__(self, source: Source, centre: bool, standardize: bool | Floats) -> None:
        """`standardize` may be the units themselves."""
        design = self.rows = Design(source, centre)
        self.centre = centre
        if isinstance(standardize, np.ndarray):
            self.units = standardize
        else:
            self.units = design_deviations(design) if standardize else np.ones(design.n_features)
        self.norms = all_levels(source.schema, design.means).select(design.norms[: len(self.units)])
        self.origins = np.stack([design.origins[1:], np.zeros_like(design.means)])


class SummedRidge(RidgeModel):
    rows: Sums

    def __init__(
        self, sums: Sums, coding: Coding, centre: bool, standardize: bool | Floats
    ) -> None:
        """`standardize` may be the units themselves."""
        self.rows, self.centre, self.features = sums, centre, coding.features
        equations = self.equations = Equations.from_sums(sums, centre, coding.features)
        p = equations.n_features
        if isinstance(standardize, np.ndarray):
            self.units = standardize
        else:
            self.units = deviations(sums, coding) if standardize else np.ones(p)
        self.norms = (equations.norms * (equations.norms > equations.noise))[:p]
        self.origins = over_all_features(equations.origins, sums, coding.features)

    def scored(self, coefs: Floats) -> Floats:
        """The residual sums of any coefficients."""
        return mean_squares(self.rows, coefs, origins=self.origins) * self.rows.weight


class TallRidge(SummedRidge, SpectralRidge):
    def __init__(
        self, sums: Sums, coding: Coding, centre: bool, standardize: bool | Floats
    ) -> None:
        super().__init__(sums, coding, centre, standardize)
        spectrum = self.spectrum = self._decompose()
        self.values, self.projected = spectrum.values, spectrum.projected
        self.floor = spectrum.floor

    def _decompose(self) -> Spectrum:
        return Spectrum.of(self.equations, self.units)

    @property
    def aliases(self) -> Floats:
        """Each row is a combination of features that is zero in every row."""
        return over_all_features(self.equations.factor.null, self.rows, self.features)

    def coefs(self, alphas: Floats) -> Floats:
        return over_all_features(self.spectrum.coefs(alphas), self.rows, self.features)


class WideRidge(RowRidge, SpectralRidge):
    """Knowing the `smallest_alpha` spares a nearly singular XX' the slower decomposition.

    Some `values` may then be zero, which the formula for a level's only row cannot take;
    and if all are, nothing keeps the constant apart.
    """

    def __init__(
        self, source: Source, centre: bool, standardize: bool | Floats, smallest_alpha: float = 0
    ) -> None:
        super().__init__(source, centre, standardize)
        self.dual = Dual(self.rows, 1 / self.units)
        if source.schema.categories or not self.dual.mean_eigenvalue:
            smallest_alpha = 0
        self.values, self.directions = self._decompose(smallest_alpha)
        self.projected = np.einsum("tn,nr->tr", self.dual.targets, self.directions)
        fitted = np.einsum("tr,nr->tn", self.projected, self.directions)
        self.residuals = (self.dual.targets - fitted) * (self.residual_df > 0)
        self.floor = np.square(self.residuals).sum(axis=1)

    def _decompose(self, smallest_alpha: float) -> tuple[Floats, Floats]:
        return self.dual.spectrum(smallest_alpha)[:2]

    def coefs(self, alphas: Floats) -> Floats:
        return self.dual.path(alphas)[0]


def over_all_features(values: Floats, sums: Sums, features: Integers | None) -> Floats:
    """Put zeros for the features left out. Any values past `features` are kept, at the end."""
    if features is None:
        return values
    n_others = values.shape[-1] - len(features)
    full = np.zeros((*values.shape[:-1], sums.n_features + n_others))
    full[..., np.r_[features, sums.n_features : full.shape[-1]]] = values
    return full
