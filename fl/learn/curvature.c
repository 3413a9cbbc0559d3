#include "fl/learn/curvature.h"

#include "core/solver/vector.h"
#include "fl/learn/sample.h"
#include "fl/mpc/curvature.h"

#include <string.h>

/* What a metric may cost, in its rows times all the columns, for each training row. A small job can
 * afford any, and one that no penalty steadies needs the Gram matrix at any price. */
#define HESSIAN_A_PASS 8.0 /* what costs as much as a pass */
#define TWO_PARTY_HESSIAN_A_PASS 4.0
#define TWO_PARTY_SAVED_PASSES 5  /* by a Hessian at the sample's optimum */
#define TWO_PARTY_GRAM_COLUMNS 64 /* beyond these, more passes on the sample cost less */
#define LEAST_HESSIAN_PRICE 2     /* passes */
#define GRAM_BUDGET 400.0
#define TWO_PARTY_GRAM_BUDGET 48.0
#define TWO_PARTY_HESSIAN_BUDGET 4000.0 /* in its rows times the square of the columns */
#define TWO_PARTY_LEAST_ROWS 8192       /* with fewer, more passes cost less than a Hessian */
#define ROTATION_BUDGET 30.0            /* in the cube of the columns */
#define SMALL_WORK 2e8                  /* rows times the square of the columns */
#define MOST_METRIC_COLUMNS 1000
#define STEADYING_L2 1e-7
#define STEADYING_ROWS 0.1 /* or a penalty that weighs as much as this many rows */

static size_t measured_rows(const vfl_problem *problem)
{
    return vfl_sample_rows(problem) > 0 ? vfl_sample_rows(problem) : problem->rows;
}

/* Of a closed metric we get only the inverse's products, which are not enough where there are
 * corners. */
static bool can_stay_closed(const vfl_whitening *whitening)
{
    const vfl_job *job = vfl_problem_job(whitening->problem);
    bool can = !whitening->nonsmooth;

    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        can &= whitening->problem->blocks[host].closed && !whitening->objective->absent[host];
    return can;
}

vfl_curvature vfl_curvature_plan(const vfl_whitening *whitening)
{
    const vfl_problem *problem = whitening->problem;
    const vfl_job *job = vfl_problem_job(problem);
    const vfl_penalty penalty = whitening->objective->penalty;
    const double size = (double)problem->served, all = (double)problem->rows;
    const double rows = (double)measured_rows(problem);
    const bool cheap = !job->two_party, small = rows * size * size < SMALL_WORK;
    const bool unsteady =
        job->train.solver == VFL_SOLVER_DIRECT ||
        (penalty.l2 < fmin(STEADYING_L2, STEADYING_ROWS / all) && penalty.l1 == 0);
    const bool lattice = job->cipher == VFL_CIPHER_LATTICE;
    const double a_pass = cheap || lattice ? HESSIAN_A_PASS : TWO_PARTY_HESSIAN_A_PASS;
    const double budget = cheap ? GRAM_BUDGET : TWO_PARTY_GRAM_BUDGET;
    vfl_curvature plan = {.whitening = whitening,
                          .hessian_price = LEAST_HESSIAN_PRICE,
                          .open = vfl_design_is_open(&problem->session->designs[VFL_TRAINING])};

    /* Two parties' Hessian is dear, and too rough to show a direction that is quite flat. */
    const bool affordable = cheap || (!unsteady && all >= TWO_PARTY_LEAST_ROWS &&
                                      rows * size * size <= TWO_PARTY_HESSIAN_BUDGET * all &&
                                      (lattice || size * size * size <= ROTATION_BUDGET * all));

    plan.gram_pays = (plan.open || (affordable && can_stay_closed(whitening))) &&
                     size <= MOST_METRIC_COLUMNS &&
                     (unsteady || (cheap && small) || rows * size <= budget * all);
    plan.hessian_pays = plan.gram_pays && affordable &&
                        (problem->form.information.shape != VFL_SHAPE_ONE || problem->weighted);
    if (!small || !cheap)
        plan.hessian_price = vfl_max(plan.hessian_price, (size_t)(rows * size / all / a_pass));
    plan.sample_price =
        cheap ? plan.hessian_price : vfl_max(plan.hessian_price, (size_t)(size / a_pass));
    plan.hessian_after_sample =
        plan.hessian_price <= (cheap ? LEAST_HESSIAN_PRICE : TWO_PARTY_SAVED_PASSES);
    if (!cheap && !plan.open && size > TWO_PARTY_GRAM_COLUMNS && vfl_fit_can_sample(problem))
        plan.gram_pays = false;
    return plan;
}

void vfl_curvature_free(vfl_curvature *curvature)
{
    vfl_metric_free(&curvature->metric);
}

/* The task's matrix, times `unit`, is the mean curvature on the served columns. */
static vfl_status measure_openly(vfl_curvature *curvature, vfl_arena *arena, double *null,
                                 const vfl_curvature_task *task, double unit, vfl_error *err)
{
    const vfl_whitening *whitening = curvature->whitening;
    const vfl_problem *problem = whitening->problem;
    double *served = VFL_NEW(arena, double, (problem->served * problem->served));
    double *whitened = VFL_NEW(arena, double, (problem->size * problem->size));

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_ask_open_curvature(served, problem->session, task, err));
    VFL_TRY(vfl_whiten_matrix(whitened, whitening, served, unit, whitening->ridge, err));
    return vfl_metric_set(&curvature->metric, null, whitened, problem->size, err);
}

/* Every party's u is its columns in the solver's coordinates, times the root of the variance. */
static vfl_status measure_closed(double *least, const vfl_whitening *whitening, vfl_arena *arena,
                                 double *null, vfl_curvature_task task, double unit, vfl_error *err)
{
    const vfl_basis *basis = &whitening->bases[VFL_GUEST];
    const double variance = whitening->objective->variance;
    double *map = VFL_NEW(arena, double, (basis->size * basis->size));
    double *penalty = VFL_NEW(arena, double, (basis->size * basis->size));

    VFL_TRY(vfl_arena_check(arena, err));
    task.map = map;
    task.own_penalty = penalty;
    task.penalty = whitening->ridge / unit;
    vfl_scale(map, sqrt(variance), basis->map, basis->size * basis->size);
    vfl_add_ridge(penalty, basis->size, basis, task.penalty * variance);
    return vfl_ask_metric(least, null, whitening->problem->session, &task, unit / variance, err);
}

vfl_status vfl_measure_curvature(vfl_curvature *curvature, vfl_lbfgs *solver, double *null,
                                 const double *w, vfl_precision precision, vfl_error *err)
{
    const vfl_objective *objective = curvature->whitening->objective;
    const vfl_problem *problem = curvature->whitening->problem;
    const vfl_shape shape = problem->form.information.shape;
    const bool rough =
        shape == VFL_SHAPE_SIGMOID || (shape == VFL_SHAPE_SLOPE && precision != VFL_FINEST);
    const vfl_precision biased = vfl_is_noisy(precision) ? VFL_COARSE : precision;
    const double error = rough ? vfl_precision_error(biased) : ldexp(1, -VFL_SHARE_BITS);
    const vfl_curvature_task task = {.part = vfl_sample_rows(problem) > 0 ? VFL_THE_SAMPLE : 0,
                                     .weighted = w != NULL};
    const double unit = (task.weighted ? 1 : objective->variance) / (double)measured_rows(problem);
    vfl_arena arena = {0};
    double least = 0;

    if (task.weighted) {
        VFL_TRY(vfl_score_part(objective->work, objective->response, task.part, w, err));
        VFL_TRY(vfl_share_curvatures(objective->work, precision, 2 * error, err));
    }
    const vfl_status status =
        curvature->open
            ? measure_openly(curvature, &arena, null, &task, unit, err)
            : measure_closed(&least, curvature->whitening, &arena, null, task, unit, err);
    vfl_arena_free(&arena);
    curvature->measured = true;
    if (curvature->open)
        vfl_lbfgs_set_metric(solver, &curvature->metric, curvature->metric.least);
    else
        vfl_lbfgs_set_metric(solver, NULL, least);
    return status;
}

/* With no metric, each party's columns are taken to be white but for their flat directions. */
static void lengthen_flat_directions(double *out, const vfl_problem *problem,
                                     const double *gradient)
{
    memcpy(out, gradient, problem->size * sizeof *out);
    for (size_t host = VFL_FIRST_HOST; host < vfl_problem_job(problem)->party_count; host++) {
        const vfl_party_block *block = &problem->blocks[host];
        for (size_t k = 0; k < block->flat.count; k++) {
            const double *flat = block->flat.vectors + k * block->size;
            vfl_add_scaled(out + block->first, vfl_dot(flat, gradient + block->first, block->size),
                           flat, block->size);
        }
    }
}

vfl_status vfl_precondition(const vfl_curvature *curvature, vfl_lbfgs *solver, double *scratch,
                            vfl_error *err)
{
    const double *gradient = vfl_lbfgs_gradient(solver);

    if (!curvature->measured)
        lengthen_flat_directions(scratch, curvature->whitening->problem, gradient);
    else if (curvature->open)
        vfl_metric_solve(&curvature->metric, scratch, gradient);
    else
        VFL_TRY(
            vfl_ask_newton_step(scratch, curvature->whitening->problem->session, gradient, err));
    vfl_lbfgs_precondition(solver, scratch);
    return VFL_OK;
}
