"""Checks the steps that wide forward selection has planned against every column.

`products` holds the columns' products with the residual, and `squares` their squared lengths less
their fits on the model. No square counts as less than its `floor`.
"""

import numpy as np

from libc.stdint cimport uint8_t

from fastreg.kernels.dispatch cimport simd


def gains(const double[::1] products, const double[::1] squares, const double[::1] floors,
          const uint8_t[::1] among):
    """How far each of these columns would lower the residual sum; zero for the others."""
    out = np.zeros(among.shape[0])
    cdef double[::1] values = out
    cdef Py_ssize_t j
    for j in range(among.shape[0]):
        if among[j]:
            values[j] = products[j] * products[j] / max(squares[j], floors[j])
    return out


def take_steps(double[::1] residual, double[::1] products, double[::1] squares,
               const double[::1] floors, const uint8_t[::1] outside, const double[:, ::1] vectors,
               const double[:, :] rows, list steps, double least_rss):
    """Update the first three arrays for the steps that stand, and count those steps.

    A step is a number of orthonormal `vectors`, whose products with the columns are `rows`, and the
    residual sum that an `outside` column must not reach. Only the first is taken below `least_rss`.
    """
    cdef Py_ssize_t n = residual.shape[0], p = products.shape[0], at = 0, index, count, i, j, _
    cdef double to_beat, rss, needed, length
    cdef bint is_beaten
    for index in range(len(steps)):
        count, to_beat = steps[index]
        if index:
            rss = simd.dot(&residual[0], &residual[0], n)
            needed = rss - to_beat
            is_beaten = rss < least_rss or needed <= 0
            for j in range(p):
                is_beaten |= outside[j] & (
                    products[j] * (products[j] / needed) >= max(squares[j], floors[j]))
            if is_beaten:
                return index
        for _ in range(count):
            length = simd.dot(&vectors[at, 0], &residual[0], n)
            for i in range(n):
                residual[i] -= length * vectors[at, i]
            for j in range(p):
                products[j] -= length * rows[at, j]
                squares[j] -= rows[at, j] * rows[at, j]
            at += 1
    return len(steps)
