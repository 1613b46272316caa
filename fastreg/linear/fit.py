"""Fitted linear models, alone and along a path of penalties."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, ClassVar, TypeVar

import numpy as np

from fastreg.data.arrays import is_plain
from fastreg.data.faults import check_values
from fastreg.data.frames import as_one_array
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice
from fastreg.data.passes import multiply
from fastreg.data.scan import as_scan, is_streamed
from fastreg.data.schema import Schema
from fastreg.data.source import Source, Unknown, matching_source, plain_source
from fastreg.kernels.arrays import Floats
from fastreg.linear.ols_summary import summarise_fit
from fastreg.linear.summary import Summary
from fastreg.moments.coding import Coding
from fastreg.moments.running import Training
from fastreg.storage import Saveable

Frozen = TypeVar("Frozen")


def as_rows(X: Any, schema: Schema) -> Any:
    """A model of one column takes a number as one row."""
    return [X] if schema.n_inputs == 1 and isinstance(X, Real) else X


@dataclass(frozen=True, eq=False)
class Reader:
    """How a fitted model reads new rows."""

    coding: Coding
    drops_missing: bool = False
    unknown: Unknown = "average"

    def source(
        self, X: Any, y: Any = None, sample_weight: Any = None, unknown: Unknown | None = None
    ) -> Source:
        if unknown is not None:
            check_choice("unknown", unknown, ("average", "error"))
        schema = self.coding.schema
        if y is sample_weight is None and not schema.categories:
            array, names = (X, schema.names) if type(X) is np.ndarray else as_one_array(X)
            is_array = type(array) is np.ndarray and names == schema.names
            if is_array and is_plain(array, (*array.shape[:1], schema.n_inputs)):
                return Source(schema, len(array), [array], [], None, self.drops_missing, True)
        if y is not None and not self.drops_missing:
            plain = plain_source(X, y, sample_weight)
            if plain and (plain.schema is schema or plain.schema == schema):
                return plain
        return matching_source(
            schema,
            as_rows(X, schema),
            y,
            sample_weight,
            drop_missing=self.drops_missing,
            unknown=unknown or self.unknown,
        )

    def batches(self, X: Any) -> Iterator[Source]:
        """The rows of a streamed X, in batches that `source` takes."""
        return as_scan(X).new_rows(self.coding.schema)

    def lay_out(self, intercepts: Floats, coefs: Floats) -> Floats:
        """Rows of `[intercept, coef]` over the columns of a `source`."""
        coefs = self.coding.expand(coefs)
        laid_out = np.empty((len(coefs), 1 + coefs.shape[1]))
        laid_out[:, 0], laid_out[:, 1:] = intercepts, coefs
        return laid_out

    def predict(self, source: Source, laid_out: Floats) -> Floats:
        values, finite = multiply(source.table, laid_out)
        if not finite:
            check_values(source, fitting=False)
        return values


@lru_cache(32)
def numeric_reader(schema: Schema, drops_missing: bool, unknown: Unknown) -> Reader:
    """For a schema without categories. Fits share it, and so whatever it has worked out."""
    return Reader(Coding(schema), drops_missing, unknown)


def frozen(array: Floats) -> Floats:
    array.setflags(False)  # type: ignore[call-arg]  # a third of the time of `write=False`
    return array


def with_fields(kind: type[Frozen], fields: dict[str, Any]) -> Frozen:
    """A frozen dataclass, without the cost of its `__init__`. It keeps the dict."""
    instance = object.__new__(kind)
    object.__setattr__(instance, "__dict__", fields)
    return instance


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LinearFit(Saveable):
    """`y ≈ intercept + X @ coef`. With k targets, `coef` is (k, p) and `intercept` is (k,)."""

    coefs: Floats  # always (k, p)
    intercepts: Floats
    reader: Reader
    n_obs: int
    n_dropped: int = 0
    training: Training | None = None  # for partial_fit to go on from

    _method: ClassVar[str] = "Linear model"  # for the summary's title

    def __post_init__(self) -> None:
        frozen(self.coefs)
        frozen(self.intercepts)

    def _shaped(self, values: Floats) -> Any:
        return self.reader.coding.schema.per_target(values)

    @property
    def coef(self) -> Floats:
        """The coefficients, in the order of `names`."""
        coef: Floats = self.reader.coding.schema.per_target(self.coefs)
        return coef

    @property
    def intercept(self) -> Any:
        """The constant term; zero if none was fitted."""
        return self._shaped(self.intercepts)

    @property
    def names(self) -> tuple[str, ...]:
        """One for each coefficient: a column's name, or `column[level]`."""
        return self.reader.coding.names

    @cached_property
    def _laid_out(self) -> Floats:
        return self.reader.lay_out(self.intercepts, self.coefs)

    def _by_row(self, values: Floats) -> Floats:
        """From (k, n) to the shape of y."""
        by_row: Floats = self._shaped(values).T
        return by_row

    def predict(self, X: Any, *, unknown: Unknown | None = None) -> Floats:
        """The fitted mean of each row. Frames are matched by column name."""
        if is_streamed(X):
            return np.concatenate(
                [self.predict(b, unknown=unknown) for b in self.reader.batches(X)]
            )
        source = self.reader.source(X, unknown=unknown)
        return self._by_row(self.reader.predict(source, self._laid_out))

    def _facts(self, target: int) -> Iterable[tuple[str, str]]:
        """Labels and values to show under this target's coefficients in the summary."""
        return ()

    def summary(self) -> Summary:
        """A table of the coefficients. Print it, or display it."""
        return summarise_fit(self, self._method)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_obs:,} rows, {self.coefs.shape[1]:,} coefficients)"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Path(Saveable):
    """One model for each penalty. `coefs` is (n_alphas, p), or (n_alphas, k, p) for k targets."""

    alphas: Floats
    coefs: Floats
    intercepts: Floats
    reader: Reader
    n_obs: int
    n_dropped: int = 0
    scales: Floats | None = None  # with `standardize`, each coefficient's standard deviation

    def __post_init__(self) -> None:
        for array in (self.alphas, self.coefs, self.intercepts):
            frozen(array)

    @property
    def names(self) -> tuple[str, ...]:
        """One for each coefficient: a column's name, or `column[level]`."""
        return self.reader.coding.names

    def __len__(self) -> int:
        return len(self.alphas)

    def __getitem__(self, index: int) -> LinearFit:
        """The model at `alphas[index]`."""
        return LinearFit(
            coefs=np.array(self.coefs[index], ndmin=2),
            intercepts=np.array(self.intercepts[index], ndmin=1),
            reader=self.reader,
            n_obs=self.n_obs,
            n_dropped=self.n_dropped,
        )

    def predict(self, X: Any, *, unknown: Unknown | None = None) -> Floats:
        """Every model's fitted means, of shape (n, n_alphas), or (n, n_alphas, k)."""
        if is_streamed(X):
            return np.concatenate(
                [self.predict(b, unknown=unknown) for b in self.reader.batches(X)]
            )
        source = self.reader.source(X, unknown=unknown)
        return self.reader.predict(source, self._laid_out).T.reshape(-1, *self.intercepts.shape)

    @cached_property
    def _laid_out(self) -> Floats:
        coefs = self.coefs.reshape(self.intercepts.size, -1)
        return self.reader.lay_out(self.intercepts.ravel(), coefs)

    def __repr__(self) -> str:
        shape = f"{len(self)} alphas, {self.coefs.shape[-1]:,} coefficients"
        return f"{type(self).__name__}({shape})"
