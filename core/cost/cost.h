/* Choosing between the CPU and the GPU, by the size of the work and the cost of starting CUDA. */
#ifndef VFL_COST_COST_H
#define VFL_COST_COST_H

#include "core/base/notes.h"
#include "core/dense/matrix.h"
#include "core/device/device.h"

/* Whether a job gains more from the GPU than starting CUDA costs. `columns` counts all the
 * parties'.
 */
bool vfl_gpu_pays_for_training(size_t rows, size_t columns, unsigned key_bits);
bool vfl_gpu_pays_for_curve(size_t multiplications);
bool vfl_gpu_pays_for_fit(const vfl_matrix *x, size_t fits);

/* About how long a product of two ciphertexts takes on a device, when there are many to do. */
double vfl_product_seconds(const vfl_device *device, unsigned key_bits);

/* As vfl_device_open, but VFL_DEVICE_AUTO takes the GPU only if it `pays`, and warns if the machine
 * then has one that cannot be used. */
VFL_MUST_USE vfl_status vfl_device_choose(vfl_device *out, vfl_device_kind wanted, bool pays,
                                          unsigned ordinal, vfl_notes *notes, vfl_error *err);

/* The same for `fits` plaintext fits of x, for which a GPU also needs cuBLAS. */
VFL_MUST_USE vfl_status vfl_device_choose_for_fit(vfl_device *out, vfl_device_kind wanted,
                                                  const vfl_matrix *x, size_t fits,
                                                  vfl_notes *notes, vfl_error *err);

/* Where a party that trains on `device` does its plaintext algebra on x: on the CPU, unless x is
 * large enough to pay for loading cuBLAS. It warns if cuBLAS is then missing. */
const vfl_device *vfl_device_for_algebra(const vfl_device *device, const vfl_matrix *x,
                                         vfl_notes *notes);

#endif
