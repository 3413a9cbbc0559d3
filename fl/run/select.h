/* Looking over the pooled columns before a plaintext fit. */
#ifndef VFL_RUN_SELECT_H
#define VFL_RUN_SELECT_H

#include "fl/data/pool.h"

/* Drop the columns that model.max_vif rules out, and warn of those that copy the label. */
VFL_MUST_USE vfl_status vfl_pool_select(vfl_pool *pool, vfl_error *err);

#endif
