// The kernels of the descent. A factor vector is spread over a warp: lane k holds entry k of u and
// of v. A warp takes a block, and keeps its copy of the tile's column factors in registers.
#pragma once

#include "gpu/runtime.cuh"

extern "C" {
#include "core/impute/descent.h"
}

namespace vfl
{

constexpr unsigned WARP = 32, ALL_LANES = ~0U;
static_assert(VFL_MAX_RANK == WARP && VFL_TILE_COLUMNS == WARP, "a lane is a factor and a column");

__device__ inline float scaled_error(float cell, float estimate, float rate)
{
    return rate * fminf(fmaxf(cell - estimate, -VFL_MAX_ERROR), VFL_MAX_ERROR);
}

__device__ inline void step_entry(float &u, float &v, float error, float keep)
{
    const float old = u;

    u = keep * old + error * v;
    v = keep * v + error * old;
}

__device__ inline void step_cell(float &u, float &v, float cell, float rate, float keep)
{
    float dot = u * v;

#pragma unroll
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2)
        dot += __shfl_xor_sync(ALL_LANES, dot, distance);
    step_entry(u, v, scaled_error(cell, dot, rate), keep);
}

constexpr unsigned WARPS = 2; // in a thread block: few, so that a small tile still spreads out

// Some of one tile's blocks, on the device.
struct Blocks {
    size_t count;
    const uint32_t *band;
    const int16_t *cells;
};

static __global__ void __launch_bounds__(WARPS *WARP)
    step_blocks(float *row_factors, float *copies, const float *tile, Blocks blocks, float rate,
                float keep)
{
    const size_t block = size_t{blockIdx.x} * WARPS + threadIdx.x / WARP;
    const unsigned lane = threadIdx.x % WARP;

    if (block >= blocks.count)
        return;
    const int16_t *cells = blocks.cells + block * VFL_BLOCK_CELLS + lane;
    float *band = row_factors + size_t{blocks.band[block]} * VFL_BAND_ROWS * WARP + lane;
    float v[WARP];
#pragma unroll
    for (unsigned j = 0; j < WARP; j++)
        v[j] = tile[j * WARP + lane];

    int next_cell = cells[0];
    float next_u = band[0];
    for (unsigned row = 0; row < VFL_BAND_ROWS; row++) {
        const unsigned observed = __ballot_sync(ALL_LANES, next_cell != VFL_NO_CELL);
        const float cell = static_cast<float>(next_cell) * VFL_CELL_UNIT;
        float u = next_u;
        if (row + 1 < VFL_BAND_ROWS) { // these loads arrive while this row is stepped
            next_cell = cells[(row + 1) * WARP];
            next_u = band[(row + 1) * WARP];
        }
#pragma unroll
        for (unsigned j = 0; j < WARP; j++)
            if (observed >> j & 1)
                step_cell(u, v[j], __shfl_sync(ALL_LANES, cell, j), rate, keep);
        band[row * WARP] = u;
    }

#pragma unroll
    for (unsigned j = 0; j < WARP; j++)
        copies[block * VFL_TILE_FACTORS + j * WARP + lane] = v[j];
}

// A thread block for each column. It sums in a fixed order, so that a run can be repeated.
static __global__ void __launch_bounds__(WARP *WARP)
    average(float *tile, const float *copies, const float *weights, size_t blocks)
{
    __shared__ float parts[WARP][WARP];
    const unsigned column = blockIdx.x, lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    float sum = 0;

#pragma unroll 8
    for (size_t b = warp; b < blocks; b += WARP)
        sum += weights[b * WARP + column] * copies[b * VFL_TILE_FACTORS + column * WARP + lane];
    parts[warp][lane] = sum;
    __syncthreads();
    if (warp != 0)
        return;
    for (unsigned other = 1; other < WARP; other++)
        sum += parts[other][lane];
    tile[column * WARP + lane] = sum;
}

} // namespace vfl
