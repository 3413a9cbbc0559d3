/* The metrics of segments, from the two parties' shuffled list (ranks.c).
 *
 * The list has one tag a row, so segments open nothing that the tags do not. Rows of different
 * segments share a tag where they would otherwise be too few. Such a tag counts towards each of its
 * segments by that segment's share of it. */
#ifndef VFL_MPC_TWO_PARTY_SEGMENTS_H
#define VFL_MPC_TWO_PARTY_SEGMENTS_H

#include "core/privacy/tags.h"

typedef struct {
    size_t first_view, count, tags;
    double *shares;              /* for each segment: its share of each tag's weight */
    bool blurred[VFL_MAX_VIEWS]; /* by view: too much of it lies in shared tags to be measured */
} vfl_tag_shares;

/* The segments are the last of the views. The shares live in `arena`. */
VFL_MUST_USE vfl_status vfl_share_out_tags(vfl_tag_shares *out, vfl_arena *arena,
                                           const vfl_tag_request *rows, const vfl_tagging *tagging,
                                           const vfl_views *views, vfl_error *err);

/* Fill in the segments' places in `out`, as vfl_measure_views would. `tags` has the tag of each of
 * the list's entries. */
VFL_MUST_USE vfl_status vfl_measure_segments(vfl_metrics *out, vfl_arena *arena,
                                             const vfl_labels *labels, const vfl_score_list *list,
                                             const uint32_t *tags, const vfl_tag_shares *shares,
                                             vfl_error *err);

#endif
