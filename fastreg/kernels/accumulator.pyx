"""The one pass: weighted cross-products of a table's columns.

The result, `sums`, has shape (2, width, lead + 1): high and low parts, then one row for each column
of `[1, features, targets]`. Row j holds the products with the `min(j, lead)` columns before it,
then its own square. `lead` counts the constant and the features: two targets are never multiplied.
"""

import numpy as np

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, fr_upcoming, simd
from fastreg.kernels.double_double cimport (
    Pairs, dd_accumulate, dd_exact_product, dd_of, pairs_at, set_pair,
)
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.packer cimport Entry, Packer, Rows
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport NUMBERS, Panel, Table

cdef object empty = np.empty, zeros = np.zeros

cdef enum:
    BLOCKS_A_FLUSH = 64
    FEW_VALUES = 8192


cdef Py_ssize_t block_rows(Py_ssize_t width, bint extended) noexcept:
    # Narrow tables are bound by memory and want L1; wide ones spread each tile's fixed cost.
    if width > 800 or extended:
        return 512 if extended else 384
    return 256 if width > 64 or width <= 4 else 128 if width > 16 or width <= 8 else 64


cdef class Accumulator:
    """One thread's running sums.

    `extended` makes every product good to about 30 digits; otherwise only the totals of runs
    of blocks are. `scatter` needs it. Each row of `residuals` is a combination of columns that
    takes the place of the column named in `replaced`.
    """

    cdef Packer packer
    cdef bint extended, replacing, flushed
    cdef Py_ssize_t ld, size, n_partial
    cdef double* high  # the block's products; unless extended, only those since the last flush
    cdef double* low
    cdef double* small  # one of these two holds them
    cdef object large
    cdef double* work
    cdef double* crossed  # each scattered column's products with the block's: high parts, then low
    cdef const int64_t[::1] replaced
    cdef const double[:, ::1] residuals
    cdef object result
    cdef Pairs sums

    def __init__(self, Table table, shift, bint extended, bint scatter=False,
                 const int64_t[::1] replaced=None, const double[:, ::1] residuals=None):
        cdef Py_ssize_t width = 1 + table.n_features + table.n_targets
        cdef Py_ssize_t n_replaced = 0 if replaced is None else replaced.shape[0]
        self.extended = extended or scatter
        # Columns that lie apart are read faster in long runs, above all when dealt to folds.
        cdef Py_ssize_t run = 0 if table.row_major else 256 if table.n_rows > 500_000 else 128
        cdef Py_ssize_t n_rows = max(block_rows(width, self.extended), run)
        self.packer = Packer(table, shift, scatter, min(table.n_rows, n_rows))
        self.replaced, self.residuals, self.replacing = replaced, residuals, n_replaced > 0
        self.result = zeros((2, width, table.n_features + 2))
        self.sums = pairs_at(values_of(self.result), width, table.n_features + 2)
        # Rows of the block's own columns; the last holds the squares of the targets.
        width = self.packer.width + FR_COLUMN_SLACK
        self.ld = (self.packer.lead + FR_COLUMN_SLACK) // 4 * 4
        self.size = width * (self.ld + 1)
        if self.size < FEW_VALUES:
            self.high = self.small = <double*>zeroed(2 * self.size, sizeof(double))
        else:
            # NumPy asks for huge pages; and one that is first read would be faulted in twice.
            self.large = empty(self.size * (1 + self.extended))
            self.high = values_of(self.large)
            memset(self.high, 0, self.size * (1 + self.extended) * sizeof(double))
        self.low = self.high + self.size
        self.work = <double*>zeroed(width + n_replaced * self.packer.ld, sizeof(double))
        if self.packer.scatter:
            self.crossed = <double*>zeroed(2 * (1 + table.n_features) * width, sizeof(double))

    def __dealloc__(self):
        release(self.small)
        release(self.work)
        release(self.crossed)

    def add(self, Py_ssize_t start, Py_ssize_t stop, const int64_t[::1] rows=None):
        """Take in the table's rows `start:stop`, or those numbered in `rows[start:stop]`."""
        cdef Packer packer = self.packer
        cdef Rows selected = packer.select(start, stop, rows)
        with nogil:
            while packer.advance(&selected):
                self.absorb(packer.plan_fetch(&selected))

    cdef void absorb(self, fr_upcoming* upcoming) noexcept nogil:
        """Add the packed block, while fetching the `upcoming` memory."""
        self.packer.apply_weights()
        if self.replacing:
            self.replace_columns()
        self.add_block(upcoming)
        if self.packer.scatter:
            self.add_entries()

    cdef void replace_columns(self) noexcept nogil:
        cdef Py_ssize_t t, ld = self.packer.ld, n_rows = self.packer.n_padded
        simd.combine(self.packer.block, ld, n_rows, self.packer.width, &self.residuals[0, 0],
                     self.packer.width, self.replaced.shape[0], self.work, ld)
        for t in range(self.replaced.shape[0]):
            memcpy(self.packer.block + self.replaced[t] * ld, self.work + t * ld,
                   n_rows * sizeof(double))

    cdef void add_block(self, fr_upcoming* upcoming) noexcept nogil:
        cdef Py_ssize_t ld = self.packer.ld, n_rows = self.packer.n_padded
        cdef Py_ssize_t width = self.packer.width, lead = self.packer.lead
        cdef Py_ssize_t squares = (width + FR_COLUMN_SLACK) * self.ld
        cdef const double* block = self.packer.block
        if self.extended:
            simd.gram_extended(block, ld, n_rows, width, lead, self.high, self.low, self.ld,
                               self.high + squares, self.low + squares, self.work, upcoming)
        else:
            simd.gram(block, ld, n_rows, width, lead, self.high, self.ld, upcoming)
            simd.squares(block + lead * ld, ld, n_rows, width - lead, self.high + squares + lead)
            self.n_partial += 1
            if self.n_partial == BLOCKS_A_FLUSH:
                self.flush()

    cdef void flush(self) noexcept nogil:
        """Move the double-precision products into the sums."""
        cdef Py_ssize_t j, width = self.packer.width, lead = self.packer.lead
        for j in range(width):
            self.move_in(j, 0, self.high + j * self.ld, min(j + 1, lead))
            if j >= lead:
                self.move_in(j, lead, self.high + (width + FR_COLUMN_SLACK) * self.ld + j, 1)
        self.n_partial, self.flushed = 0, True

    cdef void take_partial(self, Accumulator other) noexcept nogil:
        """Add the double-precision products that `other` has not flushed to our own."""
        cdef Py_ssize_t width = self.packer.width, i, j
        cdef double* ours = self.high
        cdef const double* theirs = other.high
        if self.extended:
            return
        for j in range(width):
            for i in range(j * self.ld, j * self.ld + min(j + 1, self.packer.lead)):
                ours[i] += theirs[i]
        for i in range((width + FR_COLUMN_SLACK) * self.ld, self.size):
            ours[i] += theirs[i]

    cdef inline void move_in(self, Py_ssize_t j, Py_ssize_t i, double* run,
                             Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t at = j * self.sums.n_columns + i
        if self.flushed:
            simd.axpy_extended(count, 1, 0, run, NULL, self.sums.high + at, self.sums.low + at)
        else:  # spares the pages of the low parts
            memcpy(self.sums.high + at, run, count * sizeof(double))
        memset(run, 0, count * sizeof(double))

    cdef void add_entries(self) noexcept nogil:
        """Add the products that involve a categorical or sparse column, one row at a time."""
        cdef Py_ssize_t r, e, f, j, count, width = self.packer.width
        cdef Py_ssize_t lead = self.sums.n_columns - 1
        cdef Entry* entries = self.packer.entries
        cdef double* high = self.sums.high
        cdef double* low = self.sums.low
        cdef Py_ssize_t at
        for r in range(self.packer.n_rows):
            for j in range(width):
                self.work[j] = self.packer.block[j * self.packer.ld + r]
            count = self.packer.read_weighted_entries(r)
            for e in range(count):
                at = 2 * entries[e].column * width
                simd.axpy_extended(width, entries[e].value, 0, self.work, NULL,
                                   self.crossed + at, self.crossed + at + width)
                at = entries[e].column * (lead + 1)
                for f in range(e + 1):
                    dd_accumulate(high + at + entries[f].column, low + at + entries[f].column,
                                  dd_exact_product(entries[e].value, entries[f].value))

    def finish(self, others=()):
        """Return `sums`, the rows used, the rows dropped, and the sum of the log weights.

        These include the rows of `others`, which must be alike, and are spent.
        """
        cdef Packer packer = self.packer
        cdef Accumulator other
        cdef Py_ssize_t j, at
        for other in others:
            if other.result.shape != self.result.shape or other.extended != self.extended:
                raise ValueError("the accumulators are not alike")
            with nogil:
                self.take_partial(other)
        with nogil:
            if self.extended:
                self.put_all()
            else:
                self.flush()
        for other in others:
            with nogil:
                if other.extended:
                    other.put_all()
                for j in range(self.sums.n_rows if other.extended or other.flushed else 0):
                    at = j * self.sums.n_columns
                    simd.axpy_extended(min(j + 1, self.sums.n_columns), 1, 0, other.sums.high + at,
                                       other.sums.low + at, self.sums.high + at, self.sums.low + at)
            packer.n_used += other.packer.n_used
            packer.n_dropped += other.packer.n_dropped
            packer.log_weights += other.packer.log_weights
        return self.result, packer.n_used, packer.n_dropped, packer.log_weights

    cdef void put_all(self) noexcept nogil:
        """Place the extended products among the table's columns."""
        cdef Py_ssize_t i, j, at, squares = (self.packer.width + FR_COLUMN_SLACK) * self.ld
        cdef Py_ssize_t width = self.packer.width, lead = self.packer.lead
        cdef const Py_ssize_t* place = self.packer.place
        cdef Pairs sums = self.sums
        for j in range(width):
            for i in range(min(j + 1, lead)):
                at = j * self.ld + i
                set_pair(sums, place[j], place[i], dd_of(self.high[at], self.low[at]))
            if j >= lead:
                set_pair(sums, place[j], sums.n_columns - 1,
                         dd_of(self.high[squares + j], self.low[squares + j]))
        for j in range(1, sums.n_columns - 1 if self.packer.scatter else 0):
            at = 2 * j * width
            for i in range(width):
                if self.crossed[at + i] != 0:
                    set_pair(sums, max(j, place[i]), min(j, place[i]),
                             dd_of(self.crossed[at + i], self.crossed[at + width + i]))


cdef struct Part:
    PyObject* accumulator
    PyObject* packer
    Rows rows
    fr_upcoming* upcoming


def add_parts(list accumulators not None, Py_ssize_t start, const int64_t[::1] rows,
              const int64_t[:, ::1] spans):
    """Give each accumulator its span of `rows`, which interleave from the table's row `start` on.

    The parts take a block each in turn, so that a cache line is fetched once for all of them.
    """
    cdef Py_ssize_t count = len(accumulators), i
    cdef Packer packer = (<Accumulator?>accumulators[0]).packer
    cdef Table table = packer.table
    if spans.shape[0] != count or start < 0:
        raise ValueError("spans do not match the accumulators")
    cdef Part* parts = <Part*>zeroed(count, sizeof(Part))
    try:
        for i in range(count):
            packer = (<Accumulator?>accumulators[i]).packer
            parts[i] = Part(<PyObject*>accumulators[i], <PyObject*>packer,
                            packer.select(spans[i, 0], spans[i, 1], rows), NULL)
        with nogil:
            add_in_rounds(table, parts, count, start)
    finally:
        release(parts)


cdef void add_in_rounds(Table table, Part* parts, Py_ssize_t count,
                        Py_ssize_t start) noexcept nogil:
    cdef bint by_column = not table.row_major
    cdef Py_ssize_t i, taken
    cdef Rows ahead = Rows(NULL, 0, table.n_rows)
    cdef fr_upcoming nothing = fr_upcoming(NULL, 0, 0)
    while True:
        taken = 0
        for i in range(count):
            (<Packer>parts[i].packer).take(&parts[i].rows)
            taken += (<Packer>parts[i].packer).n_rows
        if not taken:
            return
        # Each part fetches a share of the next round, or of this round's next column.
        ahead.start = start if by_column else start + taken
        start += taken
        for i in range(count):
            ahead.start = min(ahead.start, ahead.stop)
            ahead.stop = min(ahead.start + (<Packer>parts[i].packer).n_rows, table.n_rows)
            parts[i].upcoming = (<Packer>parts[i].packer).plan_fetch(&ahead)
            ahead = Rows(NULL, ahead.stop, table.n_rows)
        if by_column:
            pack_by_column(table, parts, count, taken)
        for i in range(count):
            if (<Packer>parts[i].packer).n_rows:
                (<Packer>parts[i].packer).fill(not by_column)
                (<Accumulator>parts[i].accumulator).absorb(
                    &nothing if by_column else parts[i].upcoming)


cdef void pack_by_column(Table table, const Part* parts, Py_ssize_t count,
                         Py_ssize_t n_rows) noexcept nogil:
    """Pack one numeric column after another for all parts, while that column is in L1."""
    cdef Py_ssize_t index, i, _, column = 1, done = 0
    cdef Panel one
    for index in range(table.n_panels):
        one = table.panels[index]
        if one.kind != NUMBERS:
            column += 0 if (<Packer>parts.packer).scatter else one.width
            done += 1
            continue
        one.matrix.width = 1
        for _ in range(one.width):
            done += 1
            for i in range(count):
                one.matrix.read_ahead = distance_to_next(
                    parts[i].upcoming, done, n_rows * table.panels.matrix.row_stride,
                    one.matrix.data)
                pack_column(<Packer>parts[i].packer, &one, column)
            one.matrix.data += one.matrix.column_stride
            column += 1


cdef inline Py_ssize_t distance_to_next(const fr_upcoming* shares, Py_ssize_t column,
                                        Py_ssize_t round_bytes, const char* origin) noexcept nogil:
    """To a part's share of this column, or past the last, of the next round's first."""
    if not shares.n_spans:
        return 0
    if column < shares.n_spans:
        return <Py_ssize_t>shares.spans[column].start - <Py_ssize_t>origin
    return <Py_ssize_t>shares.spans[0].start + round_bytes - <Py_ssize_t>origin


cdef inline void pack_column(Packer packer, const Panel* panel, Py_ssize_t column) noexcept nogil:
    packer.pack_numbers(panel, packer.shift + column, packer.block + column * packer.ld)
