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
    # Beyond this many values in X, enough work is done without the GIL for threads to gain.
    MOST_VALUES = 30_000
    # In microseconds.
    FIRST_NAP = 50
    LONGEST_NAP = 2_000
    PATIENCE = 30_000

# The thread whose turn it is, or zero. It is written only with the GIL.
cdef volatile size_t holder = 0
# Never released, so that waiting for it is a portable sleep.
cdef PyThread_type_lock pillow = PyThread_allocate_lock()
PyThread_acquire_lock(pillow, 0)


def takes_turns(fit):
    """Decorates a function whose first argument is X."""

    @wraps(fit)
    def in_turn(*arguments, **options):
        global holder
        cdef size_t me = <size_t>PyThread_get_thread_ident()
        if holder == me or not arguments or not is_small(arguments[0]):
            return fit(*arguments, **options)
        wait()
        holder = me
        try:
            return fit(*arguments, **options)
        finally:
            end_turn()

    return in_turn


cpdef void end_turn() noexcept:
    """Let the others go on, if it is this thread's turn."""
    global holder
    if holder == <size_t>PyThread_get_thread_ident():
        holder = 0


cdef bint is_small(X) except -1:
    shape = getattr(X, "shape", None)
    if type(shape) is not tuple:
        return False
    cdef double count = 1
    for length in <tuple>shape:
        if type(length) is not int:
            return False
        count *= <double>length
    return count <= MOST_VALUES


cdef void wait() noexcept:
    cdef long nap = FIRST_NAP, waited = 0
    while holder and waited < PATIENCE:
        with nogil:
            while holder and waited < PATIENCE:
                PyThread_acquire_lock_timed(pillow, nap, 0)
                waited += nap
                nap = min(2 * nap, LONGEST_NAP)
