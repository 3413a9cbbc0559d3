/* `vfl predict`: each data party scores its own file with its saved model, and the guest gets the
 * hosts' scores as one sum. There is no Paillier work, so only the leaders take part. */
#include "fl/train/predict.h"
#include "core/cost/cost.h"
#include "core/curve/blind.h"
#include "fl/fit/models.h"
#include "fl/net/launch.h"
#include "fl/output/files.h"
#include "fl/protocol/align.h"
#include "fl/protocol/sum.h"

#include <string.h>

#define CUDA_SECONDS 0.7 /* to start it, with some to spare */

typedef struct {
    vfl_party *party;
    vfl_model model;
    vfl_dataset data;
    vfl_folder_lock lock;
} run;

static vfl_status load_model(run *self, vfl_error *err)
{
    vfl_party *party = self->party;
    const vfl_job *job = party->job;
    char guests_run[VFL_RUN_ID_BYTES];

    if (!job->parties[party->self].allow_scoring)
        return vfl_fail(err, VFL_EINPUT, "%s refuses scoring: its allow_scoring is false",
                        party->name);
    VFL_TRY(vfl_model_read(&self->model, &self->data.arena, job->output, party->name, err));
    self->data.encoder = self->model.encoder;
    self->data.labels = self->model.labels;
    if (party->self == VFL_GUEST && self->model.hosts != vfl_party_hosts(party))
        return vfl_fail(err, VFL_EINPUT,
                        "the model was trained with %zu host(s), but the job has %zu",
                        self->model.hosts, vfl_party_hosts(party));

    memcpy(guests_run, self->model.run, sizeof guests_run);
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "run-id", guests_run, 1, sizeof guests_run,
                          err));
    if (memcmp(guests_run, self->model.run, sizeof guests_run) != 0 ||
        self->model.guest != (party->self == VFL_GUEST))
        return vfl_fail(err, VFL_EINPUT,
                        "%s/%s/model.json and the guest's model come from different training runs",
                        job->output, party->name);
    return VFL_OK;
}

static vfl_status predict(run *self, vfl_error *err)
{
    vfl_party *party = self->party;
    const vfl_job *job = party->job;
    const vfl_encoded *encoded = &self->data.validation;
    const bool guest = party->self == VFL_GUEST;
    vfl_rows rows;
    double *scores = NULL;

    VFL_TRY(load_model(self, err));
    if (guest)
        VFL_TRY(vfl_folder_claim(&self->lock, job->output, party->name, err));
    VFL_TRY(vfl_dataset_read(&self->data, err));
    const vfl_ids ids = vfl_table_ids(self->data.table);
    if (!job->same_order)
        VFL_TRY(vfl_device_choose(&party->device,
                                  job->device == VFL_DEVICE_GPU ? VFL_DEVICE_AUTO : job->device,
                                  vfl_blind_seconds(2 * ids.count) > CUDA_SECONDS,
                                  vfl_net_local_rank(party->net), party->notes, err));
    VFL_TRY(vfl_align(&rows, &self->data.arena, job, party->net, &party->device, ids, party->notes,
                      err));
    VFL_TRY(vfl_dataset_encode_new(&self->data, rows, err));
    if (guest && self->model.exposure != (encoded->target.offset != NULL))
        return vfl_fail(err, VFL_EINPUT,
                        "the model was trained %s an exposure: guest.exposure must agree",
                        self->model.exposure ? "with" : "without");

    const size_t outcomes = vfl_labels_outcomes(&self->model.labels);
    uint64_t count = outcomes * rows.count;
    VFL_TRY(vfl_encoded_scores(&scores, &self->data.arena, encoded, (vfl_span){0, rows.count},
                               self->model.w, outcomes, err));
    VFL_TRY(
        vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "row-counts", &count, 1, sizeof count, err));
    VFL_TRY(vfl_sum_numbers(party, VFL_GUEST, "masked-scores", scores, outcomes * rows.count, err));
    if (!guest)
        return VFL_OK;
    const vfl_scored scored = {.target = encoded->target, .scores = scores};
    return vfl_output_predictions(job, &self->model, ids, rows, &scored, party->notes, err);
}

static vfl_status relay(vfl_party *party, vfl_error *err)
{
    uint64_t count = 0;

    VFL_TRY(
        vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "row-counts", &count, 1, sizeof count, err));
    return vfl_sum_numbers(party, VFL_GUEST, "masked-scores", NULL, count, err);
}

static vfl_status play_role(vfl_party *party, vfl_error *err)
{
    run self = {.party = party,
                .data = {.job = party->job, .party = party->self, .notes = party->notes}};

    if (!party->leader)
        return VFL_OK;
    if (party->self == VFL_ARBITER)
        return relay(party, err);
    const vfl_status status = predict(&self, err);
    vfl_dataset_free(&self.data);
    vfl_folder_release(&self.lock);
    return status;
}

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                       vfl_error *err)
{
    vfl_party party;
    vfl_status status = vfl_party_open(&party, job, net, notes, err);

    (void)context;
    if (status == VFL_OK)
        status = play_role(&party, err);
    vfl_party_close(&party);
    return status;
}

int vfl_command_predict(vfl_names arguments)
{
    return vfl_launch(&(vfl_command){.name = "predict", .run = play}, arguments);
}
