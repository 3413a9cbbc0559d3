// Pageable memory reaches the card at a sixth of the speed of pinned memory, and pinning a whole
// matrix takes longer still. So a thread's team fills one small pinned buffer while the other is
// sent.
#include "gpu/runtime.cuh"

#include <cstring>

namespace vfl
{

constexpr size_t STAGE_BYTES = 8 << 20;
constexpr size_t PIECE_BYTES = 128 << 10;

struct Stage {
    char *buffer = nullptr;
    cudaEvent_t sent = nullptr;

    ~Stage()
    {
        if (buffer != nullptr) {
            cudaEventSynchronize(sent);
            explicit_bzero(buffer, STAGE_BYTES);
            cudaFreeHost(buffer);
        }
        if (sent != nullptr)
            cudaEventDestroy(sent);
    }
};

static vfl_status next_stage(Stage **out, vfl_error *err)
{
    static thread_local Stage stages[2];
    static thread_local unsigned turn;
    Stage *stage = *out = &stages[turn++ % 2];

    if (stage->sent == nullptr)
        VFL_CUDA(cudaEventCreateWithFlags(&stage->sent, cudaEventDisableTiming));
    if (stage->buffer == nullptr)
        VFL_CUDA(cudaMallocHost(&stage->buffer, STAGE_BYTES));
    VFL_CUDA(cudaEventSynchronize(stage->sent));
    return VFL_OK;
}

vfl_status upload_runs(void *to, const void *from, size_t pitch, size_t length, size_t runs,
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

} // namespace vfl
