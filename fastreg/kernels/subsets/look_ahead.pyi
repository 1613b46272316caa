from fastreg.kernels.arrays import Flags, Floats

def gains(products: Floats, squares: Floats, floors: Floats, among: Flags) -> Floats: ...
def take_steps(
    residual: Floats,
    products: Floats,
    squares: Floats,
    floors: Floats,
    outside: Flags,
    vectors: Floats,
    rows: Floats,
    steps: list[tuple[int, float]],
    least_rss: float,
) -> int: ...
