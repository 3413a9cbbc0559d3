/* The sigmoid and its slope with noise, under either protocol (core/transfer/table_link.h). The
 * guest holds the tables, and its partner chooses from them. */
#ifndef VFL_MPC_TABLE_LINK_H
#define VFL_MPC_TABLE_LINK_H

#include "core/transfer/table_link.h"
#include "fl/mpc/scheme.h"

/* Whether the task allows noise, and its range and factors are small enough for a table. */
bool vfl_table_link_serves(const vfl_sigmoid_task *task);

/* As the scheme's `sigmoid`, for such a task. */
VFL_MUST_USE vfl_status vfl_table_link_sigmoid(vfl_party *party, const vfl_sigmoid_task *task,
                                               vfl_error *err);

/* The same in two halves, for the guest and its partner. Start it as {0}, and do not move it. */
typedef struct {
    bool begun;
    vfl_table_link link;
    vfl_arena arena;
} vfl_table_lookup;

/* The guest's last act here is to send. The task's arrays must last until the end. */
VFL_MUST_USE vfl_status vfl_table_lookup_begin(vfl_table_lookup *lookup, vfl_party *party,
                                               const vfl_sigmoid_task *task, vfl_error *err);

/* The partner sends one short message, which makes the two's shares whole. Free it next. */
VFL_MUST_USE vfl_status vfl_table_lookup_end(vfl_table_lookup *lookup, vfl_party *party,
                                             vfl_error *err);
void vfl_table_lookup_free(vfl_table_lookup *lookup);

#endif
