#include "fl/learn/inference.h"

#include "core/solver/vector.h"
#include "fl/learn/losses.h"
#include "fl/learn/whitening.h"
#include "fl/mpc/curvature.h"
#include "fl/mpc/inverse.h"

/* If every direction's rows have this mean curvature, the quietest noisy link moves a standard
 * error by about 1e-4 of itself where it rests on 20 rows, and by less where it rests on more. */
#define WELL_CURVED 0.01

typedef struct {
    vfl_objective *objective;
    const vfl_problem *problem;
    vfl_whitening whitening;
    vfl_variance_request asked;
    /* By served column, in the inverse of the working objective's summed curvature. */
    double *variances;
    vfl_arena arena;
} inquiry;

/* Each row's curvature, and for a sandwich its residual. */
static vfl_status share_rows(const inquiry *q, const double *w, vfl_error *err)
{
    vfl_row_work *work = q->objective->work;
    const vfl_form *form = &q->problem->form;
    const vfl_term linear = {.shape = VFL_SHAPE_ONE, .rate = 1, .a0 = form->b0, .a1 = form->b1};

    VFL_TRY(vfl_score_part(work, q->objective->response, VFL_ALL_ROWS, w, err));
    if (q->asked.robust) {
        VFL_TRY(vfl_share_terms(work, form, VFL_FINEST, VFL_AS_LOSS, err));
        VFL_TRY(vfl_share_term(work, &linear, VFL_FINEST, VFL_AS_LOSS | VFL_ADD, err));
    }
    const bool curved = q->objective->least_curvature * q->objective->variance > WELL_CURVED;
    return vfl_share_curvatures(work, curved ? VFL_QUIETEST : VFL_FINEST, 0, err);
}

static vfl_status invert_openly(inquiry *q, vfl_error *err)
{
    const vfl_problem *problem = q->problem;
    const size_t size = problem->size, served = problem->served;
    const double rows = (double)problem->rows;
    const double *queries = vfl_whitening_matrix(&q->whitening, &q->arena);
    double *whitened = VFL_NEW(&q->arena, double, (size * size));
    double *centring = VFL_NEW(&q->arena, double, size);
    vfl_inverse inverse = {.size = size, .rows = rows};

    q->asked.hessian = VFL_NEW(&q->arena, double, (served * served));
    q->asked.meat = VFL_NEW(&q->arena, double, (q->asked.robust ? served * served : 0));
    VFL_TRY(vfl_arena_check(&q->arena, err));
    VFL_TRY(vfl_ask_variances(&q->asked, problem->session,
                              &(vfl_curvature_task){.part = VFL_ALL_ROWS, .weighted = true}, err));
    VFL_TRY(vfl_whiten_matrix(whitened, &q->whitening, q->asked.hessian, 1,
                              rows * q->whitening.ridge, err));
    VFL_TRY(vfl_inverse_find(&inverse, &q->arena, whitened, err));
    if (q->asked.robust) {
        VFL_TRY(vfl_whiten_matrix(whitened, &q->whitening, q->asked.meat, 1, 0, err));
        VFL_TRY(vfl_inverse_sandwich(&inverse, &q->arena, whitened, err));
    }
    q->asked.rank = inverse.rank;
    for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++) {
        const vfl_party_block *block = &problem->blocks[party];
        for (size_t j = 0; j < block->served; j++) {
            const double *query = queries + (block->served_first + j) * size;
            const bool left_out = vfl_norm_max(query, size) == 0;
            q->variances[block->served_first + j] =
                left_out ? NAN : vfl_inverse_variance(&inverse, query);
            vfl_add_scaled(centring, block->centring[j], query, size);
        }
    }
    q->variances[0] = vfl_inverse_variance(&inverse, centring);
    return VFL_OK;
}

static vfl_status invert_closed(inquiry *q, vfl_error *err)
{
    const vfl_problem *problem = q->problem;
    const vfl_job *job = vfl_problem_job(problem);
    vfl_basis basis = q->whitening.bases[VFL_GUEST];
    const size_t size = basis.size;
    double *penalty = VFL_NEW(&q->arena, double, (size * size));
    const vfl_curvature_task task = {.part = VFL_ALL_ROWS,
                                     .weighted = true,
                                     .map = basis.map,
                                     .own_penalty = penalty,
                                     .penalty = (double)problem->rows * q->whitening.ridge};

    q->asked.shared = job->share_model;
    q->asked.centring = problem->blocks[VFL_GUEST].centring;
    q->asked.variances = VFL_NEW(&q->arena, double, size + 1);
    VFL_TRY(vfl_arena_check(&q->arena, err));
    vfl_scale(basis.map, sqrt(q->objective->variance), basis.map, size * size);
    /* Between two parties, the guest's u are its own columns, but for the collinear ones. */
    for (size_t at = 0; at < size * size && job->two_party; at++)
        basis.map[at] = at % (size + 1) == 0 && !basis.collinear[at / size];
    vfl_add_ridge(penalty, size, &basis, task.penalty);
    VFL_TRY(vfl_ask_variances(&q->asked, problem->session, &task, err));
    for (size_t j = 0; j < size; j++)
        q->variances[j] = basis.collinear[j] ? NAN : q->asked.variances[j];
    q->variances[0] = q->asked.variances[size];
    return VFL_OK;
}

/* What turns the variances into the model's. `pearson` is the mean squared Pearson residual. */
static void find_factor(vfl_inference *out, const inquiry *q, double pearson)
{
    const vfl_problem *problem = q->problem;
    const vfl_family_kind family = vfl_problem_job(problem)->model.family;
    const vfl_grouped_rows grouped_rows = problem->data->training_rows;
    const double weight = vfl_target_weight(&problem->data->training.target);
    const double people =
        (double)vfl_count_people(grouped_rows, (vfl_span){0, grouped_rows.rows.count});
    const double rank = (double)q->asked.rank;

    out->freedom = weight - rank;
    out->dispersion = family == VFL_BINOMIAL ? 1 : pearson * weight / out->freedom;
    out->clusters = grouped_rows.group != NULL && q->asked.robust ? people : 0;
    if (q->asked.robust)
        out->factor = problem->unit * problem->unit *
                      vfl_sandwich_correction(people, (double)grouped_rows.rows.count, rank);
    else
        out->factor = vfl_dispersion_used(family, out->dispersion, out->freedom) *
                      (double)problem->rows / weight / problem->scale;
}

static vfl_status infer(vfl_inference *out, inquiry *q, const double *w, double loss,
                        vfl_error *err)
{
    const vfl_problem *problem = q->problem;
    const double power = vfl_variance_power(vfl_job_distribution(vfl_problem_job(problem)));
    const size_t own = problem->blocks[VFL_GUEST].size;
    bool *missing = VFL_NEW(&q->arena, bool, own);
    double pearson = 2 * fmax(loss, 0);

    q->variances = VFL_NEW(&q->arena, double, problem->served);
    VFL_TRY(vfl_whitening_make(&q->whitening, &q->arena, q->objective, err));
    if (power > 0)
        VFL_TRY(vfl_mean_squared_error(&pearson, q->objective->work, &problem->training, w, power,
                                       err));
    VFL_TRY(share_rows(q, w, err));
    if (vfl_design_is_open(&problem->session->designs[VFL_TRAINING]))
        VFL_TRY(invert_openly(q, err));
    else
        VFL_TRY(invert_closed(q, err));
    find_factor(out, q, pearson);
    for (size_t j = 0; j < problem->served; j++)
        out->errors[j] = sqrt(out->factor * q->variances[j]);
    for (size_t j = 0; j < own; j++)
        missing[j] = isnan(q->variances[j]) && !q->whitening.bases[VFL_GUEST].collinear[j];
    vfl_dataset_warn_of_missing_errors(problem->data, missing);
    return VFL_OK;
}

vfl_status vfl_infer(vfl_inference *out, vfl_objective *objective, const double *w, double loss,
                     vfl_error *err)
{
    const vfl_problem *problem = objective->work->problem;
    const vfl_party *party = problem->session->party;
    const bool grouped = problem->data->training_rows.group != NULL;
    /* A sandwich would use the labels again, which label privacy forbids. */
    inquiry q = {.objective = objective,
                 .problem = problem,
                 .asked.robust =
                     (party->job->model.robust || grouped) && problem->noisy.sums == NULL};

    for (size_t p = VFL_GUEST; p < party->job->party_count; p++)
        if (party->options[p].monotone)
            return vfl_fail(
                err, VFL_EINPUT,
                "model.standard_errors are not defined under the \"monotone\" trend of %s",
                party->job->parties[p].name);
    const vfl_status status = infer(out, &q, w, loss, err);
    vfl_arena_free(&q.arena);
    return status;
}
