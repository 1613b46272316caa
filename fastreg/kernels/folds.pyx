"""Sorts rows into folds."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t

cdef enum:
    ROUNDS_AT_ONCE = 128


cdef inline uint64_t scramble(uint64_t value) noexcept nogil:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    value = (value + 1) * 0x9E3779B97F4A7C15ULL
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9ULL
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBULL
    return value ^ (value >> 31)


def shuffled_orders(Py_ssize_t n_orders, Py_ssize_t count, uint64_t seed):
    """Permutations of `range(count)`. Stored folds rely on them, so NumPy does not draw them."""
    out = np.empty((n_orders, count), np.int32)
    cdef int32_t[:, ::1] orders = out
    cdef uint64_t state = scramble(~seed)
    cdef Py_ssize_t order, i, j
    for order in range(n_orders):
        for i in range(count):
            state += 1
            j = scramble(state) % <uint64_t>(i + 1)
            orders[order, i] = orders[order, j]
            orders[order, j] = <int32_t>i
    return out


def deal(const int32_t[:, ::1] orders, uint64_t seed, int64_t first_row, int64_t start,
         int64_t stop, Py_ssize_t low, Py_ssize_t high):
    """Those of rows `start:stop` in folds `low:high`: their numbers, and each fold's span of those.

    Counting from `-first_row`, each round of consecutive rows gives one to every fold, in one of
    the `orders`, turned by some steps.
    """
    cdef Py_ssize_t count = orders.shape[1], fold, at
    cdef int64_t first = (first_row + start) // count
    cdef int64_t n_rounds = (first_row + stop + count - 1) // count - first, index, base
    cdef uint64_t key = scramble(seed), bits
    cdef int64_t done = 0, size
    cdef int64_t* out
    cdef const int32_t* order[ROUNDS_AT_ONCE]
    cdef Py_ssize_t[ROUNDS_AT_ONCE] turn
    arrays = np.empty((high - low) * n_rounds, np.int64), np.zeros((high - low, 2), np.int64)
    cdef int64_t[::1] rows = arrays[0]
    cdef int64_t[:, ::1] spans = arrays[1]
    if start >= stop:
        return arrays
    with nogil:
        while done < n_rounds:
            size = min(<int64_t>ROUNDS_AT_ONCE, n_rounds - done)
            for index in range(size):
                bits = scramble(key + first + done + index)
                order[index] = &orders[(bits >> 32) * orders.shape[0] >> 32, 0]
                turn[index] = <Py_ssize_t>((bits & 0xFFFFFFFFULL) * count >> 32) - count
            for fold in range(low, high):
                out = &rows[(fold - low) * n_rounds + done]
                base = (first + done) * count - first_row
                for index in range(size):
                    # A branch here would be mispredicted half the time.
                    at = order[index][fold] + turn[index]
                    out[index] = base + index * count + at + (count & (at >> 63))
            done += size
        for fold in range(high - low):
            at = fold * n_rounds
            spans[fold, 0] = at + (rows[at] < start)
            spans[fold, 1] = at + n_rounds - (rows[at + n_rounds - 1] >= stop)
    return arrays


def sort_by_label(const int64_t[::1] labels, int64_t start, int64_t stop, Py_ssize_t low,
                  Py_ssize_t high):
    """As `deal`, for rows whose folds are listed."""
    arrays = np.empty(stop - start, np.int64), np.zeros((high - low, 2), np.int64)
    cdef int64_t[::1] rows = arrays[0]
    cdef int64_t[:, ::1] spans = arrays[1]
    cdef int64_t row, fold, size, total = 0
    with nogil:
        for row in range(start, stop):
            if low <= labels[row] < high:
                spans[labels[row] - low, 1] += 1
        for fold in range(high - low):
            size = spans[fold, 1]
            spans[fold, 0] = spans[fold, 1] = total
            total += size
        for row in range(start, stop):
            if low <= labels[row] < high:
                fold = labels[row] - low
                rows[spans[fold, 1]] = row
                spans[fold, 1] += 1
    return arrays


def split_labels(int64_t[::1] labels, Py_ssize_t n_labels, const int64_t[::1] train,
                 const int64_t[::1] test):
    """Divide each label's rows, in place, by their role: 1 if in `train`, plus 2 if in `test`.

    Returns `4 * old label + role` for each new label, or None if a set repeats a row.
    """
    cdef unsigned char[::1] roles = np.zeros(labels.shape[0], np.uint8)
    cdef int64_t[::1] renamed = np.full(4 * n_labels, -1, np.int64)
    meanings = np.empty(4 * n_labels, np.int64)
    cdef int64_t[::1] keys = meanings
    cdef int64_t row, key, count = 0
    if not (mark(roles, train, 1) and mark(roles, test, 2)):
        return None
    for row in range(labels.shape[0]):
        key = 4 * labels[row] + roles[row]
        if renamed[key] < 0:
            renamed[key], keys[count] = count, key
            count += 1
        labels[row] = renamed[key]
    return meanings[:count]


cdef bint mark(unsigned char[::1] roles, const int64_t[::1] rows, unsigned char role) except -1:
    cdef Py_ssize_t at
    for at in range(rows.shape[0]):
        if not 0 <= rows[at] < roles.shape[0]:
            raise IndexError(f"row {rows[at]} is out of range")
        if roles[rows[at]] & role:
            return False
        roles[rows[at]] |= role
    return True
