/* Ids as points of ristretto255, multiplied by a secret scalar. Both functions use every thread,
 * and their timing does not depend on the scalar. */
#ifndef VFL_CURVE_BLIND_H
#define VFL_CURVE_BLIND_H

#include "core/table/table.h"

typedef struct {
    uint8_t bytes[32];
} vfl_curve_point;

/* Below the group's order, and not 0. The holder wipes it. */
typedef struct {
    uint8_t bytes[32];
} vfl_scalar;

/* out[i] is the scalar times the point that the id of rows.index[i] hashes to. */
void vfl_blind_ids(vfl_curve_point *out, const vfl_scalar *scalar, vfl_ids ids, vfl_rows rows);

/* Multiply a peer's points in place. False if one is not a point, or is the identity. */
VFL_MUST_USE bool vfl_blind_points(vfl_curve_point *points, size_t count, const vfl_scalar *scalar);

#endif
