/* Dropping the columns that the others all but explain, for model.max_vif. */
#ifndef VFL_LEARN_INFLATION_H
#define VFL_LEARN_INFLATION_H

#include "fl/learn/problem.h"

/* Each column's variance inflation among those that are not held at 0, from their Gram matrix. The
 * first column is the intercept's. */
VFL_MUST_USE vfl_status vfl_inflation_factors(double *out, const double *gram,
                                              const vfl_sign *signs, size_t size, vfl_error *err);

/* Drop the worst column at any party, until none is over the limit. Every host must be open. */
VFL_MUST_USE vfl_status vfl_drop_inflated(vfl_problem *problem, vfl_error *err);

#endif
