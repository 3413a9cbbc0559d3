/* What the arbiter tells the data parties of a lane under lbfgs, after each evaluation:
 *
 *   "verdict"     whether the trial point is accepted, as one byte. If it is,
 *   "direction"   a new one; or with L1, rounds of "threshold" that end in one with a rate of 0;
 *   "reach"       for Poisson, back from each party: how far that direction moves its scores.
 *   "step"        a vfl_step. */
#ifndef VFL_TRAIN_ORDERS_H
#define VFL_TRAIN_ORDERS_H

#include <stdint.h>

/* Go to the last accepted point plus `length` times the direction. */
typedef struct {
    uint64_t state; /* a vfl_lbfgs_state */
    double length;
    double passes_left;
    uint64_t flat; /* by vfl_lbfgs_is_flat, and this party's columns have a hand in it */
} vfl_step;

#endif
