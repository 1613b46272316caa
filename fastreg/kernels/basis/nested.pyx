"""Least squares on each leading set of features, from the factor of them all."""

import numpy as np


def leading_fits(const double[:, :] cross, const double[:, ::1] whitener, counts):
    """Coefficients of shape (rising counts, targets, features), given X'y by target.

    None unless the whitener is square and triangular, so that its leading columns are that of the
    leading features.
    """
    cdef Py_ssize_t p = cross.shape[1], done = 0, c, count, t, r, j
    if whitener.shape[0] != p or whitener.shape[1] != p:
        return None
    for j in range(p):
        for r in range(j):
            if whitener[j, r] != 0:
                return None
    out = np.zeros((len(counts), cross.shape[0], p))
    cdef double[:, :, ::1] coefs = out
    cdef double amount
    for c, count in enumerate(counts):
        if not done <= count <= p:
            raise ValueError("the counts do not match the features")
        for t in range(cross.shape[0]):
            for j in range(done):
                coefs[c, t, j] = coefs[c - 1, t, j]
            for r in range(done, count):
                amount = 0
                for j in range(r + 1):
                    amount += cross[t, j] * whitener[j, r]
                for j in range(r + 1):
                    coefs[c, t, j] += amount * whitener[j, r]
        done = count
    return out
