"""Training a network: from random weights, on ever more rows, until it settles."""

import math

import numpy as np

from fastreg.data.design import Design
from fastreg.data.passes import reading_work
from fastreg.data.source import Source, Unknown
from fastreg.data.threads import get_num_threads
from fastreg.kernels.arrays import Floats, Integers
from fastreg.kernels.networks.hidden_layer import NetworkLoss
from fastreg.kernels.optimize.crew import Crew
from fastreg.linear.fit import Reader
from fastreg.moments.coding import all_levels
from fastreg.optimize.local import Settings

# Progress is judged over this many iterations.
WINDOW = 25
# For the rough fits that choose the decay.
MOST_ROUNDS, ROUGH_TOLERANCE, FIRST_NOISE, LEAST_DECAY = 10, 1e-2, 0.01, 1e-4
# Samples grow by this factor, from the larger of a count of rows and a multiple of the weights.
SAMPLE_GROWTH, SMALLEST_SAMPLE, ROWS_A_WEIGHT = 4, 2000, 12
# In multiply-adds: the cost of an activation, and the least work that repays a thread.
UNIT_WORK = 40
SMALLEST_BAND_WORK = 2.5e5
LARGEST_BAND_WORK = 1e8
MOST_BANDS = 64


class Standardised:
    """The training rows, in units of their deviations.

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

    @property
    def n_inputs(self) -> int:
        """The columns that vary, with a category as one; at least 1."""
        varies = self.deviations[: self.design.n_features] > 0
        starts = self.design.source.schema.starts
        return max(int(np.logical_or.reduceat(varies, starts[:-1]).sum()), 1)

    def projections(self, rows: Floats) -> tuple[Floats, Floats]:
        """From rows `[b_k0, b_k]` in these units, to biases and directions in the user's."""
        p = self.design.n_features
        directions = rows[:, 1:] * self.factors[1 : 1 + p]
        biases = rows[:, 0] - np.einsum("kj,j->k", directions, self.design.means[:p])
        return biases, self.reader.coding.select(directions)


class Network:
    """The objectives of one network: on all the rows, or on one of its `samples` of them."""

    def __init__(self, rows: Standardised, hidden: int, activation: str) -> None:
        self.rows, self.hidden, self.activation = rows, hidden, activation
        table = rows.design.table
        self.size = hidden * (1 + table.n_features) + table.n_targets * (1 + hidden)
        self.work_a_row = reading_work(table, 2 * hidden) + UNIT_WORK * hidden
        self.samples: list[Integers] = []
        self.is_abandoned = False

    def draw_samples(self, random: np.random.Generator) -> None:
        design = self.rows.design
        count = design.n_obs // SAMPLE_GROWTH
        fewest = max(SMALLEST_SAMPLE, ROWS_A_WEIGHT * self.size)
        numbers = np.flatnonzero(design.roots) if count >= fewest else np.empty(0, np.int64)
        while count >= fewest:
            numbers = np.sort(random.choice(numbers, count, replace=False, shuffle=False))
            self.samples.insert(0, numbers)
            count //= SAMPLE_GROWTH

    def first_weights(self, random: np.random.Generator) -> Floats:
        p, n_targets = self.rows.design.n_features, self.rows.design.table.n_targets
        used = self.rows.factors[: 1 + p] > 0
        stretch = 2 if self.activation == "logistic" else 1
        reach = stretch * math.sqrt(3 / used.sum())
        inner = np.zeros((self.hidden, 1 + p))
        inner[:, used] = random.uniform(-reach, reach, (self.hidden, used.sum()))
        # Units that all bend at the centre make an odd function, and are slow to learn another.
        inner[:, 0] = stretch * random.uniform(-1.5, 1.5, self.hidden)
        outer = random.uniform(-1, 1, (n_targets, 1 + self.hidden)) / math.sqrt(self.hidden)
        return np.concatenate([inner.ravel(), outer.ravel()])

    def band_edges(self, n_rows: int) -> list[int]:
        """From the problem alone: rounding, which training amplifies, must not follow threads."""
        work = n_rows * self.work_a_row
        wanted = work / max(SMALLEST_BAND_WORK, 100 * self.size)
        wanted = min(wanted, max(4, work / LARGEST_BAND_WORK))
        count = 2 ** int(math.log2(min(max(wanted, 1), MOST_BANDS, n_rows)))
        return [n_rows * index // count for index in range(count + 1)]

    def loss(self, decay: float, sample: Integers | None = None) -> NetworkLoss:
        """A sample gets its share of the decay, so that it estimates the whole objective."""
        design = self.rows.design
        weight = design.weight if sample is None else float(np.square(design.roots[sample]).sum())
        edges = self.band_edges(design.n_rows if sample is None else len(sample))
        data = design.table, design.origins, self.rows.factors
        decay *= weight / design.weight
        crew = Crew(get_num_threads())
        return NetworkLoss(*data, self.hidden, self.activation, decay, weight, edges, crew, sample)


class Training:
    """One run of the optimiser, which keeps what it knows of curvature as its objective changes.

    `curve` is the latest objective at its start, and after each window of iterations.
    """

    def __init__(self, network: Network, settings: Settings, start: Floats, decay: float) -> None:
        self.network, self.settings, self.start, self.decay = network, settings, start, decay
        self.samples, self.n_earlier = list(network.samples), 0
        self.run = settings.begin(self._next_loss(), start)
        self.curve, self.has_stopped = [self.run.value], False

    @property
    def n_iter(self) -> int:
        return self.n_earlier + self.run.n_steps

    def _next_loss(self) -> NetworkLoss:
        self.sample = self.samples.pop(0) if self.samples else None
        return self.network.loss(self.decay, self.sample)

    def _go_on(self, decay: float) -> None:
        """With this decay and the next sample."""
        is_weaker, self.decay = decay < 0.7 * self.decay, decay
        if is_weaker:  # units that a stronger decay switched off would otherwise stay off
            self.n_earlier = self.n_iter
            self.run = self.settings.begin(self._next_loss(), self.run.x + 0.1 * self.start)
        else:
            self.run.retarget(self._next_loss())
        self.curve, self.has_stopped = [self.run.value], False

    def _settle(self, tol: float) -> bool:
        """Iterate until a window gains less than `tol`; False if `max_iter` comes first."""
        run, curve = self.run, self.curve
        while not self.has_stopped:
            # The floor ends fits that are as good as exact.
            if len(curve) > 1 and curve[-2] - curve[-1] < tol * max(curve[-1], 1e-8):
                break
            steps = min(WINDOW, self.settings.max_iter - self.n_iter)
            goal = run.n_steps + steps
            while run.n_steps < goal and not self.has_stopped:
                status = run.advance(goal - run.n_steps)
                self.has_stopped = status is not None or self.network.is_abandoned
            if steps < WINDOW and not self.has_stopped:
                return False
            curve.append(run.value)
        return True

    def finish(self, tol: float) -> bool:
        """Tell whether it converged."""
        while self.sample is not None:
            self._settle(max(tol, ROUGH_TOLERANCE))
            self._go_on(self.decay)
        return self._settle(tol)

    def choose_decay(self) -> None:
        """Make it the noise variance that rough fits leave, over a prior variance of `1 / inputs`.

        It must start low, since a strong decay would keep the network from finding a shape, and so
        confirm itself.
        """
        design, error = self.network.rows.design, self.network.loss(0)
        n_targets = design.table.n_targets
        # The first fit also absorbs noise, with about one degree of freedom for each weight.
        unabsorbed = max(1 - len(self.start) / (design.n_obs * n_targets), 0.01)
        for _ in range(MOST_ROUNDS + len(self.samples)):
            if not self._settle(ROUGH_TOLERANCE):
                return
            noise = min(2 * error(self.run.x)[0] / n_targets / unabsorbed, 1)
            decay, unabsorbed = max(self.network.rows.n_inputs * noise, LEAST_DECAY), 1
            if self.sample is None and 0.7 * self.decay < decay < 1.2 * self.decay:
                return
            self._go_on(decay)
