"""A linear model of the terms of a basis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.basis.expansion import Expansion
from fastreg.basis.polynomial import Powers
from fastreg.data.inputs import whole
from fastreg.data.lazy import cached_property
from fastreg.data.scan import is_streamed
from fastreg.data.source import Source, matching_source
from fastreg.kernels.arrays import Floats
from fastreg.linear.fit import Reader
from fastreg.linear.influence import Influence, influence
from fastreg.linear.ols_result import OLSResult
from fastreg.linear.subsets.columns import SubsetReader, take_source
from fastreg.selection.polynomial.degrees import DegreeCurve
from fastreg.selection.polynomial.ordinary import in_plain_powers
from fastreg.storage import Saveable


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class BasisFit(Saveable):
    """Has the attributes of `linear`: `coef`, `intercept`, `names`, and for least squares
    `stderr`, `r2`, `summary()` and the rest. Its methods take X as it was before the expansion.

    `degrees` holds the errors that `degree="cv"` chose from.
    """

    expansion: Expansion
    model: Any  # the fit to the expansion's own columns
    reader: Reader
    degrees: DegreeCurve | None = None

    @cached_property
    def linear(self) -> Any:
        """The fit to the terms in `names`."""
        if isinstance(self.expansion, Powers) and self.expansion.centres is not None:
            return in_plain_powers(self.model, self.expansion)
        return self.model

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("model", "expansion", "linear"):
            raise AttributeError(name)
        if name == "degree":
            return getattr(self.expansion, name)
        return getattr(self.linear, name)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *dir(self.linear)})

    def _source(self, X: Any, y: Any = None, sample_weight: Any = None) -> Source:
        # The model itself warns of unseen levels.
        unknown = self.reader.unknown if self.reader.unknown == "error" else None
        schema, drops = self.reader.coding.schema, self.reader.drops_missing
        return matching_source(schema, X, y, sample_weight, drop_missing=drops, unknown=unknown)

    def _narrowed(self, expanded: Source) -> Source:
        reader = self.model.reader
        if not isinstance(reader, SubsetReader):
            return expanded
        return take_source(expanded, np.array(reader.columns, np.int64))

    def _parts(self, source: Source) -> Iterator[Source]:
        if isinstance(self.model.reader, SubsetReader):
            return map(self._narrowed, self.expansion.blocks(source))
        return self.expansion.parts(source)

    def _by_part(self, X: Any, sample_weight: Any, answer: Callable[[Source], Any]) -> Any:
        batches = self.reader.batches(X) if is_streamed(X) else [X]
        sources = (self._source(batch, None, sample_weight) for batch in batches)
        parts = [answer(part) for source in sources for part in self._parts(source)]
        if len(parts) == 1:
            return parts[0]
        if isinstance(parts[0], tuple):
            return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
        return np.concatenate(parts)

    def predict(
        self, X: Any, interval: str | None = None, *, level: float = 0.95, sample_weight: Any = None
    ) -> Any:
        """The fitted mean of each row, or for least squares `(mean, lower, upper)`.

        The intervals are those of `OLSResult.predict`.
        """
        if interval is None:
            return self._by_part(X, None, self.model.predict)
        if not isinstance(self.model, OLSResult):
            raise ValueError(f"a {type(self.model).__name__} has no intervals; least squares has")

        def answer(part: Source) -> Any:
            given = {} if part.weights is None else {"sample_weight": whole(part.weights)}
            return self.model.predict(part, interval=interval, level=level, **given)

        return self._by_part(X, sample_weight, answer)

    def transform(self, X: Any) -> Floats:
        """The matrix of the terms, which a fit never builds. Categories are left out."""
        expansion = self.expansion.plain() if isinstance(self.expansion, Powers) else self.expansion
        terms: Any = expansion.stored(self._source(X)).features[len(expansion.schema.categories) :]
        return np.column_stack(terms)

    def influence(self, X: Any, y: Any, sample_weight: Any = None) -> Influence:
        """Leverage, residuals and Cook's distance of a least-squares fit."""
        if y is None:
            raise ValueError("influence needs y")
        source = self._narrowed(self.expansion.stored(self._source(X, y, sample_weight)))
        laid_out = source.with_spare_levels(self.model.reader.coding.schema)
        return influence(self.model, self.model.required_geometry(), laid_out)

    def __repr__(self) -> str:
        degree = f", degree {self.degree}" if isinstance(self.expansion, Powers) else ""
        return f"BasisFit({self.model.n_obs:,} rows, {len(self.expansion.names):,} terms{degree})"
