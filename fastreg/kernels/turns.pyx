"""Lets small fits from several threads run one after another.

A small fit lets go of the GIL many times, here and in NumPy, for a few microseconds each. If
another thread wants it, every one of those becomes a switch of threads that costs more than the
work. So a thread that finds a small fit under way naps until it is over. This is only a courtesy:
nothing relies on it, and no thread waits for long.
"""

from functools import wraps

from cpython.pythread cimport (
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_get_thread_ident,
    PyThread_type_lock,
)


cdef extern from "pythread.h":
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int) nogil

cdef enum:
    # In microseconds.
    SHORTEST_NAP = 50
    LONGEST_NAP = 3_000
    PATIENCE = 50_000

# The thread whose turn it is, or zero. It is written only with the GIL.
cdef volatile size_t holder = 0
cdef volatile size_t n_turns = 0
# Never released, so that waiting for it is a portable sleep.
cdef PyThread_type_lock pillow = PyThread_allocate_lock()
PyThread_acquire_lock(pillow, 0)


def takes_turns(double most_values, double most_rows=1e300):
    """Decorates a function whose first argument is X.

    Beyond `most_values` or `most_rows` in X, it works enough without the GIL for threads to gain.
    """

    def decorate(fit):
        @wraps(fit)
        def in_turn(*arguments, **options):
            global holder, n_turns
            cdef size_t me = <size_t>PyThread_get_thread_ident()
            if holder == me or not (arguments and is_small(arguments[0], most_values, most_rows)):
                return fit(*arguments, **options)
            wait()
            holder, n_turns = me, n_turns + 1
            try:
                return fit(*arguments, **options)
            finally:
                if holder == me:
                    holder = 0

        return in_turn

    return decorate


cdef bint is_small(X, double most_values, double most_rows) except -1:
    shape = getattr(X, "shape", None)
    if type(shape) is not tuple:
        return False
    cdef double count = 1
    for length in <tuple>shape:
        if type(length) is not int:
            return False
        count *= <double>length
    return count <= most_values and not (shape and shape[0] > most_rows)


cdef void wait() noexcept:
    cdef long nap = SHORTEST_NAP, waited = 0
    while holder and waited < PATIENCE:
        with nogil:
            while (holder or not stays_free()) and waited < PATIENCE:
                PyThread_acquire_lock_timed(pillow, nap, 0)
                waited += nap
                nap = min(2 * nap, LONGEST_NAP)


cdef bint stays_free() noexcept nogil:
    """The gap between two fits of one loop is not worth asking for the GIL."""
    cdef size_t before = n_turns
    PyThread_acquire_lock_timed(pillow, SHORTEST_NAP, 0)
    return n_turns == before
