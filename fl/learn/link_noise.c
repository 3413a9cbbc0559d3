/* A gradient is a mean over the rows, so noise that has no bias hardly moves it. From 8,192 rows
 * on, a logistic fit therefore uses the table link, which costs about a seventh of a precise one.
 * The guest sets the noise of each pass:
 *
 * - It may add a hundredth of the last step's length to the next step. So early passes are noisy
 *   and cheap.
 * - A fit ends only on a pass whose noise gives no standardised coefficient a deviation over
 *   2.5e-5.
 * - The loss is one more function in the table. It is measured once, with a deviation of 1e-6
 *   to 3e-6, and after long steps. The other passes' losses follow from their gradients.
 * - If noise misleads the line search, the last point is evaluated again, more precisely.
 *
 * The precise links serve smaller jobs, events rarer than about one in 200, a loss that is nearly
 * flat in some direction, a weight over 4,096 times the mean, and any pass that needs less noise
 * than 2^-15. They are good to 1e-4 in early passes, 1e-6 near the end, and 2e-8 where events are
 * rare or the loss is flat. */
#include "fl/learn/link_noise.h"

#include "core/solver/vector.h"

#define LEAST_LOSS_NOISE 1e-6
/* In tolerances: the noise in a step that does not keep the solver from ending, the most deviation
 * in any coefficient, and the most noise in the last step. */
#define UNSEEN_SHARE 0.7
#define COEFFICIENT_SHARE 0.5
#define LAST_STEP 3.0

#define STEP_SHARE 0.01 /* of a step: the noise in the next, which is perhaps a tenth as long */
#define LOSS_GAIN 4.0   /* times the noise in a coordinate: a bound on the noise in the loss */
#define ROUGH 1e-4      /* a fit with a wider tolerance needs no better loss than that */
#define GOOD_LOSS 1e-5  /* a bound that is good enough for the report */
#define REPEATABLE_BITS 13
#define LONG_STEP 0.05 /* over which the loss is too far from a parabola to be inferred */
#define NEAR 4.0       /* tolerances, within which noise could be what keeps steps long */
#define STALLED 0.7

vfl_link_noise vfl_link_noise_of(const vfl_objective *objective, bool rough)
{
    const vfl_response *response = objective->response;
    double squares = response->weight != NULL ? 0 : (double)response->rows;

    for (size_t i = 0; i < response->rows && response->weight != NULL; i++)
        squares += fmax(response->weight[i] * response->weight[i], 1);
    return (vfl_link_noise){.row_gain =
                                sqrt(squares / (double)response->rows / objective->variance),
                            .least_bits = rough ? REPEATABLE_BITS : VFL_NOISIEST,
                            .share = 1};
}

/* The most noise for a pass on which the fit may end. It scatters over all the directions, so a
 * coefficient gets little of it. But only a metric makes the solver's steps good enough to end on
 * when they are lost in noise. */
static double last_noise(const vfl_lbfgs *solver, double of_coordinate, double of_step)
{
    const double unseen = UNSEEN_SHARE * vfl_lbfgs_tolerance(solver) / of_step;
    const double of_coefficient = of_coordinate / sqrt(vfl_lbfgs_least_curvature(solver));

    if (!solver->has_metric)
        return unseen;
    return fmax(unseen,
                solver->tolerance * fmin(COEFFICIENT_SHARE / of_coefficient, LAST_STEP / of_step));
}

/* How far off the loss at the trial point would be, if it were inferred. */
static double inferred_doubt(const vfl_link_noise *noise, const vfl_lbfgs *solver, double length,
                             double of_slope)
{
    if (solver->borrowed) /* a convex loss falls by no more than its tangent does */
        return fabs(solver->slope);
    return noise->doubt + length * (length * length + of_slope);
}

vfl_pass_plan vfl_plan_pass(const vfl_link_noise *noise, const vfl_lbfgs *solver, size_t rows,
                            vfl_precision precise)
{
    const vfl_pass_plan exact = {.precision = precise,
                                 .with_loss = true,
                                 .loss_noise =
                                     fmax(vfl_precision_error(precise), LEAST_LOSS_NOISE)};

    if (precise == VFL_FINEST || rows == 0)
        return exact;
    const double size = (double)solver->size, least = vfl_lbfgs_least_curvature(solver);
    const double length = solver->step * vfl_norm(vfl_lbfgs_direction(solver), solver->size);
    const double of_coordinate = noise->row_gain / sqrt((double)rows);
    const double of_step = of_coordinate * sqrt(size + 1 / (least * least));
    const double last_bits = ceil(-log2(noise->share * last_noise(solver, of_coordinate, of_step)));
    double bits =
        fmax(fmin(last_bits, ceil(log2(of_step / (STEP_SHARE * length)))), noise->least_bits);

    /* The loss that a fit ends with comes from one good measurement, and short steps after it. */
    const bool may_end = bits >= last_bits;
    const double good_loss = solver->tolerance > ROUGH ? solver->tolerance : GOOD_LOSS;
    const double good_bits = ceil(log2(LOSS_GAIN * of_coordinate / good_loss));
    const double doubt = inferred_doubt(noise, solver, length, exp2(-bits) * of_coordinate);
    const bool settles = (may_end || bits >= good_bits) && doubt > good_loss / 5;
    const bool with_loss = settles || solver->evaluations == 0 || solver->proximal ||
                           (length > LONG_STEP && !solver->borrowed) ||
                           solver->trial != VFL_LBFGS_SEARCHING;
    if (with_loss && may_end)
        bits = fmax(bits, good_bits);
    if (bits > VFL_QUIETEST)
        return exact;

    const double of_loss = fmax(LOSS_GAIN * exp2(-bits) * of_coordinate, LEAST_LOSS_NOISE);
    vfl_pass_plan plan = {.precision = (vfl_precision)bits,
                          .with_loss = with_loss,
                          .gradient_noise = exp2(-bits) * of_coordinate * sqrt(size),
                          .step_noise = exp2(-bits) * of_step,
                          .doubt = doubt};
    if (with_loss)
        plan.doubt = bits >= good_bits ? 0 : of_loss;
    plan.loss_noise = may_end ? fmin(of_loss, solver->tolerance / 2)
                              : fmax(fmax(plan.doubt, of_loss), solver->tolerance);
    return plan;
}

void vfl_link_noise_learn(vfl_link_noise *noise, const vfl_lbfgs *solver, const vfl_pass_plan *pass,
                          bool accepted)
{
    const bool near = solver->lengths[0] < NEAR * vfl_lbfgs_tolerance(solver);
    const bool stalled = near && solver->lengths[0] > STALLED * solver->lengths[1];

    if (accepted)
        noise->doubt = pass->doubt;
    if (pass->loss_noise < solver->tolerance && (stalled || !accepted))
        noise->share /= 2;
}
