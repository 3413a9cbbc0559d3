#include "fl/job/match_keys.h"

#include "core/table/cell.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define SMALL_FILE_BITS 23

static const char *const digest_names[] = {
    [VFL_DIGEST_NONE] = "none", [VFL_DIGEST_SHA256] = "sha256", [VFL_DIGEST_MD5] = "md5"};

/* The word's place among `count` names, or `count`. */
static size_t place_of(const char *word, const char *const *names, size_t count)
{
    size_t at = 0;

    while (at < count && strcasecmp(word, names[at]) != 0)
        at++;
    return at;
}

static vfl_status read_country(vfl_match_key *out, vfl_arena *arena, const char *text,
                               vfl_error *err)
{
    const unsigned char *letters = (const unsigned char *)text;

    if (strlen(text) != 2 || !isalpha(letters[0]) || !isalpha(letters[1]))
        return vfl_fail(err, VFL_EINPUT, "must give a \"country\" as two letters, such as \"GB\"");
    out->country = vfl_arena_printf(arena, "%c%c", toupper(letters[0]), toupper(letters[1]));
    return VFL_OK;
}

static vfl_status read_member(vfl_match_key *out, vfl_arena *arena, const cJSON *member,
                              vfl_error *err)
{
    const char *text = cJSON_IsString(member) ? member->valuestring : "";

    if (strcmp(member->string, "column") == 0) {
        out->column = text[0] != '\0' ? vfl_arena_printf(arena, "%s", text) : NULL;
    } else if (strcmp(member->string, "kind") == 0) {
        out->kind = (vfl_match_kind)place_of(text, vfl_match_kind_names, VFL_MATCH_PHONE + 1);
        if (out->kind > VFL_MATCH_PHONE)
            return vfl_fail(err, VFL_EINPUT,
                            "must give a \"kind\" as \"text\", \"code\", \"email\" or \"phone\"");
    } else if (strcmp(member->string, "digest") == 0) {
        out->digest = (vfl_digest_kind)place_of(text, digest_names, VFL_COUNT(digest_names));
        if (out->digest > VFL_DIGEST_MD5)
            return vfl_fail(err, VFL_EINPUT, "must give a \"digest\" as \"sha256\" or \"md5\"");
    } else if (strcmp(member->string, "country") == 0) {
        return read_country(out, arena, text, err);
    } else {
        return vfl_fail(err, VFL_EINPUT,
                        "has \"%s\", but an entry takes only \"column\", \"kind\", \"country\" and "
                        "\"digest\"",
                        vfl_excerpt_of(member->string).text);
    }
    return VFL_OK;
}

vfl_status vfl_match_keys_read(vfl_match_keys *out, vfl_arena *arena, const cJSON *value,
                               vfl_error *err)
{
    const size_t count = cJSON_IsArray(value) ? (size_t)cJSON_GetArraySize(value) : 1;
    const cJSON *entry = cJSON_IsArray(value) ? value->child : value;

    if (count > VFL_MAX_MATCH_KEYS)
        return vfl_fail(err, VFL_EINPUT, "must list at most %d keys", VFL_MAX_MATCH_KEYS);
    *out = (vfl_match_keys){count, VFL_NEW(arena, vfl_match_key, count)};
    VFL_TRY(vfl_arena_check(arena, err));
    for (vfl_match_key *key = out->items; key < out->items + count; key++, entry = entry->next) {
        const cJSON *member = cJSON_IsObject(entry) ? entry->child : NULL;
        for (; member != NULL; member = member->next)
            if (!cJSON_IsNull(member))
                VFL_TRY(read_member(key, arena, member, err));
        if (key->column == NULL)
            return vfl_fail(err, VFL_EINPUT,
                            "must list keys such as {\"column\": \"mail\", \"kind\": \"email\"}");
        if (key->country != NULL && key->kind != VFL_MATCH_PHONE)
            return vfl_fail(err, VFL_EINPUT, "has a \"country\" for a key that is no \"phone\"");
    }
    return VFL_OK;
}

void vfl_match_options_fill(vfl_party_options *options, vfl_match_keys keys)
{
    options->match_keys = (uint8_t)keys.count;
    for (size_t k = 0; k < keys.count; k++) {
        options->match_kinds[k] = (uint8_t)keys.items[k].kind;
        options->match_digests[k] = (uint8_t)keys.items[k].digest;
    }
}

bool vfl_match_options_are_valid(const vfl_party_options *options)
{
    bool valid = options->match_keys <= VFL_MAX_MATCH_KEYS;

    for (size_t k = 0; k < VFL_MAX_MATCH_KEYS; k++)
        valid &= options->match_kinds[k] <= VFL_MATCH_PHONE &&
                 options->match_digests[k] <= VFL_DIGEST_MD5;
    return valid;
}

static vfl_listing kinds_of(const vfl_party_options *options)
{
    vfl_listing kinds = {0};

    for (size_t k = 0; k < options->match_keys; k++)
        vfl_listing_add(&kinds, vfl_match_kind_names[options->match_kinds[k]], 0);
    if (options->match_keys == 0)
        strcpy(kinds.text, "none");
    return kinds;
}

static vfl_status check_host(const vfl_party_options *guest, const vfl_party_options *host,
                             const char *name, vfl_error *err)
{
    if (host->match_keys != guest->match_keys ||
        memcmp(host->match_kinds, guest->match_kinds, guest->match_keys) != 0)
        return vfl_refuse(err, "the parties' \"match\" must list the same kinds in the same order",
                          "the parties' \"match\" must list the same kinds in the same order, but "
                          "the guest's has %s, and that of %s has %s",
                          kinds_of(guest).text, name, kinds_of(host).text);
    /* Many of the guest's rows may join one of a host's, whose id is the first parts of theirs. */
    if (guest->match_keys > 0 || (host->id_parts > 0 && host->id_parts <= guest->id_parts))
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "the id of %s has %d columns, but the guest's has %d. A host's id must be "
                    "the guest's, or its first columns",
                    name, host->id_parts, guest->id_parts);
}

vfl_status vfl_match_agree(vfl_match_rules *out, const vfl_job *job, size_t self,
                           const vfl_party_options *options, vfl_error *err)
{
    const vfl_table_options *own = &job->parties[self].table;
    unsigned keys_with[VFL_DIGEST_MD5 + 1] = {0};

    for (size_t party = VFL_GUEST; party < job->party_count; party++) {
        const vfl_party_options theirs =
            options != NULL ? options[party] : vfl_job_party_options(job, party);
        if (options != NULL && party != VFL_GUEST)
            VFL_TRY(check_host(&options[VFL_GUEST], &theirs, job->parties[party].name, err));
        for (size_t k = 0; k < vfl_min(theirs.match_keys, own->match.count); k++)
            keys_with[theirs.match_digests[k]] |= 1U << k;
    }
    if ((keys_with[VFL_DIGEST_SHA256] & keys_with[VFL_DIGEST_MD5]) != 0)
        return vfl_fail(err, VFL_EINPUT,
                        "one party has a key of \"match\" as sha256 and another as md5, and "
                        "those cannot be compared");
    *out = (vfl_match_rules){.keys = own->match,
                             .missing_values = own->missing_values,
                             .md5_keys = keys_with[VFL_DIGEST_MD5],
                             .ignores_zeros = own->id_zeros == VFL_ZEROS_IGNORE};
    return vfl_match_rules_check(out, err);
}

uint8_t vfl_file_size_class(const char *path)
{
    struct stat about;
    uint8_t class = 0;

    if (path == NULL || stat(path, &about) != 0)
        return 0;
    for (off_t size = about.st_size >> SMALL_FILE_BITS; size > 0; size /= 2)
        class ++;
    return class;
}
