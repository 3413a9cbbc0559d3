/* The surveys of core/encode/survey.h, with the hosts' sums taken under encryption. Under label
 * privacy the last one has noise, and is the only way in which the labels reach the fit. */
#ifndef VFL_LEARN_BIN_STATISTICS_H
#define VFL_LEARN_BIN_STATISTICS_H

#include "fl/learn/problem.h"
#include "fl/output/output.h"

/* Every rank calls it, and it leaves the data parties' rows encoded. */
VFL_MUST_USE vfl_status vfl_survey_all(vfl_noisy_labels *out, vfl_budget *budget, vfl_dataset *data,
                                       vfl_party *party, const uint8_t *noise_secret,
                                       vfl_error *err);

#endif
