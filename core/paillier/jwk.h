/* Keys as the JSON of python-paillier's pheutil, in which integers are big-endian base64url:
 *
 *   public    {"kty": "DAJ", "alg": "PAI-GN1", "key_ops": ["encrypt"], "n": ...}
 *   private   {"kty": "DAJ", "key_ops": ["decrypt"], "p": ..., "q": ..., "pub": the public key}
 *
 * Our public keys add "vfl_primes": 1, which says that the primes meet the conditions in key.h.
 * Each reader then draws an h of its own. pheutil ignores that member. */
#ifndef VFL_PAILLIER_JWK_H
#define VFL_PAILLIER_JWK_H

#include "core/paillier/key.h"

typedef struct {
    char text[2048];
} vfl_jwk;

/* Read either kind, with the checks and the result of vfl_key_adopt. */
VFL_MUST_USE vfl_status vfl_jwk_parse(vfl_private_key **out, const char *text, vfl_error *err);

void vfl_jwk_write_public(vfl_jwk *out, const vfl_public_key *key);
void vfl_jwk_write_private(vfl_jwk *out, const vfl_private_key *key); /* the caller wipes it */

#endif
