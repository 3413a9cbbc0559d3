/* Turning a score of any kind into one on the link's scale: points or grades, a probability or a
 * predicted amount, in which either end may be the risky one.
 *
 * The label is regressed on the score, or on its ranks if those fit better. Either way the rows
 * keep their order, or have it reversed. The rows with no score get a level of their own. */
#ifndef VFL_MODEL_CALIBRATION_H
#define VFL_MODEL_CALIBRATION_H

#include "core/encode/target.h"

/* `given` has a number or NaN for each of the target's rows, and at least one number. `out` gets
 * their scores, outcome after outcome, with any offset in them. */
VFL_MUST_USE vfl_status vfl_calibrate(double *out, const vfl_labels *labels,
                                      const vfl_target *target, const double *given,
                                      vfl_error *err);

#endif
