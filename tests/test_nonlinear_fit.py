from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import brentq, curve_fit

import fastreg as fr

START = [1.0, 1.0, 0.0]


def decay(x, height, rate, floor):
    return height * np.exp(-rate * x) + floor


def data(n=60):
    random = np.random.default_rng(0)
    x = random.uniform(0, 5, n)
    return x, decay(x, 3, 0.7, 1) + 0.05 * random.standard_normal(n), random.integers(0, 4, n)


def assert_same(fit, other, rtol=1e-6):
    assert_allclose([fit.params, fit.stderr], [other.params, other.stderr], rtol=rtol)


@pytest.mark.parametrize("method", ["lm", "newton", "bfgs", "lbfgs", "cg", "gd"])
def test_every_method_agrees_with_minpack(method):
    x, y, _ = data(1500)
    params, covariance = curve_fit(decay, x, y, START, xtol=1e-14, ftol=1e-14)
    fit = fr.nonlinear_fit(decay, x, y, START, method=method)
    assert fit.success and fit.names == ("height", "rate", "floor")
    assert_allclose(fit.params, params, rtol=1e-6)
    assert_allclose(fit.cov(), covariance, rtol=1e-5)


@pytest.mark.parametrize("weight_type", ["precision", "frequency"])
def test_a_linear_model_gets_the_inference_of_ols(weight_type):
    x, y, weights = data()
    X, options = np.c_[x, x**2], {"sample_weight": weights, "weight_type": weight_type}
    fit = fr.nonlinear_fit(lambda X, b: b[0] + X @ b[1:], X, y, np.zeros(3), **options)
    ols = fr.ols(X, y, **options)
    assert_allclose(fit.summary().to_frame(), ols.summary().to_frame(), rtol=1e-5)
    assert list(fit.summary().to_frame()) == list(ols.summary().to_frame())
    for name in ("rss", "sigma", "r2", "loglik", "aic", "bic", "df_resid", "n_obs"):
        assert getattr(fit, name) == pytest.approx(getattr(ols, name))
    for interval in ("confidence", "prediction"):
        both = (f.predict(2 * X, interval, level=0.9) for f in (fit, ols))
        assert_allclose(*both, rtol=1e-6, atol=2e-8)


@pytest.mark.parametrize(
    ("centre", "width", "base"), [(0, 1, 0), (1.7e9, 10, 0), (2459000.5, 0.02, 0), (0, 1, 1e7)]
)
def test_bands_hold_for_parameters_far_from_zero(centre, width, base):
    def peak(t, height, centre, width, base):
        return base + height * np.exp(-(((t - centre) / width) ** 2) / 2)

    t = centre + width * np.linspace(-3, 3, 200)
    y = peak(t, 5, centre, width, base) + 0.1 * np.random.default_rng(0).standard_normal(200)
    fit = fr.nonlinear_fit(peak, t, y, [4, centre + width / 10, 1.1 * width, base])
    z = (t - fit.params[1]) / fit.params[2]
    span = np.linalg.qr(np.c_[np.vander(z, 3) * np.exp(-z * z / 2)[:, None], np.ones(200)])[0]
    expected = stats.t.ppf(0.975, 196) * fit.sigma * np.linalg.norm(span, axis=1)
    mean, _, upper = fit.predict(t, "confidence")
    assert_allclose(upper - mean, expected, rtol=1e-3)


def test_large_residuals_do_not_slow_the_end():
    """Plain Gauss-Newton has the rate 0.47 here; a bracketing search finds the answer."""
    x, y = np.array([1.0, 2, 3]), np.array([2, 4, -1])
    fit = fr.nonlinear_fit(lambda x, a: np.exp(a * x), x, y, 1)
    answer = brentq(lambda a: (np.exp(a * x) - y) @ (x * np.exp(a * x)), -1, 1, xtol=1e-14)
    assert fit.nit < 15
    assert_allclose(fit.params, answer, atol=2e-8)


@pytest.mark.parametrize(
    "layout", [np.array, np.asfortranarray, lambda J: J[::-1].copy()[::-1], np.float32, np.int8]
)
def test_jac_may_have_any_layout(layout):
    random = np.random.default_rng(0)
    X, y = random.integers(-9, 9, (1100, 3)).astype(float), random.standard_normal(1100)
    fit = fr.nonlinear_fit(lambda X, b: X @ b, X, y, START, jac=lambda X, _: layout(X))
    assert_allclose(fit.params, np.linalg.lstsq(X, y)[0], rtol=1e-9)


def test_weights_are_repeats_and_zero_drops_a_row():
    x, y, weights = data()
    repeated = fr.nonlinear_fit(decay, x.repeat(weights), y.repeat(weights), START)
    x[weights == 0], y[weights == 0] = np.nan, np.inf
    fit = fr.nonlinear_fit(decay, x, y, START, sample_weight=weights, weight_type="frequency")
    assert_same(fit, repeated)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e9, 1e-9), (1e-9, 1e40)])
@pytest.mark.parametrize("bounds", [None, [(0, None)] * 3])
def test_units_do_not_matter(x_unit, y_unit, bounds):
    x, y, _ = data()
    units = np.array([y_unit, 1 / x_unit, y_unit])
    plain = fr.nonlinear_fit(decay, x, y, START)
    fit = fr.nonlinear_fit(decay, x * x_unit, y * y_unit, START * units, bounds=bounds)
    assert_allclose([fit.params, fit.stderr] / units, [plain.params, plain.stderr], rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (decay, [3, 0.7, 1]),
        (lambda x, top, half: top * x / (half + x), [3, 0.7]),
        (lambda x, top, rate: top * (1 - np.exp(-rate * x)), [3, 0.7]),
        (lambda x, top, at, width: top * np.exp(-(((x - at) / width) ** 2)), [2, 2.5, 0.8]),
    ],
)
@pytest.mark.parametrize("factor", [1e-12, 1e-6, 1e6, 1e12])
def test_a_start_far_off_in_scale(model, truth, factor):
    x = data()[0]
    y = model(x, *truth) + 0.05 * np.random.default_rng(1).standard_normal(60)
    least = np.sum((model(x, *curve_fit(model, x, y, truth)[0]) - y) ** 2)
    for start in truth * factor ** np.eye(len(truth)):
        fit = fr.nonlinear_fit(model, x, y, start)
        assert fit.success and fit.rss == pytest.approx(least)
    assert fr.nonlinear_fit(model, x, factor * y, truth).rss == pytest.approx(
        factor**2 * least, abs=0, rel=1e-6
    )


@pytest.mark.parametrize(
    "model",
    [lambda x, a, b: a + np.tanh(b * x), lambda x, a, b: a * x + 0 * b],
    ids=["runs off", "unused"],
)
def test_a_plateau_is_no_success(model):
    x = np.r_[-3:-1:10j, 1:3:10j]
    with pytest.warns(fr.ConvergenceWarning, match="did not converge"):
        assert not fr.nonlinear_fit(model, x, 2 * np.sign(x), [1, 1]).success


def test_offsets_and_parameters_near_zero():
    def peak(t, height, centre, width):
        return height * np.exp(-(((t - centre) / width) ** 2))

    t = np.linspace(-300, 300, 101)
    y = peak(t, 2, 0, 100) + 0.05 * np.cos(t)
    plain = fr.nonlinear_fit(peak, t, y, [1, 30, 60])
    late = fr.nonlinear_fit(peak, t + 1.7e9, y, [1, 1.7e9 + 30, 60])
    assert abs(plain.params[1]) < 1e-6
    assert_allclose(late.params - [0, 1.7e9, 0], plain.params, atol=1e-3)
    assert_allclose(late.stderr, plain.stderr, rtol=1e-4)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_names_and_missing_values(frame):
    x, y, weights = data()
    expected = fr.nonlinear_fit(decay, x[2:], y[2:], START, sample_weight=weights[2:] + 1)
    x[0], y[1] = np.nan, np.nan
    table = frame({"t": x, "level": y, "w": weights + 1, "unused": np.full(60, np.nan)})

    def model(rows, b):
        return decay(rows["t"].to_numpy(), *b)

    start = {"<h>": 1, "k": 1, "c": 0}
    fit = fr.nonlinear_fit(model, table, "level", start, sample_weight="w", missing="drop")
    assert_same(fit, expected)
    assert (fit.names, fit.n_dropped) == (("<h>", "k", "c"), 2)
    assert "for level: 58 rows" in repr(fit.summary()) and "<h>" not in fit.summary()._repr_html_()
    assert_array_equal(np.isnan(fit.predict(table)), np.isnan(x))
    with pytest.raises(ValueError, match="X contains NaN in column 't', row 0"):
        fr.nonlinear_fit(model, table, np.nan_to_num(y), start)


def test_forms_of_the_model():
    x, y, _ = data()
    expected = fr.nonlinear_fit(decay, x, y, START)
    assert_same(fr.nonlinear_fit(lambda x, *b: decay(x, *b), list(x), list(y), START), expected)
    assert_same(fr.nonlinear_fit(decay, x, y, {"floor": 0, "rate": 1, "height": 1}), expected)
    assert_same(fr.nonlinear_fit(lambda X, b: decay(X[0], *b), (x, x), y, START), expected)
    assert_same(fr.nonlinear_fit(lambda *given: decay(*given), x, y, START), expected)
    assert_same(fr.nonlinear_fit(partial(decay), x, y, START), expected)
    buffer = np.empty(60)
    reusing = fr.nonlinear_fit(lambda x, b: np.add(decay(x, *b), 0, out=buffer), x, y, START)
    assert_same(reusing, expected)
    for slope in (lambda x, a: a * x, lambda x, b: b[0] * x):
        assert_allclose(fr.nonlinear_fit(slope, x, y, 1).params, x @ y / (x @ x))
    assert_allclose(fr.nonlinear_fit(lambda x, b: b[0], x, y, 0).stderr, y.std(ddof=1) / 60**0.5)


def test_only_parameters_that_are_not_identified_lose_their_errors():
    x, y, _ = data()
    expected = fr.nonlinear_fit(decay, x, y, START)
    fit = fr.nonlinear_fit(lambda x, a, b, k, c: decay(x, a * b, k, c), x, y, [1, 2, 1, 0])
    assert (fit.success, fit.rank, fit.aliased) == (True, 3, ("a", "b"))
    assert_allclose(fit.stderr, [np.nan, np.nan, *expected.stderr[1:]], rtol=1e-5)
    assert_allclose(fit.predict(x, "confidence"), expected.predict(x, "confidence"), rtol=1e-5)
    assert "Not identified" in repr(fit.summary())


def test_a_parameter_on_its_bound_is_taken_as_known():
    x, y, _ = data()
    fit = fr.nonlinear_fit(decay, x, y, START, bounds={"floor": (None, 0.8)})
    held = fr.nonlinear_fit(lambda x, h, k: decay(x, h, k, 0.8), x, y, [1, 1])
    assert_allclose([fit.params, fit.stderr], [[*held.params, 0.8], [*held.stderr, np.nan]], 1e-6)
    loose = fr.nonlinear_fit(decay, x, y, START, bounds=[(0, None)] * 3)
    assert_same(loose, fr.nonlinear_fit(decay, x, y, START))


@pytest.mark.parametrize("method", ["lm", "bfgs"])
@pytest.mark.parametrize("seed", range(8))
def test_random_bounds_give_the_fit_of_scipy_and_are_never_crossed(method, seed):
    x, y, _ = data()
    low, high, start = np.sort(np.random.default_rng(seed).uniform(0, 2, (3, 3)), 0)[[0, 2, 1]] * [
        3,
        0.7,
        1,
    ]

    def model(x, *theta):
        assert (low <= theta).all() and (theta <= high).all()
        return decay(x, *theta)

    expected = curve_fit(
        decay, x, y, start, bounds=(low, high), xtol=1e-14, ftol=1e-14, gtol=1e-14
    )[0]
    fit = fr.nonlinear_fit(model, x, y, start, bounds=np.c_[low, high], method=method)
    assert_allclose(fit.params, expected, rtol=1e-6)
    assert_array_equal(fit.at_bound, (fit.params == low) | (fit.params == high))


def test_several_starts_find_the_frequency():
    x = np.linspace(0, 10, 80)
    y = 2 * np.sin(3 * x) + 0.01 * np.cos(40 * x)

    def wave(x, height, frequency):
        return height * np.sin(frequency * x)

    assert fr.nonlinear_fit(wave, x, y, [1, 1]).rss > 100
    fit = fr.nonlinear_fit(wave, x, y, [1, 1], starts=20, bounds=[(0, 5), (0.5, 5)])
    assert_allclose(fit.params, [2, 3], rtol=1e-3)
    assert len(fit.start_rss) == 20 and fit.rss == fit.start_rss.min()


def test_exact_data_and_too_few_rows():
    x = data()[0]
    assert_allclose(fr.nonlinear_fit(decay, x, decay(x, 3, 2, 1), START).params, [3, 2, 1], 1e-12)
    fit = fr.nonlinear_fit(decay, x[:2], decay(x[:2], 3, 0.5, 1), START)
    assert fit.rss < 1e-25 and np.isnan(fit.stderr).all()
    assert "No degrees of freedom" in repr(fit.summary())


@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 1},
        {"max_iter": 1, "bounds": [(0, 9)] * 3},
        {"jac": lambda x, *b: -np.c_[x, x**2, x**0]},
    ],
)
def test_stopping_short_warns(options):
    with pytest.warns(fr.ConvergenceWarning, match="did not converge"):
        fit = fr.nonlinear_fit(decay, *data()[:2], START, **options)
    assert not fit.success and "Not converged" in repr(fit.summary())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": [1, 1]}, "start holds 2 value"),
        ({"start": {"a": 1, "b": 1, "c": 1}}, "but f takes"),
        ({"start": [1, -1e6, 0]}, "f is inf at start, in row 0"),
        ({"y": np.ones(5)}, "y has 5 rows, but X has 60"),
        ({"y": np.ones((60, 2))}, "y must be one column"),
        ({"y": np.r_[np.nan, np.ones(59)]}, "y contains NaN in row 0"),
        ({"X": np.r_[1, np.inf, np.ones(58)]}, "X contains infinity in column 0, row 1"),
        ({"X": [], "y": []}, "no rows"),
        ({"sample_weight": -np.ones(60)}, "sample_weight must be finite and not negative"),
        ({"sample_weight": np.zeros(60)}, "every sample_weight is zero"),
        ({"f": lambda x, b: x[:3]}, "each of the 60 rows"),
        ({"f": lambda x, b: None}, "f returned None"),
        ({"f": lambda x, b: np.multiply(x, 2, out=x)}, "read-only"),
        ({"jac": lambda x, *b: np.ones((3, 60))}, r"jac must return shape \(60, 3\)"),
        ({"bounds": {"speed": (0, 1)}}, "bounds names 'speed'"),
    ],
)
def test_bad_arguments(options, message):
    x, y, _ = data()
    with pytest.raises((TypeError, ValueError), match=message):
        fr.nonlinear_fit(**{"f": decay, "X": x, "y": y, "start": START} | options)


def test_a_bump_far_from_zero():
    def bump(t, height, centre, width):
        return height * np.exp(-((t - centre) ** 2) / (2 * width**2))

    t = np.arange(80) / 8
    y = bump(t, 2, 5, 0.8) + 0.05 * np.random.default_rng(0).standard_normal(80)
    fit = fr.nonlinear_fit(bump, 1.7e9 + t, y, [1, 1.7e9 + 4.5, 1])
    assert_allclose(fit.params - [0, 1.7e9, 0], curve_fit(bump, t, y, [1, 4.5, 1])[0], rtol=1e-5)
    with pytest.warns(fr.ConvergenceWarning, match="did not converge"):
        assert not fr.nonlinear_fit(bump, 1.7e9 + t, y, [1, 1, 1], max_iter=100).success


@pytest.mark.parametrize("centre", [0, 1e6, 1.7e9])
def test_a_narrow_peak_on_a_high_baseline(centre):
    def peak(t, height, middle, width, floor):
        return height * np.exp(-(((t - middle) / width) ** 2)) + floor

    t = np.arange(80) / 8
    y = peak(t, 3, 5, 1.5, 0) + 0.1 * np.random.default_rng(0).standard_normal(80)
    expected, covariance = curve_fit(peak, t, y, [2.5, 4.5, 1.3, 0.3])
    fit = fr.nonlinear_fit(peak, centre + t, 1e6 + y, [2.5, centre + 4.5, 1.3, 1e6 + 0.3])
    assert_allclose(fit.params - [0, centre, 0, 1e6], expected, atol=1e-4)
    assert_allclose(fit.stderr, np.sqrt(np.diag(covariance)), rtol=1e-3)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_of_float32(library):
    x, y, _ = data()
    frame = library.DataFrame({"x": x.astype(np.float32)})
    fit = fr.nonlinear_fit(lambda d, *theta: decay(d["x"].to_numpy(), *theta), frame, y, START)
    assert_same(fit, fr.nonlinear_fit(decay, x.astype(np.float32), y, START))
