/* `vfl predict`: each data party scores its own file with its saved model, and the guest gets the
 * hosts' scores as one sum. There is no Paillier work, so only the leaders take part. */
#include "fl/predict/predict.h"
#include "core/cost/cost.h"
#include "core/curve/blind.h"
#include "fl/mpc/align.h"
#include "fl/mpc/sum.h"
#include "fl/output/files.h"
#include "fl/predict/predictor.h"
#include "fl/predict/quota.h"

#include <math.h>

#define CUDA_SECONDS 0.7 /* to start it, with some to spare */

typedef struct {
    vfl_party *party; /* NULL for a guest with no hosts */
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
    const vfl_scorer *scorer = &self->scorer;
    const vfl_job_party *own = &scorer->job->parties[scorer->self];

    VFL_TRY(vfl_job_need_data(scorer->job, scorer->self, err));
    return vfl_encoder_read_table(encoder, out, own->data, &own->table, notes, err);
}

static vfl_status read_rows(run *self, vfl_notes *notes, vfl_error *err)
{
    const vfl_job *job = self->scorer.job;
    const vfl_job_party *own = &job->parties[self->scorer.self];

    if (self->scorer.self == VFL_GUEST) {
        VFL_TRY(vfl_folder_claim(&self->lock,
                                 job->predictions != NULL ? job->predictions : job->output,
                                 own->name, err));
        vfl_origin_start(&self->origin, own->data, NULL);
    }
    self->drift.encoder = self->scorer.model.encoder;
    vfl_drift_warn_of_unused(self->drift.encoder, own->table.allow_unknown, notes);
    VFL_TRY(read_table(&self->table, self, self->drift.encoder, notes, err));
    self->all.ids = vfl_table_ids(self->table);
    return VFL_OK;
}

static vfl_status score_matched(run *self, vfl_error *err)
{
    vfl_party *party = self->party;
    const vfl_job *job = party->job;
    vfl_rows rows;

    VFL_TRY(read_rows(self, party->notes, err));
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
    const size_t count = vfl_labels_outcomes(&self->scorer.model.labels) * own->rows.count;
    double *sums = guest ? VFL_NEW(&self->arena, double, count) : own->scores;
    vfl_reason *theirs =
        guest ? VFL_NEW(&self->arena, vfl_reason, (wanted * own->rows.count)) : own->reasons;
    /* Of the scores, and then of the silent hosts' costs. */
    uint64_t counts[2] = {count, vfl_scorer_is_mixed(&self->scorer) ? count : 0};
    double *costs = VFL_NEW(&self->arena, double, counts[1]);

    VFL_TRY(vfl_arena_check(&self->arena, err));
    for (size_t at = 0; at < counts[1] && !guest; at++)
        costs[at] = vfl_scorer_silent_cost(&self->scorer, party->self, own->scores[at]);
    VFL_TRY(vfl_hand_over(party, VFL_GUEST, vfl_first_party(party), "row-counts", counts, 2,
                          sizeof *counts, err));
    VFL_TRY(vfl_sum_numbers(party, VFL_GUEST, "masked-scores", sums, counts[0], err));
    VFL_TRY(vfl_sum_numbers(party, VFL_GUEST, "masked-scores", costs, counts[1], err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count && wanted > 0; host++) {
        if (!party->stances[host].disclose_reasons)
            continue;
        VFL_TRY(vfl_hand_over(party, host, VFL_GUEST, "reasons", theirs, wanted * own->rows.count,
                              sizeof *theirs, err));
        for (size_t at = 0; at < wanted * own->rows.count && guest; at += wanted)
            if (!vfl_scorer_add_reasons(&self->scorer, own->reasons + at, host, theirs + at))
                return vfl_out_of_range(party, host, "reasons", err);
    }
    for (size_t at = 0; at < count && guest; at++)
        vfl_scorer_add_hosts(&self->scorer, own, at, sums[at], at < counts[1] ? costs[at] : 0);
    return VFL_OK;
}

static double shown_drift(const run *self)
{
    return rint(1e3 * vfl_drift_total(&self->drift)) / 1e3;
}

/* `drift` has each data party's, by its number. */
static vfl_status write_outputs(run *self, const double *drift, vfl_notes *notes, vfl_error *err)
{
    const vfl_scorer *scorer = &self->scorer;
    vfl_predictions all = self->all;

    VFL_TRY(vfl_output_drift(scorer->job, scorer->model.party, &self->drift, notes, err));
    all.job = scorer->job;
    all.model = &scorer->model;
    all.reasons = scorer->reasons;
    all.drift = drift;
    all.origin = &self->origin;
    return scorer->self == VFL_GUEST ? vfl_output_predictions(&all, notes, err) : VFL_OK;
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
    VFL_TRY(score_matched(self, err));
    if (guest && job->parties[VFL_GUEST].guest_only)
        VFL_TRY(score_unmatched(self, &party->unspoken, err));
    VFL_TRY(add_hosts(self, err));
    /* Over a few rows, the sum would tell which bins they are in. */
    drift[party->self] = guest || self->drift.rows >= VFL_DRIFT_ROWS ? shown_drift(self) : NAN;
    VFL_TRY(vfl_report(party, VFL_GUEST, "drift", drift, sizeof *drift, err));
    return write_outputs(self, drift, party->notes, err);
}

static vfl_status predict_alone(run *self, const vfl_job *job, vfl_notes *notes, vfl_error *err)
{
    double drift[VFL_MAX_PARTIES] = {0};

    VFL_TRY(vfl_scorer_open(&self->scorer, job, VFL_GUEST, err));
    VFL_TRY(vfl_scorer_go_alone(&self->scorer, err));
    VFL_TRY(read_rows(self, notes, err));
    uint32_t *index = VFL_NEW(&self->arena, uint32_t, self->all.ids.count);
    VFL_TRY(vfl_arena_check(&self->arena, err));
    for (uint32_t row = 0; row < self->all.ids.count; row++)
        index[row] = row;
    VFL_TRY(vfl_scorer_score(&self->all.matched, &self->arena, &self->scorer, self->table,
                             (vfl_rows){self->all.ids.count, index}, &self->drift, notes, err));
    drift[VFL_GUEST] = shown_drift(self);
    return write_outputs(self, drift, notes, err);
}

static vfl_status relay(vfl_party *party, vfl_error *err)
{
    uint64_t counts[2] = {0};

    VFL_TRY(
        vfl_hand_over(party, VFL_GUEST, VFL_ARBITER, "row-counts", counts, 2, sizeof *counts, err));
    VFL_TRY(vfl_sum_numbers(party, VFL_GUEST, "masked-scores", NULL, counts[0], err));
    return vfl_sum_numbers(party, VFL_GUEST, "masked-scores", NULL, counts[1], err);
}

static void free_run(run *self)
{
    vfl_origin_finish(&self->origin);
    vfl_drift_free(&self->drift);
    vfl_drift_free(&self->lone_drift);
    vfl_table_free(self->table);
    vfl_table_free(self->lone_table);
    vfl_scorer_free(&self->scorer);
    vfl_arena_free(&self->arena);
    vfl_folder_release(&self->lock);
}

static vfl_status play_alone(vfl_job *job, vfl_error *err)
{
    run self = {0};
    vfl_notes notes = {.speaker = job->parties[VFL_GUEST].name};
    const vfl_status status = predict_alone(&self, job, &notes, err);

    free_run(&self);
    vfl_notes_free(&notes);
    return status;
}

static vfl_status play_role(vfl_party *party, vfl_error *err)
{
    run self = {.party = party};

    if (!party->leader)
        return VFL_OK;
    if (party->self == VFL_ARBITER)
        return relay(party, err);
    const vfl_status status = predict(&self, err);
    free_run(&self);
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
    return vfl_scorer_launch(&(vfl_command){.name = "predict", .run = play}, play_alone, arguments);
}
