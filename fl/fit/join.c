#include "fl/fit/join.h"

#include <string.h>

/* A merge of the sorted lists. index[f * ids[0].count + i] is file f's row for common id i. */
static vfl_status intersect(uint32_t *index, size_t *common, vfl_arena *scratch, const vfl_ids *ids,
                            size_t count, vfl_error *err)
{
    uint32_t **sorted = VFL_NEW(scratch, uint32_t *, count);
    size_t *next = VFL_NEW(scratch, size_t, count);

    VFL_TRY(vfl_arena_check(scratch, err));
    for (size_t f = 0; f < count; f++) {
        sorted[f] = VFL_NEW(scratch, uint32_t, ids[f].count);
        VFL_TRY(vfl_arena_check(scratch, err));
        for (uint32_t row = 0; row < ids[f].count; row++)
            sorted[f][row] = row;
        VFL_TRY(vfl_ids_sort(sorted[f], ids[f].count, ids[f], err));
    }
    *common = 0;
    for (size_t i = 0; i < ids[0].count; i++) {
        const char *wanted = vfl_id_at(ids[0], sorted[0][i]);
        size_t f = 1;
        index[*common] = sorted[0][i];
        for (int order = 1; f < count; f++) {
            while (next[f] < ids[f].count &&
                   (order = strcmp(vfl_id_at(ids[f], sorted[f][next[f]]), wanted)) < 0)
                next[f]++;
            if (next[f] == ids[f].count || order != 0)
                break;
            index[f * ids[0].count + *common] = sorted[f][next[f]++];
        }
        *common += f == count;
    }
    return VFL_OK;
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
                    size_t count, bool same_order, vfl_error *err)
{
    size_t common = ids[0].count;
    uint32_t *index = VFL_NEW(arena, uint32_t, common * count);
    vfl_arena scratch = {0};

    VFL_TRY(vfl_arena_check(arena, err));
    const vfl_status status = same_order ? take_in_order(index, ids, paths, count, err)
                                         : intersect(index, &common, &scratch, ids, count, err);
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
