from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from subset_oracles import KINDS, Enumeration, subset_problem, with_categories

import fastreg as fr
from fastreg.linear.subsets import exact
from fastreg.linear.subsets.search import Search

CRITERIA = ["aic", "bic", "ebic", "cp", "adjr2"]


@pytest.fixture(autouse=True, params=["seeded", "unaided"])
def search_style(request, monkeypatch):
    """Stepwise often finds the answer, so the tree is also tried without it, in tiny tasks."""
    if request.param == "unaided":

        def first_terms(self, *_):
            forced = self.plan.forced
            order = [*forced, *(j for j in range(len(self.starts) - 1) if j not in forced)]
            return [tuple(sorted(order[:k])) for k in range(len(forced), self.plan.sizes.stop)]

        monkeypatch.setattr(Search, "_walk", first_terms)
        monkeypatch.setattr(exact, "FIRST_BUDGET", 1)
        monkeypatch.setattr(exact, "BUDGET_GROWTH", 3)


def assert_best_of_each_size(found, oracle, sizes, n_best=1, **constraints):
    assert found.optimal
    assert list(found.subsets) == list(sizes)
    for size in sizes:
        expected = [rss for rss, _, _ in oracle.of_size(size, **constraints)[:n_best]]
        subsets = found.ranked[size]
        refits = [oracle.fit(subset.columns) for subset in subsets]
        tolerance = {"rtol": 1e-7, "atol": 1e-22 * oracle.total}
        assert len({subset.columns for subset in subsets}) == len(expected)
        assert {len(subset.columns) for subset in subsets} == {size}
        assert_allclose([subset.rss for subset in subsets], expected, **tolerance)
        assert_allclose([rss for rss, _ in refits], expected, **tolerance)
        assert [subset.df for subset in subsets] == [rank for _, rank in refits]


@pytest.mark.kernels
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("p", "n_best"), [(6, 1), (9, 4), (11, 1), (14, 1)])
def test_every_size_equals_brute_force(kind, p, n_best):
    X, y = subset_problem(kind, p, seed=p)
    found = fr.best_subset(X, y, max_size=p, n_best=n_best)
    assert_best_of_each_size(found, enumeration(kind, p), range(p + 1), n_best)


@cache
def enumeration(kind, p):
    oracle = Enumeration(*subset_problem(kind, p, seed=p))
    oracle.of_size = cache(oracle.of_size)
    return oracle


@pytest.mark.kernels
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "wide"])
def test_criterion_equals_brute_force(kind, criterion):
    X, y = subset_problem(kind, 9, seed=9)
    oracle = enumeration(kind, 9)
    found = fr.best_subset(X, y, criterion=criterion)
    value = oracle.criterion(criterion, *oracle.fit(found.chosen.columns))
    assert found.optimal
    assert value == pytest.approx(oracle.by_criterion(criterion)[0][0], abs=1e-6)
    assert found.best.rank == found.size


@pytest.mark.parametrize("max_size", [None, 2, 4])
def test_several_best_by_a_criterion(max_size):
    X, y = subset_problem("correlated", 11, seed=11)
    found = fr.best_subset(X, y, criterion="aic", n_best=7, max_size=max_size)
    expected = enumeration("correlated", 11).by_criterion("aic", max_size)[:7]
    assert {s.columns for each in found.ranked.values() for s in each} == {s for _, s in expected}
    assert found.chosen.columns == expected[0][1]


@pytest.mark.parametrize("seed", range(6))
def test_constraints_and_weights(seed):
    X, y = subset_problem(KINDS[seed], 12, seed)
    weights = np.random.default_rng(seed).integers(0, 4, len(y))
    constraints, fit_intercept = {"force": (3, 10), "exclude": (5,)}, bool(seed % 2)
    oracle = Enumeration(X, y, weights, fit_intercept)
    options = {"max_size": 8, "fit_intercept": fit_intercept, **constraints}
    found = fr.best_subset(X, y, weights, n_best=2, **options)
    assert_best_of_each_size(found, oracle, range(2, 9), 2, **constraints)
    chosen = fr.best_subset(X, y, weights, criterion="bic", **options).chosen
    assert oracle.criterion("bic", chosen.rss, chosen.df) == pytest.approx(
        oracle.by_criterion("bic", 8, **constraints)[0][0]
    )


@pytest.mark.parametrize("size", [0, 1, 5, 11])
def test_one_size(size):
    X, y = subset_problem("chain", 11, seed=11)
    found = fr.best_subset(X, y, size=size, n_best=2)
    assert_best_of_each_size(found, enumeration("chain", 11), [size], 2)
    assert found.size == size


@pytest.mark.kernels
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("nested", [False, True])
def test_categories_stay_whole_and_pay_their_rank(nested, fit_intercept):
    X, y, dummies, spans = with_categories(2 * nested + fit_intercept, nested=nested)
    oracle = Enumeration(dummies, y, None, fit_intercept, spans)
    oracle.of_size = cache(oracle.of_size)
    options = {"categorical": [1, 4, 7], "fit_intercept": fit_intercept}
    found = fr.best_subset(X, y, n_best=3, **options)
    assert_best_of_each_size(found, oracle, range(11), 3)
    for criterion, max_size in [(None, None), ("aic", None), ("cp", None), ("adjr2", 3)]:
        found = fr.best_subset(X, y, criterion=criterion, max_size=max_size, **options)
        name = criterion or ("bic" if len(y) >= 3 * dummies.shape[1] else "ebic")
        value = oracle.criterion(name, found.best.rss, found.best.rank)
        assert value == pytest.approx(oracle.by_criterion(name, max_size)[0][0])


def test_polynomial_columns_whose_cross_products_are_singular_in_double():
    x = np.linspace(1, 2, 60)
    X = x[:, None] ** np.arange(1, 10)
    y = np.sin(9 * x) + 0.01 * np.random.default_rng(0).standard_normal(60)
    found, oracle = fr.best_subset(X, y), Enumeration(X, y)
    assert found.subsets == {size: oracle.of_size(size)[0][2] for size in range(10)}


@pytest.mark.parametrize("kind", ["constant but for rounding", "coarse"])
def test_a_column_of_rounding_error_hides_no_subset(kind):
    for seed in range(12):
        X, y = subset_problem("correlated", 9, seed)
        shares = np.random.default_rng(seed).dirichlet(np.ones(5), len(y))
        extra = X[:, 0] + X[:, 1] + 1e15 if kind == "coarse" else shares.sum(axis=1)
        found, oracle = fr.best_subset(np.c_[X, extra], y, n_best=2), Enumeration(X, y)
        for size in range(1, 9):
            for subset, (rss, _, _) in zip(found.ranked[size], oracle.of_size(size), strict=False):
                assert subset.rss <= rss * (1 + 1e-9)


def test_an_exact_fit_chooses_the_true_columns():
    X = np.random.default_rng(0).standard_normal((80, 45))
    y = 5 + X[:, [3, 17, 40]] @ [1, -2, 1e-6]
    for criterion in [None, *CRITERIA]:
        found = fr.best_subset(X, y, criterion=criterion)
        assert (found.chosen.columns, found.optimal) == ((3, 17, 40), True)


@pytest.mark.parametrize("seed", range(12))
def test_few_rows_with_columns_that_are_nearly_aliases(seed):
    """The aliases of an ill-conditioned basis must not hide the small pivots of other subsets."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((8, 10)) + 1e3 * rng.standard_normal((8, 2)) @ rng.random((2, 10))
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    y = X[:, :5] @ rng.standard_normal(5) + rng.standard_normal(8)
    found, oracle = fr.best_subset(X, y, max_size=5), Enumeration(X, y)
    expected = [oracle.of_size(size)[0][0] for size in range(6)]
    assert_allclose(list(found.rss.values()), expected, rtol=1e-4)
