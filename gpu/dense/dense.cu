// The products of core/dense/ops.h, by cuBLAS. Nothing is sent, and cuBLAS is not started, until
// the first product. Buffers are kept from call to call.
#include "gpu/dense/tiles.cuh"

#include <new>

extern "C" {
#include "core/dense/ops.h"
}

namespace vfl
{
namespace
{

struct Dense {
    size_t columns;
    Tiling tiling;
    Tiles x, weights;
    DeviceArray<double> w, z, scaled, gram;
};

__global__ void scale_rows(double *out, const double *tile, const double *weights, size_t count,
                           size_t columns)
{
    const size_t i = thread_number();

    for (size_t j = 0; i < count && j < columns; j++)
        out[j * count + i] = tile[j * count + i] * weights[i];
}

vfl_status open(void **state, const vfl_matrix *x, size_t memory, vfl_error *err)
{
    Dense *dense = new (std::nothrow) Dense;

    *state = dense;
    if (dense == nullptr)
        return vfl_no_memory(err);
    dense->columns = x->dense_columns;
    VFL_TRY(dense->tiling.plan(x->rows, x->dense_columns, memory, err));
    return dense->x.open(dense->tiling, x->dense, x->dense_columns, err);
}

void close(void *state)
{
    delete static_cast<Dense *>(state);
}

vfl_status scores(void *state, double *z, const double *w, size_t stride, size_t lanes,
                  size_t first, size_t count, vfl_error *err)
{
    Dense &dense = *static_cast<Dense *>(state);
    const Tiling &tiling = dense.tiling;
    const size_t w_bytes = dense.columns * sizeof(double);

    VFL_TRY(dense.w.reserve(lanes * dense.columns, err));
    VFL_TRY(dense.z.reserve(lanes * vfl_min(count, tiling.tile_rows), err));
    VFL_CUDA(cudaMemcpy2D(dense.w.get(), w_bytes, w, stride * sizeof(double), w_bytes, lanes,
                          cudaMemcpyHostToDevice));
    for (size_t done = 0; done < count;) {
        const size_t t = (first + done) / tiling.tile_rows;
        const size_t skipped = first + done - tiling.first(t);
        const size_t rows = vfl_min(count - done, tiling.count(t) - skipped);
        const double *tile = nullptr;

        VFL_TRY(dense.x.fetch(&tile, t, err));
        VFL_TRY(multiply(dense.z.get(), 0, CUBLAS_OP_N, tile + skipped, tiling.count(t),
                         dense.w.get(), rows, lanes, dense.columns, err));
        for (size_t lane = 0; lane < lanes; lane++)
            VFL_CUDA(cudaMemcpy(z + lane * count + done, dense.z.get() + lane * rows,
                                rows * sizeof(double), cudaMemcpyDeviceToHost));
        done += rows;
    }
    return VFL_OK;
}

vfl_status gram(void *state, double *out, size_t stride, const double *weights, vfl_error *err)
{
    Dense &dense = *static_cast<Dense *>(state);
    const size_t n = dense.columns;

    VFL_TRY(dense.gram.reserve(n * n, err));
    VFL_TRY(dense.weights.stream(dense.tiling, weights, err));
    if (weights != nullptr)
        VFL_TRY(dense.scaled.reserve(n * dense.tiling.tile_rows, err));
    for (size_t t = 0; t < dense.tiling.tiles(); t++) {
        const size_t count = dense.tiling.count(t);
        const double *tile = nullptr;
        const double *tile_weights = nullptr;

        VFL_TRY(dense.x.fetch(&tile, t, err));
        VFL_TRY(dense.weights.fetch(&tile_weights, t, err));
        if (weights != nullptr) {
            scale_rows<<<blocks_for(count), ROW_THREADS>>>(dense.scaled.get(), tile, tile_weights,
                                                           count, n);
            VFL_CUDA(cudaGetLastError());
        }
        VFL_TRY(multiply(dense.gram.get(), t > 0, CUBLAS_OP_T, tile, count,
                         weights != nullptr ? dense.scaled.get() : tile, n, n, count, err));
    }
    VFL_CUDA(cudaMemcpy2D(out, stride * sizeof(double), dense.gram.get(), n * sizeof(double),
                          n * sizeof(double), n, cudaMemcpyDeviceToHost));
    return VFL_OK;
}

} // namespace
} // namespace vfl

extern "C" VFL_EXPORT const vfl_dense_ops vfl_gpu_dense = {vfl::open, vfl::close, vfl::scores,
                                                           vfl::gram};
