from fastreg.kernels.arrays import Floats

PADDING: int

def total_by_nearest(columns: Floats, centres: Floats, start: int, stop: int) -> Floats: ...
