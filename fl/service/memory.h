/* Keeping a long-running process's memory flat. */
#ifndef VFL_SERVICE_MEMORY_H
#define VFL_SERVICE_MEMORY_H

#include <malloc.h>

/* Left alone, glibc raises this threshold whenever a large block is freed, and each thread's heap
 * then keeps ever more of what it frees. Every model that came and went would leave some behind.
 * Setting the threshold, even to its default, stops that. */
static inline void vfl_give_freed_memory_back(void)
{
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
}

#endif
