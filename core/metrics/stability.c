#include "core/metrics/stability.h"

#include <math.h>

#define LEAST_BANDS 3
#define LEAST_SHARE 1e-4 /* stands in for an empty band */

static double logit(double share)
{
    return log(share / (1 - share));
}

/* The share of the rows above a score. Its logit is nearly straight, even in the tails. */
static double share_above(const vfl_outcome_metrics *rows, double score)
{
    const vfl_bin *upper = rows->bins;
    double above = upper->share;

    while (upper + LEAST_BANDS < rows->bins + rows->bin_count && score < upper[1].lowest) {
        upper++;
        above += upper->share;
    }
    const double along = (upper->lowest - score) / (upper->lowest - upper[1].lowest);
    return 1 / (1 + exp(-(1 - along) * logit(above) - along * logit(above + upper[1].share)));
}

/* `later` has the later rows' share of each band. */
static double index_of(const vfl_outcome_metrics *earlier, const double *later)
{
    double index = 0;

    for (size_t b = 0; b < earlier->bin_count; b++) {
        const double share = fmax(later[b], LEAST_SHARE);
        index += (share - earlier->bins[b].share) * log(share / earlier->bins[b].share);
    }
    return index;
}

double vfl_score_stability(const vfl_outcome_metrics *earlier, const vfl_target *later,
                           const double *scores)
{
    const double total = vfl_target_weight(later);
    double shares[VFL_BINS] = {0};

    if (earlier->bin_count < 2)
        return NAN;
    for (size_t i = 0; i < later->rows; i++) {
        size_t b = 0;
        while (b + 1 < earlier->bin_count && scores[i] < earlier->bins[b].lowest)
            b++;
        shares[b] += (later->weight != NULL ? later->weight[i] : 1) / total;
    }
    return index_of(earlier, shares);
}

double vfl_estimate_stability(const vfl_outcome_metrics *earlier, const vfl_outcome_metrics *later)
{
    double shares[VFL_BINS] = {0}, above = 0;

    if (earlier->bin_count < LEAST_BANDS || later->bin_count < LEAST_BANDS)
        return NAN;
    for (size_t b = 0; b < earlier->bin_count; b++) {
        const bool last = b + 1 == earlier->bin_count;
        const double through = last ? 1 : share_above(later, earlier->bins[b].lowest);
        shares[b] = through - above;
        above = through;
    }
    return index_of(earlier, shares);
}
