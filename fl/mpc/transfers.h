/* Oblivious transfers between the guest and its partner (core/transfer/steps.h). */
#ifndef VFL_MPC_TRANSFERS_H
#define VFL_MPC_TRANSFERS_H

#include "core/transfer/steps.h"
#include "fl/mpc/packed_rows.h"

/* Those two run the steps on `rows` rows. The first run with each holder makes base transfers,
 * which are never stored, and later ones count on from the last block that was used. */
VFL_MUST_USE vfl_status vfl_transfers_run(vfl_party *party, size_t holder, const vfl_steps *steps,
                                          size_t rows, vfl_error *err);

/* The same with the guest as the holder, for steps on scores that may still be on their way. Each
 * chunk of rows awaits its own from `scoring`, which may be NULL. */
VFL_MUST_USE vfl_status vfl_transfers_run_on_scores(vfl_party *party, const vfl_steps *steps,
                                                    size_t rows, vfl_packed_rows *scoring,
                                                    vfl_error *err);

/* An oblivious shuffle of their shares, modulo 2^(8 bytes) (core/transfer/shuffle.h). One of them
 * gives the place to which each item goes, which is spoiled, and the other gives NULL. */
VFL_MUST_USE vfl_status vfl_transfers_shuffle(vfl_party *party, vfl_u128 *shares, size_t count,
                                              size_t bytes, uint32_t *places, vfl_error *err);

/* By how many bits the shares of so many rows are wider than their values. A share that wraps
 * spoils a pass, and this keeps that to about one in 2^18 passes, whatever their size. */
unsigned vfl_spare_bits(size_t rows);

void vfl_transfers_free(vfl_party *party);

#endif
