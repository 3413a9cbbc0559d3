/* Metrics at the arbiter. It gets the summed scores, with their labels and weights, in an order
 * that the data parties shuffle by their seed. It holds no id and no column to tie them to, and
 * gives the guest only the figures. Labels that are amounts are blurred first, so that none can be
 * recognised. */
#include "fl/mpc/arbiter/arbiter.h"

#include "core/metrics/bands.h"
#include "core/metrics/influence.h"
#include "fl/mpc/sum.h"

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
    double whole[] = {metrics->accuracy, metrics->gain_squares};

    if (party->self == VFL_GUEST)
        *metrics = vfl_metrics_unknown(task->target);
    VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "metrics", whole, VFL_COUNT(whole),
                          sizeof *whole, err));
    VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "metrics", &metrics->overall, 1,
                          sizeof metrics->overall, err));
    if (whole[0] < 0 || whole[0] > 1 + 1e-9 || whole[1] < 0)
        return vfl_out_of_range(party, VFL_ARBITER, "metrics", err);
    if (party->self == VFL_GUEST) {
        metrics->accuracy = whole[0];
        metrics->gain_squares = whole[1];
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

/* The guest lists, in the shuffled order, each row's influence on its own model's AUC and its
 * person. People are numbered as they first appear in that order. */
static vfl_status list_baseline(double *influences, uint32_t *people, vfl_arena *arena,
                                const vfl_ranking *task, const uint32_t *order, vfl_error *err)
{
    double *own = VFL_NEW(arena, double, task->rows);
    uint32_t *first_row = VFL_NEW(arena, uint32_t, task->rows);
    uint32_t *number = VFL_NEW(arena, uint32_t, task->rows), count = 0; /* from 1 */

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_add_auc_influences(own, -1, task->labels, task->target, task->baseline, err));
    for (uint32_t row = 0; row < task->rows; row++) {
        const bool same =
            row > 0 && task->group != NULL && task->group[row] == task->group[row - 1];
        first_row[row] = same ? first_row[row - 1] : row;
    }
    for (size_t i = 0; i < task->rows; i++) {
        uint32_t *person = &number[first_row[order[i]]];
        if (*person == 0)
            *person = ++count;
        people[i] = *person - 1;
        influences[i] = own[order[i]];
    }
    return VFL_OK;
}

/* The arbiter finds found->gain_squares, from its list and the guest's. */
static vfl_status compare(vfl_metrics *found, vfl_party *party, vfl_arena *arena,
                          const vfl_ranking *task, const uint32_t *order, const vfl_target *list,
                          const double *scores, vfl_error *err)
{
    const size_t rows = task->rows;
    double *influences = VFL_NEW(arena, double, rows), *by_person = VFL_NEW(arena, double, rows);
    uint32_t *people = VFL_NEW(arena, uint32_t, rows);

    VFL_TRY(vfl_arena_check(arena, err));
    if (party->self == VFL_GUEST)
        VFL_TRY(list_baseline(influences, people, arena, task, order, err));
    VFL_TRY(vfl_hand_over(party, VFL_GUEST, VFL_ARBITER, "shuffled-baseline", influences, rows,
                          sizeof *influences, err));
    VFL_TRY(vfl_hand_over(party, VFL_GUEST, VFL_ARBITER, "shuffled-baseline", people, rows,
                          sizeof *people, err));
    if (party->self != VFL_ARBITER)
        return VFL_OK;
    VFL_TRY(vfl_add_auc_influences(influences, 1, task->labels, list, scores, err));
    for (size_t i = 0; i < rows; i++) {
        if (people[i] >= rows || !isfinite(influences[i]))
            return vfl_out_of_range(party, VFL_GUEST, "shuffled-baseline", err);
        by_person[people[i]] += influences[i];
    }
    found->gain_squares = vfl_squares_by_person(by_person, NULL, rows);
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
    double few_share = task->few_share;
    VFL_TRY(vfl_hand_over(party, VFL_GUEST, VFL_ARBITER, "band-share", &few_share, 1,
                          sizeof few_share, err));
    if (!(few_share >= 0 && few_share < 2))
        return vfl_out_of_range(party, VFL_GUEST, "band-share", err);
    if (!data) {
        VFL_TRY(vfl_metrics_of_scores(&found, arena, task->labels, &list, scores, err));
        vfl_metrics_widen_bands(&found, vfl_labels_outcomes(task->labels), few_share);
    }
    if (task->paired && party->self < VFL_FIRST_HOST)
        VFL_TRY(compare(&found, party, arena, task, order, &list, scores, err));
    return return_figures(party, task, guest ? task->out : &found, err);
}

vfl_status vfl_dealer_rank(vfl_party *party, const vfl_ranking *task, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = rank(party, &arena, task, err);

    vfl_arena_free(&arena);
    return status;
}
