/* What the benchmarks of the plaintext fit share. Any failure ends the program. */
#ifndef VFL_BENCH_FIT_SUPPORT_H
#define VFL_BENCH_FIT_SUPPORT_H

#include "core/base/basics.h"
#include "core/model/glm.h"

extern vfl_error bench_err;

/* For a call that took &bench_err, or an answer that must be right. */
void bench_must(vfl_status status);
void bench_check(bool right, const char *what);

void *bench_allocate(size_t count, size_t size);

/* Open "cpu" or "gpu", and print it with the time that took. */
vfl_device bench_device(const char *name);

/* Uniform on (0, 1), and the same for the same arguments. */
double bench_uniform(uint64_t row, uint64_t draw);

/* Ones and then standardised columns, each correlated 0.5 with the one before, and labels from a
 * logistic model of them. The caller frees both. */
void bench_logistic(vfl_matrix *x, double **y, size_t rows, size_t columns);

/* Seconds on the clock, and of processor time in all threads. */
typedef struct {
    double wall, cpu;
} bench_time;

bench_time bench_now(void);
bench_time bench_since(bench_time start);

/* Print the least, median and greatest of each, after sorting them. */
void bench_print_times(bench_time *times, size_t count);

#endif
