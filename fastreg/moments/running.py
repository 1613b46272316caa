"""Sums that grow batch by batch, for `partial_fit`."""

from numbers import Real
from typing import Any

import numpy as np

from fastreg.data.faults import check_weights
from fastreg.data.inputs import ColumnCountError, whole
from fastreg.data.lazy import cached_property
from fastreg.data.passes import multiply
from fastreg.data.scan import as_scan, is_streamed
from fastreg.data.schema import Schema
from fastreg.data.source import ColumnNames, Missing, Source, plain_source, training_source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.linear.batches import Waiting
from fastreg.kernels.packer import read_block, sample_shift
from fastreg.kernels.products import row_roots
from fastreg.kernels.sums import discount
from fastreg.kernels.table import Table
from fastreg.moments.accumulate import summarise, weighted_products
from fastreg.moments.moments import Moments
from fastreg.moments.sums import Sums, merge_sums

# Sums of more features than this would dwarf the model that kept them.
MOST_KEPT_FEATURES = 512
# Few enough to stay in L2 while they wait.
BUFFER_VALUES = 3 << 15
FORGOTTEN = 1e-40
# Rows whose shares differ by more than this are summed apart.
WIDEST_FADE = 1e-10


class Training:
    """What a fit keeps of its rows, so that more can be added."""

    def __init__(self, schema: Schema, sums: Sums, weighted: bool) -> None:
        self.schema, self.sums, self.weighted = schema, sums, weighted

    def __reduce__(self) -> tuple[Any, ...]:
        return Training, (self.schema, self.sums, self.weighted)

    @staticmethod
    def kept(schema: Schema, sums: object, weighted: bool) -> "Training | None":
        """None unless the fit's route formed sums, and they are small."""
        if isinstance(sums, Sums) and sums.products.shape[2] - 2 <= MOST_KEPT_FEATURES:
            return Training(schema, sums, weighted)
        return sums if isinstance(sums, FewRows) and sums.n_features <= MOST_KEPT_FEATURES else None

    def moments(self, drops_missing: bool = False) -> Moments:
        return Moments.of_sums(self.schema, [self.sums], self.weighted, drops_missing)


class FewRows(Training):
    """A weighted copy of the rows, not yet checked. Pickles and files hold its sums instead."""

    def __init__(self, source: Source) -> None:
        table = source.table
        self.schema, self.weighted, self.n_features = (
            source.schema,
            table.weighted,
            table.n_features,
        )
        self.shift = sample_shift(table, True)
        self.block = read_block(table, 0, table.n_rows, self.shift, None, True)
        _, self.n_obs, self.n_dropped, self.log_weights = row_roots(table)

    @property
    def weight(self) -> float:
        return float(np.einsum("n,n", self.block[:, 0], self.block[:, 0]))

    @property
    def means(self) -> Floats:
        totals: Floats = np.einsum("n,nj->j", self.block[:, 0], self.block[:, 1:])
        return self.shift[1:] + totals / self.weight

    @cached_property
    def sums(self) -> Sums:  # type: ignore[override]
        products = weighted_products(self.block, self.n_features)
        return Sums(self.shift, products, self.n_obs, self.n_dropped, self.log_weights)


class Running:
    """Small batches of plain numbers wait in a buffer, since a pass has a fixed cost."""

    def __init__(self, training: Training | None = None) -> None:
        self._training = training
        self._waiting: Waiting | None = None
        self._waiting_forgetting = 1.0
        self._held_form: object = None  # of the last batch, if it was two arrays and now waits

    def __reduce__(self) -> tuple[Any, ...]:
        # Keeps waiting rows out of pickles.
        return Running, (self.training,)

    @property
    def training(self) -> Training | None:
        """Of every row so far; None if there has been none."""
        if self._waiting and self._waiting.n_rows and self._training:
            X, y, weights = self._waiting.rows
            rows = Source(
                self._training.schema, len(X), [X], [y], weights[:, 0] if weights.size else None
            )
            self._add_source(rows, self._waiting_forgetting)
            self._waiting = None
        return self._training

    def add(
        self,
        X: Any,
        y: Any,
        weights: Any,
        forgetting: float,
        categorical: ColumnNames,
        missing: Missing,
    ) -> None:
        """A refused batch changes nothing."""
        if type(forgetting) is not float and not isinstance(forgetting, Real):
            raise TypeError(f"forgetting must be a number, not {forgetting!r}")
        if not 0 < forgetting <= 1:
            raise ValueError(f"forgetting must be above 0 and at most 1, not {forgetting!r}")
        are_arrays = type(X) is type(y) is np.ndarray and weights is categorical is None
        form = (X.shape, X.dtype, y.shape, y.dtype, forgetting, missing) if are_arrays else None
        waiting = self._waiting if form and form == self._held_form else None
        if waiting and waiting.add(Table(len(X), (X,), (y,))):
            return
        self._held_form = None
        plain = plain_source(X, y, weights, categorical, missing)
        if not plain and isinstance(X, Moments):
            if forgetting < 1:
                raise ValueError("forgetting needs the rows, and a Moments holds only their sums")
            if X.n_obs or X.n_dropped:
                self._merge(self.training, Training(X.schema, X.sums, X.weighted))
            return
        if not plain and is_streamed(X):
            # Apart, so that a fault late in the scan leaves these sums as they were.
            extended = Running(self.training)
            for source in as_scan(X, y, weights, categorical, missing).batches():
                extended._add_source(source, forgetting)
            self._training = extended.training
            return
        source = plain or training_source(X, y, weights, categorical, missing, is_batch=True)
        schema = source.schema
        earlier = self._training.schema if self._training else None
        is_alike = earlier is schema or earlier == schema
        if earlier and not (is_alike or schema.names) and schema.n_inputs != earlier.n_inputs:
            raise ColumnCountError(schema.n_inputs, earlier.n_inputs, "the model")
        if source.table.n_rows and is_alike and self._hold(source.table, forgetting):
            self._held_form = plain and form
        elif source.table.n_rows:
            self._training = self.training
            self._add_source(source, forgetting)

    def _hold(self, table: Table, forgetting: float) -> bool:
        """Buffer the rows, unless they are many or need the checks of a pass."""
        if self._waiting and forgetting == self._waiting_forgetting and self._waiting.add(table):
            return True
        self._training = self.training
        self._waiting, self._waiting_forgetting = Waiting(table, BUFFER_VALUES), forgetting
        return self._waiting.add(table)

    def _add_source(self, source: Source, forgetting: float) -> None:
        earlier = self._training
        if forgetting == 1:
            sums = summarise(source).sums
        else:
            sums, share = _fading_sums(source, forgetting)
            if earlier:
                earlier = Training(
                    earlier.schema, _discounted(earlier.sums, share), earlier.weighted
                )
        self._merge(earlier, Training(source.schema, sums, source.table.weighted))

    def _merge(self, earlier: Training | None, batch: Training) -> None:
        if earlier is not None and earlier.schema == batch.schema:
            sums = merge_sums([earlier.sums, batch.sums])
            batch = Training(batch.schema, sums, earlier.weighted or batch.weighted)
        elif earlier is not None:
            merged = earlier.moments().merge(batch.moments())
            batch = Training(merged.schema, merged.sums, merged.weighted)
        self._training = batch


def _fading_sums(source: Source, forgetting: float) -> tuple[Sums, float]:
    """Sums in which a row counts `forgetting` to the power of the number of rows used after it.

    Also returns the share that is left of all earlier rows.
    """
    table = source.table
    weights = np.ones(table.n_rows)
    if source.weights is not None:
        check_weights(source.weights, table.drop_missing)
        weights = whole(source.weights)
    used = weights > 0
    if table.drop_missing:
        width = 1 + table.n_features + table.n_targets
        used &= ~np.isnan(multiply(table, np.zeros((1, width)))[0][0])
    n_used = int(np.count_nonzero(used))
    shares = np.ones(table.n_rows)
    # Not zero, or faults in the oldest rows would pass unseen.
    shares[used] = np.maximum(forgetting ** np.arange(n_used - 1.0, -1, -1), FORGOTTEN)
    faded = Source(
        source.schema,
        table.n_rows,
        source.features,
        source.targets,
        weights * shares,
        table.drop_missing,
    )
    counts = shares[used]
    log_weights = float((counts * np.log(weights[used])).sum())
    if forgetting**n_used > WIDEST_FADE:
        sums = summarise(faded).sums
    else:
        # What old rows tell of a column that has since stood still is below the new rows' rounding.
        ages = np.floor(np.log(shares) / np.log(WIDEST_FADE))
        pieces = [np.flatnonzero(ages == age) for age in range(int(ages.max()), -1, -1)]
        sums = merge_sums([summarise(faded, rows).sums for rows in pieces if len(rows)])
    sums = sums._replace(n_obs=counts.sum().item(), log_weights=log_weights)
    return sums, forgetting**n_used


def _discounted(sums: Sums, share: float) -> Sums:
    return sums._replace(
        products=discount(sums.products, share),
        n_obs=sums.n_obs * share,  # type: ignore[arg-type]
        log_weights=sums.log_weights * share,
    )
