/* The IFMA engine: a point in each lane. */
#include "core/curve/ristretto8.h"

#ifdef __x86_64__

#include "core/curve/field8.h"

#include "core/curve/formulas.inc"

IFMA static void multiply_hashes(vfl_curve_point *out, const vfl_scalar *scalar,
                                 const uint8_t *hashes)
{
    const point p =
        hash_to_point(from_bytes(hashes, VFL_POINT_HASH_BYTES),
                      from_bytes(hashes + VFL_POINT_HASH_BYTES / 2, VFL_POINT_HASH_BYTES));

    to_bytes((uint8_t *)out, multiply_and_encode(scalar, p));
}

IFMA static bool multiply_points(vfl_curve_point *points, const vfl_scalar *scalar)
{
    point p;
    const lanes valid = decode(&p, from_bytes((const uint8_t *)points, sizeof *points));

    for (int i = 0; i < VFL_POINTS_AT_ONCE; i++)
        if (valid[i] == 0 || points[i].bytes[31] >= 128)
            return false;
    to_bytes((uint8_t *)points, multiply_and_encode(scalar, p));
    return true;
}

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
