"""A linear model of the terms of a basis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.basis.custom import Custom
from fastreg.basis.direct import Prepared, no_rows
from fastreg.basis.expansion import Expansion
from fastreg.basis.polynomial import Powers
from fastreg.data.inputs import whole
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice
from fastreg.data.scan import is_streamed
from fastreg.data.source import Source, matching_source
from fastreg.kernels.arrays import Floats
from fastreg.kernels.basis.direct import evaluate
from fastreg.linear.fit import LinearFit, Reader, as_rows, frozen
from fastreg.linear.influence import Influence, influence
from fastreg.linear.intervals import t_quantile
from fastreg.linear.ols_result import OLSResult, Prediction
from fastreg.linear.subsets.columns import SubsetReader, take_source
from fastreg.selection.polynomial.degenerate import TEMPERED
from fastreg.selection.polynomial.degrees import DegreeCurve
from fastreg.selection.polynomial.ordinary import Change, in_plain_powers
from fastreg.storage import Saveable

# Beyond this, the BLAS would wake its threads.
MOST_DIRECT_PRODUCTS = 2e5


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class BasisFit(Saveable):
    """A linear model of the terms of a polynomial or another basis.

    It has the attributes of `linear`, which for least squares include `stderr`, `r2` and
    `summary()`. Its methods take X as it was before the expansion. A polynomial has a `degree`, and
    `degrees` holds the errors that `degree="cv"` chose from.
    """

    expansion: Expansion
    model: Any  # the fit to the expansion's own columns
    reader: Reader
    degrees: DegreeCurve | None = None

    @cached_property
    def linear(self) -> Any:
        """The fit to the terms in `names`."""
        return in_plain_powers(self.model, powers) if (powers := self._orthogonal) else self.model

    @property
    def _orthogonal(self) -> Powers | None:
        expansion = self.expansion
        return (
            expansion if isinstance(expansion, Powers) and expansion.centres is not None else None
        )

    @cached_property
    def _parameters(self) -> Floats:
        """Those of `linear`, at a fraction of its cost."""
        own = np.concatenate([self.model.intercepts[:, None], self.model.coefs], axis=1)
        return frozen(Change(powers).of_parameters(own) if (powers := self._orthogonal) else own)

    @property
    def coef(self) -> Any:
        """One for each of `names`; with k targets, (k, len(names))."""
        return self.model.reader.coding.schema.per_target(self._parameters[:, 1:])

    @property
    def intercept(self) -> Any:
        """The constant term; with k targets, one for each."""
        return self.model.reader.coding.schema.per_target(self._parameters[:, 0])

    @property
    def names(self) -> tuple[str, ...]:
        """The levels of the categories, and then the terms."""
        if type(self.model.reader) is Reader and not self.expansion.schema.categories:
            return self.expansion.names
        names: tuple[str, ...] = self.model.names
        return names

    @cached_property
    def _prepared(self) -> Prepared:
        return Prepared()

    def _predict_directly(self, X: Any, interval: str | None, level: float) -> Any:
        """None unless X is a small plain array, and the model a plain sum of all the terms."""
        model, prepared = self.model, self._prepared
        if not prepared:
            schema = self.expansion.schema
            is_sum = isinstance(model, OLSResult) or type(model).predict is LinearFit.predict
            is_plain = (
                schema.single_target and not schema.categories and type(model.reader) is Reader
            )
            if not (is_sum and is_plain) or isinstance(self.expansion, Custom):
                return None
            columns = self.expansion.columns(no_rows(schema.n_inputs), None)
            prepared["sum"] = columns, np.concatenate([model.intercepts, model.coefs[0]])
        columns, coef = prepared["sum"]
        mean = evaluate(columns, X, coef)
        if mean is None or interval is None:
            return mean
        # Plain powers would cancel without the centring of the general route.
        is_bounded = self._orthogonal or not isinstance(self.expansion, Powers)
        is_classical = model.geometry and not model.robust and model.rank == len(coef) - 1
        if not (is_bounded and is_classical) or mean.size * coef.size**2 > MOST_DIRECT_PRODUCTS:
            return None
        basis = model.geometry.basis
        leverages = np.square(evaluate(columns, X) @ basis[1:] + basis[0]).sum(axis=1)
        margin = np.sqrt(leverages + (interval == "prediction"))
        margin *= t_quantile(model.df_resid, level) * model.sigma
        return Prediction(mean, mean - margin, mean + margin)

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
        X = as_rows(X, schema)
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
            mean = self._predict_directly(X, None, level)
            return self._by_part(X, None, self.model.predict) if mean is None else mean
        if not isinstance(self.model, OLSResult):
            raise ValueError(f"a {type(self.model).__name__} has no intervals; least squares has")
        check_choice("interval", interval, ("confidence", "prediction"))
        if sample_weight is None and (band := self._predict_directly(X, interval, level)):
            return band

        def answer(part: Source) -> Any:
            given = {} if part.weights is None else {"sample_weight": whole(part.weights)}
            return self.model.predict(part, interval=interval, level=level, **given)

        return self._by_part(X, sample_weight, answer)

    def compare(self, other: Any) -> Any:
        """As `compare` of the `linear` fit; `other` may be a polynomial or basis fit too."""
        return self.linear.compare(other.linear if isinstance(other, BasisFit) else other)

    def transform(self, X: Any) -> Floats:
        """The matrix of the terms, which a fit never builds. Categories are left out."""
        expansion = self.expansion.plain() if isinstance(self.expansion, Powers) else self.expansion
        terms: Any = expansion.stored(self._source(X)).features[len(expansion.schema.categories) :]
        return np.column_stack(terms)

    def influence(self, X: Any, y: Any, sample_weight: Any = None) -> Influence:
        """Leverage, residuals and Cook's distance of a least-squares fit."""
        if y is None:
            raise ValueError("influence needs y")
        if TEMPERED in getattr(self.model, "notes", ()):
            raise ValueError(TEMPERED)
        source = self._narrowed(self.expansion.stored(self._source(X, y, sample_weight)))
        laid_out = source.with_spare_levels(self.model.reader.coding.schema)
        return influence(self.model, laid_out)

    def __repr__(self) -> str:
        degree = f", degree {self.degree}" if isinstance(self.expansion, Powers) else ""
        return f"BasisFit({self.model.n_obs:,} rows, {len(self.expansion.names):,} terms{degree})"
