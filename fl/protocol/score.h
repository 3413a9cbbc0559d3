/* Scoring rows with a fitted model. Outcome k's scores start at k * rows.count. */
#ifndef VFL_PROTOCOL_SCORE_H
#define VFL_PROTOCOL_SCORE_H

#include "core/dense/matrix.h"
#include "fl/protocol/party.h"

/* This party's part of every row's score, in the party's arena. */
VFL_MUST_USE vfl_status vfl_own_scores(vfl_party *party, double **out, const vfl_matrix *x,
                                       const double *w, size_t outcomes, vfl_error *err);

/* Add the logarithms of the exposures, if the target has any. */
void vfl_add_offsets(double *scores, size_t outcomes, const vfl_target *target, vfl_span rows);

/* Each data party's leader brings its part, and the guest's becomes the whole score. */
VFL_MUST_USE vfl_status vfl_score_rows(vfl_party *party, double *scores, size_t outcomes,
                                       const vfl_target *target, vfl_span rows, vfl_error *err);

/* The arbiter's part in that, for this many scores. */
VFL_MUST_USE vfl_status vfl_score_relay(vfl_party *party, size_t count, vfl_error *err);

#endif
