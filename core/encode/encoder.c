#include "core/encode/rules.h"

#include "core/base/decimal.h"
#include "core/solver/vector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LEVELS_NAMED 4
#define VANISHING 1e-5 /* of the deviation: the span of the usual cells */

/* Coefficients are saved by name, so "a=b" cannot be both a column and a level of column "a". */
static vfl_status check_names(const vfl_encoder *encoder, vfl_error *err)
{
    vfl_dictionary seen = {0};
    vfl_status status = VFL_OK;

    for (size_t i = 0; status == VFL_OK && i < encoder->feature_count + encoder->zeros.count; i++) {
        const char *name = i < encoder->feature_count
                               ? encoder->features[i].name
                               : encoder->zeros.items[i - encoder->feature_count];
        const uint32_t code = vfl_dictionary_add(&seen, name);
        if (code == VFL_NO_CODE)
            status = vfl_no_memory(err);
        else if (code != i)
            status = vfl_fail(err, VFL_EINPUT, "two features are called \"%s\": rename a column",
                              vfl_excerpt_of(name).text);
    }
    vfl_dictionary_free(&seen);
    return status;
}

/* A group of levels is named after its first few. */
static const char *name_level(vfl_arena *arena, const vfl_rule *rule, size_t level)
{
    const char *name = vfl_arena_printf(arena, "%s=%s", rule->name, vfl_rule_level(rule, level));
    size_t members = 1;

    for (size_t l = level + 1; l < rule->levels.count && rule->homes != NULL; l++)
        if (rule->homes[l] == level && ++members <= LEVELS_NAMED && name != NULL)
            name = vfl_arena_printf(arena, "%s or %s", name, vfl_rule_level(rule, l));
    if (members > LEVELS_NAMED && name != NULL)
        name = vfl_arena_printf(arena, "%s or %zu more", name, members - LEVELS_NAMED);
    return name;
}

static vfl_sign opposite(vfl_sign sign)
{
    return sign == VFL_SIGN_UP ? VFL_SIGN_DOWN : sign == VFL_SIGN_DOWN ? VFL_SIGN_UP : sign;
}

/* Below the base, a step or a ramp is 1 for the lower values. */
static void name_binned(vfl_feature *features, vfl_arena *arena, const vfl_rule *rule)
{
    size_t inner = vfl_rule_features(rule);

    for (size_t bin = vfl_rule_intervals(rule); bin < rule->bin_count; bin++) {
        const size_t k = bin - vfl_rule_intervals(rule);
        if (vfl_rule_home(rule, bin) != bin)
            continue;
        inner--;
        features[vfl_rule_run(rule, bin, 0).first].name = vfl_arena_printf(
            arena, "%s=%s", rule->name,
            k < rule->specials.count ? vfl_decimal_of(rule->specials.items[k]).text : "(missing)");
    }
    for (size_t k = 0; k < inner; k++) {
        const bool below = k < rule->base;
        features[k].sign = below ? opposite(rule->trend) : rule->trend;
        features[k].name =
            rule->coding == VFL_STEPS
                ? vfl_arena_printf(arena, "%s%s%s", rule->name,
                                   below ? "<" : ">=", vfl_decimal_of(rule->cuts.items[k]).text)
                : vfl_arena_printf(arena, "%s from %s to %s", rule->name,
                                   vfl_decimal_of(vfl_rule_knot(rule, k + below)).text,
                                   vfl_decimal_of(vfl_rule_knot(rule, k + !below)).text);
    }
}

static void centre_binned(vfl_feature *features, const vfl_rule *rule)
{
    const double rows = vfl_norm_1(rule->rows, rule->bin_count);

    for (size_t bin = 0; bin < rule->bin_count; bin++) {
        const vfl_run run = vfl_rule_run(rule, bin, 0.5);
        for (size_t k = 0; k < run.count; k++)
            features[run.first + k].mean += vfl_run_value(run, k) * rule->rows[bin] / rows;
    }
}

/* `rule` is that of column number `r`. */
static void list_features(vfl_feature *features, vfl_arena *arena, const vfl_rule *rule, size_t r)
{
    const size_t count = vfl_rule_features(rule);

    for (size_t k = 0; k < count; k++)
        features[k] = (vfl_feature){rule->name, 0, 1, .column = r};
    if (rule->coding == VFL_WOE) {
        /* The weights of evidence follow the trend, either way, and speak against the event. */
        features->sign = rule->trend == VFL_SIGN_FREE ? VFL_SIGN_FREE : VFL_SIGN_DOWN;
    } else if (rule->kind == VFL_COLUMN_TEXT) {
        for (size_t l = 1; l < rule->levels.count; l++) {
            const double share = rule->shares[l];
            if (vfl_rule_home(rule, l) == l)
                features[vfl_rule_run(rule, l, 0).first].name = name_level(arena, rule, l);
            if (rule->coding == VFL_PLAIN) {
                features[l - 1].mean = share;
                features[l - 1].scale = sqrt(share * (1 - share));
            }
        }
    } else if (rule->coding == VFL_PLAIN) {
        *features = (vfl_feature){rule->name, rule->mean, rule->scale, rule->trend, r};
    } else {
        name_binned(features, arena, rule);
    }
    if (rule->coding != VFL_PLAIN)
        centre_binned(features, rule);
    for (size_t k = 0; k < count && rule->dropped != NULL; k++)
        features[k].sign = VFL_SIGN_ZERO;
}

/* The rule as it would be, had it not lost its features. */
static vfl_rule with_features(const vfl_rule *rule)
{
    vfl_rule whole = *rule;

    whole.featureless = false;
    return whole;
}

static vfl_status list_zeros(vfl_encoder *encoder, vfl_error *err)
{
    size_t count = 0;

    for (size_t r = 0; r < encoder->rule_count; r++) {
        const vfl_rule whole = with_features(&encoder->rules[r]);
        count += encoder->rules[r].featureless ? vfl_rule_features(&whole) : 0;
    }
    vfl_feature *lost = VFL_NEW(&encoder->arena, vfl_feature, count);
    vfl_names names = {0, VFL_NEW(&encoder->arena, const char *, encoder->constants.count + count)};
    VFL_TRY(vfl_arena_check(&encoder->arena, err));
    for (size_t k = 0; k < encoder->constants.count; k++)
        names.items[names.count++] = encoder->constants.items[k];
    for (size_t r = 0; r < encoder->rule_count; r++) {
        const vfl_rule whole = with_features(&encoder->rules[r]);
        if (!encoder->rules[r].featureless)
            continue;
        list_features(lost, &encoder->arena, &whole, r);
        for (size_t k = 0; k < vfl_rule_features(&whole); k++)
            names.items[names.count++] = lost[k].name;
    }
    encoder->zeros = names;
    return vfl_arena_check(&encoder->arena, err);
}

vfl_status vfl_encoder_finish(vfl_encoder *encoder, vfl_error *err)
{
    encoder->feature_count = encoder->bases.count = 0;
    for (vfl_rule *rule = encoder->rules; rule < encoder->rules + encoder->rule_count; rule++) {
        rule->first_feature = encoder->feature_count;
        encoder->feature_count += vfl_rule_features(rule);
    }
    if (encoder->feature_count > VFL_MAX_FEATURES)
        return vfl_fail(err, VFL_EINPUT,
                        "the columns make %zu features, over the limit of %d. Pool "
                        "rare levels with \"min_level_rows\"",
                        encoder->feature_count, VFL_MAX_FEATURES);

    encoder->features = VFL_NEW(&encoder->arena, vfl_feature, encoder->feature_count);
    encoder->bases.items = VFL_NEW(&encoder->arena, const char *, encoder->rule_count);
    VFL_TRY(vfl_arena_check(&encoder->arena, err));
    for (size_t r = 0; r < encoder->rule_count; r++) {
        const vfl_rule *rule = &encoder->rules[r];
        if (rule->featureless)
            continue;
        list_features(encoder->features + rule->first_feature, &encoder->arena, rule, r);
        if (rule->kind == VFL_COLUMN_TEXT && rule->coding != VFL_WOE)
            encoder->bases.items[encoder->bases.count++] = name_level(&encoder->arena, rule, 0);
    }
    VFL_TRY(list_zeros(encoder, err));
    return check_names(encoder, err);
}

void vfl_encoder_free(vfl_encoder *encoder)
{
    if (encoder != NULL)
        vfl_arena_free(&encoder->arena);
    free(encoder);
}

size_t vfl_encoder_features(const vfl_encoder *encoder, const vfl_feature **features)
{
    if (features != NULL)
        *features = encoder->features;
    return encoder->feature_count;
}

vfl_names vfl_encoder_constants(const vfl_encoder *encoder)
{
    return encoder->zeros;
}

vfl_names vfl_encoder_bases(const vfl_encoder *encoder)
{
    return encoder->bases;
}

char vfl_encoder_decimal(const vfl_encoder *encoder)
{
    return encoder->decimal;
}

bool vfl_encoder_is_sparse(const vfl_encoder *encoder)
{
    return encoder->sparse;
}

vfl_status vfl_encoder_read_table(const vfl_encoder *encoder, vfl_table **out, const char *path,
                                  const vfl_table_options *options, vfl_notes *notes,
                                  vfl_error *err)
{
    vfl_arena arena = {0};
    const char **names = VFL_NEW(&arena, const char *, encoder->rule_count);
    vfl_table_options as_trained = *options;
    size_t numbers = 0;

    *out = NULL;
    as_trained.missing_values =
        vfl_names_join(&arena, options->missing_values, encoder->missing_values);
    as_trained.not_missing = vfl_names_join(&arena, options->not_missing, encoder->not_missing);
    vfl_status status = vfl_arena_check(&arena, err);
    for (size_t r = 0; r < encoder->rule_count && status == VFL_OK; r++) {
        names[r] = encoder->rules[r].name;
        numbers += encoder->rules[r].kind == VFL_COLUMN_NUMBER;
    }
    if (status == VFL_OK)
        status = vfl_table_read_as(out, path, &as_trained,
                                   &(vfl_schema){encoder->sparse,
                                                 {numbers, names},
                                                 {encoder->rule_count - numbers, names + numbers},
                                                 encoder->decimal,
                                                 encoder->verbatim},
                                   notes, err);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_encoder_check_extremes(const vfl_encoder *encoder, const vfl_table *table,
                                      vfl_rows rows, vfl_error *err)
{
    for (const vfl_rule *rule = encoder->rules; rule < encoder->rules + encoder->number_count;
         rule++) {
        const double usual = rule->cuts.count > 1
                                 ? rule->cuts.items[rule->cuts.count - 1] - rule->cuts.items[0]
                                 : INFINITY;
        const double *numbers = vfl_column_numbers(vfl_table_column(table, rule->name));
        size_t worst = rows.index[0];
        if (usual > VANISHING * rule->scale)
            continue;
        for (size_t i = 1; i < rows.count; i++)
            if (isnan(numbers[worst]) || fabs(numbers[rows.index[i]] - rule->cuts.items[0]) >
                                             fabs(numbers[worst] - rule->cuts.items[0]))
                worst = rows.index[i];
        return vfl_refuse(
            err, "a cell of its file dwarfs the rest of its column",
            "%s, line %zu: column \"%s\" has %.10g, which dwarfs its other cells. If that stands "
            "for a missing cell, list it in \"missing_values\"; or set \"winsorise\" or \"bins\"",
            table->path, vfl_table_line(table, worst), vfl_excerpt_of(rule->name).text,
            numbers[worst]);
    }
    return VFL_OK;
}

static uint64_t mixed(uint64_t hash, const char *name, double value)
{
    uint64_t bits = 0;

    if (!isnan(value) && value != 0)
        memcpy(&bits, &value, sizeof bits);
    bits = (bits ^ bits >> 32 ^ vfl_text_hash(name)) * 0x9e3779b97f4a7c15;
    return hash + (bits ^ bits >> 29);
}

uint64_t vfl_encoder_fingerprint(const vfl_encoder *encoder, const vfl_table *table, size_t row)
{
    uint64_t hash = vfl_text_hash(vfl_id_at(vfl_table_ids(table), row));

    if (table->sparse) {
        const size_t *start = table->entry_start.data;
        const vfl_entry *entries = table->entries.data;
        for (size_t e = start[row]; e < start[row + 1]; e++)
            hash = mixed(hash, vfl_dictionary_text(&table->indices, entries[e].index),
                         entries[e].value);
        return hash;
    }
    for (const vfl_rule *rule = encoder->rules; rule < encoder->rules + encoder->rule_count;
         rule++) {
        const vfl_column *column = vfl_table_column(table, rule->name);
        hash =
            rule->kind == VFL_COLUMN_NUMBER
                ? mixed(hash, rule->name, vfl_column_numbers(column)[row])
                : mixed(hash, vfl_dictionary_text(&column->levels, vfl_column_codes(column)[row]),
                        (double)rule->first_feature);
    }
    return hash;
}
