"""A Cholesky factor that columns join and leave, with one right-hand side carried along."""

from cpython.mem cimport PyMem_RawMalloc
from libc.math cimport sqrt
from libc.string cimport memcpy, memmove

from fastreg.kernels.dispatch cimport lanes, simd
from fastreg.kernels.lasso.loops cimport fr_lasso_loops, fr_lasso_loops_for
from fastreg.kernels.padding cimport aligned
from fastreg.kernels.scratch cimport release, zeroed

cdef const fr_lasso_loops* loops = fr_lasso_loops_for(lanes)

# Squared pivots, as shares of the column's own square. Below the first, a column counts as a
# combination of the members; if it must join even so, its pivot is raised to the second.
cdef double DEPENDENT = 1e-10, SMALLEST_PIVOT = 2e-15

cdef enum:
    BLOCK = 8


cdef inline double* new_row(Py_ssize_t length) noexcept nogil:
    cdef void* memory = PyMem_RawMalloc((length + 8) * sizeof(double))
    if memory == NULL:
        return NULL
    cdef double* row = aligned(<double*>memory + 1)
    (<void**>row)[-1] = memory
    return row


cdef inline void release_row(double* row) noexcept nogil:
    release((<void**>row)[-1])


cdef inline double rotate(double* cell, double carried, const double* rotation) noexcept nogil:
    cdef double after = cell[1]
    cell[0] = rotation[0] * carried + rotation[1] * after
    return rotation[0] * after - rotation[1] * carried


cdef class ActiveFactor:
    """`L @ L.T = X'X + diag(ridges)` over the columns in `members`. Each row of L lies apart."""

    def __dealloc__(self):
        self.clear()
        release(self.members)

    cdef int reserve(self, Py_ssize_t capacity) except -1:
        if capacity <= self.capacity:
            return 0
        cdef int64_t* members = <int64_t*>zeroed(5 * capacity + 8, 8)
        if self.size:
            memcpy(members, self.members, self.size * sizeof(int64_t))
            memcpy(members + capacity, self.rows, self.size * sizeof(double*))
        release(self.members)
        self.members, self.capacity = members, capacity
        self.rows = <double**>(members + capacity)
        self.half = aligned(members + 2 * capacity)
        self.rotations = self.half + capacity
        return 0

    cdef void clear(self) noexcept nogil:
        self.n_wasted = 0
        while self.size:
            self.size -= 1
            release_row(self.rows[self.size])

    cdef void forward(self, double** vectors, Py_ssize_t count) noexcept nogil:
        """Multiply up to `BATCH` vectors by L⁻¹, in place."""
        cdef double[BATCH * BLOCK] known
        cdef double* outputs[BATCH]
        cdef double[BLOCK] inverse
        cdef Py_ssize_t first = 0, height, v, i, j
        cdef double total
        cdef double* vector
        cdef const double* row
        for v in range(count):
            outputs[v] = known + v * BLOCK
        while first < self.size:
            height = min(<Py_ssize_t>BLOCK, self.size - first)
            loops.dots(<const double**>self.rows + first, height, <const double**>vectors, count,
                       first, outputs)
            for i in range(height):
                row = self.rows[first + i] + first
                inverse[i] = 1 / row[i]
                for v in range(count):
                    vector = vectors[v] + first
                    total = vector[i] - known[v * BLOCK + i]
                    for j in range(i):
                        total -= row[j] * vector[j]
                    vector[i] = total * inverse[i]
            first += height

    cdef void backward(self, const double* vector, double* out) noexcept nogil:
        """Multiply by the transpose of L⁻¹."""
        cdef Py_ssize_t stop = self.size, first, i, j
        cdef const double* row
        cdef double[BLOCK] inverse
        if stop:
            memcpy(out, vector, stop * sizeof(double))
        while stop:
            first = (stop - 1) // BLOCK * BLOCK
            for i in range(first, stop):
                inverse[i - first] = 1 / self.rows[i][i]
            for i in range(stop - 1, first - 1, -1):
                row = self.rows[i]
                out[i] *= inverse[i - first]
                for j in range(first, i):
                    out[j] -= out[i] * row[j]
            loops.subtract_multiples(<const double**>self.rows + first, out + first, stop - first,
                                     first, out)
            stop = first

    cdef int append(self, Columns columns, const int64_t* entering, const double* ridges,
                    const double* right, Py_ssize_t count, bint insist) except -1 nogil:
        """Add up to `BATCH` columns, with their entries of the right-hand side.

        Those that depend on the members are passed over, except the first if you `insist`. The
        solution then runs far along the dependence, until the caller removes a member.
        """
        cdef double* fresh[BATCH]
        cdef Py_ssize_t[BATCH] origin
        cdef Py_ssize_t old = self.size, i, at, size
        cdef double own, pivot
        cdef double* row
        for i in range(count):
            self.members[old + i] = entering[i]
            fresh[i] = new_row(old + count)
            if fresh[i] == NULL:
                for at in range(i):
                    release_row(fresh[at])
                with gil:
                    raise MemoryError("cannot hold the factor of the active columns")
        columns.cross(self.members, old + count, entering, count, fresh)
        self.forward(fresh, count)
        for i in range(count):
            row, size = fresh[i], self.size
            own = row[old + i] + ridges[i]
            for at in range(old, size):
                row[at] = (row[old + origin[at - old]]
                           - simd.dot(row, self.rows[at], at)) / self.rows[at][at]
            pivot = own - simd.dot(row, row, size)
            if pivot > DEPENDENT * own or (insist and i == 0):
                row[size] = sqrt(max(pivot, SMALLEST_PIVOT * own))
                self.half[size] = (right[i] - simd.dot(row, self.half, size)) / row[size]
                self.members[size], self.rows[size], origin[size - old] = entering[i], row, i
                self.size += 1
                if pivot <= DEPENDENT * own:
                    for at in range(1, count):
                        release_row(fresh[at])
                    return 1
            else:
                release_row(row)
        return 0

    cdef void remove(self, Py_ssize_t position) noexcept nogil:
        """Drop a member. Givens rotations restore the triangle, four rows at a time."""
        cdef Py_ssize_t first = position, later = self.size - position - 1, height, i, j
        cdef double** rows = self.rows
        cdef double* rotations = self.rotations
        cdef double[4] carried
        cdef double length, a, b, c, d
        cdef double[2] rotation
        cdef double* row
        release_row(rows[position])
        memmove(rows + position, rows + position + 1, later * sizeof(double*))
        memmove(self.members + position, self.members + position + 1, later * sizeof(int64_t))
        self.size -= 1
        while first < self.size:
            height = min(4, self.size - first)
            for i in range(height):
                carried[i] = rows[first + i][position]
            if height == 4:
                a, b, c, d = carried[0], carried[1], carried[2], carried[3]
                for j in range(position, first):
                    rotation[0], rotation[1] = rotations[2 * j], rotations[2 * j + 1]
                    a = rotate(rows[first] + j, a, rotation)
                    b = rotate(rows[first + 1] + j, b, rotation)
                    c = rotate(rows[first + 2] + j, c, rotation)
                    d = rotate(rows[first + 3] + j, d, rotation)
                carried[0], carried[1], carried[2], carried[3] = a, b, c, d
            for i in range(first, first + height):
                row, a = rows[i], carried[i - first]
                for j in range(first if height == 4 else position, i):
                    a = rotate(row + j, a, rotations + 2 * j)
                length = sqrt(a * a + row[i + 1] * row[i + 1])
                rotations[2 * i], rotations[2 * i + 1] = a / length, row[i + 1] / length
                row[i] = length
            first += height
        a = self.half[position]
        for j in range(position, self.size):
            a = rotate(self.half + j, a, rotations + 2 * j)
