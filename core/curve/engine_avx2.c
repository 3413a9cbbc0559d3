/* The AVX2 engine: a point in each of four lanes. */
#include "core/curve/ristretto8.h"

#ifdef __x86_64__
#include "core/curve/field4.h"

#include "core/curve/engine.inc"
#endif

const vfl_ristretto8 *vfl_ristretto8_avx2(void)
{
#ifdef __x86_64__
    static const vfl_ristretto8 engine = {multiply_hashes, multiply_points};

    if (__builtin_cpu_supports("avx2"))
        return &engine;
#endif
    return NULL;
}
