/* Times each party's step of the link, for one host, on the CPU and on the GPU if there is one.
 * Usage: link [ROWS] */
#include "core/link/link.h"

#include <math.h>
#include <omp.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL_ROWS ((size_t)32768)
#define REPEATS 3

enum {
    MASK,
    SPLIT,
    GUEST,
    HOST,
    STEPS
};

typedef struct {
    vfl_link *link;
    vfl_series series;
    vfl_seed mask_seed, host_seed;
    uint8_t *remainders;
    double scores[2][CALL_ROWS];
    uint32_t angles[2][CALL_ROWS];
    vfl_i128 values[2][CALL_ROWS], losses[2][CALL_ROWS];
} parties;

static vfl_status check_shares(const parties *p, size_t count, vfl_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const double value = ldexp((double)(p->values[0][i] + p->values[1][i]), -VFL_SHARE_BITS);

        if (fabs(value - tanh((p->scores[0][i] + p->scores[1][i]) / 2) / 2) > 1.1e-6)
            return vfl_fail(err, VFL_ENUMERIC, "the shares of row %zu are wrong", i);
    }
    return VFL_OK;
}

static vfl_status time_call(double seconds[STEPS], parties *p, const vfl_link_rows *rows,
                            vfl_error *err)
{
    double starts[STEPS + 1];

    vfl_link_mask(p->angles[1], &p->series, &p->mask_seed, 1, rows, p->scores[1]);
    starts[MASK] = vfl_now();
    vfl_link_mask(p->angles[0], &p->series, &p->mask_seed, 0, rows, p->scores[0]);
    for (size_t i = 0; i < rows->count; i++)
        p->angles[0][i] += p->angles[1][i];
    starts[SPLIT] = vfl_now();
    VFL_TRY(
        vfl_link_split(p->link, p->remainders, &p->series, &p->host_seed, rows, p->angles[0], err));
    starts[GUEST] = vfl_now();
    VFL_TRY(vfl_link_combine(p->link, p->values[0], p->losses[0], &p->series, &p->mask_seed, NULL,
                             p->remainders, rows, err));
    starts[HOST] = vfl_now();
    VFL_TRY(vfl_link_combine(p->link, p->values[1], p->losses[1], &p->series, &p->mask_seed,
                             &p->host_seed, NULL, rows, err));
    starts[STEPS] = vfl_now();
    for (int step = 0; step < STEPS; step++)
        seconds[step] += starts[step + 1] - starts[step];
    return check_shares(p, rows->count, err);
}

static vfl_status time_passes(double seconds[REPEATS][STEPS], parties *p, size_t count,
                              vfl_error *err)
{
    for (size_t pass = 0; pass < REPEATS; pass++)
        for (size_t first = 0; first < count; first += CALL_ROWS) {
            const vfl_link_rows rows = {pass, 0, first, vfl_min(CALL_ROWS, count - first)};

            VFL_TRY(time_call(seconds[pass], p, &rows, err));
        }
    return VFL_OK;
}

static vfl_status time_range(parties *p, const vfl_device *device, uint32_t range, size_t count,
                             vfl_error *err)
{
    double seconds[REPEATS][STEPS] = {{0}};

    vfl_series_compute(&p->series, VFL_SERIES_MEAN, VFL_FINE, range);
    for (size_t i = 0; i < 2 * CALL_ROWS; i++)
        p->scores[i % 2][i / 2] = 0.5 * range * sin((double)i);
    const size_t row_bytes = vfl_series_remainder_bytes(&p->series);
    p->remainders = vfl_device_buffer_new(device, CALL_ROWS * row_bytes);
    if (p->remainders == NULL)
        return vfl_no_memory(err);
    const vfl_status status = time_passes(seconds, p, count, err);
    vfl_device_buffer_free(device, p->remainders);
    VFL_TRY(status);

    printf("| %s | %u | %zu |", vfl_device_name(device), range, row_bytes);
    for (int step = 0; step < STEPS; step++) {
        const double a = seconds[0][step], b = seconds[1][step], c = seconds[2][step];

        printf(" %.1f |", 1e3 * fmax(fmin(a, b), fmin(fmax(a, b), c)));
    }
    printf("\n");
    return VFL_OK;
}

static vfl_status time_device(const vfl_device *device, size_t count, vfl_error *err)
{
    static const uint32_t ranges[] = {16, 64, 180};
    static parties p;
    vfl_status status = VFL_OK;

    randombytes_buf(&p.mask_seed, sizeof p.mask_seed);
    randombytes_buf(&p.host_seed, sizeof p.host_seed);
    VFL_TRY(vfl_link_open(&p.link, device, 1, err));
    for (size_t i = 0; i < VFL_COUNT(ranges) && status == VFL_OK; i++)
        status = time_range(&p, device, ranges[i], count, err);
    vfl_link_close(p.link);
    return status;
}

static vfl_status time_devices(size_t count, vfl_error *err)
{
    vfl_device cpu, best;

    VFL_TRY(vfl_device_open(&cpu, VFL_DEVICE_CPU, 0, err));
    VFL_TRY(vfl_device_open(&best, VFL_DEVICE_AUTO, 0, err));
    printf("Milliseconds for %zu rows, median of %d; %d threads; %s\n\n", count, REPEATS,
           omp_get_max_threads(), best.kind == VFL_DEVICE_GPU ? best.hardware : "no GPU");
    printf("| Device | Range | Bytes a row | Mask | Split | Guest combines | Host combines |\n");
    printf("|---|---|---|---|---|---|---|\n");
    VFL_TRY(time_device(&cpu, count, err));
    return best.kind == VFL_DEVICE_GPU ? time_device(&best, count, err) : VFL_OK;
}

int main(int argc, char **argv)
{
    const long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1000000;
    vfl_error err;

    if (argc > 2 || count < 1) {
        fprintf(stderr, "usage: link [ROWS]\n");
        return 2;
    }
    if (sodium_init() < 0)
        return 1;
    if (time_devices((size_t)count, &err) != VFL_OK) {
        fprintf(stderr, "link: %s\n", err.message);
        return 1;
    }
    return 0;
}
