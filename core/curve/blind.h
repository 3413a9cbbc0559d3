/* Ids as points of ristretto255, multiplied by a secret scalar. Every device gives libsodium's
 * bytes, in a time that does not depend on the scalar. */
#ifndef VFL_CURVE_BLIND_H
#define VFL_CURVE_BLIND_H

#include "core/device/device.h"
#include "core/table/table.h"

/* An id's point comes from its 64-byte BLAKE2b hash, with this personalisation. */
#define VFL_ID_PURPOSE "vfl id to point"

typedef struct {
    uint8_t bytes[32];
} vfl_curve_point;

/* Below the group's order, and not 0. The holder wipes it. */
typedef struct {
    uint8_t bytes[32];
} vfl_scalar;

/* These two run on the CPU, with every thread.
 * out[i] is the scalar times the point that the id of rows.index[i] hashes to. */
void vfl_blind_ids(vfl_curve_point *out, const vfl_scalar *scalar, vfl_ids ids, vfl_rows rows);

/* Multiply a peer's points in place. False if one is not a point, or is the identity. */
VFL_MUST_USE bool vfl_blind_points(vfl_curve_point *points, size_t count, const vfl_scalar *scalar);

/* The same on any device, through a blinder that holds a scalar and a party's ids. */
typedef struct {
    /* The scalar and the ids must outlive the blinder. Failure leaves *out as it was. */
    vfl_status (*open)(void **out, const vfl_scalar *scalar, vfl_ids ids, vfl_error *err);
    void (*close)(void *blinder); /* wipes the device's copies; accepts NULL */
    vfl_status (*blind_ids)(void *blinder, vfl_curve_point *out, vfl_rows rows, vfl_error *err);
    /* If *valid comes back false, the points hold nothing of use. */
    vfl_status (*blind_points)(void *blinder, vfl_curve_point *points, bool *valid, size_t count,
                               vfl_error *err);
} vfl_curve_ops;

const vfl_curve_ops *vfl_curve_on(const vfl_device *device);

#endif
