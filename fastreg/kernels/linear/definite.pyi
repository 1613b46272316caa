from fastreg.kernels.arrays import Floats

FEW_RIGHTS: int

def solve_definite(
    matrix: Floats, diagonal: Floats, lift: Floats | None, rights: Floats, largest_condition: float
) -> Floats | None: ...
