import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

import fastreg as fr

ALPHA = 0.1


def standardised_problem(n):
    """Already standardised, so that both sides minimise the same objective."""
    X, y = make_friedman1(n, 8, noise=1, random_state=0)
    return (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()


def mlp(X, y, hidden, activation, alpha, blas_threads=None):
    model = MLPRegressor(
        hidden_layer_sizes=hidden,
        activation=activation,
        solver="lbfgs",
        alpha=alpha,
        max_iter=200 if len(X) > 100 else 5,
        random_state=0,
    )
    with threadpool_limits(blas_threads):
        return model.fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("n", "hidden", "activation", "options", "target"),
    [
        (20_000, 32, "tanh", {}, 5),
        (20_000, 32, "tanh", {"alpha": "auto"}, 5),
        (20_000, 32, "relu", {}, 5),
        (500, 10, "tanh", {}, None),
    ],
)
def test_fit(race, tiny, n, hidden, activation, options, target):
    """Ours runs until it converges; the rival stops at its default of 200 iterations.

    Where ours also has to choose alpha, the rival is given that choice.
    """
    X, y = standardised_problem(100 if tiny else n)
    network = fr.NeuralRegressor(hidden, activation=activation, **{"alpha": ALPHA} | options)
    alpha = network.fit(X, y).alpha_

    def objective(model):
        decay = alpha * sum(np.sum(weights**2) for weights in model.coefs_)
        return (np.sum((model.predict(X) - y) ** 2) + decay) / (2 * len(y))

    def check(ours, theirs):
        assert objective(ours) <= objective(theirs)
        return f"objective {objective(ours):.5f} against {objective(theirs):.5f}"

    given = "".join(f", {name}={value!r}" for name, value in options.items())
    race(
        f"`NeuralRegressor(hidden={hidden}{given})`, {activation}, {n:,} x 8",
        lambda: network.fit(X, y),
        {
            "`MLPRegressor`, L-BFGS": lambda: mlp(X, y, hidden, activation, alpha),
            "`MLPRegressor`, L-BFGS, one BLAS thread": lambda: mlp(
                X, y, hidden, activation, alpha, 1
            ),
        },
        check,
        target,
    )
