from fastreg.kernels.arrays import Floats, Numbers

def normal_product(
    X: Numbers, origins: Floats, roots: Floats, targets: Floats, coef: Floats
) -> Floats: ...
