"""Cross-products of cubic splines, at a cost that does not depend on their number."""

import numpy as np

from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from fastreg.kernels.basis.pieces cimport describe_pieces, fr_pieces, weigh_aside
from fastreg.kernels.dispatch cimport lanes
from fastreg.kernels.packer cimport Entry, Packer, Rows
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport Table

cdef extern from "splines.h" nogil:
    ctypedef struct fr_band:
        int64_t* first
        double* values

    ctypedef struct fr_splines_loops:
        void evaluate(const fr_pieces*, const double*, const double*, Py_ssize_t, fr_band) nogil
        void cross_bands(fr_band, fr_band, Py_ssize_t, double*, Py_ssize_t) nogil
        void cross_block(fr_band, const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, double*,
                         Py_ssize_t) nogil

    const fr_splines_loops* fr_splines_loops_for(int lanes)

cdef const fr_splines_loops* loops = fr_splines_loops_for(lanes)

cdef enum:
    BLOCK_ROWS = 256


# A row of `table` has quads for the block's columns, for the table's columns if some are
# scattered, and from `bands` on for the functions of every term up to this one.
cdef struct Term:
    fr_pieces pieces
    fr_band band
    Py_ssize_t column, start, width, stride
    double* table


cdef class BandSums:
    """One thread's weighted products of the functions B of `pieces`, side by side.

    `pieces[t]` is a function of numeric column `columns[t]`, less its shift. With `scatter`, the
    other columns are categories. `with_table` is `B' ([1, features, targets] - shift)`, and
    `with_bands` holds `B' B` in its blocks on and below the diagonal.
    """

    cdef readonly object with_table, with_bands
    cdef double[:, ::1] table_sums, band_sums
    cdef tuple owners
    cdef Packer packer
    cdef Term* terms
    cdef Py_ssize_t n_terms, bands
    cdef void* memory
    cdef double* spare

    def __init__(self, Table table, bint scatter, const double[::1] shift, pieces, columns):
        cdef Py_ssize_t t, size = 0, total = 0, n_columns = 1 + table.n_features + table.n_targets
        cdef Term* term
        cdef Packer packer = Packer(table, shift, scatter, min(table.n_rows, BLOCK_ROWS))
        packer.reads_ahead = True
        self.packer, self.owners, self.n_terms = packer, tuple(pieces), len(pieces)
        self.bands = packer.width + packer.scatter * n_columns
        self.terms = <Term*>zeroed(self.n_terms, sizeof(Term))
        for t in range(self.n_terms):
            term = self.terms + t
            term.pieces, term.column = describe_pieces(pieces[t]), 1 + columns[t]
            term.start, term.width = total, pieces[t].width
            if term.pieces.order != 4 or term.pieces.n_local != 4 or not (
                    0 < term.column < packer.lead):
                raise ValueError("the pieces are not cubic, or do not match the table")
            total += term.width
            term.stride = self.bands + total
            size += 5 * packer.capacity + 4 * term.stride * (term.width - 3)
        self.memory = zeroed(size + packer.width * packer.ld + 8, sizeof(double))
        self.spare = <double*>((<uintptr_t>self.memory + 63) // 64 * 64)
        cdef double* free = self.spare + packer.width * packer.ld
        for t in range(self.n_terms):
            term = self.terms + t
            term.band = fr_band(<int64_t*>free, free + packer.capacity)
            term.table = free + 5 * packer.capacity
            free = term.table + 4 * term.stride * (term.width - 3)
        self.table_sums = self.with_table = np.zeros((total, n_columns))
        self.band_sums = self.with_bands = np.zeros((total, total))

    def __dealloc__(self):
        release(self.terms)
        release(self.memory)

    def add(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Packer packer = self.packer
        cdef Rows selected = packer.select(start, stop, None)
        cdef Py_ssize_t t
        with nogil:
            while packer.advance(&selected):
                self.add_block(weigh_aside(packer, self.spare))
                if packer.scatter:
                    self.add_entries()
            for t in range(self.n_terms):
                self.flush(self.terms + t)

    cdef void add_block(self, const double* plain) noexcept nogil:
        cdef Py_ssize_t t, other, n_rows = self.packer.n_rows, ld = self.packer.ld
        cdef const double* block = self.packer.block
        cdef Term* term
        for t in range(self.n_terms):
            term = self.terms + t
            loops.evaluate(&term.pieces, plain + term.column * ld,
                           NULL if plain == block else block, self.packer.n_padded, term.band)
            loops.cross_block(term.band, block, ld, self.packer.width, n_rows, term.table,
                              term.stride)
            for other in range(t + 1):
                loops.cross_bands(term.band, self.terms[other].band, n_rows,
                                  term.table + 4 * (self.bands + self.terms[other].start),
                                  term.stride)

    cdef void add_entries(self) noexcept nogil:
        cdef Py_ssize_t r, e, t, j
        cdef Entry entry
        cdef Term* term
        cdef double* sums
        for r in range(self.packer.n_rows):
            for e in range(self.packer.read_weighted_entries(r)):
                entry = self.packer.entries[e]
                for t in range(self.n_terms):
                    term = self.terms + t
                    sums = term.table + 4 * (
                        term.band.first[r] * term.stride + self.packer.width + entry.column)
                    for j in range(4):
                        sums[j] += entry.value * term.band.values[4 * r + j]

    cdef void flush(self, Term* term) noexcept nogil:
        cdef Py_ssize_t first, j, c, row, width = self.packer.width
        cdef const double* sums
        for first in range(term.width - 3):
            for j in range(4):
                row, sums = term.start + first + j, term.table + 4 * first * term.stride + j
                for c in range(width):
                    self.table_sums[row, self.packer.place[c]] += sums[4 * c]
                for c in range(width, self.bands):
                    self.table_sums[row, c - width] += sums[4 * c]
                for c in range(self.bands, term.stride):
                    self.band_sums[row, c - self.bands] += sums[4 * c]
        memset(term.table, 0, 4 * term.stride * (term.width - 3) * sizeof(double))
