"""Chooses the instruction set, once, at import."""

import os

cdef dict supported = {}
while fr_supported_kernels(len(supported)) != NULL:
    name = fr_supported_kernels(len(supported)).name.decode()
    supported[name] = len(supported)

SUPPORTED_VARIANTS = tuple(supported)
VARIANT = os.environ.get("FASTREG_SIMD") or SUPPORTED_VARIANTS[0]
if VARIANT not in supported:
    raise ImportError(
        f"FASTREG_SIMD is {VARIANT!r}, but this processor supports only {', '.join(supported)}"
    )
simd = fr_supported_kernels(supported[VARIANT])
