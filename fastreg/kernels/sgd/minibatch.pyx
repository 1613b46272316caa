"""Minibatch steps over a stretch of rows.

A descent's state is one vector, so that the mean of several is a state too: `N_NUMBERS` numbers,
then `N_VECTORS` vectors over the dense columns. The sparse columns each have a record.
"""

import numpy as np

from libc.math cimport INFINITY, exp, fabs, isfinite, pow, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport fr_upcoming, lanes, simd
from fastreg.kernels.losses.pointwise cimport FR_ABSOLUTE, FR_HUBER, FR_SQUARED, compiled, fr_loss
from fastreg.kernels.packer cimport Rows
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.sgd.blocks cimport Blocks, Order, take_rows
from fastreg.kernels.sgd.loops cimport (
    fr_record,
    fr_scores,
    fr_sgd_loops,
    fr_sgd_loops_for,
    fr_sparse_step,
)
from fastreg.kernels.sgd.metric cimport Metric

cdef const fr_sgd_loops* loops = fr_sgd_loops_for(lanes)

cdef struct Numbers:
    double reach     # the mean size of the errors, with the largest clipped
    double median    # their median size
    double averaged  # the total weight of the iterates in the average
    double fill      # the share of a minibatch that has been gathered
    fr_scores batch  # its scores, divided by the weight of a typical minibatch

cpdef enum Vector:
    COEF
    SLOPE            # with an L1 penalty, the running estimate of the smooth part's gradient
    MEAN_COEF
    MEAN_SLOPE
    VELOCITY
    GRADIENT         # of the minibatch being gathered, divided like its scores

REACH, MEDIAN, AVERAGED = range(3)
N_NUMBERS, N_VECTORS = sizeof(Numbers) // sizeof(double), <int>GRADIENT + 1

cdef double CLIP = 4
# 1.345 standard deviations of normal errors, in their median sizes.
cdef double HUBER_MEDIANS = 1.345 / 0.6745
# A step this many times the inverse of its own minibatch's curvature shows the metric to be wrong.
cdef double OVERSHOOT = 1.5
ERROR_CLIP, THRESHOLD_MEDIANS = CLIP, HUBER_MEDIANS


cdef inline double gain_of(fr_loss loss, double reach) noexcept nogil:
    """The inverse of the loss's mean curvature, were the errors normal."""
    if loss.kind == FR_SQUARED:
        return 1
    if loss.kind == FR_HUBER:
        return max(1, 1.5 * reach / loss.parameter)
    if loss.kind == FR_ABSOLUTE:
        return 1.5 * reach
    return 1.5 * reach / sqrt(loss.parameter * (1 - loss.parameter))


def gain_for(loss, double reach):
    return gain_of(compiled(loss), reach)


cdef class Descent:
    """One thread's steps, by a `fastreg.iterative.sgd.plan.Plan`. Predicting needs no `metric`."""

    cdef object plan
    cdef readonly object state, records
    cdef readonly Metric metric
    cdef readonly double l1, batch
    cdef readonly bint holds_step  # whether the one step waits for `finish`
    cdef readonly Py_ssize_t together, width
    cdef public double clock
    cdef fr_loss loss
    cdef double l2, step, sparse_scale, sweep, momentum, mean_weight, total_weight
    cdef double first_batch, first_step, whole_batch, most_growth, cut
    cdef double decay_rows, decay_power, average_start, average_power, budget
    cdef bint is_guarded, is_new, rescales, tracks_errors, tracks_threshold, averages_sparse
    cdef Numbers* numbers
    cdef double* vectors
    cdef fr_record* sparse
    cdef double* work
    cdef Py_ssize_t n_lanes, n_used, n_dropped, n_surprises
    cdef double total_loss, weight, clipped_errors

    def __init__(self, plan, Metric metric, state, records):
        cdef double[::1] values = state
        cdef double[:, ::1] fields = records
        self.plan, self.metric, self.state, self.records = plan, metric, state, records
        self.width, self.n_lanes = (values.shape[0] - N_NUMBERS) // N_VECTORS, 1
        if self.width < 1 or fields.shape[1] != 4 or (
                metric is not None and metric.size + 1 != self.width):
            raise ValueError("the state does not match the metric")
        self.numbers, self.vectors = <Numbers*>&values[0], &values[N_NUMBERS]
        self.sparse = <fr_record*>&fields[0, 0] if fields.shape[0] else NULL
        self.work = <double*>zeroed(
            self.width + 1 + (0 if metric is None else metric.rank), sizeof(double))
        (loss, self.l1, self.l2, self.momentum, self.tracks_errors, self.tracks_threshold,
         self.is_new, self.rescales, self.clock, self.mean_weight, self.total_weight,
         self.first_batch, self.whole_batch, self.most_growth, self.first_step, self.is_guarded,
         self.decay_rows, self.decay_power, self.sweep, self.together, self.average_start,
         self.average_power, self.averages_sparse, self.budget) = plan
        self.loss = compiled(loss)
        self.slow_down(1)
        self.follow_threshold()

    def __dealloc__(self):
        release(self.work)

    cpdef slow_down(self, double cut, bint restarts_average=False):
        """Go `cut` times slower than planned. A larger minibatch is as quiet as a shorter step."""
        cdef Py_ssize_t j
        cdef double growth = min(cut, self.most_growth)
        self.cut, self.sparse_scale = cut, 1 / cut
        self.batch = self.first_batch * growth / self.n_lanes
        self.step = self.first_step * growth / cut
        self.holds_step = growth >= self.whole_batch / self.first_batch
        if restarts_average:
            self.numbers.averaged = 0
            for j in range(len(self.records)):
                self.sparse[j].lag = 0

    def lane(self, state, Py_ssize_t n_lanes):
        """One of so many that share each minibatch, on a state of its own."""
        cdef Descent lane = Descent(self.plan, self.metric, state, self.records)
        lane.n_lanes, lane.clock = n_lanes, self.clock
        lane.slow_down(self.cut)
        return lane

    cdef inline double* vector(self, int which) noexcept nogil:
        return self.vectors + which * self.width

    cdef inline void follow_threshold(self) noexcept nogil:
        if self.tracks_threshold:
            self.loss.parameter = HUBER_MEDIANS * self.numbers.median

    cdef inline double decay(self) noexcept nogil:
        return pow(1 + self.clock / self.decay_rows, -self.decay_power) if self.decay_power else 1

    cdef fr_sparse_step sparse_step(self, double scale) noexcept nogil:
        cdef double gain = gain_of(self.loss, self.numbers.reach)
        cdef double weight = gain * (self.total_weight + self.is_new * self.weight)
        return fr_sparse_step(
            self.loss, gain, self.l1 * weight, self.l2 * weight, self.sweep, scale,
            self.numbers.averaged * self.averages_sparse, self.together, self.is_new,
            self.rescales)

    cdef int check(self, Blocks blocks) except -1:
        if blocks.n_dense != self.width or (
                self.sparse and len(self.records) != blocks.table.n_features):
            raise ValueError("the state does not match the rows")
        return 0

    cdef void find_errors(self, Blocks blocks, double scale, double* errors,
                          fr_upcoming* upcoming) noexcept nogil:
        cdef fr_sparse_step step
        loops.predict(blocks.block, blocks.ld, blocks.n_padded, self.width, self.vector(COEF),
                      errors, upcoming)
        if self.sparse and blocks.scatter:
            step = self.sparse_step(scale)
            loops.walk(&step, self.sparse, blocks.sparse_rows, blocks.n_rows, blocks.block, errors)

    def errors(self, Blocks blocks not None, const int64_t[::1] rows not None):
        """Return the roots of these rows' weights, and their errors times those."""
        self.check(blocks)
        cdef Rows selected = blocks.select(0, rows.shape[0], rows)
        out = np.zeros((2, rows.shape[0] + blocks.capacity))
        cdef double[:, ::1] found = out
        while blocks.load(&selected):
            self.find_errors(blocks, 0, &found[1, blocks.first_row], blocks.plan_fetch(&selected))
            memcpy(&found[0, blocks.first_row], blocks.block, blocks.n_rows * sizeof(double))
        return out[:, : rows.shape[0]]

    def run(self, Blocks blocks not None, Py_ssize_t run, int bits, uint64_t seed,
            Py_ssize_t start, Py_ssize_t stop, bint finishes=False):
        """Step through positions `start` to `stop` of an `Order`. Without a metric, only tally."""
        self.check(blocks)
        if run < 1 or start < 0 or not 0 <= bits < 63:
            raise ValueError("not an order of rows")
        cdef Order order = Order(blocks.table.n_rows, run, start, stop, 0, 0, seed, bits)
        cdef Py_ssize_t capacity = blocks.capacity, room
        cdef double pace = 0 if self.metric is None else self.n_lanes
        cdef double* errors = <double*>zeroed(3 * capacity, sizeof(double))
        cdef int64_t* numbers = <int64_t*>(errors + capacity)
        cdef bint steps = pace > 0 and not self.holds_step, is_full, turn = 0
        cdef Py_ssize_t batch = max(1, <Py_ssize_t>(self.batch + 0.5))
        cdef Rows rows
        blocks.n_used = blocks.n_dropped = 0
        with nogil:
            room = max(1, batch - <Py_ssize_t>(self.numbers.fill * self.batch + 0.5))
            rows = take_rows(&order, min(room, capacity) if steps else capacity, numbers)
            while blocks.load(&rows):
                room -= blocks.n_rows
                is_full = steps and room <= 0
                if is_full:
                    room = batch
                turn = not turn
                rows = take_rows(&order, min(room, capacity) if steps else capacity,
                                 numbers + turn * capacity)
                blocks.fetch_entries(&rows)
                self.gather(blocks, errors, blocks.plan_fetch(&rows), pace)
                if is_full:
                    self.take_step()
            if finishes:
                self.take_step()
        release(errors)
        self.n_used += blocks.n_used
        self.n_dropped += blocks.n_dropped

    def tally(self):
        """Return the fields of an `Outcome`, and start them afresh."""
        totals = (self.total_loss, self.weight, self.clipped_errors, self.n_used, self.n_dropped,
                  self.n_surprises)
        self.total_loss = self.weight = self.clipped_errors = 0
        self.n_used = self.n_dropped = self.n_surprises = 0
        return totals

    def is_finite(self):
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(len(self.state)):
            total += (<double*>self.numbers)[j]
        return isfinite(total)

    cdef void gather(self, Blocks blocks, double* errors, fr_upcoming* upcoming,
                     double pace) noexcept nogil:
        """Add a block to the minibatch."""
        cdef fr_scores scores = fr_scores(0, 0, 0, 0, 0)
        cdef fr_scores* batch = &self.numbers.batch
        cdef double share = 1 / (self.batch * self.mean_weight)
        if not pace:
            upcoming.bytes *= 2  # there is no second pass to share the prefetching
        self.find_errors(blocks, self.sparse_scale * self.decay() if pace else 0, errors, upcoming)
        loops.score(self.loss, blocks.n_padded, blocks.block, errors, CLIP * self.numbers.reach,
                    self.numbers.median, &scores)
        self.total_loss += scores.loss
        self.weight += scores.weight
        self.clipped_errors += scores.clipped_errors
        if not pace:
            return
        memset(self.work, 0, (self.width + 1) * sizeof(double))
        loops.spread(blocks.block, blocks.ld, blocks.n_padded, self.width, errors, self.work,
                     upcoming)
        loops.add_multiple(self.width, share, self.work, self.vector(GRADIENT))
        loops.add_multiple(sizeof(fr_scores) // sizeof(double), share, <double*>&scores,
                           <double*>batch)
        self.numbers.fill += blocks.n_rows / self.batch
        self.clock += pace * blocks.n_rows

    def finish(self):
        """Step on what has been gathered, in proportion to its size."""
        with nogil:
            self.take_step()

    cdef void take_step(self) noexcept nogil:
        cdef Numbers* numbers = self.numbers
        cdef double rate
        if numbers.batch.weight > 0 and self.step:
            rate = self.step * self.decay() * min(numbers.batch.weight, 1.5)
            self.descend(min(rate, 1) if self.is_guarded else rate)
            if self.tracks_errors:
                self.track_errors(min(rate, 1))
            self.average()
        memset(self.vector(GRADIENT), 0, self.width * sizeof(double))
        numbers.fill, numbers.batch = 0, fr_scores(0, 0, 0, 0, 0)

    cdef void descend(self, double rate) noexcept nogil:
        cdef Py_ssize_t j, size = self.width - 1
        cdef fr_scores* batch = &self.numbers.batch
        cdef double* coef = self.vector(COEF)
        cdef double* gradient = self.vector(GRADIENT)
        cdef double* velocity = self.vector(VELOCITY)
        cdef double* slope = self.vector(SLOPE)
        cdef double* move = self.work
        cdef double* scratch = self.work + self.width
        cdef double gain = gain_of(self.loss, self.numbers.reach), length, squares = 0
        for j in range(size + 1):
            gradient[j] /= batch.weight
        if not self.metric.has_intercept:
            gradient[0] = 0
        for j in range(size):
            gradient[1 + j] -= self.metric.centre[j] * gradient[0]
            if self.metric.flat[j] == INFINITY:
                self.n_surprises += fabs(gradient[1 + j]) > 1e-9 * fabs(
                    self.metric.centre[j]) * sqrt(batch.squared_slopes / batch.weight)
            gradient[1 + j] += self.l2 * coef[1 + j]
            squares += self.l2 * coef[1 + j] * coef[1 + j]
        memcpy(move, gradient + 1, size * sizeof(double))
        self.metric.solve(move, scratch)
        # By Cauchy and Schwarz, `length / bound` is at most the minibatch's largest curvature.
        length = gradient[0] * gradient[0] + simd.dot(move, gradient + 1, size)
        cdef double bound = batch.squared_slopes / batch.weight + squares / gain
        if self.is_guarded and rate * length > OVERSHOOT * bound:
            rate = bound / length
            self.n_surprises += 1
        if self.momentum:
            for j in range(size + 1):
                velocity[j] = self.momentum * velocity[j] + (1 - self.momentum) * rate * gradient[j]
                gradient[j] = velocity[j] / rate
            memcpy(move, gradient + 1, size * sizeof(double))
            self.metric.solve(move, scratch)
        coef[0] -= rate * gain * gradient[0]
        if self.l1:
            for j in range(1, size + 1):
                slope[j] += rate * gradient[j] - min(rate, 1) * slope[j]
            self.shrink(coef, slope, self.budget + min(8 * self.batch * self.width, 3e8))
        else:
            coef[0] += rate * gain * simd.dot(move, &self.metric.centre[0], size)
            loops.add_multiple(size, -rate * gain, move, coef + 1)

    cdef bint shrink(self, double* coef, double* slope, double budget) noexcept nogil:
        """Move to the minimum of the L1 penalty plus the quadratic model that has this slope."""
        cdef Py_ssize_t j, size = self.width - 1
        cdef double gain = gain_of(self.loss, self.numbers.reach)
        cdef double* move = self.work
        for j in range(1, size + 1):
            slope[j] *= gain
        cdef bint has_settled = self.metric.shrink(coef + 1, slope + 1, gain * self.l1, budget,
                                                   move, move + self.width)
        coef[0] -= simd.dot(move, &self.metric.centre[0], size)
        for j in range(1, size + 1):
            coef[j] += move[j - 1]
            slope[j] /= gain
        return has_settled

    cdef void track_errors(self, double rate) noexcept nogil:
        """The scales shrink no faster than the errors can, so steps cannot die out early."""
        cdef Numbers* numbers = self.numbers
        cdef double reach = numbers.batch.clipped_errors / numbers.batch.weight
        if reach > 1e-150:
            numbers.reach += 0.5 * rate * (reach - numbers.reach)
            numbers.median *= exp(
                2 * rate * (0.5 - numbers.batch.small_errors / numbers.batch.weight))
            numbers.median = max(numbers.median, 1e-3 * numbers.reach)
            self.follow_threshold()

    cdef void average(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double weight = self.numbers.fill * self.batch, share = 1
        cdef double* mean = self.vector(MEAN_COEF)
        if self.clock > self.average_start:
            if self.average_power:
                weight *= pow(self.clock - self.average_start, self.average_power)
            self.numbers.averaged += weight
            share = weight / self.numbers.averaged
        for j in range(2 * self.width):
            mean[j] = (1 - share) * mean[j] + share * self.vectors[j]

    def answer(self, double[::1] out not None, double l1_work):
        """Copy the state, but to stand at the averaged iterate, with its zeros exact.

        Tell whether `l1_work` was enough to find those.
        """
        if out.shape[0] != len(self.state):
            raise ValueError("the states do not match")
        cdef double* coef = &out[0] + (self.vectors - <double*>self.numbers)
        memcpy(&out[0], self.numbers, out.shape[0] * sizeof(double))
        memcpy(coef, self.vector(MEAN_COEF), 2 * self.width * sizeof(double))
        return not self.l1 or self.metric is None or self.shrink(coef, coef + self.width, l1_work)

    def model(self, const int64_t[::1] dense not None, const double[::1] origins not None):
        """Return an answer's coefficients and intercept, given those fields of its `Layout`."""
        cdef Py_ssize_t j, size = len(self.records) or dense.shape[0]
        if not dense.shape[0] + 1 == self.width == origins.shape[0] - 1:
            raise ValueError("the state does not match the layout")
        out = np.empty(size)
        cdef double[::1] coef = out
        cdef const double* block = self.vector(COEF)
        cdef fr_sparse_step step = self.sparse_step(0)
        if self.sparse:
            loops.coefficients(&step, self.sparse, size, &coef[0])
        for j in range(dense.shape[0]):
            if not 0 <= dense[j] < size:
                raise IndexError("a dense column is out of range")
            coef[dense[j]] = block[1 + j]
        return out, origins[self.width] + block[0] - simd.dot(&origins[0], block, self.width)
