/* Starting a fit from an earlier one's coefficients. */
#ifndef VFL_LEARN_START_H
#define VFL_LEARN_START_H

#include "fl/learn/fit.h"
#include "fl/mpc/checkpoint.h"

/* From the model in train.warm_start. */
VFL_MUST_USE vfl_status vfl_start_from_model(vfl_fit *fit, vfl_error *err);

/* From the parties' checkpoints of format 1 or 2. `candidate` numbers the chosen penalties. */
VFL_MUST_USE vfl_status vfl_start_from_released(vfl_fit *fit, const vfl_checkpoint *checkpoint,
                                                size_t candidate, vfl_error *err);

#endif
