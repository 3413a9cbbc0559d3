// core/dense/wide_product.h on the GPU. A block of threads makes a square of the sums, a thread for
// each, from tiles of the factors in shared memory.
#include "gpu/runtime.cuh"

extern "C" {
#include "core/dense/wide_product.h"
}

namespace vfl
{
namespace
{

constexpr unsigned TILE = 16;

__device__ vfl_u128 cell(const vfl_u128 *matrix, size_t rows, size_t columns, size_t row,
                         size_t column)
{
    return row < rows && column < columns ? matrix[column * rows + row] : 0;
}

__global__ void wide_product_kernel(vfl_u128 *sums, vfl_wide_factors f)
{
    __shared__ vfl_u128 left[TILE][TILE + 1], right[TILE][TILE + 1];
    const unsigned x = threadIdx.x, y = threadIdx.y;
    const size_t j = blockIdx.y * TILE, k = blockIdx.x * TILE;
    vfl_u128 sum = 0;

    for (size_t first = 0; first < f.rows; first += TILE) {
        left[y][x] = cell(f.left, f.rows, f.left_columns, first + x, j + y);
        right[y][x] = cell(f.right, f.rows, f.right_columns, first + x, k + y);
        __syncthreads();
        for (unsigned i = 0; i < TILE; i++)
            sum += left[y][i] * right[x][i];
        __syncthreads();
    }
    if (j + y < f.left_columns && k + x < f.right_columns)
        sums[(j + y) * f.right_columns + k + x] += sum;
}

vfl_status bring(DeviceArray<vfl_u128> &room, const vfl_u128 *items, size_t count, vfl_error *err)
{
    VFL_TRY(room.reserve(count, err));
    return upload_fast(room.get(), items, count * sizeof *items, err);
}

vfl_status add(vfl_u128 *sums, const vfl_wide_factors *factors, vfl_error *err)
{
    vfl_wide_factors f = *factors;
    const dim3 grid(unsigned(vfl_ceil_div(f.right_columns, TILE)),
                    unsigned(vfl_ceil_div(f.left_columns, TILE)));
    DeviceArray<vfl_u128> left, right, totals;

    VFL_TRY(bring(left, f.left, f.rows * f.left_columns, err));
    VFL_TRY(bring(right, f.right, f.rows * f.right_columns, err));
    VFL_TRY(bring(totals, sums, f.left_columns * f.right_columns, err));
    f.left = left.get();
    f.right = right.get();
    wide_product_kernel<<<grid, dim3(TILE, TILE)>>>(totals.get(), f);
    VFL_CUDA(cudaGetLastError());
    return totals.download(sums, f.left_columns * f.right_columns, err);
}

} // namespace
} // namespace vfl

extern "C" VFL_EXPORT const vfl_wide_product_ops vfl_gpu_wide_product = {vfl::add};
