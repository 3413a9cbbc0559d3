/* How many people stand behind a figure. A mean over a few people gives their scores away, so no
 * figure is over fewer than VFL_LEAST_PEOPLE. */
#ifndef VFL_PRIVACY_CROWD_H
#define VFL_PRIVACY_CROWD_H

#include "core/encode/target.h"

#define VFL_LEAST_PEOPLE 20

typedef struct {
    size_t people;    /* that have any weight */
    double effective; /* the number of equal people that would hide as much (Kish) */
    /* The share of the weight that the heaviest VFL_LEAST_PEOPLE - 1 people hold. Any rows that
     * hold more than this are of enough people. */
    double few_share;
} vfl_crowd;

/* Of the rows at some increasing positions, or of the first rows.count if the index is NULL.
 * A person's rows follow one another, and have one number in `group`. If that is NULL, each row is
 * a person. If `weight` is NULL, each row has a weight of 1. */
vfl_crowd vfl_crowd_of(const double *weight, const uint32_t *group, vfl_rows rows);

static inline bool vfl_crowd_is_enough(vfl_crowd crowd)
{
    return crowd.effective > VFL_LEAST_PEOPLE - 1e-9;
}

#endif
