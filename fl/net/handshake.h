/* What two ranks say before anything else: a hello in clear, then their settings under seal.
 *
 * The channel's secrets are a BLAKE2b hash of both ranks' numbers, both hellos, and the X25519
 * product of the two fresh keys. With pinned identities the hash also covers each side's long-term
 * key times the other's fresh one, so only the pinned party can open or seal a message, and a
 * long-term key that is stolen later opens no recorded run. */
#ifndef VFL_NET_HANDSHAKE_H
#define VFL_NET_HANDSHAKE_H

#include "fl/net/identity.h"
#include "fl/net/seal.h"

#define VFL_SETTINGS_LIMIT 65536 /* bytes */

typedef struct {
    char version[32];
    uint8_t fresh_key[VFL_IDENTITY_BYTES];
    uint8_t identity[VFL_IDENTITY_BYTES]; /* zeros if the job pins none */
} vfl_hello;

/* One rank's side, for all its channels. The holder wipes it. */
typedef struct {
    const vfl_job *job;
    size_t rank;
    vfl_key_pair fresh, identity;
    vfl_hello hello;
} vfl_handshake;

/* Make a fresh key, and read the party's identity file if the job pins identities. */
VFL_MUST_USE vfl_status vfl_handshake_start(vfl_handshake *out, const vfl_job *job, size_t rank,
                                            vfl_notes *notes, vfl_error *err);

/* Check the `length` bytes that rank `peer` sent as its hello, and derive the channel's secrets. */
VFL_MUST_USE vfl_status vfl_handshake_finish(const vfl_handshake *ours, vfl_direction *sending,
                                             vfl_direction *receiving, size_t peer,
                                             const uint8_t *hello, size_t length, vfl_error *err);

/* The command and the job's agreed settings, as "key=value" strings laid end to end, each with its
 * NUL. NULL when memory runs out. */
char *vfl_settings_pack(vfl_arena *arena, size_t *length, const char *command, const vfl_job *job);

/* VFL_EINPUT, naming the key and both values, if the settings that `sender` sent are not ours. */
VFL_MUST_USE vfl_status vfl_settings_compare(const char *ours, size_t our_length,
                                             const char *theirs, size_t their_length,
                                             const char *sender, vfl_error *err);

#endif
