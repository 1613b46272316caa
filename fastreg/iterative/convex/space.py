"""The coordinates that solvers work in, so that no step or tolerance depends on units."""

from dataclasses import replace

import numpy as np

from fastreg.data.design import Design
from fastreg.data.lazy import cached_property
from fastreg.iterative.convex.batch import Batch, Totals
from fastreg.iterative.convex.survey import Survey
from fastreg.iterative.losses import Loss
from fastreg.kernels.arrays import Floats
from fastreg.linear.geometry import Geometry
from fastreg.linear.primal import part_along, solve
from fastreg.linear.scaling import design_deviations, deviations
from fastreg.linear.spectrum import Spectrum
from fastreg.moments.accumulate import prefers_scatter
from fastreg.moments.coding import Coding, References, against_references, all_levels
from fastreg.moments.equations import Equations, row_norms
from fastreg.moments.sums import Sums

# Up to this variance inflation, a Hessian summed in double precision keeps ten digits.
LARGEST_DOUBLE_INFLATION = 1e6


class Space:
    """A point z stands for the predictions `([1, features] - shift) @ expand(z)`.

    With an intercept, z[0] is the mean prediction. Each other coordinate moves the predictions by
    a weighted root mean square of one. An L2 penalty is `sum(ridge * z**2)`.
    """

    size: int
    ridge: Floats
    term_sizes: Floats  # the root mean square of each of `[1, features] - shift`
    spread: float  # of the targets about a first fit
    is_delicate = False  # whether the Hessian needs double-double

    def __init__(self, found: Survey, coding: Coding, has_intercept: bool) -> None:
        self.coding, self.has_intercept, self.first = coding, has_intercept, int(has_intercept)
        n_features = found.schema.starts[-1]
        self.features = coding.select(np.arange(n_features))
        origins = found.sums.means[:n_features] * has_intercept
        # The kernels shift only dense columns; the constant takes care of the others.
        self.shift = np.r_[0, origins * found.is_dense]
        self.unshifted = (origins - self.shift[1:])[self.features]
        self.term_sizes = np.ones(len(self.shift))

    def expand(self, z: Floats) -> Floats:
        raise NotImplementedError

    def pull(self, gradients: Floats) -> Floats:
        """The transpose of `expand`, applied to a vector or to each row of a matrix."""
        raise NotImplementedError

    def parameters(self, z: Floats) -> tuple[float, Floats]:
        """The intercept and the coefficients."""
        expanded = self.expand(z)
        return float(expanded[0] - np.einsum("j,j", self.shift, expanded)), expanded[1:][
            self.features
        ]

    def constant(self, level: float) -> Floats:
        z = np.zeros(self.size)
        z[: self.first] = level
        return z

    def first_fit(self, centre: float) -> Floats:
        """A start for targets from which `centre` was subtracted."""
        return np.zeros(self.size)

    def measure(
        self, batch: Batch, loss: Loss, z: Floats, curved: bool, residuals: Floats | None = None
    ) -> Totals:
        """One pass. If `curved`, the products are the Hessian, bordered by the residuals'."""
        coef = self.expand(z)
        apart = curved and (self.is_delicate or prefers_scatter(batch.table))
        curvatures = np.empty(len(batch)) if apart else None
        if apart and residuals is None:
            residuals = np.empty(len(batch))
        totals = batch.sweep(loss, self.shift, coef, curved and not apart, curvatures, residuals)
        with np.errstate(over="ignore", invalid="ignore"):
            products, gradient = None, self.pull(totals.gradient)
            if totals.products is not None:
                inner = self.pull(self.pull(totals.products[:-1, :-1]).T)
                products = self._bordered(inner, totals.products[-1])
            elif apart and np.isfinite(totals.value):
                assert residuals is not None
                working = replace(batch, targets=residuals, weights=curvatures)
                products = self._from_sums(working.extended_sums(self.shift))
        return Totals(totals.value, totals.squares, gradient, products)

    def _bordered(self, inner: Floats, border: Floats) -> Floats:
        products = np.empty((self.size + 1, self.size + 1))
        products[:-1, :-1], products[-1, -1] = inner, border[-1]
        products[-1, :-1] = products[:-1, -1] = self.pull(border[:-1])
        return products

    def _from_sums(self, sums: Sums) -> Floats:
        lower = sums.products[0]
        if self.is_delicate and sums.weight:
            # A factor can change coordinates at half the loss of digits.
            factor = Equations.from_sums(sums, True, self.coding.features).factor.root
            root = np.zeros((1 + len(factor), len(self.shift)))
            root[0], root[1:, 1 + self.features] = lower[:-1, 0] / np.sqrt(sums.weight), factor
            root = self.pull(root)
            return self._bordered(root.T @ root, lower[-1])
        square = lower[:-1, :-1] + np.tril(lower[:-1, :-1], -1).T
        return self._bordered(self.pull(self.pull(square).T), lower[-1])


class Whitened(Space):
    """Coordinates that are uncorrelated, and as many as X has independent columns.

    `start` is the least-squares fit, and `spread` the root of its mean squared residual.
    """

    def __init__(
        self,
        found: Survey,
        has_intercept: bool,
        reference: References = None,
        penalised: bool = False,
        standardize: bool = False,
    ) -> None:
        sums = found.sums
        assert isinstance(sums, Sums)
        if penalised:
            coding = all_levels(found.schema, sums.means)
        else:
            coding = against_references(found.schema, sums.means, has_intercept, reference)
        super().__init__(found, coding, has_intercept)
        equations = Equations.from_sums(sums, has_intercept, coding.features)
        factor, length = equations.factor, np.sqrt(sums.weight)
        self.geometry = Geometry(equations, factor, sums.weight, has_intercept)
        self.least_squares = solve(equations, factor)
        if penalised:
            # These axes span the solutions of least norm, and make the penalty diagonal too.
            spectrum = Spectrum.of(equations, deviations(sums, coding) if standardize else None)
            ridge, fitted = sums.weight / spectrum.values, spectrum.projected[0]
            axes = spectrum.vectors.T * np.sqrt(ridge)
        else:
            ridge, fitted = np.zeros(len(factor.root)), factor.root @ self.least_squares.coefs[0]
            axes = factor.whitener * length
        self.null = factor.null[:0] if penalised else factor.null
        self.size = self.first + len(ridge)
        self.ridge = np.r_[np.zeros(self.first), ridge]
        self.start = np.r_[equations.origins[0, -1:][: self.first], fitted / length]
        self.spread = float(np.sqrt(self.least_squares.rss[0] / sums.weight))
        self.basis = np.zeros((len(self.shift), self.size))
        self.basis[0, : self.first] = 1
        self.basis[0, self.first :] = -self.unshifted @ axes
        self.basis[1 + self.features, self.first :] = axes
        sizes = np.hypot(equations.norms[:-1] / length, self.unshifted)
        self.term_sizes[1 + self.features] = sizes
        inflations = (sizes * row_norms(axes)) ** 2
        self.is_delicate = bool(inflations.max(initial=0) > LARGEST_DOUBLE_INFLATION)

    def first_fit(self, centre: float) -> Floats:
        return self.start - self.constant(centre)

    def expand(self, z: Floats) -> Floats:
        return self.basis @ z

    def pull(self, gradients: Floats) -> Floats:
        return gradients @ self.basis

    def parameters(self, z: Floats) -> tuple[float, Floats]:
        """Those of least norm, if columns are collinear."""
        intercept, coef = super().parameters(z)
        if not len(self.null):
            return intercept, coef
        excess = part_along(self.null, coef[None])[0]
        return intercept + float(self.geometry.origins @ excess), coef - excess

    @cached_property
    def loadings(self) -> Floats:
        """The derivatives of `[intercept, coef]` in z."""
        return np.vstack([self.basis[0] - self.shift @ self.basis, self.basis[1 + self.features]])


class Scaled(Space):
    """One coordinate for each column that varies: for an L1 penalty, or for very many columns.

    `sizes` gives the penalised coefficients for a unit of each coordinate.
    """

    def __init__(self, found: Survey, has_intercept: bool, standardize: bool) -> None:
        sums, coding = found.sums, all_levels(found.schema, found.sums.means)
        super().__init__(found, coding, has_intercept)
        units: Floats | float
        if isinstance(sums, Design):
            design = sums if has_intercept else Design(sums.source, False)
            norms, spread = design.norms[self.features], design.norms[-1]
            units = design_deviations(sums)[self.features] if standardize else 1.0
        else:
            equations = Equations.from_sums(sums, has_intercept, coding.features)
            norms = (equations.norms * (equations.norms > equations.noise))[:-1]
            spread = equations.norms[-1]
            units = deviations(sums, coding) if standardize else 1.0
        varies, self.spread = norms > 0, float(spread / np.sqrt(sums.weight))
        self.columns, self.unshifted = 1 + self.features[varies], self.unshifted[varies]
        self.scales = np.sqrt(sums.weight) / norms[varies]
        self.term_sizes[self.columns] = np.hypot(1 / self.scales, self.unshifted)
        self.size = self.first + len(self.scales)
        self.sizes = np.r_[np.zeros(self.first), (units * varies)[varies] * self.scales]
        self.ridge = self.sizes**2

    def expand(self, z: Floats) -> Floats:
        expanded = np.zeros(len(self.shift))
        expanded[self.columns] = coef = z[self.first :] * self.scales
        expanded[0] = z[: self.first].sum() - np.einsum("j,j", self.unshifted, coef)
        return expanded

    def pull(self, gradients: Floats) -> Floats:
        constant = gradients[..., :1]
        centred = gradients[..., self.columns] - constant * self.unshifted
        return np.concatenate([constant[..., : self.first], centred * self.scales], axis=-1)
