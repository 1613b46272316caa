"""NIST's 27 nonlinear regression problems, with exact derivatives by complex steps."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import arctan, cos, exp, pi, sin
from numpy.polynomial.polynomial import polyval
from reference_data import path_of


def saturation(x, b):
    return b[0] * (1 - exp(-b[1] * x))


def chwirut(x, b):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def two_peaks(x, b):
    peaks = (b[k] * exp(-(((x - b[k + 1]) / b[k + 2]) ** 2)) for k in (2, 5))
    return b[0] * exp(-b[1] * x) + sum(peaks)


def three_decays(x, b):
    return sum(b[k] * exp(-b[k + 1] * x) for k in (0, 2, 4))


def rational(x, b):
    half = len(b) // 2 + 1
    return polyval(x, b[:half]) / (1 + x * polyval(x, b[half:]))


def cycles(x, b):
    waves = ((12, b[1], b[2]), b[3:6], b[6:9])
    return b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in waves)


MODELS = {
    "Bennett5": lambda x, b: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda x, b: b[0] * x ** b[1],
    "ENSO": cycles,
    "Eckerle4": lambda x, b: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": two_peaks,
    "Gauss2": two_peaks,
    "Gauss3": two_peaks,
    "Hahn1": rational,
    "Kirby2": rational,
    "Lanczos1": three_decays,
    "Lanczos2": three_decays,
    "Lanczos3": three_decays,
    "MGH09": lambda x, b: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda x, b: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda x, b: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda x, b: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda x, b: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda x, b: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda x, b: b[0] - b[1] * x[:, 0] * exp(-b[2] * x[:, 1]),
    "Rat42": lambda x, b: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda x, b: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda x, b: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": rational,
}


class Problem(NamedTuple):
    model: object
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    parameters: np.ndarray
    errors: np.ndarray
    sigma: float

    def jacobian(self, x, b):
        steps = b + 1e-100j * np.eye(len(b))
        return np.column_stack([self.model(x, step).imag for step in steps]) * 1e100

    def squares(self, b):
        """The residual sum of squares and its gradient."""
        with np.errstate(all="ignore"):
            residuals = self.model(self.x, b) - self.y
            return residuals @ residuals, 2 * residuals @ self.jacobian(self.x, b)

    def stationarity(self, b):
        """The largest cosine between the residuals and a column of the Jacobian (Moré, 1978).

        Residuals below 1e-6 of y count as that large, since rounding sets their direction.
        """
        with np.errstate(all="ignore"):
            residuals, columns = self.model(self.x, b) - self.y, self.jacobian(self.x, b)
        largest = np.abs(columns).max(axis=0)
        columns = columns[:, largest > 0] / largest[largest > 0]
        size = max(np.linalg.norm(residuals), 1e-6 * np.linalg.norm(self.y))
        cosines = np.abs(residuals @ columns) / (size * np.linalg.norm(columns, axis=0))
        return cosines.max(initial=0)


@cache
def problem(name):
    lines = path_of(f"nist/nonlinear/{name}.dat").read_text().splitlines()
    header = "\n".join(lines[:60])
    rows = np.array(re.findall(r"^\s*b\d+ =" + r"\s+(\S+)" * 4, header, re.M), dtype=float)
    data = np.loadtxt(lines[60:])
    y = np.log(data[:, 0]) if name == "Nelson" else data[:, 0]
    sigma = float(re.search(r"Residual Standard Deviation:\s+(\S+)", header)[1])
    return Problem(MODELS[name], data[:, 1:].squeeze(), y, rows[:, :2].T, *rows[:, 2:].T, sigma)
