"""Dense decompositions that suit our threads, release the GIL, and let Ctrl-C through.

They are NumPy's, since SciPy's wrappers hold the GIL. Inputs must be finite, and are not changed.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastreg.data.blas_threads import SMALLEST_THREADED_FACTOR, blas_for
from fastreg.data.interrupts import interruptibly
from fastreg.kernels.arrays import Floats

Result = TypeVar("Result")


def dense_step(size: int, call: Callable[..., Result], *arguments: Any) -> Result:
    """`call(*arguments)`, which does BLAS work on square matrices of this size, without the GIL."""
    if size < SMALLEST_THREADED_FACTOR:
        return call(*arguments)
    with blas_for(size):
        return interruptibly(size, call, *arguments)


def cholesky_step(size: int, call: Callable[..., Result], *arguments: Any) -> Result:
    """The same for a Cholesky factor, which is worth threads only at twice the size."""
    return dense_step(size // 2, call, *arguments)


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """Rising eigenvalues, and their vectors as columns, from the lower triangle."""
    # Divide and conquer gains from threads at half the usual size.
    return dense_step(2 * len(matrix), np.linalg.eigh, matrix)


def svd(matrix: Floats, full: bool = False) -> tuple[Floats, Floats, Floats]:
    """Left vectors as columns, falling singular values, and right vectors as rows."""
    return dense_step(max(matrix.shape), np.linalg.svd, matrix, full)


def singular_values(matrix: Floats) -> Floats:
    """Falling."""
    return dense_step(max(matrix.shape), np.linalg.svdvals, matrix)


def cholesky(matrix: Floats) -> Floats:
    """The lower factor. Raises `np.linalg.LinAlgError` unless `matrix` is positive definite."""
    return cholesky_step(len(matrix), np.linalg.cholesky, matrix)


def product(left: Floats, right: Floats) -> Floats:
    """`left @ right`, for two matrices."""
    return dense_step(int((left.size * right.shape[1]) ** (1 / 3)), np.matmul, left, right)
