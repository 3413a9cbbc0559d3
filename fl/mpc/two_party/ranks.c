/* Metrics between two parties, from a histogram of the summed scores for each class. The guest puts
 * a row's weight in the cell of its own score, and the host's bits shift that along by its score, a
 * power of two at each step. Only the sums of the shares over all the rows are opened. Counts are
 * capped, and labels that are amounts, which would mark their rows, get no histogram.
 *
 * Cells cost a little AUC, so the guest puts its own model's scores in cells too. */
#include "fl/mpc/two_party/two_party.h"

#include "core/metrics/bands.h"
#include "core/metrics/influence.h"
#include "core/privacy/crowd.h"
#include "core/solver/vector.h"
#include "fl/mpc/sum.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#define GUEST_CELLS 80
#define MOST_STEPS VFL_LOOKUP_BITS
#define CELLS (GUEST_CELLS + (1 << MOST_STEPS))
#define CELLS_A_SPREAD 5.0
#define INFLUENCE_UNIT 0x1p-31 /* over the number of outcomes; squares that sum to under 4 fit */
#define MEAN_WEIGHT 8
#define MOST_UNITS 64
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

/* Of `rows` of the scores, evenly spaced, for which `sorted` is room. A crowd of rows shares each
 * extreme cell, so that none stands out. */
static extent extent_of(double *sorted, size_t rows, const double *scores, size_t count)
{
    const size_t crowd = vfl_min(VFL_LEAST_PEOPLE, rows / 8);

    for (size_t i = 0; i < rows; i++)
        sorted[i] = scores[i * count / rows];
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

/* A label may be a share of trials, so an unweighted row is as many units as the totals have room
 * for. */
static void find_units(double units[2], const vfl_ranking *task, size_t room)
{
    const bool counts = task->labels->family != VFL_BINOMIAL;
    double events = 0, total = 0;

    units[0] = task->target->weight != NULL
                   ? vfl_norm_1(task->target->weight, task->rows) / (double)task->rows / MEAN_WEIGHT
                   : 1 / (double)vfl_min(room, MOST_UNITS);
    for (size_t row = 0; row < task->rows && counts; row++) {
        total += amount_of(task, 0, row, 1);
        events += task->target->y[row] > 0;
    }
    units[1] = !counts ? units[0] : total < 2 * events || events == 0 ? 1 : total / events;
}

static size_t sample_size(const vfl_ranking *task)
{
    return vfl_min(task->rows, task->thorough ? THOROUGH_ROWS : SAMPLE_ROWS);
}

/* The guest's view of one model's histogram. */
typedef struct {
    double lowest, grain; /* the first cell's score, and the step to the next */
    uint32_t *cells;      /* each row's, before the host moves it */
    double totals[2 * CELLS];
    double influences[2 * CELLS]; /* on the AUC, of one unit of each total */
} grid;

static vfl_status read_grid(vfl_metrics *out, const grid *g, const vfl_ranking *task,
                            const double units[2], vfl_error *err)
{
    const bool counts = task->labels->family != VFL_BINOMIAL;
    double y[CELLS], weights[CELLS], scores[CELLS];
    vfl_labels single = *task->labels;
    size_t used = 0;

    for (size_t cell = 0; cell < CELLS; cell++) {
        const double first = g->totals[2 * cell] * units[0],
                     second = g->totals[2 * cell + 1] * units[1],
                     weight = counts ? first : first + second;
        y[used] = second / weight;
        weights[used] = weight * (double)task->rows / (double)sample_size(task);
        scores[used] = g->lowest + g->grain * (double)cell;
        used += weight > 0;
    }
    single.classes.count = counts ? 0 : 2;
    return vfl_metrics_of_scores(out, task->arena, &single,
                                 &(vfl_target){.rows = used, .y = y, .weight = weights}, scores,
                                 err);
}

/* A baseline of about the joint model's spread gets the very same cells, so that a host that adds
 * nothing changes nothing. A narrower one gets the cells that it would have with no host. */
static void fill_baseline(grid *out, double *sorted, const histogram *h, const vfl_ranking *task,
                          const double *scores, double centre, double grain)
{
    const size_t rows = sample_size(task);
    const extent own = extent_of(sorted, rows, scores, task->rows);

    out->grain = own.spread > 0.7 * CELLS_A_SPREAD * grain ? grain : own.spread / CELLS_A_SPREAD;
    out->lowest =
        centre + out->grain * (rint((own.centre - centre) / out->grain) - GUEST_CELLS / 2.0);
    for (size_t i = 0; i < rows; i++) {
        const double score = fmin(fmax(scores[i * task->rows / rows], own.lowest), own.highest);
        out->cells[i] =
            (uint32_t)fmin(fmax(rint((score - out->lowest) / out->grain), 0), GUEST_CELLS - 1);
        for (size_t side = 0; side < 2; side++)
            out->totals[2 * (size_t)out->cells[i] + side] += h->weights[2 * i + side];
    }
}

static vfl_status find_influences(grid *g, const vfl_ranking *task, vfl_error *err)
{
    double y[2 * CELLS], scores[2 * CELLS];
    vfl_labels single = *task->labels;

    single.classes.count = 2;
    for (size_t at = 0; at < VFL_COUNT(y); at++) {
        y[at] = (double)(at & 1);
        scores[at] = (double)(at >> 1);
    }
    VFL_TRY(vfl_add_auc_influences(g->influences, 1, &single,
                                   &(vfl_target){.rows = VFL_COUNT(y), .y = y, .weight = g->totals},
                                   scores, err));
    for (size_t at = 0; at < VFL_COUNT(y); at++)
        g->influences[at] /= fmax(g->totals[at], 1);
    return VFL_OK;
}

typedef struct {
    grid joint, baseline;
    const uint32_t *weights;
    double unit;
} comparison;

/* The row's influence on the gain, for each cell that the host could have. */
static void fill_gains(uint64_t *table, const void *context, size_t row)
{
    const comparison *c = context;
    const double others = c->weights[2 * row], events = c->weights[2 * row + 1];
    const double *joint = c->joint.influences + 2 * (size_t)c->joint.cells[row];
    const double *alone = c->baseline.influences + 2 * (size_t)c->baseline.cells[row];

    for (size_t cell = 0; cell < (size_t)1 << MOST_STEPS; cell++)
        table[cell] = (uint64_t)llrint(
            (others * (joint[2 * cell] - alone[0]) + events * (joint[2 * cell + 1] - alone[1])) /
            c->unit);
}

static double influence_unit(const vfl_ranking *task)
{
    return INFLUENCE_UNIT * (double)vfl_labels_outcomes(task->labels);
}

/* The guest gets the joint model's figures and the baseline's in `out`. If the task is paired, each
 * party adds its shares of the rows' influences on the gain to `gains`. */
static vfl_status rank_outcome(vfl_party *party, vfl_arena *arena, const vfl_ranking *task,
                               size_t outcome, vfl_metrics out[2], uint64_t *gains, vfl_error *err)
{
    const size_t rows = sample_size(task), threads = (size_t)omp_get_max_threads();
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
    comparison c = {.joint.cells = h.cells,
                    .baseline.cells = VFL_NEW(arena, uint32_t, rows),
                    .weights = h.weights,
                    .unit = influence_unit(task)};

    VFL_TRY(vfl_arena_check(arena, err));
    extent own = extent_of(sorted, rows, all, task->rows);
    if (guest && task->joined_rows > 0)
        own.spread =
            extent_of(sorted, vfl_min(rows, task->joined_rows), all, task->joined_rows).spread;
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
        find_units(units, task, (((size_t)1 << 8 * h.width) - 1) / rows);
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
    if (guest) {
        for (size_t at = 0; at < VFL_COUNT(totals); at++)
            c.joint.totals[at] = (double)(totals[at] % modulus);
        c.joint.grain = grain;
        c.joint.lowest =
            own.centre + hosts.centre - grain * (half + ldexp(0.5, (int)h.steps.count));
        fill_baseline(&c.baseline, sorted, &h, task, task->baseline + outcome * task->rows,
                      own.centre, grain);
        VFL_TRY(read_grid(&out[0], &c.joint, task, units, err));
        VFL_TRY(read_grid(&out[1], &c.baseline, task, units, err));
    }
    if (!task->paired)
        return VFL_OK;
    if (guest) {
        VFL_TRY(find_influences(&c.joint, task, err));
        VFL_TRY(find_influences(&c.baseline, task, err));
    }
    return vfl_pair_look_up(party,
                            &(vfl_lookup){.rows = rows,
                                          .bits = h.steps.count,
                                          .fill = fill_gains,
                                          .context = &c,
                                          .choices = h.cells,
                                          .shares = gains},
                            err);
}

/* Each party adds up its shares by person. `ranked` classes have an AUC, and the gain is their
 * mean. */
static vfl_status square_gains(double *out, vfl_party *party, const vfl_ranking *task,
                               uint64_t *gains, size_t ranked, vfl_error *err)
{
    const size_t rows = sample_size(task);
    uint64_t squares = 0;
    size_t people = 0;

    for (size_t i = 0; i < rows; i++) {
        const bool same =
            i > 0 && task->group != NULL &&
            task->group[i * task->rows / rows] == task->group[(i - 1) * task->rows / rows];
        if (same)
            gains[people - 1] += gains[i];
        else
            gains[people++] = gains[i];
    }
    VFL_TRY(vfl_pair_sum_squares(&squares, party, task->arena, gains, people, err));
    *out = (double)squares * pow(influence_unit(task) / (double)ranked, 2);
    return VFL_OK;
}

vfl_status vfl_pair_rank(vfl_party *party, const vfl_ranking *task, vfl_error *err)
{
    const size_t outcomes = vfl_labels_outcomes(task->labels);
    const vfl_family_kind family = task->labels->family;
    const bool ranked =
        family == VFL_BINOMIAL || family == VFL_POISSON || family == VFL_NEGATIVE_BINOMIAL;
    vfl_outcome_metrics *by_class = VFL_NEW(task->arena, vfl_outcome_metrics, 2 * outcomes);
    vfl_metrics *found =
        VFL_NEW(task->arena, vfl_metrics, 2); /* the joint model, and the baseline */
    uint64_t *gains = VFL_NEW(task->arena, uint64_t, (task->paired ? sample_size(task) : 0));
    double squares = NAN;
    size_t defined = 0;

    VFL_TRY(vfl_arena_check(task->arena, err));
    for (size_t k = 0; k < outcomes && ranked; k++) {
        vfl_arena arena = {0};
        const vfl_status status = rank_outcome(party, &arena, task, k, found, gains, err);
        vfl_arena_free(&arena);
        VFL_TRY(status);
        by_class[k] = found[0].overall;
        by_class[outcomes + k] = found[1].overall;
        if (!isnan(by_class[k].auc))
            defined++;
    }
    if (task->paired)
        VFL_TRY(square_gains(&squares, party, task, gains, defined, err));
    if (party->self != VFL_GUEST)
        return VFL_OK;
    *task->out = vfl_metrics_unknown(task->target);
    if (!ranked)
        return VFL_OK;
    for (size_t model = 0; model < 2; model++) {
        if (outcomes > 1) {
            found[model] = *task->out;
            vfl_metrics_set_classes(&found[model], by_class + model * outcomes, outcomes);
        }
        found[model].rows = task->out->rows;
    }
    *task->out = found[0];
    task->out->gain_squares = squares;
    task->out->rough_baseline = &found[1];
    vfl_metrics_widen_bands(task->out, outcomes, task->few_share);
    return VFL_OK;
}
