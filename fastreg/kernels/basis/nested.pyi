from collections.abc import Sequence

from fastreg.kernels.arrays import Floats

def leading_fits(cross: Floats, whitener: Floats, counts: Sequence[int]) -> Floats | None: ...
