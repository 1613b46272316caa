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
