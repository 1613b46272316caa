cdef extern from "double_double.h" nogil:
    ctypedef struct dd:
        double high, low

    dd dd_of(double high, double low)
    dd dd_negative(dd a)
    dd dd_exact_sum(double a, double b)
    dd dd_exact_product(double a, double b)
    dd dd_add(dd a, dd b)
    dd dd_multiply(dd a, dd b)
    dd dd_divide(dd a, dd b)
    dd dd_sqrt(dd a)
    void dd_accumulate(double* high, double* low, dd value)


# A row-major matrix of double-doubles: a view of an array of shape (2, n_rows, n_columns).
cdef struct Pairs:
    double* high
    double* low
    Py_ssize_t n_rows, n_columns


cdef inline Pairs pairs_at(double* memory, Py_ssize_t n_rows, Py_ssize_t n_columns) noexcept nogil:
    return Pairs(memory, memory + n_rows * n_columns, n_rows, n_columns)


cdef inline Pairs pairs_of(const double[:, :, ::1] array) noexcept nogil:
    return pairs_at(<double*>&array[0, 0, 0], array.shape[1], array.shape[2])


cdef inline dd pair(Pairs matrix, Py_ssize_t j, Py_ssize_t i) noexcept nogil:
    return dd_of(matrix.high[j * matrix.n_columns + i], matrix.low[j * matrix.n_columns + i])


cdef inline void set_pair(Pairs matrix, Py_ssize_t j, Py_ssize_t i, dd value) noexcept nogil:
    matrix.high[j * matrix.n_columns + i] = value.high
    matrix.low[j * matrix.n_columns + i] = value.low
