/* Products of matrices of integers modulo 2^128, as shares and masks are. */
#ifndef VFL_DENSE_WIDE_PRODUCT_H
#define VFL_DENSE_WIDE_PRODUCT_H

#include "core/base/basics.h"
#include "core/device/device.h"

/* Two matrices of the same rows, each column after column in host memory. */
typedef struct {
    size_t rows, left_columns, right_columns;
    const vfl_u128 *left, *right;
} vfl_wide_factors;

/* The GPU module's table is "vfl_gpu_wide_product". */
typedef struct {
    vfl_status (*add)(vfl_u128 *sums, const vfl_wide_factors *factors, vfl_error *err);
} vfl_wide_product_ops;

/* `sums`, which is row after row, gains left' right. */
VFL_MUST_USE vfl_status vfl_add_wide_product(vfl_u128 *sums, const vfl_device *device,
                                             vfl_wide_factors factors, vfl_error *err);

#endif
