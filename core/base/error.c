#include "core/base/error.h"

#include <stdarg.h>
#include <stdio.h>

void vfl_explain(vfl_error *err, const char *format, ...)
{
    vfl_error next; /* the arguments may quote the old message */
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    *err = next;
}
