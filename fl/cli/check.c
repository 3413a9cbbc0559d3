/* vfl check: each party's steps before training, on all the rows of its own file, with no peer. */
#include "core/encode/target.h"
#include "core/table/dictionary.h"
#include "fl/cli/commands.h"
#include "fl/cli/describe.h"
#include "fl/job/job.h"
#include "fl/protocol/privacy.h"

#include <stdio.h>
#include <string.h>

/* What checking one party holds. */
typedef struct {
    const vfl_job *job;
    size_t party;
    vfl_device device;
    vfl_notes notes;
    vfl_arena arena;
    vfl_table *table, *validation;
    vfl_encoder *encoder;
    vfl_labels labels;
    vfl_matrix x;
    vfl_dense *dense;
} party_check;

static vfl_status all_rows(vfl_rows *out, party_check *check, const vfl_table *table,
                           vfl_error *err)
{
    const size_t count = vfl_table_ids(table).count;
    uint32_t *index = VFL_NEW(&check->arena, uint32_t, count);

    if (index == NULL)
        return vfl_no_memory(err);
    for (uint32_t i = 0; i < count; i++)
        index[i] = i;
    *out = (vfl_rows){count, index};
    return VFL_OK;
}

static vfl_status encode(party_check *check, const vfl_table *table, vfl_rows rows, vfl_error *err)
{
    vfl_target target;

    if (check->party == VFL_GUEST)
        VFL_TRY(vfl_target_read(&target, &check->arena, table, rows, &check->labels, true, err));
    vfl_matrix_free(&check->x);
    return vfl_encoder_apply(check->encoder, &check->x, table, rows, false, &check->notes, err);
}

static vfl_status check_privacy(party_check *check, vfl_error *err)
{
    const char *name = check->notes.speaker;
    const size_t columns = vfl_matrix_columns(&check->x);
    size_t singled_out = 0;

    if (columns == 0)
        return VFL_OK;
    vfl_privacy_warn_small(&check->notes, name, check->x.rows, columns);
    VFL_TRY(vfl_dense_open(&check->dense, &check->device, &check->x, err));
    VFL_TRY(vfl_privacy_singled_out(&singled_out, check->dense, &check->x, err));
    vfl_dense_close(check->dense);
    check->dense = NULL;
    vfl_privacy_warn_singled_out(&check->notes, name, singled_out);
    return VFL_OK;
}

/* The guest is checked first and fills `guest_ids`, if any host follows. */
static vfl_status compare_ids(party_check *check, vfl_dictionary *guest_ids, vfl_error *err)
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

static vfl_status run_steps(party_check *check, vfl_dictionary *guest_ids, vfl_error *err)
{
    const vfl_job_party *party = &check->job->parties[check->party];
    vfl_rows rows;

    VFL_TRY(vfl_job_need_data(check->job, check->party, err));
    VFL_TRY(vfl_device_open(&check->device, VFL_DEVICE_CPU, 0, err));
    VFL_TRY(vfl_table_read(&check->table, party->data, &party->table, &check->notes, err));
    vfl_describe_table(check->table, party->name);
    if (guest_ids != NULL)
        VFL_TRY(compare_ids(check, guest_ids, err));

    VFL_TRY(all_rows(&rows, check, check->table, err));
    if (check->party == VFL_GUEST)
        VFL_TRY(vfl_labels_fit(&check->labels, &check->arena, check->table, rows,
                               check->job->model.family, party->event, &check->notes, err));
    VFL_TRY(vfl_encoder_fit(&check->encoder, check->table, rows, &party->encoding, &check->device,
                            &check->notes, err));
    printf("  features: %zu\n", vfl_encoder_features(check->encoder, NULL));
    VFL_TRY(encode(check, check->table, rows, err));
    if (check->party != VFL_GUEST)
        VFL_TRY(check_privacy(check, err));
    if (party->validation == NULL)
        return VFL_OK;

    VFL_TRY(vfl_encoder_read_table(check->encoder, &check->validation, party->validation,
                                   &party->table, &check->notes, err));
    vfl_describe_table(check->validation, party->name);
    VFL_TRY(all_rows(&rows, check, check->validation, err));
    return encode(check, check->validation, rows, err);
}

static int check_party(const vfl_job *job, size_t party, vfl_dictionary *guest_ids)
{
    party_check check = {job, party, .notes.speaker = job->parties[party].name};
    vfl_error err;
    const vfl_status status = run_steps(&check, guest_ids, &err);

    vfl_dense_close(check.dense);
    vfl_matrix_free(&check.x);
    vfl_encoder_free(check.encoder);
    vfl_table_free(check.table);
    vfl_table_free(check.validation);
    vfl_arena_free(&check.arena);
    vfl_notes_free(&check.notes);
    return vfl_exit_status(status, job->parties[party].name, &err);
}

static bool is_wanted(const vfl_job_party *party, const char *name)
{
    return name != NULL ? strcmp(party->name, name) == 0 : party->data != NULL;
}

/* A party's failure does not keep the others from being checked. */
static int check_parties(const vfl_job *job, const char *name)
{
    vfl_dictionary guest_ids = {0};
    size_t count = 0;
    int worst = 0;
    vfl_error err;

    for (size_t party = VFL_GUEST; party < job->party_count; party++)
        count += is_wanted(&job->parties[party], name);
    if (count == 0 && name != NULL)
        return vfl_exit_status(vfl_fail(&err, VFL_EINPUT,
                                        "--party: the job has no guest or host "
                                        "called \"%s\"",
                                        name),
                               "vfl", &err);
    if (count == 0)
        return vfl_exit_status(vfl_job_need_data(job, VFL_GUEST, &err), "vfl", &err);

    for (size_t party = VFL_GUEST; party < job->party_count; party++) {
        if (!is_wanted(&job->parties[party], name))
            continue;
        const int status = check_party(job, party, count > 1 ? &guest_ids : NULL);
        worst = status > worst ? status : worst;
    }
    vfl_dictionary_free(&guest_ids);
    return worst;
}

/* Take --party NAME out of the arguments, and read the job from the rest. */
static vfl_status read_arguments(vfl_job **job, const char **party, vfl_arena *arena,
                                 vfl_names arguments, vfl_error *err)
{
    vfl_names rest = {0, VFL_NEW(arena, const char *, arguments.count)};

    if (rest.items == NULL)
        return vfl_no_memory(err);
    for (size_t i = 0; i < arguments.count; i++) {
        if (strcmp(arguments.items[i], "--party") != 0)
            rest.items[rest.count++] = arguments.items[i];
        else if (++i < arguments.count && *party == NULL)
            *party = arguments.items[i];
        else
            return vfl_fail(err, VFL_EINPUT, "--party takes one name: guest, or a host's");
    }
    return vfl_job_from_arguments(job, rest, err);
}

int vfl_command_check(vfl_names arguments)
{
    vfl_arena arena = {0};
    vfl_job *job = NULL;
    const char *party = NULL;
    vfl_error err;

    setvbuf(stdout, NULL, _IOLBF, 0); /* to stay in step with the notes on standard error */
    const vfl_status status = read_arguments(&job, &party, &arena, arguments, &err);
    const int code =
        status == VFL_OK ? check_parties(job, party) : vfl_exit_status(status, "vfl", &err);
    vfl_job_free(job);
    vfl_arena_free(&arena);
    return code;
}
