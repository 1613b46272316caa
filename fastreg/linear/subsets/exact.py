"""Runs the branch and bound of `kernels.subsets` on threads, to a proof or to the time limit.

The work goes in rounds. Each task of a round takes one open node and the board as it stood when the
round began, and stops after a fixed amount of work. Their boards are merged in order. So nothing
depends on the number of threads, or on which of them finishes first.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import solve_triangular

from fastreg.data.threads import blas_for, run_tasks
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.subsets.board import Board
from fastreg.kernels.subsets.tableau import Tableau
from fastreg.kernels.subsets.tree import MOST_MAGNIFICATION, UNDECIDED, Tree
from fastreg.linear.subsets.clock import Clock
from fastreg.linear.subsets.columns import features_of
from fastreg.linear.subsets.criteria import EXACT_FIT
from fastreg.linear.subsets.greedy import toggled

# What has been decided about each term, and a lower bound on the residual sum in each slot.
Node: TypeAlias = tuple[bytes, bytes]

TASKS_IN_A_ROUND = 128
# In about nanoseconds. The first rounds are short, so that there is soon work for every thread.
FIRST_BUDGET, BUDGET_GROWTH, LARGEST_BUDGET = 4e5, 2, 8e6
# Among aliases, a squared pivot that the rotations' own rounding could explain.
SMALLEST_PIVOT = 1e-21
SMALLEST_RECODED_PIVOT = 1e-4
MOST_TROUBLE_FIRST = 12


class Fitted(NamedTuple):
    members: Flags
    rss: float
    df: int


class Goal(NamedTuple):
    """The `n_best` subsets of each of these sizes; or of any of them, by a `Criteria.ranking`."""

    sizes: range
    n_best: int
    ranking: Floats | None = None


class Proof(NamedTuple):
    """`floors[size]` bounds the residual sum of subsets not yet seen, in the tableau's units.

    None of them improves on a subset that was found by more than the share `gap` of its sum.
    """

    subsets: list[Flags]
    floors: dict[int, float]
    gap: float


def prove(
    tableau: Tableau, starts: Integers, forced: Flags, goal: Goal, seeds: list[Fitted], clock: Clock
) -> Proof:
    """Find every subset that belongs on the goal's lists in place of one of the `seeds`."""
    by_df, n_forced = goal.ranking is not None, int(np.count_nonzero(forced))
    if goal.sizes[-1] == n_forced:
        return Proof([], {}, 0.0)
    subsets = np.array([seed.members for seed in seeds])
    terms, root, tolerance = _plant(tableau, starts, forced, subsets, goal.n_best == 1)
    # Twins add nothing, so they serve only to fill the sizes that the other terms cannot.
    searched = toggled(forced, *terms)
    twins = np.flatnonzero(~searched)
    filled = [toggled(searched, *twins[: count + 1]) for count in range(len(twins))]
    if not len(terms):
        return Proof(filled, {}, 0.0)

    max_size = min(goal.sizes[-1] - n_forced, len(terms))
    widths = np.diff(starts)[terms]
    n_slots = 1 + (int(np.sort(widths)[-max_size:].sum()) if by_df else max_size)
    floor = max(tableau.floor, EXACT_FIT)
    board = Board(len(terms), goal.n_best, max_size, n_slots, by_df, floor)
    if goal.ranking is not None:
        board.set_criterion(*goal.ranking[:, tableau.df :])
    for members, rss, df in seeds:
        if np.count_nonzero(members[terms]) + n_forced == np.count_nonzero(members):
            board.add(rss / tableau.unit, df - tableau.df, members[terms])
    bounds = np.full(n_slots, root[-1, -1])
    bounds[: max(1, goal.sizes[0] - n_forced)] = np.inf
    first = (bytes([UNDECIDED]) * len(terms), bounds.tobytes())
    floors = _explore(_Workspaces(root, widths, tolerance), board, first, clock)

    found = board.subsets()
    subsets = np.tile(forced, (len(found), 1))
    subsets[:, terms] = found
    by_size = {} if by_df else dict(enumerate(floors.tolist(), n_forced))
    return Proof([*subsets, *filled], by_size, _gap(floors, board))


def _plant(
    tableau: Tableau, starts: Integers, forced: Flags, seeds: Flags, skip_twins: bool
) -> tuple[Integers, Floats, float]:
    """The terms to search, in order; their triangle; and its tolerance for aliases.

    Leaves the tableau at the forced terms.
    """
    unranked = np.array([np.ones(starts[-1] + 1), np.zeros(starts[-1] + 1)])
    tableau.move_to(seeds[-1])
    if_added = tableau.toggles(~seeds[-1], unranked, 0).astype(np.float32)
    tableau.move_to(everything := np.ones_like(forced))
    terms = np.flatnonzero(~forced)
    if skip_twins and tableau.df < starts[-1]:
        tableau.move_to(forced)
        everything[_twins(tableau, starts, terms)] = False
        terms = terms[everything[terms]]
        tableau.move_to(everything)
    # The faster search begins once the aliased and ill-conditioned terms are decided.
    inflations = np.maximum.reduceat(tableau.inflations(), starts[:-1])[terms]
    troubled = inflations > MOST_MAGNIFICATION / 100
    troubled &= np.count_nonzero(troubled) <= MOST_TROUBLE_FIRST
    terms = terms[np.lexsort((if_added[terms], -seeds.sum(axis=0)[terms], ~troubled))]
    tableau.move_to(forced)
    root, rounding = tableau.triangle(features_of(starts, terms))
    with blas_for(len(root)):
        _decorrelate(root, np.diff(starts)[terms])
    return terms, root, _tolerance(root, rounding)


def _decorrelate(root: Floats, widths: Integers) -> None:
    """Give each category an orthogonal basis in place of its levels, which tightens the bounds."""
    for stop, width in zip(np.cumsum(widths)[widths > 1], widths[widths > 1], strict=True):
        start = stop - width
        pivots = root.diagonal()[start:stop].copy()
        if pivots.min() > SMALLEST_RECODED_PIVOT:
            block, above = root[start:stop, start:stop], root[:start, start:stop]
            above[:] = solve_triangular(block, above.T, trans="T", unit_diagonal=True).T
            block[:] = np.diag(pivots)


def _tolerance(root: Floats, rounding: float) -> float:
    return 0.0 if root.diagonal()[:-1].all() else max(16 * rounding, SMALLEST_PIVOT)


def _twins(tableau: Tableau, starts: Integers, terms: Integers) -> Integers:
    """The single columns that are constant or a multiple of an earlier one, after the model."""
    singles = terms[np.diff(starts)[terms] == 1]
    root, rounding = tableau.triangle(starts[singles])
    pivots, tolerance = root.diagonal()[:-1], _tolerance(root, rounding)
    vectors = (np.triu(root[:-1, :-1], 1) + np.eye(len(pivots))).T * np.sqrt(pivots)
    vectors = np.ascontiguousarray(vectors[:, pivots > 0])
    squares = np.square(vectors).sum(axis=1)
    is_twin = squares <= tolerance
    for j in np.flatnonzero((pivots == 0) & ~is_twin):
        products = np.einsum("ir,r->i", vectors[:j], vectors[j])
        slopes = np.divide(products, squares[:j], out=np.zeros(j), where=~is_twin[:j])
        nearest = (slopes * products).argmax()
        is_twin[j] = np.square(vectors[j] - slopes[nearest] * vectors[nearest]).sum() <= tolerance
    return singles[is_twin]


class _Workspaces:
    """Lends each thread a `Tree`, and keeps them from round to round."""

    def __init__(self, root: Floats, widths: Integers, tolerance: float) -> None:
        self.arguments, self.n_columns = (root, widths, tolerance), len(root)
        self.idle: list[Tree] = []

    def lend(self) -> Tree:
        try:
            return self.idle.pop()
        except IndexError:
            return Tree(*self.arguments)

    def run_round(
        self, board: Board, nodes: Sequence[Node], budget: float, clock: Clock
    ) -> list[tuple[Board, list[Node]]]:
        outcomes = [(board, [node]) for node in nodes]

        def search(tree: Tree, index: int) -> None:
            if not clock.is_up():
                outcomes[index] = tree.search(board, *nodes[index], budget)

        self.idle += run_tasks(len(nodes), self.lend, search)
        return outcomes


def _explore(workspaces: _Workspaces, board: Board, first: Node, clock: Clock) -> Floats:
    """Update the board, and return the least residual sum that each slot could still reach."""
    # Taking the newest nodes first keeps their number below that of the tasks times p squared.
    nodes, budget = [first], FIRST_BUDGET
    setting_up = workspaces.n_columns**3 / 8
    while nodes and not clock.is_up():
        taken = nodes[-TASKS_IN_A_ROUND:][::-1]
        del nodes[-TASKS_IN_A_ROUND:]
        outcomes = workspaces.run_round(board, taken, budget + 2 * setting_up, clock)
        for updated, _ in outcomes:
            if updated is not board and updated.changed:
                board.merge(updated)
        for _, deferred in reversed(outcomes):
            nodes += reversed(deferred)
        budget = min(budget * BUDGET_GROWTH, LARGEST_BUDGET)
        if clock.is_due():
            gap = _gap(_floors(nodes, board), board)
            clock.report(f"{len(nodes):,} branches open, gap {gap:.1%}")
    return _floors(nodes, board)


def _floors(nodes: list[Node], board: Board) -> Floats:
    bounds = np.frombuffer(b"".join(bounds for _, bounds in nodes)).reshape(-1, board.n_slots)
    floors: Floats = bounds.min(axis=0, initial=np.inf)
    return floors


def _gap(floors: Floats, board: Board) -> float:
    limits = board.open_limits()
    unsettled = floors < limits
    return 1 - float(np.min(floors[unsettled] / limits[unsettled], initial=1))
