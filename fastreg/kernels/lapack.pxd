# The one gateway to LAPACK. Matrices are column-major, and each call returns LAPACK's `info`.
from scipy.linalg.cython_lapack cimport (
    dormtr, dpocon, dpotrf, dpotrs, dpstrf, dsterf, dsytrd, dtpqrt, dtrtri,
)

# SciPy 1.18 names its BLAS integer `blas_int`; in every published wheel that is a C int.
ctypedef int lapack_int


cdef inline int cholesky(char triangle, lapack_int n, double* a, lapack_int ld) noexcept nogil:
    cdef lapack_int info
    dpotrf(&triangle, &n, a, &ld, &info)
    return info


cdef inline int cholesky_solve(char triangle, lapack_int n, double* factor, lapack_int ld,
                               lapack_int n_columns, double* columns) noexcept nogil:
    cdef lapack_int info
    dpotrs(&triangle, &n, &n_columns, factor, &ld, columns, &n, &info)
    return info


cdef inline double reciprocal_condition(char triangle, lapack_int n, double* factor, lapack_int ld,
                                        double norm, double* work) noexcept nogil:
    """An estimate, from the Cholesky factor and the matrix's 1-norm. `work` holds 4 n values."""
    cdef lapack_int info
    cdef double estimate = 0
    dpocon(&triangle, &n, factor, &ld, &norm, &estimate, work, <lapack_int*>(work + 3 * n), &info)
    return estimate


cdef inline int pivoted_cholesky(char triangle, lapack_int n, double* a, lapack_int* pivots,
                                 lapack_int* rank, double tolerance, double* work) noexcept nogil:
    cdef lapack_int info
    dpstrf(&triangle, &n, a, &n, pivots, rank, &tolerance, work, &info)
    return info


cdef inline int invert_triangle(char triangle, lapack_int n, double* a,
                                lapack_int ld) noexcept nogil:
    cdef lapack_int info
    dtrtri(&triangle, b"N", &n, a, &ld, &info)
    return info


cdef inline int qr_update(lapack_int n_rows, lapack_int n, lapack_int panel, double* triangle,
                          double* rows, lapack_int ld, double* work) noexcept nogil:
    """Replace `triangle` by the R of [triangle; rows]. `work` holds 2 * panel * n values."""
    cdef lapack_int info, trapezoid = 0
    dtpqrt(&n_rows, &n, &trapezoid, &panel, triangle, &n, rows, &ld, work, &panel,
           work + panel * n, &info)
    return info


cdef inline int tridiagonalise(lapack_int n, double* a, double* diagonal, double* beside,
                               double* tau, double* work, lapack_int n_work) noexcept nogil:
    """Reduce the lower triangle of `a`, and leave the reflectors in it."""
    cdef lapack_int info
    dsytrd(b"L", &n, a, &n, diagonal, beside, tau, work, &n_work, &info)
    return info


cdef inline int tridiagonal_eigenvalues(lapack_int n, double* diagonal,
                                        double* beside) noexcept nogil:
    """Leave them, rising, in `diagonal`."""
    cdef lapack_int info
    dsterf(&n, diagonal, beside, &info)
    return info


cdef inline int apply_reflectors(char transpose, lapack_int n, double* a, double* tau,
                                 lapack_int n_columns, double* columns, double* work,
                                 lapack_int n_work) noexcept nogil:
    """Multiply `columns` by the Q of `tridiagonalise`, or by its transpose."""
    cdef lapack_int info
    dormtr(b"L", b"L", &transpose, &n, &n_columns, a, &n, tau, columns, &n, work, &n_work, &info)
    return info
