/* The keys of all a table's rows, less those that could join a wrong person.
 *
 * A key that several people have identifies none of them. Each of a host's rows is a person. The
 * guest's rows are one person's if they have the same `group`, or without one if their ids have
 * several parts and the same first one. */
#ifndef VFL_MATCH_ROW_KEYS_H
#define VFL_MATCH_ROW_KEYS_H

#include "core/match/normalise.h"

#define VFL_NO_ROW UINT32_MAX

typedef struct {
    size_t rows, count; /* of keys, which is 1 for a plain id */
    vfl_ids values[VFL_MAX_MATCH_KEYS];
    /* For each row, the first that has its value, or VFL_NO_ROW if that is blank or shared. NULL
     * for ids that are all different. */
    const uint32_t *holder[VFL_MAX_MATCH_KEYS];
    const uint32_t *person; /* for each row, its person's first; NULL if they are all different */
    size_t blank[VFL_MAX_MATCH_KEYS], shared[VFL_MAX_MATCH_KEYS]; /* rows */
} vfl_row_keys;

static inline bool vfl_has_key(const vfl_row_keys *keys, size_t k, size_t row)
{
    return keys->holder[k] == NULL || keys->holder[k][row] != VFL_NO_ROW;
}

static inline size_t vfl_person_of(const vfl_row_keys *keys, size_t row)
{
    return keys->person != NULL ? keys->person[row] : row;
}

static inline vfl_row_keys vfl_row_keys_of_ids(vfl_ids ids)
{
    return (vfl_row_keys){.rows = ids.count, .count = 1, .values = {ids}};
}

/* `table` was read from `path` with these options. The keys live in `arena` and in the table. */
VFL_MUST_USE vfl_status vfl_row_keys_read(vfl_row_keys *out, vfl_arena *arena,
                                          const vfl_table *table, const char *path,
                                          const vfl_table_options *options,
                                          const vfl_match_rules *rules, vfl_error *err);

/* Say how many of a file's rows cannot use each key. */
void vfl_note_unusable_keys(vfl_notes *notes, const vfl_table_options *options, size_t rows,
                            const size_t *blank, const size_t *shared);

#endif
