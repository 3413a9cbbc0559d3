#include "fl/data/join.h"

#include "core/table/dictionary.h"

#include <string.h>

/* For each of the guest's ids, a host's row for it, or VFL_NO_CODE. Unless `parts` is 0, only that
 * many parts of the guest's id are compared. */
static vfl_status match(uint32_t *rows, vfl_dictionary *known, vfl_arena *scratch, vfl_ids guest,
                        vfl_ids host, size_t parts, vfl_error *err)
{
    uint32_t *number = NULL;

    for (size_t row = 0; row < host.count; row++)
        if (vfl_dictionary_add(known, vfl_id_at(host, row)) == VFL_NO_CODE)
            return vfl_no_memory(err);
    const size_t count = guest.count;
    if (parts > 0)
        VFL_TRY(vfl_ids_shorten(&guest, &number, scratch, guest, parts, err));
#pragma omp parallel for if (count > 100000)
    for (size_t i = 0; i < count; i++)
        rows[i] = vfl_dictionary_find(known, vfl_id_at(guest, number != NULL ? number[i] : i));
    return VFL_OK;
}

/* index[f * ids[0].count + i] is file f's row for common id i. */
static vfl_status intersect(uint32_t *index, size_t *common, vfl_arena *scratch, const vfl_ids *ids,
                            const vfl_job *job, vfl_error *err)
{
    const size_t count = ids[0].count, files = job->party_count - VFL_GUEST,
                 own_parts = job->parties[VFL_GUEST].table.id.count;
    uint32_t *rows = VFL_NEW(scratch, uint32_t, (files * count));

    VFL_TRY(vfl_arena_check(scratch, err));
    for (size_t f = 1; f < files; f++) {
        const size_t parts = job->parties[VFL_GUEST + f].table.id.count;
        vfl_dictionary known = {0};
        VFL_TRY(vfl_check_id_parts(own_parts, parts, job->parties[VFL_GUEST + f].name, err));
        const vfl_status status = match(rows + f * count, &known, scratch, ids[0], ids[f],
                                        parts < own_parts ? parts : 0, err);
        vfl_dictionary_free(&known);
        VFL_TRY(status);
    }
    *common = 0;
    for (uint32_t i = 0; i < count; i++) {
        bool everywhere = true;
        for (size_t f = 1; f < files; f++)
            everywhere &= rows[f * count + i] != VFL_NO_CODE;
        if (everywhere)
            index[(*common)++] = i;
    }
    VFL_TRY(vfl_ids_sort(index, *common, ids[0], err));
    for (size_t f = 1; f < files; f++)
        for (size_t i = 0; i < *common; i++)
            index[f * count + i] = rows[f * count + index[i]];
    return VFL_OK;
}

vfl_status vfl_check_id_parts(size_t guests, size_t hosts, const char *name, vfl_error *err)
{
    if (hosts > 0 && hosts <= guests)
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "the id of %s has %zu columns, but the guest's has %zu. A host's id must be "
                    "the guest's, or its first columns",
                    name, hosts, guests);
}

static vfl_status take_in_order(uint32_t *index, const vfl_ids *ids, const char *const *paths,
                                size_t count, vfl_error *err)
{
    const char *advice = "\"align\": \"same_order\" needs the same ids in the same order, compared "
                         "as text; \"psi\" finds the common ones";

    for (size_t f = 0; f < count; f++) {
        if (ids[f].count != ids[0].count)
            return vfl_fail(err, VFL_EINPUT, "%s has %zu ids, but %s has %zu: %s", paths[0],
                            ids[0].count, paths[f], ids[f].count, advice);
        for (uint32_t row = 0; row < ids[0].count; row++) {
            if (strcmp(ids[0].text + ids[0].start[row], ids[f].text + ids[f].start[row]) != 0)
                return vfl_fail(err, VFL_EINPUT, "%s and %s differ at id number %zu: %s", paths[0],
                                paths[f], (size_t)row + 1, advice);
            index[f * ids[0].count + row] = row;
        }
    }
    return VFL_OK;
}

vfl_status vfl_join(vfl_rows *out, vfl_arena *arena, const vfl_ids *ids, const char *const *paths,
                    const vfl_job *job, vfl_error *err)
{
    const size_t count = job->party_count - VFL_GUEST;
    size_t common = ids[0].count;
    uint32_t *index = VFL_NEW(arena, uint32_t, common * count);
    vfl_arena scratch = {0};

    VFL_TRY(vfl_arena_check(arena, err));
    const vfl_status status = job->same_order ? take_in_order(index, ids, paths, count, err)
                                              : intersect(index, &common, &scratch, ids, job, err);
    vfl_arena_free(&scratch);
    VFL_TRY(status);
    if (common == 0)
        return vfl_fail(err, VFL_EINPUT,
                        "no common ids in %s and the hosts' files. Ids are compared as text, so "
                        "007 and 7.0 are not 7",
                        paths[0]);
    for (size_t f = 0; f < count; f++)
        out[f] = (vfl_rows){common, index + f * ids[0].count};
    return VFL_OK;
}
