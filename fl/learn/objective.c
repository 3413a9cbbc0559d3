#include "fl/learn/objective.h"

#include "core/solver/vector.h"
#include "fl/learn/sample.h"
#include "fl/mpc/sums.h"

#include <string.h>

#define MIN_VARIANCE 0x1p-16 /* keeps whitened columns within the range of an exponent */
#define PARALLEL 50000

static bool is_line(const vfl_problem *problem)
{
    return problem->form.terms->shape == VFL_SHAPE_LINE;
}

static vfl_subset subset_of(const vfl_problem *problem, uint32_t part)
{
    vfl_subset rows;

    vfl_design_subset(&rows, &problem->session->designs[VFL_TRAINING], part);
    return rows;
}

/* The terms' sum for a row, or their integrals', under the model with no columns. */
static double at_start(const vfl_objective *objective, size_t row, bool integral)
{
    const vfl_problem *problem = objective->work->problem;
    const vfl_response *response = objective->response;
    const double score =
        objective->intercept + (response->offset != NULL ? response->offset[row] : 0);
    double sum = 0;

    for (size_t k = 0; k < problem->form.count; k++) {
        const vfl_term *term = &problem->form.terms[k];
        const double x = term->rate * score + term->shift;
        sum += vfl_row_factor(problem, response, row, term->a0, term->a1) *
               (integral ? vfl_shape_integral(term->shape, x) / term->rate
                         : vfl_shape_value(term->shape, x));
    }
    return sum;
}

/* What the guest knows of a row, and multiplies the columns by. */
typedef enum {
    LINEAR_PART,
    LINEAR_PART_WITHOUT_LABEL,
    TERMS_AT_START
} known;

static double known_value(const vfl_objective *objective, known what, size_t row)
{
    const vfl_problem *problem = objective->work->problem;

    if (what == TERMS_AT_START)
        return at_start(objective, row, false);
    return vfl_row_factor(problem, objective->response, row, problem->form.b0,
                          what == LINEAR_PART ? problem->form.b1 : 0);
}

/* The mean of x times that, over a part of the rows. */
static vfl_status multiply_known(double *out, vfl_objective *objective, uint32_t part, known what,
                                 vfl_error *err)
{
    const vfl_problem *problem = objective->work->problem;
    const vfl_subset rows = subset_of(problem, part);
    vfl_arena arena = {0};
    double *numbers = VFL_NEW(&arena, double, rows.span.count);

    VFL_TRY(vfl_arena_check(&arena, err));
#pragma omp parallel for if (rows.span.count > PARALLEL)
    for (size_t i = 0; i < rows.span.count; i++)
        numbers[i] = known_value(objective, what, vfl_subset_row(&rows, i));
    const vfl_status status = vfl_ask_known_sums(objective->served_sums, problem->session,
                                                 VFL_TRAINING, part, numbers, err);
    vfl_arena_free(&arena);
    VFL_TRY(status);
    vfl_from_served_sums(problem, out, objective->served_sums);
    vfl_scale(out, 1 / (double)rows.span.count, out, problem->size);
    if (isnan(vfl_norm_max(out, problem->size)))
        return vfl_fail(err, VFL_EPROTO,
                        "a decrypted sum is past its bound: a ciphertext was garbled, or the key "
                        "is the wrong one");
    return VFL_OK;
}

/* The same over all the rows. If every row has the same number it needs no product, because the
 * hosts' columns are centred. */
static vfl_status multiply_all(double *out, vfl_objective *objective, known what, vfl_error *err)
{
    const vfl_problem *problem = objective->work->problem;
    bool alike =
        !problem->weighted && (what != TERMS_AT_START || objective->response->offset == NULL);

    for (size_t k = 0; k < problem->form.count && what == TERMS_AT_START; k++)
        alike &= problem->form.terms[k].a1 == 0;
    memset(out, 0, problem->size * sizeof *out);
    if (alike) {
        vfl_matrix_means(&problem->shown.x, out);
        vfl_scale(out, known_value(objective, what, 0), out, problem->size);
        return VFL_OK;
    }
    objective->rows_evaluated += (double)problem->rows;
    for (uint32_t batch = 0; batch < problem->batches; batch++) {
        VFL_TRY(multiply_known(objective->sums, objective, batch, what, err));
        vfl_add_scaled(out, (double)subset_of(problem, batch).span.count / (double)problem->rows,
                       objective->sums, problem->size);
    }
    return VFL_OK;
}

/* Under label privacy, every batch has the label gradient of all the rows, from the noisy sums. */
static vfl_status find_label_gradients(vfl_objective *objective, double *all, vfl_error *err)
{
    const vfl_problem *problem = objective->work->problem;
    const size_t size = problem->size;

    if (problem->noisy.sums != NULL) {
        VFL_TRY(multiply_all(all, objective, LINEAR_PART_WITHOUT_LABEL, err));
        vfl_add_scaled(all, problem->form.b1 / (double)problem->training.cover.used,
                       problem->noisy.sums + objective->outcome * size, size);
    }
    for (uint32_t batch = 0; batch < problem->batches; batch++) {
        objective->batches[batch].gradient = problem->noisy.sums != NULL ? all : all + batch * size;
        if (problem->noisy.sums == NULL && (problem->form.b0 != 0 || problem->form.b1 != 0))
            VFL_TRY(multiply_known(all + batch * size, objective, batch, LINEAR_PART, err));
    }
    return VFL_OK;
}

/* Under label privacy, nothing but the noisy sums may depend on the labels. */
static double mean_label(const vfl_objective *objective)
{
    const vfl_problem *problem = objective->work->problem;
    const vfl_response *response = objective->response;
    double mean = 0;

    if (problem->noisy.sums != NULL)
        return (objective->batches->gradient[0] - problem->form.b0) / problem->form.b1;
    for (size_t i = 0; i < response->rows; i++)
        mean += (response->weight != NULL ? response->weight[i] : 1) * response->y[i];
    return mean / (double)response->rows;
}

vfl_status vfl_objective_open(vfl_objective *objective, vfl_error *err)
{
    vfl_problem *problem = objective->work->problem;
    const vfl_term *information = &problem->form.information;
    double *gradients = VFL_NEW(&problem->arena, double, (problem->batches * problem->size));

    objective->response = &problem->responses[objective->outcome];
    objective->batches = VFL_NEW(&problem->arena, vfl_linear_part, problem->batches);
    objective->sums = VFL_NEW(&problem->arena, double, problem->size);
    objective->served_sums = VFL_NEW(&problem->arena, double, problem->served);
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    VFL_TRY(find_label_gradients(objective, gradients, err));

    const double mean = mean_label(objective);
    const double constant = vfl_constant_loss(problem, &problem->form, objective->response);
    for (size_t batch = 0; batch < problem->batches; batch++)
        objective->batches[batch].constant = constant;
    objective->intercept = vfl_null_intercept(problem, objective->response, mean);
    objective->variance = 1;
    if (information->shape == VFL_SHAPE_ONE)
        objective->variance = information->a0 / problem->scale;
    if (information->shape == VFL_SHAPE_SLOPE)
        objective->variance = exp2(round(log2(fmax(mean * (1 - mean), MIN_VARIANCE))));
    return VFL_OK;
}

static double mean_integral_at_start(const vfl_objective *objective, uint32_t part)
{
    const vfl_problem *problem = objective->work->problem;
    const vfl_subset rows = subset_of(problem, part);
    const bool alike = !problem->weighted && objective->response->offset == NULL &&
                       vfl_problem_job(problem)->model.family == VFL_BINOMIAL;
    const size_t count = alike ? 1 : rows.span.count;
    double sum = 0;

#pragma omp parallel for reduction(+ : sum) if (count > PARALLEL)
    for (size_t i = 0; i < count; i++)
        sum += at_start(objective, vfl_subset_row(&rows, i), true);
    return sum / (double)count;
}

vfl_status vfl_evaluate_start(vfl_objective *objective, vfl_error *err)
{
    vfl_problem *problem = objective->work->problem;
    const vfl_linear_part *whole = objective->batches;
    vfl_linear_part *start = &objective->start, *sample = &objective->sample;

    if (start->gradient != NULL)
        return VFL_OK;
    start->gradient = VFL_NEW(&problem->arena, double, problem->size);
    sample->gradient = VFL_NEW(&problem->arena, double, problem->size);
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    VFL_TRY(multiply_all(start->gradient, objective, TERMS_AT_START, err));
    vfl_add_scaled(start->gradient, 1, whole->gradient, problem->size);
    start->constant = whole->constant + whole->gradient[0] * objective->intercept +
                      mean_integral_at_start(objective, 0);
    if (!vfl_fit_can_sample(problem))
        return VFL_OK;

    VFL_TRY(multiply_known(sample->gradient, objective, VFL_THE_SAMPLE, TERMS_AT_START, err));
    objective->rows_evaluated += (double)subset_of(problem, VFL_THE_SAMPLE).span.count;
    vfl_scale(sample->gradient, -1, sample->gradient, problem->size);
    vfl_add_scaled(sample->gradient, 1, start->gradient, problem->size);
    sample->constant = start->constant - sample->gradient[0] * objective->intercept -
                       mean_integral_at_start(objective, VFL_THE_SAMPLE);
    return VFL_OK;
}

/* The coefficients of a block that the guest can penalise by itself. */
static vfl_span open_span(const vfl_problem *problem, size_t party)
{
    const vfl_party_block *block = &problem->blocks[party];
    const size_t skip = party == VFL_GUEST; /* the intercept */

    return (vfl_span){block->first + skip, block->closed ? 0 : block->size - skip};
}

double vfl_open_norm_1(const vfl_problem *problem, const double *w)
{
    double sum = 0;

    for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++)
        sum += vfl_norm_1(w + open_span(problem, party).first, open_span(problem, party).count);
    return sum;
}

static double open_squares(const vfl_problem *problem, const double *w)
{
    double sum = 0;

    for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++) {
        const vfl_span span = open_span(problem, party);
        sum += vfl_dot(w + span.first, w + span.first, span.count);
    }
    return sum;
}

/* From the opened sums, which have the closed hosts' penalty in them. */
static void complete(double *gradient, vfl_objective *objective, const vfl_linear_part *linear,
                     double rows, const double *w)
{
    const vfl_problem *problem = objective->work->problem;
    const vfl_penalty penalty = objective->penalty;
    double loss = linear->constant + vfl_dot(linear->gradient, w, problem->size) +
                  penalty.l2 / 2 * open_squares(problem, w) +
                  penalty.l1 * vfl_open_norm_1(problem, w);

    vfl_from_served_sums(problem, gradient, objective->served_sums);
    vfl_scale(gradient, 1 / rows, gradient, problem->size);
    if (is_line(problem))
        loss += vfl_dot(gradient, w, problem->size) / 2;
    objective->known_loss += rows * loss;
    vfl_add_scaled(gradient, 1, linear->gradient, problem->size);
    for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++) {
        const vfl_span span = open_span(problem, party);
        vfl_add_scaled(gradient + span.first, penalty.l2, w + span.first, span.count);
    }
}

vfl_status vfl_evaluate(double *gradient, vfl_objective *objective, uint32_t part,
                        vfl_precision precision, vfl_loss_use loss, const double *w, vfl_error *err)
{
    vfl_row_work *work = objective->work;
    const vfl_problem *problem = work->problem;
    vfl_session *session = problem->session;
    const bool shares_loss = loss != VFL_NO_LOSS && !is_line(problem);
    const uint32_t options =
        (shares_loss ? VFL_WITH_INTEGRALS : 0) | (problem->form.count == 1 ? VFL_BEFORE_SUMS : 0);
    double opened = 0;

    VFL_TRY(vfl_score_part(work, objective->response, part, w, err));
    const double rows = (double)session->rows.span.count;
    objective->rows_evaluated += rows;
    VFL_TRY(vfl_share_terms(work, &problem->form, precision, options, err));
    if (work->too_large)
        return VFL_OK;
    objective->loss_is_open = shares_loss && loss == VFL_OPEN_LOSS;
    const vfl_sums_task sums = {
        .penalty = {vfl_hosts_coefficients(work), rows * objective->penalty.l2},
        .adds_loss = shares_loss,
        .loss = objective->loss_is_open ? &opened : NULL};
    VFL_TRY(vfl_ask_sums(objective->served_sums, session, &sums, err));
    objective->known_loss += opened;
    complete(gradient, objective,
             part == VFL_THE_SAMPLE ? &objective->sample : &objective->batches[part], rows, w);
    if (loss == VFL_NO_LOSS)
        objective->known_loss = 0;
    return VFL_OK;
}

vfl_status vfl_open_loss(double *out, vfl_objective *objective, size_t rows, vfl_error *err)
{
    const vfl_problem *problem = objective->work->problem;
    double shared = 0;

    if (!is_line(problem) && !objective->loss_is_open)
        VFL_TRY(vfl_ask_loss(&shared, problem->session, 0, err));
    *out = (shared + objective->known_loss) / (double)rows;
    objective->known_loss = 0;
    return VFL_OK;
}

vfl_status vfl_find_squares(double *out, vfl_row_work *work, const double *w, vfl_error *err)
{
    const vfl_problem *problem = work->problem;
    double closed = 0;

    if (!vfl_design_is_open(&problem->session->designs[VFL_TRAINING])) {
        VFL_TRY(vfl_score_part(work, problem->responses, VFL_NO_ROWS, w, err));
        const vfl_closed_penalty squares = {vfl_hosts_coefficients(work), 2};
        VFL_TRY(vfl_ask_penalty(&closed, problem->session, squares, err));
    }
    *out = closed + open_squares(problem, w);
    return VFL_OK;
}
