import re
import warnings
from functools import partial

import numpy as np
import pytest
from convex_data import parameters, problem, sampling  # noqa: F401
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model

import fastreg as fr


def awkward(seed):
    """Small problems with ties, gross outliers, exact fits and more columns than rows."""
    random = np.random.default_rng(seed)
    n, p = random.choice([6, 15, 40, 200]), random.choice([1, 3, 8, 20])
    X = random.standard_normal((n, p))
    if seed % 3 == 0:
        X = np.round(X)
    y = X @ random.standard_normal(p)
    noise = random.standard_cauchy(n)
    y = [
        y + noise,
        np.round(y + noise),
        y + noise * (random.random(n) < 0.3),
        np.maximum(noise - 1, 0),
    ][seed % 4]
    weights = random.integers(0, 4, n) + (np.arange(n) < 2) if seed % 5 < 2 else np.ones(n)
    return X, y, weights, {"fit_intercept": bool(seed % 7)}, random


def huber_objective(X, y, weights, epsilon, alpha, intercept, coef, scale):
    sizes = np.abs(y - intercept - X @ coef)
    inner = np.minimum(sizes, epsilon * scale)
    losses = (inner**2 / scale if scale else 0) + 2 * epsilon * (sizes - inner)
    return weights @ (scale + losses) + alpha * coef @ coef


@pytest.mark.parametrize("seed", range(60))
def test_huber_is_no_worse_than_scikit_learn(seed):
    X, y, weights, options, random = awkward(seed)
    epsilon, alpha = random.choice([1, 1.35, 1.35, 3]), random.choice([0, 1e-4, 2])
    fit = fr.huber(X, y, epsilon, alpha=alpha, sample_weight=weights, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rival = linear_model.HuberRegressor(epsilon=epsilon, alpha=alpha, **options)
        rival.fit(X, y, weights)
    data = X, y, weights, epsilon, alpha
    ours = huber_objective(*data, fit.intercept, fit.coef, fit.scale)
    theirs = huber_objective(*data, rival.intercept_, rival.coef_, rival.scale_)
    assert ours <= theirs + 1e-9 * (weights @ np.abs(y))
    assert fit.objective == pytest.approx(ours, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("shape", [(300, 4), (8000, 5), (4000, 1001)])
@pytest.mark.usefixtures("sampling")
@pytest.mark.parametrize("outlier", [0, 1e12])
def test_huber_meets_its_optimality_conditions(shape, outlier):
    X, y = problem("heavy tails", *shape)
    y[::50] += outlier
    is_wide = shape[1] > 1000
    X = sparse.csr_array(X * (np.abs(X) > 2.5)) if is_wide else X
    fit = fr.huber(X, y, alpha=3)
    scores = (y - fit.predict(X)) / fit.scale
    clipped, tolerance = np.clip(scores, -1.35, 1.35), len(y) * (1e-6 if is_wide else 1e-8)
    assert_allclose(np.r_[clipped.sum(), clipped @ X - 3 * fit.coef], 0, atol=tolerance)
    assert clipped @ clipped == pytest.approx(len(y), abs=tolerance)
    assert (fit.outliers == (scores != clipped)).all()


def pinball(X, y, weights, quantile, alpha, intercept, coef):
    residuals = y - intercept - X @ coef
    losses = np.maximum(quantile * residuals, (quantile - 1) * residuals)
    return np.average(losses, weights=weights) + alpha * np.abs(coef).sum()


@pytest.mark.parametrize("seed", range(100))
def test_quantile_equals_the_simplex_method(seed):
    X, y, weights, options, random = awkward(seed)
    quantile, alpha = random.choice([0.02, 0.25, 0.5, 0.5, 0.9]), random.choice([0, 0, 1e-3, 0.1])
    fit = fr.quantile(X, y, quantile, alpha=alpha, sample_weight=weights, **options)
    rival = linear_model.QuantileRegressor(quantile=quantile, alpha=alpha, **options)
    rival.fit(X, y, weights)
    data = X, y, weights, quantile, alpha
    ours = pinball(*data, fit.intercept, fit.coef)
    assert ours <= pinball(*data, rival.intercept_, rival.coef_) * (1 + 1e-12) + 1e-12
    assert (fit.objective, fit.gap) == (pytest.approx(ours, abs=1e-12), 0)
    used = np.column_stack([np.full(len(y), options["fit_intercept"]), X])[weights > 0]
    if alpha:
        used = used[:, np.r_[True, fit.coef != 0]]
    on_plane = np.abs(y - fit.predict(X))[weights > 0] < 1e-10
    assert np.linalg.matrix_rank(np.r_[used[on_plane], 0 * used]) == np.linalg.matrix_rank(used)


@pytest.mark.parametrize("quantile", [0.01, 0.5, 0.8])
@pytest.mark.parametrize("kind", ["plain", "fanning", "rare", "outliers", "weighted", "penalised"])
def test_long_quantile_fits_meet_the_optimality_conditions(quantile, kind):
    X, y = problem("heavy tails", 30_000, 8)
    weights, alpha = np.ones(len(y)), 0.02 * (kind == "penalised") * min(quantile, 0.5)
    if kind == "fanning":
        y *= np.exp(X[:, 0])
    if kind == "rare":
        X[:, :3] = np.arange(len(y))[:, None] // 7 == [0, 100, 2000]
    if kind == "outliers":
        y[::60] = 1e12
    if kind == "weighted":
        weights = np.random.default_rng(0).lognormal(0, 2, len(y))
    fit = fr.quantile(X, y, quantile, alpha=alpha, sample_weight=weights)
    rows, residuals = np.column_stack([np.ones(len(y)), X]), y - fit.predict(X)
    free = np.r_[True, fit.coef != 0]
    basis = np.argsort(np.abs(residuals))[: free.sum()]
    assert_allclose(residuals[basis], 0, atol=1e-10)
    duals = weights * (quantile - (residuals < 0))
    duals[basis] = 0
    pulls = alpha * weights.sum() * np.r_[0, np.sign(fit.coef)]
    duals[basis] = np.linalg.solve(rows[basis][:, free].T, (pulls - duals @ rows)[free])
    assert (np.abs(duals / weights - quantile + 0.5) <= 0.5 + 1e-7).all()
    assert (np.abs(duals @ rows)[~free] <= alpha * weights.sum()).all()


@pytest.mark.parametrize("storage", ["dense", "sparse", "categories"])
@pytest.mark.parametrize(("alpha", "fit_intercept"), [(1e-6, True), (0.01, False), (9, True)])
def test_wide_l1_quantiles_equal_the_simplex_method(storage, alpha, fit_intercept):
    X, y = problem("heavy tails", 70, 150)
    X, weights = X * (np.abs(X) > 1), np.arange(70) % 4
    given, options = sparse.csr_array(X) if storage == "sparse" else X, {}
    if storage == "categories":
        given, options = np.c_[X, np.arange(70) % 5], {"categorical": [150]}
        X = np.c_[X, np.eye(5)[np.arange(70) % 5]]
    shared = {"quantile": 0.3, "alpha": alpha, "fit_intercept": fit_intercept}
    fit = fr.quantile(given, y, sample_weight=weights, **shared, **options)
    rival = linear_model.QuantileRegressor(**shared).fit(X, y, weights)
    least = pinball(X, y, weights, 0.3, alpha, rival.intercept_, rival.coef_)
    assert pinball(X, y, weights, 0.3, alpha, fit.intercept, fit.coef) == pytest.approx(least)
    assert (fit.gap, np.count_nonzero(fit.coef)) == (0, np.count_nonzero(rival.coef_))


@pytest.mark.parametrize("small", [None, 1e-16, 1e-8, 1e-3])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_huber_fits_repeated_rows_exactly_when_it_can(small, storage):
    """Whether the columns of mere rounding error are the user's, or those of the row space."""
    for seed in range(25):
        random = np.random.default_rng(seed)
        X, y = random.random((12, 12 if small else 40)), random.integers(0, 3, 12)
        repeats = random.integers(1, 5, 12)
        X, y = X.repeat(repeats, 0), y.repeat(repeats)
        if small:
            X = np.c_[X, small * random.random((len(y), 3)), X[:, 0] + X[:, 1]]
        assert_allclose(fr.huber(storage(X), y).predict(X), y, atol=1e-6)


def test_huber_with_few_spare_rows_is_least_absolute_deviations_in_few_steps():
    X, y = problem("heavy tails", 90, 75)
    fit, expected = fr.huber(X, y, alpha=0), linear_model.QuantileRegressor(alpha=0).fit(X, y)
    assert_allclose(fit.coef, expected.coef_, atol=1e-7)
    assert fit.n_iter < 10


@pytest.mark.parametrize("alpha", [1e-4, 0.01, 0.1, 1, 5])
@pytest.mark.parametrize("seed", range(3))
def test_penalised_huber_at_scale_zero_meets_its_optimality_conditions(alpha, seed):
    X, y = problem("heavy tails", 200, 110, seed)
    weights = np.arange(200) % 3
    fit = fr.huber(X, y, alpha=alpha, sample_weight=weights)
    rows, residuals = np.c_[np.ones(200), X] * weights[:, None], y - fit.predict(X)
    is_exact = (np.abs(residuals) < 1e-8) & (weights > 0)
    wanted = np.r_[0, alpha / 1.35 * fit.coef] - np.sign(residuals[~is_exact]) @ rows[~is_exact]
    slopes = np.linalg.lstsq(rows[is_exact].T, wanted)[0]
    assert_allclose(slopes @ rows[is_exact], wanted, atol=1e-6)
    assert np.abs(slopes).max() <= 1 + 1e-6
    assert (fit.outliers == (~is_exact & (weights > 0))).all()


@pytest.mark.parametrize("quantile", [0.3, 0.5, 0.9])
def test_quantiles_of_groups_with_many_ties(quantile):
    random = np.random.default_rng(0)
    groups = random.integers(12, size=20_001)
    y = random.poisson(0.3 * groups).astype(float)
    fit = fr.quantile(groups, y, quantile, categorical=[0])
    expected = [np.quantile(y[groups == g], quantile, method="inverted_cdf") for g in range(12)]
    assert_allclose(fit.predict(np.arange(12)), expected, atol=1e-12)
    assert fit.gap == 0


def test_a_tie_between_vertices_is_settled_whatever_the_order():
    y, random = np.arange(10.0), np.random.default_rng(0)
    medians = {fr.quantile(np.ones(10), random.permutation(y)).intercept for _ in range(10)}
    assert medians in ({4}, {5})


@pytest.mark.parametrize("model", [fr.huber, fr.quantile])
@pytest.mark.parametrize("slopes", [[0, 0], [2, -1]])
def test_exact_fits_survive_a_few_wild_rows(model, slopes):
    X, _ = problem(n=100, p=2)
    y = 3 + X @ slopes
    for n_wild in (0, 10):
        y[:n_wild] += 50
        assert_allclose(parameters(model(X, y, alpha=0)), [3, *slopes], atol=1e-9)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (fr.huber, {"epsilon": 0.5}, "epsilon must be"),
        (fr.quantile, {"quantile": 1}, "quantile must lie"),
        (fr.quantile, {"quantile": [0.1, 0.9]}, "quantile must be a number"),
    ],
)
def test_bad_arguments(model, options, message):
    with pytest.raises(ValueError, match=message):
        model(*problem(), **options)


@pytest.mark.parametrize("model", [partial(fr.huber, alpha=0), fr.quantile])
@pytest.mark.parametrize("far", [1e9, 9.97e36])
@pytest.mark.parametrize("n", [201, 8000])
@pytest.mark.usefixtures("sampling")
def test_one_far_row_is_fitted_exactly(model, far, n):
    X, y = problem(n=n, p=2)
    expected = model(np.delete(X[:, 1], 77), np.delete(y, 77))
    X[77, 0] = far
    fit = model(X, y)
    assert_allclose(parameters(fit), np.insert(parameters(expected), 1, 0), atol=0.1 / n**0.5)
    assert fit.predict(X)[77] == pytest.approx(y[77], abs=1e-3)


@pytest.mark.parametrize("fill", [1e25, 9.97e36])
def test_huber_ignores_the_size_of_a_fill_value(fill):
    random = np.random.default_rng(0)
    X = random.standard_normal((200, 2))
    y = X @ [1, 2] + random.standard_normal(200)
    y[0] = 100
    expected = linear_model.HuberRegressor(tol=1e-10).fit(X, y).coef_
    y[0] = fill
    assert_allclose(fr.huber(X, y).coef, expected, rtol=1e-3)
    assert_allclose(fr.huber(fr.scan(X, target=y)).coef, expected, rtol=1e-3)


def test_summaries_state_the_fit():
    X, y = problem()
    fit = fr.huber(X, y)
    assert re.search(rf"Downweighted rows\W+{fit.outliers.sum()}\b", str(fit.summary()))
    assert re.search(r"Quantile\W+0\.25", str(fr.quantile(X, y, 0.25).summary()))


def uneven(kind, n, p, seed):
    """Rows of very different weight or size."""
    X, y = problem(n=n, p=p, seed=seed)
    if kind == "sentinel":
        X[seed] = 99999
    return X, y, np.exp(5 * (kind == "weights") * np.random.default_rng(seed).standard_normal(n))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["weights", "sentinel"])
@pytest.mark.parametrize(("n", "p", "alpha"), [(400, 70, 0), (40, 50, 1e-3), (50, 150, 1e-3)])
def test_quantiles_of_uneven_rows_equal_the_simplex_method(kind, n, p, alpha, seed):
    X, y, weights = uneven(kind, n, p, seed)
    fit = fr.quantile(X, y, 0.9, alpha=alpha, sample_weight=weights)
    rival = linear_model.QuantileRegressor(quantile=0.9, alpha=alpha).fit(X, y, weights)
    data = X, y, weights, 0.9, alpha
    least = pinball(*data, rival.intercept_, rival.coef_)
    assert pinball(*data, fit.intercept, fit.coef) <= least * (1 + 1e-7)
    assert fit.gap == 0
    assert fit.n_iter < 100


@pytest.mark.parametrize("seed", range(3))
def test_huber_is_least_absolute_deviations_when_a_few_rows_hold_the_weight(seed):
    X, y, weights = uneven("weights", 300, 30, seed)
    fit = fr.huber(X, y, alpha=0, sample_weight=weights)
    rival = linear_model.QuantileRegressor(alpha=0).fit(X, y, weights)
    assert_allclose(parameters(fit), np.r_[rival.intercept_, rival.coef_], atol=1e-6)
    assert fit.n_iter < 10
