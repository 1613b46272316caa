# The path is relative to kernels/simd, which every module has on its include path.
cdef extern from "../losses/simd/losses.h" nogil:
    ctypedef enum fr_loss_kind:
        FR_SQUARED, FR_ABSOLUTE, FR_QUANTILE, FR_HUBER, FR_LOGISTIC, FR_POISSON, FR_GAMMA

    ctypedef struct fr_loss:
        fr_loss_kind kind
        double parameter


# The compiled form of a `fastreg.iterative.losses.Loss`.
cdef fr_loss compiled(object loss) except *

# Returns the weighted sum of n losses, and stores each row's weighted value, derivative and
# curvature. `weights` and any output may be NULL, and an output may overwrite an input.
# A row of weight zero gives zeros, whatever it holds.
cdef double evaluate(fr_loss loss, Py_ssize_t n, const double* predictions, const double* targets,
                     const double* weights, double* values, double* derivatives,
                     double* curvatures) noexcept nogil
