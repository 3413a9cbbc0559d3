#include "fl/protocol/score.h"

#include "core/dense/dense.h"
#include "fl/protocol/sum.h"

/* One product is quicker on the CPU than a copy to the GPU. */
vfl_status vfl_own_scores(vfl_party *party, double **out, const vfl_matrix *x, const double *w,
                          size_t outcomes, vfl_error *err)
{
    vfl_dense *dense = NULL;

    *out = VFL_NEW(&party->arena, double, (outcomes * x->rows));
    VFL_TRY(vfl_arena_check(&party->arena, err));
    VFL_TRY(vfl_dense_open(&dense, VFL_CPU, x, err));
    const vfl_status status = vfl_dense_scores(dense, *out, w, outcomes, 0, x->rows, err);
    vfl_dense_close(dense);
    return status;
}

void vfl_add_offsets(double *scores, size_t outcomes, const vfl_target *target, vfl_span rows)
{
    for (size_t at = 0; target->offset != NULL && at < outcomes * rows.count; at++)
        scores[at] += target->offset[rows.first + at % rows.count];
}

vfl_status vfl_score_rows(vfl_party *party, double *scores, size_t outcomes,
                          const vfl_target *target, vfl_span rows, vfl_error *err)
{
    vfl_add_offsets(scores, outcomes, target, rows);
    return vfl_sum_numbers(party, "masked-scores", scores, outcomes * rows.count, err);
}

vfl_status vfl_score_relay(vfl_party *party, size_t count, vfl_error *err)
{
    return vfl_sum_relay(party, "masked-scores", count, err);
}
