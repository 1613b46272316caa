"""pandas, polars and Arrow frames behind one interface. Others are read through narwhals."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from copy import copy
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from fastreg.data.arrays import READABLE, as_numbers, is_sparse
from fastreg.data.categories import Coded
from fastreg.data.columns import READERS, Column, arrow_codes
from fastreg.kernels.arrays import Numbers

Getter: TypeAlias = Callable[[int], Any]

# An index without a name becomes such a column when pandas converts a frame to Arrow or Parquet.
ROW_LABELS = "__index_level_"


def _names(labels: list[Any]) -> tuple[tuple[str, ...], bool]:
    """Also whether they count as names: pandas numbers unnamed columns, which match by position."""
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"the frame has several columns named {repeated!r}")
    is_doubtful = not names or names[0] in ("None", "") or not isinstance(labels[0], str)
    return names, not (is_doubtful and labels in ([None], [""], list(range(len(labels)))))


def _pandas_labels(frame: Any) -> list[Any]:
    labels = frame.columns.values
    if isinstance(labels, sys.modules["pandas"].arrays.ArrowExtensionArray):
        return list(labels.__arrow_array__().to_pylist())  # in a quarter of pandas' time
    return list(frame.columns.tolist())


def as_one_array(values: Any) -> tuple[Any, tuple[str, ...] | None]:
    """The array that holds a whole pandas frame or series, and its names; else `values` itself."""
    if is_instance(values, "pandas", "DataFrame") and values._can_fast_transpose:
        names, is_named = _names(_pandas_labels(values))
    elif is_instance(values, "pandas", "Series") and isinstance(values.dtype, np.dtype):
        names, is_named = _names([values.name])
    else:
        return values, None
    return values.values, names if is_named else None


class Frame:
    """A data frame, or a series as a frame of one column."""

    def __init__(
        self, library: str, labels: list[Any], n_rows: int, get: Getter, is_series: bool = False
    ) -> None:
        self.n_rows, self.is_series = n_rows, is_series
        self.names, self.is_named = _names(labels)
        self._library, self._get = library, get
        self.dated: dict[str, str] = {}  # NumPy's kind, for each column so far read as days

    def _stored(self, values: Any, index: int, argument: str) -> Column:
        if type(values) is Coded or type(values) is list:
            return values
        try:
            return READERS[self._library](values)
        except TypeError as error:
            raise TypeError(f"column {self.names[index]!r} of {argument} {error}") from None

    def column(self, index: int, argument: str) -> Column:
        values = self._get(index)
        if type(values) is np.ndarray and values.dtype in READABLE:
            return values
        column = self._stored(values, index, argument)
        if isinstance(column, np.ndarray) and column.dtype not in READABLE:
            if column.dtype.kind in "mM":
                self.dated[self.names[index]] = column.dtype.kind
            return as_numbers(
                column, f"column {self.names[index]!r} of {argument}", argument == "X"
            )
        return column

    def select(
        self, positions: Sequence[int], names: list[str], labelled: Collection[int] = ()
    ) -> "Frame":
        """Some of the columns, renamed. Those at the `labelled` positions become categories."""

        def get(index: int) -> Any:
            at = positions[index]
            return self.labels(at) if at in labelled else self._get(at)

        return Frame(self._library, names, self.n_rows, get)

    def blanked(self, names: Collection[str]) -> "Frame":
        """With zeros in place of these columns, which may then hold anything."""
        zeros, other = np.zeros(self.n_rows), copy(self)
        other._get = lambda index: zeros if self.names[index] in names else self._get(index)
        return other

    def labels(self, index: int) -> Coded:
        """A column of any type as a category. Dates and the like get their text as levels."""
        column = values = self._get(index)
        try:
            if type(values) is not np.ndarray or values.dtype not in READABLE:
                column = self._stored(values, index, "X")
        except TypeError:
            return self._exact_labels(values)
        if isinstance(column, Coded):
            return column
        numbers = np.concatenate(column) if isinstance(column, list) else column
        # Decimals, and integers beside a null, come as floats, in which long identifiers merge.
        if numbers.dtype.kind == "f" and column is not values and (abs(numbers) >= 2**53).any():
            return self._exact_labels(values)
        return Coded.from_numbers(numbers)

    def _exact_labels(self, values: Any) -> Coded:
        if self._library == "pandas":
            values = sys.modules["pandas"].Series(values).to_numpy(object, na_value=None)
        return Coded.from_objects(values.to_pylist() if self._library == "pyarrow" else values)

    def group_codes(self, index: int) -> Numbers:
        """A code from zero up for each distinct value, of any type; -1 for a missing one."""
        series = self._get(index)
        if self._library == "pandas":
            return sys.modules["pandas"].factorize(series)[0]
        if self._library == "polars":
            series = series.fill_nan(None) if series.dtype.is_float() else series
            return series.rank("dense").fill_null(0).to_numpy().astype(np.int64) - 1
        codes = arrow_codes(series.dictionary_encode())[0]
        return np.where(series.is_null(nan_is_null=True).to_numpy(False), -1, codes)


def is_instance(value: Any, module: str, kind: str) -> bool:
    """Without importing a library that the user has not, or that another thread is importing."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def as_frame(values: Any) -> Frame | None:
    if type(values) is np.ndarray:
        return None
    if isinstance(values, Frame):
        return values
    if is_instance(values, "pandas", "DataFrame"):
        # pandas' public calls make a Series of each column, which takes twenty times as long.
        return Frame("pandas", _pandas_labels(values), len(values), values._get_column_array)
    if is_instance(values, "pandas", "Series") or is_instance(values, "pandas", "Index"):
        array = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
        return Frame("pandas", [values.name], len(values), lambda _: array, True)
    if is_instance(values, "polars", "DataFrame"):
        return Frame("polars", values.columns, len(values), values.to_series)
    if is_instance(values, "polars", "Series"):
        return Frame("polars", [values.name], len(values), lambda _: values, True)
    if is_instance(values, "pyarrow", "Table") or is_instance(values, "pyarrow", "RecordBatch"):
        return Frame("pyarrow", values.schema.names, len(values), values.column)
    if is_instance(values, "pyarrow", "Array") or is_instance(values, "pyarrow", "ChunkedArray"):
        return Frame("pyarrow", [None], len(values), lambda _: values, True)
    is_plain = isinstance(values, list | tuple | np.ndarray | str | Real | None) or is_sparse(
        values
    )
    if is_plain or sys.modules.keys().isdisjoint(("pandas", "polars", "pyarrow")):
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
