"""Chooses the instruction set, once, at import."""

import os

cdef dict supported = {
    name: width
    for name, width in (("avx512", 8), ("avx2", 4), ("baseline", 2))
    if width <= fr_widest_lanes()
}

SUPPORTED_VARIANTS = tuple(supported)
VARIANT = os.environ.get("FASTREG_SIMD") or SUPPORTED_VARIANTS[0]
if VARIANT not in supported:
    raise ImportError(
        f"FASTREG_SIMD is {VARIANT!r}, but this processor supports only {', '.join(supported)}"
    )
lanes = supported[VARIANT]
simd = fr_kernels_for(lanes)
