/* A computation on each of some rows, in which a chooser's bits steer a state that it shares with a
 * holder. A step is one transfer: with s the holder's share, and L and M the linear maps that the
 * bit chooses between,
 *
 *     holder:   s' = L s - pad 0,  and it sends  w = M s - s' - pad 1
 *     chooser:  t' = L t + pad 0  if its bit is 0,  or  M t + pad 1 + w.
 *
 * No s' depends on the chooser, so all of a row's steps travel in one message each way. */
#ifndef VFL_TRANSFER_STEPS_H
#define VFL_TRANSFER_STEPS_H

#include "core/transfer/transfer.h"

#include <stdbool.h>
#include <string.h>

#define VFL_STEPS_AHEAD 4 /* requests that a chooser may have under way */

/* The functions run on several threads at once. A pad starts on a multiple of 16 bytes, after the
 * last step's. They may read, but not write, 16 bytes past a message. */
typedef struct vfl_steps vfl_steps;
struct vfl_steps {
    size_t count;                 /* up to VFL_MAX_BLOCKS */
    size_t bytes[VFL_MAX_BLOCKS]; /* of each step's pads, and of its part of the message */
    size_t packed_bytes; /* of the message, if its parts do not each start on a byte; or else 0 */
    /* The chooser's bits, the first step's lowest. */
    vfl_u128 (*choose)(const vfl_steps *steps, size_t row);
    void (*hold)(const vfl_steps *steps, size_t row, uint8_t *message, const uint8_t *pads0,
                 const uint8_t *pads1);
    void (*take)(const vfl_steps *steps, size_t row, vfl_u128 bits, const uint8_t *message,
                 const uint8_t *pads);
    const struct vfl_table_link_rows
        *table; /* of a table link, which a GPU can run; or else NULL */
};

static inline size_t vfl_pad_room(size_t bytes)
{
    return 16 * vfl_ceil_div(bytes, 16);
}

/* The 16 bytes at some place in a pad or a message. */
static inline vfl_u128 vfl_steps_load(const uint8_t *bytes)
{
    vfl_u128 value = 0;

    memcpy(&value, bytes, sizeof value);
    return value;
}

/* The chooser's bits, for steps that take a number from its highest bit down. */
static inline uint64_t vfl_steps_from_top(const vfl_steps *steps, uint64_t number)
{
    uint64_t bits = 0;

    for (size_t step = 0; step < steps->count; step++, number >>= 1)
        bits = bits << 1 | (number & 1);
    return bits;
}

/* Of the holder's message for one row. */
size_t vfl_steps_bytes(const vfl_steps *steps);

/* Rows from `first_row`, with the blocks of transfers from `first_block`. */
typedef struct {
    size_t first_row, count;
    uint64_t first_block;
} vfl_steps_rows;

/* How many blocks some rows use. For each, a request has VFL_TREES values and its keys VFL_BLOCK.
 */
static inline size_t vfl_steps_blocks(const vfl_steps *steps, size_t rows)
{
    return vfl_ceil_div(rows, VFL_BLOCK) * steps->count;
}

/* The chooser asks, the holder answers, and the chooser ends with the keys that it kept. They give
 * false when memory runs out. */
bool vfl_steps_ask(const vfl_steps *steps, vfl_extension *extension, vfl_u128 *request,
                   vfl_u128 *keys, vfl_steps_rows rows);
bool vfl_steps_answer(const vfl_steps *steps, vfl_extension *extension, uint8_t *answer,
                      const vfl_u128 *request, vfl_steps_rows rows);
bool vfl_steps_end(const vfl_steps *steps, vfl_extension *extension, const uint8_t *answer,
                   const vfl_u128 *keys, vfl_steps_rows rows);

#endif
