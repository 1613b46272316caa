"""What the criteria of `linear.subsets.criteria` charge for each rank, and whom they prefer.

`known` is a `Criteria`.
"""

import numpy as np

from libc.math cimport exp, log

from fastreg.kernels.subsets.board cimport exact_fit
from fastreg.kernels.subsets.walk cimport is_better

cdef object zeros = np.zeros
# A model that leaves no degree of freedom comes after all that do.
cdef double SATURATED = 1e200, LARGEST_EXPONENT = 400


cdef int fill_penalties(known, str name, double[::1] out) except -1:
    cdef double n = known.n_obs, p = known.n_candidates, first = known.has_intercept, choices = 0
    cdef double charge = 2 if name == "aic" else log(n)
    cdef bint is_extended = name == "ebic"
    cdef Py_ssize_t df
    for df in range(out.shape[0]):
        out[df] = charge * (first + df)
        if is_extended:
            # The correction for few rows is McQuarrie's (1999), and the charge for the number of
            # subsets of a size is Chen and Chen's (2008), held level beyond half of the candidates.
            choices += log(max((p + 1) / df - 1, 1)) if df else 0
            out[df] = out[df] * n / max(n - 2 - first - df, 0.5) + min(2, p / n) * choices
    return 0


def penalties(known, str name, Py_ssize_t most_df):
    """What "aic", "bic" or "ebic" adds to the deviance, for each df."""
    out = zeros(most_df + 1)
    fill_penalties(known, name, out)
    return out


def ranking(known, str name, Py_ssize_t most_df, double unit):
    """Rows a and b such that `rss / unit * a[df] + b[df]` orders models as `name` does."""
    out = zeros((2, most_df + 1))
    cdef double[:, ::1] rows = out
    cdef double n = known.n_obs, n_free = n - <double>known.has_intercept
    cdef bint is_cp = name == "cp", is_adjusted = name == "adjr2"
    cdef double charge = 2 * max(<double>known.known_variance() / unit, exact_fit()) if is_cp else 0
    cdef Py_ssize_t df
    fill_penalties(known, name, rows[0])
    for df in range(most_df + 1):
        rows[1, df] = charge * df
        if df >= n_free:
            rows[0, df] = SATURATED
        elif is_cp or is_adjusted:
            rows[0, df] = 1 if is_cp else n / (n_free - df)
        else:
            rows[0, df] = exp(min(rows[0, df] / n, LARGEST_EXPONENT))
    return out


def best_by(known, str name, list subsets):
    """The first that rounding cannot tell from the best. Each has an `rss` and a `df`."""
    cdef list ranks = [subset.df for subset in subsets], values = []
    if min(ranks) < 0:
        raise ValueError("a subset has a negative rank")
    cdef double unit = known.total_squares or 1
    cdef const double[:, ::1] rows = ranking(known, name, max(ranks), unit)
    cdef Py_ssize_t df
    for subset, df in zip(subsets, ranks):
        values.append(max(<double>subset.rss / unit, exact_fit()) * rows[0, df] + rows[1, df])
    cdef double least = min(values)
    for index in range(len(values)):
        if not is_better(least, values[index]):
            return subsets[index]
