"""Held-out error along a grid of penalties, and the rules that choose from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import frozen

Method: TypeAlias = Literal["k-fold", "loo", "gcv"]
Rule: TypeAlias = Literal["min", "1se"]
RULES = ("min", "1se")

MOST_EXTENSIONS = 6


def mean_and_error(fold_errors: Floats) -> tuple[Floats, Floats]:
    """The mean over the last axis and its standard error. Folds that are NaN do not count."""
    scored = ~np.isnan(fold_errors)
    count = scored.sum(axis=-1)
    if not count.all():
        raise ValueError("cv holds out no row that can be scored")
    mean = np.where(scored, fold_errors, 0).sum(axis=-1) / count
    spread = np.hypot.reduce(np.where(scored, fold_errors - mean[..., None], 0), axis=-1)
    return mean, np.abs(spread) / np.sqrt(np.where(count > 1, count * (count - 1), np.nan))


def choose(mean: Floats, stderr: Floats) -> tuple[int, int]:
    """Of candidates listed simplest first: the best, and the first within its standard error."""
    best = int(mean.argmin())
    margin = stderr[best] if stderr[best] > 0 else 0
    return best, int((mean <= mean[best] + margin).argmax())


@dataclass(frozen=True, eq=False, repr=False)
class CVCurve:
    """The held-out mean squared error at each of the falling `alphas`, and its standard error.

    `fold_errors` has shape (n_alphas, n_folds), and is None unless the method is "k-fold".
    """

    alphas: Floats
    mean: Floats
    stderr: Floats
    method: Method
    fold_errors: Floats | None = None
    l1_ratio: float = 0.0
    relax: float = 0.0

    def __post_init__(self) -> None:
        for array in (self.alphas, self.mean, self.stderr, self.fold_errors):
            if array is not None:
                frozen(array)

    @classmethod
    def of_folds(
        cls, alphas: Floats, fold_errors: Floats, l1_ratio: float = 0.0, relax: float = 0.0
    ) -> "CVCurve":
        return cls(alphas, *mean_and_error(fold_errors), "k-fold", fold_errors, l1_ratio, relax)

    @property
    def index_min(self) -> int:
        """The position of `alpha_min`."""
        return choose(self.mean, self.stderr)[0]

    @property
    def index_1se(self) -> int:
        """The position of `alpha_1se`."""
        return choose(self.mean, self.stderr)[1]

    @property
    def alpha_min(self) -> float:
        """The penalty with the least error."""
        return float(self.alphas[self.index_min])

    @property
    def alpha_1se(self) -> float:
        """The largest penalty whose error is within one standard error of the least."""
        return float(self.alphas[self.index_1se])

    def index(self, rule: Rule) -> int:
        """The position that this rule, "min" or "1se", chooses."""
        return choose(self.mean, self.stderr)[RULES.index(rule)]

    def followed_by(self, other: "CVCurve") -> "CVCurve":
        names = ["alphas", "mean", "stderr"] + ["fold_errors"] * (self.fold_errors is not None)
        joined = {name: np.concatenate([vars(self)[name], vars(other)[name]]) for name in names}
        return replace(self, **joined)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        chosen = f"alpha_min={self.alpha_min:.4g}, alpha_1se={self.alpha_1se:.4g}"
        return f"CVCurve({self.method}, {len(self.alphas)} alphas, {chosen})"


def search_grid(
    evaluate: Callable[[Floats], Sequence[CVCurve]],
    grid: Floats,
    *,
    growth: float | None,
    flat: float,
    upwards: bool,
) -> Sequence[CVCurve]:
    """Evaluate a falling geometric grid, and extend it while a curve is least on an edge.

    An extension spans the factor `growth`; with None the grid is fixed. A curve that changes by
    less than the share `flat` over its last step has reached its limit.
    """
    curves = evaluate(grid)
    if growth is None or len(grid) < 2 or not grid[0] > grid[-1] > 0:
        return curves
    highest, lowest, ratio = grid[0], grid[-1], grid[0] / grid[1]
    steps = ratio ** np.arange(1, 1 + max(1, math.ceil(math.log(growth, ratio) - 1e-6)))

    def falls_to(edge: int, inner: int) -> bool:
        return any(
            curve.mean[edge] < (1 - flat) * curve.mean[inner]
            and curve.mean[edge] <= curve.mean.min()
            for curve in curves
        )

    for _ in range(MOST_EXTENSIONS):
        if falls_to(-1, -2):
            pairs = zip(curves, evaluate(lowest / steps), strict=True)
            lowest /= steps[-1]
        elif upwards and falls_to(0, 1):
            pairs = zip(evaluate(highest * steps[::-1]), curves, strict=True)
            highest *= steps[-1]
        else:
            break
        curves = [first.followed_by(second) for first, second in pairs]
    return curves
