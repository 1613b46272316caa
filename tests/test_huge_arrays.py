"""Memory maps of more than 2³¹ elements, where a 32-bit index would wrap.

The files are almost all holes, so they take little disk. Only the last rows hold values, and the
answers follow from those rows alone.
"""

import numpy as np
import pytest
from oracles import assert_close, by_svd

import fastreg as fr

N, P, LIVE = 2**26 + 1001, 33, 500
COEF = np.arange(P) % 5 - 2


@pytest.fixture(scope="module", params=["C", "F"])
def data(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("huge")
    X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.int8, (N, P), request.param == "F")
    y = np.lib.format.open_memmap(folder / "y.npy", "w+", np.float32, (N,))
    random = np.random.default_rng(0)
    X[-LIVE:] = random.integers(-9, 10, (LIVE, P))
    y[-LIVE:] = X[-LIVE:] @ COEF + random.standard_normal(LIVE)
    assert X.size > 2**31
    yield X, y
    for path in folder.iterdir():
        path.unlink()


def test_fit_and_predict(data):
    X, y = data
    expected = by_svd(X[-LIVE:], y[-LIVE:], fit_intercept=False)
    fit = fr.ols(X, y, fit_intercept=False)
    assert fit.n_obs == N
    assert_close(fit.coef, expected.coef)
    assert_close(fit.predict(X)[-LIVE:], X[-LIVE:] @ expected.coef)


def test_folds(data):
    X, y = data
    sums = fr.Moments.from_data(X, y, folds=3)
    expected = by_svd(X[-LIVE:], y[-LIVE:], fit_intercept=False)
    assert_close(fr.ridge_cv(sums, alphas=[1e-9], fit_intercept=False).coef, expected.coef)


def test_more_than_two_to_the_31_rows():
    """A stride of zero repeats one row, so this takes no memory."""
    n = 2**31 + 5
    X, y = np.broadcast_to(np.float64(2), (n, 1)), np.broadcast_to(np.float64(7), n)
    fit = fr.ols(X, y, fit_intercept=False)
    assert fit.n_obs == n
    assert_close(fit.coef, [3.5])
