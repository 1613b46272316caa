from fastreg.kernels.arrays import Floats

def orthonormal_basis(
    whitener: Floats, origins: Floats, weight: float, has_intercept: bool
) -> Floats: ...
def lay_out(
    whitener: Floats,
    origins: Floats,
    weight: float,
    has_intercept: bool,
    coefs: Floats,
    null: Floats | None,
    unshifted: Floats | None,
) -> tuple[Floats, Floats]: ...
def robust_errors(
    loadings: Floats, meat: Floats, products: Floats, squares: Floats, df: float
) -> Floats: ...
