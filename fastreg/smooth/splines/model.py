"""Solves an additive model from its sums.

Each smooth is a straight line, which joins the linear terms and categories in an ordinary
least-squares problem, plus a bend. The bends are penalised, and are solved for once the rest is
projected out, in a basis that makes both their cross-products and their roughness diagonal.
"""

import math
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastreg.basis.pieces import Pieces
from fastreg.data.decompositions import svd
from fastreg.kernels.arrays import Floats
from fastreg.kernels.basis.b_splines import roughness_root
from fastreg.kernels.splines.bends import ADDED_SHARE, centre_sums, diagonalise
from fastreg.kernels.splines.penalties import Ridges
from fastreg.linear.primal import part_along, solve
from fastreg.moments.coding import Coding
from fastreg.moments.equations import Equations
from fastreg.smooth.splines.smoothness import Method, caution_for, choose_penalties
from fastreg.smooth.splines.sums import SplineSums


class Bends(NamedTuple):
    """The penalised parts. `edf` and `edf_wide`, which is `2 tr(F) - tr(F²)`, count no line."""

    rss: float
    edf: list[float]
    edf_wide: list[float]
    alphas: list[float]


def _fit_bends(
    gram: Floats,
    cross: Floats,
    squares: float,
    freedom: float,
    typical: Floats,
    splines: Mapping[int, Pieces],
    alphas: Mapping[int, float],
    method: Method,
    out: Floats,
) -> Bends:
    """`out` gets the splines' coefficients, and then a root of their covariance over sigma²."""
    blocks, bounds, starts, log_cubes = [], [], [0], []
    for j, (index, spline) in enumerate(splines.items()):
        # The line has taken the place of the first function and the last.
        first, start, stop = starts[j] + 2 * j, starts[j], starts[j] + spline.width - 2
        turn, low, high = diagonalise(gram, typical, first, roughness_root(spline), svd)
        log_cubes.append(3 * math.log(spline.breaks[-1] - spline.breaks[0]))
        if index in alphas:
            rho = math.log(alphas[index]) - log_cubes[j] if alphas[index] else -math.inf
            low = high = min(max(rho, low - 8), high + 8)
        blocks.append((slice(first + 1, first + spline.width - 1), slice(start, stop), turn))
        bounds.append((low, high))
        starts.append(stop)
    size = starts[-1]
    half, turned = np.empty((size, len(gram) + 1)), np.empty((size, size))
    for inner, own, turn in blocks:
        half[own, :-1], half[own, -1] = turn.T @ gram[inner], cross[inner] @ turn
    for inner, own, turn in blocks:
        turned[own] = turn.T @ half[:, inner].T
    caution = caution_for(size, len(splines), freedom)
    ridges = Ridges(
        turned, half[:, -1].copy(), squares, freedom, np.array(starts), np.array(bounds), caution
    )
    fit = choose_penalties(ridges, method)
    by_term, estimates = fit.results()
    for inner, own, turn in blocks:
        out[inner, : 1 + size] = turn @ estimates[:, own].T
    rhos, edf, edf_wide = by_term.tolist()
    chosen = [
        alphas.get(index, math.exp(rho + log_cube) if rho + log_cube < 709 else math.inf)
        for index, rho, log_cube in zip(splines, rhos, log_cubes, strict=True)
    ]
    # What `diagonalise` added is a faint ridge, which is no part of the residuals.
    added = ADDED_SHARE * float(typical @ np.square(out[:, 0]))
    return Bends(max(fit.rss - added, 0), edf, edf_wide, chosen)


class Solution(NamedTuple):
    """Column 0 of `lines` and `bends` holds the estimates, and the others a root of their joint
    covariance over sigma². `lines` has a row for each coefficient of the coding.
    """

    equations: Equations
    lines: Floats
    bends: Floats
    fitted: Bends
    spreads: list[Floats]  # each smooth's centred B'B


def solve_additive(
    found: SplineSums,
    coding: Coding,
    splines: Mapping[int, Pieces],
    n_obs: float,
    alphas: Mapping[int, float],
    method: Method,
) -> Solution:
    sums = found.sums
    equations = Equations.from_sums(sums, True, coding.features)
    factor, straight = equations.factor, solve(equations, equations.factor)
    whitener, slopes, rss = factor.whitener, straight.coefs[0], straight.rss.item(0)
    if len(factor.null) and whitener.size:
        whitener = whitener - part_along(factor.null, whitener.T).T

    gram, crossed = centre_sums(found.with_bands, found.with_table, sums.products[0, :, 0])
    with_features = coding.select(crossed[:, :-1])
    explained = with_features @ whitener
    edges = accumulate([each.width for each in splines.values()], initial=0)
    spreads = [gram[start:stop, start:stop].copy() for start, stop in pairwise(edges)]

    rank, n_terms = len(factor.root), len(splines)
    freedom, typical = n_obs - 1 - rank, found.with_bands.diagonal()
    can_bend = n_terms > 0 and freedom > 0 and math.sqrt(rss) > 10 * equations.noise.item(-1)
    n_bends = (len(gram) - 2 * n_terms) * can_bend
    bends = np.zeros((len(gram), 1 + n_bends + rank))
    if can_bend:
        gram -= explained @ explained.T
        cross = crossed[:, -1] - with_features @ slopes
        fitted = _fit_bends(gram, cross, rss, freedom, typical, splines, alphas, method, bends)
    else:
        fitted = Bends(rss, [0.0] * n_terms, [0.0] * n_terms, [math.inf] * n_terms)
    lines = -whitener @ (explained.T @ bends)
    lines[:, 0] += slopes
    lines[:, 1 + n_bends :] = whitener
    return Solution(equations, lines, bends, fitted, spreads)
