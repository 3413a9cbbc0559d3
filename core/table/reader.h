/* The steps of reading a file, private to core/table:
 *
 *   open.c       finds the table among the files of a zip archive
 *   signature.c  names the formats that are not text
 *   unpack.c     inflates the file, by zlib or by archive.c
 *   converter.c  has a typed table, such as a Parquet file, turned into CSV
 *   bytes.c      joins those three, and decodes the character set
 *   source.c     cuts that into blocks of whole rows
 *   header.c     finds the header and the separator
 *   select.c     matches the job's names to the header's
 *   chosen.c     empties the rows of a block that are not wanted
 *   block.c      parses one block, on any thread
 *   load.c       runs the blocks through the threads, and joins their cells into columns
 *   judge.c      decides from the cells what each column is, and refuses what is ambiguous
 *   ids.c        checks the ids */
#ifndef VFL_TABLE_READER_H
#define VFL_TABLE_READER_H

#include "core/table/bytes.h"
#include "core/table/columns.h"

#define VFL_RAW_FIELDS (VFL_MAX_ID_PARTS + 2)
#define VFL_SPARSE_SEPARATORS " \t,;"

typedef struct {
    vfl_bytes *file;
    bool quotes;      /* a line may end inside a quoted cell */
    vfl_buffer ahead; /* read, but not yet given out */
} vfl_text_source;

typedef struct {
    vfl_table *table;
    const vfl_table_options *options;
    const vfl_schema *schema; /* NULL for a training file */
    vfl_notes *notes;
    vfl_text_source source;
    size_t data_offset, data_line; /* the bytes and the lines before the first row */
    vfl_names fields;              /* the header, up to its last name */
    size_t widest;                 /* a row may have empty cells after those, up to this many */
    uint32_t *field_column;        /* the column that each field fills, or VFL_NO_CODE */
    bool row_names;
    bool headless;      /* the file is empty or no text, or no line of it names the id */
    size_t footer_line; /* from which remarks follow the rows, or 0 */
    /* The fields that are kept as written: the id's parts, the group and the date. */
    uint32_t raw_fields[VFL_RAW_FIELDS];
    bool *is_raw;  /* by field */
    bool ids_only; /* no label or feature is read */
    /* Unless NULL, this gets each batch of rows, which the table then forgets. The parts of the
     * table's id are then the columns of `match`, if there are any. */
    vfl_batch_reader *on_batch;
    void *context;
} vfl_reader;

typedef union {
    double number;
    size_t text; /* an offset in the block's pool */
} vfl_slot;

typedef struct {
    double value;
    uint32_t row, name; /* the name is an offset in the block's pool */
} vfl_pair;

/* Whole rows of the file, and then their cells. Lines are counted from the block's start. */
typedef struct {
    vfl_buffer text;
    bool unfinished; /* no row ended within the limit */
    size_t rows, lines;
    size_t lines_before; /* in the file; counted only if some lines are chosen */
    size_t capacity;     /* cell (row, column) is at [column * capacity + row] */
    vfl_buffer slots,
        kinds; /* for each cell a vfl_slot, and a byte: its kind, plus 16 times its unit */
    vfl_buffer row_lines, pool, pairs;
    vfl_status status;
    size_t failed_line;
    size_t footer_line;  /* of the first remark, which no row may follow; or 0 */
    size_t closing_line; /* of a quote that is refused, or 0 */
    vfl_error failure;   /* without the file and the line */
} vfl_text_block;

/* Open the reader's source, and find its header. For a typed table, the reader's options then are
 * those that its CSV needs. Close the source even if this fails. */
VFL_MUST_USE vfl_status vfl_reader_open(vfl_reader *reader, const char *path, vfl_error *err);

VFL_MUST_USE vfl_status vfl_text_source_seek(vfl_text_source *source, size_t offset,
                                             vfl_error *err);
void vfl_text_source_close(vfl_text_source *source);

/* Replace the block's text by about `bytes` of whole rows, with a NUL after them. It is empty at
 * the end of the file. */
VFL_MUST_USE vfl_status vfl_text_source_next(vfl_text_source *source, vfl_text_block *block,
                                             size_t bytes, vfl_error *err);

/* How many bytes at the start are UTF-8 text, without a NUL. */
size_t vfl_text_prefix(const char *text, size_t bytes);
#define VFL_NOT_TEXT                                                                               \
    "this is not UTF-8 text: save the file as \"CSV UTF-8\", or give its \"charset\", such as "    \
    "\"windows-1252\""

/* LF, CR and CRLF each end one line. */
size_t vfl_count_lines(const char *text, size_t bytes);

VFL_MUST_USE vfl_status vfl_header_find(vfl_reader *reader, vfl_error *err);

/* Make the table's columns from the header. A sparse file's features follow once it is loaded. */
VFL_MUST_USE vfl_status vfl_select_columns(vfl_reader *reader, vfl_error *err);
VFL_MUST_USE vfl_status vfl_select_indices(vfl_reader *reader, vfl_error *err);

/* Leave only the rows on the lines that the options choose. The others become empty lines. */
void vfl_text_block_keep_chosen(vfl_text_block *block, const vfl_reader *reader);

static inline bool vfl_reads_keys(const vfl_reader *reader)
{
    return reader->on_batch != NULL && reader->options->match.count > 0;
}

void vfl_text_block_parse(vfl_text_block *block, const vfl_reader *reader);
void vfl_text_block_free(vfl_text_block *block);

/* Fill the columns afresh, each as its present kind, from the whole file or just its start. */
VFL_MUST_USE vfl_status vfl_load_rows(vfl_reader *reader, bool sample, vfl_error *err);

/* Choose the kinds and the decimal mark that fit the cells seen. True if any choice changed. */
bool vfl_judge_kinds(vfl_reader *reader);
VFL_MUST_USE vfl_status vfl_judge_cells(const vfl_reader *reader, vfl_error *err);

#endif
