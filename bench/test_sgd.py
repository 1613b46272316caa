import tracemalloc
from functools import lru_cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg as fr

CELLS = 25_000_000  # 200 MB
ONE_EPOCH = {"max_iter": 1, "tol": None, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@lru_cache(maxsize=1)
def dense_problem(n, p, is_scaled=True):
    random = np.random.default_rng(0)
    X = random.standard_normal((n, p))
    y = X @ random.standard_normal(p) + random.standard_normal(n)
    if not is_scaled:
        X += random.uniform(-10, 10, p)
        X *= 10 ** random.uniform(0, 4, p)
    return X, y


def sparse_problem(n, p, per_row):
    random = np.random.default_rng(0)
    band = p // per_row
    columns = random.integers(band, size=(n, per_row)) + band * np.arange(per_row)
    values = random.standard_normal(n * per_row) / np.sqrt(per_row)
    starts = np.arange(0, len(values) + 1, per_row, dtype=np.int32)
    X = sparse.csr_array((values, columns.ravel().astype(np.int32), starts), shape=(n, p))
    return X, X @ random.standard_normal(p) + random.standard_normal(n)


def mean_loss(model, X, y):
    return np.mean((model.predict(X) - y) ** 2) / 2


def no_worse(X, y, alpha, tiny):
    """An epoch is worth timing only if it gets as far."""

    def check(*models):
        ours, theirs = (mean_loss(m, X, y) + alpha * m.coef_ @ m.coef_ / 2 for m in models)
        assert ours <= theirs * (1.1 if tiny else 1.001)
        return f"objective {ours:.4f} against {theirs:.4f}"

    return check


@pytest.mark.parametrize(("p", "order"), [(10, "C"), (30, "C"), (100, "C"), (100, "F")])
def test_dense_epoch(race, limit, tiny, p, order):
    X, y = dense_problem(5000 if tiny else CELLS // p, p)
    ours = np.asarray(X, order=order)
    race(
        f"One SGD epoch, 200 MB, p = {p}" + ", by columns" * (order == "F"),
        lambda: fr.SGDRegressor(**ONE_EPOCH).fit(ours, y),
        {"scikit-learn": lambda: SGDRegressor(**ONE_EPOCH).fit(ours, y)},
        no_worse(X, y, 1e-4, tiny),
        8,
        limit(X.nbytes + y.nbytes),
    )


@pytest.mark.parametrize(("n", "per_row"), [(1_000_000, 10), (500_000, 30), (200_000, 100)])
def test_sparse_epoch(race, tiny, n, per_row):
    X, y = sparse_problem(*((2000, 5000) if tiny else (n, 1_000_000)), per_row)
    options = {"alpha": 1e-6, **ONE_EPOCH}
    race(
        f"One SGD epoch, {n:,} x 1,000,000, {per_row} values a row",
        lambda: fr.SGDRegressor(**options).fit(X, y),
        {"scikit-learn": lambda: SGDRegressor(**options).fit(X, y)},
        no_worse(X, y, 1e-6, tiny),
        2,
    )


@pytest.mark.parametrize("p", [10, 100])
@pytest.mark.parametrize("stopping", ["its best setting", "defaults"])
def test_to_within_one_percent(race, limit, tiny, p, stopping):
    """On unscaled columns. At their best, both sides stop after the one epoch that they need."""
    X, y = dense_problem(5000 if tiny else CELLS // p, p, is_scaled=False)
    optimum = mean_loss(fr.ols(X, y), X, y)
    options = {"penalty": None, **({"random_state": 0} if stopping == "defaults" else ONE_EPOCH)}
    theirs = options | ({} if stopping == "defaults" else {"average": len(X) // 10})

    def check(*models):
        excess = [mean_loss(model, X, y) / optimum - 1 for model in models]
        assert tiny or excess[0] < 0.01
        assert tiny or stopping == "defaults" or excess[1] < 0.01
        return "above the optimum by {:.1e} against {:.1e}".format(*excess)

    race(
        f"SGD to within 1% of the optimum, 200 MB, p = {p}, each at {stopping}",
        lambda: fr.SGDRegressor(**options).fit(X, y),
        {
            "scikit-learn with `StandardScaler`": lambda: make_pipeline(
                StandardScaler(), SGDRegressor(**theirs)
            ).fit(X, y)
        },
        check,
        10,
        limit(X.nbytes + y.nbytes),
    )


@pytest.mark.parametrize("rows", [32, 10_000])
def test_partial_fit(race, tiny, rows):
    X, y = dense_problem(rows * (2 if tiny else 500 if rows == 32 else 20), 50)

    def feed(model):
        for start in range(0, len(X), rows):
            model.partial_fit(X[start : start + rows], y[start : start + rows])
        assert model.coef_.shape == (50,)
        return model

    race(
        f"`SGDRegressor.partial_fit`, {len(X) // rows} batches of {rows:,} x 50",
        lambda: feed(fr.SGDRegressor()),
        {"scikit-learn": lambda: feed(SGDRegressor(random_state=0))},
        no_worse(X, y, 1e-4, tiny),
    )


def test_memory_is_a_small_part_of_the_data(tiny):
    X, y = dense_problem(100_000 if tiny else CELLS // 30, 30)
    fr.sgd(X[:100], y[:100])
    tracemalloc.start()
    fr.sgd(X, y, loss="huber")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6
