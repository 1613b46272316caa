"""Estimates the covariance of the dense columns, which preconditions their steps.

Up to some width it is kept whole. Beyond, it is the variances and the leading directions of the
correlations, as in SketchySGD (Frangella, Rathore, Zhao and Udell, 2024).
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from fastreg.data.blas_threads import serial_blas
from fastreg.data.faults import refuse_values
from fastreg.data.passes import READ_WORK, reading_work, sum_rows
from fastreg.data.source import Source
from fastreg.iterative.sgd.layout import Layout, spread_rows
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.sgd.metric import VARIANCE_NOISE, Metric, full_metric

SAMPLE_ROWS = 1024
SAMPLE_ROWS_PER_COLUMN = 16
CELLS_WORTH_A_SAMPLE = 50_000
# A sample is trusted if each half holds this share of its variance, in every direction.
LEAST_SHARE = 0.15

SKETCH_ROWS, FEWEST_SKETCH_ROWS = 256, 16
SKETCH_CELLS = 1_000_000
SKETCH_RANK = 32
SMALLEST_EIGENVALUE, ABSENT_SHARE = 1e-6, 1e-12
# The BLAS factors smaller matrices on one thread anyway.
SMALLEST_THREADED_CHOLESKY = 64


def _blas_for(size: int) -> AbstractContextManager[None]:
    """Threads would gain little on these sizes, and then spin through the next pass."""
    return serial_blas() if size >= SMALLEST_THREADED_CHOLESKY else nullcontext()


@dataclass(frozen=True, eq=False)
class Sketch:
    """Correlations of about `level` times the identity, plus `root @ root.T`."""

    root: Floats
    level: float
    remainder: float  # a column's mean variance outside the leading directions
    weight: float  # of the rows seen when it was made


@dataclass(frozen=True, eq=False)
class Curvature:
    """Weighted products of the block's columns: all, or those with 1 and with themselves."""

    products: Floats
    is_full: bool
    is_exact: bool = True
    sketch: Sketch | None = None

    @classmethod
    def empty(cls, width: int, is_full: bool) -> "Curvature":
        return cls(np.zeros((width if is_full else 2, width)), is_full)

    @property
    def weight(self) -> float:
        return self.products.item(0)

    @property
    def means(self) -> Floats:
        return self.products[0, 1:] / self.weight

    def widened(self, width: int) -> "Curvature":
        """With more columns, which were zero in the rows so far."""
        extra = width - self.products.shape[1]
        products = np.pad(self.products, ((0, extra * self.is_full), (0, extra)))
        return replace(self, products=products, sketch=None if extra else self.sketch)

    def sample_size(self) -> int:
        return max(SAMPLE_ROWS, SAMPLE_ROWS_PER_COLUMN * len(self.products))

    def plus(
        self, source: Source, layout: Layout, has_intercept: bool, may_sample: bool
    ) -> tuple["Curvature", bool]:
        """With these rows added; and whether only a sample of them was read."""
        n_rows, count = source.table.n_rows, self.sample_size()
        added = None
        if may_sample and n_rows > max(2 * count, CELLS_WORTH_A_SAMPLE / layout.width):
            rows = spread_rows(n_rows, count)
            halves = [self._products(source, layout, rows[half::2].copy()) for half in (0, 1)]
            if self._agree(*halves):
                added = (halves[0] + halves[1]) * (n_rows / count)
        is_sample = added is not None
        if added is None:
            added = self._products(source, layout, None)
        is_exact = self.is_exact and not is_sample
        total = Curvature(self.products + added, self.is_full, is_exact, self.sketch)
        if not self.is_full and (self.sketch is None or total.weight >= 2 * self.sketch.weight):
            total = replace(total, sketch=total._sketch(source, layout, has_intercept))
        return total, is_sample

    def _products(self, source: Source, layout: Layout, rows: Integers | None) -> Floats:
        table, width = source.table, layout.width
        # Sparse entries are looked at only if some are promoted.
        reading = reading_work(table) if layout.n_promoted else (READ_WORK + 1) * (width + 1)
        products = sum_rows(
            table.n_rows if rows is None else len(rows),
            reading + self.is_full * width**2 / 2,
            lambda start, stop: layout.blocks(table, stop - start, 32 + 96 * self.is_full).moments(
                start, stop, rows, self.is_full
            ),
            fewest_rows=256,
        )
        squares = products.diagonal() if self.is_full else products[1]
        if not squares.max() < 1e290:
            column = int((squares < 1e290).argmin())
            refuse_values(source, column and 1 + int(layout.dense[column - 1]))
        return products

    def _agree(self, first: Floats, second: Floats) -> bool:
        """Outliers, rare values and uneven weights all make two halves of a sample differ."""
        total = first + second
        if not total[0, 0]:
            return False
        if not self.is_full:
            return bool((np.minimum(first[1], second[1]) >= LEAST_SHARE * total[1]).all())
        slack = np.diag(1e-10 * total.diagonal() + (total.diagonal() == 0))
        try:
            with _blas_for(len(total)):
                for half in (first, second):
                    np.linalg.cholesky(half - LEAST_SHARE * total + slack)
        except np.linalg.LinAlgError:
            return False
        return True

    def _spreads(self, has_intercept: bool) -> tuple[Floats, Floats]:
        """The centre, and the standard deviations about it."""
        centre, squares = self.means * has_intercept, self.products[1, 1:] / self.weight
        variances = squares - centre**2
        return centre, np.sqrt(np.where(variances > VARIANCE_NOISE * squares, variances, 0))

    def _sketch(self, source: Source, layout: Layout, has_intercept: bool) -> Sketch | None:
        """Half a sample finds the directions and the other half sizes them, so chance adds none."""
        count = min(SKETCH_ROWS, max(SKETCH_CELLS // layout.width, 8 * FEWEST_SKETCH_ROWS))
        rows = spread_rows(source.table.n_rows, count)
        weights, block, _ = layout.sample(source.table, np.concatenate([rows[::2], rows[1::2]]))
        if len(weights) < FEWEST_SKETCH_ROWS:
            return self.sketch
        if not np.isfinite(block).all():
            refuse_values(source, 0)
        centre, spreads = self._spreads(has_intercept)
        scaled = block[:, 1:-1]
        scaled -= centre
        scaled *= np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)
        scaled *= np.sqrt(2 * weights / weights.sum())[:, None]
        finder, judge = np.array_split(scaled, 2)
        mix = np.random.default_rng(0).standard_normal((len(finder), SKETCH_RANK))
        with serial_blas():
            mix = np.linalg.qr(finder @ (finder.T @ mix[:, : len(judge) // 4]))[0]
            # `span @ unmix` is orthonormal, but for directions that the sample lacks.
            span = finder.T @ mix
            squares, unmix = np.linalg.eigh(span.T @ span)
            unmix /= np.sqrt(np.where(squares > ABSENT_SHARE * abs(squares[-1]), squares, np.inf))
            projected = judge @ span @ unmix
            values, turns = np.linalg.eigh(projected.T @ projected)
            outside = np.einsum("ij,ij->", judge, judge) - values.sum()
            n_varying = int(np.count_nonzero(spreads)) or 1
            remainder = max(float(outside) / n_varying, SMALLEST_EIGENVALUE)
            level = max(float(values[0]), remainder)
            root = span @ (unmix @ turns * np.sqrt(np.maximum(values - level, 0)))
        return Sketch(root, level, remainder, self.weight)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_last_metric"}

    def metric(self, has_intercept: bool, l2: float) -> Metric:
        """The last one is kept, since most epochs ask for the same."""
        arguments, metric = vars(self).get("_last_metric", (None, None))
        if arguments != (has_intercept, l2):
            metric = self._new_metric(has_intercept, l2)
            vars(self)["_last_metric"] = (has_intercept, l2), metric
        return cast(Metric, metric)

    def _new_metric(self, has_intercept: bool, l2: float) -> Metric:
        if self.is_full:
            with _blas_for(len(self.products)):
                return full_metric(self.products, has_intercept, l2)
        centre, spreads = self._spreads(has_intercept)
        sketch = self.sketch or Sketch(np.zeros((len(centre), 1)), 1, 1, 0)
        flat = np.where(spreads > 0, sketch.level * spreads**2 + l2, np.inf)
        root = sketch.root * spreads[:, None]
        rank, scaled = root.shape[1], root.T / flat
        with serial_blas():
            reducer = np.linalg.inv(np.linalg.cholesky(np.eye(rank) + scaled @ root)) @ scaled
        dimension = 1 + rank + sketch.remainder * float((spreads**2 / flat).sum())
        return Metric(centre, has_intercept, flat, root, reducer, dimension)
