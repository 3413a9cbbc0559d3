/* Sums over the guest's weights and labels that a host's encoding needs
 * (core/encode/bin_statistics.h). Bins are counted as bin_counts.h says. For the other sums, the
 * host offers a matrix as the design VFL_FOR_STATISTICS, and the guest gets that matrix's sums.
 *
 * Only a trusting guest (fl/privacy/consent.h) gives a host weights or counts. Any other applies
 * them by itself (fl/learn/ties.h). A closed host offers no sums by column, and gets none. */
#ifndef VFL_HOST_BIN_STATISTICS_H
#define VFL_HOST_BIN_STATISTICS_H

#include "core/encode/bin_statistics.h"
#include "fl/host/columns.h"

/* What a party declares of its basis, under label privacy. */
typedef struct {
    uint64_t width;
    double square; /* of the most that one person's labels can move its sums, rounded up */
    uint8_t digest[VFL_DIGEST_BYTES];
} vfl_sensitivity;

/* A data party's encoding, as the guest knows it. It has columns only if the party has bins, and is
 * the guest or an open host. */
typedef struct {
    vfl_sensitivity sensitivity;
    size_t columns, features;
    vfl_column_outline *outlines;
    vfl_bin_counts counts; /* of all the columns; its arrays are NULL if there are no events */

    /* What a host leaves to a guest that does not trust it. */
    vfl_bin_step *steps; /* by feature, if the guest is to tie its steps */
    double min_iv, min_bin_share;

    /* What that guest makes of the counts. */
    vfl_bin_verdict *verdicts; /* by column */
    bool told_drops;           /* so the host serves no features for a dropped column's bins */
} vfl_party_statistics;

/* Whether a party's features depend on its bins' counts. */
static inline bool vfl_counts_change_features(vfl_party_options options)
{
    return options.woe || options.min_iv || options.auto_bins;
}

/* A data party's own, with no counts, in `arena`. Its digest is keyed by `secret`. */
VFL_MUST_USE vfl_status vfl_statistics_own(vfl_party_statistics *out, vfl_arena *arena,
                                           const vfl_party *party, const vfl_dataset *data,
                                           const uint8_t *secret, vfl_error *err);

/* Hear every host's, into out[host]. `options` may have VFL_PART. `weights` is the training rows',
 * or NULL, and goes to the open hosts if the guest trusts them. */
VFL_MUST_USE vfl_status vfl_ask_outlines(vfl_party_statistics *out, vfl_arena *arena,
                                         vfl_party *party, uint32_t options, vfl_numbers weights,
                                         vfl_error *err);

/* Then fill in their `counts`, from the labels and weights of the rows that they see. */
VFL_MUST_USE vfl_status vfl_ask_bin_counts(vfl_party_statistics *statistics, vfl_arena *arena,
                                           vfl_party *party, uint32_t options,
                                           const vfl_target *target, vfl_error *err);

/* A trusting guest gives each host its bins' counts, and the deviation of their noise. */
VFL_MUST_USE vfl_status vfl_give_counts(vfl_party *party, uint32_t options,
                                        const vfl_party_statistics *statistics, double noise,
                                        vfl_error *err);

/* Any other may tell each host which of its columns are dropped, which makes the fit cheaper. That
 * follows from the labels, so it needs guest.share_model, and the guards that go with it. */
VFL_MUST_USE vfl_status vfl_tell_drops(vfl_party *party, vfl_arena *arena, uint32_t options,
                                       vfl_party_statistics *statistics, vfl_error *err);

/* Once they serve their columns, the open hosts offer the squares of the standardised ones. */
VFL_MUST_USE vfl_status vfl_ask_squares(vfl_party *party, vfl_error *err);

/* Or every host offers the matrix that takes noise on its basis's sums to noise on its served
 * columns' sums. It has `rows` rows: the total's, and from first[host] that host's own. */
VFL_MUST_USE vfl_status vfl_ask_noise_maps(vfl_party *party, size_t rows, const size_t *first,
                                           vfl_error *err);

/* The guest opens what the hosts have offered, with no columns of its own. `none` must outlive the
 * design, and has only its number of rows. */
VFL_MUST_USE vfl_status vfl_open_statistics(vfl_session *session, const vfl_matrix *none,
                                            bool bounded, vfl_error *err);

/* The sums of a design's columns times the guest's numbers, over all its batches, in `arena`. */
VFL_MUST_USE vfl_status vfl_sum_design(double **out, vfl_arena *arena, vfl_session *session,
                                       vfl_design_slot slot, const double *numbers, vfl_error *err);

VFL_MUST_USE vfl_status vfl_answer_statistics(vfl_host *host, const vfl_request *request,
                                              vfl_error *err);

#endif
