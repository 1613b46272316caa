"""A whole small fit in one call: the usual steps, without the Python between them."""

import numpy as np

from libc.math cimport INFINITY

from fastreg.kernels.double_double cimport Pairs, pairs_of
from fastreg.kernels.lasso.columns cimport GramColumns
from fastreg.kernels.lasso.elastic_net cimport Solver
from fastreg.kernels.lasso.iterate cimport Iterate
from fastreg.kernels.lasso.penalty_terms cimport Term
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.sums cimport fill_equations, is_in_range
from fastreg.kernels.table cimport Table

from fastreg.kernels.accumulator import Accumulator
from fastreg.kernels.packer import sample_shift

cdef object empty = np.empty, zeros = np.zeros


def fit_small(Table table, bint centre, double l1, double l2, bint positive, double tol,
              Py_ssize_t max_iter):
    """The elastic net for one target; None unless the data are finite and the solver succeeds.

    Returns the shift; what `Accumulator.finish` returns; one row that holds p coefficients, the
    intercept, the gap and a spare place; and the iterations.
    """
    shift_array = sample_shift(table, True)
    accumulator = Accumulator(table, shift_array, True)
    accumulator.add(0, table.n_rows)
    finished = accumulator.finish()
    cdef Py_ssize_t p = table.n_features, size = p + 1, j
    cdef const double[::1] shift = shift_array
    cdef Pairs sums = pairs_of(finished[0])
    if table.n_targets != 1 or not finished[1]:
        return None
    for j in range(p + 2):
        if not is_in_range(sums, j, False):
            return None

    out = zeros((1, p + 3))
    cdef double[:, ::1] values = out
    cdef double[:, :, ::1] system = empty((2, size, size))
    cdef double* vectors = <double*>zeroed(9 * size, sizeof(double))
    cdef Term* terms = <Term*>(vectors + 4 * size)
    cdef GramColumns columns = GramColumns.__new__(GramColumns)
    cdef Solver solver = Solver(tol, max_iter)
    cdef Iterate point
    try:
        fill_equations(sums, &shift[0], centre, NULL, pairs_of(system), vectors, <double*>terms)
        for j in range(p):
            terms[j] = Term(1, 1, 0 if positive else -INFINITY, INFINITY)
        columns.describe(system, vectors + 2 * size, vectors + 3 * size, 0)
        point = solver.start(columns, terms, &values[0, 0])
        values[0, p + 1] = solver.solve(point, l1 * sums.high[0], l2 * sums.high[0], NULL, 0)
        values[0, p] = vectors[p]
        for j in range(p):
            values[0, p] -= vectors[j] * values[0, j]
    finally:
        release(vectors)
    if solver.has_stalled or not values[0, p + 1] <= tol:
        return None
    return shift_array, finished, out, max(point.n_iter, 1)
