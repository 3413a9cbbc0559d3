#include "core/model/additive.h"

#include "core/base/span.h"
#include "core/family/row.h"

#include <string.h>

#define MOST_SWEEPS 40
#define MOST_STEP 1.0  /* in a term, unless the family is gaussian */
#define TOLERANCE 3e-5 /* in a row's loss, over the dispersion */

typedef struct {
    const vfl_additive_problem *problem;
    size_t rows;
    double intercept;
    size_t term_count;
    double *terms, *earlier_terms; /* column after column */
    /* By row. Between sweeps, the residuals hold the scores for a moment. */
    double *residuals, *curvatures;
    double loss, dispersion, row_curvature;
    /* By bin of the column in hand. */
    double *weights, *sums, *steps, *pivots, *solved, *solved_weights;
} backfit;

static void add_terms(double *out, const backfit *fit, vfl_span rows)
{
    const double *terms = fit->terms;

    for (size_t i = 0; i < rows.count; i++)
        out[i] = fit->intercept;
    for (size_t c = 0; c < fit->problem->column_count; c++) {
        const vfl_binned_column *column = &fit->problem->columns[c];
        for (size_t i = 0; i < rows.count; i++)
            out[i] += terms[column->of_row[rows.first + i]];
        terms += column->bins;
    }
}

static void start_intercept(backfit *fit)
{
    const vfl_additive_problem *problem = fit->problem;
    const vfl_target *target = problem->training;
    const vfl_family *family = vfl_family_of(problem->labels->family);
    double labels = 0, weights = 0;

    for (size_t i = 0; i < fit->rows; i++) {
        const double weight = target->weight != NULL ? target->weight[i] : 1;
        const bool exposed = family->log_link && target->offset != NULL;
        labels += weight * vfl_labels_response(problem->labels, problem->outcome, target->y[i]);
        weights += exposed ? weight * exp(target->offset[i]) : weight;
    }
    fit->intercept = family->link(labels / weights);
    if (!isfinite(fit->intercept)) /* a class that these rows lack */
        fit->intercept = 0;
}

static void measure_rows(backfit *fit)
{
    const vfl_labels *labels = fit->problem->labels;
    const vfl_target *target = fit->problem->training;
    double loss = 0, squares = 0, curvature = 0;

    add_terms(fit->residuals, fit, (vfl_span){0, fit->rows});
    for (size_t i = 0; i < fit->rows; i++) {
        const double score = fit->residuals[i] + (target->offset != NULL ? target->offset[i] : 0);
        const vfl_row_terms row =
            vfl_family_row(labels->family, labels->parameter, true, score,
                           vfl_labels_response(labels, fit->problem->outcome, target->y[i]),
                           target->weight != NULL ? target->weight[i] : 1);
        fit->residuals[i] = row.residual;
        fit->curvatures[i] = row.curvature;
        loss += row.loss;
        squares += row.residual * row.residual;
        curvature += row.curvature;
    }
    fit->loss = loss;
    fit->dispersion = fmax(squares / curvature, 1e-300);
    fit->row_curvature = curvature / (double)fit->rows;
}

/* Solve the column's tridiagonal system at one ridge, with a free common level. The terms go to
 * `solved`. It gives twice the logarithm of the ridge's evidence, but for a constant. */
static double solve_column(const backfit *fit, const vfl_binned_column *column, double ridge)
{
    const size_t chain = column->intervals;
    double *u = fit->solved, *v = fit->solved_weights;
    double log_determinant = 0, level_weight = 0, level_sum = 0, explained = 0;

    for (size_t b = 0; b < column->bins; b++) {
        const bool after = b > 0 && b < chain, before = b + 1 < chain;
        const bool anchored = b >= chain || b == chain / 2;
        const double carry = after ? ridge / fit->pivots[b - 1] : 0;
        fit->pivots[b] = fit->weights[b] + ridge * (after + before + anchored - carry);
        u[b] = fit->sums[b] + (after ? carry * u[b - 1] : 0);
        v[b] = fit->weights[b] + (after ? carry * v[b - 1] : 0);
        log_determinant += log(fit->pivots[b] / ridge);
    }
    for (size_t b = column->bins; b-- > 0;) {
        u[b] = (u[b] + (b + 1 < chain ? ridge * u[b + 1] : 0)) / fit->pivots[b];
        v[b] = (v[b] + (b + 1 < chain ? ridge * v[b + 1] : 0)) / fit->pivots[b];
        level_weight += fit->weights[b] * (1 - v[b]);
        level_sum += fit->sums[b] - fit->weights[b] * u[b];
        explained += fit->sums[b] * u[b];
    }
    const double level = level_sum / level_weight;
    for (size_t b = 0; b < column->bins; b++)
        u[b] += level * (1 - v[b]);
    return (explained + level * level_sum) / fit->dispersion - log_determinant - log(level_weight);
}

static void step_column(const backfit *fit, const vfl_binned_column *column, double *terms)
{
    const double most = fit->problem->labels->family == VFL_GAUSSIAN ? INFINITY : MOST_STEP;
    const uint16_t *bin = column->of_row;
    double best_ridge = fit->row_curvature, best_evidence = -INFINITY;

    memset(fit->weights, 0, column->bins * sizeof *fit->weights);
    memset(fit->sums, 0, column->bins * sizeof *fit->sums);
    for (size_t i = 0; i < fit->rows; i++) {
        fit->weights[bin[i]] += fit->curvatures[i];
        fit->sums[bin[i]] -= fit->residuals[i];
    }
    for (size_t b = 0; b < column->bins; b++)
        fit->sums[b] += fit->weights[b] * terms[b];
    for (size_t rows_worth = 1; rows_worth < 64 * fit->rows; rows_worth *= 2) {
        const double ridge = fit->row_curvature * (double)rows_worth;
        const double evidence = solve_column(fit, column, ridge);
        if (evidence > best_evidence) {
            best_evidence = evidence;
            best_ridge = ridge;
        }
    }
    if (!isfinite(solve_column(fit, column, best_ridge)))
        return;
    for (size_t b = 0; b < column->bins; b++) {
        fit->steps[b] = fmax(fmin(fit->solved[b] - terms[b], most), -most);
        terms[b] += fit->steps[b];
    }
    for (size_t i = 0; i < fit->rows; i++)
        fit->residuals[i] += fit->curvatures[i] * fit->steps[bin[i]];
}

/* Gives whether another sweep is worth taking. */
static bool sweep(backfit *fit)
{
    const double before = fit->loss;
    const double tolerance = fit->dispersion * fmax(TOLERANCE * (double)fit->rows, 0.1);
    /* A column that takes a stronger ridge may raise the loss a little. */
    const double slack = tolerance + fit->dispersion * (double)fit->problem->column_count;
    double *terms = fit->terms;

    memcpy(fit->earlier_terms, terms, fit->term_count * sizeof *terms);
    for (size_t c = 0; c < fit->problem->column_count; c++) {
        step_column(fit, &fit->problem->columns[c], terms);
        terms += fit->problem->columns[c].bins;
    }
    measure_rows(fit);
    for (size_t halvings = 0; halvings < 10 && !(fit->loss < before + slack); halvings++) {
        for (size_t t = 0; t < fit->term_count; t++)
            fit->terms[t] = (fit->terms[t] + fit->earlier_terms[t]) / 2;
        measure_rows(fit);
    }
    return before - fit->loss > tolerance;
}

vfl_status vfl_additive_scores(double *out, const vfl_additive_problem *problem, vfl_error *err)
{
    backfit fit = {.problem = problem, .rows = problem->training->rows};
    double **by_bin[] = {&fit.weights, &fit.sums,   &fit.steps,
                         &fit.pivots,  &fit.solved, &fit.solved_weights};
    vfl_arena arena = {0};

    for (size_t c = 0; c < problem->column_count; c++)
        fit.term_count += problem->columns[c].bins;
    for (size_t k = 0; k < VFL_COUNT(by_bin); k++)
        *by_bin[k] = VFL_NEW(&arena, double, fit.term_count);
    fit.terms = VFL_NEW(&arena, double, fit.term_count);
    fit.earlier_terms = VFL_NEW(&arena, double, fit.term_count);
    fit.residuals = VFL_NEW(&arena, double, fit.rows);
    fit.curvatures = VFL_NEW(&arena, double, fit.rows);
    const vfl_status status = vfl_arena_check(&arena, err);
    if (status == VFL_OK) {
        start_intercept(&fit);
        measure_rows(&fit);
        for (size_t sweeps = 1; sweep(&fit) && sweeps < MOST_SWEEPS;)
            sweeps++;
        add_terms(out, &fit, (vfl_span){fit.rows, problem->later_rows});
    }
    vfl_arena_free(&arena);
    return status;
}
