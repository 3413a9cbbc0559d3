#include "fl/run/attempt.h"

#include "core/base/log.h"
#include "core/cost/cost.h"
#include "fl/data/slices.h"
#include "fl/mpc/align.h"
#include "fl/mpc/keys.h"
#include "fl/mpc/lattice/exchange.h"
#include "fl/mpc/layout.h"
#include "fl/mpc/shards.h"
#include "fl/output/report/publish.h"
#include "fl/privacy/consent.h"
#include "fl/state/run_count.h"

#include <string.h>
#include <sys/stat.h>

#define BYTES_A_CELL 8 /* of a file, as a guess */

vfl_status vfl_attempt_open(vfl_attempt *out, const vfl_job *job, vfl_net *net, vfl_notes *notes,
                            vfl_error *err)
{
    *out = (vfl_attempt){.session.party = &out->party, .checkpoint.party = &out->party};
    const vfl_status status = vfl_party_open(&out->party, job, net, notes, err);
    out->data = (vfl_dataset){
        .job = job,
        .party = out->party.self,
        .notes = out->party.notes,
        .labels = {job->model.family, .parameter = vfl_job_distribution(job).parameter}};
    return status;
}

void vfl_attempt_close(vfl_attempt *attempt)
{
    vfl_origin_finish(&attempt->origin);
    vfl_session_close(&attempt->session);
    vfl_checkpoint_close(&attempt->checkpoint);
    vfl_dataset_free(&attempt->data);
    vfl_folder_release(&attempt->lock);
    vfl_party_close(&attempt->party);
}

static bool expects_gpu(const vfl_job *job, const char *path)
{
    struct stat file = {0};

    if (job->device != VFL_DEVICE_AUTO)
        return job->device == VFL_DEVICE_GPU;
    return path != NULL && stat(path, &file) == 0 &&
           vfl_gpu_pays_for_training((size_t)file.st_size / BYTES_A_CELL / 16, 32, job->key_bits);
}

void vfl_attempt_warm_up(const vfl_job *job)
{
    if (expects_gpu(job, job->parties[job->party].data))
        vfl_device_start_early(0);
}

/* Reading, making a key and starting CUDA all take a while, so they start together. */
static vfl_status start_early(vfl_attempt *attempt, vfl_error *err)
{
    vfl_party *party = &attempt->party;
    const vfl_job *job = party->job;
    const vfl_job_party *own = &job->parties[party->self];

    if (expects_gpu(job, own->data))
        vfl_device_start_early(vfl_net_local_rank(party->net));
    if (!vfl_uses_lattice(party) &&
        (job->two_party ||
         job->layout != (vfl_has_data(party) ? VFL_LAYOUT_RESIDUALS : VFL_LAYOUT_FEATURES)))
        VFL_TRY(vfl_keys_start(party, err));
    if (vfl_has_data(party))
        vfl_origin_start(&attempt->origin, own->data, own->validation);
    return vfl_folder_claim(&attempt->lock, job->output, party->name, err);
}

/* What the guest tells the others once it has read its file. */
static vfl_status introduce(vfl_attempt *attempt, vfl_error *err)
{
    vfl_party *party = &attempt->party;
    const vfl_job *job = party->job;
    const char *named = vfl_net_run(party->net); /* in a call to a standing party */
    uint64_t sizes[2] = {0};                     /* rows and columns, for the choice of a device */

    if (party->self == VFL_GUEST) {
        snprintf(attempt->run, sizeof attempt->run, "%s", named);
        if (named[0] == '\0')
            vfl_run_id(attempt->run);
        sizes[0] = vfl_table_ids(attempt->data.table).count;
        sizes[1] = vfl_table_column_count(attempt->data.table) * (job->party_count - 1);
    }
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "run-id", attempt->run, 1,
                          sizeof attempt->run, err));
    if (attempt->run[VFL_RUN_ID_BYTES - 1] != '\0' || !vfl_is_run_id(attempt->run) ||
        (named[0] != '\0' && strcmp(attempt->run, named) != 0))
        return vfl_out_of_range(party, VFL_GUEST, "run-id", err);
    vfl_log_set_run(attempt->run);
    VFL_TRY(
        vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "row-counts", sizes, 2, sizeof *sizes, err));
    return vfl_device_choose(
        &party->device, job->device,
        vfl_gpu_pays_for_training(sizes[0] / job->shards, sizes[1], job->key_bits),
        vfl_net_local_rank(party->net), party->notes, err);
}

vfl_status vfl_attempt_begin(vfl_attempt *attempt, vfl_error *err)
{
    vfl_party *party = &attempt->party;
    const vfl_job *job = party->job;

    VFL_TRY(vfl_consent_to_settings(party, err));
    VFL_TRY(vfl_check_validation_file(job, party->self, party->options[VFL_GUEST].validation_file,
                                      err));
    VFL_TRY(start_early(attempt, err));
    if (party->self == VFL_GUEST && job->key_bits < 2048)
        vfl_warn(party->notes,
                 "a key of %u bits is too weak for real data; it is only for comparing with "
                 "published results",
                 job->key_bits);
    attempt->data.streamed = vfl_streams_file(party);
    if (vfl_has_data(party))
        VFL_TRY(vfl_dataset_read(&attempt->data, err));
    VFL_TRY(introduce(attempt, err));
    VFL_TRY(vfl_shards_begin(party, err));
    if (vfl_has_data(party))
        VFL_TRY(vfl_checkpoint_open(&attempt->checkpoint, attempt->run, err));
    attempt->progress = attempt->checkpoint.saves;
    VFL_TRY(vfl_count_run(job, "train", attempt->run, err));
    if (job->two_party)
        return VFL_OK;
    return vfl_hand_over(party, VFL_GUEST, VFL_ARBITER, "checkpoints", &attempt->progress, 1,
                         sizeof attempt->progress, err);
}

vfl_status vfl_attempt_join(vfl_attempt *attempt, vfl_error *err)
{
    vfl_dataset *data = &attempt->data;

    return vfl_align(&data->joined, &attempt->party, data, err);
}

static vfl_status name_back_end(vfl_run_record *record, vfl_party *party, vfl_error *err)
{
    const bool own_key = record->layout == VFL_LAYOUT_FEATURES || party->job->two_party;
    vfl_crypt *crypt = NULL;

    if (vfl_uses_lattice(party)) {
        record->back_end = vfl_lattice_fastest()->name;
        return VFL_OK;
    }
    VFL_TRY(vfl_key_of(&crypt, party, own_key ? party->self : VFL_ARBITER, 0, err));
    record->back_end = vfl_cipher_fastest(&party->device, vfl_crypt_key(crypt))->name;
    return VFL_OK;
}

static vfl_status stage_outputs(vfl_staged *out, vfl_attempt *attempt, const vfl_model *model,
                                vfl_run_record *record, vfl_error *err)
{
    vfl_party *party = &attempt->party;
    const vfl_layout *layout = attempt->session.designs[VFL_TRAINING].layout;

    if (layout == NULL)
        return vfl_bad_request(party, err);
    record->layout = layout->ops->kind;
    VFL_TRY(name_back_end(record, party, err));
    record->federated = true;
    record->origin = &attempt->origin;
    record->device = vfl_device_name(&party->device);
    record->hardware = party->device.hardware;
    record->notes = party->notes;
    if (model->guest || model->shared)
        vfl_model_warn_of_trends(model, party->notes);
    return vfl_output_stage(out, party->job, model, record, err);
}

vfl_status vfl_attempt_end(vfl_attempt *attempt, const vfl_model *model, vfl_run_record *record,
                           double started, vfl_error *err)
{
    vfl_party *party = &attempt->party;
    vfl_staged staged = {0};
    uint64_t bytes_sent = 0;

    record->traffic = vfl_net_traffic(party->net);
    VFL_TRY(vfl_barrier(party, &record->bytes_sent, err));
    record->total_seconds = vfl_now() - started;
    vfl_status status =
        model != NULL ? stage_outputs(&staged, attempt, model, record, err) : VFL_OK;
    if (status == VFL_OK)
        status = vfl_barrier(party, &bytes_sent, err);
    VFL_TRY(vfl_output_publish(&staged, status, err));
    VFL_TRY(vfl_barrier(party, &bytes_sent, err));
    vfl_checkpoint_remove(party);
    return VFL_OK;
}
