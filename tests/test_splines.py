"""Penalised splines and additive models."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference_data import real
from scipy import interpolate, sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr

# From R's mgcv 1.8-41: gam(accel ~ s(times, bs = "cr", k = 20), method = ...), with 20 equally
# spaced knots. The edf, sigma and unscaled penalty; then predictions and their errors at TIMES.
TIMES = [5, 15, 20, 25, 30, 40, 55, 65]
MCYCLE = {
    "reml": (
        [13.05135, 22.56645, 9.927868],
        [-2.21744, -24.95964, -112.50535, -68.55605, 29.87036, 3.17185, 1.34482, 32.00957],
        [9.57489, 4.65974, 6.52892, 5.65537, 7.05085, 8.08621, 10.22515, 76.17214],
    ),
    "gcv": (
        [11.90542, 22.62725, 16.38385],
        [-2.06935, -26.44626, -111.32169, -68.04163, 27.88111, 3.84896, 1.35217, 29.70625],
        [8.84421, 4.5212, 6.19014, 5.45317, 6.7331, 7.62297, 9.91999, 68.61529],
    ),
}
# The same with mgcv's own default basis: gam(accel ~ s(times, k = 20), method = "REML").
THIN_PLATE = [-2.58, -25.04, -112.7, -68.88, 29.37, 3.91, 1.25]
# medv on three such smooths, ptratio and factor(chas), with weights dis. The smooths' edf; the
# coefficients; their errors; and predictions and their errors in rows 1, 100 and 400.
BOSTON = {
    "reml": (
        [5.165972, 5.753648, 3.239303],
        [-0.6248385, 2.507633],
        [0.0834841, 0.6503661],
        [29.440657, 34.817236, 10.253673],
        [0.5366602, 0.5583653, 1.053472],
    ),
    "gcv": (
        [5.181599, 5.869670, 2.901714],
        [-0.6235487, 2.524297],
        [0.0829299, 0.6491150],
        [29.368173, 34.824193, 10.332747],
        [0.5321216, 0.5585934, 1.051602],
    ),
}


def wavy(n=200, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 1, n)
    return x, np.sin(7 * x) + 0.3 * random.standard_normal(n)


def additive(n=1000, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(0, 1, (n, 3)), columns=["a", "b", "c"])
    frame.insert(1, "g", random.choice(["p", "q", "r"], n))
    truth = np.sin(7 * frame.a) + 4 * (frame.b - 0.3) ** 2 + frame.c + (frame.g == "q")
    return frame.assign(y=truth + 0.3 * random.standard_normal(n)), truth


def errors(fit, band):
    return (band.upper - band.mean) / fit.quantile(0.95)


@parametrize_with_checks([fr.SplineRegression(6)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.kernels
@pytest.mark.parametrize("method", MCYCLE)
def test_mcycle_is_mgcvs(method):
    data, (statistics, means, stderr) = real("mcycle"), MCYCLE[method]
    fit = fr.spline(data.times, data.accel, n_basis=20, knots="uniform", method=method)
    band = fit.predict(TIMES, "confidence")
    assert_allclose([fit.edf, fit.sigma, fit.term().alpha], statistics, rtol=1e-5)
    assert_allclose([band.mean, errors(fit, band)], [means, stderr], atol=1e-3)


def test_mcycle_by_default_is_close_to_mgcvs_default():
    data = real("mcycle")
    assert_allclose(fr.spline(data.times, data.accel).predict(TIMES[:-1]), THIN_PLATE, atol=1.5)


@pytest.mark.kernels
@pytest.mark.parametrize("method", BOSTON)
def test_a_weighted_additive_model_is_mgcvs(method):
    data = real("boston")[["lstat", "ptratio", "rm", "chas", "nox", "dis", "medv"]]
    options = {"knots": "uniform", "method": method, "linear": "ptratio", "categorical": "chas"}
    fit = fr.spline(data, "medv", "dis", n_basis={"lstat": 10, "rm": 8, "nox": 6}, **options)
    band = fit.predict(data.iloc[[0, 99, 399]], "confidence")
    edf = [term.edf for term in fit.terms if term.kind == "smooth"]
    found = [edf, fit.coef, fit.stderr, band.mean, errors(fit, band)]
    assert_allclose(np.concatenate(found), np.concatenate(BOSTON[method]), rtol=1e-4)
    assert fit.names == ("ptratio", "chas[1]")


@pytest.mark.kernels
@pytest.mark.parametrize("n", [12, 150])
def test_a_knot_at_every_point_gives_the_smoothing_spline(n):
    x, y = wavy(n)
    weights, order, grid = 1 + x, np.argsort(x), np.linspace(x.min(), x.max(), 50)[1:-1]
    expected = interpolate.make_smoothing_spline(x[order], y[order], weights[order], lam=1e-3)
    fit = fr.spline(x, y, weights, n_basis=n, alpha=1e-3)
    assert_allclose(fit.predict(grid), expected(grid), atol=1e-6)
    for order in 1, 2, 3:
        slopes = expected(grid, order)
        assert_allclose(fit.derivative(grid, order=order), slopes, atol=1e-4 * abs(slopes).max())


def test_bands_cover_the_truth():
    grid, covered = np.linspace(0.02, 0.98, 40), []
    for seed in range(120):
        fit = fr.spline(*wavy(seed=seed))
        fresh = np.sin(7 * grid) + 0.3 * np.random.default_rng(999 + seed).standard_normal(40)
        pairs = (
            (fit.predict(grid, "confidence"), np.sin(7 * grid)),
            (fit.predict(grid, "prediction"), fresh),
            (fit.derivative(grid, interval="confidence"), 7 * np.cos(7 * grid)),
        )
        covered.append([np.mean((b.lower <= true) & (true <= b.upper)) for b, true in pairs])
    curve, new_y, slope = np.mean(covered, axis=0)
    assert 0.94 < curve < 0.985
    assert 0.94 < new_y < 0.96
    assert slope > 0.94


def test_additive_bands_cover_the_truth_and_a_flat_term_is_seldom_significant():
    covered, pvalues = [], []
    for seed in range(100):
        frame, truth = additive(300, seed)
        fit = fr.spline(frame.assign(y=frame.y - frame.c), "y")
        bands = fit.predict(frame, "confidence"), fit.effect(frame, "a", "confidence")
        truths = truth - frame.c, np.sin(7 * frame.a) - np.sin(7 * frame.a).mean()
        pairs = zip(bands, truths, strict=True)
        covered.append([np.mean((b.lower <= true) & (true <= b.upper)) for b, true in pairs])
        pvalues.append(fit.summary().sections[0].columns["pvalue"][1][-3:])
    whole, term = np.mean(covered, axis=0)
    assert 0.94 < whole < 0.98
    assert term > 0.94
    assert np.max(pvalues, axis=0)[:2].max() < 1e-6
    assert np.mean(np.array(pvalues)[:, 2] < 0.05) <= 0.12


def test_terms_add_up_and_each_has_its_own_smoothness():
    frame, truth = additive(3000)
    model = fr.SplineRegression().fit(frame, "y")
    fit = model.result_
    effects = [fit.effect(frame[name], name) for name in "agbc"]
    assert_allclose(fit.mean + sum(effects), model.predict(frame))
    assert_allclose(np.mean(effects, axis=1), 0, atol=1e-12)
    assert_allclose(fit.rss, np.square(frame.y - model.predict(frame)).sum())
    assert model.edf_[0] > model.edf_[2] > model.edf_[3] >= 1 - 1e-9
    assert_allclose(model.edf_.sum() + 1, fit.edf)
    assert np.std(model.predict(frame) - truth) < 0.04
    with pytest.warns(fr.UnseenLevelWarning):
        assert_allclose(fit.predict(frame.assign(g="new")), fit.predict(frame) - effects[1])


def test_extrapolation_is_straight_and_less_and_less_sure():
    x, y = wavy()
    fit, steps = fr.spline(x, y), np.array([0, 0.5, 3, 1e6])
    for end, away in (x.min(), -steps), (x.max(), steps):
        band = fit.predict(end + away, "confidence")
        assert_allclose(band.mean, band.mean[0] + away * fit.derivative(end))
        assert (np.diff(band.upper - band.lower) > 0).all()


def test_order_units_and_threads_change_nothing():
    frame, _ = additive(40_000)
    expected = fr.spline(frame, "y").predict(frame[:99])
    moved = frame.assign(a=3e7 * frame.a + 1.7e9, b=1e-30 * frame.b, y=1e6 * frame.y + 1e9)
    fr.set_num_threads(1)
    try:
        fit = fr.spline(moved.sort_values("a"), "y", np.full(len(frame), 1e-8))
    finally:
        fr.set_num_threads(None)
    assert_allclose((fit.predict(moved[:99]) - 1e9) / 1e6, expected, atol=1e-7)


def test_weights():
    x, y = wavy()
    counts = np.random.default_rng(1).integers(0, 4, len(x))
    repeated = fr.spline(x.repeat(counts), y.repeat(counts)).predict(x, "confidence")
    fit = fr.spline(np.where(counts, x, np.nan), y, counts, weight_type="frequency")
    assert_allclose(fit.predict(x, "confidence"), repeated, atol=1e-7)
    kept = fr.spline(x[counts > 0], y[counts > 0], counts[counts > 0])
    assert_allclose(fr.spline(x, y, counts).predict(x), kept.predict(x), atol=1e-7)


def test_any_storage():
    frame, _ = additive()
    X = np.round(frame[["a", "b"]].to_numpy() * 50)
    expected = fr.spline(X, frame.y).predict(X, "confidence")
    for stored in sparse.csr_array(X), np.ascontiguousarray(X, "f4"), X.astype("u1"):
        assert_allclose(
            fr.spline(stored, frame.y).predict(stored, "confidence"), expected, atol=1e-7
        )


def test_missing_values():
    frame, _ = additive()
    frame.loc[5, "b"] = frame.loc[6, "y"] = np.nan
    frame.loc[6, "a"] = 100
    with pytest.raises(ValueError, match="NaN in column 'b', row 5"):
        fr.spline(frame, "y")
    fit, complete = fr.spline(frame, "y", missing="drop"), fr.spline(frame.dropna(), "y")
    assert_allclose(fit.predict(frame[7:]), complete.predict(frame[7:]), atol=1e-7)
    assert np.flatnonzero(np.isnan(fit.predict(frame, "confidence").upper)).tolist() == [5]
    with pytest.raises(ValueError, match="NaN in column 'b', row 5"):
        complete.predict(frame)


def test_three_distinct_values_give_the_group_means():
    random = np.random.default_rng(0)
    x = random.permutation(np.repeat([1.0, 2, 7], 50))
    y = np.where(x == 2, 10, x) + 0.01 * random.standard_normal(150)
    means = [y[x == value].mean() for value in (1, 2, 7)]
    assert_allclose(fr.spline(x, y).predict([1, 2, 7]), means, atol=1e-5)


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 300])
def test_lines_and_constants_are_fitted_exactly(n, method):
    x = wavy(n)[0]
    for y in np.full(n, 0.1), 2 - 3 * x:
        fit = fr.spline(x, y, method=method)
        assert_allclose(fit.predict(x), y, atol=1e-12)
        assert fit.edf == min(n, 2)
        assert "rows" in str(fit.summary())
    assert np.isfinite(fr.spline(x, np.sin(9 * x), method=method).predict(x)).all()


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("kind", ["exact", "gap", "outlier", "far outlier", "skewed", "fast"])
def test_hard_designs(kind, method):
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, 4000)
    truth = np.sin((90 if kind == "fast" else 7) * x)
    noise = 0 if kind == "exact" else 0.3
    if kind == "gap":
        x += 50 * (x > 0.5)
    elif kind == "skewed":
        x = np.exp(5 * x)
    elif "outlier" in kind:
        x[0] = 1e9 if "far" in kind else 1e3
    fit = fr.spline(x, truth + noise * random.standard_normal(4000), method=method)
    assert np.std((fit.predict(x) - truth)[1:]) < 1e-4 + noise / 5


def test_repeated_and_constant_columns():
    x, y = wavy()
    X = np.c_[x, x, np.ones(200)]
    fit = fr.spline(X, y)
    assert_allclose(fit.predict(X), fr.spline(x, y, n_basis=23).predict(x), atol=1e-4)
    assert "not identified: x0, x1, x2" in str(fit.summary())
    assert np.isnan(fit.effect(x, 0, "confidence").upper).all()


def test_no_smooth_term_is_least_squares():
    frame, _ = additive()
    fit, expected = fr.spline(frame, "y", smooth=[]), fr.ols(frame, "y")
    assert_allclose(fit.parameters, expected.parameters[0])
    assert_allclose(fit.stderr, expected.stderr)
    assert_allclose(fit.predict(frame, "prediction"), expected.predict(frame, "prediction"))
    assert_allclose(fr.spline(frame, "y", alpha=1e30).predict(frame), fit.predict(frame), atol=1e-8)


def test_scans_and_dask():
    import dask.dataframe as dd

    frame = additive(150_000)[0].sort_values(["g", "a"], ignore_index=True)
    expected = fr.spline(frame, "y").predict(frame, "confidence")
    batches = [frame[:60_000], frame[:0], frame[60_000:][["c", "b", "y", "a", "g"]]]
    for rows in batches, dd.from_pandas(frame, npartitions=4):
        fit = fr.SplineRegression().fit(fr.scan(rows, target="y")).result_
        assert_allclose(fit.predict(frame, "confidence"), expected, atol=1e-7)
    assert_allclose(fit.predict(fr.scan(batches), "confidence"), expected, atol=1e-7)

    knots = np.linspace(0, 1, 12)
    once = fr.spline(fr.scan(iter(batches), target="y", exclude="g"), knots=knots)
    expected = fr.spline(frame.drop(columns="g"), "y", knots=knots)
    assert_allclose(once.predict(frame), expected.predict(frame), atol=1e-7)
    with pytest.raises(ValueError, match="knots='quantile' needs a second pass"):
        fr.spline(fr.scan(iter(batches), target="y"))


def test_memory_does_not_grow_with_the_rows():
    x, y = wavy(1_000_000)
    fr.spline(x[:99], y[:99])
    tracemalloc.start()
    fr.spline(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_basis": 2}, "n_basis must be"),
        ({"n_basis": {"g": 5}}, "'g' is not smooth"),
        ({"method": "ml"}, "method must be"),
        ({"alpha": -1}, "alpha must be"),
        ({"linear": "aa"}, "did you mean 'a'"),
        ({"smooth": "g"}, "'g' is categorical"),
        ({"smooth": "a", "linear": "b"}, "not both"),
        ({"knots": [0, 0, 1]}, "rising"),
        ({"sample_weight": 0}, "every sample_weight is zero"),
        ({"sample_weight": -1}, "not negative"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        fr.spline(additive(50)[0], "y", **options)


def test_bad_shapes():
    with pytest.raises(ValueError, match="empty"):
        fr.spline([], [])
    with pytest.raises(ValueError, match="y must be one column"):
        fr.spline(np.arange(9), np.ones((9, 2)))
    with pytest.raises(ValueError, match="500 smooth terms have 10,000 functions"):
        fr.spline(np.ones((3, 500)), np.ones(3))
    with pytest.raises(ValueError, match="choose one with column="):
        fr.spline(additive(50)[0], "y").derivative([0.5])


def test_a_column_named_by_a_numpy_integer():
    X = np.random.default_rng(0).random((50, 3))
    fit = fr.spline(X[:, :2], X[:, 2], smooth=np.int64(1))
    assert [term.kind for term in fit.terms] == ["linear", "smooth"]


@pytest.mark.parametrize("method", ["reml", "gcv"])
@pytest.mark.parametrize("n", [30, 50])
def test_many_terms_on_few_rows_do_not_interpolate_noise(n, method):
    ratios = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        X, y, new = random.random((n, 20)), random.standard_normal(n), random.random((200, 20))
        fit, lines = fr.spline(X, y, n_basis=10, method=method), fr.ols(X, y)
        assert fit.df_resid > lines.df_resid / 2
        ratios.append([fit.sigma / lines.sigma, fit.predict(new).std() / lines.predict(new).std()])
    assert_allclose(np.median(ratios, axis=0), 1, atol=0.25)


def test_few_rows_still_show_a_clear_curve():
    random = np.random.default_rng(0)
    X, new = random.random((50, 20)), random.random((200, 20))
    fit = fr.spline(X, 8 * np.sin(7 * X[:, 0]) + random.standard_normal(50), n_basis=10)
    assert np.std(fit.predict(new) - 8 * np.sin(7 * new[:, 0])) < 1.6
    x = np.linspace(0, 1, 12)
    assert_allclose(fr.spline(x, np.sin(5 * x)).predict(x), np.sin(5 * x), atol=0.01)


@pytest.mark.kernels
@pytest.mark.parametrize("p", [1, 3])
def test_small_arrays_get_the_answers_of_frames(p):
    X = np.random.default_rng(0).random((150, 2 * p))[::-1, ::2]
    fit, frame = fr.spline(X, wavy(150)[1]), pd.DataFrame(X)
    for _ in range(2):
        for interval in None, "confidence", "prediction":
            assert_allclose(fit.predict(X, interval), fit.predict(frame, interval))
        for method in fit.effect, fit.derivative:
            assert_allclose(method(X[:, 0], 0, "confidence"), method(frame[0], 0, "confidence"))
        fit = pickle.loads(pickle.dumps(fit))
    with pytest.raises(ValueError, match="infinity"):
        fit.predict(X + np.inf)


@pytest.mark.parametrize("far", [99999, 9999999])
def test_the_residual_sum_is_that_of_the_predictions_beside_a_far_row(far):
    random = np.random.default_rng(0)
    x = np.r_[random.random(34), far]
    y = np.sin(5 * np.minimum(x, 1)) + 0.03 * random.standard_normal(35)
    fit = fr.spline(x, y)
    assert fit.rss == pytest.approx(np.square(fit.predict(x) - y).sum(), rel=2e-5)
