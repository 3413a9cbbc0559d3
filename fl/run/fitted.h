/* From the guest's finished fit to its model, and to what the hosts may be told of theirs. */
#ifndef VFL_RUN_FITTED_H
#define VFL_RUN_FITTED_H

#include "fl/host/model.h"
#include "fl/learn/fit.h"

/* It lives in the arenas of the fit and of its dataset. */
typedef struct {
    vfl_model model;
    vfl_fitted_columns columns;
    double
        losses[VFL_MAX_CLASSES]; /* each outcome's mean on the training rows, without the penalty */
} vfl_fitted;

/* It finds the standard errors if the job asks for them, and warns of the columns that trouble the
 * fit. */
VFL_MUST_USE vfl_status vfl_fitted_make(vfl_fitted *out, vfl_fit *fit, const char *run,
                                        vfl_error *err);

/* Put the passes and their losses in the record. */
VFL_MUST_USE vfl_status vfl_fitted_record(vfl_run_record *record, const vfl_fitted *fitted,
                                          vfl_fit *fit, vfl_error *err);

#endif
