#include "fl/protocol/align.h"

#include "fl/protocol/psi.h"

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
static vfl_status hash_ids(digest *out, vfl_ids ids, vfl_rows rows, vfl_error *err)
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
            crypto_generichash_update(&state, (const uint8_t *)id, strlen(id) + 1);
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

/* Check that the guest and each host list the same ids in the same order. */
static vfl_status confirm(const vfl_job *job, vfl_net *net, vfl_ids ids, vfl_rows rows,
                          vfl_error *err)
{
    const bool guest = vfl_net_party(net) == VFL_GUEST;
    const size_t first = guest ? VFL_FIRST_HOST : VFL_GUEST;
    const size_t end = guest ? job->party_count : VFL_GUEST + 1;
    digest ours, theirs;

    if (guest) {
        randombytes_buf(ours.salt, sizeof ours.salt);
        for (size_t host = first; host < end; host++)
            VFL_TRY(vfl_net_send(net, host, "id-salt", ours.salt, 1, sizeof ours.salt, err));
    } else {
        VFL_TRY(vfl_net_receive(net, VFL_GUEST, "id-salt", ours.salt, 1, sizeof ours.salt, err));
    }
    VFL_TRY(hash_ids(&ours, ids, rows, err));
    for (size_t party = first; party < end; party++)
        VFL_TRY(vfl_net_send(net, party, "id-digest", &ours, 1, sizeof ours, err));
    for (size_t party = first; party < end; party++) {
        VFL_TRY(vfl_net_receive(net, party, "id-digest", &theirs, 1, sizeof theirs, err));
        VFL_TRY(compare_digests(job, &ours, &theirs, party, err));
    }
    return VFL_OK;
}

vfl_status vfl_align(vfl_rows *out, vfl_arena *arena, const vfl_job *job, vfl_net *net,
                     const vfl_device *device, vfl_ids ids, vfl_notes *notes, vfl_error *err)
{
    uint32_t *rows = VFL_NEW(arena, uint32_t, ids.count);
    size_t count = ids.count;

    VFL_TRY(vfl_arena_check(arena, err));
    if (job->same_order) {
        for (size_t i = 0; i < count; i++)
            rows[i] = (uint32_t)i;
    } else {
        VFL_TRY(vfl_psi(rows, &count, job, net, device, ids, err));
        VFL_TRY(vfl_ids_sort(rows, count, ids, err));
    }
    *out = (vfl_rows){count, rows};
    VFL_TRY(confirm(job, net, ids, *out, err));
    if (count == 0)
        return vfl_fail(err, VFL_EINPUT, "no common ids: the files have no rows");
    VFL_TRY(vfl_ids_check_zeros(ids, *out, &job->parties[vfl_net_party(net)].table, err));
    if (count < ids.count)
        vfl_note(notes, "%zu of our %zu ids are common to all parties", count, ids.count);
    return VFL_OK;
}
