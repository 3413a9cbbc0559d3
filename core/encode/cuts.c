/* Where a number is cut into bins, and what features a bin has. No label is used. */
#include "core/encode/rules.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PROFILE_BINS 10
#define PROFILE_ROWS 4096 /* that are sorted for a plain number */
#define QUANTILE_ROWS 131072
#define LEAST_QUANTILE_ROWS 8
#define OUTER_KNOT 0.005

static size_t run_end(const double *sorted, size_t count, size_t first)
{
    size_t end = first;

    while (end < count && sorted[end] == sorted[first])
        end++;
    return end;
}

/* A value that would fill a bin gets one of its own, and the other values share the bins that are
 * left. It spoils `sorted`. */
static void cut_at_quantiles(vfl_numbers *cuts, double *sorted, size_t count, size_t bins)
{
    const double lowest = sorted[0];
    size_t light = 0, heavy = 0, distinct = 0, found = 0;

    for (size_t i = 0; i < count; i = run_end(sorted, count, i))
        distinct++;
    for (size_t i = 0, end = 0; i < count; i = end) {
        end = run_end(sorted, count, i);
        if (distinct > bins && (end - i) * bins < count) {
            memmove(sorted + light, sorted + i, (end - i) * sizeof *sorted);
            light += end - i;
            continue;
        }
        heavy++;
        cuts->items[found++] = sorted[i];
        cuts->items[found++] = sorted[end < count ? end : i];
    }
    for (size_t k = 1; k + heavy < bins && light > 0; k++)
        cuts->items[found++] = sorted[k * light / (bins - heavy)];
    qsort(cuts->items, found, sizeof *cuts->items, vfl_compare_numbers);
    for (size_t k = 0; k < found; k++)
        if (cuts->items[k] > (cuts->count > 0 ? cuts->items[cuts->count - 1] : lowest))
            cuts->items[cuts->count++] = cuts->items[k] + 0.0;
}

/* Join each interval that has some rows, but under `least`, to the one before it. */
static void merge_small(vfl_rule *rule, double least, bool keep_empty)
{
    for (size_t bin = 0; bin < vfl_rule_intervals(rule) && rule->cuts.count > 0;) {
        if (rule->rows[bin] >= least || (keep_empty && rule->rows[bin] == 0)) {
            bin++;
            continue;
        }
        bin -= bin > 0;
        rule->rows[bin] += rule->rows[bin + 1];
        memmove(rule->rows + bin + 1, rule->rows + bin + 2,
                (--rule->bin_count - bin - 1) * sizeof(double));
        memmove(rule->cuts.items + bin, rule->cuts.items + bin + 1,
                (--rule->cuts.count - bin) * sizeof(double));
    }
}

static void describe_sizes(vfl_rule *rule, const double *values, size_t count)
{
    double seen = 0, sum = 0, squares = 0;

    for (size_t i = 0; i < count; i += 1 + count / PROFILE_ROWS) {
        const double size = values[i] != 0 ? log(fabs(values[i])) : 0;
        seen += values[i] != 0;
        sum += size;
        squares += size * size;
    }
    rule->log_mean = sum / seen;
    rule->log_spread = sqrt(fmax(squares / seen - rule->log_mean * rule->log_mean, 0));
}

bool vfl_rule_cut(vfl_rule *rule, vfl_arena *arena, const double *numbers, vfl_rows rows,
                  const vfl_column_setting *asked, bool every_row)
{
    const size_t taken = vfl_min(rows.count, asked != NULL ? QUANTILE_ROWS : PROFILE_ROWS),
                 counted = every_row ? rows.count : taken;
    const bool given = asked != NULL && asked->numbers.count > 0;
    const size_t bins = given ? asked->numbers.count : asked != NULL ? asked->count : PROFILE_BINS;
    double *sorted = malloc(taken * sizeof *sorted);
    size_t count = 0;

#pragma omp critical(vfl_rule_cut)
    {
        rule->cuts.items = VFL_NEW(arena, double, 3 * bins);
        rule->rows = VFL_NEW(arena, double, 3 * bins + rule->specials.count + 2);
    }
    if (sorted == NULL || rule->cuts.items == NULL || rule->rows == NULL) {
        free(sorted);
        return false;
    }
    for (size_t i = 0; i < taken; i++) {
        sorted[count] = numbers[rows.index[i * rows.count / taken]];
        count += vfl_rule_bin(rule, sorted[count]) == 0;
    }
    describe_sizes(rule, sorted, count);
    qsort(sorted, count, sizeof *sorted, vfl_compare_numbers);
    const size_t outer = (size_t)(OUTER_KNOT * (double)count);
    const double median = count > 0 ? sorted[count / 2] : 0;
    rule->ends[0] = count > 0 ? sorted[outer] : 0;
    rule->ends[1] = count > 0 ? sorted[count - 1 - outer] : 0;
    if (given)
        memcpy(rule->cuts.items, asked->numbers.items, (rule->cuts.count = bins) * sizeof(double));
    else if (count > 0)
        cut_at_quantiles(&rule->cuts, sorted, count, bins);
    free(sorted);

    rule->bin_count = vfl_rule_intervals(rule) + rule->specials.count + 1;
    for (size_t i = 0; i < counted; i++)
        rule->rows[vfl_rule_bin(rule,
                                numbers[rows.index[every_row ? i : i * rows.count / counted]])]++;
    merge_small(rule, (double)vfl_max(rule->least, given ? 0 : LEAST_QUANTILE_ROWS), given);
    while (rule->base < rule->cuts.count && rule->cuts.items[rule->base] <= median)
        rule->base++;
    return true;
}

size_t vfl_rule_bin(const vfl_rule *rule, double value)
{
    size_t bin = 0;

    if (isnan(value))
        return vfl_rule_intervals(rule) + rule->specials.count;
    for (size_t k = 0; k < rule->specials.count; k++)
        if (value == rule->specials.items[k])
            return vfl_rule_intervals(rule) + k;
    for (size_t k = 0; k < rule->cuts.count; k++)
        bin += value >= rule->cuts.items[k];
    return bin;
}

double vfl_rule_knot(const vfl_rule *rule, size_t knot)
{
    const size_t cuts = rule->cuts.count;

    if (knot == 0)
        return fmin(rule->ends[0], cuts > 0 ? rule->cuts.items[0] : INFINITY);
    return knot <= cuts ? rule->cuts.items[knot - 1]
                        : fmax(rule->ends[1], cuts > 0 ? rule->cuts.items[cuts - 1] : -INFINITY);
}

double vfl_rule_along(const vfl_rule *rule, size_t bin, double value)
{
    if (rule->coding != VFL_LINES || bin >= vfl_rule_intervals(rule))
        return 0;
    const double low = vfl_rule_knot(rule, bin), high = vfl_rule_knot(rule, bin + 1);
    return value <= low ? 0 : value >= high ? 1 : (value - low) / (high - low);
}

/* Steps or ramps. The last ramp is left out if it has no length. */
static size_t inner_features(const vfl_rule *rule)
{
    const size_t cuts = rule->cuts.count;

    return cuts +
           (rule->coding == VFL_LINES && vfl_rule_knot(rule, cuts + 1) > vfl_rule_knot(rule, cuts));
}

/* The features before that of a special or missing bin. */
static size_t features_before(const vfl_rule *rule, size_t bin)
{
    size_t count = inner_features(rule);

    for (size_t other = vfl_rule_intervals(rule); other < bin; other++)
        count += vfl_rule_home(rule, other) == other;
    return count;
}

size_t vfl_rule_features(const vfl_rule *rule)
{
    if (rule->coding == VFL_WOE || (rule->coding == VFL_PLAIN && rule->kind != VFL_COLUMN_TEXT))
        return 1;
    return rule->kind == VFL_COLUMN_TEXT ? rule->levels.count - 1
                                         : features_before(rule, rule->bin_count);
}

vfl_run vfl_rule_run(const vfl_rule *rule, size_t bin, double along)
{
    const size_t base = rule->base;
    const bool lines = rule->coding == VFL_LINES;

    bin = vfl_rule_home(rule, bin);
    if (rule->coding == VFL_WOE)
        return (vfl_run){0, 1, rule->woe[bin], 1};
    if (rule->kind == VFL_COLUMN_TEXT)
        return (vfl_run){bin - (bin > 0), bin > 0, 1, 1};
    if (bin >= vfl_rule_intervals(rule))
        return (vfl_run){features_before(rule, bin), 1, 1, 1};
    if (bin < base)
        return (vfl_run){bin, base - bin, lines ? 1 - along : 1, 1};
    const bool ramp = lines && bin < inner_features(rule);
    return (vfl_run){base, bin - base + ramp, 1, ramp ? along : 1};
}

void vfl_clip_to_leverage(double *lower, double *upper, double *values, size_t count, double most)
{
    size_t low = count / 2, high = low;
    long double sum = 0, squares = 0;

    if (count == 0)
        return;
    qsort(values, count, sizeof *values, vfl_compare_numbers);
    const double centre = values[count / 2];
    /* Outwards from the middle, so that a huge value never enters the sums. */
    size_t best[2] = {low, high};
    while (high - low + 1 < count) {
        const bool up =
            low == 0 || (high + 1 < count && values[high + 1] - centre <= centre - values[low - 1]);
        const double added = values[up ? ++high : --low] - centre;
        sum += added;
        squares += (long double)added * added;
        const long double below = values[low] - centre, above = values[high] - centre, under = low,
                          over = count - 1 - high;
        const long double mean = (sum + under * below + over * above) / count;
        const long double variance =
            squares + under * below * below + over * above * above - count * mean * mean;
        const long double furthest = fmaxl(above - mean, mean - below);
        if (furthest * furthest <= most * variance) {
            best[0] = low;
            best[1] = high;
        }
    }
    if (values[best[0]] > values[0] || values[best[1]] < values[count - 1]) {
        *lower = values[best[0]];
        *upper = values[best[1]];
    }
}
