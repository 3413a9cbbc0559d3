#include "fl/mpc/align.h"

#include "fl/data/join.h"
#include "fl/mpc/psi.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_IDS 16384 /* hashed by one thread */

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

vfl_status vfl_align(vfl_rows *out, vfl_arena *arena, vfl_party *party, vfl_ids ids, vfl_error *err)
{
    const vfl_job *job = party->job;
    uint32_t *rows = NULL;
    size_t count = ids.count, distinct = 0;

    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        VFL_TRY(vfl_check_id_parts(party->options[VFL_GUEST].id_parts,
                                   party->options[host].id_parts, job->parties[host].name, err));
    if (job->same_order) {
        rows = VFL_NEW(arena, uint32_t, count);
        VFL_TRY(vfl_arena_check(arena, err));
        for (size_t i = 0; i < count; i++)
            rows[i] = (uint32_t)i;
    } else {
        VFL_TRY(vfl_psi(&rows, &count, arena, party, ids, err));
        VFL_TRY(vfl_ids_sort(rows, count, ids, err));
    }
    *out = (vfl_rows){count, rows};
    VFL_TRY(confirm(party, ids, *out, err));
    if (count == 0)
        return vfl_fail(err, VFL_EINPUT, "no common ids: the files have no rows");
    VFL_TRY(vfl_ids_check_zeros(ids, *out, &job->parties[party->self].table, err));
    for (size_t i = 0; i < count; i++)
        distinct += i == 0 || rows[i] != rows[i - 1];
    if (distinct < ids.count)
        vfl_note(party->notes, "%zu of our %zu ids are common to all parties", distinct, ids.count);
    return VFL_OK;
}
