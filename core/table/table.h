/* A party's data file, read into columns. Every failure caused by the file is VFL_EINPUT and names
 * the file, and the line or column. */
#ifndef VFL_TABLE_TABLE_H
#define VFL_TABLE_TABLE_H

#include "core/base/basics.h"
#include "core/base/notes.h"

/* How to read a file. NULL, 0 and empty lists leave a choice to the reader. */
typedef struct {
    const char *id;                        /* the column of ids */
    const char *label, *weight, *exposure; /* the guest's columns that are not features */
    const char *format;                    /* "table" or "sparse" */
    const char *separator;                 /* ",", ";", "|" or "tab" */
    const char *decimal;                   /* "." or "," */
    size_t header_line;                    /* counted from 1 */
    vfl_names missing_values;              /* more words that mean a missing cell */
    vfl_names columns, exclude;            /* use only these features; leave these out */
    vfl_names categorical;                 /* features that are text, whatever they look like */
} vfl_table_options;

/* Row ids, as text without a NUL inside. They are distinct and not empty. */
typedef struct {
    size_t count;
    const char *text;
    const size_t *start; /* id i is the C string at text + start[i] */
} vfl_ids;

/* A choice of a table's rows, in the order wanted. */
typedef struct {
    size_t count;
    const uint32_t *index;
} vfl_rows;

typedef struct vfl_table vfl_table;

VFL_MUST_USE vfl_status vfl_table_read(vfl_table **out, const char *path,
                                       const vfl_table_options *options, vfl_notes *notes,
                                       vfl_error *err);
void vfl_table_free(vfl_table *table); /* accepts NULL */

/* Valid while the table lives. */
vfl_ids vfl_table_ids(const vfl_table *table);

#endif
