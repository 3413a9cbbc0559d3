#include "core/solver/lbfgs.h"

#include "core/solver/vector.h"

#include <stdlib.h>
#include <string.h>

#define LOSS_NOISE 10 /* noises: how far above the lowest loss an accepted point may be */
#define NEAR 30       /* tolerances: a longer direction says that the optimum is not here */
#define ARMIJO 1e-4
#define MAX_TRIALS 25
#define MAX_GROWTH 4      /* of the point's length, in one step */
#define LEAST_SHRINK 0.05 /* the most that a step is trusted to gain on the last */
#define SLOW_SHRINK 0.2

/* In the parties' bases the curvature starts near 1. Along a direction that separates the labels it
 * decays, until the link's ripple fakes an optimum. Columns with far outliers are as flat at their
 * real optimum. So before such a fit ends, a probe goes far along its flattest step, to where that
 * curvature would raise the loss by PROBE_RISE. If the loss is still level there, it has no
 * minimum. */
#define LOW_CURVATURE 5e-3
#define SUSPECT_CURVATURE 1e-4
#define FLAT_CURVATURE 1e-6
#define LEAST_CURVATURE 1e-9
#define PROBE_RISE 1e-4
#define LONG_STEP 1e-3 /* of the point's length */
#define NO_GAIN 3e-9
#define GRADIENT_NOISE 2e-10
#define CLEAR_CHANGE                                                                               \
    4 /* times their noise: a smaller change of gradients tells nothing of curvature */

static double *displacement(const vfl_lbfgs *solver)
{
    return solver->vectors + 2 * solver->size;
}

static double *first_gradient(const vfl_lbfgs *solver)
{
    return solver->vectors + 3 * solver->size;
}

static double *flattest_step(const vfl_lbfgs *solver)
{
    return solver->vectors + 4 * solver->size;
}

static double *newton_step(const vfl_lbfgs *solver)
{
    return solver->vectors + 5 * solver->size;
}

static double point_length(const vfl_lbfgs *solver)
{
    const double *moved = displacement(solver);

    return fmax(sqrt(solver->start_square + vfl_dot(moved, moved, solver->size)), 0.01);
}

/* Of a step. A test on the loss would stop 5% off. Cancelling coefficients make a point long, but
 * excuse no error in the others, unless the gradient's noise allows no better. */
double vfl_lbfgs_tolerance(const vfl_lbfgs *solver)
{
    const double length = point_length(solver);

    return fmax(fmin(solver->tolerance, fmax(solver->tolerance, solver->relative) * length),
                fmin(GRADIENT_NOISE / solver->flattest, 1e-4 * length));
}

double vfl_lbfgs_least_curvature(const vfl_lbfgs *solver)
{
    return fmin(solver->flattest, solver->metric_least);
}

double vfl_lbfgs_infer_loss(const vfl_lbfgs *solver, const double *gradient)
{
    const double slope = vfl_dot(gradient, vfl_lbfgs_direction(solver), solver->size);

    /* The other objective's loss will do only if its optimum is nearly this one's. */
    if (solver->borrowed && solver->step == 1 && fabs(slope) < -solver->slope / 2)
        return solver->borrowed_loss;
    return solver->loss + solver->step * (solver->slope + slope) / 2;
}

vfl_status vfl_lbfgs_open(vfl_lbfgs *solver, vfl_error *err)
{
    solver->flattest = solver->probed = solver->metric_least = 1;
    solver->vectors = calloc(6 * solver->size, sizeof *solver->vectors);
    return solver->vectors != NULL ? VFL_OK : vfl_no_memory(err);
}

void vfl_lbfgs_free(vfl_lbfgs *solver)
{
    free(solver->vectors);
}

void vfl_lbfgs_start(vfl_lbfgs *solver, double tolerance, double start_square)
{
    memset(solver->vectors, 0, 3 * solver->size * sizeof *solver->vectors);
    solver->state = VFL_LBFGS_RUNNING;
    solver->tolerance = tolerance;
    solver->start_square = start_square;
    solver->evaluations = solver->trials = solver->small_steps = 0;
    solver->step = solver->slope = solver->penalty_change = 0;
    solver->lengths[0] = solver->lengths[1] = 0;
}

static void stop(vfl_lbfgs *solver, vfl_lbfgs_state state)
{
    solver->state = state;
    solver->step = 0;
}

static vfl_status remember_step(vfl_lbfgs *solver, const double *gradient, vfl_error *err)
{
    const size_t size = solver->size;
    double *vectors = realloc(solver->vectors, (9 + 3 * solver->pairs) * size * sizeof *vectors);

    if (vectors == NULL)
        return vfl_no_memory(err);
    solver->vectors = vectors;
    double *s = vfl_lbfgs_pair(solver, solver->pairs);
    double *y = s + size;
    vfl_scale(s, solver->step, vfl_lbfgs_direction(solver), size);
    memcpy(y, gradient, size * sizeof *y);
    vfl_add_scaled(y, -1, vfl_lbfgs_gradient(solver), size);
    vfl_add_scaled(displacement(solver), 1, s, size);

    const double length = vfl_norm(s, size), curvature = vfl_dot(s, y, size) / (length * length);
    const double noise = hypot(solver->gradient_noise[0], solver->gradient_noise[1]);
    const bool clear = vfl_norm(y, size) >= CLEAR_CHANGE * noise;
    solver->small_steps = length < vfl_lbfgs_tolerance(solver) ? solver->small_steps + 1 : 0;
    if (clear && length > LONG_STEP * point_length(solver) && curvature < solver->flattest) {
        solver->flattest = fmax(curvature, LEAST_CURVATURE);
        vfl_scale(flattest_step(solver), 1 / length, s, size);
    }
    solver->flat |= clear && length > vfl_lbfgs_tolerance(solver) && curvature < LOW_CURVATURE;
    solver->new_pair =
        clear && !solver->borrowed && vfl_dot(s, y, size) > 1e-10 * length * vfl_norm(y, size);
    solver->pairs += solver->new_pair;
    solver->borrowed = false;
    solver->metric_age++;
    return VFL_OK;
}

/* True to accept the trial point; otherwise it sets the next step to try. */
static bool search_line(vfl_lbfgs *solver, double loss, double noise, const double *gradient)
{
    const double *direction = vfl_lbfgs_direction(solver);
    const double slope = vfl_dot(gradient, direction, solver->size) + solver->penalty_change;
    const double allowed = LOSS_NOISE * fmax(noise, solver->noise);
    const bool level = loss <= solver->lowest + allowed;
    const bool steep = slope < 0.9 * solver->slope;
    /* A convex loss lies above its tangent. One that is spoiled by chance is tried again. */
    const bool spoiled =
        !(loss > solver->loss + 2 * solver->step * fmin(solver->slope, 0) - 1) || isnan(slope);
    const bool again = spoiled && !solver->spoiled;

    solver->spoiled = spoiled;
    solver->trials++;
    if (again)
        return false;
    if (!spoiled && level && steep && !solver->bracketed && solver->step < solver->max_step &&
        solver->trials < MAX_TRIALS) {
        solver->step = fmin(4 * solver->step, solver->max_step);
        return false;
    }
    /* A convex loss that still slopes down has fallen, whatever its noise says. */
    if (!spoiled && (loss <= solver->loss + ARMIJO * solver->step * solver->slope ||
                     (level && slope <= -0.8 * solver->slope)))
        return true;

    const double secant = spoiled ? 0 : slope > 0 ? solver->slope / (solver->slope - slope) : 0.5;
    const bool twice = solver->bracketed;
    solver->bracketed = true;
    solver->step *= fmin(fmax(secant, 0.1), 0.7);
    const double whole = vfl_norm(direction, solver->size) / vfl_lbfgs_tolerance(solver);
    if (solver->step * whole < (whole < NEAR ? 0.01 : 1))
        stop(solver,
             whole < NEAR && solver->small_steps > 0 ? VFL_LBFGS_CONVERGED : VFL_LBFGS_STOPPED);
    else if (solver->trials >= MAX_TRIALS)
        stop(solver, VFL_LBFGS_STOPPED);
    if (solver->blurred && !spoiled && (twice || solver->state != VFL_LBFGS_RUNNING)) {
        stop(solver, VFL_LBFGS_RUNNING);
        solver->trial = VFL_LBFGS_REFRESHING;
    }
    return false;
}

static void take_point(vfl_lbfgs *solver, double loss, double noise, const double *gradient,
                       bool afresh)
{
    memcpy(vfl_lbfgs_gradient(solver), gradient, solver->size * sizeof *gradient);
    solver->loss = loss;
    solver->noise = noise;
    solver->lowest = afresh ? loss + noise : fmin(loss + noise, solver->lowest);
    solver->gradient_noise[1] = solver->gradient_noise[0];
    solver->blurred = (solver->blurred && !afresh) || solver->gradient_noise[0] > 0;
}

/* The steps that led to the failed line tell nothing of how near the optimum is. */
static bool refresh(vfl_lbfgs *solver, double loss, double noise, const double *gradient)
{
    if (isnan(loss))
        return false;
    take_point(solver, loss, noise, gradient, true);
    solver->trial = VFL_LBFGS_SEARCHING;
    solver->small_steps = 0;
    solver->lengths[0] = solver->lengths[1] = 0;
    return true;
}

static void end_probe(vfl_lbfgs *solver, const double *gradient)
{
    const double slope = vfl_dot(gradient, vfl_lbfgs_direction(solver), solver->size);

    if (solver->trial == VFL_LBFGS_PROBING &&
        slope < (solver->flattest < FLAT_CURVATURE ? 0.5 : 0.005) * solver->step * PROBE_RISE)
        stop(solver, VFL_LBFGS_UNBOUNDED);
    solver->trial = solver->trial == VFL_LBFGS_PROBING ? VFL_LBFGS_RETURNING : VFL_LBFGS_SEARCHING;
    solver->step = 0;
}

vfl_status vfl_lbfgs_judge(vfl_lbfgs *solver, bool *accepted, double loss, double noise,
                           const double *gradient, vfl_error *err)
{
    const bool first = solver->evaluations == 0;

    if (solver->trial == VFL_LBFGS_REFRESHING) {
        *accepted = refresh(solver, loss, noise, gradient);
        return VFL_OK;
    }
    if (solver->trial != VFL_LBFGS_SEARCHING) {
        *accepted = solver->trial == VFL_LBFGS_RETURNING;
        end_probe(solver, gradient);
        return VFL_OK;
    }
    *accepted = first ? !isnan(loss) : search_line(solver, loss, noise, gradient);
    solver->evaluations += *accepted || !first;
    if (first && !*accepted && solver->trials++ > 0)
        return vfl_fail(err, VFL_ENUMERIC,
                        "the fit cannot start: its first residuals are too large");
    /* Next to a point that was sound, no sum can be out of range. */
    if (!*accepted && solver->state == VFL_LBFGS_STOPPED && solver->spoiled &&
        isnan(vfl_norm_max(gradient, solver->size)))
        return vfl_fail(err, VFL_EPROTO,
                        "the decrypted sums stay past their bounds: a ciphertext was garbled, or "
                        "the key is the wrong one");
    if (!*accepted)
        return VFL_OK;
    if (first) {
        memcpy(first_gradient(solver), gradient, solver->size * sizeof *gradient);
        solver->first_loss = loss;
    } else {
        VFL_TRY(remember_step(solver, gradient, err));
    }
    take_point(solver, loss, noise, gradient, first);
    return VFL_OK;
}

void vfl_lbfgs_precondition(vfl_lbfgs *solver, const double *newton)
{
    const size_t size = solver->size;

    if (solver->new_pair) {
        double *solved = vfl_lbfgs_pair(solver, solver->pairs - 1) + 2 * size;
        memcpy(solved, newton, size * sizeof *solved);
        vfl_add_scaled(solved, -1, newton_step(solver), size);
    }
    solver->new_pair = false;
    memcpy(newton_step(solver), newton, size * sizeof *newton);
}

void vfl_lbfgs_set_metric(vfl_lbfgs *solver, const vfl_metric *metric, double least)
{
    solver->has_metric = true;
    solver->metric = metric;
    solver->metric_least = least;
    solver->flat |= least < LOW_CURVATURE;
    solver->pairs = solver->metric_age = 0;
}

double vfl_lbfgs_scaling(const vfl_lbfgs *solver)
{
    const size_t size = solver->size;

    if (solver->pairs == 0)
        return 1;
    const double *s = vfl_lbfgs_pair(solver, solver->pairs - 1), *y = s + size;
    const double square = vfl_dot(y, y + size, size);
    return square > 0 ? vfl_dot(s, y, size) / square : 1;
}

/* `along` has room for a number a pair, and then for a vector. */
static void find_direction(const vfl_lbfgs *solver, double *direction, double *along)
{
    const size_t size = solver->size;
    double *rest = along + solver->pairs;

    vfl_scale(rest, -1, vfl_lbfgs_gradient(solver), size);
    vfl_scale(direction, -1, newton_step(solver), size);
    for (size_t pair = solver->pairs; pair-- > 0;) {
        const double *s = vfl_lbfgs_pair(solver, pair);
        along[pair] = vfl_dot(s, rest, size) / vfl_dot(s, s + size, size);
        vfl_add_scaled(rest, -along[pair], s + size, size);
        vfl_add_scaled(direction, -along[pair], s + 2 * size, size);
    }
    vfl_scale(direction, vfl_lbfgs_scaling(solver), direction, size);
    for (size_t pair = 0; pair < solver->pairs; pair++) {
        const double *s = vfl_lbfgs_pair(solver, pair);
        const double back = vfl_dot(s + size, direction, size) / vfl_dot(s, s + size, size);
        vfl_add_scaled(direction, along[pair] - back, s, size);
    }
}

/* The last step is taken without being evaluated. With L1, it lands on exact zeros. */
static bool has_converged(const vfl_lbfgs *solver, double length)
{
    const double lengths[] = {length, solver->lengths[0], solver->lengths[1]};

    if (solver->noise >= solver->tolerance)
        return false;
    if (lengths[0] < (solver->small_steps > 0 ? 1 : 1e-3) * vfl_lbfgs_tolerance(solver))
        return true;
    /* Without a metric, or where the loss is flat, short steps may hide a long way. */
    if (!solver->has_metric || solver->flat || lengths[2] == 0)
        return false;
    if (lengths[0] < solver->step_noise)
        return true;
    const double shrink =
        fmax(fmax(lengths[0] / lengths[1], lengths[1] / lengths[2] / 2), LEAST_SHRINK);
    return shrink < 0.5 && lengths[0] * shrink < vfl_lbfgs_tolerance(solver) * (1 - shrink);
}

static vfl_status plain_turn(vfl_lbfgs *solver, vfl_error *err)
{
    double *along = calloc(solver->pairs + solver->size, sizeof *along);

    if (along == NULL)
        return vfl_no_memory(err);
    find_direction(solver, vfl_lbfgs_direction(solver), along);
    free(along);
    return VFL_OK;
}

vfl_status vfl_lbfgs_turn(vfl_lbfgs *solver, vfl_error *err)
{
    double *direction = vfl_lbfgs_direction(solver);

    VFL_TRY(plain_turn(solver, err));
    const bool stalled = solver->flattest < FLAT_CURVATURE &&
                         vfl_dot(vfl_lbfgs_gradient(solver), direction, solver->size) > -NO_GAIN;
    if (solver->may_escape && solver->flattest < fmin(SUSPECT_CURVATURE, solver->probed / 4) &&
        (stalled || has_converged(solver, vfl_norm(direction, solver->size)))) {
        vfl_scale(direction, sqrt(2 * PROBE_RISE / solver->flattest), flattest_step(solver),
                  solver->size);
        solver->probed = solver->flattest;
        solver->trial = VFL_LBFGS_PROBING;
    }
    return VFL_OK;
}

bool vfl_lbfgs_wants_hessian(vfl_lbfgs *solver, size_t price)
{
    vfl_error unused;

    if (solver->metric_age < price || (!solver->proximal && plain_turn(solver, &unused) != VFL_OK))
        return false;
    /* A proximal direction takes many rounds, so there the last two must do. */
    const double length =
        solver->proximal ? solver->lengths[0] : vfl_norm(vfl_lbfgs_direction(solver), solver->size);
    return length > SLOW_SHRINK * solver->lengths[solver->proximal] &&
           length > (solver->flat ? 1 : NEAR) * vfl_lbfgs_tolerance(solver);
}

bool vfl_lbfgs_is_flat(const vfl_lbfgs *solver)
{
    return solver->state == VFL_LBFGS_UNBOUNDED ||
           (solver->state == VFL_LBFGS_STOPPED && solver->may_escape && solver->flat &&
            vfl_norm(vfl_lbfgs_direction(solver), solver->size) > LONG_STEP * point_length(solver));
}

void vfl_lbfgs_aim(vfl_lbfgs *solver, double max_step)
{
    const double *direction = vfl_lbfgs_direction(solver);
    const double length = vfl_norm(direction, solver->size);

    if (solver->trial == VFL_LBFGS_PROBING) {
        solver->step = fmin(1, 2 * max_step);
        return;
    }
    solver->slope =
        vfl_dot(vfl_lbfgs_gradient(solver), direction, solver->size) + solver->penalty_change;
    solver->max_step = fmin(fmin(max_step, solver->proximal ? 1 : INFINITY),
                            MAX_GROWTH * fmax(point_length(solver), 4) / length);
    solver->step = fmin(1, solver->max_step);
    solver->trials = 0;
    solver->bracketed = false;
    if (solver->may_escape && solver->loss + solver->noise < solver->separated)
        stop(solver, VFL_LBFGS_UNBOUNDED);
    else if (has_converged(solver, length))
        solver->state = VFL_LBFGS_CONVERGED;
    memmove(solver->lengths + 1, solver->lengths, sizeof *solver->lengths);
    solver->lengths[0] = length;
}

void vfl_lbfgs_change_objective(vfl_lbfgs *solver, double tolerance, double penalty_change)
{
    const size_t size = solver->size;
    double *direction = vfl_lbfgs_direction(solver);

    vfl_scale(direction, solver->step, direction, size);
    vfl_add_scaled(direction, 1, displacement(solver), size);
    memset(displacement(solver), 0, size * sizeof *direction);
    memcpy(vfl_lbfgs_gradient(solver), first_gradient(solver), size * sizeof *direction);
    solver->borrowed_loss = solver->loss;
    solver->state = VFL_LBFGS_RUNNING;
    solver->tolerance = tolerance;
    solver->loss = solver->lowest = solver->first_loss;
    solver->penalty_change = penalty_change;
    solver->slope = vfl_dot(first_gradient(solver), direction, size) + penalty_change;
    solver->step = solver->max_step = 1;
    solver->trials = solver->small_steps = 0;
    solver->bracketed = false;
    solver->borrowed = true;
    solver->blurred = false;
    solver->gradient_noise[1] = 0;
    solver->lengths[0] = vfl_norm(direction, size);
    solver->lengths[1] = 0;
}

void vfl_lbfgs_give_up(vfl_lbfgs *solver)
{
    if (solver->state == VFL_LBFGS_RUNNING)
        stop(solver, VFL_LBFGS_STOPPED);
}

double vfl_lbfgs_fall(const vfl_lbfgs *solver)
{
    return fmax(-solver->slope * solver->step / 2, 0);
}

double vfl_lbfgs_remaining(const vfl_lbfgs *solver)
{
    if (solver->state != VFL_LBFGS_RUNNING)
        return 0;
    const double to_go = log(fmax(solver->lengths[0] / vfl_lbfgs_tolerance(solver), 1));
    const double gained = fmax(-log(solver->tolerance) - to_go, 0);

    /* As if two earlier evaluations had each shrunk the step by a factor of e^1.5. */
    return 1 + to_go * ((double)solver->evaluations + 2) / (gained + 3);
}
