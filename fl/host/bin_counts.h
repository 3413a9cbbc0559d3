/* The guest learns the weight and the events in each bin of the open hosts, which learn nothing.
 *
 * It sends one ciphertext a row, under its own key, with the row's weight and its events in two
 * lanes. A host multiplies together those of each bin's rows, which is one product for each cell of
 * its file, however fine the bins are. It packs the bins' sums side by side, and seals them. */
#ifndef VFL_HOST_BIN_COUNTS_H
#define VFL_HOST_BIN_COUNTS_H

#include "fl/host/bin_statistics.h"

/* The guest calls it after a request to count, whose `fractions` says that a weight or a label may
 * be other than 0 or 1. `target` is of the rows that the hosts see. Each host's `counts` has its
 * number of bins, and gets its arrays, in `arena`. */
VFL_MUST_USE vfl_status vfl_hear_bin_counts(vfl_party_statistics *statistics, vfl_arena *arena,
                                            vfl_party *party, const vfl_target *target,
                                            bool fractions, vfl_error *err);

/* Every host calls it on that request. `bins` has a sparse 0/1 column for each bin, if any. */
VFL_MUST_USE vfl_status vfl_sum_bins(vfl_party *party, const vfl_matrix *bins, bool fractions,
                                     vfl_error *err);

#endif
