// cuBLAS, which is over 500 MB and which Paillier's work does not need, so it is loaded on first
// use.
#include "gpu/dense/tiles.cuh"

#include <dlfcn.h>
#include <string>

namespace vfl
{
namespace
{

struct Library {
    std::string fault; // empty if it loaded
    decltype(&cublasCreate_v2) create;
    decltype(&cublasDestroy_v2) destroy;
    decltype(&cublasSetStream_v2) set_stream;
    decltype(&cublasDgemm_v2) dgemm;
    decltype(&cublasGetStatusString) explain;

    Library()
    {
        const std::string name = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);
        void *file = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
        const auto find = [file](auto &function, const char *symbol) {
            return (*reinterpret_cast<void **>(&function) = dlsym(file, symbol)) != nullptr;
        };

        if (file == nullptr || !find(create, "cublasCreate_v2") ||
            !find(destroy, "cublasDestroy_v2") || !find(set_stream, "cublasSetStream_v2") ||
            !find(dgemm, "cublasDgemm_v2") || !find(explain, "cublasGetStatusString"))
            fault = dlerror();
    }
};

const Library &cublas()
{
    static const Library library;

    return library;
}

vfl_status load(vfl_error *err)
{
    if (!cublas().fault.empty())
        return vfl_fail(err, VFL_EDEVICE, "cuBLAS cannot be loaded (%s)", cublas().fault.c_str());
    return VFL_OK;
}

vfl_status blas_status(cublasStatus_t code, vfl_error *err)
{
    if (code != CUBLAS_STATUS_SUCCESS)
        return vfl_fail(err, VFL_EDEVICE, "cuBLAS error: %s", cublas().explain(code));
    return VFL_OK;
}

struct Handle {
    cublasHandle_t handle = nullptr;

    vfl_status open(vfl_error *err)
    {
        VFL_TRY(load(err));
        VFL_TRY(blas_status(cublas().create(&handle), err));
        return blas_status(cublas().set_stream(handle, cudaStreamPerThread), err);
    }

    ~Handle()
    {
        if (handle != nullptr)
            cublas().destroy(handle);
    }
};

} // namespace

vfl_status multiply(double *c, double keep, cublasOperation_t op, const double *a, size_t a_stride,
                    const double *b, size_t m, size_t n, size_t k, vfl_error *err)
{
    static thread_local Handle own;
    const double one = 1;

    if (own.handle == nullptr)
        VFL_TRY(own.open(err));
    return blas_status(cublas().dgemm(own.handle, op, CUBLAS_OP_N, int(m), int(n), int(k), &one, a,
                                      int(a_stride), b, int(k), &keep, c, int(m)),
                       err);
}

} // namespace vfl

extern "C" VFL_EXPORT const vfl_gpu_blas_ops vfl_gpu_blas = {vfl::load};
