/* How each step of the plaintext fit is solved depends on the data.
 *
 *   Data                                            Each step
 *   ----------------------------------------------  ----------------------------------------------
 *   Up to 1,024 sparse (one-hot or index:value)     The normal equations, by Cholesky. Each step
 *   columns, and any dense ones                     solves for the gradient that is left, so the
 *                                                   last ones are iterative refinement
 *   More sparse columns                             Conjugate gradients, preconditioned by blocks
 *                                                   of 64 columns. Standard errors stop at 8,192
 *                                                   such columns
 *   An l1 penalty, or monotone                      Coordinate descent, with exact zeros
 *
 * On a GPU, dense rows beyond a third of the card's free memory are streamed in every pass.
 * Conjugate gradients need all of X on the card, at 24 bytes a sparse value.
 *
 * On an H100, Householder QR took twelve times as long as the normal equations. Blocks of 64
 * columns need the fewest iterations where neighbouring columns share rows, and cost nothing
 * elsewhere. */
#include "core/model/glm.h"

#include "core/base/basics.h"
#include "core/dense/blas.h"
#include "core/dense/cholesky.h"
#include "core/model/lasso.h"
#include "core/model/objective.h"

#include <assert.h>
#include <math.h>
#include <string.h>

/* Fractions of the coefficients' length. */
#define TOLERANCE 1e-9  /* the error that may remain */
#define SHORT_STEP 1e-6 /* only a step this short may be the last */
#define SAMPLE_TOLERANCE 0.03

/* Fractions of the objective's size. */
#define FLAT 1e-13    /* a smaller change is lost in the objective's rounding */
#define SETTLED 1e-18 /* a smaller predicted gain is lost in the gradient's */

/* The Hessian is kept through a step that moves no coefficient further than this. */
#define SAME_HESSIAN 3e-3

#define CERTAIN_SCORE 30.0

enum {
    SAMPLE_ROWS_A_COLUMN = 2000,
    MIN_SAMPLING = 4,
    MAX_SAMPLING = 32,
    SAMPLE_PASSES = 12,
    MAX_CONJUGATE_ITERATIONS = 2000,
};

typedef struct {
    const vfl_glm_problem *problem;
    vfl_glm_result *out;
    size_t columns, max_passes;
    vfl_glm_objective objective;
    double *factor; /* if the Hessian is formed */
    bool *singular; /* the columns that `factor` leaves out */
    bool nonsmooth; /* the objective has corners: an l1 penalty, or a limit on a sign */
    bool fresh;     /* the Hessian is from the latest pass */
    double *step, *trial;
    double value, size; /* the objective at out->w, and the size of its terms */
    double gain;        /* twice the fall in the objective that `step` predicts */
} newton;

/* The best intercept for a model with no other column, and the mean label. */
static vfl_status null_model(const vfl_glm_problem *problem, double *intercept, double *mean,
                             vfl_error *err)
{
    const bool log_link = vfl_family_of(problem->family)->log_link;
    double total = 0;
    double labels = 0;
    double offsets = 0;

#pragma omp parallel for reduction(+ : total, labels, offsets) if (problem->x->rows > 100000)
    for (size_t i = 0; i < problem->x->rows; i++) {
        const double weight = problem->weight != NULL ? problem->weight[i] : 1;
        total += weight;
        labels += weight * problem->y[i];
        if (problem->offset != NULL)
            offsets += weight * (log_link ? exp(problem->offset[i]) : problem->offset[i]);
    }
    if (!(total > 0))
        return vfl_fail(err, VFL_EINPUT, "there is no row with any weight to fit");
    *mean = labels / total;
    *intercept = vfl_family_of(problem->family)->link(*mean);
    if (problem->offset != NULL)
        *intercept -= log_link ? log(offsets / total) : offsets / total;
    /* The parallel sums' last bits vary, and the same data should give the same fit. */
    *intercept = (float)*intercept;
    return VFL_OK;
}

static vfl_status evaluate(newton *fit, const double *w, bool hessian, vfl_error *err)
{
    fit->fresh = hessian;
    fit->out->passes++;
    return vfl_glm_objective_evaluate(&fit->objective, w, hessian, err);
}

static bool may_separate(const newton *fit)
{
    return fit->problem->family != VFL_GAUSSIAN && fit->objective.l2 == 0 && fit->problem->l1 == 0;
}

/* A pivot that vanishes only once the objective has all but stopped falling is separation: the rows
 * that told its column apart are now predicted perfectly. Any other is a collinear column. */
static void factor_hessian(newton *fit)
{
    const size_t n = fit->columns;
    const bool late = fit->out->passes > 1 && fit->gain < 1e-6 * fit->size && may_separate(fit);

    memcpy(fit->factor, fit->objective.hessian, n * n * sizeof *fit->factor);
    for (size_t j = 0; j < n; j++)
        if ((fit->out->collinear[j] |= vfl_glm_sign(fit->problem, j) == VFL_SIGN_ZERO))
            fit->factor[j * n + j] = 0;
    vfl_cholesky(fit->factor, n, fit->singular);
    for (size_t j = 0; j < n; j++) {
        if (late && fit->singular[j] && !fit->out->collinear[j])
            fit->out->separated = true;
        else
            fit->out->collinear[j] = fit->singular[j];
    }
}

/* A collinear column's coefficient goes to 0, and the others make up for it. */
static void direct_step(newton *fit)
{
    const size_t n = fit->columns;
    const double *w = fit->out->w;

    for (size_t j = 0; j < n; j++)
        fit->step[j] = -fit->objective.gradient[j];
    for (size_t j = 0; j < n; j++)
        if (fit->singular[j])
            cblas_daxpy((int)n, w[j], fit->objective.hessian + j * n, 1, fit->step, 1);
    vfl_cholesky_solve(fit->factor, n, fit->singular, fit->step);
    for (size_t j = 0; j < n; j++)
        if (fit->singular[j])
            fit->step[j] = -w[j];
}

static vfl_status conjugate_step(newton *fit, vfl_error *err)
{
    const vfl_system system = {
        .weights = fit->objective.curvature,
        .ridge = fit->objective.l2,
        .b = fit->objective.gradient,
        /* With few rows, the plain method needs only as many iterations. */
        .block = fit->objective.cache->wide.rows > 0 ? 0 : VFL_CONJUGATE_BLOCK,
        .tolerance = 1e-3,
        .max_iterations = MAX_CONJUGATE_ITERATIONS,
    };
    size_t iterations = 0;

    VFL_TRY(
        vfl_conjugate_solve(fit->objective.cache->conjugate, fit->step, &iterations, &system, err));
    cblas_dscal((int)fit->columns, -1, fit->step, 1);
    return VFL_OK;
}

static double predicted_gain(const newton *fit)
{
    double gain = 0;

    for (size_t j = 0; j < fit->columns; j++) {
        const double w = fit->out->w[j];
        const double step = fit->step[j];
        /* The first form does not round a tiny step away. */
        const double growth = w * (w + step) > 0 ? copysign(1, w) * step : fabs(w + step) - fabs(w);
        gain -= fit->objective.gradient[j] * step + (j > 0 ? fit->problem->l1 * growth : 0);
    }
    return gain;
}

/* On finding separation it leaves the step before, which shows the direction. */
static vfl_status choose_step(newton *fit, vfl_error *err)
{
    if (fit->nonsmooth) {
        VFL_TRY(vfl_lasso_step(&fit->objective, fit->step, fit->out->w, err));
    } else if (fit->factor == NULL) {
        VFL_TRY(conjugate_step(fit, err));
    } else {
        if (fit->fresh)
            factor_hessian(fit);
        if (!fit->out->separated)
            direct_step(fit);
    }
    fit->gain = predicted_gain(fit);
    return VFL_OK;
}

/* Move along the step, halving it until the objective does not rise, or the passes run out. */
static vfl_status advance(newton *fit, bool hessian, vfl_error *err)
{
    vfl_glm_result *out = fit->out;
    double length = 1;

    while (out->passes < fit->max_passes) {
        for (size_t j = 0; j < fit->columns; j++)
            fit->trial[j] = out->w[j] + length * fit->step[j];
        VFL_TRY(evaluate(fit, fit->trial, hessian || length < 1, err));
        const double value = fit->objective.value;
        const bool exact_model = fit->problem->family == VFL_GAUSSIAN && isfinite(value);
        const bool accepted = exact_model || value <= fit->value + 10 * FLAT * fit->size;
        out->loss[out->passes - 1] = fit->value = accepted ? value : fit->value;
        if (accepted) {
            memcpy(out->w, fit->trial, fit->columns * sizeof *out->w);
            break;
        }
        length /= isfinite(value) ? 2 : 16;
    }
    return VFL_OK;
}

static double largest(const double *values, size_t count)
{
    return fabs(values[cblas_idamax((int)count, values, 1)]);
}

/* Step from an evaluated point until the rest of the way is under `tolerance`. Each step solves for
 * the gradient that the rows leave, so the last ones are iterative refinement: rounding in the
 * normal equations slows them, and does not move where they end. */
static vfl_status iterate(newton *fit, double tolerance, vfl_error *err)
{
    const int n = (int)fit->columns;
    const bool gaussian = fit->problem->family == VFL_GAUSSIAN;
    vfl_glm_result *out = fit->out;
    double previous = 0;
    size_t stalls = 0;

    while (true) {
        VFL_TRY(choose_step(fit, err));
        const double length = cblas_dnrm2(n, fit->step, 1);
        const double scale = cblas_dnrm2(n - 1, out->w + 1, 1) + (gaussian ? 0 : 1e-3);
        const double ratio = previous > 0 ? length / previous : 1;
        const bool is_short = length <= fmax(SHORT_STEP, tolerance) * scale;

        /* Steps that no longer shrink, yet gain nothing, are rounding or a walk to infinity. */
        stalls = ratio > 0.5 && fit->gain <= FLAT * fit->size ? stalls + 1 : 0;
        out->converged =
            !out->separated && ((is_short && length * fmin(ratio, 1) <= tolerance * scale) ||
                                (stalls >= 2 && (is_short || fit->gain <= SETTLED * fit->size)));
        if (out->converged)
            cblas_daxpy(n, 1, fit->step, 1, out->w, 1);
        else if (stalls >= 2 && may_separate(fit))
            out->separated = true;
        if (out->converged || out->separated || out->passes >= fit->max_passes)
            return VFL_OK;
        const bool slow = previous > 0 && ratio > 0.1;
        VFL_TRY(advance(fit, !gaussian && (slow || largest(fit->step, fit->columns) > SAME_HESSIAN),
                        err));
        if (fit->value != fit->objective.value) /* the passes ran out on a refused point */
            return VFL_OK;
        previous = length;
    }
}

/* Forget any earlier steps, and evaluate out->w. */
static vfl_status begin(newton *fit, double mean_label, vfl_error *err)
{
    vfl_glm_result *out = fit->out;

    out->passes = 0;
    out->converged = out->separated = false;
    memset(out->collinear, 0, fit->columns * sizeof *out->collinear);
    VFL_TRY(evaluate(fit, out->w, true, err));
    out->loss[0] = fit->value = fit->objective.value;
    fit->size = fabs(fit->value) +
                (fit->problem->family == VFL_GAUSSIAN || fit->problem->family > VFL_POISSON
                     ? 0
                     : fabs(mean_label));
    return VFL_OK;
}

/* On a CPU the first, long steps are taken on a sample of the rows. Its ridge stands in for the
 * rows left out, without which a rare column would be separated. Gives false if the start that it
 * found is no better for all the rows than the one that it was given. */
static vfl_status begin_from_sample(newton *fit, bool *helped, size_t sampling, double mean_label,
                                    vfl_error *err)
{
    const size_t max_passes = fit->max_passes;

    fit->objective.sampling = sampling;
    fit->objective.l2 += (double)sampling / (double)fit->problem->x->rows;
    fit->max_passes = SAMPLE_PASSES;
    VFL_TRY(begin(fit, mean_label, err));
    const double null_value = fit->value;
    if (isfinite(null_value))
        VFL_TRY(iterate(fit, SAMPLE_TOLERANCE, err));
    fit->objective.sampling = 1;
    fit->objective.l2 = fit->problem->l2;
    fit->max_passes = max_passes;
    VFL_TRY(begin(fit, mean_label, err));
    *helped = fit->value < null_value;
    return VFL_OK;
}

static vfl_status minimise(newton *fit, const vfl_device *device, vfl_error *err)
{
    const vfl_matrix *x = fit->problem->x;
    const size_t sampling = vfl_min(x->rows / (SAMPLE_ROWS_A_COLUMN * fit->columns), MAX_SAMPLING);
    double intercept = 0;
    double mean_label = 0;
    bool sampled = false;

    VFL_TRY(null_model(fit->problem, &intercept, &mean_label, err));
    fit->out->w[0] = intercept;
    if (isinf(intercept) && fit->problem->family != VFL_GAUSSIAN) { /* no event, or nothing else */
        fit->out->w[0] = copysign(CERTAIN_SCORE, intercept);
        VFL_TRY(begin(fit, mean_label, err));
        fit->out->separated = fit->out->diverging[0] = true;
        return VFL_OK;
    }
    if (sampling >= MIN_SAMPLING && device->kind != VFL_DEVICE_GPU && x->sparse_columns == 0 &&
        fit->problem->family != VFL_GAUSSIAN)
        VFL_TRY(begin_from_sample(fit, &sampled, sampling, mean_label, err));
    if (!sampled) {
        memset(fit->out->w, 0, fit->columns * sizeof *fit->out->w);
        fit->out->w[0] = intercept;
        VFL_TRY(begin(fit, mean_label, err));
    }
    if (!isfinite(fit->value))
        return vfl_fail(err, VFL_ENUMERIC,
                        "the loss overflows: the labels or weights are too large");
    VFL_TRY(iterate(fit, TOLERANCE, err));
    const double lead = largest(fit->step, fit->columns);
    for (size_t j = 0; fit->out->separated && j < fit->columns; j++)
        fit->out->diverging[j] = fabs(fit->step[j]) > lead / 20;
    return VFL_OK;
}

static vfl_status prepare(newton *fit, vfl_arena *scratch, const vfl_device *device, vfl_error *err)
{
    const size_t n = fit->columns;

    VFL_TRY(vfl_glm_objective_open(&fit->objective, scratch, device, fit->problem, err));
    vfl_glm_cache *cache = fit->objective.cache;
    fit->step = VFL_NEW(scratch, double, n);
    fit->trial = VFL_NEW(scratch, double, n);
    fit->singular = VFL_NEW(scratch, bool, n);
    fit->nonsmooth = fit->problem->l1 > 0;
    for (size_t j = 0; j < n; j++)
        fit->nonsmooth |=
            vfl_glm_sign(fit->problem, j) != VFL_SIGN_FREE &&
            (vfl_glm_sign(fit->problem, j) != VFL_SIGN_ZERO || fit->objective.hessian == NULL);
    if (!fit->nonsmooth && fit->objective.hessian != NULL)
        fit->factor = vfl_arena_alloc(scratch, n * n, sizeof *fit->factor);
    else if (!fit->nonsmooth && cache->conjugate == NULL)
        VFL_TRY(vfl_conjugate_open(&cache->conjugate, device, &cache->sparse, err));
    return vfl_arena_check(scratch, err);
}

static vfl_status fit_matrix(vfl_glm_result *out, vfl_arena *arena, const vfl_device *device,
                             const vfl_glm_problem *problem, vfl_error *err)
{
    const size_t n = vfl_matrix_columns(problem->x);
    newton fit = {.problem = problem, .out = out, .columns = n, .max_passes = problem->max_passes};
    vfl_arena scratch = {0};

    assert(problem->x->dense_columns > 0);
    *out = (vfl_glm_result){
        .w = VFL_NEW(arena, double, n),
        .loss = VFL_NEW(arena, double, vfl_max(problem->max_passes, SAMPLE_PASSES)),
        .collinear = VFL_NEW(arena, bool, n),
        .diverging = VFL_NEW(arena, bool, n),
    };
    VFL_TRY(vfl_arena_check(arena, err));
    vfl_status status = prepare(&fit, &scratch, device, err);
    if (status == VFL_OK)
        status = minimise(&fit, device, err);
    if (status == VFL_OK && problem->covariance && out->converged && fit.objective.hessian != NULL)
        status = vfl_glm_covariance(out, arena, &fit.objective, err);
    out->streamed = fit.objective.streamed;
    vfl_glm_objective_close(&fit.objective);
    vfl_arena_free(&scratch);
    return status;
}

vfl_status vfl_glm_fit(vfl_glm_result *out, vfl_arena *arena, const vfl_device *device,
                       const vfl_glm_problem *problem, vfl_error *err)
{
    vfl_glm_problem wide = *problem;
    vfl_glm_cache own = {0};

    if (problem->x->dense_columns <= vfl_max(problem->x->rows, VFL_GLM_DIRECT_COLUMNS))
        return fit_matrix(out, arena, device, problem, err);
    /* The Hessian would be larger than the data, and is never formed for many sparse columns. */
    wide.cache = problem->cache != NULL ? problem->cache : &own;
    wide.x = &wide.cache->wide;
    const vfl_status status =
        wide.x->rows > 0 || vfl_matrix_as_sparse(&wide.cache->wide, problem->x)
            ? fit_matrix(out, arena, device, &wide, err)
            : vfl_no_memory(err);
    vfl_glm_cache_free(&own);
    return status;
}
