from fastreg.kernels.arrays import Floats, Integers, Numbers

def add_row_products(
    matrix: Numbers, rows: Integers, shift: Floats, vectors: Floats, out: Floats
) -> None: ...
