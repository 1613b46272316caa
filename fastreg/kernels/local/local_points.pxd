from libc.stdint cimport int64_t

# The rows of a table of points. FR_ROW_STEP weightless copies of the last point follow its columns.
cdef enum:
    MASSES
    WEIGHTS
    TARGETS
    COORDINATES


cdef class PointTable:
    cdef readonly Py_ssize_t n, n_rows, n_dims
    cdef readonly double level
    cdef Py_ssize_t ld
    cdef double row_mass
    cdef bint is_even  # whether the rows' masses are all equal
    cdef const int64_t[::1] sorting
    cdef readonly object row_weights
    cdef object by_row, by_place, table  # arrays that hold what follows
    cdef double* targets
    cdef double* masses_by_row
    cdef int64_t* places
    cdef double* mass_before
    cdef double* origin
    cdef double* units
    cdef double* cells

    cdef void merge_rows(self, const double[:, :] x) noexcept nogil
    cdef void weigh(self, const double* weights) noexcept nogil


cdef inline void split_at(double* keys, int64_t* labels, Py_ssize_t n,
                          Py_ssize_t rank) noexcept nogil:
    """Put the key of this rank in its place, with none greater before it and none less after.

    `labels` move with the keys, unless NULL. No branch depends on a single key.
    """
    cdef Py_ssize_t low = 0, high = n, i, cut, step = 0
    cdef double a, b, c, pivot, key
    cdef bint takes_ties = False
    while high - low > 1:
        if not takes_ties:
            # The middle sample wanders, so that no regular pattern gives poor pivots each time.
            step = step * 5 % 61 + 17
            a, b, c = keys[low], keys[low + (high - low) * step // 80], keys[high - 1]
            pivot = max(min(a, b), min(max(a, b), c))
        cut = low
        for i in range(low, high):
            key = keys[i]
            keys[i], keys[cut] = keys[cut], key
            if labels:
                labels[i], labels[cut] = labels[cut], labels[i]
            cut += (key < pivot) | (takes_ties & (key <= pivot))
        if takes_ties and (rank < cut or cut == low):
            return
        takes_ties = cut == low
        low, high = (low, cut) if rank < cut else (cut, high)
