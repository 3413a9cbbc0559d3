/* A leader's solver state after each pass, in OUTPUT/NAME/checkpoint.0 and .1 by turns. No party
 * can finish a pass before all have saved the one before, so they always have one in common.
 *
 * Format 1, little-endian: the 16 bytes "vfl checkpoint\n\0"; the format and the pass as 64-bit
 * integers; 40 bytes of run id; BLAKE2b-256 digests of the agreed settings and of the party's data;
 * the state, as its `walk` lists it; and the digest of everything before. */
#ifndef VFL_PROTOCOL_CHECKPOINT_H
#define VFL_PROTOCOL_CHECKPOINT_H

#include "fl/protocol/party.h"

#define VFL_DIGEST_BYTES 32

typedef struct vfl_state vfl_state;

/* Save these bytes, or load them. */
void vfl_state_field(vfl_state *state, void *field, size_t bytes);

/* Call vfl_state_field on every part of the state, in a fixed order. `pass` is already set. */
typedef vfl_status (*vfl_state_walk)(void *context, vfl_state *state, vfl_error *err);

typedef struct {
    vfl_party *party;
    const char *run;
    uint8_t data_digest[VFL_DIGEST_BYTES];
    vfl_state_walk walk;
    void *context;
    uint64_t pass; /* how many are done */
} vfl_checkpoint;

/* Every leader calls this together. With --resume it loads the last pass that all of them hold, and
 * refuses changed data or settings. Otherwise it removes any earlier checkpoint. */
VFL_MUST_USE vfl_status vfl_checkpoint_begin(vfl_checkpoint *checkpoint, vfl_error *err);

/* Count a pass, and save the state. */
VFL_MUST_USE vfl_status vfl_checkpoint_advance(vfl_checkpoint *checkpoint, vfl_error *err);

void vfl_checkpoint_remove(const vfl_party *party);

#endif
