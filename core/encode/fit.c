#include "core/encode/quantiles.h"
#include "core/encode/rules.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK 1024
#define FINE_BINS 20       /* that "auto" starts from, unless min_bin_share needs more */
#define LEAST_FINE_ROWS 20 /* in each of those, and in each level that it groups */

typedef struct {
    vfl_encoder *encoder;
    const vfl_table *table;
    vfl_rows rows;
    const vfl_encoder_options *options;
    vfl_notes *notes;
    vfl_rule *drafts; /* one for each of the table's columns; a constant keeps a scale of 0 */
    vfl_listing lone; /* columns with levels that only one row has */
    bool *limited;    /* beside the drafts: whether the limits changed it */
    vfl_listing clipped, pooled, left_out; /* those columns, by what became of them */
    double *person_shares;                 /* as in vfl_cutting */
    vfl_arena scratch;
} fitting;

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

static vfl_column_limit limit_of(const fitting *fit, const vfl_column *column)
{
    const vfl_column_limit *limits = fit->options->limits.columns;

    return limits != NULL ? limits[column - fit->table->columns] : (vfl_column_limit){0};
}

/* Whether a number is the same for all but a few people, like a rare yes/no flag. The usual value
 * comes from Boyer and Moore's majority vote. */
static bool is_rare_flag(const fitting *fit, const vfl_rule *rule, const double *numbers)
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

static void set_trend(const fitting *fit, vfl_rule *rule, const char *column)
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

/* What a column's bins must each have before any labels are seen. Fine bins reach min_bin_share
 * later, as they are merged. */
static size_t least_rows_of(const fitting *fit, const vfl_rule *rule)
{
    return vfl_max(fit->options->min_level_rows, rule->unmerged ? LEAST_FINE_ROWS : 0);
}

static double least_share_of(const fitting *fit, const vfl_rule *rule)
{
    return rule->unmerged ? 0 : fmax(fit->options->min_bin_share, 0);
}

/* The job may be freed before the encoder. */
static bool copy_specials(fitting *fit, vfl_rule *rule, const char *column)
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

static bool fit_number(fitting *fit, vfl_rule *rule, const vfl_column *column)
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
        .least_rows = least_rows_of(fit, rule),
        .least_share = least_share_of(fit, rule),
        .fine_bins = fine_bins(options),
        .least_people = options->limits.least_people,
        .limit = limit_of(fit, column),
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

static vfl_status fit_numbers(fitting *fit, vfl_error *err)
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

static vfl_status fit_sparse(fitting *fit, vfl_error *err)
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

typedef struct {
    const char *text;
    size_t rows;
    double weight, people;
} level;

static int compare_levels(const void *a, const void *b)
{
    return strcmp(((const level *)a)->text, ((const level *)b)->text);
}

static bool is_rare(level one, size_t least_rows, size_t least_people)
{
    return one.rows < least_rows || vfl_is_too_few(one.people, least_people);
}

/* Keep the levels that the rows use, in sorted order and with the pool last. Gives their number. */
static size_t choose_levels(vfl_rule *rule, level *levels, size_t count, size_t least_rows,
                            size_t least_people)
{
    const bool pools = least_rows > 0 || least_people > 0;
    level pool = {.text = VFL_OTHER};
    size_t kept = 0;

    for (size_t l = 0; l < count; l++) {
        if (is_rare(levels[l], least_rows, least_people) ||
            (pools && strcmp(levels[l].text, VFL_OTHER) == 0)) {
            pool.rows += levels[l].rows;
            pool.people += levels[l].people;
        } else if (levels[l].rows > 0) {
            levels[kept++] = levels[l];
        }
    }
    qsort(levels, kept, sizeof *levels, compare_levels);
    /* A small pool would single its rows out too. */
    if (pool.rows > 0 && is_rare(pool, least_rows, least_people) && kept > 0) {
        size_t rarest = 0;

        for (size_t l = 1; l < kept; l++)
            rarest = levels[l].rows < levels[rarest].rows ? l : rarest;
        pool.rows += levels[rarest].rows;
        memmove(levels + rarest, levels + rarest + 1, (--kept - rarest) * sizeof *levels);
    }
    rule->pooled = pool.rows > 0;
    if (rule->pooled)
        levels[kept++] = pool;
    return kept;
}

/* The same under the limits, noting whether they pool more than the job's min_level_rows does.
 * `levels` has room for a copy of them after its end. */
static size_t choose_limited_levels(fitting *fit, vfl_rule *rule, const vfl_column *column,
                                    level *levels)
{
    const size_t all = column->levels.count;
    const size_t by_share = (size_t)ceil(least_share_of(fit, rule) * (double)fit->rows.count);
    const size_t asked = vfl_max(least_rows_of(fit, rule), by_share);
    const size_t least_rows = vfl_max(asked, limit_of(fit, column).least_rows);
    const size_t least_people = fit->options->limits.least_people;
    level *copy = memcpy(levels + all, levels, all * sizeof *levels);
    const size_t unlimited = choose_levels(rule, levels, all, asked, 0);

    if (least_rows == asked && least_people == 0)
        return unlimited;
    const size_t count = choose_levels(rule, copy, all, least_rows, least_people);
    memcpy(levels, copy, count * sizeof *levels);
    fit->limited[column - fit->table->columns] = count < unlimited;
    return count;
}

static int compare_folded(const void *a, const void *b)
{
    return strcasecmp(((const level *)a)->text, ((const level *)b)->text);
}

static void warn_of_case(const fitting *fit, const char *name, level *levels, size_t count)
{
    qsort(levels, count, sizeof *levels, compare_folded);
    for (size_t l = 1; l < count; l++) {
        if (compare_folded(&levels[l - 1], &levels[l]) != 0)
            continue;
        vfl_warn(fit->notes,
                 "%s: column \"%s\" has both \"%s\" and \"%s\", which count as two levels",
                 fit->table->path, vfl_excerpt_of(name).text,
                 vfl_excerpt_of(levels[l - 1].text).text, vfl_excerpt_of(levels[l].text).text);
        return;
    }
}

/* The base comes first: the job's; or beside bins the commonest, and otherwise the first. */
static vfl_status choose_base(const fitting *fit, const char *column, level *levels, size_t count,
                              vfl_error *err)
{
    const vfl_column_setting *asked =
        vfl_setting_for(fit->options->base_levels, fit->table, column);
    const bool commonest =
        asked != NULL ? strcmp(asked->text, "(commonest)") == 0 : fit->encoder->binned;
    size_t base = 0;

    for (size_t l = 1; l < count && commonest; l++)
        base = levels[l].weight > levels[base].weight ? l : base;
    while (asked != NULL && !commonest && base < count &&
           strcmp(*levels[base].text ? levels[base].text : "(missing)", asked->text) != 0)
        base++;
    if (base == count && count > 0)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: \"base_levels\" gives \"%s\" for column \"%s\", but the training rows "
                        "have no such level, or it is pooled",
                        fit->table->path, vfl_excerpt_of(asked->text).text,
                        vfl_excerpt_of(column).text);
    const level chosen = levels[base];
    memmove(levels + 1, levels, base * sizeof *levels);
    levels[0] = chosen;
    return VFL_OK;
}

static vfl_status fit_text(fitting *fit, vfl_rule *rule, const vfl_column *column, vfl_error *err)
{
    vfl_arena *arena = &fit->encoder->arena;
    const uint32_t *codes = vfl_column_codes(column);
    level *levels = VFL_NEW(&fit->scratch, level, 2 * column->levels.count);

    if (levels == NULL)
        return vfl_no_memory(err);
    for (size_t l = 0; l < column->levels.count; l++)
        levels[l].text = vfl_dictionary_text(&column->levels, l);
    for (size_t i = 0; i < fit->rows.count; i++) {
        level *own = &levels[codes[fit->rows.index[i]]];
        own->rows++;
        own->weight += vfl_weight_at(fit->options->weights, i);
        own->people += vfl_weight_at(fit->person_shares, i);
    }
    rule->missing = levels[0].rows;
    rule->unmerged = vfl_bins_are_auto(vfl_bins_for(fit->options, fit->table, column->name));

    const size_t count = choose_limited_levels(fit, rule, column, levels);
    VFL_TRY(choose_base(fit, column->name, levels, count - rule->pooled, err));
    if (count > VFL_MAX_LEVELS)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: column \"%s\" has %zu levels, over the limit of %d. "
                        "Pool the rare ones with \"min_level_rows\", or list it in \"exclude\"",
                        fit->table->path, vfl_excerpt_of(column->name).text, count, VFL_MAX_LEVELS);
    rule->scale = count > 1;
    rule->levels = (vfl_names){count, VFL_NEW(arena, const char *, count)};
    rule->shares = VFL_NEW(arena, double, count);
    rule->rows = VFL_NEW(arena, double, rule->bin_count = count);
    if (fit->encoder->binned)
        rule->coding = fit->options->binning == VFL_WOE ? VFL_WOE : VFL_STEPS;
    VFL_TRY(vfl_arena_check(arena, err));
    size_t lone = 0;
    for (size_t l = 0; l < count; l++) {
        lone += levels[l].rows == 1 && levels[l].text[0] != '\0';
        rule->levels.items[l] = vfl_arena_printf(arena, "%s", levels[l].text);
        rule->rows[l] = (double)levels[l].rows;
        rule->shares[l] = (double)levels[l].rows / (double)fit->rows.count;
    }
    if (lone > 0)
        vfl_listing_add(&fit->lone, column->name, lone);
    warn_of_case(fit, column->name, levels, count);
    return vfl_arena_check(arena, err);
}

static void list_limited(fitting *fit, const vfl_rule *rule, const vfl_column *column)
{
    vfl_listing *listing = &fit->pooled;

    if (rule->scale == 0)
        listing = &fit->left_out;
    else if (column->kind == VFL_COLUMN_NUMBER && rule->coding == VFL_PLAIN)
        listing = &fit->clipped;
    vfl_listing_add(listing, column->name, 0);
    fit->encoder->limited = true;
}

/* Move the drafts of one kind to the encoder's rules, or to its constants. */
static vfl_status keep_rules(fitting *fit, vfl_column_kind kind, bool binned, vfl_error *err)
{
    vfl_encoder *encoder = fit->encoder;

    for (size_t c = 0; c < fit->table->column_count; c++) {
        const vfl_column *column = &fit->table->columns[c];
        vfl_rule *rule = &fit->drafts[c];
        if (column->role != VFL_ROLE_FEATURE || column->kind != kind ||
            (rule->coding != VFL_PLAIN) != binned)
            continue;
        if (kind == VFL_COLUMN_TEXT)
            VFL_TRY(fit_text(fit, rule, column, err));
        if (!isfinite(rule->scale) || !isfinite(rule->mean))
            return vfl_fail(err, VFL_EINPUT,
                            "%s: column \"%s\" has numbers too large to square. If "
                            "one stands for a missing cell, list it in \"missing_values\"",
                            fit->table->path, vfl_excerpt_of(column->name).text);
        if (limit_of(fit, column).left_out) {
            rule->scale = 0;
            fit->limited[c] = true;
        }
        if (fit->limited[c])
            list_limited(fit, rule, column);
        if (rule->coding == VFL_WOE) /* until the events have been counted */
            rule->woe = VFL_NEW(&encoder->arena, double, rule->bin_count);
        rule->kind = kind;
        rule->name = vfl_arena_printf(&encoder->arena, "%s", column->name);
        if (rule->scale > 0)
            encoder->rules[encoder->rule_count++] = *rule;
        else
            encoder->constants.items[encoder->constants.count++] = rule->name;
    }
    return vfl_arena_check(&encoder->arena, err);
}

/* Filling changes each column's mean and deviation, so they are taken again. */
static vfl_status fit_low_rank(fitting *fit, const vfl_device *device, vfl_error *err)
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

static void warn_of_limit(const fitting *fit, const char *what, const vfl_listing *columns)
{
    if (columns->count > 0)
        vfl_warn(fit->notes,
                 "%s: the model will differ from a plain fit of the joined files. So that no sum "
                 "singles out a few people, %s: %s",
                 fit->table->path, what, columns->text);
}

static void report(const fitting *fit)
{
    const vfl_encoder *encoder = fit->encoder;
    vfl_listing constants = {0};

    for (size_t i = 0; i < encoder->constants.count; i++)
        vfl_listing_add(&constants, encoder->constants.items[i], 0);
    if (constants.count > 0)
        vfl_note(fit->notes, "%s: constant or empty columns get a coefficient of 0: %s",
                 fit->table->path, constants.text);
    if (encoder->sparse && fit->options->winsorise > 0)
        vfl_warn(fit->notes, "%s: \"winsorise\" does not apply to a sparse file", fit->table->path);
    warn_of_limit(fit, "the most extreme cells are clipped in", &fit->clipped);
    warn_of_limit(fit, "levels or bins are pooled in", &fit->pooled);
    warn_of_limit(fit, "these columns are left out", &fit->left_out);
    if (fit->lone.count > 0)
        vfl_note(fit->notes,
                 "%s: some levels have only one row, and may be mistyped; \"min_level_rows\" pools "
                 "them: %s",
                 fit->table->path, fit->lone.text);
}

/* A person's rows share a count of 1, so their sum over any rows is at most the people in those. */
static vfl_status share_out_people(fitting *fit, vfl_error *err)
{
    const uint32_t *people = fit->options->people;

    if (people == NULL || fit->options->limits.least_people == 0)
        return VFL_OK;
    fit->person_shares = VFL_NEW(&fit->scratch, double, fit->rows.count);
    VFL_TRY(vfl_arena_check(&fit->scratch, err));
    for (size_t first = 0, end = 0; first < fit->rows.count; first = end) {
        while (end < fit->rows.count && people[end] == people[first])
            end++;
        for (size_t i = first; i < end; i++)
            fit->person_shares[i] = 1 / (double)(end - first);
    }
    return VFL_OK;
}

static vfl_status fit_all(fitting *fit, const vfl_device *device, vfl_error *err)
{
    vfl_encoder *encoder = fit->encoder;
    const size_t columns = fit->table->column_count;

    if (fit->rows.count == 0)
        return vfl_fail(err, VFL_EINPUT, "%s: no rows are left to train on", fit->table->path);
    if (fit->options->imputation_rank > VFL_MAX_RANK)
        return vfl_fail(err, VFL_EINPUT, "\"imputation_rank\" is over the limit of %d",
                        VFL_MAX_RANK);
    VFL_TRY(vfl_settings_check(fit->options, fit->table, fit->rows, fit->notes, err));
    encoder->sparse = fit->table->sparse;
    encoder->binned = fit->options->bins.count > 0;
    encoder->may_shrink = fit->options->min_iv > 0 || vfl_any_auto(fit->options->bins);
    encoder->decimal = (char)(fit->table->decimal_is_known ? fit->table->decimal : 0);
    encoder->missing_values =
        vfl_names_join(&encoder->arena, fit->table->missing_values, (vfl_names){0});
    encoder->not_missing = vfl_names_join(&encoder->arena, fit->table->not_missing, (vfl_names){0});
    encoder->missing = fit->options->missing;
    encoder->rules = VFL_NEW(&encoder->arena, vfl_rule, columns);
    encoder->constants.items = VFL_NEW(&encoder->arena, const char *, columns);
    fit->drafts = VFL_NEW(&fit->scratch, vfl_rule, columns);
    fit->limited = VFL_NEW(&fit->scratch, bool, columns);
    if (encoder->arena.failed || fit->scratch.failed)
        return vfl_no_memory(err);
    VFL_TRY(share_out_people(fit, err));
    for (size_t c = 0; c < columns; c++)
        fit->drafts[c] =
            (vfl_rule){.lower = -INFINITY, .upper = INFINITY, .coding = VFL_PLAIN, .log_mean = NAN};

    VFL_TRY(encoder->sparse ? fit_sparse(fit, err) : fit_numbers(fit, err));
    VFL_TRY(keep_rules(fit, VFL_COLUMN_NUMBER, false, err));
    encoder->number_count = encoder->rule_count;
    VFL_TRY(keep_rules(fit, VFL_COLUMN_NUMBER, true, err));
    VFL_TRY(keep_rules(fit, encoder->sparse ? VFL_COLUMN_SPARSE : VFL_COLUMN_TEXT, false, err));
    if (encoder->missing == VFL_MISSING_LOW_RANK && encoder->number_count > 1)
        VFL_TRY(fit_low_rank(fit, device, err));
    report(fit);
    return vfl_encoder_finish(encoder, err);
}

vfl_status vfl_encoder_fit(vfl_encoder **out, const vfl_table *table, vfl_rows rows,
                           const vfl_encoder_options *options, const vfl_device *device,
                           vfl_notes *notes, vfl_error *err)
{
    fitting fit = {calloc(1, sizeof(vfl_encoder)), table, rows, options, .notes = notes};

    *out = NULL;
    if (fit.encoder == NULL)
        return vfl_no_memory(err);
    const vfl_status status = fit_all(&fit, device, err);
    vfl_arena_free(&fit.scratch);
    if (status == VFL_OK)
        *out = fit.encoder;
    else
        vfl_encoder_free(fit.encoder);
    return status;
}
