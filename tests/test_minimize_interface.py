"""The arguments, callbacks and result of `minimize`."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der, rosen_hess

import fastreg as fr
from fastreg.optimize import Status

START = np.array([-1.2, 1.0])


@pytest.mark.parametrize("size", [3, 20_000])
def test_the_function_may_keep_or_spoil_its_argument(size):
    kept, start = [], np.arange(size, dtype=float)

    def keeping(x):
        kept.append((x, x.copy()))
        return np.sum((x - 1) ** 2), 2 * (x - 1)

    def spoiling(x):
        x -= 1
        x.flags.writeable = False
        return np.sum(x**2), 2 * x

    for fun in (keeping, spoiling):
        assert_allclose(fr.minimize(fun, start, jac=True).x, 1)
    assert all(np.array_equal(*pair) for pair in kept)
    assert_array_equal(start, np.arange(size))


def test_counts_arguments_and_the_trace():
    calls = {"fun": 0, "jac": 0}

    def counted(name, function):
        def call(x, shift):
            calls[name] += 1
            return function(x - shift)

        return call

    found = fr.minimize(
        counted("fun", rosen), START, 2, "BFGS", counted("jac", rosen_der), trace=True
    )
    assert_allclose(found["x"], 3)
    assert (found.nfev, found.njev) == (calls["fun"], calls["jac"])
    assert len(found.trace.x) == found.nit + 1
    assert_array_equal(found.trace.x[[0, -1]], [START, found.x])
    assert_allclose(found.trace.fun, [rosen(x - 2) for x in found.trace.x])
    calls["fun"] = 0
    assert fr.minimize(counted("fun", rosen), START, args=(2,)).nfev == calls["fun"]
    assert fr.minimize(rosen, START, method="L-BFGS-B", options={"maxiter": 4}).nit == 4
    # The tolerance is a share of the value, so it needs a minimum above zero.
    loose, tight = (fr.minimize(lambda x: 1 + rosen(x), START, tol=tol) for tol in (1e-2, None))
    assert loose.nit < tight.nit


def test_scipy_options():
    def run(**options):
        return fr.minimize(
            lambda x: 1 + rosen(x), START, (), "L-BFGS-B", rosen_der, options=options
        )

    usual = run(maxfun=15000, maxiter=np.inf, maxls=20, eps=1e-8, iprint=-1, disp=None)
    assert_array_equal(usual.x, run().x)
    loose = run(ftol=1e-4)
    assert loose.success and loose.nit < usual.nit and loose.fun - 1 < 1e-4
    assert run(ftol=1e-4, gtol=1e-8).nit == usual.nit
    cut = run(maxfun=10, return_all=True)
    assert cut.status == Status.EVALUATION_LIMIT and not cut.success and 10 <= cut.nfev < 14
    assert_array_equal(cut.allvecs[-1], cut.x)


def test_callbacks_of_both_kinds():
    seen = []
    found = fr.minimize(rosen, START, jac=rosen_der, callback=seen.append, trace=True)
    assert_array_equal(seen, found.trace.x[1:])

    def stop(intermediate_result):
        if intermediate_result.fun < 1:
            raise StopIteration

    stopped = fr.minimize(rosen, START, jac=rosen_der, callback=stop)
    assert stopped.status == Status.CALLBACK and not stopped.success
    assert stopped.fun == found.trace.fun[found.trace.fun < 1][0]


@pytest.mark.parametrize("argument", ["fun", "jac", "hess", "callback"])
@pytest.mark.parametrize("after", [0, 3])
def test_exceptions_propagate(argument, after):
    functions = {"fun": rosen, "jac": rosen_der, "hess": rosen_hess, "callback": len}
    original, lives = functions[argument], list(range(after))
    functions[argument] = lambda x: (lives.pop(), original(x))[1]
    with pytest.raises(IndexError, match="pop from empty list"):
        fr.minimize(x0=START, **functions)


def test_a_signal_interrupts_a_long_run():
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            # A built-in function, which never lets Python look at signals by itself.
            fr.minimize(np.add.reduce, [1], (), "gd", np.ones_like, step=1e-9, max_iter=10**12)
    finally:
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x0": []}, "x0 must be a vector"),
        ({"x0": [[1, 2]]}, "x0 must be a vector"),
        ({"x0": [1, np.nan]}, "x0 must be finite"),
        ({"fun": 3}, "fun must be callable"),
        ({"fun": lambda x: x}, r"one real number, not an array of shape \(2,\)"),
        ({"fun": lambda x: None}, "one real number, not None"),
        ({"fun": lambda x: (1.0, x)}, "pass jac=True"),
        ({"fun": lambda x: np.nan}, "not finite at the starting point"),
        ({"jac": lambda x: x * np.inf}, "not finite at the starting point"),
        ({"jac": True}, r"must return \(value, gradient\)"),
        ({"jac": lambda x: x[:1]}, "jac must hold 2 numbers"),
        ({"jac": lambda x: x * 1j}, "jac must hold real numbers"),
        ({"hess": lambda x: x}, "hess must hold 4 numbers"),
        ({"method": "simplex"}, "method must be one of"),
        ({"method": "annealing"}, "needs finite bounds"),
        ({"method": "bfgs", "x0": np.ones(20_000)}, "at most 10,000 parameters"),
        ({"line_search": "adaptive"}, 'needs method="gd"'),
        ({"method": "gd", "line_search": "fixed"}, "needs step"),
        ({"step": 0.1}, "step needs"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 1.5}, "max_iter must be a whole number"),
        ({"options": {"speed": 1}}, "each key of options"),
        ({"options": {"ftol": -1}}, "ftol must be"),
        ({"options": {"maxfun": "9"}}, "maxfun must be"),
        ({"bounds": [(0, 1)] * 3}, "each of the 2 parameters"),
        ({"bounds": [(0, 1), (2, 1)]}, "no number lies from 2.0 to 1.0"),
        ({"starts": 0}, "starts must be"),
        ({"starts": 2, "seed": -1}, "seed must be"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fr.minimize(**{"fun": rosen, "x0": START} | options)


def test_the_result_reads_as_a_mapping():
    found = fr.minimize(rosen, START, options={"maxiter": 3.0})
    assert "x" in found
    assert dict(found)["nit"] == found.get("nit") == found.get("absent", 3) == 3
