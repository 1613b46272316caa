"""Moves from near the optimal face to one of its vertices, and proves that vertex optimal."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dtrtrs

from fastreg.data.interrupts import interruptibly
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.moments.equations import row_norms

if TYPE_CHECKING:
    from fastreg.iterative.quantile.program import Program

# A row is independent of others if this share of it is left; and a dual may overstep by this much.
INDEPENDENT, DUAL_SLACK = 1e-7, 1e-9


class Vertex(NamedTuple):
    """A fit through the rows in `basis`: first `rows` of data, then those that hold `zeros`.

    `inverse` is that of the rows of data, in the other coordinates.
    """

    z: Floats
    basis: Integers
    rows: Floats
    zeros: Integers
    inverse: Floats

    def combination(self, vector: Floats) -> Floats:
        """The multiples of the basis that add up to `vector`."""
        of_data = np.delete(vector, self.zeros) @ self.inverse
        return np.concatenate([of_data, (vector - of_data @ self.rows)[self.zeros]])


def rounding(program: "Program", z: Floats) -> Floats:
    """For each row, the residual that counts as zero."""
    terms = np.abs(program.space.term_sizes * program.space.expand(z)).sum()
    return 1e-13 * (np.abs(program.targets) + terms)


def find_vertex(
    program: "Program", z: Floats, residuals: Floats, precisions: Floats, is_exact: Flags
) -> Vertex | None:
    """Fit the rows flagged `is_exact`; then slide along the face until no freedom is left."""
    size, candidates = len(z), np.flatnonzero(is_exact)
    if len(candidates) == size and (vertex := _through(program, candidates, 1 / INDEPENDENT)):
        return vertex
    if len(candidates) > 2 * size:
        candidates = candidates[np.argpartition(-precisions[candidates], 2 * size)[: 2 * size]]
    basis = candidates
    free: Any = np.eye(size)
    if len(candidates):
        roots = np.sqrt(precisions[candidates])
        rows = program.rows(candidates) * roots[:, None]
        pivoted: Any = partial(qr, pivoting=True, check_finite=False)
        axes, triangle, order = interruptibly(size, pivoted, rows.T)
        left = np.abs(np.diag(triangle))
        rank = int(np.append(left > INDEPENDENT * row_norms(rows)[order[:size]], False).argmin())
        basis, free = candidates[order[:rank]], axes[:, rank:]
        if 0 < rank < size:
            wanted = residuals[basis] * roots[order[:rank]]
            z = z + axes[:, :rank] @ dtrtrs(triangle[:rank, :rank], wanted, trans=1)[0]
            residuals = program.residuals(z)

    # One fixed heading makes the choice among tied vertices independent of the order of the rows.
    heading = -1 / np.sqrt(np.arange(2.0, size + 2))
    while free.shape[1]:
        direction = free @ (heading @ free)
        direction = direction / length if (length := row_norms(direction)) > 1e-8 else free[:, 0]
        moves = program.times(direction)
        moves[basis] = 0
        moving = np.abs(moves) > INDEPENDENT * np.abs(moves).max()
        if (stuck := np.flatnonzero(moving & is_exact)).size:
            row = stuck[np.abs(moves[stuck]).argmax()]
        elif (ahead := np.flatnonzero(moving & (residuals * moves >= 0))).size:
            row = ahead[(residuals[ahead] / moves[ahead]).argmin()]
        else:
            return None
        distance = residuals[row] / moves[row]
        z, residuals = z + distance * direction, residuals - distance * moves
        basis = np.append(basis, row)
        free = _orthogonal_to(free, program.rows(basis[-1:])[0])

    return _through(program, basis, np.inf)


def _through(program: "Program", basis: Integers, largest_condition: float) -> Vertex | None:
    of_data, held = basis[basis < program.n_data], basis[basis >= program.n_data]
    rows, zeros = program.rows(of_data), program.penalised[held - program.n_data]
    free = np.delete(np.arange(len(basis)), zeros)
    try:
        inverse = interruptibly(len(free), np.linalg.inv, rows[:, free])
    except np.linalg.LinAlgError:
        return None
    if not (row_norms(rows) * row_norms(inverse.T)).max(initial=0) < largest_condition:
        return None
    z = np.zeros(len(basis))
    z[free] = inverse @ program.targets[of_data]
    for _ in range(2):
        z[free] += inverse @ program.residuals(z)[of_data]
    return Vertex(z, np.concatenate([of_data, held]), rows, zeros, inverse)


def _orthogonal_to(free: Floats, row: Floats) -> Floats:
    """An orthonormal basis of the part of `free` that leaves the row alone, by one reflection."""
    normal = row @ free
    normal[0] += np.copysign(row_norms(normal), normal[0])
    return free[:, 1:] - np.outer(free @ normal, 2 * normal[1:] / (normal @ normal))


def proof(program: "Program", vertex: Vertex, interior_duals: Floats) -> Floats | None:
    """Duals that meet the conditions for a minimum, to rounding; or None.

    Signs fix those of the rows off the plane. Rows on it but outside the basis, which ties cause,
    keep the interior method's. The basis must then balance the rest, within its bounds.
    """
    basis, weights, residuals = vertex.basis, program.weights, program.residuals(vertex.z)
    on_plane = np.abs(residuals) <= rounding(program, vertex.z)
    on_plane[basis] = True
    duals = np.where(on_plane, interior_duals, residuals > 0)
    excess = program.excess(vertex.z, duals)
    duals[basis] -= vertex.combination(excess) / weights[basis]
    slack = DUAL_SLACK + 1e-14 * weights.sum() / weights[basis]
    return duals if (np.abs(duals[basis] - 0.5) <= 0.5 + slack).all() else None
