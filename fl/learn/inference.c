#include "fl/learn/inference.h"

#include "core/paillier/lanes.h"
#include "core/solver/vector.h"
#include "fl/data/apply_weights.h"
#include "fl/learn/curvature.h"
#include "fl/run/evaluate.h"

#include <string.h>

#define SCALED_ROWS ((size_t)1 << 16)
#define HALF_DROPPED (1 << (VFL_SHARE_BITS - VFL_FEATURE_BITS - 1))

/* The guest's own columns, but for the collinear ones. */
static void make_plain(vfl_basis *basis, double variance)
{
    for (size_t at = 0; at < basis->size * basis->size; at++)
        basis->map[at] = at % (basis->size + 1) == 0 && !basis->collinear[at / basis->size]
                             ? 1 / sqrt(variance)
                             : 0;
}

typedef struct {
    vfl_objective *objective;
    vfl_arena arena;
    size_t lane;
    bool bare, robust;
    /* The leader's results, in the inverse of the working objective's summed curvature. The guest's
     * first is the pooled intercept's on the raw scale. */
    double *variances;
    bool *collinear;
    double rank, clusters;
} inquiry;

/* The leaders' shares of all the rows' residuals. */
static vfl_status share_residuals(vfl_row_work *work, const inquiry *q, vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    const vfl_response *response = problem->guest ? &problem->responses[q->lane] : NULL;

    VFL_TRY(vfl_rows_start(
        work, (vfl_subset){0, &problem->data->training.x, {0, problem->terms.rows}, NULL}, 1, err));
    VFL_TRY(vfl_rows_score(work, 0, response, problem->dense,
                           vfl_row_of(q->objective, q->objective->is.w, q->lane), err));
    VFL_TRY(vfl_rows_share_terms(work, VFL_FINEST, NULL, err));
    for (size_t i = 0; i < problem->terms.rows && problem->guest; i++)
        work->values[i] +=
            vfl_to_fixed(vfl_row_factor(problem, response, i, problem->form.b0, problem->form.b1),
                         VFL_SHARE_BITS);
    return VFL_OK;
}

/* Add the residuals times one of the owner's columns to their clusters' sums. */
static vfl_status sum_column(vfl_i128 *sums, const vfl_row_work *work, size_t owner,
                             const double *column, vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    const uint32_t *group = problem->data->training_rows.group;
    const size_t rows = problem->terms.rows, own = vfl_has_data(problem->party) ? rows : 0;

    memcpy(work->integrals, work->values, own * sizeof *work->values);
    for (size_t first = 0; first < rows; first += SCALED_ROWS)
        VFL_TRY(problem->scheme->scale(problem->party, work->integrals + vfl_min(first, own),
                                       vfl_min(SCALED_ROWS, rows - first), owner,
                                       column != NULL ? column + first : NULL,
                                       (unsigned)ilogb((double)rows) / 2 + 2, err));
    for (size_t i = 0; i < own; i++) {
        sums += i > 0 && (group == NULL || group[i] != group[i - 1]);
        *sums += (work->integrals[i] + HALF_DROPPED) >> (VFL_SHARE_BITS - VFL_FEATURE_BITS);
    }
    return VFL_OK;
}

static vfl_status share_gradients(vfl_inverting *asked, inquiry *q, const double *u, vfl_error *err)
{
    const vfl_problem *problem = q->objective->problem;
    vfl_party *party = problem->party;
    const uint64_t *columns = problem->terms.columns;
    const size_t rows = problem->terms.rows;

    asked->clusters = vfl_placed_people(problem->data->training_rows, (vfl_span){0, rows});
    VFL_TRY(vfl_hand_over(party, VFL_GUEST, party->solver, "row-counts", &asked->clusters, 1,
                          sizeof asked->clusters, err));
    const size_t own = vfl_has_data(party) ? asked->clusters : 0;
    vfl_i128 *gradients =
        VFL_NEW(&q->arena, vfl_i128, (own * vfl_columns_before(columns, party->job->party_count)));
    VFL_TRY(vfl_arena_check(&q->arena, err));
    VFL_TRY(share_residuals(&q->objective->work, q, err));
    for (size_t owner = VFL_GUEST; owner < party->job->party_count; owner++)
        for (size_t j = 0; j < columns[owner]; j++)
            VFL_TRY(sum_column(gradients + (vfl_columns_before(columns, owner) + j) * own,
                               &q->objective->work, owner,
                               owner == party->self ? u + j * rows : NULL, err));
    asked->gradients = gradients;
    q->clusters = (double)asked->clusters;
    return VFL_OK;
}

static vfl_status find_variances(inquiry *q, const double *gram, vfl_error *err)
{
    vfl_objective *objective = q->objective;
    const vfl_problem *problem = objective->problem;
    const size_t size = problem->party->leader ? problem->columns : 0,
                 own =
                     vfl_has_data(problem->party)
                         ? vfl_party_rows(problem->party, (vfl_span){0, problem->terms.rows}).count
                         : 0;
    const bool plain = problem->guest && problem->scheme->plain_guest;
    const double typical = objective->variances[vfl_lane_outcome(problem, q->lane)];
    double *centring = VFL_NEW(&q->arena, double, 2 * size), unit = 0;
    vfl_i128 *curvatures = VFL_NEW(&q->arena, vfl_i128, own);
    vfl_basis basis;
    vfl_curving task;

    q->variances = VFL_NEW(&q->arena, double, size + 1);
    VFL_TRY(vfl_lane_basis(&basis, &q->arena, objective, gram, q->lane, err));
    if (plain)
        make_plain(&basis, typical);
    /* The pooled intercept on the raw scale is centring . w, summed over the parties. */
    for (size_t j = 0; j < size; j++) {
        const vfl_feature *feature = vfl_dataset_feature(problem->data, j);
        centring[size + j] = feature != NULL ? -feature->mean / feature->scale : 1;
    }
    vfl_basis_hide(&basis, centring, centring + size);
    VFL_TRY(vfl_curvature_prepare(
        &task, &unit, &q->arena, objective,
        (vfl_curvature_request){q->lane, basis.map, true, false, VFL_FINEST, 0, q->bare}, err));
    task.shares = memcpy(curvatures, task.shares,
                         own * sizeof *curvatures); /* the residuals take their room */
    vfl_inverting asked = {.queries = basis.map, .centring = centring, .variances = q->variances};
    if (q->robust && problem->party->leader)
        VFL_TRY(share_gradients(&asked, q, task.u, err));
    VFL_TRY(problem->scheme->variances(&task, &asked, err));
    for (size_t j = 0; j < size; j++)
        q->variances[j] = basis.collinear[j]         ? NAN
                          : problem->guest && j == 0 ? typical * q->variances[size]
                                                     : (plain ? 1 : typical) * q->variances[j];
    q->collinear = basis.collinear;
    q->rank = (double)asked.rank;
    return VFL_OK;
}

/* The guest tells the hosts what turns their variances into the model's. */
typedef struct {
    double factor, dispersion, freedom;
} scaling;

static scaling scaling_of(const inquiry *q, double pearson)
{
    const vfl_problem *problem = q->objective->problem;
    const double rows = (double)problem->terms.rows,
                 weight = vfl_target_weight(&problem->data->training.target),
                 freedom = weight - q->rank;
    /* A binomial model has no dispersion, and its `pearson` is twice the loss, which must not
     * travel. */
    const bool binomial = problem->party->job->model.family == VFL_BINOMIAL;
    const double dispersion = binomial ? 1 : pearson * weight / freedom;

    return (scaling){
        q->robust ? problem->terms.unit * problem->terms.unit *
                        vfl_sandwich_correction(q->clusters, rows, q->rank)
                  : vfl_dispersion_used(problem->party->job->model.family, dispersion, freedom) *
                        rows / weight / problem->terms.scale,
        dispersion, freedom};
}

/* The first two are NaN or infinite where the rows leave no degree of freedom. */
static vfl_status tell_scaling(scaling *told, vfl_party *party, vfl_error *err)
{
    double wire[] = {told->factor, told->dispersion, told->freedom};

    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "dispersion", wire, VFL_COUNT(wire),
                          sizeof *wire, err));
    *told = (scaling){.factor = wire[0], .dispersion = wire[1], .freedom = wire[2]};
    if (!isfinite(told->freedom) ||
        (told->freedom > 0 && (told->factor < 0 || told->dispersion < 0)))
        return vfl_out_of_range(party, VFL_GUEST, "dispersion", err);
    return VFL_OK;
}

static vfl_status find_errors(vfl_model *model, inquiry *q, const double *gram, double pearson,
                              vfl_error *err)
{
    const vfl_problem *problem = q->objective->problem;

    VFL_TRY(find_variances(q, gram, err));
    if (!problem->party->leader || !vfl_has_data(problem->party))
        return VFL_OK;
    scaling told = problem->guest ? scaling_of(q, pearson) : (scaling){0};
    VFL_TRY(tell_scaling(&told, problem->party, err));
    vfl_model_set_dispersion(model, told.dispersion, told.freedom,
                             problem->terms.grouped ? q->clusters : 0);
    for (size_t j = 0; j < problem->columns; j++) {
        vfl_row_of(q->objective, model->standard_errors, q->lane)[j] =
            sqrt(told.factor * q->variances[j]);
        q->collinear[j] = isnan(q->variances[j]) && !q->collinear[j];
    }
    vfl_dataset_warn_of_columns(problem->data, q->collinear,
                                "no standard error exists for columns that are collinear with "
                                "another party's, or separate the labels");
    return VFL_OK;
}

vfl_status vfl_standard_errors(vfl_model *model, vfl_objective *objective, const double *gram,
                               const double *losses, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const vfl_job *job = problem->party->job;
    double pearson = 2 * fmax(*losses, 0);
    vfl_status status = VFL_OK;

    for (size_t p = VFL_GUEST; p < job->party_count; p++)
        if (problem->party->stances[p].monotone)
            return vfl_fail(
                err, VFL_EINPUT,
                "model.standard_errors are not defined under the \"monotone\" trend of %s",
                job->parties[p].name);
    if (vfl_variance_power(vfl_job_distribution(job)) > 0)
        VFL_TRY(vfl_mean_squared_error(
            &pearson, objective,
            (vfl_judged){&problem->data->training, problem->terms.rows, .as_fitted = false},
            vfl_variance_power(vfl_job_distribution(job)), err));
    for (size_t lane = 0; lane < problem->lanes && status == VFL_OK; lane++) {
        /* A sandwich would use the labels again, which label privacy forbids. */
        inquiry q = {objective, .lane = lane,
                     .robust =
                         (job->model.robust || problem->terms.grouped) && !problem->terms.noisy};
        status = find_errors(model, &q, gram, pearson, err);
        vfl_arena_free(&q.arena);
    }
    return status;
}

/* *owner becomes the party that has dropped a column, or 0. */
static vfl_status drop_worst(uint64_t *owner, inquiry *q, const double *gram, vfl_error *err)
{
    vfl_problem *problem = q->objective->problem;
    vfl_party *party = problem->party;
    const bool judges = party->leader && vfl_has_data(party);
    double grades[VFL_MAX_PARTIES] = {0};

    VFL_TRY(find_variances(q, gram, err));
    for (size_t j = 0; j < problem->columns && judges; j++)
        q->variances[j] *= (double)problem->terms.rows * gram[j * problem->columns + j];
    const vfl_inflated worst =
        judges ? vfl_dataset_most_inflated(problem->data, q->variances) : (vfl_inflated){0};
    grades[party->self] = worst.grade;
    if (party->leader)
        VFL_TRY(vfl_report(party, VFL_GUEST, "inflation", grades, sizeof *grades, err));
    *owner = 0;
    for (size_t p = VFL_GUEST; p < party->job->party_count; p++)
        *owner = grades[p] > 0 && grades[p] >= grades[*owner] ? p : *owner;
    VFL_TRY(vfl_announce(party, "inflation", owner, 1, sizeof *owner, err));
    if (*owner != party->self || worst.grade == 0)
        return VFL_OK;
    VFL_TRY(vfl_dataset_drop_inflated(problem->data, worst, err));
    if ((problem->signs = vfl_dataset_signs(problem->data)) == NULL)
        return vfl_no_memory(err);
    for (size_t at = 0; at < problem->lanes * problem->columns; at++)
        q->objective->is.w[at] =
            vfl_sign_allow(problem->signs[at % problem->columns], q->objective->is.w[at]);
    return VFL_OK;
}

vfl_status vfl_drop_inflated(vfl_objective *objective, const double *gram, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    vfl_status status = VFL_OK;
    uint64_t owner = VFL_GUEST;

    for (size_t left = vfl_columns_before(problem->terms.columns, problem->party->job->party_count);
         left > 0 && owner != 0 && status == VFL_OK; left--) {
        inquiry q = {objective, .bare = true};
        status = drop_worst(&owner, &q, gram, err);
        vfl_arena_free(&q.arena);
    }
    return status;
}
