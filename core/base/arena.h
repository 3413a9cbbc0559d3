/* An arena owns allocations that end together, so that a function needs one cleanup path.
 * Start it as {0}. One thread uses it at a time. */
#ifndef VFL_BASE_ARENA_H
#define VFL_BASE_ARENA_H

#include "core/base/basics.h"
#include "core/base/error.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    struct vfl_arena_block *blocks;
    bool failed; /* an allocation has returned NULL: test once, after a run of them */
} vfl_arena;

/* Zeroed memory, aligned as malloc's. Not NULL for a count of 0. */
void *vfl_arena_alloc(vfl_arena *arena, size_t count, size_t size);
#define VFL_NEW(arena, type, count) ((type *)vfl_arena_alloc(arena, count, sizeof(type)))

VFL_PRINTF(2, 3) char *vfl_arena_printf(vfl_arena *arena, const char *format, ...);

/* Copies of both lists of names, as one. */
vfl_names vfl_names_join(vfl_arena *arena, vfl_names first, vfl_names second);

/* VFL_ENOMEM if any allocation has failed. */
#define vfl_arena_check(arena, err) ((arena)->failed ? vfl_no_memory(err) : VFL_OK)

/* Wipe and free everything. The arena can be used again. */
void vfl_arena_free(vfl_arena *arena);

#endif
