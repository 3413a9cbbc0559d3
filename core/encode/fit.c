#include "core/encode/fitting.h"

#include <stdlib.h>

static void list_limited(vfl_fitting *fit, const vfl_rule *rule, const vfl_column *column)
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
static vfl_status keep_rules(vfl_fitting *fit, vfl_column_kind kind, bool binned, vfl_error *err)
{
    vfl_encoder *encoder = fit->encoder;

    for (size_t c = 0; c < fit->table->column_count; c++) {
        const vfl_column *column = &fit->table->columns[c];
        vfl_rule *rule = &fit->drafts[c];
        if (column->role != VFL_ROLE_FEATURE || column->kind != kind ||
            (rule->coding != VFL_PLAIN) != binned)
            continue;
        if (kind == VFL_COLUMN_TEXT)
            VFL_TRY(vfl_fit_levels(fit, rule, column, err));
        if (!isfinite(rule->scale) || !isfinite(rule->mean))
            return vfl_fail(err, VFL_EINPUT,
                            "%s: column \"%s\" has numbers too large to square. If "
                            "one stands for a missing cell, list it in \"missing_values\"",
                            fit->table->path, vfl_excerpt_of(column->name).text);
        if (vfl_fitting_limit(fit, column).left_out) {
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

static void warn_of_limit(const vfl_fitting *fit, const char *what, const vfl_listing *columns)
{
    if (columns->count > 0)
        vfl_warn(fit->notes,
                 "%s: the model will differ from a plain fit of the joined files. So that no sum "
                 "singles out a few people, %s: %s",
                 fit->table->path, what, columns->text);
}

static void report(const vfl_fitting *fit)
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
static vfl_status share_out_people(vfl_fitting *fit, vfl_error *err)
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

static vfl_status fit_all(vfl_fitting *fit, const vfl_device *device, vfl_error *err)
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

    VFL_TRY(encoder->sparse ? vfl_fit_sparse(fit, err) : vfl_fit_numbers(fit, err));
    VFL_TRY(keep_rules(fit, VFL_COLUMN_NUMBER, false, err));
    encoder->number_count = encoder->rule_count;
    VFL_TRY(keep_rules(fit, VFL_COLUMN_NUMBER, true, err));
    VFL_TRY(keep_rules(fit, encoder->sparse ? VFL_COLUMN_SPARSE : VFL_COLUMN_TEXT, false, err));
    if (encoder->missing == VFL_MISSING_LOW_RANK && encoder->number_count > 1)
        VFL_TRY(vfl_fit_low_rank(fit, device, err));
    report(fit);
    return vfl_encoder_finish(encoder, err);
}

vfl_status vfl_encoder_fit(vfl_encoder **out, const vfl_table *table, vfl_rows rows,
                           const vfl_encoder_options *options, const vfl_device *device,
                           vfl_notes *notes, vfl_error *err)
{
    vfl_fitting fit = {calloc(1, sizeof(vfl_encoder)), table, rows, options, .notes = notes};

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
