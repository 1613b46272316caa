"""Spline, radial and user-made bases, and the placing of knots."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from fastreg.basis import BSpline, NaturalSpline, Polynomial, Radial


def wavy(n=500, p=1):
    random = np.random.default_rng(0)
    X = random.uniform(0, 10, (n, p))
    return X, np.sin(X).sum(axis=1) + 0.2 * random.standard_normal(n)


def fitted_by(matrix, y):
    return matrix @ np.linalg.lstsq(matrix, y)[0]


def harmonics(X):
    return np.c_[np.sin(X), np.cos(X)]


def knots_of(x, count=10, **options):
    return fr.spline(x, np.zeros(len(x)), n_basis=count, **options).term().knots


@parametrize_with_checks([fr.BasisRegression(NaturalSpline(4)), fr.BasisRegression(harmonics)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.kernels
@pytest.mark.parametrize(("degree", "count"), [(1, 5), (2, 2), (3, 7), (3, 120), (5, 30)])
def test_b_splines_are_scipys(degree, count):
    X, y = wavy(3001)
    knots = np.linspace(0, 10**0.8, count) ** 1.25 + np.r_[np.zeros(count - 1), 1e-9]
    padded = np.pad(knots, degree, mode="edge")
    matrix = interpolate.BSpline.design_matrix(X[:, 0], padded, degree).toarray()
    model = fr.BasisRegression(BSpline(degree=degree, knots=knots)).fit(X, y)
    assert_allclose(model.result_.transform(X), matrix[:, 1:], atol=1e-12)
    assert_allclose(model.predict(X), fitted_by(matrix, y), atol=1e-9)
    curve = interpolate.BSpline(padded, np.r_[0, model.coef_] + model.intercept_, degree)
    tangents = [curve(0) - 3 * curve(0, 1), curve(knots[-1]) + 2 * curve(knots[-1], 1)]
    assert_allclose(model.predict([[-3], [knots[-1] + 2]]), tangents)


@pytest.mark.parametrize("knots", [[0, 10], [0, 3, 10], [0, 1, 2.5, 3, 7, 10]])
def test_natural_splines_span_the_natural_interpolants(knots):
    X, y = wavy()
    matrix = interpolate.CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(X[:, 0])
    model = fr.BasisRegression(NaturalSpline(knots=knots)).fit(X, y)
    assert_allclose(model.predict(X), fitted_by(matrix, y), atol=1e-10)
    assert len(model.coef_) == len(knots) - 1


def test_columns_with_few_values_get_no_more_terms_than_they_can_use():
    X, y = wavy(p=4)
    X[:, 1:] = np.c_[X[:, 1] > 5, X[:, 2] // 4, np.ones(len(y))]
    fit = fr.BasisRegression(BSpline(6)).fit(X, y).result_
    assert fit.names[4:] == ("s5(x0)", "s1(x1)", "s1(x2)", "s2(x2)", "s1(x3)")
    assert fit.aliased == ("s1(x3)",)


@pytest.mark.kernels
@pytest.mark.parametrize("power", [1, 3])
def test_knots_of_a_skewed_column_lie_at_its_quantiles(power):
    x = -(np.random.default_rng(0).lognormal(size=50_000) ** power)
    model = fr.BasisRegression(BSpline(11, degree=1)).fit(x[:, None], np.zeros(len(x)))
    knots = model.result_.expansion.pieces[0].breaks
    assert_allclose([(x <= knot).mean() for knot in knots], np.linspace(0, 1, 11), atol=0.02)
    assert (knots[0], knots[-1]) == (x.min(), x.max())


def test_knots_ignore_order_units_and_how_weights_are_given():
    random = np.random.default_rng(0)
    x, counts = random.exponential(size=3000), random.integers(0, 4, 3000)
    expected = knots_of(x.repeat(counts))
    assert_allclose(knots_of(x, sample_weight=counts), expected)
    assert_allclose(knots_of(random.permutation(x.repeat(counts))), expected)
    assert_allclose(knots_of(1e5 * x.repeat(counts) + 1.7e9), 1e5 * expected + 1.7e9, rtol=1e-14)


def test_ties_do_not_use_up_the_knots():
    x = np.r_[np.zeros(9000), np.linspace(1, 2, 1000)]
    assert (knots_of(x, 20) >= 1).sum() >= 16
    assert_allclose(knots_of(np.array([0.1 + 0.2, 0.3, 1, 2, 5] * 9)), [0.3, 1, 2, 5])


@pytest.mark.kernels
def test_radial_functions():
    X, y = wavy(701, 2)
    centres, width = X[:15] + 0.1, np.array([1.5, 3])
    matrix = np.exp(-np.square((X[:, None] - centres) / width).sum(axis=2) / 2)
    model = fr.BasisRegression(Radial(centres, width)).fit(X, y)
    assert_allclose(model.result_.transform(X), matrix, rtol=1e-12)
    assert_allclose(model.predict(X), fitted_by(np.c_[matrix, np.ones(701)], y), atol=1e-8)
    assert_allclose(model.predict([[1e6, 0]]), model.intercept_)


@pytest.mark.parametrize("p", [1, 2])
def test_default_bumps_fit_well_in_any_units(p):
    X, y = wavy(2000, p)
    units = np.array([1e4, 1e-3])[:p]
    found = fr.BasisRegression(Radial(15 * p * p)).fit(X, y).predict(X)
    assert np.std(found - np.sin(X).sum(axis=1)) < 0.06
    model = fr.BasisRegression(Radial(15 * p * p)).fit(X[::-1] * units, y[::-1])
    assert_allclose(model.predict(X * units), found, atol=1e-6)


def test_a_function_is_given_blocks_of_complete_rows():
    X, y = wavy(600_000, 2)
    X[7, 1], sizes = np.nan, []

    def basis(block):
        assert np.isfinite(block).all()
        sizes.append(len(block))
        return pd.DataFrame(harmonics(block), columns=list("abcd"))

    model = fr.BasisRegression(basis, missing="drop").fit(X, y)
    expected = fr.ols(harmonics(X), y, missing="drop")
    assert_allclose(model.coef_, expected.coef, atol=1e-12)
    assert_allclose(model.predict(X), expected.predict(harmonics(X)), atol=1e-10)
    assert max(sizes) < 200_000
    assert model.term_names_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="NaN in column 1, row 7"):
        fr.BasisRegression(basis).fit(X, y)


def test_a_transformer_is_fitted_unless_it_already_is():
    X, y = wavy(p=2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    for transformer in SplineTransformer(), make_pipeline(StandardScaler(), SplineTransformer()):
        expected = make_pipeline(clone(transformer), fr.Ridge()).fit(X, y).predict(X)
        model = fr.BasisRegression(transformer, fr.Ridge()).fit(frame, y)
        assert_allclose(model.predict(frame), expected)
        assert model.term_names_[0] == "a_sp_0"
    fitted = SplineTransformer().fit(2 * frame)
    model = fr.BasisRegression(fitted).fit(frame, y)
    assert_allclose(model.result_.transform(frame), fitted.transform(frame))


@pytest.mark.parametrize("basis", [BSpline(), Radial(), harmonics, SplineTransformer()], ids=str)
def test_sorted_scans_give_the_fit_of_the_whole(basis):
    import dask.array as da

    X, y = wavy(100_000)
    X, y = X[order := np.argsort(X[:, 0])], y[order]
    model = fr.BasisRegression(basis, fr.Ridge(1e-3))
    expected = model.fit(X, y).predict(X[::999])
    scan = fr.scan(da.from_array(X, chunks=30_000), target=y)
    assert_allclose(model.fit(scan).predict(X[::999]), expected, atol=1e-8)


def test_memory_does_not_grow_with_the_rows():
    X, y = wavy(400_000, 2)
    for basis in NaturalSpline(), Radial(10):
        fr.BasisRegression(basis).fit(X[:99], y[:99])
        tracemalloc.start()
        fr.BasisRegression(basis).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < X.nbytes / 2


def test_grid_search_reaches_into_a_basis():
    search = GridSearchCV(fr.BasisRegression(BSpline()), {"basis__n_basis": [4, 9]}).fit(*wavy())
    assert search.best_params_ == {"basis__n_basis": 9}


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        ("spline", "basis must be one from"),
        (BSpline, "basis must be one from"),
        (BSpline(3), "n_basis must be"),
        (BSpline(degree=0), "degree must be"),
        (NaturalSpline(knots="even"), "knots must be one of"),
        (NaturalSpline(knots=[3, 1]), "rising"),
        (NaturalSpline(knots={"x0": [0, 1]}), "'x1' has none"),
        (Radial(np.ones((3, 3))), r"shape \(m, 2\)"),
        (Radial(width=0), "width must be"),
        (Polynomial(101), "degree must be"),
        (lambda X: X[0], "a row of terms for each"),
        (lambda X: X - X.mean(), "must not depend on the other rows"),
        (lambda X: np.where(X > 9.9, np.nan, X), "NaN in column 'term"),
    ],
)
def test_bad_bases(basis, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.BasisRegression(basis).fit(*wavy(p=2))


@pytest.mark.kernels
@pytest.mark.parametrize("width", [1e-3, 1e-9, 1e-13])
@pytest.mark.parametrize("n_clusters", [2, 3, 7, 15])
def test_default_bumps_fit_tight_clusters(n_clusters, width):
    random = np.random.default_rng(0)
    cluster = random.integers(0, n_clusters, 600)
    X, new = (cluster + width * random.standard_normal((2, 600)))[:, :, None]
    model = fr.BasisRegression(Radial()).fit(X, cluster % 2 + 0.1 * random.standard_normal(600))
    assert np.std(model.predict(new) - cluster % 2) < 0.04


def test_default_bumps_fit_the_bulk_beside_a_far_outlier():
    X, y = wavy()
    X[0] = 1e9
    found = fr.BasisRegression(Radial()).fit(X, y).predict(X[1:])
    assert np.std(found - np.sin(X[1:, 0])) < 0.06
