#include "fl/host/host.h"

#include "fl/host/bin_statistics.h"
#include "fl/host/columns.h"
#include "fl/host/model.h"
#include "fl/host/rows.h"
#include "fl/host/start.h"

/* Each pass opens one number for each of our columns, which is one row's worth. */
vfl_status vfl_host_count_passes(vfl_host *host, double passes, vfl_error *err)
{
    const vfl_party *party = host->session->party;
    const size_t limit = party->job->parties[party->self].max_passes;

    host->passes += passes;
    if (host->passes > (double)limit + 1e-6)
        return vfl_refuse(
            err, "the run needs more passes than its hosts[].max_passes allows",
            "the guest asks for more than %zu passes in one run. To allow that, raise "
            "our max_passes",
            limit);
    return VFL_OK;
}

static vfl_status answer_sums(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    const vfl_design *design = &host->session->designs[VFL_TRAINING];

    host->answered++;
    VFL_TRY(vfl_host_count_passes(host, 1 / (double)vfl_max(design->batches, 1), err));
    return vfl_session_answer(host->session, request, err);
}

typedef vfl_status (*answer)(vfl_host *host, const vfl_request *request, vfl_error *err);

/* The kinds that are not here are the joint computation's. */
static const answer answers[VFL_REQUEST_KINDS] = {
    [VFL_ASK_ROWS] = vfl_answer_rows,
    [VFL_ASK_VALIDATION_FILE] = vfl_answer_validation_file,
    [VFL_ASK_STATISTICS] = vfl_answer_statistics,
    [VFL_ASK_COLUMNS] = vfl_answer_columns,
    [VFL_ASK_FREEDOM] = vfl_answer_freedom,
    [VFL_ASK_START] = vfl_answer_start,
    [VFL_ASK_SUMS] = answer_sums,
    [VFL_ASK_MODEL] = vfl_answer_model,
};

vfl_status vfl_host_serve(vfl_host *host, vfl_error *err)
{
    vfl_party *party = host->session->party;
    vfl_request request;

    for (;;) {
        VFL_TRY(vfl_request_receive(&request, party, err));
        if (request.kind == VFL_ASK_FINISH)
            return host->has_model ? VFL_OK : vfl_bad_request(party, err);
        if (answers[request.kind] != NULL)
            VFL_TRY(answers[request.kind](host, &request, err));
        else
            VFL_TRY(vfl_session_answer(host->session, &request, err));
    }
}

vfl_status vfl_arbiter_serve(vfl_session *session, uint64_t *answered, vfl_error *err)
{
    vfl_request request;

    for (;;) {
        VFL_TRY(vfl_request_receive(&request, session->party, err));
        if (request.kind == VFL_ASK_FINISH)
            return VFL_OK;
        *answered += request.kind == VFL_ASK_SUMS;
        VFL_TRY(vfl_session_answer(session, &request, err));
    }
}

vfl_dataset *vfl_host_dataset(vfl_host *host, const vfl_request *request)
{
    vfl_dataset *data = request->options & VFL_PART ? &host->part : host->whole;

    return data->encoder != NULL && host->whole->table != NULL ? data : NULL;
}

void vfl_host_free(vfl_host *host)
{
    vfl_host_withdraw_columns(host);
    vfl_dataset_free(&host->part);
    vfl_notes_free(&host->unspoken);
}
