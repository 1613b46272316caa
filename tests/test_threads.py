"""Thread counts, concurrent callers and Ctrl-C."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from fresh_process import run
from oracles import assert_close, assert_same_fit, by_svd, problem
from threadpoolctl import threadpool_info

import fastreg as fr


@pytest.fixture(autouse=True)
def default_threads():
    yield
    fr.set_num_threads(None)


@pytest.fixture(scope="module")
def data():
    X, y, weights = problem(30_000, 33)
    fr.set_num_threads(1)
    return (X, y, weights), by_svd(X, y, weights), fr.ols(X, y, weights, cov_type="HC3").stderr


@pytest.mark.parametrize("count", [1, 2, 3, 37])
def test_any_number_of_threads(data, count):
    arguments, expected, robust = data
    fr.set_num_threads(count)
    for solver in ("auto", "qr"):
        assert_same_fit(fr.ols(*arguments, solver=solver), expected)
    assert_close(fr.ols(*arguments, cov_type="HC3").stderr, robust)


def test_count_from_the_environment(monkeypatch):
    fr.set_num_threads(None)
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    monkeypatch.setenv("FASTREG_NUM_THREADS", "many")
    assert fr.get_num_threads() == 5
    monkeypatch.setenv("FASTREG_NUM_THREADS", "3")
    assert fr.get_num_threads() == 3
    fr.set_num_threads(7)
    assert fr.get_num_threads() == 7


def test_concurrent_callers_agree_and_restore_the_blas(data):
    arguments, expected, _ = data
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for fit in pool.map(lambda solver: fr.ols(*arguments, solver=solver), ["auto", "qr"] * 4):
            assert_same_fit(fit, expected)
    assert threadpool_info() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_a_fit_that_would_take_many_minutes():
    script = """
        import os, signal, threading, numpy as np, fastreg as fr
        signal.signal(signal.SIGINT, signal.default_int_handler)
        values = np.random.default_rng(0).integers(100, size=30_001_000, dtype=np.int8)
        X = np.lib.stride_tricks.sliding_window_view(values[:-1], 1000)
        for solver in ("auto", "qr"):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                fr.ols(X, values[1000:], solver=solver)
            except KeyboardInterrupt:
                print(solver)
        print(round(fr.ols(X[:50_000, :20], 7.0 * values[:50_000]).coef[0]))
    """
    assert run(script).split() == ["auto", "qr", "7"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_leaves_a_step_that_never_ends_and_the_script_with_it():
    script = """
        import signal, threading
        from fastreg.data.interrupts import interruptibly
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        print(interruptibly(5000, divmod, 7, 2), flush=True)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        interruptibly(5000, threading.Event().wait)
    """
    assert run(script, status=-2) == "(3, 1)"
