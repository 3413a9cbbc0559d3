#include "fl/protocol/shares.h"

#include "core/solver/vector.h"
#include "fl/protocol/sweep.h"

#define PIECE_BYTES ((size_t)32 << 20) /* the most remainders in one message */

double vfl_score_limit(const vfl_job *job)
{
    return fmax(1, floor(job->train.max_score / (double)(job->party_count - 1)));
}

/* The arbiter sees each bound, so it is rounded up: to a multiple of 4, with three leading bits. */
static uint32_t coarse_bound(double largest, double limit)
{
    double grain = 4;

    while (largest > 8 * grain && grain < limit)
        grain *= 2;
    return (uint32_t)fmin(limit, grain * fmax(1, ceil(largest / grain)));
}

static vfl_status open_link(vfl_party *party, vfl_error *err)
{
    party->link_uses++;
    if (party->link != NULL)
        return VFL_OK;
    party->series = VFL_NEW(&party->arena, vfl_series, 2); /* the second takes the guest's bytes */
    VFL_TRY(vfl_arena_check(&party->arena, err));
    if (party->self < VFL_FIRST_HOST) {
        party->remainders = vfl_device_buffer_new(&party->device, PIECE_BYTES);
        if (party->remainders == NULL)
            return vfl_no_memory(err);
    }
    return vfl_link_open(&party->link, &party->device, vfl_party_hosts(party), err);
}

static vfl_status agree_on_series(vfl_party *party, vfl_series_kind kind, uint32_t range,
                                  vfl_error *err)
{
    vfl_series *series = party->series;
    size_t bytes = 0;

    if (series->terms > 0 && series->kind == kind && series->range == range)
        return VFL_OK;
    if (party->self == VFL_GUEST) {
        vfl_series_compute(series, kind, range);
        return vfl_announce(party, VFL_ARBITER, "series", series, vfl_series_bytes(series), 1, err);
    }
    VFL_TRY(vfl_net_peek(party->net, VFL_GUEST, "series", &bytes, sizeof *series, 1, err));
    VFL_TRY(vfl_announce(party, VFL_ARBITER, "series", series + 1, bytes, 1, err));
    return vfl_series_parse(series, series + 1, bytes, kind, range, err);
}

/* The rows of a chunk, from `done` on, whose remainders fit one message. */
static vfl_link_rows piece_of(const vfl_party *party, size_t lane, vfl_span chunk, size_t done)
{
    const size_t most = PIECE_BYTES / vfl_series_remainder_bytes(party->series);
    const size_t even = vfl_ceil_div(chunk.count, vfl_ceil_div(chunk.count, most));

    return (vfl_link_rows){party->link_uses, (uint32_t)lane, chunk.first + done,
                           vfl_min(even, chunk.count - done)};
}

static vfl_status send_angles(vfl_party *party, vfl_arena *arena, vfl_span rows, size_t lanes,
                              const double *scores, vfl_error *err)
{
    const double limit = vfl_score_limit(party->job);
    uint32_t *angles = VFL_NEW(arena, uint32_t, (lanes * rows.count));
    double *clipped = VFL_NEW(arena, double, vfl_chunk(rows, 0).count);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t lane = 0; lane < lanes; lane++) {
        for (size_t index = 0; vfl_chunk(rows, index).count > 0; index++) {
            const vfl_span chunk = vfl_chunk(rows, index);
            const vfl_link_rows place = {party->link_uses, (uint32_t)lane, chunk.first,
                                         chunk.count};
            const size_t at = lane * rows.count + (chunk.first - rows.first);

            for (size_t i = 0; i < chunk.count; i++)
                clipped[i] =
                    fabs(scores[at + i]) > limit ? copysign(limit, scores[at + i]) : scores[at + i];
            vfl_link_mask(angles + at, party->series, &party->mask_seed, party->self - VFL_GUEST,
                          &place, clipped);
        }
    }
    return vfl_net_send(party->net, VFL_ARBITER, "masked-angles", angles, lanes * rows.count,
                        sizeof *angles, err);
}

vfl_status vfl_shares_begin(vfl_party *party, vfl_series_kind kind, vfl_span rows, size_t lanes,
                            const double *scores, vfl_error *err)
{
    const uint32_t bound =
        coarse_bound(vfl_norm_max(scores, lanes * rows.count), vfl_score_limit(party->job));
    uint32_t range = 0;
    vfl_arena arena = {0};

    VFL_TRY(open_link(party, err));
    VFL_TRY(vfl_net_send(party->net, VFL_ARBITER, "score-bound", &bound, 1, sizeof bound, err));
    VFL_TRY(vfl_net_receive(party->net, VFL_ARBITER, "range", &range, 1, sizeof range, err));
    if (range < bound || range > VFL_MAX_RANGE)
        return vfl_out_of_range(party, VFL_ARBITER, "range", err);
    VFL_TRY(agree_on_series(party, kind, range, err));

    const vfl_status status = send_angles(party, &arena, rows, lanes, scores, err);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_shares_take(vfl_party *party, vfl_i128 *values, vfl_i128 *losses, size_t lane,
                           vfl_span chunk, vfl_error *err)
{
    const bool guest = party->self == VFL_GUEST;
    const vfl_seed *seed = guest ? NULL : &party->host_seeds[party->self - VFL_FIRST_HOST];

    for (size_t done = 0; done < chunk.count;) {
        const vfl_link_rows piece = piece_of(party, lane, chunk, done);

        if (guest)
            VFL_TRY(vfl_net_receive(party->net, VFL_ARBITER, "remainders", party->remainders,
                                    piece.count, vfl_series_remainder_bytes(party->series), err));
        VFL_TRY(vfl_link_combine(party->link, values + done, losses != NULL ? losses + done : NULL,
                                 party->series, &party->mask_seed, seed, party->remainders, &piece,
                                 err));
        done += piece.count;
    }
    return VFL_OK;
}

static vfl_status agree_on_range(vfl_party *party, uint32_t *range, vfl_error *err)
{
    for (size_t peer = VFL_GUEST; peer < party->job->party_count; peer++) {
        uint32_t bound = 0;
        VFL_TRY(vfl_net_receive(party->net, peer, "score-bound", &bound, 1, sizeof bound, err));
        if (bound == 0 || bound > vfl_score_limit(party->job))
            return vfl_out_of_range(party, peer, "score-bound", err);
        *range += bound;
    }
    for (size_t peer = VFL_GUEST; peer < party->job->party_count; peer++)
        VFL_TRY(vfl_net_send(party->net, peer, "range", range, 1, sizeof *range, err));
    return VFL_OK;
}

static vfl_status deal_chunk(vfl_party *party, size_t lane, vfl_span chunk, const uint32_t *angles,
                             vfl_error *err)
{
    for (size_t done = 0; done < chunk.count;) {
        const vfl_link_rows piece = piece_of(party, lane, chunk, done);

        VFL_TRY(vfl_link_split(party->link, party->remainders, party->series, party->host_seeds,
                               &piece, angles + done, err));
        VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "remainders", party->remainders, piece.count,
                             vfl_series_remainder_bytes(party->series), err));
        done += piece.count;
    }
    return VFL_OK;
}

static vfl_status deal(vfl_party *party, vfl_arena *arena, vfl_span rows, size_t lanes,
                       vfl_error *err)
{
    const size_t count = lanes * rows.count;
    uint32_t *total = VFL_NEW(arena, uint32_t, count);
    uint32_t *part = VFL_NEW(arena, uint32_t, count);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t peer = VFL_GUEST; peer < party->job->party_count; peer++) {
        VFL_TRY(vfl_net_receive(party->net, peer, "masked-angles", part, count, sizeof *part, err));
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            total[i] += part[i];
    }
    for (size_t index = 0; vfl_chunk(rows, index).count > 0; index++) {
        const vfl_span chunk = vfl_chunk(rows, index);
        for (size_t lane = 0; lane < lanes; lane++)
            VFL_TRY(deal_chunk(party, lane, chunk,
                               total + lane * rows.count + (chunk.first - rows.first), err));
    }
    return VFL_OK;
}

vfl_status vfl_shares_deal(vfl_party *party, vfl_series_kind kind, vfl_span rows, size_t lanes,
                           vfl_error *err)
{
    uint32_t range = 0;
    vfl_arena arena = {0};

    VFL_TRY(open_link(party, err));
    VFL_TRY(agree_on_range(party, &range, err));
    VFL_TRY(agree_on_series(party, kind, range, err));

    const vfl_status status = deal(party, &arena, rows, lanes, err);
    vfl_arena_free(&arena);
    return status;
}
