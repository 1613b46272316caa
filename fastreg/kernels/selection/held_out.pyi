from fastreg.kernels.arrays import Floats

def mean_residual_squares(
    sums: Floats, shift: Floats, coefs: Floats, origins: Floats | None, intercepts: Floats | None
) -> Floats: ...
