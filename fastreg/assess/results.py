"""What the assessment functions return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from fastreg.data.extras import require
from fastreg.data.options import check_choice
from fastreg.kernels.arrays import Floats, Numbers
from fastreg.linear.summary import Section, Summary, number
from fastreg.storage import Saveable

# How the models were fitted: from per-fold sums, by a closed form, or each from its own rows.
Route: TypeAlias = Literal["summaries", "formula", "refits"]

MOST_ROWS_PRINTED = 12


def shown(value: object) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    return f"{value:,.0f}" if 9999 < abs(float(value)) < 1e7 else f"{value:.4g}"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Report(Saveable):
    """A result that prints as a table. Its arrays are read-only."""

    estimator: str  # the name of its class
    measure: str  # such as "mean squared error"
    scheme: str  # such as "10-fold cross-validation"
    route: Route

    _runs_no_code = True  # so it loads even if its values were objects that files do not hold

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def _columns(self) -> dict[str, Numbers]:
        """The first column names the rows."""
        raise NotImplementedError

    def _statistics(self) -> list[tuple[str, str]]:
        return []

    def _always_printed(self) -> Sequence[int]:
        return ()

    def _summary(self) -> Summary:
        (key, labels), *columns = self._columns().items()
        spread = np.linspace(0, len(labels) - 1, MOST_ROWS_PRINTED).round().astype(int)
        rows = sorted({*spread, *self._always_printed()})
        section = Section(
            "",
            f"{self.estimator}: {self.measure} by {self.scheme}",
            [f"{key} {shown(labels[row])}".strip() for row in rows],
            {name: (name.replace("_", " "), values[rows]) for name, values in columns},
            self._statistics(),
        )
        note = f"{len(rows)} of {len(labels):,} rows are shown; to_frame() has them all."
        return Summary([section], [note] * (len(rows) < len(labels)))

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()

    def to_frame(self, library: Literal["pandas", "polars", "pyarrow"] = "pandas") -> Any:
        """The printed table, whole and at full precision."""
        import narwhals as nw

        check_choice("library", library, ("pandas", "polars", "pyarrow"))
        require(library, "to_frame()")
        columns = {
            name: np.array([*map(str, values)] if values.dtype == object else values)
            for name, values in self._columns().items()
            if name
        }
        return nw.from_dict(columns, backend=library).to_native()


def with_stderr(error: float, stderr: float) -> str:
    return f"{number(error)} (standard error {number(stderr, 3)})"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class CrossValidation(Report):
    """One estimator's `test_error`, with its `stderr`, and its `train_error`.

    `test_error` is the mean of `fold_errors`, where a fold with no usable rows has NaN.
    If the estimator selects its own parameters, `chosen` holds its choice in each fold.
    """

    test_error: float
    stderr: float
    train_error: float
    fold_errors: Floats
    chosen: tuple[Mapping[str, Any], ...] = ()

    def _columns(self) -> dict[str, Numbers]:
        columns: dict[str, Numbers] = {
            "fold": np.arange(len(self.fold_errors)),
            "test_error": self.fold_errors,
        }
        for name in self.chosen[0] if self.chosen else ():
            values = [choice.get(name) for choice in self.chosen]
            if all(isinstance(value, int | float | np.number) for value in values):
                columns[name] = np.array(values, dtype=np.float64)
        return columns

    def _statistics(self) -> list[tuple[str, str]]:
        return [
            ("Test error", with_stderr(self.test_error, self.stderr)),
            ("Training error", number(self.train_error)),
        ]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ErrorCurve(Report):
    """Each array has one value for each point of the curve; `stderr` is that of `test_error`."""

    train_error: Floats
    test_error: Floats
    stderr: Floats

    def _errors(self) -> dict[str, Numbers]:
        return {name: getattr(self, name) for name in ("train_error", "test_error", "stderr")}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LearningCurve(ErrorCurve):
    """Training and test errors against `sizes`, the numbers of training rows."""

    sizes: Numbers

    def _columns(self) -> dict[str, Numbers]:
        return {"rows": self.sizes, **self._errors()}

    def _statistics(self) -> list[tuple[str, str]]:
        return [("Last test error", with_stderr(self.test_error[-1], self.stderr[-1]))]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ComplexityCurve(ErrorCurve):
    """Errors at each of the `values` of one `parameter`."""

    parameter: str
    values: Numbers

    @property
    def best_index(self) -> int:
        """Where the test error is least."""
        return int(np.nanargmin(self.test_error))

    @property
    def simplest_index(self) -> int:
        """Within one standard error of the best, the model that fits its training rows least."""
        best = self.best_index
        near = self.test_error <= self.test_error[best] + np.nan_to_num(self.stderr[best])
        return int(np.where(near, self.train_error, -np.inf).argmax())

    @property
    def best(self) -> Any:
        """The value with the least test error."""
        return self.values.item(self.best_index)

    @property
    def simplest(self) -> Any:
        """The value that the one-standard-error rule picks."""
        return self.values.item(self.simplest_index)

    def _columns(self) -> dict[str, Numbers]:
        return {self.parameter: self.values, **self._errors()}

    def _always_printed(self) -> Sequence[int]:
        return self.best_index, self.simplest_index

    def _statistics(self) -> list[tuple[str, str]]:
        return [
            ("Least test error", f"{self.parameter} {shown(self.best)}"),
            ("Simplest within one standard error", f"{self.parameter} {shown(self.simplest)}"),
        ]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class BiasVariance(Report):
    """The expected squared error of a model trained on `n_train` rows, in three parts.

    The arrays have one value for each of `values`, or just one if there is no `parameter`. Unless
    `noise_is_known`, `noise` is an upper estimate, which makes `squared_bias` a lower one.
    """

    parameter: str | None
    values: Numbers
    squared_bias: Floats
    variance: Floats
    noise: float
    noise_is_known: bool
    n_train: int

    @property
    def test_error(self) -> Floats:
        """The sum of the three parts."""
        return self.squared_bias + self.variance + self.noise

    @property
    def best_index(self) -> int:
        """Where the test error is least."""
        return int(np.nanargmin(self.test_error))

    def _columns(self) -> dict[str, Numbers]:
        return {
            self.parameter or "": self.values if self.parameter else np.array([""]),
            "squared_bias": self.squared_bias,
            "variance": self.variance,
            "noise": np.full(len(self.variance), self.noise),
            "test_error": self.test_error,
        }

    def _always_printed(self) -> Sequence[int]:
        return [self.best_index]

    def _statistics(self) -> list[tuple[str, str]]:
        remark = "" if self.noise_is_known else " (an upper estimate)"
        return [("Training rows", f"{self.n_train:,}"), ("Noise", number(self.noise) + remark)]
