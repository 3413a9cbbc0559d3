// The table link's rows on the GPU (core/transfer/table_device.h), a thread for each.
#include "gpu/transfer/extension.cuh"

#include <cmath>
#include <cstring>
#include <memory>

extern "C" {
#include "core/transfer/table_device.h"
#include "core/transfer/table_row.h"
}

namespace vfl
{
namespace
{

constexpr unsigned THREADS = VFL_BLOCK; // so a block of threads has one group of rows

__device__ size_t own_row()
{
    return size_t(blockIdx.x) * THREADS + threadIdx.x;
}

// Each step's block of choices has a bit from every row of the group.
__global__ void choose_kernel(uint32_t *choices, const __grid_constant__ vfl_table_link_rows table,
                              unsigned steps, size_t rows)
{
    vfl_u128 bits = own_row() < rows ? vfl_table_link_choose(&table, own_row()) : 0;

    for (unsigned step = 0; step < steps; step++, bits >>= 1) {
        const uint32_t word = __ballot_sync(~0u, unsigned(bits) & 1);

        if (threadIdx.x % warpSize == 0)
            choices[(size_t(blockIdx.x) * steps + step) * 4 + threadIdx.x / warpSize] = word;
    }
}

struct Strides {
    size_t message, pads, entries; // from one row's to the next
};

__global__ void hold_kernel(uint8_t *answer, uint64_t *entries,
                            const __grid_constant__ vfl_table_link_rows table, const uint4 *pads0,
                            const uint4 *pads1, Strides strides, size_t rows)
{
    const size_t row = own_row();

    if (row < rows)
        vfl_table_link_hold(&table, row, entries + row * strides.entries,
                            answer + row * strides.message,
                            reinterpret_cast<const uint8_t *>(pads0 + row * strides.pads),
                            reinterpret_cast<const uint8_t *>(pads1 + row * strides.pads));
}

__global__ void take_kernel(const __grid_constant__ vfl_table_link_rows table,
                            const uint8_t *answer, const uint4 *pads, Strides strides, size_t rows)
{
    const size_t row = own_row();

    if (row < rows)
        vfl_table_link_take(&table, row, vfl_table_link_choose(&table, row),
                            answer + row * strides.message,
                            reinterpret_cast<const uint8_t *>(pads + row * strides.pads));
}

// The arrays grow to the largest chunk seen, and are then reused.
class State
{
  public:
    Extension extension;

    vfl_status ask(const vfl_steps &steps, vfl_u128 *request, vfl_steps_rows rows, vfl_error *err)
    {
        const size_t blocks = vfl_steps_blocks(&steps, rows.count);

        VFL_TRY(bring(*steps.table, rows, err));
        VFL_TRY(choices_.reserve(blocks, err));
        VFL_TRY(request_.reserve(blocks * VFL_TREES, err));
        choose_kernel<<<groups(rows), THREADS>>>(&choices_.get()->x, table_, unsigned(steps.count),
                                                 rows.count);
        VFL_TRY(extension.extend(keys_[asked_++ % VFL_STEPS_AHEAD], request_.get(), choices_.get(),
                                 rows.first_block, blocks, err));
        return request_.download(reinterpret_cast<uint4 *>(request), blocks * VFL_TREES, err);
    }

    vfl_status answer(const vfl_steps &steps, uint8_t *answer, const vfl_u128 *request,
                      vfl_steps_rows rows, vfl_error *err)
    {
        const size_t blocks = vfl_steps_blocks(&steps, rows.count);
        const Strides strides = strides_of(steps);

        VFL_TRY(bring(*steps.table, rows, err));
        VFL_TRY(request_.upload(reinterpret_cast<const uint4 *>(request), blocks * VFL_TREES, err));
        VFL_TRY(extension.extend(keys_[0], request_.get(), nullptr, rows.first_block, blocks, err));
        VFL_TRY(make_pads(steps, rows, keys_[0], 2, err));
        VFL_TRY(entries_.reserve(rows.count * strides.entries, err));
        VFL_TRY(answer_.reserve(rows.count * strides.message, err));
        hold_kernel<<<groups(rows), THREADS>>>(answer_.get(), entries_.get(), table_,
                                               pads_[0].get(), pads_[1].get(), strides, rows.count);
        VFL_CUDA(cudaGetLastError());
        VFL_TRY(answer_.download(answer, rows.count * strides.message, err));
        return fetch(*steps.table, rows, err);
    }

    vfl_status end(const vfl_steps &steps, const uint8_t *answer, vfl_steps_rows rows,
                   vfl_error *err)
    {
        const Strides strides = strides_of(steps);

        VFL_TRY(bring(*steps.table, rows, err));
        VFL_TRY(answer_.reserve(rows.count * strides.message + sizeof(uint4), err));
        VFL_TRY(answer_.upload(answer, rows.count * strides.message, err));
        VFL_TRY(make_pads(steps, rows, keys_[ended_++ % VFL_STEPS_AHEAD], 1, err));
        take_kernel<<<groups(rows), THREADS>>>(table_, answer_.get(), pads_[0].get(), strides,
                                               rows.count);
        VFL_CUDA(cudaGetLastError());
        return fetch(*steps.table, rows, err);
    }

  private:
    static unsigned groups(vfl_steps_rows rows)
    {
        return unsigned(vfl_ceil_div(rows.count, THREADS));
    }

    static Strides strides_of(const vfl_steps &steps)
    {
        const vfl_table_link_rows &table = *steps.table;

        return {steps.packed_bytes, PadLayout(steps).stride,
                size_t(table.cells) * table.functions * table.plan.terms};
    }

    // Move a part of an array to the device, and point at it there. A null one stays so.
    template <class T>
    static vfl_status move(const T *&items, DeviceArray<T> &room, size_t first, size_t count,
                           vfl_error *err)
    {
        if (items == nullptr)
            return VFL_OK;
        VFL_TRY(room.upload(items + first, count, err));
        items = room.get();
        return VFL_OK;
    }

    // Make table_ that of these rows, numbered from 0.
    vfl_status bring(const vfl_table_link_rows &table, vfl_steps_rows rows, vfl_error *err)
    {
        table_ = table;
        VFL_TRY(move(table_.scores, scores_, rows.first_row, rows.count, err));
        VFL_TRY(move(table_.own, own_, rows.first_row, rows.count, err));
        VFL_TRY(move(table_.factors, factors_, rows.first_row, rows.count, err));
        VFL_TRY(move(table_.coins, coins_, rows.first_row, rows.count, err));
        VFL_TRY(move(table_.grid, grid_, 0,
                     size_t(VFL_TABLE_POINTS) * table.functions * table.plan.terms, err));
        for (unsigned f = 0; f < table.functions; f++) {
            VFL_TRY(out_[f].reserve(rows.count, err));
            table_.out[f] = out_[f].get();
        }
        return VFL_OK;
    }

    vfl_status make_pads(const vfl_steps &steps, vfl_steps_rows rows, const Keys &keys,
                         unsigned kinds, vfl_error *err)
    {
        const PadLayout layout(steps);

        for (unsigned kind = 0; kind < kinds; kind++)
            VFL_TRY(pads_[kind].reserve(size_t(groups(rows)) * VFL_BLOCK * layout.stride, err));
        return extension.make_pads(pads_[0].get(), pads_[1].get(), layout, keys, err);
    }

    vfl_status fetch(const vfl_table_link_rows &table, vfl_steps_rows rows, vfl_error *err) const
    {
        for (unsigned f = 0; f < table.functions; f++)
            VFL_TRY(out_[f].download(table.out[f] + rows.first_row, rows.count, err));
        return VFL_OK;
    }

    vfl_table_link_rows table_{};
    Keys keys_[VFL_STEPS_AHEAD]; // the chooser uses them in turn
    size_t asked_ = 0, ended_ = 0;
    DeviceArray<vfl_i128> scores_, out_[VFL_TABLE_FUNCTIONS];
    DeviceArray<double> own_, factors_, grid_;
    DeviceArray<uint8_t> coins_, answer_;
    DeviceArray<uint4> choices_, request_, pads_[2];
    DeviceArray<uint64_t> entries_;
};

vfl_status open_state(void **out, const vfl_extension_secrets *secrets, vfl_error *err)
{
    std::unique_ptr<State> state(new (std::nothrow) State);

    if (state == nullptr)
        return vfl_no_memory(err);
    VFL_TRY(state->extension.open(*secrets, err));
    *out = state.release();
    return VFL_OK;
}

void close_state(void *state)
{
    delete static_cast<State *>(state);
}

template <auto METHOD, class... Arguments>
vfl_status call(void *state, const vfl_steps *steps, Arguments... arguments)
{
    return (static_cast<State *>(state)->*METHOD)(*steps, arguments...);
}

} // namespace
} // namespace vfl

extern "C" VFL_EXPORT const vfl_table_link_device_ops vfl_gpu_table_link = {
    vfl::open_state, vfl::close_state, vfl::call<&vfl::State::ask>, vfl::call<&vfl::State::answer>,
    vfl::call<&vfl::State::end>};
