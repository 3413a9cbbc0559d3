/* A party's files, written from a model made up here and read back. */
#include "core/base/json.h"
#include "fl/output/output.h"
#include "fl/output/predictions.h"
#include "fl/output/report/publish.h"
#include "tests/support/harness.h"

#include <ftw.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define ROWS 4
#define COLUMNS 3 /* the intercept, income and ratio */

static const char data[] = "id,income,ratio,flat\n"
                           "a,1000100,0.000001,7\n"
                           "b,1000300,0.000004,7\n"
                           "c,999700,0.000002,7\n"
                           "d,1000700,0.000009,7\n";
static const uint32_t every_row[ROWS] = {0, 1, 2, 3};
static const char *class_names[] = {"no", "=yes", "a,b"};

static vfl_arena arena;
static vfl_notes notes;
static vfl_job job;
static vfl_model model;
static vfl_run_record record;

static const char *path_of(const char *name)
{
    return vfl_arena_printf(&arena, "%s/%s", job.output, name);
}

static void write_text(const char *name, const char *text)
{
    FILE *file = fopen(path_of(name), "w");

    ck_assert_ptr_nonnull(file);
    fputs(text, file);
    fclose(file);
}

static const char *read_text(const char *name)
{
    const size_t limit = 1 << 20;
    char *text = VFL_NEW(&arena, char, limit);
    FILE *file = fopen(path_of(name), "r");

    ck_assert_ptr_nonnull(file);
    ck_assert_uint_lt(fread(text, 1, limit, file), limit);
    fclose(file);
    return text;
}

static void set_up(void)
{
    static double w[3 * COLUMNS], errors[3 * COLUMNS], y[ROWS] = {0, 1, 1, 0};
    static double scores[3 * ROWS];
    static vfl_job_party parties[] = {
        {.name = "arbiter"}, {.name = "guest"}, {.name = "bank"}, {.name = "shop"}};
    static vfl_origin origin;
    vfl_table *table;

    job = (vfl_job){.party_count = VFL_COUNT(parties),
                    .parties = parties,
                    .text = "{}",
                    .output = mkdtemp(vfl_arena_printf(&arena, "%s/vfl-XXXXXX", P_tmpdir))};
    model = (vfl_model){.party = "guest",
                        .shared = true,
                        .guest = true,
                        .run = "0123456789abcdef0123456789abcdef",
                        .hosts = 2,
                        .labels = {VFL_BINOMIAL, {2, class_names}},
                        .l2 = 0.1,
                        .freedom = INFINITY,
                        .dispersion = NAN,
                        .w = w,
                        .standard_errors = errors};
    record = (vfl_run_record){
        .rows = ROWS, .training = {{ROWS, y}, scores}, .origin = &origin, .notes = &notes};
    for (size_t j = 0; j < VFL_COUNT(w); j++) {
        w[j] = test_normal();
        errors[j] = fabs(w[j]) / 2;
    }
    write_text("data.csv", data);
    OK(vfl_table_read(&table, path_of("data.csv"), &(vfl_table_options){0}, &notes, &test_err));
    OK(vfl_encoder_fit(&model.encoder, table, (vfl_rows){ROWS, every_row},
                       &(vfl_encoder_options){0}, test_device(VFL_DEVICE_CPU), &notes, &test_err));
    vfl_table_free(table);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void tear_down(void)
{
    nftw(job.output, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    vfl_encoder_free(model.encoder);
    vfl_notes_free(&notes);
    vfl_arena_free(&arena);
}

static vfl_status save(void)
{
    vfl_staged staged = {0};
    const vfl_status status = vfl_output_stage(&staged, &job, &model, &record, &test_err);

    return vfl_output_publish(&staged, status, &test_err);
}

static vfl_status load(vfl_model *out)
{
    return vfl_model_read(out, &arena, job.output, model.party, &test_err);
}

static cJSON *saved_json(void)
{
    cJSON *json;

    OK(save());
    OK(vfl_json_read(&json, path_of("guest/model.json"), 1 << 20, &test_err));
    return json;
}

static vfl_status load_edited(const cJSON *json)
{
    char *text = cJSON_Print(json);
    vfl_model back;

    write_text("guest/model.json", text);
    cJSON_free(text);
    const vfl_status status = load(&back);
    vfl_encoder_free(back.encoder);
    return status;
}

static double number_at(const cJSON *json, const char *object, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(cJSON_GetObjectItem(json, object), key));
}

/* The guest and a host, with one outcome and with three. */
START_TEST(a_model_comes_back_bit_for_bit)
{
    vfl_model back;

    model.guest = _i % 2 == 0;
    model.party = model.guest ? "guest" : "bank";
    model.labels.classes.count = _i >= 2 ? 3 : 2 * model.guest;
    OK(save());
    OK(load(&back));

    ck_assert_str_eq(back.run, model.run);
    ck_assert(back.guest == model.guest && back.hosts == 2 && back.l2 == 0.1 && !back.exposure);
    ck_assert_uint_eq(back.labels.classes.count, model.labels.classes.count);
    for (size_t k = 0; k < back.labels.classes.count; k++)
        ck_assert_str_eq(back.labels.classes.items[k], class_names[k]);
    for (size_t j = 0; j < vfl_labels_outcomes(&model.labels) * vfl_model_columns(&model); j++)
        ck_assert_double_eq(back.w[j], model.w[j]);
    ck_assert_double_eq(vfl_model_offset(&back, 0), vfl_model_offset(&model, 0));
    vfl_encoder_free(back.encoder);
}
END_TEST

START_TEST(a_guest_keeps_the_coefficients_that_it_does_not_share)
{
    vfl_model back;
    vfl_numbers kept;

    model.shared = false;
    model.host_parts[0] = (vfl_host_part){.name = "bank", .coefficients = {4, model.w + 3}};
    model.host_parts[1] = (vfl_host_part){.name = "shop", .coefficients = {2, model.w + 7}};
    OK(save());
    OK(load(&back));
    ck_assert(!back.shared);
    OK(vfl_model_host_coefficients(&kept, &back, "shop", &test_err));
    ck_assert_uint_eq(kept.count, 2);
    ck_assert_mem_eq(kept.items, model.w + 7, 2 * sizeof(double));
    FAILS(vfl_model_host_coefficients(&kept, &back, "club", &test_err), VFL_EINPUT, "club");
    vfl_encoder_free(back.encoder);
}
END_TEST

/* An open host, and a closed one. */
START_TEST(a_host_without_coefficients_keeps_its_secrets)
{
    vfl_model back;

    model.party = "bank";
    model.guest = model.shared = false;
    model.labels.classes.count = 0;
    model.basis = _i == 0 ? NULL : model.w + 3;
    model.blur = (vfl_blur){.key = {1, 2, [31] = 255}, .step = 0.25, .widths = model.w + 7};
    OK(save());
    OK(load(&back));
    ck_assert_ptr_null(strstr(read_text("bank/model.json"), "coefficients"));
    ck_assert(!back.shared && back.blur.step == 0.25 && (back.basis == NULL) == (_i == 0));
    ck_assert_mem_eq(back.blur.key, model.blur.key, sizeof back.blur.key);
    ck_assert_mem_eq(back.blur.widths, model.blur.widths, 2 * sizeof(double));
    if (back.basis != NULL)
        ck_assert_mem_eq(back.basis, model.basis, 4 * sizeof(double));
    vfl_encoder_free(back.encoder);
}
END_TEST

START_TEST(raw_coefficients_give_the_standardised_score)
{
    const double income = 1000300, ratio = 4e-6;
    const vfl_feature *features;
    cJSON *json = saved_json();

    ck_assert_uint_eq(vfl_encoder_features(model.encoder, &features), 2);
    ck_assert_double_eq_tol(cJSON_GetNumberValue(cJSON_GetObjectItem(json, "intercept")) +
                                number_at(json, "coefficients", "income") * income +
                                number_at(json, "coefficients", "ratio") * ratio,
                            model.w[0] +
                                model.w[1] * (income - features[0].mean) / features[0].scale +
                                model.w[2] * (ratio - features[1].mean) / features[1].scale,
                            1e-9);
    ck_assert_double_eq(number_at(json, "coefficients", "flat"), 0);

    ck_assert_double_eq_tol(fabs(number_at(json, "z", "ratio")), 2, 1e-12);
    ck_assert_double_eq_tol(number_at(json, "p_values", "ratio"), 0.0455002638963584, 1e-12);
    ck_assert_double_nan(number_at(json, "standard_errors", "flat"));
    ck_assert_double_eq(number_at(json, "standard_errors", "intercept"), model.standard_errors[0]);
    ck_assert_double_nan(number_at(json, "z", "intercept"));
    cJSON_Delete(json);
}
END_TEST

static const struct {
    const char *key, *value, *message;
} damage[] = {
    {"format", "4", "newer vfl"},
    {"format", "0.5", "\"format\""},
    {"party", "\"bank\"", "the model of \"bank\""},
    {"run", "\"0123\"", "\"run\""},
    {"run", "\"0123456789abcdef0123456789abcdefX\"", "\"run\""},
    {"hosts", "1e300", "\"hosts\""},
    {"family", "\"cauchy\"", "\"family\""},
    {"family", "\"poisson\"", "\"labels\""},
    {"labels", "[\"no\"]", "\"labels\""},
    {"labels", "[\"no\", \"no\"]", "distinct"},
    {"labels", "[0, 1]", "text"},
    {"labels", "[\"a\", \"b\", \"c\"]", "\"classes\""},
    {"l2", "-1", "\"l2\""},
    {"standardised", "[1, 2]", "\"standardised\""},
    {"standardised", "[1, null, 2]", "\"standardised\""},
    {"intercept", "3", "edited: \"intercept\""},
    {"coefficients", "{\"income\": 1, \"ratio\": 2, \"flat\": 0}", "edited: \"income\""},
    {"coefficients", "{}", "\"coefficients\""},
    {"preprocessing", "7", "model.json"},
};

START_TEST(damage_is_named)
{
    cJSON *json = saved_json();

    ck_assert(cJSON_ReplaceItemInObject(json, damage[_i].key, cJSON_Parse(damage[_i].value)));
    FAILS(load_edited(json), VFL_EINPUT, damage[_i].message);
    cJSON_Delete(json);
}
END_TEST

START_TEST(a_damaged_model_is_read_or_refused)
{
    size_t accepted = 0;

    OK(save());
    const char *whole = read_text("guest/model.json");
    for (size_t trial = 0; trial < 500; trial++) {
        char *text = vfl_arena_printf(&arena, "%s", whole);
        vfl_model back;
        test_damage_json(text);
        unlink(path_of("guest/model.json")); /* overwriting would wait for the disk */
        write_text("guest/model.json", text);
        const vfl_status status = load(&back);
        ck_assert(status == VFL_OK ||
                  (status == VFL_EINPUT && strstr(test_err.message, "model.json")));
        for (size_t j = 0; status == VFL_OK && j < COLUMNS; j++)
            ck_assert_double_eq_tol(back.w[j], model.w[j], 1e-6);
        accepted += status == VFL_OK;
        vfl_encoder_free(back.encoder);
    }
    ck_assert(accepted > 10 && accepted < 250);
}
END_TEST

START_TEST(every_key_is_required_and_order_is_free)
{
    model.standard_errors = NULL;
    cJSON *json = saved_json(), *coefficients = cJSON_GetObjectItem(json, "coefficients");

    cJSON_AddItemToArray(coefficients, cJSON_DetachItemFromArray(coefficients, 0));
    for (int i = 0; i < cJSON_GetArraySize(json); i++) {
        cJSON *item = cJSON_DetachItemFromArray(json, 0);
        FAILS(load_edited(json), VFL_EINPUT, item->string);
        cJSON_AddItemToArray(json, item);
        OK(load_edited(json));
    }
    cJSON_Delete(json);
}
END_TEST

START_TEST(a_failed_save_leaves_the_previous_files)
{
    struct rlimit usual;

    OK(save());
    const char *before = read_text("guest/model.json"), *summary = read_text("guest/summary.json");

    /* Room for the JSON files, but not for the report. */
    model.w[1]++;
    record.passes++;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    const struct rlimit small = {strlen(read_text("guest/report.html")) - 100, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const vfl_status status = save();
    setrlimit(RLIMIT_FSIZE, &usual);
    FAILS(status, VFL_EIO, "report.html");

    model.w[1] = NAN;
    FAILS(save(), VFL_ENUMERIC, "not finite");
    ck_assert(strcmp(read_text("guest/model.json"), before) == 0);
    ck_assert(strcmp(read_text("guest/summary.json"), summary) == 0);
    ck_assert_int_ne(access(path_of("guest/model.json.partial"), F_OK), 0);
}
END_TEST

static void predict(vfl_names names, vfl_rows rows, const double *scores, double *y)
{
    char *text = VFL_NEW(&arena, char, 32 * names.count), *end = text;
    size_t *start = VFL_NEW(&arena, size_t, names.count);
    static const char *id[] = {"id"};
    vfl_job_party parties[] = {{.name = "arbiter"}, {.name = "guest", .table.id = {1, id}}};
    const vfl_job asked = {
        .party_count = 2, .parties = parties, .output = job.output, .text = "{}"};
    vfl_origin origin = {0};
    double drift[2] = {0};
    const vfl_predicted scored = {rows, {.rows = rows.count, .y = y}, (double *)scores, NULL};

    for (size_t i = 0; i < names.count; i++) {
        start[i] = (size_t)(end - text);
        end = stpcpy(end, names.items[i]) + 1;
    }
    OK(vfl_output_predictions(&(vfl_predictions){.job = &asked,
                                                 .model = &model,
                                                 .ids = {names.count, text, start},
                                                 .matched = scored,
                                                 .drift = drift,
                                                 .origin = &origin},
                              &notes, &test_err));
}

START_TEST(predictions_follow_the_file_and_stay_text)
{
    const char *ids[] = {"=1+1", "-17",  "007",       "@home", "+4412",
                         "-2+3", "a;=b", "say \"x\"", " =1"};
    const vfl_rows rows = {3, (uint32_t[]){2, 0, 1}};
    const double scores[] = {800, 0, -800};

    predict((vfl_names){VFL_COUNT(ids), ids}, rows, scores, (double[]){1, NAN, 0});
    ck_assert_str_eq(read_text("guest/predictions.csv"),
                     "id,prediction,label\n'=1+1,0.5,\n-17,0,no\n007,1,'=yes\n");
    ck_assert_str_eq(read_text("guest/unmatched.csv"),
                     "id\n'@home\n+4412\n'-2+3\n\"a;=b\"\n\"say \"\"x\"\"\"\n\"' =1\"\n");
    ck_assert_ptr_nonnull(strstr(read_text("guest/prediction_summary.json"), "6 of 9 ids"));

    predict((vfl_names){3, ids}, rows, scores, NULL);
    ck_assert_str_eq(read_text("guest/predictions.csv"),
                     "id,prediction\n'=1+1,0.5\n-17,0\n007,1\n");
    ck_assert_str_eq(read_text("guest/unmatched.csv"), "id\n");
    ck_assert_int_ne(access(path_of("guest/prediction_summary.json"), F_OK), 0);
}
END_TEST

START_TEST(one_vs_rest_predicts_a_class)
{
    model.labels.classes.count = 3;
    predict((vfl_names){2, (const char *[]){"p", "q"}}, (vfl_rows){2, every_row},
            (double[]){0, -800, -800, 0, -800, 800}, (double[]){0, 1});
    ck_assert_str_eq(read_text("guest/predictions.csv"),
                     "id,prediction,label,probability_no,probability_=yes,\"probability_a,b\"\n"
                     "p,no,no,0.5,0,0\nq,\"a,b\",'=yes,0,0.5,1\n");
}
END_TEST

START_TEST(many_rows_stay_in_order)
{
    const size_t count = 30000;
    const char **ids = VFL_NEW(&arena, const char *, count);
    uint32_t *index = VFL_NEW(&arena, uint32_t, count);
    double *scores = VFL_NEW(&arena, double, count);
    char *expected = VFL_NEW(&arena, char, 16 * count), *end = stpcpy(expected, "id,prediction\n");

    for (uint32_t i = 0; i < count; i++) {
        ids[i] = vfl_arena_printf(&arena, "r%u", i);
        scores[i] = index[i] = (uint32_t)count - 1 - i;
        end += sprintf(end, "r%u,%u\n", i, i);
    }
    model.labels = (vfl_labels){.family = VFL_GAUSSIAN};
    predict((vfl_names){count, ids}, (vfl_rows){count, index}, scores, NULL);
    ck_assert(strcmp(read_text("guest/predictions.csv"), expected) == 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, a_model_comes_back_bit_for_bit, 0, 4);
    tcase_add_test(tests, a_guest_keeps_the_coefficients_that_it_does_not_share);
    tcase_add_loop_test(tests, a_host_without_coefficients_keeps_its_secrets, 0, 2);
    tcase_add_test(tests, raw_coefficients_give_the_standardised_score);
    tcase_add_loop_test(tests, damage_is_named, 0, VFL_COUNT(damage));
    tcase_add_test(tests, a_damaged_model_is_read_or_refused);
    tcase_add_test(tests, every_key_is_required_and_order_is_free);
    tcase_add_test(tests, a_failed_save_leaves_the_previous_files);
    tcase_add_test(tests, predictions_follow_the_file_and_stay_text);
    tcase_add_test(tests, one_vs_rest_predicts_a_class);
    tcase_add_test(tests, many_rows_stay_in_order);
}
