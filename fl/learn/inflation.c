#include "fl/learn/inflation.h"

#include "core/dense/cholesky.h"
#include "core/solver/vector.h"
#include "fl/data/apply_weights.h"
#include "fl/mpc/curvature.h"

#include <string.h>

#define RIDGE 1e-10 /* so that both of two equal columns are inflated */

vfl_status vfl_inflation_factors(double *out, const double *gram, const vfl_sign *signs,
                                 size_t size, vfl_error *err)
{
    vfl_arena arena = {0};
    double *inverse = VFL_NEW(&arena, double, (size * size));
    bool *collinear = VFL_NEW(&arena, bool, size);
    const vfl_status status = vfl_arena_check(&arena, err);

    if (status == VFL_OK) {
        memcpy(inverse, gram, size * size * sizeof *gram);
        for (size_t j = 0; j < size; j++)
            inverse[j * size + j] *= signs[j] == VFL_SIGN_ZERO ? 0 : 1 + RIDGE;
        vfl_cholesky(inverse, size, collinear);
        vfl_cholesky_invert(inverse, size, collinear);
        for (size_t j = 0; j < size; j++)
            out[j] = inverse[j * size + j] * (gram[j * size + j] - gram[j] * gram[j] / gram[0]);
    }
    vfl_arena_free(&arena);
    return status;
}

/* The pooled Gram matrix, by coefficient. */
static vfl_status find_gram(double *out, vfl_problem *problem, vfl_arena *arena, vfl_error *err)
{
    const size_t served = problem->served, size = problem->size;
    double *whole = VFL_NEW(arena, double, (served * served));
    double *half = VFL_NEW(arena, double, (served * size)),
           *column = VFL_NEW(arena, double, served);

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_ask_open_curvature(whole, problem->session,
                                   &(vfl_curvature_task){.part = VFL_ALL_ROWS}, err));
    for (size_t j = 0; j < served; j++)
        vfl_from_served_sums(problem, half + j * size, whole + j * served);
    for (size_t k = 0; k < size; k++) {
        for (size_t j = 0; j < served; j++)
            column[j] = half[j * size + k];
        vfl_from_served_sums(problem, out + k * size, column);
    }
    return VFL_OK;
}

/* Of two columns with the same grade, the later goes. *owner is left as it is if no host's is
 * worse. */
static void find_worst_host(vfl_inflated *worst, size_t *owner, const vfl_problem *problem,
                            const double *factors)
{
    const vfl_job *job = vfl_problem_job(problem);

    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++) {
        const vfl_party_block *block = &problem->blocks[host];
        for (size_t j = 0; j < block->size; j++) {
            const vfl_inflated found = vfl_inflated_of(job, j, factors[block->first + j]);
            if (block->whole[j] && block->signs[j] != VFL_SIGN_ZERO && found.grade > 0 &&
                found.grade >= worst->grade) {
                *worst = found;
                *owner = host;
            }
        }
    }
}

static vfl_status drop(vfl_problem *problem, size_t owner, vfl_inflated worst, vfl_error *err)
{
    vfl_party_block *block = &problem->blocks[owner];

    if (owner == VFL_GUEST) {
        VFL_TRY(vfl_dataset_drop_inflated(problem->data, worst, err));
        block->signs = vfl_dataset_signs(problem->data);
        return vfl_arena_check(&problem->data->arena, err);
    }
    block->signs[worst.column] = VFL_SIGN_ZERO;
    size_t served = worst.column;
    while (block->map != NULL && block->map[served].coefficient < worst.column)
        served++;
    problem->dropped[block->served_first + served] = worst.vif;
    if (!vfl_problem_job(problem)->share_model)
        vfl_note(problem->data->notes,
                 "column %zu of %s is dropped: its VIF among all parties' columns, %.3g, is over "
                 "model.max_vif",
                 (size_t)worst.column + 1, vfl_problem_job(problem)->parties[owner].name,
                 worst.vif);
    return VFL_OK;
}

static vfl_status drop_all(vfl_problem *problem, vfl_arena *arena, vfl_error *err)
{
    const size_t size = problem->size;
    double *gram = VFL_NEW(arena, double, (size * size)), *factors = VFL_NEW(arena, double, size);
    vfl_sign *signs = VFL_NEW(arena, vfl_sign, size);

    VFL_TRY(find_gram(gram, problem, arena, err));
    for (;;) {
        size_t owner = VFL_GUEST;
        for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++) {
            const vfl_party_block *block = &problem->blocks[party];
            memcpy(signs + block->first, block->signs, block->size * sizeof *signs);
        }
        VFL_TRY(vfl_inflation_factors(factors, gram, signs, size, err));
        vfl_inflated worst = vfl_dataset_most_inflated(problem->data, factors);
        find_worst_host(&worst, &owner, problem, factors);
        if (worst.grade == 0)
            return VFL_OK;
        VFL_TRY(drop(problem, owner, worst, err));
    }
}

vfl_status vfl_drop_inflated(vfl_problem *problem, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = drop_all(problem, &arena, err);

    vfl_arena_free(&arena);
    return status;
}
