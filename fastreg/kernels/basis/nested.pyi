from fastreg.kernels.arrays import Floats, Integers

def leading_fits(
    products: Floats,
    shift: Floats,
    held_out: Floats | None,
    features: Integers | None,
    counts: list[int],
) -> tuple[Floats, Floats] | None: ...
