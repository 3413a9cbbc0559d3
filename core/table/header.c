/* The header is the first line that names the id column, and the label if there is one. That skips
 * titles and notes, and the separator is the one under which the names appear. */
#include "core/table/reader.h"

#include <csv.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

#define SEARCH_LINES 100
#define SEARCH_BYTES (1 << 20)

/* One row, split under one separator. */
typedef struct {
    char separator;
    size_t line;
    const char *start, *end;
    vfl_buffer cells;    /* C strings, end to end */
    size_t count, named; /* cells in all, and up to the last that is not empty */
    bool ended, no_memory;
} record;

static const char *after_line(const char *text)
{
    text += strcspn(text, "\r\n");
    return text + (text[0] == '\r' && text[1] == '\n') + (text[0] != '\0');
}

static void add_cell(void *cell, size_t length, void *context)
{
    record *row = context;
    const char *text = vfl_cell_trim(cell, &length);

    row->no_memory |= !vfl_buffer_append(&row->cells, text, length + 1);
    row->count++;
    if (length > 0)
        row->named = row->count;
}

static void end_record(int terminator, void *context)
{
    (void)terminator;
    ((record *)context)->ended = true;
}

/* Split the row at row->start. One that is not valid CSV gets no cells. */
static vfl_status split(record *row, vfl_error *err)
{
    struct csv_parser parser;
    bool valid = true;

    *row = (record){row->separator, row->line, row->start, .end = row->start, .cells = row->cells};
    row->cells.bytes = 0;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_APPEND_NULL);
    csv_set_delim(&parser, (unsigned char)row->separator);
    csv_set_blk_size(&parser, VFL_MAX_CELL_BYTES);
    for (size_t lines = 0; valid && !row->ended && *row->end != '\0'; lines++) {
        const char *line = row->end;
        row->end = after_line(line);
        const size_t bytes = (size_t)(row->end - line);
        valid = lines < SEARCH_LINES &&
                csv_parse(&parser, line, bytes, add_cell, end_record, row) == bytes;
    }
    if (!valid || csv_fini(&parser, add_cell, end_record, row) != 0)
        row->count = row->named = 0;
    row->no_memory |= csv_error(&parser) == CSV_ENOMEM;
    csv_free(&parser);
    return row->no_memory ? vfl_no_memory(err) : VFL_OK;
}

/* The same for a line of a sparse file. */
static vfl_status split_sparse(record *row, vfl_error *err)
{
    *row = (record){.line = row->line, .start = row->start, .cells = row->cells};
    row->cells.bytes = 0;
    row->end = after_line(row->start);
    for (const char *at = row->start;; row->named = ++row->count) {
        at += strspn(at, VFL_SPARSE_SEPARATORS);
        const size_t length = strcspn(at, VFL_SPARSE_SEPARATORS "\r\n");
        if (length == 0)
            return VFL_OK;
        if (!vfl_buffer_append(&row->cells, at, length) || !vfl_buffer_append(&row->cells, "", 1))
            return vfl_no_memory(err);
        at += length;
    }
}

static bool has_name(const record *row, const char *name)
{
    const char *cell = row->cells.data;

    for (size_t i = 0; name != NULL && i < row->named; i++, cell += strlen(cell) + 1)
        if (strcasecmp(cell, name) == 0)
            return true;
    return false;
}

/* 0 without the id, and 2 with the label too. */
static size_t likeness(const record *row, const vfl_table *table)
{
    const char *label = table->asked[VFL_ROLE_LABEL];

    if (!has_name(row, table->asked[VFL_ROLE_ID]))
        return 0;
    return label == NULL || has_name(row, label) ? 2 : 1;
}

/* Leave the best candidate in `row`. Where none has the id, that is the first of the widest. */
static vfl_status search(record *row, const vfl_reader *reader, const char *text, vfl_error *err)
{
    const char *given = reader->options->separator;
    const char *separators = given == NULL ? ",;\t|" : strcmp(given, "tab") == 0 ? "\t" : given;
    const size_t wanted = reader->options->header_line;
    record best = {.separator = *separators, .line = wanted, .start = ""};
    size_t best_likeness = 0;

    for (size_t line = 1; *text != '\0' && line <= (wanted ? wanted : SEARCH_LINES); line++) {
        for (const char *separator = separators; line >= wanted && *separator; separator++) {
            *row = (record){*separator, line, text, .cells = row->cells};
            VFL_TRY(split(row, err));
            const size_t found = likeness(row, reader->table);
            const bool wider = row->named > best.named && (found == 0 || line == best.line);
            if (found > best_likeness || (found == best_likeness && wider)) {
                best = *row;
                best_likeness = found;
            }
        }
        if (best_likeness == 2)
            break;
        text = after_line(text);
    }
    *row = (record){best.separator, best.line, best.start, .cells = row->cells};
    return split(row, err);
}

static vfl_status keep_names(vfl_reader *reader, const record *row, const char *file_start,
                             vfl_error *err)
{
    vfl_table *table = reader->table;
    const size_t bytes = (size_t)(row->end - row->start);
    const char *cell = row->cells.data;

    if (vfl_text_prefix(row->start, bytes) != bytes)
        return vfl_fail(err, VFL_EINPUT, "%s, line %zu: " VFL_NOT_TEXT, table->path, row->line);
    if (row->named > VFL_MAX_COLUMNS)
        return vfl_fail(err, VFL_EINPUT, "%s has %zu columns, over the limit of %d", table->path,
                        row->named, VFL_MAX_COLUMNS);
    reader->fields = (vfl_names){row->named, VFL_NEW(&table->arena, const char *, row->named)};
    VFL_TRY(vfl_arena_check(&table->arena, err));
    for (size_t i = 0; i < row->named; i++, cell += strlen(cell) + 1) {
        if (strlen(cell) > VFL_MAX_CELL_BYTES)
            return vfl_fail(err, VFL_EINPUT, "%s, line %zu: a name is over the limit of %d bytes",
                            table->path, row->line, VFL_MAX_CELL_BYTES);
        reader->fields.items[i] = vfl_arena_printf(&table->arena, "%s", cell);
    }
    table->separator = row->separator;
    table->header_line = row->line;
    reader->widest = row->count;
    reader->data_offset = (size_t)(row->end - file_start);
    reader->data_line = vfl_count_lines(file_start, reader->data_offset);
    return vfl_arena_check(&table->arena, err);
}

/* Whether the first colon starts a run of index:value pairs that ends its line. Times of day look
 * the same, so it must not lie under a row that could be a table's header. */
static bool looks_sparse(const record *widest, const char *text)
{
    const char *colon = strchr(text, ':');

    if (colon == NULL || colon == text || !isdigit((unsigned char)colon[-1]))
        return false;
    if (widest->named > 2 && colon >= widest->end)
        return false;
    colon += strspn(colon, "0123456789:.eE+-" VFL_SPARSE_SEPARATORS);
    return *colon == '\0' || *colon == '\r' || *colon == '\n';
}

/* Without a header, a line starts with the id and then the guest's columns, as far as they go. */
static vfl_status find_sparse(vfl_reader *reader, record *row, const char *file_start,
                              const char *text, vfl_error *err)
{
    vfl_table *table = reader->table;
    size_t leading = 1;

    table->sparse = true;
    *row = (record){.end = text, .cells = row->cells};
    while (*row->end != '\0' && (row->count == 0 || row->line < reader->options->header_line)) {
        row->start = row->end;
        row->line++;
        VFL_TRY(split_sparse(row, err));
    }
    if (likeness(row, table) > 0)
        return keep_names(reader, row, file_start, err);

    for (const char *cell = row->cells.data; leading < row->count; leading++) {
        cell += strlen(cell) + 1;
        if (strchr(cell, ':') != NULL)
            break;
    }
    reader->fields.items = VFL_NEW(&table->arena, const char *, VFL_ROLE_FEATURE);
    VFL_TRY(vfl_arena_check(&table->arena, err));
    for (size_t role = 0; role < VFL_ROLE_FEATURE && reader->fields.count < leading; role++)
        if (table->asked[role] != NULL)
            reader->fields.items[reader->fields.count++] = table->asked[role];
    reader->data_offset = (size_t)(text - file_start);
    return VFL_OK;
}

static vfl_status no_header(vfl_reader *reader, const record *row, vfl_error *err)
{
    const char *cell = row->cells.data;
    vfl_listing names = {0};

    for (size_t i = 0; i < row->named; i++, cell += strlen(cell) + 1)
        vfl_listing_add(&names, cell, 0);
    reader->headless = true;
    if (reader->table->format != NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "%s has no id column \"%s\". Set \"id\" to its name. It has: %s",
                        reader->table->path, reader->table->asked[VFL_ROLE_ID], names.text);
    return vfl_fail(err, VFL_EINPUT,
                    "%s: no header names the id column \"%s\". Set \"id\" to its name, or check "
                    "\"separator\", \"header_line\" and \"format\". Line %zu has: %s",
                    reader->table->path, reader->table->asked[VFL_ROLE_ID], vfl_max(row->line, 1),
                    names.count > 0 ? names.text : "nothing that reads as a row");
}

static vfl_status find(vfl_reader *reader, record *row, vfl_text_block *head, vfl_error *err)
{
    const char *path = reader->table->path, *format = reader->options->format;

    VFL_TRY(vfl_text_source_next(&reader->source, head, SEARCH_BYTES, err));
    const char *file_start = head->text.data;
    const char *text = file_start + (strncmp(file_start, VFL_BYTE_ORDER_MARK, 3) == 0 ? 3 : 0);
    reader->headless =
        strlen(file_start) != head->text.bytes || text[strspn(text, " \t\r\n")] == '\0';
    if (strlen(file_start) != head->text.bytes)
        return vfl_fail(err, VFL_EINPUT, "%s, line %zu: " VFL_NOT_TEXT, path,
                        vfl_count_lines(file_start, strlen(file_start)) + 1);
    if (head->unfinished)
        return vfl_fail(err, VFL_EINPUT, "%s, line 1: the row is over the limit of %d bytes", path,
                        VFL_MAX_ROW_BYTES);
    if (reader->headless)
        return vfl_fail(err, VFL_EINPUT, "%s is empty", path);

    if (reader->schema != NULL)
        format = reader->schema->sparse ? "sparse" : "table";
    if (format != NULL && strcmp(format, "sparse") == 0)
        return find_sparse(reader, row, file_start, text, err);
    VFL_TRY(search(row, reader, text, err));
    if (likeness(row, reader->table) == 0)
        return format == NULL && looks_sparse(row, text)
                   ? find_sparse(reader, row, file_start, text, err)
                   : no_header(reader, row, err);
    VFL_TRY(keep_names(reader, row, file_start, err));
    reader->source.quotes = reader->options->quotes != VFL_QUOTES_NONE;
    const bool quoted = *row->start == '"' && *row->end == '"';

    /* Some programs end every row with a separator, but not the header. */
    row->start = row->end;
    VFL_TRY(split(row, err));
    /* R quotes its header, and starts each row with a quoted name that the header lacks. */
    reader->row_names =
        reader->options->row_names || (quoted && row->named == reader->fields.count + 1);
    reader->widest = vfl_max(reader->widest, row->count - (reader->row_names && row->count > 0));
    return VFL_OK;
}

vfl_status vfl_header_find(vfl_reader *reader, vfl_error *err)
{
    vfl_text_block head = {0};
    record row = {0};
    const vfl_status status = find(reader, &row, &head, err);

    vfl_buffer_free(&row.cells);
    vfl_text_block_free(&head);
    return status;
}
