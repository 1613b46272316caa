"""Reads pandas, polars and Arrow columns in place.

narwhals recognises frames and their types. Buffers and category codes come from each library's own
calls, since those can avoid a copy.
"""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastreg.data.arrays import READABLE, as_numbers
from fastreg.data.categories import Coded, as_level
from fastreg.kernels.arrays import Numbers

Column: TypeAlias = Numbers | list[Numbers] | Coded

LIBRARIES = ("pandas", "polars", "pyarrow")


def _recognise(values: Any) -> Any:
    if type(values) is np.ndarray or not any(name in sys.modules for name in LIBRARIES):
        return None
    import narwhals as nw

    pyarrow = sys.modules.get("pyarrow")
    if pyarrow and isinstance(values, pyarrow.RecordBatch):
        values = pyarrow.Table.from_batches([values])
    elif pyarrow and isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    if nw.dependencies.is_pandas_dataframe(values) and not values.columns.is_unique:
        repeated = [name for name, count in Counter(values.columns).items() if count > 1]
        raise ValueError(f"the frame has several columns named {repeated[0]!r}")
    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError("a lazy frame must be collected first")
    if isinstance(wrapped, nw.Series):
        return wrapped.alias("" if wrapped.name is None else wrapped.name).to_frame(), True
    return (wrapped, False) if isinstance(wrapped, nw.DataFrame) else None


class Frame:
    """A data frame, or a series as a frame of one column."""

    def __init__(self, wrapped: Any, is_series: bool) -> None:
        library = str(wrapped.implementation)
        if library not in LIBRARIES:
            wrapped, library = wrapped.to_arrow(), "pyarrow"
            wrapped = _recognise(wrapped)[0]
        self.is_series = is_series
        self.n_rows = len(wrapped)
        self.names = tuple(str(label) for label in wrapped.columns)
        # pandas numbers unnamed columns, and those match by position.
        self.is_named = any(isinstance(label, str) and label for label in wrapped.columns)
        self._native = wrapped.to_native()
        self._labels = wrapped.columns
        self._read: Callable[[Any, str], Column] = {
            "pandas": _pandas_column,
            "polars": _polars_column,
            "pyarrow": _arrow_column,
        }[library]

    def column(self, index: int, argument: str) -> Column:
        series = self._native[self._labels[index]]
        return self._read(series, f"column {self.names[index]!r} of {argument}")


def as_frame(values: Any) -> Frame | None:
    found = _recognise(values)
    return None if found is None else Frame(*found)


def _refuse_type(description: str, dtype: object) -> TypeError:
    return TypeError(
        f"{description} has type {dtype}, which is neither a number nor a category; convert it "
        "(a date, say, to days since some origin) or drop it"
    )


def _pieces(pieces: list[Numbers], description: str) -> Numbers | list[Numbers]:
    pieces = [piece for piece in pieces if len(piece)] or [np.empty(0)]
    dtype = np.result_type(*{piece.dtype for piece in pieces})
    if len(pieces) == 1:
        return as_numbers(pieces[0], description)
    return [np.ascontiguousarray(p, dtype if dtype in READABLE else np.float64) for p in pieces]


def _pandas_column(series: Any, description: str) -> Column:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
        return as_numbers(series.values, description)
    if isinstance(dtype, pd.CategoricalDtype):
        return Coded(series.array.codes, [as_level(v) for v in dtype.categories], declared=True)
    if isinstance(dtype, pd.ArrowDtype):
        import pyarrow as pa

        return _arrow_column(pa.chunked_array(series.array.__arrow_array__()), description)
    kind = pd.api.types.infer_dtype(series)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        return as_numbers(series.to_numpy(np.float64, na_value=np.nan), description)
    if kind in ("string", "empty") or series.isna().all():
        codes, values = series.factorize()
        return Coded(codes, list(values))
    if kind.startswith("mixed"):
        examples = {type(value): value for value in series.dropna()}
        raise TypeError(f"{description} mixes types of value, such as {list(examples.values())}")
    raise _refuse_type(description, dtype if dtype != np.dtype(object) else kind)


def _polars_column(series: Any, description: str) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        if dtype in (pl.Decimal, pl.Int128, pl.Null) or series.has_nulls():
            series = series.cast(pl.Float64)
        chunks = series.get_chunks() if series.n_chunks() > 1 else [series]
        return _pieces([chunk.to_numpy() for chunk in chunks], description)
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise _refuse_type(description, dtype)
    declared = dtype == pl.Enum
    if not declared:
        series = series.cast(pl.Enum(series.unique().drop_nulls().cast(pl.String)))
    codes = series.to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.Int32).fill_null(-1)
    return Coded(codes.to_numpy(), series.dtype.categories.to_list(), declared)


def _arrow_column(column: Any, description: str) -> Column:
    import pyarrow as pa
    from pyarrow import types

    dtype = column.type
    is_exact = types.is_integer(dtype) or types.is_boolean(dtype)
    if is_exact or types.is_floating(dtype) or types.is_decimal(dtype) or types.is_null(dtype):
        if types.is_decimal(dtype) or types.is_null(dtype) or (is_exact and column.null_count):
            column = column.cast(pa.float64(), safe=False)
        return _pieces([c.to_numpy(zero_copy_only=False) for c in column.chunks], description)
    declared = types.is_dictionary(dtype) and dtype.ordered
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        column = column.dictionary_encode()
    elif not types.is_dictionary(dtype):
        raise _refuse_type(description, dtype)
    merged = column.unify_dictionaries().combine_chunks()
    codes = merged.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    return Coded(codes, [as_level(v) for v in merged.dictionary.to_pylist()], declared)
