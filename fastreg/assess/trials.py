"""Fits candidates to some rows and scores them on others. Subclasses say how to fit and predict."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from fastreg.assess.candidates import Candidates, Fitted
from fastreg.assess.losses import Errors, Loss, Score, choices, row_losses, weighted_mean
from fastreg.assess.results import Route
from fastreg.assess.rows import Rows
from fastreg.data.splits import EachRow, Split, Splits, listed
from fastreg.kernels.arrays import Flags, Floats, Integers

Task = TypeVar("Task")
Answer = TypeVar("Answer")

MOST_PREDICTIONS = 1 << 22


class Trials(ABC):
    route: Route = "refits"

    def __init__(self, candidates: Candidates, data: Rows, loss: Loss) -> None:
        self.candidates, self.data, self.loss = candidates, data, loss

    @abstractmethod
    def take_grid(self, splits: Splits | None) -> None:
        """Settle the candidates, before any is fitted."""

    @abstractmethod
    def fit(self, train: Integers) -> Fitted | None:
        """None if no row is usable."""

    @abstractmethod
    def predict(self, fitted: Fitted, rows: Integers) -> Floats:
        """Of shape (candidates, rows, targets)."""

    @abstractmethod
    def map(self, function: Callable[[Task], Answer], tasks: Sequence[Task]) -> list[Answer]: ...

    def used_rows(self) -> Flags:
        """Those that a fit would count, as far as can be known before it."""
        has_y = ~np.isnan(self.data.targets).any(axis=1) | (not self.candidates.drops_missing)
        return (self.data.weights_of(slice(None)) > 0) & has_y

    def _usable(self, rows: Integers, predictions: Floats) -> Floats:
        """The rows' weights, or zero where a model that drops incomplete rows would drop them."""
        weights = self.data.weights_of(rows)
        for what, values in (("y", self.data.targets[rows][None]), ("a prediction", predictions)):
            if np.isfinite(values).all():
                continue
            if self.candidates.drops_missing:
                weights = np.where(np.isnan(values).any(axis=(0, 2)), 0, weights)
            if (wrong := (weights > 0) & ~np.isfinite(values).all(axis=(0, 2))).any():
                raise ValueError(f"{what} is NaN or infinite in row {rows[wrong.argmax()]}")
        return weights

    def losses(self, rows: Integers, predictions: Floats) -> tuple[Floats, Floats]:
        """Of shape (candidates, rows), and the weights. Both are zero in rows that do not count."""
        weights = self._usable(rows, predictions)
        used = weights > 0
        if used.all():
            return row_losses(self.loss, self.data.y[rows], predictions), weights
        losses = np.zeros(predictions.shape[:2])
        if used.any():
            losses[:, used] = row_losses(self.loss, self.data.y[rows[used]], predictions[:, used])
        return losses, weights

    def _blocks(self, rows: Integers) -> Iterator[Integers]:
        step = max(1, MOST_PREDICTIONS // (len(self.candidates) * self.data.targets.shape[1]))
        return (rows[start : start + step] for start in range(0, len(rows), step))

    def _mean_loss(self, fitted: Fitted, rows: Integers) -> Floats:
        total, weight = np.zeros(len(self.candidates)), 0.0
        for block in self._blocks(rows):
            losses, weights = self.losses(block, self.predict(fitted, block))
            total += np.einsum("mn,n->m", losses, weights)
            weight += weights.sum()
        return total / (weight or np.nan)

    def _training_loss(self, fitted: Fitted, rows: Integers) -> Floats:
        return self._mean_loss(fitted, rows) if fitted.train_error is None else fitted.train_error

    def scores(self, splits: Sequence[Split], with_training: bool = True) -> list[Score]:
        def score(split: Split) -> Score:
            if (fitted := self.fit(split.train)) is None:
                return Score.absent(len(self.candidates))
            train = self._training_loss(fitted, split.train if with_training else split.train[:0])
            return Score(self._mean_loss(fitted, split.test), train, fitted.chosen)

        return self.map(score, splits)

    def errors(self, splits: Splits) -> Errors:
        self.take_grid(splits)
        splits = listed(splits, self.data.n_rows)
        if isinstance(splits, EachRow):
            return self.leave_one_out()
        if len(splits) == 1:
            return self._hold_out(splits[0])
        return Errors.of_folds(self.scores(splits))

    def _required_fit(self, train: Integers) -> Fitted:
        if (fitted := self.fit(train)) is None:
            raise ValueError("cv leaves no usable rows to train on")
        return fitted

    def _hold_out(self, split: Split) -> Errors:
        """With one split, the standard error comes from its test rows, or their groups."""
        if not len(split.test):
            raise ValueError("cv leaves no rows to test")
        fitted = self._required_fit(split.train)
        losses, weights = self.losses(split.test, self.predict(fitted, split.test))
        if self.data.groups is not None:
            groups = self.data.groups[split.test]
            totals = np.array([np.bincount(groups, each * weights) for each in losses])
            weights = np.bincount(groups, weights).astype(np.float64)
            losses = totals / np.where(weights > 0, weights, 1)
        test, stderr = weighted_mean(losses, weights)
        chosen = (fitted.chosen,) if fitted.chosen else ()
        return Errors(test, stderr, self._training_loss(fitted, split.train), test[:, None], chosen)

    def leave_one_out(self) -> Errors:
        scores = self.scores(EachRow(self.data.n_rows), with_training=False)
        losses = np.column_stack([score.test for score in scores])
        return self.left_out_errors(losses)._replace(chosen=choices(scores))

    def left_out_errors(self, losses: Floats, train: Floats | None = None) -> Errors:
        """From each row's loss, which is NaN if the row is unused. `train` is that of all rows."""
        weights = self.data.weights_of(slice(None)) * ~np.isnan(losses[0])
        test, stderr = weighted_mean(losses, weights)
        if train is None:
            everything = np.arange(self.data.n_rows)
            train = self._training_loss(self._required_fit(everything), everything)
        return Errors(test, stderr, train, losses)

    def growing_errors(self, splits: list[Split], sizes: Integers) -> list[Errors]:
        """For each size, of fits to that many of the first training rows of each split."""
        return [
            self.errors([Split(np.sort(train[:size]), test) for train, test in splits])
            for size in sizes
        ]

    def pair_errors(
        self, first: Integers, second: Integers, test: Integers
    ) -> tuple[Floats, float]:
        """Weighted sums over `test` of `(y - f)(y - g)` and `(f - g)² / 2`, and their weight.

        f and g are fitted to `first` and `second`. The sums have shape (2, candidates).
        """
        totals, weight = np.zeros((2, len(self.candidates))), 0.0
        one, other = self.fit(first), self.fit(second)
        if one is None or other is None:
            return totals, weight
        for rows in self._blocks(test):
            f, g = self.predict(one, rows), self.predict(other, rows)
            weights = self._usable(rows, f + g)
            if not (used := weights > 0).all():
                rows, weights, f, g = rows[used], weights[used], f[:, used], g[:, used]
            f -= self.data.targets[rows]
            g -= self.data.targets[rows]
            totals[0] += np.einsum("mnk,mnk,n->m", f, g, weights)
            f -= g
            totals[1] += np.einsum("mnk,mnk,n->m", f, f, weights) / 2
            weight += weights.sum()
        return totals / self.data.targets.shape[1], weight
