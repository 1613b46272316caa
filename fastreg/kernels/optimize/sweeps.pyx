"""An optimiser's vectors, and the passes over them, on threads if they are long."""

import numpy as np

from libc.string cimport memset

from fastreg.kernels.dispatch cimport lanes

cdef const fr_optimize_loops* loops = fr_optimize_loops_for(lanes)

cdef Py_ssize_t CHUNK = 1 << 16, BLOCK = 1 << 13


cdef void run_chunk(void* job, Py_ssize_t chunk, Py_ssize_t lane) noexcept nogil:
    cdef Py_ssize_t size = (<Vectors>job).size, n_chunks = (<Vectors>job).totals.shape[0]
    cdef Py_ssize_t length = size // n_chunks + 32 & ~31
    if (<Vectors>job).runs_outward:
        chunk = (n_chunks + n_chunks // 2 - 1 - chunk) % n_chunks
    cdef Py_ssize_t start = chunk * length, stop = min(start + length, size)
    cdef fr_operands operands = (<Vectors>job).operands
    while start < stop:
        operands.scales = (<Vectors>job).scales + (0 if (<Vectors>job).has_one_scale else start)
        (<Vectors>job).sweep(&operands, start, min(start + BLOCK, stop),
                             &(<Vectors>job).totals[chunk, 0])
        start += BLOCK


cdef class Vectors:
    def __init__(self, Py_ssize_t size, Py_ssize_t n_rows, Py_ssize_t n_threads):
        self.size, self.crew = size, Crew(n_threads)
        self.totals = np.empty((max(size // CHUNK, 1), 2 * n_rows + 6))
        self.memory = np.zeros((6, size))
        cdef double[:, ::1] rows = self.memory
        self.here.x, self.here.gradient = &rows[0, 0], &rows[1, 0]
        self.trial.x, self.trial.gradient = &rows[2, 0], &rows[3, 0]
        self.scales, self.direction = &rows[4, 0], &rows[5, 0]
        rows[4, :] = 1
        self.has_one_scale = True

    cdef const double* run(self, fr_sweep sweep, Py_ssize_t n_totals) except NULL nogil:
        """Each chunk has its own sums, so the totals do not depend on the threads."""
        cdef Py_ssize_t n_chunks = self.totals.shape[0], chunk, k
        self.operands.scales, self.operands.direction = self.scales, self.direction
        self.operands.x, self.operands.gradient = self.here.x, self.here.gradient
        self.operands.next_x, self.sweep = self.trial.x, sweep
        memset(&self.totals[0, 0], 0, n_chunks * self.totals.strides[0])
        if n_chunks == 1:
            sweep(&self.operands, 0, self.size, &self.totals[0, 0])
        else:
            # Each pass begins with the chunks that the last one left in the cache.
            self.runs_outward = not self.runs_outward
            with gil, nogil:  # the caller may hold the GIL, which a helper needs to start
                self.crew.run(run_chunk, <void*>self, n_chunks)
        for chunk in range(1, n_chunks):
            for k in range(n_totals):
                self.totals[0, k] += self.totals[chunk, k]
        return &self.totals[0, 0]

    cdef bint move(self, double length, double* copy) except -1 nogil:
        """Place the trial along the direction; tell whether it differs from `here`."""
        self.operands.factor, self.operands.copy = length, copy
        return self.run(loops.move, 1)[0] != 0

    cdef double scale(self, double* gradient, const double* unscaled=NULL) except? -1 nogil:
        """Multiply a gradient by the scales, and return its slope along the direction."""
        self.operands.next_gradient = gradient
        self.operands.unscaled = unscaled if unscaled else gradient
        return self.run(loops.scale, 1)[0]

    cdef int store_step(self, fr_rows rows, Py_ssize_t row, Py_ssize_t earlier, double factor,
                        Step* step) except -1 nogil:
        """Write s and y, from `here` to the trial and times `factor`, to two of the rows."""
        self.operands.rows, self.operands.row, self.operands.factor = rows, row, factor
        self.operands.next_gradient, self.operands.earlier = self.trial.gradient, earlier
        cdef const double* totals = self.run(loops.difference, 6)
        step[0] = Step(totals[0], totals[1], totals[2], totals[3], totals[4], totals[5])
        return 0

    cdef double conjugate(self, const double* shares) except? -1 nogil:
        """Take shares of the earlier s and y from those just stored, and return their product."""
        self.operands.coef = shares
        return self.run(loops.conjugate, 1)[0]

    cdef const double* dots(self, fr_rows rows, const Py_ssize_t* order,
                            Py_ssize_t row) except NULL nogil:
        """Each row's products with the gradient and with `row`; valid until the next pass."""
        self.operands.rows, self.operands.order, self.operands.row = rows, order, row
        return self.run(loops.dots, 2 * rows.count)

    cdef double mix(self, double factor, fr_rows rows, const Py_ssize_t* order,
                    const double* coef) except? -1 nogil:
        """Set the direction to `factor * gradient + coef . rows`, and return the slope along it."""
        self.operands.rows, self.operands.coef, self.operands.factor = rows, coef, factor
        self.operands.order = order
        return self.run(loops.mix, 1)[0]
