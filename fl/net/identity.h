/* A party's long-term X25519 key. Its file is one line: "vfl-identity-1", a space, and the secret
 * key in hexadecimal. */
#ifndef VFL_NET_IDENTITY_H
#define VFL_NET_IDENTITY_H

#include "fl/job/job.h"

/* The holder wipes it. */
typedef struct {
    uint8_t secret_key[32], public_key[VFL_IDENTITY_BYTES];
} vfl_key_pair;

typedef struct {
    char text[2 * VFL_IDENTITY_BYTES + 1];
} vfl_identity_text;

void vfl_key_pair_new(vfl_key_pair *out);

/* A public key as a job pins it. */
vfl_identity_text vfl_identity_show(const uint8_t public_key[VFL_IDENTITY_BYTES]);

/* Whether it is the key that the job pins for a party, which must have one. */
bool vfl_identity_is_pinned(const vfl_job_party *party,
                            const uint8_t public_key[VFL_IDENTITY_BYTES]);

/* Make a key and store it with mode 0600. It is an error if anything is at the path. */
VFL_MUST_USE vfl_status vfl_identity_create(vfl_key_pair *out, const char *path, vfl_error *err);

/* Warns if other users may read the file. */
VFL_MUST_USE vfl_status vfl_identity_read(vfl_key_pair *out, const char *path, vfl_notes *notes,
                                          vfl_error *err);

#endif
