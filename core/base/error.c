#include "core/base/error.h"

#include "core/base/utf8.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Pass over the arguments of the conversion that runs from `flags` to its letter at `letter`, and
 * give its string if it has one. */
static const char *take_arguments(va_list *arguments, const char *flags, const char *letter)
{
    for (const char *at = flags; at < letter; at++)
        if (*at == '*')
            (void)va_arg(*arguments, int);
    /* NOLINTBEGIN(bugprone-branch-clone): the branches differ in their types. */
    if (*letter == 's' || *letter == 'p')
        return va_arg(*arguments, const char *);
    if (letter[-1] == 'L')
        (void)va_arg(*arguments, long double);
    else if (strchr("aAeEfFgG", *letter) != NULL)
        (void)va_arg(*arguments, double);
    else if (strchr("lzjt", letter[-1]) != NULL)
        (void)va_arg(*arguments, intmax_t);
    else if (*letter != '%' && *letter != 'm')
        (void)va_arg(*arguments, int);
    /* NOLINTEND(bugprone-branch-clone) */
    return NULL;
}

/* The format's own words, with "..." for each argument. A wrapped message keeps its reason. */
static void derive_reason(vfl_error *next, const vfl_error *old, const char *format,
                          va_list *arguments)
{
    size_t used = 0;

    for (const char *at = format; *at != '\0'; at++) {
        const char *piece = at;
        size_t length = 1;
        if (*at == '%') {
            const char *flags = at + 1;
            at = flags + strspn(flags, "#0- +'123456789.*hlLzjt");
            if (take_arguments(arguments, flags, at) == old->message) {
                memcpy(next->reason, old->reason, sizeof next->reason);
                return;
            }
            piece = *at == '%' ? "%" : "...";
            length = strlen(piece);
        }
        for (size_t i = 0; i < length && used + 1 < sizeof next->reason; i++)
            next->reason[used++] = piece[i];
    }
    next->reason[used] = '\0';
}

void vfl_explain(vfl_error *err, const char *format, ...)
{
    vfl_error next; /* the arguments may quote the old message */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    vfl_utf8_mend(next.message);

    va_start(arguments, format);
    derive_reason(&next, err, format, &arguments);
    va_end(arguments);
    *err = next;
}

void vfl_set_reason_literal(vfl_error *err, const char *literal)
{
    snprintf(err->reason, sizeof err->reason, "%s", literal);
}
