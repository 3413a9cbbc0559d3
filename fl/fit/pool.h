/* All of a job's files, joined, encoded as each party would encode its own, and put side by side.
 */
#ifndef VFL_FIT_POOL_H
#define VFL_FIT_POOL_H

#include "core/encode/target.h"
#include "fl/job/job.h"

/* The guest, or a host. */
typedef struct {
    const vfl_job_party *entry;
    vfl_notes notes;
    vfl_table *table, *validation;
    vfl_encoder *encoder;
    size_t columns; /* its features, and at the guest the intercept before them */
    size_t *place;  /* where each of those is among the pooled columns */
} vfl_member;

/* Some joined rows, if x.rows is not 0. */
typedef struct {
    vfl_matrix x;       /* every party's dense columns, then every party's sparse ones */
    vfl_matrix guest_x; /* the guest's alone; empty if there is no host */
    vfl_target target;
} vfl_pooled_sample;

typedef struct {
    vfl_arena arena;
    size_t member_count;
    vfl_member *members; /* the guest first */
    size_t joined_rows;  /* with any that were held out */
    vfl_labels labels;
    vfl_pooled_sample training, validation;
} vfl_pool;

/* `device` serves low-rank imputation. Free the pool even if loading fails. */
VFL_MUST_USE vfl_status vfl_pool_load(vfl_pool *out, const vfl_job *job, const vfl_device *device,
                                      vfl_error *err);
void vfl_pool_free(vfl_pool *pool);

#endif
