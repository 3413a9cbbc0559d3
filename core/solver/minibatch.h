/* First-order rules, which each party runs on its own gradient. */
#ifndef VFL_SOLVER_MINIBATCH_H
#define VFL_SOLVER_MINIBATCH_H

#include <stddef.h>

typedef enum {
    VFL_SGD,
    VFL_MOMENTUM,
    VFL_ADAGRAD,
    VFL_RMSPROP,
    VFL_ADAM,
} vfl_minibatch_rule;

/* What a rule remembers of one coefficient. It starts as zeros. */
typedef struct {
    double mean, square;
} vfl_moments;

/* The coefficient after step number `step`, counted from 1. `l1` is applied by soft thresholding,
 * at the coefficient's own rate. */
double vfl_minibatch_step(vfl_minibatch_rule rule, vfl_moments *moments, size_t step, double rate,
                          double w, double gradient, double l1);

#endif
