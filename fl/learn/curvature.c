#include "fl/learn/curvature.h"

#include "core/solver/vector.h"
#include "fl/learn/sample.h"
#include "fl/mpc/curvature.h"

#include <string.h>

/* What a metric may cost, in its rows times all the columns, for each training row. A small job can
 * afford any, and one that no penalty steadies needs the Gram matrix at any price. */
#define HESSIAN_A_PASS 8.0 /* what costs as much as a pass */
#define GRAM_BUDGET 400.0
#define LEAST_HESSIAN_PRICE 2 /* passes */
#define SMALL_WORK 2e8        /* rows times the square of the columns */
#define MOST_METRIC_COLUMNS 1000
#define STEADYING_L2 1e-7
#define STEADYING_ROWS 0.1 /* or a penalty that weighs as much as this many rows */

/* The same between two parties, who raise a ciphertext for each row and pair of columns. */
#define TWO_PARTY_HESSIAN_A_PASS 4.0
#define GPU_GAIN 4.0 /* by which a GPU speeds that more than it does a pass over all the rows */
#define TWO_PARTY_GRAM_BUDGET 48.0
#define TWO_PARTY_HESSIAN_BUDGET 16000.0 /* in its rows times the square of the columns */
#define ROTATION_BUDGET 30.0             /* in the cube of the columns */
#define LEAST_TWO_PARTY_ROWS 8192        /* with fewer, more passes cost less than a Hessian */
#define SAVED_PASSES 5                   /* by a Hessian at the sample's optimum */
#define MOST_GRAM_COLUMNS 64             /* beyond these, more passes on the sample cost less */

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

/* What decides a plan. */
typedef struct {
    double size, rows, all; /* columns; the rows that are measured, and those of the fit */
    bool possible;          /* to have any metric */
    bool varies;            /* the curvature, from row to row */
    bool unsteady;          /* the loss may have a direction that is quite flat */
} sizes;

static size_t price_of(double passes)
{
    return vfl_max(LEAST_HESSIAN_PRICE, (size_t)passes);
}

static void plan_with_arbiter(vfl_curvature *plan, sizes s)
{
    const bool small = s.rows * s.size * s.size < SMALL_WORK;

    plan->gram_pays = s.possible && (s.unsteady || small || s.rows * s.size <= GRAM_BUDGET * s.all);
    plan->hessian_pays = plan->gram_pays && s.varies;
    plan->hessian_price = price_of(small ? 0 : s.rows * s.size / s.all / HESSIAN_A_PASS);
    plan->sample_price = plan->hessian_price;
    plan->hessian_after_sample = plan->hessian_price == LEAST_HESSIAN_PRICE;
}

/* Two parties' Hessian is dear, and too rough to show a direction that is quite flat. */
static void plan_for_two_parties(vfl_curvature *plan, sizes s, const vfl_problem *problem)
{
    const bool lattice = vfl_problem_job(problem)->cipher == VFL_CIPHER_LATTICE;
    const double a_pass = lattice ? HESSIAN_A_PASS : TWO_PARTY_HESSIAN_A_PASS;
    const bool affordable = !s.unsteady && s.all >= LEAST_TWO_PARTY_ROWS &&
                            s.rows * s.size * s.size <= TWO_PARTY_HESSIAN_BUDGET * s.all &&
                            (lattice || s.size * s.size * s.size <= ROTATION_BUDGET * s.all);
    const bool too_wide = s.size > MOST_GRAM_COLUMNS && s.varies && vfl_fit_can_sample(problem);
    const double gain =
        !lattice && problem->session->party->device.kind == VFL_DEVICE_GPU ? GPU_GAIN : 1;

    plan->gram_pays = s.possible && (plan->open || (affordable && !too_wide)) &&
                      (s.unsteady || s.rows * s.size <= TWO_PARTY_GRAM_BUDGET * s.all);
    plan->hessian_pays = s.possible && affordable && s.varies;
    plan->hessian_price = price_of(s.rows * s.size / s.all / a_pass / gain);
    plan->sample_price = price_of(s.size / a_pass);
    plan->hessian_after_sample = plan->hessian_price <= SAVED_PASSES;
}

vfl_curvature vfl_curvature_plan(const vfl_whitening *whitening)
{
    const vfl_problem *problem = whitening->problem;
    const vfl_job *job = vfl_problem_job(problem);
    const vfl_penalty penalty = whitening->objective->penalty;
    const double all = (double)problem->rows;
    vfl_curvature plan = {.whitening = whitening,
                          .open = vfl_design_is_open(&problem->session->designs[VFL_TRAINING])};
    const sizes s = {
        .size = (double)problem->served,
        .rows = (double)measured_rows(problem),
        .all = all,
        .possible =
            (plan.open || can_stay_closed(whitening)) && problem->served <= MOST_METRIC_COLUMNS,
        .varies = problem->form.information.shape != VFL_SHAPE_ONE || problem->weighted,
        .unsteady = job->train.solver == VFL_SOLVER_DIRECT ||
                    (penalty.l2 < fmin(STEADYING_L2, STEADYING_ROWS / all) && penalty.l1 == 0)};

    if (job->two_party)
        plan_for_two_parties(&plan, s, problem);
    else
        plan_with_arbiter(&plan, s);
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
