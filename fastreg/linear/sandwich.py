"""Standard errors that allow for unequal variances (White, 1980; MacKinnon and White, 1985) or for
correlation within clusters (Liang and Zeger, 1986)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastreg.data.categories import distinct
from fastreg.data.frames import as_frame
from fastreg.data.inputs import find_column
from fastreg.data.scan import Scan
from fastreg.data.schema import Level
from fastreg.data.source import Source
from fastreg.data.threads import serial_blas
from fastreg.kernels.arrays import Flags, Floats, Integers
from fastreg.kernels.products import add_by_group
from fastreg.linear.rowwise import FULL_LEVERAGE, Block, RowMap, residual_map
from fastreg.moments.equations import row_norms

if TYPE_CHECKING:
    from fastreg.linear.ols_result import OLSResult

CovType: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]
COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The covariance of the parameters, in the orthonormal basis of X."""

    cov_type: CovType
    meat: Floats  # one square matrix for each target
    # The positions of rows of leverage 1, whose variance HC2 and HC3 cannot estimate.
    undefined: Floats
    n_clusters: int | None = None

    def depends_on_undefined(self, loadings: Floats) -> Flags:
        along = row_norms(loadings @ self.undefined.T)
        return along > 1e-6 * row_norms(loadings)


def read_groups(groups: Any, X: Any, n_rows: int) -> Integers:
    """A code from zero up for each row; -1 where the label is missing."""
    frame = as_frame(X if isinstance(groups, str) else groups)
    if isinstance(groups, str):
        position = find_column(frame, groups, "groups")
        assert frame is not None
        codes = frame.group_codes(position)
    elif frame is not None and frame.is_series:
        codes = frame.group_codes(0)
    else:
        labels = np.asarray(groups)
        if labels.ndim != 1:
            raise ValueError(f"groups must have one dimension, but has shape {labels.shape}")
        try:
            values, codes = distinct(labels)
        except TypeError:
            raise TypeError("groups must hold labels of one type, none of them missing") from None
        if (absent := values != values).any():
            codes[absent[codes]] = -1
    if len(codes) != n_rows:
        raise ValueError(f"groups has {len(codes):,} rows, but X has {n_rows:,}")
    return np.ascontiguousarray(codes, np.int64)


def sandwich(
    fit: "OLSResult", rows: Source | Scan, cov_type: CovType, clusters: Integers | None
) -> Sandwich:
    """A second pass. The `clusters` of a scan are in its batches."""
    assert fit.geometry is not None
    schema = fit.reader.coding.schema
    mapping = partial(residual_map, fit.geometry, fit.reader.coding, coefs=fit.coefs)
    inflation = fit.n_obs / fit.df_resid if fit.df_resid > 0 else np.nan
    counted = fit.weight_type == "frequency"
    if cov_type != "cluster":
        meat, undefined, n_used = rows.reduce(
            lambda source, _: _row_scores(mapping(source), cov_type, counted),
            lambda a, b: (a[0] + b[0], np.vstack([a[1], b[1]]), a[2] + b[2]),
            schema,
            spare=True,
            numbered=False,
        )
        _check_same_rows(fit, n_used)
        return Sandwich(cov_type, meat * (inflation if cov_type == "HC1" else 1), undefined)

    parts = rows.reduce(
        lambda source, _: [_cluster_scores(mapping(source), clusters)],
        _merge_clusters,
        schema,
        spare=True,
        numbered=False,
    )
    labels, totals, n_used = _add_clusters(parts)
    _check_same_rows(fit, n_used)
    n_clusters = len(labels)
    if n_clusters < 2:
        raise ValueError("groups must hold at least two clusters")
    with serial_blas():
        meat = np.array([scores.T @ scores for scores in totals])
    meat *= inflation * (fit.n_obs - 1) / fit.n_obs * n_clusters / (n_clusters - 1)
    return Sandwich("cluster", meat, np.empty((0, totals.shape[2])), n_clusters)


def _check_same_rows(fit: "OLSResult", n_used: int) -> None:
    if fit.weight_type != "frequency" and n_used != fit.n_obs:
        raise ValueError(
            f"the first pass used {fit.n_obs:,} rows and the second {n_used:,}; robust errors "
            "need a source that gives the same rows each time"
        )


def _row_scores(rows: RowMap, cov_type: CovType, counted: bool) -> tuple[Floats, Floats, int]:
    """The meat, the positions of rows of leverage 1, and the number of rows used."""
    n_targets, size = rows.source.table.n_targets, rows.size

    def add(state: tuple[Floats, list[Floats], list[int]], block: Block) -> None:
        meat, undefined, counts = state
        counts.append(int(np.count_nonzero(block.roots)))
        # A row that stands for w repeats holds w times the leverage of one.
        repeats = np.where(block.roots > 0, block.roots**2, 1) if counted else 1
        scale = 1 / np.sqrt(repeats)
        if cov_type in ("HC2", "HC3"):
            leverage = block.leverage / repeats
            full = leverage > FULL_LEVERAGE
            undefined.append(block.position[:, full].T)
            room = np.where(full, np.inf, 1 - leverage)
            scale = scale / (room if cov_type == "HC3" else np.sqrt(room))
        for target, residuals in enumerate(block.extra):
            scores = block.position * (residuals * scale)
            meat[target] += scores @ scores.T

    states: list[Any] = rows.run(
        lambda: (np.zeros((n_targets, size, size)), [np.empty((0, size))], []), add
    )
    meats, undefined, counts = zip(*states, strict=True)
    return np.sum(meats, axis=0), np.vstack(list(chain(*undefined))), sum(chain(*counts))


class ClusterScores(NamedTuple):
    labels: Sequence[Level]
    scores: Floats  # (targets, labels, basis)
    n_used: int


def _cluster_scores(rows: RowMap, clusters: Integers | None) -> ClusterScores:
    source, size = rows.source, rows.size
    labels: Sequence[Level]
    if clusters is None:
        assert source.groups is not None
        labels = list(dict.fromkeys(v for v in source.groups.values if v is not None))
        slots = {label: slot for slot, label in enumerate(labels)}
        lookup = [*(slots.get(value, -1) for value in source.groups.values), -1]
        clusters = np.array(lookup, np.int64)[source.groups.codes]
    else:
        labels = range(int(clusters.max()) + 1)

    def add(state: tuple[Floats, Flags, list[int]], block: Block) -> None:
        scores, present, counts = state
        codes, used = clusters[block.start : block.stop], block.roots > 0
        if (unlabelled := (codes < 0) & used).any():
            row = source.first_row + block.start + unlabelled.argmax()
            raise ValueError(f"groups has no label in row {row}")
        present[codes[used]] = True
        counts.append(int(np.count_nonzero(used)))
        for target, residuals in enumerate(block.extra):
            add_by_group(scores[target], codes, block.position, residuals)

    shape = (source.table.n_targets, len(labels), size)
    states: list[Any] = rows.run(lambda: (np.zeros(shape), np.zeros(len(labels), bool), []), add)
    scores, flags, counts = zip(*states, strict=True)
    totals, present = sum(scores[1:], scores[0]), np.flatnonzero(np.any(flags, axis=0))
    if len(present) < len(labels):
        labels, totals = [labels[slot] for slot in present], totals[:, present]
    return ClusterScores(labels, totals, sum(chain(*counts)))


def _merge_clusters(first: list[ClusterScores], second: list[ClusterScores]) -> list[ClusterScores]:
    """Parts wait until they outweigh the first, so that each label is handled a few times only."""
    parts = first + second
    if sum(len(part.labels) for part in parts) < 2 * len(parts[0].labels):
        return parts
    return [_add_clusters(parts)]


def _add_clusters(parts: list[ClusterScores]) -> ClusterScores:
    if len(parts) == 1:
        return parts[0]
    slots: dict[Level, int] = {}
    places = [[slots.setdefault(label, len(slots)) for label in part.labels] for part in parts]
    n_targets, _, size = parts[0].scores.shape
    totals = np.zeros((n_targets, len(slots), size))
    for part, place in zip(parts, places, strict=True):
        totals[:, place] += part.scores
    return ClusterScores(list(slots), totals, sum(part.n_used for part in parts))
