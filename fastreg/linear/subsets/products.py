"""`Design.transposed_times` for about a dozen vectors, with threads across the columns."""

import numpy as np

from fastreg.data.design import Design
from fastreg.data.threads import run_tasks
from fastreg.kernels.arrays import Floats
from fastreg.kernels.subsets.row_products import add_row_products

# A band's products stay in the cache.
BAND_COLUMNS = 2048
# With more rows, a copy of a band of columns does not.
MOST_ROWS_IN_BANDS = 4096


def transposed_times(design: Design, vectors: Floats) -> Floats:
    panel, p = design.source.features[0], design.n_features
    is_matrix = isinstance(panel, np.ndarray) and panel.ndim == 2 and panel.dtype.kind == "f"
    matrix = np.asarray(panel) if is_matrix else None
    out = np.zeros((len(vectors), p))
    if matrix is not None and matrix.strides[1] == matrix.itemsize and matrix.flags.aligned:
        rows, n_bands = np.flatnonzero(design.roots), 2 * -(-p // (2 * BAND_COLUMNS))
        weighted = (vectors * design.roots).take(rows, axis=1)

        def add_band(_: None, index: int) -> None:
            band = slice(index * p // n_bands, (index + 1) * p // n_bands)
            add_row_products(
                matrix[:, band], rows, design.origins[1:][band], weighted, out[:, band]
            )

        run_tasks(n_bands, lambda: None, add_band)
    elif not design.table.n_sparse and design.n_rows <= MOST_ROWS_IN_BANDS:
        design.map_bands(lambda: None, lambda _, band, x: np.matmul(vectors, x, out=out[:, band]))
    else:
        return design.transposed_times(vectors)
    return out
