/* Decryption by the Chinese remainder theorem. Once the key is set, no branch or address depends on
 * it, on a ciphertext or on a plaintext. */
#ifndef VFL_CIPHER_DECRYPT_H
#define VFL_CIPHER_DECRYPT_H

#include "core/cipher/ring.h"
#include "core/paillier/key.h"

/* What one prime p needs. All but the sizes is secret. */
typedef struct {
    vfl_ring ring;
    vfl_modulus square;
    uint64_t exponent[VFL_MAX_KEY_WORDS]; /* p - 1 */
    uint64_t inverse[VFL_MAX_KEY_WORDS];  /* 1 / p mod 2^(64 words), for exact division */
    uint64_t weight[VFL_MAX_KEY_WORDS];   /* -1 / q mod p and 0 mod q, in Montgomery's form mod n */
} vfl_prime_key;

typedef struct {
    vfl_prime_key primes[2];
} vfl_decryption_key;

/* The caller wipes *key when it is done with it. */
void vfl_decryption_key_set(vfl_decryption_key *key, const vfl_engine *engine,
                            const vfl_private_key *secret);

/* `numbers` belong to `ring`, which is that of n. */
void vfl_decrypt(const vfl_decryption_key *key, const vfl_ring *ring, uint64_t *plain,
                 const uint64_t *numbers, size_t count);

#endif
