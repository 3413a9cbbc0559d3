/* A data party's place after each pass, in OUTPUT/NAME/checkpoint.0 and .1 by turns. No party can
 * finish a pass before all have saved the one before, so they always have one in common. A resumed
 * fit starts from the saved coefficients with new keys, masks and bases, so the arbiter keeps
 * nothing.
 *
 * The file is little-endian: the 16 bytes "vfl checkpoint\n\0"; the format and the number of the
 * save as 64-bit integers; 40 bytes of run id; BLAKE2b-256 digests of the agreed settings and of
 * the party's data; the state; and the digest of everything before. The state is the noise's
 * secret, a vfl_course, the folds' losses and a vfl_fit_state. Format 2 lacks the secret, and split
 * the rows by their order. Format 1 has a state of its own, and is read as a start for the fit. */
#ifndef VFL_RUN_CHECKPOINT_H
#define VFL_RUN_CHECKPOINT_H

#include "core/privacy/noise.h"
#include "fl/learn/objective.h"
#include "fl/mpc/joining.h"

/* Where a job is among its fits. */
typedef struct {
    uint64_t stage; /* the fold, or their number for the fit of all the rows */
    double rows_evaluated;
    double l2; /* as far as it has been chosen */
} vfl_course;

/* Start it with the first four fields. */
typedef struct {
    vfl_party *party;
    const char *run;
    double *fold_losses; /* the guest's */
    size_t fold_loss_count;

    vfl_course course;
    /* The guest draws the labels' noise from it. It is new for each run that does not resume. */
    uint8_t noise_secret[VFL_NOISE_SEED_BYTES];
    uint8_t data_digest[VFL_DIGEST_BYTES];
    uint64_t saves, first_save;
    uint64_t format; /* of the one that waits to be restored, or 0 */
    vfl_arena arena;
    const uint8_t *unread, *end;
    uint8_t saved_digest[VFL_DIGEST_BYTES];
} vfl_checkpoint;

/* Every rank calls these two together. With --resume the first finds the last checkpoint that all
 * hold, refuses changed settings, and gives its course. Otherwise it removes any. */
VFL_MUST_USE vfl_status vfl_checkpoint_open(vfl_checkpoint *checkpoint, vfl_error *err);

/* If that checkpoint is of this stage, refuse changed data, and put its state in the objective. */
VFL_MUST_USE vfl_status vfl_checkpoint_restore(vfl_checkpoint *checkpoint, vfl_objective *objective,
                                               size_t candidate, vfl_error *err);

VFL_MUST_USE vfl_status vfl_checkpoint_save(vfl_checkpoint *checkpoint,
                                            const vfl_objective *objective, vfl_error *err);
void vfl_checkpoint_remove(const vfl_party *party);
void vfl_checkpoint_close(vfl_checkpoint *checkpoint);

#endif
