// The products and block inverses of core/dense/conjugate.h, on the GPU. The matrix stays on the
// device, by rows and by columns, and only vectors of the columns' length travel in an iteration.
#include "gpu/dense/tiles.cuh"

#include <new>

extern "C" {
#include "core/dense/cholesky.h"
#include "core/dense/conjugate.h"
}

namespace vfl
{
namespace
{

constexpr unsigned WARP = 32;
constexpr unsigned BLOCK = VFL_CONJUGATE_BLOCK;
constexpr size_t RUN_ENTRIES = 2048;

// A warp's share of a column. A common level may have most of the rows, so columns are cut up.
struct Run {
    size_t column, begin, end;
};

struct Matrix {
    size_t rows, dense_columns, sparse_columns, run_count;
    const double *dense, *centre;
    const size_t *row_start;
    const uint32_t *column, *row;
    const double *by_row, *by_column;
    const Run *runs; // those of one more dense column, of ones, come with the number `columns`

    __host__ __device__ size_t columns() const
    {
        return dense_columns + sparse_columns;
    }
};

struct Blocks {
    const vfl_matrix *host;
    Matrix x;
    unsigned block;
    DeviceArray<double> dense, centre, by_row, by_column;
    DeviceArray<size_t> row_start;
    DeviceArray<uint32_t> column, row;
    DeviceArray<Run> runs;
    DeviceArray<double> weights, scores, in, sums, out, inverses;
};

__device__ double warp_sum(double value)
{
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2)
        value += __shfl_down_sync(~0u, value, distance);
    return value;
}

// scores = weights (X p), where `shift` is the centres' part of X p.
__global__ void weigh_scores(double *scores, Matrix x, const double *p, double shift,
                             const double *weights)
{
    const size_t i = thread_number();
    double z = shift;

    if (i >= x.rows)
        return;
    for (size_t j = 0; j < x.dense_columns; j++)
        z += x.dense[j * x.rows + i] * p[j];
    for (size_t at = x.row_start[i]; at < x.row_start[i + 1]; at++)
        z += x.by_row[at] * p[x.dense_columns + x.column[at]];
    scores[i] = z * weights[i];
}

// Add each column's stored values times r to its sum, and the sum of r to one more after them.
__global__ void sum_columns(double *sums, Matrix x, const double *r)
{
    const size_t number = thread_number() / WARP;
    double sum = 0;

    if (number >= x.run_count)
        return;
    const Run run = x.runs[number];
    for (size_t at = run.begin + threadIdx.x % WARP; at < run.end; at += WARP) {
        if (run.column < x.dense_columns)
            sum += x.dense[run.column * x.rows + at] * r[at];
        else
            sum += run.column < x.columns() ? x.by_column[at] * r[x.row[at]] : r[at];
    }
    sum = warp_sum(sum);
    if (threadIdx.x % WARP == 0)
        atomicAdd(&sums[run.column], sum);
}

__global__ void centre_sums(double *out, Matrix x, const double *sums)
{
    const size_t j = thread_number();

    if (j < x.columns())
        out[j] =
            sums[j] - (j < x.dense_columns ? 0 : x.centre[j - x.dense_columns]) * sums[x.columns()];
}

// Add the stored values' products to the blocks' lower triangles. Column k's are at k * block.
__global__ void sum_blocks(double *blocks, Matrix x, const double *weights, unsigned block)
{
    const size_t number = thread_number() / WARP;
    double diagonal = 0;

    if (number >= x.run_count)
        return;
    const Run run = x.runs[number];
    if (run.column < x.dense_columns || run.column == x.columns())
        return;
    const size_t k = run.column - x.dense_columns;
    const size_t first = k - k % block;
    for (size_t at = run.begin + threadIdx.x % WARP; at < run.end; at += WARP) {
        const size_t i = x.row[at];
        const double scaled = x.by_column[at] * weights[i];
        diagonal += scaled * x.by_column[at];
        for (size_t e = x.row_start[i]; first < k && x.column[e] < k; e++)
            if (x.column[e] >= first)
                atomicAdd(&blocks[k * block + x.column[e] - first], scaled * x.by_row[e]);
    }
    diagonal = warp_sum(diagonal);
    if (threadIdx.x % WARP == 0)
        atomicAdd(&blocks[k * block + k - first], diagonal);
}

// Centre a block, add the ridge, and invert it in shared memory by Gauss-Jordan steps, which meet
// the same pivots as Cholesky's. A thread owns a column, and the results are symmetric.
__global__ void invert_blocks(double *blocks, Matrix x, const double *sums, double ridge)
{
    __shared__ double a[BLOCK][BLOCK + 1];
    __shared__ double pivot_column[BLOCK], original[BLOCK];
    const unsigned block = blockDim.x;
    const unsigned own = threadIdx.x;
    const size_t first = size_t(blockIdx.x) * block;
    const size_t left = x.sparse_columns - first;
    const unsigned n = left < block ? unsigned(left) : block;
    const double *centre = x.centre + first;
    const double *stored = sums + x.dense_columns + first;
    double *entries = blocks + first * block;

    for (unsigned i = 0; own < n && i < n; i++)
        a[i][own] = entries[max(i, own) * block + min(i, own)] - centre[i] * stored[own] -
                    centre[own] * (stored[i] - centre[i] * sums[x.columns()]) +
                    (i == own ? ridge : 0);
    if (own < n)
        original[own] = a[own][own];
    for (unsigned p = 0; p < n; p++) {
        __syncthreads();
        if (own < n)
            pivot_column[own] = a[own][p];
        __syncthreads();
        if (own >= n)
            continue;
        const double pivot = pivot_column[p];
        const double reciprocal = pivot > VFL_PIVOT_TOLERANCE * fabs(original[p]) ? 1 / pivot : 0;
        const double scaled = (own == p ? 1 : a[p][own]) * reciprocal;
        for (unsigned i = 0; i < n; i++)
            a[i][own] = (own == p ? 0 : a[i][own]) - pivot_column[i] * scaled;
        a[p][own] = scaled;
    }
    __syncthreads();
    for (unsigned i = 0; own < n && i < n; i++)
        entries[i * block + own] = a[max(i, own)][min(i, own)];
}

__global__ void apply_blocks(double *out, const double *inverses, const double *r, size_t columns,
                             unsigned block)
{
    const size_t k = thread_number();
    const size_t first = k - k % block;
    double sum = 0;

    if (k >= columns)
        return;
    for (size_t l = first; l < first + block && l < columns; l++)
        sum += inverses[l * block + k - first] * r[l];
    out[k] = sum;
}

template <class T>
vfl_status send(const T **out, DeviceArray<T> &array, const T *from, size_t count, vfl_error *err)
{
    VFL_TRY(array.reserve(count, err));
    *out = array.get();
    return upload_fast(array.get(), from, count * sizeof(T), err);
}

// Gives their number, and writes them unless `runs` is null.
size_t list_runs(Run *runs, const vfl_matrix &x)
{
    const size_t columns = vfl_matrix_columns(&x);
    size_t count = 0;

    for (size_t j = 0; j <= columns; j++) {
        const bool sparse = j >= x.dense_columns && j < columns;
        const size_t end = sparse ? x.start[j - x.dense_columns + 1] : x.rows;
        for (size_t at = sparse ? x.start[j - x.dense_columns] : 0; at < end; at += RUN_ENTRIES) {
            if (runs != nullptr)
                runs[count] = {j, at, vfl_min(at + RUN_ENTRIES, end)};
            count++;
        }
    }
    return count;
}

vfl_status send_runs(Blocks &b, vfl_error *err)
{
    b.x.run_count = list_runs(nullptr, *b.host);
    Run *runs = new (std::nothrow) Run[b.x.run_count];

    if (runs == nullptr)
        return vfl_no_memory(err);
    list_runs(runs, *b.host);
    const vfl_status status = send(&b.x.runs, b.runs, runs, b.x.run_count, err);
    delete[] runs;
    return status;
}

vfl_status open(void **state, const vfl_sparse *sparse, vfl_error *err)
{
    const vfl_matrix &x = *sparse->x;
    const size_t entries = x.start[x.sparse_columns];

    *state = new (std::nothrow) Blocks;
    if (*state == nullptr)
        return vfl_no_memory(err);
    Blocks &b = *static_cast<Blocks *>(*state);
    b.host = &x;
    b.x.rows = x.rows;
    b.x.dense_columns = x.dense_columns;
    b.x.sparse_columns = x.sparse_columns;
    VFL_TRY(send(&b.x.dense, b.dense, x.dense, x.rows * x.dense_columns, err));
    VFL_TRY(send(&b.x.centre, b.centre, x.centre, x.sparse_columns, err));
    VFL_TRY(send(&b.x.row, b.row, x.row, entries, err));
    VFL_TRY(send(&b.x.by_column, b.by_column, x.value, entries, err));
    VFL_TRY(send(&b.x.row_start, b.row_start, sparse->start, x.rows + 1, err));
    VFL_TRY(send(&b.x.column, b.column, sparse->column, entries, err));
    VFL_TRY(send(&b.x.by_row, b.by_row, sparse->value, entries, err));
    VFL_TRY(send_runs(b, err));
    VFL_TRY(b.weights.reserve(x.rows, err));
    VFL_TRY(b.scores.reserve(x.rows, err));
    VFL_TRY(b.in.reserve(b.x.columns(), err));
    VFL_TRY(b.out.reserve(b.x.columns(), err));
    VFL_TRY(b.sums.reserve(b.x.columns() + 1, err));
    return b.inverses.reserve(x.sparse_columns * BLOCK, err);
}

void close(void *state)
{
    delete static_cast<Blocks *>(state);
}

vfl_status correlate(Blocks &b, const double *r, vfl_error *err)
{
    VFL_CUDA(cudaMemsetAsync(b.sums.get(), 0, (b.x.columns() + 1) * sizeof(double)));
    sum_columns<<<blocks_for(b.x.run_count * WARP), ROW_THREADS>>>(b.sums.get(), b.x, r);
    VFL_CUDA(cudaGetLastError());
    return VFL_OK;
}

vfl_status prepare(void *state, const vfl_system *system, vfl_error *err)
{
    Blocks &b = *static_cast<Blocks *>(state);

    b.block = unsigned(system->block);
    VFL_TRY(upload_fast(b.weights.get(), system->weights, b.x.rows * sizeof(double), err));
    if (b.block == 0)
        return VFL_OK;
    VFL_TRY(correlate(b, b.weights.get(), err));
    VFL_CUDA(cudaMemsetAsync(b.inverses.get(), 0, b.x.sparse_columns * b.block * sizeof(double)));
    sum_blocks<<<blocks_for(b.x.run_count * WARP), ROW_THREADS>>>(b.inverses.get(), b.x,
                                                                  b.weights.get(), b.block);
    invert_blocks<<<unsigned(vfl_ceil_div(b.x.sparse_columns, b.block)), b.block>>>(
        b.inverses.get(), b.x, b.sums.get(), system->ridge);
    VFL_CUDA(cudaGetLastError());
    return VFL_OK;
}

vfl_status multiply_normal(void *state, double *out, const double *p, vfl_error *err)
{
    Blocks &b = *static_cast<Blocks *>(state);
    const size_t columns = b.x.columns();
    double shift = 0;

    for (size_t k = 0; k < b.x.sparse_columns; k++)
        shift -= b.host->centre[k] * p[b.x.dense_columns + k];
    VFL_TRY(b.in.upload(p, columns, err));
    weigh_scores<<<blocks_for(b.x.rows), ROW_THREADS>>>(b.scores.get(), b.x, b.in.get(), shift,
                                                        b.weights.get());
    VFL_TRY(correlate(b, b.scores.get(), err));
    centre_sums<<<blocks_for(columns), ROW_THREADS>>>(b.out.get(), b.x, b.sums.get());
    VFL_CUDA(cudaGetLastError());
    return b.out.download(out, columns, err);
}

vfl_status precondition(void *state, double *out, const double *r, vfl_error *err)
{
    Blocks &b = *static_cast<Blocks *>(state);
    const size_t columns = b.x.sparse_columns;

    VFL_TRY(b.in.upload(r, columns, err));
    apply_blocks<<<blocks_for(columns), ROW_THREADS>>>(b.out.get(), b.inverses.get(), b.in.get(),
                                                       columns, b.block);
    VFL_CUDA(cudaGetLastError());
    return b.out.download(out, columns, err);
}

} // namespace
} // namespace vfl

extern "C" VFL_EXPORT const vfl_conjugate_ops vfl_gpu_conjugate = {
    vfl::open, vfl::close, vfl::prepare, vfl::multiply_normal, vfl::precondition};
