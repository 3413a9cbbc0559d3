/* The direction of proximal BFGS: the d that minimises g'd + d'Bd / 2 + the L1 penalty at d, where
 * B is the Hessian that the solver's pairs imply. It is an accelerated proximal gradient
 * method, whose caller applies the penalty in every round. */
#ifndef VFL_SOLVER_PROXIMAL_H
#define VFL_SOLVER_PROXIMAL_H

#include "core/solver/lbfgs.h"

#define VFL_PROXIMAL_MAX_ROUNDS 1000

/* Replace `step` by the d that minimises |d - step|^2 / 2 + rate * penalty(d), and give
 * penalty(d) - penalty(0). The last d becomes the direction. */
typedef vfl_status (*vfl_threshold)(void *context, double *step, double *penalty_change,
                                    double rate, vfl_error *err);

VFL_MUST_USE vfl_status vfl_proximal_turn(vfl_lbfgs *solver, vfl_threshold threshold, void *context,
                                          vfl_error *err);

#endif
