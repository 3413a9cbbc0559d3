/* The inverse of a Hessian, which the solver holds in a basis that it does not know. The others
 * learn single variances from it, and never a block: a block would give away many rows' scores.
 * Only leaders take part. */
#ifndef VFL_MPC_INVERSE_H
#define VFL_MPC_INVERSE_H

#include "fl/mpc/keys.h"

/* Start it as {.size}. */
typedef struct {
    size_t size;
    uint64_t rank;
    double rows;
    double *inverse,
        *null; /* the solver's: of the mean Hessian, and the projection on its null space */
} vfl_inverse;

/* The solver spoils `hessian`, a sum over `rows` rows, and tells the others its rank. */
VFL_MUST_USE vfl_status vfl_inverse_find(vfl_inverse *out, vfl_arena *arena, vfl_party *party,
                                         double *hessian, size_t rows, vfl_error *err);

/* At the solver: the inverse becomes inverse * meat * inverse. It spoils `meat`, a sum like the
 * Hessian. */
VFL_MUST_USE vfl_status vfl_inverse_sandwich(vfl_inverse *inverse, vfl_arena *arena, double *meat,
                                             vfl_error *err);

/* At the solver: query' inverse query, or NaN if the query has a part in the null space. */
double vfl_inverse_variance(const vfl_inverse *inverse, const double *query);

typedef struct {
    size_t asker;   /* who has the queries */
    size_t learner; /* the asker, or the solver */
    size_t count;
    const double *queries; /* each as long as the block */
} vfl_asking;

/* The same for queries that the solver does not see, on a diagonal block. `crypt` is its key. */
VFL_MUST_USE vfl_status vfl_inverse_ask(const vfl_inverse *inverse, vfl_party *party,
                                        vfl_crypt *crypt, vfl_span block, vfl_asking asking,
                                        double *out, vfl_error *err);

#endif
