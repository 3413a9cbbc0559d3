/* The terms of a family's form (core/family/form.h), shared over some rows under some coefficients.
 */
#ifndef VFL_LEARN_TERMS_H
#define VFL_LEARN_TERMS_H

#include "fl/learn/problem.h"

/* Start it as {.problem}. Its arrays are kept from one use to the next. */
typedef struct {
    vfl_problem *problem;
    const vfl_response *response; /* for the design's rows */
    double *served;               /* the coefficients of the served columns */
    double *scores;               /* the guest's own for the session's rows, with the offsets */
    uint32_t range;               /* of the hosts' scores, once a link has needed it */
    bool too_large; /* for a link, since the rows were scored; they were left unshared */

    size_t room;
    double *own, *factors;
    vfl_arena arena;
} vfl_row_work;

/* The hosts' part of work->served. */
static inline const double *vfl_hosts_coefficients(const vfl_row_work *work)
{
    return work->served + work->problem->blocks[VFL_GUEST].served;
}

/* Score a part of the training rows under the coefficients `w`. */
VFL_MUST_USE vfl_status vfl_score_part(vfl_row_work *work, const vfl_response *response,
                                       uint32_t part, const double *w, vfl_error *err);

/* Or all of a row set. The response is for its shown rows. */
VFL_MUST_USE vfl_status vfl_score_set(vfl_row_work *work, const vfl_response *response,
                                      const vfl_row_set *rows, const double *w, vfl_error *err);

/* Share a term on the scored rows. The options are those of vfl_link_task. */
VFL_MUST_USE vfl_status vfl_share_term(vfl_row_work *work, const vfl_term *term,
                                       vfl_precision precision, uint32_t options, vfl_error *err);

/* The same for the sum of a form's terms. */
VFL_MUST_USE vfl_status vfl_share_terms(vfl_row_work *work, const vfl_form *form,
                                        vfl_precision precision, uint32_t options, vfl_error *err);

/* Share each row's curvature, as the session's `values`. `floor` is added to each, so that an error
 * cannot make it negative. */
VFL_MUST_USE vfl_status vfl_share_curvatures(vfl_row_work *work, vfl_precision precision,
                                             double floor, vfl_error *err);

/* VFL_ENUMERIC, with the remedy that suits the job's solver. */
VFL_MUST_USE vfl_status vfl_diverged(const vfl_problem *problem, vfl_error *err);

#endif
