// The blinding of core/curve/blind.h on the GPU, with a thread for each point.
#include "gpu/runtime.cuh"

#include <cstring>
#include <memory>
#include <new>

extern "C" {
#include "core/curve/blind.h"
}

#include "gpu/curve/thread.cuh"

namespace vfl
{
namespace
{

#ifndef BLOCKS_PER_SM
#define BLOCKS_PER_SM 3
#endif
constexpr unsigned THREADS = 128;

static_assert(sizeof(field) == sizeof(vfl_curve_point));

__global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    blind_ids_kernel(field *out, const vfl_scalar *scalar, vfl_ids ids, vfl_rows rows)
{
    const size_t i = size_t(blockIdx.x) * THREADS + threadIdx.x;

    if (i < rows.count)
        out[i] = blind_id(scalar, ids.text + ids.start[rows.index[i]]);
}

__global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    blind_points_kernel(field *points, bool *valid, size_t count, const vfl_scalar *scalar)
{
    const size_t i = size_t(blockIdx.x) * THREADS + threadIdx.x;

    if (i < count && !blind_point(scalar, points + i))
        *valid = false;
}

struct Blinder {
    DeviceArray<vfl_scalar> scalar;
    DeviceArray<char> text;
    DeviceArray<size_t> start;
    DeviceArray<uint32_t> rows;
    DeviceArray<field> points;
    DeviceArray<bool> valid;
};

// The bytes of text that the ids span.
size_t text_bytes(vfl_ids ids)
{
    size_t last = 0;

    for (size_t i = 0; i < ids.count; i++)
        last = vfl_max(last, ids.start[i]);
    return last + strlen(ids.text + last) + 1;
}

vfl_status open(void **out, const vfl_scalar *scalar, vfl_ids ids, vfl_error *err)
{
    std::unique_ptr<Blinder> self(new (std::nothrow) Blinder);

    if (self == nullptr)
        return vfl_no_memory(err);
    VFL_TRY(self->scalar.upload(scalar, 1, err));
    if (ids.count > 0) {
        VFL_TRY(self->text.upload(ids.text, text_bytes(ids), err));
        VFL_TRY(self->start.upload(ids.start, ids.count, err));
    }
    *out = self.release();
    return VFL_OK;
}

void close(void *blinder)
{
    delete static_cast<Blinder *>(blinder);
}

vfl_status blind_ids(void *blinder, vfl_curve_point *out, vfl_rows rows, vfl_error *err)
{
    Blinder *self = static_cast<Blinder *>(blinder);

    if (rows.count == 0)
        return VFL_OK;
    VFL_TRY(self->rows.upload(rows.index, rows.count, err));
    VFL_TRY(self->points.reserve(rows.count, err));
    blind_ids_kernel<<<vfl_ceil_div(rows.count, THREADS), THREADS>>>(
        self->points.get(), self->scalar.get(), {0, self->text.get(), self->start.get()},
        {rows.count, self->rows.get()});
    VFL_CUDA(cudaGetLastError());
    return self->points.download(reinterpret_cast<field *>(out), rows.count, err);
}

vfl_status blind_points(void *blinder, vfl_curve_point *points, bool *valid, size_t count,
                        vfl_error *err)
{
    Blinder *self = static_cast<Blinder *>(blinder);

    *valid = true;
    if (count == 0)
        return VFL_OK;
    VFL_TRY(self->valid.upload(valid, 1, err));
    VFL_TRY(self->points.upload(reinterpret_cast<field *>(points), count, err));
    blind_points_kernel<<<vfl_ceil_div(count, THREADS), THREADS>>>(
        self->points.get(), self->valid.get(), count, self->scalar.get());
    VFL_CUDA(cudaGetLastError());
    VFL_TRY(self->points.download(reinterpret_cast<field *>(points), count, err));
    return self->valid.download(valid, 1, err);
}

} // namespace
} // namespace vfl

extern "C" VFL_EXPORT const vfl_curve_ops vfl_gpu_curve = {vfl::open, vfl::close, vfl::blind_ids,
                                                           vfl::blind_points};
