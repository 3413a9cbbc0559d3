/* A run of rows or columns. */
#ifndef VFL_BASE_SPAN_H
#define VFL_BASE_SPAN_H

#include <stddef.h>

/* Those numbered [first, first + count). */
typedef struct {
    size_t first, count;
} vfl_span;

/* Part number `part` of `parts` nearly equal ones. */
static inline vfl_span vfl_span_part(vfl_span whole, size_t part, size_t parts)
{
    const size_t start = whole.count * part / parts;

    return (vfl_span){whole.first + start, whole.count * (part + 1) / parts - start};
}

#endif
