#include "core/encode/bin_statistics.h"

#include "core/encode/bins.h"
#include "core/encode/rules.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_VARIANCE 1e-7 /* of the unweighted one: less is lost in the features' last place */

/* A rule's columns: its bins, then how far along them a row is, and then its standardised value,
 * the square of that, and whether it is missing. */
typedef struct {
    size_t bins, alongs, values;
} shape;

/* Label noise is drawn for the basis before any bins are merged, so that stays the basis. */
static const vfl_rule *basis_rule(const vfl_rule *rule)
{
    return rule->fine != NULL ? rule->fine : rule;
}

static shape shape_of(const vfl_encoder *encoder, const vfl_rule *rule,
                      vfl_statistics_kind bin_statistics)
{
    const bool text = rule->kind == VFL_COLUMN_TEXT, plain = rule->coding == VFL_PLAIN;

    if (bin_statistics == VFL_STATISTICS_MOMENTS)
        return (shape){plain && text ? rule->bin_count : 0, 0, plain && !text ? 3 : 0};
    const bool basis = bin_statistics == VFL_STATISTICS_BASIS;
    const size_t bins = basis ? basis_rule(rule)->bin_count : rule->bin_count;
    return (shape){encoder->binned || (basis && text) ? bins : 0,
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
    vfl_statistics_kind bin_statistics;
    const vfl_table *table;
    vfl_rows rows;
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
        job->s->value[at] = value;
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
    const shape s = shape_of(job->encoder, rule, job->bin_statistics);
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
        if (s.values > 1 && job->encoder->low_rank.rank == 0)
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
        s->sparse_columns += width_of(shape_of(encoder, rule, job->bin_statistics));
        if (rule->kind == VFL_COLUMN_TEXT)
            job->level_of[r] = vfl_rule_match_levels(rule, arena, job->table,
                                                     vfl_table_column(job->table, rule->name));
    }
    const vfl_status status =
        job->bin_statistics != VFL_STATISTICS_BINS
            ? vfl_encoder_apply(encoder, &job->x, job->table, job->rows, false, &unspoken, err)
            : VFL_OK;
    vfl_notes_free(&unspoken);
    VFL_TRY(status);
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
    return VFL_OK;
}

vfl_status vfl_statistics_matrix(vfl_matrix *out, const vfl_encoder *encoder,
                                 vfl_statistics_kind bin_statistics, const vfl_table *table,
                                 vfl_rows rows, vfl_error *err)
{
    laying job = {.encoder = encoder,
                  .bin_statistics = bin_statistics,
                  .table = table,
                  .rows = rows,
                  .s = out};
    vfl_arena arena = {0};

    *out = (vfl_matrix){.rows = rows.count};
    const vfl_status status = lay_out(&job, &arena, err);
    vfl_matrix_free(&job.x);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_statistics_take_moments(vfl_encoder *encoder, const double *means, vfl_error *err)
{
    for (vfl_rule *rule = encoder->rules; rule < encoder->rules + encoder->rule_count; rule++) {
        const shape s = shape_of(encoder, rule, VFL_STATISTICS_MOMENTS);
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

/* Keep the bins that have a place among the merged ones, and add up their rows. */
static void compact_intervals(vfl_rule *rule, uint32_t *place, const uint32_t *homes)
{
    const vfl_rule *fine = rule->fine;
    const size_t intervals = vfl_rule_intervals(fine);

    rule->bin_count = rule->cuts.count = 0;
    for (size_t bin = 0; bin < fine->bin_count; bin++) {
        const bool has_place = homes[bin] == bin || bin >= intervals;
        place[bin] = has_place ? (uint32_t)rule->bin_count++ : place[homes[bin]];
        rule->rows[place[bin]] += fine->rows[bin];
        if (!has_place)
            continue;
        if (bin > 0 && bin < intervals)
            rule->cuts.items[rule->cuts.count++] = fine->cuts.items[bin - 1];
        rule->weights[place[bin]] = rule->weights[bin];
        rule->events[place[bin]] = rule->events[bin];
        rule->woe[place[bin]] = rule->woe[bin];
        rule->homes[place[bin]] = place[homes[bin]];
    }
    rule->base = place[fine->base];
}

/* A number loses the cuts between merged bins. Text keeps its levels, and gets groups of them. */
static vfl_status merge_rule(vfl_rule *rule, vfl_arena *arena, uint32_t *homes, vfl_error *err)
{
    rule->unmerged = false;
    if (rule->kind == VFL_COLUMN_TEXT) {
        vfl_rule_set_homes(rule, arena, homes);
        return vfl_arena_check(arena, err);
    }
    vfl_rule *fine = VFL_NEW(arena, vfl_rule, 1);
    uint32_t *place = VFL_NEW(arena, uint32_t, rule->bin_count);
    VFL_TRY(vfl_arena_check(arena, err));
    *fine = *rule;
    rule->fine = fine;
    rule->bin_of_fine = place;
    rule->cuts.items = VFL_NEW(arena, double, fine->cuts.count);
    rule->rows = VFL_NEW(arena, double, fine->bin_count);
    rule->homes = VFL_NEW(arena, uint32_t, fine->bin_count);
    VFL_TRY(vfl_arena_check(arena, err));
    compact_intervals(rule, place, homes);
    return VFL_OK;
}

/* A plain number keeps its one feature, which is held at 0. */
static void drop_rule(vfl_rule *rule, const char *why)
{
    rule->dropped = why;
    rule->featureless = rule->coding != VFL_PLAIN;
}

static vfl_status take_column(vfl_encoder *encoder, size_t r, vfl_bin_counts counts,
                              vfl_bin_terms terms, vfl_error *err)
{
    vfl_arena *arena = &encoder->arena;
    vfl_rule *rule = &encoder->rules[r];
    const size_t bins = rule->bin_count;
    vfl_bin_verdict verdict = {.homes = VFL_NEW(arena, uint32_t, bins),
                               .woe = VFL_NEW(arena, double, bins)};

    rule->weights = VFL_NEW(arena, double, bins);
    rule->events = VFL_NEW(arena, double, bins);
    VFL_TRY(vfl_arena_check(arena, err));
    memcpy(rule->weights, counts.weights, bins * sizeof(double));
    memcpy(rule->events, counts.events, bins * sizeof(double));
    if (!vfl_judge_bins(&verdict, (vfl_bin_counts){bins, rule->weights, rule->events},
                        vfl_statistics_outline(encoder, r), terms))
        return vfl_no_memory(err);
    rule->woe = verdict.woe;
    rule->trend = verdict.trend;
    rule->finds_trend = false;
    if (verdict.fate == VFL_COLUMN_WEAK)
        drop_rule(rule, vfl_arena_printf(arena, "its information value, %.4f, is under min_iv",
                                         verdict.iv));
    if (verdict.fate == VFL_COLUMN_FLAT)
        drop_rule(rule, VFL_WHY_FLAT);
    return rule->unmerged ? merge_rule(rule, arena, verdict.homes, err) : VFL_OK;
}

vfl_status vfl_statistics_take_bins(vfl_encoder *encoder, vfl_bin_counts counts,
                                    vfl_bin_terms terms, vfl_error *err)
{
    for (size_t r = 0; r < encoder->rule_count && encoder->binned; r++) {
        const size_t bins = encoder->rules[r].bin_count;
        VFL_TRY(take_column(encoder, r, counts, terms, err));
        counts.weights += bins;
        counts.events += bins;
    }
    encoder->may_shrink = false;
    return vfl_encoder_finish(encoder, err);
}

vfl_status vfl_statistics_take_drops(vfl_encoder *encoder, const uint8_t *dropped, vfl_error *err)
{
    encoder->may_shrink = false;
    if (dropped == NULL)
        return VFL_OK;
    for (size_t r = 0; r < encoder->rule_count; r++)
        if (dropped[r] != 0)
            drop_rule(&encoder->rules[r], "the guest found that it says too little of the label");
    return vfl_encoder_finish(encoder, err);
}

bool vfl_statistics_may_shrink(const vfl_encoder *encoder)
{
    return encoder->may_shrink;
}

vfl_column_outline vfl_statistics_outline(const vfl_encoder *encoder, size_t column)
{
    const vfl_rule *rule = &encoder->rules[column];

    return (vfl_column_outline){
        .features = (uint32_t)vfl_rule_features(rule),
        .ordered = (uint32_t)vfl_rule_ordered_features(rule),
        .bins = (uint32_t)shape_of(encoder, rule, VFL_STATISTICS_BINS).bins,
        .intervals = (uint32_t)vfl_rule_intervals(rule),
        .basis = (uint32_t)width_of(shape_of(encoder, rule, VFL_STATISTICS_BASIS)),
        .base = (uint32_t)rule->base,
        .trend = rule->trend,
        .binned = rule->coding != VFL_PLAIN,
        .text = rule->kind == VFL_COLUMN_TEXT,
        .fine = rule->unmerged,
        .finds_trend = rule->finds_trend};
}

vfl_status vfl_statistics_use_steps(vfl_encoder *encoder, vfl_error *err)
{
    for (size_t r = 0; r < encoder->rule_count; r++)
        if (encoder->rules[r].coding == VFL_WOE)
            encoder->rules[r].coding = VFL_STEPS;
    return vfl_encoder_finish(encoder, err);
}

void vfl_statistics_steps(vfl_bin_step *out, const vfl_encoder *encoder)
{
    for (size_t r = 0; r < encoder->rule_count; r++) {
        const vfl_rule *rule = &encoder->rules[r];
        vfl_bin_step *steps = out + rule->first_feature;
        const uint32_t base = (uint32_t)rule->base;
        if (rule->coding != VFL_STEPS || rule->featureless)
            continue;
        for (uint32_t bin = 0; bin < rule->bin_count; bin++) {
            if (vfl_rule_home(rule, bin) == base)
                continue;
            if (bin < base)
                steps[bin] = (vfl_bin_step){bin, bin + 1};
            else if (bin < vfl_rule_intervals(rule))
                steps[bin - 1] = (vfl_bin_step){bin, bin - 1};
            else
                steps[vfl_rule_run(rule, bin, 0).first] = (vfl_bin_step){bin, base};
        }
    }
}

size_t vfl_statistics_standardised(const vfl_encoder *encoder)
{
    return encoder->binned ? encoder->number_count : encoder->feature_count;
}

/* The value of a rule's feature k in a bin of the basis, before it is centred and scaled. */
static double raw_feature(const vfl_rule *rule, size_t k, size_t bin, double along)
{
    const vfl_run run =
        vfl_rule_run(rule, rule->fine != NULL ? rule->bin_of_fine[bin] : bin, along);

    return k >= run.first && k < run.first + run.count ? vfl_run_value(run, k - run.first) : 0;
}

static bool has_rows(const vfl_rule *rule, size_t bin)
{
    const vfl_rule *basis = basis_rule(rule);

    return basis->rows[bin] > 0 &&
           (basis->kind == VFL_COLUMN_TEXT || vfl_rule_home(basis, bin) == bin);
}

/* Add an entry to the last column, or while the matrix has no arrays only count it. */
static void append(vfl_matrix *m, size_t *stored, size_t row, double value)
{
    if (m->row != NULL) {
        m->row[*stored] = (uint32_t)row;
        m->value[*stored] = value;
    }
    ++*stored;
}

/* The column of M for a rule's feature k. The rule's sums start at row `first`. */
static void append_feature(vfl_matrix *m, size_t *stored, const vfl_encoder *encoder,
                           const vfl_rule *rule, size_t k, size_t first)
{
    const shape s = shape_of(encoder, rule, VFL_STATISTICS_BASIS);
    const vfl_feature *feature = &encoder->features[rule->first_feature + k];
    double sum = 0, used = 0;

    if (s.values > 0) {
        if (rule->kind == VFL_COLUMN_SPARSE)
            append(m, stored, 0, -feature->mean / feature->scale);
        append(m, stored, first + s.bins, 1);
        return;
    }
    for (size_t bin = 0; bin < s.bins; bin++) {
        sum += has_rows(rule, bin) ? raw_feature(rule, k, bin, 0.5) : 0;
        used += has_rows(rule, bin);
    }
    append(m, stored, 0, (sum / used - feature->mean) / feature->scale);
    for (size_t bin = 0; bin < s.bins; bin++)
        if (has_rows(rule, bin))
            append(m, stored, first + bin,
                   (raw_feature(rule, k, bin, 0.5) - sum / used) / feature->scale);
    for (size_t bin = 0; bin < s.alongs; bin++) {
        const double rise = raw_feature(rule, k, bin, 1) - raw_feature(rule, k, bin, 0);
        if (rise != 0)
            append(m, stored, first + s.bins + bin, rise / feature->scale);
    }
}

static void append_features(vfl_matrix *m, const vfl_encoder *encoder, size_t first)
{
    size_t stored = 0;

    for (size_t r = 0; r < encoder->rule_count; r++) {
        const vfl_rule *rule = &encoder->rules[r];
        for (size_t k = 0; k < vfl_rule_features(rule); k++) {
            append_feature(m, &stored, encoder, rule, k, first);
            m->start[rule->first_feature + k + 1] = stored;
        }
        first += width_of(shape_of(encoder, rule, VFL_STATISTICS_BASIS));
    }
}

vfl_status vfl_statistics_to_features(vfl_matrix *out, const vfl_encoder *encoder, size_t first,
                                      size_t rows, vfl_error *err)
{
    const size_t columns = encoder->feature_count;

    *out = (vfl_matrix){.rows = rows, .sparse_columns = columns};
    out->start = calloc(columns + 1, sizeof *out->start);
    out->centre = calloc(columns + 1, sizeof *out->centre);
    if (out->start == NULL || out->centre == NULL)
        return vfl_no_memory(err);
    append_features(out, encoder, first);
    out->row = calloc(out->start[columns] + 1, sizeof *out->row);
    out->value = calloc(out->start[columns] + 1, sizeof *out->value);
    if (out->row == NULL || out->value == NULL)
        return vfl_no_memory(err);
    append_features(out, encoder, first);
    return VFL_OK;
}
