"""The rows of a table as SGD reads them: a block of dense columns, and lists of sparse entries."""

import numpy as np

from libc.string cimport memcpy

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, FR_INT64, FR_ROW_STEP, simd
from fastreg.kernels.packer cimport Entry
from fastreg.kernels.padding cimport aligned
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport COMPRESSED_ROWS, Panel, Table


cdef extern from * nogil:
    void __builtin_prefetch(const void* address)
    uint64_t __builtin_bswap64(uint64_t value)


cdef inline uint64_t scrambled(uint64_t position, uint64_t seed, int bits) noexcept nogil:
    """A permutation under which any 2^k adjacent positions fall in different 2^k-ths of the range.

    No bit of the hash depends on a higher one, and then the bits are reversed (Laine and Karras,
    2011). So each minibatch is a stratified sample, even of sorted rows.
    """
    cdef uint64_t x = position, swap
    cdef int _
    for _ in range(3):
        x += seed
        x ^= x * 0x9E3779B97F4A7C16ULL
        x *= (seed >> 32) | 1
        seed = seed * 0xD1342543DE82EF95ULL + (seed >> 29)
    swap = 0x5555555555555555ULL
    x = (x >> 1 & swap) | (x & swap) << 1
    swap = 0x3333333333333333ULL
    x = (x >> 2 & swap) | (x & swap) << 2
    swap = 0x0F0F0F0F0F0F0F0FULL
    x = (x >> 4 & swap) | (x & swap) << 4
    return __builtin_bswap64(x) >> (64 - bits)


cdef inline bint open_run(Order* order) noexcept nogil:
    while order.row >= order.last_row:
        if order.position >= order.last_position:
            return False
        order.row = order.run * (
            <Py_ssize_t>scrambled(order.position, order.seed, order.bits) if order.bits
            else order.position)
        order.last_row = min(order.row + order.run, order.n_rows)
        order.position += 1
    return True


cdef Rows take_rows(Order* order, Py_ssize_t count, int64_t* numbers) noexcept nogil:
    """Up to `count` more rows: part of one long run, or several short ones listed in `numbers`."""
    cdef Py_ssize_t taken = 0
    if order.run >= FR_ROW_STEP and open_run(order):
        taken = min(count, order.last_row - order.row)
        order.row += taken
        return Rows(NULL, order.row - taken, order.row)
    while taken < count and open_run(order):
        numbers[taken] = order.row
        order.row += 1
        taken += 1
    return Rows(numbers, 0, taken)


cdef inline Py_ssize_t row_start(const Panel* panel, Py_ssize_t row) noexcept nogil:
    if panel.row_starts.dtype == FR_INT64:
        return (<const int64_t*>panel.row_starts.data)[row]
    return (<const int32_t*>panel.row_starts.data)[row]


cdef Py_ssize_t most_entries(Table table, Py_ssize_t n_rows) noexcept:
    cdef Py_ssize_t row, longest = 0
    if table.panels.kind != COMPRESSED_ROWS:
        return n_rows * table.n_panels
    for row in range(table.n_rows):
        longest = max(longest, row_start(table.panels, row + 1) - row_start(table.panels, row))
    return min(n_rows * longest, max(<Py_ssize_t>table.n_stored, longest))


cdef class Blocks(Packer):
    """One thread's block of `[1, numeric columns, promoted columns, target] - origins`, weighted.

    A sparse or categorical feature j is the `slots[j]`-th promoted column, unless that is zero.
    """

    def __init__(self, Table table, const double[::1] origins not None,
                 const int16_t[::1] slots not None, Py_ssize_t capacity):
        Packer.__init__(self, table, None, True, capacity)
        self.origins, self.slots = origins, slots
        self.n_dense = origins.shape[0] - 1
        self.n_promoted = self.n_dense - self.lead
        if table.n_targets != 1 or self.n_promoted < 0 or (
                self.n_promoted and slots.shape[0] != table.n_features):
            raise ValueError("the layout does not match the table")
        memcpy(self.shift, &origins[0], self.lead * sizeof(double))
        self.shift[self.lead] = origins[self.n_dense]
        if self.n_promoted:
            self.wider = zeroed(
                (self.n_dense + 1 + FR_COLUMN_SLACK + table.n_panels) * self.ld + 8, sizeof(double))
            self.block = aligned(self.wider)
            self.codes = self.block + (self.n_dense + 1 + FR_COLUMN_SLACK) * self.ld
        if self.scatter:
            self.sparse_rows = <fr_row*>zeroed(self.capacity, sizeof(fr_row))
        if self.scatter and (self.n_promoted or table.panels.kind != COMPRESSED_ROWS
                             or table.panels.columns.dtype == FR_INT64):
            n_entries = most_entries(table, self.capacity)
            self.values = <double*>zeroed(n_entries, sizeof(double))
            self.columns = <int32_t*>zeroed(n_entries, sizeof(int32_t))

    def __dealloc__(self):
        release(self.wider)
        release(self.sparse_rows)
        release(self.values)
        release(self.columns)

    cdef bint load(self, Rows* rows) noexcept nogil:
        """Take the next rows: into the block, and what is not promoted into `sparse_rows`."""
        if not self.advance(rows):
            return False
        self.apply_weights()
        if self.values:
            self.list_entries()
        elif self.scatter:
            self.point_at_entries()
        return True

    cdef void point_at_entries(self) noexcept nogil:
        cdef const Panel* panel = self.table.panels
        cdef Py_ssize_t r, row, start
        for r in range(self.n_rows):
            row = self.row_numbers[r] if self.row_numbers else self.first_row + r
            start = row_start(panel, row)
            self.sparse_rows[r] = fr_row(
                <const double*>panel.matrix.data + start,
                <const int32_t*>panel.columns.data + start,
                row_start(panel, row + 1) - start if self.block[r] != 0 else 0)

    cdef void list_entries(self) noexcept nogil:
        cdef Py_ssize_t r, j, e, slot = 0, start, end = 0, ld = self.ld
        cdef double* block = self.block
        cdef double* values = self.values
        cdef int32_t* columns = self.columns
        cdef const int16_t* slots = &self.slots[0] if self.n_promoted else NULL
        cdef const double* origins = &self.origins[0]
        cdef Entry entry
        if slots:
            memcpy(block + self.n_dense * ld, block + self.lead * ld, ld * sizeof(double))
        for j in range(self.lead, self.n_dense):
            for r in range(self.n_padded):
                block[j * ld + r] = -origins[j] * block[r]
        for r in range(self.n_rows):
            start = end
            for e in range(self.read_entries(r) if block[r] != 0 else 0):
                entry = self.entries[e]
                if slots:
                    slot = slots[entry.column - 1]
                if slot:
                    block[(self.lead + slot - 1) * ld + r] = block[r] * (
                        entry.value - origins[self.lead + slot - 1])
                else:
                    values[end], columns[end] = entry.value, entry.column - 1
                    end += 1
            self.sparse_rows[r] = fr_row(values + start, columns + start, end - start)

    cdef void fetch_entries(self, const Rows* rows) noexcept nogil:
        """Request the start of each run of compressed rows; the processor follows on from there."""
        cdef const Panel* panel = self.table.panels
        cdef Py_ssize_t at, row, start, line, previous = -2
        for at in range(rows.start, rows.stop if panel.kind == COMPRESSED_ROWS else 0):
            row = rows.numbers[at] if rows.numbers else at
            if row != previous + 1:
                start = row_start(panel, row)
                for line in range(0, 512, 64):
                    __builtin_prefetch(panel.matrix.data + start * sizeof(double) + line)
                    __builtin_prefetch(panel.columns.data + start * panel.columns.row_stride + line)
            previous = row

    def read(self, const int64_t[::1] rows not None):
        """Return the block of these distinct rows, and the features of their other entries."""
        cdef Rows selected = self.select(0, rows.shape[0], rows)
        cdef Py_ssize_t j, r
        out = np.empty((self.n_dense + 1, rows.shape[0]))
        cdef double[:, ::1] columns = out
        others = []
        while self.load(&selected):
            for j in range(self.n_dense + 1):
                memcpy(&columns[j, self.first_row], self.block + j * self.ld,
                       self.n_rows * sizeof(double))
            for r in range(self.n_rows if self.scatter else 0):
                others.append(
                    (<const char*>self.sparse_rows[r].columns)[:4 * self.sparse_rows[r].length])
        return out.T, np.frombuffer(b"".join(others), np.int32)

    def moments(self, Py_ssize_t start, Py_ssize_t stop, const int64_t[::1] rows, bint full):
        """Return the dense columns' products: with each other, or with 1 and with themselves."""
        cdef Rows selected = self.select(start, stop, rows)
        cdef Py_ssize_t i, j, width = self.n_dense, ld_sums = width + FR_COLUMN_SLACK
        cdef double* sums = <double*>zeroed(ld_sums * (ld_sums if full else 1), sizeof(double))
        out = np.zeros((width if full else 2, width))
        cdef double[:, ::1] products = out
        with nogil:
            while self.load(&selected):
                if full:
                    simd.gram(self.block, self.ld, self.n_padded, width, width, sums, ld_sums,
                              self.plan_fetch(&selected))
                    continue
                simd.squares(self.block, self.ld, self.n_padded, width, &products[1, 0])
                for j in range(width):
                    products[0, j] += simd.dot(self.block, self.block + j * self.ld, self.n_padded)
            for j in range(width if full else 0):
                for i in range(j + 1):
                    products[i, j] = products[j, i] = sums[j * ld_sums + i]
        release(sums)
        return out
