#include "core/table/cell.h"

#include "core/base/decimal.h"
#include "core/table/columns.h"
#include "core/table/dates.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unicase.h>
#include <unictype.h>
#include <unistr.h>

#define DIGITS "0123456789"
#define NO_BREAK_SPACE "\xc2\xa0"
#define NARROW_SPACE "\xe2\x80\xaf"
#define APOSTROPHE "\xe2\x80\x99"
#define MINUS_SIGN "\xe2\x88\x92"
#define MAX_CODE_DIGITS 6 /* after the point of a version or a code */
#define MAX_DIGITS 400    /* the largest double has 309 before its point */

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The length of the space that starts at `text`, or 0. */
static size_t space_at(const char *text, size_t length)
{
    if (length >= 1 && (text[0] == ' ' || text[0] == '\t'))
        return 1;
    if (length >= 3 && memcmp(text, VFL_BYTE_ORDER_MARK, 3) == 0) /* where files were joined */
        return 3;
    return length >= 2 && memcmp(text, NO_BREAK_SPACE, 2) == 0 ? 2 : 0;
}

char *vfl_cell_trim(char *text, size_t *length)
{
    size_t left = *length;

    if (left > 0 && (signed char)text[0] > ' ' && (signed char)text[left - 1] > ' ') {
        text[left] = '\0';
        return text;
    }
    for (size_t space; (space = space_at(text, left)) > 0; left -= space)
        text += space;
    for (;;) {
        if (left >= 1 && space_at(text + left - 1, 1) == 1)
            left -= 1;
        else if (left >= 2 && space_at(text + left - 2, 2) == 2)
            left -= 2;
        else
            break;
    }
    text[left] = '\0';
    *length = left;
    return text;
}

/* A number being read: its digits as an integer, times a power of ten. */
typedef struct {
    uint64_t mantissa; /* wraps past 19 digits */
    size_t digits;
    long exponent;
    bool marked; /* it has a point or a comma */
} decimal_number;

static const char *take_digits(decimal_number *number, const char *text)
{
    uint64_t mantissa = number->mantissa;
    const char *at = text;

    for (; is_digit(*at); at++)
        mantissa = 10 * mantissa + (uint64_t)(*at - '0');
    number->mantissa = mantissa;
    number->digits += (size_t)(at - text);
    return at;
}

/* The length of the thousands mark that starts at `text`, or 0. */
static size_t group_mark_at(const char *text, char decimal)
{
    if (*text == (decimal == '.' ? ',' : '.') || *text == ' ' || *text == '\'')
        return 1;
    if (strncmp(text, NO_BREAK_SPACE, 2) == 0)
        return 2;
    return strncmp(text, NARROW_SPACE, 3) == 0 || strncmp(text, APOSTROPHE, 3) == 0 ? 3 : 0;
}

/* Take groups of three digits, each after the same mark; or, as in India, pairs and then three. */
static const char *take_groups(decimal_number *number, const char *text, char decimal)
{
    const size_t mark = group_mark_at(text, decimal);
    const char *at = text;

    const char *pairs_end = text;

    while (*pairs_end == ',' && mark == 1 && strspn(pairs_end + 1, DIGITS) == 2)
        pairs_end += 3;
    if (*pairs_end != ',' || strspn(pairs_end + 1, DIGITS) != 3 || pairs_end[4] == ',' ||
        number->digits > 2)
        pairs_end = text;
    while (mark > 0 && strncmp(at, text, mark) == 0 &&
           (at < pairs_end || strspn(at + mark, DIGITS) == 3)) {
        number->marked = *text == '.' || *text == ',';
        at = take_digits(number, at + mark);
    }
    return at;
}

static const char *take_exponent(decimal_number *number, const char *text)
{
    const char *digits = text + 1 + (text[1] == '-' || text[1] == '+');
    const size_t count = strspn(digits, DIGITS);

    if (count == 0 || count > 4)
        return text;
    number->exponent += strtol(text + 1, NULL, 10);
    return digits + count;
}

static const double powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                       1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* Programs print doubles with 17 digits, which a long double still holds exactly. Rounding twice
 * goes wrong only when the first result lies just halfway between two doubles. */
__attribute__((noinline)) static double nearest_to_long(decimal_number number, const char *text)
{
    size_t significant = number.digits;
    char plain[MAX_DIGITS + 24];

    for (const char *at = text; *at == '0' || *at == '.' || *at == ','; at++)
        significant -= *at == '0';
    if (LDBL_MANT_DIG >= 64 && significant <= 19 && number.exponent <= 0 &&
        number.exponent >= -22) {
        const long double wide = (long double)number.mantissa / powers_of_ten[-number.exponent];
        const long double mirror = wide + (wide - (double)wide);
        if (mirror == wide || mirror != (double)mirror)
            return (double)wide;
    }

    for (size_t length = 0; length < number.digits; text++)
        if (is_digit(*text))
            plain[length++] = *text;
    snprintf(plain + number.digits, sizeof plain - number.digits, "e%ld", number.exponent);
    return strtod(plain, NULL);
}

static double nearest_double(decimal_number number, const char *text)
{
    if (number.digits > 19 || number.mantissa >> 53 != 0 || labs(number.exponent) > 22)
        return nearest_to_long(number, text);

    /* Both operands are exact, so the one operation rounds correctly. */
    const double mantissa = (double)(int64_t)number.mantissa;
    return number.exponent < 0 ? mantissa / powers_of_ten[-number.exponent]
                               : mantissa * powers_of_ten[number.exponent];
}

static bool read_number(double *value, bool *marked, const char *text, char decimal)
{
    decimal_number number = {0};
    bool negative = *text == '-';

    text += negative || *text == '+';
    if (*text == MINUS_SIGN[0] && !negative && strncmp(text, MINUS_SIGN, 3) == 0) {
        negative = true;
        text += 3;
    }

    const char *at = take_digits(&number, text);
    if (*at != decimal && *at != '\0' && number.digits >= 1 && number.digits <= 3 && *text != '0')
        at = take_groups(&number, at, decimal);
    const bool grouped = (size_t)(at - text) != number.digits;
    if (*at == decimal) {
        const char *fraction = at + 1;
        at = take_digits(&number, fraction);
        number.exponent = fraction - at;
        number.marked = true;
    }
    if ((*at == 'e' || *at == 'E') && !grouped)
        at = take_exponent(&number, at);
    if (*at != '\0' || number.digits == 0 || number.digits > MAX_DIGITS)
        return false;

    *value = copysign(nearest_double(number, text), 0.5 - negative);
    *marked = number.marked;
    return isfinite(*value);
}

bool vfl_cell_number(double *value, const char *text, char decimal)
{
    bool marked;

    return read_number(value, &marked, text, decimal);
}

bool vfl_names_hold(vfl_names words, const char *text)
{
    for (size_t i = 0; i < words.count; i++)
        if (strcasecmp(words.items[i], text) == 0)
            return true;
    return false;
}

/* So that "-999" also stands for -999.0. */
static bool is_listed_number(vfl_names words, double value)
{
    double listed;

    for (size_t i = 0; i < words.count; i++)
        if (vfl_cell_number(&listed, words.items[i], '.') && listed == value)
            return true;
    return false;
}

/* One number, with no letter before it. `digits` is its first digit. */
static bool is_amount(const char *text, const char *digits)
{
    for (const char *at = text; at < digits; at++)
        if ((*at | 0x20) >= 'a' && (*at | 0x20) <= 'z')
            return false;
    return strpbrk(digits + strspn(digits, DIGITS ".,' "), DIGITS) == NULL;
}

static vfl_cell_kind kind_of_text(const char *text, size_t length)
{
    static const char *missing[] = {"",     "NA", "N/A", "#N/A", "NaN",
                                    "null", "?",  "\\N", "<NA>", "#NV"};
    static const char *dashes[] = {"-",      "--",     ".",    "\xe2\x80\x93", "\xe2\x80\x94",
                                   "None",   "nil",    "n.a.", "n/d",          "missing",
                                   "(null)", "#NULL!", "#N/D", "#DIV/0!"};
    const char *digits = strpbrk(text, DIGITS);

    if (length <= 7 && vfl_names_hold((vfl_names){VFL_COUNT(missing), missing}, text))
        return VFL_CELL_MISSING;
    if (length <= 7 && vfl_names_hold((vfl_names){VFL_COUNT(dashes), dashes}, text))
        return VFL_CELL_DASH;
    if (digits != NULL && vfl_is_date(text, length))
        return VFL_CELL_DATE;
    return digits != NULL && is_amount(text, digits) ? VFL_CELL_AMOUNT : VFL_CELL_WORD;
}

/* The kind of a number that has a decimal point. Dates, versions and codes have points too, but no
 * sign, exponent, thousands or long fraction. */
static inline vfl_cell_kind kind_with_point(const char *text, size_t length)
{
    size_t whole = 0, end = 0;

    while (is_digit(text[whole]))
        whole++;
    if (text[whole] != '.' || length - whole > MAX_CODE_DIGITS + 1)
        return VFL_CELL_POINT;
    for (end = whole + 1; is_digit(text[end]);)
        end++;
    const size_t decimals = length - whole - 1;
    const bool below_one = whole == 0 || (whole == 1 && text[0] == '0');
    if (end < length || (below_one && decimals >= 3))
        return VFL_CELL_POINT;
    if (whole != 2 || decimals != 4)
        return VFL_CELL_DOTTED;
    const bool month = memcmp(text, "01", 2) >= 0 && memcmp(text, "12", 2) <= 0;
    const bool year = memcmp(text + 3, "19", 2) == 0 || memcmp(text + 3, "20", 2) == 0;
    return month && year ? VFL_CELL_MONTH : VFL_CELL_DOTTED;
}

/* A word's kind, if the text is a number under neither mark. */
static inline vfl_cell_kind read_bare(double *value, const char *text, size_t length, char decimal)
{
    const char other = decimal == '.' ? ',' : '.';
    double other_value;
    bool marked;

    if (!read_number(value, &marked, text, decimal)) {
        if (!vfl_cell_number(&other_value, text, other))
            return VFL_CELL_WORD;
        return other == '.' ? kind_with_point(text, length) : VFL_CELL_COMMA;
    }
    if (!marked)
        return VFL_CELL_WHOLE;
    if (length >= 5 && !is_digit(text[length - 4]) && vfl_cell_number(&other_value, text, other))
        return text[length - 4] == '.' ? VFL_CELL_EITHER_POINT : VFL_CELL_EITHER_COMMA;
    return decimal == '.' ? kind_with_point(text, length) : VFL_CELL_COMMA;
}

/* Take a mark off the front of the text, or off its end, with any spaces beside it. */
static bool strip(char **text, size_t *length, const char *mark, bool front)
{
    const size_t size = strlen(mark);

    if (*length <= size || memcmp(front ? *text : *text + *length - size, mark, size) != 0)
        return false;
    *length -= size;
    *text = vfl_cell_trim(*text + (front ? size : 0), length);
    return true;
}

static vfl_cell_kind read_dressed(double *value, unsigned *unit, const char *cell, size_t length,
                                  char decimal)
{
    static const char *const units[][2] = {
        [VFL_UNIT_PERCENT] = {"%"},
        {"R$", "BRL"},
        {"$", "USD"},
        {"\xe2\x82\xac", "EUR"},
        {"\xc2\xa3", "GBP"},
        {"\xc2\xa5", "JPY"},
        {"\xe2\x82\xb9", "INR"},
        {"CHF", "Fr."},
        {"\xef\xbf\xa5", "CNY"},
        {"\xe2\x82\xa9", "KRW"},
        {"\xe2\x82\xbd", "RUB"},
        {"z\xc5\x82", "PLN"},
        {"kr"},
    };
    char copy[64], *text = copy;
    size_t minuses = 0;

    if (length >= sizeof copy)
        return VFL_CELL_WORD;
    memcpy(copy, cell, length + 1);
    for (size_t round = 0; round < 2;
         round++) { /* the sign may stand inside the unit, or outside */
        if (text[0] == '(' && strip(&text, &length, ")", false))
            minuses += strip(&text, &length, "(", true);
        minuses += strip(&text, &length, "-", true) || strip(&text, &length, MINUS_SIGN, true) ||
                   strip(&text, &length, "-", false);
        for (size_t k = 2 * (size_t)VFL_UNIT_PERCENT;
             k < 2 * VFL_COUNT(units) && *unit == VFL_UNIT_NONE; k++)
            if (units[k / 2][k % 2] != NULL && (strip(&text, &length, units[k / 2][k % 2], true) ||
                                                strip(&text, &length, units[k / 2][k % 2], false)))
                *unit = (unsigned)k / 2;
    }
    const vfl_cell_kind kind =
        minuses <= 1 && text[0] != '-' ? read_bare(value, text, length, decimal) : VFL_CELL_WORD;
    if (vfl_cell_has_value(kind, decimal))
        *value /= (minuses > 0 ? -1 : 1) * (*unit == VFL_UNIT_PERCENT ? 100 : 1);
    return kind == VFL_CELL_MONTH || kind == VFL_CELL_DOTTED ? VFL_CELL_POINT : kind;
}

vfl_cell_kind vfl_cell_read(double *value, unsigned *unit, const char *text, size_t length,
                            char decimal, vfl_names missing_values)
{
    *unit = VFL_UNIT_NONE;
    if (vfl_names_hold(missing_values, text))
        return VFL_CELL_MISSING;
    vfl_cell_kind kind = read_bare(value, text, length, decimal);
    if (kind == VFL_CELL_WORD && strpbrk(text, DIGITS) != NULL &&
        !(is_digit(text[0]) && is_digit(text[length - 1])))
        kind = read_dressed(value, unit, text, length, decimal);
    if (kind == VFL_CELL_WORD)
        return kind_of_text(text, length);
    return vfl_cell_has_value(kind, decimal) && is_listed_number(missing_values, *value)
               ? VFL_CELL_MISSING
               : kind;
}

char *vfl_level_normal(const char *text, bool folded)
{
    uint8_t plain[VFL_MAX_CELL_BYTES + 1];
    size_t length = 0, size = 0;
    double number = 0;
    ucs4_t letter = 0;

    if (folded && vfl_cell_number(&number, text, '.'))
        return strdup(vfl_decimal_of(number + 0.0).text);
    for (const uint8_t *at = (const uint8_t *)text;
         (at = u8_next(&letter, at)) != NULL && length + 4 < sizeof plain;)
        if (letter == 0x200d || letter == 0x200c ||
            !uc_is_general_category(letter, UC_FORMAT)) /* joiners spell words */
            length += (size_t)u8_uctomb(
                plain + length, uc_is_general_category(letter, UC_SPACE_SEPARATOR) ? ' ' : letter,
                4);
    const uint8_t *start = (const uint8_t *)vfl_cell_trim((char *)plain, &length);
    return (char *)(folded ? u8_casefold(start, length + 1, NULL, UNINORM_NFC, NULL, &size)
                           : u8_normalize(UNINORM_NFC, start, length + 1, NULL, &size));
}

vfl_excerpt vfl_excerpt_of(const char *text)
{
    vfl_excerpt excerpt = {{0}};
    size_t length = strnlen(text, sizeof excerpt.text);

    if (length == sizeof excerpt.text) {
        for (length -= 4; length > 0 && (text[length] & 0xc0) == 0x80;)
            length--;
        memcpy(excerpt.text + length, "...", 4);
    }
    memcpy(excerpt.text, text, length);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' || text[i] == 0x7f)
            excerpt.text[i] = text[i] == VFL_ID_JOINT ? '|' : '?';
    return excerpt;
}

void vfl_listing_add(vfl_listing *listing, const char *name, size_t count)
{
    const size_t room = sizeof listing->text - listing->length;
    const char *comma = listing->count++ > 0 ? ", " : "";
    const vfl_excerpt item = vfl_excerpt_of(name);
    char *end = listing->text + listing->length;

    if (listing->full)
        return;
    listing->full = room < 2 * sizeof item;
    if (listing->full)
        snprintf(end, room, ", ...");
    else if (count == 0)
        snprintf(end, room, "%s%s", comma, item.text);
    else
        snprintf(end, room, "%s%s (%zu)", comma, item.text, count);
    listing->length += strlen(end);
}
