/* Timing the cipher's operations. An answer is checked first, at the size that is then timed. */
#ifndef VFL_CLI_BENCH_H
#define VFL_CLI_BENCH_H

#include "core/cipher/cipher.h"

enum {
    VFL_BENCH_OPERATIONS = 8,
    VFL_BENCH_COLUMNS = 32,    /* of the matrix */
    VFL_BENCH_VALUE_BITS = 28, /* of its entries */
};

typedef struct {
    const char *operation;
    size_t batch, runs;              /* ciphertexts or matrix cells in a run, and timed runs */
    double minimum, median, maximum; /* of those, a second */
} vfl_bench_rate;

typedef struct {
    const char *back_end, *device;
    size_t encryptions;                   /* that the fixed-base table was sized for */
    double open_seconds, prepare_seconds; /* with that table; and for the matrix */
    vfl_bench_rate rates[VFL_BENCH_OPERATIONS];
} vfl_bench_result;

/* A wrong answer is VFL_ENUMERIC. */
VFL_MUST_USE vfl_status vfl_bench_measure(vfl_bench_result *out, const vfl_device *device,
                                          const vfl_cipher_ops *ops, const vfl_private_key *secret,
                                          vfl_error *err);

#endif
