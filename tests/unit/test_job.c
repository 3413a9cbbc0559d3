#include "fl/job/keys.h"
#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SMALLEST "{'guest': {'data': 'g.csv'}, 'hosts': [{'data': '/h.csv'}], 'output': 'out'}"
#define PINNED "{'identity': '0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef'}"

static vfl_job *job;

/* Read a job file in /tmp, written with ' for ", followed by arguments up to a NULL. */
static vfl_status read_with(const char *text, const char *const *extra)
{
    char path[] = "/tmp/vfl-job-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    const char *arguments[32] = {path};
    size_t count = 1;

    ck_assert_ptr_nonnull(file);
    for (const char *at = text; *at != '\0'; at++)
        fputc(*at == '\'' ? '"' : *at, file);
    fclose(file);
    while (*extra != NULL)
        arguments[count++] = *extra++;
    vfl_job_free(job);
    const vfl_status status =
        vfl_job_from_arguments(&job, (vfl_names){count, arguments}, &test_err);
    unlink(path);
    return status;
}

#define READ(text, ...) read_with(text, (const char *const[]){__VA_ARGS__, NULL})

static bool agreed(const char *start)
{
    for (size_t i = 0; i < job->agreed.count; i++)
        if (strncmp(job->agreed.items[i], start, strlen(start)) == 0)
            return true;
    return false;
}

START_TEST(defaults_are_the_documented_ones)
{
    OK(READ(SMALLEST, NULL));
    ck_assert_uint_eq(job->party_count, 3);
    ck_assert_str_eq(job->parties[VFL_GUEST].data, "/tmp/g.csv");
    ck_assert_str_eq(job->parties[VFL_GUEST].table.label, "y");
    ck_assert_str_eq(job->parties[2].name, "host");
    ck_assert_str_eq(job->parties[2].data, "/h.csv");
    ck_assert_str_eq(job->parties[2].table.id.items[0], "id");
    ck_assert_ptr_null(job->parties[2].table.label);
    ck_assert(job->parties[2].allow_scoring && !job->privacy.warn);
    ck_assert(job->model.family == VFL_BINOMIAL && job->model.l2 == VFL_L2_DEFAULT &&
              job->model.l1 == 0);
    ck_assert(job->train.solver == VFL_SOLVER_LBFGS && job->train.max_passes == 500);
    ck_assert(job->train.max_score == 4096 && job->train.batch_size == 1024);
    ck_assert(job->key_bits == 2048 && job->device == VFL_DEVICE_AUTO && job->shards == 1);
    ck_assert(!job->same_order && !job->resume && !job->audit && !job->model.taylor);
    ck_assert_str_eq(job->output, "out");
}

START_TEST(set_overrides_keys_of_every_type)
{
    OK(READ(SMALLEST, "--set", "hosts.host.data=mine.csv", "--set=hosts.1.allow_scoring=false",
            "--set", "guest.event=1.0", "--set", "guest.exclude=[\"a\", 7]", "--set",
            "guest.categorical=zip", "--set", "train.solver=RMSprop", "--set",
            "crypto.key_bits=3072", "--set", "device=reference", "--set", "guest.separator=\t",
            "--set", "model={\"l2\": 1e-3}", "--set", "guest.missing=low_rank", "--resume"));
    ck_assert_str_eq(job->parties[2].data, "mine.csv");
    ck_assert_str_eq(job->parties[3].name, "host2");
    ck_assert(!job->parties[3].allow_scoring);
    ck_assert_str_eq(job->parties[VFL_GUEST].event, "1.0");
    ck_assert_str_eq(job->parties[VFL_GUEST].table.exclude.items[1], "7");
    ck_assert_str_eq(job->parties[VFL_GUEST].table.categorical.items[0], "zip");
    ck_assert_str_eq(job->parties[VFL_GUEST].table.separator, "tab");
    ck_assert(job->parties[VFL_GUEST].encoding.missing == VFL_MISSING_LOW_RANK);
    ck_assert(job->train.solver == VFL_SOLVER_MINIBATCH && job->train.rule == VFL_RMSPROP);
    ck_assert(job->key_bits == 3072 && job->device == VFL_DEVICE_REFERENCE && job->resume);
    ck_assert(job->model.l2 == 1e-3);
    FAILS(vfl_job_need_data(job, 3, &test_err), VFL_EINPUT, "hosts.1.data");

    OK(READ("{'output': 'o', 'model': {'l2': 5}}", "--set", "model.l2=null"));
    ck_assert(job->model.l2 == VFL_L2_DEFAULT && job->party_count == 2);
}

START_TEST(consents_are_open_on_one_machine_and_closed_between_companies)
{
    OK(READ(SMALLEST, NULL));
    const vfl_job_party *host = &job->parties[VFL_FIRST_HOST];
    ck_assert(job->one_machine && job->share_model && host->disclose == VFL_DISCLOSE_MODEL);
    ck_assert(host->min_rows == 0 && host->max_passes == SIZE_MAX && !vfl_job_hides_scores(job));

    vfl_job_place(job, false);
    ck_assert(!job->one_machine && !job->share_model && host->disclose == VFL_DISCLOSE_NOTHING);
    ck_assert(host->min_rows == 100 && host->max_passes == 500 && vfl_job_hides_scores(job));

    OK(READ(SMALLEST, "--party=guest"));
    ck_assert(!job->one_machine && !job->share_model);
    OK(READ(SMALLEST, "--party=guest", "--set=privacy.label_epsilon=1"));
    ck_assert(job->share_model);
}

START_TEST(a_given_consent_holds_wherever_the_job_runs)
{
    OK(READ(SMALLEST, "--set=guest.share_model=false", "--set=privacy.label_epsilon=1",
            "--set=hosts.0.disclose=sums", "--set=hosts.0.min_rows=0",
            "--set=hosts.0.max_passes=7"));
    vfl_job_place(job, _i != 0);
    const vfl_job_party *host = &job->parties[VFL_FIRST_HOST];
    ck_assert(!job->share_model && host->disclose == VFL_DISCLOSE_SUMS);
    ck_assert(host->min_rows == 0 && host->max_passes == 7);
    ck_assert(job->train.max_passes == 500 && !job->train.passes_given);

    OK(READ(SMALLEST, "--set=hosts.0.disclose=nothing", "--set=hosts.0.disclose=null"));
    ck_assert(job->parties[VFL_FIRST_HOST].disclose == VFL_DISCLOSE_MODEL);
}

START_TEST(consents_are_told_in_a_party_options_and_are_not_agreed)
{
    OK(READ(SMALLEST, NULL));
    const size_t agreed_count = job->agreed.count;

    OK(READ(SMALLEST, "--party=host", "--set=guest.share_model=true", "--set=state=s",
            "--set=hosts.0.disclose=sums", "--set=hosts.0.min_rows=5",
            "--set=hosts.0.max_passes=7"));
    ck_assert_uint_eq(job->agreed.count, agreed_count);
    ck_assert(vfl_job_party_options(job, VFL_GUEST).share_model == 1);
    const vfl_party_options host = vfl_job_party_options(job, VFL_FIRST_HOST);
    ck_assert(host.disclose == VFL_DISCLOSE_SUMS && !host.share_model && !host.one_machine);
    ck_assert(vfl_party_options_is_valid(host));
    ck_assert(!vfl_party_options_is_valid((vfl_party_options){.disclose = VFL_DISCLOSE_MODEL + 1}));
    ck_assert(!vfl_party_options_is_valid((vfl_party_options){.share_model = 2}));
    ck_assert(!vfl_party_options_is_valid((vfl_party_options){.one_machine = 2}));
}

START_TEST(the_state_folder_follows_the_job_and_then_the_environment)
{
    setenv("HOME", "/home/h", 1);
    setenv("XDG_STATE_HOME", "/var/s", 1);
    OK(READ("{'output': 'o', 'state': 'mine'}", NULL));
    ck_assert_str_eq(job->state, "/tmp/mine");
    OK(READ(SMALLEST, NULL));
    ck_assert_str_eq(job->state, "/var/s/vfl");
    setenv("XDG_STATE_HOME", "relative", 1);
    OK(READ(SMALLEST, NULL));
    ck_assert_str_eq(job->state, "/home/h/.local/state/vfl");
    unsetenv("HOME");
    OK(READ(SMALLEST, NULL));
    ck_assert_ptr_null(job->state);
}

START_TEST(only_shared_settings_are_agreed)
{
    OK(READ(SMALLEST, "--set", "validation={\"folds\": 3, \"l2\": [1, 0.30000000000000004]}",
            "--set", "train.warm_start=private"));
    ck_assert(agreed("train.max_passes=500") && agreed("hosts.0.name=host"));
    ck_assert(agreed("validation.l2=[1, 0.30000000000000004]") && agreed("--resume=absent"));
    ck_assert(agreed("train.warm_start=given") && agreed("align=psi"));
    ck_assert(!agreed("output") && !agreed("device") && !agreed("guest") && !agreed("timeout"));

    job->agreed = job->agreed_for_scoring;
    ck_assert(agreed("align=psi") && agreed("shards=1") && agreed("hosts.0.name=host"));
    ck_assert(!agreed("train") && !agreed("model") && !agreed("validation") && !agreed("--resume"));
}

static const struct {
    const char *text, *words;
} bad_files[] = {
    {"[]", "must be an object"},
    {"{\n'output': 'o',\n}", "line 2, column 14: not valid JSON: a trailing comma"},
    {"{'hosts': [{}, ], 'output': 'o'}", "column 14: not valid JSON: a trailing comma"},
    {"{\n  // ours\n'output': 'o'}", "line 2, column 3: not valid JSON: comments"},
    {"{'output': 'é' # ours\n}", "line 1, column 16: not valid JSON: comments"},
    {"/* ours */ {'output': 'o'}", "line 1, column 1: not valid JSON: comments"},
    {"{'output': 'o'} // ours", "column 17: not valid JSON: comments"},
    {"{'output': 'o'\n 'audit': true}", "line 2, column 2: not valid JSON: a comma or a colon"},
    {"{'output': 'C:\\out'}", "column 15: not valid JSON: a backslash must be doubled"},
    {"{'output': 'o,\n'audit': true}", "line 1, column 12: not valid JSON: this quote"},
    {"{output: 'o'}", "column 2: not valid JSON: keys and text need double quotes"},
    {"{“output”: 'o'}", "column 2: not valid JSON: text needs straight double quotes"},
    {"{'audit': True}", "column 11: not valid JSON: write true, false or null"},
    {"{'model': {'l2': .5}}", "column 18: not valid JSON: a number must be written like"},
    {"{'guest': {'bins': [0, -Infinity]}}", "column 24: not valid JSON: a number must be finite"},
    {"{'model': {'l2': 1}", "still open"},
    {"{'output': 'o'}}", "column 16: not valid JSON: something follows its end"},
    {"", "it is empty"},
    {"{'output': 'o\\u0000ut'}", "NUL character"},
    {"{}", "output is required"},
    {"{'modle': {}}", "did you mean \"model\""},
    {"{'l2': 1}", "did you mean \"model.l2\""},
    {"{'model.l2': 1}", "nested objects"},
    {"{'train': {'max_pases': 1}}", "\"train.max_pases\"; did you mean \"train.max_passes\""},
    {"{'hosts': [{'Data': 'x'}]}", "did you mean \"hosts[].data\""},
    {"{'hosts': [{'label': 'y'}]}", "did you mean \"guest.label\""},
    {"{'hosts': {'data': 'x'}}", "hosts must be a list"},
    {"{'hosts': ['x.csv']}", "hosts.0 must be an object"},
    {"{'model': {'l2': '1'}}", "model.l2 must be \"auto\", or a number"},
    {"{'guest': {'exclude': [[]]}}", "guest.exclude must be a list"},
    {"{'output': 'o', 'hosts': [{'name': 'a'}, {'name': 'A'}]}", "hosts.1.name"},
    {"{'output': 'o', 'arbiter': " PINNED "}", "\"guest\" has no identity"},
    {"{'output': 'o', 'arbiter': " PINNED ", 'guest': " PINNED "}", "the same identity"},
};

START_TEST(a_bad_file_names_the_key)
{
    FAILS(READ(bad_files[_i].text, NULL), VFL_EINPUT, bad_files[_i].words);
    ck_assert_ptr_null(job);
}

static const struct {
    const char *first, *second, *words;
} bad_settings[] = {
    {"guest.date_format=excel", NULL, "needs guest.date"},
    {"guest.date_format=DD/MM/YYYY", "guest.date=day", "a format for strptime"},
    {"guest.date_format=%Y-%M-%d", "guest.date=day", "the month (%m or %b)"},
    {"guest.date_format=%d/%m", "guest.date=day", "the year (%Y or %y)"},
    {"model={\"l2\": 1,}", NULL, "--set, line 1, column 9: not valid JSON: a trailing comma"},
    {"guest.bins={\"a\": [Infinity]}", NULL, "a number must be finite"},
    {"model.l2", NULL, "KEY=VALUE"},
    {"model.l2=-1", NULL, "model.l2 must be \"auto\", or a number from 0"},
    {"model.l2=1e999", NULL, "model.l2 must be \"auto\", or a number"},
    {"model.l2.x=1", NULL, "model.l2 has no keys"},
    {"train.max_passes=1.5", NULL, "whole number"},
    {"train.max_score=4097", NULL, "to 4096"},
    {"crypto.key_bits=512", NULL, "1024, 2048, 3072 or 4096"},
    {"device=tpu", NULL, "\"gpu\" or \"reference\", but it is \"tpu\""},
    {"audit=yes", NULL, "true or false"},
    {"output=", NULL, "not empty"},
    {"hosts.2.data=x", NULL, "no host \"2\""},
    {"hosts.data=x", NULL, "hosts.0.data"},
    {"hosts.0.name=../x", NULL, "hosts.0.name must"},
    {"hosts.0.name=Guest", NULL, "another party"},
    {"guest.identity=abc", NULL, "64 hexadecimal"},
    {"validation.folds=1", NULL, "from 2 to 20"},
    {"train.solver=direct", NULL, "needs model.family \"gaussian\""},
    {"train.solver=direct", "model={\"family\": \"gaussian\", \"l1\": 1}", "cannot fit model.l1"},
    {"model.family=poisson", "model.sigmoid=taylor", "model.sigmoid"},
    {"model.family=gaussian", "model.class_weight=balanced", "model.class_weight"},
    {"model.family=gaussian", "guest.event=yes", "guest.event"},
    {"guest.exposure=years", NULL, "guest.exposure"},
    {"validation.folds=5", "train.solver=adam", "needs train.solver"},
    {"validation.l2=[1]", NULL, "needs validation.folds"},
    {"validation.l1=1", NULL, "needs validation.folds"},
    {"validation.fraction=0.2", "hosts.0.validation=v.csv", "not both"},
    {"model.standard_errors=true", "model.l1=0.1", "not defined"},
};

START_TEST(a_bad_setting_names_the_key)
{
    const char *second = bad_settings[_i].second;

    FAILS(READ(SMALLEST, "--set", bad_settings[_i].first, second != NULL ? "--set" : NULL, second),
          VFL_EINPUT, bad_settings[_i].words);
}

START_TEST(bad_arguments_are_refused)
{
    char hosts[256] = "hosts=[{}";

    FAILS(READ(SMALLEST, "--fast"), VFL_EINPUT, "unknown option");
    FAILS(READ(SMALLEST, "model.l2=1"), VFL_EINPUT, "unexpected argument");
    FAILS(READ(SMALLEST, "--set"), VFL_EINPUT, "KEY=VALUE");
    FAILS(vfl_job_from_arguments(&job, (vfl_names){0}, &test_err), VFL_EINPUT, "give a job file");
    for (size_t i = 1; i <= 33; i++)
        snprintf(hosts + strlen(hosts), 4, "%s", i < 33 ? ",{}" : "]");
    FAILS(READ(SMALLEST, "--set", hosts), VFL_EINPUT, "at most 32");
}

START_TEST(arguments_are_read_as_people_type_them)
{
    OK(READ(SMALLEST, "--set=validation.fraction=.3", "--set", "model.l2=+2.", "--party=host"));
    ck_assert(job->validation.fraction == 0.3 && job->model.l2 == 2);
    ck_assert(job->one_party && job->party == VFL_FIRST_HOST);
    FAILS(READ(SMALLEST, "--set", "model.l2=1,000"), VFL_EINPUT, "or a number");
    FAILS(READ(SMALLEST, "--party"), VFL_EINPUT, "takes one name");
    FAILS(READ(SMALLEST, "-xy"), VFL_EINPUT, "unknown option \"-xy\"");
    FAILS(READ(SMALLEST, "--set", "protocol=two_party", "--party", "arbiter"), VFL_EINPUT,
          "no such party");
}

START_TEST(a_job_from_a_pipe_can_be_passed_on)
{
    static const char text[] = "{\"guest\": {\"data\": \"g.csv\"}, \"output\": \"o\"}";
    vfl_job *again = NULL;
    char path[32];
    int ends[2];

    ck_assert(pipe(ends) == 0 && write(ends[1], text, strlen(text)) > 0 && close(ends[1]) == 0);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    vfl_job_free(job);
    OK(vfl_job_from_arguments(&job, (vfl_names){2, (const char *[]){"--resume", path}}, &test_err));
    close(ends[0]);
    OK(vfl_job_from_arguments(&again, job->arguments, &test_err));
    ck_assert_str_eq(job->parties[VFL_GUEST].data, "g.csv");
    ck_assert_str_eq(again->parties[VFL_GUEST].data, "g.csv");
    ck_assert(again->resume);
    vfl_job_free(again);
}

/* The manual's table row for a key: by its path, or by its name if several parties have it. */
static const char *manual_row(const char *manual, const vfl_key *key, vfl_arena *arena)
{
    const bool shared = (key->in & (key->in - 1)) != 0;
    const char *name = shared ? key->name : vfl_key_path(arena, key, 0);
    const char *row = strstr(manual, vfl_arena_printf(arena, "\n| `%s` |", name));

    ck_assert_msg(row != NULL, "docs/job-file.md has no row for %s", name);
    return vfl_arena_printf(arena, "%.*s", (int)strcspn(row + 1, "\n"), row + 1);
}

START_TEST(the_manual_has_every_key_and_no_other)
{
    static char manual[1 << 16];
    FILE *file = fopen("docs/job-file.md", "r");
    vfl_arena arena = {0};
    size_t rows = 0, keys = 0;

    ck_assert_msg(file != NULL, "run this from the repository's root");
    ck_assert_uint_gt(fread(manual, 1, sizeof manual - 1, file), 0);
    fclose(file);
    for (const vfl_key *key = vfl_keys; key < vfl_keys + vfl_key_count; key++) {
        if (key->type == VFL_KEY_SECTION)
            continue;
        const char *row = manual_row(manual, key, &arena);
        ck_assert_msg(key->fallback == NULL || strstr(row, key->fallback), "default: %s", row);
        for (size_t i = 0; key->choices != NULL && key->choices[i] != NULL; i++)
            ck_assert_msg(strstr(row, key->choices[i]) != NULL, "choices: %s", row);
        keys++;
    }
    for (const char *at = manual; (at = strstr(at, "\n| `")) != NULL; at++)
        rows++;
    ck_assert_uint_eq(rows, keys);
    vfl_arena_free(&arena);
}

START_TEST(a_long_file_is_read_up_to_the_limit)
{
    const int limit = 16 << 20;
    vfl_arena arena = {0};

    OK(READ(vfl_arena_printf(&arena, "%*s", 4096, SMALLEST), NULL));
    OK(READ(vfl_arena_printf(&arena, "%*s", limit, SMALLEST), NULL));
    FAILS(READ(vfl_arena_printf(&arena, "%*s", limit + 1, SMALLEST), NULL), VFL_EINPUT,
          "over the limit");
    vfl_arena_free(&arena);
}

START_TEST(damaged_files_are_read_or_refused)
{
    size_t accepted = 0;

    for (size_t trial = 0; trial < 1000; trial++) {
        char text[] = "{'hosts': [{'name': 'bank', 'exclude': ['a']}], 'shards': 10, 'output': 'o',"
                      " 'model': {'l2': 0.125}, 'train': {'max_passes': 100}}";
        test_damage_json(text);
        const vfl_status status = READ(text, NULL);
        ck_assert(status == VFL_OK ||
                  (status == VFL_EINPUT && strstr(test_err.message, "vfl-job")));
        if (status != VFL_OK)
            continue;
        ck_assert(job->model.l2 >= 0 && job->train.max_passes > 0 && job->shards <= 64);
        ck_assert_ptr_null(strchr(job->parties[VFL_FIRST_HOST].name, '/'));
        accepted++;
    }
    ck_assert(accepted > 20 && accepted < 500);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, defaults_are_the_documented_ones);
    tcase_add_test(tests, set_overrides_keys_of_every_type);
    tcase_add_test(tests, consents_are_open_on_one_machine_and_closed_between_companies);
    tcase_add_loop_test(tests, a_given_consent_holds_wherever_the_job_runs, 0, 2);
    tcase_add_test(tests, consents_are_told_in_a_party_options_and_are_not_agreed);
    tcase_add_test(tests, the_state_folder_follows_the_job_and_then_the_environment);
    tcase_add_test(tests, only_shared_settings_are_agreed);
    tcase_add_loop_test(tests, a_bad_file_names_the_key, 0, VFL_COUNT(bad_files));
    tcase_add_loop_test(tests, a_bad_setting_names_the_key, 0, VFL_COUNT(bad_settings));
    tcase_add_test(tests, bad_arguments_are_refused);
    tcase_add_test(tests, arguments_are_read_as_people_type_them);
    tcase_add_test(tests, a_job_from_a_pipe_can_be_passed_on);
    tcase_add_test(tests, a_long_file_is_read_up_to_the_limit);
    tcase_add_test(tests, damaged_files_are_read_or_refused);
    tcase_add_test(tests, the_manual_has_every_key_and_no_other);
}
