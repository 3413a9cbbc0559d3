#include "core/dense/wide_product.h"

#define BLOCK_ROWS 256      /* whose columns stay in the cache */
#define LEAST_GPU_SUMS 2048 /* with fewer, copying the factors there takes longer */

static vfl_status add_on_cpu(vfl_u128 *sums, const vfl_wide_factors *f, vfl_error *err)
{
    (void)err;
#pragma omp parallel
    for (size_t start = 0; start < f->rows; start += BLOCK_ROWS) {
        const size_t end = vfl_min(start + BLOCK_ROWS, f->rows);
#pragma omp for schedule(static) nowait
        for (size_t at = 0; at < f->left_columns * f->right_columns; at++) {
            const vfl_u128 *left = f->left + at / f->right_columns * f->rows;
            const vfl_u128 *right = f->right + at % f->right_columns * f->rows;
            vfl_u128 sum = 0;
#pragma GCC unroll 4
            for (size_t i = start; i < end; i++)
                sum += left[i] * right[i];
            sums[at] += sum;
        }
    }
    return VFL_OK;
}

vfl_status vfl_add_wide_product(vfl_u128 *sums, const vfl_device *device, vfl_wide_factors factors,
                                vfl_error *err)
{
    static const vfl_wide_product_ops cpu = {add_on_cpu};
    const bool large = factors.left_columns * factors.right_columns >= LEAST_GPU_SUMS;
    const vfl_wide_product_ops *ops =
        large ? vfl_device_table(device, "vfl_gpu_wide_product", &cpu) : &cpu;

    return factors.rows > 0 ? ops->add(sums, &factors, err) : VFL_OK;
}
