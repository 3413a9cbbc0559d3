#include "fl/learn/ties.h"

#include "core/solver/vector.h"
#include "fl/privacy/consent.h"

/* Of a column's unweighted variance: less is lost in the last place of its square. */
#define LEAST_VARIANCE 1e-7
#define DROPS_NOTED 20

/* `means` and `squares` are weighted, and of the host's first `count` columns. */
static void scale_columns(vfl_problem *problem, size_t host, vfl_tie *map, const double *means,
                          const double *squares, size_t count)
{
    size_t constant = 0;

    for (size_t j = 0; j < count; j++) {
        const double variance = squares[j] - means[j] * means[j];
        if (variance > LEAST_VARIANCE) {
            map[j].factor = 1 / sqrt(variance);
            continue;
        }
        problem->blocks[host].signs[j] = VFL_SIGN_ZERO;
        constant++;
    }
    if (constant > 0)
        vfl_note(
            problem->data->notes,
            "%zu of %s's columns are constant on the training rows, and get a coefficient of 0",
            constant, vfl_problem_job(problem)->parties[host].name);
}

static vfl_status scale_by_weights(vfl_problem *problem, vfl_tie *maps, vfl_arena *scratch,
                                   const vfl_matrix *none, vfl_error *err)
{
    vfl_session *session = problem->session;
    const vfl_design *design = &session->designs[VFL_FOR_STATISTICS];
    const vfl_target *target = &problem->shown.target;
    const double rows = (double)problem->rows;
    double *weights = VFL_NEW(scratch, double, problem->rows), *means = NULL, *squares = NULL;

    VFL_TRY(vfl_arena_check(scratch, err));
    vfl_scale(weights, rows / vfl_target_weight(target), target->weight, problem->rows);
    VFL_TRY(vfl_ask_squares(session->party, err));
    VFL_TRY(vfl_open_statistics(session, none, false, err));
    if (vfl_design_columns(design) == 0)
        return VFL_OK;
    VFL_TRY(vfl_sum_design(&squares, scratch, session, VFL_FOR_STATISTICS, weights, err));
    VFL_TRY(vfl_sum_design(&means, scratch, session, VFL_TRAINING, weights, err));
    vfl_scale(squares, 1 / rows, squares, vfl_design_columns(design));
    vfl_scale(means, 1 / rows, means, problem->served);

    for (size_t host = VFL_FIRST_HOST; host < vfl_problem_job(problem)->party_count; host++) {
        const vfl_party_block *block = &problem->blocks[host];
        const size_t count = design->blocks[host].columns;
        if (count > (block->closed ? 0 : block->served))
            return vfl_out_of_range(session->party, host, "column-counts", err);
        scale_columns(problem, host, maps + block->served_first, means + block->served_first,
                      squares + vfl_columns_before(design, host), count);
    }
    return VFL_OK;
}

/* Add a column's bins that have any rows to the guest's table. */
static void list_bins(vfl_host_bins *table, size_t host, size_t column, vfl_bin_counts counts,
                      const double *woe)
{
    const double weight = vfl_norm_1(counts.weights, counts.bins);
    const double events = vfl_norm_1(counts.events, counts.bins);

    for (size_t bin = 0; bin < counts.bins; bin++) {
        vfl_bin_summary about = {.rows = counts.weights[bin], .events = counts.events[bin]};
        about.evidence = vfl_bin_evidence(about.rows, about.events, weight, events);
        about.evidence.woe = woe[bin];
        if (about.rows > 0)
            table->items[table->count++] = (vfl_host_bin){host, column + 1, bin + 1, about};
    }
}

static void report_bins(vfl_problem *problem, size_t host)
{
    const vfl_party_statistics *statistics = &problem->statistics[host];
    const char *name = vfl_problem_job(problem)->parties[host].name;
    vfl_bin_counts counts = statistics->counts;
    size_t dropped = 0;

    for (size_t c = 0; c < statistics->columns; c++) {
        const vfl_bin_verdict *verdict = &statistics->verdicts[c];
        counts.bins = statistics->outlines[c].bins;
        list_bins(&problem->host_bins, host, c, counts, verdict->woe);
        counts.weights += counts.bins;
        counts.events += counts.bins;
        if (verdict->fate == VFL_COLUMN_KEPT || ++dropped > DROPS_NOTED)
            continue;
        if (verdict->fate == VFL_COLUMN_FLAT)
            vfl_note(problem->data->notes, "column %zu of %s is dropped: " VFL_WHY_FLAT, c + 1,
                     name);
        else
            vfl_note(problem->data->notes,
                     "column %zu of %s is dropped: its information value, %.4f, is under min_iv",
                     c + 1, name, verdict->iv);
    }
    if (dropped > DROPS_NOTED)
        vfl_note(problem->data->notes,
                 "in all, %zu of %s's %zu columns are dropped; host_bins.csv has their evidence",
                 dropped, name, statistics->columns);
}

/* One of a host's columns, whose served features are being tied. */
typedef struct {
    vfl_column_outline outline;
    const vfl_bin_verdict *verdict;
    const vfl_bin_step *steps; /* beside its features, or NULL */
    size_t served_first;
    vfl_tie *map; /* beside its features */
} tying;

/* A block has no more coefficients than served columns, so its signs and flags move down in place.
 */
static size_t add_coefficient(vfl_party_block *block, vfl_sign sign, bool whole)
{
    block->signs[block->size] = sign;
    block->whole[block->size] = whole;
    return block->size++;
}

/* Steps and ramps below the base come first, and are 1 for the lower values. Special bins come
 * last, and have no trend. */
static vfl_sign sign_of_feature(const tying *column, size_t k)
{
    const vfl_sign trend = column->verdict->trend;

    if (trend == VFL_SIGN_FREE || !column->outline.binned)
        return trend;
    if (k >= column->outline.ordered)
        return VFL_SIGN_FREE;
    return (k >= column->outline.base) == (trend == VFL_SIGN_UP) ? VFL_SIGN_UP : VFL_SIGN_DOWN;
}

/* All its features share one coefficient, and none adds anything. */
static void tie_to_nothing(vfl_party_block *block, const tying *column)
{
    const size_t coefficient = add_coefficient(block, VFL_SIGN_ZERO, true);

    for (size_t k = 0; k < column->outline.features; k++)
        column->map[k] = (vfl_tie){coefficient, 0};
}

/* Weights of evidence follow the trend, either way, and speak against the event. */
static void tie_to_evidence(vfl_party_block *block, const tying *column)
{
    const bool free = column->verdict->trend == VFL_SIGN_FREE;
    const size_t coefficient = add_coefficient(block, free ? VFL_SIGN_FREE : VFL_SIGN_DOWN, true);
    const double *woe = column->verdict->woe;

    for (size_t k = 0; k < column->outline.features; k++)
        column->map[k] =
            (vfl_tie){coefficient, woe[column->steps[k].bin] - woe[column->steps[k].neighbour]};
}

/* The coefficient of an earlier step to the same group of bins, or SIZE_MAX. */
static size_t find_twin(const tying *column, size_t k)
{
    const uint32_t *homes = column->verdict->homes;

    for (size_t other = 0; other < k && column->outline.text; other++)
        if (homes[column->steps[other].bin] == homes[column->steps[k].bin])
            return column->map[other].coefficient;
    return SIZE_MAX;
}

/* A step within a merged bin adds nothing, and the levels of a group share one coefficient. */
static void tie_merged_steps(vfl_party_block *block, const tying *column)
{
    const uint32_t *homes = column->verdict->homes;
    const size_t first = block->size;

    for (size_t k = 0; k < column->outline.features; k++) {
        const vfl_bin_step step = column->steps[k];
        if (homes[step.bin] == homes[step.neighbour]) {
            column->map[k] = (vfl_tie){first, 0};
            continue;
        }
        column->map[k] = (vfl_tie){find_twin(column, k), 1};
        if (column->map[k].coefficient == SIZE_MAX)
            column->map[k].coefficient = add_coefficient(block, sign_of_feature(column, k), false);
    }
    if (block->size == first)
        tie_to_nothing(block, column);
    block->whole[first] = block->size == first + 1;
}

/* Each feature keeps a coefficient of its own, and any factor that it has. */
static void leave_untied(vfl_party_block *block, const tying *column)
{
    for (size_t k = 0; k < column->outline.features; k++) {
        vfl_sign sign = block->signs[column->served_first + k];
        if (column->verdict->fate != VFL_COLUMN_KEPT)
            sign = VFL_SIGN_ZERO;
        else if (column->outline.finds_trend && sign != VFL_SIGN_ZERO)
            sign = sign_of_feature(column, k);
        column->map[k].coefficient =
            add_coefficient(block, sign, block->whole[column->served_first + k]);
    }
}

static vfl_status tie_bins(vfl_problem *problem, size_t host, vfl_tie *map, vfl_error *err)
{
    const vfl_party *party = problem->session->party;
    const vfl_party_statistics *statistics = &problem->statistics[host];
    vfl_party_block *block = &problem->blocks[host];
    size_t served = 0;

    block->size = 0;
    for (size_t c = 0, outlined = 0; c < statistics->columns; c++) {
        const tying column = {.outline = statistics->outlines[c],
                              .verdict = &statistics->verdicts[c],
                              .steps =
                                  statistics->steps != NULL ? statistics->steps + outlined : NULL,
                              .served_first = served,
                              .map = map + served};
        const bool gone = column.outline.binned && column.verdict->fate != VFL_COLUMN_KEPT;
        const bool stepped = column.outline.binned && column.steps != NULL;
        outlined += column.outline.features;
        if (gone && statistics->told_drops)
            continue;
        served += column.outline.features;
        if (served > block->served)
            break;
        if (gone)
            tie_to_nothing(block, &column);
        else if (stepped && party->options[host].woe)
            tie_to_evidence(block, &column);
        else if (stepped && column.outline.fine)
            tie_merged_steps(block, &column);
        else
            leave_untied(block, &column);
    }
    return served == block->served ? VFL_OK : vfl_out_of_range(party, host, "bin-outline", err);
}

static vfl_status use_map(vfl_party_block *block, vfl_arena *arena, const vfl_tie *map,
                          vfl_error *err)
{
    block->map = map;
    if (block->gram == NULL)
        return VFL_OK;
    double *gram = VFL_NEW(arena, double, (block->size * block->size));
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < block->served; i++)
        for (size_t j = 0; j < block->served; j++)
            gram[map[i].coefficient * block->size + map[j].coefficient] +=
                map[i].factor * map[j].factor * block->gram[i * block->served + j];
    block->gram = gram;
    return VFL_OK;
}

static vfl_status tie_columns(vfl_problem *problem, vfl_arena *scratch, const vfl_matrix *none,
                              vfl_error *err)
{
    const size_t parties = vfl_problem_job(problem)->party_count;
    vfl_tie *maps = VFL_NEW(&problem->arena, vfl_tie, problem->served);
    size_t bins = 0;
    bool any_open = false;

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    for (size_t host = VFL_FIRST_HOST; host < parties; host++) {
        const vfl_party_block *block = &problem->blocks[host];
        for (size_t j = 0; j < block->served; j++)
            maps[block->served_first + j] = (vfl_tie){j, 1};
        bins += problem->statistics[host].counts.bins;
        any_open |= !block->closed;
    }
    const bool scaled = any_open && problem->shown.target.weight != NULL;
    if (scaled)
        VFL_TRY(scale_by_weights(problem, maps, scratch, none, err));

    problem->host_bins.items = VFL_NEW(&problem->arena, vfl_host_bin, bins);
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    problem->size = problem->blocks[VFL_GUEST].size;
    for (size_t host = VFL_FIRST_HOST; host < parties; host++) {
        const vfl_party_statistics *bin_statistics = &problem->statistics[host];
        vfl_party_block *block = &problem->blocks[host];
        if (bin_statistics->columns > 0 && bin_statistics->verdicts != NULL) {
            report_bins(problem, host);
            VFL_TRY(tie_bins(problem, host, maps + block->served_first, err));
        }
        if (!block->closed &&
            (scaled || bin_statistics->steps != NULL || bin_statistics->min_iv > 0))
            VFL_TRY(use_map(block, &problem->arena, maps + block->served_first, err));
        block->first = problem->size;
        problem->size += block->size;
    }
    return VFL_OK;
}

vfl_status vfl_tie_columns(vfl_problem *problem, vfl_error *err)
{
    const vfl_matrix none = {.rows = problem->rows};
    vfl_arena scratch = {0};

    if (vfl_is_trusting(problem->session->party))
        return VFL_OK;
    const vfl_status status = tie_columns(problem, &scratch, &none, err);
    vfl_design_close(&problem->session->designs[VFL_FOR_STATISTICS]);
    vfl_arena_free(&scratch);
    return status;
}
