"""Forward, backward and stepwise search, over any measure of a subset. Lower is better.

A subset is a rising tuple of terms. A move names the terms that leave and enter, or -1 for none.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint8_t
from libc.string cimport memset

from fastreg.kernels.scratch cimport release, zeroed
from fastreg.kernels.subsets.board cimport tie

# A neighbour's value may be found by subtraction from the present one, and carry its rounding.
cdef double CANCELLATION = 1e-14


cdef inline void place(tuple fresh, Py_ssize_t at, item) noexcept:
    """Fill an empty place of a tuple from `PyTuple_New`."""
    Py_INCREF(item)
    PyTuple_SET_ITEM(fresh, at, item)


cdef class Measure:
    """Stands at one subset, and values its neighbours. A subclass need only define `value`."""

    def __init__(self, Py_ssize_t n_terms):
        self.n_terms, self.member = n_terms, <uint8_t*>zeroed(n_terms, 1)

    def __dealloc__(self):
        release(self.member)

    def value(self, tuple terms):
        raise NotImplementedError

    def best_first(self, subsets):
        """Once each. Of those that only rounding tells apart, the smaller and then the earlier."""
        cdef list distinct = sorted(dict.fromkeys(subsets), key=len), tiers = []
        cdef double value, leader = -INFINITY
        for value, index in sorted([(self.value(each), at) for at, each in enumerate(distinct)]):
            if not tiers or is_better(leader, value):
                leader = value
            tiers.append((leader, index))
        tiers.sort()
        return [distinct[index] for _, index in tiers]

    def by_size(self, subsets, Py_ssize_t n_best):
        """The `n_best` of each size, smallest size first."""
        cdef dict lists = {}
        for terms in sorted(dict.fromkeys(subsets), key=len):
            lists.setdefault(len(terms), []).append(terms)
        return {size: self.best_first(each)[:n_best] if len(each) > 1 else each
                for size, each in lists.items()}

    cdef int mark(self, tuple terms) except -1:
        cdef Py_ssize_t term
        memset(self.member, 0, self.n_terms)
        for term in terms:
            if not 0 <= term < self.n_terms:
                raise IndexError(f"there is no term {term}")
            self.member[term] = True
        return 0

    cdef tuple moved(self, Py_ssize_t leaving, Py_ssize_t entering):
        cdef Py_ssize_t count = (entering >= 0) - (leaving >= 0), at = 0, term
        for term in range(self.n_terms):
            count += self.member[term]
        cdef tuple terms = PyTuple_New(count)
        for term in range(self.n_terms):
            if term == entering or self.member[term] and term != leaving:
                place(terms, at, term)
                at += 1
        return terms

    cdef double stand_at(self, tuple terms) except? -1:
        self.mark(terms)
        return self.value(terms)

    cdef double value_after(self, Py_ssize_t leaving, Py_ssize_t entering) except? -1:
        return self.value(self.moved(leaving, entering))


@cython.final
cdef class Walk:
    """Lists the `subsets` that it settles on, with `n_best - 1` runners-up of each move.

    Of equal subsets, it prefers the one with the earlier terms.
    """

    cdef readonly list subsets
    cdef Measure measure
    cdef object clock
    cdef tuple forced, here
    cdef Py_ssize_t max_size, n_best
    cdef double value
    cdef double* values
    cdef uint8_t* is_forced

    def __cinit__(self, Measure measure not None, tuple forced not None, Py_ssize_t max_size,
                  Py_ssize_t n_best, clock):
        if max_size > measure.n_terms:
            raise ValueError("max_size exceeds the number of terms")
        self.measure, self.forced, self.clock, self.subsets = measure, forced, clock, []
        self.max_size, self.n_best = max_size, n_best
        self.values = <double*>zeroed(measure.n_terms, sizeof(double) + 1)
        self.is_forced = <uint8_t*>(self.values + measure.n_terms)
        measure.mark(forced)
        for term in forced:
            self.is_forced[<Py_ssize_t>term] = True

    def __dealloc__(self):
        release(self.values)

    def run(self, method):
        """Walk "forward", "backward" or "stepwise", and return `subsets`."""
        cdef bint adding = method != "backward"
        self.go(self.forced if adding else tuple(range(self.measure.n_terms)))
        self.subsets.append(self.here)
        if method == "stepwise":
            self.float_up()
            return self.subsets
        while len(self.here) < self.max_size if adding else len(self.here) > len(self.forced):
            self.report()
            neighbours = self.neighbours(adding, self.n_best, NULL)
            self.go(neighbours[0])
            self.subsets += neighbours
        return self.subsets

    cdef int go(self, tuple terms) except -1:
        self.here, self.value = terms, self.measure.stand_at(terms)
        return 0

    cdef int report(self) except -1:
        if self.clock.reports:
            self.clock.report(f"at {len(self.here)} of {self.max_size} columns")
        return 0

    cdef list neighbours(self, bint adding, Py_ssize_t count, double* best):
        """The best subsets with one term more, or one fewer. `best` gets the value of the first."""
        cdef Measure measure = self.measure
        cdef Py_ssize_t n_terms = measure.n_terms, term, at, chosen
        cdef double slack = CANCELLATION * fabs(self.value) if self.value < INFINITY else 0, least
        cdef list found = []
        for term in range(n_terms):
            self.values[term] = INFINITY
            if measure.member[term] != adding and not self.is_forced[term]:
                self.values[term] = measure.value_after(-1 if adding else term,
                                                        term if adding else -1)
        while len(found) < count:
            least, chosen = INFINITY, -1
            for term in range(n_terms):
                least = min(least, self.values[term])
            if found and least == INFINITY:
                break
            for at in range(n_terms):
                term = n_terms - 1 - at if adding else at
                if (measure.member[term] != adding and not self.is_forced[term]
                        and not self.values[term] > least + tie() * fabs(least) + slack):
                    chosen = term
            if best and not found:
                best[0] = least
            found.append(measure.moved(-1, chosen) if adding else measure.moved(chosen, -1))
            self.values[chosen] = INFINITY
        return found

    cdef int float_up(self) except -1:
        """Floating search (Pudil, Novovičová and Kittler, 1994), with swaps at every size.

        It ends when no single addition, removal or swap, from the subset kept for any size, gives
        a better one than is kept for the size that results. Out of time, it only adds.
        """
        cdef Py_ssize_t fewest = len(self.forced), size = fewest
        cdef dict kept = {size: (self.here, self.value)}
        cdef double value = INFINITY
        while size < self.max_size:
            self.report()
            larger = self.neighbours(True, self.n_best, NULL)
            self.subsets += larger[1:]
            self.go(larger[0])
            size += 1
            while size not in kept or is_better(self.value, kept[size][1]):
                is_late = self.swap()
                self.subsets.append(self.here)
                kept[size] = self.here, self.value
                if size - 1 == fewest or is_late:
                    break
                smaller = self.neighbours(False, 1, &value)[0]
                if not is_better(value, kept[size - 1][1]):
                    break
                self.go(smaller)
                size -= 1
            if self.here is not kept[size][0]:
                self.go(kept[size][0])
        return 0

    cdef bint swap(self) except -1:
        """Make the best exchange while one helps. Return whether time ran out first."""
        cdef Measure measure = self.measure
        cdef Py_ssize_t leaving, entering, best_leaving = -1, best_entering = -1
        cdef double best, value
        while not self.clock.is_up():
            best = INFINITY
            for leaving in reversed(range(measure.n_terms)):
                if measure.member[leaving] and not self.is_forced[leaving]:
                    PyErr_CheckSignals()
                    for entering in range(measure.n_terms):
                        if not measure.member[entering]:
                            value = measure.value_after(leaving, entering)
                            if is_better(value, best):
                                best, best_leaving, best_entering = value, leaving, entering
            before, value = self.here, self.value
            if not is_better(best, value):
                return False
            self.go(measure.moved(best_leaving, best_entering))
            if not is_better(self.value, value):
                # Among near aliases a return may give a higher value, and the search would cycle.
                self.go(before)
                self.value = value
                return False
        return True


cdef tuple picked(list values, tuple places):
    cdef tuple chosen = PyTuple_New(len(places))
    for at in range(len(places)):
        place(chosen, at, values[<Py_ssize_t>places[at]])
    return chosen


def describe(kind, dict lists, list columns, list names, fit):
    """Turn each list into a tuple of the named tuples `kind(columns, names, *fit(terms))`."""
    cdef bint is_renumbered = columns != list(range(len(columns)))
    new, described = tuple.__new__, {}
    for key, subsets in lists.items():
        described[key] = tuple([
            new(kind, (picked(columns, terms) if is_renumbered else terms, picked(names, terms))
                + fit(terms))
            for terms in subsets])
    return described
