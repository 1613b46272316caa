"""A network with one hidden layer: `a0 + sum over k of a_k g(b_k0 + b_k'x)`."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fastreg.data.blas_threads import blas_for
from fastreg.data.convergence import ConvergenceWarning
from fastreg.data.faults import check_values
from fastreg.data.lazy import cached_property
from fastreg.data.options import check_choice, check_count, check_number
from fastreg.data.passes import map_rows, reading_work
from fastreg.data.scan import is_streamed
from fastreg.data.source import ColumnNames, Missing, Unknown, training_source
from fastreg.data.threads import each_on_threads
from fastreg.iterative.network_training import (
    FIRST_NOISE,
    UNIT_WORK,
    WINDOW,
    Network,
    Standardised,
    Training,
)
from fastreg.kernels.arrays import Floats
from fastreg.kernels.networks.hidden_layer import ACTIVATIONS, Band, inner_layer
from fastreg.kernels.turns import takes_turns
from fastreg.linear.fit import Reader, frozen
from fastreg.linear.summary import Section, Summary, number
from fastreg.optimize.local import Settings
from fastreg.optimize.starts import generator
from fastreg.storage import Saveable

Activation: TypeAlias = Literal["tanh", "logistic", "softplus", "relu"]

LARGEST_BFGS = 700
MOST_WEIGHTS = 20_000_000


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class NetworkFit(Saveable):
    """`y ≈ intercepts + g(biases + X @ directions.T) @ outputs.T`, all in the user's units.

    Attributes
    ----------
    activation, alpha
        The name of g, and the weight decay that was given or chosen.
    biases, directions
        Of the hidden units, with a row of `directions` for each.
    intercepts, outputs
        Of the targets, with a row of `outputs` for each.
    n_obs, n_dropped
        The rows used, and those dropped for a missing value.
    n_iter, converged
        The iterations from the best start, and whether they met `tol`.
    loss, loss_curve, start_losses
        The objective at the end; after every 25 iterations on all rows; and from each start.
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
        """One for each column of `directions`."""
        return self.reader.coding.names

    @cached_property
    def _layers(self) -> tuple[Floats, Floats]:
        by_unit = self.reader.lay_out(self.biases, self.directions)
        inner = inner_layer(*by_unit.T.shape)
        inner[:, : len(by_unit)] = by_unit.T
        return inner, np.ascontiguousarray(np.column_stack([self.intercepts, self.outputs]))

    def predict(self, X: Any, *, unknown: Unknown | None = None) -> Floats:
        """The network's output for each row. Frames are matched by column name."""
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

    def summary(self) -> Summary:
        """A table of each unit's bias and outputs, with the statistics of the training."""
        targets = self.reader.coding.schema.target_labels
        columns = {"bias": ("bias", np.r_[np.nan, self.biases])}
        for target, line in zip(targets, np.c_[self.intercepts, self.outputs], strict=True):
            columns[f"to {target}"] = (f"to {target}", line)
        section = Section(
            ", ".join(targets),
            f"Network of {self.activation} units for {', '.join(targets)}: {self.n_obs:,} rows",
            ("(intercept)", *(f"unit {k + 1}" for k in range(len(self.biases)))),
            columns,
            [
                ("Objective", number(self.loss)),
                ("Weight decay", number(self.alpha)),
                ("Iterations", f"{self.n_iter:,}{'' if self.converged else ', not converged'}"),
            ],
        )
        dropped = f"Rows dropped for a missing value: {self.n_dropped:,}."
        return Summary([section], [dropped] * bool(self.n_dropped))

    def __repr__(self) -> str:
        ending = "converged" if self.converged else "not converged"
        return (
            f"NetworkFit({self.n_obs:,} rows, {len(self.biases):,} {self.activation} unit(s), "
            f"alpha={self.alpha:.3g}, loss={self.loss:.4g}, {ending} in {self.n_iter:,} iterations)"
        )


class _End(NamedTuple):
    weights: Floats
    loss: float
    n_iter: int
    converged: bool
    curve: list[float]


@takes_turns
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
    itself. Starting weights give each projection unit variance (LeCun and others, 1998). With
    many rows, the first iterations use random samples of them.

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
    design, network = rows.design, Network(rows, hidden, activation)
    p, n_targets, size = design.n_features, design.table.n_targets, network.size
    if size > MOST_WEIGHTS:
        raise ValueError(f"hidden={hidden:,} makes {size:,} weights; the limit is {MOST_WEIGHTS:,}")
    if solver == "auto":
        is_small = size**2 < max(design.n_rows * network.work_a_row / 4, 1e5)
        solver = "bfgs" if is_small and size <= LARGEST_BFGS else "lbfgs"
    settings = Settings(solver, max_iter=max_iter, memory=30, rescale=False, keeps_guess=False)
    random = generator(random_state, "random_state")
    seeds = random.integers(2**63, size=starts)
    network.draw_samples(random)

    def begin(index: int, decay: float) -> Training:
        weights = network.first_weights(np.random.default_rng(seeds[index]))
        return Training(network, settings, weights, decay)

    def train(index: int) -> _End:
        training = begin(index, first.decay) if index else first
        converged = training.finish(tol)
        run = training.run
        return _End(run.x, run.value, training.n_iter, converged, training.curve)

    try:
        with blas_for(min(size, 500)):
            first = begin(0, FIRST_NOISE * rows.n_inputs if alpha == "auto" else decay)
            if alpha == "auto":
                first.choose_decay()
            is_split = len(network.band_edges(design.n_rows)) > 2
            ends = each_on_threads(starts, train, most_threads=1 if is_split else None)
    finally:
        network.is_abandoned = True

    losses = np.array([end.loss for end in ends])
    best = ends[int(losses.argmin())]
    if not best.converged:
        curve = best.curve
        fall = f"{curve[-2] / curve[-1] - 1:.1e} of itself" if curve[1:] else "an unknown share"
        warnings.warn(
            f"the network stopped at max_iter={max_iter:,} with its objective falling by {fall} "
            f"every {WINDOW} iterations, short of tol={tol:g}",
            ConvergenceWarning,
            stacklevel=2,
        )
    inner, outer = np.split(best.weights, [hidden * (1 + p)])
    biases, directions = rows.projections(inner.reshape(hidden, -1))
    outer = outer.reshape(n_targets, -1) * rows.deviations[p:, None]
    return NetworkFit(
        activation=activation,
        alpha=first.decay,
        biases=biases,
        directions=directions,
        intercepts=outer[:, 0] + design.means[p:],
        outputs=outer[:, 1:],
        reader=rows.reader,
        n_obs=design.n_obs,
        n_dropped=design.n_dropped,
        n_iter=best.n_iter,
        converged=best.converged,
        loss=best.loss,
        loss_curve=np.array(best.curve),
        start_losses=losses,
    )
