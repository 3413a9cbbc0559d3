/* Between GMP's integers and little-endian arrays of 64-bit words. */
#ifndef VFL_PAILLIER_NUMBER_H
#define VFL_PAILLIER_NUMBER_H

#include <gmp.h>
#include <stddef.h>
#include <stdint.h>

#define VFL_MAX_KEY_WORDS 64 /* a plaintext of the largest key */

void vfl_number_read(mpz_t out, const uint64_t *words, size_t count);

/* The same for a two's-complement integer. */
void vfl_number_read_signed(mpz_t out, const uint64_t *words, size_t count);

/* The low `count` words of a non-negative value. */
void vfl_number_write(uint64_t *words, size_t count, const mpz_t value);

/* Secrets from the system's generator: any number of `bits` bits, or a unit under n. */
void vfl_number_random(mpz_t out, size_t bits);
void vfl_number_random_unit(mpz_t out, const mpz_t n);

#endif
