/* Shares of X v between the guest and the arbiter, where a host has X and the guest has v.
 *
 * The arbiter and the host draw a mask A from their seed, and the host sends the guest X - A, once.
 * For each product, the guest and the host draw b and c from the data parties' seed. The guest
 * sends the arbiter v - b, and the host sends it A b - c. The arbiter's share is then A v - c, and
 * the guest's is (X - A) v + c. The host receives nothing. All of it is modulo 2^128. */
#ifndef VFL_MPC_ARBITER_MASKED_COLUMNS_H
#define VFL_MPC_ARBITER_MASKED_COLUMNS_H

#include "fl/mpc/design.h"

#define VFL_MASKED_BITS 64 /* fractional bits of these shares */

typedef struct vfl_masked_columns vfl_masked_columns;

/* Whether the job has an arbiter, and the host's columns are few enough to send in full. */
bool vfl_masked_columns_pay(const vfl_design *design, size_t host);

/* Every party calls these two together. Free *out even if the first fails. */
VFL_MUST_USE vfl_status vfl_masked_columns_open(vfl_masked_columns **out, const vfl_design *design,
                                                size_t host, vfl_error *err);

/* Write our part, before c, to `out`: for `rows`, and then for the first `extra` of the host's
 * further rows. The host's part is A b. `v` is the guest's. */
VFL_MUST_USE vfl_status vfl_masked_columns_multiply(vfl_u128 *out, const vfl_masked_columns *masked,
                                                    const vfl_subset *rows, size_t extra,
                                                    const double *v, vfl_error *err);

void vfl_masked_columns_free(vfl_masked_columns *masked); /* accepts NULL */

#endif
