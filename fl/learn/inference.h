/* What follows from the inverse of the Hessian: standard errors, and variance inflation. Each party
 * learns only its own. */
#ifndef VFL_LEARN_INFERENCE_H
#define VFL_LEARN_INFERENCE_H

#include "fl/learn/objective.h"
#include "fl/output/model.h"

/* Fill in the leader's. The objective has a lane for each outcome, and the guest gives their mean
 * losses. `gram` is as from vfl_own_gram. */
VFL_MUST_USE vfl_status vfl_standard_errors(vfl_model *model, vfl_objective *objective,
                                            const double *gram, const double *losses,
                                            vfl_error *err);

/* Drop the worst column at any party, until none is over model.max_vif. */
VFL_MUST_USE vfl_status vfl_drop_inflated(vfl_objective *objective, const double *gram,
                                          vfl_error *err);

#endif
