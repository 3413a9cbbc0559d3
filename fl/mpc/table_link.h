/* The sigmoid and its slope with noise, under either protocol (core/transfer/table_link.h). The
 * guest holds the tables, and its partner chooses from them. */
#ifndef VFL_MPC_TABLE_LINK_H
#define VFL_MPC_TABLE_LINK_H

#include "fl/mpc/scheme.h"

/* Whether the task allows noise, and its range and factors are small enough for a table. */
bool vfl_table_link_serves(const vfl_sigmoid_task *task);

/* As the scheme's `sigmoid`, for such a task. */
VFL_MUST_USE vfl_status vfl_table_link_sigmoid(vfl_party *party, const vfl_sigmoid_task *task,
                                               vfl_error *err);

#endif
