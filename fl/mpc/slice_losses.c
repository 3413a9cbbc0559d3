#include "fl/mpc/slice_losses.h"

#include "fl/mpc/sum.h"
#include "fl/mpc/transfers.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

#define ROW_CHUNKS 1024 /* at most; the padding is an eighth as long again */
#define NO_PLACE UINT32_MAX

/* The first list has the rows and then zeros. The second has the running total at the end of each
 * chunk of the first, and then a zero for each slice, which is opened if the slice has no rows. */
typedef struct {
    size_t rows, chunk, chunks;
    vfl_u128 *lists[2];
    uint32_t *places[2]; /* the guest's: where each item of each list goes */
} sorting;

/* Give the items that have no place yet those that are left. */
static vfl_status place_the_rest(uint32_t *places, size_t count, vfl_arena *arena, vfl_error *err)
{
    bool *taken = VFL_NEW(arena, bool, count);
    uint32_t next = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < count; i++)
        if (places[i] != NO_PLACE)
            taken[places[i]] = true;
    for (size_t i = 0; i < count; i++) {
        if (places[i] != NO_PLACE)
            continue;
        while (taken[next])
            next++;
        places[i] = next++;
    }
    return VFL_OK;
}

static vfl_status choose_places(sorting *s, const size_t sizes[VFL_MAX_SLICES],
                                const uint8_t *slices, vfl_arena *arena, vfl_error *err)
{
    const size_t counts[2] = {s->chunks * s->chunk, s->chunks + VFL_MAX_SLICES};
    size_t next[VFL_MAX_SLICES], chunks = 0;

    for (size_t k = 0; k < 2; k++) {
        s->places[k] = VFL_NEW(arena, uint32_t, counts[k]);
        VFL_TRY(vfl_arena_check(arena, err));
        memset(s->places[k], 0xff, counts[k] * sizeof(uint32_t));
    }
    for (uint32_t slice = 0; slice < VFL_MAX_SLICES; slice++) {
        next[slice] = chunks * s->chunk;
        chunks += vfl_ceil_div(sizes[slice], s->chunk);
        s->places[1][sizes[slice] > 0 ? chunks - 1 : s->chunks + slice] = slice;
    }
    for (size_t i = 0; i < s->rows; i++)
        s->places[0][i] = (uint32_t)next[slices[i]]++;
    VFL_TRY(place_the_rest(s->places[0], counts[0], arena, err));
    return place_the_rest(s->places[1], counts[1], arena, err);
}

/* The first list gets the guest's and its partner's shares. An arbiter's is the sum of the hosts'
 * and of a mask, which the guest takes from its own. */
static vfl_status take_shares(const sorting *s, vfl_session *session, vfl_error *err)
{
    vfl_party *party = session->party;
    vfl_u128 *list = s->lists[0], *mask = (vfl_u128 *)session->scratch[0];

    memcpy(list, session->losses, s->rows * sizeof *list);
    if (party->job->two_party)
        return VFL_OK;
    if (party->self != VFL_GUEST)
        return vfl_sum_integers(party, VFL_ARBITER, "row-losses", list, s->rows, err);
    randombytes_buf(mask, s->rows * sizeof *mask);
    for (size_t i = 0; i < s->rows; i++)
        list[i] -= mask[i];
    return vfl_sum_integers(party, VFL_ARBITER, "row-losses", mask, s->rows, err);
}

static vfl_status start(sorting *out, vfl_session *session, vfl_arena *arena, vfl_error *err)
{
    const size_t rows = session->rows.span.count, chunk = vfl_ceil_div(rows, ROW_CHUNKS);
    const size_t chunks = vfl_ceil_div(rows, chunk) + VFL_MAX_SLICES;

    *out = (sorting){.rows = rows,
                     .chunk = chunk,
                     .chunks = chunks,
                     .lists = {VFL_NEW(arena, vfl_u128, (chunks * chunk)),
                               VFL_NEW(arena, vfl_u128, chunks + VFL_MAX_SLICES)}};
    VFL_TRY(vfl_arena_check(arena, err));
    return take_shares(out, session, err);
}

/* Leave shares of the slices' running totals at the front of the second list. */
static vfl_status sort(const sorting *s, vfl_party *party, vfl_error *err)
{
    const size_t count = s->chunks * s->chunk;
    vfl_u128 total = 0;

    VFL_TRY(vfl_transfers_shuffle(party, s->lists[0], count, sizeof total, s->places[0], err));
    for (size_t i = 0; i < count; i++) {
        total += s->lists[0][i];
        s->lists[1][i / s->chunk] = total;
    }
    return vfl_transfers_shuffle(party, s->lists[1], s->chunks + VFL_MAX_SLICES, sizeof total,
                                 s->places[1], err);
}

static vfl_status ask(double *out, vfl_session *session, const uint8_t *slices, vfl_arena *arena,
                      vfl_error *err)
{
    vfl_party *party = session->party;
    size_t sizes[VFL_MAX_SLICES] = {0};
    vfl_u128 theirs[VFL_MAX_SLICES], before = 0;
    sorting s;

    VFL_TRY(vfl_request_send(party, &(vfl_request){.kind = VFL_ASK_SLICE_LOSSES}, err));
    VFL_TRY(start(&s, session, arena, err));
    for (size_t i = 0; i < s.rows; i++)
        sizes[slices[i]]++;
    VFL_TRY(choose_places(&s, sizes, slices, arena, err));
    VFL_TRY(sort(&s, party, err));
    VFL_TRY(vfl_net_receive(party->net, party->partner, "loss-shares", theirs, VFL_MAX_SLICES,
                            sizeof *theirs, err));
    for (size_t slice = 0; slice < VFL_MAX_SLICES; slice++) {
        const vfl_u128 total = sizes[slice] > 0 ? s.lists[1][slice] + theirs[slice] : before;
        out[slice] = ldexp((double)(vfl_i128)(total - before), -VFL_SHARE_BITS);
        before = total;
    }
    return VFL_OK;
}

static vfl_status answer(vfl_session *session, vfl_arena *arena, vfl_error *err)
{
    vfl_party *party = session->party;
    sorting s;

    VFL_TRY(start(&s, session, arena, err));
    if (party->self != party->partner)
        return VFL_OK;
    VFL_TRY(sort(&s, party, err));
    return vfl_net_send(party->net, VFL_GUEST, "loss-shares", s.lists[1], VFL_MAX_SLICES,
                        sizeof(vfl_u128), err);
}

vfl_status vfl_ask_slice_losses(double out[VFL_MAX_SLICES], vfl_session *session,
                                const uint8_t *slices, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = ask(out, session, slices, &arena, err);

    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_answer_slice_losses(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    vfl_arena arena = {0};

    (void)request;
    if (!session->linked)
        return vfl_bad_request(session->party, err);
    const vfl_status status = answer(session, &arena, err);
    vfl_arena_free(&arena);
    return status;
}
