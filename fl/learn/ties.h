/* A host that the guest does not trust may learn nothing of the weights or the labels, so it cannot
 * scale its columns by the one, or code its bins by the other. If it is open, the guest gets the
 * same model by tying the served columns to coefficients of its own:
 *
 * - a standardised column is divided by its weighted deviation;
 * - the steps of a "woe" column share one coefficient, each times its change in weight of evidence;
 * - under "bins": "auto", the steps within a merged bin are held at 0, and the levels of a group
 *   share one coefficient;
 * - a trend that the counts have chosen gives the coefficients their signs;
 * - a dropped column is held at 0. */
#ifndef VFL_LEARN_TIES_H
#define VFL_LEARN_TIES_H

#include "fl/learn/problem.h"

/* Once the designs are open, set the open hosts' blocks, and the problem's `size` and `host_bins`.
 */
VFL_MUST_USE vfl_status vfl_tie_columns(vfl_problem *problem, vfl_error *err);

#endif
