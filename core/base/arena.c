#include "core/base/arena.h"

#include "core/base/basics.h"
#include "core/base/huge_pages.h"

#include <sodium.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define WIPED_AT_ONCE ((size_t)4 << 20) /* bytes, by one thread */

struct vfl_arena_block {
    struct vfl_arena_block *next;
    size_t bytes;
    max_align_t data[];
};

void *vfl_arena_alloc(vfl_arena *arena, size_t count, size_t size)
{
    struct vfl_arena_block *block = NULL;

    if (size == 0 || count <= (PTRDIFF_MAX - sizeof *block) / size)
        block = calloc(1, sizeof *block + count * size);
    if (block == NULL) {
        arena->failed = true;
        return NULL;
    }
    vfl_prefer_huge_pages(block->data, count * size);
    block->next = arena->blocks;
    block->bytes = count * size;
    arena->blocks = block;
    return block->data;
}

char *vfl_arena_printf(vfl_arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);

    char *text = VFL_NEW(arena, char, bytes);
    if (text != NULL) {
        va_start(arguments, format);
        vsnprintf(text, bytes, format, arguments);
        va_end(arguments);
    }
    return text;
}

static void wipe(char *data, size_t bytes)
{
    if (bytes <= 4 * WIPED_AT_ONCE) {
        sodium_memzero(data, bytes);
        return;
    }
#pragma omp parallel for
    for (size_t at = 0; at < bytes; at += WIPED_AT_ONCE)
        sodium_memzero(data + at, vfl_min(WIPED_AT_ONCE, bytes - at));
}

void vfl_arena_free(vfl_arena *arena)
{
    while (arena->blocks != NULL) {
        struct vfl_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        wipe((char *)block->data, block->bytes);
        free(block);
    }
    arena->failed = false;
}

vfl_names vfl_names_join(vfl_arena *arena, vfl_names first, vfl_names second)
{
    vfl_names both = {0, VFL_NEW(arena, const char *, first.count + second.count)};

    for (; both.items != NULL && both.count < first.count + second.count; both.count++)
        both.items[both.count] =
            vfl_arena_printf(arena, "%s",
                             both.count < first.count ? first.items[both.count]
                                                      : second.items[both.count - first.count]);
    return both;
}
