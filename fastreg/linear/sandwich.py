"""Standard errors that allow for unequal variances (White, 1980; MacKinnon and White, 1985) or for
correlation within clusters (Liang and Zeger, 1986)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastreg.data.categories import distinct
from fastreg.data.decompositions import dense_step, product
from fastreg.data.frames import as_frame
from fastreg.data.inputs import find_column
from fastreg.data.scan import Scan
from fastreg.data.schema import Level
from fastreg.data.source import Source
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.linear.positions import robust_errors
from fastreg.kernels.linear.second_pass import DEPENDENT_SHARE, ClusterTotals, Meat
from fastreg.linear.rowwise import RowMap
from fastreg.moments.equations import row_norms

if TYPE_CHECKING:
    from fastreg.linear.ols_result import OLSResult

CovType: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]
COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")
# Of `1 - leverage`, which divides each squared residual.
LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The covariance of the parameters, in the orthonormal basis of X."""

    cov_type: CovType
    meat: Floats  # one square matrix for each target
    # The positions of rows of leverage 1, whose variance HC2 and HC3 cannot estimate.
    undefined: Floats
    n_clusters: int | None = None

    def errors(self, loadings: Floats, fit: "OLSResult", targets: slice = slice(None)) -> Floats:
        """Of each target's combinations; NaN for one whose variance the rows cannot tell."""
        meat, squares = self.meat[targets], fit.residual_squares[targets]
        products = dense_step(len(loadings), np.matmul, loadings, meat)
        errors = robust_errors(loadings, meat, products, squares, fit.df_resid)
        if len(self.undefined):
            along = row_norms(product(loadings, self.undefined.T))
            errors[:, along > DEPENDENT_SHARE * row_norms(loadings)] = np.nan
        return errors


def _are_dense_codes(labels: Integers) -> bool:
    """Whether they run from zero up with no gap."""
    least, most = labels.item(labels.argmin()), labels.item(labels.argmax())
    return least == 0 and most < len(labels) and int(np.count_nonzero(np.bincount(labels))) > most


def read_groups(groups: Any, X: Any, n_rows: int) -> Integers:
    """A code from zero up for each row; -1 where the label is missing."""
    is_coded = type(groups) is np.ndarray and groups.dtype.kind == "i" and groups.shape == (n_rows,)
    if is_coded and n_rows and _are_dense_codes(groups):
        return np.ascontiguousarray(groups, np.int64)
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
    schema = fit.reader.coding.schema
    inflation = fit.n_obs / fit.df_resid if fit.df_resid > 0 else np.nan
    if cov_type != "cluster":
        meat, undefined, n_used = rows.reduce(
            lambda source, _: _row_scores(fit, source, cov_type),
            lambda a, b: (a[0] + b[0], np.vstack([a[1], b[1]]), a[2] + b[2]),
            schema,
            spare=True,
            numbered=False,
        )
        _check_same_rows(fit, n_used)
        return Sandwich(cov_type, meat * inflation if cov_type == "HC1" else meat, undefined)

    parts = rows.reduce(
        lambda source, _: [_cluster_scores(fit, source, clusters)],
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
    size = int((n_clusters * totals.shape[2] ** 2) ** (1 / 3))
    meat = dense_step(size, np.matmul, totals.mT, totals)
    meat *= inflation * (fit.n_obs - 1) / fit.n_obs * n_clusters / (n_clusters - 1)
    return Sandwich("cluster", meat, np.empty((0, totals.shape[2])), n_clusters)


def _check_same_rows(fit: "OLSResult", n_used: int) -> None:
    if fit.weight_type != "frequency" and n_used != fit.n_obs:
        raise ValueError(
            f"the first pass used {fit.n_obs:,} rows and the second {n_used:,}; robust errors "
            "need a source that gives the same rows each time"
        )


def _row_scores(fit: "OLSResult", source: Source, cov_type: CovType) -> tuple[Floats, Floats, int]:
    """The meat, the positions of rows of leverage 1, and the number of rows used."""
    rows, power = RowMap.of(fit, source.table.n_sparse > 0), LEVERAGE_POWERS.get(cov_type, 0)
    first, *others = rows.run(Meat, source, power, fit.weight_type == "frequency")
    meat, undefined, n_used = first.total(), first.undefined, first.n_used
    for each in others:
        meat += each.total()
        undefined += each.undefined
        n_used += each.n_used
    return meat, np.array(undefined).reshape(len(undefined), rows.size), n_used


class ClusterScores(NamedTuple):
    labels: Sequence[Level]
    scores: Floats  # (targets, labels, basis)
    n_used: int


def _cluster_scores(fit: "OLSResult", source: Source, clusters: Integers | None) -> ClusterScores:
    labels: Sequence[Level]
    if clusters is None:
        assert source.groups is not None
        labels = list(dict.fromkeys(v for v in source.groups.values if v is not None))
        slots = {label: slot for slot, label in enumerate(labels)}
        lookup = [*(slots.get(value, -1) for value in source.groups.values), -1]
        clusters = np.array(lookup, np.int64)[source.groups.codes]
    else:
        labels = range(clusters.item(clusters.argmax()) + 1)
    rows = RowMap.of(fit, source.table.n_sparse > 0)
    first, *others = rows.run(ClusterTotals, source, clusters, len(labels))
    totals, flags, row, n_used = first.totals, first.present, first.first_unlabelled, first.n_used
    for each in others:
        totals += each.totals
        flags |= each.present
        row, n_used = min(row, each.first_unlabelled), n_used + each.n_used
    if row < len(clusters):
        raise ValueError(f"groups has no label in row {source.first_row + row}")
    present = flags.nonzero()[0]
    if len(present) < len(labels):
        labels, totals = [labels[slot] for slot in present], totals[:, present]
    return ClusterScores(labels, totals, n_used)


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
