"""The best subsets found so far, and what one task of the exact search leaves for later.

The search sees a board as `limits[slot]`: the residual sum that a subset must get below to enter.
A slot is a number of terms, or under a criterion a number of degrees of freedom.
"""

cimport cython

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.string cimport memcmp, memcpy, memmove, memset

from fastreg.kernels.scratch cimport release, zeroed


@cython.final
cdef class Board:
    """Lists the `n_best` of each size; or, with `by_df`, of `rss * scales[df] + offsets[df]`.

    Residual sums below `floor` are rounding error, and count as equal to it.
    """

    def __cinit__(self, Py_ssize_t n_terms, Py_ssize_t n_best, Py_ssize_t max_size,
                  Py_ssize_t n_slots, bint by_df, double floor):
        self.n_terms, self.n_best, self.max_size = n_terms, n_best, max_size
        self.n_slots, self.by_df, self.floor = n_slots, by_df, floor
        self.n_lists = 1 if by_df else n_slots
        cdef Py_ssize_t n_entries = self.n_lists * n_best, i
        self.n_bytes = 8 * (3 * n_slots + n_entries) + (n_entries + 1) * n_terms
        self.scales = <double*>zeroed(self.n_bytes, 1)
        self.offsets, self.limits = self.scales + n_slots, self.scales + 2 * n_slots
        self.values = self.limits + n_slots
        self.members = <uint8_t*>(self.values + n_entries)
        for i in range(n_slots):
            self.scales[i] = 1
        for i in range(n_slots + n_entries):
            self.limits[i] = INFINITY

    def __dealloc__(self):
        release(self.scales)

    def set_criterion(self, const double[::1] scales, const double[::1] offsets):
        for slot in range(self.n_slots):
            self.scales[slot], self.offsets[slot] = scales[slot], offsets[slot]
        self.set_limits(0)

    def copy(self):
        cdef Board other = Board(self.n_terms, self.n_best, self.max_size, self.n_slots,
                                 self.by_df, self.floor)
        memcpy(other.scales, self.scales, self.n_bytes)
        return other

    def add(self, list subsets, list fits, double unit, Py_ssize_t forced_df, list terms,
            tuple forced):
        """Offer each subset that has nothing but the `forced` and some of the board's `terms`."""
        cdef dict places = {term: at for at, term in enumerate(terms[:self.n_terms])}
        cdef bytearray marks = bytearray(self.n_terms)
        cdef uint8_t* status = marks
        cdef Py_ssize_t size, df
        cdef double rss
        for subset, (rss, df) in zip(subsets, fits):
            memset(status, OUT, self.n_terms)
            size = 0
            for term in subset:
                if term in places:
                    status[<Py_ssize_t>places[term]] = IN
                    size += 1
            if size + len(forced) == len(subset):
                self.offer(rss / unit, size, df - forced_df, status, False)

    def merge(self, Board other):
        cdef Py_ssize_t at
        for at in range(self.n_lists * self.n_best):
            self.enter(at // self.n_best, other.values[at], other.members + at * self.n_terms)

    def subsets(self, list terms, tuple forced):
        """Each entry as `add` took it, list by list and best first."""
        cdef Py_ssize_t width = self.n_terms, at, j
        cdef list found = [], subset
        for at in range(self.n_lists * self.n_best):
            if self.values[at] < INFINITY:
                subset = [terms[j] for j in range(width) if self.members[at * width + j]]
                subset += forced
                subset.sort()
                found.append(tuple(subset))
        return found

    def open_limits(self):
        return np.array(<double[:self.n_slots]>self.limits)

    cdef void offer(self, double rss, Py_ssize_t size, Py_ssize_t df, const uint8_t* status,
                    bint with_free) noexcept nogil:
        cdef Py_ssize_t slot = df if self.by_df else size, term
        if size > self.max_size or slot >= self.n_slots or not rss < self.limits[slot]:
            return
        cdef uint8_t* members = self.members + self.n_lists * self.n_best * self.n_terms
        for term in range(self.n_terms):
            members[term] = status[term] == IN or (with_free and status[term] == FREE)
        self.enter(0 if self.by_df else size,
                   max(rss, self.floor) * self.scales[slot] + self.offsets[slot], members)

    cdef void enter(self, Py_ssize_t index, double value, const uint8_t* members) noexcept nogil:
        cdef Py_ssize_t width = self.n_terms, last = self.n_best - 1, place = last, at
        cdef double* values = self.values + index * self.n_best
        cdef uint8_t* rows = self.members + index * self.n_best * width
        if not value < values[last] * (1 - tie()):
            return
        for at in range(last + 1):
            if values[at] < INFINITY and memcmp(rows + at * width, members, width) == 0:
                return
        while place and value < values[place - 1] * (1 - tie()):
            place -= 1
        memmove(values + place + 1, values + place, (last - place) * sizeof(double))
        memmove(rows + (place + 1) * width, rows + place * width, (last - place) * width)
        memcpy(rows + place * width, members, width)
        values[place], self.changed = value, True
        self.set_limits(index)

    cdef void set_limits(self, Py_ssize_t index) noexcept nogil:
        cdef double worst = self.values[(index + 1) * self.n_best - 1] * (1 - tie()), limit
        cdef Py_ssize_t slot
        for slot in range(index, self.n_slots if self.by_df else index + 1):
            limit = (worst - self.offsets[slot]) / self.scales[slot]
            self.limits[slot] = limit if limit > self.floor else -INFINITY


@cython.final
cdef class Task:
    """A subtree's own copy of the board, and the nodes that its budget of work did not reach."""

    cdef int defer(self, const Node* node) except -1 nogil:
        """Keep the current `status`, with `bounds` on the residual sums of its unsettled slots."""
        cdef Py_ssize_t slot, n_slots = self.board.n_slots
        for slot in range(n_slots):
            if node.low <= slot <= node.high:
                self.bounds[slot] = max(self.bounds[slot], self.known_bounds[slot])
            else:
                self.bounds[slot] = INFINITY
        with gil:
            self.deferred.append((self.status[:self.board.n_terms],
                                  (<char*>self.bounds)[:n_slots * sizeof(double)]))
        return 0
