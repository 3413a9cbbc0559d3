/* The back ends that run on the processor, and what they share. Others reach them through
 * vfl_cipher_back_ends. */
#ifndef VFL_CIPHER_BACK_ENDS_H
#define VFL_CIPHER_BACK_ENDS_H

#include "core/cipher/cipher.h"

extern const vfl_cipher_ops vfl_cipher_reference;

/* VFL_EPROTO for the first ciphertext that is 0 or not under n^2. */
VFL_MUST_USE vfl_status vfl_wire_check(const vfl_public_key *key, const uint64_t *wire,
                                       size_t count, vfl_error *err);

/* `supports` and `wait` for a back end that takes any key, and is done when it returns. */
bool vfl_supports_any_key(const vfl_public_key *key);
vfl_status vfl_wait_for_nothing(vfl_cipher *cipher, vfl_error *err);

#endif
