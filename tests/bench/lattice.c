/* lattice: one thread's CPU time for the lattice cipher's transforms and products, on each engine.
 * Each product is checked, and its time is that of both parties. */
#include "core/lattice/product.h"

#include "core/base/arena.h"

#include <omp.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#define RUNS 5
#define TRANSFORMS 200
#define ROWS ((size_t)1 << 18)
#define COLUMNS 12

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static void report(const char *what, double *times, const char *unit)
{
    qsort(times, RUNS, sizeof *times, vfl_compare_numbers);
    printf("  %-10s %7.1f %s (%.1f to %.1f)\n", what, times[RUNS / 2], unit, times[0],
           times[RUNS - 1]);
}

static void time_transforms(const vfl_lattice_engine *engine)
{
    static vfl_lattice_ring ring;
    static vfl_polynomial x;
    double times[RUNS];

    vfl_lattice_ring_set(&ring, engine);
    for (int back = 0; back < 2; back++) {
        for (size_t run = 0; run < RUNS; run++) {
            const double start = cpu_seconds();
            for (size_t k = 0; k < TRANSFORMS; k++)
                (back ? vfl_polynomial_inverse : vfl_polynomial_forward)(&ring, &x, 1);
            times[run] = 1e6 * (cpu_seconds() - start) / TRANSFORMS;
        }
        report(back ? "inverse" : "forward", times, "microseconds");
    }
}

/* Every cell is 1, which takes as long as any other. */
static void write_ones(const void *context, const vfl_lattice_cells *cells)
{
    (void)context;
    for (size_t o = 0; o < cells->outer.count; o++)
        for (size_t i = 0; i < cells->inner.count; i++)
            cells->out[o * cells->stride + i] = 1;
}

static vfl_status time_product(vfl_lattice *lattice, vfl_arena *arena, const char *name,
                               vfl_lattice_shape shape, vfl_error *err)
{
    const vfl_lattice_tiling tiling = vfl_lattice_tile(shape);
    const size_t asked = tiling.ciphertexts * VFL_LATTICE_CIPHERTEXT_BYTES;
    const size_t answered = tiling.replies * tiling.reply_bytes;
    uint8_t *wire = VFL_NEW(arena, uint8_t, asked + answered);
    vfl_u128 *vector = VFL_NEW(arena, vfl_u128, shape.inner), total = 0;
    vfl_u128 *shares = VFL_NEW(arena, vfl_u128, shape.outer);
    const vfl_rlwe_ciphertext *key = NULL;
    double times[RUNS];

    VFL_TRY(vfl_arena_check(arena, err));
    randombytes_buf(vector, shape.inner * sizeof *vector);
    for (size_t i = 0; i < shape.inner; i++)
        total += vector[i] << VFL_LATTICE_CELL_BITS;
    vfl_lattice_public_key(lattice, wire);
    VFL_TRY(vfl_lattice_parse_key(lattice, &key, wire, err));
    for (size_t run = 0; run < RUNS; run++) {
        const double start = cpu_seconds();
        shares[0] = 0;
        vfl_lattice_encrypt(lattice, wire, &tiling, vector);
        VFL_TRY(vfl_lattice_reply(lattice, wire + asked, shares, &tiling,
                                  &(vfl_lattice_matrix){.write = write_ones}, key, wire, err));
        VFL_TRY(vfl_lattice_decrypt(lattice, shares, &tiling, wire + asked, err));
        times[run] = 1e9 * (cpu_seconds() - start) / ROWS;
        const vfl_i128 error = (vfl_i128)((shares[0] << VFL_LATTICE_FLOOD_BITS) - total);
        if (error / ((vfl_i128)2 << VFL_LATTICE_FLOOD_BITS) != 0)
            return vfl_fail(err, VFL_ENUMERIC, "the %s are wrong", name);
    }
    report(name, times, "nanoseconds a row");
    printf("  %18.1f bytes a row\n", (double)(asked + answered) / ROWS);
    return VFL_OK;
}

static vfl_status time_engine(const vfl_lattice_engine *engine, vfl_error *err)
{
    vfl_lattice *lattice = NULL;
    vfl_arena arena = {0};

    printf("%s, on %zu rows of %d columns\n", engine->name, ROWS, COLUMNS);
    time_transforms(engine);
    VFL_TRY(vfl_lattice_open(&lattice, engine, err));
    vfl_status status =
        time_product(lattice, &arena, "scores", (vfl_lattice_shape){ROWS, COLUMNS, 1}, err);
    if (status == VFL_OK)
        status = time_product(lattice, &arena, "sums", (vfl_lattice_shape){COLUMNS, ROWS, 1}, err);
    vfl_lattice_close(lattice);
    vfl_arena_free(&arena);
    return status;
}

int main(void)
{
    const vfl_lattice_engine *engines[] = {vfl_lattice_portable(), vfl_lattice_avx2(),
                                           vfl_lattice_ifma()};
    vfl_error err = {0};

    omp_set_num_threads(1);
    if (sodium_init() < 0)
        return 1;
    for (size_t k = 0; k < VFL_COUNT(engines); k++) {
        if (engines[k] != NULL && time_engine(engines[k], &err) != VFL_OK) {
            fprintf(stderr, "%s\n", err.message);
            return 1;
        }
    }
    return 0;
}
