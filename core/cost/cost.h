/* What "device": "auto" decides by: a workload, in a few kinds of operation, and each device's time
 * for them. Starting CUDA takes about half a second, so a small job stays on the CPU and never
 * loads it. The rates are built in, unless `vfl bench --calibrate` has saved this machine's
 * (rates.h). */
#ifndef VFL_COST_COST_H
#define VFL_COST_COST_H

#include "core/base/notes.h"
#include "core/dense/matrix.h"
#include "core/device/device.h"

/* Each kind, and its unit. Paillier's are at 2048 bits. */
typedef enum {
    VFL_COST_START,             /* of the device, once */
    VFL_COST_TRANSFER,          /* a byte to or from it */
    VFL_COST_DOT,               /* an element */
    VFL_COST_MATRIX_VECTOR,     /* a cell of a tall matrix */
    VFL_COST_MATRIX_PRODUCT,    /* rows x columns^2 of a tall matrix's Gram matrix */
    VFL_COST_TRIANGULAR_SOLVES, /* n^2, for both solves with a Cholesky factor */
    VFL_COST_ENCRYPT,           /* a ciphertext, by table */
    VFL_COST_DECRYPT,           /* a ciphertext */
    VFL_COST_CIPHER_PRODUCT,    /* a cell of [[X'd]] */
    VFL_COST_KINDS,
} vfl_cost_kind;

/* A job's work: how many calls of each kind, and how many units in them all. */
typedef struct {
    double calls[VFL_COST_KINDS], units[VFL_COST_KINDS];
} vfl_work;

/* The same job takes different work on each device. On the GPU, some stays with the CPU. */
typedef struct {
    vfl_work cpu, gpu, beside_gpu;
} vfl_workload;

/* Encrypted training, where `columns` counts all the parties'. */
vfl_workload vfl_workload_of_training(size_t rows, size_t columns, unsigned key_bits);

/* `fits` plaintext fits of x. */
vfl_workload vfl_workload_of_fit(const vfl_matrix *x, size_t fits);

typedef struct {
    double cpu, gpu;
} vfl_seconds;

vfl_seconds vfl_cost_estimate(const vfl_workload *work);

/* As vfl_device_open, but VFL_DEVICE_AUTO takes the GPU only if it is estimated to be faster.
 * On a machine with a GPU it says what it chose. */
VFL_MUST_USE vfl_status vfl_cost_open_device(vfl_device *out, vfl_device_kind wanted,
                                             unsigned ordinal, const vfl_workload *work,
                                             vfl_notes *notes, vfl_error *err);

/* Whether a job gains more from the GPU than starting CUDA costs. `columns` counts all the
 * parties'.
 */
bool vfl_gpu_pays_for_training(size_t rows, size_t columns, unsigned key_bits);
bool vfl_gpu_pays_for_fit(const vfl_matrix *x, size_t fits);

/* As vfl_device_open, but VFL_DEVICE_AUTO takes the GPU only if it `pays`, and warns if the machine
 * then has one that cannot be used. */
VFL_MUST_USE vfl_status vfl_device_choose(vfl_device *out, vfl_device_kind wanted, bool pays,
                                          unsigned ordinal, vfl_notes *notes, vfl_error *err);

/* The same for `fits` plaintext fits of x, for which a GPU also needs cuBLAS. */
VFL_MUST_USE vfl_status vfl_device_choose_for_fit(vfl_device *out, vfl_device_kind wanted,
                                                  const vfl_matrix *x, size_t fits,
                                                  vfl_notes *notes, vfl_error *err);

/* Where a party that trains on `device` does its plaintext algebra on x: on the CPU, unless x is
 * large enough to pay for loading cuBLAS. It warns if cuBLAS is then missing. */
const vfl_device *vfl_device_for_algebra(const vfl_device *device, const vfl_matrix *x,
                                         vfl_notes *notes);

#endif
