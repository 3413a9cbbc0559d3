/* Authenticated encryption of one piece, by AES-256-GCM.
 *
 * Each direction of a channel has a secret and numbers its pieces. A piece's key is derived from
 * both, so a piece that is dropped, repeated, reordered or reflected fails to open, and no key
 * seals enough to approach GCM's limits. Threads may share a secret. */
#ifndef VFL_NET_SEAL_H
#define VFL_NET_SEAL_H

#include "core/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VFL_SEAL_BYTES 16 /* added to each piece */

typedef struct {
    uint8_t secret[32];
    uint64_t next; /* the number of the next piece */
} vfl_direction;

/* Write length + VFL_SEAL_BYTES bytes. Never seal twice under one number. */
VFL_MUST_USE bool vfl_seal(const vfl_direction *direction, uint64_t number, uint8_t *sealed,
                           const void *plain, size_t length);

/* False, with `plain` wiped, unless `sealed` is that very piece and holds `length` bytes. */
VFL_MUST_USE bool vfl_unseal(const vfl_direction *direction, uint64_t number, void *plain,
                             size_t length, const uint8_t *sealed, size_t sealed_length);

#endif
