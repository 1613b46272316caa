"""Saved files and pictures of polynomials, bases, splines and projection pursuit."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import fastreg as fr

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    a, b = random.uniform(0, 1, (2, 200))
    group = random.choice(["$p^$", "q", None], 200)
    y = np.sin(7 * a) + b + (group == "q") + 0.2 * random.standard_normal(200)
    return pd.DataFrame({"$a^$": a, "g": group, "b": b, "y": y})


@pytest.mark.parametrize(
    "model",
    [
        fr.PolynomialRegression("cv"),
        fr.PolynomialRegression(2, fr.LassoCV()),
        fr.PolynomialRegression(2, fr.SubsetRegression()),
        fr.PolynomialRegression(2, linear_model.Ridge()),
        fr.BasisRegression(fr.basis.BSpline()),
        fr.BasisRegression(fr.basis.Radial()),
        fr.SplineRegression(linear="b"),
        fr.ProjectionPursuit(2, n_starts=1),
    ],
    ids=repr,
)
def test_a_saved_model_predicts_alike(model, frame, tmp_path):
    model.fit(frame, "y")
    for saved in model, model.result_:
        saved.save(tmp_path / "model")
        loaded = fr.load(tmp_path / "model")
        assert_array_equal(loaded.predict(frame), model.predict(frame))
    if hasattr(loaded, "stderr"):
        assert str(loaded.summary()) == str(model.summary())
        assert_allclose(loaded.predict(frame, "confidence"), saved.predict(frame, "confidence"))


def test_a_basis_of_the_users_is_given_again(frame, tmp_path):
    model = fr.BasisRegression(np.sin).fit(frame, "y")
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="basis="):
        fr.load(tmp_path / "model")
    loaded = fr.load(tmp_path / "model", basis=np.sin)
    assert_array_equal(loaded.predict(frame), model.predict(frame))


@pytest.mark.parametrize("function", [fr.polynomial, fr.spline, fr.local_regression])
def test_a_curve_is_drawn_with_its_band(function, frame):
    x, y = frame["$a^$"], frame.y
    fit = function(x, y)
    ax = fr.plot.fitted_curve(fit, x, y, interval="prediction", level=0.9)
    ax.figure.canvas.draw()
    grid, mean = ax.lines[0].get_data()
    expected = fit.predict(grid, "prediction", level=0.9)
    points, band = ax.collections
    heights = band.get_paths()[0].vertices[:, 1]
    assert_allclose(mean, expected.mean)
    assert_allclose([heights.min(), heights.max()], [expected.lower.min(), expected.upper.max()])
    assert_allclose(points.get_offsets(), np.c_[x, y])
    assert (ax.get_xlabel(), grid[0], grid[-1]) == ("$a^$", x.min(), x.max())


def test_a_model_without_a_band(frame):
    fit = fr.Ridge().fit(frame[["b"]], frame.y)
    with pytest.raises(TypeError, match="interval=None"):
        fr.plot.fitted_curve(fit, frame.b)
    assert not fr.plot.fitted_curve(fit, frame.b, interval=None).collections
    with pytest.raises(ValueError, match="one numeric column"):
        fr.plot.fitted_curve(fit, frame)


def test_each_term_gets_a_panel(frame):
    model = fr.SplineRegression(linear="b").fit(frame, "y")
    fit, panels = model.result_, fr.plot.additive_terms(model, frame, "y")
    panels[0].figure.canvas.draw()
    assert [panel.get_xlabel() for panel in panels] == ["$a^$", "g", "b"]
    grid, effect = panels[0].lines[-1].get_data()
    assert_allclose(effect, fit.effect(grid, 0))
    assert_allclose(panels[1].lines[-1].get_ydata(), fit.effect(["$p^$", "q", None], "g"))
    partial = fit.effect(frame.b, "b") + frame.y - fit.predict(frame)
    assert_allclose(panels[2].collections[-1].get_offsets(), np.c_[frame.b, partial])
    assert len(fr.plot.additive_terms(fit, columns="b")) == 1
    pursuit = fr.ProjectionPursuit(2, n_starts=1).fit(frame, "y")
    assert fr.plot.additive_terms(pursuit, frame, "y")[1].get_xlabel() == "projection 2"
    with pytest.raises(TypeError, match="SplineRegression"):
        fr.plot.additive_terms(fr.ols(frame, "y"))


@pytest.mark.parametrize("fit", [fr.ols, fr.polynomial, fr.spline, fr.local_regression])
def test_a_model_of_one_column_predicts_at_a_number(fit, frame):
    for x in (frame[["b"]], frame["b"].to_numpy()):
        model = fit(x, frame["y"])
        assert_allclose(model.predict(1), model.predict([1.0]), strict=True)
        assert_allclose(model.predict(0.5, "confidence"), model.predict([0.5], "confidence"))
    with pytest.raises(ValueError, match="dimensions"):
        fit(frame[["$a^$", "b"]], frame["y"]).predict(0.5)
