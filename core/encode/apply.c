#include "core/encode/rules.h"

#include "core/base/huge_pages.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_COUNTS 8 /* in a line of the cache */
#define STRIPE 65536  /* rows that one thread takes from one column */

/* What one rule met in the rows. */
typedef struct {
    const vfl_column *column; /* NULL for an index that a sparse file never uses */
    uint32_t *level_of;       /* for text: the rule's level for each code, or VFL_NO_CODE */
    size_t missing, unseen;
    bool overflow;
} progress;

typedef struct {
    const vfl_encoder *encoder;
    const vfl_table *table;
    vfl_rows rows;
    vfl_matrix *x;
    progress *of; /* beside the rules */
    size_t *next; /* where each sparse column's next entry goes, or at first how many it has */
    vfl_arena scratch;
} encoding;

/* Give each code that matched no level the one level, if any, that is only spelt differently. */
static bool match_respelt(uint32_t *level_of, const vfl_rule *rule, vfl_arena *arena,
                          const vfl_dictionary *seen)
{
    uint32_t *owner = VFL_NEW(arena, uint32_t, rule->levels.count);
    vfl_dictionary folded = {0};
    bool ok = owner != NULL;

    for (uint32_t l = 0; ok && l < rule->levels.count; l++) {
        const size_t before = folded.count;
        char *text = vfl_level_normal(rule->levels.items[l], true);
        const uint32_t code = text != NULL ? vfl_dictionary_add(&folded, text) : VFL_NO_CODE;
        free(text);
        ok = code != VFL_NO_CODE;
        if (ok)
            owner[code] = code == before ? l : VFL_NO_CODE;
    }
    for (size_t code = 1; ok && code < seen->count; code++) {
        if (level_of[code] != VFL_NO_CODE)
            continue;
        char *text = vfl_level_normal(vfl_dictionary_text(seen, code), true);
        const uint32_t found = text != NULL ? vfl_dictionary_find(&folded, text) : VFL_NO_CODE;
        level_of[code] = found != VFL_NO_CODE ? owner[found] : VFL_NO_CODE;
        ok = text != NULL;
        free(text);
    }
    vfl_dictionary_free(&folded);
    return ok;
}

uint32_t *vfl_rule_match_levels(const vfl_rule *rule, vfl_arena *arena, const vfl_table *table,
                                const vfl_column *column)
{
    const vfl_dictionary *seen = &column->levels;
    uint32_t *level_of = VFL_NEW(arena, uint32_t, seen->count);
    size_t matched = 0;

    if (level_of == NULL)
        return NULL;
    memset(level_of, 0xff, seen->count * sizeof *level_of);
    for (uint32_t l = 0; l < rule->levels.count; l++) {
        const uint32_t code = vfl_dictionary_find(seen, rule->levels.items[l]);
        if (code != VFL_NO_CODE)
            level_of[code] = l;
        matched += code != VFL_NO_CODE && code > 0;
    }
    return !table->later || matched + 1 == seen->count || match_respelt(level_of, rule, arena, seen)
               ? level_of
               : NULL;
}

static vfl_status match_columns(encoding *job, vfl_error *err)
{
    for (size_t r = 0; r < job->encoder->rule_count; r++) {
        const vfl_rule *rule = &job->encoder->rules[r];
        const vfl_column *column = job->of[r].column = vfl_table_column(job->table, rule->name);
        if (column == NULL ? !job->table->sparse || rule->kind != VFL_COLUMN_SPARSE
                           : column->kind != rule->kind || column->role != VFL_ROLE_FEATURE)
            return vfl_fail(err, VFL_EINPUT,
                            "%s has no column \"%s\" like the one that the model "
                            "was trained on",
                            job->table->path, vfl_excerpt_of(rule->name).text);
        if (column != NULL && rule->kind == VFL_COLUMN_TEXT &&
            (job->of[r].level_of =
                 vfl_rule_match_levels(rule, &job->scratch, job->table, column)) == NULL)
            return vfl_no_memory(err);
    }
    return VFL_OK;
}

void vfl_encoder_gather(const vfl_encoder *encoder, vfl_gaps out, const vfl_table *table,
                        vfl_rows rows)
{
#pragma omp parallel for schedule(dynamic) if (vfl_worth_threads(out.rows, out.columns))
    for (size_t j = 0; j < out.columns; j++) {
        const vfl_rule *rule = &encoder->rules[j];
        const double *numbers = vfl_column_numbers(vfl_table_column(table, rule->name));
        for (size_t i = 0; i < out.rows; i++)
            out.cells[j * out.rows + i] =
                (vfl_rule_clip(rule, numbers[rows.index[i]]) - rule->fill) / rule->spread;
    }
}

/* With `imputed`, `out` already holds the low-rank model's value for each missing cell. */
static void encode_stripe(double *out, progress *state, const vfl_rule rule, vfl_rows rows,
                          bool imputed)
{
    const double *numbers = vfl_column_numbers(state->column);
    size_t missing = 0;
    bool overflow = false;

    for (size_t i = 0; i < rows.count; i++) {
        double value = vfl_rule_clip(&rule, numbers[rows.index[i]]);
        if (isnan(value)) {
            missing++;
            value = imputed ? rule.fill + rule.spread * out[i] : rule.fill;
        }
        out[i] = (value - rule.mean) / rule.scale;
        overflow |= !isfinite(out[i]);
    }
#pragma omp critical(vfl_encode_stripe)
    {
        state->missing += missing;
        state->overflow |= overflow;
    }
}

static void encode_numbers(encoding *job, bool intercept)
{
    const vfl_encoder *encoder = job->encoder;
    const size_t rows = job->rows.count, columns = job->x->dense_columns;
    const size_t stripes = vfl_ceil_div(rows, STRIPE);
    const bool imputed = encoder->low_rank.rank > 0;

    if (imputed) {
        const vfl_gaps gaps = {rows, encoder->number_count, job->x->dense + intercept * rows};
        vfl_encoder_gather(encoder, gaps, job->table, job->rows);
        vfl_impute_fill(&encoder->low_rank, gaps);
    }
#pragma omp parallel for schedule(dynamic) if (vfl_worth_threads(rows, columns))
    for (size_t task = 0; task < columns * stripes; task++) {
        const size_t j = task / stripes, first = task % stripes * STRIPE;
        const vfl_rows stripe = {vfl_min(STRIPE, rows - first), job->rows.index + first};
        double *out = job->x->dense + j * rows + first;
        if (j >= intercept)
            encode_stripe(out, &job->of[j - intercept], encoder->rules[j - intercept], stripe,
                          imputed);
        else
            for (size_t i = 0; i < stripe.count; i++)
                out[i] = 1;
    }
}

/* Threads walk different rules, so those keep their counts apart in the cache. */
static size_t *next_of(const encoding *job, size_t feature)
{
    const vfl_encoder *encoder = job->encoder;

    return job->next + feature - encoder->number_count +
           (encoder->sparse ? 0 : LINE_COUNTS * encoder->features[feature].column);
}

/* The sparse columns are walked twice: to count their entries, and then to store them. */
static void put(encoding *job, size_t feature, size_t row, double raw)
{
    const size_t at = (*next_of(job, feature))++;

    if (job->x->row != NULL) {
        job->x->row[at] = (uint32_t)row;
        job->x->value[at] = raw / job->encoder->features[feature].scale;
    }
}

static void walk_bins(encoding *job, const vfl_rule *rule, progress *state)
{
    const bool text = rule->kind == VFL_COLUMN_TEXT;
    size_t missing = 0, unseen = 0;

    for (size_t i = 0; i < job->rows.count; i++) {
        const uint32_t row = job->rows.index[i],
                       code = text ? vfl_column_codes(state->column)[row] : 1;
        const double value = text ? 0 : vfl_column_numbers(state->column)[row];
        size_t bin = text ? state->level_of[code] : vfl_rule_bin(rule, value);
        missing += code == 0 || isnan(value);
        if (bin == VFL_NO_CODE) {
            unseen += !rule->pooled;
            if (!rule->pooled)
                continue;
            bin = vfl_rule_other(rule);
        }
        const vfl_run run = vfl_rule_run(rule, bin, vfl_rule_along(rule, bin, value));
        for (size_t k = 0; k < run.count; k++)
            if (vfl_run_value(run, k) != 0)
                put(job, rule->first_feature + run.first + k, i, vfl_run_value(run, k));
    }
    state->missing = missing;
    state->unseen = unseen;
}

/* `rule_of` has 1 + the rule for each of the file's indices, or 0. */
static void walk_entries(encoding *job, const size_t *rule_of)
{
    const size_t *start = job->table->entry_start.data;
    const vfl_entry *entries = job->table->entries.data;

    for (size_t i = 0; i < job->rows.count; i++) {
        const size_t row = job->rows.index[i];
        for (const vfl_entry *entry = entries + start[row]; entry < entries + start[row + 1];
             entry++) {
            const size_t r = rule_of[entry->index];
            if (r == 0 || entry->value == 0)
                continue;
            put(job, r - 1, i, entry->value);
            job->of[r - 1].overflow |= !isfinite(entry->value / job->encoder->rules[r - 1].scale);
        }
    }
}

static void walk(encoding *job, const size_t *rule_of)
{
    const vfl_encoder *encoder = job->encoder;

    if (encoder->sparse) {
        if (job->table->entries.bytes > 0)
            walk_entries(job, rule_of);
        return;
    }
#pragma omp parallel for schedule(                                                                 \
    dynamic) if (vfl_worth_threads(job->rows.count, encoder->rule_count - encoder->number_count))
    for (size_t r = encoder->number_count; r < encoder->rule_count; r++)
        walk_bins(job, &encoder->rules[r], &job->of[r]);
}

static vfl_status encode_sparse(encoding *job, vfl_error *err)
{
    const vfl_encoder *encoder = job->encoder;
    vfl_matrix *x = job->x;
    size_t *rule_of = VFL_NEW(&job->scratch, size_t, job->table->indices.count);

    job->next =
        VFL_NEW(&job->scratch, size_t,
                x->sparse_columns + (encoder->sparse ? 0 : LINE_COUNTS * encoder->rule_count));
    x->start = calloc(x->sparse_columns + 1, sizeof *x->start);
    x->centre = calloc(x->sparse_columns + 1, sizeof *x->centre);
    if (job->scratch.failed || x->start == NULL || x->centre == NULL)
        return vfl_no_memory(err);
    for (size_t r = 0; encoder->sparse && r < encoder->rule_count; r++)
        if (job->of[r].column != NULL)
            rule_of[job->of[r].column->index] = r + 1;

    walk(job, rule_of);
    for (size_t k = 0; k < x->sparse_columns; k++) {
        const vfl_feature *feature = &encoder->features[encoder->number_count + k];
        size_t *next = next_of(job, encoder->number_count + k);
        x->centre[k] = feature->mean / feature->scale;
        x->start[k + 1] = x->start[k] + *next;
        *next = x->start[k];
    }
    x->row = calloc(x->start[x->sparse_columns] + 1, sizeof *x->row);
    x->value = calloc(x->start[x->sparse_columns] + 1, sizeof *x->value);
    if (x->row == NULL || x->value == NULL)
        return vfl_no_memory(err);
    vfl_prefer_huge_pages(x->row, x->start[x->sparse_columns] * sizeof *x->row);
    vfl_prefer_huge_pages(x->value, x->start[x->sparse_columns] * sizeof *x->value);
    walk(job, rule_of);
    return VFL_OK;
}

static vfl_status refuse_missing(const encoding *job, const vfl_column *column, vfl_error *err)
{
    size_t first = job->table->rows;

    for (size_t i = 0; i < job->rows.count; i++) {
        const size_t row = job->rows.index[i];
        if (column->kind == VFL_COLUMN_TEXT ? vfl_column_codes(column)[row] == 0
                                            : isnan(vfl_column_numbers(column)[row]))
            first = vfl_min(first, row);
    }
    return vfl_fail(err, VFL_EINPUT,
                    "%s, line %zu: column \"%s\" has no value, and \"missing\" is "
                    "\"refuse\"",
                    job->table->path, vfl_table_line(job->table, first),
                    vfl_excerpt_of(column->name).text);
}

static vfl_status report(const encoding *job, vfl_notes *notes, vfl_error *err)
{
    const vfl_encoder *encoder = job->encoder;
    const char *path = job->table->path;
    vfl_listing numbers = {0}, texts = {0}, pooled = {0}, unseen = {0};
    char part[48] = ""; /* so that training and held-out rows can be told apart */

    if (job->rows.count < job->table->rows)
        snprintf(part, sizeof part, ", in %zu of its rows", job->rows.count);
    for (size_t r = 0; r < encoder->rule_count; r++) {
        const progress *state = &job->of[r];
        const vfl_rule *rule = &encoder->rules[r];
        const char *name = rule->name;
        if (state->overflow)
            return vfl_fail(err, VFL_EINPUT, "%s: column \"%s\" has a number too large to scale",
                            path, vfl_excerpt_of(name).text);
        if (state->missing > 0 && encoder->missing == VFL_MISSING_REFUSE)
            return refuse_missing(job, state->column, err);
        if (rule->kind == VFL_COLUMN_NUMBER && rule->coding != VFL_PLAIN)
            continue;
        if (state->missing > 0 && rule->kind == VFL_COLUMN_NUMBER)
            vfl_listing_add(&numbers, name, state->missing);
        else if (state->missing > 0 && state->level_of[0] != VFL_NO_CODE)
            vfl_listing_add(&texts, name, state->missing);
        else if (state->missing > 0 && rule->pooled)
            vfl_listing_add(&pooled, name, state->missing);
        if (state->unseen > 0)
            vfl_listing_add(&unseen, name, state->unseen);
    }
    if (numbers.count > 0)
        vfl_note(notes, "%s%s: missing numbers are filled with %s: %s", path, part,
                 encoder->low_rank.rank > 0 ? "low-rank estimates" : "the training mean",
                 numbers.text);
    if (texts.count > 0)
        vfl_note(notes, "%s%s: missing text is a level of its own: %s", path, part, texts.text);
    if (pooled.count > 0)
        vfl_note(notes, "%s%s: missing text is pooled with the rare levels: %s", path, part,
                 pooled.text);
    if (unseen.count > 0)
        vfl_warn(notes, "%s%s: levels that training never saw count as the base level: %s", path,
                 part, unseen.text);
    return VFL_OK;
}

static vfl_status encode(encoding *job, bool intercept, vfl_notes *notes, vfl_error *err)
{
    const vfl_encoder *encoder = job->encoder;
    vfl_matrix *x = job->x;

    *x = (vfl_matrix){.rows = job->rows.count,
                      .dense_columns = intercept + encoder->number_count,
                      .sparse_columns = encoder->feature_count - encoder->number_count};
    x->dense = malloc((x->rows * x->dense_columns + 1) * sizeof *x->dense);
    job->of = VFL_NEW(&job->scratch, progress, encoder->rule_count);
    if (x->dense == NULL || job->of == NULL)
        return vfl_no_memory(err);
    vfl_prefer_huge_pages(x->dense, x->rows * x->dense_columns * sizeof *x->dense);
    VFL_TRY(match_columns(job, err));
    encode_numbers(job, intercept);
    if (x->sparse_columns > 0)
        VFL_TRY(encode_sparse(job, err));
    return report(job, notes, err);
}

vfl_status vfl_encoder_apply(const vfl_encoder *encoder, vfl_matrix *out, const vfl_table *table,
                             vfl_rows rows, bool intercept, vfl_notes *notes, vfl_error *err)
{
    encoding job = {encoder, table, rows, .x = out};
    const vfl_status status = encode(&job, intercept, notes, err);

    vfl_arena_free(&job.scratch);
    if (status != VFL_OK)
        vfl_matrix_free(out);
    return status;
}
