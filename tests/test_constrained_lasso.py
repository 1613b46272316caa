import numpy as np
import pytest
from lasso_oracle import agree, correlated, data_by_route, dense, violation  # noqa: F401
from numpy.testing import assert_allclose

import fastreg as fr


def test_constrained_form_spends_its_budget_optimally(data):
    X, y = data
    fit = fr.constrained_lasso(X, y, 2.5)
    assert_allclose(np.abs(fit.coef).sum(), 2.5, rtol=1e-12)
    assert violation(X, y, fit.alpha, fit.coef, fit.intercept) < 1e-9
    assert not fr.constrained_lasso(X, y, 0).coef.any()
    scaled = fr.constrained_lasso(X, y, 1, standardize=True, penalty_factor=2)
    assert_allclose(np.abs(scaled.coef) @ dense(X).std(axis=0), 0.5)


def test_ample_budget_gives_least_squares(data):
    X, y = data
    fit = fr.constrained_lasso(X, y, 1e6)
    assert fit.alpha == 0
    design = np.c_[y * 0 + 1, dense(X)]
    agree(fit.predict(X), design @ np.linalg.lstsq(design, y)[0])


def test_moments_stand_in_for_rows():
    X, y = correlated(90, 15)
    moments = fr.Moments().update(X[:40], y[:40]).update(X[40:], y[40:])
    agree(fr.constrained_lasso(moments, budget=2).coef, fr.constrained_lasso(X, y, 2).coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"budget": -1}, "budget must be"), ({"budget": 1, "bounds": (1, 2)}, "bounds alone spend 3")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fr.constrained_lasso(*correlated(20, 3), **options)
