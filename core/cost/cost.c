#include "core/cost/cost.h"

#include "core/model/glm.h"

#include <math.h>
#include <omp.h>

/* Seconds, measured on an H100 beside cores with AVX-512 IFMA. The CPU's are for one thread. */
#define CUDA_START 0.4
#define CUBLAS_START 0.2
#define SEND_CELL 3e-10       /* a double, to the GPU */
#define READ_CELL 1e-9        /* a cell of a matrix-vector product */
#define GRAM_TERM 4e-11       /* one of the rows x columns^2 terms of a Gram matrix */
#define TRAIN_CIPHERTEXT 1e-4 /* to encrypt one at 2048 bits, and to use it in every pass */
#define GPU_PRODUCT 1e-9      /* of two ciphertexts, at 2048 bits */
#define CPU_PRODUCT 7e-7

/* To multiply a point of the curve on one such core, as an estimate. */
#define CURVE_POINT 1e-5

enum {
    COLUMNS_A_CIPHERTEXT = 29, /* at 2048 bits */
    WITHOUT_IFMA = 4,          /* how many times slower Paillier's arithmetic is */
    FIT_READS = 8,             /* of the matrix, in a typical fit by Newton's method */
    FIT_GRAMS = 3,
    CONJUGATE_READS = 400,
};

static double start_seconds(void)
{
    return vfl_device_started() ? 0 : CUDA_START;
}

static bool has_ifma(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512ifma");
#else
    return false;
#endif
}

bool vfl_gpu_pays_for_training(size_t rows, size_t columns, unsigned key_bits)
{
    const double key = key_bits / 2048.0;
    const double a_row = 1 + ceil((double)columns / (COLUMNS_A_CIPHERTEXT * key));
    const double seconds = (double)rows * a_row * TRAIN_CIPHERTEXT * key * key * key;

    return seconds * (has_ifma() ? 1 : WITHOUT_IFMA) / omp_get_max_threads() > CUDA_START;
}

double vfl_product_seconds(const vfl_device *device, unsigned key_bits)
{
    const double key = key_bits / 2048.0;

    if (device->kind == VFL_DEVICE_GPU)
        return GPU_PRODUCT * key * key;
    return CPU_PRODUCT * key * key * (has_ifma() ? 1 : WITHOUT_IFMA) / omp_get_max_threads();
}

bool vfl_gpu_pays_for_curve(size_t multiplications)
{
    const double seconds = (double)multiplications * CURVE_POINT * (has_ifma() ? 1 : WITHOUT_IFMA);

    return seconds / omp_get_max_threads() > CUDA_START;
}

bool vfl_gpu_pays_for_fit(const vfl_matrix *x, size_t fits)
{
    const double cells = (double)x->rows * (double)x->dense_columns;
    double seconds =
        cells * (FIT_READS * READ_CELL + FIT_GRAMS * GRAM_TERM * (double)x->dense_columns);
    double sent = cells;

    /* The GPU takes sparse columns only when they are many. A stored value counts as two cells. */
    if (x->sparse_columns > VFL_GLM_DIRECT_COLUMNS) {
        const double values = (double)x->start[x->sparse_columns];

        seconds += CONJUGATE_READS * READ_CELL * (cells + 2 * values);
        sent += 3 * values;
    }
    return (double)fits * seconds / omp_get_max_threads() >
           start_seconds() + CUBLAS_START + sent * SEND_CELL;
}

vfl_status vfl_device_choose(vfl_device *out, vfl_device_kind wanted, bool pays, unsigned ordinal,
                             vfl_notes *notes, vfl_error *err)
{
    VFL_TRY(vfl_device_open(out, wanted == VFL_DEVICE_AUTO && !pays ? VFL_DEVICE_CPU : wanted,
                            ordinal, err));
    if (out->refusal[0] != '\0')
        vfl_warn(notes, "using the CPU, though a GPU would be faster: %s", out->refusal);
    return VFL_OK;
}

vfl_status vfl_device_choose_for_fit(vfl_device *out, vfl_device_kind wanted, const vfl_matrix *x,
                                     size_t fits, vfl_notes *notes, vfl_error *err)
{
    VFL_TRY(vfl_device_choose(out, wanted, vfl_gpu_pays_for_fit(x, fits), 0, notes, err));
    const vfl_status status = vfl_device_load_blas(out, err);

    if (status == VFL_OK || wanted == VFL_DEVICE_GPU)
        return status;
    vfl_warn(notes, "using the CPU, though a GPU would be faster: %s", err->message);
    *out = *VFL_CPU;
    return VFL_OK;
}

const vfl_device *vfl_device_for_algebra(const vfl_device *device, const vfl_matrix *x,
                                         vfl_notes *notes)
{
    static const vfl_device cpu = {.kind = VFL_DEVICE_CPU};
    const double cells = (double)x->rows * (double)x->dense_columns;
    const double seconds = cells * (FIT_READS * READ_CELL + GRAM_TERM * (double)x->dense_columns);
    vfl_error err;

    if (seconds / omp_get_max_threads() < CUBLAS_START + cells * SEND_CELL)
        return &cpu;
    if (vfl_device_load_blas(device, &err) == VFL_OK)
        return device;
    vfl_warn(notes, "the GPU does the encrypted arithmetic, and the CPU the rest: %s", err.message);
    return &cpu;
}
