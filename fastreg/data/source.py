"""Rows held in memory, checked in shape and ready for the kernels."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from fastreg.data.arrays import READABLE, is_plain
from fastreg.data.categories import Coded
from fastreg.data.frames import ROW_LABELS, as_frame, as_one_array
from fastreg.data.inputs import (
    Inputs,
    Numeric,
    Panel,
    named_targets,
    read_columns,
    read_matching,
    read_matrix,
    read_targets,
    read_weights,
    with_categories,
)
from fastreg.data.leaks import warn_if_leaked
from fastreg.data.options import check_choice
from fastreg.data.schema import Schema
from fastreg.kernels.table import Table

Missing: TypeAlias = Literal["error", "drop"]
Unknown: TypeAlias = Literal["average", "error"]
ColumnNames: TypeAlias = Iterable[str | int] | str | None

T = TypeVar("T")


class UnseenLevelWarning(UserWarning):
    """A category holds a level that the model was not fitted on."""


class Source:
    """Features, targets and weights, by reference.

    Values are not read here: NaN and infinity show in the results of a pass, and `faults` then
    names them. With `spare`, each category ends in one more column, for levels not in `schema`.

    A batch of a scan also knows the number of its `first_row`, whether it `is_everything`, and the
    labels of its `groups`. The methods from `batches` on are those of a scan, as its only batch.
    """

    __slots__ = (
        "features",
        "first_row",
        "groups",
        "is_everything",
        "panels",
        "schema",
        "spare",
        "table",
        "targets",
        "weights",
    )

    rereadable = True

    def __init__(
        self,
        schema: Schema,
        n_rows: int,
        features: list[Panel],
        targets: list[Numeric],
        weights: Numeric | None = None,
        drop_missing: bool = False,
        spare: bool = False,
    ) -> None:
        self.schema, self.features, self.targets, self.weights = schema, features, targets, weights
        self.panels: list[Any] = [*features]
        for index, category in schema.categories.items():
            if isinstance(panel := features[index], Coded):
                self.panels[index] = panel.against(category, spare)
        self.table = Table(n_rows, self.panels, targets, weights, drop_missing)
        self.spare, self.first_row, self.is_everything = spare, 0, False
        self.groups: Coded | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.n_rows, self.schema.n_inputs

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def drops_missing(self) -> bool:
        return self.table.drop_missing

    def columns_in_order(self, schema: Schema) -> list[Panel]:
        """A panel for each column of a frame, in the order of a schema with the same names."""
        panels = self.features
        if isinstance(matrix := panels[0], np.ndarray) and matrix.ndim == 2:
            panels = list(matrix.T)
        return [panels[position] for position in schema.positions_in(self.schema)]

    def with_spare_levels(self, schema: Schema) -> "Source":
        """The same rows, laid out as a fitted model with this schema reads them."""
        return self._laid_out(schema, True)

    def _laid_out(self, schema: Schema | None, spare: bool) -> "Source":
        if schema is None or (
            (schema is self.schema or schema == self.schema)
            and (spare == self.spare or not schema.categories)
        ):
            return self
        table = self.table
        source = Source(
            schema,
            table.n_rows,
            self.features,
            self.targets,
            self.weights,
            table.drop_missing,
            spare,
        )
        source.first_row, source.groups = self.first_row, self.groups
        return source

    def batches(self, schema: Schema | None = None, *, spare: bool = False) -> Iterator["Source"]:
        yield self._laid_out(schema, spare)

    def reduce(
        self,
        work: Callable[["Source", int], T],
        merge: Callable[[T, T], T],
        schema: Schema | None = None,
        *,
        spare: bool = False,
        numbered: bool = True,
    ) -> T:
        return work(self._laid_out(schema, spare), 0)

    def full_schema(self) -> Schema:
        return self.schema

    def check_rereadable(self, needed_by: str) -> None:
        """Rows in memory always are."""


def _find(categorical: Any, plain: Schema) -> set[int]:
    names = categorical if isinstance(categorical, Iterable) else [categorical]
    return {
        plain.find(name, "categorical") for name in ([names] if isinstance(names, str) else names)
    }


@lru_cache(32)
def plain_schema(
    n_columns: int,
    n_targets: int | None = None,
    names: tuple[str, ...] | None = None,
    target_names: tuple[str, ...] | None = None,
) -> Schema:
    """Of numbers. Without `n_targets`, y is a vector."""
    return Schema(n_columns, names, {}, n_targets or 1, n_targets is None, target_names)


def plain_source(
    X: Any,
    y: Any,
    weights: Any,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    exclude: object = None,
) -> Source | None:
    """The rows of a fit, if each argument is one array of numbers that needs no further check."""
    if categorical is not None or missing != "error" or isinstance(exclude, str):
        return None
    names = target_names = None
    if type(y) is not np.ndarray:
        y, target_names = as_one_array(y)
    if type(X) is not np.ndarray and type(y) is np.ndarray:
        X, names = as_one_array(X)
        if names and target_names and not set(target_names).isdisjoint(names):
            return None
    if not (type(X) is type(y) is np.ndarray and X.ndim == 2 and y.ndim in (1, 2)):
        return None
    n, p = X.shape
    if not (p and y.size and len(y) == n and X.dtype in READABLE and y.dtype in READABLE):
        return None
    if weights is not None and not is_plain(weights, (n,)):
        return None
    schema = plain_schema(p, y.shape[1] if y.ndim == 2 else None, names, target_names)
    return Source(schema, n, [X], [y], weights)


def training_source(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    *,
    exclude: object = None,
    is_batch: bool = False,
) -> Source:
    """Check the arguments of a fit. Columns of X that other arguments name are not features.

    A batch of a stream may be empty, and is too small a sample to judge its text columns by.
    """
    if isinstance(X, Source):  # from a basis
        return X
    if plain := plain_source(X, y, sample_weight, categorical, missing, exclude):
        return plain
    check_choice("missing", missing, ("error", "drop"))
    frame = as_frame(X)
    chosen: Collection[int] = ()
    if frame is None:
        if isinstance(X, str) and (data := as_frame(y)) is not None and not data.is_series:
            raise TypeError(
                f"X is the text {X!r}, but there are no formulas; pass a frame of the columns to "
                "use, and then the name of the target among them"
            )
        inputs = read_matrix(X, allow_text=categorical is not None)
        if categorical is not None and (chosen := _find(categorical, Schema(inputs.n_columns))):
            inputs = with_categories(inputs, chosen)
    else:
        taken = [name for name in (sample_weight, exclude) if isinstance(name, str)]
        taken += named_targets(y, frame)
        taken += [name for name in frame.names if ROW_LABELS in name]
        positions = [at for at, name in enumerate(frame.names) if name not in taken]
        if categorical is not None:
            names = tuple(frame.names[at] for at in positions) if frame.is_named else None
            chosen = _find(categorical, Schema(len(positions), names))
        inputs = read_columns(frame, positions, chosen)
    n_rows, n_columns = inputs.n_rows, inputs.n_columns
    if not n_columns or not (n_rows or is_batch):
        raise ValueError(
            f"X is empty: it has 0 {'feature' if n_rows else 'sample'}(s) "
            f"(shape={(n_rows, n_columns)}) while a minimum of 1 is required."
        )
    targets = read_targets(y, frame, n_rows)
    warn_if_leaked(inputs, targets)
    weights = None if sample_weight is None else read_weights(sample_weight, frame, n_rows)

    categories = {}
    for index, panel in enumerate(inputs.panels):
        if type(panel) is Coded:
            if index not in chosen and not is_batch:
                panel.check_text(inputs.names[index] if inputs.names else f"x{index}")
            categories[index] = panel.category()
    schema = Schema(
        n_columns, inputs.names, categories, targets.width, targets.single, targets.names
    )
    return Source(schema, n_rows, inputs.panels, targets.panels, weights, missing == "drop")


def matching_source(
    schema: Schema,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    drop_missing: bool = False,
    unknown: Unknown | None = "average",
    spare: bool = True,
) -> Source:
    """New rows for a fitted model, with a spare column after each category's levels.

    X may be one of a scan's `new_rows`. Without `unknown`, unseen levels pass in silence.
    """
    is_batch = isinstance(X, Source)
    inputs = Inputs(X.features, *X.shape) if is_batch else read_matching(X, schema)
    for index, category in schema.categories.items():
        panel = inputs.panels[index]
        if unknown and isinstance(panel, Coded) and (unseen := panel.unseen(category)):
            message = (
                f"column {schema.input_names[index]!r} of X has {len(unseen):,} level(s) that the "
                f"model was not fitted on, such as {unseen[0]!r}"
            )
            if unknown == "error":
                raise ValueError(message)
            warnings.warn(f"{message}; using the average effect", UnseenLevelWarning, stacklevel=4)
    targets, weights = [], None
    if sample_weight is not None:
        weights = read_weights(sample_weight, as_frame(X), inputs.n_rows)
    if y is not None:
        found = read_targets(y, as_frame(X), inputs.n_rows)
        if found.width != schema.n_targets:
            raise ValueError(f"y has {found.width} columns, but the model has {schema.n_targets}")
        if found.names:
            schema.check_target_order(found.names)
        targets = found.panels
    drop_missing = drop_missing or (is_batch and X.drops_missing)
    source = Source(schema, inputs.n_rows, inputs.panels, targets, weights, drop_missing, spare)
    source.first_row = X.first_row if is_batch else 0
    return source
