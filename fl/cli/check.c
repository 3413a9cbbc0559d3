/* vfl check: who would learn what, each party's steps before training, on all the rows of its own
 * file, and a look at its keys, with no peer. */
#include "core/privacy/exposure.h"
#include "core/table/columns.h"
#include "core/table/dictionary.h"
#include "fl/cli/check_keys.h"
#include "fl/cli/commands.h"
#include "fl/cli/describe.h"
#include "fl/cli/describe_plan.h"
#include "fl/data/join.h"
#include "fl/job/match_keys.h"
#include "fl/privacy/guards.h"
#include "fl/privacy/needs.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static vfl_status all_rows(vfl_rows *out, vfl_dataset *data, vfl_error *err)
{
    const size_t count = vfl_table_ids(data->table).count;

    *out = vfl_all_rows(&data->arena, count);
    VFL_TRY(vfl_arena_check(&data->arena, err));
    vfl_describe_table(data->table, data->notes->speaker);
    return VFL_OK;
}

/* What the check of the guest leaves for those of the hosts. */
typedef struct {
    bool guest_is_read;
} checked;

static bool is_in_same_order(vfl_ids ours, vfl_ids theirs)
{
    bool same = ours.count == theirs.count;

    for (size_t i = 0; i < ours.count && same; i++)
        same = strcmp(vfl_id_at(ours, i), vfl_id_at(theirs, i)) == 0;
    return same;
}

static vfl_status compare_with(const vfl_dataset *host, vfl_dataset *guest, vfl_error *err)
{
    size_t common = 0;

    VFL_TRY(vfl_dataset_read_ids(guest, err));
    VFL_TRY(vfl_count_joined(&common, guest, host, err));
    printf("  %zu of its ids are the guest's too\n", common);
    if (common == 0 && host->job->parties[VFL_GUEST].table.match.count > 0)
        return vfl_fail(err, VFL_EINPUT, "no key of \"match\" joins any of the guest's rows");
    if (common == 0)
        return vfl_fail(err, VFL_EINPUT,
                        "there are no common ids with the guest. Ids are compared "
                        "as text, so 007 and 7.0 are not 7");
    if (host->job->same_order &&
        !is_in_same_order(vfl_table_ids(guest->table), vfl_table_ids(host->table)))
        return vfl_fail(err, VFL_EINPUT,
                        "\"align\" is \"same_order\", but the file does not list "
                        "the guest's ids in the guest's order");
    return VFL_OK;
}

static vfl_status compare_ids(const vfl_dataset *host, vfl_error *err)
{
    vfl_notes unspoken = {0}; /* the guest's own check has said the same */
    vfl_dataset guest = {.job = host->job, .party = VFL_GUEST, .notes = &unspoken};
    const vfl_status status = compare_with(host, &guest, err);

    vfl_dataset_free(&guest);
    vfl_notes_free(&unspoken);
    return status;
}

static vfl_status check_own_keys(vfl_dataset *data, vfl_error *err)
{
    vfl_match_rules rules;
    vfl_row_keys keys;

    VFL_TRY(vfl_match_agree(&rules, data->job, data->party, NULL, err));
    return vfl_dataset_keys(&keys, &data->arena, data, &rules, err);
}

/* The guest cannot know a host's columns, so it leaves out the tests that need them. */
static vfl_status prepare_guest(vfl_dataset *guest, vfl_error *err)
{
    const vfl_job *job = guest->job;

    if (job->one_machine || job->privacy.warn)
        return vfl_dataset_prepare(guest, VFL_CPU, err);
    VFL_TRY(vfl_guard_host(guest, VFL_CPU, job->parties[VFL_FIRST_HOST].name, 0, err));
    if (vfl_guards_labels(vfl_job_party_options(job, VFL_GUEST)))
        printf("  privacy: if all rows match, a host may be given up to %.0f coefficients\n",
               vfl_most_shared_parameters(guest));
    return VFL_OK;
}

static vfl_status prepare_host(vfl_dataset *host, vfl_error *err)
{
    const vfl_job *job = host->job;
    const bool pool = vfl_guards_labels(vfl_job_party_options(job, VFL_GUEST));
    vfl_declaration own;

    VFL_TRY(vfl_host_prepare(&own, host, VFL_CPU, pool, err));
    const size_t rows = host->training_rows.rows.count;
    const size_t parts = vfl_max(job->validation.folds, vfl_batch_count(job, rows));
    if (!job->one_machine && !job->privacy.warn && own.row_bits > 0)
        printf("  privacy: if all rows match, the guest may have up to %.0f features\n",
               floor((double)rows / (double)parts * own.row_bits / VFL_BITS_A_COLUMN));
    return VFL_OK;
}

/* Which rows match is not known yet, so the guards are tried on all of them. */
static vfl_status prepare(vfl_dataset *data, vfl_error *err)
{
    if (data->job->party_count == VFL_FIRST_HOST) { /* a job for vfl fit */
        VFL_TRY(vfl_dataset_learn(data, VFL_CPU, err));
        return vfl_dataset_encode(data, false, err);
    }
    return data->party == VFL_GUEST ? prepare_guest(data, err) : prepare_host(data, err);
}

static vfl_status join_alone(vfl_rows *rows, vfl_row_groups *row_groups, vfl_dataset *data,
                             vfl_error *err)
{
    *row_groups = (vfl_row_groups){0};
    VFL_TRY(all_rows(rows, data, err));
    return data->party == VFL_GUEST ? vfl_dataset_group_rows(row_groups, data, *rows, err) : VFL_OK;
}

static vfl_status run_steps(vfl_dataset *data, checked *before, vfl_error *err)
{
    vfl_rows rows;
    vfl_row_groups row_groups;

    VFL_TRY(vfl_dataset_read(data, err));
    VFL_TRY(join_alone(&rows, &row_groups, data, err));
    VFL_TRY(before->guest_is_read ? compare_ids(data, err) : check_own_keys(data, err));
    before->guest_is_read |= data->party == VFL_GUEST;
    VFL_TRY(vfl_dataset_split(data, rows, row_groups, err));
    VFL_TRY(prepare(data, err));
    printf("  features: %zu\n", vfl_encoder_features(data->encoder, NULL));
    if (data->job->parties[data->party].validation == NULL)
        return VFL_OK;

    VFL_TRY(vfl_dataset_read_validation(data, err));
    VFL_TRY(join_alone(&rows, &row_groups, data, err));
    return vfl_dataset_encode_validation(data, rows, row_groups, err);
}

static int check_party(const vfl_job *job, size_t party, checked *before)
{
    vfl_notes notes = {.speaker = job->parties[party].name};
    vfl_dataset data = {.job = job, .party = party, .notes = &notes};
    vfl_error err;
    const vfl_status status = run_steps(&data, before, &err);

    vfl_dataset_free(&data);
    vfl_notes_free(&notes);
    return vfl_exit_status(status, job->parties[party].name, &err);
}

static bool wants_data(const vfl_job *job, size_t party)
{
    if (party == VFL_ARBITER)
        return false;
    return job->one_party ? party == job->party : job->parties[party].data != NULL;
}

static bool wants_keys(const vfl_job *job, size_t party)
{
    if (party == VFL_ARBITER && job->two_party)
        return false;
    return vfl_check_has_keys(job, party) && (!job->one_party || party == job->party);
}

static int worse(int a, int b)
{
    return a > b ? a : b;
}

static int check_plan(const vfl_job *job)
{
    vfl_notes notes = {.speaker = "vfl"};
    vfl_error err;

    if (job->party_count == VFL_FIRST_HOST)
        return 0;
    vfl_describe_plan(job);
    if (vfl_check_needs_alone(job, &err) != VFL_OK) {
        if (!job->one_machine)
            vfl_explain(&err, "%s. If it has, say so in this copy too", err.message);
        return vfl_exit_status(VFL_EINPUT, "vfl", &err);
    }
    if (job->one_machine)
        vfl_note_differences(job, &notes);
    vfl_notes_free(&notes);
    return 0;
}

/* A copy of the job that lacks a party's file is one company's, even without --party. */
static bool runs_on_one_machine(const vfl_job *job)
{
    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        if (job->parties[party].data == NULL)
            return false;
    return !job->one_party;
}

/* A failure does not keep the rest from being checked. */
static int check_parties(const vfl_job *job)
{
    checked before = {0};
    size_t count = 0;
    int worst = 0;
    vfl_error err;

    for (size_t party = 0; party < job->party_count; party++)
        count += wants_data(job, party) || wants_keys(job, party);
    if (count == 0)
        return vfl_exit_status(
            job->one_party ? vfl_fail(&err, VFL_EINPUT, "--party: the arbiter has no file to check")
                           : vfl_job_need_data(job, VFL_GUEST, &err),
            "vfl", &err);
    for (size_t party = 0; party < job->party_count; party++) {
        if (wants_data(job, party))
            worst = worse(worst, check_party(job, party, &before));
        if (wants_keys(job, party))
            worst = worse(worst, vfl_exit_status(vfl_check_keys(job, party, &err),
                                                 job->parties[party].name, &err));
    }
    return worse(worst, check_plan(job));
}

int vfl_command_check(vfl_names arguments)
{
    vfl_job *job = NULL;
    vfl_error err;

    setvbuf(stdout, NULL, _IOLBF, 0); /* to stay in step with the notes on standard error */
    const vfl_status status = vfl_job_from_arguments(&job, arguments, &err);
    if (status == VFL_OK)
        vfl_job_place(job, runs_on_one_machine(job));
    const int code = status == VFL_OK ? check_parties(job) : vfl_exit_status(status, "vfl", &err);
    vfl_job_free(job);
    return code;
}
