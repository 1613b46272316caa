# optimize.h documents each member.
cdef extern from "optimize.h" nogil:
    ctypedef struct fr_step:
        double ss, sy, yy, xx

    ctypedef struct fr_optimize_loops:
        bint move(Py_ssize_t, const double*, const double*, const double*, double, double*) nogil
        double scale(Py_ssize_t, const double*, const double*, double*) nogil
        fr_step difference(Py_ssize_t, const double*, const double*, const double*, const double*,
                           const double*, double*, double*) nogil
        void dots(Py_ssize_t, const double*, Py_ssize_t, Py_ssize_t, const double*, const double*,
                  double*) nogil
        double mix(Py_ssize_t, const double*, Py_ssize_t, Py_ssize_t, const double*, double,
                   const double*, double*) nogil

    const fr_optimize_loops* fr_optimize_loops_for(int lanes)
