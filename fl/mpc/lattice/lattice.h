/* The products of the protocol under "cipher": "lattice". Each gives what its Paillier counterpart
 * does. core/lattice/rlwe.c has the design. */
#ifndef VFL_MPC_LATTICE_H
#define VFL_MPC_LATTICE_H

#include "fl/mpc/lattice/exchange.h"
#include "fl/mpc/layout.h"
#include "fl/mpc/packed_rows.h"
#include "fl/mpc/two_party/two_party.h"

/* As vfl_packed_rows_multiply, for `rows` in all the pieces, into shares that start as zeros. It
 * keeps no coefficients. */
VFL_MUST_USE vfl_status vfl_lattice_scores(vfl_i128 *shares, vfl_party *party,
                                           const vfl_packed_product *product, size_t rows,
                                           vfl_error *err);

extern const vfl_layout_ops vfl_lattice_layout;

/* As vfl_two_party_hessian. */
VFL_MUST_USE vfl_status vfl_lattice_hessian(vfl_shared_matrix *out, const vfl_hessian_task *task,
                                            vfl_error *err);

/* As vfl_two_party_invert, for a matrix that is a sum over `rows`, and vfl_two_party_newton_step.
 */
VFL_MUST_USE vfl_status vfl_lattice_invert(vfl_shared_inverse *out, double *least, vfl_party *party,
                                           vfl_shared_matrix hessian, size_t rows, double unit,
                                           vfl_error *err);
VFL_MUST_USE vfl_status vfl_lattice_newton_step(double *out, const vfl_shared_inverse *inverse,
                                                vfl_party *party, const double *gradient,
                                                vfl_error *err);

#endif
