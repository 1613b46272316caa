"""Which columns of a table are the features, the targets and the weights."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

from fastreg.data.arrays import as_numbers, is_sparse
from fastreg.data.categories import Coded
from fastreg.data.frames import ROW_LABELS, Frame, as_frame
from fastreg.data.lazy import cached_property
from fastreg.data.schema import Schema, describe_unknown

Name: TypeAlias = str | int

MOST_COLUMNS = 100_000
MOST_NAMES_SHOWN = 8


class Batch(NamedTuple):
    """Rows as a fitting function takes them. `done` is the share of the source read so far."""

    X: Any
    y: Any = None
    weights: Any = None
    categorical: tuple[Name, ...] = ()
    groups: Coded | None = None
    done: float | None = None
    is_lent: bool = False  # its memory may be overwritten as soon as the next is asked for


def is_name(value: object) -> bool:
    return isinstance(value, str | Integral) and not isinstance(value, bool)


def as_names(argument: str, names: Any) -> tuple[Name, ...]:
    if names is None:
        return ()
    listed = tuple(names) if isinstance(names, Iterable) and not is_name(names) else (names,)
    if not all(map(is_name, listed)):
        raise TypeError(f"{argument} must be names or positions of columns, not {names!r}")
    return tuple(dict.fromkeys(str(n) if isinstance(n, str) else int(n) for n in listed))


def loosely(name: str) -> str:
    return name.removeprefix("#").strip().replace("\xa0", " ").casefold()


@dataclass(frozen=True)
class Roles:
    """The user's choice of columns. With `fitted`, the features are those of that model."""

    targets: tuple[Name, ...] = ()
    single_target: bool = True
    weights: Name | None = None
    groups: Name | None = None
    columns: tuple[Name, ...] | None = None
    exclude: tuple[Name, ...] = ()
    categorical: tuple[Name, ...] = ()
    fitted: Schema | None = None
    predicts: bool = False

    @property
    def expected_names(self) -> list[str]:
        """Names that a header should hold."""
        if self.fitted is not None and self.fitted.names:
            return list(self.fitted.names)
        return [name for name in (*self.targets, *(self.columns or ())) if isinstance(name, str)]

    def place(
        self, names: Sequence[str], unlisted: Collection[int] = (), is_named: bool = True
    ) -> "Layout":
        """Find the columns among these. The `unlisted` are row labels, used only if asked for."""
        finder = _Finder(names)
        features, categorical = {}, {}
        wanted = (self.fitted.names if self.fitted else None) or ()
        # Numbered columns are the fit's own only while the target is still among them.
        if self.fitted and wanted and (is_named or (self.targets and set(wanted) <= set(names))):
            features = finder.of_model(wanted)
            levelled = self.fitted.categories
            categorical = dict(pair for j, pair in enumerate(features.items()) if j in levelled)
            if self.predicts:
                return Layout(features, True, categorical=categorical)
        targets = finder.all("target", self.targets)
        weights = finder.all("weights", as_names("weights", self.weights))
        groups = finder.all("groups", as_names("groups", self.groups))
        if features:
            return Layout(features, True, targets, self.single_target, weights, groups, categorical)

        left_out = {*targets, *finder.all("exclude", self.exclude)}
        if self.columns is None:
            left_out.update(weights, groups, unlisted)
            features = dict(enumerate(names))
        else:
            features = finder.all("columns", self.columns)
        features = {at: n for at, n in features.items() if not (at in left_out or ROW_LABELS in n)}
        if not 0 < len(features) <= MOST_COLUMNS:
            raise ValueError(
                f"{len(features):,} columns are left to fit on, and a scan takes from 1 to "
                f"{MOST_COLUMNS:,}; choose them with columns="
            )
        if self.predicts:
            return Layout(features, is_named)
        # The features keep their numbers as names; numbering them afresh would report x1 as x0.
        is_named = is_named or self.fitted is None
        categorical = finder.all("categorical", self.categorical)
        for at, name in categorical.items():
            if at in targets or at in weights:
                raise ValueError(f"categorical: column {name!r} must hold numbers in its role")
        return Layout(features, is_named, targets, self.single_target, weights, groups, categorical)

    def split(self, X: Any, y: Any = None, weights: Any = None) -> Batch:
        """Take the named columns out of X. `y` and `weights` are those that came beside it."""
        for argument, named, given in (
            ("target", self.targets, y),
            ("weights", self.weights, weights),
        ):
            if named not in ((), None) and given is not None:
                raise ValueError(f"{argument} names a column, but the batches bring their own")
        frame = as_frame(X)
        if frame is None:
            chosen = (self.targets, self.weights, self.groups, self.columns, self.exclude)
            if all(choice in ((), None) for choice in chosen):
                return Batch(X, y, weights, self.categorical)
            frame = _as_columns(X)
        batch = self.place(frame.names, is_named=frame.is_named).split(frame)
        return batch._replace(
            y=batch.y if y is None else y, weights=batch.weights if weights is None else weights
        )


def _as_columns(X: Any) -> Frame:
    if is_sparse(X):
        raise ValueError("columns of a sparse X cannot be chosen; pass it with a separate y")
    matrix = as_numbers(X, "X")
    if matrix.ndim != 2:
        raise ValueError(f"X must have two dimensions, but has shape {matrix.shape}")
    frame = Frame(
        "numpy", [f"x{j}" for j in range(matrix.shape[1])], len(matrix), matrix.T.__getitem__
    )
    frame.is_named = False
    return frame


class _Finder:
    """Matches a name exactly, or else without regard to case, padding and a leading #."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.exact: dict[str, list[int]] = {}
        for at, name in enumerate(names):
            self.exact.setdefault(name, []).append(at)

    @cached_property
    def loose(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            found.setdefault(loosely(name), []).append(at)
        return found

    def one(self, argument: str, name: Name) -> int:
        if not isinstance(name, str):
            if not -len(self.names) <= name < len(self.names):
                raise ValueError(f"{argument}: there is no column {name} among {len(self.names):,}")
            return name % len(self.names)
        found = self.exact.get(name) or self.loose.get(loosely(name), [])
        if len(found) > 1:
            raise ValueError(f"{argument}: several columns are named {name!r}")
        if not found:
            described = describe_unknown(name, self.names)
            if described == repr(name):
                shown = ", ".join(repr(each[:40]) for each in self.names[:MOST_NAMES_SHOWN])
                described += f" among {shown}" + ", ..." * (len(self.names) > MOST_NAMES_SHOWN)
            raise ValueError(f"{argument}: there is no column {described}")
        return found[0]

    def all(self, argument: str, names: Iterable[Name]) -> dict[int, str]:
        return {at: self.names[at] for at in (self.one(argument, name) for name in names)}

    def of_model(self, names: Sequence[str]) -> dict[int, str]:
        found: dict[int, str] = {}
        for name in names:
            if found.setdefault(self.one("the model's columns", name), name) != name:
                raise ValueError(f"the model's columns: {name!r} and another match one column")
        return found


class Layout(NamedTuple):
    """The columns in each role, from their positions in a table to their names."""

    features: dict[int, str]
    is_named: bool
    targets: dict[int, str] = {}  # noqa: RUF012
    single_target: bool = True
    weights: dict[int, str] = {}  # noqa: RUF012
    groups: dict[int, str] = {}  # noqa: RUF012
    categorical: dict[int, str] = {}  # noqa: RUF012

    @property
    def needed(self) -> list[int]:
        """The positions of the columns to read, in the table's order."""
        return sorted({*self.features, *self.targets, *self.weights, *self.groups})

    def as_roles(self, roles: Roles) -> Roles:
        """The same choice by name, which still holds once the other columns are gone."""
        return replace(
            roles,
            targets=tuple(self.targets.values()),
            weights=next(iter(self.weights.values()), None),
            groups=next(iter(self.groups.values()), None),
            columns=tuple(self.features.values()),
            exclude=(),
            categorical=tuple(name for at, name in self.categorical.items() if at in self.features),
        )

    def split(self, frame: Frame, done: float | None = None) -> Batch:
        """`frame` holds all the table's columns, or just those needed."""
        needed = self.needed
        slots = dict(
            zip(
                needed,
                range(len(needed)) if len(frame.names) == len(needed) else needed,
                strict=True,
            )
        )

        def part(columns: dict[int, str], is_series: bool = False) -> Frame | None:
            if not columns:
                return None
            labelled = [slots[at] for at in self.categorical if at in columns]
            chosen = frame.select([slots[at] for at in columns], list(columns.values()), labelled)
            chosen.is_series, chosen.is_named = is_series, self.is_named
            return chosen

        return Batch(
            part(self.features),
            part(self.targets, self.single_target),
            part(self.weights, True),
            tuple(index for index, at in enumerate(self.features) if at in self.categorical),
            next((frame.labels(slots[at]) for at in self.groups), None),
            done,
        )
