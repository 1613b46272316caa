"""The solver reaches the optimum, by every route and on hard data."""

import _thread
import itertools
import threading
import tracemalloc

import mpmath
import numpy as np
import pytest
from lasso_oracle import (
    agree,
    correlated,
    data_by_route,  # noqa: F401
    dense,
    duality_gaps,
    path_violation,
    scattered,
    screen_however_small,
    violation,
)
from numpy.testing import assert_allclose, assert_array_equal
from reference_data import real
from scipy import optimize, sparse
from sklearn import linear_model

import fastreg as fr
from fastreg.data.threads import using_threads
from fastreg.linear.lasso import Wide, check_penalty
from fastreg.linear.problem import Problem


def by_enumeration(X, y, alpha):
    """The coefficients of the one sign pattern that meets the optimality conditions."""
    with mpmath.workdps(60):
        n, p = X.shape
        A, b = mpmath.matrix(X.tolist()), mpmath.matrix(y.tolist())
        A -= mpmath.ones(n, 1) * (mpmath.ones(1, n) * A) / n
        gram, cross, found = A.T * A / n, A.T * b / n, []
        for signs in itertools.product((-1, 0, 1), repeat=p):
            system, right = gram.copy(), cross - alpha * mpmath.matrix(signs)
            for j in set(range(p)) - set(np.flatnonzero(signs)):
                system[j, :], right[j] = mpmath.eye(p)[j, :], 0
            coef = mpmath.lu_solve(system, right)
            slopes = cross - gram * coef
            if all(coef[j] * s > 0 if s else abs(slopes[j]) <= alpha for j, s in enumerate(signs)):
                found.append([float(coef[j]) * abs(s) for j, s in enumerate(signs)])
    (only,) = found
    return np.array(only)


def awkward_problem(seed):
    random = np.random.default_rng(seed)
    n, p = random.choice([2, 3, 8, 30, 70]), random.choice([1, 3, 10, 40, 270, 300])
    X = random.standard_normal((n, p))
    X = [
        X,
        random.standard_normal((n, 1)) + X * 10 ** random.uniform(-3, -1),
        X[:, random.integers(0, 1 + p // 3, p)] * random.choice([-1, 1], p),
        (random.uniform(0, 1.5) < X) * 1.0,
        random.standard_normal((n, 4)) @ random.standard_normal((4, p)),
        X * 10 ** random.uniform(-4, 4, p),
        X * (random.random((n, p)) < 0.1),
        X + 10 ** random.uniform(0, 4),
    ][seed % 8]
    y = X[:, :5] @ random.standard_normal(min(p, 5))
    y += random.choice([0, 0.01, 1]) * random.standard_normal(n)
    options = {
        "l1_ratio": random.choice([0, 0.01, 0.5, 0.99]),
        "sample_weight": np.r_[1.0, random.integers(0, 4, n - 1)],
        "fit_intercept": False,
        "standardize": True,
        "penalty_factor": random.choice([0, 0.5, 1, 3], p, p=[0.04, 0.32, 0.32, 0.32]),
        "positive": True,
        "bounds": (random.choice([-np.inf, -0.1, 0, 0.01], p), random.choice([np.inf, 0.01], p)),
    }
    store = random.choice([np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
    return store(X), y, {name: value for name, value in options.items() if random.random() < 0.25}


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(160))
def test_optimality_conditions_hold_for_any_data_and_options(seed, monkeypatch):
    if seed < 112:
        screen_however_small(monkeypatch)
    X, y, options = awkward_problem(seed)
    path = fr.lasso_path(X, y, 8, eps=[None, 1e-6][seed % 3 == 0], **options)
    assert path.gaps.max() <= 1e-9
    assert path_violation(X, y, path, **options) < 2e-8
    for alpha in (path.alphas[4], 0):
        fit = fr.lasso(X, y, alpha, **options)
        assert violation(X, y, alpha, fit.coef, fit.intercept, **options) < 2e-8


def test_default_path_is_exact_and_starts_where_the_first_column_enters(data):
    X, y = data
    path = fr.lasso_path(X, y)
    n, p = X.shape
    assert path.coefs.shape == (100, p)
    assert_allclose(path.alphas[0], np.abs(X.T @ (y - y.mean())).max() / n)
    assert_allclose(path.alphas[-1] / path.alphas[0], 1e-2 if n < p else 1e-3)
    assert path.df[0] == 0 < path.df[1]
    assert duality_gaps(X, y, path.alphas, path.coefs).max() <= 1e-9
    agree(path.predict(X), X @ path.coefs.T + path.intercepts)
    for index in (10, 90):
        agree(fr.lasso(X, y, path.alphas[index]).coef, path[index].coef)


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_large_sparse_support_is_solved_by_descent_on_any_threads(l1_ratio):
    X, y = scattered(1000, 3000, 0.007)
    path = fr.lasso_path(X, y, 40, l1_ratio=l1_ratio)
    assert path.df[-1] > 700
    assert path_violation(X, y, path, l1_ratio=l1_ratio) < 2e-8
    if l1_ratio == 1:
        assert_allclose(path.gaps, duality_gaps(X, y, path.alphas, path.coefs), atol=1e-11)
    with using_threads(1):
        assert_array_equal(fr.lasso_path(X, y, 40, l1_ratio=l1_ratio).coefs, path.coefs)


@pytest.mark.kernels
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_descent_for_several_alphas_at_once_reaches_each_optimum(fit_intercept, monkeypatch):
    screen_however_small(monkeypatch)
    monkeypatch.setattr("fastreg.linear.lasso.working_set.MANY_STEPS", 0)
    (X, y), random = scattered(120, 400, 0.05), np.random.default_rng(0)
    X = sparse.hstack([abs(X), 9 + random.random((120, 1)), np.ones((120, 1))], format="csc")
    options = {
        "l1_ratio": 0.3,
        "fit_intercept": fit_intercept,
        "sample_weight": random.integers(0, 4, 120).astype(float),
        "penalty_factor": random.choice([0.5, 1, 5], 402),
        "bounds": (random.choice([-np.inf, 0, 0.01], 402), random.choice([np.inf, 0.05], 402)),
    }
    path = fr.lasso_path(X, y, 45, **options)
    assert path_violation(X, y, path, **options) < 2e-9

    # The solver would mend a wrong start, so check one without it.
    problem = Problem(X, y, options["sample_weight"], fit_intercept, None, "error", "average")
    given = {name: options[name] for name in ("l1_ratio", "penalty_factor", "bounds")}
    tracer = Wide(problem.data, fit_intercept).tracer(check_penalty(problem.schema, **given))
    tracer.start_from(np.ones(402))
    l1, l2 = path.alphas[20:25] * [[tracer.l1_scale], [tracer.l2_scale]]
    starts, _ = tracer.columns.descend(tracer.terms, tracer.coef, l1, l2, 1e-12, 10_000)
    varies = tracer.columns.norms > 0
    agree(starts[:, varies], path.coefs[20:25, tracer.pool.held[varies]])


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(24))
def test_a_factor_kept_along_a_fine_grid_solves_each_ridge_penalty(seed):
    random = np.random.default_rng(seed)
    n, p = [(300, 130), (110, 140), (90, 400)][seed % 3]
    X, y = correlated(n, p, random.choice([0, 0.95]), seed, n_true=p)
    X *= 10 ** random.uniform(-1, 1, p) * random.choice([0.01, 1])
    X[:, 1] = X[:, 0]
    options = {
        "l1_ratio": random.choice([0, 0.1, 0.9, 1 - 1e-9]),
        "penalty_factor": random.choice([0, 1, 5], p, p=[0.04, 0.48, 0.48]),
        "bounds": (-np.inf, random.choice([np.inf, 0.3], p)),
    }
    path = fr.lasso_path(X, y, 40, **options)
    assert path.gaps.max() <= 1e-9
    assert path_violation(X, y, path, **options) < 2e-9


def test_diabetes_order_of_entry():
    """Efron, Hastie, Johnstone and Tibshirani (2004)."""
    path = fr.lasso_path(real("diabetes"), "y", 2000, eps=1e-4, standardize=True)
    changes = np.diff((path.coefs != 0) * 1, axis=0)
    moves = [f"{changes[t, j]:+}"[0] + path.names[j] for t, j in np.argwhere(changes)]
    assert " ".join(moves) == "+bmi +s5 +bp +s3 +sex +s6 +s1 +s4 +s2 +age -s3 +s3"


@pytest.mark.parametrize("screened", [False, True])
def test_gasoline_matches_the_exact_homotopy(screened, monkeypatch):
    if screened:
        screen_however_small(monkeypatch)
    frame = real("gasoline")
    X, y = frame.drop(columns="octane").to_numpy(), frame["octane"].to_numpy()
    path = fr.lasso_path(X, y, eps=1e-4)
    assert duality_gaps(X, y, path.alphas, path.coefs).max() <= 1e-9
    knots, _, coefs = linear_model.lars_path(
        X - X.mean(axis=0), 1e3 * (y - y.mean()), method="lasso", alpha_min=900 * path.alphas[-1]
    )
    expected = [np.interp(-1e3 * path.alphas, -knots, coef) for coef in coefs]
    agree(path.coefs, np.transpose(expected) / 1e3, 1e-6)


@pytest.mark.parametrize("padding", [0, 300])
@pytest.mark.parametrize("alpha", [1e-4, 1e-2])
def test_nearly_equal_columns_get_the_right_support(alpha, padding):
    random = np.random.default_rng(0)
    X = random.standard_normal((100, 1)) + 0.02 * random.standard_normal((100, 4))
    y = X @ [3, -2, 0, 1] + 0.01 * random.standard_normal(100)
    coef = fr.lasso(np.c_[X, np.zeros((100, padding))], y, alpha).coef[:4]
    assert_allclose(coef, by_enumeration(X, y, alpha), rtol=1e-9)


@pytest.mark.kernels
@pytest.mark.parametrize("padding", [0, 300])
@pytest.mark.parametrize(("degree", "alpha"), [(3, 1e-8), (4, 1e-8), (4, 1e-11), (4, 1e-3)])
def test_polynomial_in_years(degree, alpha, padding, monkeypatch):
    if degree == 4:
        screen_however_small(monkeypatch)
    years = np.arange(1990.0, 2025)
    X, y = years[:, None] ** np.arange(1, degree + 1), np.sin((years - 2000) / 7)
    fit = fr.lasso(np.c_[X, np.zeros((35, padding))], y, alpha)
    assert_allclose(fit.coef[:degree], by_enumeration(X, y, alpha), rtol=1e-5)


@pytest.mark.parametrize("padding", [70, 520])
def test_collinear_columns_among_many_are_summed_again_precisely(padding):
    random = np.random.default_rng(0)
    years = random.integers(1990, 2025, 700).astype(float)
    X, y = years[:, None] ** np.arange(1, 5), np.sin((years - 2000) / 7)
    path = fr.lasso_path(np.c_[X, np.zeros((700, padding))], y, [1e-10])
    assert_allclose(path.coefs[0, :4], by_enumeration(X, y, 1e-10), rtol=1e-5)


def test_threads_do_not_matter_and_x_is_not_copied():
    X, y = correlated(200, 20_000)
    X.flags.writeable = False
    paths = []
    try:
        for count in (1, 3):
            fr.set_num_threads(count)
            tracemalloc.start()
            paths.append(fr.lasso_path(X, y, 10))
            assert tracemalloc.get_traced_memory()[1] < X.nbytes / 3
            tracemalloc.stop()
    finally:
        tracemalloc.stop()
        fr.set_num_threads(None)
    assert_array_equal(paths[0].coefs, paths[1].coefs)
    assert duality_gaps(X, y, paths[0].alphas, paths[0].coefs).max() <= 1e-9


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_many_tall_columns_with_weights_and_two_targets(fit_intercept):
    X, y = correlated(900, 520)
    Y, options = (
        np.c_[y, y[::-1]] + 5,
        {"sample_weight": np.arange(900) % 4.0, "fit_intercept": fit_intercept},
    )
    fit = fr.lasso(X + 1, Y, 0.05, **options)
    for t in range(2):
        assert violation(X + 1, Y[:, t], 0.05, fit.coef[t], fit.intercept[t], **options) < 1e-9


@pytest.mark.parametrize("kind", ["correlated", "unrelated", "sparse"])
@pytest.mark.parametrize("n_rows", [300, 800, 2500])
@pytest.mark.parametrize("share", [0.3, 0.02, 1e-4])
def test_one_alpha_on_a_tall_x_is_right_however_many_columns_it_needs(
    kind, n_rows, share, monkeypatch
):
    screen_however_small(monkeypatch)
    for name in ("MANY_DENSE", "MANY_SPARSE"):
        monkeypatch.setattr(f"fastreg.linear.lasso.working_set.{name}", 270)
    X, y = correlated(n_rows, 270, 0.8 * (kind == "correlated"))
    if kind == "sparse":
        X, y = scattered(n_rows, 270, 0.02)
    alpha = share * np.abs(X.T @ (y - y.mean())).max() / n_rows
    fit = fr.lasso(X, y, alpha)
    assert violation(X, y, alpha, fit.coef, fit.intercept) < 2e-9


def test_ctrl_c_stops_a_long_fit():
    X, y = scattered(6000, 20_000, 0.002)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            fr.lasso(X, y, 1e-9)
    finally:
        timer.cancel()


def test_constant_columns_and_targets(data):
    X, y = dense(data[0]).copy(), data[1]
    X[:, 2] = 0.1
    weights = np.random.default_rng(0).random(len(y))
    for stored in (X, sparse.csr_array(X)):
        fit = fr.lasso(
            stored, y, 0.1, sample_weight=weights, penalty_factor={2: 0}, standardize=True
        )
        assert fit.coef[2] == 0
        flat = fr.lasso_path(stored, np.full(len(y), 0.3), 3, sample_weight=weights)
        assert not flat.coefs.any()
        assert_allclose(flat.intercepts, 0.3)


def test_duplicate_columns_share_one_coefficient(data):
    X, y = dense(data[0]), data[1]
    p = X.shape[1]
    twice = fr.lasso(np.c_[X, X[:, :10]], y, 0.03).coef
    merged = twice[:p] + np.r_[twice[p:], np.zeros(p - 10)]
    agree(merged, fr.lasso(X, y, 0.03).coef)
    assert_allclose(np.abs(twice).sum(), np.abs(merged).sum())


def test_tied_columns_enter_together():
    X = np.array(list(itertools.product([-1, 1], repeat=4)))
    path = fr.lasso_path(X, X.sum(axis=1), 5)
    assert_allclose(path.coefs, np.outer(1 - path.alphas, np.ones(4)), atol=1e-14)


def test_support_fills_the_rows_and_tends_to_basis_pursuit():
    X, y = correlated(25, 300)
    fit = fr.lasso(X, y, 1e-8, fit_intercept=False)
    assert np.count_nonzero(fit.coef) == 25
    parts = optimize.linprog(np.ones(600), A_eq=np.c_[X, -X], b_eq=y).x
    agree(fit.coef, parts[:300] - parts[300:], 1e-5)


def test_limits_are_ridge_and_least_squares():
    X, y = correlated(50, 8)
    centred = X - X.mean(axis=0)
    agree(fr.lasso(X, y, 0).coef, np.linalg.lstsq(centred, y)[0], 1e-12)
    ridge = np.linalg.solve(centred.T @ centred + 50 * 0.3 * np.eye(8), centred.T @ y)
    agree(fr.lasso(X, y, 0.3, l1_ratio=0).coef, ridge, 1e-12)


def test_stopping_short_warns_and_reports_the_true_gap():
    X, y = correlated(60, 30, 0.95)
    with pytest.warns(fr.ConvergenceWarning, match="duality gap of up to"):
        fit = fr.lasso(X, y, 1e-2, max_iter=2)
    assert_allclose(fit.gap, duality_gaps(X, y, [1e-2], fit.coef[None]), rtol=1e-6)
