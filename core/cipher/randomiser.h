/* Fresh encryptions of zero, multiplied into a batch. */
#ifndef VFL_CIPHER_RANDOMISER_H
#define VFL_CIPHER_RANDOMISER_H

#include "core/cipher/power_table.h"
#include "core/paillier/key.h"

/* Build the table of the powers of h, of under 1 GB, that makes `uses` encryptions quickest, its
 * own time included. */
VFL_MUST_USE vfl_status vfl_fixed_base_build(vfl_power_table *table, const vfl_ring *ring,
                                             const vfl_public_key *key, size_t uses,
                                             vfl_error *err);

/* Multiply each of the first `count` lanes by its own h^a. The addresses that are read depend on
 * the secret a. Both functions leave secrets on the stack. */
void vfl_randomise_by_table_var(const vfl_power_table *table, const vfl_ring *ring, uint64_t *batch,
                                size_t count);

/* Multiply each of the first `count` lanes by its own r^n. */
void vfl_randomise_fully(const vfl_public_key *key, const vfl_ring *ring, uint64_t *batch,
                         size_t count);

#endif
