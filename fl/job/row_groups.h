/* Which joined rows are trained on, and which are held out. The guest knows each row's place: its
 * person, its month and its fold. From those, every party works out the same division.
 *
 * A person's fold, or being held out, follows from a hash of the person's id under train.seed. So
 * it does not change when a file gains or loses other rows, and the sizes vary a little by chance.
 */
#ifndef VFL_JOB_ROW_GROUPS_H
#define VFL_JOB_ROW_GROUPS_H

#include "core/model/plan.h"
#include "core/privacy/crowd.h"
#include "fl/job/job.h"

#define VFL_LEFT_OUT UINT32_MAX
#define VFL_HELD_OUT UINT32_MAX
#define VFL_MAX_MONTHS 120

/* Beside the joined rows. With no arrays, each row is a person and none is later. */
typedef struct {
    uint32_t
        *group; /* under the number of rows; or VFL_LEFT_OUT, for a row that counts in nothing */
    uint32_t *month; /* YYYYMM if the row is after validation.after, and otherwise 0 */
    uint32_t *fold;  /* under vfl_fold_count, or VFL_HELD_OUT by validation.fraction */
    bool grouped;    /* or else the groups only mark the rows that are left out */
} vfl_row_groups;

/* A job without validation.folds has two, which are the halves of a trial (fl/data/trial.h). */
static inline size_t vfl_fold_count(const vfl_job *job)
{
    return vfl_max(job->validation.folds, 2);
}

typedef struct {
    uint32_t month, fold; /* as in vfl_row_groups */
} vfl_month_and_fold;

/* Rows in the order of their folds, in which each person's follow one another. */
typedef struct {
    vfl_rows rows;
    const uint32_t *group; /* beside them, as is the next; each may be NULL */
    const vfl_month_and_fold *place;
} vfl_grouped_rows;

/* The guest's, from its table, in `arena`. Rows of weight 0 are left out, and any that `skip`
 * marks. */
VFL_MUST_USE vfl_status vfl_row_groups_find(vfl_row_groups *out, vfl_arena *arena,
                                            const vfl_job *job, const vfl_table *table,
                                            vfl_rows joined, const bool *skip, vfl_error *err);

/* All the joined rows, in an order that depends on no weight or date. */
VFL_MUST_USE vfl_status vfl_row_groups_everyone(vfl_grouped_rows *out, vfl_arena *arena,
                                                const vfl_job *job, const vfl_table *table,
                                                vfl_rows joined, vfl_error *err);

/* Divide the rows, into `arena`. Either side may be left with none. With a NULL `training`, all are
 * held out. */
VFL_MUST_USE vfl_status vfl_row_groups_divide(vfl_grouped_rows *training,
                                              vfl_grouped_rows *held_out, vfl_arena *arena,
                                              const vfl_job *job, vfl_rows joined,
                                              vfl_row_groups row_groups, vfl_error *err);

/* The same, but VFL_EINPUT if a side or a fold that the job asks for is empty, or if the job hides
 * the hosts' scores and holds out fewer than VFL_LEAST_PEOPLE. */
VFL_MUST_USE vfl_status vfl_row_groups_split(vfl_grouped_rows *training, vfl_grouped_rows *held_out,
                                             vfl_arena *arena, const vfl_job *job, vfl_rows joined,
                                             vfl_row_groups row_groups, vfl_error *err);

size_t vfl_count_people(vfl_grouped_rows grouped_rows, vfl_span span);

/* The rows of one of the job's vfl_fold_count folds; or, if `folds` is 1, all the rows. */
vfl_span vfl_fold_rows(vfl_grouped_rows grouped_rows, size_t fold, size_t folds);

#endif
