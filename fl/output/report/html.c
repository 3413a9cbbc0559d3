#include "fl/output/report/html.h"

#include "core/base/basics.h"
#include "core/base/error.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

static void write_text(FILE *page, const char *text)
{
    for (; *text != '\0'; text++) {
        if (strchr("<>&\"'", *text) != NULL)
            fprintf(page, "&#%d;", *text);
        else
            fputc(*text, page);
    }
}

void vfl_html_between(FILE *page, const char *before, const char *text, const char *after)
{
    fputs(before, page);
    write_text(page, text);
    fputs(after, page);
}

VFL_PRINTF(1, 2) static vfl_shown shown_as(const char *format, ...)
{
    vfl_shown shown;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(shown.text, sizeof shown.text, format, arguments);
    va_end(arguments);
    return shown;
}

static vfl_shown with_commas(double value)
{
    const vfl_shown digits = shown_as("%.0f", fabs(value));
    vfl_shown shown = {"-"};
    char *to = shown.text + (value < 0);

    for (const char *from = digits.text; *from != '\0'; from++) {
        if (from > digits.text && strlen(from) % 3 == 0)
            *to++ = ',';
        *to++ = *from;
    }
    return shown;
}

vfl_shown vfl_show(double value)
{
    if (!isfinite(value))
        return shown_as("–");
    if (fabs(value) >= 1e3 && fabs(value) < 1e12)
        return with_commas(value);
    return shown_as("%.4g", value);
}

vfl_shown vfl_show_metric(double value)
{
    const double size = fabs(value);

    if (size == 0 || (size >= 1e-3 && size < 10))
        return shown_as("%.4f", value);
    return size >= 10 && size < 1e3 ? shown_as("%.2f", value) : vfl_show(value);
}

vfl_shown vfl_show_share(double value)
{
    if (!isfinite(value))
        return vfl_show(value);
    return shown_as(value == 0 || value >= 0.01 ? "%.1f%%" : "%.2g%%", 100 * value);
}

vfl_shown vfl_show_seconds(double value)
{
    if (!isfinite(value))
        return vfl_show(value);
    if (value < 0.9995)
        return shown_as(value < 0.01 ? "%.1f ms" : "%.0f ms", value * 1e3);
    return value < 600 ? shown_as("%.3g s", value) : shown_as("%.0f min", value / 60);
}

vfl_shown vfl_show_bytes(double value)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    size_t unit = 0;

    for (; value >= 999.5 && unit + 1 < VFL_COUNT(units); unit++)
        value /= 1000;
    return shown_as("%.3g %s", value, units[unit]);
}
