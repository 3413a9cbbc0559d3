// What every part of the GPU module shares: error reporting, device memory and the card's size.
// All work goes to the default stream. Include core's headers inside extern "C".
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

// The card in use.
const cudaDeviceProp &card();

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
        VFL_CUDA(cudaMalloc(&items_, count * sizeof(T)));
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
        if (items_ != nullptr) {
            cudaMemset(items_, 0, capacity_ * sizeof(T));
            cudaFree(items_);
        }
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
