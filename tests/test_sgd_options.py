"""The schedules and stopping rules of SGD, and what it refuses."""

import numpy as np
import pytest
from fresh_process import run
from numpy.testing import assert_allclose, assert_array_equal
from oracles import problem
from scipy import sparse
from sgd_problems import (
    awkward,
    penalised,
    scattered,
    squared_excess,
)

import fastreg as fr
from fastreg.iterative.sgd import DivergenceError


def test_seeds():
    X, y, _ = problem(1000)
    first, again, other = (fr.sgd(X, y, max_iter=1, random_state=seed).coef for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).all()


@pytest.mark.parametrize("momentum", [0, 0.5])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("learning_rate", ["constant", "invscaling"])
def test_steps_are_the_textbook_ones(momentum, average, learning_rate):
    """On whitened columns, the preconditioner is the identity."""
    X, y, _ = problem(96, 3)
    X = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(96)
    design, coef, velocity, iterates = np.c_[np.ones(96), X], np.r_[y.mean(), 0, 0, 0], 0, []
    for t in range(1, 25):
        rows = slice((t - 1) % 12 * 8, (t - 1) % 12 * 8 + 8)
        step = 0.1 / np.sqrt(1 + t) ** (learning_rate == "invscaling")
        gradient = design[rows].T @ (design[rows] @ coef - y[rows]) / 8
        velocity = momentum * velocity + (1 - momentum) * step * gradient
        iterates.append(coef := coef - velocity)
    if average:
        coef = np.average(iterates, axis=0, weights=np.arange(1, 25) ** 2)
    options = {"eta0": 0.1, "batch_size": 8, "shuffle": False, "max_iter": 2, "tol": None}
    fit = fr.sgd(X, y, learning_rate=learning_rate, momentum=momentum, average=average, **options)
    assert_allclose(np.r_[fit.intercept, fit.coef], coef, rtol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": "constant"},
        {"learning_rate": "constant", "eta0": 1e-4},
        {"learning_rate": "invscaling"},
        {"learning_rate": "invscaling", "eta0": 0.01, "power_t": 0.25},
        {"eta0": 0.05},
        {"momentum": 0.9},
        {"average": True},
        {"average": False},
        {"average": 3000},
        {"batch_size": 1},
        {"batch_size": 500},
        {"batch_size": 10**9},
        {"shuffle": False},
        {"early_stopping": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_every_schedule_converges(options, is_sparse):
    X, y = scattered(8000, 200, 3) if is_sparse else awkward(8000, 6)
    assert squared_excess(fr.sgd(X, y, **options).predict(X), X, y) < 0.02


def test_early_stopping_beats_overfitting():
    X, y = scattered(4000, 1500, 5)
    y += 3 * np.random.default_rng(1).standard_normal(4000)
    early = fr.sgd(X[:2000], y[:2000], early_stopping=True, validation_fraction=0.2)
    late = fr.sgd(X[:2000], y[:2000], max_iter=100, tol=None)
    assert early.n_iter < 10
    assert abs(early.n_obs - 1600) <= 2
    errors = [np.mean((fit.predict(X[2000:]) - y[2000:]) ** 2) for fit in (early, late)]
    assert errors[0] < errors[1] / 2


def test_losses_are_the_objective():
    X, y, _ = problem(500)
    fit = fr.sgd(X, y, alpha=0.1, l1_ratio=0.5, batch_size=16)
    assert fit.converged
    assert_allclose(fit.losses.min(), penalised(fit.coef, fit.intercept, X, y, 0.1, 0.5))


def test_stopping_short_warns():
    with pytest.warns(fr.ConvergenceWarning, match="after 3 epochs.*changed it by"):
        fit = fr.sgd(*scattered(2000, 500, 5), max_iter=3)
    assert (fit.n_iter, fit.converged) == (3, False)


@pytest.mark.parametrize("eta0", [3, 1e3, 1e300])
@pytest.mark.parametrize("max_iter", [1, None])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_divergence_is_an_error(eta0, max_iter, is_sparse, loss):
    X, y = scattered(3000, 300, 3) if is_sparse else awkward(300, 4)
    eta0 *= 1 if loss == "squared" else 10
    with pytest.raises(DivergenceError, match="eta0"):
        fr.sgd(X, y, loss=loss, eta0=eta0, learning_rate="constant", max_iter=max_iter)


@pytest.mark.parametrize("n", [50, 20_000])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_bad_values_are_named(n, loss, value):
    X, y, weights = problem(n)
    spoilt = X.copy()
    spoilt[37, 2] = value
    for stored in (spoilt, sparse.hstack([spoilt, sparse.csr_array((n, 300))])):
        with pytest.raises(ValueError, match=r"X contains .* column 2, row 37"):
            fr.sgd(stored, y, loss=loss, max_iter=1)
    with pytest.raises(ValueError, match=r"y contains .* row 37"):
        fr.sgd(X, spoilt[:, 2], loss=loss, max_iter=1)
    weights[37] = -1
    with pytest.raises(ValueError, match=r"sample_weight .* row 37"):
        fr.sgd(X, y, weights, loss=loss, max_iter=1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("loss", "hinge"),
        ("alpha", -1),
        ("l1_ratio", 2),
        ("learning_rate", "fast"),
        ("eta0", 0),
        ("batch_size", 0),
        ("batch_size", 2.5),
        ("momentum", 1),
        ("average", -3),
        ("max_iter", 0),
        ("tol", -1),
        ("random_state", "a"),
        ("coef_init", [np.nan] * 4),
        ("intercept_init", [1, 2]),
    ],
)
def test_bad_options_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        fr.sgd(*problem()[:2], **{name: value})


def test_unusable_data():
    X, y, _ = problem()
    with pytest.raises(ValueError, match="one target"):
        fr.sgd(X, np.c_[y, y])
    with pytest.raises(ValueError, match="every sample_weight is zero"):
        fr.sgd(X, y, np.zeros(60))
    with pytest.raises(ValueError, match="too large"):
        fr.sgd(X * 1e200, y)
    with pytest.raises(ValueError, match="needs the rows"):
        fr.sgd(fr.Moments().update(X, y))


def test_ctrl_c_stops_a_long_epoch():
    script = """
        import os, signal, threading, numpy as np, fastreg as fr
        signal.signal(signal.SIGINT, signal.default_int_handler)
        values = np.random.default_rng(0).integers(100, size=30_001_000, dtype=np.int8)
        X = np.lib.stride_tricks.sliding_window_view(values[:-1], 1000)
        sgd = fr.sgd
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            sgd(X, values[1000:], batch_size=1, max_iter=1)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run(script).split() == ["stopped"]
