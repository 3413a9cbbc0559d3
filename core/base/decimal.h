/* Doubles as text, the same in every locale. */
#ifndef VFL_BASE_DECIMAL_H
#define VFL_BASE_DECIMAL_H

#include <locale.h>

typedef struct {
    char text[32];
} vfl_decimal;

/* The first of %.15g, %.16g and %.17g that reads back as the same double. The text of a result that
 * is not stored lasts to the end of the statement, as in puts(vfl_decimal_of(x).text). */
vfl_decimal vfl_decimal_of(double value);

/* The "C" locale, for strtod_l and uselocale. It is never freed. */
locale_t vfl_c_locale(void);

#endif
