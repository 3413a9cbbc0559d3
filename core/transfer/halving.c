#include "core/transfer/halving.h"

#include "core/link/link.h"
#include "core/link/wide.h"
#include "core/solver/vector.h"

#include <string.h>

#define MAP_BITS 34
#define WIDEST_BITS 88 /* whole bytes that leave room for a map's bits in 128 */
#define LEAST_FRACTION_BITS 14
#define MAX_TERMS 1024
#define MARGIN 40 /* beyond the range, after which the holder's function is flat */

/* A bound on the k-th coefficient on any interval of this radius, from the sigmoid's poles at odd
 * multiples of i pi. */
static void bound_terms(double *sizes, vfl_shape shape, double radius)
{
    memset(sizes, 0, MAX_TERMS * sizeof *sizes);
    for (unsigned pole = 1; pole < 16 + 8 * radius; pole += 2) {
        const double distance = sqrt(radius * radius + M_PI * M_PI * pole * pole);
        double size = 4 / distance;
        for (size_t k = 1; k < MAX_TERMS && size > 1e-30; k++) {
            size *= radius / (M_PI * pole + distance);
            sizes[k] += size * (shape == VFL_SHAPE_SLOPE ? (double)(k + 1) / distance : 1);
        }
    }
    sizes[0] = 0.5;
}

static uint8_t width_of(const vfl_halving *link, double size)
{
    int exponent = 0;

    frexp(size, &exponent);
    const int bits = exponent + link->fraction_bits + (int)link->request.factor_bits;
    return (uint8_t)vfl_ceil_div((size_t)(bits > 0 ? bits : 0) + 1 + link->request.spare_bits, 8);
}

/* Column k + 1 is T_k((x + 1) / 2) in Chebyshev's basis, below its integral from 0 to 1/2. */
static void make_map(int64_t *map, size_t kept, size_t terms, double radius)
{
    static const double at_half[] = {1, 0.5, -0.5, -1, -0.5, 0.5}, at_zero[] = {1, 0, -1, 0};
    double last[MAX_TERMS + 1] = {0}, now[MAX_TERMS + 1] = {1}, next[MAX_TERMS + 1] = {0};

    for (size_t k = 0; k < terms; k++) {
        double integral =
            k == 0 ? 0.5 : (at_half[(k + 1) % 6] - at_zero[(k + 1) % 4]) / (double)(2 * k + 2);
        if (k > 1)
            integral -= (at_half[(k - 1) % 6] - at_zero[(k - 1) % 4]) / (double)(2 * k - 2);
        map[k] = llround(ldexp(radius * integral, MAP_BITS));
        for (size_t j = 0; j < kept; j++)
            map[(j + 1) * terms + k] = llround(ldexp(now[j], MAP_BITS));

        /* T_(k+1)(u) = 2 u T_k(u) - T_(k-1)(u), with 2 u = x + 1. */
        for (size_t j = 0; j <= k + 1; j++) {
            const double times_x = (j == 0   ? 0
                                    : j == 1 ? now[0]
                                             : now[j - 1] / 2) +
                                   (j < k ? now[j + 1] / 2 : 0);
            next[j] = k == 0 ? (now[j] + times_x) / 2 : now[j] + times_x - last[j];
        }
        memcpy(last, now, (k + 2) * sizeof *now);
        memcpy(now, next, (k + 2) * sizeof *now);
    }
}

static vfl_status plan_first_step(vfl_halving *link, vfl_arena *arena, vfl_error *err)
{
    const size_t terms = link->plan[0].terms, nodes = link->nodes = terms + 4;

    link->growth = VFL_NEW(arena, double, nodes);
    link->projection = VFL_NEW(arena, double, (terms * nodes));
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < nodes; i++) {
        const double angle = M_PI * ((double)i + 0.5) / (double)nodes;
        link->growth[i] = exp(link->request.range * cos(angle));
        for (size_t k = 0; k < terms; k++)
            link->projection[k * nodes + i] = ldexp(
                cos((double)k * angle) * (k == 0 ? 1 : 2) / (double)nodes, link->fraction_bits);
    }
    return VFL_OK;
}

/* A state is the integral and then the terms. */
static void expand(const vfl_halving *link, vfl_u128 *state, double centre, double factor)
{
    const double middle = exp(centre);
    double values[MAX_TERMS + 4];

#pragma omp simd
    for (size_t i = 0; i < link->nodes; i++) {
        const double odds = middle * link->growth[i], less_likely = 1 / (1 + odds);
        values[i] = link->request.shape == VFL_SHAPE_SLOPE ? odds * less_likely * less_likely
                                                           : 0.5 - less_likely;
    }
    state[0] =
        link->request.integral
            ? (vfl_u128)(vfl_i128)rint(ldexp(factor * vfl_shape_integral(VFL_SHAPE_SIGMOID, centre),
                                             link->fraction_bits))
            : 0;
    for (size_t k = 0; k < link->plan[0].terms; k++)
        state[1 + k] = (vfl_u128)llrint(
            factor * vfl_dot(link->projection + k * link->nodes, values, link->nodes));
}

/* The state on both halves. The lower half's map has the signs of the odd diagonals changed. The
 * holder rounds down and the chooser up, so that the errors have no bias. */
static void halve(const vfl_halving *link, size_t step, vfl_u128 halves[2][MAX_TERMS + 1],
                  const vfl_u128 *state, vfl_u128 rounding)
{
    const size_t terms = link->plan[step - 1].terms;

    for (size_t row = !link->request.integral; row <= link->plan[step].terms; row++) {
        const int64_t *map = link->plan[step].map + row * terms;
        vfl_u128 sums[2] = {row == 0 ? state[0] << MAP_BITS : 0, 0};
        size_t k = row == 0 ? 1 : row - 1;
        if (row == 0)
            sums[1] = (vfl_u128)map[0] * state[1];
        for (; k + 1 < terms; k += 2) {
            sums[0] += (vfl_u128)map[k] * state[1 + k];
            sums[1] += (vfl_u128)map[k + 1] * state[2 + k];
        }
        if (k < terms)
            sums[0] += (vfl_u128)map[k] * state[1 + k];
        halves[0][row] = (sums[0] - sums[1] + rounding) >> MAP_BITS;
        halves[1][row] = (sums[0] + sums[1] + rounding) >> MAP_BITS;
    }
}

static vfl_u128 as_signed(vfl_u128 value, size_t width)
{
    return (vfl_u128)vfl_share_narrow((vfl_i128)value, 8 * (unsigned)width);
}

static void finish(const vfl_halving *link, size_t row, const vfl_u128 *state, double more_integral)
{
    const int shift = VFL_SHARE_BITS - link->fraction_bits;

    link->values[row] = (vfl_i128)(state[1] << shift);
    if (link->request.integral)
        link->integrals[row] =
            (vfl_i128)(state[0] << shift) + (vfl_i128)ldexp(more_integral, VFL_SHARE_BITS);
}

/* Where a party's share lies on the circle, from 0 to 4 range. */
static double place_of(const vfl_halving *link, size_t row)
{
    const int64_t circle = (int64_t)link->request.range << (VFL_SHARE_BITS + 2);
    const int64_t rest = (int64_t)(link->scores[row] % circle);

    return ldexp((double)(rest + (circle & rest >> 63)), -VFL_SHARE_BITS);
}

static vfl_u128 choose(const vfl_steps *steps, size_t row)
{
    const vfl_halving *link = (const vfl_halving *)steps;
    const double cells = ldexp(1, (int)steps->count);
    const uint64_t cell = (uint64_t)(place_of(link, row) / (4.0 * link->request.range) * cells);

    return vfl_steps_from_top(steps, cell);
}

static void hold(const vfl_steps *steps, size_t row, uint8_t *message, const uint8_t *pads0,
                 const uint8_t *pads1)
{
    const vfl_halving *link = (const vfl_halving *)steps;
    const double range = link->request.range,
                 factor = link->factors != NULL ? link->factors[row] : 1;
    const double own = link->own != NULL ? link->own[row] : 0;
    const double score = fmin(fmax(own, -range - MARGIN), range + MARGIN),
                 place = place_of(link, row);
    vfl_u128 state[MAX_TERMS + 1], halves[2][MAX_TERMS + 1];
    uint8_t sent[(MAX_TERMS + 2) * sizeof(vfl_u128)];

    expand(link, halves[0], score + remainder(place + range, 4 * range), factor);
    expand(link, halves[1], score + remainder(place + 3 * range, 4 * range), factor);
    state[0] = state[1] = 0;
    for (size_t step = 0; step < steps->count; step++) {
        if (step > 0)
            halve(link, step, halves, state, 0);
        for (size_t k = !link->request.integral, at = 0; k <= link->plan[step].terms; k++) {
            const size_t width = link->plan[step].widths[k];
            state[k] = as_signed(halves[0][k] - vfl_steps_load(pads0 + at), width);
            const vfl_u128 difference = halves[1][k] - state[k] - vfl_steps_load(pads1 + at);
            memcpy(sent + at, &difference, sizeof difference); /* the next overwrites its excess */
            at += width;
        }
        message = mempcpy(message, sent, steps->bytes[step]);
        pads0 += vfl_pad_room(steps->bytes[step]);
        pads1 += vfl_pad_room(steps->bytes[step]);
    }
    finish(link, row, state, factor * fabs(own - score) / 2);
}

static void take(const vfl_steps *steps, size_t row, vfl_u128 bits, const uint8_t *message,
                 const uint8_t *pads)
{
    const vfl_halving *link = (const vfl_halving *)steps;
    vfl_u128 state[MAX_TERMS + 1], halves[2][MAX_TERMS + 1];

    state[0] = state[1] = 0;
    for (size_t step = 0; step < steps->count; step++, bits >>= 1) {
        const vfl_u128 upper = -(bits & 1);
        if (step > 0)
            halve(link, step, halves, state, ((vfl_u128)1 << MAP_BITS) - 1);
        for (size_t k = !link->request.integral, at = 0; k <= link->plan[step].terms; k++) {
            const size_t width = link->plan[step].widths[k];
            const vfl_u128 own = step > 0 ? (halves[0][k] & ~upper) | (halves[1][k] & upper) : 0;
            state[k] = as_signed(
                own + vfl_steps_load(pads + at) + (vfl_steps_load(message + at) & upper), width);
            at += width;
        }
        message += steps->bytes[step];
        pads += vfl_pad_room(steps->bytes[step]);
    }
    finish(link, row, state, 0);
}

vfl_status vfl_halving_plan(vfl_halving *out, vfl_arena *arena, vfl_halving_request request,
                            vfl_error *err)
{
    static const int fraction_bits[] = {[VFL_FINE] = 25, [VFL_COARSE] = 18, [VFL_FINEST] = 31};
    const double error = 0.45 * vfl_precision_error(request.precision);
    const double largest_integral = 2 * request.range + MARGIN / 2.0;
    const int room = WIDEST_BITS - 1 - (int)(request.spare_bits + request.factor_bits) -
                     (ilogb(largest_integral) + 1);
    double sizes[MAX_TERMS];

    if (room < LEAST_FRACTION_BITS)
        return vfl_refuse(err, "a row counts too much for protocol \"two_party\"",
                          "a row counts up to 2^%u times as much as the others, by its weight or "
                          "label, which is too much for protocol \"two_party\": cap them, or use "
                          "an arbiter",
                          request.factor_bits);
    *out = (vfl_halving){.steps = {.choose = choose, .hold = hold, .take = take},
                         .request = request,
                         .fraction_bits = (int)fmin(fraction_bits[request.precision], room)};
    for (size_t step = 0; step == 0 || out->plan[step - 1].terms > 1; step++) {
        const double radius = ldexp(request.range, -(int)step);
        struct vfl_halving_step *plan = &out->plan[out->steps.count++];
        bound_terms(sizes, request.shape, radius);
        plan->terms = MAX_TERMS;
        for (double tail = 0; plan->terms > 1 && (tail += sizes[plan->terms - 1]) < error;)
            plan->terms--;
        plan->widths = VFL_NEW(arena, uint8_t, plan->terms + 1);
        plan->map = VFL_NEW(arena, int64_t, (step > 0 ? (plan->terms + 1) * plan[-1].terms : 0));
        VFL_TRY(vfl_arena_check(arena, err));
        for (size_t k = !request.integral; k <= plan->terms; k++) {
            plan->widths[k] = width_of(out, k == 0 ? largest_integral : sizes[k - 1]);
            out->steps.bytes[step] += plan->widths[k];
        }
        if (step > 0)
            make_map(plan->map, plan->terms, plan[-1].terms, 2 * radius);
    }
    return plan_first_step(out, arena, err);
}
