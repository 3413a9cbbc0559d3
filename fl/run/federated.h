/* The source (source.h) whose sums come from the joint computation with the other parties. */
#ifndef VFL_RUN_FEDERATED_H
#define VFL_RUN_FEDERATED_H

#include "fl/run/attempt.h"

/* The guest's whole part in `vfl train`. */
VFL_MUST_USE vfl_status vfl_train_as_guest(vfl_attempt *attempt, bool *unconverged, vfl_error *err);

#endif
