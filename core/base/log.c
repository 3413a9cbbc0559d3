#include "core/base/log.h"

#include "core/base/utf8.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define MOST_TEXT 2304
#define LONGEST_ESCAPE 4

static atomic_bool stamped;
static _Thread_local char run_field[48];

void vfl_log_start_stamps(void)
{
    stamped = true;
}

bool vfl_log_has_stamps(void)
{
    return stamped;
}

void vfl_log_set_run(const char *run)
{
    run_field[0] = '\0';
    if (run != NULL)
        snprintf(run_field, sizeof run_field, "run=%.40s ", run);
}

vfl_log_time vfl_log_time_now(void)
{
    vfl_log_time stamp;
    struct timespec now;
    struct tm parts;

    clock_gettime(CLOCK_REALTIME, &now);
    const size_t length =
        strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    snprintf(stamp.text + length, sizeof stamp.text - length, ".%03ldZ", now.tv_nsec / 1000000);
    return stamp;
}

static void escape(char *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        if (*at == '\n')
            out = stpcpy(out, "\n  ");
        else if (*at < ' ' || *at == 0x7f)
            out += snprintf(out, LONGEST_ESCAPE + 1, "\\x%02x", *at);
        else
            *out++ = (char)*at;
    }
    *out = '\0';
}

void vfl_log(const char *speaker, const char *format, ...)
{
    char text[MOST_TEXT], line[LONGEST_ESCAPE * MOST_TEXT];
    va_list arguments;

    const int length = snprintf(text, sizeof text, "%s%.200s: ", stamped ? run_field : "", speaker);
    va_start(arguments, format);
    vsnprintf(text + length, sizeof text - (size_t)length, format, arguments);
    va_end(arguments);
    vfl_utf8_mend(text);
    if (!stamped) {
        fprintf(stderr, "%s\n", text);
        return;
    }
    escape(line, text);
    fprintf(stderr, "%s %s\n", vfl_log_time_now().text, line);
}
