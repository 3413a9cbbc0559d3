#include "core/model/lasso.h"

#include "core/dense/blas.h"
#include "core/dense/cholesky.h"

#include <math.h>
#include <string.h>

/* H's diagonal is raised by this fraction, so that collinear columns leave it regular. That
 * shortens a step a little, and does not move the optimum at which the steps end. */
#define DAMPING (100 * VFL_PIVOT_TOLERANCE)

enum {
    PROPOSAL_SWEEPS = 20,
    MAX_PROPOSALS = 200,
    MAX_ROW_SWEEPS = 300,
};

/* The best value for one coefficient, given the model's slope and curvature along it. */
static double best_coefficient(double now, double slope, double curvature, double l1, vfl_sign sign)
{
    const double pull = curvature * now - slope;

    return fabs(pull) > l1 && curvature > 0
               ? vfl_sign_allow(sign, (pull - copysign(l1, pull)) / curvature)
               : 0;
}

typedef struct {
    size_t n;
    const vfl_glm_problem *problem;
    const double *hessian;
    double l1;
    double *u, *slope; /* w + s, and the smooth part's gradient there */
    size_t *active;
    double *factor, *move;
    bool *collinear;
} quadratic;

static double penalty_on(size_t column, double l1)
{
    return column == 0 ? 0 : l1;
}

static void set_coefficient(quadratic *q, size_t j, double value)
{
    const double change = value - q->u[j];

    if (change == 0)
        return;
    q->u[j] = value;
    cblas_daxpy((int)q->n, change, q->hessian + j * q->n, 1, q->slope, 1);
    q->slope[j] += change * DAMPING * q->hessian[j * q->n + j];
}

static void sweep(quadratic *q)
{
    for (size_t j = 0; j < q->n; j++) {
        const double curvature = (1 + DAMPING) * q->hessian[j * q->n + j];
        set_coefficient(q, j,
                        best_coefficient(q->u[j], q->slope[j], curvature, penalty_on(j, q->l1),
                                         vfl_glm_sign(q->problem, j)));
    }
}

/* Head for the minimum over the columns that are not 0, keeping their signs. Gives false if one of
 * them reached 0 on the way. */
static bool solve_active(quadratic *q)
{
    size_t count = 0;
    size_t blocking = 0;
    double length = 1;

    for (size_t j = 0; j < q->n; j++)
        if (j == 0 || q->u[j] != 0)
            q->active[count++] = j;
    for (size_t a = 0; a < count; a++) {
        const size_t j = q->active[a];
        for (size_t b = 0; b <= a; b++)
            q->factor[a * count + b] = q->hessian[j * q->n + q->active[b]];
        q->factor[a * count + a] *= 1 + DAMPING;
        q->move[a] = -q->slope[j] - copysign(penalty_on(j, q->l1), q->u[j]);
    }
    vfl_cholesky(q->factor, count, q->collinear);
    vfl_cholesky_solve(q->factor, count, q->collinear, q->move);
    for (size_t a = 1; a < count; a++) {
        const double now = q->u[q->active[a]];
        if (now * (now + length * q->move[a]) < 0) {
            length = -now / q->move[a];
            blocking = a;
        }
    }
    for (size_t a = 0; a < count; a++) {
        const size_t j = q->active[a];
        set_coefficient(q, j, a > 0 && a == blocking ? 0 : q->u[j] + length * q->move[a]);
    }
    return blocking == 0;
}

static bool zeros_are_optimal(const quadratic *q)
{
    for (size_t j = 1; j < q->n; j++)
        if (q->u[j] == 0 && fabs(vfl_sign_allow(vfl_glm_sign(q->problem, j), -q->slope[j])) >
                                q->l1 * (1 + 1e-9) + 1e-15)
            return false;
    return true;
}

static vfl_status solve_exactly(const vfl_glm_objective *objective, vfl_arena *arena, double *u,
                                vfl_error *err)
{
    const size_t n = objective->columns;
    quadratic q = {
        .n = n,
        .problem = objective->problem,
        .hessian = objective->hessian,
        .l1 = objective->problem->l1,
        .u = u,
        .slope = VFL_NEW(arena, double, n),
        .active = VFL_NEW(arena, size_t, n),
        .factor = vfl_arena_alloc(arena, n * n, sizeof(double)),
        .move = VFL_NEW(arena, double, n),
        .collinear = VFL_NEW(arena, bool, n),
    };

    VFL_TRY(vfl_arena_check(arena, err));
    memcpy(q.slope, objective->gradient, n * sizeof *q.slope);
    for (size_t proposal = 0; proposal < MAX_PROPOSALS; proposal++) {
        for (size_t i = 0; i < PROPOSAL_SWEEPS; i++)
            sweep(&q);
        while (!solve_active(&q))
            continue;
        if (zeros_are_optimal(&q))
            break;
    }
    return VFL_OK;
}

/* A column as it is stored. A dense one has every row, and no centre. */
typedef struct {
    size_t count;
    const uint32_t *row;
    const double *value;
    double centre;
    double sum, curvature; /* of the stored values weighted by the rows' curvature; H's diagonal */
} column;

static size_t row_of(const column *c, size_t at)
{
    return c->row != NULL ? c->row[at] : at;
}

static column describe(const vfl_matrix *x, size_t j, const double *v, double total)
{
    column c = {.count = x->rows};

    if (j < x->dense_columns) {
        c.value = x->dense + j * x->rows;
    } else {
        const size_t k = j - x->dense_columns;
        c.count = x->start[k + 1] - x->start[k];
        c.row = x->row + x->start[k];
        c.value = x->value + x->start[k];
        c.centre = x->centre[k];
    }
    for (size_t at = 0; at < c.count; at++) {
        c.sum += v[row_of(&c, at)] * c.value[at];
        c.curvature += v[row_of(&c, at)] * c.value[at] * c.value[at];
    }
    c.curvature += c.centre * (c.centre * total - 2 * c.sum);
    return c;
}

static vfl_status descend_on_rows(const vfl_glm_objective *objective, vfl_arena *arena, double *u,
                                  const double *w, vfl_error *err)
{
    const vfl_matrix *x = objective->problem->x;
    const double *v = objective->curvature;
    column *columns = VFL_NEW(arena, column, objective->columns);
    /* X s is kept in two parts, so that a centre costs nothing a row: v times the scores of the
     * stored values (`moved`), and a constant (`shift`). */
    double *moved = VFL_NEW(arena, double, x->rows);
    double moved_sum = 0;
    double shift = 0;
    double gained = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    const double total = describe(x, 0, v, 0).sum;
#pragma omp parallel for schedule(dynamic, 8)
    for (size_t j = 0; j < objective->columns; j++)
        columns[j] = describe(x, j, v, total);
    for (size_t i = 0; i < MAX_ROW_SWEEPS; i++) {
        double gain = 0;
        for (size_t j = 0; j < objective->columns; j++) {
            const column *c = &columns[j];
            const double l2 = penalty_on(j, objective->l2);
            double slope = objective->gradient[j] + l2 * (u[j] - w[j]) + shift * c->sum -
                           c->centre * (moved_sum + shift * total);
            for (size_t at = 0; at < c->count; at++)
                slope += c->value[at] * moved[row_of(c, at)];
            const double best = best_coefficient(u[j], slope, c->curvature + l2,
                                                 penalty_on(j, objective->problem->l1),
                                                 vfl_glm_sign(objective->problem, j));
            const double change = best - u[j];
            for (size_t at = 0; change != 0 && at < c->count; at++)
                moved[row_of(c, at)] += change * c->value[at] * v[row_of(c, at)];
            u[j] = best;
            moved_sum += change * c->sum;
            shift -= change * c->centre;
            gain += (c->curvature + l2) * change * change;
        }
        gained += gain;
        if (gain <= 1e-7 * gained)
            break;
    }
    return VFL_OK;
}

vfl_status vfl_lasso_step(const vfl_glm_objective *objective, double *step, const double *w,
                          vfl_error *err)
{
    vfl_arena arena = {0};

    memcpy(step, w, objective->columns * sizeof *step);
    const vfl_status status = objective->hessian != NULL
                                  ? solve_exactly(objective, &arena, step, err)
                                  : descend_on_rows(objective, &arena, step, w, err);
    for (size_t j = 0; j < objective->columns; j++)
        step[j] -= w[j];
    vfl_arena_free(&arena);
    return status;
}
