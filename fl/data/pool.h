/* Every data party's dataset in one process, joined and put side by side. */
#ifndef VFL_DATA_POOL_H
#define VFL_DATA_POOL_H

#include "core/link/link.h"
#include "fl/data/dataset.h"

#define VFL_MAX_MEMBERS (1 + VFL_MAX_HOSTS)

/* The members are the guest and then the hosts. The pool must not move. */
typedef struct {
    size_t count;
    vfl_dataset members[VFL_MAX_MEMBERS]; /* only the guest keeps its own matrices */
    vfl_notes notes[VFL_MAX_MEMBERS];
    size_t *place[VFL_MAX_MEMBERS]; /* where each member's columns are among the pooled ones */
    /* Every member's dense columns, and then every member's sparse ones. */
    vfl_encoded training, validation;
} vfl_pool;

#define VFL_THE_TRIAL SIZE_MAX

/* Read, join and split the files; or take one fold, or the trial, of a pool that is not yet
 * encoded. Free `out` even if these fail. */
VFL_MUST_USE vfl_status vfl_pool_load(vfl_pool *out, const vfl_job *job, vfl_error *err);
VFL_MUST_USE vfl_status vfl_pool_fold(vfl_pool *out, vfl_pool *whole, size_t fold, vfl_error *err);

/* `device` serves low-rank imputation. */
VFL_MUST_USE vfl_status vfl_pool_encode(vfl_pool *pool, const vfl_device *device, vfl_error *err);

/* Then add any validation files, drop the tables, and put the matrices side by side. */
VFL_MUST_USE vfl_status vfl_pool_combine(vfl_pool *pool, vfl_error *err);

/* The sign that each pooled coefficient may have, in the guest's arena. Those of member `absent`
 * are held at 0; SIZE_MAX leaves nobody out. NULL when memory runs out. */
vfl_sign *vfl_pool_signs(vfl_pool *pool, size_t absent);
void vfl_pool_free(vfl_pool *pool);

#endif
