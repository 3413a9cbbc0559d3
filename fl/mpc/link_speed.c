#include "fl/mpc/link_speed.h"

#include <math.h>

#define MOST_BYTES ((size_t)4 << 20)

/* Both ends call it. The guest sends `bytes`, and the host answers with one. */
static vfl_status round_trip(double *seconds, vfl_party *party, size_t host, uint8_t *zeros,
                             size_t bytes, vfl_error *err)
{
    const double started = vfl_now();

    VFL_TRY(vfl_hand_over(party, VFL_GUEST, host, "link-probe", zeros, bytes, 1, err));
    VFL_TRY(vfl_hand_over(party, host, VFL_GUEST, "link-probe", zeros, 1, 1, err));
    *seconds = vfl_now() - started;
    return VFL_OK;
}

/* A first, short trip shows the delay, which is not the link's speed. */
static vfl_status time_link(double *speed, vfl_party *party, size_t host, size_t bytes,
                            vfl_error *err)
{
    vfl_arena arena = {0};
    uint8_t *zeros = VFL_NEW(&arena, uint8_t, bytes);
    double delay = 0, seconds = 0;
    vfl_status status = vfl_arena_check(&arena, err);

    if (status == VFL_OK)
        status = round_trip(&delay, party, host, zeros, 1, err);
    if (status == VFL_OK)
        status = round_trip(&seconds, party, host, zeros, bytes, err);
    *speed = (double)bytes / fmax(seconds - delay, 1e-6);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_measure_link(double *speed, vfl_party *guest, size_t bytes, vfl_error *err)
{
    uint64_t size = vfl_min(bytes, MOST_BYTES);

    VFL_TRY(vfl_broadcast(guest, VFL_GUEST, VFL_GUEST, "link-probe", &size, 1, sizeof size, err));
    for (size_t host = VFL_FIRST_HOST; host < guest->job->party_count && size > 0; host++) {
        double own = 0;
        VFL_TRY(time_link(&own, guest, host, size, err));
        *speed = host == VFL_FIRST_HOST ? own : fmin(*speed, own);
    }
    return VFL_OK;
}

vfl_status vfl_echo_link(vfl_party *host, vfl_error *err)
{
    uint64_t size = 0;
    double speed = 0;

    VFL_TRY(vfl_broadcast(host, VFL_GUEST, VFL_GUEST, "link-probe", &size, 1, sizeof size, err));
    if (size > MOST_BYTES)
        return vfl_out_of_range(host, VFL_GUEST, "link-probe", err);
    return size > 0 ? time_link(&speed, host, host->self, size, err) : VFL_OK;
}
