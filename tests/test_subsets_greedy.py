import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from subset_oracles import KINDS, Enumeration, subset_problem, with_categories

import fastreg as fr
from fastreg.selection import subset_runs


def assert_same_path(found, oracle, path):
    assert list(found.subsets) == sorted(path)
    expected = [oracle.fit(path[size])[0] for size in sorted(path)]
    assert_allclose(list(found.rss.values()), expected, rtol=1e-7, atol=1e-22 * oracle.total)


@pytest.mark.parametrize("kind", KINDS)
def test_forward_equals_refits(kind):
    X, y = subset_problem(kind, 12, seed=1)
    oracle = Enumeration(X, y)
    found = fr.best_subset(X, y, method="forward", force=[7], max_size=12)
    assert_same_path(found, oracle, oracle.forward(12, [7]))
    assert (found.optimal, found.gap) == (False, None)


@pytest.mark.parametrize("kind", ["independent", "correlated", "chain", "duplicate", "constant"])
def test_backward_equals_refits(kind):
    X, y = subset_problem(kind, 12, seed=2)
    oracle = Enumeration(X, y)
    assert_same_path(fr.best_subset(X, y, method="backward"), oracle, oracle.backward())


@pytest.mark.parametrize("nested", [False, True])
def test_greedy_moves_whole_categories(nested):
    X, y, dummies, spans = with_categories(5, nested=nested)
    oracle = Enumeration(dummies, y, spans=spans)
    for method, path in [("forward", oracle.forward(10)), ("backward", oracle.backward())]:
        assert_same_path(fr.best_subset(X, y, method=method, categorical=[1, 4, 7]), oracle, path)


def test_a_criterion_charges_a_category_for_its_levels():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(120) % 40, rng.standard_normal(120)])
    y = 0.4 * X[:, 1] + rng.standard_normal(120)
    options = {"method": "forward", "categorical": [0]}
    assert fr.best_subset(X, y, **options).subsets[1] == (0,)
    assert fr.best_subset(X, y, criterion="bic", **options).chosen.columns == (1,)


@pytest.mark.parametrize("kind", [*KINDS, "categories", "nested"])
def test_no_single_move_improves_on_stepwise(kind):
    if kind in KINDS:
        X, y = subset_problem(kind, 10, seed=3)
        oracle, categorical = Enumeration(X, y), None
    else:
        X, y, dummies, spans = with_categories(3, nested=kind == "nested")
        oracle, categorical = Enumeration(dummies, y, spans=spans), [1, 4, 7]
    found = fr.best_subset(X, y, method="stepwise", max_size=10, categorical=categorical)
    for subset in map(set, found.subsets.values()):
        toggles = [subset ^ {j} for j in range(10)]
        swaps = [subset ^ {i, j} for i in subset for j in set(range(10)) - subset]
        for other in toggles + swaps:
            assert oracle.fit(other)[0] >= found.rss[len(other)] * (1 - 1e-7) - 1e-20


def smooth_spectra(seed):
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, 90)
    X = rng.random((300, 12)) @ np.exp(-(((grid - rng.random((12, 1))) / 0.1) ** 2))
    return X, X[:, 45] + X[:, -3] + 0.05 * rng.standard_normal(300)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["backward", "stepwise"])
def test_smooth_spectra_of_low_rank_are_not_fitted_exactly(method, seed):
    X, y = smooth_spectra(seed)
    found = fr.best_subset(X, y, method=method)
    least = Enumeration(X, y).fit(range(90))[0]
    assert_allclose([found.rss[size] for size in range(12, 91)], least, rtol=1e-3)
    assert found.size <= 12


@pytest.mark.parametrize("seed", [1, 3, 7])
@pytest.mark.parametrize("criterion", [None, "bic"])
def test_stepwise_ends_among_columns_that_are_barely_aliases(criterion, seed):
    X, y = smooth_spectra(seed)
    found = fr.best_subset(X.round(12), y, method="stepwise", criterion=criterion)
    assert found.size <= 12
    assert found.chosen.rss == pytest.approx(Enumeration(X, y).fit(found.chosen.columns)[0])


def test_runners_up_are_the_other_moves():
    X, y = subset_problem("correlated", 8, seed=4)
    oracle, found = Enumeration(X, y), fr.best_subset(X, y, method="forward", n_best=3)
    for size in range(1, 9):
        expected = oracle.of_size(size, force=found.subsets[size - 1])[:3]
        assert [subset.columns for subset in found.ranked[size]] == [s for _, _, s in expected]


def wide_problem(kind, n=70, p=400):
    rng = np.random.default_rng(7)
    X = rng.standard_normal((n, p))
    if kind == "chain":
        X = X.cumsum(axis=1)
    elif kind == "offset":
        X = X * 10.0 ** rng.integers(-3, 4, p) + 1e4
    elif kind == "copies":
        X[:, 100:] = np.tile(X[:, :2], 150)
        X[:, 5] = 3
    elif kind == "near copies":
        X[:, 200:] = X[:, :200] + 1e-7 * X[:, 200:]
    elif kind == "low rank":
        X = X[:, :9] @ rng.standard_normal((9, p))
    signal = (X[:, :5] - X[:, :5].mean(axis=0)) / X[:, :5].std(axis=0) @ [5, 4, -3, 2, 1e-5]
    return X, signal + rng.standard_normal(n) * {"exact": 0, "tight": 1e-9}.get(kind, 1)


def assert_same_without_rows(monkeypatch, X, y, weights=None, **options):
    """The route over rows finds what the route over cross-products does."""
    found = fr.best_subset(X, y, weights, method="forward", **options)
    monkeypatch.setattr(subset_runs, "FEW_FEATURES", 10**6)
    expected = fr.best_subset(X, y, weights, method="forward", **options)
    assert len(found.shortlist.columns) < len(expected.shortlist.columns)
    assert found.chosen.columns == expected.chosen.columns
    for size, subsets in expected.ranked.items():
        assert [s.columns for s in found.ranked[size]] == [s.columns for s in subsets]
    assert_allclose(list(found.scores().values()), list(expected.scores().values()), rtol=1e-6)
    assert_allclose(found.best.stderr, expected.best.stderr, rtol=1e-6, atol=1e-14)
    assert found.best.n_dropped == expected.best.n_dropped


def test_wide_forward_equals_refits():
    X, y = wide_problem("chain", 30, 300)
    found = fr.best_subset(X, y, method="forward", max_size=5)
    assert found.subsets == Enumeration(X, y).forward(5)


def test_a_short_search_among_many_columns_reads_the_rows_though_they_are_more(monkeypatch):
    assert_same_without_rows(monkeypatch, *wide_problem("chain", 330, 300), max_size=6)


def test_cp_fits_every_column_when_asked_if_their_sums_were_kept():
    X, y = wide_problem("plain", 330, 300)
    found = fr.best_subset(fr.Moments.from_data(X, y), method="forward", max_size=2)
    variance = np.linalg.lstsq(np.c_[np.ones(330), X], y)[1][0] / (330 - 301)
    assert found.scores("cp")[2] == pytest.approx(found.rss[2] / variance - 330 + 2 * 3)
    for options in ({"max_size": 2, "criterion": "cp"}, {"max_size": 75}):
        scores = fr.best_subset(X, y, method="forward", **options).scores("cp")
        assert scores[2] == pytest.approx(found.scores("cp")[2])


@pytest.mark.parametrize("cost", [0, 1e9], ids=["rows", "sums"])
@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"n_best": 2}, {"categorical": [9]}], ids=str)
def test_what_a_short_search_keeps_does_not_depend_on_its_route(cost, options, monkeypatch):
    X, y = wide_problem("plain", 330, 300)
    X[:, 9] = np.digitize(y, [-4, 4])
    monkeypatch.setattr(subset_runs, "PASS_COST", cost)
    found = fr.best_subset(X, y, method="forward", max_size=4, **options)
    used = {j for subsets in found.ranked.values() for each in subsets for j in each.columns}
    assert set(found.shortlist.columns) == used
    assert np.sum((found.model(4).predict(X) - y) ** 2) == pytest.approx(found.rss[4])
    with pytest.raises(ValueError, match="was not fitted"):
        found.scores("cp")


def test_wide_forward_tells_apart_columns_that_all_nearly_fit(monkeypatch):
    X = wide_problem("plain")[0]
    X = 1e3 + X[:, :1] + X / 100
    assert_same_without_rows(monkeypatch, X, X[:, :8].sum(axis=1), max_size=5, fit_intercept=False)


@pytest.mark.parametrize(
    "kind", ["plain", "chain", "offset", "copies", "near copies", "low rank", "exact", "tight"]
)
def test_wide_forward_on_hard_columns(kind, monkeypatch):
    assert_same_without_rows(
        monkeypatch, *wide_problem(kind), max_size=12 if kind == "tight" else 35
    )


@pytest.mark.parametrize(
    "options",
    [
        {"force": [9, 300], "exclude": [0, 17]},
        {"fit_intercept": False, "criterion": "bic"},
        {"n_best": 3},
        {"cv": 3},
        {"categorical": [20, 21], "criterion": "aic"},
        {"categorical": [20, 21], "cv": 3, "force": [3, 20, 21]},
        {"missing": "drop", "cv": 3},
    ],
    ids=str,
)
def test_wide_forward_takes_every_option(options, monkeypatch):
    X, y = wide_problem("plain")
    X[:, 20], X[:, 21] = np.arange(70) % 4, np.arange(70) // 24
    y = y + 2 * (X[:, 20] == 1)
    if "missing" in options:
        X[3, 399] = y[8] = np.nan
    assert_same_without_rows(monkeypatch, X, y, np.arange(70) % 9, max_size=20, **options)


@pytest.mark.parametrize(
    "store", [np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_matrix]
)
def test_wide_forward_in_any_storage(store):
    X, y = wide_problem("plain")
    X = np.float64(np.float32(X * (np.abs(X) > 1)))
    expected = fr.best_subset(X, y, method="forward")
    found = fr.best_subset(store(X), y, method="forward")
    assert found.subsets == expected.subsets
    assert_allclose(found.predict(store(X)), expected.predict(X), atol=1e-9)


def test_wide_default_stops_at_the_true_columns_without_copying_x():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 17_000), np.float32)
    y = X[:, [5, 900, 16_999]] @ [1, -1, 1] + rng.standard_normal(300)
    tracemalloc.start()
    found = fr.best_subset(X, y, method="forward")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.chosen.columns, found.criterion) == ((5, 900, 16_999), "ebic")
    assert peak < X.nbytes
