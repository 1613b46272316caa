"""What an optimiser minimises: a compiled subclass of `Objective`, or Python callables."""

import numpy as np

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.ref cimport Py_REFCNT
from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy

cdef object empty = np.empty, ndarray = np.ndarray, FLOAT64 = np.dtype(np.float64)
cdef Py_ssize_t SMALLEST_REUSED = 1 << 14


cdef class Objective:
    """A smooth function of `size` parameters. It serves one optimiser at a time.

    Its methods run without the GIL unless `needs_gil` is set. One that spreads its rows over
    threads takes the GIL for that, in a `with gil` block.
    """

    def __init__(self, Py_ssize_t size):
        self.size = size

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
        return value

    def __call__(self, const double[::1] x):
        """Return the value and the gradient."""
        if x.shape[0] != self.size:
            raise ValueError(f"x must hold {self.size} numbers, not {x.shape[0]}")
        gradient = np.full(self.size, np.nan)
        cdef double[::1] out = gradient
        return self.both_at(&x[0], &out[0]), gradient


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


cdef int copy_out(object values, Py_ssize_t count, double* out, str name) except -1:
    cdef Py_buffer view
    if type(values) is not ndarray or values.dtype is not FLOAT64 or not values.flags.c_contiguous:
        values = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        if values.dtype.kind not in "fiub":
            raise TypeError(f"{name} must hold real numbers, but has dtype {values.dtype}")
        values = np.ascontiguousarray(values, FLOAT64)
    PyObject_GetBuffer(values, &view, PyBUF_C_CONTIGUOUS)
    cdef bint fits = view.len == count * <Py_ssize_t>sizeof(double)
    if fits:
        memcpy(out, view.buf, view.len)
    PyBuffer_Release(&view)
    if not fits:
        raise ValueError(f"{name} must hold {count:,} numbers, but has shape {values.shape}")
    return 0


cdef bint is_reusable(object array, Py_ssize_t size):
    return (Py_REFCNT(array) == 1 and array.shape == (size,) and array.dtype is FLOAT64
            and array.flags.writeable)


cdef class Callables(Objective):
    """`jac` is a callable, True if `fun` returns the gradient too, or None if there is none."""

    cdef object fun, jac, hess
    # Long vectors, if freed between calls, go back to the system and return as cold pages.
    cdef object point, answer
    cdef tuple args

    def __init__(self, Py_ssize_t size, fun, jac, hess, tuple args):
        self.size, self.fun, self.jac, self.hess, self.args = size, fun, jac, hess, args
        self.needs_gil, self.defers_gradient = True, jac is not True

    cdef object call(self, object function, const double* x):
        cdef Py_buffer view
        point, self.point = self.point, None
        # The function may keep the array, or change it.
        if self.size < SMALLEST_REUSED or point is None or not is_reusable(point, self.size):
            point = empty(self.size)
        PyObject_GetBuffer(point, &view, PyBUF_WRITABLE)
        memcpy(view.buf, x, view.len)
        PyBuffer_Release(&view)
        self.answer = function(point, *self.args) if self.args else function(point)
        self.point = point
        return self.answer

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
                copy_out(answer[1], self.size, gradient, "the gradient from fun")
            return value

    cdef int finish(self, const double* x, double value, double* gradient) except -1 nogil:
        with gil:
            return copy_out(self.call(self.jac, x), self.size, gradient, "the result of jac")

    cdef bint hessian(self, const double* x, double* out) except -1 nogil:
        if self.hess is None:
            return False
        with gil:
            copy_out(self.call(self.hess, x), self.size * self.size, out, "the result of hess")
        return True
