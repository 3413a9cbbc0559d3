#include "core/encode/rules.h"

#include <math.h>
#include <stdlib.h>

static size_t features_of(const vfl_rule *rule)
{
    return rule->kind == VFL_COLUMN_TEXT ? rule->levels.count - 1 : 1;
}

/* Coefficients are saved by name, so "a=b" cannot be both a column and a level of column "a". */
static vfl_status check_names(const vfl_encoder *encoder, vfl_error *err)
{
    vfl_dictionary seen = {0};
    vfl_status status = VFL_OK;

    for (size_t i = 0; status == VFL_OK && i < encoder->feature_count + encoder->constants.count;
         i++) {
        const char *name = i < encoder->feature_count
                               ? encoder->features[i].name
                               : encoder->constants.items[i - encoder->feature_count];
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

static const char *name_base(vfl_encoder *encoder, const vfl_rule *rule)
{
    const char *level = rule->levels.items[0];

    return vfl_arena_printf(&encoder->arena, "%s=%s", rule->name, *level ? level : "(missing)");
}

vfl_status vfl_encoder_finish(vfl_encoder *encoder, vfl_error *err)
{
    vfl_rule *end = encoder->rules + encoder->rule_count;

    for (vfl_rule *rule = encoder->rules; rule < end; rule++) {
        rule->first_feature = encoder->feature_count;
        encoder->feature_count += features_of(rule);
    }
    if (encoder->feature_count > VFL_MAX_FEATURES)
        return vfl_fail(err, VFL_EINPUT,
                        "the columns make %zu features, over the limit of %d. Pool "
                        "rare levels with \"min_level_rows\"",
                        encoder->feature_count, VFL_MAX_FEATURES);

    vfl_feature *next = encoder->features =
        VFL_NEW(&encoder->arena, vfl_feature, encoder->feature_count);
    encoder->bases.items = VFL_NEW(&encoder->arena, const char *, encoder->rule_count);
    VFL_TRY(vfl_arena_check(&encoder->arena, err));
    for (const vfl_rule *rule = encoder->rules; rule < end; rule++) {
        if (rule->kind != VFL_COLUMN_TEXT)
            *next++ = (vfl_feature){rule->name, rule->mean, rule->scale};
        else
            encoder->bases.items[encoder->bases.count++] = name_base(encoder, rule);
        for (size_t l = 1; l < rule->levels.count; l++) {
            const double share = rule->shares[l];
            *next++ = (vfl_feature){
                vfl_arena_printf(&encoder->arena, "%s=%s", rule->name, rule->levels.items[l]),
                share, sqrt(share * (1 - share))};
        }
    }
    VFL_TRY(vfl_arena_check(&encoder->arena, err));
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
    return encoder->constants;
}

vfl_names vfl_encoder_bases(const vfl_encoder *encoder)
{
    return encoder->bases;
}

vfl_status vfl_encoder_read_table(const vfl_encoder *encoder, vfl_table **out, const char *path,
                                  const vfl_table_options *options, vfl_notes *notes,
                                  vfl_error *err)
{
    const size_t numbers = encoder->number_count;
    const char **names = calloc(encoder->rule_count + 1, sizeof *names);

    *out = NULL;
    if (names == NULL)
        return vfl_no_memory(err);
    for (size_t r = 0; r < encoder->rule_count; r++)
        names[r] = encoder->rules[r].name;

    const vfl_schema schema = {
        encoder->sparse, {numbers, names}, {encoder->rule_count - numbers, names + numbers}};
    const vfl_status status = vfl_table_read_as(out, path, options, &schema, notes, err);
    free((void *)names);
    return status;
}
