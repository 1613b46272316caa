"""Squared bias, variance and noise, from a generator whose truth is known."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg.blas import dnrm2
from sklearn.utils.parallel import Parallel, delayed

from fastreg.assess.candidates import Candidates, Planes
from fastreg.assess.refits import fit_any, ignoring_unseen_levels, predict_any
from fastreg.assess.rows import Rows
from fastreg.data.source import plain_source
from fastreg.kernels.arrays import Floats
from fastreg.linear.small import plain_reader
from fastreg.moments.accumulate import summarise

Generator: TypeAlias = Callable[[np.random.Generator, int], tuple[Any, Any, Any]]

MOST_PREDICTIONS = 1 << 15
MOST_PLAIN_COLUMNS = 64


def _draw(
    generator: Generator, random: np.random.Generator, n_rows: int
) -> tuple[Rows, Floats, float]:
    """The rows, their truth, and the sum of their squared noise."""
    drawn = generator(random, n_rows)
    if not isinstance(drawn, tuple | list) or len(drawn) != 3:
        raise ValueError("generator must return X, y and truth, which is y without its noise")
    data, truth = Rows.read(*drawn[:2]), np.asarray(drawn[2], np.float64)
    if data.n_rows != n_rows or truth.shape != data.y.shape:
        raise ValueError(
            f"generator was asked for {n_rows:,} rows, but returned a y of shape {data.y.shape} "
            f"and a truth of shape {truth.shape}"
        )
    noise = (data.y - truth).ravel()
    if not math.isfinite(length := dnrm2(noise)):
        raise ValueError("generator returned NaN or infinity in y or truth")
    return data, truth.ravel(), length * length


def _refit(candidates: Candidates, test: Rows, train: Rows) -> Floats:
    models = [fit_any(estimator, train) for estimator in candidates]
    return predict_any(models, test.X, test.targets.shape)


def _fit(candidates: Candidates, train: Rows) -> Sequence[Planes]:
    """Narrow arrays skip the estimator, whose own checks would take as long as a small fit."""
    own = candidates.estimator
    is_plain = candidates.few_alphas and own.categorical is None and own.missing == "error"
    source = plain_source(train.X, train.y, None) if is_plain else None
    if source is not None and (p := source.schema.n_inputs) <= MOST_PLAIN_COLUMNS:
        planes = np.empty((len(candidates), source.schema.n_targets, 1 + p))
        if candidates.fill_plainly(planes, summarise(source).sums):
            return [Planes(plain_reader(p, *train.y.shape[1:]), planes[..., 0], planes[..., 1:])]
    return candidates.fit_linear(train.X, train.y).models


def _fit_in_batches(candidates: Candidates, test: Rows, sets: Iterator[Rows]) -> Iterator[Floats]:
    """Linear models that read rows alike predict in one product."""
    size = max(1, MOST_PREDICTIONS // (len(candidates) * test.y.size))
    while fits := [planes for train in islice(sets, size) for planes in _fit(candidates, train)]:
        each = []
        for reader, alike in groupby(fits, attrgetter("reader")):
            _, intercepts, coefs = zip(*alike, strict=True)
            planes = Planes(reader, np.concatenate(intercepts), np.concatenate(coefs))
            each.append(planes.predict(reader.source(test.X)))
        yield each[0] if len(each) == 1 else np.concatenate(each)


def simulate(
    candidates: Candidates,
    generator: Generator,
    n_train: int,
    n_test: int,
    repeats: int,
    random: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Floats, Floats, float]:
    """Squared bias, variance and noise."""
    test, truth, *noise_squares = _draw(generator, random, n_test)
    if candidates.needs_grid:
        sample = _draw(generator, random.spawn(1)[0], n_train)[0]
        candidates.take_grid_from(sample.X, sample.y)

    def training_set(_: int) -> Rows:
        train, _truth, squares = _draw(generator, random, n_train)
        noise_squares.append(squares)
        return train

    sets = map(training_set, range(repeats))
    if candidates.is_linear:
        answers = _fit_in_batches(candidates, test, sets)
    else:
        refit = delayed(partial(_refit, candidates, test))
        answers = Parallel(n_jobs, return_as="generator")(map(refit, sets))
    # Few predictions are held at once. Measuring from the first repeat's keeps the sums accurate.
    (first, totals), squares = np.zeros((2, len(candidates), truth.size)), np.zeros(len(candidates))
    with ignoring_unseen_levels():
        for index, answer in enumerate(answers):
            predictions = answer.reshape(-1, *totals.shape)
            if not index:
                first[:] = predictions[0]
            predictions -= first
            totals += predictions.sum(axis=0)
            squares += np.einsum("rmn,rmn->m", predictions, predictions)
    variance = (squares - np.square(totals).sum(axis=1) / repeats) / (truth.size * (repeats - 1))
    # The mean of finitely many fits still holds a little of their variance.
    squared_bias = np.square(first + totals / repeats - truth).mean(axis=1) - variance / repeats
    n_values = truth.size / n_test * (n_test + n_train * repeats)
    return squared_bias, variance, float(sum(noise_squares) / n_values)
