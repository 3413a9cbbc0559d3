#include "core/table/dates.h"
#include "tests/support/tables.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static uint32_t days[3];

/* `cells` has a | between one row's date and the next. */
static vfl_status read_days(const char *cells, const char *format)
{
    char *file = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&file, &size);

    fputs("id;day\n0;", stream);
    for (const char *at = cells; *at != '\0'; at++)
        if (*at == '|')
            fprintf(stream, "\n%td;", at - cells + 1);
        else
            fputc(*at, stream);
    fclose(stream);
    OK(READ(file, .date = "day", .date_format = format));
    free(file);
    return vfl_table_days(days, test_table, &test_err);
}

static const struct {
    const char *cells, *format;
    uint32_t first_day;
} readings[] = {
    {"2024-05-01T23:30:00-05:00", NULL, 20240501},
    {"5/1/2024|5/13/2024", NULL, 20240501},
    {"5/1/2024|13/5/2024", NULL, 20240105},
    {"3/31/25", NULL, 20250331},
    {"24/05/01|99/12/31", NULL, 20240501},
    {"202405", NULL, 20240501},
    {"202405.0", NULL, 20240501},
    {"20240531.0", NULL, 20240531},
    {"05.2024", NULL, 20240501},
    {"2024Q2", NULL, 20240401},
    {"Q4 2024", NULL, 20241001},
    {"24/05/01", "%y/%m/%d", 20240501},
    {"24/05/01", "%d/%m/%y", 20010524},
    {"5/1/2024|6/1/2024", "%m/%d/%Y", 20240501},
    {"01052024", "%d%m%Y", 20240501},
    {"2024122", "%Y%j", 20240501},
    {"2024", "%Y", 20240101},
    {"45413", "excel", 20240501},
    {"45413,99", "excel", 20240501},
    {"1714607999", "epoch", 20240501},
    {"1714608000.0", "epoch", 20240502},
    {"-1", "epoch", 19691231},
};

START_TEST(dates_are_read)
{
    OK(read_days(readings[_i].cells, readings[_i].format));
    ck_assert_uint_eq(days[0], readings[_i].first_day);
}

static const struct {
    const char *cells, *format, *words;
} refusals[] = {
    {"23/04/26|24/01/31", NULL, "\"%d/%m/%y\" or \"%y/%m/%d\". Set guest.date_format"},
    {"23-04-26|24-01-31", NULL, "Set guest.date_format"},
    {"23.04.26|24.01.31", NULL, "Set guest.date_format"},
    {"190401|200301", NULL, "Set guest.date_format"},
    {"5/1/2024|6/1/2024", NULL, "Set guest.date_format"},
    {"45413", NULL, "set guest.date_format"},
    {"1714607999", NULL, "set guest.date_format"},
    {"2024-01-31|2023-02-29", NULL, "line 3: the date column \"day\" has \"2023-02-29\""},
    {"2024-01-31|", NULL, "line 3: the date column \"day\" is blank"},
    {"2024.05|2024.1", NULL, "line 3"},
    {"01/05/24", "%d/%m/%Y", "no day from 1800 to 2100"},
    {"01/05/2024", "%d/%m/%y", "no day"},
    {"1052024", "%d%m%Y", "no day"},
    {"152024", "%d%m%Y", "no day"},
    {"2023366", "%Y%j", "no day"},
    {"45413|0", "excel", "line 3"},
    {"1714607999000", "epoch", "no day"},
};

START_TEST(doubtful_dates_are_refused)
{
    FAILS(read_days(refusals[_i].cells, refusals[_i].format), VFL_EINPUT, refusals[_i].words);
}

static const char *const formats[] = {
    "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%y-%m-%d", "%y.%m.%d",
    "%d.%m.%y", "%y%m%d",   "%d%m%y",   "%m%d%y",   "%Y%m%d",   "%d%m%Y",   "%d-%b-%y",
};

/* A few days in each of many years: with its format a column is read, and without it never wrongly.
 */
START_TEST(no_format_is_taken_for_another)
{
    for (int year = 95; year < 135; year++) {
        char cells[100] = "";
        uint32_t expected[3];
        for (int row = 0; row < 3; row++) {
            const struct tm time = {
                .tm_year = year, .tm_mon = (year + 5 * row) % 12, .tm_mday = 1 + year * row % 28};
            expected[row] =
                (uint32_t)((1900 + year) * 10000 + (time.tm_mon + 1) * 100 + time.tm_mday);
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
            char *end = cells + strlen(cells);
            end += strftime(end, 20, formats[_i], &time);
            *end = row < 2 ? '|' : '\0';
        }
        OK(read_days(cells, formats[_i]));
        for (int row = 0; row < 3; row++)
            ck_assert_uint_eq(days[row], expected[row]);
        if (read_days(cells, NULL) == VFL_OK)
            ck_assert_msg(memcmp(days, expected, sizeof expected) == 0, "%s", cells);
        else
            ck_assert_ptr_nonnull(strstr(test_err.message, "guest.date_format"));
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, dates_are_read, 0, VFL_COUNT(readings));
    tcase_add_loop_test(tests, doubtful_dates_are_refused, 0, VFL_COUNT(refusals));
    tcase_add_loop_test(tests, no_format_is_taken_for_another, 0, VFL_COUNT(formats));
}
