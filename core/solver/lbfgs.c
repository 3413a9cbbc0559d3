#include "core/solver/lbfgs.h"

#include "core/solver/vector.h"

#include <stdlib.h>
#include <string.h>

#define TOLERANCE 1e-5  /* of a step, relative to the point: a test on the loss stops 5% off */
#define LOSS_NOISE 1e-5 /* how far above the lowest loss an accepted point may be */
#define NEAR 30         /* tolerances: a longer direction says that the optimum is not here */
#define ARMIJO 1e-4
#define MAX_TRIALS 25

/* In the parties' bases the curvature starts near 1. Along a direction that separates the labels it
 * decays to 0, while the steps stay long and gain ever less. Columns with far outliers are as flat
 * on the way to their optimum, but there a long step still gains. */
#define FLAT_CURVATURE 1e-7
#define LONG_STEP 1000 /* tolerances */
#define NO_GAIN 3e-9

/* The ripple of the sigmoid's series can have this much curvature, and so can fake an optimum. */
#define RIPPLE_CURVATURE 5e-6

static double *displacement(const vfl_lbfgs *solver)
{
    return solver->vectors + 2 * solver->size;
}

static double tolerance(const vfl_lbfgs *solver)
{
    const double *moved = displacement(solver);
    const double length = sqrt(solver->is.start_square + vfl_dot(moved, moved, solver->size));

    return TOLERANCE * fmax(length, 0.01);
}

vfl_status vfl_lbfgs_reserve(vfl_lbfgs *solver, size_t pairs, vfl_error *err)
{
    const bool fresh = solver->vectors == NULL;
    double *vectors = realloc(solver->vectors, vfl_lbfgs_values(solver, pairs) * sizeof *vectors);

    if (vectors == NULL)
        return vfl_no_memory(err);
    if (fresh)
        memset(vectors, 0, vfl_lbfgs_values(solver, 0) * sizeof *vectors);
    solver->vectors = vectors;
    return VFL_OK;
}

static void stop(vfl_lbfgs *solver, vfl_lbfgs_state state)
{
    solver->is.state = state;
    solver->is.step = 0;
}

static vfl_status remember_step(vfl_lbfgs *solver, const double *gradient, vfl_error *err)
{
    const size_t size = solver->size;

    VFL_TRY(vfl_lbfgs_reserve(solver, solver->is.pairs + 1, err));
    double *s = vfl_lbfgs_pair(solver, solver->is.pairs);
    double *y = s + size;
    vfl_scale(s, solver->is.step, vfl_lbfgs_direction(solver), size);
    memcpy(y, gradient, size * sizeof *y);
    vfl_add_scaled(y, -1, vfl_lbfgs_gradient(solver), size);
    vfl_add_scaled(displacement(solver), 1, s, size);

    const double length = vfl_norm(s, size);
    solver->is.small_steps = length < tolerance(solver) ? solver->is.small_steps + 1 : 0;
    if (vfl_dot(s, y, size) > 1e-10 * length * vfl_norm(y, size))
        solver->is.pairs++;
    return VFL_OK;
}

/* True to accept the trial point; otherwise it sets the next step to try. */
static bool search_line(vfl_lbfgs *solver, double loss, const double *gradient)
{
    vfl_lbfgs_scalars *is = &solver->is;
    const double *direction = vfl_lbfgs_direction(solver);
    const double slope = vfl_dot(gradient, direction, solver->size) + is->penalty_change;
    const bool level = loss <= is->lowest + LOSS_NOISE;
    const bool steep = slope < 0.9 * is->slope;

    is->trials++;
    if (level && steep && !is->bracketed && is->step < is->max_step && is->trials < MAX_TRIALS) {
        is->step = fmin(4 * is->step, is->max_step);
        return false;
    }
    /* A convex loss that still slopes down has fallen, whatever its noise says. */
    if (loss <= is->loss + ARMIJO * is->step * is->slope || (level && slope <= -0.8 * is->slope))
        return true;

    const double secant = slope > 0 ? is->slope / (is->slope - slope) : 0.5;
    is->bracketed = true;
    is->step *= fmin(fmax(secant, 0.1), 0.7);
    const double whole = vfl_norm(direction, solver->size) / tolerance(solver);
    if (is->step * whole < (whole < NEAR ? 0.01 : 1))
        stop(solver, whole < NEAR && is->small_steps > 0 ? VFL_LBFGS_CONVERGED : VFL_LBFGS_STOPPED);
    else if (is->trials >= MAX_TRIALS)
        stop(solver, VFL_LBFGS_STOPPED);
    return false;
}

vfl_status vfl_lbfgs_judge(vfl_lbfgs *solver, bool *accepted, double loss, const double *gradient,
                           vfl_error *err)
{
    const bool first = solver->is.evaluations++ == 0;

    *accepted = first || search_line(solver, loss, gradient);
    if (!*accepted)
        return VFL_OK;
    if (!first)
        VFL_TRY(remember_step(solver, gradient, err));
    memcpy(vfl_lbfgs_gradient(solver), gradient, solver->size * sizeof *gradient);
    solver->is.loss = loss;
    solver->is.lowest = first ? loss : fmin(loss, solver->is.lowest);
    return VFL_OK;
}

double vfl_lbfgs_scaling(const vfl_lbfgs *solver)
{
    if (solver->is.pairs == 0)
        return 1;
    const double *s = vfl_lbfgs_pair(solver, solver->is.pairs - 1);
    const double *y = s + solver->size;
    return vfl_dot(s, y, solver->size) / vfl_dot(y, y, solver->size);
}

vfl_status vfl_lbfgs_turn(vfl_lbfgs *solver, vfl_error *err)
{
    const size_t size = solver->size;
    double *direction = vfl_lbfgs_direction(solver);
    double *along = calloc(solver->is.pairs + 1, sizeof *along);

    if (along == NULL)
        return vfl_no_memory(err);
    vfl_scale(direction, -1, vfl_lbfgs_gradient(solver), size);
    for (size_t pair = solver->is.pairs; pair-- > 0;) {
        const double *s = vfl_lbfgs_pair(solver, pair);
        along[pair] = vfl_dot(s, direction, size) / vfl_dot(s, s + size, size);
        vfl_add_scaled(direction, -along[pair], s + size, size);
    }
    vfl_scale(direction, vfl_lbfgs_scaling(solver), direction, size);
    for (size_t pair = 0; pair < solver->is.pairs; pair++) {
        const double *s = vfl_lbfgs_pair(solver, pair);
        const double back = vfl_dot(s + size, direction, size) / vfl_dot(s, s + size, size);
        vfl_add_scaled(direction, along[pair] - back, s, size);
    }
    free(along);
    return VFL_OK;
}

/* Whether the latest step was long, and the loss along it curved less than this. */
static bool was_flatter(const vfl_lbfgs *solver, double curvature)
{
    if (!solver->may_escape || solver->is.pairs == 0)
        return false;
    const double *s = vfl_lbfgs_pair(solver, solver->is.pairs - 1);
    const double square = vfl_dot(s, s, solver->size);
    return sqrt(square) > LONG_STEP * tolerance(solver) &&
           vfl_dot(s, s + solver->size, solver->size) < curvature * square;
}

bool vfl_lbfgs_is_flat(const vfl_lbfgs *solver)
{
    return solver->is.state == VFL_LBFGS_UNBOUNDED ||
           (was_flatter(solver, RIPPLE_CURVATURE) &&
            vfl_norm(vfl_lbfgs_direction(solver), solver->size) > LONG_STEP * tolerance(solver));
}

void vfl_lbfgs_aim(vfl_lbfgs *solver, double max_step)
{
    vfl_lbfgs_scalars *is = &solver->is;
    const double *direction = vfl_lbfgs_direction(solver);
    const double length = vfl_norm(direction, solver->size);

    is->slope = vfl_dot(vfl_lbfgs_gradient(solver), direction, solver->size) + is->penalty_change;
    is->max_step = solver->proximal ? fmin(max_step, 1) : max_step;
    is->step = fmin(1, is->max_step);
    is->trials = is->bracketed = 0;

    /* The second small step is taken without being evaluated. With L1, it lands on exact zeros. */
    if (length < (is->small_steps > 0 ? 1 : 1e-3) * tolerance(solver))
        is->state = VFL_LBFGS_CONVERGED;
    else if (is->slope > -NO_GAIN && was_flatter(solver, FLAT_CURVATURE))
        stop(solver, VFL_LBFGS_UNBOUNDED);
}

void vfl_lbfgs_give_up(vfl_lbfgs *solver)
{
    if (solver->is.state == VFL_LBFGS_RUNNING)
        stop(solver, VFL_LBFGS_STOPPED);
}

double vfl_lbfgs_remaining(const vfl_lbfgs *solver)
{
    if (solver->is.state != VFL_LBFGS_RUNNING)
        return 0;
    const double length = vfl_norm(vfl_lbfgs_direction(solver), solver->size);
    const double to_go = log(fmax(length / tolerance(solver), 1));
    const double gained = fmax(-log(TOLERANCE) - to_go, 0);

    /* As if four earlier evaluations had each shrunk the step by a factor of e^0.75. */
    return 1 + to_go * ((double)solver->is.evaluations + 4) / (gained + 3);
}
