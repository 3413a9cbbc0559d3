#include "core/table/cell.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define NO_BREAK_SPACE "\xc2\xa0"
#define NARROW_SPACE "\xe2\x80\xaf"
#define MINUS_SIGN "\xe2\x88\x92"
#define MAX_DIGITS 400 /* the largest double has 309 before its point */

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The length of the space that starts at `text`, or 0. */
static size_t space_at(const char *text, size_t length)
{
    if (length >= 1 && (text[0] == ' ' || text[0] == '\t'))
        return 1;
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
    return strncmp(text, NARROW_SPACE, 3) == 0 ? 3 : 0;
}

/* Take groups of three digits, each after the same mark. */
static const char *take_groups(decimal_number *number, const char *text, char decimal)
{
    const size_t mark = group_mark_at(text, decimal);
    const char *at = text;

    while (mark > 0 && strncmp(at, text, mark) == 0 && strspn(at + mark, DIGITS) == 3) {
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

static bool is_listed(vfl_names words, const char *text)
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

static bool starts_with_month(const char *text)
{
    static const char months[] = "janfebmaraprmayjunjulaugsepoctnovdec";

    for (const char *month = months; *month != '\0'; month += 3)
        if (*month == (*text | 0x20) && strncasecmp(text, month, 3) == 0)
            return true;
    return false;
}

static bool is_date(const char *text, size_t length)
{
    static const char *const formats[] = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d",  "%d/%m/%Y",
                                          "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y",  "%m-%d-%Y",
                                          "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y",
                                          "%b-%Y",    "%b %Y",    "%Y-%m",     "%H:%M"};

    /* Shorter ones, such as 10-12 and 1.2.3, are more often ranges and versions. */
    if (length < 6 && strchr(text, ':') == NULL)
        return false;
    if (!is_digit(*text) && !starts_with_month(text))
        return false;
    for (size_t i = 0; i < VFL_COUNT(formats); i++) {
        struct tm time = {0};
        if (is_digit(*text) == (formats[i][1] == 'b')) /* strptime is slow to reject a month */
            continue;
        const char *rest = strptime(text, formats[i], &time);
        if (rest != NULL && (*rest == '\0' || (strchr(" T:,", *rest) && is_digit(rest[1]))))
            return true;
    }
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
    static const char *missing[] = {"", "NA", "N/A", "#N/A", "NaN", "null", "?"};
    const char *digits = strpbrk(text, DIGITS);

    if (digits != NULL && is_date(text, length))
        return VFL_CELL_DATE;
    if (digits != NULL)
        return is_amount(text, digits) ? VFL_CELL_AMOUNT : VFL_CELL_WORD;
    if (length <= 4 && is_listed((vfl_names){VFL_COUNT(missing), missing}, text))
        return VFL_CELL_MISSING;
    return VFL_CELL_WORD;
}

vfl_cell_kind vfl_cell_read(double *value, const char *text, size_t length, char decimal,
                            vfl_names missing_values)
{
    const char other = decimal == '.' ? ',' : '.';
    double other_value;
    bool marked;

    if (is_listed(missing_values, text))
        return VFL_CELL_MISSING;
    if (!read_number(value, &marked, text, decimal)) {
        if (vfl_cell_number(&other_value, text, other))
            return other == '.' ? VFL_CELL_POINT : VFL_CELL_COMMA;
        return kind_of_text(text, length);
    }
    if (is_listed_number(missing_values, *value))
        return VFL_CELL_MISSING;
    if (!marked)
        return VFL_CELL_WHOLE;
    if (length >= 5 && !is_digit(text[length - 4]) && vfl_cell_number(&other_value, text, other))
        return text[length - 4] == '.' ? VFL_CELL_EITHER_POINT : VFL_CELL_EITHER_COMMA;
    return decimal == '.' ? VFL_CELL_POINT : VFL_CELL_COMMA;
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
            excerpt.text[i] = '?';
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
