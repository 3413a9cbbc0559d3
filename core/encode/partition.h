/* The best way to merge neighbours in a list of bins, found exactly by dynamic programming. */
#ifndef VFL_ENCODE_PARTITION_H
#define VFL_ENCODE_PARTITION_H

#include "core/base/basics.h"

#include "core/solver/sign.h"
#include <stdbool.h>

/* The weight of some rows, and of the events among them. Noise may put the second out of bounds. */
typedef struct {
    double weight, events;
} vfl_events;

static inline vfl_events vfl_events_sum(vfl_events a, vfl_events b)
{
    return (vfl_events){a.weight + b.weight, a.events + b.events};
}

/* The share of events, from 0 to 1; and the rows' binomial log-likelihood at that rate. */
double vfl_events_rate(vfl_events counted);
double vfl_events_likelihood(vfl_events counted);

typedef struct {
    double least_weight; /* of a group, unless it is the only one */
    double price;        /* of a group, in log-likelihood */
    vfl_sign trend;      /* unless it is free, the groups' rates strictly rise, or fall */
} vfl_partition_rule;

/* Divide `count` items, at least one, into runs that keep to the rule. *value is the runs'
 * log-likelihood less their prices, which no other such division exceeds. first[i] gets the first
 * item of i's run. The time grows with the cube of `count`. False when memory runs out. */
bool vfl_partition(uint32_t *first, double *value, const vfl_events *items, size_t count,
                   vfl_partition_rule rule);

#endif
