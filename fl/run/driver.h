/* A job from top to bottom, as the guest runs it: cross-validation, a trial if one is needed, the
 * fit of all the training rows beside the guest's own model, and the outputs. It knows nothing of
 * the model but its penalties. */
#ifndef VFL_RUN_DRIVER_H
#define VFL_RUN_DRIVER_H

#include "fl/run/source.h"

/* The caller then frees the source, and its arena. */
VFL_MUST_USE vfl_status vfl_drive(vfl_source *source, vfl_error *err);

#endif
