#include "fl/mpc/request.h"

#include <math.h>

#define MOST_RATE 64

static bool is_for(const vfl_party *party, size_t number, uint32_t kind)
{
    if (kind == VFL_ASK_RANGE || kind == VFL_ASK_NEWTON_STEP)
        return number == party->partner;
    if (kind >= VFL_ASK_ROWS)
        return number >= VFL_FIRST_HOST;
    return number != VFL_GUEST;
}

vfl_status vfl_request_send(vfl_party *guest, const vfl_request *request, vfl_error *err)
{
    for (size_t to = vfl_first_party(guest); to < guest->job->party_count; to++)
        if (is_for(guest, to, request->kind))
            VFL_TRY(vfl_net_send(guest->net, to, "request", request, 1, sizeof *request, err));
    return VFL_OK;
}

static bool in_range(const vfl_request *request)
{
    return request->kind < VFL_REQUEST_KINDS && request->options < 2 * VFL_LAST_OPTION &&
           request->design < VFL_DESIGNS && request->shape <= VFL_SHAPE_SLOPE &&
           (request->precision <= VFL_FINEST || vfl_is_noisy((vfl_precision)request->precision)) &&
           request->range <= VFL_MAX_SCORE_RANGE && request->own_range <= VFL_MAX_SCORE_RANGE &&
           request->factor_bits <= VFL_MAX_FACTOR_BITS && request->count <= UINT32_MAX &&
           fabs(request->rate) <= MOST_RATE;
}

vfl_status vfl_request_receive(vfl_request *out, vfl_party *party, vfl_error *err)
{
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "request", out, 1, sizeof *out, err));
    if (!in_range(out) || !is_for(party, party->self, out->kind))
        return vfl_bad_request(party, err);
    return VFL_OK;
}
