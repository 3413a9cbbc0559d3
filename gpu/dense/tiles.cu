#include "gpu/dense/tiles.cuh"

#include <cstring>

namespace vfl
{

constexpr size_t TILE_BYTES = 128 << 20;
constexpr size_t STAGE_BYTES = 8 << 20;
constexpr size_t PIECE_BYTES = 128 << 10;

// Pageable memory reaches the card at a sixth of the speed of pinned memory, and pinning a whole
// matrix takes longer still. So the threads fill one small pinned buffer while the other is sent.
struct Stage {
    char *buffer;
    cudaEvent_t sent;
};

static vfl_status next_stage(Stage **out, vfl_error *err)
{
    static Stage stages[2];
    static unsigned turn;
    Stage *stage = *out = &stages[turn++ % 2];

    if (stage->sent == nullptr)
        VFL_CUDA(cudaEventCreateWithFlags(&stage->sent, cudaEventDisableTiming));
    if (stage->buffer == nullptr)
        VFL_CUDA(cudaMallocHost(&stage->buffer, STAGE_BYTES));
    VFL_CUDA(cudaEventSynchronize(stage->sent));
    return VFL_OK;
}

// Send `runs` runs of `length` bytes, which start `pitch` apart, to one unbroken range.
static vfl_status upload_runs(void *to, const void *from, size_t pitch, size_t length, size_t runs,
                              vfl_error *err)
{
    for (size_t begin = 0; begin < length * runs; begin += STAGE_BYTES) {
        const size_t end = vfl_min(begin + STAGE_BYTES, length * runs);
        Stage *stage = nullptr;

        VFL_TRY(next_stage(&stage, err));
#pragma omp parallel for schedule(dynamic) if (end - begin > 4 * PIECE_BYTES)
        for (size_t piece = begin; piece < end; piece += PIECE_BYTES) {
            const size_t piece_end = vfl_min(piece + PIECE_BYTES, end);
            for (size_t at = piece; at < piece_end;) {
                const size_t bytes = vfl_min(length - at % length, piece_end - at);
                memcpy(stage->buffer + (at - begin),
                       static_cast<const char *>(from) + at / length * pitch + at % length, bytes);
                at += bytes;
            }
        }
        VFL_CUDA(cudaMemcpyAsync(static_cast<char *>(to) + begin, stage->buffer, end - begin,
                                 cudaMemcpyHostToDevice));
        VFL_CUDA(cudaEventRecord(stage->sent));
    }
    return VFL_OK;
}

vfl_status upload_fast(void *to, const void *from, size_t bytes, vfl_error *err)
{
    return upload_runs(to, from, bytes, bytes, 1, err);
}

vfl_status Tiling::plan(size_t row_count, size_t width, size_t memory, vfl_error *err)
{
    const size_t row_bytes = width * sizeof(double);
    size_t available = 0;
    size_t total = 0;

    VFL_CUDA(cudaMemGetInfo(&available, &total));
    memory = vfl_min(memory, available / 3); // other ranks, and ciphertexts, share the card
    rows = row_count;
    tile_rows = vfl_min(rows, 32 * vfl_max(1, vfl_min(TILE_BYTES, memory / 4) / row_bytes / 32));
    resident_tiles = rows * row_bytes <= memory ? tiles() : memory / (tile_rows * row_bytes);
    return VFL_OK;
}

vfl_status Tiles::open(const Tiling &tiling, const double *host, size_t columns, vfl_error *err)
{
    tiling_ = tiling;
    host_ = host;
    columns_ = columns;
    loaded_ = 0;
    if (host == nullptr)
        return VFL_OK;
    if (tiling.resident_tiles < tiling.tiles())
        VFL_TRY(passing_.reserve(tiling.tile_rows * columns, err));
    return resident_.reserve(vfl_min(tiling.first(tiling.resident_tiles), tiling.rows) * columns,
                             err);
}

vfl_status Tiles::stream(Tiling tiling, const double *host, vfl_error *err)
{
    tiling.resident_tiles = 0;
    return open(tiling, host, 1, err);
}

vfl_status Tiles::fetch(const double **out, size_t tile, vfl_error *err)
{
    const auto send = [&](double *to, size_t which) {
        return upload_runs(to, host_ + tiling_.first(which), tiling_.rows * sizeof(double),
                           tiling_.count(which) * sizeof(double), columns_, err);
    };

    *out = nullptr;
    if (host_ == nullptr)
        return VFL_OK;
    if (tile >= tiling_.resident_tiles) {
        *out = passing_.get();
        return send(passing_.get(), tile);
    }
    for (; loaded_ <= tile; loaded_++)
        VFL_TRY(send(resident_.get() + tiling_.first(loaded_) * columns_, loaded_));
    *out = resident_.get() + tiling_.first(tile) * columns_;
    return VFL_OK;
}

vfl_status blas_status(cublasStatus_t code, vfl_error *err)
{
    if (code != CUBLAS_STATUS_SUCCESS)
        return vfl_fail(err, VFL_EDEVICE, "cuBLAS error: %s", cublasGetStatusString(code));
    return VFL_OK;
}

vfl_status blas_handle(cublasHandle_t *out, vfl_error *err)
{
    static cublasHandle_t handle;

    if (handle == nullptr)
        VFL_TRY(blas_status(cublasCreate(&handle), err));
    *out = handle;
    return VFL_OK;
}

vfl_status multiply(double *c, double keep, cublasOperation_t op, const double *a, size_t a_stride,
                    const double *b, size_t m, size_t n, size_t k, vfl_error *err)
{
    const double one = 1;
    cublasHandle_t handle = nullptr;

    VFL_TRY(blas_handle(&handle, err));
    return blas_status(cublasDgemm(handle, op, CUBLAS_OP_N, int(m), int(n), int(k), &one, a,
                                   int(a_stride), b, int(k), &keep, c, int(m)),
                       err);
}

} // namespace vfl
