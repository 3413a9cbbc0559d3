/* The steps that are not linear, by oblivious transfer. */
#include "fl/mpc/two_party/two_party.h"

#include "core/transfer/halving.h"
#include "core/transfer/multiply.h"
#include "fl/mpc/transfers.h"

#define SPARE_BITS 42 /* by which a product's shares are wider than it */

vfl_status vfl_two_party_sigmoid(vfl_party *party, const vfl_sigmoid_task *task, vfl_error *err)
{
    const vfl_halving_request request = {.shape = task->shape,
                                         .precision = task->precision,
                                         .range = task->range,
                                         .factor_bits = task->factored ? task->factor_bits : 0,
                                         .spare_bits = vfl_spare_bits(task->count),
                                         .integral = task->integrals != NULL};
    vfl_arena arena = {0};
    vfl_halving link;
    vfl_status status = vfl_halving_plan(&link, &arena, request, err);

    link.scores = task->scores;
    link.own = task->own;
    link.factors = task->factors;
    link.values = task->values;
    link.integrals = task->integrals;
    if (status == VFL_OK)
        status = vfl_transfers_run_on_scores(party, &link.steps, task->count, task->scoring, err);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_two_party_scale(vfl_party *party, vfl_i128 *shares, size_t count,
                               const vfl_scaling *by, vfl_error *err)
{
    vfl_multiplication product = {.factors = by->factors,
                                  .factor_bits = by->factor_bits,
                                  .bytes = (by->shift + by->result_bits + SPARE_BITS) / 8,
                                  .shift = by->shift,
                                  .shares = shares};

    vfl_multiplication_plan(&product);
    return vfl_transfers_run(party, vfl_other_end(party, by->owner), &product.steps, count, err);
}
