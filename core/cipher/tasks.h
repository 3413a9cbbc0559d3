/* Independent tasks on the OpenMP threads. Threads take them as they become free, since other ranks
 * may be using the same cores. */
#ifndef VFL_CIPHER_TASKS_H
#define VFL_CIPHER_TASKS_H

#include <stddef.h>

/* Works on items [first, first + count) of a job. */
typedef void vfl_task(const void *job, size_t first, size_t count);

typedef enum {
    VFL_LIGHT,  /* a few products: not worth waking a thread for one task */
    VFL_HEAVY,  /* a power or more */
    VFL_SECRET, /* likewise, and the stack is wiped afterwards */
} vfl_task_kind;

/* Cover `items` with tasks of at most `size` each. */
void vfl_run_tasks(vfl_task *task, const void *job, size_t items, size_t size, vfl_task_kind kind);

/* Wipe the stack that the functions which have just returned were using. */
void vfl_wipe_stack(void);

#endif
