"""Fitted lassos, alone and along a path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.linear.fit import LinearFit, Path, Reader
from fastreg.linear.lasso.penalty import Penalty, deviations_of
from fastreg.linear.lasso.tracer import Stretch
from fastreg.linear.lasso.wide import Wide
from fastreg.linear.problem import FEW_FEATURES, Problem
from fastreg.linear.scaling import deviations
from fastreg.linear.summary import number
from fastreg.moments.coding import Coding, all_levels
from fastreg.moments.running import Training
from fastreg.moments.sums import Sums


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LassoFit(LinearFit):
    """A fitted lasso or elastic net."""

    alphas: Floats  # one for each target, as are the next two
    gaps: Floats
    iterations: Integers

    _method: ClassVar[str] = "Lasso or elastic net"

    @property
    def alpha(self) -> Any:
        """The penalty."""
        return self._shaped(self.alphas)

    @property
    def gap(self) -> Any:
        """How far n times the objective can be above its minimum, as a share of y'y."""
        return self._shaped(self.gaps)

    @property
    def n_iter(self) -> Any:
        """Sweeps, conjugate-gradient steps and rounds of the exact solve."""
        return self.reader.coding.schema.per_target(self.iterations)

    def _facts(self, target: int) -> Iterator[tuple[str, str]]:
        yield "Alpha", number(self.alphas[target])
        yield "Non-zero coefficients", f"{np.count_nonzero(self.coefs[target]):,}"
        yield "Duality gap", f"{self.gaps[target]:.1e}"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LassoPath(Path):
    """A lasso or elastic net at each of `alphas`; `path[i]` is one model.

    `coefs` is (n_alphas, p), or (n_alphas, k, p) for k targets. `gaps` and `n_iter` have the shape
    of `intercepts`, and the meanings that they have in `LassoFit`.
    """

    l1_ratio: float
    gaps: Floats
    n_iter: Integers

    @property
    def df(self) -> Integers:
        """The number of coefficients that are not zero."""
        counts: Integers = np.count_nonzero(self.coefs, axis=-1)
        return counts


def _reader(problem: Problem, rows: Sums | Wide) -> Reader:
    return Reader(all_levels(problem.schema, rows.means), problem.drops_missing, problem.unknown)


def lasso_fit(
    problem: Problem, rows: Sums | Wide, stretches: Sequence[Stretch], alpha: Any, index: int = -1
) -> LassoFit:
    """The model at one `index` of each target's stretch."""
    reader, p = _reader(problem, rows), problem.schema.starts[-1]
    coefs = np.zeros((len(stretches), p))
    for coef, stretch in zip(coefs, stretches, strict=True):
        coef[stretch.features] = stretch.coefs[index]
    # Beyond this width, whether a fit forms sums depends on its solution.
    resumable = p <= FEW_FEATURES or not isinstance(problem.data, Source)
    return LassoFit(
        coefs=reader.coding.select(coefs),
        intercepts=np.array([stretch.intercepts[index] for stretch in stretches]),
        alphas=np.full(len(stretches), alpha, dtype=np.float64),
        gaps=np.array([stretch.gaps[index] for stretch in stretches]),
        iterations=np.array([stretch.n_iter[index] for stretch in stretches]),
        reader=reader,
        n_obs=rows.n_obs,
        n_dropped=rows.n_dropped,
        training=Training.kept(problem.schema, rows, problem.weighted) if resumable else None,
    )


def path_of(
    problem: Problem,
    rows: Sums | Wide,
    stretches: Sequence[Stretch],
    alphas: Floats,
    penalty: Penalty,
) -> LassoPath:
    """From one stretch for each target."""
    reader, p = _reader(problem, rows), problem.schema.starts[-1]

    def stacked(values: list[Any]) -> Any:
        return values[0] if problem.schema.single_target else np.stack(values, axis=1)

    return LassoPath(
        alphas=alphas,
        coefs=reader.coding.select(stacked([stretch.dense(p) for stretch in stretches])),
        intercepts=stacked([stretch.intercepts for stretch in stretches]),
        gaps=stacked([stretch.gaps for stretch in stretches]),
        n_iter=stacked([stretch.n_iter for stretch in stretches]),
        l1_ratio=penalty.l1_ratio,
        reader=reader,
        n_obs=rows.n_obs,
        n_dropped=rows.n_dropped,
        scales=_scales(rows, reader.coding) if penalty.standardize else None,
    )


def _scales(rows: Sums | Wide, coding: Coding) -> Floats:
    if isinstance(rows, Sums):
        return deviations(rows, coding)
    return coding.select(deviations_of(rows.norms, rows.weight))
