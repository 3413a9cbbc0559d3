/* What lies behind the library's handle. */
#ifndef VFL_LIBRARY_HANDLE_H
#define VFL_LIBRARY_HANDLE_H

#include "core/cipher/cipher.h"
#include "core/library/vfl/paillier.h"
#include "core/paillier/jwk.h"

struct vfl_paillier {
    vfl_private_key *key; /* with primes of 0 if it is only public */
    vfl_jwk public_text, private_text;
    vfl_device device;
    vfl_cipher *cipher;
    size_t encrypted, table_uses; /* encryptions so far, and those that the table was sized for */
};

extern _Thread_local vfl_error vfl_library_error;

/* The library's result for a status. */
int vfl_library_result(vfl_status status);

/* Replace the cipher with one whose table suits this many uses. A failure keeps the old one. */
VFL_MUST_USE vfl_status vfl_library_reopen(vfl_paillier *self, size_t table_uses, vfl_error *err);

#endif
