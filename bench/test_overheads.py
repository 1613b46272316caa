"""Starting up, a user's own threads, and the wait after Ctrl-C."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from every_fit import FITS
from fresh_process import run
from oracles import assert_close, problem
from racing import Row, duration, timed

import fastreg as fr

THREADS = 4


def test_import_and_first_fit(race):
    script = "import fastreg as fr; print(round(fr.ols([[0], [1], [2]], [1, 4, 7]).coef[0]))"

    def check(ours, _):
        assert ours == "3"

    against = {"importing `sklearn.linear_model`": lambda: run("import sklearn.linear_model")}
    race("A new Python that imports fastreg and fits `ols`", lambda: run(script), against, check, 2)


@pytest.mark.parametrize("n", [200, 5000])
@pytest.mark.parametrize(
    "name", ["ols", "Ridge", "Lasso", "lasso_path", "RidgeCV", "LassoCV", "GLM", "SubsetRegression"]
)
def test_small_fits_in_a_pool(quick_race, tiny, name, n):
    X, y, _ = problem(n, 7)
    seconds = min(timed(lambda: FITS[name](X, y))[0] for _ in range(3))
    count = 1 if tiny else int(0.06 / seconds) + 1

    def share(_):
        for _ in range(count):
            model = FITS[name](X, y)
        return model.predict(X[:3])

    with ThreadPoolExecutor(THREADS) as pool:
        quick_race(
            f"`{name}`, {n:,} x 7, many times in {THREADS} threads",
            lambda: list(pool.map(share, range(THREADS))),
            {"one thread": lambda: list(map(share, range(THREADS)))},
            assert_close,
        )


def longest_deafness(call):
    """The longest that a signal would have waited during the call, in seconds."""
    times = [time.perf_counter()]
    previous = signal.signal(signal.SIGALRM, lambda *_: times.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    return float(np.diff([*times, time.perf_counter()]).max())


@pytest.mark.parametrize(
    ("fit", "n", "p"),
    [
        (fr.ols, 12_000, 6000),
        (fr.ridge_path, 3000, 6000),
        (fr.ridge_cv, 6000, 3000),
        (fr.lasso_cv, 1000, 20_000),
        (fr.glm, 9000, 3000),
        (fr.quantile, 5000, 1000),
        (fr.local_regression, 3_000_000, 1),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_wait_after_ctrl_c(add_row, tiny, fit, n, p):
    X, y, _ = problem(*((60, min(p, 5)) if tiny else (n, p)))
    seconds, wait = timed(lambda: longest_deafness(lambda: fit(X, y)))
    job = f"The longest wait for Ctrl-C in `{fit.__name__}`, {n:,} x {p:,}"
    add_row(Row(job, wait, "one second", 1, 1, None, f"the fit takes {duration(seconds)}"))
