/* What the encoders must learn from the weights and the labels: weighted means and scales, and the
 * events in each bin. Under privacy.label_epsilon the events have noise (label_noise.h). */
#ifndef VFL_LEARN_BIN_STATISTICS_H
#define VFL_LEARN_BIN_STATISTICS_H

#include "fl/learn/problem.h"

/* The guest calls it once the hosts have the problem's rows, and its own encoder is learnt. It
 * fills the problem's `statistics`, and leaves the guest's rows encoded. */
VFL_MUST_USE vfl_status vfl_take_statistics(vfl_problem *problem, vfl_error *err);

#endif
