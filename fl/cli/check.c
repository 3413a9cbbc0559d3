/* vfl check: each party's steps before training, on all the rows of its own file, with no peer. */
#include "core/table/dictionary.h"
#include "fl/cli/commands.h"
#include "fl/cli/describe.h"
#include "fl/fit/dataset.h"

#include <stdio.h>

static vfl_status all_rows(vfl_rows *out, vfl_dataset *data, vfl_error *err)
{
    const size_t count = vfl_table_ids(data->table).count;
    uint32_t *index = VFL_NEW(&data->arena, uint32_t, count);

    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (uint32_t i = 0; i < count; i++)
        index[i] = i;
    *out = (vfl_rows){count, index};
    vfl_describe_table(data->table, data->notes->speaker);
    return VFL_OK;
}

/* The guest is checked first and fills `guest_ids`, if any host follows. */
static vfl_status compare_ids(const vfl_dataset *check, vfl_dictionary *guest_ids, vfl_error *err)
{
    const vfl_ids ids = vfl_table_ids(check->table);
    size_t common = 0, in_place = 0;

    for (size_t i = 0; i < ids.count; i++) {
        const char *id = ids.text + ids.start[i];
        if (check->party == VFL_GUEST) {
            if (vfl_dictionary_add(guest_ids, id) == VFL_NO_CODE)
                return vfl_no_memory(err);
            continue;
        }
        const uint32_t row = vfl_dictionary_find(guest_ids, id);
        common += row != VFL_NO_CODE;
        in_place += row == i;
    }
    if (check->party == VFL_GUEST || guest_ids->count == 0)
        return VFL_OK;
    printf("  %zu of its ids are the guest's too\n", common);
    if (common == 0)
        return vfl_fail(err, VFL_EINPUT,
                        "there are no common ids with the guest. Ids are compared "
                        "as text, so 007 and 7.0 are not 7");
    if (check->job->same_order && (in_place != ids.count || in_place != guest_ids->count))
        return vfl_fail(err, VFL_EINPUT,
                        "\"align\" is \"same_order\", but the file does not list "
                        "the guest's ids in the guest's order");
    return VFL_OK;
}

static vfl_status run_steps(vfl_dataset *data, vfl_dictionary *guest_ids, vfl_error *err)
{
    vfl_rows rows;

    VFL_TRY(vfl_dataset_read(data, err));
    VFL_TRY(all_rows(&rows, data, err));
    if (guest_ids != NULL)
        VFL_TRY(compare_ids(data, guest_ids, err));
    /* Which rows training holds out depends on the others' ids, so any row may be trained on. */
    VFL_TRY(vfl_dataset_split(data, rows, err));
    data->training_rows = rows;
    data->held_out_rows.count = 0;
    VFL_TRY(vfl_dataset_learn(data, VFL_CPU, err));
    printf("  features: %zu\n", vfl_encoder_features(data->encoder, NULL));
    if (data->job->party_count > VFL_FIRST_HOST) /* or else the job is one for vfl fit */
        VFL_TRY(vfl_dataset_check_width(data, err));
    VFL_TRY(vfl_dataset_encode(data, err));
    if (data->job->parties[data->party].validation == NULL)
        return VFL_OK;

    VFL_TRY(vfl_dataset_read_validation(data, err));
    VFL_TRY(all_rows(&rows, data, err));
    return vfl_dataset_encode_validation(data, rows, err);
}

static int check_party(const vfl_job *job, size_t party, vfl_dictionary *guest_ids)
{
    vfl_notes notes = {.speaker = job->parties[party].name};
    vfl_dataset data = {.job = job, .party = party, .notes = &notes};
    vfl_error err;
    const vfl_status status = run_steps(&data, guest_ids, &err);

    vfl_dataset_free(&data);
    vfl_notes_free(&notes);
    return vfl_exit_status(status, job->parties[party].name, &err);
}

static bool is_wanted(const vfl_job *job, size_t party)
{
    return job->one_party ? party == job->party : job->parties[party].data != NULL;
}

/* A party's failure does not keep the others from being checked. */
static int check_parties(const vfl_job *job)
{
    vfl_dictionary guest_ids = {0};
    size_t count = 0;
    int worst = 0;
    vfl_error err;

    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        count += is_wanted(job, party);
    if (count == 0)
        return vfl_exit_status(
            job->one_party ? vfl_fail(&err, VFL_EINPUT, "--party: the arbiter has no file to check")
                           : vfl_job_need_data(job, VFL_GUEST, &err),
            "vfl", &err);
    for (size_t party = VFL_GUEST; party < job->party_count; party++) {
        if (!is_wanted(job, party))
            continue;
        const int status = check_party(job, party, count > 1 ? &guest_ids : NULL);
        worst = status > worst ? status : worst;
    }
    vfl_dictionary_free(&guest_ids);
    return worst;
}

int vfl_command_check(vfl_names arguments)
{
    vfl_job *job = NULL;
    vfl_error err;

    setvbuf(stdout, NULL, _IOLBF, 0); /* to stay in step with the notes on standard error */
    const vfl_status status = vfl_job_from_arguments(&job, arguments, &err);
    const int code = status == VFL_OK ? check_parties(job) : vfl_exit_status(status, "vfl", &err);
    vfl_job_free(job);
    return code;
}
