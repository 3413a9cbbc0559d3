#include "fl/mpc/align.h"

#include "core/match/hint.h"
#include "fl/data/join.h"
#include "fl/job/match_keys.h"
#include "fl/mpc/psi.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define STREAMED_CLASSES 2 /* of a file's size: so about four times the guest's, and 16 MiB */
#define BLOCK_IDS 16384    /* hashed by one thread */

/* A party's list of ids, as the others may see it. */
typedef struct {
    uint64_t count;
    uint8_t salt[crypto_generichash_KEYBYTES], hash[crypto_generichash_BYTES];
} digest;

/* Fill in the count and the hash, under the salt that `out` holds. Only the hash of all the blocks'
 * hashes is shown, so a peer can test a guess at the whole list, but not at a part of it. */
static vfl_status hash_ids(digest *out, vfl_ids ids, vfl_rows rows, size_t parts, vfl_error *err)
{
    const size_t blocks = vfl_ceil_div(rows.count, BLOCK_IDS), width = sizeof out->hash;
    uint8_t *hashes = calloc(blocks + 1, width);

    if (hashes == NULL)
        return vfl_no_memory(err);
#pragma omp parallel for schedule(dynamic)
    for (size_t block = 0; block < blocks; block++) {
        crypto_generichash_state state;
        crypto_generichash_init(&state, out->salt, sizeof out->salt, width);
        for (size_t i = block * BLOCK_IDS; i < vfl_min(rows.count, (block + 1) * BLOCK_IDS); i++) {
            const char *id = ids.text + ids.start[rows.index[i]];
            crypto_generichash_update(&state, (const uint8_t *)id, vfl_id_prefix(id, parts));
            crypto_generichash_update(&state, (const uint8_t *)"", 1);
        }
        crypto_generichash_final(&state, hashes + block * width, width);
    }
    out->count = rows.count;
    crypto_generichash(out->hash, width, hashes, blocks * width, out->salt, sizeof out->salt);
    free(hashes);
    return VFL_OK;
}

static vfl_status compare_digests(const vfl_job *job, const digest *ours, const digest *theirs,
                                  size_t party, vfl_error *err)
{
    const char *name = job->parties[party].name;
    const char *advice = "\"align\": \"same_order\" needs the same ids in the same order, compared "
                         "as text; \"psi\" finds the common ones";

    if (memcmp(ours, theirs, sizeof *ours) == 0)
        return VFL_OK;
    if (!job->same_order)
        return vfl_fail(err, VFL_EPROTO, "set intersection gave %s other ids than it gave us",
                        name);
    if (ours->count != theirs->count)
        return vfl_fail(err, VFL_EINPUT, "we have %" PRIu64 " ids, but %s has %" PRIu64 ": %s",
                        ours->count, name, theirs->count, advice);
    return vfl_fail(err, VFL_EINPUT, "our ids differ from those of %s: %s", name, advice);
}

static vfl_status trade_digests(vfl_party *party, size_t other, const digest *ours, vfl_error *err)
{
    digest theirs;

    VFL_TRY(vfl_net_send(party->net, other, "id-digest", ours, 1, sizeof *ours, err));
    VFL_TRY(vfl_net_receive(party->net, other, "id-digest", &theirs, 1, sizeof theirs, err));
    return compare_digests(party->job, ours, &theirs, other, err);
}

/* Check that the guest and each host list the same ids in the same order. */
static vfl_status confirm(vfl_party *party, vfl_ids ids, vfl_rows rows, vfl_error *err)
{
    size_t hashed_parts = 0;
    digest ours;

    randombytes_buf(ours.salt, sizeof ours.salt);
    VFL_TRY(
        vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "id-salt", ours.salt, 1, sizeof ours.salt, err));
    if (party->self != VFL_GUEST) {
        VFL_TRY(hash_ids(&ours, ids, rows, party->options[VFL_GUEST].id_parts, err));
        return trade_digests(party, VFL_GUEST, &ours, err);
    }
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        const size_t parts = party->options[host].id_parts;
        if (parts != hashed_parts)
            VFL_TRY(hash_ids(&ours, ids, rows, parts, err));
        hashed_parts = parts;
        VFL_TRY(trade_digests(party, host, &ours, err));
    }
    return VFL_OK;
}

vfl_status vfl_align_in_order(vfl_rows *out, vfl_arena *arena, vfl_party *party, vfl_ids ids,
                              vfl_error *err)
{
    *out = vfl_all_rows(arena, ids.count);
    VFL_TRY(vfl_arena_check(arena, err));
    return confirm(party, ids, *out, err);
}

bool vfl_streams_file(const vfl_party *party)
{
    return party->self >= VFL_FIRST_HOST && !party->job->same_order &&
           vfl_file_size_class(party->job->parties[party->self].data) >=
               party->options[VFL_GUEST].file_size + STREAMED_CLASSES;
}

/* What a party that has all its ids can tell from those that matched. */
static vfl_status review_ids(const vfl_party *party, vfl_ids ids, vfl_rows rows, vfl_error *err)
{
    const vfl_table_options *options = &party->job->parties[party->self].table;

    if (options->match.count > 0)
        return VFL_OK;
    VFL_TRY(vfl_ids_check_zeros(ids, rows, options, err));
    return vfl_warn_of_spellings(party->notes, ids, rows, options, err);
}

vfl_status vfl_match_guest(vfl_matches *out, vfl_arena *arena, vfl_party *party, vfl_ids ids,
                           const vfl_row_keys *keys, vfl_error *err)
{
    const vfl_table_options *options = &party->job->parties[VFL_GUEST].table;
    size_t padded_width = 0;

    VFL_TRY(vfl_psi_ask(out, &padded_width, arena, party, keys, err));
    if (out->count == 0)
        return vfl_no_common_ids(ids, options,
                                 out->empty_host < out->hosts
                                     ? party->job->parties[VFL_FIRST_HOST + out->empty_host].name
                                     : "all the hosts at once",
                                 err);
    const vfl_rows rows = {out->count, out->rows};
    if (padded_width > 0)
        VFL_TRY(vfl_ids_check_lost_zeros(ids, rows, padded_width, options, err));
    vfl_note_join(party->notes, options, rows.count, ids.count, out->by_key);
    return review_ids(party, ids, rows, err);
}

static vfl_status align_guest(vfl_rows *out, vfl_arena *scratch, vfl_party *party,
                              vfl_dataset *data, const vfl_match_rules *rules, vfl_error *err)
{
    vfl_row_keys keys;
    vfl_matches matches;

    VFL_TRY(vfl_dataset_keys(&keys, scratch, data, rules, err));
    VFL_TRY(vfl_match_guest(&matches, &data->arena, party, vfl_table_ids(data->table), &keys, err));
    *out = (vfl_rows){matches.count, matches.rows};
    vfl_dataset_count_keys(data, matches.by_key);
    return VFL_OK;
}

vfl_status vfl_distinct_lines(vfl_rows *out, vfl_arena *arena, vfl_rows lines, vfl_error *err)
{
    uint32_t *index = VFL_NEW(arena, uint32_t, lines.count);
    size_t words = 1;

    for (size_t i = 0; i < lines.count; i++)
        words = vfl_max(words, lines.index[i] / 64 + 1);
    uint64_t *marks = VFL_NEW(arena, uint64_t, words);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < lines.count; i++)
        marks[lines.index[i] / 64] |= UINT64_C(1) << lines.index[i] % 64;
    *out = (vfl_rows){0, index};
    for (size_t word = 0; word < words; word++)
        for (uint64_t left = marks[word]; left != 0; left &= left - 1)
            index[out->count++] = (uint32_t)(64 * word + (size_t)__builtin_ctzll(left));
    return VFL_OK;
}

static int compare_lines(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static vfl_status rows_on_lines(vfl_rows *out, vfl_dataset *data, vfl_rows lines, vfl_error *err)
{
    const uint32_t *all = data->table->lines.data;
    uint32_t *rows = VFL_NEW(&data->arena, uint32_t, lines.count);
    bool whole = true;

    VFL_TRY(vfl_arena_check(&data->arena, err));
#pragma omp parallel for reduction(&& : whole) if (lines.count > 10000)
    for (size_t i = 0; i < lines.count; i++) {
        const uint32_t *found =
            bsearch(&lines.index[i], all, data->table->rows, sizeof *all, compare_lines);
        whole = whole && found != NULL;
        rows[i] = found != NULL ? (uint32_t)(found - all) : 0;
    }
    *out = (vfl_rows){lines.count, rows};
    return whole ? VFL_OK : vfl_fail(err, VFL_EINPUT, "%s changed while it was read", data->path);
}

static vfl_status take_rows(vfl_rows *out, vfl_host_tags *tags, vfl_party *party, vfl_dataset *data,
                            vfl_error *err)
{
    const vfl_table_options *options = &party->job->parties[party->self].table;
    vfl_rows lines, distinct;

    VFL_TRY(vfl_psi_answer(&lines, &tags->arena, party, tags, !data->streamed, err));
    VFL_TRY(vfl_distinct_lines(&distinct, &tags->arena, lines, err));
    vfl_note_join(party->notes, options, distinct.count, tags->file->head.rows, NULL);
    if (data->streamed)
        VFL_TRY(vfl_dataset_read_lines(data, distinct, err));
    if (data->streamed || options->match.count > 0 || tags->kept != NULL)
        VFL_TRY(vfl_dataset_check_unchanged(data, err));
    VFL_TRY(rows_on_lines(out, data, lines, err));
    return data->streamed ? VFL_OK : review_ids(party, vfl_table_ids(data->table), *out, err);
}

static vfl_status align_host(vfl_rows *out, vfl_party *party, vfl_dataset *data,
                             const vfl_match_rules *rules, vfl_error *err)
{
    const vfl_tag_source source = {.path = data->path, .table = data->table, .rules = rules};
    vfl_host_tags tags;
    vfl_status status = vfl_host_tags_open(&tags, party, &source, err);

    if (status == VFL_OK)
        status = take_rows(out, &tags, party, data, err);
    vfl_host_tags_close(&tags);
    return status;
}

vfl_status vfl_align(vfl_rows *out, vfl_party *party, vfl_dataset *data, vfl_error *err)
{
    vfl_match_rules rules;
    vfl_arena scratch = {0};

    VFL_TRY(vfl_match_agree(&rules, party->job, party->self, party->options, err));
    if (party->job->same_order)
        return vfl_align_in_order(out, &data->arena, party, vfl_table_ids(data->table), err);
    const vfl_status status = party->self == VFL_GUEST
                                  ? align_guest(out, &scratch, party, data, &rules, err)
                                  : align_host(out, party, data, &rules, err);
    vfl_arena_free(&scratch);
    VFL_TRY(status);
    /* Under `match`, the parties' ids are their own. */
    return rules.keys.count == 0 ? confirm(party, vfl_table_ids(data->table), *out, err) : VFL_OK;
}
