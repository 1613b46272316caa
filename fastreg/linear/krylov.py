"""Conjugate gradients and LSMR for `|y - Xw|² + sum(penalties * w²)`, from products with X."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastreg.data.design import Design
from fastreg.data.passes import LARGEST_CHUNK_WORK, reading_work, rows_worth_a_result
from fastreg.data.threads import get_num_threads
from fastreg.kernels.arrays import Floats
from fastreg.kernels.optimize.crew import Crew
from fastreg.kernels.optimize.normal_product import NormalProduct, dot, layout_of

SMALLEST_CHUNK_WORK, USUAL_CHUNKS, MOST_CHUNKS = 5e5, 8, 128


def _one_reading(design: Design, scales: Floats) -> NormalProduct | None:
    table = design.table
    if not layout_of(table):
        return None
    work = table.n_rows * reading_work(table)
    wanted = max(work / LARGEST_CHUNK_WORK, min(work / SMALLEST_CHUNK_WORK, USUAL_CHUNKS))
    pairs = round(min(wanted, table.n_rows / rows_worth_a_result(table), MOST_CHUNKS) / 2)
    origins, crew = design.origins[1 : 1 + len(scales)], Crew(get_num_threads())
    return NormalProduct(table, origins, design.roots, scales, crew, max(2 * pairs, 1))


class Scaled:
    """The problem in the variables `w / scales`, with the matrix A. A scale of zero fixes its w."""

    def __init__(self, design: Design, penalties: Floats | float, scales: Floats) -> None:
        self.design, self.scales, self.damping = design, scales, penalties * scales**2
        self.one_reading = _one_reading(design, scales)

    def times(self, coef: Floats) -> Floats:
        product: Floats = self.design.times((coef * self.scales)[None])[0]
        return product

    def transposed_times(self, vector: Floats) -> Floats:
        product: Floats = self.design.transposed_times(vector[None])[0] * self.scales
        return product

    def products(
        self, coef: Floats, target: Floats, factor: float, replace: bool = False
    ) -> tuple[float, Floats]:
        """r'r and A'r, for `r = A @ coef - factor * target`, which may `replace` the target."""
        if self.one_reading is not None:
            return self.one_reading(coef, target, factor, replace)
        residuals = self.times(coef) - factor * target
        if replace:
            target[:] = residuals
        return dot(residuals, residuals), self.transposed_times(residuals)

    def gradient(self, coef: Floats, target: Floats, factor: float = 1) -> tuple[float, Floats]:
        """Half the objective for `factor * target`, and its gradient."""
        squares, product = self.products(coef, target, factor)
        pull = self.damping * coef
        return (squares + dot(pull, coef)) / 2, product + pull


def conjugate_gradients(problem: Scaled, target: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Each iterate from zero on, and its gradient (Hestenes and Stiefel, 1952)."""
    coef = np.zeros(len(problem.scales))
    gradient = problem.gradient(coef, target)[1]
    direction, squares = -gradient, dot(gradient, gradient)
    while True:
        yield coef, gradient
        half_curvature, change = problem.gradient(direction, target, 0)
        if not (half_curvature > 0 and squares > 0):
            return
        length = squares / (2 * half_curvature)
        coef += length * direction
        gradient += length * change
        before, squares = squares, dot(gradient, gradient)
        direction = squares / before * direction - gradient


def dual_gradients(
    problem: Scaled, damping: float, target: Floats
) -> Iterator[tuple[Floats, Floats, float]]:
    """The same for `(AA' + damping) a = target`: each a, its residual, and about `|A'a|²`.

    The solution is A'a. This suits a wide X, since only one of its vectors is as long as a row.
    """
    dual, residual, direction = np.zeros(len(target)), target, target
    image, squares, size = problem.transposed_times(target), dot(target, target), 0.0
    while True:
        yield dual, residual, size
        curvature = dot(image, image) + damping * dot(direction, direction)
        if not (curvature > 0 and squares > 0):
            return
        length = squares / curvature
        dual += length * direction
        residual = residual / length - damping * direction
        product = problem.products(image, residual, 1, replace=True)[1]
        residual *= -length
        before, squares = squares, dot(residual, residual)
        direction = squares / before * direction + residual
        image *= squares / before
        image -= np.multiply(product, length, out=product)
        size = dot(dual, target - residual - damping * dual)


class Progress(NamedTuple):
    coef: Floats
    gradient: float  # its length
    residual: float  # its length
    matrix: float  # about the 2-norm of A


def lsmr(problem: Scaled, target: Floats) -> Iterator[Progress]:
    """Each iterate from zero on, with the scalars named as in Fong and Saunders (2011).

    It loses fewer digits than conjugate gradients to a high condition number. The penalties are
    further rows of A, whose part of u is `below`; u keeps the length beta, to spare a pass.
    """
    roots, u = np.sqrt(problem.damping), target.copy()
    coef, below, hbar = np.zeros((3, len(roots)))
    squares, v = problem.products(coef, u, -1)
    beta, zetabar = math.sqrt(squares), math.sqrt(dot(v, v))
    yield Progress(coef, zetabar, beta, 0)
    if not zetabar:
        return
    alpha = alphabar = largest = zetabar / beta
    h = v = v / zetabar
    rho, rhobar, cbar, sbar, residual = 1.0, 1.0, 1.0, 0.0, _ResidualLength(beta)
    while alpha and beta:
        below = roots * v - alpha / beta * below
        squares, product = problem.products(v, u, alpha / beta, replace=True)
        beta = math.sqrt(squares + dot(below, below))
        v = (product + roots * below) / (beta or 1) - beta * v
        alpha = math.sqrt(dot(v, v))
        v /= alpha or 1

        before, rho = rho * rhobar, math.hypot(alphabar, beta)
        cosine, sine = alphabar / rho, beta / rho
        theta, thetabar, alphabar = sine * alpha, sbar * rho, cosine * alpha
        rhobar = math.hypot(cbar * rho, theta)
        cbar, sbar = cbar * rho / rhobar, theta / rhobar
        hbar = h - thetabar * rho / before * hbar
        zeta, zetabar, largest = cbar * zetabar, -sbar * zetabar, max(largest, rho)
        coef += zeta / (rho * rhobar) * hbar
        h = v - theta / rho * h
        length = residual.after(cosine, sine, thetabar, rhobar, zeta)
        yield Progress(coef, abs(zetabar), length, largest)


class _ResidualLength:
    """The recurrence of that paper's section 3, which needs no product with A."""

    def __init__(self, beta: float) -> None:
        self.betadd, self.rhodot = beta, 1.0
        self.betadot = self.tau = self.theta = self.zeta = 0.0

    def after(
        self, cosine: float, sine: float, thetabar: float, rhobar: float, zeta: float
    ) -> float:
        rho = math.hypot(self.rhodot, thetabar)
        c, s = self.rhodot / rho, thetabar / rho
        self.betadot = c * cosine * self.betadd - s * self.betadot
        self.betadd *= -sine
        self.tau = (self.zeta - self.theta * self.tau) / rho
        self.theta, self.rhodot, self.zeta = s * rhobar, c * rhobar, zeta
        return math.hypot(self.betadot - (zeta - self.theta * self.tau) / self.rhodot, self.betadd)
