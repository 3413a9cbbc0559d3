#include "fl/learn/terms.h"

#include "core/solver/vector.h"
#include "fl/learn/models.h"
#include "fl/mpc/link.h"
#include "fl/mpc/range.h"
#include "fl/mpc/scores.h"

#include <string.h>

#define MAX_OWN_SCORE 0x1p28
#define PARALLEL 50000 /* rows that are worth a team of threads */

vfl_status vfl_diverged(const vfl_problem *problem, vfl_error *err)
{
    if (vfl_problem_job(problem)->train.solver == VFL_SOLVER_MINIBATCH)
        return vfl_fail(err, VFL_ENUMERIC, "the fit has diverged; lower train.learning_rate");
    return vfl_fail(
        err, VFL_ENUMERIC,
        "the fit has diverged; raise model.l2, or look for extreme cells with vfl check");
}

/* The hosts' part. */
static vfl_status ask_scores(vfl_row_work *work, const vfl_response *response, vfl_design_slot slot,
                             uint32_t part, const double *w, vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    const size_t rows = problem->session->designs[slot].rows;

    if (work->room < rows) {
        vfl_arena_free(&work->arena);
        work->room = rows;
        work->served = VFL_NEW(&work->arena, double, problem->served);
        work->scores = VFL_NEW(&work->arena, double, rows);
        work->own = VFL_NEW(&work->arena, double, rows);
        work->factors = VFL_NEW(&work->arena, double, rows);
    }
    VFL_TRY(vfl_arena_check(&work->arena, err));
    work->response = response;
    work->range = 0;
    work->too_large = false;
    vfl_to_served(problem, work->served, w);
    if (!(vfl_norm_max(work->served, problem->served) < MAX_OWN_SCORE))
        return vfl_diverged(problem, err);
    return vfl_ask_scores(problem->session, slot, part, vfl_hosts_coefficients(work), err);
}

static void add_offsets(vfl_row_work *work)
{
    const vfl_subset *rows = &work->problem->session->rows;

    for (size_t i = 0; i < rows->span.count && work->response->offset != NULL; i++)
        work->scores[i] += work->response->offset[vfl_subset_row(rows, i)];
}

vfl_status vfl_score_part(vfl_row_work *work, const vfl_response *response, uint32_t part,
                          const double *w, vfl_error *err)
{
    const vfl_subset *rows = &work->problem->session->rows;
    vfl_dense *sample = NULL;

    VFL_TRY(ask_scores(work, response, VFL_TRAINING, part, w, err));
    if (part == VFL_NO_ROWS)
        return VFL_OK;
    if (part == VFL_THE_SAMPLE)
        VFL_TRY(vfl_dense_open(&sample, VFL_CPU, rows->x, err));
    const vfl_status status =
        vfl_dense_scores(sample != NULL ? sample : work->problem->dense, work->scores, w, 1,
                         rows->span.first, rows->span.count, err);
    vfl_dense_close(sample);
    add_offsets(work);
    return status;
}

vfl_status vfl_score_set(vfl_row_work *work, const vfl_response *response, const vfl_row_set *rows,
                         const double *w, vfl_error *err)
{
    const vfl_encoded bare = {.x = rows->used->x};
    vfl_arena arena = {0};
    double *own = NULL;

    VFL_TRY(ask_scores(work, response, rows->slot, VFL_ALL_ROWS, w, err));
    vfl_status status =
        vfl_encoded_scores(&own, &arena, &bare, (vfl_span){0, bare.x.rows}, w, 1, err);
    const double *spread = status == VFL_OK ? vfl_cover_spread(&rows->cover, &arena, own, 0) : NULL;
    if (spread != NULL) {
        memcpy(work->scores, spread, rows->cover.shown.rows.count * sizeof *spread);
        add_offsets(work);
    } else if (status == VFL_OK) {
        status = vfl_no_memory(err);
    }
    vfl_arena_free(&arena);
    return status;
}

/* Whether a term has a factor that differs between rows, or that the hosts must not learn. */
static bool is_factored(const vfl_row_work *work, const vfl_term *term)
{
    const vfl_family_kind family = vfl_problem_job(work->problem)->model.family;

    return work->response->weight != NULL || term->a1 != 0 ||
           (family != VFL_BINOMIAL && family != VFL_GAUSSIAN) ||
           (term->shape != VFL_SHAPE_LINE && term->a0 != 1);
}

static vfl_status check_range(vfl_row_work *work, const vfl_link_task *task, vfl_error *err)
{
    vfl_session *session = work->problem->session;
    const double own = vfl_norm_max(task->own, session->rows.span.count);

    if (task->shape == VFL_SHAPE_LINE || task->shape == VFL_SHAPE_SQUARE) {
        const double hosts = vfl_loose_range(session->design, vfl_hosts_coefficients(work));
        work->too_large |= !(own + fabs(task->rate) * hosts < VFL_MAX_LINEAR_SCORE);
    } else if (task->shape != VFL_SHAPE_ONE && work->range == 0 && !work->too_large) {
        VFL_TRY(vfl_find_range(&work->range, session, vfl_hosts_coefficients(work), err));
        work->too_large = work->range == 0 || !(own < MAX_OWN_SCORE);
    }
    return VFL_OK;
}

vfl_status vfl_share_term(vfl_row_work *work, const vfl_term *term, vfl_precision precision,
                          uint32_t options, vfl_error *err)
{
    vfl_session *session = work->problem->session;
    const vfl_subset *rows = &session->rows;
    const bool factored = is_factored(work, term);
    vfl_link_task task = {.shape = term->shape,
                          .precision = precision,
                          .rate = term->rate,
                          .own = work->scores,
                          .factors = factored ? work->factors : NULL,
                          .options = options};

    if (term->shape == VFL_SHAPE_LINE && !factored)
        task.rate *= term->a0;
    if (task.rate != 1 || term->shift != 0) {
        task.own = work->own;
#pragma omp parallel for if (rows->span.count > PARALLEL)
        for (size_t i = 0; i < rows->span.count; i++)
            work->own[i] = task.rate * work->scores[i] + term->shift;
    }
    if (factored) {
#pragma omp parallel for if (rows->span.count > PARALLEL)
        for (size_t i = 0; i < rows->span.count; i++)
            work->factors[i] = vfl_row_factor(work->problem, work->response,
                                              vfl_subset_row(rows, i), term->a0, term->a1);
    }
    VFL_TRY(check_range(work, &task, err));
    task.range = work->range;
    return work->too_large ? VFL_OK : vfl_ask_link(session, &task, err);
}

vfl_status vfl_share_terms(vfl_row_work *work, const vfl_form *form, vfl_precision precision,
                           uint32_t options, vfl_error *err)
{
    for (size_t k = 0; k < form->count; k++)
        VFL_TRY(
            vfl_share_term(work, &form->terms[k], precision, options | (k > 0 ? VFL_ADD : 0), err));
    return VFL_OK;
}

vfl_status vfl_share_curvatures(vfl_row_work *work, vfl_precision precision, double floor,
                                vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    const vfl_term *term = &problem->form.information;
    const vfl_subset *rows = &problem->session->rows;

    VFL_TRY(vfl_share_term(work, term, precision, 0, err));
    if (work->too_large)
        return vfl_diverged(problem, err);
    for (size_t i = 0; i < rows->span.count; i++) {
        const double factor =
            vfl_row_factor(problem, work->response, vfl_subset_row(rows, i), term->a0, term->a1);
        work->factors[i] = factor * problem->form.information_base + fmax(factor, 1) * floor;
    }
    vfl_add_own_values(problem->session, work->factors);
    return VFL_OK;
}
