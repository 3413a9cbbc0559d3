#include "fl/mpc/layout.h"

#include <math.h>
#include <stdlib.h>

#define MOST_SHARES ((size_t)1 << 22) /* in one product, unless one lane has more */

/* For the cost model, in products of two ciphertexts for each row. */
#define PASSES 8.0
#define ENCRYPTION 100.0
#define POWER 9.0 /* of a held ciphertext, to a share */
#define CELL 3.0  /* of a residual, to a stored value */
#define DENSE_LANE_BITS 78.0
#define SPARSE_LANE_BITS 48.0

const vfl_layout_ops *vfl_layout_choose(const vfl_job *job, const vfl_binding *binding,
                                        size_t stored_values)
{
    const double parties = (double)job->party_count - 1, lanes = (double)binding->lanes;
    const double stored = (double)stored_values; /* in a row, on average, at all the parties */
    const double passes = job->train.solver == VFL_SOLVER_MINIBATCH
                              ? fmin((double)job->train.max_passes, 20)
                              : PASSES;
    const double more_bits = binding->bounded ? 0 : 26;
    double columns = 0;

    if (job->layout != VFL_LAYOUT_AUTO || job->two_party || binding->noisy)
        return job->layout == VFL_LAYOUT_RESIDUALS && !binding->noisy ? &vfl_residuals_layout
                                                                      : &vfl_features_layout;
    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        columns += (double)binding->columns[party];
    const double bits = stored * (DENSE_LANE_BITS + more_bits) +
                        fmax(columns - stored, 0) * (SPARSE_LANE_BITS + more_bits);
    const double held = fmax(parties, bits / job->key_bits + parties / 2);
    const double features = held * (ENCRYPTION + passes * lanes * (parties - 1) * POWER);
    const double groups = ceil(lanes * (DENSE_LANE_BITS + more_bits) / (job->key_bits - 160));
    const double residuals = (passes + 1) * groups * (parties * ENCRYPTION + stored * CELL);
    return features <= residuals ? &vfl_features_layout : &vfl_residuals_layout;
}

vfl_status vfl_layout_open(vfl_layout **out, const vfl_layout_ops *ops, vfl_party *party,
                           vfl_binding binding, vfl_error *err)
{
    const size_t rows = vfl_ceil_div(binding.rows, binding.batches * party->job->shards);

    if ((*out = calloc(1, ops->size)) == NULL)
        return vfl_no_memory(err);
    **out = (vfl_layout){ops, party, binding, vfl_max(1, MOST_SHARES / rows), {0}};
    return ops->bind(*out, err);
}

void vfl_layout_free(vfl_layout *layout)
{
    if (layout == NULL)
        return;
    layout->ops->release(layout);
    vfl_arena_free(&layout->arena);
    free(layout);
}

vfl_subset vfl_layout_batch(const vfl_layout *layout, size_t batch)
{
    const vfl_span whole =
        vfl_span_part((vfl_span){0, layout->binding.rows}, batch, layout->binding.batches);

    return (vfl_subset){batch, layout->binding.x, vfl_party_rows(layout->party, whole), NULL};
}
