#include "core/match/normalise.h"

#include "core/match/phone.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unicase.h>
#include <unictype.h>
#include <unistr.h>

#define DIGITS "0123456789"
#define MD5_BYTES 16
#define LEAST_FILLER 5 /* zeros, that stand for a code which is not known */

const char *const vfl_match_kind_names[] = {[VFL_MATCH_TEXT] = "text",
                                            [VFL_MATCH_CODE] = "code",
                                            [VFL_MATCH_EMAIL] = "email",
                                            [VFL_MATCH_PHONE] = "phone"};

vfl_status vfl_match_rules_check(const vfl_match_rules *rules, vfl_error *err)
{
    for (size_t k = 0; k < rules->keys.count; k++) {
        const vfl_match_key *key = &rules->keys.items[k];
        if (key->kind == VFL_MATCH_PHONE && key->digest == VFL_DIGEST_NONE)
            VFL_TRY(vfl_phone_prepare(key->country, err));
    }
    return VFL_OK;
}

static bool is_ascii(const char *text)
{
    while (*text != '\0' && (unsigned char)*text < 0x80)
        text++;
    return *text == '\0';
}

/* Copy a text that libunistring made, and free it. False if there is none, or it is too long. */
static bool take(char out[VFL_NORMAL_BYTES], void *text)
{
    const bool fits = text != NULL && strlen(text) < VFL_NORMAL_BYTES;

    if (fits)
        memcpy(out, text, strlen(text) + 1);
    free(text);
    return fits;
}

static bool normalise_text(char out[VFL_NORMAL_BYTES], const char *cell)
{
    if (!is_ascii(cell))
        return take(out, vfl_level_normal(cell, false));
    memcpy(out, cell, strlen(cell) + 1);
    return true;
}

static bool has_exponent(const char *text)
{
    const char *end = text + strspn(text, DIGITS ".,");

    return isdigit((unsigned char)text[0]) && toupper((unsigned char)end[0]) == 'E' &&
           end[1] == '+';
}

/* Undo what a program does to digits that it holds as a number. 12345.0 and 12,345.00 lose their
 * decimals, whose zeros would otherwise be more digits. False for 1e+05, and for 123.000, which may
 * be either 123 or 123000. */
static bool restore_digits(char *text)
{
    size_t zeros = strlen(text); /* where the last ones start */
    double number = 0;

    if (has_exponent(text))
        return false;
    while (zeros > 0 && text[zeros - 1] == '0')
        zeros--;
    if (zeros < 2 || text[zeros] == '\0')
        return true;
    const char mark = text[zeros - 1];
    if ((mark != '.' && mark != ',') || !vfl_cell_number(&number, text, mark))
        return true;
    if (vfl_cell_number(&number, text, mark == '.' ? ',' : '.'))
        return false;
    text[zeros - 1] = '\0';
    return true;
}

static bool normalise_code(char text[VFL_NORMAL_BYTES])
{
    uint8_t *bytes = (uint8_t *)text, *to = bytes;
    size_t size = 0;
    ucs4_t letter = 0;

    if (!restore_digits(text) ||
        (!is_ascii(text) &&
         !take(text, u8_toupper(bytes, strlen(text) + 1, NULL, UNINORM_NFKC, NULL, &size))))
        return false;
    for (const uint8_t *at = bytes; (at = u8_next(&letter, at)) != NULL;) {
        if (letter < 0x80 && isalnum((int)letter))
            *to++ = (uint8_t)toupper((int)letter);
        else if (letter >= 0x80 && !uc_is_general_category(letter, UC_PUNCTUATION) &&
                 !uc_is_general_category(letter, UC_SEPARATOR))
            to += u8_uctomb(to, letter, 4);
    }
    *to = '\0';
    return strlen(text) < LEAST_FILLER || text[strspn(text, "0")] != '\0';
}

/* Gmail alone is known to ignore dots, and what follows a plus. */
static bool normalise_email(char text[VFL_NORMAL_BYTES])
{
    size_t size = 0;

    if (!is_ascii(text) &&
        !take(text, u8_tolower((uint8_t *)text, strlen(text) + 1, NULL, UNINORM_NFC, NULL, &size)))
        return false;
    for (char *at = text; *at != '\0'; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    const char *domain = strchr(text, '@');
    if (domain == NULL || domain[1] == '\0' || strchr(domain + 1, '@') != NULL)
        return false;
    if (strcmp(domain, "@gmail.com") == 0) {
        char *to = text;
        for (const char *at = text; at < domain && *at != '+'; at++)
            if (*at != '.')
                *to++ = *at;
        memmove(to, domain, strlen(domain) + 1);
    }
    return text[0] != '@';
}

static bool normalise_phone(char text[VFL_NORMAL_BYTES], const char *country)
{
    char number[VFL_PHONE_BYTES];

    if (!restore_digits(text) || text[strspn(text, "0 -")] == '\0' ||
        !vfl_phone_normalise(number, text, country))
        return false;
    memcpy(text, number, strlen(number) + 1);
    return true;
}

bool vfl_normalise(char out[VFL_NORMAL_BYTES], const vfl_match_key *key, const char *cell)
{
    bool usable = normalise_text(out, cell) && !vfl_id_is_rounded(out, strlen(out));

    if (usable && key->kind == VFL_MATCH_CODE)
        usable = normalise_code(out);
    else if (usable && key->kind == VFL_MATCH_EMAIL)
        usable = normalise_email(out);
    else if (usable && key->kind == VFL_MATCH_PHONE)
        usable = normalise_phone(out, key->country);
    return usable && out[0] != '\0';
}

/* `bytes` is the size of MD5's digest or of SHA-256's. */
static bool hash(uint8_t *out, size_t bytes, const char *text)
{
    if (bytes == MD5_BYTES)
        return EVP_Digest(text, strlen(text), out, NULL, EVP_md5(), NULL) == 1;
    return crypto_hash_sha256(out, (const uint8_t *)text, strlen(text)) == 0;
}

/* In hexadecimal, which SQL may start with 0x or \x, or in base64. A blank cell that was hashed
 * like the rest is still blank. */
static bool read_digest(uint8_t *out, size_t bytes, const char *cell)
{
    static const uint8_t empty_md5[] = {0xd4, 0x1d, 0x8c, 0xd9, 0x8f, 0x00, 0xb2, 0x04};
    static const uint8_t empty_sha256[] = {0xe3, 0xb0, 0xc4, 0x42, 0x98, 0xfc, 0x1c, 0x14};
    size_t length = strlen(cell), read = 0;

    if (length == 2 * bytes + 2 && strchr("0\\", cell[0]) != NULL && cell[1] == 'x') {
        cell += 2;
        length -= 2;
    }
    const int failed = length == 2 * bytes
                           ? sodium_hex2bin(out, bytes, cell, length, NULL, &read, NULL)
                           : sodium_base642bin(out, bytes, cell, length, NULL, &read, NULL,
                                               sodium_base64_VARIANT_ORIGINAL);
    return failed == 0 && read == bytes &&
           memcmp(out, bytes == MD5_BYTES ? empty_md5 : empty_sha256, sizeof empty_md5) != 0;
}

static bool is_missing(const char *cell, size_t length, vfl_names missing_values)
{
    double number = 0;
    unsigned unit = 0;

    return vfl_cell_read(&number, &unit, cell, length, '.', missing_values) >= VFL_CELL_DASH;
}

/* The normal form of a cell that is not hashed, as it is compared. NULL if it has none. */
static const char *compared_form(char normal[VFL_NORMAL_BYTES], const vfl_match_rules *rules,
                                 size_t k, const char *cell)
{
    if (!vfl_normalise(normal, &rules->keys.items[k], cell))
        return NULL;
    if (!rules->ignores_zeros || normal[strspn(normal, DIGITS)] != '\0')
        return normal;
    return normal + vfl_min(strspn(normal, "0"), strlen(normal) - 1);
}

void vfl_match_key_of(char out[VFL_MATCH_KEY_BYTES], const vfl_match_rules *rules, size_t k,
                      const char *cell, size_t length)
{
    const vfl_match_key *key = &rules->keys.items[k];
    const size_t bytes = rules->md5_keys >> k & 1 ? MD5_BYTES : crypto_hash_sha256_BYTES;
    char copy[VFL_MAX_CELL_BYTES + 1], normal[VFL_NORMAL_BYTES];
    uint8_t digest[crypto_hash_sha256_BYTES];

    memset(out, 0, VFL_MATCH_KEY_BYTES);
    if (length > VFL_MAX_CELL_BYTES)
        return;
    cell = vfl_cell_trim(memcpy(copy, cell, length), &length);
    if (is_missing(cell, length, rules->missing_values))
        return;
    if (key->digest != VFL_DIGEST_NONE) {
        if (!read_digest(digest, bytes, cell))
            return;
    } else {
        const char *form = compared_form(normal, rules, k, cell);
        if (form == NULL || !hash(digest, bytes, form))
            return;
    }
    *out++ = (char)('1' + k);
    *out++ = ':';
    out = stpcpy(out, vfl_match_kind_names[key->kind]);
    *out++ = ':';
    sodium_bin2hex(out, 2 * bytes + 1, digest, bytes);
}

void vfl_match_keys_of(char *out, const vfl_match_rules *rules, size_t k, vfl_ids batch)
{
#pragma omp parallel for schedule(dynamic, 1024) if (batch.count > 1024)
    for (size_t row = 0; row < batch.count; row++) {
        const char *cells = vfl_id_at(batch, row);
        const char *cell = k == 0 ? cells : cells + vfl_id_prefix(cells, k) + 1;
        /* A cell that holds the joint itself would move the others out of their places. */
        const bool in_place = cells[vfl_id_prefix(cells, rules->keys.count)] == '\0';
        vfl_match_key_of(out + row * VFL_MATCH_KEY_BYTES, rules, k, cell,
                         in_place ? vfl_id_prefix(cell, 1) : 0);
    }
}
