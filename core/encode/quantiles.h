/* A column's numbers in order, each with its row's weight. A number of weight k counts as that
 * number k times, and scaling all the weights changes nothing but rounding. */
#ifndef VFL_ENCODE_QUANTILES_H
#define VFL_ENCODE_QUANTILES_H

#include "core/base/basics.h"

#include <stdbool.h>

typedef struct {
    double value, weight;
} vfl_weighted;

/* The items belong to the caller. There is at least one, and every weight is above 0. */
typedef struct {
    size_t count;
    vfl_weighted *items;
    double weight; /* of them all */
} vfl_sample;

/* Put the items in increasing order, and add up their weight. */
void vfl_sample_sort(vfl_sample *sample);

/* The value that is reached once `skipped` of the weight is left out at the low end, or at the
 * high end. */
double vfl_sample_from_below(vfl_sample sorted, double skipped);
double vfl_sample_from_above(vfl_sample sorted, double skipped);

/* The increasing cuts that make about `bins` bins of equal weight. A value that would fill a bin
 * gets one of its own, and the other values share the bins that are left. `cuts` starts empty,
 * with room for 3 * bins. It spoils the sample's items.
 *
 * The values between two such heavy ones make a further bin, however few they are. With `tidy`,
 * the lightest bins join a neighbour until there are at most `bins`, and none of more than two has
 * under a tenth of an even share. `bins` is at most VFL_MAX_BINS. */
void vfl_sample_cut(vfl_numbers *cuts, vfl_sample sorted, size_t bins, bool tidy);

#endif
