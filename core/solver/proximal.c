#include "core/solver/proximal.h"

#include "core/base/arena.h"
#include "core/solver/vector.h"

#include <string.h>

#define ACCURACY 1e-3 /* of the last round's move, relative to the first's */
#define POWER_STEPS 50

/* B = diagonal * the metric + the sum over the pairs of (gain gain' - loss loss'). */
typedef struct {
    const vfl_lbfgs *solver;
    size_t size, pairs;
    double diagonal;
    double *gain, *loss;
} hessian;

static void apply(const hessian *b, double *out, const double *vector)
{
    if (b->solver->metric != NULL)
        vfl_metric_apply(b->solver->metric, out, vector);
    else
        memcpy(out, vector, b->size * sizeof *out);
    vfl_scale(out, b->diagonal, out, b->size);
    for (size_t pair = 0; pair < b->pairs; pair++) {
        const double *gain = b->gain + pair * b->size;
        const double *loss = b->loss + pair * b->size;
        vfl_add_scaled(out, vfl_dot(gain, vector, b->size), gain, b->size);
        vfl_add_scaled(out, -vfl_dot(loss, vector, b->size), loss, b->size);
    }
}

static void unroll(hessian *b, const vfl_lbfgs *solver)
{
    for (size_t pair = 0; pair < solver->pairs; pair++) {
        const double *s = vfl_lbfgs_pair(solver, pair);
        const double *y = s + b->size;
        double *loss = b->loss + b->pairs * b->size;

        apply(b, loss, s);
        const double curvature = vfl_dot(s, loss, b->size);
        if (curvature <= 0)
            continue; /* lost to rounding */
        vfl_scale(loss, 1 / sqrt(curvature), loss, b->size);
        vfl_scale(b->gain + b->pairs * b->size, 1 / sqrt(vfl_dot(s, y, b->size)), y, b->size);
        b->pairs++;
    }
}

static double largest_eigenvalue(const hessian *b, double *vector, double *image)
{
    double largest = 0;

    for (size_t i = 0; i < b->size; i++)
        vector[i] = sin((double)i + 1);
    for (size_t i = 0; i < POWER_STEPS; i++) {
        apply(b, image, vector);
        largest = vfl_norm(image, b->size) / vfl_norm(vector, b->size);
        vfl_scale(vector, 1 / largest, image, b->size);
    }
    return largest;
}

static vfl_status descend(vfl_lbfgs *solver, vfl_arena *arena, vfl_threshold threshold,
                          void *context, vfl_error *err)
{
    const size_t size = solver->size;
    hessian b = {.solver = solver,
                 .size = size,
                 .diagonal = 1 / vfl_lbfgs_scaling(solver),
                 .gain = VFL_NEW(arena, double, (solver->pairs * size)),
                 .loss = VFL_NEW(arena, double, (solver->pairs * size))};
    double *direction = vfl_lbfgs_direction(solver);
    double *ahead = VFL_NEW(arena, double, size);
    double *next = VFL_NEW(arena, double, size);
    double first_move = 0;
    double speed = 0; /* rounds since the momentum was last dropped */

    VFL_TRY(vfl_arena_check(arena, err));
    unroll(&b, solver);
    const double rate = 1 / (1.1 * largest_eigenvalue(&b, ahead, next));
    memset(ahead, 0, size * sizeof *ahead);
    memset(direction, 0, size * sizeof *direction);

    for (size_t round = 0; round < VFL_PROXIMAL_MAX_ROUNDS; round++) {
        double move = 0;
        double uphill = 0;

        apply(&b, next, ahead);
        for (size_t i = 0; i < size; i++)
            next[i] = ahead[i] - rate * (next[i] + vfl_lbfgs_gradient(solver)[i]);
        VFL_TRY(threshold(context, next, &solver->penalty_change, rate, err));

        for (size_t i = 0; i < size; i++) {
            move = hypot(move, next[i] - ahead[i]);
            uphill += (ahead[i] - next[i]) * (next[i] - direction[i]);
        }
        speed = uphill > 0 ? 0 : speed + 1;
        for (size_t i = 0; i < size; i++) {
            ahead[i] = next[i] + speed / (speed + 3) * (next[i] - direction[i]);
            direction[i] = next[i];
        }
        first_move = round == 0 ? move : first_move;
        if (move <= ACCURACY * first_move + 1e-11)
            break;
    }
    return VFL_OK;
}

vfl_status vfl_proximal_turn(vfl_lbfgs *solver, vfl_threshold threshold, void *context,
                             vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = descend(solver, &arena, threshold, context, err);

    vfl_arena_free(&arena);
    return status;
}
