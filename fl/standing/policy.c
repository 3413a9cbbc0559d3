#include "fl/standing/policy.h"

#include "core/base/json.h"
#include "core/table/dates.h"
#include "fl/job/address.h"
#include "fl/job/keys.h"
#include "fl/job/rules.h"
#include "fl/net/call.h"
#include "fl/net/identity.h"
#include "fl/net/rank.h"
#include "fl/output/record.h"

#include <sodium.h>
#include <string.h>
#include <strings.h>

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A policy has the keys of a job's hosts[], and these. */
static const char *const *const job_keys =
    LIST("arbiter", "hosts", "crypto", "privacy", "device", "timeout", "wait", "audit", "proxy",
         "state", "allow_unconverged");
static const vfl_key limits[] = {
    {"max_runs", .type = VFL_KEY_COUNT, .offset = offsetof(vfl_policy_guest, max_runs),
     .fallback = "100", .most = 1e12},
    {"until", .type = VFL_KEY_DATE, .offset = offsetof(vfl_policy_guest, until)},
};
static const vfl_key http_key = {"http", .type = VFL_KEY_TEXT,
                                 .offset = offsetof(vfl_policy, http)};

/* In a guest's entry, these are the guest's own. */
static const char *const *const guest_keys =
    LIST("name", "identity", "certificate_authority", "certificate_name");
/* These are the same for every guest. */
static const char *const *const top_keys = LIST("guests", "http", "state", "listen", "address",
                                                "identity_file", "certificate", "certificate_key");

/* Of one guest's job, while it is put together. */
typedef struct {
    vfl_policy *policy;
    vfl_policy_guest *guest;
    cJSON *own, *theirs; /* our entry, and the guest's */
    bool ok;
} draft;

static bool is_among(const char *const *names, const char *name)
{
    while (*names != NULL && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

static cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static void replace(bool *ok, cJSON *object, const char *key, cJSON *item)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    vfl_json_put(ok, object, key, item);
}

static vfl_status store(const vfl_key *key, void *object, vfl_arena *arena, const cJSON *value,
                        const char *prefix, vfl_error *err)
{
    const vfl_status status = vfl_key_store(key, object, arena, value, "", err);

    if (status == VFL_EINPUT)
        vfl_explain(err, "%s%s %s", prefix, key->name, err->message);
    return status;
}

static vfl_status unknown_key(vfl_arena *arena, const char *name, const char *prefix,
                              vfl_error *err)
{
    const char *nearest = vfl_key_nearest(arena, VFL_IN_HOST, name), *host = "hosts[].";

    if (vfl_key_find(~0U, name) != NULL)
        return vfl_fail(err, VFL_EINPUT, "%s%s is for the guest's job to set, not for a policy",
                        prefix, name);
    return vfl_fail(err, VFL_EINPUT,
                    "unknown key \"%s%s\"; a policy has guests, max_runs, until, http, and a "
                    "host's keys, such as \"%s\"",
                    prefix, name,
                    strncmp(nearest, host, strlen(host)) == 0 ? nearest + strlen(host) : "columns");
}

/* `prefix` is empty at the top of the policy. */
static vfl_status take_item(draft *d, const cJSON *item, const char *prefix, vfl_error *err)
{
    const char *name = item->string;
    const bool in_entry = prefix[0] != '\0';
    const vfl_key *key = vfl_key_find(VFL_IN_HOST, name);
    vfl_arena *arena = &d->policy->arena;
    vfl_job_party trial;

    if (in_entry && is_among(top_keys, name))
        return vfl_fail(err, VFL_EINPUT, "%s%s belongs at the top of the policy", prefix, name);
    if (strcmp(name, "guests") == 0 || strcmp(name, http_key.name) == 0)
        return VFL_OK;
    for (size_t k = 0; k < VFL_COUNT(limits); k++)
        if (strcmp(name, limits[k].name) == 0)
            return store(&limits[k], d->guest, arena, item, prefix, err);
    if (is_among(job_keys, name)) {
        replace(&d->ok, d->guest->json, name, cJSON_Duplicate(item, true));
        return VFL_OK;
    }
    if (key == NULL)
        return unknown_key(arena, name, prefix, err);
    VFL_TRY(store(key, &trial, arena, item, prefix, err));
    if (strcmp(name, "columns") == 0 && cJSON_IsArray(item) && item->child == NULL)
        return vfl_fail(err, VFL_EINPUT, "%scolumns is empty: list some, or leave it out for all",
                        prefix);
    replace(&d->ok, in_entry && is_among(guest_keys, name) ? d->theirs : d->own, name,
            cJSON_Duplicate(item, true));
    return VFL_OK;
}

static vfl_status name_guest(draft *d, const char *prefix, vfl_error *err)
{
    const char *name = cJSON_GetStringValue(member(d->theirs, "name"));
    const bool certified = cJSON_IsString(member(d->theirs, "certificate_authority"));

    if (name == NULL || !vfl_is_safe_name(name))
        return vfl_fail(err, VFL_EINPUT,
                        "%sname must start with a letter or digit, go on with those, spaces, "
                        "\"-\", \"_\" or \".\", and take at most %d bytes",
                        prefix, VFL_MAX_NAME);
    d->guest->name = vfl_arena_printf(&d->policy->arena, "%s", name);
    cJSON_DeleteItemFromObjectCaseSensitive(d->theirs, "name");
    if (!cJSON_IsString(member(d->theirs, certified ? "certificate_name" : "identity")))
        return vfl_fail(err, VFL_EINPUT,
                        "%sidentity is required, or else both certificate_authority and "
                        "certificate_name",
                        prefix);
    return vfl_arena_check(&d->policy->arena, err);
}

/* A job pins every party, but a policy need not repeat our own identity. */
static vfl_status pin_ourselves(draft *d, vfl_error *err)
{
    const char *file = cJSON_GetStringValue(member(d->own, "identity_file"));
    vfl_notes unspoken = {0};
    vfl_key_pair keys;

    if (file == NULL && member(d->own, "certificate") == NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "identity_file is required, unless there is a certificate: make one with "
                        "vfl identity");
    if (file == NULL || member(d->own, "identity") != NULL)
        return VFL_OK;
    const vfl_status status = vfl_identity_read(&keys, file, &unspoken, err);
    if (status == VFL_OK)
        replace(&d->ok, d->own, "identity",
                cJSON_CreateString(vfl_identity_show(keys.public_key).text));
    sodium_memzero(&keys, sizeof keys);
    vfl_notes_free(&unspoken);
    return status;
}

static vfl_status place_ourselves(draft *d, vfl_error *err)
{
    cJSON *job = d->guest->json, *hosts = member(job, "hosts");
    const bool arbiter = strcmp(d->policy->name, "arbiter") == 0;

    if (hosts != NULL && !cJSON_IsArray(hosts))
        return vfl_fail(err, VFL_EINPUT, "hosts must be a list of objects, in [ ]");
    if (arbiter && (cJSON_GetArraySize(hosts) == 0 || member(job, "arbiter") != NULL))
        return vfl_fail(
            err, VFL_EINPUT,
            "an arbiter's policy lists the \"hosts\" of each guest, and no \"arbiter\"");
    if (arbiter) {
        cJSON_DeleteItemFromObjectCaseSensitive(d->own, "name");
        vfl_json_put(&d->ok, job, "arbiter", cJSON_Duplicate(d->own, true));
        return VFL_OK;
    }
    if (hosts == NULL)
        hosts = vfl_json_put(&d->ok, job, "hosts", cJSON_CreateArray());
    vfl_json_put(&d->ok, hosts, NULL, cJSON_Duplicate(d->own, true));
    if (!cJSON_IsObject(member(job, "arbiter")))
        vfl_json_put(&d->ok, job, "protocol", cJSON_CreateString("two_party"));
    return VFL_OK;
}

/* One whose numbers print to the last digit, as cJSON's own do not. NULL when memory runs out.
 * NOLINTNEXTLINE(misc-no-recursion): no deeper than VFL_JSON_MOST_DEPTH. */
static cJSON *exact_copy(const cJSON *json)
{
    cJSON *copy =
        cJSON_IsNumber(json) ? vfl_json_number(json->valuedouble) : cJSON_Duplicate(json, false);
    bool ok = true;

    for (const cJSON *item = json->child; item != NULL; item = item->next)
        vfl_json_put(&ok, copy, cJSON_IsObject(json) ? item->string : NULL, exact_copy(item));
    if (ok)
        return copy;
    cJSON_Delete(copy);
    return NULL;
}

vfl_status vfl_policy_read_job(vfl_job **out, const vfl_policy *policy,
                               const vfl_policy_guest *guest, const cJSON *json, bool resume,
                               vfl_error *err)
{
    static const char prefix[] = "the job: ";
    cJSON *copy = exact_copy(json);
    char *text = cJSON_PrintUnformatted(copy);
    const char *words[] = {text, "--party", policy->name, "--resume"};

    cJSON_Delete(copy);
    *out = NULL;
    if (text == NULL)
        return vfl_no_memory(err);
    const vfl_status status = vfl_job_from_arguments(out, (vfl_names){3U + resume, words}, err);
    cJSON_free(text);
    if (status != VFL_OK && strncmp(err->message, prefix, strlen(prefix)) == 0)
        memmove(err->message, err->message + strlen(prefix), sizeof err->message - strlen(prefix));
    VFL_TRY(status);
    (*out)->guest_name = guest->name;
    (*out)->max_runs = guest->max_runs;
    return VFL_OK;
}

static vfl_status fill_draft(draft *d, const cJSON *top, const cJSON *entry, const char *prefix,
                             vfl_error *err)
{
    vfl_policy_guest *guest = d->guest;

    if (!d->ok)
        return vfl_no_memory(err);
    for (size_t k = 0; k < VFL_COUNT(limits); k++)
        VFL_TRY(store(&limits[k], guest, &d->policy->arena, NULL, "", err));
    for (const cJSON *item = top->child; item != NULL; item = item->next)
        VFL_TRY(take_item(d, item, "", err));
    for (const cJSON *item = entry->child; item != NULL; item = item->next)
        VFL_TRY(take_item(d, item, prefix, err));
    VFL_TRY(name_guest(d, prefix, err));
    VFL_TRY(pin_ourselves(d, err));
    VFL_TRY(place_ourselves(d, err));
    vfl_json_put(&d->ok, guest->json, "output", cJSON_CreateString("."));
    if (!d->ok)
        return vfl_no_memory(err);
    const vfl_status status =
        vfl_policy_read_job(&guest->job, d->policy, guest, guest->json, false, err);
    if (status != VFL_OK)
        return vfl_fail(err, status, "for the guest \"%s\": %s", guest->name, err->message);
    if (guest->job->party != VFL_ARBITER && guest->job->parties[guest->job->party].data == NULL)
        return vfl_fail(err, VFL_EINPUT, "data is required: the host's file");
    return VFL_OK;
}

static bool same_text(const char *a, const char *b)
{
    return a != NULL && b != NULL && strcasecmp(a, b) == 0;
}

/* A caller who passed for two guests could use the runs of both. */
static vfl_status check_distinct(const vfl_policy *policy, const vfl_policy_guest *guest,
                                 vfl_error *err)
{
    const vfl_job_party *ours = &guest->job->parties[VFL_GUEST];

    for (const vfl_policy_guest *other = policy->guests; other < guest; other++) {
        const vfl_job_party *theirs = &other->job->parties[VFL_GUEST];
        const bool both_pinned = ours->identity != NULL && theirs->identity != NULL;
        if (same_text(guest->name, other->name))
            return vfl_fail(err, VFL_EINPUT, "two guests are named \"%s\"", guest->name);
        if (both_pinned ? same_text(ours->identity, theirs->identity)
                        : same_text(ours->certificate_name, theirs->certificate_name))
            return vfl_fail(err, VFL_EINPUT, "the guests \"%s\" and \"%s\" have the same %s",
                            other->name, guest->name,
                            both_pinned ? "identity" : "certificate_name");
    }
    return VFL_OK;
}

static vfl_status add_guest(vfl_policy *policy, const cJSON *top, const cJSON *entry,
                            vfl_error *err)
{
    char prefix[32];
    vfl_policy_guest *guest = &policy->guests[policy->guest_count];

    snprintf(prefix, sizeof prefix, "guests.%zu.", policy->guest_count++);
    if (!cJSON_IsObject(entry))
        return vfl_fail(err, VFL_EINPUT, "each of the guests must be an object, in { }");
    draft d = {.policy = policy, .guest = guest, .own = cJSON_CreateObject()};
    d.ok = d.own != NULL;
    guest->json = cJSON_CreateObject();
    d.theirs = vfl_json_put(&d.ok, guest->json, "guest", cJSON_CreateObject());
    const vfl_status status = fill_draft(&d, top, entry, prefix, err);
    cJSON_Delete(d.own);
    return status == VFL_OK ? check_distinct(policy, guest, err) : status;
}

static vfl_status read_policy(vfl_policy *policy, const cJSON *top, vfl_error *err)
{
    const char *name = cJSON_GetStringValue(member(top, "name"));
    const cJSON *guests = member(top, "guests");
    const size_t count = cJSON_IsArray(guests) ? (size_t)cJSON_GetArraySize(guests) : 0;
    vfl_address parsed;

    if (name == NULL || strcasecmp(name, "guest") == 0)
        return vfl_fail(err, VFL_EINPUT,
                        "name is required: what the guests' jobs call this host, or \"arbiter\"");
    if (count == 0 || count > VFL_MOST_GUESTS)
        return vfl_fail(err, VFL_EINPUT, "guests must be a list of 1 to %d objects, in [ ]",
                        VFL_MOST_GUESTS);
    policy->name = vfl_arena_printf(&policy->arena, "%s", name);
    policy->guests = VFL_NEW(&policy->arena, vfl_policy_guest, count);
    VFL_TRY(vfl_arena_check(&policy->arena, err));
    VFL_TRY(store(&http_key, policy, &policy->arena, member(top, http_key.name), "", err));
    if (policy->http != NULL && !vfl_address_parse(&parsed, policy->http))
        return vfl_fail(err, VFL_EINPUT, "http must be HOST:PORT, such as 127.0.0.1:9100");
    for (const cJSON *entry = guests->child; entry != NULL; entry = entry->next)
        VFL_TRY(add_guest(policy, top, entry, err));

    const vfl_job *job = policy->guests[0].job;
    policy->listen = vfl_party_port(&job->parties[job->party]);
    policy->state = job->state;
    if (policy->listen == NULL)
        return vfl_fail(err, VFL_EINPUT, "listen is required, such as 0.0.0.0:7001");
    if (policy->state == NULL)
        return vfl_fail(err, VFL_EINPUT, "state is required: a folder for the runs and the counts");
    return VFL_OK;
}

vfl_status vfl_policy_parse(vfl_policy *out, const char *text, size_t length, const char *file,
                            vfl_error *err)
{
    cJSON *top = NULL;

    *out = (vfl_policy){0};
    VFL_TRY(vfl_json_parse(&top, text, length, file, err));
    const vfl_status status = read_policy(out, top, err);
    cJSON_Delete(top);
    return status == VFL_OK ? VFL_OK : vfl_fail(err, status, "%s: %s", file, err->message);
}

void vfl_policy_free(vfl_policy *policy)
{
    for (size_t i = 0; i < policy->guest_count; i++) {
        cJSON_Delete(policy->guests[i].json);
        vfl_job_free(policy->guests[i].job);
    }
    vfl_arena_free(&policy->arena);
}

const vfl_policy_guest *vfl_policy_find(const vfl_policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->guest_count; i++)
        if (strcmp(policy->guests[i].name, name) == 0)
            return &policy->guests[i];
    return NULL;
}

vfl_status vfl_policy_check_date(const vfl_policy_guest *guest, vfl_error *err)
{
    vfl_timestamp today = vfl_timestamp_now();

    today.text[strlen("2030-01-31")] = '\0';
    if (guest->until == NULL || vfl_day_of_setting(today.text) <= vfl_day_of_setting(guest->until))
        return VFL_OK;
    vfl_explain(err, "the guest's access has ended: its \"until\" is %s", guest->until);
    return vfl_refuse_openly(err);
}

bool vfl_policy_same_guest(const vfl_policy_guest *a, const vfl_policy_guest *b)
{
    return cJSON_Compare(member(a->json, "guest"), member(b->json, "guest"), true);
}

/* The job, less the keys that a look-up does not read from it. NULL when memory runs out. */
static cJSON *for_lookups(const vfl_policy_guest *guest)
{
    cJSON *json = cJSON_Duplicate(guest->json, true), *hosts = member(json, "hosts");
    cJSON *own = cJSON_GetArrayItem(hosts, cJSON_GetArraySize(hosts) - 1);
    const char *const *key =
        LIST("max_scores", "min_rows", "max_passes", "disclose", "bins", "binning",
             "min_level_rows", "winsorise", "certificate", "certificate_key");

    for (; *key != NULL; key++)
        cJSON_DeleteItemFromObjectCaseSensitive(own, *key);
    return json;
}

bool vfl_policy_same_lookups(const vfl_policy_guest *a, const vfl_policy_guest *b)
{
    cJSON *first = for_lookups(a), *second = for_lookups(b);
    const bool same = cJSON_Compare(first, second, true);

    cJSON_Delete(first);
    cJSON_Delete(second);
    return same;
}
