/* The exact logistic link: the guest and the arbiter turn their shares of a score z into the data
 * parties' integer additive shares of a function of it, and nobody sees z.
 *
 *   1. Each makes its share an angle (vfl_link_angles). The guest masks its own (vfl_link_mask),
 * and sends it to the arbiter.
 *   2. The arbiter adds them mod 2^32 and splits the sum's sines and cosines (vfl_link_split).
 *      A host's parts come from a seed; the guest is sent the remainders.
 *   3. Each data party takes an exact dot product of its parts with coefficients that depend on
 *      the masks alone (vfl_link_combine).
 *
 * All of it is integer arithmetic on counter-based streams, identical to the bit on every device
 * and however the rows are cut into calls. Seeds, scores, remainders and shares are secret.
 * link.c has the formats and what the remainders give away, and series.c the bounds on error.
 */
#ifndef VFL_LINK_LINK_H
#define VFL_LINK_LINK_H

#include "core/base/basics.h"
#include "core/device/device.h"
#include "core/family/form.h"

#define VFL_SEED_BYTES 32
#define VFL_MAX_RANGE 4096 /* the largest bound on |z| that a series covers */
#define VFL_MAX_TERMS 8192
#define VFL_MAX_HOSTS 32

/* Shares of the mean and of the loss have this many fractional bits. */
#define VFL_SHARE_BITS 32

/* Shares of the variance have this many, and are under 2^VFL_VARIANCE_SHARE_WIDTH in magnitude. */
#define VFL_VARIANCE_BITS 48
#define VFL_VARIANCE_SHARE_WIDTH 106

typedef struct {
    uint8_t bytes[VFL_SEED_BYTES];
} vfl_seed;

/* An angle stands for a score rounded to a multiple of at most (range + 28) / 2^31. A precision's
 * error holds at the sum of the parties' rounded scores. The loss's is at most 1.5 times as large,
 * and no less than 1e-6. */
typedef enum {
    VFL_SERIES_MEAN,     /* sigmoid(z) - 1/2, and log(1 + e^z) - log 2 - z/2 */
    VFL_SERIES_VARIANCE, /* sigmoid'(z); within 1e-12 at VFL_FINEST */
} vfl_series_kind;

/* A Fourier series that holds for |z| <= range. The guest computes it and sends it to the hosts as
 * these very bytes, up to vfl_series_bytes, because floating point may differ between machines.
 * The number of terms does not differ, and the arbiter, which needs no more, may compute its own.
 */
typedef struct {
    uint32_t kind, range, terms, precision;
    int64_t coefficients[VFL_MAX_TERMS][2]; /* of the value, and of the loss */
} vfl_series;

/* The range is a whole number from 1 to VFL_MAX_RANGE. */
void vfl_series_compute(vfl_series *out, vfl_series_kind kind, vfl_precision precision,
                        uint32_t range);
size_t vfl_series_bytes(const vfl_series *series);

/* Take a peer's series of `bytes` bytes. VFL_EPROTO unless it has this kind, precision and range,
 * and agrees with our own but for rounding. */
VFL_MUST_USE vfl_status vfl_series_parse(vfl_series *out, const void *wire, size_t bytes,
                                         vfl_series_kind kind, vfl_precision precision,
                                         uint32_t range, vfl_error *err);

/* What the arbiter sends the guest for one row of one lane. */
size_t vfl_series_remainder_bytes(const vfl_series *series);

/* Which rows a call covers. Streams are keyed by evaluation, lane and row, so no triple may be used
 * twice with the same seeds. */
typedef struct {
    uint64_t evaluation;
    uint32_t lane;
    size_t first_row, count;
} vfl_link_rows;

typedef struct vfl_link vfl_link;

/* `hosts` is from 1 to VFL_MAX_HOSTS. */
VFL_MUST_USE vfl_status vfl_link_open(vfl_link **out, const vfl_device *device, size_t hosts,
                                      vfl_error *err);
void vfl_link_close(vfl_link *link); /* accepts NULL */

/* Step 1: the angles of `shares` plus `scores`. Either may be NULL. Shares have VFL_SHARE_BITS
 * fractional bits, and need add up only modulo 2^96. */
void vfl_link_angles(uint32_t *angles, const vfl_series *series, const vfl_i128 *shares,
                     const double *scores, size_t count);

/* Add the masks. Every data party holds `mask_seed`, and the arbiter does not. */
void vfl_link_mask(uint32_t *angles, const vfl_series *series, const vfl_seed *mask_seed,
                   const vfl_link_rows *rows);

/* Step 2. `host_seeds` has one seed for each host. */
VFL_MUST_USE vfl_status vfl_link_split(vfl_link *link, uint8_t *remainders,
                                       const vfl_series *series, const vfl_seed *host_seeds,
                                       const vfl_link_rows *rows, const uint32_t *summed_angles,
                                       vfl_error *err);

/* Step 3. A host passes its `host_seed` and the guest its `remainders`; the other is NULL.
 * Shares of the mean and the loss are under 2^100 in magnitude. `losses` is NULL for the variance.
 */
VFL_MUST_USE vfl_status vfl_link_combine(vfl_link *link, vfl_i128 *values, vfl_i128 *losses,
                                         const vfl_series *series, const vfl_seed *mask_seed,
                                         const vfl_seed *host_seed, const uint8_t *remainders,
                                         const vfl_link_rows *rows, vfl_error *err);

#endif
