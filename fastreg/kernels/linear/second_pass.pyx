"""Passes over rows that need their positions in an orthonormal basis of X."""

import numpy as np

from libc.math cimport NAN, fabs, sqrt
from libc.stdint cimport int64_t, uint8_t

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, fr_upcoming, lanes, simd
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.linear.loops cimport fr_linear_loops, fr_linear_loops_for
from fastreg.kernels.packer cimport Packer, Rows
from fastreg.kernels.padding cimport aligned
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport Table

cdef const fr_linear_loops* loops = fr_linear_loops_for(lanes)
cdef object empty = np.empty, zeros = np.zeros

# Leverage this close to 1 is 1: the row is fitted exactly whatever its y.
cdef double FULL_LEVERAGE = 1 - 1e-9
# A combination depends on such a row if more than this share of its length lies along the row.
cdef double dependent_share = 1e-6
DEPENDENT_SHARE = dependent_share
cdef enum:
    GROUP = 8


cdef class RowPass:
    """One thread's walk. The first `size` rows of `coef` give positions, and the others extras.

    With `weigh`, both are multiplied by the roots of the weights.
    """

    cdef Packer packer
    cdef const double[:, ::1] coef
    cdef Py_ssize_t size, n_extra, ld
    cdef bint weigh
    cdef readonly bint finite
    cdef void* memory
    cdef double* dense  # `coef` over the columns of the block
    cdef Py_ssize_t* reaches  # how many of those each group of outputs involves
    cdef double* positions
    cdef double* extras
    cdef double* leverage
    cdef double* run
    cdef double* spare  # another block of positions

    cdef int begin(self, Table table, shift, const double[:, ::1] coef, Py_ssize_t size,
                   bint weigh) except -1:
        cdef Py_ssize_t n_out = coef.shape[0], t, j
        if coef.shape[1] != 1 + table.n_features + table.n_targets or not 0 <= size < n_out:
            raise ValueError("coef does not match the table")
        self.packer = Packer(table, shift, True,
                             min(table.n_rows, 256 if n_out > 100 else 128 if n_out > 30 else 64))
        self.coef, self.size, self.n_extra, self.weigh = coef, size, n_out - size, weigh
        cdef Py_ssize_t width = self.packer.width, ld = self.packer.ld
        self.ld, self.finite = ld, True
        self.memory = zeroed((n_out + size + 2 + FR_COLUMN_SLACK) * ld + n_out * (width + 1) + 8,
                             sizeof(double))
        self.positions = aligned(self.memory)
        self.extras = self.positions + size * ld
        self.leverage = self.positions + n_out * ld
        self.run, self.spare = self.leverage + ld, self.leverage + 2 * ld
        self.dense = self.spare + (size + FR_COLUMN_SLACK) * ld
        self.reaches = <Py_ssize_t*>(self.dense + n_out * width)
        for t in range(n_out):
            for j in range(width):
                self.dense[t * width + j] = coef[t, self.packer.place[j]]
                # The whitener is usually triangular. Extras take in every value, to check it.
                if t >= size or self.dense[t * width + j] != 0:
                    self.reaches[t // GROUP] = max(self.reaches[t // GROUP], j + 1)
        return 0

    def __dealloc__(self):
        release(self.memory)

    @property
    def n_used(self):
        return self.packer.n_used

    def add(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Packer packer = self.packer
        cdef Rows rows = packer.select(start, stop, None)
        cdef Py_ssize_t n_out = self.size + self.n_extra, ld = self.ld, group, t
        cdef fr_upcoming nothing = fr_upcoming(NULL, 0, 0)
        packer.reads_ahead = True
        with nogil:
            while packer.advance(&rows):
                if self.weigh:
                    packer.apply_weights()
                for group in range((n_out + GROUP - 1) // GROUP):
                    t = GROUP * group
                    simd.combine(packer.block, ld, packer.n_padded, self.reaches[group],
                                 self.dense + t * packer.width, packer.width,
                                 min(GROUP, n_out - t), self.positions + t * ld, ld)
                for t in range(n_out if packer.scatter else 0):
                    packer.multiply_entries(&self.coef[t, 0], self.positions + t * ld)
                for t in range(self.n_extra):
                    self.finite &= simd.copy_finite(self.extras + t * ld, packer.n_rows, self.run)
                loops.row_products(self.positions, self.positions, ld, packer.n_padded, self.size,
                                   self.leverage)
                self.use(packer.first_row, packer.n_rows, packer.block,
                         &nothing if packer.table.row_major else packer.plan_fetch(&rows))

    cdef void use(self, Py_ssize_t first, Py_ssize_t n, const double* roots,
                  fr_upcoming* upcoming) noexcept nogil:
        """Take in the block, which holds n of the table's rows from `first` on."""


cdef class Meat(RowPass):
    """Sums `outer(position) * residual² / (1 - leverage)**power` for each target.

    With `counted`, a row of weight w stands for w repeats, and holds w times the leverage of one.
    """

    cdef int power
    cdef bint counted
    cdef double[:, :, ::1] sums
    cdef readonly list undefined  # the positions of rows of leverage 1, which are left out

    def __init__(self, Table table, shift, coef, Py_ssize_t size, int power, bint counted):
        self.begin(table, shift, coef, size, True)
        self.power, self.counted, self.undefined = power, counted, []
        self.sums = zeros((self.n_extra, size + FR_COLUMN_SLACK, size + FR_COLUMN_SLACK))

    cdef void use(self, Py_ssize_t first, Py_ssize_t n, const double* roots,
                  fr_upcoming* upcoming) noexcept nogil:
        cdef Py_ssize_t ld = self.ld, n_padded = self.packer.n_padded, r, t
        cdef double* scales = self.leverage
        cdef double share, own
        for r in range(n):
            share = 1 / roots[r] if self.counted and roots[r] > 0 else 1
            own = self.leverage[r] * share * share if self.power else 0
            if own > FULL_LEVERAGE:
                self.leave_out(r)
                scales[r] = 0
            else:
                scales[r] = share / (sqrt(1 - own) if self.power == 1 else 1 - own)
        for t in range(self.n_extra):
            for r in range(n_padded):
                self.run[r] = scales[r] * self.extras[t * ld + r]
            loops.scale_rows(self.positions, ld, n_padded, self.size, NULL, self.run, self.spare)
            simd.gram(self.spare, ld, n_padded, self.size, self.size, &self.sums[t, 0, 0],
                      self.sums.shape[2], upcoming)

    cdef void leave_out(self, Py_ssize_t r) noexcept with gil:
        self.undefined.append([self.positions[j * self.ld + r] for j in range(self.size)])

    def total(self):
        """Of shape (k, size, size)."""
        array = empty((self.n_extra, self.size, self.size))
        cdef double* out = values_of(array)
        cdef Py_ssize_t size = self.size, t, i, j
        for t in range(self.n_extra):
            for j in range(self.size):
                for i in range(j + 1):
                    out[j * size + i] = out[i * size + j] = self.sums[t, j, i]
            out += size * size
        return array


cdef class ClusterTotals(RowPass):
    """Sums `position * residual` in each cluster: `totals` has shape (k, n_clusters, size)."""

    cdef const int64_t[::1] codes
    cdef double[:, :, ::1] sums
    cdef uint8_t[::1] seen
    cdef readonly object totals, present
    cdef readonly Py_ssize_t first_unlabelled  # of the rows used; or the number of rows

    def __init__(self, Table table, shift, coef, Py_ssize_t size, const int64_t[::1] codes,
                 Py_ssize_t n_clusters):
        self.begin(table, shift, coef, size, True)
        if codes.shape[0] != table.n_rows:
            raise ValueError("the codes do not match the table")
        self.codes, self.first_unlabelled = codes, table.n_rows
        self.sums = self.totals = zeros((self.n_extra, n_clusters, size))
        self.seen = self.present = zeros(n_clusters, np.uint8)

    cdef void use(self, Py_ssize_t first, Py_ssize_t n, const double* roots,
                  fr_upcoming* upcoming) noexcept nogil:
        cdef Py_ssize_t ld = self.ld, size = self.size, r, t, j, code
        cdef const double* positions = self.positions
        cdef double* total
        cdef double residual
        for r in range(n):
            code = self.codes[first + r]
            if not roots[r] > 0:
                continue
            if not 0 <= code < self.seen.shape[0]:
                self.first_unlabelled = min(self.first_unlabelled, first + r)
                continue
            self.seen[code] = 1
            for t in range(self.n_extra if size else 0):
                total, residual = &self.sums[t, code, 0], self.extras[t * ld + r]
                for j in range(size):
                    total[j] += positions[j * ld + r] * residual


cdef class Influences(RowPass):
    """Fills `out`: the leverage, then k rows for each further field of `Influence`.

    `sums` gets the total leverage and each target's residual sum of squares. The fit's own sums
    are `squares`; one that `noise` explains gives its residuals no scale.
    """

    cdef double[:, ::1] out
    cdef double* totals
    cdef double* sigmas
    cdef object both  # holds those two
    cdef double df
    cdef bint counted

    def __init__(self, Table table, shift, coef, Py_ssize_t size, list squares, list noise,
                 double df, bint counted, double[:, ::1] out):
        self.begin(table, shift, coef, size, True)
        cdef Py_ssize_t k = self.n_extra, t
        if not len(squares) == len(noise) == k or (out.shape[0], out.shape[1]) != (
                1 + 5 * k, table.n_rows):
            raise ValueError("the arrays do not match the table")
        self.df, self.counted, self.out, self.both = df, counted, out, zeros(1 + 2 * k)
        self.totals = values_of(self.both)
        self.sigmas = self.totals + 1 + k
        for t in range(k):
            is_scaled = df > 0 and squares[t] > noise[t] * noise[t]
            self.sigmas[t] = sqrt(<double>squares[t] / df) if is_scaled else NAN

    @property
    def sums(self):
        return [self.totals[t] for t in range(1 + self.n_extra)]

    cdef void use(self, Py_ssize_t first, Py_ssize_t n, const double* roots,
                  fr_upcoming* upcoming) noexcept nogil:
        cdef Py_ssize_t k = self.n_extra, step = k * self.out.shape[1], r, t
        cdef double* leverage = &self.out[0, first]
        cdef double* inflation = self.run  # 1 / (1 - leverage); NaN if that has no meaning
        cdef const double* weighted
        cdef double* out
        cdef double own, scaled, square, precision, total = 0, share = 1.0 / self.size
        cdef double df = self.df, df_left = df - 1 if df > 1 else NAN
        for r in range(n):
            own = self.leverage[r]
            total += own
            if self.counted and roots[r] > 0:
                own /= roots[r] * roots[r]
            inflation[r] = 1 / (1 - own) if own <= FULL_LEVERAGE and roots[r] > 0 else NAN
            leverage[r] = 1 if fabs(own - 1) < 1 - FULL_LEVERAGE else own
        self.totals[0] += total
        for t in range(k):
            weighted, out = self.extras + t * self.ld, &self.out[1 + t, first]
            precision = 1 / self.sigmas[t]
            self.totals[1 + t] += simd.dot(weighted, weighted, n)
            for r in range(n):
                out[r] = 0 if leverage[r] > FULL_LEVERAGE else weighted[r] / roots[r]
            if self.counted:
                weighted = out
            for r in range(n):
                out[step + r] = weighted[r] * precision * sqrt(inflation[r])
            for r in range(n):
                scaled = out[step + r]
                square = df - scaled * scaled
                out[2 * step + r] = scaled * sqrt(df_left / (0.5 * (square + fabs(square))))
            for r in range(n):
                out[3 * step + r] = out[step + r] ** 2 * leverage[r] * inflation[r] * share
            for r in range(n):
                out[4 * step + r] = out[r] * inflation[r]


cdef class Intervals(RowPass):
    """Fills `out`, of shape (3, k, n), with the means and their lower and upper limits.

    The variance of a mean is `sigmas**2` times the leverage, or comes from its `meat`. A new y
    adds `sigmas**2 / precisions`. The extras after the means are aliases, with their `doubts`.
    """

    cdef const double[::1] sigmas, doubts
    cdef const double[:] precisions
    cdef const double[:, :, ::1] meat
    cdef const double[:, ::1] undefined
    cdef double[:, :, ::1] out
    cdef double quantile, weight
    cdef bint is_robust, of_new_y

    def __init__(self, Table table, shift, coef, Py_ssize_t size, double quantile,
                 const double[::1] sigmas, const double[:] precisions, doubts, double weight,
                 meat, undefined, double[:, :, ::1] out):
        self.begin(table, shift, coef, size, False)
        cdef Py_ssize_t k = sigmas.shape[0]
        self.quantile, self.sigmas, self.weight, self.out = quantile, sigmas, weight, out
        self.precisions, self.of_new_y = precisions, precisions is not None
        if self.n_extra > k:
            self.doubts = doubts
        if meat is not None:
            self.meat, self.undefined, self.is_robust = meat, undefined, True
        if (out.shape[0] != 3 or out.shape[1] != k or out.shape[2] != table.n_rows
                or self.n_extra != k + len(doubts)
                or (self.of_new_y and precisions.shape[0] not in (1, table.n_rows))
                or (self.is_robust and meat.shape + undefined.shape[1:] != (k, size, size, size))):
            raise ValueError("the arrays do not match the table")

    cdef void use(self, Py_ssize_t first, Py_ssize_t n, const double* roots,
                  fr_upcoming* upcoming) noexcept nogil:
        cdef Py_ssize_t k = self.sigmas.shape[0], ld = self.ld, size = self.size, r, t
        cdef Py_ssize_t n_padded = self.packer.n_padded
        cdef double* run = self.run
        cdef double* lower
        cdef double* upper
        cdef const double* means
        cdef double variance, quantile = self.quantile
        self.mark_unidentified(n)
        for t in range(k):
            variance, means = self.sigmas[t] ** 2, self.extras + t * ld
            lower, upper = &self.out[1, t, first], &self.out[2, t, first]
            if self.is_robust and size:
                simd.combine(self.positions, ld, n_padded, size, &self.meat[t, 0, 0], size, size,
                             self.spare, ld)
                loops.row_products(self.positions, self.spare, ld, n_padded, size, run)
                for r in range(n):
                    run[r] = 0 * self.leverage[r] + max(run[r], 0)
            else:
                for r in range(n):
                    run[r] = variance * self.leverage[r]
            if self.of_new_y and self.precisions.shape[0] == 1:
                variance /= self.precisions[0]
                for r in range(n):
                    run[r] += variance
            elif self.of_new_y:
                for r in range(n):
                    run[r] += variance / self.precisions[first + r]
            for r in range(n):
                run[r] = quantile * sqrt(run[r])
            for r in range(n):
                lower[r], upper[r] = means[r] - run[r], means[r] + run[r]
            simd.copy_finite(means, n, &self.out[0, t, first])

    cdef void mark_unidentified(self, Py_ssize_t n) noexcept nogil:
        """Give those rows a leverage of NaN."""
        cdef Py_ssize_t k = self.sigmas.shape[0], d, r
        cdef double* leverage = self.leverage
        cdef const double* values
        for d in range(self.n_extra - k):
            values = self.extras + (k + d) * self.ld
            for r in range(n):
                # Rounding in an alias grows with the row's distance from the data.
                if values[r] ** 2 > self.doubts[d] ** 2 * (1 + leverage[r] * self.weight):
                    leverage[r] = NAN
        for d in range(self.undefined.shape[0] if self.is_robust else 0):
            simd.combine(self.positions, self.ld, self.packer.n_padded, self.size,
                         &self.undefined[d, 0], self.size, 1, self.run, self.ld)
            for r in range(n):
                if self.run[r] ** 2 > dependent_share ** 2 * leverage[r]:
                    leverage[r] = NAN
