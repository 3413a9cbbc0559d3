/* The steps that differ between the protocols: with an arbiter who deals and solves, or between two
 * parties alone. Every rank makes each call together with the others, the arbiter with no arrays.
 */
#ifndef VFL_MPC_SCHEME_H
#define VFL_MPC_SCHEME_H

#include "core/metrics/metrics.h"
#include "fl/mpc/layout.h"

/* Integer shares of factor * shape(z) for some rows, where z is the sum of the parties' scores.
 * They have VFL_SHARE_BITS fractional bits, and are under 2^112. Each value must be under 2^30. */
typedef struct {
    vfl_shape shape;
    vfl_precision precision;
    unsigned factor_bits; /* factors are under 2^this in size; for the sigmoid, not negative */
    bool factored;        /* or else they are all 1; an exponential's is always there */
    size_t count;
    const double *scores, *factors; /* the guest has the factors */
    vfl_i128 *values;
    vfl_i128 *integrals; /* of the sigmoid, if wanted */
    bool with_integrals;
    bool clipped; /* set if the scores were too large for an exact result */
} vfl_sharing;

/* U'VU plus a penalty, where U is all the parties' columns side by side and V is diagonal. */
typedef struct {
    vfl_layout *layout;
    vfl_subset rows;
    const double *u;        /* our columns, each for all the rows of rows.x, and near unit size */
    const double *axes;     /* u = X axes': each of its rows makes a column */
    const vfl_i128 *shares; /* of V on this shard's rows; NULL for the identity */
    bool varies;            /* there are shares */
    const double *penalty;  /* the leader's own block */
} vfl_curving;

/* The variances of some combinations of the coefficients, in the units of that matrix's inverse. */
typedef struct {
    const double *queries;  /* one for each of our columns: the row that makes it of U's */
    const double *centring; /* our part of one more, which is the guest's to learn */
    double *variances;      /* the leader's, and at the guest one more; NaN where there is none */
    uint64_t rank;          /* the guest learns it */
    /* For sandwich variances, the leaders' integer shares of each cluster's gradient in U, with
     * VFL_FEATURE_BITS: column after column, for all the parties' columns. */
    size_t clusters;
    const vfl_i128 *gradients;
} vfl_inverting;

/* How well the summed scores rank the labels, from no row's score. Only leaders take part. */
typedef struct {
    size_t rows;
    const vfl_labels *labels;
    const vfl_target *target; /* the guest's */
    const double *scores;     /* ours, outcome after outcome */
    bool weighted, thorough;  /* if not thorough, a sample of a large set will do */
    const double *baseline;   /* the guest's scores from its own model, laid out likewise */
    const uint32_t *group;    /* the data parties': each row's person, or NULL */
    bool paired;              /* whether to find out->gain_squares, against the baseline */
    double few_share;         /* the guest's: a band must hold more of the weight than this */
    size_t joined_rows; /* if not 0, only so many rows may shape what the guest tells a host */
    vfl_arena *arena;
    vfl_metrics *out; /* the guest's; figures that follow from the loss may be rough or missing */
} vfl_ranking;

typedef struct {
    vfl_status (*share)(vfl_party *party, vfl_sharing *task, vfl_error *err);
    /* The solver's leader gets the matrix. */
    vfl_status (*curvature)(const vfl_curving *task, double *out, vfl_error *err);
    bool cheap_hessian; /* whether that takes shares */
    bool plain_guest;   /* whether, for the next, the guest's U must be its own columns */
    vfl_status (*variances)(const vfl_curving *task, vfl_inverting *asked, vfl_error *err);
    /* Multiply shares by the `owner`'s factors, to four or five digits. Those are under 2^bits, and
     * the results under 2^24. */
    vfl_status (*scale)(vfl_party *party, vfl_i128 *shares, size_t count, size_t owner,
                        const double *factors, unsigned bits, vfl_error *err);
    vfl_status (*rank)(vfl_party *party, const vfl_ranking *task, vfl_error *err);
} vfl_scheme;

const vfl_scheme *vfl_scheme_of(const vfl_job *job);

/* For the schemes' own use. */

/* How far each data party's scores reach, rounded up, and clipped where that changes nothing. */
typedef struct {
    uint32_t own, others; /* the limit on our scores, and the sum of the other parties' */
    uint32_t clipped;
} vfl_reach;

VFL_MUST_USE vfl_status vfl_agree_on_reach(vfl_reach *out, vfl_party *party,
                                           const vfl_sharing *task, vfl_error *err);

/* Shares of a constant, or of a line with no factor, which each party has already. False for
 * others. */
bool vfl_share_alone(const vfl_party *party, vfl_sharing *task);

#endif
