"""What an optimiser minimises: a compiled subclass of `Objective`, or Python callables."""

import numpy as np

from cpython.ref cimport Py_REFCNT
from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy

cdef object empty = np.empty, ndarray = np.ndarray, FLOAT64 = np.dtype(np.float64)
cdef Py_ssize_t SMALLEST_REUSED = 1 << 14


cdef class Objective:
    """A smooth function of `size` parameters. It serves one optimiser at a time.

    Its methods run without the GIL unless `needs_gil` is set.
    """

    def __init__(self, Py_ssize_t size):
        self.size = size

    def confine(self, low, high):
        """From now on, optimisers must start within these bounds, and evaluate only there."""
        self.limits = np.array([low, high], FLOAT64)
        if self.limits.shape != (2, self.size):
            raise ValueError("the bounds do not match the objective")
        self.low = first_cell(self.limits)
        self.high = self.low + self.size

    cdef double evaluate(self, const double* x, double* gradient) except? -1 nogil:
        """Return the value, which need not be finite, and fill the gradient."""
        with gil:
            raise NotImplementedError

    cdef int finish(self, const double* x, double value, double* gradient) except -1 nogil:
        """With `defers_gradient`: fill the gradient at the point last evaluated."""
        return 0

    cdef bint hessian(self, const double* x, double* out) except -1 nogil:
        """Fill both triangles, or return False to have them found by differences."""
        return False

    cdef bint sharpen(self) noexcept nogil:
        """Turn from rough gradients to accurate ones; return whether there was such a turn."""
        return False

    cdef double* next_argument(self) except? NULL nogil:
        """Where the caller must also write the next x to evaluate, to spare a copy; or NULL."""
        return NULL

    cdef double value_at(self, const double* x, double* gradient) except? -1 nogil:
        """Infinity stands for every value that is not finite."""
        self.n_values += 1
        self.n_gradients += not self.defers_gradient
        cdef double value = self.evaluate(x, gradient)
        return value if isfinite(value) else INFINITY

    cdef int gradient_at(self, const double* x, double value, double* gradient) except -1 nogil:
        if self.defers_gradient:
            self.n_gradients += 1
            self.finish(x, value, gradient)
        return 0

    cdef double both_at(self, const double* x, double* gradient) except? -1 nogil:
        cdef double value = self.value_at(x, gradient)
        if value < INFINITY:
            self.gradient_at(x, value, gradient)
            if self.lent:
                memcpy(gradient, self.lent, self.size * sizeof(double))
        return value

    def __call__(self, const double[::1] x):
        """Return the value and the gradient."""
        if x.shape[0] != self.size:
            raise ValueError(f"x must hold {self.size} numbers, not {x.shape[0]}")
        gradient = np.full(self.size, np.nan)
        cdef double[::1] out = gradient
        return self.both_at(&x[0], &out[0]), gradient


cdef object aligned_zeros(Py_ssize_t n_rows, Py_ssize_t width):
    """A matrix that starts on a cache line."""
    memory = np.zeros(n_rows * width + 7)
    cdef Py_ssize_t first = (-<size_t>first_cell(memory) & 63) // 8
    return memory[first : first + n_rows * width].reshape(n_rows, width)


cdef double as_value(object value) except? -1:
    if isinstance(value, float):
        return value
    if isinstance(value, tuple):
        raise TypeError("fun returned a tuple; pass jac=True if that is (value, gradient)")
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "fiub":
        found = repr(value) if array.size == 1 else f"an array of shape {array.shape}"
        raise TypeError(f"fun must return one real number, not {found}")
    return array.item()


cdef object as_floats(object values, Py_ssize_t count, str name):
    if type(values) is not ndarray or values.dtype is not FLOAT64 or not values.flags.c_contiguous:
        values = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        if values.dtype.kind not in "fiub":
            raise TypeError(f"{name} must hold real numbers, but has dtype {values.dtype}")
        values = np.ascontiguousarray(values, FLOAT64)
    if values.size != count:
        raise ValueError(f"{name} must hold {count:,} numbers, but has shape {values.shape}")
    return values


cdef bint is_reusable(object array, Py_ssize_t size):
    return (Py_REFCNT(array) == 1 and array.shape == (size,) and array.dtype is FLOAT64
            and array.flags.writeable)


cdef class Callables(Objective):
    """`jac` is a callable, True if `fun` returns the gradient too, or None if there is none."""

    cdef object fun, jac, hess
    # Long vectors, if freed between calls, go back to the system and return as cold pages.
    cdef object point, answer
    cdef bint is_filled  # `point` already holds the next x
    cdef tuple args

    def __init__(self, Py_ssize_t size, fun, jac, hess, tuple args):
        self.size, self.fun, self.jac, self.hess, self.args = size, fun, jac, hess, args
        self.needs_gil, self.defers_gradient = True, jac is not True

    cdef double* fresh_point(self) except NULL:
        """The function may have kept the last one, or changed it."""
        point, self.point = self.point, None
        if self.size < SMALLEST_REUSED or point is None or not is_reusable(point, self.size):
            point = empty(self.size)
        self.point = point
        return first_cell(point)

    cdef double* next_argument(self) except? NULL nogil:
        if self.size < SMALLEST_REUSED:
            return NULL
        self.is_filled = True
        with gil:
            return self.fresh_point()

    cdef object call(self, object function, const double* x):
        if not self.is_filled:
            memcpy(self.fresh_point(), x, self.size * sizeof(double))
        self.is_filled = False
        return function(self.point, *self.args) if self.args else function(self.point)

    cdef int lend(self, object gradient, str name) except -1:
        self.answer = as_floats(gradient, self.size, name)
        self.lent = first_cell(self.answer)
        return 0

    cdef double evaluate(self, const double* x, double* gradient) except? -1 nogil:
        cdef double value
        with gil:
            answer = self.call(self.fun, x)
            if self.defers_gradient:
                return as_value(answer)
            if not isinstance(answer, (tuple, list)) or len(answer) != 2:
                raise TypeError("with jac=True, fun must return (value, gradient)")
            value = as_value(answer[0])
            if isfinite(value):
                self.lend(answer[1], "the gradient from fun")
            return value

    cdef int finish(self, const double* x, double value, double* gradient) except -1 nogil:
        with gil:
            return self.lend(self.call(self.jac, x), "the result of jac")

    cdef bint hessian(self, const double* x, double* out) except -1 nogil:
        if self.hess is None:
            return False
        with gil:
            matrix = as_floats(self.call(self.hess, x), self.size * self.size, "the result of hess")
            memcpy(out, first_cell(matrix), self.size * self.size * sizeof(double))
        return True
