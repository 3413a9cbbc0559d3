#include "tests/bench/fit_support.h"

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

vfl_error bench_err;

void bench_check(bool right, const char *what)
{
    if (right)
        return;
    fprintf(stderr, "%s\n", what);
    exit(1);
}

void bench_must(vfl_status status)
{
    bench_check(status == VFL_OK, bench_err.message);
}

void *bench_allocate(size_t count, size_t size)
{
    void *items = calloc(count + 1, size);

    bench_check(items != NULL, "out of memory");
    return items;
}

vfl_device bench_device(const char *name)
{
    const bool gpu = strcmp(name, "gpu") == 0;
    const double start = vfl_now();
    vfl_device device;

    bench_check(gpu || strcmp(name, "cpu") == 0, "the device is cpu or gpu");
    bench_must(vfl_device_open(&device, gpu ? VFL_DEVICE_GPU : VFL_DEVICE_CPU, 0, &bench_err));
    printf("%s, %d threads, started in %.3f s\n", gpu ? device.hardware : "CPU",
           omp_get_max_threads(), vfl_now() - start);
    return device;
}

/* SplitMix64's mixing. */
double bench_uniform(uint64_t row, uint64_t draw)
{
    uint64_t z = (row << 20 | draw) * 0x9e3779b97f4a7c15 + 1;

    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return ((double)((z ^ z >> 31) >> 12) + 0.5) * 0x1p-52;
}

void bench_logistic(vfl_matrix *x, double **y, size_t rows, size_t columns)
{
    const size_t tile = 4096;
    double *z = *y = bench_allocate(rows, sizeof *z);

    *x = (vfl_matrix){.rows = rows, .dense_columns = columns};
    x->dense = bench_allocate(rows * columns, sizeof *x->dense);
#pragma omp parallel for
    for (size_t first = 0; first < rows; first += tile) {
        const size_t end = vfl_min(first + tile, rows);
        for (size_t j = 0; j < columns; j++) {
            const double w =
                j == 0 ? -1 : (5 * bench_uniform(j, 1 << 19) - 2.5) / sqrt((double)columns);
            double *column = x->dense + j * rows;
            for (size_t i = first; i < end; i++) {
                const double fresh = j == 0 ? 1 : sqrt(12) * (bench_uniform(i, j) - 0.5);
                column[i] = j < 2 ? fresh : (column - rows)[i] / 2 + sqrt(0.75) * fresh;
                z[i] += w * column[i];
            }
        }
        for (size_t i = first; i < end; i++)
            z[i] = bench_uniform(i, 0) < 1 / (1 + exp(-z[i]));
    }
}

bench_time bench_now(void)
{
    return (bench_time){vfl_now(), (double)clock() / CLOCKS_PER_SEC};
}

bench_time bench_since(bench_time start)
{
    const bench_time now = bench_now();

    return (bench_time){now.wall - start.wall, now.cpu - start.cpu};
}

static int by_wall(const void *a, const void *b)
{
    const double difference = ((const bench_time *)a)->wall - ((const bench_time *)b)->wall;

    return (difference > 0) - (difference < 0);
}

static int by_cpu(const void *a, const void *b)
{
    const double difference = ((const bench_time *)a)->cpu - ((const bench_time *)b)->cpu;

    return (difference > 0) - (difference < 0);
}

void bench_print_times(bench_time *times, size_t count)
{
    qsort(times, count, sizeof *times, by_wall);
    printf("%.3f / %.3f / %.3f s", times[0].wall, times[count / 2].wall, times[count - 1].wall);
    qsort(times, count, sizeof *times, by_cpu);
    printf(" (processor %.3f / %.3f / %.3f)\n", times[0].cpu, times[count / 2].cpu,
           times[count - 1].cpu);
    fflush(stdout);
}
