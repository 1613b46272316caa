"""Passes of a descent over rows in memory, on threads.

Lanes step apart on their shares of each minibatch and are then averaged (local SGD; Stich, 2019).
Their number follows from the problem alone, so the result does not depend on the threads.
"""

from functools import partial

import numpy as np

from libc.stdint cimport uint64_t

cdef enum:
    MOST_LANES = 8
    FEWEST_LANE_ROWS = 256
    # Rows are shuffled in runs, which memory delivers far faster than single rows.
    LONGEST_RUN = 256
    RUNS_PER_BATCH = 8
    MOST_ROWS_SHUFFLED_SINGLY = 4096

# In the units of `map_rows`: a step; the least that is worth a lane; and what each lane does before
# they meet, and Ctrl-C is seen.
cdef double STEP_WORK = 2000, LANE_WORK = 5e6, ROUND_WORK = 1e9
cdef uint64_t STRIDE = 0x9E3779B97F4A7C15ULL
SEED_STRIDE = STRIDE


cdef int bit_length(double value) noexcept:
    cdef int bits = 0
    while value >= 1:
        value, bits = value / 2, bits + 1
    return bits


cdef Py_ssize_t power_of_two(double at_most) noexcept:
    return (<Py_ssize_t>1) << max(bit_length(at_most) - 1, 0)


cdef void average(double[:, ::1] states) noexcept:
    cdef Py_ssize_t lane, j, n_lanes = states.shape[0]
    cdef double total
    for j in range(states.shape[1]):
        total = 0
        for lane in range(n_lanes):
            total += states[lane, j]
        for lane in range(n_lanes):
            states[lane, j] = total / n_lanes


def _run_lane(lanes, readers, order, Py_ssize_t n_positions, Py_ssize_t n_parts,
              Py_ssize_t first_part, Py_ssize_t lane):
    start, stop = [(first_part + lane + k) * <object>n_positions // n_parts for k in (0, 1)]
    lanes[lane].run(readers[lane], *order, start, stop)


cdef class Passes:
    """Over one table, which `new_blocks(fewest_rows)` reads at `work` a row.

    `spread(count, task)` calls the task for each index, on threads.
    """

    cdef object new_blocks, spread
    cdef list readers
    cdef Py_ssize_t n_rows, fewest_rows
    cdef double work

    def __init__(self, Py_ssize_t n_rows, double work, new_blocks, spread):
        self.n_rows, self.work, self.new_blocks, self.spread = n_rows, work, new_blocks, spread
        self.readers, self.fewest_rows = [], 32

    cdef open_readers(self, Py_ssize_t count, Py_ssize_t fewest_rows):
        if fewest_rows > self.fewest_rows:
            self.readers, self.fewest_rows = [], fewest_rows
        while len(self.readers) < count:
            self.readers.append(self.new_blocks(self.fewest_rows))

    def run(self, descent, seed=None, Py_ssize_t n_finishes=0):
        """Change the descent in place, and return its `tally`. Only a `seed` shuffles the rows.

        It makes `n_finishes` whole epochs, or else one pass whose last minibatch stays open for the
        next. A descent without a metric only measures the loss.
        """
        cdef Py_ssize_t n_rows = self.n_rows, epoch, first_part, run = LONGEST_RUN
        cdef bint steps = descent.metric is not None, shuffles = seed is not None
        cdef bint moves_sparse = steps and len(descent.records) > 0
        cdef bint order_matters = moves_sparse or (steps and not descent.holds_step)
        cdef double work = self.work, batch = descent.batch, width = descent.width
        if order_matters:
            work += (STEP_WORK + 20 * width * min(width, 64) + 4 * min(width, 1024) ** 2) / batch
            work *= 21 if descent.l1 > 0 else 1

        cdef double wanted = min(n_rows * work / LANE_WORK, MOST_LANES)
        if moves_sparse or (order_matters and not shuffles):
            wanted = 1
        elif order_matters and wanted > 1:
            wanted = min(wanted, batch / max(FEWEST_LANE_ROWS, 2 * descent.metric.dimension))
        cdef Py_ssize_t n_lanes = power_of_two(wanted)
        cdef Py_ssize_t n_parts = n_lanes * (1 + <Py_ssize_t>(n_rows * work / n_lanes / ROUND_WORK))

        cdef int bits = 0
        if order_matters and shuffles:
            run = power_of_two(min(batch / n_lanes / RUNS_PER_BATCH, LONGEST_RUN))
            run = 1 if n_rows <= MOST_ROWS_SHUFFLED_SINGLY else run
            bits = bit_length((n_rows - 1) // run)
        cdef Py_ssize_t n_positions = (<Py_ssize_t>1) << bits if bits else (n_rows + run - 1) // run
        cdef uint64_t own_seed = (<uint64_t>(seed or 0) * 2 + 1 + (
            <uint64_t><double>descent.clock << 20)) * STRIDE

        self.open_readers(n_lanes, descent.together * moves_sparse)
        if n_parts == 1:
            for epoch in range(n_finishes or 1):
                descent.run(self.readers[0], run, bits, own_seed + STRIDE * (epoch << 20), 0,
                            n_positions, n_finishes)
            return descent.tally()

        states = np.tile(descent.state, (n_lanes, 1))
        lanes = [descent.lane(state, n_lanes) for state in states]
        for epoch in range(n_finishes or 1):
            order = run, bits, own_seed + STRIDE * (epoch << 20)
            for first_part in range(0, n_parts, n_lanes):
                self.spread(n_lanes, partial(
                    _run_lane, lanes, self.readers, order, n_positions, n_parts, first_part))
                if steps:
                    average(states)
            if n_finishes:
                lanes[0].finish()
                states[1:] = states[0]
        descent.state[:] = states[0]
        descent.clock += steps * n_rows * (n_finishes or 1)
        return tuple(map(sum, zip(*[lane.tally() for lane in lanes])))
