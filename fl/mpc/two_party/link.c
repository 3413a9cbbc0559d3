/* Shares of a shape between two parties: the sigmoid by the halving link, and the rest as products
 * of one number of the guest's and one of the host's. */
#include "fl/mpc/two_party/two_party.h"

#include "core/paillier/lanes.h"
#include "core/solver/vector.h"
#include "core/transfer/halving.h"
#include "core/transfer/multiply.h"

#define VALUE_BITS 30
#define SCORE_BITS 28    /* fractional, in a line or a square */
#define MANTISSA_BITS 25 /* of an exponential, after its leading 1 */
#define LARGEST_EXPONENT 88

/* A wrap spoils a pass. This keeps that to about one in 2^18 passes, whatever their size. */
static unsigned spare_bits(size_t count)
{
    return (unsigned)vfl_min(48, vfl_max(40, 24 + (size_t)ilogb((double)count)));
}

/* The guest's number times a power of the host's score, or times its exponential. */
typedef struct {
    const vfl_sharing *task;
    unsigned power;    /* 0 for the exponential */
    int fraction_bits; /* of the guest's number */
    double range;      /* of the host's scores */
} term;

static vfl_i128 fixed_score(const term *t, size_t row)
{
    return vfl_to_fixed(t->task->scores[row], SCORE_BITS);
}

/* factor * score^power at the guest, exactly, so that the parts of a square cancel. */
static vfl_wide guests_power(const term *t, size_t row, unsigned power)
{
    vfl_wide value =
        vfl_wide_of_double(t->task->factored ? t->task->factors[row] : 1, t->fraction_bits);

    for (unsigned k = 0; k < power; k++) {
        vfl_wide next = {0};
        vfl_wide_add_product(next.word, value.word, vfl_wide_of(fixed_score(t, row), 0).word,
                             VFL_WIDE_WORDS, false);
        value = next;
    }
    return value;
}

static vfl_wide multiplicand(const void *context, size_t row)
{
    const term *t = context;

    if (t->power == 0)
        return vfl_wide_of_double(t->task->factors[row] *
                                      exp(fmin(t->task->scores[row] - t->range, LARGEST_EXPONENT)),
                                  t->fraction_bits);
    vfl_wide value = guests_power(t, row, (t->task->shape == VFL_SHAPE_SQUARE ? 2 : 1) - t->power);
    if (t->task->shape == VFL_SHAPE_SQUARE && t->power == 1)
        mpn_lshift(value.word, value.word, VFL_WIDE_WORDS, 1);
    return value;
}

static vfl_multiplier multiplier(const void *context, size_t row)
{
    const term *t = context;

    if (t->power > 0)
        return (vfl_multiplier){
            t->power == 1 ? fixed_score(t, row) : fixed_score(t, row) * fixed_score(t, row), 0};
    const double doublings =
        (fmin(fmax(t->task->scores[row], -t->range), t->range) + t->range) / M_LN2;
    return (vfl_multiplier){
        llround(fmin(exp2(doublings - floor(doublings) + MANTISSA_BITS), (2 << MANTISSA_BITS) - 1)),
        (unsigned)doublings};
}

static vfl_status multiply(vfl_party *party, const term *t, unsigned mantissa_bits,
                           unsigned exponent_bits, size_t fraction_bits, vfl_error *err)
{
    vfl_multiplication product = {.mantissa_bits = mantissa_bits,
                                  .exponent_bits = exponent_bits,
                                  .bytes = vfl_ceil_div(fraction_bits + VALUE_BITS + 40, 8),
                                  .shift = fraction_bits - VFL_SHARE_BITS,
                                  .values = t->task->values,
                                  .multiplicand = multiplicand,
                                  .multiplier = multiplier,
                                  .context = t};

    vfl_multiplication_plan(&product);
    return vfl_pair_run(party, VFL_GUEST, &product.steps, t->task->count, err);
}

static vfl_status exponentiate(vfl_party *party, vfl_sharing *task, vfl_error *err)
{
    vfl_reach reach;

    VFL_TRY(vfl_agree_on_reach(&reach, party, task, err));
    const double hosts = party->self == VFL_GUEST ? reach.others : reach.own,
                 range = fmin(hosts, LARGEST_EXPONENT);
    const unsigned doublings = (unsigned)(2 * range / M_LN2) + 1;
    const term t = {task, 0, VFL_SHARE_BITS + (int)doublings, range};
    task->clipped = reach.clipped || hosts > range;
    return multiply(party, &t, MANTISSA_BITS + 2, (unsigned)ilogb(doublings) + 1,
                    (size_t)t.fraction_bits + MANTISSA_BITS, err);
}

/* f (a + b) = f a + f b, and f (a + b)^2 = f a^2 + 2 f a b + f b^2. */
static vfl_status expand_power(vfl_party *party, vfl_sharing *task, vfl_error *err)
{
    const unsigned degree = task->shape == VFL_SHAPE_SQUARE ? 2 : 1;
    const bool guest = party->self == VFL_GUEST;
    term t = {task, 1, task->factored ? VFL_SHARE_BITS : 0, 0};
    const size_t fraction_bits = (size_t)t.fraction_bits + (size_t)degree * SCORE_BITS;
    uint8_t whole_bits =
        (uint8_t)(4 * (guest
                           ? 0
                           : ilogb(fmax(vfl_norm_max(task->scores, task->count) + 1, 1)) / 4 + 1));

    VFL_TRY(vfl_hand_over(party, VFL_FIRST_HOST, VFL_GUEST, "score-bound", &whole_bits, 1, 1, err));
    if (whole_bits > 32)
        return vfl_fail(err, VFL_ENUMERIC, "the host's scores are too large: the fit has diverged");
    for (size_t i = 0; i < task->count && (guest || !task->factored); i++) {
        const vfl_wide own = vfl_wide_shifted(guests_power(&t, i, degree).word, VFL_WIDE_WORDS,
                                              fraction_bits - VFL_SHARE_BITS);
        task->values[i] = vfl_wide_low(&own) + (guest && !task->factored);
    }
    for (; t.power <= (task->factored ? degree : 1); t.power++)
        VFL_TRY(
            multiply(party, &t, t.power * (whole_bits + SCORE_BITS) + 1, 0, fraction_bits, err));
    return VFL_OK;
}

static vfl_status halve(vfl_party *party, vfl_arena *arena, vfl_sharing *task, vfl_error *err)
{
    const bool guest = party->self == VFL_GUEST;
    vfl_halving link;
    vfl_reach reach;

    VFL_TRY(vfl_agree_on_reach(&reach, party, task, err));
    /* The party with the smaller range chooses, unless the guest has factors to apply. */
    const uint32_t guests = guest ? reach.own : reach.others,
                   hosts = guest ? reach.others : reach.own;
    const size_t holder = task->factored || hosts <= guests ? VFL_GUEST : VFL_FIRST_HOST;
    const uint32_t wanted = holder == VFL_GUEST ? hosts : guests;
    const double range = fmin(wanted, VFL_HALVING_MAX_RANGE);
    double *scores = VFL_NEW(arena, double, task->count);

    task->clipped = reach.clipped || wanted > range;
    VFL_TRY(vfl_halving_plan(&link, arena,
                             (vfl_halving_request){task->shape, task->precision, range,
                                                   task->factored ? task->factor_bits : 0,
                                                   spare_bits(task->count), task->with_integrals},
                             err));
    link.scores = task->scores;
    link.factors = task->factored ? task->factors : NULL;
    link.values = task->values;
    link.integrals = task->integrals;
    VFL_TRY(vfl_pair_run(party, holder, &link.steps, task->count, err));
    if (!task->with_integrals)
        return VFL_OK;

    /* The integral goes on growing beyond the chooser's range, by half the excess times the factor.
     */
    for (size_t i = 0; i < task->count && party->self != holder; i++)
        scores[i] = fmax(fabs(task->scores[i]) - range, 0) / 2;
    if (!task->factored) {
        for (size_t i = 0; i < task->count; i++)
            if (scores[i] > 0)
                task->integrals[i] += vfl_to_fixed(scores[i], VFL_SHARE_BITS);
        return VFL_OK;
    }
    if (!task->clipped && hosts <= guests) /* so none of the host's was cut */
        return VFL_OK;
    vfl_sharing excess = {VFL_SHAPE_LINE,
                          .factor_bits = task->factor_bits,
                          .factored = true,
                          .count = task->count,
                          .scores = scores,
                          .factors = task->factors,
                          .values = VFL_NEW(arena, vfl_i128, task->count)};
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(expand_power(party, &excess, err));
    for (size_t i = 0; i < task->count; i++)
        task->integrals[i] += excess.values[i];
    return VFL_OK;
}

vfl_status vfl_pair_share(vfl_party *party, vfl_sharing *task, vfl_error *err)
{
    vfl_arena arena = {0};

    if (task->count == 0 || vfl_share_alone(party, task))
        return VFL_OK;
    if (task->shape != VFL_SHAPE_SIGMOID && task->shape != VFL_SHAPE_SLOPE) {
        memset(task->values, 0, task->count * sizeof *task->values);
        return task->shape == VFL_SHAPE_EXP ? exponentiate(party, task, err)
                                            : expand_power(party, task, err);
    }
    const vfl_status status = halve(party, &arena, task, err);
    vfl_arena_free(&arena);
    return status;
}
