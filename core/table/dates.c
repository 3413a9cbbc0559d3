#include "core/table/dates.h"

#include "core/table/columns.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define DIGITS "0123456789"
#define QUARTERS "YYYYQn" /* a format that strptime lacks */
#define DAY_SECONDS 86400
#define EXCEL_EPOCH 25569 /* Excel's number for 1970-01-01 */
#define EXCEL_FIRST 61    /* 1900-03-01: before it, Excel counts a leap day that never was */

/* Text in these formats is a date in any column. */
static const char *const plain_formats[] = {
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y",  "%d.%m.%Y", "%d-%m-%Y",
    "%m-%d-%Y", "%d %b %Y", "%d-%b-%Y", "%d%b%Y",   "%b %d, %Y", "%b %d %Y", "%d/%m/%y",
    "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%y",  "%d %b %y", "%b-%Y",
    "%b %Y",    "%b-%y",    "%Y-%m",    "%Y/%m",    "%m/%Y",
};

/* These may be numbers or codes, so they count only in a column that is known to hold dates. */
static const char *const other_formats[] = {
    "%y/%m/%d", "%y-%m-%d", "%y.%m.%d", "%Y%m%d", "%Y%m",  "%y%m%d",
    "%d%m%y",   "%m%d%y",   "%m.%Y",    "%Y.%m",  "%m-%Y", QUARTERS,
};

static bool is_digit(char c)
{
    return isdigit((unsigned char)c) != 0;
}

/* 0 outside the years 1800 to 2100. */
static uint32_t day_of(const struct tm *time)
{
    if (time->tm_year < -100 || time->tm_year > 200)
        return 0;
    /* strptime makes such months and days of a %j or a week that the year lacks. */
    if (time->tm_mon < 0 || time->tm_mon > 11 || time->tm_mday < 1 || time->tm_mday > 31)
        return 0;
    return (uint32_t)((time->tm_year + 1900) * 10000 + (time->tm_mon + 1) * 100 + time->tm_mday);
}

/* strptime lets every month have 31 days. */
static bool is_in_calendar(uint32_t day)
{
    struct tm time = {.tm_year = (int)(day / 10000) - 1900,
                      .tm_mon = (int)(day / 100 % 100) - 1,
                      .tm_mday = (int)(day % 100)};

    if (time.tm_mday > 28)
        timegm(&time); /* which carries days past the month's end into the next */
    return day != 0 && time.tm_mday == (int)(day % 100);
}

/* Of a format without separators. Each field has two digits, but for these. */
static size_t digits_in(const char *format)
{
    size_t digits = strlen(format);

    if (strstr(format, "%Y") != NULL)
        digits += 2;
    if (strstr(format, "%j") != NULL)
        digits += 1;
    return digits;
}

/* The day that strptime reads, or 0. A time may follow it, or the ".0" of a date that was held as a
 * float. *length is what the format took of the text. */
static uint32_t parse_day(size_t *length, const char *format, const char *text)
{
    struct tm time = {.tm_mday = 1};
    const char *rest = strptime(text, format, &time);

    if (rest == NULL)
        return 0;
    *length = (size_t)(rest - text);
    const bool all_digits = strspn(text, DIGITS) >= *length;
    const bool timed = *rest != '\0' && strchr(" T:,", *rest) != NULL && is_digit(rest[1]);
    if (*rest != '\0' && !timed && !(all_digits && strcmp(rest, ".0") == 0))
        return 0;
    /* 1022024 has lost a zero, and could be the 1st or the 10th of February. */
    if (all_digits && *length != digits_in(format))
        return 0;
    return day_of(&time);
}

/* The first day of 2024Q2, 2024-Q2 or Q2 2024; or 0. */
static uint32_t day_of_quarter(const char *text)
{
    static const char *const formats[] = {"%YQ%m",  "%Y-Q%m", "%Y Q%m",
                                          "Q%m %Y", "Q%m-%Y", "Q%m/%Y"};

    for (size_t f = 0; f < VFL_COUNT(formats); f++) {
        struct tm time = {.tm_mday = 1};
        const char *rest = strptime(text, formats[f], &time);
        if (rest != NULL && *rest == '\0' && time.tm_mon < 4) {
            time.tm_mon *= 3;
            return day_of(&time);
        }
    }
    return 0;
}

/* The day in one of the formats listed above, or 0. */
static uint32_t day_in(const char *format, const char *text)
{
    const char last = format[strlen(format) - 1];
    size_t length = 0;

    if (strcmp(format, QUARTERS) == 0)
        return day_of_quarter(text);
    if (is_digit(*text) == (format[1] == 'b')) /* strptime is slow to reject a month */
        return 0;
    const uint32_t day = parse_day(&length, format, text);
    if (day == 0)
        return 0;

    /* strptime takes one digit for two, which makes dates of 10.1.2 and 2010-1. */
    const size_t shortest = strcmp(format, "%d.%m.%y") == 0 ? 8 : 6;
    if ((last == 'y' || last == 'm') && (length < shortest || !is_digit(text[length - 2])))
        return 0;
    return format[1] == 'y' && !is_digit(text[1]) ? 0 : day;
}

/* The day in UTC at so many seconds from 1970, or 0. */
static uint32_t day_at(double seconds)
{
    struct tm time;

    if (fabs(seconds) > 1e12)
        return 0;
    const time_t whole = (time_t)floor(seconds);
    return gmtime_r(&whole, &time) != NULL ? day_of(&time) : 0;
}

/* The day in the job's own format, or 0. */
static uint32_t day_as_given(const char *format, const char *text)
{
    const bool excel = strcasecmp(format, "excel") == 0;
    size_t length = 0;
    double number = 0;

    if (!excel && strcasecmp(format, "epoch") != 0)
        return parse_day(&length, format, text);
    if (!vfl_cell_number(&number, text, '.') && !vfl_cell_number(&number, text, ','))
        return 0;
    if (!excel)
        return day_at(number);
    return number >= EXCEL_FIRST ? day_at((number - EXCEL_EPOCH) * DAY_SECONDS) : 0;
}

bool vfl_is_date_format(const char *format)
{
    bool year = false, month = false, more = false;

    if (strcasecmp(format, "excel") == 0 || strcasecmp(format, "epoch") == 0)
        return true;
    for (const char *at = format; (at = strchr(at, '%')) != NULL; at++) {
        at += 1 + strspn(at + 1, "-_0^#EO"); /* flags, as in %-d */
        if (*at == '\0')
            return false;
        year |= strchr("YyFD", *at) != NULL;
        month |= strchr("mbBhjFD", *at) != NULL;
        more |= strchr("Yy%", *at) == NULL;
    }
    /* In %Y-%M-%d, a common slip, %M is the minute: every date would be in January. */
    return year && (month || !more);
}

static bool starts_with_month(const char *text)
{
    static const char months[] = "janfebmaraprmayjunjulaugsepoctnovdec";

    for (const char *month = months; *month != '\0'; month += 3)
        if (*month == (*text | 0x20) && strncasecmp(text, month, 3) == 0)
            return true;
    return false;
}

bool vfl_is_date(const char *text, size_t length)
{
    struct tm time = {0};

    if (!is_digit(*text) && !starts_with_month(text))
        return false;
    const char *colon = strchr(text, ':'),
               *rest = colon != NULL ? strptime(text, "%H:%M", &time) : NULL;
    if (rest != NULL && rest == colon + 3 && (*rest == '\0' || *rest == ':' || *rest == ' '))
        return true;
    /* Shorter ones, such as 10-12 and 1.2.3, are more often ranges and versions. */
    for (size_t i = 0; i < VFL_COUNT(plain_formats) && length >= 6; i++)
        if (day_in(plain_formats[i], text) != 0)
            return true;
    return false;
}

uint32_t vfl_day_of_setting(const char *text)
{
    const uint32_t month = day_in("%Y-%m", text);

    return month != 0 ? month + 30 : day_in("%Y-%m-%d", text);
}

/* A date column, with each different text once, in the order in which the rows first show them. */
typedef struct {
    const vfl_table *table;
    vfl_dictionary texts;
    const uint32_t *codes; /* by row */
    uint32_t *days;        /* by code */
} date_column;

static size_t line_of(const date_column *column, size_t code)
{
    size_t row = 0;

    while (column->codes[row] != code)
        row++;
    return vfl_table_line(column->table, row);
}

static vfl_status read_as_given(date_column *column, vfl_error *err)
{
    const vfl_table *table = column->table;

    for (size_t code = 0; code < column->texts.count; code++) {
        const char *text = vfl_dictionary_text(&column->texts, code);
        column->days[code] = day_as_given(table->date_format, text);
        if (!is_in_calendar(column->days[code]))
            return vfl_fail(
                err, VFL_EINPUT,
                "%s, line %zu: the date column \"%s\" has \"%s\", which is no day from 1800 "
                "to 2100 in the guest.date_format \"%s\"",
                table->path, line_of(column, code), table->asked[VFL_ROLE_DATE],
                vfl_excerpt_of(text).text, table->date_format);
    }
    return VFL_OK;
}

/* How many of the texts, from the first on, are in this format. */
static size_t try_format(uint32_t *days, const vfl_dictionary *texts, const char *format)
{
    size_t code = 0;

    for (; code < texts->count; code++) {
        days[code] = day_in(format, vfl_dictionary_text(texts, code));
        if (!is_in_calendar(days[code]))
            break;
    }
    return code;
}

/* Try every format. `trial` has room for a day for each text. */
static vfl_status read_as_found(date_column *column, uint32_t *trial, vfl_error *err)
{
    const vfl_table *table = column->table;
    const size_t count = column->texts.count, plain = VFL_COUNT(plain_formats);
    const char *chosen = NULL;
    size_t furthest = 0;

    for (size_t f = 0; f < plain + VFL_COUNT(other_formats); f++) {
        const char *format = f < plain ? plain_formats[f] : other_formats[f - plain];
        const size_t read = try_format(trial, &column->texts, format);
        furthest = vfl_max(furthest, read);
        if (read < count)
            continue;
        if (chosen != NULL && memcmp(column->days, trial, count * sizeof *trial) != 0)
            return vfl_fail(err, VFL_EINPUT,
                            "%s: the dates in \"%s\", such as \"%s\", could be \"%s\" or \"%s\". "
                            "Set guest.date_format to the one that is meant",
                            table->path, table->asked[VFL_ROLE_DATE],
                            vfl_excerpt_of(vfl_dictionary_text(&column->texts, 0)).text, chosen,
                            format);
        memcpy(column->days, trial, count * sizeof *trial);
        chosen = format;
    }
    if (chosen != NULL)
        return VFL_OK;

    const char *text = vfl_dictionary_text(&column->texts, furthest);
    if (*text == '\0')
        return vfl_fail(err, VFL_EINPUT, "%s, line %zu: the date column \"%s\" is blank",
                        table->path, line_of(column, furthest), table->asked[VFL_ROLE_DATE]);
    return vfl_fail(
        err, VFL_EINPUT,
        "%s, line %zu: the date column \"%s\" has \"%s\", which is no date%s. Correct it, or "
        "set guest.date_format: to a format such as \"%%d%%m%%Y\", to \"excel\" for a "
        "spreadsheet's day numbers, or to \"epoch\" for seconds since 1970",
        table->path, line_of(column, furthest), table->asked[VFL_ROLE_DATE],
        vfl_excerpt_of(text).text,
        furthest > 0 ? ", or is not written like those above it" : " in a usual format");
}

/* `days` holds each row's code until the texts are read. */
static vfl_status find_days(uint32_t *days, date_column *column, vfl_arena *arena, vfl_error *err)
{
    const vfl_ids cells = vfl_table_texts(column->table, VFL_ROLE_DATE);

    if (cells.count == 0)
        return VFL_OK;
    for (size_t row = 0; row < cells.count; row++)
        if ((days[row] = vfl_dictionary_add(&column->texts, vfl_id_at(cells, row))) == VFL_NO_CODE)
            return vfl_no_memory(err);
    column->days = VFL_NEW(arena, uint32_t, column->texts.count);
    uint32_t *trial = VFL_NEW(arena, uint32_t, column->texts.count);
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(column->table->date_format != NULL ? read_as_given(column, err)
                                               : read_as_found(column, trial, err));
    for (size_t row = 0; row < cells.count; row++)
        days[row] = column->days[days[row]];
    return VFL_OK;
}

vfl_status vfl_table_days(uint32_t *days, const vfl_table *table, vfl_error *err)
{
    date_column column = {.table = table, .codes = days};
    vfl_arena arena = {0};
    const vfl_status status = find_days(days, &column, &arena, err);

    vfl_dictionary_free(&column.texts);
    vfl_arena_free(&arena);
    return status;
}

vfl_month_name vfl_month_named(uint32_t month)
{
    vfl_month_name name;

    snprintf(name.text, sizeof name.text, "%04u-%02u", month / 100, month % 100);
    return name;
}
