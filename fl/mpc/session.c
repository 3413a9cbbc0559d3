#include "fl/mpc/session.h"

#include "fl/mpc/curvature.h"
#include "fl/mpc/link.h"
#include "fl/mpc/range.h"
#include "fl/mpc/ranks.h"
#include "fl/mpc/sample.h"
#include "fl/mpc/scores.h"
#include "fl/mpc/slice_losses.h"
#include "fl/mpc/sums.h"

#include <stdlib.h>

void vfl_session_forget_rows(vfl_session *session)
{
    vfl_packed_rows_free(session->scoring);
    session->scoring = NULL;
    vfl_table_lookup_free(&session->lookup);
    session->scored = session->linked = false;
}

static vfl_status open_design(vfl_session *session, vfl_columns own, const vfl_request *request,
                              vfl_error *err)
{
    session->design = NULL;
    vfl_session_forget_rows(session);
    return vfl_design_open(&session->designs[request->design], session->party, own, request, err);
}

vfl_status vfl_ask_design(vfl_session *session, vfl_design_plan plan, vfl_error *err)
{
    const vfl_request request = {.kind = VFL_ASK_DESIGN,
                                 .options = plan.options,
                                 .design = plan.slot,
                                 .part = (uint32_t)plan.batches,
                                 .models = (uint32_t)plan.fits,
                                 .count = plan.rows};

    VFL_TRY(vfl_request_send(session->party, &request, err));
    return open_design(session, plan.own, &request, err);
}

static vfl_status answer_design(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    return open_design(session, session->offered[request->design], request, err);
}

typedef vfl_status (*answer)(vfl_session *session, const vfl_request *request, vfl_error *err);

static const answer answers[VFL_REQUEST_KINDS] = {
    [VFL_ASK_DESIGN] = answer_design,
    [VFL_ASK_SAMPLE] = vfl_answer_sample,
    [VFL_ASK_SCORES] = vfl_answer_scores,
    [VFL_ASK_RANGE] = vfl_answer_range,
    [VFL_ASK_LINK] = vfl_answer_link,
    [VFL_ASK_SUMS] = vfl_answer_sums,
    [VFL_ASK_LOSS] = vfl_answer_loss,
    [VFL_ASK_CURVATURE] = vfl_answer_curvature,
    [VFL_ASK_NEWTON_STEP] = vfl_answer_newton_step,
    [VFL_ASK_VARIANCES] = vfl_answer_variances,
    [VFL_ASK_RANKS] = vfl_answer_ranks,
    [VFL_ASK_SLICE_LOSSES] = vfl_answer_slice_losses,
};

vfl_status vfl_session_answer(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    if (answers[request->kind] == NULL)
        return vfl_bad_request(session->party, err);
    return answers[request->kind](session, request, err);
}

void vfl_session_close(vfl_session *session)
{
    vfl_session_forget_rows(session);
    for (size_t slot = 0; slot < VFL_DESIGNS; slot++)
        vfl_design_close(&session->designs[slot]);
    vfl_metric_free(&session->metric);
    vfl_arena_free(&session->inverse.arena);
    vfl_arena_free(&session->registers);
    free(session->variances);
    *session = (vfl_session){.party = session->party};
}

size_t vfl_session_penalty_rows(const vfl_session *session)
{
    return vfl_penalty_rows_before(session->design, session->party->job->party_count);
}

size_t vfl_session_tail_rows(const vfl_session *session)
{
    if (session->rows.span.count < session->design->rows)
        return 0;
    return vfl_party_hosts(session->party) * session->design->tail_rows;
}

static bool asks_for_spaced_rows(const vfl_session *session, const vfl_request *request)
{
    return request->kind == VFL_ASK_SCORES && request->part == VFL_SPACED_ROWS &&
           session->party->job->two_party && request->count > 0 &&
           request->count <= session->design->rows;
}

vfl_status vfl_session_select(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    vfl_arena *registers = &session->registers;

    vfl_session_forget_rows(session);
    session->design = &session->designs[request->design];
    if (asks_for_spaced_rows(session, request))
        VFL_TRY(vfl_design_space_rows(&session->rows, session->design, request->count, err));
    else if (!vfl_design_subset(&session->rows, session->design, request->part))
        return vfl_bad_request(session->party, err);
    const size_t penalties = 2 * vfl_session_penalty_rows(session);
    const size_t needed = session->rows.span.count + penalties + vfl_session_tail_rows(session);
    if (needed < session->room && penalties <= session->penalty_room)
        return VFL_OK;

    vfl_arena_free(registers);
    vfl_i128 **arrays[] = {&session->scores,     &session->values,     &session->losses,
                           &session->scratch[0], &session->scratch[1], &session->scratch[2]};
    for (size_t k = 0; k < VFL_COUNT(arrays); k++)
        *arrays[k] = VFL_NEW(registers, vfl_i128, needed + 1);
    session->penalty = VFL_NEW(registers, vfl_i128, penalties);
    session->penalty_room = penalties;
    session->room = registers->failed ? 0 : needed + 1;
    return vfl_arena_check(registers, err);
}
