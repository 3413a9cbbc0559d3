#include "fl/learn/steer.h"

#include "core/solver/proximal.h"
#include "core/solver/vector.h"

#include <string.h>

/* No step changes an exponential's argument by more than this, so that it stays near what was
 * tried. */
#define MAX_REACH 6.0

/* Of the answer: in the bases, in any standardised coefficient, and the least that the link allows.
 */
#define TOLERANCE 3e-5
#define COEFFICIENT_TOLERANCE 5e-5
#define LEAST_TOLERANCE 2e-6

static vfl_party *party_of(const vfl_steering *s)
{
    return s->objective->problem->party;
}

static bool solves(const vfl_steering *s)
{
    return party_of(s)->self == party_of(s)->solver;
}

/* A message is a number and then, if `whole` is not NULL at the solver, a part of a vector. Gives
 * the sum of the numbers. They may be NaN only if `may_spoil`. */
static vfl_status collect(vfl_steering *s, const char *kind, double *number, double *whole,
                          bool with_vector, bool may_spoil, vfl_error *err)
{
    vfl_party *party = party_of(s);
    const uint64_t *columns = s->objective->problem->terms.columns;

    *number = 0;
    for (size_t from = VFL_GUEST; from < party->job->party_count; from++) {
        const size_t count = with_vector ? columns[from] : 0;
        VFL_TRY(vfl_hand_over(party, from, party->solver, kind, s->message, 1 + count,
                              sizeof *s->message, err));
        if (!solves(s))
            continue;
        if (!isfinite(vfl_norm_max(s->message, 1 + count)) && !may_spoil)
            return vfl_out_of_range(party, from, kind, err);
        *number += isfinite(vfl_norm_max(s->message, 1 + count)) ? s->message[0] : NAN;
        if (with_vector)
            memcpy(whole + vfl_columns_before(columns, from), s->message + 1,
                   count * sizeof *whole);
    }
    return VFL_OK;
}

/* The other way. The guest is last, since it may be the solver, and keeps its message. */
static vfl_status distribute(vfl_steering *s, const char *kind, double number, const double *whole,
                             vfl_error *err)
{
    vfl_party *party = party_of(s);
    const uint64_t *columns = s->objective->problem->terms.columns;

    for (size_t to = party->job->party_count; to-- > VFL_GUEST;) {
        if (solves(s)) {
            s->message[0] = number;
            memcpy(s->message + 1, whole + vfl_columns_before(columns, to),
                   columns[to] * sizeof *whole);
        }
        VFL_TRY(vfl_hand_over(party, party->solver, to, kind, s->message, 1 + columns[to],
                              sizeof *s->message, err));
    }
    if (!solves(s) && !isfinite(vfl_norm_max(s->message, 1 + columns[party->self])))
        return vfl_out_of_range(party, party->solver, kind, err);
    return VFL_OK;
}

/* The solver learns how long the start is, and to a power of two how far a unit step can move a
 * coefficient. */
static vfl_status describe_start(vfl_steering *s, vfl_error *err)
{
    const size_t size = s->basis.size;
    double longest = 1, gain = 0;

    s->message[0] = vfl_quadratic(s->basis.metric, s->start, size);
    VFL_TRY(collect(s, "start-length", &s->solver.start_square, NULL, false, false, err));
    for (size_t j = 0; j < size; j++)
        longest = fmax(longest, vfl_norm(s->basis.map + j * size, size));
    s->message[0] = exp2(2 * round(log2(longest)));
    VFL_TRY(collect(s, "basis-gain", &gain, NULL, false, false, err));
    s->solver.tolerance = s->tolerance =
        fmax(fmin(TOLERANCE, COEFFICIENT_TOLERANCE / sqrt(fmax(gain / 2, 1))), LEAST_TOLERANCE);
    return VFL_OK;
}

vfl_status vfl_steering_open(vfl_steering *out, vfl_arena *arena, vfl_objective *objective,
                             const double *gram, size_t lane, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const size_t columns = problem->columns,
                 size =
                     vfl_columns_before(problem->terms.columns, problem->party->job->party_count);
    const vfl_penalty penalty = vfl_lane_penalty(problem, lane);

    *out = (vfl_steering){objective,
                          lane,
                          .start = VFL_NEW(arena, double, columns),
                          .base = VFL_NEW(arena, double, columns),
                          .direction = VFL_NEW(arena, double, columns),
                          .message = VFL_NEW(arena, double, 1 + size),
                          .hidden = VFL_NEW(arena, double, size),
                          .solver = {size, vfl_lane_is_kinked(problem, lane),
                                     penalty.l1 == 0 && penalty.l2 == 0 &&
                                         problem->form.terms->shape != VFL_SHAPE_LINE}};
    VFL_TRY(vfl_arena_check(arena, err));
    /* A row on the wrong side costs at least log 2. */
    out->solver.separated =
        problem->terms.classes > 0 && !problem->terms.weighted && !problem->terms.noisy
            ? M_LN2 / (double)problem->terms.rows
            : -INFINITY;
    memcpy(out->start, vfl_row_of(objective, objective->is.w, lane), columns * sizeof *out->start);
    memcpy(out->base, out->start, columns * sizeof *out->start);
    VFL_TRY(vfl_lane_basis(&out->basis, arena, objective, gram, lane, err));
    if (solves(out))
        VFL_TRY(vfl_lbfgs_open(&out->solver, err));
    return describe_start(out, err);
}

vfl_status vfl_steer_report(vfl_steering *s, double value, vfl_error *err)
{
    s->message[0] = s->objective->problem->guest ? value : 0;
    vfl_basis_hide(&s->basis, s->message + 1,
                   vfl_row_of(s->objective, s->objective->gradient, s->lane));
    return collect(s, "hidden-gradient", &s->trial_value, s->hidden, true, true, err);
}

vfl_status vfl_steer_measure(vfl_steering *s, const double *metric, bool *copies, vfl_error *err)
{
    const size_t size = s->basis.size;

    if (solves(s))
        VFL_TRY(vfl_lbfgs_set_metric(&s->solver, s->hidden, metric, err));
    VFL_TRY(distribute(s, "null-direction", 0, s->hidden, err));
    vfl_basis_restore(&s->basis, s->direction, s->message + 1);
    const double largest = vfl_norm_max(s->direction, size);
    for (size_t j = 0; j < size && largest > 1e-3; j++)
        copies[j] |= fabs(s->direction[j]) > largest / 16;
    return VFL_OK;
}

/* One round of the proximal method. `direction` holds the point that the rounds have come to. */
static vfl_status threshold_round(void *context, double *step, double *penalty_change, double rate,
                                  vfl_error *err)
{
    vfl_steering *s = context;
    const vfl_problem *problem = s->objective->problem;
    const size_t skip = problem->guest, count = problem->columns - skip;
    const double l1 = vfl_lane_penalty(problem, s->lane).l1;

    VFL_TRY(distribute(s, "threshold", rate, step, err));
    if (s->message[0] <= 0) {
        *penalty_change = NAN; /* there are no more */
        return VFL_OK;
    }
    if (vfl_has_data(problem->party)) {
        vfl_basis_threshold(&s->basis, s->message + 1, s->direction, s->base, s->message[0] * l1);
        s->message[0] =
            l1 * (vfl_norm_1(s->direction + skip, count) - vfl_norm_1(s->base + skip, count));
    }
    return collect(s, "threshold", penalty_change, step, true, false, err);
}

static vfl_status turn_with_l1(vfl_steering *s, vfl_error *err)
{
    const size_t columns = s->basis.size;
    double change = 0;

    memcpy(s->direction, s->base, columns * sizeof *s->base);
    if (solves(s))
        VFL_TRY(vfl_proximal_turn(&s->solver, threshold_round, s, err));
    for (size_t round = 0; !isnan(change); round++) {
        if (round > VFL_PROXIMAL_MAX_ROUNDS)
            return vfl_out_of_range(party_of(s), party_of(s)->solver, "threshold", err);
        VFL_TRY(threshold_round(s, s->hidden, &change, 0, err));
    }
    vfl_add_scaled(s->direction, -1, s->base, columns);
    return VFL_OK;
}

/* How far the direction moves an exponential's argument. Each party's part is rounded up to a power
 * of the square root of two, since the solver sees it. */
static vfl_status find_reach(vfl_steering *s, double *reach, vfl_error *err)
{
    const vfl_problem *problem = s->objective->problem;
    double rate = 0, scores[4096], largest = 0.125;

    for (size_t k = 0; k < problem->form.count; k++)
        rate = fmax(rate, problem->form.terms[k].shape == VFL_SHAPE_EXP
                              ? fabs(problem->form.terms[k].rate)
                              : 0);
    if (rate == 0)
        return VFL_OK;
    for (size_t first = 0; first < problem->terms.rows && problem->columns > 0;
         first += VFL_COUNT(scores)) {
        const size_t count = vfl_min(VFL_COUNT(scores), problem->terms.rows - first);
        VFL_TRY(vfl_dense_scores(problem->dense, scores, s->direction, 1, first, count, err));
        largest = fmax(largest, rate * vfl_norm_max(scores, count));
    }
    s->message[0] = exp2(ceil(2 * log2(largest)) / 2);
    return collect(s, "reach", reach, NULL, false, false, err);
}

vfl_status vfl_steer_turn(vfl_steering *s, vfl_error *err)
{
    double reach = 0;

    memcpy(s->base, vfl_row_of(s->objective, s->objective->is.w, s->lane),
           s->basis.size * sizeof *s->base);
    if (s->solver.proximal) {
        VFL_TRY(turn_with_l1(s, err));
    } else {
        if (solves(s))
            VFL_TRY(vfl_lbfgs_turn(&s->solver, err));
        VFL_TRY(distribute(s, "direction", 0, vfl_lbfgs_direction(&s->solver), err));
        vfl_basis_restore(&s->basis, s->direction, s->message + 1);
    }
    VFL_TRY(find_reach(s, &reach, err));
    if (solves(s))
        vfl_lbfgs_aim(&s->solver, reach > 0 ? MAX_REACH / reach : INFINITY);
    return VFL_OK;
}

vfl_status vfl_steer_step(vfl_steering *s, vfl_step *step, vfl_error *err)
{
    vfl_party *party = party_of(s);
    const uint64_t *columns = s->objective->problem->terms.columns;
    const vfl_lbfgs *solver = &s->solver;
    double *w = vfl_row_of(s->objective, s->objective->is.w, s->lane);

    for (size_t to = party->job->party_count; to-- > VFL_GUEST;) {
        if (solves(s)) {
            const double *direction = vfl_lbfgs_direction(solver);
            const bool ours = vfl_norm(direction + vfl_columns_before(columns, to), columns[to]) >
                              vfl_norm(direction, solver->size) / 6;
            *step = (vfl_step){solver->state, vfl_lbfgs_is_flat(solver) && ours, solver->step,
                               ceil(vfl_lbfgs_remaining(solver)),
                               to == VFL_GUEST ? vfl_lbfgs_fall(solver) : 0};
        }
        VFL_TRY(vfl_hand_over(party, party->solver, to, "step", step, 1, sizeof *step, err));
    }
    if (step->state > VFL_LBFGS_UNBOUNDED || !isfinite(step->length + step->fall))
        return vfl_out_of_range(party, party->solver, "step", err);
    for (size_t j = 0; j < s->basis.size; j++)
        w[j] = s->base[j] + step->length * s->direction[j];
    return VFL_OK;
}

vfl_status vfl_steer_to_all_rows(vfl_steering *s, vfl_error *err)
{
    const vfl_problem *problem = s->objective->problem;
    const double *w = vfl_row_of(s->objective, s->objective->is.w, s->lane);
    double change = 0;

    for (size_t j = 0; j < problem->columns; j++) {
        s->base[j] = s->start[j];
        s->direction[j] = w[j] - s->start[j];
    }
    s->message[0] = vfl_lane_penalty(problem, s->lane).l1 *
                    vfl_norm_1(w + problem->guest, problem->columns - problem->guest);
    VFL_TRY(collect(s, "threshold", &change, NULL, false, false, err));
    if (solves(s))
        vfl_lbfgs_change_objective(&s->solver, s->tolerance, change);
    return VFL_OK;
}
