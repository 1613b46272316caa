"""Gathers small batches of numbers, since a pass has a fixed cost."""

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.linear.loops cimport fr_linear_loops, fr_linear_loops_for
from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.table cimport NUMBERS, Panel, Table

cdef const fr_linear_loops* loops = fr_linear_loops_for(lanes)


def copy_rows(Table table not None, double[:, ::1] columns, Py_ssize_t start):
    """Copy `[weight, features, targets]` into `columns[:, start:]`; no weights leave theirs be.

    Returns False if the table is not plain numbers of moderate size, with no negative weight.
    """
    cdef Py_ssize_t n = table.n_rows, ld = columns.shape[1], index, j
    cdef const Panel* panel
    if (columns.shape[0] != 1 + table.n_features + table.n_targets
            or not 0 <= start < start + n <= ld):
        raise ValueError("the rows do not fit")
    cdef double* no_shift = <double*>zeroed(columns.shape[0], sizeof(double))
    cdef bint plain = True
    for index in range(table.n_panels + table.weighted):
        panel = table.panels + index if index < table.n_panels else &table.weights
        plain &= panel.kind == NUMBERS and not panel.n_chunks and not panel.is_derived
        if plain:
            simd.pack(&panel.matrix, 0, NULL, n, no_shift, &columns[panel.first, start], ld)
    release(no_shift)
    for j in range(not table.weighted, columns.shape[0]):
        plain = plain and loops.is_moderate(&columns[j, start], n)
    for j in range(n * table.weighted):
        plain = plain and columns[0, start + j] >= 0
    return plain
