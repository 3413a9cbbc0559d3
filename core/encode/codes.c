#include "core/encode/codes.h"

#include "core/encode/rules.h"

_Static_assert(VFL_MAX_LEVELS < UINT16_MAX, "a code is a level, or one more");

size_t vfl_column_intervals(const vfl_encoder *encoder, size_t column)
{
    const vfl_rule *rule = &encoder->rules[column];

    return rule->kind == VFL_COLUMN_NUMBER ? vfl_rule_intervals(rule) : 0;
}

static bool code_texts(uint16_t *out, const vfl_rule *rule, const vfl_table *table,
                       const vfl_column *cells, vfl_rows rows)
{
    const size_t unlisted = rule->pooled ? vfl_rule_other(rule) : rule->bin_count;
    vfl_arena scratch = {0};
    const uint32_t *level_of = vfl_rule_match_levels(rule, &scratch, table, cells);
    const bool matched = level_of != NULL;

    for (size_t i = 0; i < rows.count && matched; i++) {
        const uint32_t level = level_of[vfl_column_codes(cells)[rows.index[i]]];
        out[i] = (uint16_t)(level != VFL_NO_CODE ? level : unlisted);
    }
    vfl_arena_free(&scratch);
    return matched;
}

bool vfl_column_bin_codes(uint16_t *out, const vfl_encoder *encoder, size_t column,
                          const vfl_table *table, vfl_rows rows)
{
    const vfl_rule *rule = &encoder->rules[column];
    const vfl_column *cells = vfl_table_column(table, rule->name);

    if (rule->kind == VFL_COLUMN_TEXT)
        return code_texts(out, rule, table, cells, rows);
    for (size_t i = 0; i < rows.count; i++)
        out[i] = (uint16_t)vfl_rule_bin(rule, vfl_column_numbers(cells)[rows.index[i]]);
    return true;
}
