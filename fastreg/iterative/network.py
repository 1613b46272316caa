"""A network with one hidden layer: `a0 + sum over k of a_k g(b_k0 + b_k'x)`."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.design import Design
from fastreg.data.faults import check_values
from fastreg.data.options import check_choice, check_number
from fastreg.data.passes import map_rows, reading_work
from fastreg.data.source import ColumnNames, Missing, Source, Unknown, training_source
from fastreg.data.threads import blas_for, run_tasks
from fastreg.kernels.arrays import Floats
from fastreg.kernels.networks.hidden_layer import ACTIVATIONS, Band, NetworkLoss
from fastreg.linear.fit import Reader, frozen
from fastreg.moments.coding import all_levels
from fastreg.optimize.local import Settings, descend, spread
from fastreg.optimize.options import check_count
from fastreg.optimize.result import Iterate, Minimum, Status
from fastreg.optimize.starts import generator
from fastreg.storage import Saveable

Activation: TypeAlias = Literal["tanh", "logistic", "softplus", "relu"]

# Progress is judged over this many iterations.
WINDOW = 25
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
        source = self.reader.source(X, unknown=unknown)
        table, layers = source.table, self._layers
        out = np.empty((table.n_rows, len(self.intercepts)))
        map_rows(
            table.n_rows,
            reading_work(table, len(self.biases)) + UNIT_WORK * len(self.biases),
            lambda: None,
            lambda _, *rows: Band(table, None, *rows, self.activation, *layers).predict(out),
        )
        if not np.isfinite(out.sum()):
            check_values(source, fitting=False)
        return out[:, 0] if self.reader.coding.schema.single_target else out

    def __repr__(self) -> str:
        return f"NetworkFit({self.n_obs:,} rows, {len(self.biases):,} {self.activation} units)"


def neural_fit(
    X: Any,
    y: Any = None,
    hidden: int = 10,
    *,
    sample_weight: Any = None,
    activation: Activation = "tanh",
    alpha: float = 0.1,
    starts: int = 1,
    solver: Literal["auto", "bfgs", "lbfgs"] = "auto",
    tol: float = 1e-3,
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
    alpha : float
        The weight decay.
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
    alpha, tol = check_number("alpha", alpha), check_number("tol", tol)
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
    runs: dict[int, tuple[Minimum, list[float]]] = {}
    abandoned = False

    def train(_: None, index: int) -> None:
        curve: list[float] = []

        def watch(iterate: Iterate) -> None:
            curve.append(iterate.fun)
            # The floor ends fits that are as good as exact.
            enough = tol * max(iterate.fun, 1e-8)
            if abandoned or (len(curve) > 1 and curve[-2] - iterate.fun < enough):
                raise StopIteration

        loss = NetworkLoss(
            table,
            design.origins,
            rows.factors,
            hidden,
            activation,
            alpha,
            design.weight,
            edges,
            spread,
        )
        start = _first_weights(np.random.default_rng(seeds[index]), rows, hidden, activation)
        runs[index] = descend(loss, start, settings, watch, WINDOW), curve

    try:
        with blas_for(min(size, 500)):
            run_tasks(starts, lambda: None, train, most_threads=1 if len(edges) > 2 else None)
    finally:
        abandoned = True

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


def _first_weights(
    random: np.random.Generator, rows: Standardised, hidden: int, activation: str
) -> Floats:
    p, n_targets = rows.design.n_features, rows.design.table.n_targets
    used = rows.factors[: 1 + p] > 0
    gain = 2 if activation == "logistic" else 1
    inner = np.zeros((hidden, 1 + p))
    inner[:, used] = random.uniform(-gain, gain, (hidden, used.sum())) * math.sqrt(3 / used.sum())
    outer = random.uniform(-1, 1, (n_targets, 1 + hidden)) / math.sqrt(hidden)
    return np.concatenate([inner.ravel(), outer.ravel()])
