"""Lets small fits from several threads run one after another, where that is faster.

A small fit lets go of the GIL many times, here and in NumPy, for a few microseconds each. If
another thread wants it, every one of those becomes a switch of threads that may cost more than the
work. So a thread that finds a small fit under way naps until it is over. This is only a courtesy:
nothing relies on it, and no thread waits for long.
"""

from functools import wraps

from cpython.pythread cimport (
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_get_thread_ident,
    PyThread_tss_create,
    PyThread_tss_get,
    PyThread_tss_set,
    PyThread_type_lock,
)
from cpython.time cimport perf_counter
from libc.math cimport INFINITY, log2


cdef extern from "pythread.h":
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int) nogil

cdef enum:
    # A fit of 2 ** this many values works long enough without the GIL for threads to gain.
    N_SIZES = 20
    # In microseconds.
    SHORTEST_NAP = 50
    NAP_A_THREAD = 250
    PATIENCE = 50_000
    FEWEST_FITS = 4

# The pace is measured over spells of at least this many seconds.
cdef double SPELL = 2e-3
# How much faster side by side has to be, since a tie is safer by turns.
cdef double MARGIN = 1.1
# The time between trials, as a multiple of the time that one takes.
cdef double SHORTEST_REST = 4, LONGEST_REST = 128

# The thread whose turn it is, or zero. These are written only with the GIL.
cdef volatile size_t holder = 0
cdef volatile size_t n_turns = 0
cdef long n_fitting = 0
cdef Py_tss_t is_fitting
if PyThread_tss_create(&is_fitting):
    raise MemoryError
# Never released, so that waiting for it is a portable sleep.
cdef PyThread_type_lock pillow = PyThread_allocate_lock()
PyThread_acquire_lock(pillow, 0)


cdef class Referee:
    """Finds whether fits of one kind and size end faster by turns or side by side.

    No rule of size can tell, since the cost of a switch changes with the cores that the threads are
    on. So it keeps to the faster way, and tries the other now and then.
    """

    cdef readonly bint by_turns
    cdef bint prefers_turns, is_settling
    cdef long count
    cdef double last_end, spell, trial, rest, until_trial
    cdef double[2] paces  # seconds a fit, side by side and by turns

    def __cinit__(self):
        self.by_turns = self.prefers_turns = True
        self.paces[0], self.rest = INFINITY, SHORTEST_REST

    cpdef void record(self, double now, long n_others) noexcept:
        """A fit has ended. Only time in which other threads are at fits as well counts."""
        cdef double last_end = self.last_end
        self.last_end = now if n_others else 0
        if not last_end:
            return
        self.spell += now - last_end
        self.count += 1
        # Fits side by side end in bursts. Those under way at a change still belong to the old way.
        cdef long needed = n_others + 1 if self.is_settling else (
            FEWEST_FITS if self.by_turns else 2 * (n_others + 1))
        if self.spell < SPELL or self.count < needed:
            return
        if self.by_turns != self.prefers_turns:
            self.trial += self.spell
        if self.is_settling:
            self.is_settling, self.paces[self.by_turns] = False, 0
        else:
            self.judge(self.spell / self.count)
        self.spell = self.count = 0

    cdef void judge(self, double pace) noexcept:
        cdef double before = self.paces[self.by_turns]
        self.paces[self.by_turns] = (before + pace) / 2 if before else pace
        cdef bint turns_win = MARGIN * self.paces[0] >= self.paces[1]
        self.until_trial -= self.spell
        if self.by_turns != self.prefers_turns:
            self.rest = SHORTEST_REST if turns_win == self.by_turns else min(4 * self.rest,
                                                                             LONGEST_REST)
            self.until_trial, self.trial, self.prefers_turns = self.rest * self.trial, 0, turns_win
            self.is_settling, self.by_turns = turns_win != self.by_turns, turns_win
        elif self.until_trial <= 0 or turns_win and not self.by_turns:
            self.is_settling, self.by_turns = True, not self.by_turns


def takes_turns(fit):
    """Decorates a function or method whose first or second argument is X."""
    cdef list referees = [None] * N_SIZES

    @wraps(fit)
    def in_turn(*arguments, **options):
        global holder, n_turns, n_fitting
        cdef int size = N_SIZES if PyThread_tss_get(&is_fitting) else size_of(arguments)
        if size >= N_SIZES:
            return fit(*arguments, **options)
        if referees[size] is None:
            referees[size] = Referee()
        cdef Referee referee = referees[size]
        cdef size_t me = <size_t>PyThread_get_thread_ident()
        n_fitting += 1
        PyThread_tss_set(&is_fitting, &n_fitting)
        wait(referee)
        if referee.by_turns:
            holder, n_turns = me, n_turns + 1
        try:
            return fit(*arguments, **options)
        finally:
            n_fitting -= 1
            PyThread_tss_set(&is_fitting, NULL)
            if holder == me:
                holder = 0
            if n_fitting or referee.last_end:
                referee.record(perf_counter(), n_fitting)

    return in_turn


cdef int size_of(tuple arguments) except -1:
    """The base-2 logarithm of the number of values in X, or `N_SIZES` if that is not known."""
    cdef Py_ssize_t at
    cdef double count = 1
    for at in range(min(2, len(arguments))):
        shape = getattr(arguments[at], "shape", None)
        if type(shape) is tuple:
            for length in <tuple>shape:
                count *= <double>length if type(length) is int else INFINITY
            return <int>log2(count + 1) if count < 1 << N_SIZES else N_SIZES
    return N_SIZES


cdef void wait(Referee referee) noexcept:
    cdef long nap = SHORTEST_NAP, waited = 0
    while referee.by_turns and holder and waited < PATIENCE:
        with nogil:
            while referee.by_turns and (holder or not stays_free()) and waited < PATIENCE:
                PyThread_acquire_lock_timed(pillow, nap, 0)
                waited += nap
                nap = min(2 * nap, NAP_A_THREAD * n_fitting)


cdef bint stays_free() noexcept nogil:
    """The gap between two fits of one loop is not worth asking for the GIL."""
    cdef size_t before = n_turns
    PyThread_acquire_lock_timed(pillow, SHORTEST_NAP, 0)
    return n_turns == before
