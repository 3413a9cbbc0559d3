/* What one cell of a file says. Cells are C strings. */
#ifndef VFL_TABLE_CELL_H
#define VFL_TABLE_CELL_H

#include "core/base/basics.h"

#include <stdbool.h>

#define VFL_BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef enum {
    VFL_CELL_WHOLE,        /* 12 or 1e-3: a number whatever the decimal mark is */
    VFL_CELL_EITHER_POINT, /* 1.234: a different number under each mark */
    VFL_CELL_EITHER_COMMA, /* 1,234 */
    VFL_CELL_MONTH,        /* 01.2023: a month, or a number with a decimal point */
    VFL_CELL_DOTTED,       /* 1.5 or 401.90: such a number, or a version or a code */
    VFL_CELL_POINT,        /* -1.5, 0.125, 1.5% or 1,234.5: such a number, and nothing else */
    VFL_CELL_COMMA,        /* 1,5 or 1.234,5 */
    VFL_CELL_AMOUNT,       /* 12 kg or <5: a number among other characters */
    VFL_CELL_DATE,         /* or a time of day */
    VFL_CELL_WORD,
    VFL_CELL_DASH, /* - or None: missing among numbers, and a level among words */
    VFL_CELL_MISSING,
    VFL_CELL_KINDS,
} vfl_cell_kind;

/* Drop the spaces around `*length` bytes, and put a NUL after what is left. */
char *vfl_cell_trim(char *text, size_t *length);

/* Whether the cell is a finite number with this decimal mark. Thousands may be grouped. The value
 * is the nearest double. */
bool vfl_cell_number(double *value, const char *text, char decimal);

/* What a number is dressed in. Each currency has a unit of its own, from VFL_UNIT_CURRENCY to 15.
 */
typedef enum {
    VFL_UNIT_NONE,
    VFL_UNIT_PERCENT,
    VFL_UNIT_CURRENCY,
} vfl_cell_unit;

/* *value is set if the cell is a number with this decimal mark. It may be a percentage, which is
 * divided by 100, or an amount of money, or negative in the way of accounts: (5) or 5-. */
vfl_cell_kind vfl_cell_read(double *value, unsigned *unit, const char *text, size_t length,
                            char decimal, vfl_names missing_values);

static inline bool vfl_cell_has_value(vfl_cell_kind kind, char decimal)
{
    if (decimal == '.')
        return kind <= VFL_CELL_POINT;
    return kind <= VFL_CELL_EITHER_COMMA || kind == VFL_CELL_COMMA;
}

/* A level in Unicode's composed form, without invisible characters and with plain spaces. With
 * `folded`, in one letter case too, and a number in one spelling. The caller frees it; NULL when
 * memory runs out. */
char *vfl_level_normal(const char *text, bool folded);

bool vfl_names_hold(vfl_names words, const char *text); /* in any letter case */

/* The start of a text, fit for a message: whole characters, and no control codes. */
typedef struct {
    char text[48];
} vfl_excerpt;

vfl_excerpt vfl_excerpt_of(const char *text);

/* Items for a message, separated by commas. Those that do not fit become "...". Start it as {0}. */
typedef struct {
    size_t count, length;
    bool full;
    char text[600];
} vfl_listing;

/* Add "name", or "name (count)" if the count is not 0. */
void vfl_listing_add(vfl_listing *listing, const char *name, size_t count);

#endif
