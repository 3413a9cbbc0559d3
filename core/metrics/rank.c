/* A radix sort on the bits of the score, lowest digit first. */
#include "core/metrics/rank.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum {
    DIGIT_BITS = 11,
    DIGITS = 6,
    BUCKETS = 1 << DIGIT_BITS,
    ROWS_A_SLICE = 1 << 15, /* fewer do not repay a thread */
};

_Static_assert(DIGITS % 2 == 0, "the last pass must write to the input");

static size_t digit_of(double score, unsigned digit)
{
    uint64_t bits;

    memcpy(&bits, &score, sizeof bits);
    /* Negative numbers already fall as their bits rise, and follow the positive ones. */
    if (bits >> 63 == 0)
        bits ^= UINT64_MAX >> 1;
    return bits >> (digit * DIGIT_BITS) & (BUCKETS - 1);
}

static void sort_by_digit(vfl_ranked *to, const vfl_ranked *from, size_t count, unsigned digit,
                          size_t (*next)[BUCKETS], size_t slices)
{
    memset(next, 0, slices * sizeof *next);
#pragma omp parallel for if (slices > 1)
    for (size_t s = 0; s < slices; s++) {
        const size_t end = count * (s + 1) / slices;
        for (size_t i = count * s / slices; i < end; i++)
            next[s][digit_of(from[i].score, digit)]++;
    }

    size_t placed = 0;
    for (size_t bucket = 0; bucket < BUCKETS; bucket++)
        for (size_t s = 0; s < slices; s++) {
            const size_t size = next[s][bucket];
            next[s][bucket] = placed;
            placed += size;
        }

#pragma omp parallel for if (slices > 1)
    for (size_t s = 0; s < slices; s++) {
        const size_t end = count * (s + 1) / slices;
        for (size_t i = count * s / slices; i < end; i++)
            to[next[s][digit_of(from[i].score, digit)]++] = from[i];
    }
}

vfl_status vfl_rank(vfl_ranked *rows, size_t count, vfl_error *err)
{
    const size_t slices = vfl_min((size_t)omp_get_max_threads(), count / ROWS_A_SLICE + 1);
    size_t(*next)[BUCKETS] = calloc(slices, sizeof *next);
    vfl_ranked *spare = calloc(count + 1, sizeof *spare);
    const vfl_status status = next != NULL && spare != NULL ? VFL_OK : vfl_no_memory(err);

    for (unsigned digit = 0; digit < DIGITS && status == VFL_OK; digit += 2) {
        sort_by_digit(spare, rows, count, digit, next, slices);
        sort_by_digit(rows, spare, count, digit + 1, next, slices);
    }
    free(spare);
    free(next);
    return status;
}
