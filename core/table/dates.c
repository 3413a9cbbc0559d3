#include "core/table/dates.h"

#include "core/table/columns.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* The last two are numbers too, so they count only in a column that is known to hold dates. */
static const char *const formats[] = {
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y",  "%d.%m.%Y", "%d-%m-%Y",
    "%m-%d-%Y", "%d %b %Y", "%d-%b-%Y", "%d%b%Y",   "%b %d, %Y", "%b %d %Y", "%d/%m/%y",
    "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%y",  "%d %b %y", "%b-%Y",
    "%b %Y",    "%b-%y",    "%Y-%m",    "%Y/%m",    "%m/%Y",     "%Y%m%d",   "%Y%m",
};

/* 0 if the text is not in that format. A time may follow. */
static uint32_t day_in(const char *format, const char *text)
{
    struct tm time = {.tm_mday = 1};
    const size_t end = strlen(format);

    if ((isdigit((unsigned char)*text) != 0) ==
        (format[1] == 'b')) /* strptime is slow to reject a month */
        return 0;
    const char *rest = strptime(text, format, &time);
    if (rest == NULL ||
        (*rest != '\0' && !(strchr(" T:,", *rest) && isdigit((unsigned char)rest[1]))) ||
        time.tm_year < -100 || time.tm_year > 200)
        return 0;
    /* strptime takes one digit for two, which makes dates of 10.1.2 and 2010-1. */
    if ((format[end - 1] == 'y' || format[end - 1] == 'm') &&
        (rest - text < 6 || !isdigit((unsigned char)rest[-2]) ||
         (strchr(format, '.') != NULL && rest - text < 8)))
        return 0;
    return (uint32_t)((time.tm_year + 1900) * 10000 + (time.tm_mon + 1) * 100 + time.tm_mday);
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

    if (!isdigit((unsigned char)*text) && !starts_with_month(text))
        return false;
    const char *colon = strchr(text, ':'),
               *rest = colon != NULL ? strptime(text, "%H:%M", &time) : NULL;
    if (rest != NULL && rest == colon + 3 && (*rest == '\0' || *rest == ':' || *rest == ' '))
        return true;
    /* Shorter ones, such as 10-12 and 1.2.3, are more often ranges and versions. */
    for (size_t i = 0; i < VFL_COUNT(formats) - 2 && length >= 6; i++)
        if (day_in(formats[i], text) != 0)
            return true;
    return false;
}

uint32_t vfl_day_of_setting(const char *text)
{
    const uint32_t month = day_in("%Y-%m", text);

    return month != 0 ? month + 30 : day_in("%Y-%m-%d", text);
}

static vfl_status find_days(uint32_t *days, vfl_dictionary *texts, vfl_arena *arena,
                            const vfl_table *table, vfl_error *err)
{
    const vfl_ids cells = vfl_table_texts(table, VFL_ROLE_DATE);
    size_t furthest = 0, chosen = SIZE_MAX;

    for (size_t row = 0; row < cells.count; row++)
        if ((days[row] = vfl_dictionary_add(texts, vfl_id_at(cells, row))) == VFL_NO_CODE)
            return vfl_no_memory(err);
    uint32_t *found = VFL_NEW(arena, uint32_t, 2 * texts->count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t f = 0; f < VFL_COUNT(formats); f++) {
        uint32_t *trial = chosen == SIZE_MAX ? found : found + texts->count;
        size_t code = 0;
        while (code < texts->count &&
               (trial[code] = day_in(formats[f], vfl_dictionary_text(texts, code))) != 0)
            code++;
        furthest = vfl_max(furthest, code);
        if (code == texts->count && chosen != SIZE_MAX &&
            memcmp(found, trial, code * sizeof *found) != 0)
            return vfl_fail(err, VFL_EINPUT,
                            "%s: the dates in \"%s\" could be %s or %s: write them as YYYY-MM-DD",
                            table->path, table->asked[VFL_ROLE_DATE], formats[chosen], formats[f]);
        chosen = code == texts->count && chosen == SIZE_MAX ? f : chosen;
    }
    for (size_t row = 0; row < cells.count; row++) {
        if (chosen == SIZE_MAX && days[row] == furthest)
            return vfl_fail(err, VFL_EINPUT,
                            "%s, line %zu: the date \"%s\" has \"%s\", which is no date, or is not "
                            "written like those above it",
                            table->path, vfl_table_line(table, row), table->asked[VFL_ROLE_DATE],
                            vfl_excerpt_of(vfl_id_at(cells, row)).text);
        days[row] = found[days[row]];
    }
    return VFL_OK;
}

vfl_status vfl_table_days(uint32_t *days, const vfl_table *table, vfl_error *err)
{
    vfl_dictionary texts = {0};
    vfl_arena arena = {0};
    const vfl_status status = find_days(days, &texts, &arena, table, err);

    vfl_dictionary_free(&texts);
    vfl_arena_free(&arena);
    return status;
}

vfl_month_name vfl_month_named(uint32_t month)
{
    vfl_month_name name;

    snprintf(name.text, sizeof name.text, "%04u-%02u", month / 100, month % 100);
    return name;
}
