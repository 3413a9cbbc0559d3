#include "fl/mpc/sum.h"

#include <string.h>

#define MOST_VALUES ((size_t)1 << 16) /* in a message */

/* The values that one round of messages sums. */
typedef struct {
    vfl_party *party;
    size_t to;
    const char *kind;
    vfl_u128 *values, *scratch;
    size_t count;
} sum_round;

static bool is_masked(const sum_round *r)
{
    return r->to == VFL_ARBITER || vfl_party_hosts(r->party) > 1;
}

static void draw_mask(const sum_round *r, size_t host)
{
    vfl_party_stream(r->party, r->scratch, r->count * sizeof *r->scratch, &r->party->mask_seed,
                     host);
}

static vfl_status send_values(const sum_round *r, size_t to, vfl_error *err)
{
    return vfl_net_send(r->party->net, to, r->kind, r->values, r->count, sizeof *r->values, err);
}

static vfl_status add_values_of(const sum_round *r, size_t from, vfl_error *err)
{
    VFL_TRY(vfl_net_receive(r->party->net, from, r->kind, r->scratch, r->count, sizeof *r->scratch,
                            err));
    for (size_t i = 0; i < r->count; i++)
        r->values[i] += r->scratch[i];
    return VFL_OK;
}

static vfl_status sum_as_host(const sum_round *r, vfl_error *err)
{
    if (!is_masked(r))
        return send_values(r, VFL_GUEST, err);
    draw_mask(r, r->party->self);
    for (size_t i = 0; i < r->count; i++)
        r->values[i] += r->scratch[i];
    return send_values(r, VFL_ARBITER, err);
}

static vfl_status sum_as_guest(const sum_round *r, vfl_error *err)
{
    if (!is_masked(r))
        return add_values_of(r, VFL_FIRST_HOST, err);
    for (size_t host = VFL_FIRST_HOST; host < r->party->job->party_count; host++) {
        draw_mask(r, host);
        for (size_t i = 0; i < r->count; i++)
            r->values[i] -= r->scratch[i];
    }
    if (r->to == VFL_ARBITER)
        return send_values(r, VFL_ARBITER, err);
    return add_values_of(r, VFL_ARBITER, err);
}

static vfl_status sum_as_arbiter(const sum_round *r, vfl_error *err)
{
    if (!is_masked(r))
        return VFL_OK;
    memset(r->values, 0, r->count * sizeof *r->values);
    if (r->to == VFL_ARBITER)
        VFL_TRY(add_values_of(r, VFL_GUEST, err));
    for (size_t host = VFL_FIRST_HOST; host < r->party->job->party_count; host++)
        VFL_TRY(add_values_of(r, host, err));
    if (r->to == VFL_GUEST)
        return send_values(r, VFL_GUEST, err);
    return VFL_OK;
}

static vfl_status sum_once(const sum_round *r, vfl_error *err)
{
    r->party->uses++;
    if (r->party->self == VFL_GUEST)
        return sum_as_guest(r, err);
    if (r->party->self == VFL_ARBITER)
        return sum_as_arbiter(r, err);
    return sum_as_host(r, err);
}

vfl_status vfl_sum_integers(vfl_party *party, size_t to, const char *kind, vfl_u128 *values,
                            size_t count, vfl_error *err)
{
    vfl_arena arena = {0};
    sum_round r = {.party = party,
                   .to = to,
                   .kind = kind,
                   .scratch = VFL_NEW(&arena, vfl_u128, vfl_min(count, MOST_VALUES))};
    vfl_status status = vfl_arena_check(&arena, err);

    for (size_t at = 0; at < count && status == VFL_OK; at += MOST_VALUES) {
        r.values = values + at;
        r.count = vfl_min(MOST_VALUES, count - at);
        status = sum_once(&r, err);
    }
    vfl_arena_free(&arena);
    return status;
}
