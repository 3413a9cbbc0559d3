/* Small types and helpers that every subject uses. */
#ifndef VFL_BASE_BASICS_H
#define VFL_BASE_BASICS_H

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define VFL_VERSION "0.1.0"

/* Integers are stored and sent as they lie in memory. */
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "vfl needs a little-endian processor"
#endif

__extension__ typedef __int128 vfl_i128;
__extension__ typedef unsigned __int128 vfl_u128;

#define VFL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    size_t count;
    const char **items;
} vfl_names;

typedef struct {
    size_t count;
    double *items;
} vfl_numbers;

/* For qsort. */
static inline int vfl_compare_numbers(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline size_t vfl_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t vfl_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t vfl_ceil_div(size_t a, size_t b)
{
    return (a + b - 1) / b;
}

/* Seconds on a clock that never steps back. */
static inline double vfl_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
