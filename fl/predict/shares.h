/* Scoring when a host has no coefficients. The guest sends them encrypted, once, and the two get
 * additive shares of the scores of rows that the host picks (fl/mpc/packed_rows.h). The guest's
 * shares are noise until it gets the host's, and it is not told whose rows they are.
 *
 * A precise score would spell out the host's row, so the host blurs it, with uniform noise on the
 * score and on the features of its discrete columns (core/privacy/blur.h). The noise is a keyed
 * function of the id and the row's values, so asking again narrows nothing. */
#ifndef VFL_PREDICT_SHARES_H
#define VFL_PREDICT_SHARES_H

#include "fl/mpc/packed_rows.h"
#include "fl/output/model.h"

#define VFL_RECORD_BITS 64 /* fractional bits of a score or its share, which is mod 2^128 */

/* Start it as {.party, .model}, and free its arena. */
typedef struct {
    vfl_party *party;
    const vfl_model *model;
    /* The guest's. Scores are shared in this unit, which for gaussian is the size of the hosts'
     * coefficients. So a blur is in proportion to the label, whose scale a host must not learn. */
    double unit;
    struct {
        size_t columns;
        double *v; /* the guest's: outcomes x columns */
        vfl_packed_bases bases[VFL_MAX_CLASSES];
    } hosts[VFL_MAX_PARTIES];
    size_t outcomes;
    bool has_device;
    vfl_arena arena;
} vfl_score_sharing;

/* Every data party calls it together. */
VFL_MUST_USE vfl_status vfl_score_sharing_open(vfl_score_sharing *sharing, vfl_error *err);

/* The rows of one exchange. The guest gives only the host and the counts. */
typedef struct {
    size_t host;
    size_t table_rows; /* from which they are taken */
    vfl_rows rows;
    const vfl_matrix *features;
    const char *const *names; /* that key each row's noise, in the order of `features` */
} vfl_rows_to_share;

/* The guest and that host call it together. `out` is rows x outcomes. */
VFL_MUST_USE vfl_status vfl_share_scores(vfl_u128 *out, vfl_score_sharing *sharing,
                                         vfl_rows_to_share asked, vfl_error *err);

#endif
