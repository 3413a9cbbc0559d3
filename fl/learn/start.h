/* Starting from an earlier run's model. */
#ifndef VFL_LEARN_START_H
#define VFL_LEARN_START_H

#include "fl/learn/objective.h"

/* Set the leader's coefficients from train.warm_start, if the job has one. */
VFL_MUST_USE vfl_status vfl_warm_start(vfl_objective *objective, vfl_error *err);

#endif
