"""`SGDRegressor`."""

from dataclasses import fields
from functools import partial
from operator import attrgetter, is_
from typing import TYPE_CHECKING, Any, Self

from fastreg.data.options import check_choice
from fastreg.data.scan import is_streamed
from fastreg.data.source import ColumnNames, Missing, Unknown, training_source
from fastreg.estimators.base import (
    LinearEstimator,
    method_takes_turns,
    one_dimensional,
    two_dimensional,
)
from fastreg.iterative.sgd.epochs import Stopping
from fastreg.iterative.sgd.fitting import (
    descend,
    held_out_share,
    learn,
    rows_to_fit,
    starting_point,
)
from fastreg.iterative.sgd.learner import DivergenceError, Learner
from fastreg.iterative.sgd.result import SGDResult, result_of
from fastreg.iterative.sgd.settings import Settings, as_seed
from fastreg.moments.moments import Moments

LOSSES: dict[str, Any] = {
    "squared_error": "squared",
    "absolute_error": "absolute",
    **{name: name for name in ("squared", "absolute", "huber", "quantile")},
}
# scikit-learn's default, for the losses that it has.
USUAL_ALPHA = {"squared": 1e-4, "huber": 1e-4}
RESULT_ATTRIBUTES = ("result_", "coef_", "intercept_", "n_iter_", "t_")

_values_of = attrgetter(*(field.name for field in fields(Settings)))


class SGDRegressor(LinearEstimator):
    """A linear model by preconditioned minibatch SGD; `fastreg.sgd` describes the parameters.

    As in scikit-learn, `penalty` is "l2", "l1", "elasticnet" or None, and only the elastic net uses
    `l1_ratio`. `alpha` is by default 1e-4, but zero for the absolute and quantile losses, where its
    strength would depend on the units of y. `learning_rate="optimal"` means "adaptive", and
    `verbose` has no effect.
    """

    result_: SGDResult
    # Between calls of `partial_fit`. The fitted attributes are then made when they are next read.
    _learner: Learner | None = None
    _last_settings: Settings

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float | None = None,
        l1_ratio: float = 0.15,
        epsilon: float | None = None,
        quantile: float = 0.5,
        fit_intercept: bool = True,
        learning_rate: str = "adaptive",
        eta0: float | None = None,
        power_t: float = 0.5,
        batch_size: int | None = None,
        momentum: float = 0.0,
        average: bool | int | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        max_iter: int | None = None,
        tol: float | None = 1e-4,
        n_iter_no_change: int = 3,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        warm_start: bool = False,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.epsilon = epsilon
        self.quantile = quantile
        self.fit_intercept = fit_intercept
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.batch_size = batch_size
        self.momentum = momentum
        self.average = average
        self.shuffle = shuffle
        self.random_state = random_state
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.categorical = categorical
        self.missing = missing
        self.unknown = unknown
        self.verbose = verbose

    def _settings(self) -> Settings:
        check_choice("loss", self.loss, tuple(LOSSES))
        check_choice("unknown", self.unknown, ("average", "error"))
        loss, alpha, l1_ratio = LOSSES[self.loss], 0.0, 0.0
        if self.penalty is not None:
            check_choice("penalty", self.penalty, ("l2", "l1", "elasticnet"))
            alpha = USUAL_ALPHA.get(loss, 0.0) if self.alpha is None else self.alpha
            l1_ratio = {"l2": 0.0, "l1": 1.0}.get(self.penalty, self.l1_ratio)
        schedule: Any = "adaptive" if self.learning_rate == "optimal" else self.learning_rate
        values = (
            loss,
            alpha,
            l1_ratio,
            self.epsilon,
            self.quantile,
            self.fit_intercept,
            schedule,
            self.eta0,
            self.power_t,
            self.batch_size,
            self.momentum,
            self.average,
            self.shuffle,
            as_seed(self.random_state),
        )
        # Checking them again would take a good part of a small batch's time.
        if self._learner and all(map(is_, values, _values_of(self._last_settings))):
            return self._last_settings
        return Settings(*values)

    @method_takes_turns
    def fit(
        self,
        X: Any,
        y: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Descend until the stopping rule is met, from the given start if there is one."""
        if self.warm_start and self.__sklearn_is_fitted__() and coef_init is None:
            coef_init, intercept_init = self.coef_, self.intercept_
        y = one_dimensional(y)
        result = descend(
            rows_to_fit(two_dimensional(X), y, sample_weight, self.categorical, self.missing),
            self._settings(),
            Stopping(self.max_iter, self.tol, self.n_iter_no_change),
            held_out_share(self.early_stopping, self.validation_fraction),
            starting_point(coef_init, intercept_init),
            self.unknown,
        )
        self._forget("_learner")
        return self._keep(result)

    @method_takes_turns
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows, going on from all earlier ones. They may be few.

        A refused batch changes nothing. After divergence, the estimator is no longer fitted.
        """
        if self.early_stopping:
            raise ValueError("early_stopping must be False for partial_fit, which has no epochs")
        settings, X, y = self._settings(), two_dimensional(X), one_dimensional(y)
        arguments = X, y, sample_weight, self.categorical, self.missing
        if is_streamed(X) or isinstance(X, Moments):
            sources = rows_to_fit(*arguments).batches()
        else:
            sources = training_source(*arguments, is_batch=True).batches()
        learner = self._learner
        if learner is None and "result_" in vars(self):
            learner = self.result_.learner.copy()
        for source in sources:
            try:
                learner = self._reading(partial(learn, learner), source, settings)
            except DivergenceError:
                self._forget("_learner", *RESULT_ATTRIBUTES)
                raise
            if learner is not None:
                if self._learner is None:
                    self._keep_schema(learner.layout.schema)
                self._learner, self._last_settings = learner, settings
                self._forget(*RESULT_ATTRIBUTES)
        return self

    def _forget(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _keep(self, result: Any) -> Self:
        self.n_iter_, self.t_ = result.n_iter, result.learner.clock + 1.0
        super()._keep(result)
        self.intercept_ = result.intercepts.copy()  # of shape (1,), as in scikit-learn
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner is not None or "result_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in RESULT_ATTRIBUTES and self._learner is not None:
                drops_missing = self.missing == "drop"
                learner = self._learner.copy()
                self._keep(result_of(learner, self._last_settings, drops_missing, self.unknown))
            return object.__getattribute__(self, name)
