/* One term of the family's form (core/family/form.h), shared over some rows for some lanes. */
#ifndef VFL_LEARN_ROWS_H
#define VFL_LEARN_ROWS_H

#include "fl/learn/problem.h"

/* Of sums of shares of the loss. */
#define VFL_LOSS_BITS 64

/* Arrays hold lane after lane, and live in the arena. Start it as {.problem}. */
typedef struct {
    const vfl_problem *problem;
    vfl_subset subset;
    size_t lanes;
    const vfl_response **responses; /* the guest's, for each lane */
    double *scores;                 /* ours, with the guest's offsets */
    vfl_i128 *values, *integrals;   /* of the latest term */
    bool clipped;

    size_t room;
    double *arguments, *factors;
    vfl_arena arena;
} vfl_row_work;

/* Make room for `lanes` lanes of these rows. */
VFL_MUST_USE vfl_status vfl_rows_start(vfl_row_work *work, vfl_subset subset, size_t lanes,
                                       vfl_error *err);

/* Give a lane its response, and its scores under `w`. `dense` was opened on the subset's matrix. */
VFL_MUST_USE vfl_status vfl_rows_score(vfl_row_work *work, size_t lane,
                                       const vfl_response *response, vfl_dense *dense,
                                       const double *w, vfl_error *err);

/* The number, among the response's rows, of our row i. */
static inline size_t vfl_rows_number(const vfl_subset *subset, size_t i)
{
    return subset->index != NULL ? subset->index[subset->span.first + i] : subset->span.first + i;
}

/* Share the term's values. Unless `losses` is NULL, add our shares of the sum of its integral to
 * each lane's; a line's is left out. */
VFL_MUST_USE vfl_status vfl_rows_share(vfl_row_work *work, const vfl_term *term,
                                       vfl_precision precision, vfl_u128 *losses, vfl_error *err);

/* The same for the sum of all the form's terms. */
VFL_MUST_USE vfl_status vfl_rows_share_terms(vfl_row_work *work, vfl_precision precision,
                                             vfl_u128 *losses, vfl_error *err);

/* Our share of `factor` times the sum of some shared values, with VFL_LOSS_BITS. */
vfl_u128 vfl_rows_total(const vfl_i128 *values, size_t count, double factor);

#endif
