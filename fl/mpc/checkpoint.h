/* What the data parties keep so that a run can be resumed, in OUTPUT/NAME/checkpoint.0 and .1.
 *
 * The guest has all the coefficients, and saves them after each pass, in the two files by turns. A
 * host saves only the secret seed of its rotations, once. The arbiter keeps nothing. A resumed run
 * has new keys and masks.
 *
 * A file is little-endian: the 16 bytes "vfl checkpoint\n\0"; the format and the number of the save
 * as 64-bit integers; 40 bytes that name the run; BLAKE2b-256 digests of the agreed settings and of
 * the data; the state; and the digest of everything before. In format 3, the state starts with the
 * party's 32-byte secret, and the rest of the guest's is as fl/run/resume.c writes it. In formats 1
 * and 2, every data party saved its own coefficients, which serve as a warm start. */
#ifndef VFL_MPC_CHECKPOINT_H
#define VFL_MPC_CHECKPOINT_H

#include "fl/mpc/party.h"
#include "fl/net/call.h"

#define VFL_CHECKPOINT_FORMAT 3
#define VFL_CHECKPOINT_DIGEST_BYTES 32

typedef struct {
    const uint8_t *at, *end; /* `at` becomes NULL once a read has gone past the end */
} vfl_unread;

/* Start it as {.party}. */
typedef struct vfl_checkpoint {
    vfl_party *party;
    char run[40]; /* the id of the attempt that began the run */
    /* New for each run that does not resume. The guest draws the labels' noise from it, and a host
     * its rotations. */
    uint8_t secret[32];
    uint64_t saves;

    /* The checkpoint that was found, if `format` is not 0. */
    uint64_t format;
    uint8_t data_digest[VFL_CHECKPOINT_DIGEST_BYTES];
    vfl_unread state; /* after the secret */
    vfl_arena arena;
} vfl_checkpoint;

/* The data parties call it together. With --resume it finds the last checkpoint that they all have
 * a part in, and refuses changed settings. Otherwise it removes any. */
VFL_MUST_USE vfl_status vfl_checkpoint_open(vfl_checkpoint *checkpoint, const char *run,
                                            vfl_error *err);

VFL_MUST_USE vfl_status vfl_checkpoint_save(vfl_checkpoint *checkpoint, const uint8_t *data_digest,
                                            const void *state, size_t bytes, vfl_error *err);

/* A NULL `out` skips the bytes. */
void vfl_unread_take(vfl_unread *unread, void *out, size_t bytes);

/* Our coefficients on the working scale, for each outcome, from a checkpoint of format 1 or 2.
 * `candidate` numbers the chosen penalties. If the file has none for these columns, they are zeros
 * and the result is false. */
bool vfl_checkpoint_read_released(const vfl_checkpoint *checkpoint, double *w, size_t columns,
                                  size_t outcomes, size_t candidate);

/* The id of the attempt that began the run whose checkpoint is in this folder, or "". */
void vfl_checkpoint_run_in(char out[VFL_CALL_RUN_BYTES], const char *output, const char *party);

/* Give a party's folder in `output` the checkpoint that it has in `earlier`, if it has one. */
VFL_MUST_USE vfl_status vfl_checkpoint_carry(const char *output, const char *earlier,
                                             const char *party, vfl_error *err);

void vfl_checkpoint_remove_in(const char *output, const char *party);
void vfl_checkpoint_remove(const vfl_party *party);
void vfl_checkpoint_close(vfl_checkpoint *checkpoint);

#endif
