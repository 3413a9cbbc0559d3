/* What the guest learns of a fitted model: its metrics, and what the hosts add. */
#ifndef VFL_RUN_UPLIFT_H
#define VFL_RUN_UPLIFT_H

#include "fl/learn/fit.h"

/* The record has its baseline. `losses` has each outcome's mean loss on the training rows. The
 * figures live in the arena of the fit's dataset. */
VFL_MUST_USE vfl_status vfl_measure_model(vfl_run_record *record, vfl_fit *fit,
                                          const double *losses, vfl_error *err);

/* Only the part that judges the hosts. */
VFL_MUST_USE vfl_status vfl_measure_uplift(vfl_run_record *record, vfl_fit *fit, vfl_error *err);

#endif
