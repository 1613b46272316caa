import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracles import problem
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.api import GLM, OLS, add_constant, families

import fastreg as fr


@pytest.fixture(autouse=True)
def without_a_screen():
    mpl.use("agg")
    yield
    pyplot.close("all")


def draw(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=40)


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label().startswith(label))
    return np.asarray(found.get_data(), float)


def assert_legend_fits(ax):
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().x1 <= ax.get_window_extent().x1


def test_path_names_stay_text_and_apart():
    X, y, _ = problem(60, 40)
    X[:, :4] /= 20
    y = X[:, :4] @ np.full(4, 500) + y
    names = ["$a_{$", "cost in $ or $", "_hidden", "two\nlines" + "x" * 90]
    path = fr.ridge_path(pd.DataFrame(X, columns=[*names, *map(str, range(36))]), y, 20)
    ax = fr.plot.coefficient_path(path, labels=4)
    draw(ax.figure)
    texts = {text.get_text(): text for text in ax.texts}
    assert set(names[:3]) < set(texts) and max(map(len, texts)) <= 28
    assert texts["$a_{$"].xy == (path.alphas[-1], path.coefs[-1, 0])
    assert np.diff(sorted(text.xyann[1] for text in ax.texts)).min() > 0.044
    assert len(ax.collections[0].get_segments()) == 36
    assert ax.get_xscale() == "log" and ax.xaxis_inverted()


@pytest.mark.parametrize("shape", [(60, 6), (20, 300)])
@pytest.mark.parametrize("fit", [fr.ridge_path, fr.lasso_path, fr.ridge_cv, fr.lasso_cv])
def test_a_standardised_path_looks_the_same_in_any_units(fit, shape):
    X, y, _ = problem(*shape)
    units, ax = np.geomspace(1e-3, 1e3, shape[1]), Figure().subplots()
    expected = fit(X / X.std(axis=0), y, [1, 0.1])
    coefs = getattr(expected, "path", expected).coefs
    first = np.argsort(-np.abs(coefs).max(axis=0))[:3]
    fr.plot.coefficient_path(fit(X * units, y, [1, 0.1], standardize=True), labels=3, ax=ax)
    assert [text.get_text() for text in ax.texts] == [f"x{j}" for j in first]
    assert_allclose(ax.lines[-1].get_ydata(), coefs[:, first[-1]], atol=1e-5)
    assert ax.get_ylabel() == "standardised coefficient"


def test_path_of_many_columns_scaled_against_the_norm():
    X, y, _ = problem(20, 9000)
    path, ax = fr.ridge_path(X, np.c_[y, -y], 5), Figure().subplots()
    scale = X.std(axis=0)
    assert fr.plot.coefficient_path(path, against="norm", scale=scale, target=1, ax=ax) is ax
    coefs = path.coefs[:, 1] * scale
    largest = coefs[:, np.abs(coefs).max(axis=0).argmax()]
    assert_allclose(ax.lines[1].get_data(), [np.abs(coefs).sum(axis=1), largest])
    assert len(ax.collections[0].get_segments()) <= 2000
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("alphas", [30, [0, 0.1, 1, 10, 100], [2.0]])
def test_cv_curve_marks_both_alphas(alphas):
    X, y, _ = problem(40, 20)
    model = fr.RidgeCV(alphas, cv=5).fit(X, y)
    curve = model.result_.curve
    for given in (curve, model.result_, make_pipeline(model), model):
        ax = fr.plot.cv_curve(given)
        assert_allclose(line(ax, "cross-validation"), [curve.alphas[::-1], curve.mean[::-1]])
    assert line(ax, "least error")[0, 0] == model.alpha_
    assert line(ax, "simplest")[0, 0] == curve.alpha_1se
    assert line(fr.plot.coefficient_path(model), "chosen")[0, 0] == model.alpha_
    assert_legend_fits(ax)


def test_learning_and_complexity_curves():
    X, y, _ = problem(200)
    curve = fr.learning_curve(fr.Ridge(), X, y)
    ax = fr.plot.learning_curve(curve)
    assert_allclose(line(ax, "test"), [curve.sizes, curve.test_error])
    assert_allclose(line(ax, "training"), [curve.sizes, curve.train_error])
    assert_legend_fits(ax)
    curve = fr.complexity_curve(fr.Ridge(), X, y, values=[100, 0.1, 10, 1])
    ax = fr.plot.complexity_curve(curve)
    assert_allclose(line(ax, "test")[1], curve.test_error[[1, 3, 2, 0]])
    assert line(ax, "simplest")[0, 0] == curve.simplest
    assert_legend_fits(ax)


def test_values_that_are_not_numbers():
    X, y, _ = problem()
    values = [fr.Ridge(alpha) for alpha in (1, 1e9)] + [KNeighborsRegressor()]
    curve = fr.complexity_curve(make_pipeline(fr.Ridge()), X, y, parameter="ridge", values=values)
    ax = fr.plot.complexity_curve(curve)
    assert ax.get_xticklabels()[2].get_text() == "KNeighborsRegressor()"
    assert line(ax, "least error")[0, 0] == 0
    assert_legend_fits(ax)


def test_bias_variance_lines_and_bars():
    X, y, _ = problem()
    parts = fr.bias_variance(fr.Ridge(), X, y, values=[0.1, 10, 1000], repeats=5)
    ax = fr.plot.bias_variance(parts)
    pieces = [line(ax, label)[1] for label in ("squared bias", "variance", "noise")]
    assert_allclose(pieces[1], parts.variance)
    assert_allclose(sum(pieces), line(ax, "test error")[1])
    assert_legend_fits(ax)
    parts = fr.bias_variance(fr.Ridge(), X, y, repeats=5)
    heights = [bar.get_height() for bar in fr.plot.bias_variance(parts).patches]
    assert_allclose(
        heights, np.r_[parts.test_error, parts.squared_bias, parts.variance, parts.noise]
    )


def test_residual_panels_agree_with_statsmodels():
    X, y, _ = problem()
    y[7] += 15
    fit = OLS(y, add_constant(X)).fit()
    influence = fit.get_influence()
    scores = influence.resid_studentized_internal
    figure = fr.plot.residual_diagnostics(fr.LinearRegression().fit(X, y), X, y, labels=1)
    expected = [
        (fit.fittedvalues, fit.resid),
        (stats.norm.ppf((np.arange(60) + 0.5) / 60), np.sort(scores)),
        (fit.fittedvalues, np.sqrt(np.abs(scores))),
        (influence.hat_matrix_diag, scores),
    ]
    for ax, points in zip(figure.axes, expected, strict=True):
        assert_allclose(ax.lines[0].get_data(), points, rtol=1e-8)
        assert [text.get_text() for text in ax.texts] == ["7"]
    draw(figure)


@pytest.mark.parametrize("family", ["Binomial", "Poisson", "Gamma"])
def test_a_glm_shows_pearson_residuals(family):
    random = np.random.default_rng(0)
    X = random.standard_normal((80, 2))
    counts = random.poisson(np.exp(X[:, 0]))
    y = {"Binomial": np.minimum(counts, 1), "Poisson": counts, "Gamma": counts + 0.5}[family]
    link = families.links.Logit() if family == "Binomial" else families.links.Log()
    expected = GLM(y, add_constant(X), getattr(families, family)(link)).fit(tol=1e-13)
    figure = fr.plot.residual_diagnostics(fr.glm(X, y, family.lower()), X, y, figure=Figure())
    drawn = figure.axes[0].lines[0].get_ydata()
    assert_allclose(drawn, expected.resid_pearson, atol=1e-5)


def test_offsets_bases_and_pipelines_keep_their_residuals():
    def drawn(model, y, panel, **options):
        figure = fr.plot.residual_diagnostics(model, X, y, figure=Figure(), **options)
        return figure.axes[panel].lines[0].get_data()

    X, y, _ = problem(80, 2)
    counts, offset = np.random.default_rng(0).poisson(3, 80), np.linspace(0, 2, 80)
    expected = GLM(counts, add_constant(X), families.Poisson(), offset).fit().resid_pearson
    model = fr.glm(X, counts, "poisson", offset=offset)
    assert_allclose(drawn(model, counts, 0, offset=offset)[1], expected, atol=1e-5)
    expected = GLM(counts, add_constant(X), families.Poisson()).fit().resid_pearson
    model = fr.PolynomialRegression(1, fr.GLM("poisson")).fit(X, counts)
    assert_allclose(drawn(model, counts, 0)[1], expected, atol=1e-5)
    terms = PolynomialFeatures(include_bias=False)
    leverage = OLS(y, add_constant(terms.fit_transform(X))).fit().get_influence().hat_matrix_diag
    for model in fr.polynomial(X, y), make_pipeline(terms, fr.LinearRegression()).fit(X, y):
        assert_allclose(drawn(model, y, 3)[0], leverage)


def test_many_rows_are_shaded_and_the_outlier_still_shows():
    X, y, _ = problem(100_000, 2)
    y[4321] += 30
    figure = fr.plot.residual_diagnostics(fr.ols(X, y), X, y)
    points, image = figure.axes[0].lines[0].get_ydata(), figure.axes[0].images[0]
    assert len(points) < 2000
    fit = OLS(y, add_constant(X)).fit()
    counts = np.histogram2d(fit.resid, fit.fittedvalues, 120)[0]
    assert counts[image.get_array()[..., 3] > 0].sum() > 98_000
    assert points.max() > 25
    assert all("4321" in [text.get_text() for text in ax.texts] for ax in figure.axes[:3])


def test_residuals_of_other_models_other_rows_and_odd_fits():
    X, y, weights = problem()
    holed = np.where(np.eye(60, 4), np.nan, X)
    for model, data, last in [
        (KNeighborsRegressor().fit(X, y), (X, y), "Distribution"),
        (fr.ols(X[:30], y[:30]), (X[30:], y[30:]), "Distribution"),
        (fr.ols(X, y * 0), (X, y * 0), "Distribution"),
        (fr.ols(X[:3], y[:3]), (X[:3], y[:3]), "Distribution"),
        (fr.ols(holed, y, weights, missing="drop"), (holed, y, weights), "Influence"),
        (fr.SubsetRegression(size=2).fit(X, y), (X, y), "Influence"),
        (fr.ols(np.c_[X, np.eye(60, 1)], y), (np.c_[X, np.eye(60, 1)], y), "Influence"),
    ]:
        figure = fr.plot.residual_diagnostics(model, *data, figure=Figure())
        assert figure.axes[3].get_title() == last
    draw(figure)


def test_wrong_arguments():
    X, y, _ = problem()
    for name in ("coefficient_path", "cv_curve", "learning_curve", "complexity_curve"):
        with pytest.raises(TypeError, match="not this OLSResult"):
            getattr(fr.plot, name)(fr.ols(X, y))
    with pytest.raises(TypeError, match="a fitted RidgeCV"):
        fr.plot.cv_curve(fr.RidgeCV())
    with pytest.raises(ValueError, match="scale must hold 4"):
        fr.plot.coefficient_path(fr.ridge_path(X, y), scale=[1, 2])
    with pytest.raises(ValueError, match="model predicts"):
        fr.plot.residual_diagnostics(fr.ridge_path(X, y), X, y)
    with pytest.raises(ValueError, match="target"):
        fr.plot.residual_diagnostics(fr.ols(X, y), X, y, target=1)
    assert not pyplot.get_fignums()
