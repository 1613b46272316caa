from fastreg.kernels.arrays import Floats, Numbers
from fastreg.kernels.table import Table

def dense_product(
    X: Numbers,
    origins: Floats,
    roots: Floats,
    targets: Floats,
    factor: float,
    replace: bool,
    coef: Floats,
) -> Floats: ...
def packed_product(
    table: Table,
    start: int,
    origins: Floats,
    roots: Floats,
    targets: Floats,
    factor: float,
    replace: bool,
    coef: Floats,
) -> Floats: ...
def sparse_product(
    columns: Numbers,
    values: Floats,
    starts: Numbers,
    origins: Floats,
    roots: Floats,
    targets: Floats,
    factor: float,
    replace: bool,
    coef: Floats,
) -> Floats: ...
