"""Threads for a quick succession of short compiled jobs.

Waking a thread takes as long as such a job, so helpers linger for the next one.
"""

from _thread import start_new_thread  # `Thread.start` would wait for it

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport monotonic


cdef extern from * nogil:
    """
    #ifdef _WIN32
    __declspec(dllimport) int __stdcall SwitchToThread(void);
    #define sched_yield SwitchToThread
    #else
    #include <sched.h>
    #endif
    #define fr_read(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
    #define fr_write(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
    #define fr_add(at, value) __atomic_fetch_add(at, value, __ATOMIC_RELEASE)
    #define fr_replace(at, old, value) __sync_bool_compare_and_swap(at, old, value)
    """
    int sched_yield()
    int64_t fr_read(int64_t* at)
    void fr_write(int64_t* at, int64_t value)
    void fr_add(int64_t* at, int64_t value)
    bint fr_replace(int64_t* at, int64_t old, int64_t value)


cdef double SECONDS_TO_LINGER = 3e-4, SECONDS_A_SIGNAL_CHECK = 0.05
cdef int64_t HALF = 1LL << 32


cdef class Crew:
    """Serves one caller at a time. That works too, so it finishes even if no helper ever comes."""

    def __init__(self, Py_ssize_t n_threads):
        self.n_threads = max(n_threads, 1)
        self.is_serving = np.zeros(self.n_threads, np.int64)

    cdef int run(self, Task task, void* job, Py_ssize_t count) except -1 nogil:
        """Call `task(job, index, lane)` for each index below count."""
        cdef Py_ssize_t lane, index, n_own = 0
        cdef double checked = monotonic()
        for lane in range(1, min(self.n_threads, count)):
            if not fr_read(&self.is_serving[lane]):
                fr_write(&self.is_serving[lane], True)
                with gil:
                    start_new_thread(self._serve, (lane,))
        self.task, self.job, self.n_helped = task, job, 0
        fr_write(&self.unclaimed, count * HALF)
        try:
            while (index := self.claim(False)) >= 0:
                task(job, index, 0)
                n_own += 1
                if monotonic() > checked + SECONDS_A_SIGNAL_CHECK:
                    with gil:
                        PyErr_CheckSignals()
                    checked = monotonic()
        finally:
            while self.claim(False) >= 0:
                n_own += 1
            while n_own + fr_read(&self.n_helped) < count:
                sched_yield()
        return 0

    cdef Py_ssize_t claim(self, bint last) noexcept nogil:
        """A task, or -1. Helpers take the last, so that threads meet again what they cached."""
        cdef int64_t both
        while True:
            both = fr_read(&self.unclaimed)
            if both % HALF >= both // HALF:
                return -1
            if fr_replace(&self.unclaimed, both, both - HALF if last else both + 1):
                return both // HALF - 1 if last else both % HALF

    def _serve(self, Py_ssize_t lane):
        cdef Py_ssize_t index
        cdef double worked = monotonic()
        with nogil:
            while monotonic() < worked + SECONDS_TO_LINGER:
                index = self.claim(True)
                if index < 0:
                    sched_yield()
                    continue
                self.task(self.job, index, lane)
                fr_add(&self.n_helped, 1)
                worked = monotonic()
            fr_write(&self.is_serving[lane], False)
