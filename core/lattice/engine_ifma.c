/* The AVX-512 IFMA engine: ifma.inc on the processor's own instructions. */
#include "core/lattice/engine.h"

#ifdef __x86_64__
#include <immintrin.h>

#define ENGINE_NAME "lattice-ifma"
#define KERNEL static __attribute__((target("avx512f,avx512dq,avx512ifma")))
#define INLINE static inline __attribute__((target("avx512f,avx512dq,avx512ifma"), always_inline))

typedef uint64_t lanes __attribute__((vector_size(64), may_alias));

INLINE lanes add_low(lanes sum, lanes a, lanes b)
{
    return (lanes)_mm512_madd52lo_epu64((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE lanes add_high(lanes sum, lanes a, lanes b)
{
    return (lanes)_mm512_madd52hi_epu64((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE lanes pick(lanes a, lanes b, lanes places)
{
    return (lanes)_mm512_permutex2var_epi64((__m512i)a, (__m512i)places, (__m512i)b);
}

#include "core/lattice/ifma.inc"
#endif

const vfl_lattice_engine *vfl_lattice_ifma(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512ifma"))
        return &engine;
#endif
    return NULL;
}
