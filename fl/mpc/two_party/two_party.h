/* The scheme for one guest and one host alone (fl/mpc/scheme.h), on oblivious transfer and their
 * own keys. */
#ifndef VFL_MPC_TWO_PARTY_TWO_PARTY_H
#define VFL_MPC_TWO_PARTY_TWO_PARTY_H

#include "fl/mpc/scheme.h"

/* The halving link, and Gilboa's product. */
VFL_MUST_USE vfl_status vfl_two_party_sigmoid(vfl_party *party, const vfl_sigmoid_task *task,
                                              vfl_error *err);
VFL_MUST_USE vfl_status vfl_two_party_scale(vfl_party *party, vfl_i128 *shares, size_t count,
                                            const vfl_scaling *by, vfl_error *err);

/* The guest gets U'U, if the host is open. It costs far less than a Hessian. */
VFL_MUST_USE vfl_status vfl_two_party_gram(double *out, const vfl_hessian_task *task,
                                           vfl_error *err);

VFL_MUST_USE vfl_status vfl_two_party_hessian(vfl_shared_matrix *out, const vfl_hessian_task *task,
                                              vfl_error *err);
VFL_MUST_USE vfl_status vfl_two_party_square(vfl_shared_matrix *out, vfl_party *party,
                                             vfl_cluster_gradients gradients, vfl_error *err);
VFL_MUST_USE vfl_status vfl_two_party_variances(vfl_variance_task *task, vfl_error *err);

/* The two parties' shares of the inverse of a Hessian. Start it as {0}. */
typedef struct {
    size_t size;
    vfl_i128 *shares;
    double *factor, gain; /* in their place, under the lattice cipher: see lattice/newton.c */
    vfl_arena arena;
} vfl_shared_inverse;

/* Replace it by the inverse of `unit` times a matrix. The guest gives the unit, and learns the
 * eigenvalues, of which it keeps the least. */
VFL_MUST_USE vfl_status vfl_two_party_invert(vfl_shared_inverse *out, double *least,
                                             vfl_party *party, vfl_shared_matrix hessian,
                                             double unit, vfl_error *err);

/* The guest gets the inverse times its gradient. */
VFL_MUST_USE vfl_status vfl_two_party_newton_step(double *out, const vfl_shared_inverse *inverse,
                                                  vfl_party *party, const double *gradient,
                                                  vfl_error *err);

/* The entries of a lower triangle. */
static inline size_t vfl_triangle(size_t size)
{
    return size * (size + 1) / 2;
}

/* The row and the column of entry number `index` of a lower triangle. */
static inline void vfl_triangle_place(size_t *row, size_t *column, size_t index)
{
    for (*row = 0, *column = index; *column > *row; ++*row)
        *column -= *row + 1;
}

#endif
