#include "core/table/ids.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define PARTS 32 /* sorted apart, and then merged */

typedef struct {
    uint64_t prefix; /* the id's first bytes, which settle most comparisons */
    uint32_t row;
} sort_key;

static int compare(const void *left, const void *right, void *context)
{
    const sort_key *a = left, *b = right;
    const vfl_ids *ids = context;

    if (a->prefix != b->prefix)
        return a->prefix < b->prefix ? -1 : 1;
    return strcmp(vfl_id_at(*ids, a->row), vfl_id_at(*ids, b->row));
}

static void merge(sort_key *out, const sort_key *keys, size_t first, size_t middle, size_t end,
                  vfl_ids *ids)
{
    for (size_t at = first, a = first, b = middle; at < end; at++)
        out[at] =
            keys[b == end || (a < middle && compare(&keys[a], &keys[b], ids) < 0) ? a++ : b++];
}

vfl_status vfl_ids_sort(uint32_t *rows, size_t count, vfl_ids ids, vfl_error *err)
{
    sort_key *room = calloc(2 * count + 1, sizeof *room), *keys = room;

    if (room == NULL)
        return vfl_no_memory(err);
#pragma omp parallel for schedule(dynamic)
    for (size_t part = 0; part < PARTS; part++) {
        const size_t first = count * part / PARTS, end = count * (part + 1) / PARTS;
        for (size_t i = first; i < end; i++) {
            uint64_t prefix = 0;
            memcpy(&prefix, vfl_id_at(ids, rows[i]),
                   strnlen(vfl_id_at(ids, rows[i]), sizeof prefix));
            keys[i] = (sort_key){be64toh(prefix), rows[i]};
        }
        qsort_r(keys + first, end - first, sizeof *keys, compare, &ids);
    }
    for (size_t width = 1; width < PARTS; width *= 2) {
        sort_key *merged = keys == room ? room + count : room;
#pragma omp parallel for
        for (size_t part = 0; part < PARTS; part += 2 * width)
            merge(merged, keys, count * part / PARTS, count * (part + width) / PARTS,
                  count * (part + 2 * width) / PARTS, &ids);
        keys = merged;
    }
    for (size_t i = 0; i < count; i++)
        rows[i] = keys[i].row;
    free(room);
    return VFL_OK;
}
