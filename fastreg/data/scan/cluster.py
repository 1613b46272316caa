"""Dask arrays and frames: each partition is summarised where it lies."""

import sys
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from fastreg.data.frames import as_frame
from fastreg.data.scan.feeds import Feed, check_lengths, count_rows
from fastreg.data.scan.pipeline import Progress, in_order
from fastreg.data.scan.roles import Batch, Roles

T = TypeVar("T")

MERGED_AT_ONCE = 4


def is_dask(values: Any) -> bool:
    return "dask" in sys.modules and hasattr(values, "to_delayed")


def _is_array(values: Any) -> bool:
    return hasattr(values, "chunks")


def _blocks(values: Any) -> list[Any]:
    # Optimising X and y apart would make each compute what they share.
    if _is_array(values):
        return list(values.to_delayed(optimize_graph=False).ravel())
    return list(values.to_delayed())


def _whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and len(array.chunks[1]) > 1 else array


def _run(apply: Callable[[Batch, int], T], roles: Roles, first_row: int, *parts: Any) -> T:
    return apply(roles.split(*parts), first_row)


def _merge_all(merge: Callable[[T, T], T], *shares: T) -> T:
    return reduce(merge, shares)


def _count(share: Any) -> int:
    return share[1].n_rows if share else 0


class Partitions(Feed):
    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self.name = f"Dask {type(X).__name__}"
        self.X, self.y, self.weights = _whole_rows(X) if _is_array(X) else X, y, weights
        known = _is_array(X) and not np.isnan(X.shape[0])
        self._lengths: tuple[int, ...] | None = self.X.chunks[0] if known else None

    def lengths(self) -> tuple[int, ...]:
        """The rows of each partition, which a frame has to count."""
        if self._lengths is None:
            import dask

            if _is_array(self.X):
                self._lengths = dask.compute(*map(dask.delayed(count_rows), _blocks(self.X)))
            else:
                self._lengths = tuple(map(int, self.X.map_partitions(len).compute()))
        return self._lengths

    def _beside(self, argument: str, values: Any, n_blocks: int) -> list[Any]:
        """The blocks of y or the weights, cut as X is."""
        import dask.array as da

        if values is None:
            return [None] * n_blocks
        if not is_dask(values):
            values = da.from_array(np.asarray(values), name=False)
        if _is_array(values) and not np.isnan(values.shape[0]):
            check_lengths(
                sum(self.lengths()), *((values, None) if argument == "y" else (None, values))
            )
            values = values.rechunk({0: self.lengths()})
        blocks = _blocks(_whole_rows(values) if _is_array(values) else values)
        if len(blocks) != n_blocks:
            raise ValueError(
                f"{argument} has {len(blocks):,} partitions, but X has {n_blocks:,}; take both "
                "from one frame, or pass an array with known chunks"
            )
        return blocks

    def _parts(self, roles: Roles) -> tuple[Roles, list[tuple[Any, ...]]]:
        """Roles that suit the columns read, and delayed `(X, y, weights)` of each partition."""
        X = self.X
        if not _is_array(X) and (empty := as_frame(X._meta)) and empty.is_named and X.ndim == 2:
            layout = roles.place(empty.names)
            X, roles = X[[X.columns[at] for at in layout.needed]], layout.as_roles(roles)
        blocks = _blocks(X)
        y = self._beside("y", None if roles.predicts else self.y, len(blocks))
        weights = self._beside(
            "sample_weight", None if roles.predicts else self.weights, len(blocks)
        )
        return roles, list(zip(blocks, y, weights, strict=True))

    def read(self, roles: Roles) -> Iterator[Batch]:
        import dask

        roles, parts = self._parts(roles)
        for index, part in enumerate(in_order(lambda part: dask.compute(*part), parts, 2), 1):
            yield roles.split(*part)._replace(done=index / len(parts))

    def reduce(
        self,
        roles: Roles,
        apply: Callable[[Batch, int], T],
        merge: Callable[[T, T], T],
        numbered: bool,
        progress: Progress,
    ) -> T:
        """Only the root of the tree of merges comes back to this process."""
        from dask import delayed

        roles, parts = self._parts(roles)
        first_rows = [0] * len(parts)
        if numbered or self._lengths is not None:
            first_rows = list(accumulate(self.lengths()[:-1], initial=0))
        summarise = delayed(partial(_run, apply, roles), name="fastreg-partition")
        join = delayed(partial(_merge_all, merge), name="fastreg-merge")
        leaves = level = [
            summarise(row, *part) for row, part in zip(first_rows, parts, strict=True)
        ]
        while len(level) > 1:
            starts = range(0, len(level), MERGED_AT_ONCE)
            level = [join(*level[start : start + MERGED_AT_ONCE]) for start in starts]
        return _watch(level[0], leaves, progress) if progress.is_shown else level[0].compute()


def _watch(root: Any, leaves: list[Any], progress: Progress) -> Any:
    """Compute `root`, and advance the bar as each partition is done."""
    from dask import delayed
    from dask.base import get_scheduler
    from dask.callbacks import Callback

    keys, n_done = {leaf.key for leaf in leaves}, 0

    def advance(n_rows: int) -> None:
        nonlocal n_done
        n_done += 1
        progress.advance(n_rows, n_done / len(leaves))

    client = getattr(get_scheduler(), "__self__", None)
    if client is None:
        with Callback(
            posttask=lambda key, done, *_: advance(_count(done)) if key in keys else None
        ):
            return root.compute()
    from distributed import as_completed

    future, *counts = client.compute([root, *map(delayed(_count), leaves)])
    for _, n_rows in as_completed(counts, client.loop, with_results=True):
        advance(n_rows)
    return future.result()
