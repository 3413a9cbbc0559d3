/* A sample of the training rows, on which a large fit finds its way and its curvature cheaply. It
 * comes from the job's public seed, and is grown until every party's columns look in it as they do
 * in all the rows. So no column singles out one of its rows. */
#ifndef VFL_LEARN_SAMPLE_H
#define VFL_LEARN_SAMPLE_H

#include "fl/learn/problem.h"

typedef struct {
    size_t rows; /* 0 if there is none */
    vfl_subset subset;
    vfl_matrix x;
    vfl_dense *dense;
} vfl_sample_rows;

/* `gram` is the leader's X'X / rows. Free the sample even if this fails. */
VFL_MUST_USE vfl_status vfl_sample_draw(vfl_sample_rows *out, vfl_problem *problem,
                                        const double *gram, vfl_error *err);
void vfl_sample_free(vfl_sample_rows *sample);

#endif
