/* Metrics at the arbiter. It gets the summed scores, with their labels and weights, in an order
 * that the data parties shuffle by their seed. It holds no id and no column to tie them to, and
 * gives the guest only the figures. Labels that are amounts are blurred first, so that none can be
 * recognised. */
#include "fl/protocol/dealer.h"

#include "fl/protocol/sum.h"

#include <sodium.h>

#define LABEL_BITS 3 /* leading ones that are kept */

static void shuffle(vfl_party *party, uint32_t *order, uint64_t *draws, size_t rows)
{
    vfl_party_stream(party, draws, rows * sizeof *draws, &party->mask_seed, 0);
    for (size_t i = 0; i < rows; i++) {
        const size_t other = (size_t)((vfl_u128)draws[i] * (i + 1) >> 64);
        order[i] = order[other];
        order[other] = (uint32_t)i;
    }
}

/* Rounded up or down by chance, so that means keep their value. */
static double blurred(double value, uint64_t chance)
{
    const double grain = value != 0 && !isnan(value) ? ldexp(1, ilogb(value) + 1 - LABEL_BITS) : 1;

    return grain * floor(value / grain + (double)(chance >> 11) * 0x1p-53);
}

static vfl_status return_figures(vfl_party *party, const vfl_ranking *task, vfl_metrics *metrics,
                                 vfl_error *err)
{
    const size_t classes = task->labels->classes.count,
                 outcomes = vfl_labels_outcomes(task->labels);
    const size_t cells = task->labels->family == VFL_BINOMIAL ? classes * classes : 0;
    vfl_metrics bare = {metrics->rows, metrics->overall, NULL, metrics->accuracy, NULL};

    VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "metrics", &bare, 1, sizeof bare, err));
    if (party->self == VFL_GUEST) {
        *metrics = bare;
        metrics->by_class =
            outcomes > 1 ? VFL_NEW(task->arena, vfl_outcome_metrics, outcomes) : NULL;
        metrics->confusion = cells > 0 ? VFL_NEW(task->arena, double, cells) : NULL;
        VFL_TRY(vfl_arena_check(task->arena, err));
    }
    if (outcomes > 1)
        VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "metrics", metrics->by_class, outcomes,
                              sizeof *metrics->by_class, err));
    if (cells > 0)
        VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "metrics", metrics->confusion, cells,
                              sizeof *metrics->confusion, err));
    for (size_t k = 0; k <= (metrics->by_class != NULL ? outcomes : 0); k++) {
        const vfl_outcome_metrics *figures = k == 0 ? &metrics->overall : &metrics->by_class[k - 1];
        if (figures->bin_count > VFL_COUNT(figures->bins) ||
            figures->roc_count > VFL_COUNT(figures->roc))
            return vfl_out_of_range(party, VFL_ARBITER, "metrics", err);
    }
    return VFL_OK;
}

static vfl_status rank(vfl_party *party, vfl_arena *arena, const vfl_ranking *task, vfl_error *err)
{
    const size_t rows = task->rows, count = vfl_labels_outcomes(task->labels) * rows,
                 classes = task->labels->classes.count;
    const bool guest = party->self == VFL_GUEST, data = vfl_has_data(party);
    uint32_t *order = VFL_NEW(arena, uint32_t, (data ? rows : 0));
    uint64_t *draws = VFL_NEW(arena, uint64_t, (data ? rows : 0));
    double *scores = VFL_NEW(arena, double, count);
    vfl_target list = {rows, VFL_NEW(arena, double, (party->self < VFL_FIRST_HOST ? rows : 0)),
                       task->weighted ? VFL_NEW(arena, double, rows) : NULL, NULL};
    vfl_metrics found = {0};

    VFL_TRY(vfl_arena_check(arena, err));
    party->uses++;
    if (data)
        shuffle(party, order, draws, rows);
    if (guest && classes == 0)
        randombytes_buf(draws, rows * sizeof *draws);
#pragma omp parallel for if (rows > 100000)
    for (size_t i = 0; i < (data ? rows : 0); i++) {
        for (size_t at = 0; at < count; at += rows)
            scores[at + i] = task->scores[at + order[i]];
        if (guest)
            list.y[i] = classes > 0 ? task->target->y[order[i]]
                                    : blurred(task->target->y[order[i]], draws[i]);
        if (guest && task->weighted)
            list.weight[i] = task->target->weight != NULL ? task->target->weight[order[i]] : 1;
    }
    VFL_TRY(vfl_sum_numbers(party, VFL_ARBITER, "shuffled-scores", scores, count, err));
    VFL_TRY(vfl_hand_over(party, VFL_GUEST, VFL_ARBITER, "shuffled-labels", list.y, rows,
                          sizeof *list.y, err));
    if (task->weighted)
        VFL_TRY(vfl_hand_over(party, VFL_GUEST, VFL_ARBITER, "shuffled-weights", list.weight, rows,
                              sizeof *list.weight, err));
    for (size_t i = 0; i < rows && !data && classes > 0; i++)
        if (list.y[i] < 0 || list.y[i] > (double)classes - 1 ||
            (classes > 2 && list.y[i] > floor(list.y[i])))
            return vfl_out_of_range(party, VFL_GUEST, "shuffled-labels", err);
    if (!data)
        VFL_TRY(vfl_metrics_of_scores(&found, arena, task->labels, &list, scores, err));
    return return_figures(party, task, guest ? task->out : &found, err);
}

vfl_status vfl_dealer_rank(vfl_party *party, const vfl_ranking *task, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = rank(party, &arena, task, err);

    vfl_arena_free(&arena);
    return status;
}
