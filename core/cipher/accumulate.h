/* Many products of uneven lengths at once, keeping every lane of every thread busy. */
#ifndef VFL_CIPHER_ACCUMULATE_H
#define VFL_CIPHER_ACCUMULATE_H

#include "core/base/error.h"
#include "core/cipher/ring.h"

typedef struct {
    uint32_t bucket, input;
} vfl_move;

/* Numbers that are empty until something is multiplied into them. */
typedef struct {
    uint64_t *numbers;
    bool *filled;
} vfl_buckets;

/* Memory that grows to what the largest product needs, and is kept for the next. Start it as {0}.
 */
typedef struct {
    vfl_buckets buckets;
    vfl_move *moves;
    size_t bucket_capacity, move_capacity;
} vfl_work;

/* Make `count` empty buckets, or room for `count` moves. */
VFL_MUST_USE vfl_status vfl_work_empty(vfl_work *work, const vfl_ring *ring, size_t count,
                                       vfl_error *err);
VFL_MUST_USE vfl_status vfl_work_reserve_moves(vfl_work *work, size_t count, vfl_error *err);

/* Moves spell out the exponents, so they are wiped. */
void vfl_work_free(vfl_work *work);

/* Multiply each move's input into its bucket. The moves to one bucket are next to each other. */
VFL_MUST_USE vfl_status vfl_accumulate(const vfl_ring *ring, vfl_buckets buckets,
                                       const uint64_t *inputs, const vfl_move *moves, size_t count,
                                       vfl_error *err);

#endif
