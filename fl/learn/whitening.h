/* The coordinates in which the solver works. In them, each party's own block of the Hessian is near
 * the identity. The guest whitens its own columns and an open host's (core/solver/basis.h). A
 * closed host has whitened its own, so those need only a scale. */
#ifndef VFL_LEARN_WHITENING_H
#define VFL_LEARN_WHITENING_H

#include "fl/learn/objective.h"

typedef struct {
    const vfl_objective *objective;
    const vfl_problem *problem;
    bool nonsmooth; /* the objective has corners: an l1 penalty, or a monotone trend */
    double ridge;   /* that the metric has */
    vfl_basis bases[VFL_MAX_PARTIES]; /* of the blocks that are not closed */
    double scales[VFL_MAX_PARTIES];   /* of those that are */
} vfl_whitening;

/* For the objective's penalty and its absent hosts. It lives in `arena`. */
VFL_MUST_USE vfl_status vfl_whitening_make(vfl_whitening *out, vfl_arena *arena,
                                           const vfl_objective *objective, vfl_error *err);

/* A gradient in those coordinates; and a step in them as one in the coefficients. */
void vfl_whiten_gradient(const vfl_whitening *whitening, double *out, const double *gradient);
void vfl_unwhiten_step(const vfl_whitening *whitening, double *out, const double *step);

/* The squared length of some coefficients, in those coordinates. */
double vfl_whitened_square(const vfl_whitening *whitening, const double *w);

/* About the square of the most that a unit step can move a coefficient, summed over the parties. */
double vfl_whitening_gain(const vfl_whitening *whitening);

/* vfl_basis_threshold on every block. Gives the change in the L1 norm from `base` to `target`. */
double vfl_whitening_threshold(const vfl_whitening *whitening, double *step, double *target,
                               const double *base, double threshold);

/* For a problem with no closed host: the matrix that takes a step to the served columns'
 * coefficients. It has a row for each of those, and lives in `arena`, which the caller checks. */
double *vfl_whitening_matrix(const vfl_whitening *whitening, vfl_arena *arena);

/* out = factor K' matrix K + ridge T'T, where K is that matrix and T has only the penalised
 * coefficients' rows. */
VFL_MUST_USE vfl_status vfl_whiten_matrix(double *out, const vfl_whitening *whitening,
                                          const double *matrix, double factor, double ridge,
                                          vfl_error *err);

/* ridge T'T for one party's block, into a square matrix whose rows are `stride` apart. */
void vfl_add_ridge(double *out, size_t stride, const vfl_basis *basis, double ridge);

#endif
