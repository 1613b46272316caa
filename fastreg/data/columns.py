"""Reads a column of pandas, polars or Arrow in place, as NumPy arrays or as a category."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from fastreg.data.arrays import READABLE
from fastreg.data.categories import Coded, as_level, distinct
from fastreg.kernels.arrays import Numbers

Column: TypeAlias = Numbers | list[Numbers] | Coded

# Up to here, a dict codes text in less time than a library takes to start on it.
FEW_ROWS = 500


def _unreadable(dtype: object) -> TypeError:
    return TypeError(f"has type {dtype}, which is no number, date or category; convert or drop it")


def as_pieces(pieces: list[Numbers]) -> Numbers | list[Numbers]:
    pieces = [piece for piece in pieces if len(piece)] or [np.empty(0)]
    if len(pieces) == 1:
        return pieces[0]
    dtype = np.result_type(*{piece.dtype for piece in pieces})
    if dtype not in READABLE:
        return np.concatenate(pieces)
    return [np.ascontiguousarray(piece, dtype) for piece in pieces]


def _pandas_column(array: Any) -> Column:
    pd, dtype = sys.modules["pandas"], array.dtype
    if dtype.kind in "biufcmM" and isinstance(dtype, np.dtype):
        return np.asarray(array)
    if isinstance(dtype, pd.CategoricalDtype):
        return Coded(array.codes, list(map(as_level, dtype.categories.tolist())), declared=True)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _arrow_column(array.__arrow_array__())
    if isinstance(dtype, pd.PeriodDtype):
        return np.asarray(array.to_timestamp())
    if getattr(dtype, "numpy_dtype", None) in READABLE and not array.isna().any():
        return array.to_numpy(dtype.numpy_dtype)
    kind = pd.api.types.infer_dtype(array)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        return pd.Series(array).to_numpy(np.float64, na_value=np.nan)
    if kind in ("string", "empty") or pd.isna(array).all():
        codes, values = pd.factorize(array)
        return Coded(codes, values.tolist())
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(array, utc=True).tz_convert(None).to_numpy()
    if kind == "timedelta":
        return pd.to_timedelta(array).to_numpy()
    if kind.startswith("mixed"):
        examples = {type(value): value for value in pd.Series(array).dropna()}
        if len(examples) > 1:
            raise TypeError(f"mixes types of value, such as {list(examples.values())}")
        kind = next(iter(examples)).__name__
    raise _unreadable(dtype if dtype != np.dtype(object) else kind)


def _polars_text(series: Any, pl: Any) -> Coded:
    """By calls that need none of polars' threads, which a forked process lacks."""
    dtype = series.dtype
    declared = dtype.categories.to_list() if type(dtype) is pl.Enum else None
    if len(series) <= FEW_ROWS:
        return Coded.from_text(series.to_list(), declared)
    if type(dtype) is pl.String:
        series = series.cast(pl.Categorical(pl.Categories.random()))
    codes = series.to_physical().to_numpy()
    if series.has_nulls():
        codes = np.nan_to_num(codes, nan=-1).astype(np.int64)
    if declared is not None:
        return Coded(codes, declared, declared=True)
    # The categories may be shared with any number of other columns.
    (present, codes), words = distinct(codes), series.dtype.categories
    values = [words[code] for code in present.tolist() if code >= 0]
    return Coded(codes - 1 if series.has_nulls() else codes, values)


def _polars_column(series: Any) -> Column:
    pl, dtype = sys.modules["polars"], series.dtype
    kind = type(dtype)
    if kind is pl.String or kind is pl.Categorical or kind is pl.Enum:
        return _polars_text(series, pl)
    if kind is not pl.Float64 and kind not in (pl.Date, pl.Datetime, pl.Duration):
        if not (dtype.is_numeric() or kind is pl.Boolean or kind is pl.Null):
            raise _unreadable(dtype)
        if kind in (pl.Decimal, pl.Int128, pl.Null) or series.has_nulls():
            series = series.cast(pl.Float64)
    if series.n_chunks() == 1:
        return series.to_numpy()
    return as_pieces([chunk.to_numpy() for chunk in series.get_chunks()])


def _arrow_column(column: Any) -> Column:
    types, dtype = sys.modules["pyarrow"].types, column.type
    if dtype.id in _arrow_dtypes():
        return as_pieces([_view(chunk, np.nan) for chunk in getattr(column, "chunks", [column])])
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        if len(column) <= FEW_ROWS:
            return Coded.from_text(column.to_pylist())
        column = column.dictionary_encode()
    elif not types.is_dictionary(dtype):
        return _other_arrow_column(column, types)
    codes, dictionary = arrow_codes(column)
    return Coded(codes, list(map(as_level, dictionary.to_pylist())), column.type.ordered)


def _other_arrow_column(column: Any, types: Any) -> Column:
    dtype = column.type
    if types.is_decimal(dtype) or types.is_null(dtype) or types.is_boolean(dtype):
        is_flag = types.is_boolean(dtype) and not column.null_count
        return _arrow_column(column.cast("uint8" if is_flag else "float64", safe=False))
    if types.is_time(dtype) or not types.is_temporal(dtype):
        raise _unreadable(dtype)
    return as_pieces([chunk.to_numpy(False) for chunk in getattr(column, "chunks", [column])])


@cache
def _arrow_dtypes() -> dict[int, np.dtype[Any]]:
    convert = sys.modules["pyarrow"].from_numpy_dtype
    return {convert(dtype).id: dtype for dtype in map(np.dtype, "efdbhiqBHIQ")}


def _view(array: Any, null: Any) -> Numbers:
    """Arrow's own `to_numpy` imports pandas, which takes longer than most fits."""
    (validity, data), start, n_rows = array.buffers(), array.offset, len(array)
    dtype = _arrow_dtypes()[array.type.id]
    values = np.frombuffer(data, dtype, start + n_rows)[start:] if n_rows else np.empty(0, dtype)
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little").view(bool)
    return np.where(is_valid[start : start + n_rows], values, null)


def arrow_codes(column: Any) -> tuple[Numbers, Any]:
    """Of a dictionary array: its codes, with -1 for null, and its values."""
    if hasattr(column, "chunks"):
        if column.num_chunks > 1:  # together, the chunks may have too many values for their codes
            column = column.cast(sys.modules["pyarrow"].dictionary("int32", column.type.value_type))
        column = column.unify_dictionaries().combine_chunks()
    codes = column.indices
    if codes.null_count and str(codes.type).startswith("u"):
        codes = codes.cast("int64")
    return _view(codes, -1), column.dictionary


READERS: dict[str, Callable[[Any], Column]] = {
    "numpy": np.asarray,
    "pandas": _pandas_column,
    "polars": _polars_column,
    "pyarrow": _arrow_column,
}
