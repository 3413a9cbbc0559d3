#include "fl/learn/ties.h"

#include "core/solver/vector.h"
#include "fl/privacy/consent.h"

/* Of a column's unweighted variance: less is lost in the last place of its square. */
#define LEAST_VARIANCE 1e-7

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

/* Add a column's bins that have any rows to the guest's table, and give its information value. */
static double list_bins(vfl_host_bins *table, size_t host, size_t column, vfl_bin_counts counts,
                        const double *woe)
{
    const double weight = vfl_norm_1(counts.weights, counts.bins);
    const double events = vfl_norm_1(counts.events, counts.bins);
    double iv = 0;

    for (size_t bin = 0; bin < counts.bins; bin++) {
        vfl_bin_summary about = {.rows = counts.weights[bin], .events = counts.events[bin]};
        about.evidence = vfl_bin_evidence(about.rows, about.events, weight, events);
        about.evidence.woe = woe[bin];
        iv += about.evidence.iv;
        if (about.rows > 0)
            table->items[table->count++] = (vfl_host_bin){host, column + 1, bin + 1, about};
    }
    return iv;
}

/* The block's signs and flags move from its served columns down to its coefficients. */
static vfl_status tie_bins(vfl_problem *problem, size_t host, vfl_tie *map, double *woe,
                           vfl_error *err)
{
    const vfl_party_statistics *bin_statistics = &problem->statistics[host];
    vfl_party_block *block = &problem->blocks[host];
    vfl_bin_counts counts = bin_statistics->counts;

    if (bin_statistics->features != block->served)
        return vfl_out_of_range(problem->session->party, host, "bin-outline", err);
    block->size = 0;
    for (size_t c = 0, j = 0; c < bin_statistics->columns; c++) {
        const vfl_column_outline column = bin_statistics->outlines[c];
        const bool joined = bin_statistics->steps != NULL && column.binned;
        const vfl_sign trend = joined ? (vfl_sign)column.trend : VFL_SIGN_FREE;
        counts.bins = column.bins;
        if (!vfl_weigh_evidence(woe, counts, column.intervals, trend))
            return vfl_no_memory(err);
        const double iv = list_bins(&problem->host_bins, host, c, counts, woe);
        if (iv < bin_statistics->min_iv)
            vfl_note(problem->data->notes,
                     "column %zu of %s is dropped: its information value, %.4f, is under min_iv",
                     c + 1, vfl_problem_job(problem)->parties[host].name, iv);

        for (size_t feature = 0; feature < column.features; feature++, j++) {
            block->size += !joined || feature == 0;
            const size_t k = map[j].coefficient = block->size - 1;
            block->whole[k] = joined || block->whole[j];
            block->signs[k] = block->signs[j];
            if (joined) {
                map[j].factor =
                    woe[bin_statistics->steps[j].bin] - woe[bin_statistics->steps[j].neighbour];
                /* Weights of evidence follow the trend, either way, and speak against the event. */
                block->signs[k] = trend == VFL_SIGN_FREE ? VFL_SIGN_FREE : VFL_SIGN_DOWN;
            }
            if (iv < bin_statistics->min_iv)
                block->signs[k] = VFL_SIGN_ZERO;
        }
        counts.weights += column.bins;
        counts.events += column.bins;
    }
    return VFL_OK;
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

    double *woe = VFL_NEW(scratch, double, bins);
    problem->host_bins.items = VFL_NEW(&problem->arena, vfl_host_bin, bins);
    if (scratch->failed || problem->arena.failed)
        return vfl_no_memory(err);
    problem->size = problem->blocks[VFL_GUEST].size;
    for (size_t host = VFL_FIRST_HOST; host < parties; host++) {
        const vfl_party_statistics *bin_statistics = &problem->statistics[host];
        vfl_party_block *block = &problem->blocks[host];
        if (bin_statistics->columns > 0 && bin_statistics->counts.events != NULL)
            VFL_TRY(tie_bins(problem, host, maps + block->served_first, woe, err));
        if (!block->closed && (scaled || bin_statistics->steps != NULL))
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
