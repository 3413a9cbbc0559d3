#include "core/match/hint.h"

#include "core/match/normalise.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SAMPLE_ROWS 20000
#define LEAST_ROWS 10 /* of the sample, in a spelling that others are compared with, or lost */
#define LEAST_SHARE 0.02
#define SHAPE_BYTES 64

static bool looks_like_phone(const char *id)
{
    size_t digits = 0;

    for (const char *at = id; *at != '\0'; at++)
        digits += isdigit((unsigned char)*at) != 0;
    return id[strspn(id, "0123456789+-(). ")] == '\0' && digits >= 10 && digits <= 15;
}

/* Digits alone are as likely to be an account's number, so some phones must show more. */
static vfl_match_kind guess_kind(vfl_ids ids, size_t step)
{
    size_t count = 0, emails = 0, phones = 0, marked = 0;

    for (size_t row = 0; row < ids.count; row += step, count++) {
        const char *id = vfl_id_at(ids, row);
        emails += strchr(id, '@') != NULL;
        phones += looks_like_phone(id);
        marked += looks_like_phone(id) && strpbrk(id, "+( ") != NULL;
    }
    if (2 * emails > count)
        return VFL_MATCH_EMAIL;
    return 2 * phones > count && 10 * marked > count ? VFL_MATCH_PHONE : VFL_MATCH_CODE;
}

/* How an id is written. Ids of one family would look alike once normalised. */
typedef struct {
    char family[SHAPE_BYTES], spelling[SHAPE_BYTES];
} shape;

/* A digit becomes 9, and a letter A or a. For a phone, a run of digits is one 9. */
static shape shape_of(const char *id, vfl_match_kind kind)
{
    char normal[VFL_NORMAL_BYTES];
    size_t in_family = 0, in_spelling = 0;
    shape out = {0};

    if (kind == VFL_MATCH_EMAIL) {
        const bool usable = vfl_normalise(normal, &(vfl_match_key){.kind = kind}, id);
        out.family[0] = (char)(usable ? '@' : '?');
        out.spelling[0] = (char)(!usable ? '?' : strcmp(normal, id) == 0 ? 'a' : 'A');
        return out;
    }
    for (const unsigned char *at = (const unsigned char *)id;
         *at != '\0' && in_spelling + 1 < SHAPE_BYTES; at++) {
        const int mark = isdigit(*at) ? '9' : isupper(*at) ? 'A' : islower(*at) ? 'a' : *at;
        if (kind == VFL_MATCH_PHONE && isdigit(*at) && isdigit(at[1]))
            continue;
        out.spelling[in_spelling++] = (char)mark;
        if (kind == VFL_MATCH_CODE && (isalnum(*at) || *at >= 0x80))
            out.family[in_family++] = (char)toupper(mark);
    }
    return out;
}

typedef struct {
    uint32_t family;
    double rows, matched;
} spelling;

typedef struct {
    vfl_arena arena;
    vfl_dictionary families, spellings;
    spelling *counts;
} census;

static vfl_status take_census(census *out, vfl_ids own, vfl_rows matched, vfl_match_kind kind,
                              size_t step, vfl_error *err)
{
    bool *joined = VFL_NEW(&out->arena, bool, own.count);

    out->counts = VFL_NEW(&out->arena, spelling, SAMPLE_ROWS);
    VFL_TRY(vfl_arena_check(&out->arena, err));
    for (size_t i = 0; i < matched.count; i++)
        joined[matched.index[i]] = true;
    for (size_t row = 0; row < own.count; row += step) {
        const shape found = shape_of(vfl_id_at(own, row), kind);
        const uint32_t family = vfl_dictionary_add(&out->families, found.family);
        const uint32_t code = vfl_dictionary_add(&out->spellings, found.spelling);
        if (family == VFL_NO_CODE || code == VFL_NO_CODE)
            return vfl_no_memory(err);
        out->counts[code].family = family;
        out->counts[code].rows++;
        out->counts[code].matched += joined[row];
    }
    return VFL_OK;
}

/* The sampled rows that would join if each spelling did as well as its family's best. A spelling
 * counts only if it does less than half as well, by far more than chance explains. */
static vfl_status count_lost(double *lost, census *seen, vfl_error *err)
{
    const spelling *end = seen->counts + seen->spellings.count;
    double *best = VFL_NEW(&seen->arena, double, seen->families.count);

    VFL_TRY(vfl_arena_check(&seen->arena, err));
    for (const spelling *s = seen->counts; s < end; s++)
        if (s->matched >= LEAST_ROWS)
            best[s->family] = fmax(best[s->family], s->matched / s->rows);
    for (const spelling *s = seen->counts; s < end; s++) {
        const double expected = best[s->family] * s->rows;
        if (2 * s->matched < expected && expected - s->matched > 3 * sqrt(expected))
            *lost += expected - s->matched;
    }
    return VFL_OK;
}

static const char *country_for(vfl_match_kind kind)
{
    return kind == VFL_MATCH_PHONE ? ", \"country\": ..." : "";
}

vfl_status vfl_warn_of_spellings(vfl_notes *notes, vfl_ids own, vfl_rows matched,
                                 const vfl_table_options *options, vfl_error *err)
{
    const size_t step = own.count / SAMPLE_ROWS + 1;
    census seen = {0};
    double lost = 0;

    if (options->match.count > 0 || options->id.count != 1 || matched.count == own.count)
        return VFL_OK;
    const vfl_match_kind kind = guess_kind(own, step);
    vfl_status status = take_census(&seen, own, matched, kind, step, err);
    if (status == VFL_OK)
        status = count_lost(&lost, &seen, err);
    if (lost >= LEAST_ROWS && lost * (double)step >= LEAST_SHARE * (double)matched.count)
        vfl_warn(notes,
                 "about %.0f more of our ids would probably match if they were normalised: they "
                 "differ from the matched ones in letter case or separators. Give every party a "
                 "\"match\", such as [{\"column\": \"%s\", \"kind\": \"%s\"%s}]",
                 lost * (double)step, vfl_excerpt_of(options->id.items[0]).text,
                 vfl_match_kind_names[kind], country_for(kind));
    vfl_dictionary_free(&seen.families);
    vfl_dictionary_free(&seen.spellings);
    vfl_arena_free(&seen.arena);
    return status;
}

vfl_status vfl_no_common_ids(vfl_ids guests, const vfl_table_options *options, const char *with,
                             vfl_error *err)
{
    if (options->match.count > 0)
        return vfl_refuse(err, "no key of \"match\" joins any row",
                          "no common ids between the guest and %s, by any key of \"match\". Check "
                          "that the parties' columns hold the same things, and that a hashed one "
                          "has its \"digest\" and was normalised before it was hashed",
                          with);
    const vfl_match_kind kind = guess_kind(guests, guests.count / SAMPLE_ROWS + 1);
    return vfl_refuse(err, "there are no common ids. Ids are compared as text",
                      "no common ids between the guest and %s. Ids are compared as text, so 007 "
                      "and 7.0 are not 7, and case matters; the guest's first id is \"%.80s\". To "
                      "have ids normalised, give every party a \"match\" of the kind \"%s\"",
                      with, guests.count > 0 ? vfl_id_at(guests, 0) : "",
                      vfl_match_kind_names[kind]);
}
