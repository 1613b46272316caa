"""A network with one hidden layer: `a0 + sum over k of a_k g(b_k0 + b_k'x)`."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.design import Design
from fastreg.data.faults import check_values
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice, check_count, check_number
from fastreg.data.passes import map_rows, reading_work
from fastreg.data.scan import is_streamed
from fastreg.data.source import ColumnNames, Missing, Source, Unknown, training_source
from fastreg.data.threads import blas_for, run_tasks
from fastreg.kernels.arrays import Floats
from fastreg.kernels.networks.hidden_layer import ACTIVATIONS, Band, NetworkLoss
from fastreg.linear.fit import Reader, frozen
from fastreg.moments.coding import all_levels
from fastreg.optimize.local import Settings, descend, spread
from fastreg.optimize.result import Iterate, Minimum, Status
from fastreg.optimize.starts import generator
from fastreg.storage import Saveable

Activation: TypeAlias = Literal["tanh", "logistic", "softplus", "relu"]

# Progress is judged over this many iterations.
WINDOW = 25
# For the rough fits that choose the decay.
MOST_ROUNDS, ROUGH_TOLERANCE, FIRST_NOISE, LEAST_DECAY = 10, 1e-2, 0.01, 1e-4
# In multiply-adds: the cost of an activation, and the least work that repays waking a thread.
UNIT_WORK = 40
SMALLEST_BAND_WORK = 2e6
LARGEST_BAND_WORK = 1e8
MOST_BANDS = 64
LARGEST_BFGS = 1500
MOST_WEIGHTS = 20_000_000


class Standardised:
    """The training rows of a model of projections `b_k0 + b_k'x`, in units of their deviations.

    Indicators of levels are centred but not scaled, and a constant column has the factor zero.
    """

    def __init__(self, source: Source, unknown: Unknown) -> None:
        design = self.design = Design(source, True)
        coding = all_levels(source.schema, design.means)
        self.reader = Reader(coding, source.table.drop_missing, unknown)
        self.deviations = design.norms / math.sqrt(design.weight)  # of features, then targets
        for index in source.schema.categories:
            levels = self.deviations[slice(*source.schema.starts[index : index + 2])]
            levels[:] = levels > 0
        self.factors = np.r_[1, 1 / np.where(self.deviations > 0, self.deviations, np.inf)]

    def projections(self, rows: Floats) -> tuple[Floats, Floats]:
        """From rows `[b_k0, b_k]` in these units, to biases and directions in the user's."""
        p = self.design.n_features
        directions = rows[:, 1:] * self.factors[1 : 1 + p]
        biases = rows[:, 0] - np.einsum("kj,j->k", directions, self.design.means[:p])
        return biases, self.reader.coding.select(directions)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class NetworkFit(Saveable):
    """`y ≈ intercepts + g(biases + X @ directions.T) @ outputs.T`, all in the user's units.

    `loss` is the objective, `start_losses` its last value from each start, and `loss_curve` its
    value after every 25 iterations of the best one.
    """

    activation: str
    alpha: float
    biases: Floats
    directions: Floats  # (units, coefficients)
    intercepts: Floats
    outputs: Floats  # (targets, units)
    reader: Reader
    n_obs: int
    n_dropped: int
    n_iter: int
    converged: bool
    loss: float
    loss_curve: Floats
    start_losses: Floats

    def __post_init__(self) -> None:
        for array in (self.biases, self.directions, self.intercepts, self.outputs):
            frozen(array)

    @property
    def names(self) -> tuple[str, ...]:
        return self.reader.coding.names

    @cached_property
    def _layers(self) -> tuple[Floats, Floats]:
        inner = self.reader.lay_out(self.biases, self.directions)
        outer = np.column_stack([self.intercepts, self.outputs])
        return np.ascontiguousarray(inner), np.ascontiguousarray(outer)

    def predict(self, X: Any, *, unknown: Unknown | None = None) -> Floats:
        """Frames are matched by column name."""
        if is_streamed(X):
            parts = [self.predict(rows, unknown=unknown) for rows in self.reader.batches(X)]
            return np.concatenate(parts)
        source = self.reader.source(X, unknown=unknown)
        table, layers = source.table, self._layers
        out = np.empty((table.n_rows, len(self.intercepts)))
        map_rows(
            table.n_rows,
            reading_work(table, len(self.biases)) + UNIT_WORK * len(self.biases),
            lambda: None,
            lambda _, a, b: Band(table, None, a, b, self.activation, *layers).predict(out),
        )
        if not np.isfinite(out.sum()):
            check_values(source, fitting=False)
        return out[:, 0] if self.reader.coding.schema.single_target else out

    def __repr__(self) -> str:
        return f"NetworkFit({self.n_obs:,} rows, {len(self.biases):,} {self.activation} units)"


class Trainer:
    """Runs of the optimiser on one set of rows, which may go on in several threads at once."""

    def __init__(
        self, rows: Standardised, hidden: int, activation: str, settings: Settings, edges: list[int]
    ) -> None:
        self.rows, self.hidden, self.activation = rows, hidden, activation
        self.settings, self.edges = settings, edges
        self.is_abandoned = False

    def first_weights(self, random: np.random.Generator) -> Floats:
        p, n_targets = self.rows.design.n_features, self.rows.design.table.n_targets
        used = self.rows.factors[: 1 + p] > 0
        reach = (2 if self.activation == "logistic" else 1) * math.sqrt(3 / used.sum())
        inner = np.zeros((self.hidden, 1 + p))
        inner[:, used] = random.uniform(-reach, reach, (self.hidden, used.sum()))
        outer = random.uniform(-1, 1, (n_targets, 1 + self.hidden)) / math.sqrt(self.hidden)
        return np.concatenate([inner.ravel(), outer.ravel()])

    def loss(self, decay: float) -> NetworkLoss:
        design = self.rows.design
        data = design.table, design.origins, self.rows.factors
        return NetworkLoss(
            *data, self.hidden, self.activation, decay, design.weight, self.edges, spread
        )

    def train(self, start: Floats, decay: float, tol: float) -> tuple[Minimum, list[float]]:
        curve: list[float] = []

        def watch(iterate: Iterate) -> None:
            curve.append(iterate.fun)
            # The floor ends fits that are as good as exact.
            enough = tol * max(iterate.fun, 1e-8)
            if self.is_abandoned or (len(curve) > 1 and curve[-2] - iterate.fun < enough):
                raise StopIteration

        return descend(self.loss(decay), start, self.settings, watch, WINDOW), curve

    def choose_decay(self, start: Floats) -> tuple[float, Floats]:
        """The noise variance over a prior variance of `1 / inputs`; and weights to go on from.

        The noise is what each rough fit leaves. It starts low, since a strong decay would keep the
        network from finding a shape, and so confirm itself.
        """
        design, starts = self.rows.design, self.rows.design.source.schema.starts
        varies = self.rows.deviations[: design.n_features] > 0
        n_inputs = max(int(np.logical_or.reduceat(varies, starts[:-1]).sum()), 1)
        decay, point, error = FIRST_NOISE * n_inputs, start, self.loss(0)
        # The first fit also absorbs noise, with about one degree of freedom for each weight.
        unabsorbed = max(1 - len(start) / (design.n_obs * design.table.n_targets), 0.01)
        for _ in range(MOST_ROUNDS):
            fitted = self.train(point, decay, ROUGH_TOLERANCE)[0].x
            noise = 2 * error(fitted)[0] / design.table.n_targets
            noise, unabsorbed = min(noise / unabsorbed, 1), 1
            before, decay = decay, max(n_inputs * noise, LEAST_DECAY)
            if 0.7 * before < decay < 1.2 * before:
                return decay, fitted
            # Units that a stronger decay switched off would otherwise stay off.
            point = fitted + 0.1 * start
        return decay, point


def neural_fit(
    X: Any,
    y: Any = None,
    hidden: int = 10,
    *,
    sample_weight: Any = None,
    activation: Activation = "tanh",
    alpha: float | Literal["auto"] = "auto",
    starts: int = 1,
    solver: Literal["auto", "bfgs", "lbfgs"] = "auto",
    tol: float = 2e-3,
    max_iter: int = 10_000,
    random_state: Any = 0,
    categorical: ColumnNames = None,
    missing: Missing = "error",
    unknown: Unknown = "average",
) -> NetworkFit:
    """Minimise `(sum(w * (y - f(x))²) + alpha (|a|² + |b|²)) / (2 sum(w))` from random starts.

    X and y are first standardised, so the penalty and the fit do not depend on their units. Biases
    are not penalised. A run ends when 25 iterations lower the objective by less than `tol` of
    itself. Starting weights give each projection unit variance (LeCun and others, 1998).

    Parameters
    ----------
    hidden : int
        The number of units.
    activation : {"tanh", "logistic", "softplus", "relu"}
    alpha : float or "auto"
        The weight decay. "auto" is the number of inputs times the share of y's variance that the
        fit leaves, which makes each weight's prior variance `1 / inputs`.
    starts : int
        The fit with the lowest objective is kept.
    solver : {"auto", "bfgs", "lbfgs"}
        "auto" is BFGS, unless its matrix would cost more than a pass over the rows.

    The other arguments are those of `ols`.
    """
    hidden, starts = check_count("hidden", hidden, 1), check_count("starts", starts, 1)
    check_choice("activation", activation, ACTIVATIONS)
    check_choice("solver", solver, ("auto", "bfgs", "lbfgs"))
    check_choice("unknown", unknown, ("average", "error"))
    decay, tol = 0.0 if alpha == "auto" else check_number("alpha", alpha), check_number("tol", tol)
    rows = Standardised(training_source(X, y, sample_weight, categorical, missing), unknown)
    design, table = rows.design, rows.design.table
    p, n_targets = design.n_features, table.n_targets
    size = hidden * (1 + p) + n_targets * (1 + hidden)
    if size > MOST_WEIGHTS:
        raise ValueError(f"hidden={hidden:,} makes {size:,} weights; the limit is {MOST_WEIGHTS:,}")

    work = table.n_rows * (reading_work(table, 2 * hidden) + UNIT_WORK * hidden)
    if solver == "auto":
        solver = "bfgs" if size <= LARGEST_BFGS and size**2 < max(work / 4, 1e5) else "lbfgs"
    settings = Settings(solver, max_iter=max_iter, memory=30, rescale=False)
    edges = _band_edges(table.n_rows, work, size)
    seeds = generator(random_state, "random_state").integers(2**63, size=starts)
    trainer = Trainer(rows, hidden, activation, settings, edges)
    points = [trainer.first_weights(np.random.default_rng(seed)) for seed in seeds]
    runs: dict[int, tuple[Minimum, list[float]]] = {}

    def train(_: None, index: int) -> None:
        runs[index] = trainer.train(points[index], decay, tol)

    try:
        with blas_for(min(size, 500)):
            if alpha == "auto":
                decay, points[0] = trainer.choose_decay(points[0])
            run_tasks(starts, lambda: None, train, most_threads=1 if len(edges) > 2 else None)
    finally:
        trainer.is_abandoned = True

    losses = np.array([runs[index][0].fun for index in range(starts)])
    best, curve = runs[int(losses.argmin())]
    if best.status == Status.ITERATION_LIMIT:
        fall = (
            f"{curve[-2] / curve[-1] - 1:.1e} of itself" if len(curve) > 1 else "an unknown share"
        )
        warnings.warn(
            f"the network stopped at max_iter={max_iter:,} with its objective falling by {fall} "
            f"every {WINDOW} iterations, short of tol={tol:g}",
            ConvergenceWarning,
            stacklevel=2,
        )
    inner, outer = np.split(best.x, [hidden * (1 + p)])
    biases, directions = rows.projections(inner.reshape(hidden, -1))
    outer = outer.reshape(n_targets, -1) * rows.deviations[p:, None]
    return NetworkFit(
        activation=activation,
        alpha=decay,
        biases=biases,
        directions=directions,
        intercepts=outer[:, 0] + design.means[p:],
        outputs=outer[:, 1:],
        reader=rows.reader,
        n_obs=design.n_obs,
        n_dropped=design.n_dropped,
        n_iter=best.nit,
        converged=best.status != Status.ITERATION_LIMIT,
        loss=best.fun,
        loss_curve=np.array(curve),
        start_losses=losses,
    )


def _band_edges(n_rows: int, work: float, size: int) -> list[int]:
    """From the problem alone: rounding, which training amplifies, must not follow the threads."""
    wanted = min(work / max(SMALLEST_BAND_WORK, 100 * size), max(4, work / LARGEST_BAND_WORK))
    count = 2 ** int(math.log2(min(max(wanted, 1), MOST_BANDS, n_rows)))
    return [n_rows * index // count for index in range(count + 1)]
