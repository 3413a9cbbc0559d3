/* Montgomery arithmetic on 64-bit words, with R = 2^(64 words). Once a modulus is set, no branch
 * or address depends on it or on the operands. */
#ifndef VFL_CIPHER_MODULUS_H
#define VFL_CIPHER_MODULUS_H

#include "core/paillier/number.h"

/* An odd number of at most `words` words. */
typedef struct {
    mp_size_t words;
    uint64_t inverse; /* -1/m mod 2^64 */
    uint64_t value[VFL_MAX_KEY_WORDS], r_squared[VFL_MAX_KEY_WORDS];
} vfl_modulus;

void vfl_modulus_set(vfl_modulus *m, const mpz_t value, size_t words);

/* The plain product and square, of 2 * words words. */
void vfl_modulus_product(const vfl_modulus *m, uint64_t *wide, const uint64_t *a,
                         const uint64_t *b);
void vfl_modulus_square(const vfl_modulus *m, uint64_t *wide, const uint64_t *a);

/* Montgomery's step, wide + q m = t R: leave q in the low half and t in the high half, and give
 * the carry out of t. */
uint64_t vfl_modulus_step(const vfl_modulus *m, uint64_t *wide);

/* Subtract m from x + *top R unless that is under m. Gives 1 if it did, and otherwise 0. */
uint64_t vfl_modulus_trim(const vfl_modulus *m, uint64_t *x, uint64_t *top);

/* out = a b / R mod m, for b under m. */
void vfl_modulus_multiply(const vfl_modulus *m, uint64_t *out, const uint64_t *a,
                          const uint64_t *b);

/* out = wide mod m. */
void vfl_modulus_reduce(const vfl_modulus *m, uint64_t *out, const uint64_t *wide);

#endif
