/* Paillier keys with g = n + 1, and the randomiser base of Damgard, Jurik and Nielsen:
 * p = q = 3 mod 4, gcd(p - 1, q - 1) = 2, and h = (-x^2)^n mod n^2 for a random unit x.
 * n has exactly `bits` bits, and p and q have half as many each. */
#ifndef VFL_PAILLIER_KEY_H
#define VFL_PAILLIER_KEY_H

#include "core/base/error.h"

#include <gmp.h> /* in C++, include it before the extern "C" that surrounds this header */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    unsigned bits;
    /* 64-bit words in a plaintext; a ciphertext has twice as many. Toy keys, of under 1024 bits,
     * are for tests: they have the 16 words of the smallest real key. */
    size_t words;
    mpz_t n, n_squared, h;
} vfl_public_key;

typedef struct {
    vfl_public_key pub;
    mpz_t p, q;
} vfl_private_key;

/* Start libsodium and make GMP wipe what it frees. Call it before any secret reaches GMP. */
VFL_MUST_USE vfl_status vfl_crypto_start(vfl_error *err);

/* `bits` is 1024, 2048, 3072 or 4096. The primes come from the system's generator. */
VFL_MUST_USE vfl_status vfl_private_key_generate(vfl_private_key **out, unsigned bits,
                                                 vfl_error *err);

/* For tests: the key with these primes, which must meet the conditions above. */
VFL_MUST_USE vfl_status vfl_private_key_from_primes(vfl_private_key **out, const mpz_t p,
                                                    const mpz_t q, vfl_error *err);

/* Check and copy a key that was made elsewhere. For a public key p and q are NULL, and become 0.
 * Unless its maker says that the primes are `special`, meeting the conditions above, any two of
 * equal length will do: then h is 0, and the key must never be used with VFL_BY_TABLE. */
VFL_MUST_USE vfl_status vfl_key_adopt(vfl_private_key **out, const mpz_t n, const mpz_t p,
                                      const mpz_t q, bool special, vfl_error *err);

/* A public key travels as n and then h, little-endian: 3 * bits / 8 bytes. Parsing checks all that
 * can be checked without the factors, and gives VFL_EPROTO for a bad key. */
void vfl_public_key_export(const vfl_public_key *key, uint8_t *wire);
VFL_MUST_USE vfl_status vfl_public_key_parse(vfl_public_key **out, const uint8_t *wire,
                                             unsigned bits, vfl_error *err);

/* Both accept NULL. */
void vfl_public_key_free(vfl_public_key *key);
void vfl_private_key_free(vfl_private_key *key);

#endif
