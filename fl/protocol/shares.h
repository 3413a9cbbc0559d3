/* The messages of the exact link (core/link/link.h). For each use, the data parties call
 * vfl_shares_begin, then vfl_shares_take for each chunk (sweep.h) and within it for each lane;
 * the arbiter calls vfl_shares_deal. */
#ifndef VFL_PROTOCOL_SHARES_H
#define VFL_PROTOCOL_SHARES_H

#include "fl/protocol/party.h"

/* Each party clips its own scores to this, its part of train.max_score. */
double vfl_score_limit(const vfl_job *job);

/* Lane l's scores start at l * rows.count. */
VFL_MUST_USE vfl_status vfl_shares_begin(vfl_party *party, vfl_series_kind kind, vfl_span rows,
                                         size_t lanes, const double *scores, vfl_error *err);

/* `losses` is NULL for the variance. */
VFL_MUST_USE vfl_status vfl_shares_take(vfl_party *party, vfl_i128 *values, vfl_i128 *losses,
                                        size_t lane, vfl_span chunk, vfl_error *err);

VFL_MUST_USE vfl_status vfl_shares_deal(vfl_party *party, vfl_series_kind kind, vfl_span rows,
                                        size_t lanes, vfl_error *err);

#endif
