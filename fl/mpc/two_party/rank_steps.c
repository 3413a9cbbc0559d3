#include "fl/mpc/two_party/rank_steps.h"

#include "fl/mpc/ranks.h"
#include "fl/mpc/scores.h"

#include <string.h>

/* More people than this are dealt to as many blocks, which moves the interval's width by 1%. */
#define MOST_BLOCKS 4096

size_t vfl_ranked_row(const vfl_session *session, const vfl_request *request, size_t i)
{
    return vfl_spaced_row(&session->designs[request->design], request->count, i);
}

uint32_t *vfl_number_ranked_people(vfl_arena *arena, const vfl_session *session,
                                   const vfl_request *request)
{
    const uint32_t *group = session->designs[request->design].own.group;
    uint32_t *people = VFL_NEW(arena, uint32_t, request->count);

    for (size_t i = 1; i < request->count && people != NULL; i++) {
        const bool same = group != NULL && group[vfl_ranked_row(session, request, i)] ==
                                               group[vfl_ranked_row(session, request, i - 1)];
        people[i] = people[i - 1] + !same;
    }
    return people;
}

vfl_leveling vfl_leveling_of(vfl_session *session, const vfl_request *request)
{
    return (vfl_leveling){
        .party = session->party,
        .scores = {.count = request->count, .shares = session->scratch[0], .range = request->range},
        .levels = session->losses};
}

vfl_status vfl_list_levels(uint32_t **list, vfl_leveling *rows, vfl_arena *arena,
                           vfl_session *session, const vfl_request *request, vfl_error *err)
{
    VFL_TRY(vfl_await_scores(session, err));
    memcpy(rows->scores.shares, session->scores, request->count * sizeof *session->scores);
    session->linked = false;
    VFL_TRY(vfl_share_levels(rows, err));
    return vfl_open_levels(list, rows, arena, err);
}

static vfl_status open_squares(vfl_gain_squares *gains, vfl_arena *arena, vfl_session *session,
                               const vfl_request *request, vfl_error *err)
{
    const uint32_t *people = vfl_number_ranked_people(arena, session, request);
    vfl_i128 *blocks = VFL_NEW(arena, vfl_i128, MOST_BLOCKS);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < request->count; i++)
        blocks[people[i] % MOST_BLOCKS] += (uint64_t)session->values[i];
    const size_t count = vfl_min(people[request->count - 1] + 1, MOST_BLOCKS);
    VFL_TRY(vfl_open_squares(&gains->baseline_squares, session->party, blocks, count, arena, err));
    for (size_t i = 0; i < request->count && gains->moves != NULL; i++)
        blocks[people[i] % MOST_BLOCKS] += (uint64_t)gains->moves[i];
    return vfl_open_squares(&gains->challenger_squares, session->party, blocks, count, arena, err);
}

vfl_status vfl_share_influences(vfl_gain_squares *gains, vfl_arena *arena, vfl_session *session,
                                const vfl_request *request, vfl_by_level fill, const void *context,
                                vfl_error *err)
{
    const vfl_leveling rows = vfl_leveling_of(session, request);

    if (!(request->options & VFL_ADD))
        memset(session->values, 0, request->count * sizeof *session->values);
    VFL_TRY(vfl_look_up_levels(session->values, &rows, fill, context, arena, err));
    if (request->options & VFL_OPENED)
        return open_squares(gains, arena, session, request, err);
    return VFL_OK;
}

vfl_status vfl_two_party_answer_ranks(vfl_arena *scratch, vfl_session *session,
                                      const vfl_request *request, vfl_error *err)
{
    const vfl_design *design = &session->designs[request->design];
    vfl_leveling rows = vfl_leveling_of(session, request);
    uint32_t *list = NULL;
    vfl_gain_squares gains = {0};

    if (!session->scored || session->design != design || session->rows.part != VFL_SPACED_ROWS ||
        request->count != session->rows.span.count ||
        request->count < vfl_max(1, vfl_min(design->rows, VFL_LEAST_RANKED_ROWS)))
        return vfl_bad_request(session->party, err);
    if (request->options & VFL_GROUPED)
        return vfl_share_influences(&gains, scratch, session, request, NULL, NULL, err);
    return vfl_list_levels(&list, &rows, scratch, session, request, err);
}
