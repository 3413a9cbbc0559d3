/* Advice to the kernel on large arrays. */
#ifndef VFL_BASE_HUGE_PAGES_H
#define VFL_BASE_HUGE_PAGES_H

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

/* Before a large array is first written: it then costs far fewer page faults. Accepts NULL. */
static inline void vfl_prefer_huge_pages(void *data, size_t bytes)
{
    const size_t page = (size_t)2 << 20, skipped = -(uintptr_t)data % page;

    if (data != NULL && bytes >= 2 * page)
        madvise((char *)data + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
}

#endif
