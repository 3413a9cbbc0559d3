#include "fl/learn/whitening.h"

#include "core/dense/blas.h"
#include "core/solver/vector.h"

#include <string.h>

/* With L1 a coefficient may have to leave a collinear column, so the metric must cover every one.
 * Any such metric gives the same answer. */
#define L1_RIDGE 1e-4

static size_t party_count(const vfl_whitening *whitening)
{
    return vfl_problem_job(whitening->problem)->party_count;
}

static bool has_trend(const vfl_problem *problem)
{
    const vfl_party *party = problem->session->party;
    bool found = false;

    for (size_t p = VFL_GUEST; p < party->job->party_count; p++)
        found |= party->options[p].monotone != 0;
    return found;
}

vfl_status vfl_whitening_make(vfl_whitening *out, vfl_arena *arena, const vfl_objective *objective,
                              vfl_error *err)
{
    const vfl_problem *problem = objective->work->problem;
    vfl_sign *zeros = VFL_NEW(arena, vfl_sign, problem->size);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t j = 0; j < problem->size; j++)
        zeros[j] = VFL_SIGN_ZERO;
    *out = (vfl_whitening){.objective = objective,
                           .problem = problem,
                           .nonsmooth = objective->penalty.l1 > 0 || has_trend(problem)};
    out->ridge = objective->penalty.l2 + (out->nonsmooth ? L1_RIDGE * objective->variance : 0);
    for (size_t party = VFL_GUEST; party < party_count(out); party++) {
        const vfl_party_block *block = &problem->blocks[party];
        const vfl_basis_recipe recipe = {.gram = block->gram,
                                         .signs = objective->absent[party] ? zeros : block->signs,
                                         .size = block->size,
                                         .free = party == VFL_GUEST,
                                         .scale = objective->variance,
                                         .ridge = out->ridge};
        if (!block->closed)
            VFL_TRY(vfl_basis_make(&out->bases[party], arena, recipe, err));
        else if (!objective->absent[party])
            out->scales[party] = 1 / sqrt(objective->variance);
    }
    return VFL_OK;
}

void vfl_whiten_gradient(const vfl_whitening *whitening, double *out, const double *gradient)
{
    for (size_t party = VFL_GUEST; party < party_count(whitening); party++) {
        const vfl_party_block *block = &whitening->problem->blocks[party];
        if (block->closed)
            vfl_scale(out + block->first, whitening->scales[party], gradient + block->first,
                      block->size);
        else
            vfl_basis_hide(&whitening->bases[party], out + block->first, gradient + block->first);
    }
}

void vfl_unwhiten_step(const vfl_whitening *whitening, double *out, const double *step)
{
    for (size_t party = VFL_GUEST; party < party_count(whitening); party++) {
        const vfl_party_block *block = &whitening->problem->blocks[party];
        if (block->closed)
            vfl_scale(out + block->first, whitening->scales[party], step + block->first,
                      block->size);
        else
            vfl_basis_restore(&whitening->bases[party], out + block->first, step + block->first);
    }
}

double vfl_whitened_square(const vfl_whitening *whitening, const double *w)
{
    double sum = 0;

    for (size_t party = VFL_GUEST; party < party_count(whitening); party++) {
        const vfl_party_block *block = &whitening->problem->blocks[party];
        const double *own = w + block->first;
        sum += block->closed ? whitening->objective->variance * vfl_dot(own, own, block->size)
                             : vfl_quadratic(whitening->bases[party].metric, own, block->size);
    }
    return sum;
}

double vfl_whitening_gain(const vfl_whitening *whitening)
{
    double sum = 0;

    for (size_t party = VFL_GUEST; party < party_count(whitening); party++) {
        const vfl_basis *basis = &whitening->bases[party];
        double longest = fmax(1, whitening->problem->blocks[party].gain * whitening->scales[party]);
        for (size_t j = 0; j < basis->size; j++)
            longest = fmax(longest, vfl_norm(basis->map + j * basis->size, basis->size));
        sum += exp2(2 * round(log2(longest)));
    }
    return sum;
}

double vfl_whitening_threshold(const vfl_whitening *whitening, double *step, double *target,
                               const double *base, double threshold)
{
    for (size_t party = VFL_GUEST; party < party_count(whitening); party++) {
        const vfl_party_block *block = &whitening->problem->blocks[party];
        const size_t first = block->first;
        if (!block->closed) {
            vfl_basis_threshold(&whitening->bases[party], step + first, target + first,
                                base + first, threshold);
            continue;
        }
        memcpy(target + first, base + first, block->size * sizeof *target);
        vfl_add_scaled(target + first, whitening->scales[party], step + first, block->size);
    }
    return vfl_open_norm_1(whitening->problem, target) - vfl_open_norm_1(whitening->problem, base);
}

double *vfl_whitening_matrix(const vfl_whitening *whitening, vfl_arena *arena)
{
    const vfl_problem *problem = whitening->problem;
    double *matrix = VFL_NEW(arena, double, (problem->served * problem->size));

    for (size_t party = VFL_GUEST; party < party_count(whitening) && matrix != NULL; party++) {
        const vfl_party_block *block = &problem->blocks[party];
        const vfl_basis *basis = &whitening->bases[party];
        for (size_t j = 0; j < block->served; j++) {
            double *row = matrix + (block->served_first + j) * problem->size + block->first;
            if (block->map != NULL)
                vfl_scale(row, block->map[j].factor,
                          basis->map + block->map[j].coefficient * block->size, block->size);
            else
                memcpy(row, basis->map + j * block->size, block->size * sizeof *row);
        }
    }
    return matrix;
}

void vfl_add_ridge(double *out, size_t stride, const vfl_basis *basis, double ridge)
{
    const double *rows = basis->map + basis->free * basis->size;
    const int size = (int)basis->size;

    if (basis->size > basis->free)
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, size, size, size - (int)basis->free,
                    ridge, rows, size, rows, size, 1, out, (int)stride);
}

vfl_status vfl_whiten_matrix(double *out, const vfl_whitening *whitening, const double *matrix,
                             double factor, double ridge, vfl_error *err)
{
    const vfl_problem *problem = whitening->problem;
    const int served = (int)problem->served, size = (int)problem->size;
    vfl_arena arena = {0};
    const double *k = vfl_whitening_matrix(whitening, &arena);
    double *half = VFL_NEW(&arena, double, (problem->served * problem->size));
    const vfl_status status = vfl_arena_check(&arena, err);

    if (status == VFL_OK) {
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, served, size, served, factor, matrix,
                    served, k, size, 0, half, size);
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, size, size, served, 1, k, size, half,
                    size, 0, out, size);
        for (size_t party = VFL_GUEST; party < party_count(whitening); party++)
            vfl_add_ridge(out + problem->blocks[party].first * (problem->size + 1), problem->size,
                          &whitening->bases[party], ridge);
    }
    vfl_arena_free(&arena);
    return status;
}
