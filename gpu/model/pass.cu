// A pass of core/model/pass.h on the GPU. For each tile, one kernel writes the rows' terms as the
// columns of a second tall matrix, and one cuBLAS product with X' makes every sum: X's column of
// ones adds up the weight and the loss. No sum depends on the order in which threads finish.
#include "gpu/dense/tiles.cuh"

#include <cmath>
#include <new>

extern "C" {
#include "core/family/row.h"
#include "core/model/pass.h"
}

namespace vfl
{
namespace
{

// The columns of terms. From SCALED on they are X's, times the curvature.
enum Term {
    WEIGHT,
    LOSS,
    RESIDUAL,
    CURVATURE,
    SCALED = CURVATURE
};

constexpr size_t ROW_VECTORS = 3; // the label, the weight and the offset

struct Fit {
    vfl_distribution family;
    size_t columns;
    Tiling tiling;
    Tiles x, y, weight, offset, pass_offset;
    DeviceArray<double> w, terms, sums;
};

struct Rows {
    size_t count, columns;
    const double *x, *y, *weight, *offset;
};

__global__ void write_terms(double *terms, Rows rows, const double *w, vfl_distribution family,
                            bool expected, size_t scaled_columns)
{
    const size_t i = thread_number();

    if (i >= rows.count)
        return;
    const double weight = rows.weight != nullptr ? rows.weight[i] : 1;
    double z = rows.offset != nullptr ? rows.offset[i] : 0;
    for (size_t j = 0; j < rows.columns; j++)
        z += rows.x[j * rows.count + i] * w[j];
    const vfl_row_terms row =
        vfl_family_row(family.kind, family.parameter, expected, z, rows.y[i], weight);
    terms[WEIGHT * rows.count + i] = weight;
    terms[LOSS * rows.count + i] = row.loss;
    terms[RESIDUAL * rows.count + i] = row.residual;
    for (size_t j = 0; j < scaled_columns; j++)
        terms[(SCALED + j) * rows.count + i] = rows.x[j * rows.count + i] * row.curvature;
}

vfl_status open_matrix(void **state, const vfl_matrix &x, size_t memory, vfl_error *err)
{
    const size_t n = x.dense_columns;
    Fit *fit = new (std::nothrow) Fit;

    *state = fit;
    if (fit == nullptr)
        return vfl_no_memory(err);
    fit->columns = n;
    VFL_TRY(fit->tiling.plan(x.rows, n + ROW_VECTORS, memory > 0 ? memory : SIZE_MAX, err));
    VFL_TRY(fit->x.open(fit->tiling, x.dense, n, err));
    VFL_TRY(fit->terms.reserve((SCALED + n) * fit->tiling.tile_rows, err));
    return fit->sums.reserve((SCALED + n) * n, err);
}

vfl_status open(void **state, const vfl_glm_problem *problem, vfl_error *err)
{
    if (*state == nullptr)
        VFL_TRY(open_matrix(state, *problem->x, problem->memory, err));
    Fit &fit = *static_cast<Fit *>(*state);
    fit.family = {problem->family, problem->parameter};
    VFL_TRY(fit.y.open(fit.tiling, problem->y, 1, err));
    VFL_TRY(fit.weight.open(fit.tiling, problem->weight, 1, err));
    return fit.offset.open(fit.tiling, problem->offset, 1, err);
}

void close(void *state)
{
    delete static_cast<Fit *>(state);
}

vfl_status read(double *to, const double *from, size_t count, vfl_error *err)
{
    VFL_CUDA(cudaMemcpy(to, from, count * sizeof(double), cudaMemcpyDeviceToHost));
    return VFL_OK;
}

vfl_status add_tile(Fit &fit, const vfl_pass &pass, size_t t, vfl_error *err)
{
    const size_t count = fit.tiling.count(t);
    const size_t scaled = pass.hessian != nullptr ? fit.columns : 1;
    double *terms = fit.terms.get();
    Rows rows{count, fit.columns, nullptr, nullptr, nullptr, nullptr};

    VFL_TRY(fit.x.fetch(&rows.x, t, err));
    VFL_TRY(fit.y.fetch(&rows.y, t, err));
    VFL_TRY(fit.weight.fetch(&rows.weight, t, err));
    VFL_TRY((pass.offset != nullptr ? fit.pass_offset : fit.offset).fetch(&rows.offset, t, err));
    write_terms<<<blocks_for(count), ROW_THREADS>>>(terms, rows, fit.w.get(), fit.family,
                                                    pass.expected, scaled);
    VFL_CUDA(cudaGetLastError());
    VFL_TRY(multiply(fit.sums.get(), t > 0, CUBLAS_OP_T, rows.x, count, terms, fit.columns,
                     SCALED + scaled, count, err));
    if (pass.residual == nullptr)
        return VFL_OK;
    VFL_TRY(read(pass.residual + fit.tiling.first(t), terms + RESIDUAL * count, count, err));
    return read(pass.curvature + fit.tiling.first(t), terms + CURVATURE * count, count, err);
}

vfl_status run(void *state, vfl_pass *pass, vfl_error *err)
{
    Fit &fit = *static_cast<Fit *>(state);
    const size_t n = fit.columns;
    const double *sums = fit.sums.get();

    pass->streamed = fit.tiling.resident_tiles < fit.tiling.tiles();
    VFL_TRY(fit.w.upload(pass->w, n, err));
    VFL_TRY(fit.pass_offset.stream(fit.tiling, pass->offset, err));
    for (size_t t = 0; t < fit.tiling.tiles(); t++)
        VFL_TRY(add_tile(fit, *pass, t, err));
    VFL_TRY(read(&pass->weight, sums + WEIGHT * n, 1, err));
    VFL_TRY(read(&pass->loss, sums + LOSS * n, 1, err));
    VFL_TRY(read(pass->gradient, sums + RESIDUAL * n, n, err));
    if (pass->hessian != nullptr)
        VFL_CUDA(cudaMemcpy2D(pass->hessian, pass->stride * sizeof(double), sums + SCALED * n,
                              n * sizeof(double), n * sizeof(double), n, cudaMemcpyDeviceToHost));
    return VFL_OK;
}

} // namespace
} // namespace vfl

extern "C" VFL_EXPORT const vfl_pass_ops vfl_gpu_pass = {vfl::open, vfl::close, vfl::run};
