#include "core/model/calibration.h"

#include "core/metrics/rank.h"
#include "core/model/glm.h"

#include <math.h>

#define RIDGE 1e-6
#define PASSES 30

/* A probability becomes its log-odds, and a positive amount under a log link its logarithm. */
static void take_link(double *out, const vfl_labels *labels, const double *given, size_t rows)
{
    const vfl_family *family = vfl_family_of(labels->family);
    bool linked = true;

    for (size_t i = 0; i < rows && linked; i++) {
        out[i] = family->link(given[i]);
        linked = isnan(given[i]) || isfinite(out[i]);
    }
    for (size_t i = 0; i < rows && !linked; i++)
        out[i] = given[i];
}

/* Each rank becomes a quantile of Tukey's lambda distribution, which is all but normal at 0.14. */
static vfl_status take_ranks(double *out, vfl_ranked *ranked, const double *given, size_t rows,
                             vfl_error *err)
{
    size_t count = 0;

    for (size_t i = 0; i < rows; i++) {
        out[i] = NAN;
        if (!isnan(given[i]))
            ranked[count++] = (vfl_ranked){.score = given[i], .y = (double)i};
    }
    VFL_TRY(vfl_rank(ranked, count, err));
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && ranked[end].score == ranked[first].score)
            end++;
        const double above = (double)(first + end) / 2 / (double)count;
        const double quantile = pow(1 - above, 0.14) - pow(above, 0.14);
        for (size_t i = first; i < end; i++)
            out[(size_t)ranked[i].y] = quantile;
    }
    return VFL_OK;
}

/* The matrix's columns are ones, the standardised score, and a flag for the rows that lack one. */
static void finish_columns(vfl_matrix *x)
{
    double *ones = x->dense, *scores = ones + x->rows, *blanks = scores + x->rows;
    double count = 0, mean = 0, squares = 0;

    for (size_t i = 0; i < x->rows; i++) {
        ones[i] = 1;
        blanks[i] = isnan(scores[i]) ? 1 : 0;
        if (isnan(scores[i]))
            continue;
        const double step = scores[i] - mean;
        count++;
        mean += step / count;
        squares += step * (scores[i] - mean);
    }
    const double deviation = sqrt(squares / count);
    for (size_t i = 0; i < x->rows; i++) {
        const double standardised = (scores[i] - mean) / deviation;
        scores[i] = isfinite(standardised) ? standardised : 0;
    }
}

/* An outcome's scores are replaced if these columns give it less than its `least_losses`. */
static vfl_status try_columns(double *out, double *least_losses, vfl_arena *arena,
                              const vfl_labels *labels, const vfl_target *target, vfl_matrix *x,
                              vfl_error *err)
{
    const size_t rows = target->rows;
    double *y = VFL_NEW(arena, double, rows);
    const vfl_glm_problem problem = {.x = x,
                                     .y = y,
                                     .weight = target->weight,
                                     .offset = target->offset,
                                     .family = labels->family,
                                     .parameter = labels->parameter,
                                     .l2 = RIDGE,
                                     .max_passes = PASSES};

    VFL_TRY(vfl_arena_check(arena, err));
    finish_columns(x);
    for (size_t k = 0; k < vfl_labels_outcomes(labels); k++) {
        vfl_glm_result fit;
        for (size_t i = 0; i < rows; i++)
            y[i] = vfl_labels_response(labels, k, target->y[i]);
        VFL_TRY(vfl_glm_fit(&fit, arena, VFL_CPU, &problem, err));
        if (fit.loss[fit.passes - 1] >= least_losses[k])
            continue;
        least_losses[k] = fit.loss[fit.passes - 1];
        for (size_t i = 0; i < rows; i++)
            out[k * rows + i] = fit.w[0] + fit.w[1] * x->dense[rows + i] +
                                fit.w[2] * x->dense[2 * rows + i] +
                                (target->offset != NULL ? target->offset[i] : 0);
    }
    return VFL_OK;
}

static vfl_status calibrate(double *out, vfl_arena *arena, const vfl_labels *labels,
                            const vfl_target *target, const double *given, vfl_error *err)
{
    const size_t rows = target->rows;
    vfl_matrix x = {.rows = rows, .dense_columns = 3, .dense = VFL_NEW(arena, double, 3 * rows)};
    vfl_ranked *ranked = VFL_NEW(arena, vfl_ranked, rows);
    double least_losses[VFL_MAX_CLASSES];

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t k = 0; k < VFL_MAX_CLASSES; k++)
        least_losses[k] = INFINITY;
    VFL_TRY(take_ranks(x.dense + rows, ranked, given, rows, err));
    VFL_TRY(try_columns(out, least_losses, arena, labels, target, &x, err));
    take_link(x.dense + rows, labels, given, rows);
    return try_columns(out, least_losses, arena, labels, target, &x, err);
}

vfl_status vfl_calibrate(double *out, const vfl_labels *labels, const vfl_target *target,
                         const double *given, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = calibrate(out, &arena, labels, target, given, err);

    vfl_arena_free(&arena);
    return status;
}
