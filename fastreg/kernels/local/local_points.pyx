"""The training rows as distinct points, each with its total weight and mean target."""

import numpy as np

from libc.math cimport INFINITY, floor
from libc.string cimport memcpy

from fastreg.kernels.dispatch cimport FR_ROW_STEP
from fastreg.kernels.fresh cimport values_of

# The fourth power of a scaled coordinate must not overflow.
cdef double FARTHEST = 1e30
WIDEST = FARTHEST
cdef object empty = np.empty

cdef enum:
    LEVEL_ROWS = 31


cdef inline double scaled(double value, double origin, double unit) noexcept nogil:
    return min(max((value - origin) / unit, -FARTHEST), FARTHEST)


cdef class PointTable:
    """A column for each point, in the `order` that sorts the rows. Coordinates are in `units`.

    A point's mass decides the neighbourhoods, and its weight the fits; they differ in robust fits.
    Values by row are in sorted order too, and `place` gives each such row's point. Targets are less
    `level`. That and the origin are medians, since subtracting one is exact for far-off data and
    outliers do not move it.
    """

    def __init__(self, const double[:, :] x not None, const double[:] y not None,
                 const double[:] masses, const double[::1] units not None,
                 const int64_t[::1] order not None):
        cdef Py_ssize_t n_rows = x.shape[0], p = x.shape[1], i
        cdef bint is_weighted = masses is not None, are_whole = True
        if not (0 < n_rows == y.shape[0] == order.shape[0] and 0 < p == units.shape[0]) or (
                is_weighted and masses.shape[0] != n_rows):
            raise ValueError("the targets, masses or units do not match the rows")
        self.n_rows, self.n_dims, self.ld, self.sorting = n_rows, p, n_rows + FR_ROW_STEP, order
        # Apart, since the allocator hands out much larger blocks as fresh pages.
        self.by_row, self.by_place = empty(2 * n_rows), empty(2 * n_rows + 1 + 2 * p)
        self.targets, self.places = values_of(self.by_row), <int64_t*>values_of(self.by_place)
        self.masses_by_row, self.mass_before = self.targets + n_rows, <double*>self.places + n_rows
        self.origin, self.units = self.mass_before + n_rows + 1, self.mass_before + n_rows + 1 + p
        memcpy(self.units, &units[0], p * sizeof(double))
        self.table = empty((COORDINATES + p) * self.ld)
        self.cells, self.row_weights = values_of(self.table), self.row_masses
        cdef double[LEVEL_ROWS] some
        cdef double mass = 1, lightest = INFINITY, heaviest = 0
        cdef Py_ssize_t count = min(n_rows, <Py_ssize_t>LEVEL_ROWS)
        with nogil:
            for i in range(n_rows):
                if is_weighted:
                    mass = masses[order[i]]
                    are_whole &= mass == floor(mass)
                    lightest, heaviest = min(mass, lightest), max(mass, heaviest)
                self.targets[i] = y[order[i]]
                self.masses_by_row[i] = mass
            self.row_mass, self.is_even = 1 if are_whole else lightest, heaviest <= lightest
            for i in range(count):
                some[i] = self.targets[i * n_rows // count]
            split_at(some, NULL, count, count // 2)
            self.level = some[count // 2]
            self.merge_rows(x)
            self.weigh(self.masses_by_row)

    cdef void merge_rows(self, const double[:, :] x) noexcept nogil:
        """Find the points, with their coordinates and masses."""
        cdef double* coordinates = self.cells + COORDINATES * self.ld
        cdef double* masses = self.cells + MASSES * self.ld
        cdef Py_ssize_t ld = self.ld, last = 0, i, j
        cdef double mass = 0, total = 0, origin, unit
        cdef bint differs
        for j in range(self.n_dims):
            for i in range(self.n_rows):
                coordinates[j * ld + i] = x[self.sorting[i], j]
        self.mass_before[0] = 0
        for i in range(self.n_rows):
            differs = False
            for j in range(self.n_dims):
                differs |= coordinates[j * ld + i] != coordinates[j * ld + last]
            last += differs
            for j in range(self.n_dims if last < i else 0):
                coordinates[j * ld + last] = coordinates[j * ld + i]
            mass = self.masses_by_row[i] + (0 if differs else mass)
            total += self.masses_by_row[i]
            self.places[i], masses[last], self.mass_before[last + 1] = last, mass, total
        self.n = last + 1
        for j in range(self.n_dims):
            origin = self.origin[j] = coordinates[j * ld + self.n // 2]
            unit = self.units[j]
            for i in range(self.n):
                coordinates[j * ld + i] = scaled(coordinates[j * ld + i], origin, unit)
        for j in range(COORDINATES + self.n_dims):
            for i in range(self.n, self.n + FR_ROW_STEP):
                self.cells[j * ld + i] = self.cells[j * ld + last] if j >= COORDINATES else 0

    cdef void weigh(self, const double* weights) noexcept nogil:
        """Give each point its rows' total weight, and their mean target."""
        cdef Py_ssize_t i = 0, point
        cdef double weight, total
        for point in range(self.n):
            weight = total = 0
            while i < self.n_rows and self.places[i] == point:
                weight += weights[i]
                total += weights[i] * (self.targets[i] - self.level)
                i += 1
            self.cells[WEIGHTS * self.ld + point] = weight
            self.cells[TARGETS * self.ld + point] = total / weight if weight > 0 else 0

    def reweighted(self, const double[::1] factors not None):
        """With each row's weight, but not its mass, times its factor."""
        if factors.shape[0] != self.n_rows:
            raise ValueError("the factors do not match the rows")
        cdef PointTable other = type(self).__new__(type(self))
        cdef Py_ssize_t i
        other.n, other.n_rows, other.n_dims, other.ld = self.n, self.n_rows, self.n_dims, self.ld
        other.level, other.row_mass, other.is_even = self.level, self.row_mass, self.is_even
        other.sorting, other.by_row, other.by_place = self.sorting, self.by_row, self.by_place
        other.targets, other.masses_by_row = self.targets, self.masses_by_row
        other.places = self.places
        other.mass_before, other.origin, other.units = self.mass_before, self.origin, self.units
        other.table, other.row_weights = self.table.copy(), empty(self.n_rows)
        other.cells = values_of(other.table)
        cdef double* weights = values_of(other.row_weights)
        with nogil:
            for i in range(self.n_rows):
                weights[i] = self.masses_by_row[i] * factors[i]
            other.weigh(weights)
        return other

    def scaled(self, const double[:, :] x not None):
        """The coordinates of other rows."""
        if x.shape[1] != self.n_dims:
            raise ValueError("the columns do not match the points")
        cdef double[:, ::1] out = empty((x.shape[0], x.shape[1]))
        cdef Py_ssize_t i, j
        with nogil:
            for i in range(x.shape[0]):
                for j in range(x.shape[1]):
                    out[i, j] = scaled(x[i, j], self.origin[j], self.units[j])
        return out.base

    def unsorted(self, const double[:] values not None, bint by_point=False):
        """For each row in the order given, its own value or its point's."""
        if values.shape[0] != (self.n if by_point else self.n_rows):
            raise ValueError("the values do not match the rows")
        array = empty(self.n_rows)
        cdef double* out = values_of(array)
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n_rows):
                out[self.sorting[i]] = values[self.places[i] if by_point else i]
        return array

    def mass_of(self, double span):
        """The mass of `floor(span * n)` rows, a shade less so that rounding cannot miss it."""
        cdef double rows = min(span, 1) * self.mass_before[self.n] / self.row_mass
        rows = floor(rows * (1 + 1e-10)) if rows < 1e9 else rows
        return max(rows, 1) * self.row_mass * (1 - 1e-10)

    @property
    def order(self):
        return self.sorting.base

    @property
    def y(self):
        return self.by_row[: self.n_rows]

    @property
    def row_masses(self):
        return self.by_row[self.n_rows :]

    @property
    def place(self):
        return self.by_place[: self.n_rows].view(np.int64)

    @property
    def masses(self):
        return self.table[MASSES * self.ld :][: self.n]

    @property
    def weights(self):
        return self.table[WEIGHTS * self.ld :][: self.n]

    @property
    def coordinates(self):
        return np.ndarray((self.n, self.n_dims), float, self.table,
                          8 * COORDINATES * self.ld, (8, 8 * self.ld))
