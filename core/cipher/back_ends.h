/* The back ends that run on the processor, and what they share. Others reach them through
 * vfl_cipher_back_ends. */
#ifndef VFL_CIPHER_BACK_ENDS_H
#define VFL_CIPHER_BACK_ENDS_H

#include "core/cipher/cipher.h"

extern const vfl_cipher_ops vfl_cipher_reference, vfl_cipher_gmp;
#ifdef __x86_64__
extern const vfl_cipher_ops vfl_cipher_ifma;
#endif

/* VFL_EPROTO for the first ciphertext that is 0 or not under n^2. */
VFL_MUST_USE vfl_status vfl_wire_check(const vfl_public_key *key, const uint64_t *wire,
                                       size_t count, vfl_error *err);

/* Every back end's from_wire: that check, and then `place`. */
VFL_MUST_USE vfl_status vfl_check_and_place(vfl_cipher *cipher, vfl_vector *out,
                                            const uint64_t *wire, size_t count, vfl_error *err);

/* Where a column stores its first entry at or after `row`. */
size_t vfl_exponents_seek(const vfl_exponents *column, size_t row);

/* For a back end that takes any key, mallocs its vectors, and is done when it returns. */
bool vfl_supports_any_key(const vfl_public_key *key);
void vfl_free_host_vector(vfl_cipher *cipher, vfl_vector *vector);
vfl_status vfl_wait_for_nothing(vfl_cipher *cipher, vfl_error *err);

#endif
