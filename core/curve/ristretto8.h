/* ristretto255 (RFC 9496) times one secret scalar, on eight points at a time. */
#ifndef VFL_CURVE_RISTRETTO8_H
#define VFL_CURVE_RISTRETTO8_H

#include "core/curve/blind.h"

#define VFL_POINTS_AT_ONCE 8
#define VFL_POINT_HASH_BYTES 64

/* Every engine gives the same bytes, in a time that does not depend on the scalar. */
typedef struct {
    /* Map eight hashes, laid end to end, to points, and multiply those. */
    void (*multiply_hashes)(vfl_curve_point *out, const vfl_scalar *scalar, const uint8_t *hashes);
    /* False if one is not the canonical encoding of a point, or is the identity. */
    bool (*multiply_points)(vfl_curve_point *points, const vfl_scalar *scalar);
} vfl_ristretto8;

/* libsodium, a point at a time. */
extern const vfl_ristretto8 vfl_ristretto8_portable;

/* Each is NULL if the processor lacks its instructions. */
const vfl_ristretto8 *vfl_ristretto8_avx2(void);
const vfl_ristretto8 *vfl_ristretto8_ifma(void);

#endif
