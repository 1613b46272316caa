from fastreg.kernels.arrays import Floats, Integers

def leave_out_rows(
    block: Floats,
    weight_share: float,
    smallest_slack: float,
    projected: Floats,
    mixing: Floats,
    basis: Floats | None,
    totals: Floats,
    residuals: Floats | None = None,
) -> Integers: ...
