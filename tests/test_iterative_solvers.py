import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, sparse

import fastreg as fr
from fastreg.data.design import Design
from fastreg.data.source import training_source
from fastreg.data.threads import using_threads
from fastreg.linear import iterative, krylov, ridge

each_solver = pytest.mark.parametrize("solver", ["cg", "lsmr", "lbfgs", "bfgs", "gd", "newton"])


def data(n=203, p=11):
    random = np.random.default_rng(0)
    X = random.standard_normal((n, p)).astype(np.float32).astype(float)
    return X, X @ random.uniform(1, 2, p) + random.standard_normal(n), random.integers(0, 4, n)


def expected_coef(X, y, weights, alpha):
    roots = np.sqrt(weights)
    A = (X - np.average(X, 0, weights)) * roots[:, None]
    norms = np.linalg.norm(A, axis=0)
    stacked = np.r_[A, np.sqrt(alpha) * np.eye(X.shape[1])] / norms
    return np.linalg.lstsq(stacked, np.r_[y * roots, 0 * norms])[0] / norms


@pytest.mark.kernels
@each_solver
@pytest.mark.parametrize("form", [np.asarray, np.float32, np.asfortranarray, sparse.csr_array])
def test_each_solver_finds_the_direct_answer(solver, form):
    X, y, weights = data()
    fit = fr.ridge(form(X), np.c_[y, -y], [5, 0.1], sample_weight=weights, solver=solver)
    expected = [expected_coef(X, y, weights, 5), -expected_coef(X, y, weights, 0.1)]
    assert_allclose(fit.coef, expected, rtol=1e-9)


@pytest.mark.parametrize("n_threads", [1, 5])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, sparse.csr_array, lambda X: np.c_[X, X][:, :11]]
)
def test_chunks_of_rows_add_up_on_any_number_of_threads(form, n_threads):
    X, y, weights = data(30_011)
    with using_threads(n_threads):
        fit = fr.ridge(form(X), y, 5, sample_weight=weights, solver="lsmr")
    assert_allclose(fit.coef, expected_coef(X, y, weights, 5), rtol=1e-9)


@each_solver
@pytest.mark.parametrize("unit", [1, 1e-4])
def test_scales_offsets_constants_and_missing_rows(solver, unit):
    X, y, _ = data(p=3)
    X, y = unit * (X * [1e6, 1, 1e-3] + [1.7e9, 2020, 0]), unit * y
    expected = expected_coef(X[1:], y[1:], np.ones(202), 0)
    X[0, 1] = np.nan
    fit = fr.ols(np.c_[X, np.full(203, 0.1)], np.c_[y, 0 * y], solver=solver, missing="drop")
    assert_allclose(fit.coef, [[*expected, 0], [0] * 4], rtol=1e-8)


@each_solver
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("units", [(1, 1), (2.0**23, 2.0**-10)])
def test_ties_go_to_the_least_norm_in_the_users_units(solver, form, units):
    X, y, weights = data(p=4)
    a, b, c, d = expected_coef(X, y, weights, 0)
    u, v = units
    X = X * [u, u, v, 1]
    aliased = np.c_[X, X[:, 0] + X[:, 1], 8 * X[:, 2]]
    shared = [*(np.linalg.pinv([[1, 0, 1], [0, 1, 1]]) @ [a, b] / u)]
    expected = [shared[0], shared[1], c / v / 65, d, shared[2], 8 * c / v / 65]
    assert_allclose(fr.ols(form(aliased), y, weights, solver=solver).coef, expected, rtol=1e-7)


@pytest.mark.parametrize("solver", ["cg", "lsmr", "lbfgs"])
@pytest.mark.parametrize(("n", "rank", "p"), [(30, 30, 200), (200, 40, 70), (200, 20, 55)])
@pytest.mark.parametrize("spread", [1, 100])
def test_many_aliases_get_the_least_norm_too(solver, n, rank, p, spread):
    random = np.random.default_rng(0)
    X = random.standard_normal((n, rank)) @ random.standard_normal((rank, p))
    X, y = X / X.std(axis=0) * np.geomspace(1, spread, p), random.standard_normal((n, 2))
    expected = np.linalg.lstsq(X - X.mean(axis=0), y, rcond=1e-10)[0].T
    assert_allclose(fr.ols(X, y, solver=solver).coef, expected, atol=1e-8 * np.abs(expected).max())


def test_nearly_aliased_columns_are_not_taken_for_a_tie():
    X, y, _ = data(p=4)
    X[:, 3] = 100 * (X[:, 0] + 1e-7 * X[:, 3])
    expected = expected_coef(X, y, np.ones(203), 0)
    assert_allclose(fr.ols(X, y, solver="lsmr").coef, expected, rtol=1e-5)


@pytest.mark.parametrize("solver", ["cg", "lsmr"])
def test_a_layout_that_takes_two_readings(solver, monkeypatch):
    monkeypatch.setattr(krylov, "layout_of", lambda table: 0)
    X, y, weights = data()
    fit = fr.ridge(np.asfortranarray(X), y, 5, sample_weight=weights, solver=solver)
    assert_allclose(fit.coef, expected_coef(X, y, weights, 5), rtol=1e-9)


def test_lsmr_knows_the_length_of_its_residual_and_gradient():
    X, y, _ = data()
    design = Design(training_source(X, y, None), False)
    steps = krylov.lsmr(krylov.Scaled(design, 9, np.ones(11)), y)
    A, b = np.r_[X, 3 * np.eye(11)], np.r_[y, np.zeros(11)]
    for _, step in zip(range(6), steps, strict=False):
        residual = b - A @ step.coef
        expected = np.linalg.norm(residual), np.linalg.norm(residual @ A)
        assert_allclose([step.residual, step.gradient], expected, rtol=1e-9)


def test_iterative_solvers_refuse_what_needs_a_factor():
    X, y, _ = data()
    assert "does not factor X" in repr(fr.ols(X, y, solver="cg").summary())
    for options in ({"positive": True}, {"cov_type": "HC1"}):
        with pytest.raises(ValueError, match="needs a direct solver"):
            fr.ols(X, y, solver="cg", **options)
    with pytest.raises(ValueError, match="solver='lbfgs' needs the rows"):
        fr.ridge(fr.Moments().update(X, y), solver="lbfgs")


@pytest.mark.parametrize("solver", iterative.ITERATIVE_SOLVERS)
def test_stopping_short_warns(solver, monkeypatch):
    monkeypatch.setattr(iterative, "MOST_ITERATIONS", 2)
    with pytest.warns(fr.ConvergenceWarning, match="relative gradient of"):
        fr.ridge(*data()[:2], solver=solver)


@pytest.mark.parametrize("case", ["easy", "correlated", "faint penalty"])
def test_auto_iterates_only_where_it_can_prove_the_answer_quickly(case, monkeypatch):
    random = np.random.default_rng(1)
    X = sparse.random_array((4000, 900), density=0.005, format="csc", random_state=random)
    if case == "correlated":
        X = X @ sparse.diags_array([1.0, 2.0, 1.0], offsets=[0, 1, 2], shape=(900, 900))
    y, alpha = random.standard_normal(4000), {"easy": 1, "correlated": 1e-3}.get(case, 1e-9)
    answers, solve = [], ridge.solve_if_easy
    monkeypatch.setattr(ridge, "solve_if_easy", lambda *a: answers.append(solve(*a)) or answers[-1])
    coef, direct = (fr.ridge(X, y, alpha, solver=solver).coef for solver in ("auto", "cholesky"))
    assert [answer is not None for answer in answers] == [case == "easy"]
    if case == "easy":
        assert np.linalg.norm(coef - direct) < 2e-9 * np.linalg.norm(direct)
    else:
        assert_array_equal(coef, direct)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("share", [0, 1e-6, 1])
def test_a_wide_x_is_solved_in_its_rows(form, share):
    random = np.random.default_rng(2)
    X = random.random((40, 600)) * (random.random((40, 600)) < 0.1)
    X, weights = np.r_[X, X], np.tile(random.integers(0, 3, 40), 2)
    # Repeated rows disagree, so most of y is beyond any fit.
    y = share * random.standard_normal(80) + np.repeat([1.0, -1.0], 40)
    penalties, roots = random.uniform(1, 3, 600), np.sqrt(weights)
    design = Design(training_source(form(X), y, weights, None, "error"), True)
    found = iterative.solve_if_easy(design, penalties, 300, True)
    A = roots[:, None] * (X - np.average(X, 0, weights))
    expected = np.linalg.solve(A.T @ A + np.diag(penalties), A.T @ (roots * y))
    if found is not None or share == 1:
        assert np.linalg.norm(found[0] - expected) <= 2e-9 * np.linalg.norm(expected) + 1e-14


@pytest.mark.parametrize(("correlation", "is_slower"), [(0, False), (0.9, True)])
def test_a_sample_shows_which_columns_would_be_slow(correlation, is_slower):
    X = signal.lfilter(
        [1], [1, -correlation], np.random.default_rng(0).standard_normal((3000, 300))
    )
    X *= np.geomspace(1e-6, 1e6, 300)
    X[:, 0], X[0, 1] = 7, np.nan
    table = training_source(X, X[:, 2], None, None, "drop").table
    assert iterative._looks_slower(table, 60) == is_slower
