/* Tags stand for rows' labels, weights and views in a shuffled list, where those themselves would
 * tell the guest whose row it is. Rows that are alike share a tag, and are taken to have its mean
 * label and weight.
 *
 * Rows are divided by class, then by view, by each segment, by the size of a label that is no
 * class, and last by the size of the weight. At each step, a part of too few people is merged with
 * the next. */
#ifndef VFL_PRIVACY_TAGS_H
#define VFL_PRIVACY_TAGS_H

#include "core/metrics/views.h"

typedef struct {
    double y, weight;
    uint8_t view;
} vfl_tag;

typedef struct {
    size_t count;
    vfl_tag *tags;    /* the first has a label of NaN, and is for the rows that have one */
    uint32_t *of_row; /* the number of each row's tag */
    /* The views that the tags cannot tell apart from other rows. If they cannot tell the classes
     * apart, it is all of them, and every row has the first tag. */
    bool lost[VFL_MAX_VIEWS];
} vfl_tagging;

typedef struct {
    vfl_target target;       /* labels are from 0 up */
    const uint8_t *view;     /* by row */
    const uint32_t *person;  /* by row: a number under target.rows */
    bool classes;            /* each label is 0 or 1 */
    size_t least_people;     /* in a tag. If there are fewer in all, every view is lost */
    const uint8_t *segments; /* as in vfl_score_list */
    size_t segment_columns;
} vfl_tag_request;

/* Its arrays live in `arena`. */
VFL_MUST_USE vfl_status vfl_tag_rows(vfl_tagging *out, vfl_arena *arena,
                                     const vfl_tag_request *request, vfl_error *err);

#endif
