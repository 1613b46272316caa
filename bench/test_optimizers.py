from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, signal

import fastreg as fr


def rosenbrock(size):
    """One long curved valley, with its minimum of 0 at all ones."""

    def fun(x):
        head = x[:-1]
        gap, rest = x[1:] - head * head, 1 - head
        gradient = np.zeros(size)
        gradient[1:] = 200 * gap
        gradient[:-1] -= 400 * gap * head + 2 * rest
        return 100 * (gap @ gap) + rest @ rest, gradient

    return fun, np.zeros(size)


def quartic_bowl(size):
    """A quadratic with curvatures from 1 to 100, plus the square of a sum of squares."""
    random = np.random.default_rng(0)
    curvature, pull = random.uniform(1, 100, size), random.standard_normal(size)

    def fun(x):
        squares = np.einsum("i,i", x, x)
        gradient = curvature + squares / size
        gradient *= x
        gradient -= pull
        along, pulled = np.einsum("i,i", x, gradient), np.einsum("i,i", x, pull)
        return (along - pulled) / 2 - squares**2 / (4 * size), gradient

    return fun, np.ones(size)


def no_higher(ours, theirs):
    assert ours.success
    assert ours.fun <= theirs.fun + 1e-14 * abs(theirs.fun)
    assert np.allclose(ours.x, theirs.x, atol=1e-2)
    return f"{ours.nfev:,} evaluations to {ours.fun:.12g}; {theirs.nfev:,} to {theirs.fun:.12g}"


@pytest.mark.parametrize(
    ("method", "problem", "size", "target"),
    [
        ("BFGS", rosenbrock, 200, 10),
        ("BFGS", quartic_bowl, 200, 10),
        ("L-BFGS-B", rosenbrock, 200, 2),
        ("L-BFGS-B", quartic_bowl, 200, 2),
        ("L-BFGS-B", quartic_bowl, 1_000_000, 3),
        ("CG", quartic_bowl, 200, None),
        ("BFGS", rosenbrock, 2, None),
    ],
)
def test_minimize(race, tiny, method, problem, size, target):
    """Both sides at their defaults, of which ours is the tighter."""
    fun, start = problem(min(size, 10) if tiny else size)
    race(
        f"`minimize`, {method.removesuffix('-B')}, {problem.__name__.replace('_', ' ')}, "
        f"{size:,} parameters",
        lambda: fr.minimize(fun, start, jac=True, method=method),
        {f"SciPy {method}": lambda: optimize.minimize(fun, start, jac=True, method=method)},
        no_higher,
        target,
    )


@pytest.mark.parametrize("n", [100, 1_000_000])
def test_nonlinear_fit(race, tiny, n):
    def decay(x, height, rate, floor):
        return height * np.exp(-rate * x) + floor

    random = np.random.default_rng(0)
    x = random.uniform(0, 5, 100 if tiny else n)
    y = decay(x, 3, 0.7, 1) + 0.05 * random.standard_normal(len(x))

    def ours():
        fit = fr.nonlinear_fit(decay, x, y, [1, 1, 0])
        return fit.params, fit.stderr

    def curve_fit():
        params, covariance = optimize.curve_fit(decay, x, y, [1, 1, 0])
        return params, np.sqrt(np.diag(covariance))

    job = f"`nonlinear_fit` with errors, 3 parameters, {n:,} rows"
    race(job, ours, {"SciPy `curve_fit`": curve_fit}, partial(assert_allclose, rtol=1e-4))


@pytest.mark.parametrize("correlation", [0, 0.95])
@pytest.mark.parametrize("p", [250, 500, 1000, 2000, 4000])
def test_ridge_crossover(race, tiny, p, correlation):
    """Adjacent columns are correlated. "auto" should stay near the faster of the two solvers."""
    random = np.random.default_rng(0)
    X = random.standard_normal((100, 10) if tiny else (12_000, p))
    X = np.ascontiguousarray(signal.lfilter([1], [1, -correlation], X))
    y = X @ random.standard_normal(X.shape[1]) + random.standard_normal(len(X))

    def fit(solver):
        return fr.ridge(X, y, solver=solver).coef

    def check(ours, theirs):
        assert_allclose(ours, theirs, atol=1e-7)

    race(
        f'`ridge`, "auto", 12,000 x {p:,}, correlation {correlation}',
        partial(fit, "auto"),
        {f'`solver="{solver}"`': partial(fit, solver) for solver in ("cholesky", "cg")},
        check,
    )
