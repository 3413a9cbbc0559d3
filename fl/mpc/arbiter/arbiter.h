/* The scheme with an arbiter (fl/mpc/scheme.h). The data parties share a seed that it lacks, so
 * they can hand it masked numbers, let it do the one step that is not linear, and take the masks
 * off afterwards. Each host shares another seed with it, from which the host's shares come. */
#ifndef VFL_MPC_ARBITER_ARBITER_H
#define VFL_MPC_ARBITER_ARBITER_H

#include "fl/mpc/scheme.h"

VFL_MUST_USE vfl_status vfl_arbiter_sigmoid(vfl_party *party, const vfl_sigmoid_task *task,
                                            vfl_error *err);
void vfl_fourier_free(vfl_party *party);

VFL_MUST_USE vfl_status vfl_arbiter_scale(vfl_party *party, vfl_i128 *shares, size_t count,
                                          const vfl_scaling *by, vfl_error *err);
VFL_MUST_USE vfl_status vfl_arbiter_reshare(vfl_party *party, vfl_i128 *shares, size_t count,
                                            unsigned bits, vfl_error *err);

VFL_MUST_USE vfl_status vfl_arbiter_hessian(vfl_shared_matrix *out, const vfl_hessian_task *task,
                                            vfl_error *err);
VFL_MUST_USE vfl_status vfl_arbiter_square(vfl_shared_matrix *out, vfl_party *party,
                                           vfl_cluster_gradients gradients, vfl_error *err);
VFL_MUST_USE vfl_status vfl_arbiter_variances(vfl_variance_task *task, vfl_error *err);

#endif
