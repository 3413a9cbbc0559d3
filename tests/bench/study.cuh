// What the studies share: starting the GPU, timing, and stopping at the first failure.
#pragma once

#include "gpu/runtime.cuh"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <gmp.h>
#include <omp.h>
#include <random>
#include <vector>

extern "C" const vfl_gpu_runtime_ops vfl_gpu_runtime;

namespace study
{

inline vfl_error error;

inline void require(bool holds, const char *otherwise)
{
    if (!holds) {
        fprintf(stderr, "%s\n", otherwise);
        exit(1);
    }
}

inline void must(vfl_status status)
{
    require(status == VFL_OK, error.message);
}

inline void must(cudaError_t code)
{
    must(vfl::cuda_status(code, "a study", &error));
}

// Print the hardware, and say whether it includes a GPU.
inline bool start()
{
    char name[256];
    const bool found = vfl_gpu_runtime.start(name, sizeof name, 0, &error) == VFL_OK;

    printf("%s; GMP %s; %d CPU threads\n", found ? name : "No GPU", gmp_version,
           omp_get_max_threads());
    return found;
}

// The median of three runs, in seconds.
template <class Work> double cpu_seconds(Work work)
{
    std::array<double, 3> seconds;

    for (double &taken : seconds) {
        const double started = vfl_now();

        work();
        taken = vfl_now() - started;
    }
    std::sort(seconds.begin(), seconds.end());
    return seconds[1];
}

template <class Launch> double gpu_seconds(Launch launch)
{
    return cpu_seconds([&] {
        launch();
        must(cudaGetLastError());
        must(cudaStreamSynchronize(nullptr));
    });
}

template <class T> void upload(vfl::DeviceArray<T> &to, const std::vector<T> &from)
{
    must(to.upload(from.data(), from.size(), &error));
}

// Compare results on the GPU with GMP's, then spoil them, so that the next method starts afresh.
template <class T>
void check(vfl::DeviceArray<T> &results, const std::vector<T> &expected, const char *method)
{
    static std::vector<T> found;

    found.resize(expected.size());
    must(results.download(found.data(), found.size(), &error));
    if (found != expected) {
        const auto wrong = std::mismatch(found.begin(), found.end(), expected.begin()).first;

        fprintf(stderr, "\n%s differs from GMP at word %td\n", method, wrong - found.begin());
        exit(1);
    }
    must(cudaMemset(results.get(), 0xa5, expected.size() * sizeof(T)));
    must(cudaDeviceSynchronize());
}

} // namespace study
