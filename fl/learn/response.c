/* The guest's labels, weights and offsets on the working scale (problem.h). */
#include "fl/learn/problem.h"

#include "core/solver/vector.h"

static bool is_gaussian(const vfl_problem *problem)
{
    return vfl_problem_job(problem)->model.family == VFL_GAUSSIAN;
}

static double nearest_power_of_two(double value)
{
    return value > 0 ? exp2(round(log2(value))) : 1;
}

vfl_status vfl_response_of(vfl_response *out, vfl_arena *arena, const vfl_problem *problem,
                           const vfl_form *form, const vfl_target *target, size_t outcome,
                           bool balanced, vfl_error *err)
{
    const size_t rows = target->rows;
    const bool line = form->terms->shape == VFL_SHAPE_LINE; /* whose offset moves into the label */
    double *y = VFL_NEW(arena, double, rows);
    double *weights = target->weight != NULL || balanced ? VFL_NEW(arena, double, rows) : NULL;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < rows; i++) {
        const double label = vfl_labels_response(&problem->data->labels, outcome, target->y[i]);
        y[i] = (label - (line && target->offset != NULL ? form->terms->a0 * target->offset[i] : 0) -
                problem->centre) /
               problem->unit;
    }
    if (weights != NULL) {
        vfl_plan_weights(weights, target, &problem->data->labels, outcome, balanced);
        const double total = vfl_norm_1(weights, rows);
        if (!(total > 0))
            return vfl_fail(err, VFL_EINPUT,
                            "one of the validation.folds has all of the weight, or none of it. Use "
                            "fewer folds, or more even weights");
        vfl_scale(weights, (double)rows / total, weights, rows);
    }
    *out = (vfl_response){rows, y, weights, line ? NULL : target->offset};
    return VFL_OK;
}

static double weighted_mean(const vfl_response *response, double centre, int power)
{
    double mean = 0;

    for (size_t i = 0; i < response->rows; i++) {
        const double deviation = response->y[i] - centre;
        mean += (response->weight != NULL ? response->weight[i] : 1) *
                (power == 2 ? deviation * deviation : deviation);
    }
    return mean / (double)response->rows;
}

/* A row's curvature under the model with no columns, on average. */
static double null_curvature(const vfl_problem *problem, const vfl_response *response,
                             double intercept)
{
    const vfl_term *term = &problem->form.information;
    double sum = 0;

    for (size_t i = 0; i < response->rows; i++) {
        const double score = intercept + (response->offset != NULL ? response->offset[i] : 0);
        sum += vfl_row_factor(problem, response, i, term->a0, term->a1) *
               (vfl_shape_value(term->shape, term->rate * score + term->shift) +
                problem->form.information_base);
    }
    return sum / (double)response->rows;
}

static vfl_status find_scales(vfl_problem *problem, vfl_arena *arena, vfl_error *err)
{
    vfl_response raw;

    VFL_TRY(vfl_response_of(&raw, arena, problem, &problem->form, &problem->shown.target, 0, false,
                            err));
    const double mean = weighted_mean(&raw, 0, 1), variance = weighted_mean(&raw, mean, 2);
    if (!isfinite(variance))
        return vfl_fail(err, VFL_EINPUT, "the labels are too large: their variance overflows");
    if (is_gaussian(problem)) {
        problem->centre = mean;
        problem->unit = nearest_power_of_two(sqrt(variance));
    } else {
        problem->scale = nearest_power_of_two(
            null_curvature(problem, &raw, vfl_null_intercept(problem, &raw, mean)));
    }
    return VFL_OK;
}

vfl_status vfl_scale_labels(vfl_problem *problem, vfl_error *err)
{
    const vfl_job *job = vfl_problem_job(problem);
    const vfl_target *target = &problem->shown.target;
    vfl_arena scratch = {0};

    problem->unit = problem->scale = 1;
    problem->weighted = target->weight != NULL || job->model.balanced;
    problem->responses = VFL_NEW(&problem->arena, vfl_response, problem->outcomes);
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    const vfl_status status =
        job->model.family != VFL_BINOMIAL ? find_scales(problem, &scratch, err) : VFL_OK;
    vfl_arena_free(&scratch);
    VFL_TRY(status);

    for (size_t k = 0; k < problem->outcomes; k++)
        VFL_TRY(vfl_response_of(&problem->responses[k], &problem->arena, problem, &problem->form,
                                target, k, job->model.balanced, err));
    return VFL_OK;
}

double vfl_constant_loss(const vfl_problem *problem, const vfl_form *form,
                         const vfl_response *response)
{
    const vfl_distribution family = vfl_job_distribution(vfl_problem_job(problem));
    double sum = 0;

    /* Any score would do. One near the label keeps the terms from cancelling. */
#pragma omp parallel for reduction(+ : sum) if (response->rows > 100000)
    for (size_t i = 0; i < response->rows; i++) {
        const double y = response->y[i], z = family.kind > VFL_POISSON && y > 0 ? log(y) : 0;
        double loss =
            vfl_loss(family, z, y) +
            (form->b0 + form->b1 * y) * ((response->offset != NULL ? response->offset[i] : 0) - z);
        for (const vfl_term *term = form->terms; term < form->terms + form->count; term++)
            loss -= vfl_term_factor(term, y) *
                    vfl_shape_integral(term->shape, term->rate * z + term->shift) / term->rate;
        sum += vfl_row_factor(problem, response, i, loss, 0);
    }
    return sum / (double)response->rows;
}

double vfl_null_intercept(const vfl_problem *problem, const vfl_response *response, double mean)
{
    const vfl_job *job = vfl_problem_job(problem);
    const double least = 0.5 / (double)response->rows; /* a fold may lack a class */
    double shift = 0;

    if (is_gaussian(problem))
        return mean;
    for (size_t i = 0; i < response->rows && response->offset != NULL; i++)
        shift +=
            (response->weight != NULL ? response->weight[i] : 1) / (double)response->rows *
            (job->model.family == VFL_BINOMIAL ? response->offset[i] : exp(response->offset[i]));
    if (job->model.family != VFL_BINOMIAL)
        return log(mean > 0 ? mean : least) - (response->offset != NULL ? log(shift) : 0);
    mean = fmin(fmax(mean, least), 1 - least);
    return (job->model.taylor ? 4 * (mean - 0.5) : log(mean / (1 - mean))) - shift;
}

void vfl_true_coefficients(const vfl_problem *problem, double *out, const double *w)
{
    vfl_scale(out, problem->unit, w, problem->size);
    out[0] += problem->centre;
}

void vfl_working_coefficients(const vfl_problem *problem, double *w)
{
    w[0] -= problem->centre;
    vfl_scale(w, 1 / problem->unit, w, problem->size);
}
