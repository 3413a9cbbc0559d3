/* The parties' Paillier keys, and arithmetic under them on arrays in wire form. Keys are made for
 * one job, stay with their owner's leader, and are wiped at its end. */
#ifndef VFL_MPC_KEYS_H
#define VFL_MPC_KEYS_H

#include "core/cipher/comb.h"
#include "core/dense/matrix.h"
#include "fl/mpc/party.h"

/* One party's key, and our cipher under it. */
typedef struct vfl_crypt vfl_crypt;

/* Begin to make our key in the background, since it will be needed. */
VFL_MUST_USE vfl_status vfl_keys_start(vfl_party *party, vfl_error *err);
void vfl_keys_free(vfl_party *party);

/* Get `owner`'s key, under which we expect to make this many encryptions. The first time, the owner
 * and every data party must call it together. It lasts as long as the party. */
VFL_MUST_USE vfl_status vfl_key_of(vfl_crypt **out, vfl_party *party, size_t owner,
                                   size_t encryptions, vfl_error *err);

/* The leader sends a public key that it has to another of its shards, which takes it over. */
VFL_MUST_USE vfl_status vfl_key_pass_on(vfl_party *leader, size_t owner, size_t peer,
                                        vfl_error *err);
VFL_MUST_USE vfl_status vfl_key_take_over(vfl_party *shard, size_t owner, vfl_error *err);

const vfl_public_key *vfl_crypt_key(const vfl_crypt *crypt);

/* The words in a ciphertext. A plaintext has half as many. */
static inline size_t vfl_cipher_words(const vfl_party *party)
{
    return party->job->key_bits / 32;
}

/* The cipher on the party's device. */
VFL_MUST_USE vfl_status vfl_crypt_cipher(vfl_cipher **out, vfl_crypt *crypt, vfl_error *err);

/* As in cipher.h, for any count. */
VFL_MUST_USE vfl_status vfl_crypt_encrypt(vfl_crypt *crypt, uint64_t *out, const uint64_t *plain,
                                          size_t words, size_t count, vfl_error *err);
VFL_MUST_USE vfl_status vfl_crypt_decrypt(vfl_crypt *crypt, uint64_t *plain, const uint64_t *in,
                                          size_t count, vfl_error *err);
VFL_MUST_USE vfl_status vfl_crypt_add(vfl_crypt *crypt, uint64_t *sums, const uint64_t *more,
                                      size_t count, vfl_error *err);
VFL_MUST_USE vfl_status vfl_crypt_multiply(vfl_crypt *crypt, uint64_t *ciphertexts,
                                           const uint64_t *scalars, unsigned bits, size_t count,
                                           vfl_error *err);

/* Add whole plaintexts under a full r^n, after which the ciphertexts show nothing of how they were
 * made, even to the key's owner. */
VFL_MUST_USE vfl_status vfl_crypt_seal(vfl_crypt *crypt, uint64_t *ciphertexts,
                                       const uint64_t *plain, size_t count, vfl_error *err);

/* Seal them with fresh masks that are uniform mod n, which are written to `masks` as residues. */
VFL_MUST_USE vfl_status vfl_crypt_mask(vfl_crypt *crypt, uint64_t *ciphertexts, uint64_t *masks,
                                       size_t count, vfl_error *err);

/* Take such masks off decrypted residues; or add signed plaintexts to them. */
void vfl_crypt_unmask(const vfl_crypt *crypt, uint64_t *residues, const uint64_t *masks,
                      size_t count);
void vfl_crypt_add_plain(const vfl_crypt *crypt, uint64_t *residues, const uint64_t *plain,
                         size_t count);

/* vfl_held_product, on `rows` rows of `width` bases that are not needed again. */
VFL_MUST_USE vfl_status vfl_crypt_combine(vfl_crypt *crypt, uint64_t *out, const uint64_t *bases,
                                          size_t rows, size_t width, size_t sets,
                                          vfl_scalars scalars, const void *context, vfl_error *err);

/* The product of core/cipher/product.h, with a base for each row of a matrix that is not needed
 * again. */
VFL_MUST_USE vfl_status vfl_crypt_product(vfl_crypt *crypt, uint64_t *out, const uint64_t *bases,
                                          const vfl_matrix *x, vfl_error *err);

/* The asker learns the plaintexts of its ciphertexts, which are spoiled. The key's owner
 * sees them under masks that are uniform mod n, and passes NULL for both. */
VFL_MUST_USE vfl_status vfl_crypt_reveal(vfl_crypt *crypt, size_t asker, uint64_t *plain,
                                         uint64_t *ciphertexts, size_t count, vfl_error *err);

/* A plaintext, read as signed and divided by 2^fraction_bits. */
double vfl_crypt_number(const vfl_crypt *crypt, const uint64_t *plain, int fraction_bits);

#endif
