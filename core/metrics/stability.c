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

double vfl_score_stability(const vfl_outcome_metrics *earlier, const vfl_outcome_metrics *later)
{
    double index = 0, above = 0;

    if (earlier->bin_count < LEAST_BANDS || later->bin_count < LEAST_BANDS)
        return NAN;
    for (size_t b = 0; b < earlier->bin_count; b++) {
        const vfl_bin *band = &earlier->bins[b];
        const double through = b + 1 < earlier->bin_count ? share_above(later, band->lowest) : 1;
        const double share = fmax(through - above, LEAST_SHARE);
        index += (share - band->share) * log(share / band->share);
        above = through;
    }
    return index;
}
