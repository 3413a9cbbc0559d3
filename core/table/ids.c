#include "core/table/reader.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define GROUP 32 /* ids whose slots are fetched from memory together */

/* A hash set that threads fill together. A slot has half of the hash above 1 + the row, or is 0. */
typedef struct {
    vfl_ids ids;
    _Atomic uint64_t *slots;
    size_t slot_count;
} id_set;

static const char *id_of(vfl_ids ids, size_t row)
{
    return ids.text + ids.start[row];
}

static size_t home_of(const id_set *set, uint64_t hash)
{
    return (size_t)((vfl_u128)hash * set->slot_count >> 64);
}

/* Add a row, and give the row that first brought its id. */
static size_t insert(const id_set *set, size_t row, uint64_t hash)
{
    for (size_t at = home_of(set, hash);; at = at + 1 < set->slot_count ? at + 1 : 0) {
        uint64_t held = 0;
        if (atomic_compare_exchange_strong(&set->slots[at], &held, hash << 32 | (row + 1)))
            return row;
        const size_t other = (uint32_t)held - 1;
        if (held >> 32 == (uint32_t)hash &&
            strcmp(id_of(set->ids, other), id_of(set->ids, row)) == 0)
            return other;
    }
}

static bool all_distinct(const id_set *set)
{
    bool distinct = true;

#pragma omp parallel for reduction(&& : distinct) if (set->ids.count > 50000)
    for (size_t first = 0; first < set->ids.count; first += GROUP) {
        const size_t count = vfl_min(GROUP, set->ids.count - first);
        uint64_t hashes[GROUP];
        for (size_t i = 0; i < count; i++) {
            hashes[i] = vfl_text_hash(id_of(set->ids, first + i));
            __builtin_prefetch(&set->slots[home_of(set, hashes[i])], 1);
        }
        for (size_t i = 0; i < count; i++)
            distinct = distinct && insert(set, first + i, hashes[i]) == first + i;
    }
    return distinct;
}

/* Go through the rows again in order, so that the message does not depend on the threads. */
static vfl_status name_repeat(const id_set *set, const vfl_table *table, vfl_error *err)
{
    size_t row = 0, earlier = 0;

    for (size_t at = 0; at < set->slot_count; at++)
        atomic_init(&set->slots[at], 0);
    while ((earlier = insert(set, row, vfl_text_hash(id_of(set->ids, row)))) == row)
        row++;
    return vfl_fail(err, VFL_EINPUT, "%s: the id \"%s\" is on line %zu and again on line %zu",
                    table->path, vfl_excerpt_of(id_of(set->ids, row)).text,
                    vfl_table_line(table, earlier), vfl_table_line(table, row));
}

vfl_status vfl_ids_check(const vfl_table *table, vfl_error *err)
{
    static const char *const totals[] = {"total", "totals", "grand total", "sum"};
    id_set set = {.ids = vfl_table_ids(table), .slot_count = table->rows + table->rows / 2 + 1};

    if (table->rows == 0)
        return vfl_fail(err, VFL_EINPUT, "%s has no rows of data", table->path);
    for (size_t i = 0; i < VFL_COUNT(totals); i++)
        if (strcasecmp(id_of(set.ids, table->rows - 1), totals[i]) == 0)
            return vfl_fail(err, VFL_EINPUT, "%s, line %zu: this is a row of totals: remove it",
                            table->path, vfl_table_line(table, table->rows - 1));

    set.slots = calloc(set.slot_count, sizeof *set.slots);
    if (set.slots == NULL)
        return vfl_no_memory(err);
    vfl_prefer_huge_pages((void *)set.slots, set.slot_count * sizeof *set.slots);
    const vfl_status status = all_distinct(&set) ? VFL_OK : name_repeat(&set, table, err);
    free((void *)set.slots);
    return status;
}
