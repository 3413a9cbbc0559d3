// The link's mean series on the GPU. A thread takes a row. Rows of remainders lie far apart in
// memory, so a warp passes them through a shared tile, a few terms at a time, and reads or writes
// each row's piece with all of its lanes.
#include "gpu/runtime.cuh"

#include <new>

extern "C" {
#include "core/link/arithmetic.h"
#include "core/link/backend.h"
}

namespace vfl
{
namespace
{

constexpr vfl_series_kind KIND = VFL_SERIES_MEAN;
constexpr unsigned WARP = 32;
constexpr unsigned TERM_BYTES = 2 * VFL_MEAN_REMAINDER_BYTES;
constexpr unsigned TILE_TERMS = 8;

// A row of remainders is aligned to two bytes and no more.
using Unit = uint16_t;
constexpr unsigned TERM_UNITS = TERM_BYTES / sizeof(Unit);

// The padding makes a row an odd number of words, which gives each lane its own bank.
struct Tile {
    Unit rows[WARP][TILE_TERMS * TERM_UNITS + 2];

    __device__ uint8_t *own_term(unsigned term)
    {
        return reinterpret_cast<uint8_t *>(&rows[threadIdx.x][term * TERM_UNITS]);
    }
};

// Call move(unit of the tile, index among all remainders) for `terms` terms of the block's rows.
template <class Move>
__device__ void for_each_unit(Tile &tile, const vfl_link_batch &batch, unsigned first_term,
                              unsigned terms, Move move)
{
    const unsigned first_row = blockIdx.x * WARP, rows = min(WARP, batch.rows - first_row);
    constexpr unsigned WIDTH = TILE_TERMS * TERM_UNITS;

    __syncwarp();
#pragma unroll 22
    for (unsigned i = threadIdx.x; i < WARP * WIDTH; i += WARP) {
        const unsigned row = i / WIDTH, unit = i % WIDTH;

        if (row < rows && unit < terms * TERM_UNITS)
            move(tile.rows[row][unit],
                 ((first_row + row) * batch.terms + first_term) * TERM_UNITS + unit);
    }
    __syncwarp();
}

struct BlockParts {
    vfl_term_parts terms[VFL_BLOCK_TERMS];
};

// The parts of the block that begins at `term` of this row, summed over the batch's keys.
__device__ BlockParts draw_parts(const vfl_link_batch &batch, unsigned row, unsigned term)
{
    const uint64_t counter =
        (batch.first_row + row) * vfl_row_blocks(batch.terms) + term / VFL_BLOCK_TERMS;
    BlockParts sum = {};

    for (unsigned i = 0; i < batch.key_count; i++) {
        uint32_t block[VFL_CHACHA_WORDS];
        int64_t words[VFL_BLOCK_TERMS][VFL_TERM_WORDS];

        vfl_chacha_block(block, &batch.keys[i], 0, counter);
        memcpy(words, block, sizeof words);
        for (unsigned j = 0; j < VFL_BLOCK_TERMS; j++)
            vfl_parts_add(&sum.terms[j], words[j], batch.part_bits);
    }
    return sum;
}

// Lanes beyond the last row repeat it, since the tile needs the whole warp.
__device__ unsigned own_row(const vfl_link_batch &batch)
{
    return min(blockIdx.x * WARP + threadIdx.x, batch.rows - 1);
}

__global__ void __launch_bounds__(WARP)
    split_rows(Unit *remainders, const __grid_constant__ vfl_link_batch batch,
               const uint32_t *angles)
{
    __shared__ Tile tile;
    const unsigned row = own_row(batch);
    vfl_harmonics score = vfl_harmonics_of(angles[row]);

    for (unsigned first = 0; first < batch.terms; first += TILE_TERMS) {
        const unsigned terms = min(TILE_TERMS, batch.terms - first);

        for (unsigned term = 0; term < terms; term += VFL_BLOCK_TERMS) {
            const BlockParts hosts = draw_parts(batch, row, first + term);

            for (unsigned j = 0; j < VFL_BLOCK_TERMS; j++)
                vfl_term_split(tile.own_term(term + j), KIND, &score, &hosts.terms[j]);
        }
        for_each_unit(tile, batch, first, terms,
                      [=](Unit &unit, unsigned at) { remainders[at] = unit; });
    }
}

__device__ void add_remainders(vfl_row_sums *sums, const vfl_link_batch &batch,
                               const int64_t *coefficients, const Unit *remainders)
{
    __shared__ Tile tile;

    for (unsigned first = 0; first < batch.terms; first += TILE_TERMS) {
        const unsigned terms = min(TILE_TERMS, batch.terms - first);

        for_each_unit(tile, batch, first, terms,
                      [=](Unit &unit, unsigned at) { unit = __ldg(&remainders[at]); });
        for (unsigned term = 0; term < terms; term++) {
            const vfl_term_parts parts = vfl_term_read(tile.own_term(term), KIND);

            vfl_row_add(sums, KIND, &coefficients[2 * (first + term)], &parts);
        }
    }
}

__device__ void add_own_parts(vfl_row_sums *sums, const vfl_link_batch &batch,
                              const int64_t *coefficients)
{
    for (unsigned term = 0; term < batch.terms; term += VFL_BLOCK_TERMS) {
        const BlockParts own = draw_parts(batch, own_row(batch), term);

        for (unsigned j = 0; j < VFL_BLOCK_TERMS; j++)
            if (term + j < batch.terms)
                vfl_row_add(sums, KIND, &coefficients[2 * (term + j)], &own.terms[j]);
    }
}

__global__ void __launch_bounds__(WARP)
    combine_rows(vfl_i128 *values, vfl_i128 *losses, const __grid_constant__ vfl_link_batch batch,
                 const int64_t *coefficients, const uint32_t *masks, const Unit *remainders)
{
    const unsigned row = blockIdx.x * WARP + threadIdx.x;
    vfl_row_sums sums = vfl_row_start(masks[own_row(batch)]);

    if (remainders != nullptr)
        add_remainders(&sums, batch, coefficients, remainders);
    else
        add_own_parts(&sums, batch, coefficients);
    if (row < batch.rows) {
        values[row] = vfl_row_value(&sums, KIND);
        losses[row] = vfl_row_loss(&sums, batch.loss_constant);
    }
}

// The arrays grow to the largest batch seen, and are then reused.
struct State {
    DeviceArray<uint32_t> angles;
    DeviceArray<int64_t> coefficients;
    DeviceArray<Unit> remainders;
    DeviceArray<vfl_i128> values, losses;
};

size_t remainder_units(const vfl_link_batch *batch)
{
    return size_t(batch->rows) * batch->terms * TERM_UNITS;
}

vfl_status open_state(void **state, vfl_error *err)
{
    *state = new (std::nothrow) State;
    return *state != nullptr ? VFL_OK : vfl_no_memory(err);
}

void close_state(void *state)
{
    delete static_cast<State *>(state);
}

vfl_status split(void *opaque, uint8_t *remainders, const vfl_series *, const vfl_link_batch *batch,
                 const uint32_t *summed_angles, vfl_error *err)
{
    State &state = *static_cast<State *>(opaque);

    VFL_TRY(state.angles.upload(summed_angles, batch->rows, err));
    VFL_TRY(state.remainders.reserve(remainder_units(batch), err));
    split_rows<<<vfl_ceil_div(batch->rows, WARP), WARP>>>(state.remainders.get(), *batch,
                                                          state.angles.get());
    VFL_CUDA(cudaGetLastError());
    return state.remainders.download(reinterpret_cast<Unit *>(remainders), remainder_units(batch),
                                     err);
}

vfl_status combine(void *opaque, vfl_i128 *values, vfl_i128 *losses, const vfl_series *series,
                   const vfl_link_batch *batch, const uint32_t *summed_masks,
                   const uint8_t *remainders, vfl_error *err)
{
    State &state = *static_cast<State *>(opaque);

    VFL_TRY(state.coefficients.upload(&series->coefficients[0][0], 2 * size_t(batch->terms), err));
    VFL_TRY(state.angles.upload(summed_masks, batch->rows, err));
    if (remainders != nullptr)
        VFL_TRY(state.remainders.upload(reinterpret_cast<const Unit *>(remainders),
                                        remainder_units(batch), err));
    VFL_TRY(state.values.reserve(batch->rows, err));
    VFL_TRY(state.losses.reserve(batch->rows, err));
    combine_rows<<<vfl_ceil_div(batch->rows, WARP), WARP>>>(
        state.values.get(), state.losses.get(), *batch, state.coefficients.get(),
        state.angles.get(), remainders != nullptr ? state.remainders.get() : nullptr);
    VFL_CUDA(cudaGetLastError());
    VFL_TRY(state.values.download(values, batch->rows, err));
    return losses != nullptr ? state.losses.download(losses, batch->rows, err) : VFL_OK;
}

} // namespace
} // namespace vfl

extern "C" VFL_EXPORT const vfl_link_ops vfl_gpu_link = {vfl::open_state, vfl::close_state,
                                                         vfl::split, vfl::combine};
