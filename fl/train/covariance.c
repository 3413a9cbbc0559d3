/* The arbiter with a Hessian in the parties' secret bases: it inverts it, and gives each party
 * either its Newton step or its own block of the covariance. */
#include "core/solver/vector.h"
#include "fl/protocol/decrypt.h"
#include "fl/protocol/shares.h"
#include "fl/train/arbiter.h"

#include <cblas.h>
#include <lapacke.h>
#include <string.h>

/* Each party's own block is near the identity. Quantising and the series leave noise under this. */
#define NULL_EIGENVALUE 1e-10

/* out = the sum of v v' over `count` rows v of `vectors`. */
static void sum_outer_products(double *out, const double *vectors, size_t count, size_t size)
{
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (int)size, (int)size, (int)count, 1,
                vectors, (int)size, vectors, (int)size, 0, out, (int)size);
}

/* The Hessian is overwritten with its eigenvectors, smallest eigenvalue first. */
static vfl_status invert(vfl_arbiter *arbiter, double *hessian, double *eigenvalues, vfl_error *err)
{
    const size_t size = arbiter->size;
    size_t flat = 0;

    if (LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'L', (lapack_int)size, hessian, (lapack_int)size,
                       eigenvalues) != 0)
        return vfl_fail(err, VFL_ENUMERIC, "the Hessian could not be decomposed");
    while (flat < size && eigenvalues[flat] < NULL_EIGENVALUE)
        flat++;
    for (size_t k = flat; k < size; k++)
        vfl_scale(hessian + k * size, 1 / sqrt(eigenvalues[k]), hessian + k * size, size);
    arbiter->rank = size - flat;
    sum_outer_products(arbiter->null, hessian, flat, size);
    sum_outer_products(arbiter->inverse, hessian + flat * size, arbiter->rank, size);
    return VFL_OK;
}

static vfl_status assemble(vfl_arbiter *arbiter, vfl_arena *arena, vfl_error *err)
{
    const vfl_problem *problem = &arbiter->problem;
    const size_t size = arbiter->size;
    double *hessian = VFL_NEW(arena, double, (size * size));
    double *block = VFL_NEW(arena, double, (VFL_MAX_GROUP * size));
    size_t owner = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    for (vfl_span lanes = {0}; vfl_problem_next_block(problem, &owner, &lanes);) {
        double *rows = hessian + (vfl_problem_offset(problem, owner) + lanes.first) * size;

        for (size_t peer = VFL_GUEST; peer < problem->job->party_count; peer++) {
            const size_t count = problem->columns[peer];

            VFL_TRY(vfl_disclose_take(arbiter->party, peer, block, count, problem->hessian,
                                      lanes.count, err));
            for (size_t l = 0; l < lanes.count; l++)
                vfl_scale(rows + l * size + vfl_problem_offset(problem, peer),
                          vfl_problem_hessian_unit(problem), block + l * count, count);
        }
    }
    return invert(arbiter, hessian, block, err);
}

vfl_status vfl_take_hessian(vfl_arbiter *arbiter, vfl_error *err)
{
    vfl_party *party = arbiter->party;
    vfl_arena arena = {0};

    if (arbiter->problem.sharing == VFL_BY_SERIES)
        VFL_TRY(vfl_shares_deal(party, VFL_SERIES_VARIANCE,
                                vfl_party_rows(party, (vfl_span){0, arbiter->problem.terms.rows}),
                                1, err));
    if (!party->leader)
        return VFL_OK;
    if (arbiter->inverse == NULL) {
        arbiter->inverse = VFL_NEW(&party->arena, double, (arbiter->size * arbiter->size));
        arbiter->null = VFL_NEW(&party->arena, double, (arbiter->size * arbiter->size));
        VFL_TRY(vfl_arena_check(&party->arena, err));
    }
    const vfl_status status = assemble(arbiter, &arena, err);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_serve_newton_step(vfl_arbiter *arbiter, vfl_error *err)
{
    const size_t size = arbiter->size;
    double *gradient = VFL_NEW(&arbiter->party->arena, double, size);
    double *step = VFL_NEW(&arbiter->party->arena, double, size);

    VFL_TRY(vfl_arena_check(&arbiter->party->arena, err));
    VFL_TRY(vfl_collect(arbiter, "hidden-gradient", NULL, gradient, err));
    for (size_t j = 0; j < size; j++)
        step[j] = -vfl_dot(arbiter->inverse + j * size, gradient, size);
    return vfl_distribute(arbiter, "direction", NULL, step, err);
}

static vfl_status send_blocks(vfl_arbiter *arbiter, vfl_arena *arena, size_t peer, double factor,
                              vfl_error *err)
{
    const size_t count = arbiter->problem.columns[peer];
    const size_t first = vfl_problem_offset(&arbiter->problem, peer);
    double *blocks = VFL_NEW(arena, double, (2 * count * count));

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t j = 0; j < count; j++) {
        const size_t at = (first + j) * arbiter->size + first;
        vfl_scale(blocks + j * count, factor, arbiter->inverse + at, count);
        memcpy(blocks + (count + j) * count, arbiter->null + at, count * sizeof *blocks);
    }
    return vfl_net_send(arbiter->party->net, peer, "covariance", blocks, 2 * count * count,
                        sizeof *blocks, err);
}

static vfl_status serve_covariance(vfl_arbiter *arbiter, vfl_arena *arena, vfl_error *err)
{
    const vfl_problem *problem = &arbiter->problem;
    const size_t size = arbiter->size;
    double *centring = VFL_NEW(arena, double, size);
    double factor = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_collect(arbiter, "hidden-centring", &factor, centring, err));
    if (problem->job->model.family == VFL_GAUSSIAN) /* a negative variance stands for none */
        factor = problem->terms.rows > arbiter->rank
                     ? factor / (double)(problem->terms.rows - arbiter->rank)
                     : -1;
    for (size_t peer = VFL_GUEST; peer < problem->job->party_count; peer++)
        VFL_TRY(send_blocks(arbiter, arena, peer, factor, err));

    const double intercept[2] = {factor * vfl_quadratic(arbiter->inverse, centring, size),
                                 vfl_quadratic(arbiter->null, centring, size) /
                                     vfl_dot(centring, centring, size)};
    return vfl_net_send(arbiter->party->net, VFL_GUEST, "covariance", intercept, 2,
                        sizeof *intercept, err);
}

vfl_status vfl_serve_covariance(vfl_arbiter *arbiter, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = serve_covariance(arbiter, &arena, err);

    vfl_arena_free(&arena);
    return status;
}
