"""Columns that a packer computes in its block, so that they are never stored; and sparse powers."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t

from fastreg.kernels.basis.loops cimport fr_basis_loops, fr_basis_loops_for, fr_step
from fastreg.kernels.basis.pieces cimport describe_pieces, fr_pieces
from fastreg.kernels.dispatch cimport lanes
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport Derived, Table

from fastreg.kernels.table import CompressedRows

cdef const fr_basis_loops* loops = fr_basis_loops_for(lanes)


cdef class PowerColumns(Derived):
    """Each row of `recipe` is (input, power, left, right): a power of one input, which follows from
    the two terms before it; or, with power 0, the product of two terms. Term -1 is the constant.

    With `centres` and `radii`, a power is Chebyshev's polynomial on that interval. With `centres`
    alone, it is a power of the distance from there.
    """

    cdef fr_step* steps
    cdef Py_ssize_t n_parents

    def __init__(self, Table inputs, origin, const int64_t[:, ::1] recipe,
                 const double[::1] centres=None, const double[::1] radii=None):
        super().__init__(inputs, recipe.shape[0], origin)
        cdef Py_ssize_t t, column, power, left, right
        if (centres is not None and len(centres) != inputs.n_features) or (
                radii is not None and len(radii) != inputs.n_features):
            raise ValueError("the intervals do not match the inputs")
        self.steps = <fr_step*>zeroed(self.width, sizeof(fr_step))
        for t in range(self.width):
            column, power, left, right = recipe[t, 0], recipe[t, 1], recipe[t, 2], recipe[t, 3]
            if not (0 <= column < inputs.n_features and max(left, right) < t):
                raise ValueError("the recipe does not match the inputs")
            self.n_parents = max(self.n_parents, left + 1, right + 1)
            self.steps[t] = fr_step(column + 1 if power else 0, left, right, 0, 1, 0)
            if power and centres is not None:
                self.steps[t].centre = centres[column]
            if power and radii is not None:
                self.steps[t].carry = power > 1
                self.steps[t].scale = (1 + (power > 1)) / radii[column]

    def __dealloc__(self):
        release(self.steps)

    cdef void fill(self, const double* inputs, Py_ssize_t n_rows, const double* shift,
                   double* out, Py_ssize_t ld) noexcept nogil:
        loops.powers(self.steps, self.width, self.n_parents, inputs, n_rows, shift, out, ld)


def sparse_powers(rows, highest, int degree, const int64_t[::1] offsets, Py_ssize_t width,
                  Py_ssize_t room):
    """The plain powers of these `CompressedRows`, of which at most `room` are not zero.

    Inputs whose `highest` power is zero are not counted. Term t times the input of rank r among the
    others is term `offsets[1 + t] + r`.
    """
    if rows.width != len(highest):
        raise ValueError("the powers do not match the inputs")
    cdef const double[::1] x = rows.values
    cdef const int64_t[::1] starts = rows.row_starts.astype(np.int64)
    cdef const int64_t[::1] ranks = np.where(highest, np.cumsum(highest > 0) - 1, -1)[rows.columns]
    cdef const int64_t[::1] limits = highest[highest > 0]
    arrays = np.empty(room), np.empty(room, np.int32), np.zeros(len(starts), np.int32)
    cdef double[::1] values = arrays[0]
    cdef int32_t[::1] columns = arrays[1], ends = arrays[2]
    # For each of a row's terms: which of the row's inputs comes last in it, and to what power.
    cdef int32_t[:, ::1] tails = np.empty((width, 2), np.int32)
    cdef Py_ssize_t count = 0, row, first, n_inputs, parent, stop, last, power, e
    with nogil:
        for row in range(starts.shape[0] - 1):
            first = parent = count
            for e in range(starts[row], starts[row + 1]):
                if ranks[e] >= 0:
                    values[count], columns[count] = x[e], ranks[e]
                    tails[count - first, 0], tails[count - first, 1] = count - first, 1
                    count += 1
            n_inputs = count - first
            for _ in range(1, degree):
                stop = count
                while parent < stop:
                    last, power = tails[parent - first, 0], tails[parent - first, 1]
                    for e in range(last + (power >= limits[columns[first + last]]), n_inputs):
                        values[count] = values[parent] * values[first + e]
                        columns[count] = offsets[1 + columns[parent]] + columns[first + e]
                        tails[count - first, 0] = e
                        tails[count - first, 1] = 1 + power * (e == last)
                        count += 1
                    parent += 1
            ends[row + 1] = count
            if count >> 22 != first >> 22:
                with gil:
                    PyErr_CheckSignals()
    return CompressedRows(arrays[0][:count], arrays[1][:count], arrays[2], width)


cdef class PieceColumns(Derived):
    """The functions of `pieces[j]` at input j, side by side or, if `summed`, added together."""

    cdef tuple owners
    cdef fr_pieces* pieces
    cdef Py_ssize_t* starts

    def __init__(self, Table inputs, origin, pieces, bint summed=False):
        super().__init__(inputs, 0, origin)
        self.owners = tuple(pieces)
        if len(self.owners) != inputs.n_features:
            raise ValueError("the pieces do not match the inputs")
        self.pieces = <fr_pieces*>zeroed(inputs.n_features, sizeof(fr_pieces))
        self.starts = <Py_ssize_t*>zeroed(inputs.n_features, sizeof(Py_ssize_t))
        for j, each in enumerate(self.owners):
            self.pieces[j] = describe_pieces(each)
            self.starts[j] = 0 if summed else self.width
            self.width = max(self.width, self.starts[j] + each.width)

    def __dealloc__(self):
        release(self.pieces)
        release(self.starts)

    cdef void fill(self, const double* inputs, Py_ssize_t n_rows, const double* shift,
                   double* out, Py_ssize_t ld) noexcept nogil:
        cdef Py_ssize_t j, r
        cdef double start
        for j in range(self.width):
            start = 0 - shift[j]
            for r in range(n_rows):
                out[j * ld + r] = start
        for j in range(self.inputs.n_features):
            loops.add_pieces(self.pieces + j, inputs + (j + 1) * ld, n_rows,
                             out + self.starts[j] * ld, ld)


cdef class BumpColumns(Derived):
    """Column t is `exp(-|(x - centres[t]) * scales[t]|²)`."""

    cdef const double[:, ::1] centres, scales

    def __init__(self, Table inputs, origin, const double[:, ::1] centres not None,
                 const double[:, ::1] scales not None):
        super().__init__(inputs, centres.shape[0], origin)
        if scales.shape[0] != self.width or not (
                centres.shape[1] == scales.shape[1] == inputs.n_features):
            raise ValueError("the centres do not match the inputs")
        self.centres, self.scales = centres, scales

    cdef void fill(self, const double* inputs, Py_ssize_t n_rows, const double* shift,
                   double* out, Py_ssize_t ld) noexcept nogil:
        loops.bumps(&self.centres[0, 0], &self.scales[0, 0], self.width, self.inputs.n_features,
                    inputs + ld, n_rows, shift, out, ld)
