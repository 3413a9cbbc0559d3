/* The link turns the scores into shares of mean(z) and of the loss. A family is a sum of a few
 * shapes of the score, each times a factor (core/family/form.h). The guest folds its own score,
 * weights, offsets and labels into those, so none of them travels.
 *
 *   Shape                                With an arbiter                       Between two parties
 *   -----------------------------------  ------------------------------------  -------------------
 *   A line                               The scores are shares already         The same
 *
 *   The sigmoid and its slope, with      The table link                        The same
 *   noise
 *
 *   The same, precisely                  A Fourier series on masked angles     The halving link
 *
 *   The exponential                      A look-up by oblivious transfer       The same
 *
 *   Times a factor                       The arbiter multiplies masked         Gilboa's product
 *                                        numbers
 */
#include "fl/mpc/link.h"

#include "core/link/wide.h"
#include "core/paillier/fixed_point.h"
#include "core/solver/vector.h"
#include "fl/mpc/lookups.h"
#include "fl/mpc/range.h"
#include "fl/mpc/scheme.h"
#include "fl/mpc/scores.h"
#include "fl/mpc/table_link.h"

#define VALUE_BITS (VFL_SHARE_BITS + 30)
#define LOSS_BITS (VFL_SHARE_BITS + 48)
#define LINE_BITS (VFL_SHARE_BITS + 22)
#define SHARE_WIDTH 104 /* with the sign, of the shares that a square multiplies by */
#define FACTOR_BITS 32  /* fractional */
#define SQUARED_ROWS ((size_t)1 << 16)
#define PARALLEL 50000

/* A request tells the hosts how large the factors are only if one is over 2^12. */
#define LEAST_FACTOR_BITS 12
#define FACTOR_BITS_STEP 6

/* Beyond these, the sigmoid is flat and e^x is negligible or capped. */
#define SIGMOID_MARGIN 24
#define EXP_MARGIN 40
#define LEAST_CLAMPED 32 /* a range that clamping can always reach */

/* A link under way. Its arrays are the session's scratch, and `own` and `factors` the guest's. */
typedef struct {
    vfl_party *party;
    const vfl_request *request;
    size_t count;
    bool factored, with_integrals;
    vfl_shared_scores scores;
    vfl_packed_rows *scoring; /* if it works on the session's own scores as they come; or NULL */
    vfl_table_lookup *later;  /* where a table link may wait for the sums to end it; or NULL */
    vfl_i128 *values, *integrals;
} linking;

static void multiply_shares(vfl_i128 *out, const vfl_i128 *shares, size_t count, double factor)
{
    const unsigned shift = fabs(factor) < 1 ? 62 : 62 - (unsigned)ilogb(factor);
    const uint64_t size = (uint64_t)vfl_to_fixed(fabs(factor), (int)shift);

#pragma omp parallel for if (count > PARALLEL)
    for (size_t i = 0; i < count; i++) {
        const vfl_i128 product = factor == 1 ? shares[i] : vfl_share_times(shares[i], size, shift);
        out[i] = factor < 0 ? -product : product;
    }
}

static vfl_status apply_factors(const linking *l, vfl_i128 *shares, const double *factors,
                                unsigned result_bits, vfl_error *err)
{
    const vfl_weighing by = {.owner = VFL_GUEST,
                             .factors = factors,
                             .whole_bits = l->request->factor_bits,
                             .fraction_bits = FACTOR_BITS,
                             .result_bits = result_bits};

    return l->factored ? vfl_weigh_shares(l->party, shares, l->count, by, err) : VFL_OK;
}

/* The data parties' shares of the whole score, in `values`. */
static vfl_status share_line(const linking *l, vfl_error *err)
{
    memcpy(l->values, l->scores.shares, l->count * sizeof *l->values);
    for (size_t i = 0; i < l->count && l->scores.own != NULL; i++)
        l->values[i] += vfl_to_fixed(l->scores.own[i], VFL_SHARE_BITS);
    return vfl_to_data_parties(l->party, l->values, l->count, LINE_BITS, err);
}

/* z^2 is the sum, over the data parties, of z times their own share of it. */
static vfl_status square_rows(const linking *l, size_t first, size_t count, vfl_error *err)
{
    vfl_i128 *z = l->scores.shares + first, *part = l->integrals + first;

    memcpy(z, l->values + first, count * sizeof *z);
    memset(l->values + first, 0, count * sizeof *z);
    for (size_t owner = VFL_GUEST; owner < l->party->job->party_count; owner++) {
        const vfl_scaling by = {.owner = owner,
                                .factors = z,
                                .factor_bits = SHARE_WIDTH,
                                .shift = VFL_SHARE_BITS,
                                .result_bits = LINE_BITS + SHARE_WIDTH - VFL_SHARE_BITS};
        memcpy(part, z, count * sizeof *z);
        VFL_TRY(vfl_scheme_of(l->party)->scale(l->party, part, count, &by, err));
        for (size_t i = 0; i < count; i++)
            l->values[first + i] = (vfl_i128)((vfl_u128)l->values[first + i] + (vfl_u128)part[i]);
    }
    return VFL_OK;
}

/* Its shares add up only modulo 2^128, so the factors' roots are applied first. */
static vfl_status share_square(const linking *l, vfl_error *err)
{
    double *roots = (double *)l->integrals;

    VFL_TRY(share_line(l, err));
    if (l->scores.factors != NULL)
        for (size_t i = 0; i < l->count; i++)
            roots[i] = sqrt(l->scores.factors[i]);
    VFL_TRY(apply_factors(l, l->values, roots, LINE_BITS, err));
    for (size_t first = 0; first < l->count; first += SQUARED_ROWS)
        VFL_TRY(square_rows(l, first, vfl_min(SQUARED_ROWS, l->count - first), err));
    return VFL_OK;
}

static bool needs_clamping(const linking *l)
{
    const uint32_t widest = vfl_scheme_of(l->party)->widest_range;

    return l->scores.range > fmin(widest, fmax(l->party->job->train.max_score, LEAST_CLAMPED));
}

/* What clamping takes off the sigmoid's integrals is added to them again at the end. */
static vfl_status share_sigmoid(linking *l, vfl_arena *arena, vfl_error *err)
{
    const bool clamps = needs_clamping(l);
    vfl_i128 *excess = clamps ? VFL_NEW(arena, vfl_i128, l->count) : NULL;

    VFL_TRY(vfl_arena_check(arena, err));
    while (needs_clamping(l))
        VFL_TRY(vfl_clamp_scores(l->party, &l->scores, SIGMOID_MARGIN, excess, err));
    vfl_sigmoid_task task = {
        .shape = (vfl_shape)l->request->shape,
        .precision = (vfl_precision)l->request->precision,
        .range = l->scores.range,
        .own_range =
            clamps ? 0 : (uint32_t)vfl_min(l->request->own_range, l->scores.range + SIGMOID_MARGIN),
        .factored = l->factored,
        .factor_bits = l->request->factor_bits,
        .count = l->count,
        .scores = l->scores.shares,
        .scoring = l->scoring,
        .own = l->scores.own,
        .factors = l->scores.factors,
        .values = l->values,
        .integrals = l->with_integrals ? l->integrals : NULL,
        .summed = l->request->options & VFL_BEFORE_SUMS && l->request->rate == 1};
    if (vfl_table_link_serves(&task) && l->later != NULL)
        return vfl_table_lookup_begin(l->later, l->party, &task, err);
    if (vfl_table_link_serves(&task)) {
        VFL_TRY(vfl_table_link_sigmoid(l->party, &task, err));
    } else {
        task.precision = vfl_is_noisy(task.precision) ? VFL_FINE : task.precision;
        VFL_TRY(vfl_scheme_of(l->party)->sigmoid(l->party, &task, err));
    }
    if (!clamps || !l->with_integrals)
        return VFL_OK;
    VFL_TRY(vfl_to_data_parties(l->party, excess, l->count, LOSS_BITS, err));
    for (size_t i = 0; i < l->count; i++)
        l->integrals[i] = (vfl_i128)((vfl_u128)l->integrals[i] + (vfl_u128)excess[i]);
    return VFL_OK;
}

static vfl_status share_exponential(linking *l, vfl_error *err)
{
    while (l->scores.range > VFL_EXPONENTIAL_MAX_RANGE)
        VFL_TRY(vfl_clamp_scores(l->party, &l->scores, EXP_MARGIN, NULL, err));
    VFL_TRY(vfl_exponentiate(l->party, l->values, &l->scores, err));
    VFL_TRY(vfl_to_data_parties(l->party, l->values, l->count, VALUE_BITS, err));
    if (l->with_integrals)
        memcpy(l->integrals, l->values, l->count * sizeof *l->values);
    return VFL_OK;
}

static vfl_status share_shape(linking *l, vfl_arena *arena, vfl_error *err)
{
    switch ((vfl_shape)l->request->shape) {
    case VFL_SHAPE_ONE:
        memset(l->values, 0, l->count * sizeof *l->values);
        if (l->party->self == VFL_GUEST)
            for (size_t i = 0; i < l->count; i++)
                l->values[i] = vfl_to_fixed(l->scores.factors != NULL ? l->scores.factors[i] : 1,
                                            VFL_SHARE_BITS);
        return VFL_OK;
    case VFL_SHAPE_LINE:
        VFL_TRY(share_line(l, err));
        return apply_factors(l, l->values, l->scores.factors, VALUE_BITS, err);
    case VFL_SHAPE_SQUARE:
        return share_square(l, err);
    case VFL_SHAPE_EXP:
        return share_exponential(l, err);
    case VFL_SHAPE_SIGMOID:
    case VFL_SHAPE_SLOPE:
        break;
    }
    return share_sigmoid(l, arena, err);
}

/* The register takes the scratch array's place, or gains it. */
static void store(vfl_i128 **held, vfl_i128 **scratch, size_t count, bool add)
{
    vfl_i128 *old = *held, *new = *scratch;

    if (!add) {
        *held = new;
        *scratch = old;
        return;
    }
#pragma omp parallel for if (count > PARALLEL)
    for (size_t i = 0; i < count; i++)
        old[i] = (vfl_i128)((vfl_u128)old[i] + (vfl_u128) new[i]);
}

static bool makes_sense(const vfl_session *session, const vfl_request *request)
{
    const bool integrable = request->shape == VFL_SHAPE_SIGMOID || request->shape == VFL_SHAPE_EXP;

    if (request->options & VFL_WITH_INTEGRALS && (!integrable || fabs(request->rate) < 0x1p-60))
        return false;
    if (request->shape == VFL_SHAPE_SQUARE && !(request->options & VFL_AS_LOSS))
        return false;
    return session->scored && !session->lookup.begun && session->rows.span.count > 0 &&
           session->rows.part != VFL_SPACED_ROWS;
}

/* Two parties' sigmoid leaves its scores as they are, so it need not wait for all of them. Any
 * other link works on a copy. */
static vfl_status take_scores(linking *l, vfl_session *session, vfl_error *err)
{
    const vfl_request *request = l->request;
    const bool sigmoid = request->shape == VFL_SHAPE_SIGMOID || request->shape == VFL_SHAPE_SLOPE;

    if (session->scoring != NULL && sigmoid && request->rate == 1 && !needs_clamping(l)) {
        l->scores.shares = session->scores;
        l->scoring = session->scoring;
        if (request->options & VFL_BEFORE_SUMS && !(request->options & VFL_ADD))
            l->later = &session->lookup;
        return VFL_OK;
    }
    VFL_TRY(vfl_await_scores(session, err));
    if (vfl_holds_scores(session->party))
        multiply_shares(l->scores.shares, session->scores, l->count, request->rate);
    return VFL_OK;
}

static vfl_status run_link(vfl_session *session, const vfl_request *request,
                           const vfl_link_task *guests, vfl_error *err)
{
    const size_t count = session->rows.span.count;
    const bool add = request->options & VFL_ADD;
    linking l = {.party = session->party,
                 .request = request,
                 .count = count,
                 .factored = request->options & VFL_FACTORED,
                 .with_integrals = request->options & VFL_WITH_INTEGRALS,
                 .scores = {.count = count,
                            .shares = session->scratch[0],
                            .range = (uint32_t)fmax(1, ceil(request->range * fabs(request->rate))),
                            .own = guests->own,
                            .factors = guests->factors},
                 .values = session->scratch[1],
                 .integrals = session->scratch[2]};
    vfl_arena arena = {0};

    if (!makes_sense(session, request))
        return vfl_bad_request(session->party, err);
    VFL_TRY(take_scores(&l, session, err));
    const vfl_status status = share_shape(&l, &arena, err);
    vfl_arena_free(&arena);
    VFL_TRY(status);
    session->linked = !session->lookup.begun;
    if (l.with_integrals && request->rate != 1)
        multiply_shares(l.integrals, l.integrals, count, 1 / request->rate);
    if (l.with_integrals)
        store(&session->losses, &session->scratch[2], count, add);
    store(request->options & VFL_AS_LOSS ? &session->losses : &session->values,
          &session->scratch[1], count, add);
    return VFL_OK;
}

static uint32_t factor_bits_of(const double *factors, size_t count)
{
    const double largest = vfl_norm_max(factors, count);
    uint32_t bits = LEAST_FACTOR_BITS;

    while (bits < VFL_MAX_FACTOR_BITS && largest > ldexp(1, (int)bits))
        bits += FACTOR_BITS_STEP;
    return bits;
}

/* An own score may be clipped where no host's can bring the sigmoid back from its flat ends. */
static uint32_t own_range_of(const vfl_link_task *task, size_t count)
{
    double margin = SIGMOID_MARGIN;

    if (task->precision != VFL_FINEST)
        margin = ceil(1 - log(vfl_precision_error(
                              vfl_is_noisy(task->precision) ? VFL_FINE : task->precision)));
    return (uint32_t)fmin(vfl_coarse_range(vfl_norm_max(task->own, count)),
                          ceil(task->range * fabs(task->rate)) + margin);
}

vfl_status vfl_ask_link(vfl_session *session, const vfl_link_task *task, vfl_error *err)
{
    const size_t count = session->rows.span.count;
    vfl_request request = {.kind = VFL_ASK_LINK,
                           .options = task->options,
                           .shape = task->shape,
                           .precision = task->precision,
                           .range = task->range,
                           .rate = task->rate};

    if (task->factors != NULL)
        request.options |= VFL_FACTORED;
    if (task->factors != NULL && task->shape != VFL_SHAPE_EXP && task->shape != VFL_SHAPE_ONE)
        request.factor_bits = factor_bits_of(task->factors, count);
    /* Only the Fourier series must cover the guest's own scores. */
    if ((task->shape == VFL_SHAPE_SIGMOID || task->shape == VFL_SHAPE_SLOPE) &&
        !session->party->job->two_party)
        request.own_range = own_range_of(task, count);
    VFL_TRY(vfl_request_send(session->party, &request, err));
    return run_link(session, &request, task, err);
}

vfl_status vfl_answer_link(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    return run_link(session, request, &(vfl_link_task){0}, err);
}

vfl_status vfl_end_link(vfl_session *session, vfl_error *err)
{
    if (!session->lookup.begun)
        return VFL_OK;
    const vfl_status status = vfl_table_lookup_end(&session->lookup, session->party, err);
    vfl_table_lookup_free(&session->lookup);
    session->linked = status == VFL_OK;
    return status;
}

void vfl_add_own_values(vfl_session *session, const double *numbers)
{
    for (size_t i = 0; i < session->rows.span.count; i++)
        session->values[i] += vfl_to_fixed(numbers[i], VFL_SHARE_BITS);
}
