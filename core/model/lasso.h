/* Newton's step under an l1 penalty or limits on signs: the s that minimises g's + s'Hs / 2 + l1 |w
 * + s|_1, where g and H are the objective's latest derivatives. Where the minimum has a zero, w + s
 * is exactly 0.
 *
 * With H at hand the minimum is exact: coordinate descent proposes the columns and their signs, and
 * Cholesky solves for them. Otherwise it is approached by coordinate descent on the rows. */
#ifndef VFL_MODEL_LASSO_H
#define VFL_MODEL_LASSO_H

#include "core/model/objective.h"

VFL_MUST_USE vfl_status vfl_lasso_step(const vfl_glm_objective *objective, double *step,
                                       const double *w, vfl_error *err);

#endif
