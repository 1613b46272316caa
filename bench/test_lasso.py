import tracemalloc
from contextlib import ExitStack
from functools import lru_cache, partial

import numpy as np
import pytest
import rivals_lasso as rivals
from lasso_oracle import correlated, duality_gaps, scattered
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets, linear_model

import fastreg as fr

# Each rival's `tol`: its default, and those at which its gap comes to about 1e-6 and 1e-9.
TOLERANCES = {
    "default": {"adelie": 1e-7, "glmstar": 1e-7, "celer": 1e-6, "scikit-learn": 1e-4},
    "1e-6": {"adelie": 1e-13, "glmstar": 1e-13, "celer": 1e-6, "scikit-learn": 1e-6},
    "1e-9": {"adelie": 1e-19, "glmstar": 1e-19, "celer": 1e-9, "scikit-learn": 1e-9},
}
LARGEST_GAPS = {"default": 1e-1, "1e-6": 1e-3, "1e-9": 1e-6}


@lru_cache(maxsize=1)
def centred_problem(n, p, correlation):
    """Wide data are in Fortran order, which the rivals would otherwise copy them to."""
    X, y = correlated(n, p, correlation)
    return np.asarray(X - X.mean(axis=0), order="F" if p > n else "C"), y - y.mean()


@pytest.fixture
def race_paths(race, tmp_path):
    def run(job, X, y, accuracy, target, limit=None, leave_out=()):
        alphas = np.array(fr.lasso_path(X, y).alphas)

        def worst_gap(coefs):
            coefs = coefs.toarray() if sparse.issparse(coefs) else coefs
            return duality_gaps(X, y, alphas, coefs).max()

        def check(ours, theirs):
            our_gap, their_gap = worst_gap(ours), worst_gap(theirs)
            assert our_gap <= 1e-9
            assert their_gap <= LARGEST_GAPS[accuracy]
            return f"gap {our_gap:.0e} against {their_gap:.0e}"

        with ExitStack() as stack:
            fits = {name: partial(fit, X, y, alphas) for name, fit in rivals.IN_PROCESS.items()}
            if rivals.ADELIE_PYTHON:
                fits["adelie"] = stack.enter_context(rivals.adelie_path(X, y, alphas, tmp_path))
            chosen = {name: fit for name, fit in fits.items() if name not in leave_out} or fits
            against = {
                name: partial(fit, TOLERANCES[accuracy][name]) for name, fit in chosen.items()
            }
            race(job, lambda: fr.lasso_path(X, y, alphas).coefs, against, check, target, limit)

    return run


@pytest.mark.parametrize(("accuracy", "target"), [("default", 2), ("1e-6", 10)])
@pytest.mark.parametrize(("n", "p", "correlation"), [(500, 20_000, 0.5), (200, 10_000, 0.9)])
def test_wide_path(race_paths, limit, tiny, n, p, correlation, accuracy, target):
    X, y = centred_problem(*((10, 260) if tiny else (n, p)), correlation)
    job = f"`lasso_path`, {n} x {p:,}, correlation {correlation}, rival at {accuracy} gap"
    # scikit-learn needs about as long for its default gap as the others for the small one.
    leave_out = [] if accuracy == "default" else ["scikit-learn"]
    race_paths(job, X, y, accuracy, target, limit(X.nbytes), leave_out)


@pytest.mark.parametrize(("n", "p", "target"), [(200_000, 100, 3), (5000, 1000, 2)])
def test_tall_path(race_paths, limit, tiny, n, p, target):
    X, y = centred_problem(*((60, 10) if tiny else (n, p)), 0.5)
    least = limit(X.nbytes, X.size * X.shape[1])
    race_paths(f"`lasso_path`, {n:,} x {p:,}", X, y, "default", target, least, ["celer"])


def test_sparse_path(race_paths, tiny):
    X, y = scattered(*((20, 260, 0.2) if tiny else (20_000, 100_000, 0.001)))
    job = "`lasso_path`, sparse 20,000 x 100,000 at 0.1%, equal gap"
    # scikit-learn and celer are too slow here to wait for.
    race_paths(job, X, y - y.mean(), "1e-9", 2, leave_out=["scikit-learn", "celer"])


def race_fits(race, job, X, y, alpha, target=None):
    def check(ours, theirs):
        our_gap, their_gap = duality_gaps(X, y, [alpha] * 2, np.array([ours, theirs]))
        assert our_gap <= 1e-9
        assert_allclose(ours, theirs, atol=0.05 * np.abs(ours).max())
        return f"gap {max(our_gap, 1e-16):.0e} against {their_gap:.0e}"

    against = {"scikit-learn": lambda: linear_model.Lasso(alpha).fit(X, y).coef_}
    race(job, lambda: fr.Lasso(alpha).fit(X, y).coef_, against, check, target)


def test_small_fit(race):
    race_fits(race, "`Lasso.fit`, 442 x 10", *datasets.load_diabetes(return_X_y=True), 0.1, 5)


@pytest.mark.parametrize(("n", "p"), [(200_000, 100), (5000, 1000), (500, 20_000)])
def test_large_fit(race, tiny, n, p):
    X, y = centred_problem(*((60, 10) if tiny else (n, p)), 0.5)
    alpha = fr.lasso_path(X, y, 1).alphas[0] / 10
    race_fits(race, f"`Lasso.fit` at a tenth of the largest alpha, {n:,} x {p:,}", X, y, alpha)


@pytest.mark.parametrize(("n", "p"), [(500, 20_000), (200_000, 100)])
def test_path_does_not_copy_x(tiny, n, p):
    X, y = centred_problem(*((60, 10) if tiny else (n, p)), 0.5)
    tracemalloc.start()
    path = fr.lasso_path(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - path.coefs.nbytes < X.nbytes / 4 + (1 << 20)
