#include "fl/mpc/layout.h"

#include <math.h>
#include <stdlib.h>

/* For the cost model, in products of two ciphertexts for each row. */
#define PASSES 8.0
#define MOST_EPOCHS 20
#define ENCRYPTION 100.0
#define POWER 9.0 /* of a held ciphertext, to a share */
#define CELL 3.0  /* of a residual, to a stored value */
#define DENSE_LANE_BITS 78.0
#define SPARSE_LANE_BITS 48.0
#define UNBOUNDED_BITS 26.0

static bool features_are_cheaper(const vfl_design *design, const vfl_request *request)
{
    const vfl_job *job = design->party->job;
    const double parties = (double)job->party_count - 1;
    const double more_bits = request->options & VFL_BOUNDED ? 0 : UNBOUNDED_BITS;
    double passes = PASSES, stored = 0;

    if (job->train.solver == VFL_SOLVER_MINIBATCH)
        passes = fmin((double)job->train.max_passes, MOST_EPOCHS);
    const double products = (passes + 1) * request->models;
    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        stored += (double)design->blocks[party].stored;
    const double unstored = (double)vfl_design_columns(design) - stored;
    const double bits =
        stored * (DENSE_LANE_BITS + more_bits) + unstored * (SPARSE_LANE_BITS + more_bits);
    const double held = fmax(parties, bits / job->key_bits + parties / 2);
    return held * (ENCRYPTION + products * (parties - 1) * POWER) <=
           products * (parties * ENCRYPTION + stored * CELL);
}

vfl_status vfl_layout_open(vfl_design *design, const vfl_request *request, vfl_error *err)
{
    const vfl_job *job = design->party->job;
    const bool features = job->two_party || job->layout == VFL_LAYOUT_FEATURES ||
                          (job->layout == VFL_LAYOUT_AUTO && features_are_cheaper(design, request));
    const vfl_layout_ops *ops = features ? &vfl_held_features_layout : &vfl_residuals_layout;

    design->layout = calloc(1, ops->size);
    if (design->layout == NULL)
        return vfl_no_memory(err);
    *design->layout =
        (vfl_layout){.ops = ops, .design = design, .bounded = request->options & VFL_BOUNDED};
    return ops->open(design->layout, err);
}

void vfl_layout_free(vfl_layout *layout)
{
    if (layout == NULL)
        return;
    layout->ops->release(layout);
    vfl_arena_free(&layout->arena);
    free(layout);
}
