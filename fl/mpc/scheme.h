/* The steps that differ between the protocols: with an arbiter, or between two parties alone. Every
 * party makes each call together with the others. */
#ifndef VFL_MPC_SCHEME_H
#define VFL_MPC_SCHEME_H

#include "fl/mpc/design.h"
#include "fl/mpc/packed_rows.h"

/* From the guest's and its partner's shares of s to the data parties' shares of factor * shape(own
 * + s), for the sigmoid or its slope. */
typedef struct {
    vfl_shape shape;
    vfl_precision precision;
    uint32_t range, own_range; /* bound s and `own` */
    bool factored;             /* or else the factors are all 1 */
    unsigned factor_bits;      /* they are from 0 to 2^this */
    size_t count;
    const vfl_i128 *scores;
    vfl_packed_rows *scoring;    /* between two parties, if the scores may be on their way */
    const double *own, *factors; /* the guest's; `own` may be NULL for zeros */
    vfl_i128 *values;
    vfl_i128 *integrals; /* of the sigmoid; NULL if they are not wanted */
    bool summed;         /* only the integrals' sum, modulo 2^128, is wanted */
} vfl_sigmoid_task;

/* Multiply the data parties' integer shares by one party's integers, and divide by 2^shift. The new
 * shares are about 40 bits wider than the results. */
typedef struct {
    size_t owner;
    const vfl_i128 *factors;
    unsigned factor_bits; /* with the sign */
    unsigned shift;
    unsigned result_bits; /* bounds the results; with `shift`, at most 214 */
} vfl_scaling;

/* U'VU, where U is all the parties' columns side by side and V is diagonal. */
typedef struct {
    vfl_design *design;
    vfl_subset rows;
    const double *u; /* our columns, each for all the rows of rows.x, and near unit size */
    const struct vfl_indicators *indicators; /* of u, or NULL */
    const vfl_i128 *shares;                  /* of V */
    bool weighted;                           /* or else V is the identity */
} vfl_hessian_task;

/* Additive shares of a square matrix modulo 2^128, among all the parties, the arbiter too. */
typedef struct {
    size_t size;
    vfl_u128 *entries;
    int fraction_bits;
} vfl_shared_matrix;

/* The data parties' integer shares of each cluster's gradient in U, with VFL_FEATURE_BITS: column
 * after column, for all the parties' columns. */
typedef struct {
    size_t clusters;
    const vfl_i128 *shares;
} vfl_cluster_gradients;

/* The variances of some combinations of the coefficients, from a Hessian that no data party sees.
 */
typedef struct {
    const vfl_design *design;
    vfl_shared_matrix hessian, meat; /* the second has no entries, unless for a sandwich */
    const double *queries;           /* one for each of our columns: the row that makes it of U's */
    const double *centring;          /* our part of one more, which is the guest's to learn */
    bool shared;                     /* whether the hosts learn their own */
    double *variances;               /* ours, and at the guest one more; NaN where there is none */
    uint64_t rank;                   /* the guest learns it */
} vfl_variance_task;

typedef struct {
    uint32_t widest_range; /* beyond which clamping the scores first is cheaper */
    vfl_status (*sigmoid)(vfl_party *party, const vfl_sigmoid_task *task, vfl_error *err);
    vfl_status (*scale)(vfl_party *party, vfl_i128 *shares, size_t count, const vfl_scaling *by,
                        vfl_error *err);
    /* These two add to entries that start as zeros, and set the fractional bits. The second gives
     * G'G. */
    vfl_status (*hessian)(vfl_shared_matrix *out, const vfl_hessian_task *task, vfl_error *err);
    vfl_status (*square)(vfl_shared_matrix *out, vfl_party *party, vfl_cluster_gradients gradients,
                         vfl_error *err);
    vfl_status (*variances)(vfl_variance_task *task, vfl_error *err);
} vfl_scheme;

const vfl_scheme *vfl_scheme_of(const vfl_party *party);

/* scheme->scale by numbers under 2^whole_bits, which are rounded to `fraction_bits`. */
typedef struct {
    size_t owner;
    const double *factors;
    unsigned whole_bits, fraction_bits;
    unsigned result_bits;
} vfl_weighing;

VFL_MUST_USE vfl_status vfl_weigh_shares(vfl_party *party, vfl_i128 *shares, size_t count,
                                         vfl_weighing by, vfl_error *err);

/* Open a shared matrix to the guest or to the arbiter. Its shares are spoiled. */
VFL_MUST_USE vfl_status vfl_open_matrix(double *out, vfl_party *party, size_t to,
                                        vfl_shared_matrix matrix, vfl_error *err);

/* Turn the guest's and its partner's shares of numbers under 2^bits into the data parties'. */
VFL_MUST_USE vfl_status vfl_to_data_parties(vfl_party *party, vfl_i128 *shares, size_t count,
                                            unsigned bits, vfl_error *err);

#endif
