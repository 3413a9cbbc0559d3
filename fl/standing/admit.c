#include "fl/standing/admit.h"

#include "core/base/json.h"
#include "core/encode/bins.h"
#include "core/table/cell.h"
#include "fl/job/proposal.h"
#include "fl/output/model.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

const char *const vfl_call_commands[VFL_CALL_KINDS] = {
    [VFL_CALL_TO_TRAIN] = "train",         [VFL_CALL_TO_PREDICT] = "predict",
    [VFL_CALL_TO_SERVE] = "serve",         [VFL_CALL_TO_MATCH] = "match",
    [VFL_CALL_TO_COUNT] = "match --count",
};

/* These messages hold only what the guest sent, and its own limits. */
#define refuse(err, ...) (vfl_explain(err, __VA_ARGS__), vfl_refuse_openly(err), VFL_EINPUT)

vfl_status vfl_call_kind_of(vfl_call_kind *out, const vfl_call_head *head, vfl_error *err)
{
    for (*out = 0; *out < VFL_CALL_KINDS; ++*out)
        if (strcmp(head->command, vfl_call_commands[*out]) == 0)
            return VFL_OK;
    return refuse(err, "its release of vfl has no command \"%s\"", head->command);
}

static cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static void copy_into(bool *ok, cJSON *object, const cJSON *item)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object, item->string);
    vfl_json_put(ok, object, item->string, cJSON_Duplicate(item, true));
}

static void merge_settings(bool *ok, cJSON *job, const cJSON *proposal)
{
    cJSON_DeleteItemFromObjectCaseSensitive(job, "protocol");
    cJSON_DeleteItemFromObjectCaseSensitive(job, "crypto");
    for (const cJSON *item = proposal->child; item != NULL; item = item->next) {
        cJSON *section = member(job, item->string);
        if (strcmp(item->string, "hosts") == 0)
            continue;
        if (!cJSON_IsObject(section) || !cJSON_IsObject(item)) {
            copy_into(ok, job, item);
            continue;
        }
        for (const cJSON *inner = item->child; inner != NULL; inner = inner->next)
            copy_into(ok, section, inner);
    }
}

/* The policy's bins stand. The guest's columns are taken as they are, and narrowed later. */
static void merge_own_entry(bool *ok, cJSON *own, const cJSON *proposed)
{
    cJSON_DeleteItemFromObjectCaseSensitive(own, "columns");
    cJSON_DeleteItemFromObjectCaseSensitive(own, "exclude");
    for (const cJSON *item = proposed->child; item != NULL; item = item->next)
        if (member(own, item->string) == NULL || cJSON_IsNull(member(own, item->string)))
            copy_into(ok, own, item);
}

/* The hosts are those that the guest lists, in its order, each with the policy's entry. */
static vfl_status merge_hosts(bool *ok, cJSON *job, const vfl_policy *policy,
                              const vfl_policy_guest *guest, const cJSON *proposal, vfl_error *err)
{
    const vfl_job *known = guest->job;

    cJSON_DeleteItemFromObjectCaseSensitive(job, "hosts");
    cJSON *hosts = vfl_json_put(ok, job, "hosts", cJSON_CreateArray());
    for (const cJSON *host = member(proposal, "hosts")->child; host != NULL; host = host->next) {
        const char *name = member(host, "name")->valuestring;
        size_t party = VFL_FIRST_HOST;
        while (party < known->party_count && strcmp(known->parties[party].name, name) != 0)
            party++;
        if (party == known->party_count)
            return refuse(err, "its policy does not list \"%s\" among the guest's \"hosts\"",
                          vfl_excerpt_of(name).text);
        const cJSON *listed =
            cJSON_GetArrayItem(member(guest->json, "hosts"), (int)(party - VFL_FIRST_HOST));
        cJSON *entry = vfl_json_put(ok, hosts, NULL, cJSON_Duplicate(listed, true));
        copy_into(ok, entry, member(host, "name"));
        if (entry != NULL && strcmp(name, policy->name) == 0)
            merge_own_entry(ok, entry, host);
    }
    return VFL_OK;
}

static vfl_status read_merged(vfl_job **out, const vfl_policy *policy,
                              const vfl_policy_guest *guest, const vfl_call *call,
                              const cJSON *proposal, vfl_error *err)
{
    const char *protocol = cJSON_GetStringValue(member(proposal, "protocol"));

    if (guest->job->two_party && (protocol == NULL || strcasecmp(protocol, "two_party") != 0))
        return refuse(err, "its policy names no \"arbiter\" for the guest, so the job must have "
                           "\"protocol\": \"two_party\"");
    cJSON *json = cJSON_Duplicate(guest->json, true);
    if (json == NULL)
        return vfl_no_memory(err);
    bool ok = true;
    merge_settings(&ok, json, proposal);
    vfl_status status = merge_hosts(&ok, json, policy, guest, proposal, err);
    if (status == VFL_OK && !ok)
        status = vfl_no_memory(err);
    if (status == VFL_OK)
        status = vfl_policy_read_job(out, policy, guest, json, call->head.resuming, err);
    cJSON_Delete(json);
    if (status == VFL_EINPUT)
        vfl_refuse_openly(err);
    return status;
}

/* The list's own spelling of a column's name, or NULL. As in a file, an exact match comes first. */
static const char *find_column(vfl_names list, const char *name)
{
    const char *found = NULL;

    for (size_t i = 0; i < list.count; i++) {
        if (strcmp(list.items[i], name) == 0)
            return list.items[i];
        if (strcasecmp(list.items[i], name) == 0)
            found = list.items[i];
    }
    return found;
}

/* Of a column that the guest names: the policy's spelling of it, or NULL if it may not be used. */
static const char *allowed_column(const vfl_table_options *allowed, const char *name)
{
    if (find_column(allowed->exclude, name) != NULL)
        return NULL;
    return allowed->columns.count > 0 ? find_column(allowed->columns, name) : name;
}

/* A name that the policy does not allow never reaches the file, whose reader would say whether the
 * column exists. */
static vfl_status narrow_columns(vfl_job *job, const vfl_table_options *allowed, vfl_error *err)
{
    vfl_table_options *own = &job->parties[job->party].table;
    const bool chosen = own->columns.count > 0;
    const vfl_names asked = chosen ? own->columns : allowed->columns;
    vfl_names kept = {0, VFL_NEW(&job->arena, const char *, asked.count)};

    VFL_TRY(vfl_arena_check(&job->arena, err));
    for (size_t i = 0; i < asked.count; i++) {
        const char *name = allowed_column(allowed, asked.items[i]);
        if (name == NULL && chosen)
            return refuse(err, "\"%s\" is not among the \"columns\" that the guest may use",
                          vfl_excerpt_of(asked.items[i]).text);
        if (name != NULL && find_column(own->exclude, name) == NULL)
            kept.items[kept.count++] = name;
    }
    if (asked.count > 0 && kept.count == 0)
        return refuse(err, "none is left of the \"columns\" that the guest may use");
    own->columns = kept;
    own->exclude = vfl_names_join(&job->arena, allowed->exclude,
                                  asked.count > 0 ? (vfl_names){0} : own->exclude);
    return vfl_arena_check(&job->arena, err);
}

const char *vfl_run_folder(vfl_job *job, const char *run)
{
    return vfl_arena_printf(&job->arena, "%s/runs/%s/%s", job->state, job->guest_name, run);
}

static bool has_model(vfl_job *job, const char *folder)
{
    const char *path =
        vfl_arena_printf(&job->arena, "%s/%s/model.json", folder, job->parties[job->party].name);

    return path != NULL && access(path, F_OK) == 0;
}

/* The policy may have taken a column away since the run. */
static vfl_status check_stored_columns(const vfl_job *job, const vfl_table_options *allowed,
                                       vfl_error *err)
{
    vfl_arena arena = {0};
    vfl_model model = {0};
    vfl_status status =
        vfl_model_read(&model, &arena, job->output, job->parties[job->party].name, err);

    for (size_t c = 0; status == VFL_OK && c < vfl_encoder_columns(model.encoder); c++) {
        const vfl_column_summary column = vfl_column_about(model.encoder, c);
        if (column.dropped == NULL && allowed_column(allowed, column.name) == NULL)
            status = vfl_refuse(
                err, "the run has a column that is no longer among the guest's \"columns\"",
                "the run has \"%s\", which is no longer among the guest's \"columns\"",
                vfl_excerpt_of(column.name).text);
    }
    vfl_model_free_encoders(&model);
    vfl_arena_free(&arena);
    return status;
}

static vfl_status place_scoring(vfl_job *job, const vfl_table_options *allowed, const char *run,
                                vfl_error *err)
{
    if (!job->parties[job->party].allow_scoring)
        return refuse(err, "the guest's allow_scoring is false");
    if (!has_model(job, job->output))
        return refuse(err, "it holds no run %s for this guest", run);
    return check_stored_columns(job, allowed, err);
}

static vfl_status place_training(vfl_job *job, const vfl_call_runs *runs, vfl_error *err)
{
    if (has_model(job, job->output))
        return refuse(err, "it holds the run %s already", runs->run);
    if (job->train.warm_start == NULL)
        return VFL_OK;
    /* A guest that names no run has no model to start from, and will not ask for ours. */
    const bool named = runs->warm_start[0] != '\0';
    job->train.warm_start = vfl_run_folder(job, named ? runs->warm_start : runs->run);
    VFL_TRY(vfl_arena_check(&job->arena, err));
    if (named && !has_model(job, job->train.warm_start))
        return refuse(err, "it holds no run %s for this guest, which train.warm_start needs",
                      runs->warm_start);
    return VFL_OK;
}

static vfl_status apply_limits(vfl_job *job, const vfl_job *policy, vfl_call_kind kind,
                               const vfl_call_runs *runs, vfl_error *err)
{
    const vfl_table_options *allowed = &policy->parties[policy->party].table;

    if (job->key_bits < policy->key_bits)
        return refuse(err, "the job's crypto.key_bits is %u, and its policy needs at least %u",
                      job->key_bits, policy->key_bits);
    if (runs->run[0] == '\0')
        return refuse(err,
                      "the guest names no run: its output folder has no model that it can read");
    job->output = vfl_run_folder(job, runs->run);
    VFL_TRY(vfl_arena_check(&job->arena, err));
    if (job->party == VFL_ARBITER)
        return kind == VFL_CALL_TO_SERVE ? refuse(err, "the arbiter has no part in serving")
                                         : VFL_OK;
    VFL_TRY(narrow_columns(job, allowed, err));
    if (kind == VFL_CALL_TO_MATCH || kind == VFL_CALL_TO_COUNT)
        return VFL_OK;
    if (kind == VFL_CALL_TO_TRAIN)
        return place_training(job, runs, err);
    if (kind == VFL_CALL_TO_SERVE)
        vfl_job_for_serving(job);
    return place_scoring(job, allowed, runs->run, err);
}

vfl_status vfl_admit(vfl_job **out, const vfl_policy *policy, const vfl_policy_guest *guest,
                     const vfl_call *call, vfl_error *err)
{
    cJSON *proposal = NULL;
    vfl_call_kind kind = VFL_CALL_KINDS;

    *out = NULL;
    VFL_TRY(vfl_call_kind_of(&kind, &call->head, err));
    vfl_status status =
        vfl_proposal_read(&proposal, call->proposal, call->head.proposal_bytes, err);
    if (status == VFL_OK)
        status = read_merged(out, policy, guest, call, proposal, err);
    cJSON_Delete(proposal);
    if (status == VFL_OK)
        status = apply_limits(*out, guest->job, kind, &call->head.runs, err);
    if (status != VFL_OK) {
        vfl_job_free(*out);
        *out = NULL;
    }
    return status;
}
