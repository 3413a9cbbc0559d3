/* `vfl predict`: the guest looks up all the ids of its file in one batch (lookup.h), and adds its
 * own part of their scores. Only the parties' leaders take part. */
#include "fl/predict/predict.h"

#include "core/match/hint.h"
#include "fl/mpc/align.h"
#include "fl/output/files.h"
#include "fl/output/runs.h"
#include "fl/predict/lookup_client.h"
#include "fl/predict/lookup_server.h"

typedef struct {
    vfl_party *party; /* NULL for a guest with no hosts */
    vfl_notes *notes;
    vfl_arena arena;
    vfl_predictor predictor;
    vfl_lookup_client client;
    vfl_table *table, *lone_table;
    vfl_drift drift, lone_drift;
    vfl_origin origin;
    vfl_fingerprint as_opened; /* of the file */
    vfl_folder_lock lock;
    vfl_predictions all;
} run;

static vfl_status read_rows(run *self, vfl_error *err)
{
    const vfl_job *job = self->predictor.job;
    const vfl_job_party *own = &job->parties[VFL_GUEST];
    const char *folder = job->predictions != NULL ? job->predictions : job->output;

    VFL_TRY(vfl_job_need_data(job, VFL_GUEST, err));
    VFL_TRY(vfl_folder_claim(&self->lock, folder, own->name, err));
    vfl_origin_start(&self->origin, own->data, NULL);
    self->as_opened = vfl_fingerprint_of(own->data, &own->table, "");
    self->drift.encoder = self->predictor.model.encoder;
    VFL_TRY(vfl_encoder_read_table(self->drift.encoder, &self->table, own->data, &own->table,
                                   self->notes, err));
    self->all.ids = vfl_table_ids(self->table);
    return VFL_OK;
}

/* The rows for which `matched` is as `wanted`. */
static vfl_status choose_rows(vfl_rows *out, run *self, const bool *matched, bool wanted,
                              vfl_error *err)
{
    uint32_t *index = VFL_NEW(&self->arena, uint32_t, self->all.ids.count);

    VFL_TRY(vfl_arena_check(&self->arena, err));
    *out = (vfl_rows){0, index};
    for (uint32_t row = 0; row < self->all.ids.count; row++)
        if (matched[row] == wanted)
            index[out->count++] = row;
    return VFL_OK;
}

/* Each row's usable keys, as vfl_lookup_round takes them. */
static vfl_status join_keys(vfl_ids *out, run *self, vfl_error *err)
{
    const vfl_job_party *own = &self->predictor.job->parties[VFL_GUEST];
    vfl_row_keys keys;

    VFL_TRY(vfl_row_keys_read(&keys, &self->arena, self->table, own->data, &own->table,
                              &self->predictor.rules, err));
    VFL_TRY(vfl_check_unchanged(&self->as_opened, own->data, &own->table, err));
    vfl_note_unusable_keys(self->notes, &own->table, keys.rows, keys.blank, keys.shared);
    char *text = vfl_arena_alloc(&self->arena, keys.rows * keys.count, VFL_MATCH_KEY_BYTES);
    size_t *start = VFL_NEW(&self->arena, size_t, keys.rows);
    VFL_TRY(vfl_arena_check(&self->arena, err));
    *out = (vfl_ids){keys.rows, text, start};
    for (size_t row = 0; row < keys.rows; row++) {
        start[row] = (size_t)(text - out->text);
        for (size_t k = 0; k < keys.count; k++) {
            text = stpcpy(text, vfl_has_key(&keys, k, row) ? vfl_id_at(keys.values[k], row) : "");
            *text++ = k + 1 < keys.count ? VFL_ID_JOINT : '\0';
        }
    }
    return VFL_OK;
}

static vfl_status look_up(vfl_host_scores out, run *self, vfl_error *err)
{
    vfl_ids ids = self->all.ids;
    vfl_rows all;

    if (self->predictor.rules.keys.count > 0)
        VFL_TRY(join_keys(&ids, self, err));
    if (self->party->job->same_order)
        VFL_TRY(vfl_align_in_order(&all, &self->arena, self->party, self->all.ids, err));
    return vfl_lookup_batch(&self->client, out, ids, err);
}

static vfl_status score_matched(run *self, vfl_host_scores hosts, vfl_error *err)
{
    const vfl_job *job = self->predictor.job;
    const vfl_job_party *own = &job->parties[VFL_GUEST];
    const vfl_ids ids = self->all.ids;
    const char *whom =
        self->predictor.model.hosts == 1 ? job->parties[VFL_FIRST_HOST].name : "all the hosts";
    vfl_rows rows;

    VFL_TRY(choose_rows(&rows, self, hosts.matched, true, err));
    if (rows.count == 0 && ids.count > 0 && !own->guest_only)
        return vfl_no_common_ids(ids, &own->table, whom, err);
    if (own->table.match.count == 0) {
        VFL_TRY(vfl_ids_check_zeros(ids, rows, &own->table, err));
        VFL_TRY(vfl_ids_check_lost_zeros(ids, rows, self->client.padded_width, &own->table, err));
        VFL_TRY(vfl_warn_of_spellings(self->notes, ids, rows, &own->table, err));
    }
    VFL_TRY(vfl_predictor_score(&self->all.matched, &self->arena, &self->predictor, self->table,
                                rows, &self->drift, self->notes, err));
    vfl_predictor_add_hosts(&self->predictor, &self->all.matched, hosts);
    return VFL_OK;
}

/* The guest's own model may have columns that were constant among the matched rows. */
static vfl_status score_unmatched(run *self, const bool *matched, vfl_error *err)
{
    const vfl_job_party *own = &self->predictor.job->parties[VFL_GUEST];
    vfl_rows rows;

    VFL_TRY(choose_rows(&rows, self, matched, false, err));
    if (rows.count == 0)
        return VFL_OK;
    self->lone_drift.encoder = self->predictor.model.alone->encoder;
    VFL_TRY(vfl_encoder_read_table(self->lone_drift.encoder, &self->lone_table, own->data,
                                   &own->table, &self->party->unspoken, err));
    if (vfl_table_ids(self->lone_table).count != self->all.ids.count)
        return vfl_fail(err, VFL_EINPUT, "the guest's file changed while it was read");
    return vfl_predictor_score(&self->all.alone, &self->arena, &self->predictor, self->lone_table,
                               rows, &self->lone_drift, self->notes, err);
}

static vfl_status write_outputs(run *self, vfl_error *err)
{
    const vfl_predictor *predictor = &self->predictor;
    vfl_predictions all = self->all;

    VFL_TRY(
        vfl_output_drift(predictor->job, predictor->model.party, &self->drift, self->notes, err));
    self->client.drift[VFL_GUEST] = vfl_shown_drift(&self->drift);
    all.job = predictor->job;
    all.model = &predictor->model;
    all.reasons = predictor->reasons;
    all.drift = self->client.drift;
    all.origin = &self->origin;
    return vfl_output_predictions(&all, self->notes, err);
}

static vfl_status predict(run *self, const vfl_job *job, vfl_error *err)
{
    vfl_host_scores hosts;

    VFL_TRY(vfl_predictor_open(&self->predictor, job, VFL_GUEST, self->notes, err));
    if (self->party != NULL)
        VFL_TRY(vfl_lookup_open(&self->client.session, &self->predictor, self->party, true, err));
    else
        VFL_TRY(vfl_predictor_go_alone(&self->predictor, err));
    if (self->party != NULL)
        VFL_TRY(vfl_lookup_show_ticket(&self->client, err));
    VFL_TRY(read_rows(self, err));
    VFL_TRY(vfl_host_scores_new(&hosts, &self->arena, &self->predictor, self->all.ids.count, err));
    if (self->party != NULL)
        VFL_TRY(look_up(hosts, self, err));
    VFL_TRY(score_matched(self, hosts, err));
    if (job->parties[VFL_GUEST].guest_only)
        VFL_TRY(score_unmatched(self, hosts.matched, err));
    return write_outputs(self, err);
}

static vfl_status play_guest(const vfl_job *job, vfl_party *party, vfl_notes *notes, vfl_error *err)
{
    run self = {.party = party, .notes = notes};
    const vfl_status status = predict(&self, job, err);

    vfl_origin_finish(&self.origin);
    vfl_drift_free(&self.drift);
    vfl_drift_free(&self.lone_drift);
    vfl_table_free(self.table);
    vfl_table_free(self.lone_table);
    vfl_lookup_client_close(&self.client);
    vfl_predictor_free(&self.predictor);
    vfl_arena_free(&self.arena);
    vfl_folder_release(&self.lock);
    return status;
}

static vfl_status play_alone(vfl_job *job, vfl_error *err)
{
    vfl_notes notes = {.speaker = job->parties[VFL_GUEST].name};
    const vfl_status status = play_guest(job, NULL, &notes, err);

    vfl_notes_free(&notes);
    return status;
}

static vfl_status play_role(vfl_party *party, vfl_error *err)
{
    if (!party->leader)
        return VFL_OK;
    if (party->self == VFL_ARBITER)
        return vfl_lookup_deal_seed(party, err);
    if (party->self == VFL_GUEST)
        return play_guest(party->job, party, party->notes, err);
    return vfl_answer_batch(party, err);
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

static void name_runs(vfl_call_runs *out, const vfl_job *job)
{
    vfl_run_in(out->run, job->output, job->parties[VFL_GUEST].name);
}

const vfl_command vfl_predict = {.name = "predict", .run = play, .name_runs = name_runs};

int vfl_command_predict(vfl_names arguments)
{
    return vfl_predictor_launch(&vfl_predict, play_alone, arguments);
}
