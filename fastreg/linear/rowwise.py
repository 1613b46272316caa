"""Second passes: each row's residual, and its position in the orthonormal basis of X."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from fastreg.data.faults import check_values
from fastreg.data.passes import map_rows, reading_work
from fastreg.data.source import Source
from fastreg.data.threads import serial_blas
from fastreg.kernels import products
from fastreg.kernels.arrays import Floats
from fastreg.linear.geometry import Geometry
from fastreg.moments.coding import Coding

State = TypeVar("State")

BLOCK_CELLS = 1 << 15
# Leverage this close to 1 is 1: the row is fitted exactly whatever its y.
FULL_LEVERAGE = 1 - 1e-9


class Block(NamedTuple):
    """Rows `start:stop`. Weighted blocks are multiplied by `roots` throughout."""

    start: int
    stop: int
    roots: Floats
    position: Floats  # (rank + intercept, rows)
    extra: Floats  # (the other combinations, rows)

    @property
    def leverage(self) -> Floats:
        leverage: Floats = np.einsum("ir,ir->r", self.position, self.position)
        return leverage


class RowMap:
    """Evaluates the basis of a geometry, and further combinations of centred columns, on rows.

    Each row of `combinations` has one entry for each coefficient, then each target of `source`.
    """

    def __init__(
        self, geometry: Geometry, coding: Coding, source: Source, combinations: Floats, weigh: bool
    ) -> None:
        self.source, self.weigh = source, weigh
        p, n_targets = geometry.equations.n_features, source.table.n_targets
        origins, low_parts = geometry.equations.origins[:, : p + n_targets]
        first = int(geometry.has_intercept)
        self.size = first + geometry.factor.whitener.shape[1]

        # Row 0 yields the roots; then the basis; then the combinations.
        centred = np.zeros((1 + self.size + len(combinations), p + n_targets))
        centred[1 + first : 1 + self.size, :p] = geometry.factor.whitener.T
        centred[1 + self.size :] = combinations
        # The kernel shifts neither indicators nor sparse columns: their means go in the constant.
        unshifted = coding.is_level if coding.shares else source.table.n_sparse > 0
        constant = -np.einsum("cj,j->c", centred[:, :p], origins[:p] * unshifted)
        constant -= np.einsum("cj,j->c", centred, low_parts)
        constant[0] = 1
        constant[1 : 1 + first] = geometry.weight**-0.5
        self.shift = np.r_[0, coding.expand(origins[:p]), origins[p:]]
        self.finite = True
        self.coef = np.ascontiguousarray(
            np.column_stack([constant, coding.expand(centred[:, :p]), centred[:, p:]])
        )

    def blocks(self, start: int, stop: int) -> Iterator[Block]:
        step = max(256, BLOCK_CELLS // len(self.coef))
        for begin in range(start, stop, step):
            end = min(begin + step, stop)
            out = np.empty((len(self.coef), end - begin))
            if not products.multiply(
                self.source.table, begin, end, self.coef, out, self.shift, None, self.weigh
            ):
                self.finite = False
            yield Block(begin, end, out[0], out[1 : 1 + self.size], out[1 + self.size :])

    def run(self, begin: Callable[[], State], step: Callable[[State, Block], None]) -> list[State]:
        """Call `step(state, block)` on every block, with one state a thread; return the states."""

        def chunk(state: State, start: int, stop: int) -> None:
            for block in self.blocks(start, stop):
                step(state, block)

        table = self.source.table
        with serial_blas():
            states = map_rows(
                table.n_rows,
                reading_work(table, len(self.coef)),
                begin,
                chunk,
                fewest_rows=256,
                repeatable=True,
            )
        if not self.finite:
            check_values(self.source, fitting=False)
        return states


def residual_map(geometry: Geometry, coding: Coding, source: Source, coefs: Floats) -> RowMap:
    """A map whose `extra` is the weighted residuals."""
    return RowMap(geometry, coding, source, np.hstack([-coefs, np.eye(len(coefs))]), weigh=True)
