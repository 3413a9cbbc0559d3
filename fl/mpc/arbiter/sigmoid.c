/* The sigmoid and its slope by their Fourier series (core/link/link.h). */
#include "fl/mpc/arbiter/arbiter.h"

#include "core/paillier/fixed_point.h"

#include <math.h>
#include <stdlib.h>

#define PIECE_BYTES ((size_t)16 << 20) /* the most remainders in one message */
#define ANGLE_ROWS 4096                /* that one thread works on */
#define FACTOR_BITS 32                 /* fractional */
#define INTEGRAL_BITS (VFL_SHARE_BITS + 9)
#define PARALLEL 100000

struct vfl_fourier {
    vfl_link *link;
    uint8_t *remainders;
    vfl_series series, heard;
};

void vfl_fourier_free(vfl_party *party)
{
    if (party->fourier == NULL)
        return;
    vfl_link_close(party->fourier->link);
    vfl_device_buffer_free(&party->device, party->fourier->remainders);
    free(party->fourier);
}

static vfl_status open_link(vfl_party *party, vfl_error *err)
{
    party->fourier = calloc(1, sizeof *party->fourier);
    if (party->fourier == NULL)
        return vfl_no_memory(err);
    if (vfl_holds_scores(party)) {
        party->fourier->remainders = vfl_device_buffer_new(&party->device, PIECE_BYTES);
        if (party->fourier->remainders == NULL)
            return vfl_no_memory(err);
    }
    return vfl_link_open(&party->fourier->link, &party->device, vfl_party_hosts(party), err);
}

static vfl_status agree_on_series(vfl_party *party, const vfl_sigmoid_task *task, vfl_error *err)
{
    const vfl_series_kind kind =
        task->shape == VFL_SHAPE_SLOPE ? VFL_SERIES_VARIANCE : VFL_SERIES_MEAN;
    const uint32_t range = task->range + task->own_range;
    vfl_series *series = &party->fourier->series, *heard = &party->fourier->heard;

    if (series->terms > 0 && series->kind == kind && series->precision == task->precision &&
        series->range == range)
        return VFL_OK;
    vfl_series_compute(series, kind, task->precision, range);
    const size_t bytes = vfl_series_bytes(series);
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "series",
                          party->self == VFL_GUEST ? series : heard, bytes, 1, err));
    if (party->self < VFL_FIRST_HOST)
        return VFL_OK;
    return vfl_series_parse(series, heard, bytes, kind, task->precision, range, err);
}

/* An own score that no host's can bring back from the sigmoid's flat ends may as well be smaller.
 */
static double clipped_own(const vfl_sigmoid_task *task, size_t row)
{
    const double own = task->own != NULL ? task->own[row] : 0;

    return fabs(own) <= task->own_range ? own : copysign(task->own_range, own);
}

static vfl_status send_angles(vfl_party *party, uint32_t *angles, const vfl_sigmoid_task *task,
                              vfl_error *err)
{
    const vfl_series *series = &party->fourier->series;

#pragma omp parallel for if (task->count > ANGLE_ROWS)
    for (size_t first = 0; first < task->count; first += ANGLE_ROWS) {
        const vfl_link_rows rows = {party->uses, 0, first,
                                    vfl_min(ANGLE_ROWS, task->count - first)};
        double own[ANGLE_ROWS];
        for (size_t i = 0; i < rows.count; i++)
            own[i] = clipped_own(task, first + i);
        vfl_link_angles(angles + first, series, task->scores + first, own, rows.count);
        vfl_link_mask(angles + first, series, &party->mask_seed, &rows);
    }
    return vfl_net_send(party->net, VFL_ARBITER, "masked-angles", angles, task->count,
                        sizeof *angles, err);
}

static vfl_status add_angles(vfl_party *party, uint32_t *angles, const vfl_sigmoid_task *task,
                             vfl_error *err)
{
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "masked-angles", angles, task->count,
                            sizeof *angles, err));
#pragma omp parallel for if (task->count > ANGLE_ROWS)
    for (size_t first = 0; first < task->count; first += ANGLE_ROWS) {
        const size_t count = vfl_min(ANGLE_ROWS, task->count - first);
        uint32_t ours[ANGLE_ROWS];
        vfl_link_angles(ours, &party->fourier->series, task->scores + first, NULL, count);
        for (size_t i = 0; i < count; i++)
            angles[first + i] += ours[i];
    }
    return VFL_OK;
}

static vfl_status trade_remainders(vfl_party *party, const uint32_t *angles,
                                   const vfl_sigmoid_task *task, vfl_i128 *integrals,
                                   vfl_error *err)
{
    const struct vfl_fourier *fourier = party->fourier;
    const size_t size = vfl_series_remainder_bytes(&fourier->series);
    const size_t step = vfl_ceil_div(task->count, vfl_ceil_div(task->count, PIECE_BYTES / size));
    const vfl_seed *seed =
        party->self >= VFL_FIRST_HOST ? &party->host_seeds[party->self - VFL_FIRST_HOST] : NULL;

    for (size_t first = 0; first < task->count; first += step) {
        const vfl_link_rows rows = {party->uses, 0, first, vfl_min(step, task->count - first)};
        if (!vfl_has_data(party))
            VFL_TRY(vfl_link_split(fourier->link, fourier->remainders, &fourier->series,
                                   party->host_seeds, &rows, angles + first, err));
        VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "remainders", fourier->remainders,
                              rows.count, size, err));
        if (vfl_has_data(party))
            VFL_TRY(vfl_link_combine(fourier->link, task->values + first,
                                     integrals != NULL ? integrals + first : NULL, &fourier->series,
                                     &party->mask_seed, seed, fourier->remainders, &rows, err));
    }
    return VFL_OK;
}

static vfl_status share_series(vfl_party *party, vfl_arena *arena, const vfl_sigmoid_task *task,
                               vfl_error *err)
{
    const bool slope = task->shape == VFL_SHAPE_SLOPE;
    uint32_t *angles = VFL_NEW(arena, uint32_t, (vfl_holds_scores(party) ? task->count : 0));
    vfl_i128 *integrals = task->integrals;

    if (integrals == NULL && !slope) /* the kernels always write them */
        integrals = VFL_NEW(arena, vfl_i128, (vfl_has_data(party) ? task->count : 0));
    VFL_TRY(vfl_arena_check(arena, err));
    party->uses++;
    if (party->fourier == NULL)
        VFL_TRY(open_link(party, err));
    VFL_TRY(agree_on_series(party, task, err));
    if (party->self == VFL_GUEST)
        VFL_TRY(send_angles(party, angles, task, err));
    if (party->self == VFL_ARBITER)
        VFL_TRY(add_angles(party, angles, task, err));
    VFL_TRY(trade_remainders(party, angles, task, integrals, err));
    for (size_t i = 0; i < task->count && slope && vfl_has_data(party); i++)
        task->values[i] = ((task->values[i] >> (VFL_VARIANCE_BITS - VFL_SHARE_BITS - 1)) + 1) >> 1;
    return VFL_OK;
}

/* The integral goes on growing beyond the clip, and the line search fails without that. */
static void add_excess(const vfl_sigmoid_task *task)
{
#pragma omp parallel for if (task->count > PARALLEL)
    for (size_t i = 0; i < task->count; i++) {
        const double excess = fabs(task->own[i]) - task->own_range;
        if (excess > 0)
            task->integrals[i] +=
                vfl_to_fixed(excess / 2 * (task->factored ? task->factors[i] : 1), VFL_SHARE_BITS);
    }
}

vfl_status vfl_arbiter_sigmoid(vfl_party *party, const vfl_sigmoid_task *task, vfl_error *err)
{
    vfl_weighing by = {.owner = VFL_GUEST,
                       .factors = task->factors,
                       .whole_bits = task->factor_bits,
                       .fraction_bits = FACTOR_BITS,
                       .result_bits = VFL_SHARE_BITS + task->factor_bits};
    vfl_arena arena = {0};
    const vfl_status status = share_series(party, &arena, task, err);

    vfl_arena_free(&arena);
    VFL_TRY(status);
    if (task->factored)
        VFL_TRY(vfl_weigh_shares(party, task->values, task->count, by, err));
    by.result_bits = INTEGRAL_BITS + task->factor_bits;
    if (task->factored && task->integrals != NULL)
        VFL_TRY(vfl_weigh_shares(party, task->integrals, task->count, by, err));
    if (task->own != NULL && task->integrals != NULL)
        add_excess(task);
    return VFL_OK;
}
