#include "core/match/waterfall.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    vfl_arena arena;
    const vfl_row_keys *keys;
    vfl_key_finder *find;
    void *context;
    bool *joined, *wanted; /* by row */
    uint32_t *found;       /* hosts x rows */
    size_t *held;          /* by host */
} waterfall;

static vfl_status try_key(vfl_matches *out, waterfall *self, size_t k, vfl_error *err)
{
    const size_t rows = self->keys->rows, first = out->count;

    for (size_t row = 0; row < rows; row++)
        self->wanted[row] = !self->joined[row] && vfl_has_key(self->keys, k, row);
    for (size_t host = 0; host < out->hosts; host++)
        VFL_TRY(self->find(self->context, self->found + host * rows, host, k, self->wanted, err));
    for (uint32_t row = 0; row < rows; row++) {
        if (!self->wanted[row])
            continue;
        self->joined[row] = true;
        for (size_t host = 0; host < out->hosts; host++) {
            const bool holds = self->found[host * rows + row] != VFL_NO_ROW;
            self->held[host] += holds;
            self->joined[row] &= holds;
        }
        if (self->joined[row])
            out->rows[out->count++] = row;
    }
    out->by_key[k] = out->count - first;
    VFL_TRY(vfl_ids_sort(out->rows + first, out->by_key[k], self->keys->values[k], err));
    for (size_t host = 0; host < out->hosts; host++)
        for (size_t i = first; i < out->count; i++)
            out->places[host][i] = self->found[host * rows + out->rows[i]];
    return VFL_OK;
}

vfl_status vfl_waterfall(vfl_matches *out, vfl_arena *arena, const vfl_row_keys *keys, size_t hosts,
                         vfl_key_finder *find, void *context, vfl_error *err)
{
    waterfall self = {.keys = keys, .find = find, .context = context};

    *out = (vfl_matches){.hosts = hosts,
                         .rows = VFL_NEW(arena, uint32_t, keys->rows),
                         .places = VFL_NEW(arena, uint32_t *, hosts)};
    for (size_t host = 0; host < hosts && !arena->failed; host++)
        out->places[host] = VFL_NEW(arena, uint32_t, keys->rows);
    VFL_TRY(vfl_arena_check(arena, err));
    self.joined = VFL_NEW(&self.arena, bool, keys->rows);
    self.wanted = VFL_NEW(&self.arena, bool, keys->rows);
    self.found = VFL_NEW(&self.arena, uint32_t, (hosts * keys->rows));
    self.held = VFL_NEW(&self.arena, size_t, hosts);
    vfl_status status = vfl_arena_check(&self.arena, err);
    for (size_t k = 0; k < keys->count && status == VFL_OK; k++)
        status = try_key(out, &self, k, err);
    while (status == VFL_OK && out->empty_host < hosts && self.held[out->empty_host] > 0)
        out->empty_host++;
    vfl_arena_free(&self.arena);
    return status;
}

vfl_status vfl_find_winners(uint32_t *winners, const uint32_t *host_rows, size_t count,
                            vfl_error *err)
{
    const size_t capacity = 2 * count + 1;
    uint32_t *slots = malloc(capacity * sizeof *slots); /* a hash table of matches */

    if (slots == NULL)
        return vfl_no_memory(err);
    memset(slots, 0xff, capacity * sizeof *slots);
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t hash = host_rows[i] * UINT64_C(0x9e3779b97f4a7c15);
        size_t at = (size_t)((vfl_u128)hash * capacity >> 64);
        while (slots[at] != VFL_NO_ROW && host_rows[slots[at]] != host_rows[i])
            at = at + 1 < capacity ? at + 1 : 0;
        if (slots[at] == VFL_NO_ROW)
            slots[at] = i;
        winners[i] = slots[at];
    }
    free(slots);
    return VFL_OK;
}

void vfl_mark_losers(bool *lost, const vfl_matches *matches, const vfl_row_keys *keys,
                     const uint32_t *winners)
{
    for (size_t i = 0; i < matches->count; i++) {
        const uint32_t row = matches->rows[i], winner = matches->rows[winners[i]];
        lost[i] |= vfl_person_of(keys, row) != vfl_person_of(keys, winner);
    }
}

void vfl_matches_drop(vfl_matches *matches, const bool *lost)
{
    size_t from = 0;

    matches->count = 0;
    for (size_t k = 0; k < VFL_MAX_MATCH_KEYS; k++) {
        for (const size_t end = from + matches->by_key[k]; from < end; from++) {
            if (lost[from]) {
                matches->by_key[k]--;
                continue;
            }
            for (size_t host = 0; host < matches->hosts; host++)
                matches->places[host][matches->count] = matches->places[host][from];
            matches->rows[matches->count++] = matches->rows[from];
        }
    }
}
