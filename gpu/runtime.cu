#include "gpu/runtime.cuh"

#include <cstdio>
#include <mutex>

namespace vfl
{

constexpr int MOST_CARDS = 64;
constexpr uint64_t POOL_KEEPS = uint64_t(1) << 30; // more goes back to the card, for other programs

// A pool of our own leaves the default one as a program that links libvfl has set it.
struct Card {
    std::mutex starting;
    bool started;
    cudaDeviceProp properties;
    cudaMemPool_t pool; // null if the card has none, as some virtual ones do
};

static Card cards[MOST_CARDS];
static thread_local Card *own_card = cards;

const cudaDeviceProp &card()
{
    return own_card->properties;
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

vfl_status wait_for_stream(vfl_error *err)
{
    return cuda_status(cudaStreamSynchronize(cudaStreamPerThread), "a kernel", err);
}

vfl_status free_memory(size_t *bytes, vfl_error *err)
{
    size_t total = 0;
    uint64_t reserved = 0, used = 0;

    VFL_CUDA(cudaMemGetInfo(bytes, &total));
    if (own_card->pool == nullptr)
        return VFL_OK;
    VFL_CUDA(cudaMemPoolGetAttribute(own_card->pool, cudaMemPoolAttrUsedMemCurrent, &used));
    VFL_CUDA(cudaMemPoolGetAttribute(own_card->pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
    *bytes += reserved > used ? reserved - used : 0;
    return VFL_OK;
}

vfl_status device_new(void **out, size_t bytes, vfl_error *err)
{
    if (own_card->pool == nullptr)
        VFL_CUDA(cudaMalloc(out, bytes));
    else
        VFL_CUDA(cudaMallocFromPoolAsync(out, bytes, own_card->pool, cudaStreamPerThread));
    return VFL_OK;
}

// The driver can deadlock when several threads end at once with work still in their streams.
struct Drain {
    ~Drain()
    {
        cudaStreamSynchronize(cudaStreamPerThread);
    }
};

void device_free(void *memory, size_t bytes)
{
    static thread_local Drain when_the_thread_ends;

    cudaMemsetAsync(memory, 0, bytes, cudaStreamPerThread);
    if (own_card->pool == nullptr)
        cudaFree(memory);
    else
        cudaFreeAsync(memory, cudaStreamPerThread);
}

static vfl_status open_pool(Card &chosen, int number, vfl_error *err)
{
    cudaMemPoolProps where = {};
    uint64_t keeps = POOL_KEEPS;
    int supported = 0, no = 0;

    VFL_CUDA(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, number));
    if (!supported)
        return VFL_OK;
    where.allocType = cudaMemAllocationTypePinned;
    where.location = {cudaMemLocationTypeDevice, number};
    VFL_CUDA(cudaMemPoolCreate(&chosen.pool, &where));
    VFL_CUDA(cudaMemPoolSetAttribute(chosen.pool, cudaMemPoolAttrReleaseThreshold, &keeps));
    // Or a thread could be handed memory that another's kernels still use, and wait for them.
    VFL_CUDA(cudaMemPoolSetAttribute(chosen.pool, cudaMemPoolReuseAllowInternalDependencies, &no));
    return VFL_OK;
}

static __global__ void do_nothing()
{
}

// A card refuses our kernels if the module has no code for it, or only PTX too new for its driver.
static vfl_status try_a_kernel(const cudaDeviceProp &properties, vfl_error *err)
{
    do_nothing<<<1, 1>>>();
    cudaError_t code = cudaGetLastError();

    if (code == cudaSuccess)
        code = cudaStreamSynchronize(cudaStreamPerThread);
    if (code == cudaSuccess)
        return VFL_OK;
    return vfl_fail(err, VFL_EDEVICE, "%s refuses vfl's kernels (%s): build with CUDA_ARCHS=%d%d",
                    properties.name, cudaGetErrorString(code), properties.major, properties.minor);
}

static vfl_status start_card(Card &chosen, int number, vfl_error *err)
{
    const cudaDeviceProp &properties = chosen.properties;

    VFL_CUDA(cudaGetDeviceProperties(&chosen.properties, number));
    if (properties.major * 10 + properties.minor < 75)
        return vfl_fail(err, VFL_EDEVICE, "%s is older than compute capability 7.5",
                        properties.name);
    VFL_CUDA(cudaSetDevice(number));
    VFL_CUDA(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync)); // sleep while kernels run
    VFL_TRY(try_a_kernel(properties, err));
    VFL_TRY(open_pool(chosen, number, err));
    chosen.started = true;
    return VFL_OK;
}

static vfl_status pick_card(int *number, unsigned ordinal, vfl_error *err)
{
    int count = 0;

    VFL_CUDA(cudaGetDeviceCount(&count));
    *number = int(ordinal % vfl_min(size_t(count), MOST_CARDS));
    own_card = &cards[*number];
    return VFL_OK;
}

static vfl_status start(char *name, size_t capacity, unsigned ordinal, vfl_error *err)
{
    int number = 0;

    VFL_TRY(pick_card(&number, ordinal, err));
    const std::lock_guard<std::mutex> lock(own_card->starting);
    if (!own_card->started)
        VFL_TRY(start_card(*own_card, number, err));
    VFL_CUDA(cudaSetDevice(number));
    snprintf(name, capacity, "%s", card().name);
    return VFL_OK;
}

static void use(unsigned ordinal)
{
    int number = 0;
    vfl_error ignored; // the work that follows reports a card that has gone

    if (pick_card(&number, ordinal, &ignored) == VFL_OK)
        cudaSetDevice(number);
}

static void wait()
{
    cudaStreamSynchronize(cudaStreamPerThread);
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
    VFL_VERSION, vfl::start, vfl::use, vfl::wait, vfl::pinned_new, vfl::pinned_free};
