#include "fl/mpc/table_link.h"

#include "fl/mpc/transfers.h"

#define INTEGRAL_BITS 28   /* whole ones: it is under half of the guest's own score */
#define WHOLE_RING_BITS 88 /* with the spare ones, which makes new shares uniform modulo 2^128 */

_Static_assert(VFL_TABLE_SCORE_BITS == VFL_SHARE_BITS, "the table link reads and writes shares");

bool vfl_table_link_serves(const vfl_sigmoid_task *task)
{
    return vfl_is_noisy(task->precision) && task->range <= VFL_TABLE_MAX_RANGE &&
           task->factor_bits <= VFL_TABLE_MAX_FACTOR_BITS;
}

vfl_status vfl_table_lookup_begin(vfl_table_lookup *lookup, vfl_party *party,
                                  const vfl_sigmoid_task *task, vfl_error *err)
{
    const bool guest = party->self == VFL_GUEST;
    const vfl_table_link_request request = {.shape = task->shape,
                                            .noise_bits = task->precision,
                                            .range = task->range,
                                            .factor_bits = task->factored ? task->factor_bits : 0,
                                            .wrap_bits = vfl_spare_bits(task->count),
                                            .integral = task->integrals != NULL};
    vfl_table_link_plan plan =
        guest ? vfl_table_link_choose_plan(request) : (vfl_table_link_plan){0};
    vfl_table_link *link = &lookup->link;

    VFL_TRY(
        vfl_hand_over(party, VFL_GUEST, party->partner, "table-plan", &plan, 1, sizeof plan, err));
    if (!vfl_table_link_lay_out(link, plan, request))
        return vfl_out_of_range(party, VFL_GUEST, "table-plan", err);
    VFL_TRY(vfl_table_link_prepare(link, &lookup->arena, request, task->count, guest, err));
    link->rows.scores = task->scores;
    link->rows.own = task->own;
    link->rows.factors = task->factors;
    link->rows.out[0] = task->values;
    link->rows.out[1] = task->integrals;
    lookup->begun = true;
    return vfl_transfers_run_on_scores(party, &link->steps, task->count, task->scoring, err);
}

vfl_status vfl_table_lookup_end(vfl_table_lookup *lookup, vfl_party *party, vfl_error *err)
{
    const size_t bytes = vfl_table_link_flip_bytes(&lookup->link);
    uint8_t *flips = VFL_NEW(&lookup->arena, uint8_t, bytes);

    VFL_TRY(vfl_arena_check(&lookup->arena, err));
    if (party->self != VFL_GUEST) {
        vfl_table_link_end_choosing(&lookup->link, flips);
        return vfl_net_send(party->net, VFL_GUEST, "transfer-flips", flips, bytes, 1, err);
    }
    VFL_TRY(vfl_net_receive(party->net, party->partner, "transfer-flips", flips, bytes, 1, err));
    vfl_table_link_end_holding(&lookup->link, flips);
    return VFL_OK;
}

void vfl_table_lookup_free(vfl_table_lookup *lookup)
{
    vfl_arena_free(&lookup->arena);
    lookup->begun = false;
}

/* The first row takes the sum of them all, so that only one number passes from the arbiter. */
static vfl_status share_total(vfl_party *party, vfl_i128 *shares, size_t count, vfl_error *err)
{
    vfl_u128 total = 0;

    for (size_t i = 0; i < count; i++) {
        total += (vfl_u128)shares[i];
        shares[i] = 0;
    }
    shares[0] = (vfl_i128)total;
    return vfl_to_data_parties(party, shares, 1, WHOLE_RING_BITS, err);
}

vfl_status vfl_table_link_sigmoid(vfl_party *party, const vfl_sigmoid_task *task, vfl_error *err)
{
    const unsigned bits = VFL_SHARE_BITS + task->factor_bits;

    if (vfl_holds_scores(party)) {
        vfl_table_lookup lookup = {0};
        vfl_status status = vfl_table_lookup_begin(&lookup, party, task, err);
        if (status == VFL_OK)
            status = vfl_table_lookup_end(&lookup, party, err);
        vfl_table_lookup_free(&lookup);
        VFL_TRY(status);
    }
    VFL_TRY(vfl_to_data_parties(party, task->values, task->count, bits, err));
    if (task->integrals == NULL)
        return VFL_OK;
    if (task->summed && !party->job->two_party)
        return share_total(party, task->integrals, task->count, err);
    return vfl_to_data_parties(party, task->integrals, task->count, bits + INTEGRAL_BITS, err);
}
