"""Squared bias, variance and noise."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Literal, TypeAlias

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from fastreg.assess.candidates import Candidates
from fastreg.assess.linear import Summaries
from fastreg.assess.noise import noise_ceiling, residual_variance
from fastreg.assess.refits import fit_any, ignoring_unseen_levels, predict_any
from fastreg.assess.results import BiasVariance, Route
from fastreg.assess.routes import stored_folds, trials_for
from fastreg.assess.rows import Rows, holds_only_sums
from fastreg.assess.splits import part_labels, seeded
from fastreg.assess.sums import StoredFolds
from fastreg.assess.trials import Trials
from fastreg.data.options import check_choice, check_number
from fastreg.kernels.arrays import Floats, Integers
from fastreg.moments.folds import labelled_sums
from fastreg.moments.moments import Moments

Generator: TypeAlias = Callable[[np.random.Generator, int], tuple[Any, Any, Any]]
Resampling: TypeAlias = Literal["halves", "bootstrap"]

# The blocks of two training sets and a test set.
Draw: TypeAlias = tuple[Integers, Integers, Integers]

TEST_SHARE = 0.2
MOST_BLOCKS = 100
STREAMED_BLOCKS = 50
# With fewer rows for each feature, the sums of all the blocks would outweigh X.
ROWS_A_FEATURE = 2 * MOST_BLOCKS


def _check_count(argument: str, value: object, fewest: int) -> int:
    if not isinstance(value, Integral) or int(value) < fewest:
        raise ValueError(f"{argument} must be an integer, {fewest} or more, not {value!r}")
    return int(value)


def bias_variance(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    parameter: str | None = None,
    values: Any = None,
    generator: Generator | None = None,
    n_train: int | None = None,
    n_test: int = 2000,
    resampling: Resampling = "halves",
    groups: Any = None,
    noise: float | None = None,
    repeats: int = 100,
    seed: int = 0,
    n_jobs: int | None = None,
) -> BiasVariance:
    """Split the expected squared error, at each of the `values` of `parameter` if there is one.

    Pass either data, as to `complexity_curve`, or a `generator`.

    Parameters
    ----------
    generator : callable
        `generator(random, n)` draws n rows with a NumPy generator, and returns `X, y, truth`, where
        `truth` is y without its noise. Each repeat trains on `n_train` new rows, and all are tested
        on the same `n_test` rows.
    resampling : {"halves", "bootstrap"}
        Each repeat holds out a fifth of the data, and fits two models: to disjoint halves of the
        rest, or to two bootstrap samples of it. Halves are independent, so their estimates are
        unbiased, for training sets of that size. The bootstrap counts some variance twice.
    noise : float
        The variance of the noise, if it is known. Data alone gives only an upper estimate.
    """
    if values is not None and parameter is None:
        parameter = "alpha"
    candidates = Candidates(estimator, parameter, values)
    check_choice("resampling", resampling, ("halves", "bootstrap"))
    noise = None if noise is None else check_number("noise", noise)
    random = seeded(seed)
    repeats = _check_count("repeats", repeats, 2)
    is_known = noise is not None or generator is not None
    route: Route
    if generator is not None:
        if any(each is not None for each in (X, y, sample_weight, groups)):
            raise ValueError("pass either generator, or X and y, but not both")
        size = _check_count("n_train", n_train, 1)
        test = _draw(generator, random, _check_count("n_test", n_test, 1))
        squared_bias, variance, drawn = _simulate(
            candidates, generator, size, test, random.spawn(repeats), n_jobs
        )
        noise, route, scheme = drawn if noise is None else noise, "refits", "simulation"
    else:
        if X is None or n_train is not None:
            raise ValueError("pass either X and y, or generator and n_train")
        draw = partial(_draw_blocks, resampling=resampling, repeats=repeats, random=random)
        if holds_only_sums(X):
            cv = None if isinstance(X, Moments) else STREAMED_BLOCKS
            folds = stored_folds(candidates, X, (y, sample_weight, groups), cv, "squared", 0)
            draws, route = draw(folds.count), "summaries"
            found, counts = _on_folds(folds, draws), np.array([part.n_obs for part in folds.parts])
            ceiling = residual_variance(folds.moments([folds.folds.total]))[0]
        else:
            data = Rows.read(X, y, sample_weight, groups)
            n_units = data.n_rows if data.groups is None else len(np.unique(data.groups))
            n_blocks = max(3, min(MOST_BLOCKS, n_units))
            labels = part_labels(data.n_rows, [1 / n_blocks] * n_blocks, data.groups, random)
            trials, draws = trials_for(candidates, data, "squared", n_jobs), draw(n_blocks)
            found, route = _on_rows(trials, labels, draws), trials.route
            counts = np.bincount(labels, trials.used_rows())
            ceiling = np.inf if is_known else noise_ceiling(data, random)
        totals, weights = zip(*found, strict=True)
        if not sum(weights):
            raise ValueError("too few rows have a positive weight to resample")
        steady, variance = np.sum(totals, axis=0) / sum(weights)
        noise = max(0.0, min(ceiling, float(steady.min()))) if noise is None else noise
        size = round(np.mean([counts[blocks].sum() for each in draws for blocks in each[:2]]))
        squared_bias, scheme = steady - noise, f"resampling ({resampling})"
    return BiasVariance(
        parameter=parameter,
        values=candidates.values,
        squared_bias=np.maximum(squared_bias, 0),
        variance=variance,
        noise=noise,
        noise_is_known=is_known,
        n_train=size,
        estimator=candidates.name,
        measure="bias and variance",
        scheme=f"{scheme}, {repeats:,} repeats",
        route=route,
    )


def _draw(generator: Generator, random: np.random.Generator, n_rows: int) -> tuple[Rows, Floats]:
    drawn = generator(random, n_rows)
    if not isinstance(drawn, tuple | list) or len(drawn) != 3:
        raise ValueError("generator must return X, y and truth, which is y without its noise")
    data, truth = Rows.read(*drawn[:2]), np.asarray(drawn[2], np.float64)
    if data.n_rows != n_rows or truth.shape != data.y.shape:
        raise ValueError(
            f"generator was asked for {n_rows:,} rows, but returned a y of shape {data.y.shape} "
            f"and a truth of shape {truth.shape}"
        )
    if not (np.isfinite(truth).all() and np.isfinite(data.y).all()):
        raise ValueError("generator returned NaN or infinity in y or truth")
    return data, truth


def _simulate(
    candidates: Candidates,
    generator: Generator,
    n_train: int,
    tested: tuple[Rows, Floats],
    streams: list[np.random.Generator],
    n_jobs: int | None,
) -> tuple[Floats, Floats, float]:
    """Squared bias, variance and noise."""
    test, truth = tested
    if candidates.is_linear:
        sample = _draw(generator, streams[0].spawn(1)[0], n_train)[0]
        candidates.take_grid_from(sample.X, sample.y)

    def repeat(random: np.random.Generator) -> tuple[Floats, float]:
        data, mean = _draw(generator, random, n_train)
        if candidates.is_linear:
            models = candidates.fit_linear(data.X, data.y).models
            with ignoring_unseen_levels():
                each = [planes.predict(planes.reader.source(test.X)) for planes in models]
            predictions = np.concatenate(each)
        else:
            models = [fit_any(estimator, data) for estimator in candidates]
            predictions = predict_any(models, test.X, test.targets.shape)
        misses = predictions.reshape(len(candidates), -1) - truth.ravel()
        return misses, np.square(data.y - mean).sum()

    # Welford's updates, so that only one repeat's predictions are held.
    mean_miss, squares = np.zeros((2, len(candidates), truth.size))
    noise = np.square(test.y - truth).sum()
    answers = Parallel(n_jobs, return_as="generator")(map(delayed(repeat), streams))
    for count, (misses, noise_squares) in enumerate(answers, 1):
        step = misses - mean_miss
        mean_miss += step / count
        squares += step * (misses - mean_miss)
        noise += noise_squares
    variance = squares.mean(axis=1) / (len(streams) - 1)
    # The mean of finitely many fits still holds a little of their variance.
    squared_bias = np.square(mean_miss).mean(axis=1) - variance / len(streams)
    n_values = truth.size / test.n_rows * (test.n_rows + n_train * len(streams))
    return squared_bias, variance, float(noise / n_values)


def _draw_blocks(
    n_blocks: int, resampling: Resampling, repeats: int, random: np.random.Generator
) -> list[Draw]:
    if n_blocks < 3:
        raise ValueError("resampling needs a Moments with 3 folds or more")
    half = min(round(n_blocks * (1 - TEST_SHARE) / 2), (n_blocks - 1) // 2)
    draws = []
    for _ in range(repeats):
        pool, test = np.split(random.permutation(n_blocks), [2 * half])
        if resampling == "halves":
            draws.append((pool[:half], pool[half:], test))
        else:
            draws.append((random.choice(pool, len(pool)), random.choice(pool, len(pool)), test))
    return draws


def _on_folds(folds: StoredFolds, draws: list[Draw]) -> list[tuple[Floats, float]]:
    return folds.map(len(draws), lambda at: folds.pair_errors(*draws[at]))


def _on_rows(trials: Trials, labels: Integers, draws: list[Draw]) -> list[tuple[Floats, float]]:
    """`Trials.pair_errors` of each draw of blocks. `labels` holds the block of each row."""
    n_rows, blocks = len(labels), np.arange(labels.max() + 1)
    if isinstance(trials, Summaries) and n_rows >= ROWS_A_FEATURE * trials.source.table.n_features:
        trained = np.array([np.isin(blocks, chosen) for draw in draws for chosen in draw[:2]])
        moments = trials.on_sums.moments(labelled_sums(trials.source, labels, trained))
        return _on_folds(StoredFolds(trials.candidates, moments), draws)

    def rows_of(chosen: Integers) -> Integers:
        return np.repeat(np.arange(n_rows), np.bincount(chosen, minlength=len(blocks))[labels])

    trials.take_grid()
    return trials.map(lambda draw: trials.pair_errors(*map(rows_of, draw)), draws)
