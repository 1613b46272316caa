#include "kernels.h"

extern const fr_kernels fr_kernels_baseline;
#if defined(__x86_64__)
extern const fr_kernels fr_kernels_avx2, fr_kernels_avx512;
#endif

const fr_kernels *fr_supported_kernels(int index)
{
    const fr_kernels *supported[3];
    int count = 0;
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")
        && __builtin_cpu_supports("avx512vl"))
        supported[count++] = &fr_kernels_avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        supported[count++] = &fr_kernels_avx2;
#endif
    supported[count++] = &fr_kernels_baseline;
    return index < count ? supported[index] : NULL;
}
