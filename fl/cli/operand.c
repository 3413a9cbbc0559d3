#include "fl/cli/operand.h"

#include "core/base/decimal.h"
#include "core/base/json.h"
#include "core/paillier/number.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MOST_EXPONENT = 100000,
    OVERFLOW_BITS = 32
};

typedef struct {
    mpz_t most;      /* the largest mantissa, n / 3 - 1 */
    mpz_t n_squared; /* the bound on a ciphertext */
    mpz_t x;         /* the number in hand */
} workspace;

static void start(workspace *w, const vfl_paillier *key)
{
    mpz_inits(w->most, w->n_squared, w->x, NULL);
    vfl_number_read(w->x, vfl_paillier_modulus(key), vfl_paillier_words(key));
    mpz_mul(w->n_squared, w->x, w->x);
    mpz_fdiv_q_ui(w->most, w->x, 3);
    mpz_sub_ui(w->most, w->most, 1);
}

static void finish(workspace *w)
{
    mpz_clears(w->most, w->n_squared, w->x, NULL);
}

vfl_operand vfl_operand_new(vfl_arena *arena, const vfl_paillier *key, const char *name,
                            bool encrypted, size_t count)
{
    const size_t words = (encrypted ? 2 : 1) * vfl_paillier_words(key);

    return (vfl_operand){.name = name,
                         .encrypted = encrypted,
                         .count = count,
                         .words = words,
                         .values = VFL_NEW(arena, uint64_t, count * words),
                         .exponents = VFL_NEW(arena, int, count)};
}

static bool has_only(const char *text, const char *characters)
{
    return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

static bool is_number(const char *text)
{
    char *end = NULL;

    strtod(text, &end);
    return has_only(text, DIGITS "+-.eE") && *end == '\0';
}

/* An integer is taken in full, and any other number as the nearest double, as Python would. */
static const char *encode(workspace *w, int *exponent, const char *text, int largest_exponent)
{
    int twos = 0; /* the number is x 2^twos */

    if (!is_number(text))
        return "is not a number, such as 12 or -0.5";
    if (has_only(text, DIGITS "+-")) {
        mpz_set_str(w->x, text + (text[0] == '+'), 10);
    } else {
        const double value = strtod(text, NULL);

        if (!isfinite(value))
            return "is too large for a double";
        mpz_set_d(w->x, ldexp(frexp(value, &twos), DBL_MANT_DIG));
        twos -= DBL_MANT_DIG;
    }
    *exponent = (int)fmin(floor(twos / 4.0), largest_exponent);
    mpz_mul_2exp(w->x, w->x, (mp_bitcnt_t)(twos - 4 * *exponent));
    return mpz_cmpabs(w->x, w->most) > 0 ? "is too large for this key" : NULL;
}

static vfl_status parse_plain(vfl_operand *out, workspace *w, char *text, int largest_exponent,
                              vfl_error *err)
{
    for (size_t i = 0; i < out->count; i++) {
        char *line = strsep(&text, "\n");

        line += strspn(line, BLANKS);
        for (size_t end = strlen(line); end > 0 && strchr(BLANKS, line[end - 1]) != NULL;)
            line[--end] = '\0';
        const char *fault = encode(w, &out->exponents[i], line, largest_exponent);
        if (fault != NULL)
            return vfl_fail(err, VFL_EINPUT, "%s: line %zu %s", out->name, i + 1, fault);
        mpz_fdiv_r_2exp(w->x, w->x, 64 * out->words);
        vfl_number_write(out->values + i * out->words, out->words, w->x);
    }
    return VFL_OK;
}

static const char *decode_object(workspace *w, int *exponent, const cJSON *object)
{
    const char *v = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, "v"));
    const double e = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, "e"));

    if (v == NULL || !has_only(v, DIGITS))
        return "\"v\" must be decimal digits, in quotes";
    if (!(fabs(e) <= MOST_EXPONENT) || e != floor(e))
        return "\"e\" must be an integer, of up to 100000 in size";
    *exponent = (int)e;
    mpz_set_str(w->x, v, 10);
    if (mpz_sgn(w->x) == 0 || mpz_cmp(w->x, w->n_squared) >= 0)
        return "\"v\" is 0 or not under n^2, so it was not made with this key";
    return NULL;
}

/* An object holds no other, so it ends at the first brace. The last takes all that is left. */
static vfl_status parse_encrypted(vfl_operand *out, workspace *w, char *text, vfl_error *err)
{
    for (size_t i = 0; i < out->count; i++) {
        char *end = i + 1 < out->count ? strchr(text, '}') + 1 : text + strlen(text);
        const char next = *end;
        cJSON *object = NULL;

        *end = '\0';
        const vfl_status status = vfl_json_parse(&object, text, strlen(text), out->name, err);
        const char *fault = status == VFL_OK ? decode_object(w, &out->exponents[i], object)
                                             : "not a JSON object with one \"v\" and one \"e\"";
        cJSON_Delete(object);
        if (fault != NULL)
            return vfl_fail(err, VFL_EINPUT, "%s, ciphertext %zu: %s", out->name, i + 1, fault);
        vfl_number_write(out->values + i * out->words, out->words, w->x);
        *end = next;
        text = end;
    }
    return VFL_OK;
}

static vfl_status parse(vfl_operand *out, vfl_arena *arena, const vfl_paillier *key,
                        const char *name, char *text, int largest_exponent, vfl_error *err)
{
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    const bool encrypted = text[strspn(text, BLANKS)] == '{';
    size_t length = strlen(text);
    workspace w;

    while (length > 0 && strchr(BLANKS, text[length - 1]) != NULL)
        text[--length] = '\0';
    if (length == 0)
        return vfl_fail(err, VFL_EINPUT, "%s is empty", name);
    size_t count = 1;
    for (size_t at = 0; at + 1 < length; at++)
        count += text[at] == (encrypted ? '}' : '\n');
    *out = vfl_operand_new(arena, key, name, encrypted, count);
    VFL_TRY(vfl_arena_check(arena, err));

    start(&w, key);
    const vfl_status status = encrypted ? parse_encrypted(out, &w, text, err)
                                        : parse_plain(out, &w, text, largest_exponent, err);
    finish(&w);
    return status;
}

vfl_status vfl_operand_read(vfl_operand *out, vfl_arena *arena, const vfl_paillier *key,
                            const char *operand, int largest_exponent, vfl_error *err)
{
    if (is_number(operand)) {
        char *copy = vfl_arena_printf(arena, "%s", operand);

        VFL_TRY(vfl_arena_check(arena, err));
        return parse(out, arena, key, "the argument", copy, largest_exponent, err);
    }

    const bool piped = strcmp(operand, "-") == 0;
    const char *name = piped ? "standard input" : operand;
    FILE *file = piped ? stdin : fopen(operand, "r");
    char *text = NULL;
    size_t capacity = 0;
    const ssize_t length = file != NULL ? getdelim(&text, &capacity, '\0', file) : -1;
    vfl_status status = VFL_OK;

    if (file == NULL || (length < 0 && !feof(file)) || ferror(file))
        status = vfl_fail(err, VFL_EINPUT, "%s is not a number, and cannot be read as a file: %s",
                          name, strerror(errno));
    else if (length > 0 && text[length - 1] == '\0')
        status = vfl_fail(err, VFL_EINPUT, "%s is not UTF-8 text: save it as UTF-8", name);
    else
        status =
            parse(out, arena, key, name, length > 0 ? text : (char[]){""}, largest_exponent, err);
    free(text);
    if (file != NULL && !piped)
        fclose(file);
    return status;
}

/* x 16^exponent, rounded once. */
static double nearest_double(const mpz_t x, int exponent)
{
    char text[16 * VFL_MAX_KEY_WORDS + 32];

    gmp_snprintf(text, sizeof text, "%#Zxp%d", x, 4 * exponent);
    return strtod(text, NULL);
}

static bool is_whole(const mpz_t x, int exponent)
{
    return exponent >= 0 || mpz_divisible_2exp_p(x, 4 * (mp_bitcnt_t)-exponent);
}

/* A whole number in full, and any other in the fewest digits that give the nearest double. */
static void print_plain(mpz_t x, int exponent)
{
    if (is_whole(x, exponent)) {
        (exponent >= 0 ? mpz_mul_2exp : mpz_tdiv_q_2exp)(x, x, 4 * (mp_bitcnt_t)abs(exponent));
        gmp_printf("%Zd\n", x);
        return;
    }
    puts(vfl_decimal_of(nearest_double(x, exponent)).text);
}

/* A mantissa that has wrapped is as good as random. Only a fresh encryption, which has one of two
 * exponents, may come near the modulus. */
static bool has_wrapped(const workspace *w, int exponent)
{
    return mpz_cmpabs(w->x, w->most) > 0 ||
           (exponent != 0 && exponent != VFL_USUAL_EXPONENT &&
            mpz_sizeinbase(w->x, 2) + OVERFLOW_BITS > mpz_sizeinbase(w->most, 2));
}

static vfl_status print(const vfl_operand *numbers, workspace *w, vfl_error *err)
{
    const size_t words = numbers->words;

    for (size_t i = 0; !numbers->encrypted && i < numbers->count; i++) {
        const int exponent = numbers->exponents[i];

        vfl_number_read_signed(w->x, numbers->values + i * words, words);
        if (has_wrapped(w, exponent) ||
            (!is_whole(w->x, exponent) && !isfinite(nearest_double(w->x, exponent))))
            return vfl_fail(err, VFL_EINPUT,
                            "%s, ciphertext %zu: it overflowed, or was made with another key",
                            numbers->name, i + 1);
    }
    for (size_t i = 0; i < numbers->count; i++) {
        if (numbers->encrypted) {
            vfl_number_read(w->x, numbers->values + i * words, words);
            gmp_printf("{\"v\": \"%Zd\", \"e\": %d}\n", w->x, numbers->exponents[i]);
        } else {
            vfl_number_read_signed(w->x, numbers->values + i * words, words);
            print_plain(w->x, numbers->exponents[i]);
        }
    }
    return VFL_OK;
}

vfl_status vfl_operand_print(const vfl_operand *numbers, const vfl_paillier *key, vfl_error *err)
{
    workspace w;

    start(&w, key);
    const vfl_status status = print(numbers, &w, err);
    finish(&w);
    return status;
}
