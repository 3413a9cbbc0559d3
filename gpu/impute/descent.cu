// The descent of core/impute/descent.h, on the GPU. Only blocks with an observed cell get a warp.
#include "gpu/impute/kernels.cuh"

namespace vfl
{
namespace
{

vfl_status descend(float *v, const vfl_descent *descent, vfl_error *err)
{
    const size_t blocks = descent->first_block[descent->tiles];
    const size_t u_count = descent->bands * VFL_BAND_ROWS * WARP;
    DeviceArray<float> row_factors, column_factors, copies, weights;
    DeviceArray<uint32_t> band;
    DeviceArray<int16_t> cells;

    VFL_TRY(row_factors.reserve(u_count, err));
    VFL_CUDA(cudaMemset(row_factors.get(), 0, u_count * sizeof(float)));
    VFL_TRY(copies.reserve(descent->bands * VFL_TILE_FACTORS, err));
    VFL_TRY(column_factors.upload(v, descent->tiles * VFL_TILE_FACTORS, err));
    VFL_TRY(weights.upload(descent->weights, blocks * WARP, err));
    VFL_TRY(band.upload(descent->band, blocks, err));
    VFL_TRY(cells.upload(descent->cells, blocks * VFL_BLOCK_CELLS, err));

    for (size_t epoch = 0; epoch < descent->epochs; epoch++) {
        const float rate = vfl_descent_rate(descent, epoch);
        for (size_t t = 0; t < descent->tiles; t++) {
            const size_t first = descent->first_block[t];
            const Blocks some = {descent->first_block[t + 1] - first, band.get() + first,
                                 cells.get() + first * VFL_BLOCK_CELLS};
            float *tile = column_factors.get() + t * VFL_TILE_FACTORS;
            if (some.count > 0)
                step_blocks<<<vfl_ceil_div(some.count, WARPS), WARPS * WARP>>>(
                    row_factors.get(), copies.get(), tile, some, rate, 1 - rate * descent->penalty);
            average<<<WARP, WARP * WARP>>>(tile, copies.get(), weights.get() + first * WARP,
                                           some.count);
        }
        VFL_CUDA(cudaGetLastError());
    }
    return column_factors.download(v, descent->tiles * VFL_TILE_FACTORS, err);
}

} // namespace
} // namespace vfl

extern "C" VFL_EXPORT const vfl_impute_ops vfl_gpu_impute = {vfl::descend};
