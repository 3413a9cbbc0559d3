#include "core/encode/limits.h"

#include "core/encode/rules.h"
#include "core/solver/vector.h"

#include <math.h>

/* The first step leaves a row just under the leverage of a half at which it counts as picked out.
 */
#define FIRST_LEVERAGE 0.4
#define FIRST_LEVEL_ROWS 3

/* The largest share of a plain number's variance that one row holds. */
static double largest_share(const vfl_rule *rule, const vfl_column *column, vfl_rows rows)
{
    const double *numbers = vfl_column_numbers(column);
    double furthest = 0;

    for (size_t i = 0; i < rows.count; i++) /* fmax passes over a missing cell */
        furthest = fmax(furthest, fabs(vfl_rule_clip(rule, numbers[rows.index[i]]) - rule->mean));
    return pow(furthest / rule->scale, 2) / (double)rows.count;
}

static void clip_further(vfl_column_limit *limit, const vfl_rule *rule, const vfl_column *column,
                         vfl_learnt learnt)
{
    double most = FIRST_LEVERAGE / (double)learnt.parts;

    if (limit->most_leverage > 0)
        most = limit->most_leverage / 2;
    limit->most_leverage = fmin(most, largest_share(rule, column, learnt.rows) / 2);
    /* Some row holds at least the mean share, so a limit near that leaves nothing. */
    limit->left_out = limit->most_leverage * (double)learnt.rows.count < 2;
}

static void pool_further(vfl_column_limit *limit, const vfl_rule *rule, size_t parts)
{
    double rarest = INFINITY;

    for (size_t level = 0; level < rule->levels.count; level++)
        rarest = fmin(rarest, rule->rows[level]);
    limit->least_rows = vfl_max(2 * limit->least_rows, FIRST_LEVEL_ROWS * parts);
    limit->least_rows = vfl_max(limit->least_rows, (size_t)rarest + 1);
}

/* If feature `k` is that of a special or missing bin, pool the bin with the base. */
static bool pool_special(vfl_column_limit *limit, const vfl_rule *rule, size_t k)
{
    for (size_t bin = vfl_rule_intervals(rule); bin < rule->bin_count; bin++)
        if (vfl_rule_home(rule, bin) == bin && vfl_rule_run(rule, bin, 0).first == k) {
            limit->least_rows = vfl_max(limit->least_rows, (size_t)rule->rows[bin] + 1);
            return true;
        }
    return false;
}

/* Step number k is at cut k. Ramp number k ends there, but for the last, which starts at the last
 * cut. */
static vfl_status join_bins(vfl_column_limit *limit, vfl_arena *arena, const vfl_rule *rule,
                            size_t k, vfl_error *err)
{
    const vfl_numbers before = limit->lost_cuts;

    if (rule->cuts.count == 0) {
        limit->left_out = true;
        return VFL_OK;
    }
    const double cut = rule->cuts.items[vfl_min(k, rule->cuts.count - 1)];
    if (before.count > 0 && before.items[before.count - 1] == cut)
        return VFL_OK;
    double *cuts = VFL_NEW(arena, double, before.count + 1);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < before.count; i++)
        cuts[i] = before.items[i];
    cuts[before.count] = cut;
    limit->lost_cuts = (vfl_numbers){before.count + 1, cuts};
    return VFL_OK;
}

/* `at_fault` starts at the rule's first feature. */
static vfl_status tighten(vfl_encoder_limits *limits, vfl_arena *arena, const vfl_rule *rule,
                          vfl_learnt learnt, const bool *at_fault, vfl_error *err)
{
    const vfl_column *column = vfl_table_column(learnt.table, rule->name);
    vfl_column_limit *limit = &limits->columns[column - learnt.table->columns];

    for (size_t k = 0; k < vfl_rule_features(rule); k++) {
        if (!at_fault[k])
            continue;
        if (rule->kind == VFL_COLUMN_TEXT) {
            pool_further(limit, rule, learnt.parts);
            return VFL_OK;
        }
        if (rule->kind == VFL_COLUMN_SPARSE)
            limit->left_out = true;
        else if (rule->coding == VFL_PLAIN)
            clip_further(limit, rule, column, learnt);
        else if (!pool_special(limit, rule, k))
            VFL_TRY(join_bins(limit, arena, rule, k, err));
    }
    return VFL_OK;
}

vfl_status vfl_limits_tighten(vfl_encoder_limits *limits, vfl_arena *arena, vfl_learnt learnt,
                              const bool *at_fault, vfl_error *err)
{
    const vfl_encoder *encoder = learnt.encoder;

    if (limits->columns == NULL)
        limits->columns = VFL_NEW(arena, vfl_column_limit, learnt.table->column_count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (const vfl_rule *rule = encoder->rules; rule < encoder->rules + encoder->rule_count; rule++)
        VFL_TRY(tighten(limits, arena, rule, learnt, at_fault + rule->first_feature, err));
    return VFL_OK;
}

double vfl_column_entropy(const vfl_encoder *encoder, size_t column)
{
    const vfl_rule *rule = &encoder->rules[column];
    const double rows = vfl_norm_1(rule->rows, rule->bin_count);
    double bits = 0;

    for (size_t bin = 0; bin < rule->bin_count; bin++)
        if (rule->rows[bin] > 0)
            bits -= rule->rows[bin] / rows * log2(rule->rows[bin] / rows);
    return bits;
}

bool vfl_encoder_is_limited(const vfl_encoder *encoder)
{
    return encoder->limited;
}
