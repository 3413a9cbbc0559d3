/* Choosing the sample of a large fit (fl/mpc/sample.h). It is grown until every party's columns
 * look in it as they do in all the rows, and none of the guest's singles out one of its rows. */
#ifndef VFL_LEARN_SAMPLE_H
#define VFL_LEARN_SAMPLE_H

#include "fl/learn/problem.h"

/* The training design is left with no sample if none will do. */
VFL_MUST_USE vfl_status vfl_choose_sample(vfl_problem *problem, vfl_error *err);

static inline size_t vfl_sample_rows(const vfl_problem *problem)
{
    return problem->session->designs[VFL_TRAINING].sample.rows;
}

#define VFL_MOST_SAMPLE_PASSES 20

/* Whether a fit can first converge on it. If not, it may still serve for the curvature. */
bool vfl_fit_can_sample(const vfl_problem *problem);

#endif
