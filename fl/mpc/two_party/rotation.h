/* Turning shared numbers by a rotation that the host alone knows, under the guest's key. A turned
 * matrix shows the guest only its eigenvalues, and it can invert that. */
#ifndef VFL_MPC_TWO_PARTY_ROTATION_H
#define VFL_MPC_TWO_PARTY_ROTATION_H

#include "fl/mpc/keys.h"
#include "fl/mpc/scheme.h"

#define VFL_TURNED_BITS 36 /* fractional, of the shares that are turned */

typedef struct {
    vfl_party *party;
    vfl_crypt *crypt; /* the guest's */
    vfl_arena *arena;
    size_t size;
    double *axes; /* the host's; row s is the new axis s */
} vfl_rotation;

/* Both parties make each of these calls together. The first draws a fresh rotation. */
VFL_MUST_USE vfl_status vfl_rotation_draw(vfl_rotation *out, vfl_party *party, vfl_arena *arena,
                                          size_t size, vfl_error *err);

/* The guest gets a shared vector turned, or a symmetric matrix turned on both sides. */
VFL_MUST_USE vfl_status vfl_rotate_vector(double *out, const vfl_rotation *rotation,
                                          const vfl_i128 *shares, vfl_error *err);
VFL_MUST_USE vfl_status vfl_rotate_matrix(double *out, const vfl_rotation *rotation,
                                          vfl_shared_matrix matrix, vfl_error *err);

/* Turn a shared symmetric matrix back, whose eigenvalues are under 2^30. It stays shared. */
VFL_MUST_USE vfl_status vfl_rotate_back(vfl_i128 *shares, const vfl_rotation *rotation,
                                        vfl_error *err);

#endif
