/* Requests show a host how many passes a fit needs, over what range and at what precision. With the
 * last two fixed here, and the first by train.max_passes, any two fits make the same requests. */
#include "tests/transcript/spy.h"

#include "fl/mpc/link.h"
#include "fl/mpc/range.h"

#include <stdlib.h>

#define RANGE 16

WRAP(vfl_find_range);
WRAP(vfl_coarse_range);
WRAP(vfl_ask_link);

static bool is_fixed(void)
{
    return getenv("VFL_SPY_SCHEDULE") != NULL;
}

vfl_status spy_vfl_find_range(uint32_t *out, vfl_session *session, const double *v, vfl_error *err)
{
    bool holds = false;

    if (!is_fixed())
        return real_vfl_find_range(out, session, v, err);
    *out = RANGE;
    VFL_TRY(vfl_ask_range(&holds, session, RANGE, 0, err));
    return holds ? VFL_OK : vfl_fail(err, VFL_EINPUT, "a score is beyond the schedule's range");
}

uint32_t spy_vfl_coarse_range(double bound)
{
    return is_fixed() ? RANGE : real_vfl_coarse_range(bound);
}

vfl_status spy_vfl_ask_link(vfl_session *session, const vfl_link_task *task, vfl_error *err)
{
    vfl_link_task asked = *task;

    if (task->own != NULL)
        spy_keep("scores", task->own, session->rows.span.count, sizeof *task->own);
    if (is_fixed())
        asked.precision = VFL_FINE;
    return real_vfl_ask_link(session, &asked, err);
}
