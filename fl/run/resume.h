/* The guest's state in a checkpoint (fl/mpc/checkpoint.h): how many of the folds' fits are done,
 * the rows evaluated, the l2 that has been chosen so far, the folds' losses, and a vfl_fit_state
 * for each outcome of the fit that is under way. */
#ifndef VFL_RUN_RESUME_H
#define VFL_RUN_RESUME_H

#include "fl/learn/fit.h"
#include "fl/mpc/checkpoint.h"
#include "fl/run/source.h"

/* `rows_evaluated` is that of the whole run so far. */
VFL_MUST_USE vfl_status vfl_save_position(vfl_checkpoint *checkpoint, const vfl_source *source,
                                          const vfl_fit *fit, double rows_evaluated,
                                          vfl_error *err);

/* If a checkpoint of the current format was found, put the source where it was. */
VFL_MUST_USE vfl_status vfl_restore_position(vfl_source *source, double *rows_evaluated,
                                             vfl_checkpoint *checkpoint, vfl_error *err);

/* Then, once its stage is open again, put the fit where it was. */
VFL_MUST_USE vfl_status vfl_restore_fit(vfl_fit *fit, vfl_checkpoint *checkpoint, vfl_error *err);

#endif
