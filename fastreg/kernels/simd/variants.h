/* A table of loops is a struct of function pointers, compiled once per instruction set. */
#ifndef FR_VARIANTS_H
#define FR_VARIANTS_H

/* For the table's header: declares `type##_for(lanes)`, the table for vectors of that width. */
#if defined(__x86_64__)
#define FR_DECLARE_LOOPS(type) \
    extern const type type##_2, type##_4, type##_8; \
    static inline const type *type##_for(int lanes) \
    { \
        return lanes == 8 ? &type##_8 : lanes == 4 ? &type##_4 : &type##_2; \
    }
#else
#define FR_DECLARE_LOOPS(type) \
    extern const type type##_2; \
    static inline const type *type##_for(int lanes) { return (void)lanes, &type##_2; }
#endif

/* For its loops.c: `FR_DEFINE_LOOPS(type) = {...};` */
#define FR_DEFINE_LOOPS(type) const type FR_NAME_FOR_LANES(type, FR_LANES)
#define FR_NAME_FOR_LANES(type, lanes) FR_JOIN_NAME(type, lanes)
#define FR_JOIN_NAME(type, lanes) type##_##lanes

/* The doubles in the widest vector that this processor has loops for. */
static inline int fr_widest_lanes(void)
{
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")
        && __builtin_cpu_supports("avx512vl"))
        return 8;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 4;
#endif
    return 2;
}

#endif
