/* On the processor: products of powers of fixed bases, as one entry of a table for each window of
 * the exponents' bits. Addresses depend on the exponents. */
#ifndef VFL_CIPHER_POWER_TABLE_H
#define VFL_CIPHER_POWER_TABLE_H

#include "core/base/error.h"
#include "core/cipher/ring.h"

/* Each bit has a base. Entry d of a window is the product of the bases of d's bits. */
typedef struct {
    size_t width, windows;
    uint64_t *entries; /* for free() */
} vfl_power_table;

/* Fill a table that has its width and windows, from `count` bases in wire form. Each has a field of
 * `field_bits` in the exponents, and they lie end to end. */
VFL_MUST_USE vfl_status vfl_power_table_build(vfl_power_table *table, const vfl_ring *ring,
                                              const uint64_t *bases, size_t count,
                                              size_t field_bits, vfl_error *err);

/* Multiply each of the first `count` lanes by the powers that its `words` words give. */
void vfl_power_table_walk_var(const vfl_power_table *table, const vfl_ring *ring, uint64_t *batch,
                              const uint64_t *exponents, size_t words, size_t count);

#endif
