/* `vfl predict`: each data party scores its own file with its saved model, and the guest gets the
 * hosts' scores as one sum. There is no Paillier work, so it runs on the leaders' CPUs. */
#include "fl/train/predict.h"
#include "core/base/file.h"
#include "fl/output/output.h"
#include "fl/protocol/align.h"
#include "fl/protocol/keys.h"
#include "fl/protocol/score.h"

#include <string.h>

typedef struct {
    vfl_party *party;
    vfl_model model;
    vfl_table *table;
    vfl_matrix x;
} run;

static vfl_status load_model(run *self, vfl_error *err)
{
    vfl_party *party = self->party;
    const vfl_job *job = party->job;
    char guests_run[VFL_RUN_ID_BYTES];

    if (!job->parties[party->self].allow_scoring)
        return vfl_fail(err, VFL_EINPUT, "%s refuses scoring: its allow_scoring is false",
                        party->name);
    VFL_TRY(vfl_model_read(&self->model, &party->arena, job->output, party->name, err));
    if (party->self == VFL_GUEST && self->model.hosts != vfl_party_hosts(party))
        return vfl_fail(err, VFL_EINPUT,
                        "the model was trained with %zu host(s), but the job has %zu",
                        self->model.hosts, vfl_party_hosts(party));

    memcpy(guests_run, self->model.run, sizeof guests_run);
    VFL_TRY(vfl_announce(party, VFL_FIRST_HOST, "run-id", guests_run, 1, sizeof guests_run, err));
    if (memcmp(guests_run, self->model.run, sizeof guests_run) != 0 ||
        self->model.guest != (party->self == VFL_GUEST))
        return vfl_fail(err, VFL_EINPUT,
                        "%s/%s/model.json and the guest's model come from different training runs",
                        job->output, party->name);
    return VFL_OK;
}

static vfl_status read_target(run *self, vfl_target *target, vfl_rows rows, vfl_error *err)
{
    VFL_TRY(vfl_target_read(target, &self->party->arena, self->table, rows, &self->model.labels,
                            false, err));
    if (self->model.exposure != (target->offset != NULL))
        return vfl_fail(err, VFL_EINPUT,
                        "the model was trained %s an exposure: guest.exposure must agree",
                        self->model.exposure ? "with" : "without");
    return VFL_OK;
}

static vfl_status predict(run *self, vfl_error *err)
{
    vfl_party *party = self->party;
    const vfl_job *job = party->job;
    const vfl_job_party *own = &job->parties[party->self];
    const bool guest = party->self == VFL_GUEST;
    vfl_scored scored = {0};
    vfl_rows rows;
    double *scores = NULL;

    VFL_TRY(vfl_deal_seeds(party, err));
    VFL_TRY(load_model(self, err));
    if (guest)
        VFL_TRY(vfl_folder_prepare(job->output, party->name, err));
    VFL_TRY(vfl_job_need_data(job, party->self, err));
    VFL_TRY(vfl_encoder_read_table(self->model.encoder, &self->table, own->data, &own->table,
                                   party->notes, err));
    const vfl_ids ids = vfl_table_ids(self->table);
    VFL_TRY(vfl_align(&rows, &party->arena, job, party->net, ids, party->notes, err));
    if (guest)
        VFL_TRY(read_target(self, &scored.target, rows, err));
    VFL_TRY(vfl_encoder_apply(self->model.encoder, &self->x, self->table, rows, guest, party->notes,
                              err));

    const size_t outcomes = vfl_labels_outcomes(&self->model.labels);
    uint64_t count = outcomes * rows.count;
    VFL_TRY(vfl_own_scores(party, &scores, &self->x, self->model.w, outcomes, err));
    VFL_TRY(vfl_announce(party, VFL_ARBITER, "row-counts", &count, 1, sizeof count, err));
    VFL_TRY(
        vfl_score_rows(party, scores, outcomes, &scored.target, (vfl_span){0, rows.count}, err));
    scored.scores = scores;
    if (!guest)
        return VFL_OK;
    return vfl_output_predictions(job, &self->model, ids, rows, &scored, party->notes, err);
}

static vfl_status relay(vfl_party *party, vfl_error *err)
{
    uint64_t count = 0;

    VFL_TRY(vfl_deal_seeds(party, err));
    VFL_TRY(vfl_announce(party, VFL_ARBITER, "row-counts", &count, 1, sizeof count, err));
    return vfl_score_relay(party, count, err);
}

static vfl_status play_role(vfl_party *party, vfl_error *err)
{
    run self = {.party = party};

    if (!party->leader)
        return VFL_OK;
    if (party->self == VFL_ARBITER)
        return relay(party, err);
    const vfl_status status = predict(&self, err);
    vfl_matrix_free(&self.x);
    vfl_table_free(self.table);
    vfl_encoder_free(self.model.encoder);
    return status;
}

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, vfl_error *err)
{
    return vfl_party_play(play_role, job, net, notes, err);
}

int vfl_command_predict(vfl_names arguments)
{
    return vfl_net_run("predict", arguments, play);
}
