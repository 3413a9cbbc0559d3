#include "fl/cli/calibrate.h"

#include "core/base/basics.h"
#include "core/cost/probe.h"
#include "fl/cli/bench.h"

#include <assert.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>

/* Only the units are measured. The time of a call stays as it was. */
static vfl_status probe_cipher(vfl_device_rates *rates, const vfl_device *device,
                               const vfl_private_key *secret, vfl_error *err)
{
    static const char *const operations[VFL_COST_KINDS] = {
        [VFL_COST_ENCRYPT] = "encrypt_table",
        [VFL_COST_DECRYPT] = "decrypt",
        [VFL_COST_CIPHER_PRODUCT] = "matrix_vector",
    };
    const double threads = device->kind == VFL_DEVICE_GPU ? 1 : omp_get_max_threads();
    const vfl_cipher_ops *ops = vfl_cipher_fastest(device, &secret->pub);
    vfl_bench_result result;

    assert(ops != NULL); /* a device's last back end takes any key */
    VFL_TRY(vfl_bench_measure(&result, device, ops, secret, err));
    for (size_t kind = VFL_COST_ENCRYPT; kind < VFL_COST_KINDS; kind++)
        for (size_t op = 0; op < VFL_BENCH_OPERATIONS; op++)
            if (strcmp(result.rates[op].operation, operations[kind]) == 0)
                rates->unit[kind] = threads / result.rates[op].median;
    return VFL_OK;
}

static void print_rates(const vfl_device_rates *rates, const char *title)
{
    printf("%s\n  %-18s %10s %10s\n", title, "seconds for", "a call", "a unit");
    for (size_t kind = 0; kind < VFL_COST_KINDS; kind++)
        printf("  %-18s %10.2e %10.2e\n", vfl_cost_names[kind], rates->call[kind],
               rates->unit[kind]);
    fflush(stdout);
}

static vfl_status measure(vfl_rates *rates, const vfl_private_key *secret, vfl_error *err)
{
    vfl_device device;

    VFL_TRY(vfl_device_open(&device, VFL_DEVICE_CPU, 0, err));
    VFL_TRY(vfl_probe(&rates->cpu, &device, err));
    VFL_TRY(probe_cipher(&rates->cpu, &device, secret, err));
    print_rates(&rates->cpu, "One thread of the CPU");

    const double start = vfl_now();
    VFL_TRY(vfl_device_open(&device, VFL_DEVICE_AUTO, 0, err));
    if (device.kind != VFL_DEVICE_GPU)
        return VFL_OK;
    rates->gpu.call[VFL_COST_START] = vfl_now() - start;
    VFL_TRY(probe_cipher(&rates->gpu, &device, secret, err));
    print_rates(&rates->gpu, device.hardware);
    return VFL_OK;
}

vfl_status vfl_calibrate(vfl_error *err)
{
    vfl_rates rates = vfl_rates_load();
    vfl_notes notes = {.speaker = "vfl bench"};
    vfl_private_key *secret = NULL;
    vfl_status status = vfl_private_key_generate(&secret, 2048, err);

    if (status == VFL_OK)
        status = measure(&rates, secret, err);
    if (status == VFL_OK)
        status = vfl_rates_save(&rates, &notes, err);
    vfl_private_key_free(secret);
    vfl_notes_free(&notes);
    return status;
}
