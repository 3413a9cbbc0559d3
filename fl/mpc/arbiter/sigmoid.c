/* Shares of a shape, with the arbiter's help: the sigmoid by its Fourier series (core/link/link.h),
 * and everything else, factors too, as products. */
#include "fl/mpc/arbiter/arbiter.h"

#include "core/paillier/lanes.h"

#include <stdlib.h>

#define PIECE_BYTES ((size_t)16 << 20) /* the most remainders in one message */
#define ANGLE_ROWS 4096                /* that one thread masks */
#define PRODUCT_ROWS ((size_t)1 << 17)
#define VALUE_BITS (VFL_SHARE_BITS + 30)
#define FACTOR_BITS 40      /* fractional */
#define GROWTH_BITS 128     /* fractional bits of an exponential, which its partners may cancel */
#define LARGEST_EXPONENT 66 /* under 2^96 */

struct vfl_dealer {
    vfl_link *link;
    uint8_t *remainders;
    vfl_series series, heard;
};

void vfl_dealer_free(vfl_party *party)
{
    if (party->dealer == NULL)
        return;
    vfl_link_close(party->dealer->link);
    vfl_device_buffer_free(&party->device, party->dealer->remainders);
    free(party->dealer);
}

static vfl_status open_link(vfl_party *party, vfl_error *err)
{
    if ((party->dealer = calloc(1, sizeof *party->dealer)) == NULL ||
        (party->self < VFL_FIRST_HOST &&
         (party->dealer->remainders = vfl_device_buffer_new(&party->device, PIECE_BYTES)) == NULL))
        return vfl_no_memory(err);
    return vfl_link_open(&party->dealer->link, &party->device, vfl_party_hosts(party), err);
}

static vfl_status agree_on_series(vfl_party *party, const vfl_sharing *task, uint32_t range,
                                  vfl_error *err)
{
    const vfl_series_kind kind =
        task->shape == VFL_SHAPE_SLOPE ? VFL_SERIES_VARIANCE : VFL_SERIES_MEAN;
    vfl_series *series = &party->dealer->series;

    if (series->terms > 0 && series->kind == kind && series->precision == task->precision &&
        series->range == range)
        return VFL_OK;
    vfl_series_compute(series, kind, task->precision, range);
    const size_t bytes = vfl_series_bytes(series);
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "series",
                          party->self == VFL_GUEST ? series : &party->dealer->heard, bytes, 1,
                          err));
    return party->self < VFL_FIRST_HOST ? VFL_OK
                                        : vfl_series_parse(series, &party->dealer->heard, bytes,
                                                           kind, task->precision, range, err);
}

/* The arbiter ends with the angles' sums. */
static vfl_status trade_angles(vfl_party *party, uint32_t *angles, const vfl_sharing *task,
                               double limit, vfl_error *err)
{
    const size_t count = task->count;

#pragma omp parallel for if (count > ANGLE_ROWS)
    for (size_t first = 0; first < (vfl_has_data(party) ? count : 0); first += ANGLE_ROWS) {
        const vfl_link_rows rows = {party->uses, 0, first, vfl_min(ANGLE_ROWS, count - first)};
        double clipped[ANGLE_ROWS];
        for (size_t i = 0; i < rows.count; i++)
            clipped[i] = fabs(task->scores[first + i]) <= limit
                             ? task->scores[first + i]
                             : copysign(limit, task->scores[first + i]);
        vfl_link_mask(angles + first, &party->dealer->series, &party->mask_seed,
                      party->self - VFL_GUEST, &rows, clipped);
    }
    VFL_TRY(vfl_hand_over(party, VFL_GUEST, VFL_ARBITER, "masked-angles", angles, count,
                          sizeof *angles, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        VFL_TRY(vfl_hand_over(party, host, VFL_ARBITER, "masked-angles",
                              vfl_has_data(party) ? angles : angles + count, count, sizeof *angles,
                              err));
        for (size_t i = 0; i < count && !vfl_has_data(party); i++)
            angles[i] += angles[count + i];
    }
    return VFL_OK;
}

static vfl_status trade_remainders(vfl_party *party, const uint32_t *angles, vfl_sharing *task,
                                   vfl_i128 *integrals, vfl_error *err)
{
    const struct vfl_dealer *dealer = party->dealer;
    const size_t size = vfl_series_remainder_bytes(&dealer->series);
    const size_t step = vfl_ceil_div(task->count, vfl_ceil_div(task->count, PIECE_BYTES / size));
    const vfl_seed *seed =
        party->self >= VFL_FIRST_HOST ? &party->host_seeds[party->self - VFL_FIRST_HOST] : NULL;

    for (size_t first = 0; first < task->count; first += step) {
        const vfl_link_rows rows = {party->uses, 0, first, vfl_min(step, task->count - first)};
        if (!vfl_has_data(party))
            VFL_TRY(vfl_link_split(dealer->link, dealer->remainders, &dealer->series,
                                   party->host_seeds, &rows, angles + first, err));
        VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "remainders", dealer->remainders,
                              rows.count, size, err));
        if (vfl_has_data(party))
            VFL_TRY(vfl_link_combine(dealer->link, task->values + first,
                                     integrals != NULL ? integrals + first : NULL, &dealer->series,
                                     &party->mask_seed, seed, dealer->remainders, &rows, err));
    }
    return VFL_OK;
}

static vfl_status share_by_series(vfl_party *party, vfl_arena *arena, vfl_sharing *task,
                                  vfl_error *err)
{
    const bool slope = task->shape == VFL_SHAPE_SLOPE, data = vfl_has_data(party);
    uint32_t *angles = VFL_NEW(arena, uint32_t, (data ? 1 : 2) * task->count);
    vfl_i128 *integrals = slope || !data         ? NULL
                          : task->with_integrals ? task->integrals
                                                 : VFL_NEW(arena, vfl_i128, task->count);
    vfl_reach reach;

    VFL_TRY(vfl_arena_check(arena, err));
    party->uses++;
    if (party->dealer == NULL)
        VFL_TRY(open_link(party, err));
    VFL_TRY(vfl_agree_on_reach(&reach, party, task, err));
    task->clipped = reach.clipped;
    VFL_TRY(agree_on_series(party, task, reach.own + reach.others, err));
    VFL_TRY(trade_angles(party, angles, task, reach.own, err));
    VFL_TRY(trade_remainders(party, angles, task, integrals, err));
#pragma omp parallel for if (task->count > 100000)
    for (size_t i = 0; i < (data ? task->count : 0); i++) {
        const double excess = fabs(task->scores[i]) - reach.own;
        if (slope)
            task->values[i] =
                ((task->values[i] >> (VFL_VARIANCE_BITS - VFL_SHARE_BITS - 1)) + 1) >> 1;
        else if (excess > 0) /* the integral goes on growing; the line search fails without that */
            integrals[i] += vfl_to_fixed(excess / 2, VFL_SHARE_BITS);
    }
    return VFL_OK;
}

/* Some rows of a task, on their way through products. */
typedef struct {
    vfl_party *party;
    vfl_sharing *task;
    size_t first, count;
    vfl_wide *shares, *more;
    double *numbers;
} piece;

static size_t own_count(const piece *p)
{
    return vfl_has_data(p->party) ? p->count : 0;
}

static vfl_status apply_factors(const piece *p, size_t result_bits, vfl_error *err)
{
    const vfl_scaling by = {
        VFL_GUEST,   p->party->self == VFL_GUEST ? p->task->factors + p->first : NULL,
        FACTOR_BITS, 3,
        FACTOR_BITS, result_bits};

    return vfl_dealer_scale(p->party, p->shares, p->count, &by, err);
}

static vfl_status weigh(const piece *p, vfl_i128 *values, size_t result_bits, vfl_error *err)
{
    for (size_t i = 0; i < own_count(p); i++)
        p->shares[i] = vfl_wide_of(values[p->first + i], 0);
    VFL_TRY(apply_factors(p, result_bits, err));
    for (size_t i = 0; i < own_count(p); i++)
        values[p->first + i] = vfl_wide_low(&p->shares[i]);
    return VFL_OK;
}

/* The first host's exponential, times each other host's, times the guest's. */
static vfl_status exponentiate(const piece *p, vfl_error *err)
{
    const size_t self = p->party->self, parties = p->party->job->party_count;

    for (size_t i = 0; i < own_count(p); i++) {
        const double score = p->task->scores[p->first + i];
        p->task->clipped |= fabs(score) > LARGEST_EXPONENT;
        p->numbers[i] = exp(fmin(score, LARGEST_EXPONENT)) *
                        (self == VFL_GUEST ? p->task->factors[p->first + i] : 1);
        p->shares[i] = vfl_wide_of_double(self == VFL_FIRST_HOST ? p->numbers[i] : 0, GROWTH_BITS);
    }
    for (size_t host = VFL_FIRST_HOST + 1; host < parties; host++)
        VFL_TRY(vfl_dealer_scale(
            p->party, p->shares, p->count,
            &(vfl_scaling){host, p->numbers, GROWTH_BITS, 7, GROWTH_BITS, GROWTH_BITS + 128}, err));
    return vfl_dealer_scale(p->party, p->shares, p->count,
                            &(vfl_scaling){VFL_GUEST, p->numbers, GROWTH_BITS, 6,
                                           2 * GROWTH_BITS - VFL_SHARE_BITS, VALUE_BITS},
                            err);
}

/* The sum over the parties of z times their own part of it. */
static vfl_status square(const piece *p, vfl_error *err)
{
    const double *scores = vfl_has_data(p->party) ? p->task->scores + p->first : NULL;

    memset(p->shares, 0, own_count(p) * sizeof *p->shares);
    for (size_t owner = VFL_GUEST; owner < p->party->job->party_count; owner++) {
        for (size_t i = 0; scores != NULL && i < own_count(p); i++)
            p->more[i] = vfl_wide_of_double(scores[i], VFL_SHARE_BITS);
        VFL_TRY(vfl_dealer_scale(
            p->party, p->more, p->count,
            &(vfl_scaling){owner, scores, VFL_SHARE_BITS, 3, VFL_SHARE_BITS, VFL_SHARE_BITS + 80},
            err));
        for (size_t i = 0; i < own_count(p); i++)
            mpn_add_n(p->shares[i].word, p->shares[i].word, p->more[i].word, VFL_WIDE_WORDS);
    }
    return p->task->factored ? apply_factors(p, VALUE_BITS + 10, err) : VFL_OK;
}

static vfl_status finish_piece(const piece *p, vfl_error *err)
{
    const vfl_sharing *task = p->task;

    if (task->shape == VFL_SHAPE_SIGMOID || task->shape == VFL_SHAPE_SLOPE) {
        VFL_TRY(weigh(p, task->values, VFL_SHARE_BITS + task->factor_bits, err));
        return task->with_integrals ? weigh(p, task->integrals, VALUE_BITS, err) : VFL_OK;
    }
    for (size_t i = 0; i < own_count(p) && task->shape == VFL_SHAPE_LINE; i++)
        p->shares[i] = vfl_wide_of_double(task->scores[p->first + i], VFL_SHARE_BITS);
    VFL_TRY(task->shape == VFL_SHAPE_LINE  ? apply_factors(p, VALUE_BITS, err)
            : task->shape == VFL_SHAPE_EXP ? exponentiate(p, err)
                                           : square(p, err));
    for (size_t i = 0; i < own_count(p); i++)
        task->values[p->first + i] = vfl_wide_low(&p->shares[i]);
    return VFL_OK;
}

static vfl_status share(vfl_party *party, vfl_arena *arena, vfl_sharing *task, vfl_error *err)
{
    const size_t room = vfl_min(PRODUCT_ROWS, task->count);

    if (task->shape == VFL_SHAPE_SIGMOID || task->shape == VFL_SHAPE_SLOPE) {
        VFL_TRY(share_by_series(party, arena, task, err));
        if (!task->factored)
            return VFL_OK;
    }
    piece p = {party,
               task,
               0,
               0,
               VFL_NEW(arena, vfl_wide, room),
               VFL_NEW(arena, vfl_wide, (task->shape == VFL_SHAPE_SQUARE ? room : 0)),
               VFL_NEW(arena, double, room)};
    VFL_TRY(vfl_arena_check(arena, err));
    for (; p.first < task->count; p.first += room) {
        p.count = vfl_min(room, task->count - p.first);
        VFL_TRY(finish_piece(&p, err));
    }
    return VFL_OK;
}

vfl_status vfl_dealer_share(vfl_party *party, vfl_sharing *task, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status =
        task->count == 0 || vfl_share_alone(party, task) ? VFL_OK : share(party, &arena, task, err);

    vfl_arena_free(&arena);
    return status;
}
