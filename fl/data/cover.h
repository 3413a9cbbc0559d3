/* The rows that the hosts see, as against those that the guest uses.
 *
 * Which rows are dated later, or have no weight, is the guest's secret. Where its job has dates or
 * weights, the hosts therefore work on all the joined rows, and the guest gives a weight of 0 to
 * those that it does not use. So it does for a validation file, whose rows it does not use if they
 * were trained on. Otherwise the two lists are the same. */
#ifndef VFL_DATA_COVER_H
#define VFL_DATA_COVER_H

#include "fl/data/dataset.h"

typedef struct {
    vfl_grouped_rows shown;   /* rows of the guest's table, and their people; no months or folds */
    size_t used;              /* how many of them the guest uses */
    const uint32_t *position; /* of each of those among the shown; NULL if the lists are the same */
} vfl_cover;

/* `everyone` is NULL to show just the used rows. It lives in `arena`. */
VFL_MUST_USE vfl_status vfl_cover_of(vfl_cover *out, vfl_arena *arena, const vfl_table *table,
                                     vfl_grouped_rows used, const vfl_grouped_rows *everyone,
                                     vfl_error *err);

/* Where a used row lies among the shown ones. */
static inline size_t vfl_cover_place(const vfl_cover *cover, size_t row)
{
    return cover->position != NULL ? cover->position[row] : row;
}

/* A number for each shown row: the used rows' own, and `filler` for the rest. It is `numbers`
 * itself if the lists are the same, and otherwise in `arena`, which the caller checks. */
const double *vfl_cover_spread(const vfl_cover *cover, vfl_arena *arena, const double *numbers,
                               double filler);

/* Likewise for the used rows' labels, weights and offsets. */
vfl_target vfl_cover_target(const vfl_cover *cover, vfl_arena *arena, const vfl_target *target);

#endif
