#include "fl/mpc/ranks.h"

vfl_status vfl_ask_ranks(vfl_metrics *out, vfl_arena *arena, vfl_session *session,
                         const vfl_ranking *task, vfl_error *err)
{
    vfl_arena scratch = {0};

    for (size_t view = 0; view < task->views.count; view++)
        out[view] = vfl_metrics_unknown(&(vfl_target){0});
    const vfl_status status =
        session->party->job->two_party
            ? vfl_two_party_ask_ranks(out, arena, &scratch, session, task, err)
            : vfl_arbiter_ask_ranks(out, arena, &scratch, session, task, err);
    vfl_arena_free(&scratch);
    return status;
}

vfl_status vfl_answer_ranks(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    vfl_arena scratch = {0};
    const vfl_status status = session->party->job->two_party
                                  ? vfl_two_party_answer_ranks(&scratch, session, request, err)
                                  : vfl_arbiter_answer_ranks(&scratch, session, request, err);
    vfl_arena_free(&scratch);
    return status;
}
