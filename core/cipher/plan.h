/* The plan for a matrix-vector product by buckets, after Pippenger. It depends on the matrix alone.
 *
 * A *stage* cuts each column's exponents into windows of bits. A window has a bucket for each
 * non-zero digit that occurs in it, and every input is multiplied into the bucket of its digit.
 * What is left, the product of the buckets raised to their digits, is a smaller problem of the same
 * kind: the next stage takes the buckets as its inputs and the windows as its columns. In the last
 * stage every digit is 1, so a bucket holds all that shares one bit of the exponent. */
#ifndef VFL_CIPHER_PLAN_H
#define VFL_CIPHER_PLAN_H

#include "core/base/arena.h"
#include "core/cipher/cipher.h"

typedef struct {
    size_t output;  /* the column of the matrix that it belongs to */
    unsigned shift; /* the place of its lowest bit in that column's exponents */

    /* Its inputs: rows[at], or first_row + at where `rows` is NULL. */
    size_t count, first_row;
    const uint32_t *rows;
    uint16_t *keys; /* for each input: 0 for a zero digit, or 1 + its bucket in this window */

    size_t first_bucket, buckets; /* in the stage */
    uint64_t *digits;             /* one for each bucket */
} vfl_window;

typedef struct vfl_plan_stage {
    size_t window_count;
    vfl_window *windows;
    size_t rows, cells;           /* its inputs, and the sum of its windows' counts */
    size_t buckets, most_buckets; /* in all, and in one window */
    struct vfl_plan_stage *next;
} vfl_plan_stage;

typedef struct {
    vfl_arena arena;
    size_t columns;
    vfl_plan_stage first;
    /* planes[j * bits + b] is 1 + the last stage's bucket for bit b of column j, or 0 for none. */
    size_t bits;
    uint32_t *planes;
} vfl_bucket_plan;

/* A stage has about `bucket_budget` buckets at most. */
VFL_MUST_USE vfl_status vfl_plan_new(vfl_bucket_plan **out, const vfl_exponents *columns,
                                     size_t column_count, size_t rows, size_t bucket_budget,
                                     vfl_error *err);
void vfl_plan_free(vfl_bucket_plan *plan); /* accepts NULL */

#endif
