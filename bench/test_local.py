import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rivals_r import require_r, run_r
from sklearn.neighbors import KNeighborsRegressor
from statsmodels.nonparametric.kernel_regression import KernelReg
from statsmodels.nonparametric.smoothers_lowess import lowess

import fastreg as fr


def wave(n, n_dims=1):
    """Unsorted. Columns have unit variance, so that every side measures the same distances."""
    random = np.random.default_rng(0)
    x = random.random((n, n_dims))
    y = np.sin(10 * x).sum(axis=1) + 0.3 * random.standard_normal(n)
    return (x / x.std(axis=0)).squeeze(), y


def within(tolerance):
    def check(ours, theirs):
        assert_allclose(ours, theirs, rtol=0, atol=tolerance)
        return f"differs by {np.abs(ours - theirs).max():.0e}"

    return check


def test_exact_line(race, tiny):
    fastlowess = pytest.importorskip("fastlowess")
    x, y = wave(500 if tiny else 100_000)
    rival = fastlowess.Lowess(0.1, iterations=0, delta=0.0, boundary_policy="noboundary")
    race(
        "local linear at each of 100,000 points, span 0.1",
        lambda: fr.local_regression(x, y, 0.1).fitted,
        {"fastlowess, `delta=0`": lambda: rival.fit(x, y).y},
        within(1e-6),
        50,
    )


def test_against_interpolation(race, tiny):
    require_r("stats")
    x, y = wave(500 if tiny else 100_000)
    race(
        "local linear at each of 100,000 points, span 0.1",
        lambda: fr.local_regression(x, y, 0.1).fitted,
        {"R `loess`, interpolating": lambda: run_r("loess.R", np.c_[x, y], 1, 0.1, "interpolate")},
        within(0.1),
        2,
    )


def test_two_dimensions(race, tiny):
    fastloess = pytest.importorskip("fastloess")
    x, y = wave(600 if tiny else 20_000, 2)
    rival = fastloess.Loess(
        0.05,
        iterations=0,
        dimensions=2,
        distance_metric="euclidean",
        surface_mode="direct",
        boundary_policy="noboundary",
    )
    rivals = {"fastloess, direct": lambda: rival.fit(x.ravel(), y).y}
    if shutil.which("Rscript"):
        rivals["R `loess`, direct"] = lambda: run_r("loess.R", np.c_[x, y], 2, 0.05, "direct")
    job = "local linear, 2 columns, 20,000 points, span 0.05"
    race(job, lambda: fr.local_regression(x, y, 0.05).fitted, rivals, within(1e-6), 3)


def test_leave_one_out_bandwidth(race, tiny):
    x, y = wave(60 if tiny else 2000)

    def check(ours, theirs):
        assert theirs.cv_loo(np.array([ours]), theirs.est["lc"]) <= 1.001 * theirs.cv_loo(
            theirs.bw, theirs.est["lc"]
        )
        return f"bandwidth {ours:.4f} against {theirs.bw[0]:.4f}"

    race(
        "leave-one-out bandwidth, 2,000 points",
        lambda: fr.kernel_regression(x, y).bandwidth,
        {"statsmodels `KernelReg`": lambda: KernelReg(y, x, "c", "lc", "cv_ls")},
        check,
        100,
    )


@pytest.mark.parametrize("n", [100, 10_000])
def test_robust(race, tiny, n):
    x, y = wave(100 if tiny else n)
    race(
        f"robust local linear, {n:,} points, span 0.3",
        lambda: fr.local_regression(x, y, 0.3, robust=True).fitted,
        {"statsmodels `lowess`": lambda: lowess(y, x, 0.3, 3, return_sorted=False)},
        within(1e-6),
    )


def test_nearest_neighbours(race, tiny):
    x, y = wave(400 if tiny else 100_000, 3)
    race(
        "mean of 20 neighbours, 3 columns, 100,000 points",
        lambda: fr.KernelRegression(span=20 / len(x), kernel="uniform").fit(x, y).predict(x),
        {"scikit-learn": lambda: KNeighborsRegressor(20, n_jobs=-1).fit(x, y).predict(x)},
        within(1e-9),
    )
