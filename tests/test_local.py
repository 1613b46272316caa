"""Kernel and local regression against a direct weighted solve at each point."""

import pickle
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import assert_close
from reference_data import real
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.nonparametric.smoothers_lowess import lowess

import fastreg as fr

KERNELS = {
    "tricube": lambda u: np.clip(1 - u**3, 0, None) ** 3,
    "biweight": lambda u: np.clip(1 - u**2, 0, None) ** 2,
    "epanechnikov": lambda u: np.clip(1 - u**2, 0, None),
    "triangular": lambda u: np.clip(1 - u, 0, None),
    "uniform": lambda u: 1.0 * (u <= 1),
    "gaussian": lambda u: np.exp(-(u**2) / 2),
}


def operator(x, queries, degree=1, kernel="tricube", span=None, bandwidth=None, weights=None):
    """The matrix that takes y to the fit at each query."""
    x, queries = x.reshape(len(x), -1), queries.reshape(len(queries), -1)
    weights = np.ones(len(x)) if weights is None else weights
    rows = []
    for query in queries:
        offsets = (x - query) / (x.std(axis=0) if span else bandwidth)
        if span:
            radius = np.sort(np.linalg.norm(offsets, axis=1))[int(span * len(x) + 1e-9) - 1]
            offsets /= radius / (2.5 if kernel == "gaussian" else 1)
        u = np.linalg.norm(offsets, axis=1)
        roots = np.sqrt(weights * KERNELS[kernel](u * (1 - 1e-15)))
        terms = [
            offsets[:, list(columns)].prod(axis=1)
            for power in range(degree + 1)
            for columns in combinations_with_replacement(range(x.shape[1]), power)
        ]
        rows.append(np.linalg.pinv(np.transpose(terms) * roots[:, None], 1e-14)[0] * roots)
    return np.array(rows)


def curve(n=600, n_dims=1, seed=0):
    random = np.random.default_rng(seed)
    x = random.beta(2, 3, (n, n_dims)) * np.geomspace(1, 50, n_dims)
    return x, np.sin(8 * x[:, 0]) + 0.3 * random.standard_normal(n)


@pytest.mark.kernels
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("n_dims", [1, 2])
@pytest.mark.parametrize("by_span", [True, False])
def test_equals_a_direct_solve(kernel, degree, n_dims, by_span):
    x, y = curve(n_dims=n_dims)
    queries = np.r_[x[:40], np.linspace(x.mean(axis=0) / 2, x.mean(axis=0) * 1.7, 110)]
    bandwidth = x.std(axis=0) * n_dims * (0.25 if kernel == "gaussian" else 0.7)
    options = {"span": 0.15} if by_span else {"bandwidth": bandwidth}
    fit = fr.local_regression(x, y, degree=degree, kernel=kernel, **options)
    expected = operator(x, queries, degree, kernel, **options)
    assert_close(fit.predict(queries), expected @ y, 1e-9)
    assert_close(fit.fitted[:40], expected[:40] @ y, 1e-9)
    assert_allclose(fit.stderr(queries) / fit.sigma, np.linalg.norm(expected, axis=1), 1e-7)


@pytest.mark.kernels
@pytest.mark.parametrize("kernel", ["tricube", "gaussian"])
@pytest.mark.parametrize(
    "spread",
    [
        lambda x: 1.7e9 + np.round(3e7 * x),
        lambda x: np.round(x, 2),
        lambda x: x + 100 * (x > 0.4),
        lambda x: np.exp(15 * x),
        lambda x: x * 1e-100,
    ],
    ids=["timestamps", "ties", "gap", "skewed", "tiny"],
)
def test_long_awkward_columns(spread, kernel):
    x, y = curve(6000)
    x = spread(x[:, 0])
    y = 1e6 + y
    outside = x.min() + np.ptp(x) * np.array([-0.05, 1.05])
    fit = fr.local_regression(x, y, 0.1, 2, kernel=kernel)
    expected = operator(x, np.r_[x[:60], outside], 2, kernel, 0.1) @ (y - 1e6)
    assert_close(fit.fitted[:60] - 1e6, expected[:60], 1e-8)
    if np.ptp(x) < 10 * x.std() and kernel == "tricube":
        assert_close(fit.predict(outside) - 1e6, expected[60:], 1e-6)


def test_a_huge_value_leaves_no_trace_outside_its_window():
    x, y = np.linspace(0, 1, 3000), np.cos(np.arange(3000))
    weights = np.ones(3000)
    clean = fr.local_regression(x, y, bandwidth=0.1).fitted
    y[500], weights[1500] = 1e15, 1e15
    fit = fr.local_regression(x, y, bandwidth=0.1, sample_weight=weights)
    far = (np.abs(x - x[500]) > 0.1001) & (np.abs(x - x[1500]) > 0.1001)
    assert_close(fit.fitted[far], clean[far], 1e-9)


def test_cars_as_in_r():
    cars = real("cars")
    fit = fr.local_regression(cars["speed"], cars["dist"], span=0.75, degree=2)
    speeds = np.arange(5, 31, 5)
    published = [7.741006, 21.865315, 41.205226, 56.445263, 95.300523, 168.190283]
    assert_allclose(fit.predict(speeds), published, atol=1e-6)
    # R approximates the degrees of freedom of sigma, which scales all of these alike.
    ratios = fit.stderr(speeds) / [7.565991, 4.119331, 4.714469, 4.061865, 8.306901, 33.683999]
    assert_allclose(ratios, ratios[0], 1e-6)
    assert ratios[0] == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("n_dims", [1, 3])
def test_sigma_and_degrees_of_freedom_under_weights(n_dims):
    x, y = curve(200, n_dims)
    weights = np.random.default_rng(1).uniform(0.2, 3, 200)
    options = {"bandwidth": x.std(axis=0) * n_dims * 1.5}
    fit = fr.local_regression(x, y, sample_weight=weights, **options)
    hat = operator(x, x, weights=weights, **options)
    df = np.square(np.sqrt(weights[:, None] / weights) * (np.eye(200) - hat)).sum()
    assert fit.edf == pytest.approx(np.trace(hat))
    assert fit.sigma == pytest.approx(np.sqrt(weights @ (y - hat @ y) ** 2 / df))
    assert_allclose(fit.stderr(x), fit.sigma * np.sqrt(hat**2 @ (1 / weights)), 1e-7)


@pytest.mark.parametrize("robust", [False, True])
def test_intervals_cover(robust):
    random, grid, hits = np.random.default_rng(2), np.linspace(0, 1, 11), []
    for _ in range(200):
        x = random.random(150)
        fit = fr.local_regression(x, x**2 + random.standard_normal(150), 0.6, 2, robust=robust)
        _, lower, upper = fit.predict(grid, "confidence", level=0.9)
        _, low, high = fit.predict(grid, "prediction", level=0.9)
        new = grid**2 + random.standard_normal(11)
        hits.append([(lower < grid**2) & (grid**2 < upper), (low < new) & (new < high)])
    assert_allclose(np.mean(hits, axis=(0, 2)), 0.9, atol=0.035)


def test_robust_fit_equals_lowess():
    x, y = curve(400)
    y[::15] += 8
    expected = lowess(y, x[:, 0], 0.2, 3, return_sorted=False)
    assert_close(fr.local_regression(x, y, 0.2, robust=True).fitted, expected, 1e-8)
    chosen = fr.local_regression(x, y, robust=True)
    assert np.std(chosen.fitted - np.sin(8 * x[:, 0])) < 0.12
    assert chosen.sigma == pytest.approx(0.3, rel=0.25)


@pytest.mark.parametrize("span", [None, 0.1, 0.2, 0.75])
@pytest.mark.parametrize("n", [41, 1001])
@pytest.mark.parametrize("at", [0.3, 0.5])
def test_robust_fit_ignores_one_spike(span, n, at):
    y = np.zeros(n)
    y[int(at * n)] = 10
    assert_allclose(fr.local_regression(np.arange(n), y, span, robust=True).fitted, 0, atol=1e-6)


@pytest.mark.parametrize("span", [None, 0.05, 0.3, 2 / 3, 1])
@pytest.mark.parametrize("degree", [1, 2])
def test_three_distinct_values_give_the_group_means(span, degree):
    random = np.random.default_rng(3)
    group = random.permutation(np.repeat([0, 1, 2], 20))
    y = np.array([1, 5, 2])[group] + random.standard_normal(60)
    fit = fr.local_regression(0.1 * (1 + group), y, span, degree)
    assert_close(fit.fitted, (np.bincount(group, y) / 20)[group])
    assert np.isfinite(fit.predict([-5, 0.15, 0.21, 9])).all()


@pytest.mark.parametrize("kernel", ["tricube", "gaussian"])
@pytest.mark.parametrize("n_dims", [1, 2])
def test_an_empty_window_takes_the_nearest_points(kernel, n_dims):
    x = np.repeat([[0.0], [0], [10], [20]], n_dims, axis=1)
    fit = fr.kernel_regression(x, [1, 3, 6, 7], 1e-3, kernel=kernel)
    queries = np.repeat([[-1e9], [4], [5], [6], [1e6]], n_dims, axis=1)
    assert_close(fit.predict(queries), np.array([2, 2, 10 / 3, 6, 7]))


@pytest.mark.parametrize("n_dims", [1, 2])
@pytest.mark.parametrize(("degree", "kernel"), [(0, "gaussian"), (1, "gaussian"), (0, "biweight")])
def test_leave_one_out_equals_refits(n_dims, degree, kernel):
    x, y = curve(40, n_dims)
    x[0] += 3
    x[5:8] = x[5]
    fit = fr.local_regression(x, y, degree=degree, bandwidth="cv", kernel=kernel)
    best = np.argmin(fit.loo_errors)
    assert np.ravel(fit.bandwidth)[0] == pytest.approx(fit.widths[best])
    for index in (best, len(fit.widths) // 2, -1):
        options = {"bandwidth": fit.widths[index] * fit.units / fit.units[0], "kernel": kernel}
        errors = [
            y[i]
            - fr.local_regression(np.delete(x, i, 0), np.delete(y, i), None, degree, **options)
            .predict(x[i : i + 1])
            .item()
            for i in range(40)
        ]
        counted = np.minimum(np.abs(errors), np.ptp(y))
        assert fit.loo_errors[index] == pytest.approx(np.mean(counted**2), rel=1e-6)


@pytest.mark.parametrize("fit", [fr.local_regression, fr.kernel_regression])
@pytest.mark.parametrize(
    ("n", "n_dims", "error"), [(300, 1, 0.11), (5000, 1, 0.04), (2500, 2, 0.12)]
)
def test_the_chosen_width_recovers_the_curve(fit, n, n_dims, error):
    x, y = curve(n, n_dims)
    assert np.std(fit(x, y).fitted - np.sin(8 * x[:, 0])) < error


@pytest.mark.parametrize("fit", [fr.local_regression, fr.kernel_regression])
@pytest.mark.parametrize("n_dims", [1, 2])
@pytest.mark.parametrize("robust", [0, 2])
def test_weights_units_and_order_change_nothing(fit, n_dims, robust):
    x, y = curve(400, n_dims)
    counts = np.random.default_rng(4).integers(0, 4, 400)
    expected = fit(x, y, sample_weight=counts, robust=robust).predict(x)
    rows = np.random.default_rng(5).permutation(np.repeat(np.arange(400), counts))
    other = fit(100 + x[rows] * 37, 1e-5 * y[rows], robust=robust)
    assert_close(other.predict(100 + x * 37) * 1e5, expected, 1e-7)


def test_degenerate_data():
    assert_close(fr.local_regression([3.0], [7.0]).predict([0, 3]), np.array([7.0, 7]))
    assert_close(fr.kernel_regression([3, 3], [7, 9]).predict([0, 3]), np.array([8.0, 8]))
    assert np.isnan(fr.local_regression([1, 2], [7, 9], 2.0).sigma)
    x, y = curve(300)
    plain = fr.local_regression(x, y, 0.3).fitted
    assert_close(fr.local_regression(np.c_[x, np.full(300, 0.1), -2 * x], y, 0.3).fitted, plain)
    assert fr.local_regression(x, y, 0.3).predict(x[:0]).shape == (0,)


def test_frames_missing_values_and_copies():
    x, y = curve(200, 2)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y})
    frame.loc[0, "a"] = np.nan
    with pytest.raises(ValueError, match="'a'"):
        fr.local_regression(frame, "y")
    fit = pickle.loads(pickle.dumps(fr.local_regression(frame, "y", 0.4, missing="drop")))
    expected = fr.local_regression(x[1:], y[1:], 0.4)
    x[:] = y[:] = 0
    assert (fit.n_obs, fit.n_dropped) == (199, 1)
    assert_close(fit.predict(frame[["y", "b", "a"]]), np.r_[np.nan, expected.fitted])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"span": 0}, "span"),
        ({"span": "auto"}, "span"),
        ({"span": 0.5, "bandwidth": 1}, "not both"),
        ({"bandwidth": [1, 2]}, "bandwidth"),
        ({"bandwidth": -1}, "bandwidth"),
        ({"bandwidth": 1e-300}, "bandwidth"),
        ({"degree": 3}, "degree"),
        ({"kernel": "box"}, "kernel"),
        ({"robust": 0.5}, "robust"),
        ({"sample_weight": [1, -1, 1]}, "negative"),
        ({"sample_weight": [0, 0, 0]}, "weight"),
        ({"y": np.ones((3, 2))}, "one target"),
        ({"X": [1, np.inf, 2]}, "inf"),
        ({"X": [1, 1e200, 2]}, "smaller"),
        ({"X": np.ones((3, 40)), "degree": 2}, "861 terms"),
        ({"X": pd.DataFrame({"g": list("aba")})}, "'g'"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.local_regression(**{"X": [1, 2, 3], "y": [1, 4, 9]} | options)


@parametrize_with_checks([fr.LocalRegression(), fr.KernelRegression()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def sine(seed=0, n=300):
    random = np.random.default_rng(seed)
    return random.uniform(0, 10, n), 0.3 * random.standard_normal(n)


def distance_from_sine(fit):
    grid = np.linspace(0.5, 9.5, 50)
    return np.sqrt(np.mean((fit.predict(grid) - np.sin(grid)) ** 2))


@pytest.mark.parametrize("far", [99, 1e6])
@pytest.mark.parametrize("degree", [1, 2])
def test_one_far_row_does_not_decide_the_width(far, degree):
    x, noise = sine()
    fit = fr.local_regression(np.r_[x, far], np.r_[np.sin(x) + noise, 0], degree=degree)
    assert distance_from_sine(fit) < 0.11


@pytest.mark.parametrize("seed", range(3))
def test_very_unequal_precisions_help_the_default_fit(seed):
    x, noise = sine(seed)
    weights = np.random.default_rng(9).lognormal(0, 3, len(x))
    y = np.sin(x) + noise / np.sqrt(weights)
    assert distance_from_sine(fr.local_regression(x, y, sample_weight=weights)) < 0.08
    assert fr.local_regression(x, y, "cv", sample_weight=weights).bandwidth is None


@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"degree": 0, "bandwidth": "cv"}], ids=str)
def test_well_replicated_values_are_not_smoothed_away(options):
    x, noise = sine(n=3000)
    levels = x.round().astype(int)
    y = levels % 2 + noise
    means = np.bincount(levels, y) / np.bincount(levels)
    assert_allclose(fr.local_regression(levels, y, **options).fitted, means[levels], atol=0.01)


def test_widths_are_those_of_a_column_that_varies():
    x, noise = sine()
    fit = fr.kernel_regression(np.c_[np.ones_like(x), x], np.sin(x) + noise)
    assert fit.widths[fit.loo_errors.argmin()] == pytest.approx(fit.bandwidth[1])


@pytest.mark.parametrize("fit", [fr.local_regression, fr.kernel_regression])
@pytest.mark.parametrize("counts", [[2] * 3, [20] * 3, [2] * 5, [9, 30, 4, 7, 11], [10] * 24])
@pytest.mark.parametrize("n_dims", [1, 2])
def test_replicates_without_noise_give_the_group_means(fit, counts, n_dims):
    random = np.random.default_rng(0)
    group = random.permutation(np.repeat(np.arange(len(counts)), counts))
    x, y = np.c_[group, group % 3][:, :n_dims], random.standard_normal(len(counts))[group]
    assert_allclose(fit(x, y).fitted, y, atol=1e-6)


@pytest.mark.kernels
@pytest.mark.parametrize("n_dims", [2, 3, 9])
@pytest.mark.parametrize(
    ("kernel", "degree", "span"),
    [("uniform", 0, 0.004), ("tricube", 1, 0.03), ("gaussian", 0, 0.01)],
)
def test_small_windows_among_many_points(n_dims, kernel, degree, span):
    x, y = curve(1500, n_dims)
    queries = np.r_[x[:30], 1.1 * x[30:60]]
    fit = fr.local_regression(x, y, span, degree, kernel=kernel)
    expected = operator(x, queries, degree, kernel, span) @ y
    assert_close(fit.predict(queries), expected, 1e-8)
    assert_close(fit.fitted[:30], expected[:30], 1e-8)


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(24))
def test_awkward_clouds_equal_a_direct_solve(seed):
    random = np.random.default_rng(seed)
    n, n_dims = random.integers(150, 1200), random.choice([2, 2, 3, 4, 5])
    x = [
        random.standard_normal((n, n_dims)),
        random.standard_t(2, (n, n_dims)),
        random.integers(0, 25, (n, n_dims)),
        random.random((n, n_dims)) + 9 * (random.random((n, 1)) < 0.3),
    ][seed % 4].astype(float)
    y, degree = random.standard_normal(n), random.integers(3 if n_dims < 4 else 2)
    options = {"kernel": random.choice(list(KERNELS)), "span": random.choice([0.2, 0.5, 1])}
    fit = fr.local_regression(x, y, degree=degree, **options)
    queries = np.r_[x[:15], x[15:30] + 0.1]
    expected = operator(x, queries, degree, **options) @ y
    assert_close(np.r_[fit.fitted[:15], fit.predict(queries[15:])], expected, 1e-7)


def test_summary():
    x, y = curve(100, 2)
    model = fr.KernelRegression([0.1, 9]).fit(x, y)
    assert model.summary().to_frame()["bandwidth"].to_dict() == {"x0": 0.1, "x1": 9}
    assert f"{model.score(x, y):.4f}" in str(model.summary())
    assert "span was chosen" in str(fr.local_regression([3.0], [7.0]).summary())
