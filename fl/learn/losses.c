#include "fl/learn/losses.h"

#include "core/solver/vector.h"
#include "fl/mpc/sums.h"

#include <string.h>

/* A close fit's squared residuals would be lost in a share's last place. */
#define RESIDUAL_GAIN 16.0

static vfl_status response_on(vfl_response *out, vfl_arena *arena, const vfl_problem *problem,
                              const vfl_form *form, const vfl_loss_request *request, vfl_error *err)
{
    const vfl_row_set *rows = request->rows;
    const vfl_target target = vfl_cover_target(&rows->cover, arena, &rows->used->target);
    const bool balanced = request->as_fitted && vfl_problem_job(problem)->model.balanced;

    VFL_TRY(vfl_arena_check(arena, err));
    return vfl_response_of(out, arena, problem, form, &target, request->outcome, balanced, err);
}

/* Each row's loss but for a constant, as the session's `losses`. They are to be multiplied by
 * *unit. */
static vfl_status share_losses(double *unit, vfl_row_work *work, const vfl_form *form,
                               vfl_error *err)
{
    const vfl_term square = {.shape = VFL_SHAPE_SQUARE, .rate = RESIDUAL_GAIN, .a0 = 1};
    const vfl_term line = {.shape = VFL_SHAPE_LINE, .rate = 1, .a0 = form->b0, .a1 = form->b1};

    if (vfl_problem_job(work->problem)->model.family == VFL_GAUSSIAN) {
        *unit = 0.5 / (RESIDUAL_GAIN * RESIDUAL_GAIN);
        vfl_add_scaled(work->scores, -1, work->response->y, work->response->rows);
        return vfl_share_term(work, &square, VFL_FINE, VFL_AS_LOSS, err);
    }
    *unit = 1;
    VFL_TRY(vfl_share_terms(work, form, form->terms->a1 != 0 ? VFL_FINEST : VFL_FINE,
                            VFL_WITH_INTEGRALS, err));
    if (form->b0 == 0 && form->b1 == 0)
        return VFL_OK;
    return vfl_share_term(work, &line, VFL_FINE, VFL_AS_LOSS | VFL_ADD, err);
}

/* The shared line has the offset in it, so the constant must not count that again. */
static double summed_constant(const vfl_problem *problem, const vfl_form *form,
                              vfl_response response)
{
    response.offset = NULL;
    if (vfl_problem_job(problem)->model.family == VFL_GAUSSIAN)
        return 0;
    return (double)response.rows * vfl_constant_loss(problem, form, &response);
}

/* Mark a slice among the shown rows, and give the response in which no other row has any weight. */
static vfl_response keep_slice(bool *counted, double *weights, const vfl_response *response,
                               const vfl_cover *cover, vfl_rows slice)
{
    memset(counted, 0, response->rows * sizeof *counted);
    memset(weights, 0, response->rows * sizeof *weights);
    for (size_t i = 0; i < slice.count; i++) {
        const size_t row =
            cover->position != NULL ? cover->position[slice.index[i]] : slice.index[i];
        counted[row] = true;
        weights[row] = response->weight != NULL ? response->weight[row] : 1;
    }
    return (vfl_response){response->rows, response->y, weights, response->offset};
}

static vfl_status find_losses(double *out, vfl_row_work *work, vfl_arena *arena,
                              const vfl_loss_request *request, vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    const vfl_form form = vfl_form_of(vfl_job_distribution(vfl_problem_job(problem)));
    const size_t rows = request->rows->cover.shown.rows.count;
    bool *counted = VFL_NEW(arena, bool, (request->slice_count > 0 ? rows : 0));
    double *weights = VFL_NEW(arena, double, (request->slice_count > 0 ? rows : 0));
    vfl_response response;
    double unit = 1;

    VFL_TRY(response_on(&response, arena, problem, &form, request, err));
    VFL_TRY(vfl_score_set(work, &response, request->rows, request->w, err));
    VFL_TRY(share_losses(&unit, work, &form, err));
    for (size_t k = 0; k <= request->slice_count; k++) {
        vfl_response part = response;
        double sum = NAN;
        if (k > 0)
            part = keep_slice(counted, weights, &response, &request->rows->cover,
                              request->slices[k - 1]);
        if (!work->too_large)
            VFL_TRY(vfl_ask_loss(&sum, problem->session, VFL_ADD, k > 0 ? counted : NULL, err));
        const double weight = k > 0 ? vfl_norm_1(weights, rows) : (double)rows;
        out[k] =
            vfl_true_loss(problem, (unit * sum + summed_constant(problem, &form, part)) / weight);
    }
    return VFL_OK;
}

vfl_status vfl_mean_losses(double *out, vfl_row_work *work, const vfl_loss_request *request,
                           vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = find_losses(out, work, &arena, request, err);

    vfl_arena_free(&arena);
    return status;
}

/* It is the sum of y^2 mean^-power, -2 y mean^(1 - power) and mean^(2 - power), on a scale on which
 * the last is near 1. */
static vfl_status find_squares(double *out, vfl_row_work *work, vfl_arena *arena,
                               const vfl_loss_request *request, double power, vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    const double unit = pow(vfl_target_mean(&problem->data->training.target), 2 - power);
    const double gain = problem->scale / unit;
    const vfl_term terms[] = {{.shape = VFL_SHAPE_EXP, .rate = -power, .a1 = gain},
                              {.shape = VFL_SHAPE_EXP, .rate = 1 - power, .a1 = -2 * gain},
                              {.shape = VFL_SHAPE_EXP, .rate = 2 - power, .a0 = gain}};
    double *squares = VFL_NEW(arena, double, request->rows->cover.shown.rows.count);
    double known = 0, shared = NAN;
    uint32_t options = VFL_AS_LOSS;
    vfl_response plain;

    VFL_TRY(response_on(&plain, arena, problem, &problem->form, request, err));
    for (size_t i = 0; i < plain.rows; i++)
        squares[i] = plain.y[i] * plain.y[i];
    const vfl_response squared = {plain.rows, squares, plain.weight, plain.offset};
    VFL_TRY(vfl_score_set(work, &plain, request->rows, request->w, err));
    for (const vfl_term *term = terms; term < terms + VFL_COUNT(terms); term++) {
        work->response = term == terms ? &squared : &plain;
        for (size_t i = 0; i < plain.rows && term->rate == 0; i++)
            known += vfl_row_factor(problem, work->response, i, term->a0, term->a1);
        if (term->rate == 0)
            continue;
        VFL_TRY(vfl_share_term(work, term, VFL_FINE, options, err));
        options |= VFL_ADD;
    }
    if (!work->too_large)
        VFL_TRY(vfl_ask_loss(&shared, problem->session, VFL_ADD, NULL, err));
    *out = work->too_large ? NAN : fmax(known + shared, 0) / (double)plain.rows * unit;
    return VFL_OK;
}

vfl_status vfl_mean_squared_error(double *out, vfl_row_work *work, const vfl_row_set *rows,
                                  const double *w, double power, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status =
        find_squares(out, work, &arena, &(vfl_loss_request){.rows = rows, .w = w}, power, err);

    vfl_arena_free(&arena);
    return status;
}
