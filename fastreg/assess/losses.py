"""The loss of each row, and the errors of one split or of many."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import norm

from fastreg.data.options import check_choice
from fastreg.kernels.arrays import Floats
from fastreg.selection.curve import mean_and_error

Loss: TypeAlias = Literal["squared", "absolute"] | Callable[[Floats, Floats], Any]


def measure_of(loss: Loss) -> str:
    if callable(loss):
        name = getattr(loss, "__name__", "")
        return f"mean {name if name.isidentifier() else 'loss'}"
    check_choice("loss", loss, ("squared", "absolute"))
    return f"mean {loss} error"


def row_losses(loss: Loss, y: Floats, predictions: Floats) -> Floats:
    """From y and (m, n, k) predictions to (m, n), averaged over the targets."""
    if not callable(loss):
        residuals = predictions - y.reshape(predictions.shape[1:])
        values = (np.square if loss == "squared" else np.abs)(residuals, out=residuals)
    else:
        values = np.array([loss(y, each.reshape(y.shape)) for each in predictions], np.float64)
        if values.shape[1:] not in (y.shape, y.shape[:1]):
            raise ValueError(
                f"loss must return one value for each row, shape {y.shape[:1]}, but returned "
                f"shape {values.shape[1:]}"
            )
    return values.mean(axis=2) if values[0].size > len(y) else values.reshape(values.shape[:2])


class Score(NamedTuple):
    """The mean losses of one split's m models; NaN if it has no rows to test."""

    test: Floats
    train: Floats
    chosen: Mapping[str, Any] | None = None

    @classmethod
    def absent(cls, count: int) -> "Score":
        return cls(np.full(count, np.nan), np.full(count, np.nan))


class Errors(NamedTuple):
    """What all the splits say of m models."""

    test: Floats
    stderr: Floats
    train: Floats
    by_fold: Floats  # (m, folds)
    chosen: tuple[Mapping[str, Any], ...] = ()

    @classmethod
    def of_folds(cls, scores: Sequence[Score]) -> "Errors":
        by_fold = np.column_stack([score.test for score in scores])
        test, stderr = mean_and_error(by_fold)
        train = mean_and_error(np.column_stack([score.train for score in scores]))[0]
        return cls(test, stderr, train, by_fold, choices(scores))


def choices(scores: Sequence[Score]) -> tuple[Mapping[str, Any], ...]:
    return tuple(s.chosen or {} for s in scores) if any(s.chosen for s in scores) else ()


def weighted_mean(losses: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Over independent rows or groups, the last axis; with the standard error of that ratio."""
    used = weights > 0
    if not used.any():
        raise ValueError("cv leaves no usable rows to test")
    if not used.all():
        losses, weights = losses[:, used], weights[used]
    count, shares = len(weights), weights / weights.sum()
    mean = np.einsum("mn,n->m", losses, shares)
    pairs = zip(losses, mean, strict=True)
    # The BLAS's norm does not overflow, as the squares of squared errors could.
    spread = np.array(
        [norm((each - centre) * shares, check_finite=False) for each, centre in pairs]
    )
    return mean, spread * np.sqrt(count / (count - 1) if count > 1 else np.nan)
