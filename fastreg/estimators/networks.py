"""`NeuralRegressor`."""

from typing import Any, Literal, Self

from sklearn.base import MultiOutputMixin

from fastreg.data.source import ColumnNames, Missing, Unknown
from fastreg.estimators.base import Estimator, two_dimensional
from fastreg.iterative.network import Activation, NetworkFit, neural_fit
from fastreg.kernels.arrays import Floats
from fastreg.linear.summary import Summary


class NeuralRegressor(MultiOutputMixin, Estimator):
    """One hidden layer: `a0 + sum over k of a_k g(b_k0 + b_k'x)`; see `fastreg.neural_fit`.

    `coefs_` and `intercepts_` are laid out as in scikit-learn's `MLPRegressor`, for unscaled data.
    """

    result_: NetworkFit

    def __init__(
        self,
        hidden: int = 10,
        *,
        activation: Activation = "tanh",
        alpha: float | Literal["auto"] = "auto",
        starts: int = 1,
        solver: Literal["auto", "bfgs", "lbfgs"] = "auto",
        tol: float = 2e-3,
        max_iter: int = 10_000,
        random_state: Any = 0,
        categorical: ColumnNames = None,
        missing: Missing = "error",
        unknown: Unknown = "average",
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.alpha = alpha
        self.starts = starts
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.categorical = categorical
        self.missing = missing
        self.unknown = unknown

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        options = self.get_params(deep=False)
        return self._keep(neural_fit(two_dimensional(X), y, sample_weight=sample_weight, **options))

    def _keep(self, result: NetworkFit) -> Self:
        self.result_ = result
        self.alpha_, self.n_iter_, self.loss_ = result.alpha, result.n_iter, result.loss
        self._keep_schema(result.reader.coding.schema)
        return self

    @property
    def coefs_(self) -> list[Floats]:
        result: NetworkFit = self._fitted()
        return [result.directions.T, result.outputs.T]

    @property
    def intercepts_(self) -> list[Floats]:
        result: NetworkFit = self._fitted()
        return [result.biases, result.intercepts]

    def summary(self) -> Summary:
        """That of `result_`."""
        result: NetworkFit = self._fitted()
        return result.summary()
