/* What a table holds, for the code that encodes or describes it. */
#ifndef VFL_TABLE_COLUMNS_H
#define VFL_TABLE_COLUMNS_H

#include "core/table/cell.h"
#include "core/table/dictionary.h"
#include "core/table/table.h"

/* The limits that docs/data.md states. */
#define VFL_MAX_COLUMNS 50000
#define VFL_MAX_CELL_BYTES 4096
#define VFL_MAX_ROW_BYTES (16 << 20)
#define VFL_MAX_DISTINCT 1000000
#define VFL_MAX_ID_PARTS 8
#define VFL_MAX_LINES 2000000000

typedef enum {
    VFL_ROLE_ID, /* these three are kept as they are written */
    VFL_ROLE_GROUP,
    VFL_ROLE_DATE,
    VFL_ROLE_LABEL,
    VFL_ROLE_WEIGHT,
    VFL_ROLE_EXPOSURE,
    VFL_ROLE_OFFSET,
    VFL_ROLE_INCUMBENT,
    VFL_ROLE_FEATURE,
    VFL_ROLE_SEGMENT, /* text that only divides the metrics */
} vfl_column_role;

typedef enum {
    VFL_COLUMN_NUMBER,
    VFL_COLUMN_TEXT,
    VFL_COLUMN_SPARSE, /* an index of an index:value file */
    VFL_COLUMN_DATE,   /* counted, but not kept */
} vfl_column_kind;

/* How many of a column's cells are of one kind, and the first of them. */
typedef struct {
    size_t count, line;
    vfl_excerpt first; /* empty for a cell that was kept as a number */
} vfl_tally;

typedef struct {
    const char *name;
    vfl_column_role role;
    vfl_column_kind kind;
    bool settled;          /* the job or the model gave the kind */
    vfl_buffer cells;      /* a double a row, or a code a row for text */
    vfl_dictionary levels; /* of text; code 0 is "", the missing cell */
    vfl_buffer text;       /* of a column that is kept as written; its cells are offsets in this */
    unsigned units;        /* a bit for each vfl_cell_unit among its numbers */
    uint32_t index;        /* of a sparse column, in the table's entries */
    vfl_tally tally[VFL_CELL_KINDS];
    bool several_words; /* the cells that are not numbers are not all alike */
} vfl_column;

typedef struct {
    double value;
    uint32_t index;
} vfl_entry;

struct vfl_table {
    vfl_arena arena;
    const char *path;   /* as messages name the file: see vfl_file_name */
    const char *format; /* of a typed table, such as "a Parquet file"; NULL for text */
    bool sparse;
    bool later; /* it was read by a schema */
    char separator, decimal;
    size_t header_line; /* 0 if there is none */
    size_t rows, column_count;
    vfl_column *columns;  /* the id first, and the features last, in the file's order */
    vfl_dictionary names; /* a column's code is its place in `columns` */
    vfl_buffer lines;     /* a uint32_t a row */
    size_t id_parts;
    bool loose_ids; /* some may be repeated or blank, as options.loose_ids allows */
    vfl_names missing_values, not_missing; /* as the options had them */
    bool decimal_is_known;                 /* from the job, the model or the cells */
    const char *asked[VFL_ROLE_FEATURE];   /* the job's name for each role, or NULL */
    const char *date_format;               /* the job's, or NULL */
    /* Row i of a sparse file has entries [entry_start[i], entry_start[i + 1]). */
    vfl_buffer entry_start, entries;
    vfl_dictionary indices;
};

/* The features that a model was trained on. */
typedef struct {
    bool sparse;
    vfl_names numbers, text;
    char decimal;  /* the training file's, or 0 if it showed none */
    bool verbatim; /* its levels were not normalised */
} vfl_schema;

/* Read a later file: it must have the schema's columns, and its other features are skipped. The
 * guest's own columns may be absent. A sparse file keeps every index. */
VFL_MUST_USE vfl_status vfl_table_read_as(vfl_table **out, const char *path,
                                          const vfl_table_options *options,
                                          const vfl_schema *schema, vfl_notes *notes,
                                          vfl_error *err);

/* NULL if the table has no such column. */
const vfl_column *vfl_table_column(const vfl_table *table, const char *name);
const vfl_column *vfl_table_role(const vfl_table *table, vfl_column_role role);

/* The cells of one of the first three roles, if the file has it; or else none. */
vfl_ids vfl_table_texts(const vfl_table *table, vfl_column_role role);

/* The job key that names a role's column. */
const char *vfl_role_key(vfl_column_role role);

static inline size_t vfl_table_line(const vfl_table *table, size_t row)
{
    return ((const uint32_t *)table->lines.data)[row];
}

/* A missing number is NaN. */
static inline const double *vfl_column_numbers(const vfl_column *column)
{
    return column->cells.data;
}

static inline const uint32_t *vfl_column_codes(const vfl_column *column)
{
    return column->cells.data;
}

#endif
