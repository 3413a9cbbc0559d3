#include "core/base/decimal.h"

#include <float.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static locale_t c_locale;

static void make_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* a static object, so it cannot fail */
}

locale_t vfl_c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_c_locale);
    return c_locale;
}

vfl_decimal vfl_decimal_of(double value)
{
    const locale_t callers = uselocale(vfl_c_locale());
    vfl_decimal decimal;

    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(decimal.text, sizeof decimal.text, "%.*g", digits, value);
        if (strtod(decimal.text, NULL) == value)
            break;
    }
    uselocale(callers);
    return decimal;
}
