// What every part of the GPU module shares: error reporting, device memory and the card's size.
// Include core's headers inside extern "C".
//
// The module is compiled with a default stream for each thread, so a launch or a copy that names no
// stream is ordered with its own thread's work and overlaps every other thread's. Keep it so:
// cudaDeviceSynchronize, cudaFree and cudaFreeHost wait for all threads, and a static variable is
// shared by them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <cuda_runtime.h>

extern "C" {
#include "core/base/basics.h"
#include "core/device/device.h"
}

namespace vfl
{

vfl_status cuda_status(cudaError_t code, const char *what, vfl_error *err);

// Return from the calling function, which has a vfl_error *err, if a CUDA call fails.
#define VFL_CUDA(call) VFL_TRY(vfl::cuda_status((call), #call, err))

// This thread's card.
const cudaDeviceProp &card();

// Wait for this thread's work.
vfl_status wait_for_stream(vfl_error *err);

// The bytes of device memory that arrays could still take.
vfl_status free_memory(size_t *bytes, vfl_error *err);

// Memory from a pool, in the order of this thread's stream. Freeing wipes it, and does not wait.
vfl_status device_new(void **out, size_t bytes, vfl_error *err);
void device_free(void *memory, size_t bytes);

// Copy to the device through this thread's pinned buffers, on its OpenMP team: several times faster
// than cudaMemcpy from a megabyte on. `from` may be reused on return.
vfl_status upload_fast(void *to, const void *from, size_t bytes, vfl_error *err);

// The same for `runs` runs of `length` bytes, which start `pitch` apart, to one unbroken range.
vfl_status upload_runs(void *to, const void *from, size_t pitch, size_t length, size_t runs,
                       vfl_error *err);

// An array in device memory. It is wiped when it is released, since most hold secrets.
template <class T> class DeviceArray
{
  public:
    DeviceArray() = default;
    DeviceArray(const DeviceArray &) = delete;
    DeviceArray &operator=(const DeviceArray &) = delete;
    ~DeviceArray()
    {
        release();
    }

    // Make room for `count` items. Growing loses the contents.
    vfl_status reserve(size_t count, vfl_error *err)
    {
        if (count <= capacity_)
            return VFL_OK;
        release();
        VFL_TRY(device_new(reinterpret_cast<void **>(&items_), count * sizeof(T), err));
        capacity_ = count;
        return VFL_OK;
    }

    // `from` may be reused on return.
    vfl_status upload(const T *from, size_t count, vfl_error *err)
    {
        VFL_TRY(reserve(count, err));
        VFL_CUDA(cudaMemcpy(items_, from, count * sizeof(T), cudaMemcpyHostToDevice));
        return VFL_OK;
    }

    vfl_status download(T *to, size_t count, vfl_error *err) const
    {
        VFL_CUDA(cudaMemcpy(to, items_, count * sizeof(T), cudaMemcpyDeviceToHost));
        return VFL_OK;
    }

    void release()
    {
        if (items_ != nullptr)
            device_free(items_, capacity_ * sizeof(T));
        items_ = nullptr;
        capacity_ = 0;
    }

    T *get() const
    {
        return items_;
    }

  private:
    T *items_ = nullptr;
    size_t capacity_ = 0;
};

} // namespace vfl
