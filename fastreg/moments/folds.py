"""The sums of every split's training and test rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from fastreg.data.schema import Schema
from fastreg.data.source import Source
from fastreg.data.splits import Folds, Partition, Split, Splits, listed
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.folds import sort_by_label, split_labels
from fastreg.moments.accumulate import product_work, summarise
from fastreg.moments.fold_pass import summarise_parts
from fastreg.moments.sums import Sums, merge_sums

STORED_BYTES = 2 << 30
MOST_PARTS = 2048
FEWEST_IN_A_BUNCH = 3


class FoldSums(NamedTuple):
    """`train(i)` and `test(i)` make split i's sums when called, on any thread. Either may be empty.

    A training set is always a merger of parts, since subtracting one from the total can cancel.
    """

    total: Sums
    n_splits: int
    train: Callable[[int], Sums]
    test: Callable[[int], Sums]

    @classmethod
    def of_parts(
        cls, parts: Sequence[Sums], training: Flags | None = None, testing: Flags | None = None
    ) -> "FoldSums":
        """Row i of each mask marks the parts of split i. By default each part is held out."""
        # Merging bunches once saves most of the additions of every training set.
        size = max(FEWEST_IN_A_BUNCH, math.isqrt(len(parts)))
        bunches = [parts[start : start + size] for start in range(0, len(parts), size)]
        totals = [merge_sums(bunch) for bunch in bunches]

        def merged(chosen: Flags) -> Sums:
            flags, pieces = chosen.tolist(), list[Sums]()
            for index, bunch in enumerate(bunches):
                inside = flags[index * size : (index + 1) * size]
                pieces += [totals[index]] if all(inside) else compress(bunch, inside)
            if not pieces:
                return Sums(parts[0].shift, np.zeros_like(parts[0].products), 0, 0, 0.0)
            return merge_sums(pieces)

        def all_but(part: int) -> Sums:
            index, at = divmod(part, size)
            bunch = bunches[index]
            return merge_sums(
                [*totals[:index], *bunch[:at], *bunch[at + 1 :], *totals[index + 1 :]]
            )

        total = merge_sums(totals)
        if training is None or testing is None:
            return cls(total, len(parts), all_but, parts.__getitem__)
        return cls(total, len(testing), lambda i: merged(training[i]), lambda i: merged(testing[i]))


def dealt_sums(source: Source, folds: Folds, first_row: int = 0) -> list[Sums]:
    """The sums of each fold's rows, from one pass."""
    training = ~np.eye(folds.n_splits, dtype=bool)
    return summarise_parts(source, partial(folds.sort_rows, first_row), training)


def labelled_sums(source: Source, labels: Integers, training: Flags) -> list[Sums]:
    """The sums of the rows with each label, from one pass; a negative label skips its row.

    Each row of `training`, of shape (sets, labels), marks a set that will be merged and fitted.
    """
    if labels.shape != (source.table.n_rows,):
        raise ValueError("labels do not match the rows")
    return summarise_parts(source, partial(sort_by_label, labels), training)


def summarise_splits(source: Source, splits: Splits) -> FoldSums:
    """From one pass if the splits are made of a few parts, else from a pass over each set."""
    n_rows = source.table.n_rows
    room = min(MOST_PARTS, int(STORED_BYTES / (32 * product_work(source.table))))
    if isinstance(splits, Folds) and splits.n_splits <= room:
        return FoldSums.of_parts(dealt_sums(source, splits))
    if isinstance(splits, Partition) and len(splits) <= room:
        training = ~np.eye(len(splits), dtype=bool)
        return FoldSums.of_parts(labelled_sums(source, splits.labels, training))
    pairs = listed(splits, n_rows)
    if found := _common_parts(pairs, n_rows, min(room, 2 * len(pairs) + 2)):
        labels, training, testing = found
        everything = np.vstack([training, np.ones_like(training[0])])
        return FoldSums.of_parts(labelled_sums(source, labels, everything), training, testing)
    return FoldSums(
        summarise(source).sums,
        len(pairs),
        lambda index: summarise(source, pairs[index].train).sums,
        lambda index: summarise(source, pairs[index].test).sums,
    )


def _common_parts(
    splits: Sequence[Split], n_rows: int, most: int
) -> tuple[Integers, Flags, Flags] | None:
    """Label alike the rows that every split treats alike, and mark each split's labels.

    None if that takes more than `most` labels, or a set repeats a row.
    """
    labels, roles = np.zeros(n_rows, np.int64), np.zeros((1, 0), np.uint8)
    for train, test in splits:
        keys = split_labels(labels, len(roles), train, test)
        if keys is None or len(keys) > most:
            return None
        roles = np.column_stack([roles[keys >> 2], (keys & 3).astype(np.uint8)])
    return labels, (roles.T & 1) > 0, roles.T > 1


def fill_unseen(coefs: Floats, schema: Schema, means: Floats) -> Floats:
    """Give the average effect, in place, to levels that the training `means` show to be absent.

    `coefs` is (..., all features), with zeros for reference levels.
    """
    for index in schema.categories:
        start, stop = schema.starts[index : index + 2]
        shares, effects = means[start:stop], coefs[..., start:stop]
        if not (shares > 0).all():
            average = np.einsum("...j,j->...", effects, np.maximum(shares, 0))
            effects[..., shares <= 0] = average[..., None]
    return coefs
