"""The intervals of Chebyshev's polynomials, and the changes between them and plain powers."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int64_t

from fastreg.kernels.scratch cimport release, zeroed

# On an interval that a two-valued column spans exactly, its second polynomial would be constant
# but for rounding, which a solver would take for signal.
cdef double LOPSIDEDNESS = 0.04
cdef object empty = np.empty


def intervals(const double[:, :] values):
    """Centres and radii that hold the bulk of each sorted column.

    Outliers stay outside, where the polynomials grow like powers, so the bulk keeps its digits.
    """
    cdef Py_ssize_t n = values.shape[0], j, tail
    out = empty((2, values.shape[1]))
    cdef double[:, ::1] found = out
    cdef double lower, upper, low, high, reach
    for j in range(values.shape[1]):
        tail = n // 4
        while tail and values[tail, j] == values[n - 1 - tail, j]:  # one value fills the middle
            tail //= 2
        lower, upper = values[tail, j], values[n - 1 - tail, j]
        reach = upper - lower
        low, high = max(values[0, j], lower - reach), min(values[n - 1, j], upper + reach)
        reach = high / 2 - low / 2
        found[0, j] = low + reach * (1 + LOPSIDEDNESS)
        found[1, j] = (reach if reach > 0 else fabs(high) + (high == 0)) * (1 + LOPSIDEDNESS)
    return out[0], out[1]


cdef class Substitution:
    """A sparse matrix, whose rows make the constant and the terms of one basis from another's.

    It makes Chebyshev's polynomials from powers, or with `inverse` the reverse. Without `radii`, it
    makes powers of x from those of `x - centres`. Entry e lies at `pattern[e, :2]`, and is a
    product over the (input, power, lower power) triples in the rest of that row.
    """

    cdef const int64_t[:, ::1] pattern
    cdef double* entries

    def __init__(self, const int64_t[:, ::1] pattern, Py_ssize_t degree,
                 const double[::1] centres, const double[::1] radii, bint inverse=False):
        cdef Py_ssize_t size = degree + 2, j, e, f
        self.pattern = pattern
        self.entries = <double*>zeroed(pattern.shape[0] + centres.shape[0] * size * size,
                                       sizeof(double))
        cdef double* tables = self.entries + pattern.shape[0]
        for j in range(centres.shape[0]):
            fill_table(tables + j * size * size, size, centres[j],
                       0 if radii is None else radii[j], inverse)
        for e in range(pattern.shape[0]):
            self.entries[e] = 1
            for f in range(2, pattern.shape[1], 3):
                self.entries[e] *= tables[
                    (pattern[e, f] * size + pattern[e, f + 1]) * size + pattern[e, f + 2]]

    def __dealloc__(self):
        release(self.entries)

    def coordinates(self):
        """The rows, columns and values of the entries."""
        rows, columns = np.asarray(self.pattern)[:, :2].T
        return rows, columns, np.array(<double[:self.pattern.shape[0]]>self.entries)

    def apply(self, const double[:, :] values, bint transposed=False, bint absolute=False):
        """Times each row of `[constant, other columns, terms]`; the other columns are copied."""
        cdef Py_ssize_t n_entries = self.pattern.shape[0], r, e, to, source
        cdef Py_ssize_t n_others = values.shape[1] - 1 - self.pattern[n_entries - 1, 0]
        if n_others < 0:
            raise ValueError("the values do not match the terms")
        out = empty((values.shape[0], values.shape[1]))
        cdef double[:, ::1] changed = out
        cdef double entry
        for r in range(values.shape[0]):
            for e in range(values.shape[1]):
                changed[r, e] = values[r, e] if 0 < e <= n_others else 0
            for e in range(n_entries):
                to, source = self.pattern[e, transposed], self.pattern[e, 1 - transposed]
                entry = fabs(self.entries[e]) if absolute else self.entries[e]
                changed[r, to + (to > 0) * n_others] += (
                    entry * values[r, source + (source > 0) * n_others])
        return out


cdef void fill_table(double* table, Py_ssize_t size, double centre, double radius,
                     bint inverse) noexcept:
    """Row p is one input's function of degree p, in terms of the other kind."""
    cdef Py_ssize_t p, q
    cdef double* last
    cdef double raised, value
    table[0] = 1
    for p in range(1, size - 1):
        last = table + (p - 1) * size
        for q in range(p + 1):
            raised = last[q - 1] if q else 0
            if not radius:
                value = raised + centre * last[q]
            elif inverse:
                value = centre * last[q] + radius * (raised * (1 + (q == 1)) + last[q + 1]) / 2
            else:
                value = (raised - centre * last[q]) / radius
                value = 2 * value - last[q - size] if p > 1 else value
            last[size + q] = value
