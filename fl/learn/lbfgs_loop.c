/* The passes of the quasi-Newton method: which rows each covers, how closely it follows the
 * sigmoid, and when the solver gets a new metric. A large fit first converges on a sample. */
#include "fl/learn/solve.h"

#include "core/solver/proximal.h"
#include "core/solver/vector.h"
#include "fl/host/model.h"
#include "fl/learn/curvature.h"
#include "fl/learn/link_noise.h"
#include "fl/learn/sample.h"

#include <stdlib.h>
#include <string.h>

/* Of the answer: in the solver's coordinates, in any standardised coefficient, the least that the
 * link allows, and for a rough fit. */
#define TOLERANCE 3e-5
#define COEFFICIENT_TOLERANCE 5e-5
#define LEAST_TOLERANCE 2e-6
#define ROUGH_TOLERANCE 2e-3
#define SAMPLE_TOLERANCE                                                                           \
    0.3 /* of the root of columns over rows: about how far its optimum is off */

#define MOST_L2_CHANGE 10 /* as a factor, over which a fit may keep what earlier ones learnt */

#define COARSE_FALL 2e-4                 /* a step that gains less needs a finer link after it */
#define LEAST_NOISY_ROWS 8192            /* a smaller job's link is always precise */
#define METRIC_NOISE ((vfl_precision)13) /* so little that no row's curvature falls below 0 */

/* No step should change an exponential's argument by more than this, so that it stays near what was
 * tried. The hosts' scores are unseen, and are taken to reach so many standard deviations. */
#define MAX_REACH 6.0
#define HOST_DEVIATIONS 4.0

typedef struct vfl_lbfgs_loop {
    vfl_fit_state *state;
    vfl_objective *objective;
    const vfl_problem *problem;
    const vfl_solving *how;
    vfl_whitening whitening;
    vfl_curvature curvature;
    vfl_lbfgs solver;
    vfl_link_noise link_noise;
    double tolerance;
    double first_l2; /* for which the whitening was made */
    bool sampling, has_hessian;
    size_t passes;

    double value;                     /* at the trial point, which is state->w */
    vfl_pass_plan pass;               /* that gave it */
    double *start, *base, *direction; /* the first and last accepted points, and the line */
    double *gradient, *whitened;
    vfl_arena arena;
} lbfgs_loop;

static vfl_precision precision_for(const lbfgs_loop *d, bool may_be_coarse)
{
    const vfl_form *form = &d->problem->form;
    const double variance = d->objective->variance;

    if (form->terms->shape != VFL_SHAPE_SIGMOID)
        return VFL_FINE;
    if (variance < 0x1p-7 || (d->solver.flat && !d->sampling) ||
        form->information.shape != VFL_SHAPE_SLOPE)
        return VFL_FINEST;
    return may_be_coarse && variance >= 0x1p-4 ? VFL_COARSE : VFL_FINE;
}

/* How many rows may average a link's noise. */
static size_t noisy_rows(const lbfgs_loop *d, bool sample)
{
    if (d->problem->form.terms->shape != VFL_SHAPE_SIGMOID || d->problem->rows < LEAST_NOISY_ROWS)
        return 0;
    return sample ? vfl_sample_rows(d->problem) : d->problem->rows;
}

/* The value and the whitened gradient at the trial point. */
static vfl_status evaluate(lbfgs_loop *d, vfl_error *err)
{
    vfl_objective *objective = d->objective;
    const bool far = d->sampling || d->how->rough || vfl_lbfgs_fall(&d->solver) > COARSE_FALL;

    if (d->state->cold) {
        VFL_TRY(vfl_evaluate_start(objective, err));
        d->value = objective->start.constant;
        d->pass = vfl_plan_pass(&d->link_noise, &d->solver, 0, VFL_FINE);
        vfl_whiten_gradient(&d->whitening, d->whitened, objective->start.gradient);
        return VFL_OK;
    }
    d->pass = vfl_plan_pass(&d->link_noise, &d->solver, noisy_rows(d, d->sampling),
                            precision_for(d, far));
    d->solver.gradient_noise[0] = d->pass.gradient_noise;
    d->solver.step_noise = d->pass.step_noise;
    VFL_TRY(vfl_evaluate(d->gradient, objective, d->sampling ? VFL_THE_SAMPLE : 0,
                         d->pass.precision, d->pass.with_loss ? VFL_OPEN_LOSS : VFL_NO_LOSS,
                         d->state->w, err));
    d->state->too_large = objective->work->too_large;
    d->value = NAN;
    if (d->state->too_large)
        return VFL_OK;
    vfl_whiten_gradient(&d->whitening, d->whitened, d->gradient);
    if (d->pass.with_loss)
        VFL_TRY(vfl_open_loss(&d->value, objective, d->problem->session->rows.span.count, err));
    else
        d->value = vfl_lbfgs_infer_loss(&d->solver, d->whitened);
    if (!isfinite(vfl_norm_max(d->whitened, d->problem->size)))
        d->value = NAN;
    return VFL_OK;
}

/* Mark the columns where a vector of coefficients is over `share` of its largest. */
static void note_trouble(const lbfgs_loop *d, vfl_trouble trouble, const double *vector,
                         double share)
{
    const size_t size = d->problem->size;
    const double largest = vfl_norm_max(vector, size);

    if (d->how->troubles != NULL && largest > 1e-3)
        vfl_scale(d->how->troubles + trouble * size, 1 / (share * largest), vector, size);
}

static vfl_status measure(lbfgs_loop *d, bool hessian, vfl_error *err)
{
    vfl_precision precision = precision_for(d, true);

    if (precision == VFL_COARSE && noisy_rows(d, false) > 0)
        precision = METRIC_NOISE;
    VFL_TRY(vfl_measure_curvature(&d->curvature, &d->solver, d->whitened,
                                  hessian ? d->state->w : NULL, precision, err));
    d->has_hessian = hessian;
    vfl_unwhiten_step(&d->whitening, d->gradient, d->whitened);
    note_trouble(d, VFL_COPIES, d->gradient, 1.0 / 16);
    return vfl_precondition(&d->curvature, &d->solver, d->whitened, err);
}

/* At an accepted point. */
static vfl_status update_metric(lbfgs_loop *d, bool first, bool new_rows, vfl_error *err)
{
    const vfl_curvature *plan = &d->curvature;
    const bool uneven = !d->state->cold || d->problem->weighted; /* the rows' curvatures differ */

    if (first && plan->gram_pays && !plan->measured)
        return measure(d, plan->hessian_pays && uneven, err);
    VFL_TRY(vfl_precondition(plan, &d->solver, d->whitened, err));
    if (!plan->hessian_pays || d->problem->form.information.shape == VFL_SHAPE_ONE)
        return VFL_OK;
    if ((new_rows && plan->hessian_after_sample) ||
        vfl_lbfgs_wants_hessian(&d->solver, d->sampling ? plan->sample_price : plan->hessian_price))
        return measure(d, true, err);
    return VFL_OK;
}

/* One round of the proximal method. `direction` holds the point that the rounds have come to. */
static vfl_status threshold(void *context, double *step, double *penalty_change, double rate,
                            vfl_error *err)
{
    lbfgs_loop *d = context;
    const double l1 = d->objective->penalty.l1;

    (void)err;
    *penalty_change =
        l1 * vfl_whitening_threshold(&d->whitening, step, d->direction, d->base, rate * l1);
    return VFL_OK;
}

static vfl_status find_longest_step(double *out, const lbfgs_loop *d, vfl_error *err)
{
    const vfl_problem *problem = d->problem;
    const size_t own = problem->blocks[VFL_GUEST].size;
    double rate = 0, scores[4096], reach = 0;

    for (size_t k = 0; k < problem->form.count; k++)
        if (problem->form.terms[k].shape == VFL_SHAPE_EXP)
            rate = fmax(rate, fabs(problem->form.terms[k].rate));
    for (size_t first = 0; first < problem->rows && rate > 0; first += VFL_COUNT(scores)) {
        const size_t count = vfl_min(VFL_COUNT(scores), problem->rows - first);
        VFL_TRY(vfl_dense_scores(problem->dense, scores, d->direction, 1, first, count, err));
        reach = fmax(reach, vfl_norm_max(scores, count));
    }
    reach += HOST_DEVIATIONS * vfl_norm(vfl_lbfgs_direction(&d->solver) + own, problem->size - own);
    *out = rate * reach > 0 ? MAX_REACH / (rate * reach) : INFINITY;
    return VFL_OK;
}

/* Accept the trial point, and find the next direction. */
static vfl_status turn(lbfgs_loop *d, vfl_error *err)
{
    const size_t size = d->problem->size;
    double longest = 0;

    memcpy(d->base, d->state->w, size * sizeof *d->base);
    if (d->solver.proximal) {
        memcpy(d->direction, d->base, size * sizeof *d->base);
        VFL_TRY(vfl_proximal_turn(&d->solver, threshold, d, err));
        vfl_add_scaled(d->direction, -1, d->base, size);
    } else {
        VFL_TRY(vfl_lbfgs_turn(&d->solver, err));
        vfl_unwhiten_step(&d->whitening, d->direction, vfl_lbfgs_direction(&d->solver));
    }
    VFL_TRY(find_longest_step(&longest, d, err));
    vfl_lbfgs_aim(&d->solver, longest);
    d->state->value = d->value;
    if (d->solver.state == VFL_LBFGS_CONVERGED) /* the last step is taken without a pass */
        d->state->value -= vfl_lbfgs_fall(&d->solver);
    return VFL_OK;
}

/* Leave the sample: the line now runs from the start to where the fit has got to. */
static void go_on_to_all_rows(lbfgs_loop *d)
{
    const double *w = d->state->w;

    for (size_t j = 0; j < d->problem->size; j++) {
        d->base[j] = d->start[j];
        d->direction[j] = w[j] - d->start[j];
    }
    vfl_lbfgs_change_objective(&d->solver, d->tolerance,
                               d->objective->penalty.l1 * vfl_open_norm_1(d->problem, w));
    d->link_noise = vfl_link_noise_of(d->objective, d->how->rough);
    d->sampling = false;
}

/* Move to the next trial point, or to the answer. */
static void move(lbfgs_loop *d)
{
    vfl_fit_state *state = d->state;
    const bool last = state->passes + 1 >= vfl_problem_job(d->problem)->train.max_passes;

    if (last || (d->sampling && d->passes == VFL_MOST_SAMPLE_PASSES))
        vfl_lbfgs_give_up(&d->solver);
    for (size_t j = 0; j < d->problem->size; j++)
        state->w[j] = d->base[j] + d->solver.step * d->direction[j];
    if (d->sampling && d->solver.state != VFL_LBFGS_RUNNING && !last)
        go_on_to_all_rows(d);
    state->state = d->sampling && last ? VFL_LBFGS_STOPPED : d->solver.state;
    if (vfl_lbfgs_is_flat(&d->solver))
        note_trouble(d, state->state == VFL_LBFGS_UNBOUNDED ? VFL_ESCAPING : VFL_FLAT, d->direction,
                     1.0 / 4);
}

static vfl_status descend(lbfgs_loop *d, vfl_error *err)
{
    while (d->state->state == VFL_LBFGS_RUNNING) {
        const bool first = d->solver.evaluations == 0, new_rows = d->solver.borrowed;
        bool accepted = false;

        VFL_TRY(evaluate(d, err));
        VFL_TRY(
            vfl_lbfgs_judge(&d->solver, &accepted, d->value, d->pass.loss_noise, d->whitened, err));
        if (accepted) {
            VFL_TRY(update_metric(d, first, new_rows, err));
            VFL_TRY(turn(d, err));
        }
        vfl_link_noise_learn(&d->link_noise, &d->solver, &d->pass, accepted);
        move(d);
        d->passes++;
        const double passes_left = ceil(vfl_lbfgs_remaining(&d->solver)) + 2 * d->sampling;
        VFL_TRY(vfl_end_pass(d->state, d->problem, d->how, passes_left, err));
    }
    return VFL_OK;
}

static double sample_tolerance(const vfl_problem *problem)
{
    const double share = (double)problem->size / (double)vfl_sample_rows(problem);

    return fmax(ROUGH_TOLERANCE, SAMPLE_TOLERANCE * sqrt(share));
}

/* A penalty that has fallen since the whitening leaves some directions flatter than they seem. */
static double fit_tolerance(const lbfgs_loop *d)
{
    const double l2 = d->objective->penalty.l2, fall = l2 < d->first_l2 ? d->first_l2 / l2 : 1;
    const double gain = fall * sqrt(fmax(vfl_whitening_gain(&d->whitening) / 2, 1));

    return d->how->rough ? ROUGH_TOLERANCE
                         : fmax(fmin(TOLERANCE, COEFFICIENT_TOLERANCE / gain), LEAST_TOLERANCE);
}

static void set_out(lbfgs_loop *d)
{
    const vfl_problem *problem = d->problem;

    memcpy(d->start, d->state->w, problem->size * sizeof *d->start);
    memcpy(d->base, d->start, problem->size * sizeof *d->start);
    d->link_noise = vfl_link_noise_of(d->objective, d->how->rough);
    d->sampling = d->state->cold && vfl_fit_can_sample(problem);
    d->tolerance = fit_tolerance(d);
    vfl_lbfgs_start(&d->solver, d->sampling ? sample_tolerance(problem) : d->tolerance,
                    vfl_whitened_square(&d->whitening, d->start));
    if (d->how->troubles != NULL && d->objective->outcome == 0)
        vfl_dataset_warn_of_collinear(problem->data, d->whitening.bases[VFL_GUEST].collinear);
}

static vfl_status begin(lbfgs_loop *d, vfl_error *err)
{
    const vfl_problem *problem = d->problem;
    const vfl_penalty penalty = d->objective->penalty;
    double **vectors[] = {&d->start, &d->base, &d->direction, &d->gradient, &d->whitened};

    for (size_t k = 0; k < VFL_COUNT(vectors); k++)
        *vectors[k] = VFL_NEW(&d->arena, double, problem->size);
    VFL_TRY(vfl_whitening_make(&d->whitening, &d->arena, d->objective, err));
    d->curvature = vfl_curvature_plan(&d->whitening);
    d->solver = (vfl_lbfgs){.size = problem->size,
                            .proximal = d->whitening.nonsmooth,
                            .may_escape = penalty.l1 == 0 && penalty.l2 == 0 &&
                                          problem->form.terms->shape != VFL_SHAPE_LINE,
                            .relative = TOLERANCE,
                            .separated = -INFINITY};
    /* A row on the wrong side costs at least log 2. */
    if (problem->data->labels.classes.count > 0 && !problem->weighted &&
        problem->noisy.sums == NULL)
        d->solver.separated = M_LN2 / (double)problem->rows;
    d->first_l2 = penalty.l2;
    return vfl_lbfgs_open(&d->solver, err);
}

void vfl_lbfgs_loop_free(vfl_lbfgs_loop *loop)
{
    if (loop == NULL)
        return;
    vfl_lbfgs_free(&loop->solver);
    vfl_curvature_free(&loop->curvature);
    vfl_arena_free(&loop->arena);
    free(loop);
}

/* A cheap Hessian is better than old pairs. And along a direction that only the penalty steadies,
 * those are off by the penalties' ratio. */
static bool is_worth_keeping(const lbfgs_loop *d)
{
    const double change = d->objective->penalty.l2 / d->first_l2;

    if (d->solver.state != VFL_LBFGS_CONVERGED ||
        (d->curvature.hessian_pays && d->curvature.hessian_after_sample))
        return false;
    return fmax(change, 1 / change) < MOST_L2_CHANGE;
}

static vfl_status solve(lbfgs_loop **loop, vfl_fit_state *state, vfl_objective *objective,
                        const vfl_solving *how, vfl_error *err)
{
    const bool afresh = *loop == NULL || !is_worth_keeping(*loop);

    if (afresh) {
        vfl_lbfgs_loop_free(*loop);
        *loop = calloc(1, sizeof **loop);
    }
    lbfgs_loop *d = *loop;
    if (d == NULL)
        return vfl_no_memory(err);
    d->state = state;
    d->objective = objective;
    d->problem = objective->work->problem;
    d->how = how;
    objective->least_curvature = 0;
    if (afresh)
        VFL_TRY(begin(d, err));
    set_out(d);
    VFL_TRY(descend(d, err));
    if (d->has_hessian && vfl_is_noisy(d->pass.precision))
        objective->least_curvature = vfl_lbfgs_least_curvature(&d->solver);
    return VFL_OK;
}

vfl_status vfl_solve_by_lbfgs(vfl_fit_state *state, vfl_objective *objective,
                              const vfl_solving *how, vfl_error *err)
{
    lbfgs_loop *own = NULL;
    const vfl_status status =
        solve(how->kept != NULL ? how->kept : &own, state, objective, how, err);

    vfl_lbfgs_loop_free(own);
    return status;
}
