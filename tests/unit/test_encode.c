#include "core/base/json.h"
#include "core/encode/encoder.h"
#include "tests/support/tables.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_ROWS 30000

static vfl_encoder *encoder;
static vfl_matrix x;

static void clean_up(void)
{
    vfl_encoder_free(encoder);
    encoder = NULL;
    vfl_matrix_free(&x);
}

static vfl_rows all_rows(const vfl_table *table)
{
    static uint32_t index[MAX_ROWS];

    for (uint32_t i = 0; i < table->rows; i++)
        index[i] = i;
    return (vfl_rows){table->rows, index};
}

static vfl_status fit_rows(vfl_rows rows, vfl_encoder_options options)
{
    clean_up();
    VFL_TRY(vfl_encoder_fit(&encoder, test_table, rows, &options, test_device(VFL_DEVICE_CPU),
                            &test_notes, &test_err));
    return vfl_encoder_apply(encoder, &x, test_table, rows, true, &test_notes, &test_err);
}

#define FIT(...) fit_rows(all_rows(test_table), (vfl_encoder_options){__VA_ARGS__})

static char *saved(void)
{
    cJSON *json = vfl_encoder_to_json(encoder);
    char *text = cJSON_PrintUnformatted(json);

    cJSON_Delete(json);
    return text;
}

static vfl_status load(const char *text)
{
    cJSON *json = NULL;

    clean_up();
    VFL_TRY(vfl_json_parse(&json, text, strlen(text), "model", &test_err));
    const vfl_status status = vfl_encoder_from_json(&encoder, json, &test_err);
    cJSON_Delete(json);
    return status;
}

/* Save the encoder, load it, and encode a later file. */
static vfl_status predict(const char *file)
{
    char *text = saved();
    vfl_table *table = NULL;

    OK(load(text));
    free(text);
    VFL_TRY(vfl_encoder_read_table(encoder, &table, test_file(file, strlen(file)),
                                   &(vfl_table_options){.label = "y"}, &test_notes, &test_err));
    const vfl_status status =
        vfl_encoder_apply(encoder, &x, table, all_rows(table), true, &test_notes, &test_err);
    vfl_table_free(table);
    return status;
}

static double cell(size_t row, size_t column)
{
    double values[16];

    ck_assert_uint_le(vfl_matrix_columns(&x), VFL_COUNT(values));
    vfl_matrix_expand(&x, values, row, 1);
    return values[column];
}

/* Feature j has this name and, on the file's scale, these values. */
static void expect(size_t j, const char *name, const double *values, size_t count)
{
    const vfl_feature *features = NULL;

    ck_assert_uint_gt(vfl_encoder_features(encoder, &features), j);
    ck_assert_str_eq(features[j].name, name);
    ck_assert_uint_eq(x.rows, count);
    for (size_t i = 0; i < count; i++)
        ck_assert_double_eq_tol(cell(i, j + 1) * features[j].scale + features[j].mean, values[i],
                                1e-9);
}

#define EXPECT(j, name, ...)                                                                       \
    expect(j, name, (double[]){__VA_ARGS__}, VFL_COUNT(((double[]){__VA_ARGS__})))

static void expect_standardised(void)
{
    for (size_t j = 0; j < vfl_matrix_columns(&x); j++) {
        double sum = 0, squares = 0;
        for (size_t i = 0; i < x.rows; i++) {
            sum += cell(i, j);
            squares += cell(i, j) * cell(i, j);
        }
        ck_assert_double_eq_tol(sum / (double)x.rows, j == 0, 1e-6);
        ck_assert_double_eq_tol(squares / (double)x.rows, 1, 1e-6);
    }
}

static const char mixed[] = "id,y,colour,size,same,blank,kind\n"
                            "1,0,red,1,0.1,,a\n"
                            "2,1,blue,,0.1,,\n"
                            "3,0,green,2,0.1,,a\n"
                            "4,1,red,6,0.1,,b\n";

START_TEST(numbers_and_text_become_features)
{
    OK(READ(mixed, .label = "y"));
    OK(FIT(0));
    ck_assert(x.dense_columns == 2 && x.sparse_columns == 4 && x.start[4] == 6);
    EXPECT(0, "size", 1, 3, 2, 6);
    EXPECT(1, "colour=green", 0, 0, 1, 0);
    EXPECT(2, "colour=red", 1, 0, 0, 1);
    EXPECT(3, "kind=a", 1, 0, 1, 0);
    EXPECT(4, "kind=b", 0, 0, 0, 1);
    expect_standardised();
    ck_assert_uint_eq(vfl_encoder_constants(encoder).count, 2);
    ck_assert_str_eq(vfl_encoder_bases(encoder).items[0], "colour=blue");
    ck_assert_str_eq(vfl_encoder_bases(encoder).items[1], "kind=(missing)");
    ck_assert(test_noted("coefficient of 0: same, blank"));
    ck_assert(test_noted("pools them: colour (2), kind (1)"));
    ck_assert(test_noted("training mean: size (1)") && test_noted("level of its own: kind (1)"));
}

START_TEST(only_the_chosen_rows_count)
{
    OK(READ(mixed, .label = "y"));
    OK(fit_rows((vfl_rows){2, (uint32_t[]){3, 0}}, (vfl_encoder_options){0}));
    ck_assert_uint_eq(vfl_encoder_features(encoder, NULL), 2);
    EXPECT(0, "size", 6, 1);
    EXPECT(1, "kind=b", 1, 0);
    expect_standardised();
    OK(fit_rows((vfl_rows){3, (uint32_t[]){3, 1, 0}}, (vfl_encoder_options){0}));
    ck_assert(test_noted("in 3 of its rows: missing numbers are filled"));
}

START_TEST(later_files_are_matched_by_name)
{
    OK(READ(mixed, .label = "y"));
    OK(FIT(0));
    OK(predict("KIND;extra;Size;colour;id\nb;x;;12;p\na;1;2,5;red;q\n"));
    EXPECT(0, "size", 3, 2.5);
    EXPECT(2, "colour=red", 0, 1);
    EXPECT(4, "kind=b", 1, 0);
    ck_assert(test_noted("count as the base level: colour (1)"));
    FAILS(predict("id,colour,kind\n1,red,a\n"), VFL_EINPUT, "no column \"size\", which the model");
    FAILS(predict("id,colour,kind,size\n1,red,a,big\n"), VFL_EINPUT, "\"big\" is not one");
}

START_TEST(rare_levels_are_pooled)
{
    OK(READ("id,c\n1,b\n2,b\n3,a\n4,c\n5,c\n6,z\n", 0));
    OK(FIT(.min_level_rows = 2));
    EXPECT(0, "c=c", 0, 0, 0, 1, 1, 0);
    EXPECT(1, "c=(other)", 0, 0, 1, 0, 0, 1);
    expect_standardised();
    OK(predict("id,c\n1,new\n2,b\n3,a\n"));
    EXPECT(1, "c=(other)", 1, 0, 1);
    OK(predict("id,c\n1,NA\n"));
    EXPECT(1, "c=(other)", 1);
    ck_assert(test_noted("pooled with the rare levels: c (1)") && !test_noted("of its own"));

    OK(READ("id,c\n1,b\n2,b\n3,b\n4,c\n5,c\n6,z\n", 0));
    OK(FIT(.min_level_rows = 2));
    EXPECT(0, "c=(other)", 0, 0, 0, 1, 1, 1);
}

START_TEST(winsorising_clips_later_rows_too)
{
    OK(READ("id,a,flag\n1,-50,0\n2,1,0\n3,2,0\n4,3,0\n5,900,1\n", 0));
    OK(FIT(.winsorise = 0.2));
    EXPECT(0, "a", 1, 1, 2, 3, 3);
    EXPECT(1, "flag", 0, 0, 0, 0, 1);
    expect_standardised();
    OK(predict("id,a,flag\n1,1e9,0\n2,,1\n"));
    EXPECT(0, "a", 3, 2);
}

START_TEST(missing_cells_can_be_refused)
{
    OK(READ(mixed, .label = "y"));
    FAILS(FIT(.missing = VFL_MISSING_REFUSE), VFL_EINPUT, "line 3: column \"size\" has no value");
    OK(READ("id,c\n1,a\n2,b\n", 0));
    OK(FIT(.missing = VFL_MISSING_REFUSE));
    FAILS(predict("id,c\n1,a\n2,?\n"), VFL_EINPUT, "line 3: column \"c\" has no value");
}

START_TEST(extreme_scales)
{
    OK(READ("id,tiny,offset\n1,1e-100,1000000000.25\n2,3e-100,1000000000.75\n", 0));
    OK(FIT(0));
    ck_assert_double_eq_tol(cell(0, 1), -1, 1e-12);
    ck_assert_double_eq_tol(cell(1, 2), 1, 1e-12);
    FAILS(predict("id,tiny,offset\n1,1e300,0\n"), VFL_EINPUT, "too large to scale");
    OK(READ("id,a\n1,1e300\n2,0\n", 0));
    FAILS(FIT(0), VFL_EINPUT, "too large to square");
}

START_TEST(a_party_may_have_no_feature)
{
    OK(READ("id,y\n1,0\n2,1\n", .label = "y"));
    OK(FIT(.missing = VFL_MISSING_LOW_RANK));
    OK(predict("id\n7\n"));
    ck_assert(vfl_matrix_columns(&x) == 1 && x.start == NULL && x.dense[0] == 1);
}

START_TEST(sparse_files_stay_sparse)
{
    OK(READ("a 10:0.5 2:-3 7:1\nb 7:1\nc 2:4 7:1 10:0\n", 0));
    OK(fit_rows((vfl_rows){3, (uint32_t[]){2, 1, 0}}, (vfl_encoder_options){0}));
    ck_assert(x.dense_columns == 1 && x.sparse_columns == 2 && x.start[2] == 3);
    EXPECT(0, "2", 4, 0, -3);
    EXPECT(1, "10", 0, 0, 0.5);
    expect_standardised();
    OK(predict("p 99:1 10:2\nq\n"));
    EXPECT(0, "2", 0, 0);
    EXPECT(1, "10", 2, 0);
}

START_TEST(names_must_be_distinct)
{
    OK(READ("id,c,c=b\n1,a,1\n2,b,2\n", 0));
    FAILS(FIT(0), VFL_EINPUT, "two features are called \"c=b\"");
    OK(READ("id,c\n1,Male\n2,male\n", 0));
    OK(FIT(0));
    ck_assert(test_noted("count as two levels"));
}

START_TEST(too_many_levels)
{
    char *file = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&file, &size);

    fputs("id,c\n", stream);
    for (size_t i = 0; i < MAX_ROWS; i++)
        fprintf(stream, "%zu,v%zu\n", i, i % 10001);
    fclose(stream);
    OK(READ(file, 0));
    free(file);
    FAILS(FIT(0), VFL_EINPUT, "10001 levels, over the limit of 10000");
}

/* b = 2a + 10 and c = -a, with a cell of b missing from every fifth row. */
START_TEST(low_rank_fills_later_rows_alike)
{
    char file[8192] = "id,a,b,c\n", *end = strchr(file, '\0');

    for (int a = 0; a < 200; a++)
        end += a % 5 == 0 ? sprintf(end, "%d,%d,,%d\n", a, a, -a)
                          : sprintf(end, "%d,%d,%d,%d\n", a, a, 2 * a + 10, -a);
    OK(READ(file, 0));
    OK(FIT(.missing = VFL_MISSING_LOW_RANK, .imputation_rank = 2));
    expect_standardised();
    ck_assert(test_noted("low-rank estimates: b (40)"));
    const double filled = cell(190, 2);
    ck_assert_double_eq_tol(filled, cell(190, 1), 0.15);
    OK(predict("id,a,b,c\nnew,190,,-190\n"));
    ck_assert_double_eq(cell(0, 2), filled);
}

START_TEST(damaged_encoders_are_loaded_or_refused)
{
    static const char bytes[] = "0123456789-e.\",:[]{}a";
    size_t refused = 0;

    OK(READ("id,a,b,c\n1,1,2,x\n2,,3,y\n3,4,9,z\n4,5,1,x\n", 0));
    OK(FIT(.missing = VFL_MISSING_LOW_RANK, .winsorise = 0.25, .min_level_rows = 2));
    char *text = saved();
    for (size_t trial = 0; trial < 3000; trial++) {
        char *at = text + test_random() % strlen(text), kept = *at;
        *at = bytes[test_random() % (sizeof bytes - 1)];
        vfl_status status = load(text);
        if (status == VFL_OK)
            status = vfl_encoder_apply(encoder, &x, test_table, all_rows(test_table), true,
                                       &test_notes, &test_err);
        ck_assert(status == VFL_OK || status == VFL_EINPUT);
        refused += status != VFL_OK;
        *at = kept;
    }
    free(text);
    ck_assert(refused > 1000 && refused < 3000);
    FAILS(load("{\"format\": 2}"), VFL_EINPUT, "newer version");
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clean_up);
    tcase_add_test(tests, numbers_and_text_become_features);
    tcase_add_test(tests, only_the_chosen_rows_count);
    tcase_add_test(tests, later_files_are_matched_by_name);
    tcase_add_test(tests, rare_levels_are_pooled);
    tcase_add_test(tests, winsorising_clips_later_rows_too);
    tcase_add_test(tests, missing_cells_can_be_refused);
    tcase_add_test(tests, extreme_scales);
    tcase_add_test(tests, a_party_may_have_no_feature);
    tcase_add_test(tests, sparse_files_stay_sparse);
    tcase_add_test(tests, names_must_be_distinct);
    tcase_add_test(tests, too_many_levels);
    tcase_add_test(tests, low_rank_fills_later_rows_alike);
    tcase_add_test(tests, damaged_encoders_are_loaded_or_refused);
}
