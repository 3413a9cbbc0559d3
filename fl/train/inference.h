/* Standard errors, from the inverse of the Hessian. Each party learns only its own. */
#ifndef VFL_TRAIN_INFERENCE_H
#define VFL_TRAIN_INFERENCE_H

#include "fl/output/model.h"
#include "fl/train/solve.h"

/* Fill in the leader's. The objective has a lane for each outcome, and the guest gives their mean
 * losses. */
VFL_MUST_USE vfl_status vfl_standard_errors(vfl_model *model, vfl_objective *objective,
                                            vfl_solving *how, const double *losses, vfl_error *err);

#endif
