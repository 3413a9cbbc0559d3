/* The three steps of core/lattice/product.h between two data parties. Each step is one message, so
 * a party may ask several others, and then answer them, before it collects. A party's key is made
 * on first use, lasts for the job, and goes to a peer with the first question. */
#ifndef VFL_MPC_LATTICE_EXCHANGE_H
#define VFL_MPC_LATTICE_EXCHANGE_H

#include "core/dense/matrix.h"
#include "core/lattice/product.h"
#include "fl/mpc/party.h"

/* The most rows in one product, which bounds the memory that it takes. */
#define VFL_LATTICE_SLAB ((size_t)1 << 20)

static inline bool vfl_uses_lattice(const vfl_party *party)
{
    return party->job->cipher == VFL_CIPHER_LATTICE;
}

VFL_MUST_USE vfl_status vfl_lattice_ask(vfl_party *party, size_t peer, vfl_lattice_shape shape,
                                        const vfl_u128 *vectors, vfl_error *err);

/* These two add our shares to `shares`. */
VFL_MUST_USE vfl_status vfl_lattice_answer(vfl_u128 *shares, vfl_party *party, size_t peer,
                                           vfl_lattice_shape shape,
                                           const vfl_lattice_matrix *matrix, vfl_error *err);
VFL_MUST_USE vfl_status vfl_lattice_collect(vfl_u128 *shares, vfl_party *party, size_t peer,
                                            vfl_lattice_shape shape, vfl_error *err);

void vfl_lattice_keys_free(vfl_party *party);

/* The fraction that stands for a number with `fraction_bits`, if its products with cells are wanted
 * modulo 2^whole_bits. Their shares then have VFL_LATTICE_SHARE_BITS - whole_bits fractional bits.
 */
static inline vfl_u128 vfl_lattice_fraction(vfl_i128 number, unsigned fraction_bits,
                                            unsigned whole_bits)
{
    return (vfl_u128)number << (128 - VFL_LATTICE_CELL_BITS - fraction_bits - whole_bits);
}

/* Write some rows of a column to every `stride`th place. */
void vfl_lattice_write_column(double *out, size_t stride, const vfl_matrix *x, size_t column,
                              vfl_span rows);

#endif
