"""Chooses a penalty for each term, by REML or GCV.

The model is ridge regression, `|r - Z b|² + sum(exp(rho[j]) |b[term j]|²)`, once all that is not
penalised has been projected out of Z and r. A search over a grid, one term at a time, finds the
right valley. Newton's method in rho with exact derivatives then finishes, as in Wood (2011), "Fast
stable restricted maximum likelihood and marginal likelihood estimation of semiparametric
generalized linear models". It stops when a step promises less than rounding could hide.
"""

import math
import warnings
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs, dsyev

from fastreg.data.convergence import ConvergenceWarning
from fastreg.kernels.arrays import Floats, Integers

Method: TypeAlias = Literal["reml", "gcv"]
METHODS = ("reml", "gcv")

MOST_STEPS = 200
MOST_HALVINGS = 12
LONGEST_STEP = 4.0
# With fewer penalised degrees of freedom than this, a term is on the plateau of straight lines.
PLATEAU = 0.01
# The share of r'r below which a residual sum of squares is rounding.
NOISE_FLOOR = 1e-12


class Ridges(NamedTuple):
    """Z'Z, whose blocks on the diagonal are diagonal; Z'r; r'r; and r's degrees of freedom.

    `starts` holds each term's first coefficient, then their number. `bounds` limits each rho.
    """

    gram: Floats
    cross: Floats
    squares: float
    freedom: float
    starts: Integers
    bounds: Floats

    def by_term(self, values: Floats, axis: int = 0) -> Floats:
        return np.add.reduceat(values, self.starts[:-1], axis)


class Solved:
    """The fit at one rho. `scaled` is `b * roots`, and `factor` is the Cholesky factor of
    `I + Z'Z / outer(roots, roots)`, whose inverse is called K.
    """

    def __init__(self, ridges: Ridges, rho: Floats) -> None:
        self.ridges, self.rho = ridges, rho
        self.sizes = ridges.starts[1:] - ridges.starts[:-1]
        self.roots = np.exp(rho / 2).repeat(self.sizes)
        system = ridges.gram / self.roots / self.roots[:, None]
        system.flat[:: len(system) + 1] += 1
        self.factor, failed = dpotrf(system.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError
        cross = ridges.cross / self.roots
        self.scaled = dpotrs(self.factor, cross, lower=True)[0]
        lower = dpotri(self.factor, lower=True)[0]
        self.inverse = lower + lower.T
        self.inverse.flat[:: len(system) + 1] /= 2
        self.traces = ridges.by_term(self.inverse.diagonal())
        self.edf = self.sizes - self.traces
        self.floor = NOISE_FLOOR * ridges.squares
        self.penalised_rss = max(ridges.squares - float(cross @ self.scaled), 0)
        self.rss = max(self.penalised_rss - float(self.scaled @ self.scaled), 0)
        self.left = ridges.freedom - float(self.edf.sum())

    def score(self, method: Method) -> float:
        """Minus twice the restricted log-likelihood, or the log of GCV on the same scale."""
        freedom = self.ridges.freedom
        if method == "reml":
            volume = 2 * np.log(self.factor.diagonal()).sum()
            return float(freedom * math.log(self.penalised_rss + self.floor) + volume)
        if self.left < min(1, freedom / 2):
            return math.inf
        return freedom * (math.log(self.rss + self.floor) - 2 * math.log(self.left))

    def _blocks(self, matrix: Floats) -> Floats:
        return self.ridges.by_term(self.ridges.by_term(matrix, 1))

    def derivatives(self, method: Method) -> tuple[Floats, Floats]:
        by_term, freedom = self.ridges.by_term, self.ridges.freedom
        inverse, scaled = self.inverse, self.scaled
        # Column j is K times `scaled` with all but term j zeroed: minus its derivative in rho[j].
        moves = by_term(inverse * scaled, 1)
        overlaps, energies = by_term(scaled[:, None] * moves), self._blocks(inverse * inverse)
        if method == "reml":
            total = self.penalised_rss + self.floor
            shares = by_term(scaled * scaled) / total
            hessian = -freedom * (2 * overlaps / total + np.outer(shares, shares)) - energies
            hessian += np.diag(freedom * shares + self.traces)
            return freedom * shares - self.edf, hessian
        twice = moves.sum(axis=1)
        rss_slopes, mixed = 2 * by_term(twice * scaled), by_term(twice[:, None] * moves)
        rss_curves = 2 * (overlaps - moves.T @ moves - mixed - mixed.T) + np.diag(rss_slopes)
        left_slopes = self.traces - energies.sum(axis=1)
        left_curves = 2 * (self._blocks(inverse * (inverse @ inverse)) - energies)
        left_curves += np.diag(left_slopes)
        rss, left = self.rss + self.floor, self.left
        gradient = rss_slopes / rss - 2 * left_slopes / left
        hessian = (rss_curves - np.outer(rss_slopes, rss_slopes) / rss) / rss
        hessian -= 2 * (left_curves - np.outer(left_slopes, left_slopes) / left) / left
        return freedom * gradient, freedom * hessian


def _search_grids(ridges: Ridges) -> Floats:
    """Backfitting, in which each term takes its best rho by REML while the others stand still."""
    gram, cross, starts = ridges.gram, ridges.cross, ridges.starts.tolist()
    coef, rho, total = np.zeros(len(cross)), ridges.bounds[:, 1].copy(), ridges.squares
    for _ in range(1 if len(rho) == 1 else 2):
        for j, (low, high) in enumerate(ridges.bounds.tolist()):
            own = slice(starts[j], starts[j + 1])
            old, sizes = coef[own].copy(), gram.diagonal()[own]
            coef[own] = 0
            partial = cross[own] - gram[own] @ coef
            total += float(old @ (2 * partial - (sizes + math.exp(rho[j])) * old))
            grid = np.arange(high, low - 0.25, -0.5)
            penalties = np.exp(grid)[:, None]
            gains = (partial**2 / (sizes + penalties)).sum(axis=1)
            left = np.maximum(total - gains, 0) + NOISE_FLOOR * ridges.squares
            best = np.argmin(
                ridges.freedom * np.log(left) + np.log1p(sizes / penalties).sum(axis=1)
            )
            rho[j], coef[own] = max(grid[best], low), partial / (sizes + penalties[best])
            total -= gains[best]
    return rho


def _newton_step(fit: Solved, method: Method) -> tuple[Floats, float]:
    """A step that descends, and the fall in the score that it promises."""
    (gradient, hessian), (low, high) = fit.derivatives(method), fit.ridges.bounds.T
    free = ~(((fit.rho >= high) & (gradient <= 0)) | ((fit.rho <= low) & (gradient >= 0)))
    step = np.zeros(len(free))
    if not free.any():
        return step, 0.0
    gradient, hessian = gradient[free], hessian[free][:, free]
    # Curvature fades with the gradient on the plateaus, so each rho is judged on its own scale.
    scales = np.sqrt(
        np.maximum(np.abs(hessian.diagonal()), np.abs(gradient) / LONGEST_STEP) + 1e-14
    )
    values, vectors, _ = dsyev(hessian / scales / scales[:, None])
    turned = (gradient / scales) @ vectors / np.maximum(np.abs(values), 1e-3)
    step[free] = -(vectors @ turned) / scales
    promise = -gradient @ step[free]
    return step / max(1, np.abs(step).max() / LONGEST_STEP), float(promise)


def _across_plateaus(fit: Solved, step: Floats) -> Floats:
    """There Newton's steps have length one, and would be many."""
    edf = np.maximum(fit.edf, 1e-12)
    crawls = (edf < PLATEAU) & (np.abs(step) > 0.9)
    return np.where(crawls, np.where(step > 0, np.inf, np.log(edf / PLATEAU) - 1), step)


def _try(ridges: Ridges, rho: Floats) -> Solved | None:
    try:
        return Solved(ridges, np.minimum(np.maximum(rho, ridges.bounds[:, 0]), ridges.bounds[:, 1]))
    except np.linalg.LinAlgError:
        return None


def _descend(fit: Solved, method: Method) -> Solved:
    ridges, score, promise = fit.ridges, fit.score(method), math.inf
    for _ in range(MOST_STEPS):
        step, promise = _newton_step(fit, method)
        noise = 2e-15 * ridges.freedom * ridges.squares / (fit.rss + fit.floor) + 1e-11
        if promise <= noise:
            return (_try(ridges, fit.rho + step) if 0 < np.abs(step).max() < 0.1 else None) or fit
        for halvings in range(MOST_HALVINGS):
            trial = step / 2 ** (halvings - 1) if halvings else _across_plateaus(fit, step)
            other = _try(ridges, fit.rho + trial)
            if other is not None and (lower := other.score(method)) < score:
                fit, score = other, lower
                break
        else:
            return fit
    warnings.warn(
        f"the search for the smoothness stopped after {MOST_STEPS} steps, with the "
        f"{method.upper()} score still falling by {promise:.2g} a step",
        ConvergenceWarning,
        stacklevel=5,
    )
    return fit


def choose_penalties(ridges: Ridges, method: Method) -> Solved:
    """GCV starts from REML's choice, which keeps it from a false minimum at interpolation."""
    rho = _search_grids(ridges)
    while (fit := _try(ridges, rho)) is None:
        rho = rho + LONGEST_STEP
        ridges = ridges._replace(bounds=np.maximum(ridges.bounds, rho[:, None]))
    fit = _descend(fit, "reml")
    return _descend(fit, method) if method != "reml" and fit.score(method) < math.inf else fit
