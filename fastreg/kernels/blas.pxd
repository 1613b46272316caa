# The one gateway to the BLAS. Matrices are column-major, and vectors are contiguous.
from scipy.linalg.cython_blas cimport dgemm, dgemv, dtrsv

from fastreg.kernels.lapack cimport lapack_int


cdef inline void gemm(char op_a, char op_b, lapack_int m, lapack_int n, lapack_int k, double alpha,
                      const double* a, lapack_int ld_a, const double* b, lapack_int ld_b,
                      double beta, double* c, lapack_int ld_c) noexcept nogil:
    dgemm(&op_a, &op_b, &m, &n, &k, &alpha, <double*>a, &ld_a, <double*>b, &ld_b, &beta, c, &ld_c)


cdef inline void gemv(char op, lapack_int m, lapack_int n, double alpha, const double* a,
                      lapack_int ld, const double* x, double beta, double* y) noexcept nogil:
    cdef lapack_int one = 1
    dgemv(&op, &m, &n, &alpha, <double*>a, &ld, <double*>x, &one, &beta, y, &one)


cdef inline void trsv(char triangle, char op, lapack_int n, const double* a, lapack_int ld,
                      double* x) noexcept nogil:
    cdef lapack_int one = 1
    dtrsv(&triangle, &op, b"N", &n, <double*>a, &ld, x, &one)
