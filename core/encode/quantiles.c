#include "core/encode/quantiles.h"

#include "core/encode/encoder.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_OF_EVEN_SHARE 0.1

static int compare_values(const void *a, const void *b)
{
    return vfl_compare_numbers(&((const vfl_weighted *)a)->value,
                               &((const vfl_weighted *)b)->value);
}

void vfl_sample_sort(vfl_sample *sample)
{
    qsort(sample->items, sample->count, sizeof *sample->items, compare_values);
    sample->weight = 0;
    for (size_t i = 0; i < sample->count; i++)
        sample->weight += sample->items[i].weight;
}

double vfl_sample_from_below(vfl_sample sorted, double skipped)
{
    size_t at = 0;
    double passed = sorted.items[at].weight;

    while (passed <= skipped && at + 1 < sorted.count)
        passed += sorted.items[++at].weight;
    return sorted.items[at].value;
}

double vfl_sample_from_above(vfl_sample sorted, double skipped)
{
    size_t at = sorted.count - 1;
    double passed = sorted.items[at].weight;

    while (passed <= skipped && at > 0)
        passed += sorted.items[--at].weight;
    return sorted.items[at].value;
}

/* The items from `first` that have its value. */
static vfl_sample ties_at(vfl_sample sorted, size_t first)
{
    vfl_sample ties = {.items = sorted.items + first};

    while (first + ties.count < sorted.count && ties.items[ties.count].value == ties.items->value)
        ties.weight += ties.items[ties.count++].weight;
    return ties;
}

/* Add the items' weights to those of the bins between the cuts. */
static void weigh_bins(double *weights, vfl_numbers cuts, vfl_sample sorted)
{
    for (size_t i = 0, bin = 0; i < sorted.count; i++) {
        while (bin < cuts.count && sorted.items[i].value >= cuts.items[bin])
            bin++;
        weights[bin] += sorted.items[i].weight;
    }
}

/* Each time, the lightest bin joins the lighter of its neighbours. */
static void join_lightest(vfl_numbers *cuts, double *weights, size_t bins, double least)
{
    while (cuts->count > 1) {
        size_t bin = 0;
        for (size_t other = 1; other <= cuts->count; other++)
            if (weights[other] < weights[bin])
                bin = other;
        if (cuts->count < bins && weights[bin] >= least)
            return;
        if (bin == cuts->count || (bin > 0 && weights[bin - 1] <= weights[bin + 1]))
            bin--;
        weights[bin] += weights[bin + 1];
        cuts->count--;
        memmove(cuts->items + bin, cuts->items + bin + 1, (cuts->count - bin) * sizeof(double));
        memmove(weights + bin + 1, weights + bin + 2, (cuts->count - bin) * sizeof *weights);
    }
}

void vfl_sample_cut(vfl_numbers *cuts, vfl_sample sorted, size_t bins, bool tidy)
{
    vfl_weighted heavy_values[VFL_MAX_BINS + 1];
    double weights[3 * VFL_MAX_BINS + 1] = {0};
    const double lowest = sorted.items[0].value;
    vfl_sample light = {.items = sorted.items}; /* the values that share bins, moved to the front */
    size_t heavy = 0, distinct = 0, found = 0;

    for (size_t i = 0; i < sorted.count; i += ties_at(sorted, i).count)
        distinct++;
    for (size_t i = 0, end = 0; i < sorted.count; i = end) {
        const vfl_sample ties = ties_at(sorted, i);
        end = i + ties.count;
        if (distinct > bins && ties.weight * (double)bins < sorted.weight) {
            memmove(light.items + light.count, ties.items, ties.count * sizeof *ties.items);
            light.count += ties.count;
            light.weight += ties.weight;
            continue;
        }
        heavy_values[heavy++] = (vfl_weighted){ties.items->value, ties.weight};
        cuts->items[found++] = sorted.items[i].value;
        cuts->items[found++] = sorted.items[end < sorted.count ? end : i].value;
    }
    for (size_t k = 1; k + heavy < bins && light.count > 0; k++)
        cuts->items[found++] =
            vfl_sample_from_below(light, (double)k * light.weight / (double)(bins - heavy));
    qsort(cuts->items, found, sizeof *cuts->items, vfl_compare_numbers);
    for (size_t k = 0; k < found; k++)
        if (cuts->items[k] > (cuts->count > 0 ? cuts->items[cuts->count - 1] : lowest))
            cuts->items[cuts->count++] = cuts->items[k] + 0.0; /* never -0 */
    if (!tidy)
        return;
    weigh_bins(weights, *cuts, light);
    weigh_bins(weights, *cuts, (vfl_sample){.count = heavy, .items = heavy_values});
    join_lightest(cuts, weights, bins, LEAST_OF_EVEN_SHARE * sorted.weight / (double)bins);
}
