"""Losses and elementary functions over runs of values."""

import numpy as np

from libc.math cimport fabs

from fastreg.kernels.dispatch cimport lanes, simd


cdef extern from "../losses/simd/losses.h" nogil:
    ctypedef enum fr_function:
        FR_EXP, FR_EXPM1, FR_LOG, FR_LOG1P, FR_TANH

    ctypedef struct fr_losses_loops:
        double evaluate(fr_loss, Py_ssize_t, const double*, const double*, const double*, double*,
                        double*, double*) nogil
        void map(fr_function, Py_ssize_t, const double*, double*) nogil

    const fr_losses_loops* fr_losses_loops_for(int lanes)


cdef const fr_losses_loops* loops = fr_losses_loops_for(lanes)

cdef dict KINDS = {
    "squared": FR_SQUARED,
    "absolute": FR_ABSOLUTE,
    "quantile": FR_QUANTILE,
    "huber": FR_HUBER,
    "logistic": FR_LOGISTIC,
    "poisson": FR_POISSON,
    "gamma": FR_GAMMA,
}
cdef dict FUNCTIONS = {
    "exp": FR_EXP, "expm1": FR_EXPM1, "log": FR_LOG, "log1p": FR_LOG1P, "tanh": FR_TANH,
}
LOSS_NAMES = tuple(KINDS)


cdef fr_loss compiled(object loss) except *:
    return fr_loss(KINDS[loss.name], loss.parameter)


cdef double evaluate(fr_loss loss, Py_ssize_t n, const double* predictions, const double* targets,
                     const double* weights, double* values, double* derivatives,
                     double* curvatures) noexcept nogil:
    return loops.evaluate(loss, n, predictions, targets, weights, values, derivatives, curvatures)


def total_loss(loss, const double[::1] predictions not None, const double[::1] targets not None,
               const double[::1] weights=None, double[:, ::1] terms=None):
    """Return the weighted sum of losses; store values, derivatives and curvatures in `terms`."""
    cdef Py_ssize_t n = predictions.shape[0], row
    cdef fr_loss chosen = compiled(loss)
    cdef const double* weighted = NULL if weights is None else &weights[0]
    cdef double* out[3]
    cdef double total
    if targets.shape[0] != n or (weights is not None and weights.shape[0] != n):
        raise ValueError("predictions, targets and weights must have the same length")
    if terms is not None and (terms.shape[0] != 3 or terms.shape[1] != n):
        raise ValueError("terms does not match the predictions")
    for row in range(3):
        out[row] = NULL if terms is None else &terms[row, 0]
    with nogil:
        total = evaluate(chosen, n, &predictions[0], &targets[0], weighted, out[0], out[1], out[2])
    return total


def loss_of_size(loss, double size):
    """The mean loss of an error of this size, in either direction."""
    cdef double[4] values = [size, -size, 0, 0]
    return evaluate(compiled(loss), 2, values, values + 2, NULL, NULL, NULL, NULL) / 2


def penalty(const double[::1] coef not None, double l1, double l2):
    """`l1 |coef|₁ + l2 |coef|² / 2`"""
    cdef Py_ssize_t j, size = coef.shape[0]
    cdef double total = 0
    for j in range(size if l1 else 0):
        total += fabs(coef[j])
    return l1 * total + (l2 * simd.dot(&coef[0], &coef[0], size) / 2 if size else 0)


def elementary(str function, const double[::1] values not None):
    """Return the exp, expm1, log, log1p or tanh of each value, as the SIMD loops compute it."""
    out = np.empty(values.shape[0])
    cdef double[::1] results = out
    loops.map(FUNCTIONS[function], values.shape[0], &values[0], &results[0])
    return out
