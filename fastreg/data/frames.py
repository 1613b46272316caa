"""Reads pandas, polars and Arrow columns in place.

Buffers and category codes come from each library's own calls, since those can avoid a copy. Any
other frame that narwhals knows is read through Arrow.
"""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastreg.data.arrays import READABLE, as_numbers
from fastreg.data.categories import Coded, as_level
from fastreg.kernels.arrays import Numbers

Column: TypeAlias = Numbers | list[Numbers] | Coded
Getter: TypeAlias = Callable[[int], Any]


class Frame:
    """A data frame, or a series as a frame of one column."""

    def __init__(
        self, library: str, labels: list[Any], n_rows: int, get: Getter, is_series: bool = False
    ) -> None:
        self.n_rows, self.is_series = n_rows, is_series
        self.names = tuple(map(str, labels))
        if len(set(self.names)) < len(labels):
            repeated = Counter(self.names).most_common(1)[0][0]
            raise ValueError(f"the frame has several columns named {repeated!r}")
        # pandas numbers unnamed columns, and those match by position.
        self.is_named = labels not in ([None], [""], list(range(len(labels))))
        self._library, self._get = library, get

    def column(self, index: int, argument: str) -> Column:
        series = self._get(index)
        if type(series) is np.ndarray and series.dtype in READABLE:
            return series
        if isinstance(series, Coded | list):
            return series
        read = as_numbers if isinstance(series, np.ndarray) else READERS[self._library]
        return read(series, f"column {self.names[index]!r} of {argument}")

    def select(
        self, positions: Sequence[int], names: list[str], labelled: Collection[int] = ()
    ) -> "Frame":
        """Some of the columns, renamed. Those at the `labelled` positions become categories."""

        def get(index: int) -> Any:
            at = positions[index]
            return self.labels(at) if at in labelled else self._get(at)

        return Frame(self._library, names, self.n_rows, get)

    def labels(self, index: int) -> Coded:
        """A column of any type as a category. Dates and the like get their text as levels."""
        try:
            column = self.column(index, "X")
        except TypeError:
            import narwhals as nw

            codes = self.group_codes(index)
            present, firsts = np.unique(codes, return_index=True)
            values = nw.from_native(self._get(index), series_only=True)[firsts[present >= 0]]
            return Coded(codes, [as_level(value) for value in values.to_list()])
        if isinstance(column, Coded):
            return column
        return Coded.from_numbers(np.concatenate(column) if isinstance(column, list) else column)

    def group_codes(self, index: int) -> Numbers:
        """A code from zero up for each distinct value, of any type; -1 for a missing one."""
        series = self._get(index)
        if self._library == "pandas":
            return sys.modules["pandas"].factorize(series)[0]
        if self._library == "polars":
            series = series.fill_nan(None) if series.dtype.is_float() else series
            return series.rank("dense").fill_null(0).to_numpy().astype(np.int64) - 1
        codes = _arrow_codes(series.dictionary_encode())[0]
        return np.where(series.is_null(nan_is_null=True).to_numpy(), -1, codes)


def as_frame(values: Any) -> Frame | None:
    if type(values) is np.ndarray:
        return None
    if isinstance(values, Frame):
        return values
    pd, pl, pa = map(sys.modules.get, READERS)
    if pd and isinstance(values, pd.DataFrame):
        return Frame("pandas", values.columns.tolist(), len(values), _pandas_getter(values))
    if pl and isinstance(values, pl.DataFrame):
        return Frame("polars", values.columns, len(values), values.to_series)
    for library, module in (("pandas", pd), ("polars", pl)):
        if module and isinstance(values, module.Series):
            return Frame(library, [values.name], len(values), lambda _: values, True)
    if pa and isinstance(values, pa.Table | pa.RecordBatch):
        return Frame("pyarrow", values.column_names, len(values), pa.table(values).column)
    if pa and isinstance(values, pa.Array | pa.ChunkedArray):
        return Frame("pyarrow", [None], len(values), pa.table({"": values}).column, True)
    if not (pd or pl or pa):
        return None
    import narwhals as nw

    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError("a lazy frame must be collected first, or passed to fastreg.scan")
    return as_frame(wrapped.to_arrow()) if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def known_frame(values: Any) -> Frame:
    frame = as_frame(values)
    assert frame is not None
    return frame


def _pandas_getter(frame: Any) -> Getter:
    """A Series is slow to make, so a frame that is one matrix of numbers is read as that."""
    row = frame.iloc[:1]
    first = row.to_numpy()
    if first.size > 1 and first.dtype in READABLE and np.may_share_memory(first, row.to_numpy()):
        matrix = frame.to_numpy()
        return lambda index: matrix[:, index]
    labels = frame.columns.tolist()
    return lambda index: frame[labels[index]]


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
    if getattr(dtype, "numpy_dtype", None) in READABLE and not series.hasnans:
        return as_numbers(series.to_numpy(dtype.numpy_dtype), description)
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


def polars_column(series: Any, description: str) -> Column:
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
    codes, dictionary = _arrow_codes(column)
    return Coded(codes, [as_level(v) for v in dictionary.to_pylist()], declared)


def _arrow_codes(column: Any) -> tuple[Numbers, Any]:
    merged = column.unify_dictionaries().combine_chunks()
    return merged.indices.cast("int32").fill_null(-1).to_numpy(), merged.dictionary


READERS: dict[str, Callable[[Any, str], Column]] = {
    "pandas": _pandas_column,
    "polars": polars_column,
    "pyarrow": _arrow_column,
}
