"""The survey's inputs: awkward shapes, in the form that each interface takes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg as fr

TINY_ROWS, TINY_COLUMNS, TINY_LEVELS = 300, 23, 5


@dataclass(frozen=True)
class Shape:
    n: int
    p: int
    targets: int = 1
    levels: int = 0  # of one more column, which is a category
    density: float | None = None  # makes X sparse
    widest: float = math.inf  # under `--reshape`

    def __str__(self):
        text = f"{self.n:,} x {self.p:,}"
        if self.density:
            text += f" sparse at {100 * self.density:g}%"
        if self.levels:
            text += f" and {self.levels:,} levels"
        if self.targets > 1:
            text += f", {self.targets} targets"
        return text

    def shrunk(self):
        """For `--tiny`. Wide stays wide."""
        p = min(self.p, TINY_COLUMNS)
        return replace(
            self,
            n=min(self.n, TINY_ROWS if self.n > self.p else max(p - 3, 1)),
            p=p,
            levels=min(self.levels, TINY_LEVELS),
            density=self.density and max(self.density, 0.2),
        )

    def redrawn(self, seed):
        """For `--reshape`: a shape of the same kind that no code was tuned on."""
        random = np.random.default_rng([seed, self.n, self.p])
        taller, wider = 3 ** random.uniform(-1, 1, 2)
        if self.n < 4 * self.p:  # wide stays wide, and nearly square stays so
            scale = min(taller**0.5, self.widest / self.p)
            return replace(self, n=round(scale * self.n), p=round(scale * self.p))
        n = round(self.n * (taller if self.n < 100_000 else taller**0.5))
        p = self.p if self.p <= 3 else min(round(min(wider * self.p, self.widest)), n // 4)
        return replace(self, n=n, p=p)


SMALL, MEDIUM, LARGE = Shape(101, 7), Shape(10_007, 23), Shape(1_000_003, 13)


class Case:
    """A linear signal of about unit variance, plus noise. Everything is made on first use."""

    def __init__(self, shape, folder):
        self.shape, self.folder = shape, folder

    @cached_property
    def X(self):
        """The numeric columns: off centre if dense, and CSR if sparse."""
        random, (n, p) = np.random.default_rng(0), (self.shape.n, self.shape.p)
        if self.shape.density:
            draw = random.standard_normal
            return sparse.random_array(
                (n, p), density=self.shape.density, format="csr", rng=random, data_sampler=draw
            )
        return random.standard_normal((n, p)) + random.uniform(-1, 1, p)

    @cached_property
    def codes(self):
        return np.random.default_rng(1).permutation(self.shape.n) % self.shape.levels

    @cached_property
    def signal(self):
        """From at most 20 of the numeric columns, and the category."""
        random, shape = np.random.default_rng(2), self.shape
        coef = np.zeros((shape.p, shape.targets))
        used = random.permutation(shape.p)[: min(20, (shape.p + 1) // 2)]
        coef[used] = random.standard_normal((len(used), shape.targets))
        signal = self.X @ coef
        signal = (signal - signal.mean(axis=0)) / signal.std(axis=0)
        if shape.levels:
            signal += 0.5 * random.standard_normal((shape.levels, shape.targets))[self.codes]
        return signal if shape.targets > 1 else signal[:, 0]

    @cached_property
    def y(self):
        return 3 + self.signal + 0.5 * np.random.default_rng(3).standard_normal(self.signal.shape)

    @cached_property
    def frame(self):
        """X in pandas, with the category if there is one."""
        frame = pd.DataFrame(self.X, columns=[f"x{j}" for j in range(self.shape.p)])
        if self.shape.levels:
            names = [f"level {k:05}" for k in range(self.shape.levels)]
            frame["group"] = pd.Categorical.from_codes(self.codes, names)
        return frame

    @cached_property
    def parquet(self):
        """The path of a file with the frame's columns, and the target as "y"."""
        path = self.folder / "rows.parquet"
        self.frame.assign(y=self.y).to_parquet(path)
        return path

    def trimmed(self, multiple):
        """A case of this kind with the next lower multiple of rows."""
        (folder := self.folder / "trimmed").mkdir(exist_ok=True)
        return type(self)(replace(self.shape, n=self.shape.n // multiple * multiple), folder)

    def ours(self, interface):
        """The arguments of our fit. Call it inside the timed call: opening a scan counts."""
        if interface == "scan":
            return (fr.scan(self.parquet, target="y"),)
        return self.frame if interface == "frame" else self.X, self.y

    def theirs(self, interface):
        """The same for a rival, which has to read a scan's file."""
        if interface == "scan":
            frame = pd.read_parquet(self.parquet)
            return frame, frame.pop("y")
        return self.ours(interface)


def over(*rows):
    """Runs a test for each `(interface, shape)`, which it gets as `interface` and `case`.

    An interface is "function", "estimator", "frame", "scan" or "command line".
    """
    names = [f"{interface}-{shape}".replace(" ", "") for interface, shape in rows]
    return pytest.mark.parametrize(("interface", "case"), rows, indirect=["case"], ids=names)


def within(tolerance):
    """A check that two arrays agree, relative to the largest entry."""

    def check(ours, theirs):
        theirs = np.asarray(theirs, dtype=float)
        assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())

    return check
