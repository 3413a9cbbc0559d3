#include "fl/mpc/inverse.h"

#include "core/dense/blas.h"
#include "core/paillier/lanes.h"
#include "core/solver/vector.h"

/* Each party's own block is near the identity. Quantising leaves less than this, of the largest. */
#define NULL_EIGENVALUE 1e-9
/* A query with more than this part of its squared length in the null space has no variance. */
#define NULL_PART 1e-6
#define MATRIX_BITS 52 /* fractional */
#define QUERY_BITS 52

/* out = the sum of v v' over `count` rows v of `vectors`. */
static void sum_outer_products(double *out, const double *vectors, size_t count, size_t size)
{
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (int)size, (int)size, (int)count, 1,
                vectors, (int)size, vectors, (int)size, 0, out, (int)size);
}

vfl_status vfl_inverse_find(vfl_inverse *out, vfl_arena *arena, double *hessian, vfl_error *err)
{
    const size_t size = out->size;
    double *eigenvalues = VFL_NEW(arena, double, size);
    size_t flat = 0;

    out->inverse = VFL_NEW(arena, double, (size * size));
    out->null = VFL_NEW(arena, double, (size * size));
    VFL_TRY(vfl_arena_check(arena, err));
    vfl_scale(hessian, 1 / out->rows, hessian, size * size);
    if (LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'L', (lapack_int)size, hessian, (lapack_int)size,
                       eigenvalues) != 0)
        return vfl_fail(err, VFL_ENUMERIC, "the Hessian could not be decomposed");
    while (flat < size &&
           eigenvalues[flat] < NULL_EIGENVALUE * fmin(1, fmax(eigenvalues[size - 1], 0.1)))
        flat++;
    for (size_t k = flat; k < size; k++)
        vfl_scale(hessian + k * size, 1 / sqrt(eigenvalues[k]), hessian + k * size, size);
    out->rank = size - flat;
    sum_outer_products(out->null, hessian, flat, size);
    sum_outer_products(out->inverse, hessian + flat * size, out->rank, size);
    return VFL_OK;
}

vfl_status vfl_inverse_sandwich(vfl_inverse *inverse, vfl_arena *arena, double *meat,
                                vfl_error *err)
{
    const int size = (int)inverse->size;
    double *half = VFL_NEW(arena, double, (inverse->size * inverse->size));

    VFL_TRY(vfl_arena_check(arena, err));
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size, size, size, 1 / inverse->rows,
                inverse->inverse, size, meat, size, 0, half, size);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size, size, size, 1, half, size,
                inverse->inverse, size, 0, meat, size);
    vfl_scale(inverse->inverse, 1, meat, inverse->size * inverse->size);
    return VFL_OK;
}

double vfl_inverse_variance(const vfl_inverse *inverse, const double *query)
{
    if (vfl_quadratic(inverse->null, query, inverse->size) >
        NULL_PART * vfl_dot(query, query, inverse->size))
        return NAN;
    return vfl_quadratic(inverse->inverse, query, inverse->size) / inverse->rows;
}

typedef struct {
    const double *queries;
    size_t size;
} questions;

/* What a unit query multiplies the upper triangle by. */
static void pair_up(const void *context, vfl_i128 *out, size_t set)
{
    const questions *all = context;
    const double *query = all->queries + set * all->size;
    const double square = fmax(vfl_dot(query, query, all->size), 1e-300);

    for (size_t j = 0; j < all->size; j++)
        for (size_t k = j; k < all->size; k++)
            *out++ = vfl_to_fixed(query[j] * query[k] * (j == k ? 1 : 2) / square, QUERY_BITS);
}

/* The learner gets each unit query's form in the inverter's matrix. */
static vfl_status ask(const double *matrix, size_t stride, vfl_party *party, vfl_arena *arena,
                      vfl_crypt *crypt, vfl_span block, vfl_queries asking, double *out,
                      vfl_error *err)
{
    const size_t entries = block.count * (block.count + 1) / 2, words = vfl_cipher_words(party),
                 inverter = vfl_first_party(party);
    vfl_i128 *fixed = VFL_NEW(arena, vfl_i128, entries);
    uint64_t *bases = VFL_NEW(arena, uint64_t, (entries * words));
    uint64_t *forms = VFL_NEW(arena, uint64_t, (asking.count * words)),
             *plain = VFL_NEW(arena, uint64_t, (asking.count * words));

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t j = 0, at = 0; j < block.count && party->self == inverter; j++)
        for (size_t k = j; k < block.count; k++)
            fixed[at++] =
                vfl_to_fixed(matrix[(block.first + j) * stride + block.first + k], MATRIX_BITS);
    if (party->self == inverter)
        VFL_TRY(vfl_crypt_encrypt(crypt, bases, (const uint64_t *)fixed, 2, entries, err));
    VFL_TRY(vfl_hand_over(party, inverter, asking.asker, "encrypted-inverse", bases, entries,
                          words * sizeof *bases, err));
    if (party->self == asking.asker)
        VFL_TRY(vfl_crypt_combine(crypt, forms, bases, entries, 1, asking.count, pair_up,
                                  &(questions){asking.queries, block.count}, err));
    if (asking.learner == asking.asker) {
        VFL_TRY(vfl_crypt_reveal(crypt, asking.asker, plain, forms, asking.count, err));
    } else {
        if (party->self == asking.asker)
            VFL_TRY(vfl_crypt_seal(crypt, forms, plain, asking.count, err));
        VFL_TRY(vfl_hand_over(party, asking.asker, inverter, "encrypted-variances", forms,
                              asking.count, words * sizeof *forms, err));
        if (party->self == inverter)
            VFL_TRY(vfl_crypt_decrypt(crypt, plain, forms, asking.count, err));
    }
    for (size_t j = 0; j < asking.count && party->self == asking.learner; j++)
        out[j] = vfl_crypt_number(crypt, plain + j * words / 2, MATRIX_BITS + QUERY_BITS);
    return VFL_OK;
}

vfl_status vfl_inverse_ask(const vfl_inverse *inverse, vfl_party *party, vfl_crypt *crypt,
                           vfl_span block, vfl_queries asking, double *out, vfl_error *err)
{
    vfl_arena arena = {0};

    if (asking.count == 0 || (party->self != asking.asker && party->self != vfl_first_party(party)))
        return VFL_OK;
    /* Whether the Hessian is singular depends on the labels, so a host that asks on the guest's
     * behalf is not told. It always asks about the null space too. */
    uint8_t singular = 1;
    if (asking.learner == asking.asker) {
        singular = inverse->rank < inverse->size;
        VFL_TRY(vfl_hand_over(party, vfl_first_party(party), asking.asker, "singular", &singular, 1,
                              1, err));
    }
    double *null_parts = VFL_NEW(&arena, double, asking.count);
    VFL_TRY(vfl_arena_check(&arena, err));
    vfl_status status =
        ask(inverse->inverse, inverse->size, party, &arena, crypt, block, asking, out, err);
    if (status == VFL_OK && singular)
        status =
            ask(inverse->null, inverse->size, party, &arena, crypt, block, asking, null_parts, err);
    for (size_t j = 0; j < asking.count && party->self == asking.learner; j++) {
        /* The inverter's own queries are of unit length. */
        const double *query =
            asking.learner == asking.asker ? asking.queries + j * block.count : NULL;
        out[j] *= null_parts[j] > NULL_PART
                      ? NAN
                      : (query != NULL ? vfl_dot(query, query, block.count) : 1) / inverse->rows;
    }
    vfl_arena_free(&arena);
    return status;
}
