"""Runs the branch and bound of `kernels.subsets` on threads, to a proof or to the time limit.

The work goes in rounds. Each task of a round takes one open node and the board as it stood when the
round began, and stops after a fixed amount of work. Their boards are merged in order. So nothing
depends on the number of threads, or on which of them finishes first.
"""

import math
from array import array
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import solve_triangular

from fastreg.data.blas_threads import blas_for
from fastreg.data.threads import run_tasks
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.subsets.board import Board
from fastreg.kernels.subsets.tableau import Tableau
from fastreg.kernels.subsets.tree import MOST_MAGNIFICATION, UNDECIDED, Tree
from fastreg.linear.subsets.clock import Clock

# A subset: the numbers of its terms, rising.
Terms: TypeAlias = tuple[int, ...]
# What has been decided about each term, and a lower bound on the residual sum in each slot.
Node: TypeAlias = tuple[bytes, bytes]

TASKS_IN_A_ROUND = 128
# In about nanoseconds. The first rounds are short, so that there is soon work for every thread.
FIRST_BUDGET, BUDGET_GROWTH, LARGEST_BUDGET = 4e5, 2, 8e6
# Among aliases, a squared pivot that the rotations' own rounding could explain.
SMALLEST_PIVOT = 1e-21
SMALLEST_RECODED_PIVOT = 1e-4
MOST_TROUBLE_FIRST = 12


class Goal(NamedTuple):
    """The `n_best` subsets of each of these sizes; or of any of them, by a `criteria.ranking`."""

    sizes: range
    n_best: int
    ranking: Floats | None = None


class Proof(NamedTuple):
    """`floors[size]` bounds the residual sum of subsets not yet seen, in the tableau's units.

    None of them improves on a subset that was found by more than the share `gap` of its sum.
    """

    subsets: list[Terms]
    floors: dict[int, float]
    gap: float


def prove(
    tableau: Tableau, widths: list[int], forced: Terms, goal: Goal, seeds: list[Terms], clock: Clock
) -> Proof:
    """Find every subset that belongs on the goal's lists in place of one of the `seeds`."""
    by_df, n_forced = goal.ranking is not None, len(forced)
    if min(goal.sizes[-1], len(widths) - 1) <= n_forced:  # the seeds are all that there is
        return Proof([], {}, 0.0)
    fits = list(map(tableau.fit, seeds))
    terms, twins = _order_terms(tableau, widths, forced, seeds, goal.n_best == 1)
    # Twins add nothing, so they serve only to fill the sizes that the other terms cannot.
    filled = [tuple(sorted([*forced, *terms, *twins[: at + 1]])) for at in range(len(twins))]
    if not terms:
        return Proof(filled, {}, 0.0)

    tableau.move_to(forced)
    root, rounding = tableau.triangle(terms)
    widths = [widths[term] for term in terms]
    if len(root) > len(terms) + 1:
        with blas_for(len(root)):
            _decorrelate(root, np.array(widths))
    max_size = min(goal.sizes[-1] - n_forced, len(terms))
    n_slots = 1 + (sum(sorted(widths)[-max_size:]) if by_df else max_size)
    board = Board(len(terms), goal.n_best, max_size, n_slots, by_df, tableau.floor)
    if goal.ranking is not None:
        board.set_criterion(*goal.ranking[:, tableau.df :])
    board.add(seeds, fits, tableau.unit, tableau.df, terms, forced)
    n_unwanted = min(max(1, goal.sizes[0] - n_forced), n_slots)
    bounds = array("d", [math.inf] * n_unwanted + [root.item(-1)] * (n_slots - n_unwanted))
    first = (bytes([UNDECIDED]) * len(terms), bounds.tobytes())
    workspaces = _Workspaces(root, np.array(widths), _tolerance(root, rounding))
    nodes = _explore(workspaces, board, first, clock)

    subsets = board.subsets(terms, forced) + filled
    if not nodes:
        return Proof(subsets, {}, 0.0)
    floors = _floors(nodes, board)
    by_size = {} if by_df else dict(enumerate(floors.tolist(), n_forced))
    return Proof(subsets, by_size, _gap(floors, board))


def _order_terms(
    tableau: Tableau, widths: list[int], forced: Terms, seeds: list[Terms], skip_twins: bool
) -> tuple[list[int], list[int]]:
    """The terms to search, most important first, and the twins that are left out."""
    everything, twins = tuple(range(len(widths))), []
    terms = tableau.by_promise([term for term in everything if term not in forced], seeds)
    tableau.move_to(everything)
    if skip_twins and tableau.df < sum(widths):
        tableau.move_to(forced)
        twins = _twins(tableau, [term for term in sorted(terms) if widths[term] == 1])
        terms = [term for term in terms if term not in twins]
        tableau.move_to(tuple(sorted([*forced, *terms])))
    # The faster search begins once the aliased and ill-conditioned terms are decided.
    inflations = tableau.inflations()
    troubled = [term for term in terms if inflations[term] > MOST_MAGNIFICATION / 100]
    if 0 < len(troubled) <= MOST_TROUBLE_FIRST:
        terms = list(dict.fromkeys(troubled + terms))
    return terms, twins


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
    return 0.0 if all(root.diagonal().tolist()[:-1]) else max(16 * rounding, SMALLEST_PIVOT)


def _twins(tableau: Tableau, singles: list[int]) -> list[int]:
    """Those of these columns that are constant or a multiple of an earlier one, after the model."""
    root, rounding = tableau.triangle(singles)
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
    return [singles[at] for at in np.flatnonzero(is_twin)]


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


def _explore(workspaces: _Workspaces, board: Board, first: Node, clock: Clock) -> list[Node]:
    """Update the board, and return the nodes that are still open when time is up."""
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
    return nodes


def _floors(nodes: list[Node], board: Board) -> Floats:
    """The least residual sum that each slot could still reach."""
    bounds = np.frombuffer(b"".join(bounds for _, bounds in nodes)).reshape(-1, board.n_slots)
    floors: Floats = bounds.min(axis=0, initial=np.inf)
    return floors


def _gap(floors: Floats, board: Board) -> float:
    limits = board.open_limits()
    unsettled = floors < limits
    return 1 - float(np.min(floors[unsettled] / limits[unsettled], initial=1))
