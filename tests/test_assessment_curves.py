import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import problem
from sklearn import linear_model, model_selection
from sklearn.dummy import DummyRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import fastreg as fr

SQUARED = {"scoring": "neg_mean_squared_error"}
EXACT = {"tol": 1e-14, "max_iter": 10**6}
DEGREE = "polynomialfeatures__degree"


def polynomial():
    return make_pipeline(PolynomialFeatures(include_bias=False), fr.LinearRegression())


def sine(random, n):
    X = random.uniform(0, 1, (n, 1))
    truth = np.sin(2 * np.pi * X[:, 0])
    return X, truth + 0.3 * random.standard_normal(n), truth


def plane(random, n):
    X = random.standard_normal((n, 5))
    truth = X @ np.arange(5.0)
    return X, truth + 2 * random.standard_normal(n), truth


def assert_same_curve(found, expected, tolerance=1e-8):
    for name in ("train_error", "test_error", "stderr"):
        assert_allclose(
            getattr(found, name), getattr(expected, name), tolerance, 1e-12, err_msg=name
        )


@pytest.mark.parametrize(
    ("ours", "theirs", "parameter", "values"),
    [
        (fr.Ridge(), linear_model.Ridge(), "alpha", [3, 100, 1]),
        (fr.Ridge(solver="qr"), linear_model.Ridge(), "alpha", [0.5, 20.0]),
        (fr.Ridge(positive=True), fr.Ridge(positive=True), "alpha", [0.5, 20.0]),
        (fr.Lasso(), linear_model.Lasso(**EXACT), "alpha", [1.0, 0.5, 30.0]),
        (fr.Lasso(relax=0.5, standardize=True),) * 2 + ("alpha", [1.0, 2.0]),
        (fr.ElasticNet(**EXACT), linear_model.ElasticNet(**EXACT), "alpha", [1, 2]),
        (fr.ElasticNet(**EXACT), linear_model.ElasticNet(**EXACT), "l1_ratio", [0.2, 0.9]),
        (fr.Ridge(), linear_model.Ridge(), "fit_intercept", [True, False]),
        (KNeighborsRegressor(), KNeighborsRegressor(), "n_neighbors", range(1, 4)),
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(60, 4), (30, 300)])
def test_complexity_equals_validation_curve(ours, theirs, parameter, values, shape):
    X, y, _ = problem(*shape)
    found = fr.complexity_curve(ours, X, y, parameter=parameter, values=values, cv=3)
    train, test = model_selection.validation_curve(
        theirs, X, y, param_name=parameter, param_range=values, cv=fr.Folds(3), **SQUARED
    )
    assert found.values.tolist() == list(values)
    assert_allclose(found.test_error, -test.mean(axis=1), rtol=1e-6)
    assert_allclose(found.train_error, -train.mean(axis=1), rtol=1e-6)
    assert_allclose(found.stderr, test.std(axis=1, ddof=1) / np.sqrt(3), rtol=1e-5)


@pytest.mark.parametrize("cv", [3, "loo", 0.3, model_selection.TimeSeriesSplit(2)], ids=str)
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_default_grid_on_every_route(cv, loss):
    X, y, weights = problem(20)
    found = fr.complexity_curve(fr.Ridge(), X, y, weights, values=4, cv=cv, loss=loss)
    assert_allclose(found.values, fr.ridge_path(X, y, 4, sample_weight=weights).alphas)
    values = found.values[[2, 0, 3, 1]]
    ours, theirs = (
        fr.complexity_curve(each, X, y, weights, values=values, cv=cv, loss=loss)
        for each in (fr.Ridge(), linear_model.Ridge())
    )
    assert_same_curve(ours, theirs)
    assert_allclose(ours.test_error, found.test_error[[2, 0, 3, 1]])


def test_both_choices_are_those_of_ridge_cv():
    X, y, _ = problem(40, 20)
    moments = fr.Moments.from_data(X, y, folds=10)
    found = fr.complexity_curve(fr.Ridge(), moments)
    curve = fr.ridge_cv(X, y, found.values, cv=10).curve
    assert (found.best, found.simplest) == (curve.alpha_min, curve.alpha_1se)
    assert found.best < found.simplest
    assert "of 50 rows" in repr(found)
    assert len(found.to_frame()) == 50


@pytest.mark.parametrize("cv", [5, 0.3, "moments"])
@pytest.mark.parametrize("shape", [(100, 6), (60, 300)])
def test_the_lasso_grid_grows_to_contain_the_least_error(shape, cv):
    random = np.random.default_rng(0)
    X = random.standard_normal(shape)
    y = X[:, :3] @ [3, -2, 1] + 1e-3 * random.standard_normal(len(X))
    data, cv = ([fr.Moments.from_data(X, y, folds=5)], 5) if cv == "moments" else ([X, y], cv)
    found = fr.complexity_curve(fr.Lasso(), *data, cv=cv)
    # The noise has variance 1e-6, and the grid of lasso_path ends at an error above 2e-5.
    assert found.test_error.min() < 3e-6


def test_the_lasso_grid_reaches_a_column_in_small_units():
    random = np.random.default_rng(0)
    X = random.standard_normal((200, 2))
    y = X.sum(axis=1) + 0.1 * random.standard_normal(200)
    assert fr.complexity_curve(fr.Lasso(), X * [1e6, 1], y).test_error.min() < 0.015


@pytest.mark.parametrize("method", ["exhaustive", "backward", "stepwise"])
def test_sizes_of_subsets_equal_validation_curve(method):
    X, y, _ = problem(40, 6)
    model, sizes = fr.SubsetRegression(method=method), [3, 0, 5]
    found = fr.complexity_curve(model, X, y, parameter="size", values=sizes, cv=3)
    train, test = model_selection.validation_curve(
        model, X, y, param_name="size", param_range=sizes, cv=fr.Folds(3), **SQUARED
    )
    assert_allclose([found.train_error, found.test_error], -np.mean([train, test], axis=2))
    whole = fr.complexity_curve(model, X, y, parameter="size", cv=3)
    assert whole.values.tolist() == list(range(7))
    assert_allclose(whole.test_error[sizes], found.test_error)


def test_degree_of_a_sine():
    X, y, _ = sine(np.random.default_rng(0), 80)
    found = fr.complexity_curve(polynomial(), X, y, parameter=DEGREE, values=[1, 2, 3, 12], cv=5)
    assert found.simplest == 3
    assert (np.diff(found.train_error) < 0).all()


@pytest.mark.parametrize("cv", [4, 0.3, model_selection.ShuffleSplit(3, random_state=0)], ids=str)
@pytest.mark.parametrize("shape", [(80, 4), (40, 300)])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_learning_routes_agree(cv, shape, loss):
    X, y, weights = problem(*shape)
    weights[::9] = 0
    ours, theirs = (
        fr.learning_curve(each, X, y, weights, sizes=[3, 10, 20], cv=cv, loss=loss)
        for each in (fr.Ridge(), linear_model.Ridge())
    )
    assert_same_curve(ours, theirs)


def test_learning_trains_on_nested_rows_of_the_right_number():
    seen = []

    class Spy(DummyRegressor):
        def fit(self, X, y):
            seen.append(set(y))
            return super().fit(X, y)

    y = np.arange(100.0)
    found = fr.learning_curve(Spy(), y[:, None], y, sizes=[0.1, 0.5, 1.0], cv=5)
    assert_array_equal(found.sizes, [8, 40, 80])
    for fold, (train, _) in enumerate(fr.Folds(5).split(y)):
        small, middle, large = seen[fold::5]
        assert (len(small), len(middle)) == (8, 40)
        assert small < middle < large == set(train)
        assert max(middle) > 80 and min(middle) < 20


@pytest.mark.parametrize("summarised", [False, True])
def test_learning_follows_theory(summarised):
    """For normal X, least squares errs by s²(1 + 1/n)(n - 2)/(n - p - 2), and s²(n - p - 1)/n."""
    random = np.random.default_rng(0)
    curves = []
    for _ in range(40):
        data = plane(random, 200)[:2]
        data = [fr.Moments.from_data(*data, folds=10)] if summarised else data
        curves.append(fr.learning_curve(fr.LinearRegression(), *data, sizes=[20, 60, 180]))
    n = curves[0].sizes
    assert_array_equal(n, [20, 60, 180])
    test, train = np.mean([(each.test_error, each.train_error) for each in curves], axis=0)
    assert_allclose(test, 4 * (1 + 1 / n) * (n - 2) / (n - 7), rtol=0.06)
    assert_allclose(train, 4 * (n - 6) / n, rtol=0.06)


@pytest.mark.parametrize("estimator", [fr.Ridge(), fr.RidgeCV(10, cv=3)], ids=str)
def test_learning_ends_at_cross_validation(estimator):
    X, y, _ = problem(100)
    for data in ((X, y), (fr.Moments.from_data(X, y, folds=5),)):
        curve = fr.learning_curve(estimator, *data, sizes=3, cv=5)
        assert len(curve.sizes) == 3 and curve.sizes[-1] == 80
        assert_allclose(curve.test_error[-1], fr.cross_validate(estimator, *data, cv=5).test_error)


def test_dropped_rows_do_not_count_as_training_rows():
    X, y, _ = problem(200)
    weights = np.arange(200) % 2
    holed, model = np.where(weights[:, None], X, np.nan), fr.Ridge(missing="drop")
    assert_same_curve(fr.learning_curve(model, holed, y), fr.learning_curve(model, X, y, weights))
    assert fr.bias_variance(model, holed, y).n_train == 40


def variance_of_least_squares(n):
    return 4 * ((1 + 1 / n) * (n - 2) / (n - 7) - 1)


def test_simulation_follows_theory():
    found = fr.bias_variance(fr.LinearRegression(), generator=plane, n_train=30, repeats=400)
    assert found.variance[0] == pytest.approx(variance_of_least_squares(30), rel=0.1)
    assert found.squared_bias[0] < 0.01
    assert found.noise == pytest.approx(4, rel=0.04) and found.noise_is_known
    # A constant misses all of the signal, whose variance is 30.
    found = fr.bias_variance(DummyRegressor(), generator=plane, n_train=30, repeats=400)
    assert found.squared_bias[0] == pytest.approx(30, rel=0.1)
    assert found.variance[0] == pytest.approx(34 / 30, rel=0.2)


def test_simulation_is_the_same_by_path_and_by_refits():
    options = {"values": [1.0, 30.0], "generator": plane, "n_train": 20, "repeats": 10}
    ours, theirs = (fr.bias_variance(m, **options) for m in (fr.Ridge(), linear_model.Ridge()))
    assert_allclose(ours.to_frame(), theirs.to_frame())
    assert ours.squared_bias[0] < ours.squared_bias[1]


@pytest.mark.parametrize("resampling", ["halves", "bootstrap"])
@pytest.mark.parametrize("shape", [(50, 3), (700, 3), (30, 300)])
def test_resampling_routes_agree(resampling, shape):
    X, y, weights = problem(*shape)
    weights[::9] = 0
    options = {"values": [0.5, 200.0], "repeats": 5, "resampling": resampling}
    options["groups"] = np.arange(len(y)) // 2
    ours, theirs = (
        fr.bias_variance(each, X, np.c_[y, -2 * y], weights, **options).to_frame()
        for each in (fr.Ridge(), linear_model.Ridge())
    )
    assert_allclose(ours, theirs, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("summarised", [False, True])
def test_halves_follow_theory(summarised):
    random, found = np.random.default_rng(0), []
    for _ in range(30):
        data = plane(random, 100)[:2]
        data = [fr.Moments.from_data(*data, folds=10)] if summarised else data
        found.append(fr.bias_variance(fr.LinearRegression(), *data, repeats=10))
    assert {each.n_train for each in found} == {40}
    variance, noise, error = np.mean([(f.variance[0], f.noise, f.test_error[0]) for f in found], 0)
    assert variance == pytest.approx(variance_of_least_squares(40), rel=0.15)
    assert noise == pytest.approx(4, rel=0.12)
    assert error == pytest.approx(4 + variance_of_least_squares(40), rel=0.1)


def test_noise_is_told_from_the_bias_of_a_line_through_a_sine():
    X, y, _ = sine(np.random.default_rng(0), 3000)
    frame = pd.DataFrame({"x": X[:, 0], "y": y})
    found = fr.bias_variance(fr.LinearRegression(), frame, "y")
    assert not found.noise_is_known and "upper estimate" in repr(found)
    assert found.noise == pytest.approx(0.09, rel=0.15)
    assert found.squared_bias[0] == pytest.approx(1 / 2 - 3 / np.pi**2, rel=0.1)
    told = fr.bias_variance(fr.LinearRegression(), frame, "y", noise=0.05)
    assert told.noise == 0.05 and told.test_error == pytest.approx(found.test_error)


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_told_from_bias_where_rows_are_tied(seed):
    random = np.random.default_rng(seed)
    x = np.arange(1500) % 3 - 1.0
    found = fr.bias_variance(fr.LinearRegression(), x[:, None], 3 * x**2 + random.normal(size=1500))
    assert found.noise == pytest.approx(1, rel=0.2)
    assert found.squared_bias[0] == pytest.approx(2, rel=0.15)


def test_bad_arguments():
    X, y, _ = problem()
    ridge = fr.Ridge()
    for function, arguments, options, message in [
        (fr.complexity_curve, (X, y), {"parameter": "alpah"}, "no parameter 'alpah'"),
        (fr.complexity_curve, (X, y), {"parameter": "solver"}, "values must list"),
        (fr.complexity_curve, (X, y), {"values": []}, "values is empty"),
        (fr.complexity_curve, (X, y), {"values": [-1.0]}, "negative"),
        (fr.learning_curve, (X, y), {"sizes": [55]}, "rows up to 54"),
        (fr.learning_curve, (X, y), {"sizes": 0}, "sizes must"),
        (fr.learning_curve, (X, y), {"cv": "loo"}, "folds or a hold-out"),
        (fr.bias_variance, (), {}, "either X and y"),
        (fr.bias_variance, (X, y), {"generator": plane}, "not both"),
        (fr.bias_variance, (), {"generator": plane}, "n_train must"),
        (fr.bias_variance, (), {"generator": lambda *_: (X, y), "n_train": 9}, "X, y and truth"),
        (fr.bias_variance, (), {"generator": lambda *_: (X, y, y), "n_train": 9}, "was asked for"),
        (fr.bias_variance, (X, y), {"repeats": 1}, "repeats"),
        (fr.bias_variance, (X, y), {"noise": -1}, "noise"),
        (fr.bias_variance, (X[:2], y[:2]), {}, "3 parts"),
    ]:
        with pytest.raises(ValueError, match=message):
            function(ridge, *arguments, **options)


@pytest.mark.parametrize("estimator", [fr.Ridge(), fr.Lasso(0.1), linear_model.Ridge()], ids=str)
def test_resampling_takes_zero_weights_as_dropped_rows(estimator):
    X, y, weights = problem(50, 3)
    weights[::4] = 0
    found, expected = (
        fr.bias_variance(estimator, X[rows], y[rows], weights[rows], repeats=4, noise=0)
        for rows in (slice(None), weights > 0)
    )
    assert_allclose(found.to_frame().iloc[:, 1:], expected.to_frame().iloc[:, 1:], rtol=1e-7)


def test_sizes_by_default_when_columns_are_excluded():
    X, y, _ = problem(40, 4)
    options = {"parameter": "size", "cv": 3}
    found = fr.complexity_curve(fr.SubsetRegression(exclude=[3]), X, y, **options)
    expected = fr.complexity_curve(fr.SubsetRegression(), X[:, :3], y, **options)
    assert found.values.tolist() == [0, 1, 2, 3]
    assert_allclose(found.test_error, expected.test_error)
