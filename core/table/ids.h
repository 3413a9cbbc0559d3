/* The ids of a party's rows. */
#ifndef VFL_TABLE_IDS_H
#define VFL_TABLE_IDS_H

#include "core/base/arena.h"
#include "core/table/options.h"

#include <assert.h>

/* Row ids, as text without a NUL inside. A table's are distinct and not empty, unless it was
 * read with `loose_ids`. */
typedef struct {
    size_t count;
    const char *text;
    const size_t *start; /* id i is the C string at text + start[i] */
} vfl_ids;

/* What stands between the parts of an id of several columns. */
#define VFL_ID_JOINT '\x1f'

/* A choice of a table's rows, in the order wanted. */
typedef struct {
    size_t count;
    const uint32_t *index;
} vfl_rows;

/* The first `count` rows, in their order. The caller checks `arena`. */
vfl_rows vfl_all_rows(vfl_arena *arena, size_t count);

static inline const char *vfl_id_at(vfl_ids ids, size_t row)
{
    assert(ids.start != NULL);
    return ids.text + ids.start[row];
}

/* The bytes in an id's first `parts` parts. */
static inline size_t vfl_id_prefix(const char *id, size_t parts)
{
    size_t length = 0;

    while (id[length] != '\0' && (id[length] != VFL_ID_JOINT || --parts > 0))
        length++;
    return length;
}

/* Such as 1.23457E+15 or 9007199254740992.0: a long id that a program has held as a float. */
bool vfl_id_is_rounded(const char *part, size_t length);

/* The distinct beginnings, `parts` parts long, of some ids; and for each id, the number of its own.
 * They live in `arena`. */
VFL_MUST_USE vfl_status vfl_ids_shorten(vfl_ids *out, uint32_t **number, vfl_arena *arena,
                                        vfl_ids ids, size_t parts, vfl_error *err);

/* Put these rows in the order of their ids' bytes. */
VFL_MUST_USE vfl_status vfl_ids_sort(uint32_t *rows, size_t count, vfl_ids ids, vfl_error *err);

/* Find the first row whose id an earlier row has. *later is ids.count if there is none. */
VFL_MUST_USE vfl_status vfl_ids_find_repeat(size_t *earlier, size_t *later, vfl_ids ids,
                                            vfl_error *err);

/* The rows whose id another row has too. */
VFL_MUST_USE vfl_status vfl_ids_count_repeated(size_t *out, vfl_ids ids, vfl_error *err);

/* For each row, the first row that has its id. */
VFL_MUST_USE vfl_status vfl_ids_find_equal(uint32_t *out, vfl_ids ids, vfl_error *err);

/* Call this after matching, with a party's own ids and those of its rows that matched. It is
 * VFL_EINPUT if the ids that start with 0 alone failed to match, as when a spreadsheet has taken
 * the zeros from another party's file. Only the party that kept its zeros can tell. The message
 * quotes no id. */
VFL_MUST_USE vfl_status vfl_ids_check_zeros(vfl_ids own, vfl_rows matched,
                                            const vfl_table_options *options, vfl_error *err);

/* The same test by the party that lost its zeros, where the other cannot see what matched. The
 * other tells it the length of its ids that start with 0, if 20 or more have one length, or else 0.
 */
size_t vfl_ids_padded_width(vfl_ids ids);

/* The same for ids that come in batches. Start it as {0}. */
typedef struct {
    size_t count, width;
    bool uneven;
} vfl_padding;

void vfl_padding_add(vfl_padding *padding, vfl_ids ids);
size_t vfl_padding_width(vfl_padding padding);

VFL_MUST_USE vfl_status vfl_ids_check_lost_zeros(vfl_ids own, vfl_rows matched, size_t padded_width,
                                                 const vfl_table_options *options, vfl_error *err);

#endif
