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

size_t vfl_table_column_count(const vfl_table *table);

/* Valid while the table lives. */
vfl_ids vfl_table_ids(const vfl_table *table);

#endif
