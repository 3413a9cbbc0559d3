/* The three steps of powers.h on the processor. Timing and addresses depend on the scalars. */
#ifndef VFL_CIPHER_BUCKETS_H
#define VFL_CIPHER_BUCKETS_H

#include "core/cipher/accumulate.h"
#include "core/cipher/powers.h"

/* As powers_feed and powers_finish in cipher.h, once vfl_work_empty has made the buckets ready. */
VFL_MUST_USE vfl_status vfl_buckets_feed(vfl_work *work, const vfl_ring *ring,
                                         const vfl_powers *powers, const uint64_t *bases,
                                         const vfl_i128 *scalars, size_t stride, size_t count,
                                         vfl_error *err);
VFL_MUST_USE vfl_status vfl_buckets_finish(vfl_work *work, const vfl_ring *ring,
                                           const vfl_powers *powers, uint64_t *wire,
                                           vfl_error *err);

#endif
