#include "core/solver/basis.h"

#include "core/dense/blas.h"
#include "core/dense/cholesky.h"
#include "core/solver/vector.h"

#include <sodium.h>
#include <string.h>

#define MAX_SWEEPS 2000
#define NEARLY_FLAT 0.25 /* an eigenvalue, where a whole basis would leave 1 */
#define QUITE_FLAT 1e-9

/* The Q of a normal matrix, signed so that R's diagonal is positive. */
vfl_status vfl_random_rotation(double *q, vfl_arena *arena, size_t size, const uint8_t *seed,
                               vfl_error *err)
{
    const lapack_int n = (lapack_int)size;
    uint32_t *draws = VFL_NEW(arena, uint32_t, (2 * size * size));
    double *reflectors = VFL_NEW(arena, double, size);
    double *signs = VFL_NEW(arena, double, size);
    uint8_t fresh[VFL_ROTATION_SEED_BYTES];

    VFL_TRY(vfl_arena_check(arena, err));
    randombytes_buf(fresh, sizeof fresh);
    randombytes_buf_deterministic(draws, 2 * size * size * sizeof *draws,
                                  seed != NULL ? seed : fresh);
    sodium_memzero(fresh, sizeof fresh);
    for (size_t i = 0; i < size * size; i++)
        q[i] = sqrt(-2 * log((draws[2 * i] + 0.5) * 0x1p-32)) *
               cos(2 * M_PI * 0x1p-32 * draws[2 * i + 1]);

    if (LAPACKE_dgeqrf(LAPACK_COL_MAJOR, n, n, q, n, reflectors) != 0)
        return vfl_no_memory(err);
    for (size_t j = 0; j < size; j++)
        signs[j] = copysign(1, q[j * size + j]);
    if (LAPACKE_dorgqr(LAPACK_COL_MAJOR, n, n, n, q, n, reflectors) != 0)
        return vfl_no_memory(err);
    for (size_t j = 0; j < size; j++)
        vfl_scale(q + j * size, signs[j], q + j * size, size);
    return VFL_OK;
}

/* One block of the map. It clears the rest of that block's rows of the metric. */
static vfl_status map_block(vfl_basis *basis, vfl_arena *scratch, vfl_span block,
                            const uint8_t *seed, vfl_error *err)
{
    const size_t size = block.count, corner = block.first * (basis->size + 1);
    double *factor = VFL_NEW(scratch, double, (size * size));
    double *map = size == basis->size ? basis->map : VFL_NEW(scratch, double, (size * size));
    bool *collinear = basis->collinear + block.first;

    VFL_TRY(vfl_arena_check(scratch, err));
    VFL_TRY(vfl_random_rotation(map, scratch, size, seed, err));
    for (size_t j = 0; j < size; j++) {
        double *row = basis->metric + (block.first + j) * basis->size;
        memcpy(factor + j * size, row + block.first, size * sizeof *row);
        memset(row, 0, basis->size * sizeof *row);
        memcpy(row + block.first, factor + j * size, size * sizeof *row);
    }
    vfl_cholesky(factor, size, collinear);
    for (size_t j = 0; j < size; j++)
        if (collinear[j])
            memset(map + j * size, 0, size * sizeof *map);
    cblas_dtrsm(CblasRowMajor, CblasLeft, CblasLower, CblasTrans, CblasNonUnit, (int)size,
                (int)size, 1, factor, (int)size, map, (int)size);
    for (size_t j = 0; j < size; j++)
        memmove(basis->map + corner + j * basis->size, map + j * size, size * sizeof *map);
    return VFL_OK;
}

static vfl_status make_map(vfl_basis *basis, vfl_arena *scratch, vfl_basis_recipe recipe,
                           vfl_error *err)
{
    const vfl_blocks blocks = {basis->size, recipe.later_blocks};
    uint8_t *seed = VFL_NEW(scratch, uint8_t, VFL_ROTATION_SEED_BYTES);

    VFL_TRY(vfl_arena_check(scratch, err));
    for (uint64_t block = 0; block <= blocks.later; block++) {
        if (recipe.seed != NULL)
            crypto_generichash(seed, VFL_ROTATION_SEED_BYTES, (const uint8_t *)&block, sizeof block,
                               recipe.seed, VFL_ROTATION_SEED_BYTES);
        VFL_TRY(map_block(basis, scratch, vfl_block_columns(blocks, block),
                          recipe.seed != NULL ? seed : NULL, err));
    }
    return VFL_OK;
}

vfl_status vfl_basis_make(vfl_basis *out, vfl_arena *arena, vfl_basis_recipe recipe, vfl_error *err)
{
    const size_t size = recipe.size;
    const vfl_sign *signs = recipe.signs;
    vfl_arena scratch = {0};

    *out = (vfl_basis){.size = size,
                       .free = recipe.free,
                       .signs = signs,
                       .metric = VFL_NEW(arena, double, (size * size)),
                       .map = VFL_NEW(arena, double, (size * size)),
                       .collinear = VFL_NEW(arena, bool, size),
                       .work = VFL_NEW(arena, double, (2 * size))};
    VFL_TRY(vfl_arena_check(arena, err));
    vfl_scale(out->metric, recipe.scale, recipe.gram, size * size);
    for (size_t j = recipe.free; j < size; j++)
        out->metric[j * size + j] += recipe.ridge;
    for (size_t at = 0; at < size * size; at++)
        if (signs[at / size] == VFL_SIGN_ZERO || signs[at % size] == VFL_SIGN_ZERO)
            out->metric[at] = 0;

    const vfl_status status = size > 0 ? make_map(out, &scratch, recipe, err) : VFL_OK;
    vfl_arena_free(&scratch);
    return status;
}

static vfl_status find_flat(double *out, size_t *count, size_t most, const vfl_basis *basis,
                            vfl_basis_recipe recipe, vfl_arena *scratch, vfl_error *err)
{
    const size_t size = basis->size;
    const int n = (int)size;
    double *half = VFL_NEW(scratch, double, (size * size));
    double *matrix = VFL_NEW(scratch, double, (size * size));
    double *values = VFL_NEW(scratch, double, size);
    lapack_int *support = VFL_NEW(scratch, lapack_int, (2 * size));
    lapack_int found = 0;

    VFL_TRY(vfl_arena_check(scratch, err));
    memcpy(half, basis->map, size * size * sizeof *half);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, recipe.scale, recipe.gram, n,
                basis->map, n, recipe.ridge, half, n);
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, n, n, n, 1, basis->map, n, half, n, 0,
                matrix, n);
    if (LAPACKE_dsyevr(LAPACK_COL_MAJOR, 'V', 'I', 'L', n, matrix, n, 0, 0, 1, (int)most + 1, 0,
                       &found, values, half, n, support) != 0)
        return vfl_fail(err, VFL_ENUMERIC, "the Gram matrix could not be decomposed");
    *count = SIZE_MAX;
    if (values[0] < QUITE_FLAT || values[most] < NEARLY_FLAT)
        return VFL_OK;
    for (*count = 0; values[*count] < NEARLY_FLAT; ++*count)
        vfl_scale(out + *count * size, sqrt(1 / values[*count] - 1), half + *count * size, size);
    return VFL_OK;
}

vfl_status vfl_basis_flat_directions(double *out, size_t *count, size_t most,
                                     const vfl_basis *basis, vfl_basis_recipe recipe,
                                     vfl_error *err)
{
    vfl_arena scratch = {0};
    const vfl_status status = find_flat(out, count, most, basis, recipe, &scratch, err);

    vfl_arena_free(&scratch);
    return status;
}

static void multiply(double *out, const double *matrix, const double *vector, size_t size)
{
    for (size_t j = 0; j < size; j++)
        out[j] = vfl_dot(matrix + j * size, vector, size);
}

void vfl_basis_hide(const vfl_basis *basis, double *out, const double *gradient)
{
    memset(out, 0, basis->size * sizeof *out);
    for (size_t j = 0; j < basis->size; j++)
        vfl_add_scaled(out, gradient[j], basis->map + j * basis->size, basis->size);
}

void vfl_basis_restore(const vfl_basis *basis, double *out, const double *step)
{
    multiply(out, basis->map, step, basis->size);
}

void vfl_basis_coordinates(const vfl_basis *basis, double *out, const double *coefficients)
{
    double *image = basis->work + basis->size;

    multiply(image, basis->metric, coefficients, basis->size);
    vfl_basis_hide(basis, out, image); /* T^-1 = T' M */
}

/* One sweep of coordinate descent, keeping slope = M (target - wanted). Gives the largest move. */
static double sweep(const vfl_basis *basis, double *target, double *slope, double threshold)
{
    double largest = 0;

    for (size_t j = 0; j < basis->size; j++) {
        const double *row = basis->metric + j * basis->size;
        const double free = target[j] - slope[j] / row[j];
        const double pull = j < basis->free ? 0 : threshold / row[j];
        const double next =
            vfl_sign_allow(basis->signs[j], fabs(free) > pull ? free - copysign(pull, free) : 0);

        if (next != target[j])
            vfl_add_scaled(slope, next - target[j], row, basis->size);
        largest = fmax(largest, fabs(next - target[j]) * sqrt(row[j]));
        target[j] = next;
    }
    return largest;
}

/* In the coefficients this is a small lasso, in the metric M, around base + T step. */
void vfl_basis_threshold(const vfl_basis *basis, double *step, double *target, const double *base,
                         double threshold)
{
    const size_t size = basis->size;
    double *offset = basis->work;
    double *slope = basis->work + size;

    vfl_basis_restore(basis, offset, step);
    for (size_t j = 0; j < size; j++)
        offset[j] = target[j] - base[j] - offset[j];
    multiply(slope, basis->metric, offset, size);
    for (size_t sweeps = 0; sweeps < MAX_SWEEPS; sweeps++)
        if (sweep(basis, target, slope, threshold) < 1e-12)
            break;

    for (size_t j = 0; j < size; j++)
        offset[j] = target[j] - base[j];
    vfl_basis_coordinates(basis, step, offset);
}
