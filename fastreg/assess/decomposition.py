"""Squared bias, variance and noise."""

from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from fastreg.assess.candidates import Candidates
from fastreg.assess.faults import advising_the_estimator
from fastreg.assess.linear import Summaries
from fastreg.assess.noise import noise_ceiling, residual_variance
from fastreg.assess.results import BiasVariance, Route
from fastreg.assess.routes import stored_folds, trials_for
from fastreg.assess.rows import Rows, holds_only_sums, take
from fastreg.assess.simulation import Generator, simulate
from fastreg.assess.splits import part_labels, seeded
from fastreg.assess.sums import Draw, StoredFolds
from fastreg.assess.trials import Trials
from fastreg.data.options import check_choice, check_count, check_number
from fastreg.kernels.arrays import Floats, Integers
from fastreg.moments.folds import labelled_sums
from fastreg.moments.moments import Moments

Resampling: TypeAlias = Literal["halves", "bootstrap"]

TEST_SHARE = 0.2
MOST_BLOCKS = 100
STREAMED_BLOCKS = 50
# Otherwise the sums of all the blocks would be large, and outweigh X.
FEW_FEATURES, ROWS_A_FEATURE = 64, 2 * MOST_BLOCKS
TOO_FEW = "too few rows have a positive weight to resample"


@advising_the_estimator()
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
    repeats : int
        How many training sets to draw, or pairs of them to resample.
    """
    if values is not None and parameter is None:
        parameter = "alpha"
    candidates = Candidates(estimator, parameter, values)
    check_choice("resampling", resampling, ("halves", "bootstrap"))
    noise = None if noise is None else check_number("noise", noise)
    random = seeded(seed)
    repeats = check_count("repeats", repeats, 2)
    is_known = noise is not None or generator is not None
    route: Route
    if generator is not None:
        if any(each is not None for each in (X, y, sample_weight, groups)):
            raise ValueError("pass either generator, or X and y, but not both")
        size, n_test = check_count("n_train", n_train, 1), check_count("n_test", n_test, 1)
        squared_bias, variance, drawn = simulate(
            candidates, generator, size, n_test, repeats, random, n_jobs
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
            totals, weight = folds.pair_errors(draws)
            counts = np.array([part.n_obs for part in folds.parts])
            ceiling = residual_variance(folds.moments([folds.folds.total]))[0]
        else:
            data = Rows.read(X, y, sample_weight, groups)
            trials = trials_for(candidates, data, "squared", n_jobs)
            used = np.flatnonzero(trials.used_rows())
            labels = _deal_blocks(data, used, random)
            draws = draw(len(counts := np.bincount(labels[used])))
            (totals, weight), route = _on_rows(trials, labels, draws), trials.route
            ceiling = np.inf if is_known else noise_ceiling(data, random)
        if not weight:
            raise ValueError(TOO_FEW)
        steady, variance = totals / weight
        noise = max(0.0, min(ceiling, float(steady.min()))) if noise is None else noise
        size = round(counts[np.array([each[:2] for each in draws])].sum() / (2 * repeats))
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


def _deal_blocks(data: Rows, used: Integers, random: np.random.Generator) -> Integers:
    """The block of each row. Those that are not `used` count for nothing, and go in the first."""
    groups, labels = take(data.groups, used), np.zeros(data.n_rows, np.int64)
    n_blocks = max(3, min(MOST_BLOCKS, len(used if groups is None else np.unique(groups))))
    if len(used) < min(n_blocks, data.n_rows):
        raise ValueError(TOO_FEW)
    labels[used] = part_labels(len(used), [1 / n_blocks] * n_blocks, groups, random)
    return labels


def _draw_blocks(
    n_blocks: int, resampling: Resampling, repeats: int, random: np.random.Generator
) -> list[Draw]:
    if n_blocks < 3:
        raise ValueError("resampling needs a Moments with 3 folds or more")
    half = min(round(n_blocks * (1 - TEST_SHARE) / 2), (n_blocks - 1) // 2)
    orders = random.permuted(np.tile(np.arange(n_blocks), (repeats, 1)), axis=1)
    pools, tests = np.hsplit(orders, [2 * half])
    if resampling == "bootstrap":
        pools = np.take_along_axis(pools, random.integers(2 * half, size=(repeats, 4 * half)), 1)
    return list(zip(*np.hsplit(pools, 2), tests, strict=True))


def _on_rows(trials: Trials, labels: Integers, draws: list[Draw]) -> tuple[Floats, float]:
    """The totals of `Trials.pair_errors` over draws of blocks. `labels` holds each row's block."""
    n_rows, blocks = len(labels), np.arange(labels.max() + 1)
    if isinstance(trials, Summaries) and trials.source.table.n_features <= max(
        FEW_FEATURES, n_rows / ROWS_A_FEATURE
    ):
        # Any merger of accurate sums is accurate.
        parts = labelled_sums(trials.source, labels, np.eye(len(blocks), dtype=bool))
        moments = trials.on_sums.moments(parts)
        return StoredFolds(trials.candidates, moments).pair_errors(draws)

    def rows_of(chosen: Integers) -> Integers:
        return np.repeat(np.arange(n_rows), np.bincount(chosen, minlength=len(blocks))[labels])

    trials.take_grid(None)
    found = trials.map(lambda draw: trials.pair_errors(*map(rows_of, draw)), draws)
    return np.sum([totals for totals, _ in found], axis=0), sum(weight for _, weight in found)
