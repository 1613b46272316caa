# All but the last are `Status` in optimize/result.py.
cdef enum:
    CONVERGED, AT_ROUNDING, STALLED, UNBOUNDED, DIVERGED, ITERATION_LIMIT, CALLBACK, RUNNING
