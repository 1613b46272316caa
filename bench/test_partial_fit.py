import numpy as np
import pytest
from numpy.testing import assert_allclose
from rivals_least_squares import numpy_sums
from sklearn.linear_model import SGDRegressor

import fastreg as fr


def batches(n_batches, n_rows, p):
    random = np.random.default_rng(0)
    X = random.standard_normal((n_batches, n_rows, p))
    y = X @ random.standard_normal(p) + random.standard_normal((n_batches, n_rows))
    return list(zip(X, y, strict=True))


def fed(model, stream):
    for X, y in stream:
        model.partial_fit(X, y)
    return model.coef_


@pytest.mark.parametrize(("n_rows", "p", "target"), [(10_000, 50, 2), (3_000, 17, None)])
def test_large_batches(race, tiny, n_rows, p, target):
    stream = batches(3 if tiny else 100, n_rows, p)
    race(
        f"`partial_fit`, 100 batches of {n_rows:,} x {p}",
        lambda: fed(fr.LinearRegression(fit_intercept=False), stream),
        {"NumPy summing `X.T @ X`": lambda: numpy_sums(stream)},
        lambda ours, theirs: assert_allclose(ours, theirs, atol=1e-9),
        target,
    )


def test_small_batches(race, tiny):
    stream = batches(100 if tiny else 2000, 32, 50)
    race(
        "`partial_fit`, 2,000 batches of 32 x 50",
        lambda: fed(fr.LinearRegression(), stream),
        {"scikit-learn `SGDRegressor`": lambda: fed(SGDRegressor(random_state=0), stream)},
        lambda ours, theirs: assert_allclose(ours, theirs, atol=0.3),
        10,
    )
