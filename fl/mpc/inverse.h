/* The inverse of a Hessian. The *inverter* is the arbiter, or else the guest, and holds it in a
 * basis that it does not know. The others learn single variances from it, and never a block: a
 * block would give away many rows' scores. */
#ifndef VFL_MPC_INVERSE_H
#define VFL_MPC_INVERSE_H

#include "fl/mpc/keys.h"

/* Start it as {.size, .rows}. */
typedef struct {
    size_t size;
    uint64_t rank;
    double rows;
    /* Only the inverter has these. Each is size x size. */
    double *inverse; /* of the mean Hessian */
    double *null;    /* the projection on its null space */
} vfl_inverse;

/* At the inverter. It spoils `hessian`, which is a sum over the rows. */
VFL_MUST_USE vfl_status vfl_inverse_find(vfl_inverse *out, vfl_arena *arena, double *hessian,
                                         vfl_error *err);

/* At the inverter: the inverse becomes inverse * meat * inverse. It spoils `meat`, a sum like the
 * Hessian. */
VFL_MUST_USE vfl_status vfl_inverse_sandwich(vfl_inverse *inverse, vfl_arena *arena, double *meat,
                                             vfl_error *err);

/* At the inverter: query' inverse query, or NaN if the query has a part in the null space. */
double vfl_inverse_variance(const vfl_inverse *inverse, const double *query);

typedef struct {
    size_t asker;   /* who has the queries; never the inverter */
    size_t learner; /* the asker, or the inverter */
    size_t count;
    const double *queries; /* each as long as the block */
} vfl_queries;

/* The same for queries that the inverter does not see, on a diagonal block. `crypt` is its key. */
VFL_MUST_USE vfl_status vfl_inverse_ask(const vfl_inverse *inverse, vfl_party *party,
                                        vfl_crypt *crypt, vfl_span block, vfl_queries asking,
                                        double *out, vfl_error *err);

#endif
