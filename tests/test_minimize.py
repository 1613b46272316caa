"""Whether each method of `minimize` finds the minimum, and knows it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, lsq_linear, rosen, rosen_der, rosen_hess

import fastreg as fr
from fastreg.optimize import Status

START = np.array([-1.2, 1.0])
FAST = ["bfgs", "lbfgs", "cg", "newton"]
each_method = pytest.mark.parametrize("method", [*FAST, "gd"])
each_fast_method = pytest.mark.parametrize("method", FAST)
with_and_without_gradient = pytest.mark.parametrize("exact", [True, False])


def least_squares(scales=(1, 1, 1), y_scale=1.0, noise=1.0, seed=0):
    """The function, its gradient, the start, and the answer from the unscaled columns."""
    random = np.random.default_rng(seed)
    Z = random.standard_normal((200, len(scales)))
    z = Z @ random.uniform(1, 3, len(scales)) + noise * random.standard_normal(200)
    X, y = Z * scales, z * y_scale
    answer = np.linalg.lstsq(Z, z)[0] * y_scale / np.array(scales)
    return lambda w: np.sum((X @ w - y) ** 2), lambda w: 2 * X.T @ (X @ w - y), 0 * answer, answer


def rastrigin(x):
    return 10 * len(x) + np.sum(x * x - 10 * np.cos(2 * np.pi * x))


@pytest.mark.kernels
@each_fast_method
@pytest.mark.parametrize("line_search", ["wolfe", "backtracking"])
@pytest.mark.parametrize("size", [2, 37])
def test_rosenbrock(method, line_search, size):
    found = fr.minimize(rosen, np.zeros(size), (), method, rosen_der, line_search=line_search)
    assert found.success
    assert_allclose(found.x, 1, rtol=1e-6)
    assert found.fun == rosen(found.x)
    assert_array_equal(found.jac, rosen_der(found.x))


@each_method
@with_and_without_gradient
@pytest.mark.parametrize("unit", [1, 1e-4, 1e-60, 1e60])
def test_units_of_the_data_do_not_matter(method, exact, unit):
    fun, jac, start, answer = least_squares([unit] * 3, unit)
    found = fr.minimize(fun, start, method=method, jac=exact and jac)
    assert found.success
    assert_allclose(found.x, answer, rtol=1e-7)


@each_fast_method
@with_and_without_gradient
@pytest.mark.parametrize("scales", [(1e6, 1, 1e-3), tuple(np.geomspace(1e-5, 1e6, 15))])
@pytest.mark.parametrize("seed", range(3))
def test_every_coefficient_is_found_whatever_its_scale(method, exact, scales, seed):
    fun, jac, start, answer = least_squares(scales, seed=seed)
    found = fr.minimize(fun, start, method=method, jac=exact and jac)
    assert found.success
    assert_allclose(found.x, answer, rtol=1e-6)


@each_fast_method
def test_offsets_of_the_value_and_of_x_do_not_matter(method):
    raised = fr.minimize(lambda x: 1e9 + rosen(x), START, method=method, jac=rosen_der)
    moved = fr.minimize(
        lambda x: (rosen(x - 1e6), rosen_der(x - 1e6)), START + 1e6, method=method, jac=True
    )
    assert raised.success and moved.success
    assert_allclose([raised.x, moved.x - 1e6], 1, rtol=1e-4)


@each_fast_method
@with_and_without_gradient
@pytest.mark.parametrize(
    ("fun", "jac", "start", "answer"),
    [
        (lambda x: x @ x, lambda x: 2 * x, [1, 2, 0], 0),
        (lambda x: np.sum(x**4), lambda x: 4 * x**3, [1, 2], 0),
        (rastrigin, lambda x: 2 * x + 20 * np.pi * np.sin(2 * np.pi * x), [0.1, 0.05], 0),
        (lambda x: (x[0] - 3) ** 2, lambda x: [2 * (x[0] - 3), 0], [0, 3], 3),
        (lambda x: np.sum(np.exp(x) - 2 * x), lambda x: np.exp(x) - 2, [30, -5], np.log(2)),
        least_squares(noise=0),
    ],
    ids=["sphere", "singular", "cancelling", "unused parameter", "steep start", "exact fit"],
)
def test_awkward_minima(method, exact, fun, jac, start, answer):
    with np.errstate(over="ignore"):
        found = fr.minimize(fun, start, method=method, jac=exact and jac)
    assert found.success
    assert_allclose(found.x, answer, atol=1e-6)


@each_method
def test_a_start_at_the_minimum_stays_there(method):
    fun, jac, _, answer = least_squares()
    found = fr.minimize(fun, answer, method=method, jac=jac)
    assert found.success
    assert_allclose(found.x, answer, rtol=1e-12)


@pytest.mark.parametrize(
    "options", [*({"method": m} for m in FAST), {"method": "gd", "step": 1.5}], ids=str
)
@pytest.mark.parametrize("outside", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_shortens_the_step(options, outside):
    refused = []

    def fun(x):
        if x.min() > 0:
            return np.sum(x * x / 2 - x - 0.01 * np.log(x)), x - 1 - 0.01 / x
        refused.append(x)
        return outside, None

    found = fr.minimize(fun, [50, 0.02], jac=True, **options)
    assert found.success and (refused or options["method"] != "gd")
    assert_allclose(found.x, (1 + np.sqrt(1.04)) / 2, rtol=1e-6)


def test_a_fixed_step_is_least_mean_squares():
    fun, jac, x, answer = least_squares()
    found = fr.minimize(fun, x, method="gd", jac=jac, step=1e-3, trace=True)
    for recorded in found.trace.x:
        assert_allclose(recorded, x, rtol=1e-13)
        x = x - 1e-3 * jac(x)
    assert found.success
    assert_allclose(found.x, answer, rtol=1e-7)
    assert fr.minimize(fun, 0 * x, method="gd", jac=jac, step=0.1).status == Status.DIVERGED


def test_the_adaptive_step_follows_its_rule():
    fun, jac, x, answer = least_squares()
    found = fr.minimize(fun, x, (), "gd", jac, line_search="adaptive", step=0.5, trace=True)
    length = 0.5
    for recorded in found.trace.x[1:12]:
        while fun(trial := x - length * jac(x) / np.linalg.norm(jac(x))) >= fun(x):
            length *= 0.5
        x, length = trial, 1.2 * length
        assert_allclose(recorded, x, rtol=1e-9)
    assert found.success
    assert_allclose(found.x, answer, rtol=1e-6)


@pytest.mark.parametrize(("method", "flatness"), [("bfgs", 0.9), ("lbfgs", 0.9), ("cg", 0.1)])
def test_steps_meet_the_strong_wolfe_conditions(method, flatness):
    path = fr.minimize(rosen, START, (), method, rosen_der, trace=True, max_iter=15).trace.x
    for x, step in zip(path, np.diff(path, axis=0), strict=False):
        assert rosen(x + step) <= rosen(x) + 1e-4 * rosen_der(x) @ step
        assert abs(rosen_der(x + step) @ step) <= -flatness * rosen_der(x) @ step


@pytest.mark.kernels
def test_lbfgs_directions_are_those_of_the_two_loop_recursion():
    start = np.random.default_rng(0).standard_normal(45)
    path = fr.minimize(
        rosen, start, (), "lbfgs", rosen_der, memory=3, trace=True, max_iter=30
    ).trace.x
    steps, changes = np.diff(path, axis=0), np.diff([rosen_der(x) for x in path], axis=0)
    pairs, n_conjugate = [], 0
    for k in range(1, 30):
        s, y = steps[k - 1], changes[k - 1]
        inverse = np.eye(45) * (s @ y) / (y @ y)
        for s0, y0 in pairs[-1:]:
            near_s, near_y = s - (s @ y0) / (s0 @ y0) * s0, y - (y @ s0) / (s0 @ y0) * y0
            if (s @ y0 - y @ s0) ** 2 < 0.03**2 * (s0 @ y0) * (near_s @ near_y):
                s, y, n_conjugate = near_s, near_y, n_conjugate + 1
        pairs.append((s, y))
        for s, y in pairs[-3:]:
            left = np.eye(45) - np.outer(s, y) / (s @ y)
            inverse = left @ inverse @ left.T + np.outer(s, s) / (s @ y)
        expected = -inverse @ rosen_der(path[k])
        assert_allclose(*(d / np.linalg.norm(d) for d in (steps[k], expected)), atol=1e-10)
    assert 0 < n_conjugate < 28


@pytest.mark.parametrize("condition", [1e2, 1e4])
def test_bfgs_ends_a_quadratic_in_about_as_many_steps_as_it_has_parameters(condition):
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.standard_normal((40, 40)))[0]
    A, b = axes * np.geomspace(1, condition, 40) @ axes.T, random.standard_normal(40)
    found = fr.minimize(lambda x: (x @ A @ x / 2 - b @ x, A @ x - b), 0 * b, jac=True)
    assert found.nfev < 55
    assert_allclose(found.x, np.linalg.solve(A, b), atol=1e-8)


@pytest.mark.parametrize("method", ["bfgs", "lbfgs"])
@pytest.mark.parametrize("seed", range(3))
def test_differences_take_few_more_steps_than_the_gradient(method, seed):
    fun, jac, start, _ = least_squares([1] * 12, seed=seed)
    exact, rough = (fr.minimize(fun, start, method=method, jac=given) for given in (jac, None))
    assert rough.nit <= exact.nit + 5


def test_bfgs_returns_the_inverse_hessian():
    found = fr.minimize(rosen, START, jac=rosen_der)
    assert_allclose(found.hess_inv, np.linalg.inv(rosen_hess(found.x)), rtol=0.05)


def test_newton_takes_one_step_on_a_quadratic_and_escapes_negative_curvature():
    A, b = np.array([[2.0, 1], [1, 3]]), np.array([1.0, 2])
    found = fr.minimize(
        lambda x: (x @ A @ x / 2 - b @ x, A @ x - b), [0, 0], jac=True, hess=lambda _: A
    )
    assert (found.method, found.nit, found.nfev, found.nhev) == ("newton", 1, 2, 2)
    assert_allclose(found.x, np.linalg.solve(A, b))
    assert np.linalg.eigvalsh(rosen_hess([0.0, 5.0]))[0] < 0
    assert_allclose(fr.minimize(rosen, [0, 5], jac=rosen_der, hess=rosen_hess).x, 1)


@pytest.mark.kernels
def test_many_parameters_give_one_answer_on_any_number_of_threads():
    random = np.random.default_rng(0)
    curvature, answer = random.uniform(1, 4, 140_003) * 1e-50, random.standard_normal(140_003)

    def fun(x):
        gradient = curvature * (x - answer)
        return np.einsum("i,i", gradient, x - answer) / 2, gradient

    found = []
    try:
        for count in (1, 3):
            fr.set_num_threads(count)
            found.append(fr.minimize(fun, 0 * answer, jac=True, tol=1e-6))
    finally:
        fr.set_num_threads(None)
    assert found[0].success and found[0].method == "lbfgs"
    assert_allclose(found[0].x, answer, atol=1e-6)
    assert_array_equal(found[0].x, found[1].x)


@pytest.mark.kernels
def test_dropping_idle_pairs_of_a_long_history_costs_few_steps():
    curvature = np.geomspace(1, 50, 100)

    def fun(x):
        """Only the first hundred parameters matter."""
        gap, gradient = x[:100] - 1, np.zeros(len(x))
        gradient[:100] = curvature * np.sinh(gap)
        return curvature @ np.cosh(gap), gradient

    short, long = (fr.minimize(fun, np.zeros(n), jac=True, method="lbfgs") for n in (100, 33_001))
    assert long.success and long.nit <= 1.1 * short.nit
    assert_allclose(long.x[:100], 1, atol=1e-6)


@each_method
def test_failure_is_reported_as_failure(method):
    def status(fun, jac, **options):
        found = fr.minimize(fun, START, method=method, jac=jac, **options)
        assert not found.success
        return found.status

    assert status(rosen, rosen_der, max_iter=3) == Status.ITERATION_LIMIT
    assert status(rosen, lambda x: -rosen_der(x)) == Status.STALLED
    unbounded = status(lambda x: x[0] + x[1] ** 2, lambda x: [1, 2 * x[1]], max_iter=500)
    assert unbounded == (Status.ITERATION_LIMIT if method == "newton" else Status.UNBOUNDED)


@each_method
@pytest.mark.parametrize("seed", range(4))
def test_being_stuck_on_a_kink_is_not_success(method, seed):
    A = np.array([[10.0, -10], [1, 1]])
    start = 3 * np.random.default_rng(seed).standard_normal(2)
    fun, jac = lambda x: 1 + np.abs(A @ (x - 1)).sum(), lambda x: np.sign(A @ (x - 1)) @ A
    found = fr.minimize(fun, start, method=method, jac=jac, max_iter=500)
    assert not found.success or np.allclose(found.x, 1)


@each_fast_method
@with_and_without_gradient
@pytest.mark.parametrize(
    ("bounds", "answer"),
    [
        ([(-2, 0.5), (None, None)], [0.5, 0.25]),
        ([(None, 0.5), (-1e9, 1e9)], [0.5, 0.25]),
        ([(1.5, None), (0, None)], [1.5, 2.25]),
        ([(2, 2), (0, 9)], [2, 4]),
        (Bounds(-1.2, 3), [1, 1]),
    ],
)
def test_bounds(method, exact, bounds, answer):
    hess = rosen_hess if method == "newton" else None
    found = fr.minimize(rosen, [-1.2, 0.3], (), method, exact and rosen_der, hess, bounds=bounds)
    assert found.success
    assert_allclose(found.x, answer, rtol=1e-5)


@each_method
@with_and_without_gradient
@pytest.mark.parametrize("seed", range(3))
def test_bounds_are_reached_exactly_and_never_crossed(method, exact, seed):
    random = np.random.default_rng(seed)
    units = 1 if method == "gd" else 10.0 ** random.integers(-3, 4, 12)
    X, y = 1 + random.standard_normal((40, 12)), 5 * random.standard_normal(40)
    low, high = np.sort(random.standard_normal((2, 12)), axis=0)
    expected = lsq_linear(X, y, (low, high), "bvls")
    X, low, high = X / units, low * units, high * units

    def fun(w):
        assert (low <= w).all() and (w <= high).all()
        return np.sum((X @ w - y) ** 2)

    def jac(w):
        return 2 * (X @ w - y) @ X

    found = fr.minimize(fun, np.zeros(12), (), method, exact and jac, bounds=np.c_[low, high])
    assert found.success
    assert_allclose(found.x / units, expected.x, atol=1e-6)
    assert_array_equal(1 * (found.x == high) - (found.x == low), expected.active_mask)
    assert_allclose(found.jac * units, jac(found.x) * units, atol=1e-3)


@pytest.mark.parametrize(
    "options", [{"starts": 150}, {"method": "annealing"}, {"method": "evolution"}], ids=str
)
def test_searches_find_the_lowest_of_many_minima_repeatably(options):
    def search():
        bounds = [(-3, 4)] * 2
        return fr.minimize(
            lambda x: rastrigin(x - 1), [2.9, -1.2], bounds=bounds, seed=1, **options
        )

    assert fr.minimize(lambda x: rastrigin(x - 1), [2.9, -1.2]).fun > 1
    found = search()
    assert found.success and found.fun == found.start_values.min()
    assert_allclose(found.x, 1, atol=1e-6)
    assert_array_equal(found.x, search().x)


def test_starts_where_the_function_is_undefined_are_passed_over():
    found = fr.minimize(lambda x: (x[0] - 2) ** 2 if x[0] > 0 else np.nan, [-1], starts=[[-3], [1]])
    assert_allclose(found.x, 2)
    assert_allclose(found.start_values, [np.inf, np.inf, 0], atol=1e-12)


@each_fast_method
@pytest.mark.parametrize(
    "coarse",
    [
        lambda x: np.float32(rosen(x)),
        lambda x: rosen(x.astype(np.float32)),
        lambda x: round(rosen(x), 4),
    ],
)
def test_a_stair_of_a_rounded_value_is_no_success(method, coarse):
    found = fr.minimize(coarse, START, method=method, max_iter=300)
    assert not found.success or found.fun < 1e-2


@each_fast_method
@pytest.mark.parametrize(("start", "high"), [([1e-30, 1e-12], None), ([1e-20, 1 - 1e-16], 1)])
def test_a_start_just_inside_a_bound(method, start, high):
    options = {"method": method, "bounds": [(0, high)] * 2, "max_iter": 100}
    found = fr.minimize(lambda x: np.sum((x - 0.3) ** 2) + 1, start, **options)
    assert found.success
    assert_allclose(found.x, 0.3, rtol=1e-6)


def test_differences_find_their_scale_from_a_tiny_start():
    assert_allclose(fr.minimize(lambda x: np.sum((x - 0.3) ** 2) + 1, [1e-30, 1]).x, 0.3, rtol=1e-6)


def test_a_fixed_step_that_overflows_has_diverged():
    with np.errstate(all="ignore"):
        assert (
            fr.minimize(rosen, START, jac=rosen_der, method="gd", step=1).status == Status.DIVERGED
        )
