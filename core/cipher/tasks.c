#include "core/cipher/tasks.h"

#include "core/base/basics.h"

#include <sodium.h>
#include <stdbool.h>

enum {
    LIGHT_TASKS_AT_ONCE = 16,
    STACK_BYTES = 448 << 10, /* most of it is the table in vfl_ring_power */
};

void vfl_run_tasks(vfl_task *task, const void *job, size_t items, size_t size, vfl_task_kind kind)
{
    const size_t at_once = kind == VFL_LIGHT ? LIGHT_TASKS_AT_ONCE : 1;

#pragma omp parallel if (items > size * at_once)
    {
        bool worked = false;

#pragma omp for schedule(dynamic, at_once) nowait
        for (size_t first = 0; first < items; first += size) {
            task(job, first, vfl_min(size, items - first));
            worked = true;
        }
        if (worked && kind == VFL_SECRET)
            vfl_wipe_stack();
    }
}

void vfl_wipe_stack(void)
{
    sodium_stackzero(STACK_BYTES);
}
