/* The input is a piece of a host's tags, and also a cell of each kind of key. */
#include "core/match/normalise.h"
#include "core/match/tags.h"
#include "tests/fuzz/input.h"

#include <assert.h>
#include <string.h>
#include <unistr.h>

static void search_piece(const uint8_t *data, size_t size)
{
    const vfl_id_tag ours[] = {{.item = 0}, {.high = UINT64_MAX, .item = 1, .low = UINT16_MAX}};
    uint32_t places[VFL_COUNT(ours)] = {0};
    vfl_tag_search search = {vfl_tag_layout_for(size), ours, VFL_COUNT(ours), .places = places};

    if (vfl_piece_search(&search, data, size))
        assert(places[0] <= search.tags && places[1] <= search.tags);
}

/* A phone's cell goes to libphonenumber, which has fuzzers of its own. */
static void make_keys(const char *cell, size_t size)
{
    char out[VFL_MATCH_KEY_BYTES];

    for (vfl_match_kind kind = VFL_MATCH_TEXT; kind < VFL_MATCH_PHONE; kind++) {
        for (vfl_digest_kind digest = VFL_DIGEST_NONE; digest <= VFL_DIGEST_MD5; digest++) {
            vfl_match_key key = {.kind = kind, .digest = digest};
            const vfl_match_rules rules = {.keys = {1, &key}, .md5_keys = digest == VFL_DIGEST_MD5};
            vfl_match_key_of(out, &rules, 0, cell, size);
            assert(strnlen(out, sizeof out) < sizeof out);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    search_piece(data, size);
    if (u8_check(data, size) == NULL && memchr(data, '\0', size) == NULL)
        make_keys((const char *)data, size);
    return 0;
}
