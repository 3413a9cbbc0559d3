/* Whether a file plainly has several rows for one person, under different ids. */
#ifndef VFL_TABLE_REPEATS_H
#define VFL_TABLE_REPEATS_H

#include "core/table/table.h"

/* *column is the one that shows it, which may be the id's, or NULL. */
VFL_MUST_USE vfl_status vfl_table_find_repeats(const char **column, const vfl_table *table,
                                               vfl_error *err);

#endif
