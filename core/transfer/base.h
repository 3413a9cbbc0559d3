/* Base transfers on ristretto255 (Chou and Orlandi, eprint 2015/267). One side offers a point, and
 * the other replies with a point for each transfer. The first then has two seeds for each, and the
 * second has the one that it chose. */
#ifndef VFL_TRANSFER_BASE_H
#define VFL_TRANSFER_BASE_H

#include "core/curve/blind.h"

typedef struct {
    uint8_t bytes[32];
} vfl_base_seed;

/* The caller wipes `secret`. */
void vfl_base_make_offer(vfl_curve_point *offer, vfl_scalar *secret);

/* Bit k of `choices` is for transfer k. False if the offer is no point. */
VFL_MUST_USE bool vfl_base_choose(vfl_base_seed *seeds, vfl_curve_point *replies, size_t count,
                                  const uint8_t *choices, const vfl_curve_point *offer);

/* The seeds for a choice of 0, and after them those for 1. False if a reply is no point. */
VFL_MUST_USE bool vfl_base_find_seeds(vfl_base_seed *seeds, const vfl_curve_point *replies,
                                      size_t count, const vfl_curve_point *offer,
                                      const vfl_scalar *secret);

/* VFL_EPROTO, for either of those failures. */
VFL_MUST_USE vfl_status vfl_base_refuse(vfl_error *err);

#endif
