#include "core/table/ids.h"

#include "core/base/huge_pages.h"
#include "core/table/cell.h"
#include "core/table/dictionary.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define GROUP 32               /* ids whose slots are fetched from memory together */
#define SHEET_ROUNDS_FROM 1e11 /* a spreadsheet shows a number of 12 digits with an exponent */

vfl_rows vfl_all_rows(vfl_arena *arena, size_t count)
{
    uint32_t *index = VFL_NEW(arena, uint32_t, count);

    for (uint32_t i = 0; i < count && index != NULL; i++)
        index[i] = i;
    return (vfl_rows){count, index};
}

bool vfl_id_is_rounded(const char *part, size_t length)
{
    char text[32] = "";
    double number = 0;

    if (length >= sizeof text || strspn(part, "0123456789.,eE+") < length)
        return false;
    memcpy(text, part, length);
    if (strpbrk(text, ".,") == NULL ||
        (!vfl_cell_number(&number, text, '.') && !vfl_cell_number(&number, text, ',')))
        return false;
    if (strchr(text, '+') != NULL)
        return number >= SHEET_ROUNDS_FROM;
    return number >= 0x1p53 && strcmp(text + length - 2, ".0") == 0;
}

/* A hash set that threads fill together. A slot has half of the hash above 1 + the row, or is 0. */
typedef struct {
    vfl_ids ids;
    _Atomic uint64_t *slots;
    size_t slot_count;
} id_set;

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
            strcmp(vfl_id_at(set->ids, other), vfl_id_at(set->ids, row)) == 0)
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
            hashes[i] = vfl_text_hash(vfl_id_at(set->ids, first + i));
            __builtin_prefetch(&set->slots[home_of(set, hashes[i])], 1);
        }
        for (size_t i = 0; i < count; i++)
            distinct = distinct && insert(set, first + i, hashes[i]) == first + i;
    }
    return distinct;
}

vfl_status vfl_ids_find_repeat(size_t *earlier, size_t *later, vfl_ids ids, vfl_error *err)
{
    id_set set = {.ids = ids, .slot_count = ids.count + ids.count / 2 + 1};

    *earlier = *later = ids.count;
    set.slots = calloc(set.slot_count, sizeof *set.slots);
    if (set.slots == NULL)
        return vfl_no_memory(err);
    vfl_prefer_huge_pages((void *)set.slots, set.slot_count * sizeof *set.slots);
    if (!all_distinct(&set)) {
        /* Go through the rows again in order, so that the answer does not depend on the threads. */
        for (size_t at = 0; at < set.slot_count; at++)
            atomic_init(&set.slots[at], 0);
        *later = 0;
        while ((*earlier = insert(&set, *later, vfl_text_hash(vfl_id_at(ids, *later)))) == *later)
            ++*later;
    }
    free((void *)set.slots);
    return VFL_OK;
}

vfl_status vfl_ids_find_equal(uint32_t *out, vfl_ids ids, vfl_error *err)
{
    id_set set = {.ids = ids, .slot_count = ids.count + ids.count / 2 + 1};

    set.slots = calloc(set.slot_count, sizeof *set.slots);
    if (set.slots == NULL)
        return vfl_no_memory(err);
#pragma omp parallel for if (ids.count > 50000)
    for (size_t row = 0; row < ids.count; row++)
        out[row] = (uint32_t)insert(&set, row, vfl_text_hash(vfl_id_at(ids, row)));
    free((void *)set.slots);
    /* The threads may have let a later row stand for an id. It passes that on to the first. */
    for (uint32_t row = 0; row < ids.count; row++) {
        if (out[row] > row && out[out[row]] == out[row])
            out[out[row]] = row;
        out[row] = out[out[row]];
    }
    return VFL_OK;
}

vfl_status vfl_ids_count_repeated(size_t *out, vfl_ids ids, vfl_error *err)
{
    uint32_t *equal = calloc(2 * ids.count + 1, sizeof *equal);

    if (equal == NULL)
        return vfl_no_memory(err);
    uint32_t *times = equal + ids.count;
    const vfl_status status = vfl_ids_find_equal(equal, ids, err);
    for (size_t row = 0; row < ids.count; row++)
        times[equal[row]]++;
    *out = 0;
    for (size_t row = 0; row < ids.count; row++)
        *out += times[equal[row]] > 1;
    free(equal);
    return status;
}

static bool is_number(const char *id)
{
    return id[strspn(id, "0123456789")] == '\0';
}

static bool is_padded(const char *id)
{
    return id[0] == '0' && id[1] != '\0' && is_number(id);
}

static bool is_smaller(const char *id, const char *other)
{
    return strlen(id) != strlen(other) ? strlen(id) < strlen(other) : strcmp(id, other) < 0;
}

vfl_status vfl_ids_check_zeros(vfl_ids own, vfl_rows matched, const vfl_table_options *options,
                               vfl_error *err)
{
    const char *least = NULL; /* of the numbers that matched */
    size_t padded = 0, others = 0, found = 0, below = 0;

    if (options->id_zeros != VFL_ZEROS_CHECK)
        return VFL_OK;
    for (size_t row = 0; row < own.count; row++)
        padded += is_padded(vfl_id_at(own, row));
    for (size_t i = 0; padded > 0 && i < matched.count; i++) {
        const char *id = vfl_id_at(own, matched.index[i]);
        if (is_padded(id))
            return VFL_OK;
        found += i == 0 || matched.index[i] != matched.index[i - 1];
        if (is_number(id) && (least == NULL || is_smaller(id, least)))
            least = id;
    }
    if (found == 0)
        return VFL_OK;
    for (size_t row = 0; row < own.count; row++) {
        const char *id = vfl_id_at(own, row);
        others += !is_padded(id);
        below += least != NULL && id[0] != '0' && is_number(id) && is_smaller(id, least);
    }

    /* How unlikely it is, in nats, for one id to stay unmatched. A long run of other unmatched ids
     * just above the padded ones shows that the files merely cover different ranges. */
    const double surprise = -log1p(-(double)found / (double)(others + 1));
    if ((double)padded * surprise < 9 || (double)below * fmin(surprise, 1) > 7)
        return VFL_OK;
    return vfl_refuse(err,
                      "none of its ids that start with 0 matched, so another party's file has "
                      "probably lost its leading zeros; see \"id_zeros\"",
                      "none of the %zu ids that start with 0 matched, though %zu of the other %zu "
                      "did. Another party's file has probably lost its leading zeros. Export it "
                      "again, or set \"id_zeros\" to \"ignore\" at every party; or to \"keep\" if "
                      "the ids are right",
                      padded, found, others);
}

/* Of an id's first part. */
static size_t width_of(const char *id)
{
    return vfl_id_prefix(id, 1);
}

void vfl_padding_add(vfl_padding *padding, vfl_ids ids)
{
    for (size_t row = 0; row < ids.count; row++) {
        const char *id = vfl_id_at(ids, row);
        if (!is_padded(id))
            continue;
        padding->uneven |= padding->count++ > 0 && width_of(id) != padding->width;
        padding->width = width_of(id);
    }
}

size_t vfl_padding_width(vfl_padding padding)
{
    return padding.count >= 20 && !padding.uneven ? padding.width : 0;
}

size_t vfl_ids_padded_width(vfl_ids ids)
{
    vfl_padding padding = {0};

    vfl_padding_add(&padding, ids);
    return vfl_padding_width(padding);
}

vfl_status vfl_ids_check_lost_zeros(vfl_ids own, vfl_rows matched, size_t padded_width,
                                    const vfl_table_options *options, vfl_error *err)
{
    size_t shorter = 0;

    if (options->id_zeros != VFL_ZEROS_CHECK)
        return VFL_OK;
    for (size_t i = 0; i < matched.count; i++)
        if (width_of(vfl_id_at(own, matched.index[i])) < padded_width)
            return VFL_OK;
    for (size_t row = 0; row < own.count; row++) {
        const char *id = vfl_id_at(own, row);
        shorter += width_of(id) < padded_width && strspn(id, "0123456789") == width_of(id);
    }
    const double surprise = -log1p(-(double)matched.count / (double)(own.count - shorter + 1));
    if ((double)shorter * surprise < 9)
        return VFL_OK;
    return vfl_refuse(
        err, "its file has probably lost the leading zeros of its ids; see \"id_zeros\"",
        "none of our %zu ids of under %zu digits matched, and a host pads its ids to that length. "
        "Our file has probably lost its leading zeros. Export it again, or set \"id_zeros\" to "
        "\"ignore\" at every party; or to \"keep\" if the ids are right",
        shorter, padded_width);
}

vfl_status vfl_ids_shorten(vfl_ids *out, uint32_t **number, vfl_arena *arena, vfl_ids ids,
                           size_t parts, vfl_error *err)
{
    size_t bytes = 0, used = 0;

    for (size_t i = 0; i < ids.count; i++)
        bytes += vfl_id_prefix(vfl_id_at(ids, i), parts) + 1;
    char *text = VFL_NEW(arena, char, bytes);
    size_t *start = VFL_NEW(arena, size_t, ids.count);
    *number = VFL_NEW(arena, uint32_t, ids.count);
    VFL_TRY(vfl_arena_check(arena, err));

    vfl_dictionary seen = {0};
    bool ok = true;
    *out = (vfl_ids){0, text, start};
    for (size_t i = 0; i < ids.count && ok; i++) {
        const size_t length = vfl_id_prefix(vfl_id_at(ids, i), parts);
        *(char *)mempcpy(text + used, vfl_id_at(ids, i), length) = '\0';
        ok = ((*number)[i] = vfl_dictionary_add(&seen, text + used)) != VFL_NO_CODE;
        if ((*number)[i] == out->count) {
            start[out->count++] = used;
            used += length + 1;
        }
    }
    vfl_dictionary_free(&seen);
    return ok ? VFL_OK : vfl_no_memory(err);
}
