"""Turns rows of a table into blocks: the one place for dtype, order, shift, weights and gaps."""

import numpy as np

from libc.math cimport NAN, fabs, isfinite
from libc.stdint cimport int32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from fastreg.kernels.dispatch cimport FR_COLUMN_SLACK, FR_INT64, FR_ROW_STEP, fr_matrix, simd
from fastreg.kernels.fresh cimport values_of
from fastreg.kernels.padding cimport aligned, padded
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport CODES, COMPRESSED_ROWS, NUMBERS

cdef object zeros = np.zeros
cdef double NO_SHIFT = 0


cdef inline Py_ssize_t read_index(const fr_matrix* indices, Py_ssize_t at) noexcept nogil:
    if indices.dtype == FR_INT64:
        return (<const int64_t*>indices.data)[at]
    return (<const int32_t*>indices.data)[at]


cdef inline Py_ssize_t level_of(const Panel* panel, double code) noexcept nogil:
    """The column of a categorical panel that a raw code sets, or -1."""
    cdef int64_t level = panel.lookup[<Py_ssize_t>code + 1 if 0 <= code < panel.n_codes - 1 else 0]
    return level if 0 <= level < panel.width else -1


cdef inline Py_ssize_t chunk_of(const Panel* panel, Py_ssize_t row,
                                fr_matrix* matrix) noexcept nogil:
    """Aim `matrix` so that table row numbers index the piece that holds `row`; return the piece."""
    cdef Py_ssize_t low = 0, high = panel.n_chunks, middle
    while high - low > 1:
        middle = (low + high) // 2
        if panel.chunks[2 * middle] <= row:
            low = middle
        else:
            high = middle
    cdef int64_t address = panel.chunks[2 * low + 1] - panel.chunks[2 * low] * matrix.row_stride
    if matrix.read_ahead:
        matrix.read_ahead += <int64_t>matrix.data - address
    matrix.data = <const char*>address
    return low


cdef inline void add_span(fr_upcoming* upcoming, const char* start,
                          Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t skew = <uintptr_t>start % 64
    upcoming.spans[upcoming.n_spans] = fr_span(start - skew, n_bytes + skew)
    upcoming.n_spans += 1
    upcoming.bytes += n_bytes + skew


cdef class Packer:
    """One thread's block of `[1, features - shift, targets - shift]`.

    With `scatter`, categorical and sparse columns stay out of the block and are read as entries;
    `place` maps the block's columns to the table's. Such columns are never shifted.
    """

    def __init__(self, Table table, const double[::1] shift, bint scatter, Py_ssize_t capacity):
        cdef Py_ssize_t index, j, n_coded = 0, column = 1
        cdef const Panel* panel
        if shift is not None and shift.shape[0] != 1 + table.n_features + table.n_targets:
            raise ValueError("shift does not match the table")
        self.table, self.scatter = table, scatter and table.n_sparse > 0
        self.lead = 1 + table.n_features - self.scatter * table.n_sparse
        self.width = self.lead + table.n_targets
        self.capacity = padded(max(capacity, 1), FR_ROW_STEP)
        self.ld = self.capacity + 8  # keeps columns out of each other's cache sets
        for index in range(table.n_panels):
            n_coded += table.panels[index].kind == CODES
        cdef Py_ssize_t n_cells = (self.width + FR_COLUMN_SLACK + n_coded) * self.ld
        cdef Py_ssize_t n_spans = self.width + n_coded + self.capacity
        cdef Py_ssize_t n_entries = min(table.n_sparse, <Py_ssize_t>table.n_stored)
        # Neither a span nor an entry is larger than two doubles.
        self.memory = zeroed(n_cells + 2 * (self.width + n_spans + n_entries) + 8, sizeof(double))
        self.block = aligned(self.memory)
        self.codes = self.block + (self.width + FR_COLUMN_SLACK) * self.ld
        self.shift = self.block + n_cells
        self.place = <Py_ssize_t*>(self.shift + self.width)
        self.spans = <fr_span*>(self.shift + 2 * self.width)
        self.entries = <Entry*>(self.spans + n_spans)
        for index in range(table.n_panels):
            panel = table.panels + index
            if panel.kind == NUMBERS or not self.scatter:
                for j in range(panel.first, panel.first + panel.width):
                    self.place[column] = j
                    if panel.kind == NUMBERS and shift is not None:
                        self.shift[column] = shift[j]
                    column += 1
        if table.derived is not None:
            self.inputs = Packer(table.derived.inputs, None, False, capacity)

    def __dealloc__(self):
        release(self.memory)

    cdef Rows select(self, Py_ssize_t start, Py_ssize_t stop,
                     const int64_t[::1] numbers) except *:
        cdef Py_ssize_t at, limit = self.table.n_rows if numbers is None else numbers.shape[0]
        if not 0 <= start <= stop <= limit:
            raise IndexError("rows out of range")
        if numbers is None:
            return Rows(NULL, start, stop)
        cdef const int64_t* listed = &numbers[0] if limit else NULL
        cdef uint64_t last = self.table.n_rows - 1, signs = 0
        for at in range(start, stop):
            signs |= <uint64_t>listed[at] | (last - <uint64_t>listed[at])
        if signs >> 63:
            raise IndexError("a row number is out of range")
        return Rows(listed, start, stop)

    cdef bint advance(self, Rows* rows) noexcept nogil:
        """Take the next rows into the block, unweighted. False once none is left."""
        if not self.take(rows):
            return False
        self.fill(True)
        return True

    cdef bint take(self, Rows* rows) noexcept nogil:
        self.n_rows = min(self.capacity, rows.stop - rows.start)
        self.n_padded = padded(self.n_rows, FR_ROW_STEP)
        self.first_row, self.lowest = rows.start, -1
        self.row_numbers = rows.numbers + rows.start if rows.numbers else NULL
        rows.start += self.n_rows
        return self.n_rows > 0

    cdef void fill(self, bint numbers) noexcept nogil:
        """Pack the rows taken. Without `numbers`, the caller has packed the numeric panels."""
        cdef Py_ssize_t index, r, j, column = 1
        cdef const Panel* panel
        cdef double* codes = self.codes
        cdef double* block = self.block
        for r in range(self.n_rows):
            block[r] = 1
        for index in range(self.table.n_panels):
            panel = self.table.panels + index
            if panel.kind == NUMBERS:
                if numbers:
                    self.pack_numbers(panel, self.shift + column, block + column * self.ld)
                column += panel.width
                continue
            if panel.kind == CODES:
                self.pack_numbers(panel, &NO_SHIFT, codes)
                codes += self.ld
            if not self.scatter:
                memset(block + column * self.ld, 0, panel.width * self.ld * sizeof(double))
                column += panel.width
        if self.table.n_sparse and not self.scatter:
            self.expand_sparse()
        if self.n_padded > self.n_rows:
            for j in range(self.width):
                for r in range(self.n_rows, self.n_padded):
                    block[j * self.ld + r] = 0

    cdef void pack_numbers(self, const Panel* panel, const double* shift,
                           double* out) noexcept nogil:
        cdef fr_matrix matrix = panel.matrix
        cdef const int64_t* numbers = self.row_numbers
        cdef const int64_t* chunk
        cdef Py_ssize_t done = 0, end
        cdef Rows rows
        if panel.is_derived:
            rows.numbers, rows.start = numbers, 0 if numbers else self.first_row
            rows.stop, self.inputs.reads_ahead = rows.start + self.n_rows, self.reads_ahead
            self.inputs.advance(&rows)
            self.table.derived.fill(self.inputs.block, self.n_padded, shift, out, self.ld)
            return
        if not panel.n_chunks:
            if self.reads_ahead and not numbers and (
                    matrix.row_stride == matrix.width * matrix.column_stride):
                matrix.read_ahead = 8 * matrix.row_stride + 3072
            simd.pack(&matrix, self.first_row, numbers, self.n_rows, shift, out, self.ld)
            return
        if numbers and self.lowest < 0:
            self.lowest = self.highest = numbers[0]
            for end in range(self.n_rows):
                self.lowest = min(self.lowest, numbers[end])
                self.highest = max(self.highest, numbers[end])
        while done < self.n_rows:
            chunk = panel.chunks + 2 * chunk_of(
                panel, numbers[done] if numbers else self.first_row + done, &matrix)
            if numbers:
                end = done + 1
                if chunk[0] <= self.lowest and self.highest < chunk[2]:
                    end = self.n_rows
                while end < self.n_rows and chunk[0] <= numbers[end] < chunk[2]:
                    end += 1
            else:
                end = min(self.n_rows, chunk[2] - self.first_row)
            simd.pack(&matrix, self.first_row + done, numbers + done if numbers else NULL,
                      end - done, shift, out + done, self.ld)
            done = end

    cdef void expand_sparse(self) noexcept nogil:
        cdef Py_ssize_t r, e
        for r in range(self.n_rows):
            for e in range(self.read_entries(r)):
                self.block[self.entries[e].column * self.ld + r] = self.entries[e].value

    cdef Py_ssize_t read_entries(self, Py_ssize_t position) noexcept nogil:
        """List one block row's categorical and sparse values, by rising column, in `entries`."""
        cdef Py_ssize_t index, at, level, count = 0
        cdef Py_ssize_t row = (
            self.row_numbers[position] if self.row_numbers else self.first_row + position)
        cdef const Panel* panel
        cdef const double* code = self.codes + position
        cdef Entry* entries = self.entries
        for index in range(self.table.n_panels):
            panel = self.table.panels + index
            if panel.kind == CODES:
                level = level_of(panel, code[0])
                if level >= 0:
                    entries[count] = Entry(panel.first + level, 1)
                    count += 1
                code += self.ld
            elif panel.kind == COMPRESSED_ROWS:
                for at in range(read_index(&panel.row_starts, row),
                                read_index(&panel.row_starts, row + 1)):
                    entries[count] = Entry(panel.first + read_index(&panel.columns, at),
                                           (<const double*>panel.matrix.data)[at])
                    count += 1
        return count

    cdef Py_ssize_t read_weighted_entries(self, Py_ssize_t position) noexcept nogil:
        """`read_entries`, times whatever column 0 holds: 1, or the root of the row's weight."""
        cdef double root = self.block[position]
        cdef Py_ssize_t e, count = self.read_entries(position) if root != 0 else 0
        for e in range(count if root != 1 else 0):
            self.entries[e].value *= root
        return count

    cdef void multiply_entries(self, const double* coef, double* out) noexcept nogil:
        """Add each block row's weighted entries, times `coef`, to `out`."""
        walk_entries(self, <double*>coef, out, False)

    cdef void spread_entries(self, const double* vector, double* out) noexcept nogil:
        """Add each block row's weighted entries, times its value in `vector`, to `out`."""
        walk_entries(self, out, <double*>vector, True)

    cdef void apply_weights(self) noexcept nogil:
        """Multiply each row by the root of its weight, and tally the rows."""
        cdef Py_ssize_t r, e, n_dropped = 0
        if self.table.weighted:
            self.pack_numbers(&self.table.weights, &NO_SHIFT, self.block)
        if self.table.drop_missing:
            if self.scatter:
                for r in range(self.n_rows):
                    for e in range(self.read_entries(r)):
                        if self.entries[e].value != self.entries[e].value:
                            self.block[r] = NAN
            n_dropped = simd.drop_incomplete(self.block, self.ld, self.n_padded, self.width)
            self.n_dropped += n_dropped
        if self.table.weighted or n_dropped:
            simd.weigh(self.block, self.ld, self.n_padded, self.width)
        if self.table.weighted:
            self.n_used += simd.tally(self.block, self.n_padded, &self.log_weights)
        else:
            self.n_used += self.n_rows - n_dropped

    cdef fr_upcoming* plan_fetch(self, const Rows* rows) noexcept nogil:
        """List the memory that the next `advance` will read."""
        cdef Py_ssize_t n_rows = min(self.capacity, rows.stop - rows.start)
        cdef Py_ssize_t index, j, room = self.width + self.capacity
        cdef const Panel* panel
        cdef fr_matrix matrix
        cdef fr_upcoming* upcoming = &self.upcoming
        if self.inputs is not None:
            return self.inputs.plan_fetch(rows)
        upcoming[0] = fr_upcoming(self.spans, 0, 0)
        for index in range(self.table.n_panels + self.table.weighted if n_rows else 0):
            panel = self.table.panels + index if index < self.table.n_panels else (
                &self.table.weights)
            matrix = panel.matrix
            if panel.kind == COMPRESSED_ROWS:
                continue
            if panel.n_chunks and not rows.numbers:
                chunk_of(panel, rows.start, &matrix)
            if not rows.numbers and 0 < matrix.row_stride <= 64:
                for j in range(1 if 0 <= matrix.column_stride < 64 else matrix.width):
                    add_span(upcoming,
                             matrix.data + rows.start * matrix.row_stride
                             + j * matrix.column_stride, n_rows * matrix.row_stride)
            elif not 0 < matrix.column_stride <= 64:
                continue
            elif not rows.numbers and 0 < matrix.row_stride <= (
                    matrix.width * matrix.column_stride + 64):
                add_span(upcoming, matrix.data + rows.start * matrix.row_stride,
                         n_rows * matrix.row_stride)
            elif upcoming.n_spans + n_rows + self.width - panel.width <= room:
                for j in range(rows.start, rows.start + n_rows):
                    add_span(upcoming,
                             matrix.data + (rows.numbers[j] if rows.numbers else j)
                             * matrix.row_stride, matrix.width * matrix.column_stride)
        return upcoming


cdef inline void walk_entries(Packer packer, double* by_column, double* by_row,
                              bint transposed) noexcept nogil:
    cdef Py_ssize_t index, r, row, at, stop, level
    cdef Panel panel
    cdef const double* codes = packer.codes
    cdef const double* values
    cdef double* columns
    cdef double root, total
    for index in range(packer.table.n_panels):
        panel = packer.table.panels[index]
        columns, values = by_column + panel.first, <const double*>panel.matrix.data
        for r in range(packer.n_rows if panel.kind != NUMBERS else 0):
            root = packer.block[r]
            if root == 0:
                continue
            total = root * by_row[r] if transposed else 0
            if panel.kind == CODES:
                level = level_of(&panel, codes[r])
                if level >= 0 and transposed:
                    columns[level] += total
                elif level >= 0:
                    total = columns[level]
            else:
                row = packer.row_numbers[r] if packer.row_numbers else packer.first_row + r
                stop = read_index(&panel.row_starts, row + 1)
                for at in range(read_index(&panel.row_starts, row), stop):
                    if transposed:
                        columns[read_index(&panel.columns, at)] += total * values[at]
                    else:
                        total += columns[read_index(&panel.columns, at)] * values[at]
            if not transposed:
                by_row[r] += root * total
        if panel.kind == CODES:
            codes += packer.ld


def read_block(Table table, Py_ssize_t start, Py_ssize_t stop, const double[::1] shift=None,
               const int64_t[::1] rows=None, bint weigh=False):
    """Copy rows of `[1, features, targets] - shift` into a new Fortran-ordered array.

    With `weigh`, rows are multiplied by the roots of their weights.
    """
    cdef Packer packer = Packer(table, shift, False, min(stop - start, 64))
    cdef Rows selected = packer.select(start, stop, rows)
    out = np.empty((stop - start, packer.width), order="F")
    cdef double[::1, :] cells = out
    cdef Py_ssize_t j
    with nogil:
        while packer.advance(&selected):
            if weigh:
                packer.apply_weights()
            for j in range(packer.width):
                memcpy(&cells[packer.first_row - start, j], packer.block + j * packer.ld,
                       packer.n_rows * sizeof(double))
    return out


def sample_shift(Table table, bint exact, const int64_t[::1] rows=None):
    """A value near each column's mean, from a few rows. It equals a constant column exactly.

    Categorical and sparse columns get zero. With `exact`, it is zero too, unless the column lies
    so far out that subtraction does not round.
    """
    cdef Py_ssize_t n = table.n_rows if rows is None else rows.shape[0]
    cdef Py_ssize_t size = min(n, FR_ROW_STEP), r, j, heaviest = 0
    cdef int64_t[FR_ROW_STEP] numbers
    cdef double[FR_ROW_STEP] weights
    cdef double origin, total, weight, spread
    cdef const double* column
    cdef Packer packer = Packer(table, None, True, size)
    cdef Rows sample = Rows(&numbers[0], 0, size)
    out = zeros(1 + table.n_features + table.n_targets)
    cdef double* shift = values_of(out)
    for r in range(size):
        numbers[r] = r * n // size if rows is None else rows[r * n // size]
        weights[r] = 1
        if not 0 <= numbers[r] < table.n_rows:
            raise IndexError(f"row {numbers[r]} is out of range")
    if not packer.advance(&sample):
        return out
    if table.weighted:
        packer.pack_numbers(&table.weights, &NO_SHIFT, weights)
    for j in range(1, packer.width):
        column = packer.block + j * packer.ld
        origin, total, weight, spread = NAN, 0, 0, 0
        for r in range(size):
            if weights[r] > 0 and isfinite(column[r]):
                if origin != origin or weights[r] > weights[heaviest]:
                    origin, heaviest = column[r], r
                if not table.weighted:
                    break
        for r in range(size):
            if weights[r] > 0 and isfinite(column[r]):
                total += weights[r] * (column[r] - origin)
                weight += weights[r]
                spread = max(spread, fabs(column[r] - origin))
                if exact and not 4 * spread < fabs(origin):
                    break
        if exact and 4 * spread < fabs(origin):
            shift[packer.place[j]] = origin
        elif not exact and isfinite(total / weight):
            shift[packer.place[j]] = origin + total / weight
    return out
