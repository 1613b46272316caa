"""Exact `partial_fit`, for every estimator that can be fitted from a `Moments`."""

from contextlib import suppress
from copy import copy
from typing import TYPE_CHECKING, Any, Self

from fastreg.data.source import ColumnNames, Missing
from fastreg.estimators.base import FlatEstimator, method_takes_turns
from fastreg.linear.fit import LinearFit
from fastreg.moments.running import Running

INPUT_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


def _is_solved_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_") and name not in INPUT_ATTRIBUTES


class IncrementalEstimator(FlatEstimator):
    """`partial_fit` only adds to the sums; reading a fitted attribute solves them."""

    categorical: ColumnNames
    missing: Missing
    _running: Running | None = None
    _is_stale = False

    @method_takes_turns
    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, forgetting: float = 1.0
    ) -> Self:
        """Add rows, a scan or a `Moments`. The model becomes that of `fit` on all so far.

        Each new row multiplies the weights of all earlier rows by `forgetting`, so the model
        remembers about `1 / (1 - forgetting)` rows, whatever the sizes of the batches.
        A refused batch changes nothing.
        """
        running = self._running or self._resume()
        self._reading(running.add, X, y, sample_weight, forgetting, self.categorical, self.missing)
        if self._is_stale:
            return self
        if self._running is None:
            if running.training is None:
                return self
            self._keep_schema(running.training.schema)
            self._running = running
        for name in list(filter(_is_solved_attribute, vars(self))):
            delattr(self, name)
        self._is_stale = True
        return self

    def set_params(self, **params: Any) -> Self:
        """As ever, they take effect at the next `fit` or `partial_fit`."""
        if self._is_stale:
            with suppress(ValueError):  # the new ones may be what mends it
                self._solve()
        super().set_params(**params)
        return self

    def _resume(self) -> Running:
        if (cov_type := getattr(self, "cov_type", "classical")) != "classical":
            raise ValueError(
                f"cov_type={cov_type!r} needs the rows, and partial_fit keeps only sums"
            )
        if "result_" not in vars(self):
            return Running()
        if self.result_.training is None:
            raise ValueError(
                "partial_fit cannot go on from this fit, which kept no sums since X had too many "
                "columns; give all the rows to partial_fit of a new estimator"
            )
        return Running(self.result_.training)

    def _solve(self) -> None:
        assert self._running is not None and self._running.training is not None
        # A copy, so that a failure leaves this one as it was.
        solver = copy(self)
        solver._is_stale, solver.categorical = False, None
        solver.fit(self._running.training.moments(self.missing == "drop"))
        # Solved attributes that exist now were assigned by the user since the last batch.
        assigned = {k: v for k, v in vars(self).items() if _is_solved_attribute(k)}
        self.__dict__.update({k: v for k, v in vars(solver).items() if k.endswith("_")} | assigned)
        self._is_stale = False

    def _keep(self, result: LinearFit) -> Self:
        if self._running is not None:
            self._running, self._is_stale = None, False
        return super()._keep(result)

    def _saved_state(self) -> dict[str, Any]:
        # Sums too large for a result to keep are still needed to go on.
        apart = self._running is not None and self.result_.training is None
        return super()._saved_state() | ({"_running": self._running} if apart else {})

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_stale or "coef_" in vars(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if self._is_stale and _is_solved_attribute(name):
                self._solve()
            return object.__getattribute__(self, name)
