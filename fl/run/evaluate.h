/* Judging a fitted model on some rows, from sums and from lists that are tied to no row. */
#ifndef VFL_RUN_EVALUATE_H
#define VFL_RUN_EVALUATE_H

#include "fl/learn/objective.h"
#include "fl/output/output.h"

/* Some rows of a known number. */
typedef struct {
    const vfl_encoded *encoded;
    size_t rows;
    bool as_fitted; /* with the fit's class weights; or else with the file's weights alone */
    /* To be ranked, they need the guest's own model's scores, and the data parties' people. */
    const double *baseline;
    const uint32_t *group;
} vfl_judged;

/* A data party's part of the scores on the true scale, in `arena`. */
VFL_MUST_USE vfl_status vfl_own_scores(double **out, vfl_arena *arena,
                                       const vfl_objective *objective, const vfl_encoded *rows,
                                       vfl_error *err);

/* The guest's leader gets each lane's mean loss on the true scale, without its penalty. */
VFL_MUST_USE vfl_status vfl_mean_losses(double *out, vfl_objective *objective, vfl_judged rows,
                                        vfl_error *err);

/* With a log link: the guest's leader gets the weighted mean of (y - mean)^2 / mean^power. */
VFL_MUST_USE vfl_status vfl_mean_squared_error(double *out, vfl_objective *objective,
                                               vfl_judged rows, double power, vfl_error *err);

/* The guest's leader gets the metrics of the objective's coefficients, in the dataset's arena.
 * `losses` is NULL, or each outcome's mean loss if that is known. Unless `whole`, the main figure
 * will do. */
VFL_MUST_USE vfl_status vfl_measure(const vfl_metrics **out, vfl_objective *objective,
                                    vfl_judged rows, const double *losses, bool whole,
                                    vfl_error *err);

/* How well the same rows are ranked together with the rest of the book, into record->book. Only
 * leaders take part. */
VFL_MUST_USE vfl_status vfl_measure_book(vfl_run_record *record, vfl_objective *objective,
                                         vfl_judged rows, size_t book_rows, vfl_error *err);

#endif
