#include "gpu/runtime.cuh"

#include <cstdio>

namespace vfl
{

static cudaDeviceProp properties;

const cudaDeviceProp &card()
{
    return properties;
}

vfl_status cuda_status(cudaError_t code, const char *what, vfl_error *err)
{
    if (code == cudaSuccess)
        return VFL_OK;
    cudaGetLastError(); // or the next launch would report it again
    if (code == cudaErrorMemoryAllocation)
        return vfl_fail(err, VFL_EDEVICE,
                        "the GPU is out of memory: free some, or set \"device\" to \"cpu\"");
    if (code == cudaErrorDevicesUnavailable) // also what a card too full to start on gives
        return vfl_fail(err, VFL_EDEVICE, "the GPU is out of memory, or another program has it");
    return vfl_fail(err, VFL_EDEVICE, "CUDA error: %s, in %s", cudaGetErrorString(code), what);
}

static vfl_status start(char *name, size_t capacity, unsigned ordinal, vfl_error *err)
{
    int cards = 0;

    VFL_CUDA(cudaGetDeviceCount(&cards));
    const int chosen = int(ordinal % unsigned(cards));
    VFL_CUDA(cudaGetDeviceProperties(&properties, chosen));
    if (properties.major * 10 + properties.minor < 75)
        return vfl_fail(err, VFL_EDEVICE, "%s is older than compute capability 7.5",
                        properties.name);
    VFL_CUDA(cudaSetDevice(chosen));
    VFL_CUDA(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync)); // sleep while kernels run
    snprintf(name, capacity, "%s", properties.name);
    return VFL_OK;
}

static void *pinned_new(size_t bytes)
{
    void *buffer = nullptr;

    return cudaMallocHost(&buffer, bytes) == cudaSuccess ? buffer : nullptr;
}

static void pinned_free(void *buffer)
{
    cudaFreeHost(buffer);
}

} // namespace vfl

extern "C" VFL_EXPORT const vfl_gpu_runtime_ops vfl_gpu_runtime = {
    VFL_VERSION, vfl::start, vfl::pinned_new, vfl::pinned_free};
