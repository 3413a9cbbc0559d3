/* Carrying out a plan on ciphertexts. Its timing and addresses depend on the matrix. */
#ifndef VFL_CIPHER_PIPPENGER_H
#define VFL_CIPHER_PIPPENGER_H

#include "core/cipher/accumulate.h"
#include "core/cipher/plan.h"

/* The product under way. Start it as {0}. */
typedef struct {
    vfl_work sides[2]; /* stages take turns with these, starting with the first */
} vfl_pippenger;

/* As product_feed and product_finish in cipher.h. */
VFL_MUST_USE vfl_status vfl_pippenger_feed(vfl_pippenger *state, const vfl_ring *ring,
                                           const vfl_bucket_plan *plan, const uint64_t *chunk,
                                           size_t first_row, size_t count, vfl_error *err);
VFL_MUST_USE vfl_status vfl_pippenger_finish(vfl_pippenger *state, const vfl_ring *ring,
                                             const vfl_bucket_plan *plan, uint64_t *out,
                                             vfl_error *err);

void vfl_pippenger_free(vfl_pippenger *state);

#endif
