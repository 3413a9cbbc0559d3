/* Which joined rows are trained on, and which are held out. The guest knows each row's place: its
 * person and its month. From those and the job's seed, every party works out the same division. */
#ifndef VFL_JOB_PLACES_H
#define VFL_JOB_PLACES_H

#include "core/model/plan.h"
#include "fl/job/job.h"

#define VFL_LEFT_OUT UINT32_MAX
#define VFL_MAX_MONTHS 120
#define VFL_LEAST_PORTION 16 /* rows that a figure must be over, to be about none of them */

/* Beside the joined rows. With no arrays, each row is a person and none is later. */
typedef struct {
    uint32_t
        *group; /* under the number of rows; or VFL_LEFT_OUT, for a row that counts in nothing */
    uint32_t *month; /* YYYYMM if the row is after validation.after, and otherwise 0 */
    bool grouped;    /* or else the groups only mark the rows that are left out */
} vfl_places;

/* Rows in an order in which each person's follow one another. */
typedef struct {
    vfl_rows rows;
    const uint32_t *group, *month; /* beside them; each may be NULL */
} vfl_placed;

/* The guest's, from its table, in `arena`. Rows of weight 0 are left out, and any that `skip`
 * marks. */
VFL_MUST_USE vfl_status vfl_places_find(vfl_places *out, vfl_arena *arena, const vfl_job *job,
                                        const vfl_table *table, vfl_rows joined, const bool *skip,
                                        vfl_error *err);

/* With a NULL `training`, all are held out. */
VFL_MUST_USE vfl_status vfl_places_split(vfl_placed *training, vfl_placed *held_out,
                                         vfl_arena *arena, const vfl_job *job, vfl_rows joined,
                                         vfl_places places, vfl_error *err);

size_t vfl_placed_people(vfl_placed placed, vfl_span span);

/* One of `folds` nearly equal parts, which divides nobody's rows. */
vfl_span vfl_placed_fold(vfl_placed placed, size_t fold, size_t folds);

/* Some held-out rows, by their positions: those of a month, or for month 0 a block of people. */
typedef struct {
    uint32_t month;
    vfl_rows rows;
} vfl_portion;

/* `blocks` blocks, and then the months in order. They live in `arena`. */
VFL_MUST_USE vfl_status vfl_placed_portions(vfl_portion **out, size_t *count, vfl_arena *arena,
                                            vfl_placed placed, size_t blocks, vfl_error *err);

#endif
