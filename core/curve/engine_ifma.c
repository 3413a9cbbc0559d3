/* The AVX-512 IFMA engine: a point in each of eight lanes. */
#include "core/curve/ristretto8.h"

#ifdef __x86_64__
#include "core/curve/field8.h"

#include "core/curve/engine.inc"
#endif

const vfl_ristretto8 *vfl_ristretto8_ifma(void)
{
#ifdef __x86_64__
    static const vfl_ristretto8 engine = {multiply_hashes, multiply_points};

    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512ifma"))
        return &engine;
#endif
    return NULL;
}
