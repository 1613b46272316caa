"""Public data sets with published answers, read from ../shared/data."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

ROOT = Path(os.environ.get("FASTREG_DATA") or Path(__file__).resolve().parents[2] / "shared/data")


def path_of(name):
    if not (ROOT / name).exists():
        pytest.skip(f"reference data not found: {ROOT / name}")
    return ROOT / name


def real(name):
    return pd.read_csv(path_of(f"real/{name}.csv"))


class Certified(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    fit_intercept: bool
    parameters: np.ndarray
    errors: np.ndarray
    sigma: float
    r2: float


def nist_linear(name):
    lines = path_of(f"nist/linear/{name}.dat").read_text().splitlines()
    header = "\n".join(lines[:60])
    rows = np.array(re.findall(r"^\s*B(\d+)\s+(\S+)\s+(\S+)\s*$", header, re.M), dtype=float)
    data = np.loadtxt(lines[60:])
    X = data[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, rows[-1, 0] + 1)
    sigma, r2 = (
        float(re.search(rf"{label} +([-\d.E+]+)", header)[1])
        for label in ("Standard Deviation", "R-Squared")
    )
    return Certified(X, data[:, 0], rows[0, 0] == 0, rows[:, 1], rows[:, 2], sigma, r2)


def correct_digits(found, expected):
    """Of the worst value, at most 15; absolute where the expected value is zero."""
    error = np.abs(found - expected) / np.where(expected == 0, 1, np.abs(expected))
    return -np.log10(max(np.max(error), 1e-15))
