import numpy as np
import pytest
from scipy import optimize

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
