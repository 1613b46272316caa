"""A small fit to read, and a large one to time."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import fastreg as fr
from fastreg.kernels.arrays import Numbers
from fastreg.kernels.dispatch import VARIANT

COLUMNS = 50
# Long enough for idle BLAS threads to stop spinning.
PAUSE_SECONDS = 0.3


def best_seconds(call: Callable[[], object]) -> float:
    time.sleep(PAUSE_SECONDS)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def show_diabetes() -> None:
    from sklearn.datasets import load_diabetes

    data = load_diabetes(scaled=False)
    summary = fr.ols(data.data, data.target).summary()
    # Arrays carry no names, and the demo must run without a data frame library.
    named = replace(summary.sections[0], terms=("(intercept)", *data.feature_names))
    print("Diabetes progression (Efron, Hastie, Johnstone and Tibshirani, 2004)\n")
    print(replace(summary, sections=[named]))


def time_large_fit(n_rows: int) -> None:
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, COLUMNS))
    y = X @ random.standard_normal(COLUMNS) + random.standard_normal(n_rows)

    def normal_equations() -> Numbers:
        return np.linalg.solve(X.T @ X, X.T @ y)

    print(
        f"\n{n_rows:,} x {COLUMNS}, best of 5 ({VARIANT} kernels, {fr.get_num_threads()} threads)"
    )
    ours, theirs = best_seconds(lambda: fr.ols(X, y).stderr), best_seconds(normal_equations)
    gap = np.abs(fr.ols(X, y, fit_intercept=False).coef - normal_equations()).max()
    print(f"  fastreg.ols, with intercept, checks and errors  {1000 * ours:8.1f} ms")
    print(f"  NumPy solve(X.T @ X, X.T @ y)                   {1000 * theirs:8.1f} ms")
    print(f"  {theirs / ours:.1f}x as fast; on the same model the coefficients differ by {gap:.0e}")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows in the timed fit")


def run(options: Namespace) -> None:
    if options.rows < 100:
        raise ValueError("--rows must be at least 100")
    show_diabetes()
    time_large_fit(options.rows)
