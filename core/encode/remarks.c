#include "core/encode/remarks.h"

#include "core/encode/rules.h"

#include <math.h>
#include <string.h>

#define FAR_DEVIATIONS 30.0
#define FAR_BELOW 10.0      /* times smaller than the usual numbers, where none is near 0 */
#define CLEAR_OF_ZERO 100.0 /* the most that the largest of those is over the smallest */

/* The usual numbers are the middle 99% in training. A far one is outside them by more than their
 * whole range. Where there is no such range, a plain number is judged by its deviation. */
static bool is_far(const vfl_rule *rule, double value)
{
    const double low = rule->ends[0], high = rule->ends[1];

    if (!(low < high))
        return rule->coding == VFL_PLAIN && fabs(value - rule->mean) > FAR_DEVIATIONS * rule->scale;
    if (low > high / CLEAR_OF_ZERO && low > 0 && value < low / FAR_BELOW)
        return true;
    return value < low - (high - low) || value > high + (high - low);
}

static const char *stand_in_for_number(const vfl_encoder *encoder, const vfl_rule *rule)
{
    if (rule->coding == VFL_PLAIN)
        return encoder->low_rank.rank > 0 ? "was filled with an estimate from the other columns"
                                          : "was filled with the training mean";
    const size_t bin = vfl_rule_bin(rule, NAN);
    return vfl_rule_home(rule, bin) == bin ? "was scored by the bin of missing cells"
                                           : "was scored as the training median";
}

static const char *remark_on_number(vfl_arena *arena, const vfl_encoder *encoder,
                                    const vfl_rule *rule, double value)
{
    if (isnan(value))
        return vfl_arena_printf(arena, "\"%s\" is missing, and %s", rule->name,
                                stand_in_for_number(encoder, rule));
    const size_t bin = vfl_rule_bin(rule, value);
    if (bin >= vfl_rule_intervals(rule) && vfl_rule_home(rule, bin) != bin)
        return vfl_arena_printf(arena,
                                "\"%s\" is %.10g, a special value of which training had too few, "
                                "and was scored as the training median",
                                rule->name, value);
    if (bin < vfl_rule_intervals(rule) && is_far(rule, value))
        return vfl_arena_printf(arena, "\"%s\" is %.10g, far outside its usual range in training",
                                rule->name, value);
    return NULL;
}

/* JSON has one spelling of its numbers and of true and false, whatever the training file had. */
static bool is_literal(const char *text)
{
    double number = 0;

    return strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0 ||
           vfl_cell_number(&number, text, '.');
}

/* `level` is the rule's for this text, or VFL_NO_CODE. */
static const char *remark_on_text(vfl_arena *arena, const vfl_rule *rule, const char *text,
                                  uint32_t level)
{
    const bool known = level != VFL_NO_CODE;
    const char *scored = rule->levels.items[known ? level : vfl_rule_other(rule)];

    if (known && *text != '\0' && (strcmp(text, scored) == 0 || is_literal(text)))
        return NULL;
    const char *cell = *text == '\0'
                           ? "missing"
                           : vfl_arena_printf(arena, "\"%s\"%s", vfl_excerpt_of(text).text,
                                              known ? "" : ", a level that the model lacks");
    if (cell == NULL)
        return NULL;
    if (!known && !rule->pooled && rule->coding == VFL_WOE)
        return vfl_arena_printf(arena, "\"%s\" is %s, and was given a weight of evidence of 0",
                                rule->name, cell);
    return vfl_arena_printf(arena, "\"%s\" is %s, and was scored as the level \"%s\"", rule->name,
                            cell, *scored != '\0' ? vfl_excerpt_of(scored).text : "(missing)");
}

vfl_status vfl_encoder_remarks(vfl_names **out, vfl_arena *arena, const vfl_encoder *encoder,
                               const vfl_table *table, vfl_error *err)
{
    const char **room = VFL_NEW(arena, const char *, (table->rows * encoder->rule_count));
    vfl_names *rows = *out = VFL_NEW(arena, vfl_names, table->rows);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < table->rows; i++)
        rows[i].items = room + i * encoder->rule_count;
    for (size_t r = 0; r < encoder->rule_count; r++) {
        const vfl_rule *rule = &encoder->rules[r];
        const vfl_column *column = vfl_table_column(table, rule->name);
        const bool text = rule->kind == VFL_COLUMN_TEXT;
        const uint32_t *level_of = text ? vfl_rule_match_levels(rule, arena, table, column) : NULL;

        if (text && level_of == NULL)
            return vfl_no_memory(err);
        for (size_t i = 0; i < table->rows && rule->dropped == NULL; i++) {
            const char *remark = NULL;
            if (text) {
                const uint32_t code = vfl_column_codes(column)[i];
                remark = remark_on_text(arena, rule, vfl_dictionary_text(&column->levels, code),
                                        level_of[code]);
            } else {
                remark = remark_on_number(arena, encoder, rule, vfl_column_numbers(column)[i]);
            }
            if (remark != NULL)
                rows[i].items[rows[i].count++] = remark;
        }
    }
    return vfl_arena_check(arena, err);
}
