/* Reading a job: the defaults, then the file, then each --set, all through the table of keys. */
#include "fl/job/job.h"

#include "core/base/json.h"
#include "core/link/link.h"
#include "fl/job/arguments.h"
#include "fl/job/keys.h"
#include "fl/job/match_keys.h"
#include "fl/job/rules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define JOB_FILE_LIMIT (16U << 20)
#define DEFAULT_MIN_ROWS 100   /* of a host between companies */
#define DEFAULT_MAX_PASSES 500 /* likewise */

/* Where values come from. */
typedef struct {
    vfl_job *job;
    const char *name;   /* the job file, or "--set" */
    const char *folder; /* of relative input paths: empty, or ending in a slash */
} source;

/* One object of the job. */
typedef struct {
    unsigned in;
    void *object;
    char prefix[32]; /* for messages: "", "model." or "hosts.0." */
} place;

static vfl_status set_defaults(vfl_job *job, unsigned in, void *object, vfl_error *err)
{
    for (const vfl_key *key = vfl_keys; key < vfl_keys + vfl_key_count; key++)
        if ((key->in & in) != 0 && key->type != VFL_KEY_SECTION)
            VFL_TRY(vfl_key_store(key, object, &job->arena, NULL, "", err));
    return VFL_OK;
}

static vfl_status add_party(vfl_job *job, unsigned in, const char *name, vfl_error *err)
{
    vfl_job_party *party = &job->parties[job->party_count++];

    *party = (vfl_job_party){.name = name, .allow_scoring = true};
    return set_defaults(job, in, party, err);
}

static place section_place(vfl_job *job, const vfl_key *section)
{
    place at = {section->opens, job, ""};

    if (at.in == VFL_IN_ARBITER || at.in == VFL_IN_GUEST)
        at.object = &job->parties[at.in == VFL_IN_GUEST ? VFL_GUEST : VFL_ARBITER];
    snprintf(at.prefix, sizeof at.prefix, "%s.", section->name);
    return at;
}

/* Host number `index`, which is added if it is the next one. */
static vfl_status host_place(const source *from, place *out, size_t index, vfl_error *err)
{
    vfl_job *job = from->job;

    if (index >= VFL_MAX_HOSTS)
        return vfl_fail(err, VFL_EINPUT, "%s: hosts must list at most %d hosts", from->name,
                        VFL_MAX_HOSTS);
    if (VFL_FIRST_HOST + index == job->party_count)
        VFL_TRY(add_party(job, VFL_IN_HOST, NULL, err));
    *out = (place){VFL_IN_HOST, &job->parties[VFL_FIRST_HOST + index], ""};
    snprintf(out->prefix, sizeof out->prefix, "hosts.%zu.", index);
    return VFL_OK;
}

static vfl_status find_key(const source *from, const vfl_key **out, const place *at,
                           const char *name, vfl_error *err)
{
    *out = vfl_key_find(at->in, name);
    if (*out != NULL)
        return VFL_OK;
    if (strcmp(name, "allow_small_batches") == 0)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: guest.allow_small_batches is gone; for public data, set "
                        "privacy.policy to \"warn\" instead",
                        from->name);
    const char *nearest = vfl_key_nearest(&from->job->arena, at->in, name);
    return vfl_fail(err, VFL_EINPUT, "%s: unknown key \"%s%s\"; did you mean \"%s\"%s?", from->name,
                    at->prefix, name, nearest,
                    strchr(name, '.') != NULL ? ", written as nested objects" : "");
}

static vfl_status read_value(const source *from, const place *at, const vfl_key *key,
                             const cJSON *value, vfl_error *err)
{
    const vfl_status status =
        vfl_key_store(key, at->object, &from->job->arena, value, from->folder, err);

    from->job->scorecard.wanted |= at->in == VFL_IN_SCORECARD;
    if (status != VFL_EINPUT)
        return status;
    char *given = cJSON_PrintUnformatted(value);
    vfl_explain(err, "%s: %s%s %s, but it is %.80s", from->name, at->prefix, key->name,
                err->message, given != NULL ? given : "something else");
    cJSON_free(given);
    return status;
}

/* An object below the top. Keys that it leaves out keep their values; null resets them all. */
static vfl_status read_object(const source *from, const place *at, const cJSON *object,
                              vfl_error *err)
{
    const vfl_key *key = NULL;

    if (at->in == VFL_IN_SCORECARD)
        from->job->scorecard.wanted = !cJSON_IsNull(object);
    if (cJSON_IsNull(object))
        return set_defaults(from->job, at->in, at->object, err);
    if (!cJSON_IsObject(object))
        return vfl_fail(err, VFL_EINPUT, "%s: %.*s must be an object, in { }", from->name,
                        (int)strlen(at->prefix) - 1, at->prefix);
    for (const cJSON *item = object->child; item != NULL; item = item->next) {
        VFL_TRY(find_key(from, &key, at, item->string, err));
        VFL_TRY(read_value(from, at, key, item, err));
    }
    return VFL_OK;
}

static vfl_status read_hosts(const source *from, const cJSON *list, vfl_error *err)
{
    place at;

    if (!cJSON_IsArray(list) && !cJSON_IsNull(list))
        return vfl_fail(err, VFL_EINPUT, "%s: hosts must be a list of objects, in [ ]", from->name);
    from->job->party_count = VFL_FIRST_HOST;
    for (const cJSON *host = list->child; host != NULL; host = host->next) {
        VFL_TRY(host_place(from, &at, from->job->party_count - VFL_FIRST_HOST, err));
        VFL_TRY(read_object(from, &at, host, err));
    }
    return VFL_OK;
}

static vfl_status read_key(const source *from, const place *at, const vfl_key *key,
                           const cJSON *value, vfl_error *err)
{
    if (key->type != VFL_KEY_SECTION)
        return read_value(from, at, key, value, err);
    if (key->opens == VFL_IN_HOST)
        return read_hosts(from, value, err);
    const place inner = section_place(from->job, key);
    return read_object(from, &inner, value, err);
}

static vfl_status read_top(const source *from, const cJSON *json, vfl_error *err)
{
    const place top = {VFL_IN_TOP, from->job, ""};
    const vfl_key *key = NULL;

    if (!cJSON_IsObject(json))
        return vfl_fail(err, VFL_EINPUT, "%s: a job must be an object, in { }", from->name);
    for (const cJSON *item = json->child; item != NULL; item = item->next) {
        VFL_TRY(find_key(from, &key, &top, item->string, err));
        VFL_TRY(read_key(from, &top, key, item, err));
    }
    return VFL_OK;
}

/* Such as /dev/stdin, or a shell's <(...): no other process can read it, and it has no folder. */
static bool is_stream(const char *path)
{
    struct stat file;

    return strcmp(path, "/dev/stdin") == 0 || strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
           (stat(path, &file) == 0 && S_ISFIFO(file.st_mode));
}

/* The text also takes the place of `stream`, the job's path, in job->arguments. */
static vfl_status keep_text(vfl_job *job, const char *stream, const cJSON *json, vfl_error *err)
{
    char *text = cJSON_PrintUnformatted(json);

    if (text == NULL)
        return vfl_no_memory(err);
    job->text = vfl_arena_printf(&job->arena, "%s", text);
    cJSON_free(text);
    for (size_t i = 0; i < job->arguments.count; i++)
        if (job->arguments.items[i] == stream)
            job->arguments.items[i] = job->text;
    return vfl_arena_check(&job->arena, err);
}

/* `word` is a path, or else the JSON itself. *name is what messages call it. */
static vfl_status read_file(vfl_job *job, const char **name, const char *word, vfl_error *err)
{
    const bool is_text = word[0] == '{' && access(word, F_OK) != 0, stream = is_stream(word);
    const char *slash = is_text || stream ? NULL : strrchr(word, '/');
    const int folder_length = slash != NULL ? (int)(slash + 1 - word) : 0;
    const source from = {job, *name = is_text ? "the job" : word,
                         vfl_arena_printf(&job->arena, "%.*s", folder_length, word)};
    cJSON *json = NULL;

    VFL_TRY(vfl_arena_check(&job->arena, err));
    VFL_TRY(is_text ? vfl_json_parse(&json, word, strlen(word), *name, err)
                    : vfl_json_read(&json, word, JOB_FILE_LIMIT, err));
    vfl_status status = read_top(&from, json, err);
    if (status == VFL_OK)
        status = keep_text(job, stream ? word : NULL, json, err);
    cJSON_Delete(json);
    return status;
}

/* Hosts without a name are "host", "host2", "host3" and so on, by position. */
static vfl_status name_hosts(vfl_job *job, vfl_error *err)
{
    for (size_t i = VFL_FIRST_HOST; i < job->party_count; i++)
        if (job->parties[i].name == NULL)
            job->parties[i].name = i == VFL_FIRST_HOST ? "host"
                                                       : vfl_arena_printf(&job->arena, "host%zu",
                                                                          i - VFL_FIRST_HOST + 1);
    return vfl_arena_check(&job->arena, err);
}

/* The host that --set means by `which`: a position from 0, or a name. */
static vfl_status find_host(const source *from, place *out, const char *which, vfl_error *err)
{
    const size_t hosts = from->job->party_count - VFL_FIRST_HOST;
    char *end = NULL;
    const size_t index = strtoul(which, &end, 10);

    if (end != which && *end == '\0' && index <= hosts)
        return host_place(from, out, index, err);
    for (size_t i = 0; i < hosts; i++)
        if (strcmp(from->job->parties[VFL_FIRST_HOST + i].name, which) == 0)
            return host_place(from, out, i, err);
    return vfl_fail(err, VFL_EINPUT,
                    "--set: the job has no host \"%s\"; give a host's name or its position from 0, "
                    "as in hosts.0.data",
                    which);
}

/* The object that the part of a --set's key before its last dot names. */
static vfl_status find_place(const source *from, place *out, char *path, vfl_error *err)
{
    const vfl_key *section = NULL;
    const char *first = strsep(&path, ".");

    VFL_TRY(find_key(from, &section, out, first, err));
    if (section->opens == VFL_IN_HOST)
        return find_host(from, out, path != NULL ? path : "", err);
    if (section->type != VFL_KEY_SECTION || path != NULL)
        return vfl_fail(err, VFL_EINPUT, "--set: %s%s%s has no keys inside it", first,
                        path != NULL ? "." : "", path != NULL ? path : "");
    *out = section_place(from->job, section);
    return VFL_OK;
}

static vfl_status apply_setting(vfl_job *job, const char *setting, vfl_error *err)
{
    const source from = {job, "--set", ""};
    place at = {VFL_IN_TOP, job, ""};
    const vfl_key *key = NULL;
    char *text = vfl_arena_printf(&job->arena, "%s", setting);

    VFL_TRY(vfl_arena_check(&job->arena, err));
    char *name = strsep(&text, "=");
    if (text == NULL)
        return vfl_fail(err, VFL_EINPUT, "--set needs KEY=VALUE, but was given \"%s\"", setting);
    char *last_dot = strrchr(name, '.');
    if (last_dot != NULL) {
        *last_dot = '\0';
        VFL_TRY(find_place(&from, &at, name, err));
        name = last_dot + 1;
    }
    VFL_TRY(find_key(&from, &key, &at, name, err));

    cJSON *value = vfl_key_parse(key, text);
    if (value == NULL)
        return vfl_no_memory(err);
    const vfl_status status = read_key(&from, &at, key, value, err);
    cJSON_Delete(value);
    if (status == VFL_EINPUT && (text[0] == '{' || text[0] == '[')) {
        /* It was taken for text if it is not JSON, and that is then the fault to report. */
        cJSON *meant = NULL;
        VFL_TRY(vfl_json_parse(&meant, text, strlen(text), "the value of --set", err));
        cJSON_Delete(meant);
    }
    return status;
}

static void choose_solver(vfl_job *job)
{
    static const char *const rules[] = {
        [VFL_SGD] = "sgd",         [VFL_MOMENTUM] = "momentum", [VFL_ADAGRAD] = "adagrad",
        [VFL_RMSPROP] = "rmsprop", [VFL_ADAM] = "adam",
    };
    const char *name = job->train.solver_name;

    job->train.solver = strcmp(name, "direct") == 0 ? VFL_SOLVER_DIRECT : VFL_SOLVER_LBFGS;
    for (size_t i = 0; i < VFL_COUNT(rules); i++)
        if (strcmp(name, rules[i]) == 0) {
            job->train.solver = VFL_SOLVER_MINIBATCH;
            job->train.rule = (vfl_minibatch_rule)i;
        }
}

static vfl_status choose_party(vfl_job *job, const char *name, vfl_error *err)
{
    job->one_party = true;
    for (job->party = job->two_party ? VFL_GUEST : VFL_ARBITER; job->party < job->party_count;
         job->party++)
        if (strcmp(job->parties[job->party].name, name) == 0)
            return VFL_OK;
    return vfl_fail(err, VFL_EINPUT, "--party %s: the job has no such party", name);
}

/* As the XDG Base Directory Specification has it, a relative path in the variable is ignored. */
static vfl_status choose_state(vfl_job *job, vfl_error *err)
{
    const char *states = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");

    if (job->state != NULL)
        return VFL_OK;
    if (states != NULL && states[0] == '/')
        job->state = vfl_arena_printf(&job->arena, "%s/vfl", states);
    else if (home != NULL && home[0] == '/')
        job->state = vfl_arena_printf(&job->arena, "%s/.local/state/vfl", home);
    return vfl_arena_check(&job->arena, err);
}

void vfl_job_place(vfl_job *job, bool one_machine)
{
    const vfl_job_party *guest = &job->parties[VFL_GUEST];

    job->one_machine = one_machine;
    job->share_model = one_machine || job->privacy.epsilon > 0;
    if (guest->given.share_model)
        job->share_model = guest->share_model;
    for (size_t i = VFL_FIRST_HOST; i < job->party_count; i++) {
        vfl_job_party *host = &job->parties[i];
        if (!host->given.disclose)
            host->disclose = one_machine ? VFL_DISCLOSE_MODEL : VFL_DISCLOSE_NOTHING;
        if (!host->given.min_rows)
            host->min_rows = one_machine ? 0 : DEFAULT_MIN_ROWS;
        if (!host->given.max_passes)
            host->max_passes = one_machine ? SIZE_MAX : DEFAULT_MAX_PASSES;
    }
}

bool vfl_job_hides_scores(const vfl_job *job)
{
    for (size_t i = VFL_FIRST_HOST; i < job->party_count; i++)
        if (!job->one_machine || !job->parties[i].allow_scoring)
            return true;
    return false;
}

static bool is_default(const vfl_key *key, const char *shown)
{
    return strcmp(shown, key->fallback != NULL       ? key->fallback
                         : key->type == VFL_KEY_FLAG ? "false"
                                                     : "0") == 0;
}

static vfl_status list_agreed(vfl_job *job, vfl_names *out, bool scoring, vfl_error *err)
{
    vfl_arena *arena = &job->arena;
    const char **lines = VFL_NEW(arena, const char *, vfl_key_count + job->party_count);
    size_t count = 0;

    VFL_TRY(vfl_arena_check(arena, err));
    for (const vfl_key *key = vfl_keys; key < vfl_keys + vfl_key_count; key++) {
        const bool listed = scoring ? key->scoring : key->agreed;
        const char *value = listed ? vfl_key_show(key, job, arena) : NULL;
        if (value != NULL && !(key->if_used && is_default(key, value)))
            lines[count++] = vfl_arena_printf(arena, "%s=%s", vfl_key_path(arena, key, 0), value);
    }
    for (size_t i = VFL_FIRST_HOST; i < job->party_count; i++)
        lines[count++] =
            vfl_arena_printf(arena, "hosts.%zu.name=%s", i - VFL_FIRST_HOST, job->parties[i].name);
    if (!scoring)
        lines[count++] = job->resume ? "--resume=given" : "--resume=absent";
    *out = (vfl_names){count, lines};
    return vfl_arena_check(arena, err);
}

static vfl_status read_job(vfl_job *job, vfl_names arguments, vfl_error *err)
{
    vfl_job_arguments given;
    const char *name = NULL;

    job->parties = VFL_NEW(&job->arena, vfl_job_party, VFL_FIRST_HOST + VFL_MAX_HOSTS);
    job->arguments.items = VFL_NEW(&job->arena, const char *, arguments.count);
    VFL_TRY(vfl_arena_check(&job->arena, err));
    for (size_t i = 0; i < arguments.count; i++)
        job->arguments.items[job->arguments.count++] =
            vfl_arena_printf(&job->arena, "%s", arguments.items[i]);
    VFL_TRY(vfl_job_arguments_parse(&given, &job->arena, job->arguments, err));
    job->resume = given.resume;
    job->http = given.http;
    job->settings = given.settings;

    VFL_TRY(set_defaults(job, ~(unsigned)VFL_IN_PARTY, job, err));
    VFL_TRY(add_party(job, VFL_IN_ARBITER, "arbiter", err));
    VFL_TRY(add_party(job, VFL_IN_GUEST, "guest", err));
    VFL_TRY(read_file(job, &name, given.job, err));
    VFL_TRY(name_hosts(job, err));
    for (size_t i = 0; i < given.settings.count; i++) {
        VFL_TRY(apply_setting(job, given.settings.items[i], err));
        VFL_TRY(name_hosts(job, err));
    }

    choose_solver(job);
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        job->parties[host].table.loose_ids = !job->same_order;
    if (given.party != NULL)
        VFL_TRY(choose_party(job, given.party, err));
    vfl_job_place(job, !job->one_party);
    VFL_TRY(choose_state(job, err));
    if (vfl_job_check_rules(job, err) != VFL_OK)
        return vfl_fail(err, VFL_EINPUT, "%s: %s", name, err->message);
    VFL_TRY(list_agreed(job, &job->agreed, false, err));
    return list_agreed(job, &job->agreed_for_scoring, true, err);
}

vfl_status vfl_job_from_arguments(vfl_job **out, vfl_names arguments, vfl_error *err)
{
    vfl_job *job = calloc(1, sizeof *job);

    *out = NULL;
    if (job == NULL)
        return vfl_no_memory(err);
    const vfl_status status = read_job(job, arguments, err);
    if (status == VFL_OK)
        *out = job;
    else
        vfl_job_free(job);
    return status;
}

void vfl_job_free(vfl_job *job)
{
    if (job != NULL)
        vfl_arena_free(&job->arena);
    free(job);
}

vfl_job *vfl_job_copy(const vfl_job *job)
{
    vfl_job *copy = malloc(sizeof *copy);

    if (copy == NULL)
        return NULL;
    *copy = *job;
    copy->arena = (vfl_arena){0};
    copy->parties = VFL_NEW(&copy->arena, vfl_job_party, job->party_count);
    if (copy->parties == NULL) {
        vfl_job_free(copy);
        return NULL;
    }
    memcpy(copy->parties, job->parties, job->party_count * sizeof *job->parties);
    return copy;
}

void vfl_job_for_serving(vfl_job *job)
{
    job->serving = true;
    job->two_party = true;
    job->shards = 1;
}

vfl_party_options vfl_job_party_options(const vfl_job *job, size_t party)
{
    const vfl_job_party *own = &job->parties[party];
    vfl_party_options options = {
        .warns = job->privacy.warn,
        .one_machine = job->one_machine,
        .binned = own->encoding.bins.count > 0,
        .auto_bins = vfl_any_auto(own->encoding.bins),
        .monotone = own->encoding.monotone.count > 0,
        .woe = own->encoding.binning == VFL_WOE,
        .min_iv = own->encoding.min_iv > 0,
        .validation_file = own->validation != NULL,
        .id_parts = (uint8_t)vfl_min(own->table.id.count, UINT8_MAX),
        .weighted = own->table.weight != NULL,
        .noisy = party == VFL_GUEST && job->privacy.epsilon > 0,
        .reasons = (uint8_t)own->reasons,
        .logged = own->logged,
        .disclose_reasons = own->disclose_reasons,
        .disclose_columns = own->disclose_columns,
        .share_model = party == VFL_GUEST && job->share_model,
        .disclose = (uint8_t)own->disclose,
        .file_size = party == VFL_GUEST ? vfl_file_size_class(own->data) : 0,
    };

    vfl_match_options_fill(&options, own->table.match);
    return options;
}

bool vfl_party_options_is_valid(vfl_party_options s)
{
    const unsigned flags = s.warns | s.one_machine | s.binned | s.auto_bins | s.monotone | s.woe |
                           s.min_iv | s.validation_file | s.weighted | s.noisy | s.logged |
                           s.disclose_reasons | s.disclose_columns | s.share_model;

    return flags <= 1 && s.reasons <= VFL_MAX_REASONS && s.disclose <= VFL_DISCLOSE_MODEL &&
           vfl_match_options_are_valid(&s);
}

vfl_distribution vfl_job_distribution(const vfl_job *job)
{
    return (vfl_distribution){job->model.family, job->model.family == VFL_TWEEDIE ? job->model.power
                                                 : job->model.family == VFL_NEGATIVE_BINOMIAL
                                                     ? job->model.theta
                                                     : 0};
}

vfl_status vfl_job_need_data(const vfl_job *job, size_t party, vfl_error *err)
{
    if (job->parties[party].data != NULL)
        return VFL_OK;
    if (party == VFL_GUEST)
        return vfl_fail(err, VFL_EINPUT, "the job lacks guest.data, the guest's data file");
    return vfl_fail(err, VFL_EINPUT, "the job lacks hosts.%zu.data, the data file of \"%s\"",
                    party - VFL_FIRST_HOST, job->parties[party].name);
}
