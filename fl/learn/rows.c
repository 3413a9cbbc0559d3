#include "fl/learn/rows.h"

#include "core/paillier/lanes.h"

#include <math.h>
#include <string.h>

#define MAX_LINEAR_SCORE 0x1p20 /* what the layouts have room for */
#define MAX_SCORE 0x1p28
#define PARALLEL 50000 /* rows that are worth a team of threads */

vfl_status vfl_rows_start(vfl_row_work *work, vfl_subset subset, size_t lanes, vfl_error *err)
{
    const size_t count = vfl_has_data(work->problem->party) ? lanes * subset.span.count : 0;

    work->subset = subset;
    work->lanes = lanes;
    if (work->room >= count + lanes)
        return VFL_OK;
    vfl_arena_free(&work->arena);
    work->room = count + lanes;
    work->responses =
        VFL_NEW(&work->arena, const vfl_response *, vfl_max(lanes, work->problem->lanes));
    work->scores = VFL_NEW(&work->arena, double, work->room);
    work->values = VFL_NEW(&work->arena, vfl_i128, work->room);
    work->integrals = VFL_NEW(&work->arena, vfl_i128, work->room);
    work->arguments = work->factors = NULL;
    return vfl_arena_check(&work->arena, err);
}

vfl_status vfl_rows_score(vfl_row_work *work, size_t lane, const vfl_response *response,
                          vfl_dense *dense, const double *w, vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    const vfl_span span = work->subset.span;
    const double limit =
        problem->form.terms->shape == VFL_SHAPE_LINE ? MAX_LINEAR_SCORE : MAX_SCORE;
    const double *offset = problem->guest ? response->offset : NULL;
    bool sound = true;

    if (!vfl_has_data(problem->party))
        return VFL_OK;
    double *scores = work->scores + lane * span.count;
    work->responses[lane] = response;
    VFL_TRY(vfl_dense_scores(dense, scores, w, 1, span.first, span.count, err));
#pragma omp parallel for reduction(&& : sound) if (span.count > PARALLEL)
    for (size_t i = 0; i < span.count; i++) {
        scores[i] += offset != NULL ? offset[vfl_rows_number(&work->subset, i)] : 0;
        sound = sound && fabs(scores[i]) < limit;
    }
    if (sound)
        return VFL_OK;
    if (problem->party->job->train.solver == VFL_SOLVER_MINIBATCH)
        return vfl_fail(err, VFL_ENUMERIC, "the fit has diverged; lower train.learning_rate");
    return vfl_fail(
        err, VFL_ENUMERIC,
        "the fit has diverged; raise model.l2, or look for extreme cells with vfl check");
}

vfl_u128 vfl_rows_total(const vfl_i128 *values, size_t count, double factor)
{
    vfl_u128 sum = 0;

#pragma omp parallel for reduction(+ : sum) if (count > PARALLEL)
    for (size_t i = 0; i < count; i++)
        sum += (vfl_u128)values[i];
    return sum * (vfl_u128)vfl_to_fixed(factor, VFL_LOSS_BITS - VFL_SHARE_BITS);
}

vfl_status vfl_rows_share(vfl_row_work *work, const vfl_term *term, vfl_precision precision,
                          vfl_u128 *losses, vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    const size_t rows = work->subset.span.count, own = vfl_has_data(problem->party) ? rows : 0;
    const bool factored = vfl_term_is_factored(problem, term),
               has_factors = factored && problem->guest;
    const double rate =
        term->rate *
        (factored || term->shape != VFL_SHAPE_LINE ? 1 : term->a0 / problem->terms.scale);
    const double shift = problem->guest ? term->shift : 0;
    const bool as_they_are = rate == 1 && shift == 0;

    if (!as_they_are && work->arguments == NULL)
        work->arguments = VFL_NEW(&work->arena, double, work->room);
    if (has_factors && work->factors == NULL)
        work->factors = VFL_NEW(&work->arena, double, work->room);
    VFL_TRY(vfl_arena_check(&work->arena, err));
#pragma omp parallel for if (work->lanes * own > PARALLEL)
    for (size_t at = 0; at < (as_they_are && !has_factors ? 0 : work->lanes * own); at++) {
        if (!as_they_are)
            work->arguments[at] = rate * work->scores[at] + shift;
        if (has_factors)
            work->factors[at] =
                vfl_row_factor(problem, work->responses[at / rows],
                               vfl_rows_number(&work->subset, at % rows), term->a0, term->a1);
    }
    vfl_sharing task = {term->shape,
                        precision,
                        (unsigned)problem->terms.factor_bits,
                        factored,
                        work->lanes * rows,
                        as_they_are ? work->scores : work->arguments,
                        work->factors,
                        work->values,
                        work->integrals,
                        .with_integrals = losses != NULL && term->shape == VFL_SHAPE_SIGMOID};
    VFL_TRY(problem->scheme->share(problem->party, &task, err));
    work->clipped |= task.clipped;
    for (size_t lane = 0; lane < work->lanes && losses != NULL && term->shape != VFL_SHAPE_LINE;
         lane++)
        losses[lane] +=
            vfl_rows_total((task.with_integrals ? work->integrals : work->values) + lane * own, own,
                           1 / term->rate);
    return VFL_OK;
}

vfl_status vfl_rows_share_terms(vfl_row_work *work, vfl_precision precision, vfl_u128 *losses,
                                vfl_error *err)
{
    const vfl_form *form = &work->problem->form;
    const size_t values =
        vfl_has_data(work->problem->party) ? work->lanes * work->subset.span.count : 0;

    for (size_t k = 0; k < form->count; k++) {
        if (k > 0) /* such forms have no sigmoid, which would need the room */
            memcpy(work->integrals, work->values, values * sizeof *work->values);
        VFL_TRY(vfl_rows_share(work, &form->terms[k], precision, losses, err));
        for (size_t at = 0; at < values && k > 0; at++)
            work->values[at] += work->integrals[at];
    }
    return VFL_OK;
}
