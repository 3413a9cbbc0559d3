/* `vfl predict`: each data party scores its own file with its saved model, and the guest gets the
 * hosts' scores as one sum. There is no Paillier work, so only the leaders take part. */
#include "fl/train/predict.h"
#include "core/cost/cost.h"
#include "core/curve/blind.h"
#include "fl/net/launch.h"
#include "fl/output/files.h"
#include "fl/protocol/align.h"
#include "fl/protocol/sum.h"
#include "fl/train/quota.h"
#include "fl/train/scorer.h"

#include <math.h>

#define CUDA_SECONDS 0.7 /* to start it, with some to spare */

typedef struct {
    vfl_party *party;
    vfl_arena arena;
    vfl_scorer scorer;
    vfl_table *table, *lone_table;
    vfl_drift drift, lone_drift;
    vfl_origin origin;
    vfl_folder_lock lock;
    vfl_predictions all;
} run;

static vfl_status read_table(vfl_table **out, const run *self, const vfl_encoder *encoder,
                             vfl_notes *notes, vfl_error *err)
{
    const vfl_job_party *own = &self->party->job->parties[self->party->self];

    VFL_TRY(vfl_job_need_data(self->party->job, self->party->self, err));
    return vfl_encoder_read_table(encoder, out, own->data, &own->table, notes, err);
}

static vfl_status score_matched(run *self, vfl_error *err)
{
    vfl_party *party = self->party;
    const vfl_job *job = party->job;
    vfl_rows rows;

    self->drift.encoder = self->scorer.model.encoder;
    VFL_TRY(read_table(&self->table, self, self->drift.encoder, party->notes, err));
    self->all.ids = vfl_table_ids(self->table);
    if (!job->same_order)
        VFL_TRY(vfl_device_choose(&party->device,
                                  job->device == VFL_DEVICE_GPU ? VFL_DEVICE_AUTO : job->device,
                                  vfl_blind_seconds(2 * self->all.ids.count) > CUDA_SECONDS,
                                  vfl_net_local_rank(party->net), party->notes, err));
    VFL_TRY(vfl_align(&rows, &self->arena, party, self->all.ids,
                      party->stances[VFL_GUEST].guest_only, err));
    VFL_TRY(vfl_scorer_score(&self->all.matched, &self->arena, &self->scorer, self->table, rows,
                             &self->drift, party->notes, err));
    return party->self != VFL_GUEST
               ? vfl_quota_spend(job, party->self, self->all.ids.count, (double)rows.count, err)
               : VFL_OK;
}

/* The guest's own model may have columns that were constant among the matched rows. */
static vfl_status score_unmatched(run *self, vfl_notes *unspoken, vfl_error *err)
{
    const vfl_rows matched = self->all.matched.rows;
    uint32_t *index = VFL_NEW(&self->arena, uint32_t, self->all.ids.count);
    size_t count = 0;

    VFL_TRY(vfl_arena_check(&self->arena, err));
    for (size_t i = 0; i < matched.count; i++)
        index[matched.index[i]] = 1;
    for (uint32_t row = 0; row < self->all.ids.count; row++)
        if (index[row] == 0)
            index[count++] = row;
    if (count == 0)
        return VFL_OK;
    self->lone_drift.encoder = self->scorer.model.alone->encoder;
    VFL_TRY(read_table(&self->lone_table, self, self->lone_drift.encoder, unspoken, err));
    if (vfl_table_ids(self->lone_table).count != self->all.ids.count)
        return vfl_fail(err, VFL_EINPUT, "the guest's file changed while it was read");
    return vfl_scorer_score(&self->all.alone, &self->arena, &self->scorer, self->lone_table,
                            (vfl_rows){count, index}, &self->lone_drift, self->party->notes, err);
}

static vfl_status add_hosts(run *self, vfl_error *err)
{
    vfl_party *party = self->party;
    vfl_predicted *own = &self->all.matched;
    const bool guest = party->self == VFL_GUEST;
    const size_t wanted = party->stances[VFL_GUEST].reasons;
    uint64_t count = vfl_labels_outcomes(&self->scorer.model.labels) * own->rows.count;
    double *sums = guest ? VFL_NEW(&self->arena, double, count) : own->scores;
    vfl_reason *theirs =
        guest ? VFL_NEW(&self->arena, vfl_reason, (wanted * own->rows.count)) : own->reasons;

    VFL_TRY(vfl_arena_check(&self->arena, err));
    VFL_TRY(
        vfl_hand_over(party, VFL_GUEST, party->solver, "row-counts", &count, 1, sizeof count, err));
    VFL_TRY(vfl_sum_numbers(party, VFL_GUEST, "masked-scores", sums, count, err));
    for (size_t at = 0; at < count && guest; at++)
        vfl_scorer_add_hosts(&self->scorer, own, at, sums[at]);
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count && wanted > 0; host++) {
        if (!party->stances[host].disclose_reasons)
            continue;
        VFL_TRY(vfl_hand_over(party, host, VFL_GUEST, "reasons", theirs, wanted * own->rows.count,
                              sizeof *theirs, err));
        for (size_t at = 0; at < wanted * own->rows.count && guest; at += wanted)
            if (!vfl_scorer_add_reasons(&self->scorer, own->reasons + at, host, theirs + at))
                return vfl_out_of_range(party, host, "reasons", err);
    }
    return VFL_OK;
}

static vfl_status predict(run *self, vfl_error *err)
{
    vfl_party *party = self->party;
    const vfl_job *job = party->job;
    const bool guest = party->self == VFL_GUEST;
    double drift[VFL_MAX_PARTIES] = {0};

    VFL_TRY(vfl_scorer_open(&self->scorer, job, party->self, err));
    VFL_TRY(vfl_scorer_meet(&self->scorer, party, err));
    self->scorer.wanted = guest || party->stances[party->self].disclose_reasons
                              ? party->stances[VFL_GUEST].reasons
                              : 0;
    if (guest) {
        VFL_TRY(vfl_folder_claim(&self->lock,
                                 job->predictions != NULL ? job->predictions : job->output,
                                 party->name, err));
        vfl_origin_start(&self->origin, job->parties[VFL_GUEST].data, NULL);
    }
    VFL_TRY(score_matched(self, err));
    if (guest && job->parties[VFL_GUEST].guest_only)
        VFL_TRY(score_unmatched(self, &party->unspoken, err));
    VFL_TRY(add_hosts(self, err));
    /* Over a few rows, the sum would tell which bins they are in. */
    drift[party->self] = guest || self->drift.rows >= VFL_DRIFT_ROWS
                             ? rint(1e3 * vfl_drift_total(&self->drift)) / 1e3
                             : NAN;
    VFL_TRY(vfl_report(party, VFL_GUEST, "drift", drift, sizeof *drift, err));
    VFL_TRY(vfl_output_drift(job, party->name, &self->drift, party->notes, err));
    self->all = (vfl_predictions){job,
                                  &self->scorer.model,
                                  self->all.ids,
                                  self->all.matched,
                                  self->all.alone,
                                  self->scorer.reasons,
                                  drift,
                                  &self->origin};
    return guest ? vfl_output_predictions(&self->all, party->notes, err) : VFL_OK;
}

static vfl_status relay(vfl_party *party, vfl_error *err)
{
    uint64_t count = 0;

    VFL_TRY(
        vfl_hand_over(party, VFL_GUEST, VFL_ARBITER, "row-counts", &count, 1, sizeof count, err));
    return vfl_sum_numbers(party, VFL_GUEST, "masked-scores", NULL, count, err);
}

static vfl_status play_role(vfl_party *party, vfl_error *err)
{
    run self = {.party = party};

    if (!party->leader)
        return VFL_OK;
    if (party->self == VFL_ARBITER)
        return relay(party, err);
    const vfl_status status = predict(&self, err);
    vfl_origin_finish(&self.origin);
    vfl_drift_free(&self.drift);
    vfl_drift_free(&self.lone_drift);
    vfl_table_free(self.table);
    vfl_table_free(self.lone_table);
    vfl_scorer_free(&self.scorer);
    vfl_arena_free(&self.arena);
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
