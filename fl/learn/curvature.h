/* A lane's Gram matrix or Hessian, with each party's columns in a basis of its own. */
#ifndef VFL_LEARN_CURVATURE_H
#define VFL_LEARN_CURVATURE_H

#include "core/solver/basis.h"
#include "fl/learn/objective.h"

/* The leader's X'X / rows, in the problem's arena. */
VFL_MUST_USE vfl_status vfl_own_gram(double **out, vfl_problem *problem, vfl_error *err);

/* The leader's secret basis for a lane. Its rotation is new at each call. */
VFL_MUST_USE vfl_status vfl_lane_basis(vfl_basis *out, vfl_arena *arena,
                                       const vfl_objective *objective, const double *gram,
                                       size_t lane, vfl_error *err);

/* On which rows, and how closely. */
typedef struct {
    size_t lane;
    const double *map; /* the leader's T: the columns are X T */
    bool hessian;      /* at the lane's coefficients, or else the Gram matrix */
    bool sampled;
    vfl_precision precision;
    double floor; /* added to every row's curvature, so that an error cannot make it negative */
    bool bare;    /* a Hessian in which every row's curvature is 1, with no penalty */
} vfl_curvature_request;

/* Every rank prepares its side, in `arena`. The task's matrix, times *unit, is the mean curvature
 * of the working objective. */
VFL_MUST_USE vfl_status vfl_curvature_prepare(vfl_curving *out, double *unit, vfl_arena *arena,
                                              vfl_objective *objective,
                                              vfl_curvature_request request, vfl_error *err);

#endif
