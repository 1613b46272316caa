"""Fits whose peak memory is measured in a new process: `python stream_jobs.py JOB ARGUMENT`."""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import fastreg as fr

COEF = np.arange(-10, 10, dtype=np.float32) / 4
INTERCEPT, NOISE = 3000, 20_000
BATCH_ROWS = 20_000


def generated(n_rows):
    """Uniform whole numbers, since drawing floats would take several times as long as the fit."""
    random = np.random.Generator(np.random.SFC64(0))
    for start in range(0, n_rows, BATCH_ROWS):
        size = min(BATCH_ROWS, n_rows - start)
        X = random.bit_generator.random_raw(5 * size).view(np.int16).reshape(size, 20)
        X = X.astype(np.float32)
        yield X, INTERCEPT + X @ COEF + NOISE * random.standard_normal(size)


def fit_generated(n_rows):
    with threadpool_limits(1):
        fit = fr.ols(fr.scan(generated(int(n_rows))))
    truth = np.r_[INTERCEPT, COEF]

    def covered(level):
        lower, upper = fit.conf_int(level, intercept=True).T
        return int(((lower < truth) & (truth < upper)).sum())

    return {
        "n_obs": fit.n_obs,
        "covered": covered(0.95),
        "covered_jointly": covered(1 - 0.05 / len(truth)),
        "error": float(np.abs(fit.coef - COEF).max()),
    }


def fit_file(path):
    fit = fr.lasso_cv(fr.scan(path, "y"))
    return {"n_obs": fit.n_obs, "coef": fit.coef.tolist()}


if __name__ == "__main__":
    start = time.perf_counter()
    answer = globals()[sys.argv[1]](sys.argv[2])
    answer["seconds"] = time.perf_counter() - start
    # getrusage would report the parent's peak, if that was higher.
    kilobytes = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]
    print(json.dumps(answer | {"megabytes": round(int(kilobytes) * 1024 / 1e6)}))
