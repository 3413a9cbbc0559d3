/* vfl finds the merging that has the highest likelihood, after a charge of 3.3 for each bin. So a
 * cut stays only if it is significant at about the 1% level. Levels are ordered by their event
 * rates, which are first drawn towards the mean by as much as chance explains. Levels of under 20
 * rows start as one, (other). Weights count as having a mean of 1. */
#include "core/encode/partition.h"

#include <math.h>
#include <stdlib.h>

/* The best division of the items up to some end, whose last run has a given start. */
typedef struct {
    double value; /* -INFINITY if there is none */
    double rate;  /* of the last run */
    size_t start_before;
} ending;

double vfl_events_rate(vfl_events counted)
{
    return counted.weight > 0 ? fmin(fmax(counted.events / counted.weight, 0), 1) : 0;
}

double vfl_events_likelihood(vfl_events counted)
{
    const double rate = vfl_events_rate(counted);

    if (rate == 0 || rate == 1)
        return 0;
    return counted.weight * (rate * log(rate) + (1 - rate) * log1p(-rate));
}

static bool keeps_to(vfl_sign trend, double rate_before, double rate)
{
    if (trend == VFL_SIGN_UP)
        return rate > rate_before;
    return trend != VFL_SIGN_DOWN || rate < rate_before;
}

/* Add a run to the best of the `start` endings just before it that it may follow. */
static ending extend(const ending *before, size_t start, vfl_events run, vfl_partition_rule rule)
{
    ending best = {.value = start == 0 ? 0 : -INFINITY, .rate = vfl_events_rate(run)};

    for (size_t k = 0; k < start; k++) {
        if (before[k].value > best.value && keeps_to(rule.trend, before[k].rate, best.rate)) {
            best.value = before[k].value;
            best.start_before = k;
        }
    }
    best.value += vfl_events_likelihood(run) - rule.price;
    return best;
}

bool vfl_partition(uint32_t *first, double *value, const vfl_events *items, size_t count,
                   vfl_partition_rule rule)
{
    /* Row `end` has the endings of the items before `end`, by the start of their last run. */
    ending *table = calloc((count + 1) * count, sizeof *table);
    size_t start = 0;

    if (table == NULL)
        return false;
    for (size_t end = 1; end <= count; end++) {
        vfl_events run = {0};
        for (size_t from = end; from-- > 0;) {
            run = vfl_events_sum(run, items[from]);
            const bool enough = run.weight > 0 && run.weight >= rule.least_weight;
            table[end * count + from].value = -INFINITY;
            if (enough || end - from == count)
                table[end * count + from] = extend(table + from * count, from, run, rule);
        }
    }
    const ending *whole = table + count * count;
    for (size_t from = 1; from < count; from++)
        if (whole[from].value > whole[start].value)
            start = from;
    *value = whole[start].value;
    for (size_t end = count; end > 0;) {
        const size_t before = table[end * count + start].start_before;
        while (end > start)
            first[--end] = (uint32_t)start;
        start = before;
    }
    free(table);
    return true;
}
