#include "core/encode/drift.h"

#include "core/encode/rules.h"
#include "core/solver/vector.h"

#include <string.h>

#define LEAST_ROWS 3 /* fewer may all be odd by chance */
#define UNLIKELY 1e-4
#define UNIT_FACTOR 8.0
#define MOST_FACTOR 1e9 /* by which one cell counts as larger or smaller than in training */

/* Without a bound, one absurd cell would pass for a change of unit in a hundred. */
static double bounded_log_size(const vfl_rule *rule, double value)
{
    const double reach = fmax(log(MOST_FACTOR), 5 * rule->log_spread);

    return fmin(fmax(log(fabs(value)), rule->log_mean - reach), rule->log_mean + reach);
}

static void add_column(vfl_column_drift *drift, const vfl_rule *rule, const vfl_column *column,
                       const uint32_t *level_of, vfl_rows rows)
{
    for (const uint32_t *row = rows.index; row < rows.index + rows.count; row++) {
        if (rule->kind == VFL_COLUMN_TEXT) {
            const uint32_t code = vfl_column_codes(column)[*row], level = level_of[code];
            drift->missing += code == 0;
            drift->unseen += code > 0 && level == VFL_NO_CODE;
            drift->counts[level != VFL_NO_CODE ? level : rule->bin_count - rule->pooled]++;
            continue;
        }
        const double value = vfl_column_numbers(column)[*row];
        const size_t bin = vfl_rule_bin(rule, value);
        drift->missing += isnan(value);
        drift->counts[rule->rows != NULL ? bin : 0]++;
        if (bin < vfl_rule_intervals(rule) && value != 0) {
            drift->sizes++;
            drift->log_sum += bounded_log_size(rule, value);
        }
    }
}

vfl_status vfl_drift_add(vfl_drift *drift, const vfl_table *table, vfl_rows rows, vfl_error *err)
{
    const vfl_encoder *encoder = drift->encoder;
    const size_t count = encoder->sparse ? 0 : encoder->rule_count;
    bool ok = true;

    if (drift->columns == NULL) {
        drift->columns = VFL_NEW(&drift->arena, vfl_column_drift, count);
        for (size_t r = 0; r < count && drift->columns != NULL; r++)
            drift->columns[r].counts =
                VFL_NEW(&drift->arena, double, encoder->rules[r].bin_count + 1);
    }
    VFL_TRY(vfl_arena_check(&drift->arena, err));
    drift->rows += (double)rows.count;
#pragma omp parallel for schedule(dynamic) reduction(&& : ok) if (vfl_worth_threads(rows.count, count))
    for (size_t r = 0; r < count; r++) {
        const vfl_rule *rule = &encoder->rules[r];
        const vfl_column *column = vfl_table_column(table, rule->name);
        vfl_arena scratch = {0};
        const uint32_t *level_of = rule->kind == VFL_COLUMN_TEXT
                                       ? vfl_rule_match_levels(rule, &scratch, table, column)
                                       : NULL;
        ok = ok && (level_of != NULL || rule->kind != VFL_COLUMN_TEXT);
        if (ok)
            add_column(&drift->columns[r], rule, column, level_of, rows);
        vfl_arena_free(&scratch);
    }
    return ok ? VFL_OK : vfl_no_memory(err);
}

void vfl_drift_free(vfl_drift *drift)
{
    vfl_arena_free(&drift->arena);
    *drift = (vfl_drift){.encoder = drift->encoder};
}

/* A bin that only one side has holds half a row on the other. */
double vfl_drift_index(const vfl_drift *drift, size_t column)
{
    const vfl_rule *rule = &drift->encoder->rules[column];
    double index = 0;

    if (rule->rows == NULL || drift->rows == 0)
        return NAN;
    const double trained = vfl_norm_1(rule->rows, rule->bin_count);
    for (size_t bin = 0; bin <= rule->bin_count; bin++) {
        const double then = bin < rule->bin_count ? rule->rows[bin] : 0,
                     now = drift->columns[column].counts[bin];
        const double before = fmax(then, 0.5) / trained, after = fmax(now, 0.5) / drift->rows;
        index += fmax((now / drift->rows - then / trained) * log(after / before), 0);
    }
    return index;
}

double vfl_drift_total(const vfl_drift *drift)
{
    double total = 0;

    for (size_t r = 0; r < drift->encoder->rule_count; r++)
        total += vfl_drift_index(drift, r);
    return total;
}

/* Of the training rows. Format 1 has only the count. */
static double missing_share(const vfl_rule *rule)
{
    for (size_t l = 0; l < rule->levels.count; l++)
        if (*rule->levels.items[l] == '\0')
            return rule->shares[l];
    if (rule->kind == VFL_COLUMN_TEXT)
        return 0;
    return rule->rows != NULL
               ? rule->rows[rule->bin_count - 1] / vfl_norm_1(rule->rows, rule->bin_count)
           : rule->missing > 0 ? 0.5
                               : 0;
}

static bool is_allowed(vfl_names allowed, const char *name)
{
    return vfl_names_hold(allowed, name) || vfl_names_hold(allowed, "*");
}

void vfl_drift_warn_of_unused(const vfl_encoder *encoder, vfl_names allowed, vfl_notes *notes)
{
    const char *every = "*";

    vfl_encoder_warn_of_unused(encoder, "allow_unknown", allowed, (vfl_names){1, &every}, notes);
}

#define ADVICE ". If that is right, list the column in \"allow_unknown\""

vfl_status vfl_drift_check(const vfl_drift *drift, const char *name, vfl_names allowed,
                           vfl_error *err)
{
    const double rows = drift->rows;

    for (size_t r = 0;
         r < drift->encoder->rule_count && !drift->encoder->sparse && rows >= LEAST_ROWS; r++) {
        const vfl_rule *rule = &drift->encoder->rules[r];
        const vfl_column_drift *now = &drift->columns[r];
        const vfl_excerpt column = vfl_excerpt_of(rule->name);
        const double blank = fmax(missing_share(rule), 0.02),
                     pool = rule->pooled ? rule->shares[rule->bin_count - 1] : 0;
        const double shift = now->log_sum / now->sizes - rule->log_mean;
        if (rule->dropped != NULL || is_allowed(allowed, rule->name))
            continue;
        const double most_blank = blank < 0.3 && !drift->whole_file ? 0.95 : 1;
        const bool known_levels_went = !drift->whole_file || now->unseen + now->missing >= rows;
        if (now->missing >= most_blank * rows && pow(blank, now->missing) < UNLIKELY)
            return vfl_refuse(
                err, "a column of its file is blank",
                "%s: column \"%s\" is blank in %.0f of %.0f rows, unlike in training" ADVICE, name,
                column.text, now->missing, rows);
        if (known_levels_went && now->unseen > (1 + pool) / 2 * rows && now->unseen >= LEAST_ROWS &&
            pow(pool, now->unseen) < UNLIKELY)
            return vfl_refuse(err, "a column of its file has levels that training never saw",
                              "%s: column \"%s\" has a level that training never saw in %.0f of "
                              "%.0f rows, as when codes are respelt" ADVICE,
                              name, column.text, now->unseen, rows);
        if (now->sizes >= LEAST_ROWS &&
            fabs(shift) > fmax(log(UNIT_FACTOR), rule->log_spread * (1 + 5 / sqrt(now->sizes))))
            return vfl_refuse(err, "a column of its file seems to have changed its unit",
                              "%s: the numbers in column \"%s\" are about %.3g times those in "
                              "training, as when a unit has changed" ADVICE,
                              name, column.text, exp(shift));
    }
    return VFL_OK;
}

/* A large one of the training numbers; 0 if the model does not say. */
static double large_size(const vfl_rule *rule)
{
    const double plain = rule->coding == VFL_PLAIN ? fabs(rule->mean) + rule->scale : 0;

    return fmax(plain, exp(rule->log_mean + 3 * rule->log_spread));
}

vfl_status vfl_drift_check_cells(const vfl_encoder *encoder, const vfl_table *table,
                                 vfl_names allowed, vfl_error *err)
{
    for (const vfl_rule *rule = encoder->rules; rule < encoder->rules + encoder->rule_count;
         rule++) {
        if (rule->kind == VFL_COLUMN_TEXT || rule->dropped != NULL ||
            is_allowed(allowed, rule->name))
            continue;
        const double *values = vfl_column_numbers(vfl_table_column(table, rule->name));
        const double limit = MOST_FACTOR * large_size(rule);
        for (size_t i = 0; i < table->rows && limit > 0; i++)
            if (fabs(values[i]) > limit && vfl_rule_bin(rule, values[i]) < vfl_rule_intervals(rule))
                return vfl_fail(err, VFL_EINPUT,
                                "\"%s\" in row %zu is %g, over a billion times its size in "
                                "training" ADVICE,
                                vfl_excerpt_of(rule->name).text, i + 1, values[i]);
    }
    return VFL_OK;
}

static vfl_status check_indices(const vfl_encoder *encoder, const vfl_table *table,
                                vfl_arena *arena, vfl_names allowed, vfl_notes *notes,
                                vfl_error *err)
{
    const size_t pairs = table->entries.bytes / sizeof(vfl_entry);
    size_t *uses = VFL_NEW(arena, size_t, table->indices.count), unseen = 0;
    vfl_listing listing = {0};
    bool common = false;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t e = 0; e < pairs; e++)
        uses[((const vfl_entry *)table->entries.data)[e].index]++;
    for (size_t k = 0; k < encoder->rule_count + encoder->constants.count; k++) {
        const vfl_column *known = vfl_table_column(
            table, k < encoder->rule_count ? encoder->rules[k].name
                                           : encoder->constants.items[k - encoder->rule_count]);
        if (known != NULL && known->kind == VFL_COLUMN_SPARSE)
            uses[known->index] = 0;
    }
    for (const vfl_column *c = table->columns; c < table->columns + table->column_count; c++) {
        if (c->kind != VFL_COLUMN_SPARSE || uses[c->index] == 0 || is_allowed(allowed, c->name))
            continue;
        vfl_listing_add(&listing, c->name, uses[c->index]);
        unseen += uses[c->index];
        common |= strcmp(c->name, "0") == 0 ||
                  (uses[c->index] >= LEAST_ROWS && 20 * uses[c->index] > table->rows);
    }
    if (common || 2 * unseen > pairs)
        return vfl_refuse(
            err, "its sparse file has indices that training never saw",
            "%s has indices that training never saw, as when they start at 0 in one file and at 1 "
            "in the other: %s. If that is right, list them in \"allow_unknown\"",
            table->path, listing.text);
    if (unseen > 0)
        vfl_warn(notes, "%s: indices that training never saw are ignored: %s", table->path,
                 listing.text);
    return VFL_OK;
}

vfl_status vfl_drift_check_indices(const vfl_encoder *encoder, const vfl_table *table,
                                   vfl_names allowed, vfl_notes *notes, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status =
        table->sparse ? check_indices(encoder, table, &arena, allowed, notes, err) : VFL_OK;

    vfl_arena_free(&arena);
    return status;
}
