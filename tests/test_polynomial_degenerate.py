"""Polynomials whose terms are swamped by far rows, or repeat each other."""

import numpy as np
import pytest
import scipy.linalg
import statsmodels.api as sm
from numpy.testing import assert_allclose
from polynomials import curved, mixed_frame, parameters, powers
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

import fastreg as fr


@pytest.mark.parametrize(
    ("degree", "wild"),
    [(5, [300]), (5, [999]), (4, [999, 999]), (3, [99999, 0.5]), (2, [9999999, 9999999])],
)
def test_a_wild_row_leaves_the_fit_exact(degree, wild):
    import mpmath

    X = np.r_[np.random.default_rng(0).random((60, len(wild))), [wild]]
    y, exponents = np.cos(3 * X).sum(axis=1), PolynomialFeatures(degree).fit(X).powers_.tolist()
    y += np.random.default_rng(1).normal(0, 0.3, len(y))
    with mpmath.workdps(150):
        matrix = mpmath.matrix(
            [[mpmath.fprod(map(mpmath.power, row, each)) for each in exponents] for row in X]
        )
        exact = mpmath.lu_solve(matrix.T * matrix, matrix.T * mpmath.matrix(y))
        expected = np.array((matrix * exact).tolist(), float)[:, 0]
    fit = fr.polynomial(X, y, degree)
    assert_allclose(fit.predict(X[:-1]), expected[:-1], atol=1e-6)
    assert fit.r2 == pytest.approx(1 - np.mean((y - expected) ** 2) / y.var())
    assert np.square(fit.predict(X) - y).sum() == pytest.approx(fit.rss, rel=1e-4)


@pytest.mark.parametrize(
    ("degree", "wild"), [(8, [1e4]), (4, [99999, 0.5]), (3, [9999999, 9999999])]
)
def test_a_row_at_which_the_terms_would_cancel_is_named(degree, wild):
    random = np.random.default_rng(0)
    X, Y, weights = random.random((60, len(wild))), random.random((60, 2)), np.ones(60)
    X[41], X[7], X[8], weights[7:9] = wild, 1e9, np.nan, 0
    batches = [(X[part], Y[part], weights[part]) for part in np.split(np.arange(60), 2)]
    for rows in (X, Y, degree, weights), (fr.scan(lambda: iter(batches)), None, degree):
        with pytest.raises(ValueError, match=f"in row 41, so far .* degree {degree} "):
            fr.polynomial(*rows)


@pytest.mark.parametrize("kind", ["lognormal", "pareto", "cluster", "three values"])
def test_long_tails_beside_dummies_get_the_least_squares_fit(kind):
    random, n = np.random.default_rng(0), 4000
    x = {
        "lognormal": random.lognormal(0, 3, n),
        "pareto": random.pareto(1, n),
        "cluster": random.random(n) * np.where(random.random(n) < 0.1, 1e4, 1),
        "three values": random.choice([0, 1, 9999.0], n, p=[0.5, 0.4, 0.1]),
    }[kind]
    X = np.c_[x, np.eye(3)[random.integers(0, 3, n), 1:]]
    y = np.log1p(X).sum(axis=1) + random.normal(0, 0.3, n)
    terms = PolynomialFeatures(3).fit_transform(X / X.max(axis=0))
    least = np.square(terms @ np.linalg.lstsq(terms, y, 1e-13)[0] - y).sum()
    stream = fr.scan(zip(np.split(X, 2), np.split(y, 2), strict=True))
    for rows in [(X, y)] if kind == "three values" else [(X, y), (stream,)]:
        fit = fr.polynomial(*rows, degree=3)
        assert fit.rss == pytest.approx(least)
        assert np.square(fit.predict(X) - y).sum() == pytest.approx(least)


def test_a_wild_row_beside_a_flag_a_category_and_a_gap(tmp_path):
    frame = mixed_frame().assign(flag=np.arange(400) % 2, w=1.0 + np.arange(400) % 3)
    frame.loc[0, ["a", "b"]], frame.loc[1, "b"] = 1e5, np.nan
    fr.polynomial(frame, "y", 3, "w", missing="drop").save(tmp_path / "fit")
    fit, rest = fr.load(tmp_path / "fit"), frame[2:]
    assert (fit.n_obs, fit.n_dropped, "flag^2" in fit.names) == (399, 1, False)
    assert np.isfinite(fit.stderr).all()
    with pytest.raises(ValueError, match="no measures of influence"):
        fit.influence(frame, "y", "w")
    assert fit.rss == pytest.approx(rest.w @ (rest.y - fit.predict(rest)) ** 2)
    assert fit.rss < 1.05 * fr.polynomial(rest, "y", 3, "w").rss
    assert fit.predict(frame[:1]) == pytest.approx(frame.y[0], abs=0.2)
    assert "weighed down" in str(fit.summary())


def test_a_wild_row_in_a_one_shot_stream_is_refused():
    X, y, _ = curved(200_000, 2)
    X[-1] = 1e6
    batches = zip(np.split(X, 4), np.split(y, 4), strict=True)
    with pytest.raises(ValueError, match="far from the others"):
        fr.polynomial(fr.scan(batches), degree=4)


@pytest.mark.parametrize("values", [(0, 1), (0.1, 0.7), (-1, 1)])
def test_a_two_valued_column_is_not_squared(values):
    X, y, _ = curved(5000, 2)
    X[:, 1] = np.where(X[:, 1] > 1, *values)
    expected = sm.OLS(y, sm.add_constant(powers(X, 2)[:, :-1])).fit()
    stream = fr.scan(iter([(X[:9], y[:9]), (X[9:], y[9:])]))
    for rows in (X, y), (X, y, "cv"), (sparse.csr_array(X), y), (stream,):
        fit = fr.polynomial(*rows, max_degree=2)
        assert fit.names == ("x0", "x1", "x0^2", "x0*x1")
        assert_allclose(parameters(fit), expected.params, atol=1e-9)
        assert_allclose(fit.stderr, expected.bse[1:])
        assert_allclose(fit.predict(X), expected.fittedvalues)
        assert "explain them: x1^2." in str(fit.summary())


@pytest.mark.parametrize("n_others", [0, 12])
def test_k_values_support_a_degree_less(n_others):
    random = np.random.default_rng(0)
    few = random.integers(0, [1, 2, 3], (900, 3))
    X, y = np.c_[few, random.random((900, 1 + n_others))], random.random(900)
    expansion = PolynomialFeatures(3).fit(X)
    matrix = expansion.transform(X)[:, (expansion.powers_[:, :3] < [1, 2, 3]).all(axis=1)]
    fit, expected = fr.polynomial(X, y, 3), sm.OLS(y, matrix).fit()
    assert_allclose(parameters(fit), expected.params, atol=1e-7)
    assert_allclose(fit.stderr, expected.bse[1:], rtol=1e-6)


def test_more_terms_than_rows():
    for n, p in (8, 3), (20, 25):
        X, y, _ = curved(n, p)
        matrix = powers(X, 2)
        expected = np.linalg.lstsq(matrix - matrix.mean(axis=0), y - y.mean())[0]
        assert_allclose(fr.polynomial(X, y).coef, expected, atol=1e-9)


@pytest.mark.parametrize("row", [0, 5])
def test_a_wild_row_in_columns_that_are_mostly_zero(row):
    X, y, _ = curved(2000, 2)
    X *= np.random.default_rng(1).random(X.shape) < 0.1
    X[row] = 99999
    terms = PolynomialFeatures(3).fit_transform(X)
    # Its leverage is one, so the row acts as a constraint, which needs no large weight.
    weights = np.where(np.arange(2000) == row, 1e-7, 1)
    coef = scipy.linalg.lstsq(terms * weights[:, None], y * weights, lapack_driver="gelsy")[0]
    assert_allclose(fr.polynomial(X, y, 3).predict(X[6:]), terms[6:] @ coef, atol=1e-6)
