/* The scheme for one guest and one host alone (scheme.h), on oblivious transfer and their own keys.
 */
#ifndef VFL_MPC_TWO_PARTY_TWO_PARTY_H
#define VFL_MPC_TWO_PARTY_TWO_PARTY_H

#include "core/transfer/steps.h"
#include "fl/mpc/scheme.h"

VFL_MUST_USE vfl_status vfl_pair_share(vfl_party *party, vfl_sharing *task, vfl_error *err);
VFL_MUST_USE vfl_status vfl_pair_curvature(const vfl_curving *task, double *out, vfl_error *err);
VFL_MUST_USE vfl_status vfl_pair_variances(const vfl_curving *task, vfl_inverting *asked,
                                           vfl_error *err);
VFL_MUST_USE vfl_status vfl_pair_weigh(vfl_party *party, vfl_i128 *shares, size_t count,
                                       size_t owner, const double *factors, unsigned bits,
                                       vfl_error *err);
VFL_MUST_USE vfl_status vfl_pair_rank(vfl_party *party, const vfl_ranking *task, vfl_error *err);
void vfl_pair_free(vfl_party *party);

static inline size_t vfl_partner_of(size_t party)
{
    return VFL_GUEST + VFL_FIRST_HOST - party;
}

/* Add the leaders' shares of G'G, with twice VFL_FEATURE_BITS, to `out`. G is asked->gradients. */
VFL_MUST_USE vfl_status vfl_pair_square(vfl_u128 *out, vfl_party *party, vfl_arena *arena,
                                        const vfl_inverting *asked, size_t size, vfl_error *err);

#define VFL_LOOKUP_BITS 6

/* For each row the guest has a table, and the host the number of one entry. */
typedef struct {
    size_t rows, bits; /* a table has 2^bits entries, and `bits` is at most VFL_LOOKUP_BITS */
    void (*fill)(uint64_t *table, const void *context, size_t row); /* the guest's, on any thread */
    const void *context;
    const uint32_t *choices; /* the host's */
    uint64_t *shares;        /* each party adds its share of the row's entry, mod 2^64 */
} vfl_lookup;

VFL_MUST_USE vfl_status vfl_pair_look_up(vfl_party *party, const vfl_lookup *task, vfl_error *err);

/* The guest learns the sum of the squares of some values that are shared mod 2^64, and no more. */
VFL_MUST_USE vfl_status vfl_pair_sum_squares(uint64_t *out, vfl_party *party, vfl_arena *arena,
                                             const uint64_t *shares, size_t count, vfl_error *err);

/* Run the steps on `rows` rows. The first run with each holder makes base transfers, which are
 * never stored, and later ones count on from the last block that was used. */
VFL_MUST_USE vfl_status vfl_pair_run(vfl_party *party, size_t holder, const vfl_steps *steps,
                                     size_t rows, vfl_error *err);

#endif
