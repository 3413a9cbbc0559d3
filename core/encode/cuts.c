/* Where a number is cut into bins, and what features a bin has. No label is used. */
#include "core/encode/quantiles.h"
#include "core/encode/rules.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PROFILE_BINS 10
#define PROFILE_ROWS 4096 /* that are sorted for a plain number */
#define QUANTILE_ROWS 131072
#define LEAST_QUANTILE_ROWS 8
#define OUTER_KNOT 0.005

static void erase(double *items, size_t at, size_t count)
{
    memmove(items + at, items + at + 1, (count - at - 1) * sizeof *items);
}

/* Join interval `bin` and the next. `people` lies beside rule->rows. */
static void join(vfl_rule *rule, double *people, size_t bin)
{
    rule->rows[bin] += rule->rows[bin + 1];
    people[bin] += people[bin + 1];
    erase(rule->rows, bin + 1, rule->bin_count);
    erase(people, bin + 1, rule->bin_count--);
    erase(rule->cuts.items, bin, rule->cuts.count--);
}

/* Join each interval that has some rows, but a size under `least`, to the one before it. `sizes` is
 * rule->rows or `people`. */
static void merge_small(vfl_rule *rule, double *people, const double *sizes, size_t least,
                        bool keep_empty)
{
    for (size_t bin = 0; bin < vfl_rule_intervals(rule) && rule->cuts.count > 0;) {
        if (!vfl_is_too_few(sizes[bin], least) || (keep_empty && rule->rows[bin] == 0)) {
            bin++;
            continue;
        }
        bin -= bin > 0;
        join(rule, people, bin);
    }
}

/* A fold's cuts differ a little from those of all the rows, so the nearest one goes. */
static void lose_cut(vfl_rule *rule, double *people, double value)
{
    size_t nearest = 0;

    for (size_t k = 1; k < rule->cuts.count; k++)
        if (fabs(rule->cuts.items[k] - value) < fabs(rule->cuts.items[nearest] - value))
            nearest = k;
    if (rule->cuts.count > 0)
        join(rule, people, nearest);
}

/* Raise rule->least until no special or missing bin of too few people stands alone. If the
 * intervals together are too few, the smallest of the other bins joins them. */
static void pool_specials(vfl_rule *rule, const double *people, size_t least_people)
{
    double in_intervals = 0, smallest = INFINITY;

    for (size_t bin = vfl_rule_intervals(rule); bin < rule->bin_count; bin++)
        if (vfl_is_too_few(people[bin], least_people))
            rule->least = vfl_max(rule->least, (size_t)rule->rows[bin] + 1);
    for (size_t bin = 0; bin < rule->bin_count; bin++) {
        if (bin < vfl_rule_intervals(rule) || vfl_rule_home(rule, bin) != bin)
            in_intervals += people[bin];
        else
            smallest = fmin(smallest, rule->rows[bin]);
    }
    if (in_intervals > 0 && vfl_is_too_few(in_intervals, least_people) && isfinite(smallest))
        rule->least = (size_t)smallest + 1;
}

/* Gives whether anything was pooled. */
static bool apply_limits(vfl_rule *rule, double *people, const vfl_cutting *how, bool keep_empty)
{
    const size_t cuts = rule->cuts.count, least = rule->least;

    merge_small(rule, people, people, how->least_people, keep_empty);
    for (size_t i = 0; i < how->limit.lost_cuts.count; i++)
        lose_cut(rule, people, how->limit.lost_cuts.items[i]);
    rule->least = vfl_max(rule->least, how->limit.least_rows);
    pool_specials(rule, people, how->least_people);
    return rule->cuts.count < cuts || rule->least > least;
}

static void describe_sizes(vfl_rule *rule, vfl_sample sample)
{
    double seen = 0, sum = 0, squares = 0;

    for (size_t i = 0; i < sample.count; i += 1 + sample.count / PROFILE_ROWS) {
        const double value = sample.items[i].value, size = value != 0 ? log(fabs(value)) : 0;
        seen += value != 0;
        sum += size;
        squares += size * size;
    }
    rule->log_mean = sum / seen;
    rule->log_spread = sqrt(fmax(squares / seen - rule->log_mean * rule->log_mean, 0));
}

/* How many quantile bins, or given cuts. */
static size_t bins_wanted(const vfl_cutting *how)
{
    if (how->asked == NULL)
        return PROFILE_BINS;
    if (vfl_bins_are_auto(how->asked))
        return how->fine_bins;
    return how->asked->numbers.count > 0 ? how->asked->numbers.count : how->asked->count;
}

bool vfl_rule_cut(vfl_rule *rule, bool *limited, vfl_arena *arena, const double *numbers,
                  vfl_rows rows, const vfl_cutting *how)
{
    const vfl_column_setting *asked = how->asked;
    const double *weights = how->weights;
    /* A sample of weighted rows could miss the few that hold most of the weight. */
    const size_t taken = weights != NULL
                             ? rows.count
                             : vfl_min(rows.count, asked != NULL ? QUANTILE_ROWS : PROFILE_ROWS);
    const size_t counted = how->every_row ? rows.count : taken;
    const bool given = asked != NULL && asked->numbers.count > 0;
    const size_t bins = bins_wanted(how);
    vfl_sample sample = {.items = malloc(taken * sizeof *sample.items)};
    double median = 0;
    double *people = NULL;

#pragma omp critical(vfl_rule_cut)
    {
        rule->cuts.items = VFL_NEW(arena, double, 3 * bins);
        rule->rows = VFL_NEW(arena, double, 3 * bins + rule->specials.count + 2);
        people = VFL_NEW(arena, double, 3 * bins + rule->specials.count + 2);
    }
    if (sample.items == NULL || rule->cuts.items == NULL || rule->rows == NULL || people == NULL) {
        free(sample.items);
        return false;
    }
    for (size_t i = 0; i < taken; i++) {
        const size_t at = i * rows.count / taken;
        const vfl_weighted cell = {numbers[rows.index[at]], vfl_weight_at(weights, at)};
        if (cell.weight > 0 && vfl_rule_bin(rule, cell.value) == 0) /* not missing or special */
            sample.items[sample.count++] = cell;
    }
    describe_sizes(rule, sample);
    if (sample.count > 0) {
        vfl_sample_sort(&sample);
        median = vfl_sample_from_below(sample, sample.weight / 2);
        rule->ends[0] = vfl_sample_from_below(sample, OUTER_KNOT * sample.weight);
        rule->ends[1] = vfl_sample_from_above(sample, OUTER_KNOT * sample.weight);
    }
    if (given)
        memcpy(rule->cuts.items, asked->numbers.items, (rule->cuts.count = bins) * sizeof(double));
    else if (sample.count > 0)
        vfl_sample_cut(&rule->cuts, sample, bins, how->every_row);
    free(sample.items);

    rule->bin_count = vfl_rule_intervals(rule) + rule->specials.count + 1;
    rule->least = 1;
    for (size_t i = 0; i < counted; i++) {
        const size_t at = how->every_row ? i : i * rows.count / counted;
        const size_t bin = vfl_rule_bin(rule, numbers[rows.index[at]]);
        rule->rows[bin]++;
        people[bin] += vfl_weight_at(how->person_shares, at);
    }
    if (!given)
        merge_small(rule, people, rule->rows, LEAST_QUANTILE_ROWS, false);
    if (how->every_row) {
        const size_t by_share = (size_t)ceil(how->least_share * (double)counted);
        merge_small(rule, people, rule->rows, vfl_max(how->least_rows, by_share), given);
        rule->least = vfl_max(how->least_rows, 1);
    }
    *limited = asked != NULL && apply_limits(rule, people, how, given);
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

/* The last ramp is left out if it has no length. */
size_t vfl_rule_ordered_features(const vfl_rule *rule)
{
    const size_t cuts = rule->cuts.count;

    return cuts +
           (rule->coding == VFL_LINES && vfl_rule_knot(rule, cuts + 1) > vfl_rule_knot(rule, cuts));
}

/* The features before that of a special or missing bin. */
static size_t features_before(const vfl_rule *rule, size_t bin)
{
    size_t count = vfl_rule_ordered_features(rule);

    for (size_t other = vfl_rule_intervals(rule); other < bin; other++)
        count += vfl_rule_home(rule, other) == other;
    return count;
}

size_t vfl_rule_features(const vfl_rule *rule)
{
    if (rule->featureless)
        return 0;
    if (rule->coding == VFL_WOE || (rule->coding == VFL_PLAIN && rule->kind != VFL_COLUMN_TEXT))
        return 1;
    if (rule->kind == VFL_COLUMN_TEXT)
        return (rule->groups != NULL ? rule->group_count : rule->levels.count) - 1;
    return features_before(rule, rule->bin_count);
}

void vfl_rule_set_homes(vfl_rule *rule, vfl_arena *arena, uint32_t *homes)
{
    rule->homes = homes;
    rule->groups = VFL_NEW(arena, uint32_t, rule->bin_count);
    rule->group_count = 0;
    for (size_t bin = 0; bin < rule->bin_count && rule->groups != NULL; bin++)
        rule->groups[bin] =
            homes[bin] == bin ? (uint32_t)rule->group_count++ : rule->groups[homes[bin]];
}

vfl_run vfl_rule_run(const vfl_rule *rule, size_t bin, double along)
{
    const size_t base = rule->base;
    const bool lines = rule->coding == VFL_LINES;

    if (rule->featureless)
        return (vfl_run){0};
    bin = vfl_rule_home(rule, bin);
    if (rule->coding == VFL_WOE)
        return (vfl_run){0, 1, rule->woe[bin], 1};
    if (rule->kind == VFL_COLUMN_TEXT) {
        const size_t group = rule->groups != NULL ? rule->groups[bin] : bin;
        return (vfl_run){group - (group > 0), group > 0, 1, 1};
    }
    if (bin >= vfl_rule_intervals(rule))
        return (vfl_run){features_before(rule, bin), 1, 1, 1};
    if (bin < base)
        return (vfl_run){bin, base - bin, lines ? 1 - along : 1, 1};
    const bool ramp = lines && bin < vfl_rule_ordered_features(rule);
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
