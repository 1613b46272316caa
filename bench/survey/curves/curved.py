"""The survey's inputs with a bend in the first column."""

from functools import cached_property

import numpy as np
from survey.cases import Case, Shape

FEW, SOME, MANY = Shape(101, 1), Shape(10_007, 1), Shape(1_000_003, 1)
NOISE = 0.5


class Curved(Case):
    @cached_property
    def signal(self):
        first = self.X[:, [0]].toarray() if self.shape.density else self.X[:, :1]
        return (Case.signal.func(self).T + np.sin(2 * first[:, 0])).T

    @cached_property
    def x(self):
        return self.X[:, 0].copy()

    @cached_property
    def grid(self):
        """What a plot asks for."""
        return np.linspace(*np.quantile(self.x, [0.02, 0.98]), 400)


def alike(share):
    """For smoothers that differ in method: the fits differ by at most this share of the noise."""

    def check(ours, theirs):
        gap = np.sqrt(np.mean((ours[: len(theirs)] - theirs[: len(ours)]) ** 2)) / NOISE
        assert gap < share
        return f"fits differ by {gap:.1%} of the noise"

    return check
