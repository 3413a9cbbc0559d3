#include "fl/learn/losses.h"

#include "core/solver/vector.h"
#include "fl/mpc/sums.h"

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

/* The mean losses of a division's slices, once the rows' own are shared. */
static vfl_status divide_losses(double *out, vfl_row_work *work, vfl_arena *arena,
                                const vfl_form *form, const vfl_cover *cover, vfl_division division,
                                double unit, vfl_error *err)
{
    const vfl_response *all = work->response;
    uint8_t *numbers = VFL_NEW(arena, uint8_t, all->rows); /* 0 for the rows in no slice */
    double *y = VFL_NEW(arena, double, all->rows), *weights = VFL_NEW(arena, double, all->rows);
    double sums[VFL_MAX_SLICES], constants[VFL_MAX_SLICES], slice_weights[VFL_MAX_SLICES];

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t k = 0; k < division.count; k++) {
        const vfl_rows slice = division.slices[k];
        for (size_t i = 0; i < slice.count; i++) {
            const size_t row = vfl_cover_place(cover, slice.index[i]);
            numbers[row] = (uint8_t)(k + 1);
            y[i] = all->y[row];
            weights[i] = all->weight != NULL ? all->weight[row] : 1;
        }
        constants[k] =
            summed_constant(work->problem, form, (vfl_response){slice.count, y, weights, NULL});
        slice_weights[k] = vfl_norm_1(weights, slice.count);
    }
    VFL_TRY(vfl_ask_slice_losses(sums, work->problem->session, numbers, err));
    for (size_t k = 0; k < division.count; k++)
        out[k] =
            vfl_true_loss(work->problem, (unit * sums[k + 1] + constants[k]) / slice_weights[k]);
    return VFL_OK;
}

static vfl_status find_losses(double *out, vfl_row_work *work, vfl_arena *arena,
                              const vfl_loss_request *request, vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    const vfl_form form = vfl_form_of(vfl_job_distribution(vfl_problem_job(problem)));
    vfl_response response;
    double unit = 1, sum = NAN;

    VFL_TRY(response_on(&response, arena, problem, &form, request, err));
    VFL_TRY(vfl_score_set(work, &response, request->rows, request->w, err));
    VFL_TRY(share_losses(&unit, work, &form, err));
    if (!work->too_large)
        VFL_TRY(vfl_ask_loss(&sum, problem->session, VFL_ADD, err));
    *out++ = vfl_true_loss(problem, (unit * sum + summed_constant(problem, &form, response)) /
                                        (double)response.rows);
    for (size_t d = 0; d < request->division_count; d++) {
        const vfl_division division = request->divisions[d];
        for (size_t k = 0; k < division.count; k++)
            out[k] = NAN;
        if (!work->too_large)
            VFL_TRY(
                divide_losses(out, work, arena, &form, &request->rows->cover, division, unit, err));
        out += division.count;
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
        VFL_TRY(vfl_ask_loss(&shared, problem->session, VFL_ADD, err));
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
