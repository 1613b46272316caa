import tracemalloc
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rivals_r import require_r, run_r
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, OrthogonalMatchingPursuit

import fastreg as fr

# The noise, and the correlation of neighbouring columns.
SETTINGS = {"": (1, 0), ", noise 5": (5, 0), ", correlation 0.8": (1, 0.8)}


def half_true(p, setting="", n=1000):
    (noise, correlation), random = SETTINGS[setting], np.random.default_rng(0)
    X = random.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X, X[:, random.permutation(p)[: p // 2]].sum(axis=1) + noise * random.standard_normal(n)


@cache
def leaps(p, setting):
    """R runs once for each problem, and answers with the least residual sum of each size."""
    return run_r("leaps.R", np.column_stack(half_true(p, setting)), p)


def same_sums(found, theirs):
    assert found.optimal
    assert_allclose(list(found.rss.values())[1:], theirs, rtol=1e-7)


@pytest.mark.parametrize(
    ("p", "setting", "target"),
    [(30, "", 75), (35, "", 150), (40, "", 1200), *((35, s, None) for s in SETTINGS if s)],
)
def test_every_size(race, tiny, p, setting, target):
    require_r("leaps")
    job, p = f"`best_subset`, every size, p = {p}{setting}", 12 if tiny else p
    X, y = half_true(p, setting)
    rival = {"R `leaps`": lambda: leaps(p, setting)}
    race(job, lambda: fr.best_subset(X, y), rival, same_sums, target)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(("p", "criterion"), [(60, None), (200, "bic")])
def test_beyond_leaps(race, tiny, p, criterion, setting):
    require_r("leaps")
    X, y = half_true(14 if tiny else p, setting)

    def is_proven(found, _):
        """The rival has a smaller problem, so there is no answer of its to compare with."""
        assert found.optimal
        assert found.best.bic <= fr.best_subset(X, y, method="stepwise").best.bic + 1e-6

    race(
        f"`best_subset`, {'best BIC' if criterion else 'every size'}, p = {p}{setting}",
        lambda: fr.best_subset(X, y, criterion=criterion, time_limit=None),
        {"R `leaps` at p = 40": lambda: leaps(12 if tiny else 40, "")},
        is_proven,
        None if setting else 1,
    )


def test_forward_with_cross_validation(race, tiny):
    X, y = half_true(6, n=100) if tiny else half_true(50, n=5000)
    size, folds = 2 if tiny else 10, fr.Folds(5)
    selector = SequentialFeatureSelector(LinearRegression(), n_features_to_select=size, cv=folds)

    def fits_as_well(found, theirs):
        """It steps by held-out error, and so may break near ties differently."""
        assert found.rss[size] == pytest.approx(fr.ols(X[:, theirs], y).rss, rel=0.02)
        return f"{len(set(found.subsets[size]) & set(theirs))} of {size} columns in common"

    race(
        "`best_subset`, forward, 10 of 50, n = 5,000, 5-fold CV",
        lambda: fr.best_subset(X, y, method="forward", max_size=size, cv=folds),
        {"scikit-learn `SequentialFeatureSelector`": lambda: selector.fit(X, y).get_support(True)},
        fits_as_well,
        500,
    )


@pytest.mark.parametrize("order", "CF")
def test_wide_forward(race, tiny, limit, order):
    n, p, size = (60, 300, 3) if tiny else (500, 20_000, 50)
    random = np.random.default_rng(0)
    X = np.asarray(random.standard_normal((n, p)), order=order)
    y = X[:, : size // 2 + 1].sum(axis=1) + random.standard_normal(n)
    pursuit = OrthogonalMatchingPursuit(n_nonzero_coefs=size, precompute=False)

    def fits_as_well(found, predicted):
        """Matching pursuit ignores how much of a column the model already explains."""
        theirs = np.square(y - predicted.predict(X)).sum()
        assert found.rss[size] <= 1.1 * theirs
        return f"residual sum {found.rss[size] / theirs:.2f} of its"

    race(
        f"`best_subset`, forward, 50 of 20,000, n = 500, {order} order",
        lambda: fr.best_subset(X, y, method="forward", max_size=size),
        {"scikit-learn `OrthogonalMatchingPursuit`": lambda: pursuit.fit(X, y)},
        fits_as_well,
        1,
        limit(X.nbytes, 2 * n * p * size),
    )


@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
def test_memory_does_not_grow_with_the_tree(tiny):
    X, y = half_true(100, ", correlation 0.8")
    tracemalloc.start()
    fr.best_subset(X, y, time_limit=0.05 if tiny else 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
