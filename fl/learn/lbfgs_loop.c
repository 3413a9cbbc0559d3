/* The passes of the quasi-Newton method: which rows each covers, how closely it follows the
 * sigmoid, and when the solver gets a new metric. A large fit first converges on a sample. */
#include "fl/learn/solve.h"

#include "core/solver/vector.h"
#include "fl/learn/steer.h"

#include <string.h>

#define ROUGH_TOLERANCE 2e-3
#define MOST_SAMPLE_PASSES 20
#define COARSE_FALL 2e-4 /* a step that gains less needs a finer link after it */
#define LEAST_NOISE 1e-6

/* What a metric may cost, in its rows times all the columns, for each training row. A small job can
 * afford any, and one that no penalty steadies needs the Gram matrix at any price. */
#define HESSIAN_A_PASS 8.0 /* what costs as much as a pass */
#define LEAST_PRICE 2      /* in passes; a dearer Hessian waits until the steps shrink slowly */
#define GRAM_BUDGET 400.0
#define PAIR_GRAM_BUDGET 48.0
#define SMALL_WORK 2e8 /* rows times the square of the columns */
#define MOST_METRIC_COLUMNS 1000

typedef enum {
    REJECTED,
    ACCEPTED,
    WITH_GRAM,
    WITH_HESSIAN
} verdict;

typedef struct {
    vfl_objective *objective;
    vfl_solving *how;
    vfl_party *party;
    vfl_arena arena;
    vfl_steering *lanes;
    double *values;                 /* the guest's, at the trial points */
    bool *copies, *escaping, *flat; /* by column */
    bool gram_pays, hessian_pays;
    size_t hessian_price; /* in passes */
    struct {
        uint32_t sampling, precision;
    } plan; /* of the next pass */
    size_t passes;
} descent;

static bool solves(const descent *d)
{
    return d->party->leader && d->party->self == d->party->solver;
}

static void weigh_metrics(descent *d)
{
    const vfl_problem *problem = d->objective->problem;
    const double size =
                     (double)vfl_columns_before(problem->terms.columns, d->party->job->party_count),
                 all = (double)problem->terms.rows;
    const double rows = d->objective->sample.rows > 0 ? (double)d->objective->sample.rows : all;
    const bool cheap = problem->scheme->cheap_hessian, small = rows * size * size < SMALL_WORK;
    bool unsteady = d->party->job->train.solver == VFL_SOLVER_DIRECT;

    for (size_t lane = 0; lane < problem->lanes; lane++)
        unsteady |=
            vfl_lane_penalty(problem, lane).l2 < 1e-7 && vfl_lane_penalty(problem, lane).l1 == 0;
    d->gram_pays = size <= MOST_METRIC_COLUMNS &&
                   (unsteady || (cheap && small) ||
                    rows * size <= (cheap ? GRAM_BUDGET : PAIR_GRAM_BUDGET) * all);
    d->hessian_price =
        small ? LEAST_PRICE : (size_t)fmax(LEAST_PRICE, rows * size / all / HESSIAN_A_PASS);
    d->hessian_pays = d->gram_pays && cheap &&
                      (problem->form.information.shape != VFL_SHAPE_ONE || problem->terms.weighted);
}

static vfl_precision precision_for(const descent *d, size_t lane, bool may_be_coarse)
{
    const vfl_problem *problem = d->objective->problem;
    const double variance = d->objective->variances[vfl_lane_outcome(problem, lane)];

    if (problem->form.terms->shape != VFL_SHAPE_SIGMOID)
        return VFL_FINE;
    if (variance < 0x1p-7 || (d->lanes[lane].solver.flat && !d->plan.sampling) ||
        problem->form.information.shape != VFL_SHAPE_SLOPE)
        return VFL_FINEST;
    return may_be_coarse && variance >= 0x1p-4 ? VFL_COARSE : VFL_FINE;
}

static vfl_status judge(descent *d, vfl_steering *s, uint8_t order[2], vfl_error *err)
{
    const vfl_problem *problem = d->objective->problem;
    const bool first = s->solver.evaluations == 0, new_rows = s->solver.borrowed;
    const double noise = d->passes == 0 && d->objective->is.cold
                             ? 0
                             : vfl_precision_error((vfl_precision)d->plan.precision);
    bool accepted = false;

    VFL_TRY(vfl_lbfgs_judge(&s->solver, &accepted, s->trial_value, fmax(noise, LEAST_NOISE),
                            s->hidden, err));
    order[0] = accepted ? ACCEPTED : REJECTED;
    order[1] = (uint8_t)precision_for(d, s->lane, true);
    if (accepted && first && d->gram_pays)
        order[0] = d->hessian_pays && (!d->objective->is.cold || problem->terms.weighted)
                       ? WITH_HESSIAN
                       : WITH_GRAM;
    else if (accepted && d->hessian_pays && problem->form.information.shape != VFL_SHAPE_ONE &&
             ((new_rows && d->hessian_price == LEAST_PRICE) ||
              vfl_lbfgs_wants_hessian(&s->solver, d->hessian_price)))
        order[0] = WITH_HESSIAN;
    return VFL_OK;
}

static vfl_status measure(descent *d, vfl_arena *arena, size_t lane, const uint8_t order[2],
                          vfl_error *err)
{
    const vfl_problem *problem = d->objective->problem;
    const vfl_shape shape = problem->form.information.shape;
    const double error =
        shape == VFL_SHAPE_SIGMOID || (shape == VFL_SHAPE_SLOPE && order[1] != VFL_FINEST)
            ? vfl_precision_error((vfl_precision)order[1])
            : ldexp(1, -VFL_SHARE_BITS);
    const vfl_curvature_request request = {lane,
                                           d->lanes[lane].basis.map,
                                           order[0] == WITH_HESSIAN,
                                           d->objective->sample.rows > 0,
                                           (vfl_precision)order[1],
                                           2 * error,
                                           false};
    const size_t size = solves(d) ? d->lanes[lane].solver.size : 0;
    double *metric = VFL_NEW(arena, double, (size * size)), unit = 0;
    vfl_curving task;

    VFL_TRY(vfl_curvature_prepare(&task, &unit, arena, d->objective, request, err));
    VFL_TRY(problem->scheme->curvature(&task, metric, err));
    vfl_scale(metric, unit, metric, size * size);
    return d->party->leader ? vfl_steer_measure(&d->lanes[lane], metric, d->copies, err) : VFL_OK;
}

static vfl_status follow(descent *d, size_t lane, bool accepted, double *passes_left,
                         vfl_error *err)
{
    vfl_fit_state *is = &d->objective->is;
    vfl_steering *s = &d->lanes[lane];
    const bool last = is->passes + 1 >= d->party->job->train.max_passes;
    vfl_step step;

    if (accepted)
        VFL_TRY(vfl_steer_turn(s, err));
    if (solves(d) && (last || (d->plan.sampling && d->passes == MOST_SAMPLE_PASSES)))
        vfl_lbfgs_give_up(&s->solver);
    VFL_TRY(vfl_steer_step(s, &step, err));
    if (last && step.state == VFL_LBFGS_RUNNING)
        return vfl_out_of_range(d->party, d->party->solver, "step", err);
    if (accepted)
        is->values[lane] = d->values[lane] - (step.state == VFL_LBFGS_CONVERGED ? step.fall : 0);
    d->objective->active[lane] = step.state == VFL_LBFGS_RUNNING;
    *passes_left = fmax(*passes_left, step.passes_left + 2 * d->plan.sampling);
    if (d->plan.sampling)
        return VFL_OK;

    is->states[lane] = (uint8_t)step.state;
    const double fastest = vfl_norm_max(s->direction, s->basis.size); /* the intercept too */
    for (size_t j = 0; j < s->basis.size && step.flat; j++)
        (step.state == VFL_LBFGS_UNBOUNDED ? d->escaping : d->flat)[j] |=
            fabs(s->direction[j]) > fastest / 4;
    return VFL_OK;
}

static vfl_status steer_lane(descent *d, size_t lane, double *passes_left, vfl_error *err)
{
    uint8_t order[2] = {0};
    vfl_arena arena = {0};

    if (solves(d))
        VFL_TRY(judge(d, &d->lanes[lane], order, err));
    if (d->party->leader)
        VFL_TRY(vfl_broadcast(d->party, d->party->solver, VFL_GUEST, "verdict", order, 2, 1, err));
    VFL_TRY(vfl_share(d->party, "verdict", order, 2, 1, err));
    if (order[0] > (d->hessian_pays ? WITH_HESSIAN
                    : d->gram_pays  ? WITH_GRAM
                                    : ACCEPTED) ||
        order[1] > VFL_FINEST)
        return vfl_out_of_range(d->party, d->party->solver, "verdict", err);
    const vfl_status status = order[0] >= WITH_GRAM ? measure(d, &arena, lane, order, err) : VFL_OK;
    vfl_arena_free(&arena);
    VFL_TRY(status);
    return d->party->leader ? follow(d, lane, order[0] != REJECTED, passes_left, err) : VFL_OK;
}

/* At the leaders. */
static vfl_status plan_pass(descent *d, vfl_error *err)
{
    const size_t lanes = d->objective->problem->lanes;
    uint8_t *active = d->objective->active;

    if (d->plan.sampling && memchr(active, 1, lanes) == NULL) {
        d->plan.sampling = false;
        memset(active, 1, lanes);
        for (size_t lane = 0; lane < lanes; lane++)
            VFL_TRY(vfl_steer_to_all_rows(&d->lanes[lane], err));
    }
    uint32_t precision = VFL_COARSE;
    for (size_t lane = 0; lane < lanes && solves(d); lane++) {
        const vfl_lbfgs *solver = &d->lanes[lane].solver;
        const vfl_precision own = precision_for(
            d, lane, d->plan.sampling || d->how->rough || vfl_lbfgs_fall(solver) > COARSE_FALL);
        if (active[lane] &&
            vfl_precision_error(own) < vfl_precision_error((vfl_precision)precision))
            precision = own;
    }
    VFL_TRY(vfl_broadcast(d->party, d->party->solver, VFL_GUEST, "precision", &precision, 1,
                          sizeof precision, err));
    d->plan.precision = precision;
    return precision <= VFL_FINEST ? VFL_OK
                                   : vfl_out_of_range(d->party, d->party->solver, "precision", err);
}

static vfl_status run_pass(descent *d, vfl_error *err)
{
    vfl_objective *objective = d->objective;
    const size_t lanes = objective->problem->lanes;
    double passes_left = 0;

    if (d->passes == 0 && objective->is.cold) {
        VFL_TRY(vfl_evaluate_start(objective, d->values, err));
    } else {
        VFL_TRY(vfl_evaluate(objective, d->plan.sampling ? VFL_THE_SAMPLE : 0,
                             (vfl_precision)d->plan.precision, err));
        VFL_TRY(vfl_total_losses(objective, d->values, d->plan.sampling, err));
    }
    for (size_t lane = 0; lane < lanes && d->party->leader; lane++)
        if (objective->active[lane])
            VFL_TRY(vfl_steer_report(&d->lanes[lane], d->values[lane], err));
    for (size_t lane = 0; lane < lanes; lane++)
        if (objective->active[lane])
            VFL_TRY(steer_lane(d, lane, &passes_left, err));
    d->passes++;
    return d->party->leader ? vfl_end_pass(objective, d->how, passes_left, err) : VFL_OK;
}

static vfl_status begin(descent *d, vfl_error *err)
{
    vfl_objective *objective = d->objective;
    vfl_problem *problem = objective->problem;

    d->lanes = VFL_NEW(&d->arena, vfl_steering, problem->lanes);
    d->values = VFL_NEW(&d->arena, double, problem->lanes);
    d->copies = VFL_NEW(&d->arena, bool, 3 * problem->columns);
    VFL_TRY(vfl_arena_check(&d->arena, err));
    d->escaping = d->copies + problem->columns;
    d->flat = d->escaping + problem->columns;
    weigh_metrics(d);
    d->plan.sampling = objective->sample.rows > 0 && objective->is.cold &&
                       problem->layout->ops == &vfl_features_layout &&
                       d->party->job->train.max_passes >= (size_t)2 * MOST_SAMPLE_PASSES;
    for (size_t lane = 0; lane < problem->lanes && d->party->leader; lane++) {
        vfl_steering *s = &d->lanes[lane];
        VFL_TRY(vfl_steering_open(s, &d->arena, objective, d->how->gram, lane, err));
        if (d->how->rough)
            s->tolerance = ROUGH_TOLERANCE;
        s->solver.tolerance = d->plan.sampling ? ROUGH_TOLERANCE : s->tolerance;
        if (objective->is.passes >= d->party->job->train.max_passes &&
            objective->is.states[lane] == VFL_LBFGS_RUNNING)
            objective->is.states[lane] = VFL_LBFGS_STOPPED;
        objective->active[lane] = objective->is.states[lane] == VFL_LBFGS_RUNNING;
    }
    return VFL_OK;
}

static void warn_of_columns(const descent *d)
{
    const vfl_dataset *data = d->objective->problem->data;

    vfl_dataset_warn_of_columns(
        data, d->lanes[0].basis.collinear,
        "collinear with this party's earlier columns, and so left out of the fit");
    vfl_dataset_warn_of_columns(
        data, d->copies,
        "collinear with another party's columns, so that their coefficients are not unique");
    vfl_dataset_warn_of_columns(data, d->escaping,
                                "the labels are separated by these columns, or one of their cells "
                                "is extreme, and the coefficients grow without end");
    vfl_dataset_warn_of_columns(data, d->flat,
                                "the loss is almost flat along these columns, as comes of "
                                "separated labels, far outliers, or a near copy at another party");
}

static vfl_status descend(descent *d, vfl_error *err)
{
    vfl_objective *objective = d->objective;
    const size_t lanes = objective->problem->lanes;

    VFL_TRY(begin(d, err));
    for (;;) {
        if (d->party->leader)
            VFL_TRY(plan_pass(d, err));
        VFL_TRY(vfl_share(d->party, "precision", &d->plan, 1, sizeof d->plan, err));
        VFL_TRY(vfl_share(d->party, "active-lanes", objective->active, lanes, 1, err));
        if (memchr(objective->active, 1, lanes) == NULL)
            break;
        VFL_TRY(run_pass(d, err));
    }
    objective->is.cold = false;
    if (d->party->leader && vfl_has_data(d->party) && !d->how->silent)
        warn_of_columns(d);
    return VFL_OK;
}

vfl_status vfl_descend(vfl_objective *objective, vfl_solving *how, vfl_error *err)
{
    descent d = {.objective = objective, .how = how, .party = objective->problem->party};
    const vfl_status status = descend(&d, err);

    for (size_t lane = 0; d.lanes != NULL && lane < objective->problem->lanes; lane++)
        vfl_lbfgs_free(&d.lanes[lane].solver);
    vfl_arena_free(&d.arena);
    return status;
}

vfl_status vfl_end_pass(vfl_objective *objective, const vfl_solving *how, double passes_left,
                        vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    vfl_fit_state *is = &objective->is;
    double mean = 0;

    for (size_t lane = 0; lane < problem->lanes; lane++)
        mean += vfl_true_loss(problem, is->values[lane]) / (double)problem->lanes;
    is->history[is->passes++] = mean;
    if (!vfl_has_data(problem->party) || how->pass_done == NULL)
        return VFL_OK;
    return how->pass_done(
        how->context, objective,
        fmin(passes_left, (double)(problem->party->job->train.max_passes - is->passes)), err);
}
