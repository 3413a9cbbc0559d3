/* Fresh encryptions of zero, multiplied into a batch. */
#ifndef VFL_CIPHER_RANDOMISER_H
#define VFL_CIPHER_RANDOMISER_H

#include "core/cipher/ring.h"
#include "core/paillier/key.h"

/* Entry d of window k is h^(d 2^(k width)), so h^a is a product of one entry from each window. */
typedef struct {
    size_t width, windows;
    uint64_t *entries; /* for free() */
} vfl_fixed_base;

/* Build the table, of under 1 GB, that makes `uses` encryptions quickest, its own time included. */
VFL_MUST_USE vfl_status vfl_fixed_base_build(vfl_fixed_base *table, const vfl_ring *ring,
                                             const vfl_public_key *key, size_t uses,
                                             vfl_error *err);

/* Multiply each of the first `count` lanes by its own h^a. The addresses that are read depend on
 * the secret a. Both functions leave secrets on the stack. */
void vfl_randomise_by_table_var(const vfl_fixed_base *table, const vfl_ring *ring, uint64_t *batch,
                                size_t count);

/* Multiply each of the first `count` lanes by its own r^n. */
void vfl_randomise_fully(const vfl_public_key *key, const vfl_ring *ring, uint64_t *batch,
                         size_t count);

#endif
