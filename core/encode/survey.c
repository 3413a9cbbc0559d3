#include "core/encode/survey.h"

#include "core/encode/bins.h"
#include "core/encode/rules.h"
#include "core/solver/vector.h"

#include <assert.h>
#include <stdlib.h>

#define LEAST_VARIANCE 1e-7 /* of the unweighted one: less is lost in the features' last place */
#define LARGEST_VALUE 4000.0

/* A rule's columns: its bins, then how far along them a row is, and then its standardised value,
 * the square of that, and whether it is missing. */
typedef struct {
    size_t bins, alongs, values;
} shape;

static shape shape_of(const vfl_encoder *encoder, const vfl_rule *rule, vfl_survey survey)
{
    const bool text = rule->kind == VFL_COLUMN_TEXT, plain = rule->coding == VFL_PLAIN;

    if (survey == VFL_SURVEY_MOMENTS)
        return (shape){plain && text ? rule->bin_count : 0, 0, plain && !text ? 3 : 0};
    const bool basis = survey == VFL_SURVEY_BASIS;
    return (shape){encoder->binned || (basis && text) ? rule->bin_count : 0,
                   basis && rule->coding == VFL_LINES ? vfl_rule_intervals(rule) : 0,
                   basis && plain && !text};
}

static size_t width_of(shape s)
{
    return s.bins + s.alongs + s.values;
}

/* Rows are walked twice: to count the entries, and then to store them. */
typedef struct {
    const vfl_encoder *encoder;
    vfl_survey survey;
    const vfl_table *table;
    vfl_rows rows;
    double most_leverage;
    vfl_matrix *s;
    vfl_matrix x; /* the features, if their values are wanted */
    size_t *first, *next;
    uint32_t **level_of;
} laying;

static void put(const laying *job, size_t column, size_t row, double value)
{
    if (value == 0)
        return;
    const size_t at = job->next[column]++;
    if (job->s->row != NULL) {
        job->s->row[at] = (uint32_t)row;
        job->s->value[at] =
            fmax(fmin(value, job->survey == VFL_SURVEY_BASIS ? LARGEST_VALUE : INFINITY),
                 job->survey == VFL_SURVEY_BASIS ? -LARGEST_VALUE : -INFINITY);
    }
}

static void put_powers(const laying *job, size_t column, shape s, size_t row, double value)
{
    put(job, column, row, value);
    put(job, column + 1, row, s.values > 1 ? value * value : 0);
}

static void walk(const laying *job, size_t r)
{
    const vfl_rule *rule = &job->encoder->rules[r];
    const shape s = shape_of(job->encoder, rule, job->survey);
    const vfl_column *column = vfl_table_column(job->table, rule->name);
    const size_t first = job->first[r], values = first + s.bins + s.alongs;
    const vfl_matrix *x = &job->x;

    if (rule->kind == VFL_COLUMN_SPARSE) {
        assert(s.values == 0 || x->start != NULL);
        for (size_t at = s.values > 0 ? x->start[r] : 0; s.values > 0 && at < x->start[r + 1]; at++)
            put_powers(job, values, s, x->row[at], x->value[at]);
        return;
    }
    for (size_t i = 0; i < job->rows.count && width_of(s) > 0; i++) {
        const bool text = rule->kind == VFL_COLUMN_TEXT;
        const double value = text ? 0 : vfl_column_numbers(column)[job->rows.index[i]];
        size_t bin = text         ? job->level_of[r][vfl_column_codes(column)[job->rows.index[i]]]
                     : s.bins > 0 ? vfl_rule_bin(rule, value)
                                  : 0;
        bin = bin == VFL_NO_CODE ? vfl_rule_other(rule) : bin;
        const size_t home = s.bins > 0 ? vfl_rule_home(rule, bin) : 0;
        put(job, first + home, i, s.bins > 0);
        if (home < s.alongs)
            put(job, first + s.bins + home, i, vfl_rule_along(rule, bin, value) - 0.5);
        if (s.values > 0)
            put_powers(job, values, s, i, x->dense[r * x->rows + i]);
        /* A few missing cells would single out their rows, and count for little. */
        if (s.values > 1 && job->encoder->low_rank.rank == 0 &&
            (job->most_leverage == 0 || (double)rule->missing * job->most_leverage >= 1))
            put(job, values + 2, i, isnan(value));
    }
}

static void walk_all(const laying *job)
{
#pragma omp parallel for schedule(                                                                 \
    dynamic) if (vfl_worth_threads(job->rows.count, job->encoder->rule_count))
    for (size_t r = 0; r < job->encoder->rule_count; r++)
        walk(job, r);
}

static void cap_squares(const laying *job, double *room)
{
    for (size_t r = 0; r < job->encoder->rule_count; r++) {
        if (shape_of(job->encoder, &job->encoder->rules[r], job->survey).values < 2)
            continue;
        const size_t *start = job->s->start + job->first[r] + 1, count = start[1] - start[0];
        double *squares = job->s->value + start[0], lower = 0, upper = INFINITY;
        for (size_t i = 0; i < job->rows.count; i++)
            room[i] = i < count ? squares[i] : 0;
        vfl_clip_to_leverage(&lower, &upper, room, job->rows.count, job->most_leverage);
        for (size_t i = 0; i < count; i++)
            squares[i] = fmin(squares[i], upper);
    }
}

static vfl_status lay_out(laying *job, vfl_arena *arena, vfl_error *err)
{
    const vfl_encoder *encoder = job->encoder;
    vfl_matrix *s = job->s;
    vfl_notes unspoken = {0};

    job->first = VFL_NEW(arena, size_t, encoder->rule_count);
    job->level_of = VFL_NEW(arena, uint32_t *, encoder->rule_count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t r = 0; r < encoder->rule_count; r++) {
        const vfl_rule *rule = &encoder->rules[r];
        job->first[r] = s->sparse_columns;
        s->sparse_columns += width_of(shape_of(encoder, rule, job->survey));
        if (rule->kind == VFL_COLUMN_TEXT)
            job->level_of[r] = vfl_rule_match_levels(rule, arena, job->table,
                                                     vfl_table_column(job->table, rule->name));
    }
    const vfl_status status =
        job->survey != VFL_SURVEY_BINS
            ? vfl_encoder_apply(encoder, &job->x, job->table, job->rows, false, &unspoken, err)
            : VFL_OK;
    vfl_notes_free(&unspoken);
    VFL_TRY(status);
    double *room = VFL_NEW(arena, double, job->rows.count);
    job->next = VFL_NEW(arena, size_t, s->sparse_columns + 1);
    s->start = calloc(s->sparse_columns + 1, sizeof *s->start);
    s->centre = calloc(s->sparse_columns + 1, sizeof *s->centre);
    if (arena->failed || s->start == NULL || s->centre == NULL)
        return vfl_no_memory(err);
    walk_all(job);
    for (size_t k = 0; k < s->sparse_columns; k++) {
        s->start[k + 1] = s->start[k] + job->next[k];
        job->next[k] = s->start[k];
    }
    s->row = calloc(s->start[s->sparse_columns] + 1, sizeof *s->row);
    s->value = calloc(s->start[s->sparse_columns] + 1, sizeof *s->value);
    if (s->row == NULL || s->value == NULL)
        return vfl_no_memory(err);
    walk_all(job);
    if (job->most_leverage > 0)
        cap_squares(job, room);
    return VFL_OK;
}

vfl_status vfl_survey_matrix(vfl_matrix *out, const vfl_encoder *encoder, vfl_survey survey,
                             const vfl_table *table, vfl_rows rows, double most_leverage,
                             vfl_error *err)
{
    laying job = {encoder, survey, table, rows, most_leverage, .s = out};
    vfl_arena arena = {0};

    *out = (vfl_matrix){.rows = rows.count};
    const vfl_status status = lay_out(&job, &arena, err);
    vfl_matrix_free(&job.x);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_survey_take_moments(vfl_encoder *encoder, const double *means, vfl_error *err)
{
    for (vfl_rule *rule = encoder->rules; rule < encoder->rules + encoder->rule_count; rule++) {
        const shape s = shape_of(encoder, rule, VFL_SURVEY_MOMENTS);
        for (size_t l = 0; l < s.bins; l++)
            rule->shares[l] = fmin(fmax(means[l], LEAST_VARIANCE), 1 - LEAST_VARIANCE);
        if (s.values > 0) {
            const double observed = fmax(1 - means[2], LEAST_VARIANCE), shift = means[0] / observed;
            rule->mean = (rule->kind == VFL_COLUMN_SPARSE ? 0 : rule->mean) + rule->scale * shift;
            rule->scale *= sqrt(fmax(means[1] - observed * shift * shift, LEAST_VARIANCE));
            rule->fill = encoder->low_rank.rank > 0 ? rule->fill : rule->mean;
        }
        means += width_of(s);
    }
    return vfl_encoder_finish(encoder, err);
}

/* Neighbouring intervals that share a weight of evidence. */
typedef struct {
    size_t first;
    double weight, events, woe;
} pool;

/* Pool adjacent violators until the weights of evidence keep to the trend: as the score rises,
 * they fall. It compares those and not the events' rates, since the half a row that stands in for
 * no events can put a small bin out of order. An empty interval joins a neighbour. */
static bool follow_trend(vfl_rule *rule)
{
    const double direction = rule->trend == VFL_SIGN_UP ? -1 : 1;
    const double weight = vfl_norm_1(rule->weights, rule->bin_count),
                 events = vfl_norm_1(rule->events, rule->bin_count);
    pool *pools = calloc(vfl_rule_intervals(rule), sizeof *pools);
    size_t count = 0;

    if (pools == NULL)
        return false;
    for (size_t bin = 0; bin < vfl_rule_intervals(rule); bin++) {
        pool next = {bin, rule->weights[bin], rule->events[bin], rule->woe[bin]};
        for (; count > 0; count--) {
            const pool last = pools[count - 1];
            if (last.weight > 0 && next.weight > 0 && direction * (next.woe - last.woe) > 0)
                break;
            next = (pool){last.first, last.weight + next.weight, last.events + next.events, 0};
            next.woe = vfl_bin_evidence(next.weight, next.events, weight, events).woe;
        }
        pools[count++] = next;
    }
    for (size_t bin = vfl_rule_intervals(rule); bin-- > 0;) {
        count -= bin < pools[count - 1].first;
        rule->woe[bin] = pools[count - 1].woe;
    }
    free(pools);
    return true;
}

vfl_status vfl_survey_take_bins(vfl_encoder *encoder, vfl_survey survey, const double *weights,
                                const double *events, double min_iv, vfl_error *err)
{
    for (size_t r = 0, at = 0; r < encoder->rule_count && encoder->binned; r++) {
        vfl_rule *rule = &encoder->rules[r];
        rule->weights = VFL_NEW(&encoder->arena, double, rule->bin_count);
        rule->events = VFL_NEW(&encoder->arena, double, rule->bin_count);
        VFL_TRY(vfl_arena_check(&encoder->arena, err));
        for (size_t bin = 0; bin < rule->bin_count; bin++) {
            rule->weights[bin] = fmax(weights[at + bin], 0);
            rule->events[bin] = fmin(fmax(events[at + bin], 0), rule->weights[bin]);
        }
        at += width_of(shape_of(encoder, rule, survey));
        const double weight = vfl_norm_1(rule->weights, rule->bin_count),
                     all = vfl_norm_1(rule->events, rule->bin_count);
        for (size_t bin = 0; bin < rule->bin_count && rule->coding == VFL_WOE; bin++)
            rule->woe[bin] =
                vfl_bin_evidence(rule->weights[bin], rule->events[bin], weight, all).woe;
        if (rule->coding == VFL_WOE && rule->trend != VFL_SIGN_FREE && !follow_trend(rule))
            return vfl_no_memory(err);
        const double iv = vfl_column_about(encoder, r).iv;
        if (iv < min_iv)
            rule->dropped = vfl_arena_printf(&encoder->arena,
                                             "its information value, %.4f, is under min_iv", iv);
    }
    return vfl_encoder_finish(encoder, err);
}

void vfl_survey_reconcile(const vfl_encoder *encoder, double *sums, double total)
{
    for (const vfl_rule *rule = encoder->rules; rule < encoder->rules + encoder->rule_count;
         rule++) {
        const shape s = shape_of(encoder, rule, VFL_SURVEY_BASIS);
        double excess = -total, used = 0;
        for (size_t bin = 0; bin < s.bins; bin++) {
            const bool has_rows = rule->rows[bin] > 0 && vfl_rule_home(rule, bin) == bin;
            sums[bin] = has_rows ? sums[bin] : 0;
            excess += sums[bin];
            used += has_rows;
        }
        for (size_t bin = 0; bin < s.bins; bin++)
            sums[bin] -= rule->rows[bin] > 0 && vfl_rule_home(rule, bin) == bin ? excess / used : 0;
        sums += width_of(s);
    }
}

void vfl_survey_to_features(const vfl_encoder *encoder, double *out, const double *sums,
                            double total)
{
    for (const vfl_rule *rule = encoder->rules; rule < encoder->rules + encoder->rule_count;
         rule++) {
        const shape s = shape_of(encoder, rule, VFL_SURVEY_BASIS);
        const vfl_feature *features = encoder->features + rule->first_feature;
        double *own = out + rule->first_feature;
        for (size_t k = 0; k < vfl_rule_features(rule); k++)
            own[k] = -total * features[k].mean / features[k].scale;
        if (s.values > 0)
            *own = sums[s.bins] + (rule->kind == VFL_COLUMN_SPARSE ? *own : 0);
        for (size_t bin = 0; bin < s.bins && s.values == 0; bin++) {
            const vfl_run middle = vfl_rule_run(rule, bin, 0.5), top = vfl_rule_run(rule, bin, 1.5);
            for (size_t k = 0; k < middle.count; k++)
                own[middle.first + k] +=
                    (vfl_run_value(middle, k) * sums[bin] +
                     (bin < s.alongs
                          ? (vfl_run_value(top, k) - vfl_run_value(middle, k)) * sums[s.bins + bin]
                          : 0)) /
                    features[middle.first + k].scale;
        }
        sums += width_of(s);
    }
}
