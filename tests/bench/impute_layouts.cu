// What the GPU descent's two choices each gain: one epoch on 1,000,000 x 100, in four layouts.
//
// The textbook partition is a square grid of P x P blocks for P workers, run a diagonal at a time
// so that no two share a row or a column. With far more workers than columns, nearly every block
// is empty. The other choice is between a thread and a warp for each factor vector.
#include "gpu/impute/kernels.cuh"

extern "C" {
#include "tests/bench/impute_data.h"
}

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <vector>

using namespace vfl;

namespace
{

constexpr size_t ROWS = 1000000, COLUMNS = 100, RUNS = 3;

__device__ void step_alone(float *u, float *v, int cell, float rate, float keep)
{
    float dot = 0;

#pragma unroll
    for (unsigned k = 0; k < WARP; k++)
        dot += u[k] * v[k];
    const float error = scaled_error(static_cast<float>(cell) * VFL_CELL_UNIT, dot, rate);
#pragma unroll
    for (unsigned k = 0; k < WARP; k++)
        step_entry(u[k], v[k], error, keep);
}

__device__ void copy_vector(float *to, const float *from)
{
#pragma unroll
    for (unsigned k = 0; k < WARP; k++)
        to[k] = from[k];
}

// step_blocks, with a thread in place of each warp.
__global__ void step_blocks_alone(float *row_factors, float *copies, const float *tile,
                                  Blocks blocks, float rate, float keep)
{
    const size_t block = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    float u[WARP], v[WARP][WARP];

    if (block >= blocks.count)
        return;
    for (unsigned j = 0; j < WARP; j++)
        copy_vector(v[j], tile + j * WARP);
    for (unsigned row = 0; row < VFL_BAND_ROWS; row++) {
        float *stored = row_factors + (size_t{blocks.band[block]} * VFL_BAND_ROWS + row) * WARP;
        copy_vector(u, stored);
        for (unsigned j = 0; j < WARP; j++) {
            const int cell = blocks.cells[block * VFL_BLOCK_CELLS + row * WARP + j];
            if (cell != VFL_NO_CELL)
                step_alone(u, v[j], cell, rate, keep);
        }
        copy_vector(stored, u);
    }
    for (unsigned j = 0; j < WARP; j++)
        copy_vector(copies + block * VFL_TILE_FACTORS + j * WARP, v[j]);
}

// One diagonal of the square grid. This matrix fills every block of the product's partition, so
// its cells are found there by position.
template <bool SPREAD>
__global__ void step_diagonal(float *__restrict__ row_factors, float *__restrict__ column_factors,
                              const int16_t *__restrict__ all_cells, size_t bands, size_t diagonal,
                              float rate, float keep)
{
    const size_t thread = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    const size_t band = SPREAD ? thread / WARP : thread, column = (band + diagonal) % bands;
    const unsigned lane = threadIdx.x % WARP;

    if (band >= bands || column >= COLUMNS)
        return;
    const int16_t *cells =
        all_cells + (column / WARP * bands + band) * VFL_BLOCK_CELLS + column % WARP;
    float *u = row_factors + band * VFL_BAND_ROWS * WARP, *stored = column_factors + column * WARP;
    if constexpr (SPREAD) {
        float v = stored[lane];
        for (unsigned row = 0; row < VFL_BAND_ROWS; row++) {
            const int cell = cells[row * WARP];
            float entry = u[row * WARP + lane];
            if (cell != VFL_NO_CELL)
                step_cell(entry, v, static_cast<float>(cell) * VFL_CELL_UNIT, rate, keep);
            u[row * WARP + lane] = entry;
        }
        stored[lane] = v;
    } else {
        float v[WARP];
        copy_vector(v, stored);
        for (unsigned row = 0; row < VFL_BAND_ROWS; row++)
            if (cells[row * WARP] != VFL_NO_CELL)
                step_alone(u + row * WARP, v, cells[row * WARP], rate, keep);
        copy_vector(stored, v);
    }
}

struct Bench {
    vfl_descent descent = {};
    DeviceArray<float> u, v, copies, weights;
    DeviceArray<uint32_t> band;
    DeviceArray<int16_t> cells;
};

void epoch(const Bench &on, bool banded, bool spread)
{
    const size_t bands = on.descent.bands;
    const float rate = on.descent.first_rate, keep = 1 - rate * on.descent.penalty;
    const unsigned threads = spread ? WARPS * WARP : WARP;
    const size_t grid = vfl_ceil_div(bands, spread ? WARPS : WARP);

    for (size_t diagonal = 0; !banded && diagonal < bands; diagonal++)
        (spread ? step_diagonal<true> : step_diagonal<false>)<<<grid, threads>>>(
            on.u.get(), on.v.get(), on.cells.get(), bands, diagonal, rate, keep);
    for (size_t t = 0; banded && t < on.descent.tiles; t++) {
        const Blocks some = {bands, on.band.get(), on.cells.get() + t * bands * VFL_BLOCK_CELLS};
        float *tile = on.v.get() + t * VFL_TILE_FACTORS;
        (spread ? step_blocks : step_blocks_alone)<<<grid, threads>>>(on.u.get(), on.copies.get(),
                                                                      tile, some, rate, keep);
        average<<<WARP, WARP * WARP>>>(tile, on.copies.get(), on.weights.get() + t * bands * WARP,
                                       bands);
    }
}

vfl_status measure(std::vector<float> &v, Bench &on, bool banded, bool spread, vfl_error *err)
{
    double ms[RUNS];

    v.resize(on.descent.tiles * VFL_TILE_FACTORS);
    for (double &time : ms) {
        vfl_descent_start(v.data(), on.descent.tiles, VFL_MAX_RANK);
        VFL_TRY(on.v.upload(v.data(), v.size(), err));
        VFL_CUDA(
            cudaMemset(on.u.get(), 0, on.descent.bands * VFL_BAND_ROWS * WARP * sizeof(float)));
        VFL_CUDA(cudaDeviceSynchronize());
        const double start = vfl_now();
        epoch(on, banded, spread);
        VFL_CUDA(cudaGetLastError());
        VFL_CUDA(cudaDeviceSynchronize());
        time = 1e3 * (vfl_now() - start);
    }
    std::sort(ms, ms + RUNS);
    printf("%-12s %-16s %9.2f %9.2f %9.2f\n", banded ? "bands" : "square grid",
           spread ? "a warp a vector" : "a thread", ms[0], ms[RUNS / 2], ms[RUNS - 1]);
    return on.v.download(v.data(), v.size(), err);
}

vfl_status run(Bench &on, vfl_error *err)
{
    std::vector<double> cells(ROWS * COLUMNS);
    const vfl_gaps x = {ROWS, COLUMNS, cells.data()};
    cudaDeviceProp card;

    VFL_CUDA(cudaGetDeviceProperties(&card, 0));
    impute_data(x, nullptr);
    VFL_TRY(vfl_descent_prepare(&on.descent, x, err));
    const size_t bands = on.descent.bands, blocks = bands * on.descent.tiles;
    VFL_TRY(on.u.reserve(bands * VFL_BAND_ROWS * WARP, err));
    VFL_TRY(on.copies.reserve(bands * VFL_TILE_FACTORS, err));
    VFL_TRY(on.weights.upload(on.descent.weights, blocks * WARP, err));
    VFL_TRY(on.band.upload(on.descent.band, bands, err));
    VFL_TRY(on.cells.upload(on.descent.cells, blocks * VFL_BLOCK_CELLS, err));

    printf("%s: ms an epoch on %zu x %zu (min, median, max)\n", card.name, ROWS, COLUMNS);
    for (const bool banded : {true, false}) {
        std::vector<float> by_warp, by_thread;
        VFL_TRY(measure(by_warp, on, banded, true, err));
        VFL_TRY(measure(by_thread, on, banded, false, err));
        for (size_t i = 0; i < by_warp.size(); i++)
            if (!(std::fabs(by_warp[i] - by_thread[i]) < 1e-2F))
                return vfl_fail(err, VFL_ENUMERIC, "factor %zu is %g by warps and %g by threads", i,
                                by_warp[i], by_thread[i]);
    }
    return VFL_OK;
}

} // namespace

int main()
{
    Bench on;
    vfl_error err;
    const vfl_status status = run(on, &err);

    vfl_descent_free(&on.descent);
    if (status != VFL_OK)
        fprintf(stderr, "impute_layouts: %s\n", err.message);
    return status != VFL_OK;
}
