#include "fl/learn/sample.h"

#include "core/privacy/crowd.h"
#include "core/privacy/exposure.h"
#include "fl/mpc/sample.h"

#define LEAST_ROWS 3072
#define FRACTION 16 /* of the rows, at first; at most a quarter */
#define MOST_COLUMNS 1000

/* The sample may hold few people, since rows that the guest does not use have no weight. */
static vfl_status singles_out_a_row(bool *out, const vfl_problem *problem, vfl_error *err)
{
    const vfl_design *design = &problem->session->designs[VFL_TRAINING];
    const size_t rows = design->sample.rows;
    vfl_arena arena = {0};
    double *weights = problem->responses->weight != NULL ? VFL_NEW(&arena, double, rows) : NULL;
    size_t count = 0;

    VFL_TRY(vfl_arena_check(&arena, err));
    for (size_t i = 0; i < rows && weights != NULL; i++)
        weights[i] = problem->responses->weight[design->sample.index[i]];
    const vfl_status status =
        vfl_rows_singled_out(&count, &design->sample.x, (vfl_span){0, rows}, weights, err);
    vfl_arena_free(&arena);
    const vfl_crowd crowd = vfl_crowd_of(problem->responses->weight, design->own.group,
                                         (vfl_rows){rows, design->sample.index});
    *out = count > 0 || !vfl_crowd_is_enough(crowd);
    return status;
}

vfl_status vfl_choose_sample(vfl_problem *problem, vfl_error *err)
{
    if (problem->served > MOST_COLUMNS)
        return VFL_OK;
    for (size_t fraction = FRACTION; fraction >= 4; fraction /= 2) {
        const size_t rows = problem->rows / fraction;
        if (rows < LEAST_ROWS)
            continue;
        bool alike = false, singled_out = false;
        VFL_TRY(vfl_ask_sample(&alike, problem->session, rows, err));
        if (alike)
            VFL_TRY(singles_out_a_row(&singled_out, problem, err));
        if (alike && !singled_out)
            return VFL_OK;
    }
    problem->session->designs[VFL_TRAINING].sample.rows = 0;
    return VFL_OK;
}

bool vfl_fit_can_sample(const vfl_problem *problem)
{
    return vfl_sample_rows(problem) > 0 &&
           vfl_problem_job(problem)->train.max_passes >= (size_t)2 * VFL_MOST_SAMPLE_PASSES;
}
