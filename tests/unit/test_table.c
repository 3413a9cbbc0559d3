#include "tests/support/tables.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

static const vfl_column *column(const char *name)
{
    const vfl_column *found = vfl_table_column(test_table, name);

    ck_assert_msg(found != NULL, "no column %s", name);
    return found;
}

static double number(const char *name, size_t row)
{
    ck_assert_int_eq(column(name)->kind, VFL_COLUMN_NUMBER);
    return vfl_column_numbers(column(name))[row];
}

static const char *text(const char *name, size_t row)
{
    ck_assert_int_eq(column(name)->kind, VFL_COLUMN_TEXT);
    return vfl_dictionary_text(&column(name)->levels, vfl_column_codes(column(name))[row]);
}

static const char *id(size_t row)
{
    return vfl_table_ids(test_table).text + vfl_table_ids(test_table).start[row];
}

static const char *const same_table[] = {
    "id,y,x,city\n007,0,1234.5,New York\nb,1,-0.25,Köln\n",
    "id,y,x,city\n007,0,1234.5,New York\nb,1,-0.25,Köln",
    "\xef\xbb\xbf\"id\",y,x,city\r\n007,0,1234.5,New York\r\nb,1,-0.25,Köln\r\n",
    "id,y,x,city\r007,0,1234.5,New York\rb,1,-0.25,Köln\r",
    "id\ty\tx\tcity\n007\t0\t1234.5\tNew York\nb\t1\t-0.25\tKöln\n",
    "id|y|x|city\n007|0|1234.5|New York\nb|1|-0.25|Köln\n",
    "id;y;x;city\n007;0;1234,5;New York\nb;1;-0,25;Köln\n",
    "id;y;x;city\n007;0;1.234,5;New York\nb;1;-0,25;Köln\n",
    "id;y;x;city\n007;0;1\u00a0234,5;New York\nb;1;\u22120,25;Köln\n",
    "id,y,x,city\n007,0,\"1,234.5\",New York\nb,1,-.25,Köln\n",
    "id,y,x,city\n007,0.0,1.2345E+03,New York\nb,+1,-25e-2,Köln\n",
    "id,y,x,city\n\"007\",\"0\",\"1234,5\",\" New York \"\n\"b\",\"1\",\"-0,25\",\"Köln\"\n",
    " ID , Y , x , city \n 007 , 0 , 1234.5 , New York\u00a0\n b, 1, -0.25, Köln\n",
    "city,x,y,id\nNew York,1234.5,0,007\nKöln,-0.25,1,b\n",
    "A 5\" title, of; sorts\nid,export 7\n\nid,y,x,city\n007,0,1234.5,New York\nb,1,-0.25,Köln\n",
    "sep=;\nid;y;x;city\n007;0;1234.5;New York\nb;1;-0.25;Köln\n",
    "id,y,x,city\n\n007,0,1234.5,New York\n  \n,,,\nb,1,-0.25,Köln\n,,,,,,\n\n",
    "id,y,x,city,\n007,0,1234.5,New York,\nb,1,-0.25,Köln,\n",
    "id,y,x,city\n007,0,1234.5,New York,\nb,1,-0.25,Köln,\n",
    ",id,y,x,city\n0,007,0,1234.5,New York\n1,b,1,-0.25,Köln\n",
    "Unnamed: 0,id,y,x,city\n0,007,0,1234.5,New York\n1,b,1,-0.25,Köln\n",
    "id,y,x,city\n007,0,1234.5,New York\nid,y,x,city\nb,1,-0.25,Köln\n",
};

static void expect_same_table(void)
{
    ck_assert_uint_eq(test_table->rows, 2);
    ck_assert_uint_eq(test_table->column_count, 4);
    ck_assert_str_eq(id(0), "007");
    ck_assert_str_eq(id(1), "b");
    ck_assert_double_eq(vfl_column_numbers(vfl_table_role(test_table, VFL_ROLE_LABEL))[1], 1);
    ck_assert_double_eq(number("x", 0), 1234.5);
    ck_assert_double_eq(number("x", 1), -0.25);
    ck_assert_str_eq(text("city", 0), "New York");
    ck_assert_str_eq(text("city", 1), "Köln");
}

START_TEST(spellings_of_one_table)
{
    OK(READ(same_table[_i], .label = "y"));
    expect_same_table();
}

START_TEST(gzip_whole_and_cut_short)
{
    unsigned char packed[200];
    z_stream stream = {.next_in = (Bytef *)same_table[0],
                       .avail_in = (uInt)strlen(same_table[0]),
                       .next_out = packed,
                       .avail_out = sizeof packed};

    deflateInit2(&stream, 6, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
    ck_assert_int_eq(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    OK(test_read_bytes(packed, stream.total_out, (vfl_table_options){.label = "y"}));
    expect_same_table();
    FAILS(test_read_bytes(packed, stream.total_out - 12, (vfl_table_options){0}), VFL_EINPUT,
          "cut short");
}

static const char *const refusals[][2] = {
    {"", "is empty"},
    {"id,y,x\n", "no rows"},
    {"key,y,x\n1,0,2\n", "Set \"id\" to its name"},
    {"key,y,time\n1,0,12:30\n", "Line 1 has: key, y, time"},
    {"id,class,x\n1,0,2\n", "no column \"y\", which \"label\" names. It has: id, class, x"},
    {"id,y,x,x\n1,0,2,3\n", "two columns are called \"x\""},
    {"id,y\n1,0\n2,1\n2,0\n3,1\n", "the id \"2\" is on line 3 and again on line 4"},
    {"id,y\n1.23457E+15,0\n1.23457E+15,1\n", "line 2: the id \"1.23457E+15\" has been rounded"},
    {"id;y\n7;0\n1,23457E+11;1\n", "line 3: the id \"1,23457E+11\" has been rounded"},
    {"id,y\n1.2345678901234568e+17,0\n", "has been rounded"},
    {"id,y\n9007199254740991.0,0\n9007199254740992.0,1\n", "line 3: the id"},
    {"id,y,x\r\n1,0,\"a\r\nb\"\r\n\r\n2,1\r\n", "line 5: the row has 2 cells"},
    {"id,y,x\n1,0,2\n2,1,2,5\n", "line 3: the row has 4 cells"},
    {"id,y,x\n1,0,2,5\n", "line 2: the row has 4 cells"},
    {"id,y,x\n,,kg\n1,0,2\n", "line 2: the row has no id"},
    {"id,y,x\n1,0,2\n2,1,3\nTotal,1,5\n", "line 4: this is a row of totals"},
    {"id,y,x\n1,0,\"a\n2,1,b\n", "line 2: a quote (\") is never closed"},
    {"id,y,x\n1,0,a\n2,1,5\" disk\n", "line 3: a quote (\") is out of place"},
    {"id,y,x\n1,0,a\n2,1,K\xf6ln\n", "line 3: this is not UTF-8"},
    {"id,y,K\xf6ln\n1,0,2\n", "line 1: this is not UTF-8"},
    {"id,y,x\n1,0,2\n2,1,unknown\n3,0,4\n", "line 3: column \"x\" holds numbers, but \"unknown\""},
    {"id,y,x\n1,0,2\n2,1,inf\n", "\"inf\" is not one"},
    {"id,y,x\n1,0,2\n2,1,1e999\n", "\"1e999\" is not one"},
    {"id,y,x\n1,0,2\n2,1,0x10\n", "\"0x10\" is not one"},
    {"id,y,x\n1,0,2\n2,1,3\n3,yes,4\n", "column \"y\" holds numbers"},
    {"id;y;x\n1;0;1.234\n2;1;7\n", "Set \"decimal\""},
    {"id;y;x;month\n1;0;6.481;08.2024\n2;1;7;01.2023\n", "Set \"decimal\""},
    {"id;y;x;month\n1;0;6.481;2024.08\n2;1;7;2023.01\n", "Set \"decimal\""},
    {"id;y;x;version\n1;0;6.481;1.2\n2;1;7;10.15\n", "Set \"decimal\""},
    {"id\ty\tx\tcode\n1\t0\t6,481\t401.90\n2\t1\t7\t250.00\n", "Set \"decimal\""},
    {"id,y,x\n1,0,\"1,234\"\n2,1,7\n", "Set \"decimal\""},
    {"id;y;x\n1;0;1.5\n2;1;2.5\n3;0;3,5\n", "line 4: column \"x\" has \"3,5\""},
    {"a 1 1:2\nb 0 1:x\n", "line 2: \"1:x\" is not index:value"},
    {"a 1 1:2\nb 0 1:2 1:3\n", "line 2: the index \"1\" appears twice"},
    {"a 1 1:2\nb 1:2\n", "line 2: the line has no \"y\""},
    {"1 1:2\n0 2:3\n", "Before its index:value pairs, a line has only: id"},
};

START_TEST(refusals_name_the_cause)
{
    FAILS(READ(refusals[_i][0], .label = "y"), VFL_EINPUT, refusals[_i][1]);
    ck_assert_ptr_null(test_table);
}

START_TEST(files_that_are_not_text)
{
    vfl_table *table = NULL;
    const vfl_table_options options = {0};

    FAILS(test_read_bytes("\xff\xfei\0d\0\n\0", 8, options), VFL_EINPUT, "no rows of data");
    FAILS(vfl_table_read(&table, "no/such.csv", &options, &test_notes, &test_err), VFL_EINPUT,
          "no/such.csv: No such file");
    FAILS(vfl_table_read(&table, "/", &options, &test_notes, &test_err), VFL_EINPUT, "directory");
}

#define START(bytes) bytes, sizeof(bytes) - 1

static const struct {
    const char *bytes;
    size_t length;
    const char *words;
} other_formats[] = {
    {START("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"), "is an Excel workbook (xls"},
    {START("SQLite format 3\0"), "is an SQLite database"},
    {START("7z\xbc\xaf\x27\x1c"), "is a 7z archive"},
    /* These are read, but here they are cut short. */
    {START("PK\3\4\24\0\0\0loans.csv"), "is a zip archive"},
    {START("PAR1\x15\4\x15"), "is a Parquet file"},
    {START("\x28\xb5\x2f\xfd\x24"), "is a zstd file"},
    {START("BZh91AY&SY\0\0\0\0"), "is a bzip2 file"},
};

START_TEST(other_formats_are_named)
{
    const char *bytes = other_formats[_i].bytes, *words = other_formats[_i].words;
    const size_t length = other_formats[_i].length;

    FAILS(test_read_bytes(bytes, length, (vfl_table_options){0}), VFL_EINPUT, words);
    FAILS(test_read_bytes(bytes, length, (vfl_table_options){.charset = "latin1"}), VFL_EINPUT,
          words);
}

/* These decoders hold each letter back until they have seen whether an accent follows. */
START_TEST(the_last_letter_is_decoded)
{
    OK(READ("id,x\n1,\xe0\xe1\n2,\xe0\xe1", .charset = "windows-1255"));
    ck_assert_str_eq(text("x", 1), "\u05d0\u05d1");
    OK(READ("id,x\n1,Hue\n2,Hue", .charset = "windows-1258"));
    ck_assert_str_eq(text("x", 1), "Hue");
}

START_TEST(only_true_decimals_show_the_mark)
{
    OK(READ("id;month;x;z\n1;08.2024;6.481;0,5\n2;01.2023;7;1\n", 0));
    ck_assert_double_eq(number("x", 0), 6481);
    ck_assert_int_eq(column("month")->kind, VFL_COLUMN_DATE);
    OK(READ("id;x;z\n1;6.481;-0.5\n", 0));
    ck_assert_double_eq(number("x", 0), 6.481);
    OK(READ("id;x\n1;6.481\n2;6.5\n", 0));
    ck_assert_double_eq(number("x", 0), 6.481);
    ck_assert(test_table->decimal_is_known);
    OK(READ("id,x\n1,08.2024\n2,3.1416\n", 0));
    ck_assert_double_eq(number("x", 0), 8.2024);

    /* The model would remember the mark, and read a later file's 6.481 by it. */
    OK(READ("id;x;version\n1;640;1.2\n", 0));
    ck_assert(!test_table->decimal_is_known);
}

START_TEST(ids_that_only_look_like_floats_are_kept)
{
    OK(READ("id\n12e45\n1.5e30\n1e+05\n10.0.0.1\n7.0\n90071992547409921\na.b+c@d.e\n", 0));
    ck_assert_str_eq(id(5), "90071992547409921");
    FAILS(READ("a,b\n1,1.5E+15\n", .id = NAMES("a", "b")), VFL_EINPUT, "has been rounded");
}

START_TEST(keys_settle_what_is_ambiguous)
{
    OK(READ("id;x\n1;1.234\n", .decimal = ","));
    ck_assert_double_eq(number("x", 0), 1234);
    OK(READ("id;x\n1;1.234\n", .decimal = "."));
    ck_assert_double_eq(number("x", 0), 1.234);
    OK(READ("id;x;z\n1;1.234;0,5\n", 0));
    ck_assert_double_eq(number("x", 0), 1234);
    OK(READ("id,x\n1,2\n2,3+\n", .categorical = NAMES("X")));
    ck_assert_str_eq(text("x", 0), "2");
    OK(READ("id,7\nid,x\n1,2\n", .header_line = 2));
    ck_assert_double_eq(number("x", 0), 2);
    OK(READ("id;a,b\n1;2\n", .separator = ";"));
    ck_assert_double_eq(number("a,b", 0), 2);
    OK(READ("id,x,X\n1,2,3\n", .exclude = NAMES("X")));
    ck_assert_double_eq(number("x", 0), 2);
}

START_TEST(missing_cells)
{
    OK(READ("id,x\n1,\n2,NA\n3,nan\n4,NULL\n5,?\n6,#N/A\n7,None\n8,-999.0\nNA,5\n",
            .missing_values = NAMES("none", "-999")));
    for (size_t row = 0; row < 8; row++)
        ck_assert(isnan(number("x", row)));
    ck_assert_double_eq(number("x", 8), 5);
    ck_assert_str_eq(id(8), "NA");
}

START_TEST(columns_are_chosen_and_excluded)
{
    const char *file = "id,a,b,c\n1,2,x,4\n2,3,5,6\n";

    OK(READ(file, .exclude = NAMES("b")));
    ck_assert_uint_eq(test_table->column_count, 3);
    OK(READ(file, .columns = NAMES("C")));
    ck_assert_uint_eq(test_table->column_count, 2);
    ck_assert_double_eq(number("c", 1), 6);
    FAILS(READ(file, .exclude = NAMES("d")), VFL_EINPUT,
          "no column \"d\", which \"exclude\" names");
    FAILS(READ(file, .label = "a", .weight = "a"), VFL_EINPUT, "name the same column");
}

START_TEST(dates_are_named_and_left_out)
{
    static const char *const dates[] = {"2024-01-31",  "2024-01-31T10:00:00Z",
                                        "31/01/2024",  "1/31/2024 9:05",
                                        "31.01.2024",  "2024/01/31",
                                        "31 Jan 2024", "\"January 31, 2024\"",
                                        "Dec-2011",    "2024-01",
                                        "12:30:05"};
    char file[100];

    for (size_t i = 0; i < VFL_COUNT(dates); i++) {
        snprintf(file, sizeof file, "id,when,age\n1,%s,10-12\n2,,13-19\n", dates[i]);
        OK(READ(file, 0));
        ck_assert_msg(column("when")->kind == VFL_COLUMN_DATE, "%s", dates[i]);
        ck_assert(test_noted("dates or times are left out: when."));
        ck_assert_str_eq(text("age", 0), "10-12");
    }
}

/* Rows "ROW,BEFORE<ROW modulo levels>AFTER". The caller frees the text. */
static char *numbered(size_t rows, const char *before, size_t levels, const char *after)
{
    char *file = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&file, &size);

    fputs("id,x\n", stream);
    for (size_t row = 0; row < rows; row++)
        fprintf(stream, "%zu,%s%zu%s\n", row, before, row % levels, after);
    fclose(stream);
    return file;
}

START_TEST(identifiers_and_amounts_are_not_categories)
{
    char *names = numbered(40, "name", 39, ""), *weights = numbered(100, "", 20, " kg");
    char *terms = numbered(100, "", 2, " months");

    FAILS(READ(names, 0), VFL_EINPUT, "probably an identifier");
    OK(READ(names, .categorical = NAMES("x")));
    FAILS(READ(weights, 0), VFL_EINPUT, "a unit or other marks, such as \"0 kg\"");
    OK(READ(terms, 0));
    ck_assert(test_noted("is read as categories"));
    free(names);
    free(weights);
    free(terms);
}

START_TEST(sparse_files)
{
    static const char *const files[] = {"a 1 10:0.5 2:-3\n\nb 0\nc 1 2:4",
                                        "a,1,10:0.5,2:-3\r\nb,0,\r\nc,1,2:4\r\n",
                                        "y id\n1 a 10:0.5;2:-3\n0 b\n1 c 2:4\n"};

    for (size_t i = 0; i < VFL_COUNT(files); i++) {
        OK(READ(files[i], .label = "y", .format = i == 2 ? "sparse" : NULL));
        const vfl_entry *entries = test_table->entries.data;
        for (size_t row = 0; row < 4; row++)
            ck_assert_uint_eq(((const size_t *)test_table->entry_start.data)[row],
                              ((size_t[]){0, 2, 2, 3})[row]);
        ck_assert_str_eq(id(2), "c");
        ck_assert_double_eq(number("y", 1), 0);
        ck_assert_str_eq(test_table->columns[2].name, "2");
        ck_assert_uint_eq(entries[2].index, column("2")->index);
        ck_assert_double_eq(entries[1].value, -3);
    }
}

/* `start`, then `count` copies of `piece`. */
static void expect_limit(const char *start, const char *piece, size_t count, const char *words)
{
    char *file = malloc(strlen(start) + count * strlen(piece) + 1), *end = stpcpy(file, start);

    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, piece);
    FAILS(READ(file, 0), VFL_EINPUT, words);
    free(file);
}

START_TEST(limits)
{
    expect_limit("id", ",x", VFL_MAX_COLUMNS, "50001 columns, over the limit of 50000");
    expect_limit("id,x\n1,", "a", VFL_MAX_CELL_BYTES + 1, "over the limit of 4096 bytes");
    expect_limit("id,x\n1,\"", "aaaaaaaaaaaaaaa\n", VFL_MAX_ROW_BYTES / 6,
                 "line 2: a quote (\") is never closed, or");

    char *file = numbered(VFL_MAX_DISTINCT + 1, "n", VFL_MAX_DISTINCT + 1, "");
    FAILS(READ(file, 0), VFL_EINPUT, "more than 1000000 different texts");
    free(file);
}

/* Of the ids 000 to 239, every `step`th from `first` on has matched. */
static vfl_status match_from(uint32_t first, uint32_t step, vfl_zero_rule rule)
{
    char file[1000] = "id\n";
    uint32_t index[240];
    vfl_rows matched = {0, index};

    for (uint32_t row = 0; row < 240; row++)
        snprintf(file + strlen(file), 5, "%03u\n", row);
    for (uint32_t row = first; row < 240; row += step)
        index[matched.count++] = row;
    OK(READ(file, .id_zeros = rule));
    return vfl_ids_check_zeros(vfl_table_ids(test_table), matched,
                               &(vfl_table_options){.id_zeros = rule}, &test_err);
}

START_TEST(lost_leading_zeros_are_noticed)
{
    FAILS(match_from(100, 1, VFL_ZEROS_CHECK), VFL_EINPUT, "lost its leading zeros");
    FAILS(match_from(104, 5, VFL_ZEROS_CHECK), VFL_EINPUT, "\"id_zeros\"");
    OK(match_from(150, 1, VFL_ZEROS_CHECK));
    OK(match_from(3, 7, VFL_ZEROS_CHECK));
    OK(match_from(100, 1, VFL_ZEROS_KEEP));
    OK(match_from(0, 1, VFL_ZEROS_IGNORE));
    ck_assert_str_eq(id(0), "0");
    ck_assert_str_eq(id(70), "70");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, lost_leading_zeros_are_noticed);
    tcase_add_loop_test(tests, spellings_of_one_table, 0, VFL_COUNT(same_table));
    tcase_add_test(tests, gzip_whole_and_cut_short);
    tcase_add_loop_test(tests, refusals_name_the_cause, 0, VFL_COUNT(refusals));
    tcase_add_test(tests, files_that_are_not_text);
    tcase_add_loop_test(tests, other_formats_are_named, 0, VFL_COUNT(other_formats));
    tcase_add_test(tests, the_last_letter_is_decoded);
    tcase_add_test(tests, only_true_decimals_show_the_mark);
    tcase_add_test(tests, ids_that_only_look_like_floats_are_kept);
    tcase_add_test(tests, keys_settle_what_is_ambiguous);
    tcase_add_test(tests, missing_cells);
    tcase_add_test(tests, columns_are_chosen_and_excluded);
    tcase_add_test(tests, dates_are_named_and_left_out);
    tcase_add_test(tests, identifiers_and_amounts_are_not_categories);
    tcase_add_test(tests, sparse_files);
    tcase_add_test(tests, limits);
}
