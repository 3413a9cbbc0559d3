/* An oblivious look-up: the holder has a table for each row, the chooser has an index, and the two
 * get integer shares of that entry. Each step halves the table.
 *
 * The entry may then be multiplied by e^x, where the chooser has x in [0, 2): a step for each bit
 * of x multiplies the shares by a public constant, or leaves them alone. */
#ifndef VFL_TRANSFER_LOOKUP_H
#define VFL_TRANSFER_LOOKUP_H

#include "core/transfer/steps.h"

#define VFL_LOOKUP_MAX_VALUES 2  /* in an entry */
#define VFL_LOOKUP_MAX_TABLE 256 /* values in a row's table */
#define VFL_LOOKUP_MAX_GROWTH 32 /* bits of x */

typedef struct {
    size_t index;
    uint32_t growth; /* x, in units of 2^(1 - growth_bits) */
} vfl_lookup_choice;

typedef struct {
    vfl_steps steps;
    unsigned index_bits, growth_bits;
    /* An entry has this many values. Each is shared modulo 2^(8 bytes), and if it is 40 bits
     * narrower than that, its shares add up to it as integers. */
    size_t values, bytes;
    vfl_i128 *out[VFL_LOOKUP_MAX_VALUES]; /* a share for each row */
    /* The holder's, which writes entry after entry; and the chooser's. Threads call them at once.
     */
    void (*fill)(const void *context, vfl_i128 *table, size_t row);
    vfl_lookup_choice (*choose)(const void *context, size_t row);
    const void *context;

    uint64_t multipliers[VFL_LOOKUP_MAX_GROWTH];
} vfl_lookup;

/* Fill in the steps and the multipliers, once the rest is set. */
void vfl_lookup_plan(vfl_lookup *lookup);

#endif
