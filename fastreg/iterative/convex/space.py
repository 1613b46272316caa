"""The coordinates that solvers work in, so that no step or tolerance depends on units."""

import math
from copy import copy
from dataclasses import replace

import numpy as np

from fastreg.data.decompositions import product
from fastreg.data.design import Design
from fastreg.data.lazy import cached_property
from fastreg.iterative.convex.batch import Batch, Totals
from fastreg.iterative.convex.first_fit import FirstFit
from fastreg.iterative.convex.survey import Survey
from fastreg.iterative.losses import Loss
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.glm.scaling import Scaling
from fastreg.linear.primal import part_along
from fastreg.linear.scaling import design_deviations, deviations
from fastreg.linear.spectrum import Spectrum
from fastreg.moments.coding import Coding, all_levels
from fastreg.moments.equations import Equations, row_norms
from fastreg.moments.sums import Sums

# Up to this variance inflation, a Hessian summed in double precision keeps ten digits.
LARGEST_DOUBLE_INFLATION = 1e6
# Up to these, scaling the columns serves as well as whitening them, which costs p³ a step.
LARGEST_SCALED_INFLATION, MOST_SCALED_ALIASES = 1e3, 32
# Pinning aliases multiplies their rounding error by the ratio of the columns' penalties.
LARGEST_PINNED_RATIO = 1e8
NO_PINS = np.empty((0, 0))


class Space:
    """A point z stands for the predictions `([1, features] - shift) @ expand(z)`.

    With an intercept, z[0] is the mean prediction. Each other coordinate moves the predictions by
    a weighted root mean square of one. An L2 penalty is `sum(ridge * z**2)`, and where that leaves
    collinear columns in the space, its minimum has `pins @ z = 0`.
    """

    size: int
    ridge: Floats
    spread: float  # of the targets about `start`
    start: Floats  # the least-squares fit, if there is a `first_fit`
    gram: Floats  # the mean products of the coordinates, likewise
    first_fit: FirstFit | None = None
    pins = NO_PINS
    is_delicate = False  # whether the Hessian needs double-double

    def __init__(self, found: Survey, coding: Coding, has_intercept: bool) -> None:
        self.coding, self.has_intercept, self.first = coding, has_intercept, int(has_intercept)
        n_features = found.schema.starts[-1]
        self.features = coding.select(np.arange(n_features))
        origins = found.means[:n_features] * has_intercept
        # The kernels shift only dense columns; the constant takes care of the others.
        self.shift = np.zeros(1 + n_features)
        self.shift[1:] = origins * found.is_dense
        self.unshifted = (origins - self.shift[1:])[self.features]

    @property
    def term_sizes(self) -> Floats:
        """The root mean square of each of `[1, features] - shift`."""
        raise NotImplementedError

    def expand(self, z: Floats) -> Floats:
        raise NotImplementedError

    def pull(self, gradients: Floats) -> Floats:
        """The transpose of `expand`, applied to a vector or to each row of a matrix."""
        raise NotImplementedError

    def pull_products(self, lower: Floats) -> Floats:
        """The products of the coordinates and one more column, from the lower triangle of those of
        `[1, features] - shift` and that column."""
        raise NotImplementedError

    def derivatives(self, moves: Floats) -> Floats:
        """Those of `[intercept, coef]` along each column of `moves`."""
        raise NotImplementedError

    def parameters(self, z: Floats) -> tuple[float, Floats]:
        """The intercept and the coefficients."""
        expanded = self.expand(z)
        intercept = expanded[0] - np.einsum("j,j", self.shift, expanded)
        return float(intercept), expanded[1:][self.features]

    def constant(self, level: float) -> Floats:
        z = np.zeros(self.size)
        z[: self.first] = level
        return z

    def start_about(self, centre: float) -> Floats:
        """For targets from which `centre` was subtracted."""
        return np.zeros(self.size) if self.first_fit is None else self.start - self.constant(centre)

    def even_hessian(self, bend: float, penalties: Floats) -> Floats:
        """If every unit of weight had the same curvature, and `bend` were their sum."""
        hessian = bend * self.gram
        if len(self.pins):
            hessian += bend * self.pins.T @ self.pins
        hessian.flat[:: self.size + 1] += penalties
        return hessian

    def measure(self, batch: Batch, loss: Loss, z: Floats, curved: bool) -> Totals:
        """One pass. If `curved`, the products are the Hessian, bordered by the residuals'."""
        coef, products = self.expand(z), None
        if curved and self.is_delicate:
            curvatures, residuals = np.empty((2, len(batch)))
            totals = batch.sweep(loss, self.shift, coef, False, curvatures, residuals)
            if math.isfinite(totals.value):
                working = replace(batch, targets=residuals, weights=curvatures)
                products = self._from_sums(working.extended_sums(self.shift))
        else:
            totals = batch.sweep(loss, self.shift, coef, curved)
            if totals.products is not None:
                products = self.pull_products(totals.products)
        return Totals(totals.value, totals.squares, self.pull(totals.gradient), products)

    def _from_sums(self, sums: Sums) -> Floats:
        return self.pull_products(sums.products[0])


class Whitened(Space):
    """Coordinates that are uncorrelated, and as many as X has independent columns."""

    first_fit: FirstFit

    def __init__(self, found: Survey, fit: FirstFit) -> None:
        super().__init__(found, fit.coding, fit.has_intercept)
        self.first_fit, self.spread = fit, fit.spread
        equations, factor, length = fit.equations, fit.factor, math.sqrt(fit.weight)
        if fit.penalised:
            # These axes span the solutions of least norm, and make the penalty diagonal too.
            spectrum = Spectrum.of(equations, fit.units)
            ridge, fitted = fit.weight / spectrum.values, spectrum.projected[0]
            axes = spectrum.vectors.T * np.sqrt(ridge)
        else:
            ridge, fitted = np.zeros(len(factor.root)), factor.root @ fit.solution.coefs[0]
            axes = factor.whitener * length
        self.size = self.first + len(ridge)
        self.ridge = np.concatenate([np.zeros(self.first), ridge])
        self.start = np.concatenate([equations.origins[0, -1:][: self.first], fitted / length])
        self.basis = np.zeros((len(self.shift), self.size))
        self.basis[0, : self.first] = 1
        self.basis[0, self.first :] = -self.unshifted @ axes
        self.basis[1 + self.features, self.first :] = axes
        inflations = (self.term_sizes[1 + self.features] * row_norms(axes)) ** 2
        self.is_delicate = bool(inflations.max(initial=0) > LARGEST_DOUBLE_INFLATION)

    @cached_property
    def term_sizes(self) -> Floats:
        fit, sizes = self.first_fit, np.ones(len(self.shift))
        spreads = fit.equations.norms[:-1] / math.sqrt(fit.weight)
        sizes[1 + self.features] = np.hypot(spreads, self.unshifted)
        return sizes

    @cached_property
    def gram(self) -> Floats:  # type: ignore[override]
        return np.eye(self.size)

    def expand(self, z: Floats) -> Floats:
        return self.basis @ z

    def pull(self, gradients: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return gradients @ self.basis if gradients.ndim == 1 else product(gradients, self.basis)

    def pull_products(self, lower: Floats) -> Floats:
        square = np.where(np.tri(len(lower) - 1, dtype=bool), lower[:-1, :-1], lower[:-1, :-1].T)
        return self._bordered(self.pull(self.pull(square).T), lower[-1])

    def _bordered(self, inner: Floats, border: Floats) -> Floats:
        products = np.empty((self.size + 1, self.size + 1))
        products[:-1, :-1], products[-1, -1] = inner, border[-1]
        products[-1, :-1] = products[:-1, -1] = self.pull(border[:-1])
        return products

    def _from_sums(self, sums: Sums) -> Floats:
        if not sums.weight:
            return super()._from_sums(sums)
        # A factor can change coordinates at half the loss of digits.
        lower = sums.products[0]
        factor = Equations.from_sums(sums, True, self.coding.features).factor.root
        root = np.zeros((1 + len(factor), len(self.shift)))
        root[0], root[1:, 1 + self.features] = lower[:-1, 0] / np.sqrt(sums.weight), factor
        root = self.pull(root)
        with np.errstate(over="ignore", invalid="ignore"):
            return self._bordered(product(root.T, root), lower[-1])

    def derivatives(self, moves: Floats) -> Floats:
        constant = self.basis[0] - self.shift @ self.basis
        return product(np.vstack([constant, self.basis[1 + self.features]]), moves)

    def parameters(self, z: Floats) -> tuple[float, Floats]:
        """Those of least norm, if columns are collinear."""
        fit, (intercept, coef) = self.first_fit, super().parameters(z)
        if fit.penalised or not len(fit.factor.null):
            return intercept, coef
        excess = part_along(fit.factor.null, coef[None])[0]
        return intercept + float(fit.geometry.origins @ excess), coef - excess


class Scaled(Space):
    """One coordinate for each column that varies.

    `sizes` gives the penalised coefficients for a unit of each coordinate.
    """

    def __init__(
        self, found: Survey, has_intercept: bool, standardize: bool, fit: FirstFit | None = None
    ) -> None:
        sums = found.sums
        coding = all_levels(found.schema, found.means) if fit is None else fit.coding
        super().__init__(found, coding, has_intercept)
        if isinstance(sums, Design):
            design = sums if has_intercept else Design(sums.source, False)
            norms, spread = design.norms[self.features], design.norms[-1]
            units = design_deviations(sums)[self.features] if standardize else None
            self.varies = norms > 0
        elif fit is None:
            equations = Equations.from_sums(sums, has_intercept, coding.features)
            norms, spread = equations.norms[:-1], equations.norms[-1]
            units = deviations(sums, coding) if standardize else None
            self.varies = norms > equations.noise[:-1]
        else:
            norms, spread, units, self.varies = fit.equations.norms[:-1], 0, fit.units, fit.varies
        varies, length = self.varies, math.sqrt(sums.weight)
        self.columns, self.unshifted = 1 + self.features[varies], self.unshifted[varies]
        self.scales, self.spread = length / norms[varies], float(spread / length)
        self.size = self.first + len(self.scales)
        self.sizes = np.zeros(self.size)
        self.sizes[self.first :] = self.scales if units is None else units[varies] * self.scales
        self.ridge = self.sizes**2
        if fit is not None:
            self._adopt(fit)

    def _adopt(self, fit: FirstFit) -> None:
        self.first_fit, self.spread = fit, fit.spread
        self.start = self.constant(fit.equations.origins[0, -1])
        self.start[self.first :] = fit.solution.coefs[0, self.varies] / self.scales
        if len(fit.aliases):
            aliases = np.zeros((len(fit.aliases), self.size))
            aliases[:, self.first :] = fit.aliases[:, self.varies] / self.scales
            self.pins = np.linalg.qr((aliases * self.ridge).T)[0].T
            self.start -= (
                np.linalg.lstsq(self.pins @ aliases.T, self.pins @ self.start)[0] @ aliases
            )

    @cached_property
    def _scaling(self) -> Scaling:
        width = len(self.shift)
        return Scaling(self.columns, self.unshifted, self.scales, self.has_intercept, width)

    def __getstate__(self) -> dict[str, object]:
        """A pass on a cluster needs only the maps, of which the compiled form cannot travel."""
        left_behind = ("_scaling", "first_fit", "gram")
        return {name: value for name, value in vars(self).items() if name not in left_behind}

    @cached_property
    def term_sizes(self) -> Floats:
        sizes = np.ones(len(self.shift))
        sizes[self.columns] = np.hypot(1 / self.scales, self.unshifted)
        return sizes

    @cached_property
    def gram(self) -> Floats:  # type: ignore[override]
        assert self.first_fit is not None
        products, gram = self.first_fit.equations.gram, np.eye(self.size)
        if not self.varies.all():
            products = products[self.varies][:, self.varies]
        inner = np.multiply(products, self.scales, out=gram[self.first :, self.first :])
        inner *= self.scales[:, None] / self.first_fit.weight
        return gram

    def restricted(self, kept: Integers) -> "Scaled":
        """The maps for a table of these coordinates' columns alone, already shifted."""
        part = copy(self)
        vars(part).pop("term_sizes", None)
        part.size, part.shift = self.first + len(kept), np.zeros(1 + len(kept))
        part.columns = np.arange(1, 1 + len(kept))
        part.unshifted, part.scales = self.unshifted[kept], self.scales[kept]
        return part

    def expand(self, z: Floats) -> Floats:
        return self._scaling.expand(z)

    def pull(self, gradients: Floats) -> Floats:
        return self._scaling.pull(gradients)

    def pull_products(self, lower: Floats) -> Floats:
        return self._scaling.pull_products(lower)

    def derivatives(self, moves: Floats) -> Floats:
        slopes = moves[self.first :] * self.scales[:, None]
        changes = np.zeros((1 + len(self.varies), moves.shape[1]))
        changes[1:][self.varies] = slopes
        if self.has_intercept:
            changes[0] = moves[0] - (self.shift[self.columns] + self.unshifted) @ slopes
        return changes


def newton_space(found: Survey, fit: FirstFit) -> Space:
    """The cheaper of the two in which a Hessian keeps its digits."""
    if len(fit.aliases) <= MOST_SCALED_ALIASES * fit.penalised:
        space = Scaled(found, fit.has_intercept, fit.units is not None, fit)
        leverages = row_norms(fit.factor.whitener)[space.varies] * math.sqrt(fit.weight)
        sizes = np.hypot(1 / space.scales, space.unshifted)
        ridge = space.ridge[space.first :]
        can_pin = not len(space.pins) or ridge.max() <= LARGEST_PINNED_RATIO * ridge.min()
        if can_pin and (sizes * leverages).max(initial=0) ** 2 <= LARGEST_SCALED_INFLATION:
            return space
    return Whitened(found, fit)
