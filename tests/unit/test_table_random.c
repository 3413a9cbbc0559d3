/* Seeded properties of the table reader, on files long enough to span many blocks. */
#include "tests/support/tables.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define ROWS 40000

static size_t below(size_t bound)
{
    return test_random() % bound;
}

START_TEST(numbers_read_as_strtod_reads_them)
{
    char text[400];

    for (size_t i = 0; i < 100000; i++) {
        const double value =
            test_normal() * pow(10, (double)below(i % 8 ? 12 : 600) - (i % 8 ? 6 : 300));
        double read = NAN;
        snprintf(text, sizeof text, i % 3 ? "%.*g" : "%.*f", (int)below(21), value);
        if (!vfl_cell_number(&read, text, '.') || read != strtod(text, NULL))
            ck_abort_msg("%s was read as %.17g", text, read);
    }
}

/* Each is just off halfway between two doubles, or on it. */
START_TEST(near_ties_round_correctly)
{
    char text[40];

    for (size_t i = 0; i < 50000; i++) {
        const double low = exp(30 * test_uniform());
        double read = NAN;
        snprintf(text, sizeof text, "%.19Lg", ((long double)low + nextafter(low, INFINITY)) / 2);
        if (!vfl_cell_number(&read, text, '.') || read != strtod(text, NULL))
            ck_abort_msg("%s was read as %.17g", text, read);
    }
}

typedef struct {
    char *text;
    size_t size;
    double numbers[ROWS];
    size_t levels[ROWS], lines[ROWS];
} sample;

static const char *const levels[] = {"plain", "a,b;c\td", "say \"hi\"", "two\nlines", "Zoë"};
static const char *const quoted[] = {"plain", "\"a,b;c\td\"", "\"say \"\"hi\"\"\"",
                                     "\"two\nlines\"", "Zoë"};

/* Numbers are whole, and "late" is empty, until long after the rows that the reader samples. */
static void write_sample(sample *s, char separator, char decimal, const char *line_end)
{
    FILE *stream = open_memstream(&s->text, &s->size);
    size_t line = 1;

    fprintf(stream, "level%cid%cx%clate%s", separator, separator, separator, line_end);
    for (size_t row = 0; row < ROWS; row++) {
        const size_t whole = below(100000), quarters = row > ROWS / 2 ? below(4) : 0;
        for (; below(50) == 0; line++)
            fputs(line_end, stream);
        s->levels[row] = below(VFL_COUNT(levels));
        s->numbers[row] = (double)whole + (double)quarters / 4;
        s->lines[row] = ++line;
        line += s->levels[row] == 3;
        fprintf(stream, "%s%c%zu%c%zu", quoted[s->levels[row]], separator, row, separator, whole);
        if (quarters > 0)
            fprintf(stream, "%c%zu", decimal, 25 * quarters);
        fprintf(stream, "%c%s%s", separator, row == ROWS - 5 ? "word" : "", line_end);
    }
    fclose(stream);
}

START_TEST(every_dialect_reads_back)
{
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    static sample s;
    const char separator = ",;\t"[_i % 3];

    write_sample(&s, separator, separator == ';' ? ',' : '.', line_ends[_i / 3]);
    OK(READ(s.text, 0));
    free(s.text);

    const vfl_ids ids = vfl_table_ids(test_table);
    const vfl_column *level = &test_table->columns[1], *x = &test_table->columns[2];
    ck_assert_uint_eq(ids.count, ROWS);
    ck_assert_int_eq(test_table->columns[3].kind, VFL_COLUMN_TEXT);
    for (size_t row = 0; row < ROWS; row++)
        if (strtoul(ids.text + ids.start[row], NULL, 10) != row ||
            vfl_table_line(test_table, row) != s.lines[row] ||
            vfl_column_numbers(x)[row] != s.numbers[row] ||
            strcmp(vfl_dictionary_text(&level->levels, vfl_column_codes(level)[row]),
                   levels[s.levels[row]]) != 0)
            ck_abort_msg("row %zu differs", row);
}

START_TEST(a_fault_far_down_is_found)
{
    static const char *const faults[][2] = {
        {"70000,7", "the id \"70000\" is on line 70002 and again on line 100002"},
        {"last,oops", "line 100002: column \"x\" holds numbers, but \"oops\""},
        {"last", "line 100002: the row has 1 cell"}};
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);

    fputs("id,x\n", stream);
    for (size_t row = 0; row < 100000; row++)
        fprintf(stream, "%zu,%zu\n", row, below(1000));
    fputs(faults[_i][0], stream);
    fclose(stream);
    FAILS(READ(text, 0), VFL_EINPUT, faults[_i][1]);
    free(text);
}

START_TEST(damaged_files_are_read_or_refused)
{
    static const char *const files[] = {"id,y,a,b\r\n1,0,1.5,\"x,y\"\r\n2,1,,z\r\n3,0,2e3,z\r\n",
                                        "1 0 1:2 3:4.5\n2 1\n3 0 2:1\n"};
    static const char bytes[] = ",;\t\"\r\n :.-e09a\xc2\xa0\xff";
    size_t accepted = 0;

    for (size_t trial = 0; trial < 2000; trial++) {
        char text[64];
        const size_t size = (size_t)snprintf(text, sizeof text, "%s", files[trial % 2]);
        for (size_t changes = 1 + below(3); changes > 0; changes--)
            text[below(size)] = bytes[below(sizeof bytes)];
        const vfl_status status =
            test_read_bytes(text, size - below(3), (vfl_table_options){.label = "y"});
        ck_assert(status == VFL_OK || (status == VFL_EINPUT && strstr(test_err.message, "/proc/")));
        accepted += status == VFL_OK;
    }
    ck_assert(accepted > 50 && accepted < 1950);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, numbers_read_as_strtod_reads_them);
    tcase_add_test(tests, near_ties_round_correctly);
    tcase_add_loop_test(tests, every_dialect_reads_back, 0, 9);
    tcase_add_loop_test(tests, a_fault_far_down_is_found, 0, 3);
    tcase_add_test(tests, damaged_files_are_read_or_refused);
}
