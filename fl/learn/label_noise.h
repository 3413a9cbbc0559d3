/* privacy.label_epsilon. The labels enter a logistic fit only through X'y, so noise on that, added
 * once, makes the whole fit differentially private for them.
 *
 * Every party's features are linear in its *basis* S, which has a 0/1 column for each bin: X = S M
 * (core/encode/bin_statistics.h). A row of S is much shorter than one of X, so the noise e is sized
 * for S'y, and the fit uses X'y + M'e = M'(S'y + e). A host's M'e is taken under encryption, so
 * that the host does not learn e, and the guest does not learn M or a closed host's sums by bin. */
#ifndef VFL_LEARN_LABEL_NOISE_H
#define VFL_LEARN_LABEL_NOISE_H

#include "fl/learn/problem.h"

/* Once every party has declared its sensitivity, draw e, and record the budget that this spends. */
VFL_MUST_USE vfl_status vfl_draw_label_noise(vfl_problem *problem, vfl_error *err);

/* Add e to the events in the problem's statistics. */
void vfl_add_noise_to_counts(vfl_problem *problem);

/* Once the designs are open and the columns are tied, find the problem's noisy sums. */
VFL_MUST_USE vfl_status vfl_find_noisy_sums(vfl_problem *problem, vfl_error *err);

#endif
