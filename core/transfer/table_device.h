/* The table link's steps on a GPU, with their extension and their pads. The messages are those of
 * steps.h, so the other party may be on a CPU. */
#ifndef VFL_TRANSFER_TABLE_DEVICE_H
#define VFL_TRANSFER_TABLE_DEVICE_H

#include "core/transfer/steps.h"

/* The module's "vfl_gpu_table_link". A state serves one extension, and one thread. The steps must
 * have a `table`, whose arrays are in host memory, as are the messages. */
typedef struct {
    vfl_status (*open)(void **state, const vfl_extension_secrets *secrets, vfl_error *err);
    void (*close)(void *state);

    /* As in steps.h, but the state keeps the chooser's keys. Requests end in the order in which
     * they were asked, and at most VFL_STEPS_AHEAD are under way. */
    vfl_status (*ask)(void *state, const vfl_steps *steps, vfl_u128 *request, vfl_steps_rows rows,
                      vfl_error *err);
    vfl_status (*answer)(void *state, const vfl_steps *steps, uint8_t *answer,
                         const vfl_u128 *request, vfl_steps_rows rows, vfl_error *err);
    vfl_status (*end)(void *state, const vfl_steps *steps, const uint8_t *answer,
                      vfl_steps_rows rows, vfl_error *err);
} vfl_table_link_device_ops;

#endif
