// The timings of core/cost/probe.h, by cuBLAS.
#include "gpu/dense/tiles.cuh"

#include <cmath>

extern "C" {
#include "core/cost/probe.h"
}

namespace vfl
{
namespace
{

vfl_status run(cublasHandle_t handle, vfl_cost_kind kind, int n, const double *a, double *b,
               vfl_error *err)
{
    const cublasFillMode_t lower = CUBLAS_FILL_MODE_LOWER;
    double sum = 0;

    if (kind == VFL_COST_DOT)
        return blas_status(cublasDdot(handle, n, a, 1, b, 1, &sum), err);
    for (const cublasOperation_t op : {CUBLAS_OP_N, CUBLAS_OP_T})
        VFL_TRY(blas_status(cublasDtrsv(handle, lower, op, CUBLAS_DIAG_UNIT, n, a, n, b, 1), err));
    VFL_CUDA(cudaDeviceSynchronize());
    return VFL_OK;
}

vfl_status time_one(double *seconds, vfl_cost_kind kind, size_t n, vfl_error *err)
{
    const size_t cells = kind == VFL_COST_DOT ? n : n * n;
    DeviceArray<double> operands;
    cublasHandle_t handle = nullptr;

    VFL_TRY(blas_handle(&handle, err));
    VFL_TRY(operands.reserve(cells + n, err));
    VFL_CUDA(cudaMemset(operands.get(), 0, (cells + n) * sizeof(double)));
    *seconds = INFINITY;
    for (int repeat = 0; repeat < VFL_PROBE_REPEATS; repeat++) {
        const double start = vfl_now();
        VFL_TRY(run(handle, kind, int(n), operands.get(), operands.get() + cells, err));
        *seconds = fmin(*seconds, vfl_now() - start);
    }
    return VFL_OK;
}

} // namespace
} // namespace vfl

extern "C" VFL_EXPORT const vfl_probe_ops vfl_gpu_probe = {vfl::time_one};
