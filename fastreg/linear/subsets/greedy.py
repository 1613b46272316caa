"""Forward, backward and stepwise search, over any measure of a subset. Lower is better."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from fastreg.kernels.arrays import Flags, Floats
from fastreg.kernels.subsets.board import TIE
from fastreg.kernels.subsets.tableau import Tableau
from fastreg.linear.subsets.clock import Clock
from fastreg.linear.subsets.criteria import EXACT_FIT

# A trial value is found by subtraction from the present one, and carries its rounding.
CANCELLATION = 1e-14


class Measure(Protocol):
    """Stands at one subset of the terms, and values its neighbours."""

    def move_to(self, members: Flags) -> float: ...

    def toggles(self, eligible: Flags) -> Floats:
        """The value if each eligible term alone entered or left; infinity for the others."""

    def best_swap(self, movable: Flags) -> tuple[float, int, int]:
        """The value after the best exchange, and the terms that leave and enter."""


class LeastSquares:
    """Values a subset by a `Criteria.ranking` of its least-squares fit.

    `seen` keeps the residual sum and rank of each subset that it has stood at.
    """

    def __init__(self, tableau: Tableau, ranking: Floats) -> None:
        self.tableau, self.ranking = tableau, ranking
        self.seen: dict[bytes, tuple[float, int]] = {}

    def move_to(self, members: Flags) -> float:
        tableau, ranking = self.tableau, self.ranking
        tableau.move_to(members)
        rss, df = self.seen[members.tobytes()] = tableau.rss, tableau.df
        return max(rss, EXACT_FIT) * ranking.item(0, df) + ranking.item(1, df)

    def toggles(self, eligible: Flags) -> Floats:
        return self.tableau.toggles(eligible, self.ranking, max(self.tableau.floor, EXACT_FIT))

    def best_swap(self, movable: Flags) -> tuple[float, int, int]:
        return self.tableau.best_swap(movable, self.ranking, max(self.tableau.floor, EXACT_FIT))


class Step(NamedTuple):
    members: Flags
    value: float


def is_better(value: float, other: float) -> bool:
    return value + TIE * abs(value) < other


def toggled(members: Flags, *terms: int) -> Flags:
    changed = members.copy()
    for term in terms:
        changed[term] = not changed[term]
    return changed


class Walk:
    """Each search yields the subsets that it settles on, with `n_best - 1` runners-up of each.

    Of equal subsets, it prefers the one with the earlier terms.
    """

    def __init__(
        self, measure: Measure, forced: Flags, max_size: int, n_best: int, clock: Clock
    ) -> None:
        self.measure, self.forced, self.movable = measure, forced, ~forced
        self.min_size, self.max_size = int(np.count_nonzero(forced)), max_size
        self.n_best, self.clock = n_best, clock

    def _go(self, members: Flags) -> Step:
        return Step(members, self.measure.move_to(members))

    def _neighbours(self, here: Step, adding: bool) -> list[Step]:
        """The best subsets with one term more, or one fewer."""
        values = self.measure.toggles(~here.members if adding else here.members & self.movable)
        slack = CANCELLATION * abs(here.value) if here.value < np.inf else 0
        steps: list[Step] = []
        for _ in range(self.n_best):
            least = values.item(values.argmin())
            if steps and least == np.inf:
                break
            near = values <= least + TIE * abs(least) + slack
            if least == np.inf:
                near = (here.members != adding) & self.movable
            term = int(near.argmax()) if adding else int(np.flatnonzero(near)[-1])
            steps.append(Step(toggled(here.members, term), least))
            values[term] = np.inf
        return steps

    def _report(self, size: int) -> None:
        self.clock.report(f"at {size} of {self.max_size} columns")

    def forward(self) -> Iterator[Step]:
        yield (here := self._go(self.forced))
        for size in range(self.min_size, self.max_size):
            self._report(size)
            best, *others = self._neighbours(here, True)
            yield (here := self._go(best.members))
            yield from others

    def backward(self) -> Iterator[Step]:
        yield (here := self._go(np.ones_like(self.forced)))
        for size in range(len(self.forced), self.min_size, -1):
            self._report(size)
            best, *others = self._neighbours(here, False)
            yield (here := self._go(best.members))
            yield from others

    def stepwise(self) -> Iterator[Step]:
        """Floating search (Pudil, Novovičová and Kittler, 1994), with swaps at every size.

        It ends when no single addition, removal or swap, from the subset kept for any size, gives
        a better one than is kept for the size that results. Out of time, it only adds.
        """
        kept = {self.min_size: self._go(self.forced)}
        here, size = kept[self.min_size], self.min_size
        yield here
        while size < self.max_size:
            self._report(size)
            best, *others = self._neighbours(here, True)
            yield from others
            here, size = self._go(best.members), size + 1
            while size not in kept or is_better(here.value, kept[size].value):
                yield (here := self._swap(here))
                kept[size] = here
                if size - 1 == self.min_size or self.clock.is_up():
                    break
                smaller = self._neighbours(here, False)[0]
                if not is_better(smaller.value, kept[size - 1].value):
                    break
                here, size = self._go(smaller.members), size - 1
            if here is not kept[size]:
                here = self._go(kept[size].members)

    def _swap(self, here: Step) -> Step:
        while not self.clock.is_up():
            value, leaving, entering = self.measure.best_swap(self.movable)
            if not is_better(value, here.value):
                break
            swapped = self._go(toggled(here.members, leaving, entering))
            if not is_better(swapped.value, here.value):
                return self._go(here.members)
            here = swapped
        return here
