#include "core/encode/merge.h"

#include "core/encode/bins.h"
#include "core/encode/partition.h"
#include "core/solver/vector.h"

#include <assert.h>
#include <stdlib.h>

/* The log-likelihood that a bin must add to be worth having. Twice this is about the 1% point of
 * chi-squared, which allows for the choice of the best among some twenty cuts. */
#define PRICE_OF_A_BIN 3.3
#define ROUNDING 1e-7 /* of a count that was summed under encryption, as a share of the total */

static vfl_events events_of(vfl_bin_counts counts, size_t bin)
{
    return (vfl_events){counts.weights[bin], counts.events[bin]};
}

static vfl_events total_of(vfl_bin_counts counts)
{
    vfl_events all = {0};

    for (size_t bin = 0; bin < counts.bins; bin++)
        all = vfl_events_sum(all, events_of(counts, bin));
    return all;
}

static void move_counts(vfl_bin_counts counts, size_t from, size_t to)
{
    counts.weights[to] += counts.weights[from];
    counts.events[to] += counts.events[from];
    counts.weights[from] = counts.events[from] = 0;
}

/* The variance of the events in a weight of 1, had they all the same rate. Weights count as having
 * a mean of 1, so that their unit changes nothing. */
static double unit_variance(vfl_events all, vfl_bin_terms terms)
{
    const double rate = vfl_events_rate(all);

    return fmax(rate * (1 - rate), ROUNDING) * all.weight / terms.rows;
}

/* Noise on the counts makes their differences less telling, so it raises the price. */
static vfl_partition_rule rule_for(vfl_bin_counts counts, vfl_bin_terms terms)
{
    const vfl_events all = total_of(counts);
    const double chance = unit_variance(all, terms) * all.weight / (double)counts.bins;

    return (vfl_partition_rule){
        .least_weight = (terms.min_bin_share - ROUNDING) * all.weight,
        .price =
            PRICE_OF_A_BIN * all.weight / terms.rows * (1 + terms.noise * terms.noise / chance),
    };
}

/* Partition a number's intervals. Under "monotone": "auto" the trend is the one that fits better.
 */
static bool partition_intervals(vfl_bin_verdict *out, vfl_bin_counts counts,
                                vfl_column_outline column, vfl_partition_rule rule)
{
    vfl_events items[VFL_MAX_INTERVALS] = {0};
    uint32_t falling[VFL_MAX_INTERVALS];
    double value = 0, value_falling = 0;

    for (size_t bin = 0; bin < column.intervals; bin++)
        items[bin] = events_of(counts, bin);
    out->trend = rule.trend = column.finds_trend ? VFL_SIGN_UP : (vfl_sign)column.trend;
    if (!vfl_partition(out->homes, &value, items, column.intervals, rule))
        return false;
    if (!column.finds_trend)
        return true;
    rule.trend = VFL_SIGN_DOWN;
    if (!vfl_partition(falling, &value_falling, items, column.intervals, rule))
        return false;
    if (value_falling > value) {
        out->trend = VFL_SIGN_DOWN;
        for (size_t bin = 0; bin < column.intervals; bin++)
            out->homes[bin] = falling[bin];
    }
    if (out->homes[column.intervals - 1] == 0)
        out->trend = VFL_SIGN_FREE;
    return true;
}

/* A special or missing bin that is under the least share stands alone only if its rate of events
 * differs enough from the base's. Otherwise it counts as the base. */
static void join_specials(uint32_t *homes, vfl_bin_counts counts, vfl_column_outline column,
                          vfl_partition_rule rule)
{
    vfl_events base = {0};

    for (size_t bin = 0; bin < column.intervals; bin++)
        if (homes[bin] == homes[column.base])
            base = vfl_events_sum(base, events_of(counts, bin));
    for (size_t bin = column.intervals; bin < counts.bins; bin++) {
        const vfl_events own = events_of(counts, bin);
        const double gain = vfl_events_likelihood(own) + vfl_events_likelihood(base) -
                            vfl_events_likelihood(vfl_events_sum(own, base));
        if (own.weight > 0 && (own.weight >= rule.least_weight || gain > rule.price))
            continue;
        move_counts(counts, bin, column.base);
        homes[bin] = column.base;
    }
}

/* The intervals are partitioned again once the base has its final counts, so that its rate of
 * events keeps to the trend. */
static bool merge_intervals(vfl_bin_verdict *out, vfl_bin_counts counts, vfl_column_outline column,
                            vfl_bin_terms terms)
{
    const vfl_partition_rule rule = rule_for(counts, terms);

    if (!partition_intervals(out, counts, column, rule))
        return false;
    join_specials(out->homes, counts, column, rule);
    if (!partition_intervals(out, counts, column, rule))
        return false;
    for (size_t bin = column.intervals; bin < counts.bins; bin++)
        if (out->homes[bin] != bin)
            out->homes[bin] = out->homes[column.base];
    return true;
}

/* Bins that are not to be merged may still have a trend to find. */
static bool find_trend(vfl_bin_verdict *out, vfl_bin_counts counts, vfl_column_outline column)
{
    uint32_t unused[VFL_MAX_INTERVALS];
    vfl_bin_verdict trial = {.homes = unused};

    if (!partition_intervals(&trial, counts, column, (vfl_partition_rule){0}))
        return false;
    out->trend = trial.trend;
    return true;
}

typedef struct {
    uint32_t bin;
    vfl_events counted;
    double rank; /* its rate, rounded so that equal rates stay equal after encrypted sums */
} level;

static int compare_levels(const void *a, const void *b)
{
    const level *left = a, *right = b;

    if (left->rank != right->rank)
        return left->rank < right->rank ? -1 : 1;
    return left->bin < right->bin ? -1 : 1;
}

/* Sorted by their own rates, many small levels would seem to differ even if none did. So each rate
 * is first drawn towards the mean, by as much as chance explains of the rates' spread (empirical
 * Bayes, with DerSimonian and Laird's estimate of the true spread). */
static void shrink_levels(level *levels, vfl_bin_counts counts, vfl_bin_terms terms)
{
    const vfl_events all = total_of(counts);
    const double mean = vfl_events_rate(all), unit = unit_variance(all, terms);
    double excess = 1, precisions = 0, squares = 0;

    for (size_t bin = 0; bin < counts.bins; bin++) {
        const vfl_events own = events_of(counts, bin);
        if (!(own.weight > 0))
            continue;
        const double precision = pow(own.weight, 2) / (unit * own.weight + pow(terms.noise, 2));
        excess += precision * pow(vfl_events_rate(own) - mean, 2) - 1;
        precisions += precision;
        squares += precision * precision;
    }
    const double scale = precisions - squares / precisions;
    const double spread = excess > 0 && scale > 0 ? excess / scale : 0;
    for (uint32_t bin = 0; bin < counts.bins; bin++) {
        const vfl_events own = events_of(counts, bin);
        const double signal = spread * own.weight * own.weight;
        const double trust =
            signal > 0 ? signal / (signal + unit * own.weight + pow(terms.noise, 2)) : 0;
        const double rate = mean + trust * (vfl_events_rate(own) - mean);
        levels[bin] = (level){bin, {own.weight, rate * own.weight}, rint(rate / ROUNDING)};
    }
}

/* Levels in the order of their rates are partitioned as a number's intervals are. If they are very
 * many, neighbours in that order go in together. */
static bool partition_levels(uint32_t *homes, const level *sorted, size_t count,
                             vfl_partition_rule rule)
{
    const size_t items = vfl_min(count, VFL_MAX_BINS);
    vfl_events pooled[VFL_MAX_BINS] = {0};
    uint32_t group_of[VFL_MAX_BINS], first_level[VFL_MAX_BINS];
    double value = 0;

    for (size_t k = 0; k < count; k++)
        pooled[k * items / count] = vfl_events_sum(pooled[k * items / count], sorted[k].counted);
    if (!vfl_partition(group_of, &value, pooled, items, rule))
        return false;
    for (size_t item = 0; item < items; item++)
        first_level[item] = UINT32_MAX;
    for (size_t k = 0; k < count; k++) {
        uint32_t *first = &first_level[group_of[k * items / count]];
        *first = (uint32_t)vfl_min(*first, sorted[k].bin);
    }
    for (size_t k = 0; k < count; k++)
        homes[sorted[k].bin] = first_level[group_of[k * items / count]];
    return true;
}

static bool group_levels(uint32_t *homes, vfl_bin_counts counts, vfl_bin_terms terms)
{
    level *levels = calloc(counts.bins, sizeof *levels);

    if (levels == NULL)
        return false;
    shrink_levels(levels, counts, terms);
    qsort(levels, counts.bins, sizeof *levels, compare_levels);
    const bool ok = partition_levels(homes, levels, counts.bins, rule_for(counts, terms));
    free(levels);
    return ok;
}

/* Neighbouring intervals that share a weight of evidence. */
typedef struct {
    size_t first;
    double weight, events, woe;
} pool;

/* Pool adjacent violators until the weights of evidence keep to the trend: as the score rises,
 * they fall. It compares those and not the events' rates, since the half a row that stands in for
 * no events can put a small bin out of order. An empty interval joins a neighbour. */
static bool follow_trend(double *woe, vfl_bin_counts counts, size_t intervals, vfl_sign trend)
{
    const double direction = trend == VFL_SIGN_UP ? -1 : 1;
    const double weight = vfl_norm_1(counts.weights, counts.bins),
                 events = vfl_norm_1(counts.events, counts.bins);
    pool *pools = calloc(intervals, sizeof *pools);
    size_t count = 0;

    if (pools == NULL)
        return false;
    for (size_t bin = 0; bin < intervals; bin++) {
        pool next = {bin, counts.weights[bin], counts.events[bin], woe[bin]};
        for (; count > 0; count--) {
            const pool last = pools[count - 1];
            if (last.weight > 0 && next.weight > 0 && direction * (next.woe - last.woe) > 0)
                break;
            next = (pool){last.first, last.weight + next.weight, last.events + next.events, 0};
            next.woe = vfl_bin_evidence(next.weight, next.events, weight, events).woe;
        }
        pools[count++] = next;
    }
    for (size_t bin = intervals; bin-- > 0;) {
        count -= bin < pools[count - 1].first;
        woe[bin] = pools[count - 1].woe;
    }
    free(pools);
    return true;
}

/* Put the counts within their bounds, and give each bin's weight of evidence. */
static bool weigh_evidence(double *woe, vfl_bin_counts counts, size_t intervals, vfl_sign trend)
{
    for (size_t bin = 0; bin < counts.bins; bin++) {
        counts.weights[bin] = fmax(counts.weights[bin], 0);
        counts.events[bin] = fmin(fmax(counts.events[bin], 0), counts.weights[bin]);
    }
    const double weight = vfl_norm_1(counts.weights, counts.bins),
                 events = vfl_norm_1(counts.events, counts.bins);
    for (size_t bin = 0; bin < counts.bins; bin++)
        woe[bin] = vfl_bin_evidence(counts.weights[bin], counts.events[bin], weight, events).woe;
    return trend == VFL_SIGN_FREE || follow_trend(woe, counts, intervals, trend);
}

static bool find_homes(vfl_bin_verdict *out, vfl_bin_counts counts, vfl_column_outline column,
                       vfl_bin_terms terms)
{
    out->trend = (vfl_sign)column.trend;
    for (uint32_t bin = 0; bin < counts.bins; bin++)
        out->homes[bin] = bin;
    if (column.fine && column.text)
        return group_levels(out->homes, counts, terms);
    if (column.fine)
        return merge_intervals(out, counts, column, terms);
    return !column.finds_trend || find_trend(out, counts, column);
}

bool vfl_judge_bins(vfl_bin_verdict *out, vfl_bin_counts counts, vfl_column_outline column,
                    vfl_bin_terms terms)
{
    size_t used = 0;

    assert(column.intervals > 0 && column.intervals <= counts.bins);
    if (!find_homes(out, counts, column, terms))
        return false;
    for (size_t bin = 0; bin < counts.bins; bin++)
        if (out->homes[bin] != bin)
            move_counts(counts, bin, out->homes[bin]);
    const vfl_sign kept_to = terms.woe && column.binned ? out->trend : VFL_SIGN_FREE;
    if (!weigh_evidence(out->woe, counts, column.intervals, kept_to))
        return false;

    const vfl_events all = total_of(counts);
    out->iv = 0;
    for (size_t bin = 0; bin < counts.bins; bin++) {
        const vfl_events own = events_of(counts, bin);
        out->iv += vfl_bin_evidence(own.weight, own.events, all.weight, all.events).iv;
        out->woe[bin] = out->woe[out->homes[bin]];
        used += own.weight > 0;
    }
    out->fate = VFL_COLUMN_KEPT;
    if (out->iv < terms.min_iv)
        out->fate = VFL_COLUMN_WEAK;
    else if (column.fine && used < 2)
        out->fate = VFL_COLUMN_FLAT;
    return true;
}
