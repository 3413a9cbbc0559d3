/* Many products of powers of the same few ciphertexts, by tables of their powers. It pays
 * when there are thousands of products. These calls count as uses of the cipher, which has one comb
 * at a time. Addresses depend on the scalars. */
#ifndef VFL_CIPHER_COMB_H
#define VFL_CIPHER_COMB_H

#include "core/base/basics.h"
#include "core/cipher/cipher.h"

/* Write a scalar for each base of one product. Threads may call it at once. */
typedef void (*vfl_scalars)(const void *context, vfl_i128 *out, size_t set);

typedef struct {
    vfl_cipher *cipher;
    size_t bases;
    unsigned bits;       /* of a scalar, with its sign */
    unsigned field_bits; /* 0 if there are no tables, and the caller must multiply otherwise */
} vfl_comb;

/* Make tables of `count` bases in wire form, if they pay for about `uses` products. A base that
 * shares a factor with n is VFL_EPROTO. */
VFL_MUST_USE vfl_status vfl_comb_start(vfl_comb *out, vfl_cipher *cipher, const uint64_t *bases,
                                       size_t count, unsigned bits, size_t uses, vfl_error *err);

/* The products of `sets` sets of scalars, in wire form and not re-randomised. A set with a scalar
 * too wide for the comb gets no true product, and is marked in `missed`. */
VFL_MUST_USE vfl_status vfl_comb_multiply(const vfl_comb *comb, uint64_t *wire, bool *missed,
                                          size_t sets, vfl_scalars scalars, const void *context,
                                          vfl_error *err);

/* The same for products of some of the bases themselves. A product has a bit for each base, in
 * vfl_comb_words words. */
VFL_MUST_USE vfl_status vfl_comb_start_subsets(vfl_comb *out, vfl_cipher *cipher,
                                               const uint64_t *bases, size_t count, size_t uses,
                                               vfl_error *err);
VFL_MUST_USE vfl_status vfl_comb_multiply_subsets(const vfl_comb *comb, uint64_t *wire,
                                                  const uint64_t *chosen, size_t sets,
                                                  vfl_error *err);

static inline size_t vfl_comb_words(const vfl_comb *comb)
{
    return vfl_ceil_div(comb->bases, 64);
}

/* For back ends. Exponents of one bit share a digit, and longer ones fill whole digits. */
typedef struct {
    unsigned width, field_bits; /* of a digit, and of an exponent; both 0 if no table fits */
    size_t windows;             /* digits in a product */
    size_t cost;                /* in products, of the table and all its uses */
} vfl_comb_shape;

/* The cheapest with at most `most_entries`, each of which costs `entry_cost` products to make. */
vfl_comb_shape vfl_comb_choose(size_t bases, unsigned bits, size_t uses, size_t most_entries,
                               size_t entry_cost);

#endif
