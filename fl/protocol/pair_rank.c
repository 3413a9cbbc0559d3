/* Metrics between two parties, from a histogram of the summed scores for each class. The guest puts
 * a row's weight in the cell of its own score, and the host's bits shift that along by its score, a
 * power of two at each step. Only the sums of the shares over all the rows are opened. Counts are
 * capped, and labels that are amounts, which would mark their rows, get no histogram. */
#include "fl/protocol/pair.h"

#include "core/solver/vector.h"
#include "fl/protocol/sum.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#define GUEST_CELLS 80
#define MOST_STEPS 6
#define CELLS (GUEST_CELLS + (1 << MOST_STEPS))
#define CELLS_A_SPREAD 5.0
#define CROWD 16 /* rows that share a party's most extreme cells, so that none stands out */
#define MEAN_WEIGHT 8
#define MOST_COUNT 8.0 /* times the mean of the counts but 0 */
#define SAMPLE_ROWS 65535
#define THOROUGH_ROWS 262143

typedef struct {
    vfl_steps steps;
    size_t width;                  /* of a count, in bytes */
    uint32_t *cells, *weights;     /* two of these a row */
    uint32_t (*totals)[2 * CELLS]; /* by thread; a cell has the other rows and then the events */
} histogram;

static uint32_t count_at(const uint8_t *bytes, size_t index, size_t width)
{
    uint32_t value = 0;

    memcpy(&value, bytes + index * width, sizeof value);
    return value;
}

static vfl_u128 choose(const vfl_steps *steps, size_t row)
{
    return ((const histogram *)steps)->cells[row];
}

static void add_up(const histogram *h, const uint32_t *state)
{
    uint32_t *totals = h->totals[omp_get_thread_num()];

    for (size_t at = 0; at < VFL_COUNT(*h->totals); at++)
        totals[at] += state[at];
}

static void hold(const vfl_steps *steps, size_t row, uint8_t *message, const uint8_t *pads0,
                 const uint8_t *pads1)
{
    const histogram *h = (const histogram *)steps;
    uint32_t state[2 * CELLS] = {0};

    memcpy(state + 2 * h->cells[row], h->weights + 2 * row, 2 * sizeof *state);
    for (size_t step = 0; step < steps->count; step++) {
        const size_t shift = (size_t)2 << step;
        for (size_t at = steps->bytes[step] / h->width; at-- > 0;) {
            const uint32_t moved = at >= shift ? state[at - shift] : 0;
            state[at] -= count_at(pads0, at, h->width);
            const uint32_t difference = moved - state[at] - count_at(pads1, at, h->width);
            memcpy(message + at * h->width, &difference, h->width);
        }
        message += steps->bytes[step];
        pads0 += vfl_pad_room(steps->bytes[step]);
        pads1 += vfl_pad_room(steps->bytes[step]);
    }
    add_up(h, state);
}

static void take(const vfl_steps *steps, size_t row, vfl_u128 bits, const uint8_t *message,
                 const uint8_t *pads)
{
    const histogram *h = (const histogram *)steps;
    uint32_t state[2 * CELLS] = {0};

    (void)row;
    for (size_t step = 0; step < steps->count; step++, bits >>= 1) {
        const uint32_t moves = -(uint32_t)(bits & 1);
        const size_t shift = (size_t)2 << step;
        for (size_t at = steps->bytes[step] / h->width; at-- > 0;) {
            const uint32_t moved =
                (at >= shift ? state[at - shift] : 0) + count_at(message, at, h->width);
            state[at] = count_at(pads, at, h->width) + ((moved & moves) | (state[at] & ~moves));
        }
        message += steps->bytes[step];
        pads += vfl_pad_room(steps->bytes[step]);
    }
    add_up(h, state);
}

/* Where a party's scores lie. The host's first two travel, so they are coarse. */
typedef struct {
    double spread, centre;
    double lowest, highest;
} extent;

static extent extent_of(double *sorted, size_t rows)
{
    const size_t crowd = vfl_min(CROWD, rows / 8);

    qsort(sorted, rows, sizeof *sorted, vfl_compare_numbers);
    const double lowest = sorted[crowd], highest = sorted[rows - 1 - crowd];
    const double spread =
        fmax((sorted[rows * 3 / 4] - sorted[rows / 4]) / 1.35, fmin(highest - lowest, 8) / 12);
    const double coarse = exp2(ceil(4 * log2(fmax(spread, 1e-6))) / 4);
    return (extent){coarse, coarse * rint(sorted[rows / 2] / coarse), lowest, highest};
}

/* What a row adds to its cell: its weight as another row and as an event; or its weight and its
 * count. */
static double amount_of(const vfl_ranking *task, size_t outcome, size_t row, size_t side)
{
    const double weight = task->target->weight != NULL ? task->target->weight[row] : 1,
                 y = vfl_labels_response(task->labels, outcome, task->target->y[row]);

    return isnan(y) ? 0
                    : weight * (side == 1                              ? y
                                : task->labels->family == VFL_BINOMIAL ? 1 - y
                                                                       : 1);
}

static void find_units(double units[2], const vfl_ranking *task)
{
    const bool counts = task->labels->family != VFL_BINOMIAL;
    double events = 0, total = 0;

    units[0] = task->target->weight != NULL
                   ? vfl_norm_1(task->target->weight, task->rows) / (double)task->rows / MEAN_WEIGHT
                   : 1;
    for (size_t row = 0; row < task->rows && counts; row++) {
        total += amount_of(task, 0, row, 1);
        events += task->target->y[row] > 0;
    }
    units[1] = !counts ? units[0] : total < 2 * events || events == 0 ? 1 : total / events;
}

static vfl_status rank_outcome(vfl_party *party, vfl_arena *arena, const vfl_ranking *task,
                               size_t outcome, vfl_metrics *out, vfl_error *err)
{
    const size_t rows = vfl_min(task->rows, task->thorough ? THOROUGH_ROWS : SAMPLE_ROWS),
                 threads = (size_t)omp_get_max_threads();
    const double *all = task->scores + outcome * task->rows;
    const bool guest = party->self == VFL_GUEST, counts = task->labels->family != VFL_BINOMIAL;
    double *sorted = VFL_NEW(arena, double, rows);
    histogram h = {{.choose = choose, .hold = hold, .take = take},
                   task->weighted || counts ? 4
                   : rows > UINT16_MAX      ? 3
                                            : 2,
                   VFL_NEW(arena, uint32_t, rows),
                   VFL_NEW(arena, uint32_t, 2 * rows),
                   vfl_arena_alloc(arena, threads, sizeof *h.totals)};
    vfl_u128 totals[2 * CELLS] = {0};
    double y[CELLS], weights[CELLS], scores[CELLS];

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < rows; i++)
        sorted[i] = all[i * task->rows / rows];
    const extent own = extent_of(sorted, rows);
    extent hosts = own;
    VFL_TRY(vfl_hand_over(party, VFL_FIRST_HOST, VFL_GUEST, "score-spread", &hosts, 2,
                          sizeof hosts.spread, err));
    double grain = hypot(own.spread, hosts.spread) / CELLS_A_SPREAD;
    VFL_TRY(vfl_hand_over(party, VFL_GUEST, VFL_FIRST_HOST, "score-spread", &grain, 1, sizeof grain,
                          err));
    if (!isnormal(grain) || grain < 0 || !isfinite(hosts.centre))
        return vfl_out_of_range(party, vfl_partner_of(party->self), "score-spread", err);

    h.steps.count = hosts.spread > 0.7 * CELLS_A_SPREAD * grain ? MOST_STEPS : MOST_STEPS - 1;
    for (size_t step = 0; step < h.steps.count; step++)
        h.steps.bytes[step] = 2 * h.width * (GUEST_CELLS + ((size_t)2 << step) - 1);
    const double half = guest ? GUEST_CELLS / 2.0 : ldexp(0.5, (int)h.steps.count);
    double units[2] = {1, 1};
    if (guest)
        find_units(units, task);
    for (size_t i = 0; i < rows; i++) {
        const size_t row = i * task->rows / rows;
        const double score = fmin(fmax(all[row], own.lowest), own.highest);
        h.cells[i] =
            (uint32_t)fmin(fmax(rint((score - own.centre) / grain) + half, 0), 2 * half - 1);
        /* Rounded without bias: the golden ratio spreads the thresholds evenly. */
        for (size_t side = 0; side < 2 && guest; side++)
            h.weights[2 * i + side] =
                (uint32_t)(fmin(amount_of(task, outcome, row, side) / units[side],
                                counts && side == 1 ? MOST_COUNT : INFINITY) +
                           fmod((double)i * 0.6180339887498949, 1));
    }
    VFL_TRY(vfl_pair_run(party, VFL_GUEST, &h.steps, rows, err));
    for (size_t at = 0; at < threads * VFL_COUNT(totals); at++)
        totals[at % VFL_COUNT(totals)] += h.totals[at / VFL_COUNT(totals)][at % VFL_COUNT(totals)];
    const vfl_u128 modulus = (vfl_u128)1 << 8 * h.width;
    for (size_t at = 0; at < VFL_COUNT(totals); at++)
        totals[at] %= modulus;
    VFL_TRY(vfl_sum_integers(party, VFL_GUEST, "histogram", totals, VFL_COUNT(totals), err));
    if (!guest)
        return VFL_OK;

    size_t used = 0;
    for (size_t cell = 0; cell < CELLS; cell++) {
        const double first = (double)(totals[2 * cell] % modulus) * units[0],
                     second = (double)(totals[2 * cell + 1] % modulus) * units[1],
                     weight = counts ? first : first + second;
        y[used] = second / weight;
        weights[used] = weight * (double)task->rows / (double)rows;
        scores[used] = own.centre + hosts.centre +
                       grain * ((double)cell - half - ldexp(0.5, (int)h.steps.count));
        used += weight > 0;
    }
    vfl_labels single = *task->labels;
    single.classes.count = counts ? 0 : 2;
    return vfl_metrics_of_scores(out, task->arena, &single,
                                 &(vfl_target){.rows = used, .y = y, .weight = weights}, scores,
                                 err);
}

vfl_status vfl_pair_rank(vfl_party *party, const vfl_ranking *task, vfl_error *err)
{
    const size_t outcomes = vfl_labels_outcomes(task->labels);
    vfl_outcome_metrics *by_class = VFL_NEW(task->arena, vfl_outcome_metrics, outcomes);
    vfl_status status = vfl_arena_check(task->arena, err);
    const vfl_family_kind family = task->labels->family;
    const bool ranked =
        family == VFL_BINOMIAL || family == VFL_POISSON || family == VFL_NEGATIVE_BINOMIAL;
    vfl_metrics found = {0};

    for (size_t k = 0; k < outcomes && ranked && status == VFL_OK; k++) {
        vfl_arena arena = {0};
        status = rank_outcome(party, &arena, task, k, &found, err);
        by_class[k] = found.overall;
        vfl_arena_free(&arena);
    }
    if (status != VFL_OK || party->self != VFL_GUEST)
        return status;
    *task->out = vfl_metrics_unknown(task->target);
    if (outcomes > 1) {
        task->out->by_class = by_class;
    } else if (ranked) {
        found.rows = task->out->rows;
        *task->out = found;
    }
    return VFL_OK;
}
