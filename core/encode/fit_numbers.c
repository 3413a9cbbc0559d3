/* The rule of a number: its bounds or its bins, its scale, and what fills a missing cell. */
#include "core/encode/fitting.h"
#include "core/encode/quantiles.h"

#include <stdlib.h>
#include <string.h>

#define CHUNK 1024
#define FINE_BINS 20 /* that "auto" starts from, unless min_bin_share needs more */

typedef struct {
    double count, mean, squares; /* the sum of squared deviations */
} moments;

/* Chan's update: as accurate as two passes, though each cell is fetched from memory once. */
static void add_values(moments *all, const double *values, size_t count)
{
    double shift = 0, squares = 0;

    if (count == 0)
        return;
#pragma omp simd reduction(+ : shift)
    for (size_t i = 0; i < count; i++)
        shift += values[i] - values[0];
    const double mean = values[0] + shift / (double)count;
#pragma omp simd reduction(+ : squares)
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);

    const double step = mean - all->mean, share = (double)count / (all->count + (double)count);
    all->squares += squares + all->count * share * step * step;
    all->mean += share * step;
    all->count += (double)count;
}

/* 0 for a constant, even one that differs in its last digits. */
static double deviation(moments all, double rows)
{
    const double scale = sqrt(all.squares / rows);

    return scale <= 1e-14 * fabs(all.mean) ? 0 : scale;
}

/* A column that winsorising would make constant, such as a rare flag, is left alone. */
static bool winsorise(vfl_rule *rule, const double *numbers, vfl_rows rows,
                      const vfl_encoder_options *options)
{
    vfl_sample sample = {.items = malloc(rows.count * sizeof *sample.items)};

    if (sample.items == NULL)
        return false;
    for (size_t i = 0; i < rows.count; i++) {
        const vfl_weighted cell = {numbers[rows.index[i]], vfl_weight_at(options->weights, i)};
        if (cell.weight > 0 && !isnan(cell.value))
            sample.items[sample.count++] = cell;
    }
    if (sample.count > 0) {
        vfl_sample_sort(&sample);
        const double lower = vfl_sample_from_below(sample, options->winsorise * sample.weight);
        const double upper = vfl_sample_from_above(sample, options->winsorise * sample.weight);
        if (lower < upper) {
            rule->lower = lower;
            rule->upper = upper;
        }
    }
    free(sample.items);
    return true;
}

static bool limit_leverage(vfl_rule *rule, bool *clipped, const double *numbers, vfl_rows rows,
                           double most)
{
    const double width = rule->upper - rule->lower;
    double *values = malloc(rows.count * sizeof *values);
    size_t count = 0;

    if (values == NULL)
        return false;
    for (size_t i = 0; i < rows.count; i++)
        if (!isnan(numbers[rows.index[i]]))
            values[count++] = vfl_rule_clip(rule, numbers[rows.index[i]]);
    vfl_clip_to_leverage(&rule->lower, &rule->upper, values, count, most);
    *clipped = rule->upper - rule->lower < width;
    free(values);
    return true;
}

/* Whether a number is the same for all but a few people, like a rare yes/no flag. The usual value
 * comes from Boyer and Moore's majority vote. */
static bool is_rare_flag(const vfl_fitting *fit, const vfl_rule *rule, const double *numbers)
{
    double usual = NAN, lead = 0, others = 0;

    for (size_t i = 0; i < fit->rows.count; i++) {
        const double value = vfl_rule_clip(rule, numbers[fit->rows.index[i]]);
        if (isnan(value))
            continue;
        if (lead == 0)
            usual = value;
        lead += value == usual ? 1 : -1;
    }
    for (size_t i = 0; i < fit->rows.count; i++) {
        const double value = vfl_rule_clip(rule, numbers[fit->rows.index[i]]);
        if (!isnan(value) && value != usual)
            others += vfl_weight_at(fit->person_shares, i);
    }
    return others > 0 && vfl_is_too_few(others, fit->options->limits.least_people);
}

static void set_trend(const vfl_fitting *fit, vfl_rule *rule, const char *column)
{
    const vfl_column_setting *trend = vfl_setting_for(fit->options->monotone, fit->table, column);

    if (trend == NULL)
        return;
    if (strcmp(trend->text, "up") == 0)
        rule->trend = VFL_SIGN_UP;
    if (strcmp(trend->text, "down") == 0)
        rule->trend = VFL_SIGN_DOWN;
    rule->finds_trend = strcmp(trend->text, "auto") == 0;
}

static size_t fine_bins(const vfl_encoder_options *options)
{
    return (size_t)fmin(fmax(ceil(1 / vfl_min_bin_share(options)), FINE_BINS), VFL_MAX_BINS);
}

/* The job may be freed before the encoder. */
static bool copy_specials(vfl_fitting *fit, vfl_rule *rule, const char *column)
{
    const vfl_column_setting *specials =
        vfl_setting_for(fit->options->special_values, fit->table, column);

    if (specials == NULL)
        return true;
#pragma omp critical(vfl_rule_cut)
    rule->specials.items = VFL_NEW(&fit->encoder->arena, double, specials->numbers.count);
    for (size_t k = 0; rule->specials.items != NULL && k < specials->numbers.count; k++)
        rule->specials.items[rule->specials.count++] = specials->numbers.items[k];
    return rule->specials.items != NULL;
}

static bool fit_number(vfl_fitting *fit, vfl_rule *rule, const vfl_column *column)
{
    const double *numbers = vfl_column_numbers(column);
    const vfl_encoder_options *options = fit->options;
    const vfl_column_setting *bins = vfl_bins_for(options, fit->table, column->name);
    const bool binned = bins != NULL;

    rule->unmerged = vfl_bins_are_auto(bins);
    const vfl_cutting how = {
        .asked = bins,
        .every_row = fit->encoder->binned,
        /* In a job with no bins, the cuts serve only to measure drift, which is counted in rows. */
        .weights = fit->encoder->binned ? options->weights : NULL,
        .person_shares = fit->person_shares,
        .least_rows = vfl_fitting_least_rows(fit, rule),
        .least_share = vfl_fitting_least_share(fit, rule),
        .fine_bins = fine_bins(options),
        .least_people = options->limits.least_people,
        .limit = vfl_fitting_limit(fit, column),
    };
    bool *limited = &fit->limited[column - fit->table->columns];
    const vfl_rows rows = fit->rows;
    moments all = {0};

    set_trend(fit, rule, column->name);
    if ((binned && !copy_specials(fit, rule, column->name)) ||
        !vfl_rule_cut(rule, limited, &fit->encoder->arena, numbers, rows, &how))
        return false;
    if (binned) {
        size_t used = 0;
        for (size_t bin = 0; bin < rule->bin_count; bin++)
            used += rule->rows[bin] > 0 && vfl_rule_home(rule, bin) == bin;
        rule->coding = options->binning;
        rule->missing = (size_t)rule->rows[rule->bin_count - 1];
        rule->scale = used > 1;
        return true;
    }
    if (options->winsorise > 0 && !winsorise(rule, numbers, rows, options))
        return false;
    if (how.limit.most_leverage > 0 &&
        !limit_leverage(rule, limited, numbers, rows, how.limit.most_leverage))
        return false;
    if (how.least_people > 0 && is_rare_flag(fit, rule, numbers)) {
        *limited = true;
        return true;
    }
    for (size_t first = 0; first < rows.count; first += CHUNK) {
        const size_t size = vfl_min(CHUNK, rows.count - first);
        double values[CHUNK];
        size_t count = 0;
        for (size_t i = 0; i < size; i++)
            values[i] = numbers[rows.index[first + i]];
        for (size_t i = 0; i < size; i++)
            if (!isnan(values[i]))
                values[count++] = vfl_rule_clip(rule, values[i]);
        add_values(&all, values, count);
    }
    rule->missing = rows.count - (size_t)all.count;
    rule->mean = rule->fill = all.mean;
    rule->scale = deviation(all, (double)rows.count);
    rule->spread = sqrt(all.squares / all.count);
    return true;
}

vfl_status vfl_fit_numbers(vfl_fitting *fit, vfl_error *err)
{
    const vfl_table *table = fit->table;
    bool ok = true;

#pragma omp parallel for schedule(dynamic) reduction(&& : ok) if (vfl_worth_threads(fit->rows.count, table->column_count))
    for (size_t c = 0; c < table->column_count; c++) {
        const vfl_column *column = &table->columns[c];
        if (column->role == VFL_ROLE_FEATURE && column->kind == VFL_COLUMN_NUMBER)
            ok = ok && fit_number(fit, &fit->drafts[c], column);
    }
    return ok ? VFL_OK : vfl_no_memory(err);
}

vfl_status vfl_fit_sparse(vfl_fitting *fit, vfl_error *err)
{
    const vfl_table *table = fit->table;
    const size_t *start = table->entry_start.data;
    const vfl_entry *entries = table->entries.data;
    const double rows = (double)fit->rows.count;
    moments *stored = VFL_NEW(&fit->scratch, moments, table->indices.count);
    double *people = VFL_NEW(&fit->scratch, double, table->indices.count);

    VFL_TRY(vfl_arena_check(&fit->scratch, err));
    if (fit->encoder->binned)
        return vfl_fail(err, VFL_EINPUT, "%s: \"bins\" do not apply to a sparse file", table->path);
    for (size_t i = 0; i < fit->rows.count; i++) {
        const uint32_t row = fit->rows.index[i];
        for (size_t e = start[row]; e < start[row + 1]; e++) {
            add_values(&stored[entries[e].index], &entries[e].value, 1);
            if (entries[e].value != 0)
                people[entries[e].index] += vfl_weight_at(fit->person_shares, i);
        }
    }

    for (size_t c = 0; c < table->column_count; c++) {
        if (table->columns[c].kind != VFL_COLUMN_SPARSE)
            continue;
        moments all = stored[table->columns[c].index];
        all.squares += all.count * (1 - all.count / rows) * all.mean * all.mean; /* the zeros */
        all.mean *= all.count / rows;
        fit->drafts[c].mean = all.mean;
        fit->drafts[c].scale = deviation(all, rows);
        set_trend(fit, &fit->drafts[c], table->columns[c].name);
        if (fit->drafts[c].scale > 0 &&
            vfl_is_too_few(people[table->columns[c].index], fit->options->limits.least_people)) {
            fit->drafts[c].scale = 0;
            fit->limited[c] = true;
        }
    }
    return VFL_OK;
}

/* Filling changes each column's mean and deviation, so they are taken again. */
vfl_status vfl_fit_low_rank(vfl_fitting *fit, const vfl_device *device, vfl_error *err)
{
    vfl_encoder *encoder = fit->encoder;
    const size_t columns = encoder->number_count, asked = fit->options->imputation_rank;
    const size_t rank = vfl_min(asked > 0 ? asked : columns, vfl_min(columns, VFL_MAX_RANK));
    const vfl_gaps x = {fit->rows.count, columns,
                        calloc(fit->rows.count, columns * sizeof(double))};
    vfl_status status = VFL_OK;

    encoder->low_rank = (vfl_low_rank){rank, 0, VFL_NEW(&encoder->arena, double, columns *rank)};
    if (x.cells == NULL || encoder->low_rank.factors == NULL) {
        free(x.cells);
        return vfl_no_memory(err);
    }
    vfl_encoder_gather(encoder, x, fit->table, fit->rows);
    status = vfl_impute_fit(&encoder->low_rank, x, device, err);
    if (status == VFL_OK)
        vfl_impute_fill(&encoder->low_rank, x);
    for (size_t j = 0; status == VFL_OK && j < columns; j++) {
        vfl_rule *rule = &encoder->rules[j];
        moments all = {0};
        add_values(&all, x.cells + j * x.rows, x.rows);
        rule->mean = rule->fill + rule->spread * all.mean;
        rule->scale = rule->spread * sqrt(all.squares / all.count);
    }
    free(x.cells);
    return status;
}
