"""A user's model `f(X, theta)`, and the rows that it is fitted to."""

import inspect
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import numpy as np

from fastreg.data.arrays import as_numbers
from fastreg.data.faults import check_weights, refuse_no_rows
from fastreg.data.frames import as_frame
from fastreg.data.inputs import read_targets, read_weights, whole
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice
from fastreg.data.source import Missing
from fastreg.kernels.arrays import Flags, Floats

Function = Callable[..., Any]


def _signature(f: Function) -> tuple[tuple[str, ...], int, bool]:
    """The names of the positional parameters, how many are required, and if more may follow."""
    if type(f) is FunctionType and not f.__dict__:  # `inspect` takes as long as a small fit
        code = f.__code__
        required = code.co_argcount - len(f.__defaults__ or ())
        return (
            code.co_varnames[: code.co_argcount],
            required,
            bool(code.co_flags & inspect.CO_VARARGS),
        )
    parameters = inspect.signature(f).parameters.values()
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    required = sum(p.default is p.empty for p in positional)
    is_open = any(p.kind == p.VAR_POSITIONAL for p in parameters)
    return tuple(p.name for p in positional), required, is_open


def parameter_names(f: Function, size: int) -> tuple[str, ...] | None:
    """The names in `f(X, a, b, ...)`; empty for `f(X, *theta)`, and None for `f(X, theta)`."""
    try:
        names, required, is_open = _signature(f)
    except ValueError:  # some built-in functions have no signature
        return None
    if required == 2 and size > 1:
        return None
    if is_open:
        return ()
    if not required <= 1 + size <= len(names):
        raise TypeError(
            f"start holds {size} value(s), so the model must be f(X, theta) or take as many "
            f"parameters after X, but it takes {len(names[1:])}"
        )
    # An array of one value serves both f(X, theta) and f(X, a).
    return None if size == 1 else names[1 : 1 + size]


def read_inputs(X: Any) -> Any:
    """What the model gets: mappings as they are, frames without float32, else read-only float64."""
    frame = None if type(X) is np.ndarray else as_frame(X)
    if isinstance(X, Mapping):
        return X
    if frame is not None and not frame.is_series:
        kinds = [str(kind).lower() for kind in set(getattr(X, "dtypes", ["float"]))]
        if not any("float" in kind and "64" not in kind for kind in kinds):
            return X
        import narwhals as nw

        table = nw.from_native(X, eager_only=True)
        return table.with_columns(nw.selectors.by_dtype(nw.Float32).cast(nw.Float64)).to_native()
    view = np.asarray(as_numbers(X, "X"), dtype=np.float64).view()
    view.flags.writeable = False
    return view


class Model:
    """Calls f, and its Jacobian if there is one, on fixed inputs and checks what they return."""

    def __init__(
        self, f: Function, jac: Function | None, unpacks: bool, X: Any, n_rows: int | None = None
    ) -> None:
        self.f, self.jac, self.unpacks, self.X = f, jac, unpacks, read_inputs(X)
        self.shape = None if n_rows is None else (n_rows,)

    def values(self, theta: Floats) -> Floats:
        return self.checked(self.f(self.X, *theta) if self.unpacks else self.f(self.X, theta))

    def checked(self, returned: Any) -> Floats:
        """A new vector of float64."""
        if returned is None:
            raise TypeError("f returned None, and must return one number for each row")
        values = as_numbers(returned, "the result of f")
        if values.dtype == np.float32 and self.jac is None and self.shape:
            raise TypeError("f returned float32, too coarse to differentiate; compute in float64")
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim > 1 or (self.shape and values.size != 1 and values.shape != self.shape):
            rows = f" {self.shape[0]:,}" if self.shape else ""
            raise ValueError(
                f"f must return one number for each of the{rows} rows, not shape {values.shape}"
            )
        vector = np.empty(self.shape or values.size)
        vector[:] = values
        return vector

    def jacobian(self, theta: Floats) -> Floats:
        assert self.jac is not None and self.shape is not None
        matrix = self.jac(self.X, *theta) if self.unpacks else self.jac(self.X, theta)
        matrix, shape = as_numbers(matrix, "the result of jac"), (*self.shape, len(theta))
        if matrix.shape != shape and not (matrix.shape == self.shape and len(theta) == 1):
            raise ValueError(f"jac must return shape {shape}, not {matrix.shape}")
        is_plain = matrix.dtype == np.float64 and matrix.flags.aligned
        return (matrix if is_plain else matrix.astype(np.float64)).reshape(shape)


class Observations:
    """The targets, and the roots of the weights: zero for dropped rows, None if all are one."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, missing: Missing) -> None:
        check_choice("missing", missing, ("error", "drop"))
        self.drops_missing = missing == "drop"
        frame = None if type(X) is np.ndarray else as_frame(X)
        n_rows = len(y) if hasattr(y, "__len__") else 0
        n_rows = n_rows if frame is None else frame.n_rows
        found = read_targets(y, frame, n_rows)
        if found.width != 1:
            raise ValueError(f"y must be one column, but has {found.width}")
        self.name = found.names[0] if found.names else "y"
        self.targets = np.ascontiguousarray(whole(found.panels[0]), dtype=np.float64).ravel()
        self.roots: Floats | None = None
        self.n_dropped, self.weighted = 0, sample_weight is not None
        if self.weighted:
            weights = read_weights(sample_weight, frame, n_rows)
            unused = check_weights(weights, self.drops_missing)
            self.roots = np.sqrt(np.where(unused, 0, whole(weights)), dtype=np.float64)
            self.n_dropped = int(np.isnan(whole(weights)).sum())
        self.screen(self.targets, "y", "")

    @property
    def n_obs(self) -> int:
        return len(self.targets) if self.roots is None else int(np.count_nonzero(self.roots))

    @cached_property
    def total_squares(self) -> float:
        """Of the targets in use, weighted, about their mean."""
        if self.roots is None:
            deviations = self.targets - self.targets[0]
            deviations -= deviations.sum() / len(deviations)
        else:
            targets, roots = self.targets[self.roots > 0], self.roots[self.roots > 0]
            deviations = targets - targets[0]
            deviations = roots * (deviations - np.average(deviations, 0, roots**2))
        return float(np.einsum("i,i", deviations, deviations))

    def screen(self, column: Any, argument: str, where: str, among: Flags | bool = True) -> None:
        """Drop or refuse the rows in use where this column is not finite."""
        if not np.isfinite(column).all():
            faulty = ~np.isfinite(column) & among & (self.roots is None or self.roots > 0)
            refused = faulty & np.isinf(column) if self.drops_missing else faulty
            if refused.any():
                row = int(refused.argmax())
                if np.isinf(column[row]):
                    raise ValueError(f"{argument} contains infinity in {where}row {row}")
                advice = 'fill it in, or pass missing="drop"'
                raise ValueError(f"{argument} contains NaN in {where}row {row}; {advice}")
            self.roots = np.where(faulty, 0.0, 1.0 if self.roots is None else self.roots)
            self.n_dropped += int(faulty.sum())
        if not self.n_obs:
            refuse_no_rows(self.n_dropped, self.weighted)

    def screen_inputs(self, model: Model, start: Floats) -> None:
        """Of a frame, only the values that spoil the model count: it need not use every column."""
        X, n_rows = model.X, len(self.targets)
        if isinstance(X, np.ndarray):
            if X.ndim in (1, 2) and n_rows not in X.shape:
                raise ValueError(f"y has {n_rows:,} rows, but X has {len(X):,}")
            if X.ndim in (1, 2) and not np.isfinite(X).all():
                for index, column in enumerate(np.atleast_2d(X.T if len(X) == n_rows else X)):
                    self.screen(column, "X", f"column {index}, ")
        elif (spoilt := ~np.isfinite(model.values(start))).any():
            for name in X if (frame := as_frame(X)) is None else frame.names:
                column = np.asarray(X[name if frame is None or frame.is_named else int(name)])
                if column.dtype.kind == "f" and column.shape == spoilt.shape:
                    self.screen(column, "X", f"column {name!r}, ", spoilt)
