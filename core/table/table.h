/* A party's data file, read into columns. Every failure caused by the file is VFL_EINPUT and names
 * the file, and the line or column. */
#ifndef VFL_TABLE_TABLE_H
#define VFL_TABLE_TABLE_H

#include "core/base/notes.h"
#include "core/table/ids.h"

typedef struct vfl_table vfl_table;

VFL_MUST_USE vfl_status vfl_table_read(vfl_table **out, const char *path,
                                       const vfl_table_options *options, vfl_notes *notes,
                                       vfl_error *err);
void vfl_table_free(vfl_table *table); /* accepts NULL */

/* The same for the id and the group alone. */
VFL_MUST_USE vfl_status vfl_table_read_ids(vfl_table **out, const char *path,
                                           const vfl_table_options *options, vfl_notes *notes,
                                           vfl_error *err);

/* Some rows' keys as written, and the line of each. They last only for the call. A row's text is
 * its cells in the columns of `match`, joined as an id's parts are; or without `match`, its id. */
typedef vfl_status vfl_batch_reader(void *context, vfl_ids keys, const uint32_t *lines,
                                    vfl_error *err);

/* Pass a file's keys to `read`, in order, holding only a batch at a time. Repeats are not sought.
 */
VFL_MUST_USE vfl_status vfl_table_scan_keys(const char *path, const vfl_table_options *options,
                                            vfl_batch_reader *read, void *context, vfl_error *err);

/* Whether so few of a host's rows share their id with another that they are just left out. More
 * show that the id is not the whole of what identifies a row. */
static inline bool vfl_repeats_are_few(size_t repeated, size_t rows)
{
    return repeated <= rows / 20;
}

size_t vfl_table_column_count(const vfl_table *table);

/* Valid while the table lives. */
vfl_ids vfl_table_ids(const vfl_table *table);

#endif
