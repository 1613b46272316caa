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
from scipy.linalg import lstsq
from scipy.linalg.lapack import dgesdd, dpotrf, dtrtri

from fastreg.basis.pieces import Pieces
from fastreg.kernels.arrays import Floats
from fastreg.kernels.basis.b_splines import roughness_root
from fastreg.kernels.splines.penalties import Ridges
from fastreg.linear.primal import solve
from fastreg.moments.coding import Coding
from fastreg.moments.equations import Equations
from fastreg.smooth.splines.smoothness import Method, caution_for, choose_penalties
from fastreg.smooth.splines.sums import SplineSums

# What rounding may have taken from a sum of squares, as a share of it.
JITTER = 2e-13
# A direction is seen by the data if they hold this share of data and typical roughness together.
FAINTEST_SEEN = 1e-9
# The penalties range from interpolating every direction that is seen to leaving a straight line.
ROUGHEST, SMOOTHEST = 1e-6, 1e8


def _diagonalise(gram: Floats, root: Floats, typical: Floats) -> tuple[Floats, tuple[float, float]]:
    """T such that `T' gram T` is diagonal and `root @ T` is orthogonal; and the bounds of rho."""
    roughness = root.T @ root
    ratios = np.sort((typical / roughness.diagonal())[typical > 0])
    balance = ratios[len(ratios) // 2] if len(ratios) else 1.0
    both = gram + balance * roughness
    failed, nudge = 1, JITTER
    while failed:
        factor, failed = dpotrf(both + np.diag(nudge * np.abs(both.diagonal())))
        nudge *= 100
    whitener = dtrtri(factor)[0]
    _, values, vectors, _ = dgesdd(math.sqrt(balance) * root @ whitener)
    turn, squares = whitener @ vectors.T, np.maximum(values, 1e-15) ** 2 / balance
    shares = np.einsum("ij,ij->j", turn, gram @ turn)
    sizes = (shares / squares)[shares > FAINTEST_SEEN]
    if not len(sizes):
        return turn / np.sqrt(squares), (math.log(SMOOTHEST * balance),) * 2
    low = max(ROUGHEST * sizes.min(), FAINTEST_SEEN * balance / 10)
    return turn / np.sqrt(squares), (math.log(low), math.log(SMOOTHEST * sizes.max()))


class Bends(NamedTuple):
    """The penalised parts: coefficients of the splines, and a root of their covariance over sigma².

    `edf` and `edf_wide`, which is `2 tr(F) - tr(F²)`, do not count each term's line.
    """

    coef: Floats
    root: Floats
    rss: float
    edf: Floats
    edf_wide: Floats
    alphas: Floats


def _fit_bends(
    gram: Floats,
    cross: Floats,
    squares: float,
    freedom: float,
    typical: Floats,
    splines: Mapping[int, Pieces],
    alphas: Mapping[int, float],
    method: Method,
) -> Bends:
    edges = list(accumulate((each.width for each in splines.values()), initial=0))
    starts = np.array(edges) - 2 * np.arange(len(edges))
    log_spans = np.log([each.breaks[-1] - each.breaks[0] for each in splines.values()])
    turn, bounds = np.zeros((edges[-1], starts[-1])), np.empty((len(splines), 2))
    for j, (index, spline) in enumerate(splines.items()):
        # The line has taken the place of the first function and the last.
        inner = slice(edges[j] + 1, edges[j + 1] - 1)
        root = roughness_root(spline)[:, 1:-1]
        own, bounds[j] = _diagonalise(gram[inner, inner], root, typical[inner])
        turn[inner, starts[j] : starts[j + 1]] = own
        if index in alphas:
            rho = math.log(alphas[index]) - 3 * log_spans[j] if alphas[index] else -math.inf
            bounds[j] = np.clip(rho, bounds[j, 0] - 8, bounds[j, 1] + 8)
    caution = caution_for(starts[-1], len(splines), freedom)
    ridges = Ridges(turn.T @ gram @ turn, cross @ turn, squares, freedom, starts, bounds, caution)
    fit = choose_penalties(ridges, method)
    (rho, edf, edf_wide), estimates = fit.results()
    with np.errstate(over="ignore"):
        chosen = np.exp(rho + 3 * log_spans)
    both = turn @ estimates.T
    return Bends(
        both[:, 0],
        both[:, 1:],
        fit.rss,
        edf,
        edf_wide,
        np.array([alphas.get(index, alpha) for index, alpha in zip(splines, chosen, strict=True)]),
    )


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
    sums, totals = found.sums, found.with_table[:, 0]
    equations = Equations.from_sums(sums, True, coding.features)
    factor, straight = equations.factor, solve(equations, equations.factor)
    whitener, slopes, rss = factor.whitener, straight.coefs[0], float(straight.rss[0])
    if len(factor.null) and whitener.size:
        whitener = whitener - factor.null.T @ lstsq(factor.null.T, whitener)[0]

    centred = found.with_table[:, 1:] - np.outer(totals, sums.products[0, 1:, 0] / sums.weight)
    with_features = coding.select(centred[:, :-1])
    explained = with_features @ whitener
    gram = np.tril(found.with_bands) + np.tril(found.with_bands, -1).T
    gram -= np.outer(totals, totals / sums.weight)
    edges = accumulate((each.width for each in splines.values()), initial=0)
    spreads = [gram[start:stop, start:stop].copy() for start, stop in pairwise(edges)]

    freedom, typical = n_obs - 1 - len(factor.root), found.with_bands.diagonal()
    if splines and freedom > 0 and math.sqrt(rss) > 10 * equations.noise[-1]:
        gram += np.diag(JITTER * typical) - explained @ explained.T
        cross = centred[:, -1] - with_features @ slopes
        fitted = _fit_bends(gram, cross, rss, freedom, typical, splines, alphas, method)
    else:
        none, straightest = np.zeros(len(splines)), np.full(len(splines), np.inf)
        fitted = Bends(np.zeros(len(gram)), np.empty((len(gram), 0)), rss, none, none, straightest)
    bends = np.column_stack([fitted.coef, fitted.root, np.zeros_like(explained)])
    lines = -whitener @ (explained.T @ bends)
    lines[:, 0] += slopes
    lines[:, 1 + fitted.root.shape[1] :] = whitener
    return Solution(equations, lines, bends, fitted, spreads)
