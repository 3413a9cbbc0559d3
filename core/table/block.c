#include "core/table/reader.h"

#include <csv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The row being read. */
typedef struct {
    vfl_text_block *block;
    const vfl_reader *reader;
    bool quotes;       /* cells may hold line ends */
    int last_end;      /* the character that ended the row before */
    size_t inner_ends; /* line ends inside this row's cells */
    size_t field;
    size_t like_header; /* cells at the row's start that are their columns' names */
    bool filled, named, overflows;
    bool remark;                   /* it is just one cell, of several words */
    size_t raw[VFL_RAW_FIELDS][2]; /* where each is in the pool, and its length */
} cursor;

/* Keep the block's first failure. */
#define FAIL(at, code, ...)                                                                        \
    do {                                                                                           \
        if ((at)->block->status == VFL_OK) {                                                       \
            (at)->block->status = vfl_fail(&(at)->block->failure, code, __VA_ARGS__);              \
            (at)->block->failed_line = (at)->block->lines + 1;                                     \
        }                                                                                          \
    } while (0)

static size_t keep_text(cursor *at, const char *text, size_t length)
{
    const size_t offset = at->block->pool.bytes;

    if (length > VFL_MAX_CELL_BYTES)
        FAIL(at, VFL_EINPUT,
             "the cell \"%s\" is over the limit of %d bytes: list its column in "
             "\"exclude\"",
             vfl_excerpt_of(text).text, VFL_MAX_CELL_BYTES);
    else if (!vfl_buffer_append(&at->block->pool, text, length + 1))
        FAIL(at, VFL_ENOMEM, "out of memory");
    return offset;
}

static size_t keep_level(cursor *at, const char *text, size_t length)
{
    unsigned any = 0;

    for (size_t i = 0; i < length; i++)
        any |= (unsigned char)text[i];
    if ((any & 0x80) == 0 || length > VFL_MAX_CELL_BYTES ||
        (at->reader->schema != NULL && at->reader->schema->verbatim))
        return keep_text(at, text, length);
    char *normal = vfl_level_normal(text, false);
    const size_t offset = normal != NULL ? keep_text(at, normal, strlen(normal)) : 0;
    if (normal == NULL)
        FAIL(at, VFL_ENOMEM, "out of memory");
    free(normal);
    return offset;
}

static void keep_cell(cursor *at, size_t column, const char *text, size_t length)
{
    const vfl_table *table = at->reader->table;
    const vfl_table_options *options = at->reader->options;
    const size_t place = column * at->block->capacity + at->block->rows;
    const bool levels = table->columns[column].kind == VFL_COLUMN_TEXT;
    vfl_slot *slot = (vfl_slot *)at->block->slots.data + place;
    unsigned unit = VFL_UNIT_NONE;
    vfl_cell_kind kind =
        vfl_cell_read(&slot->number, &unit, text, length, table->decimal, options->missing_values);

    if (kind == VFL_CELL_MISSING && levels && vfl_names_hold(options->not_missing, text))
        kind = VFL_CELL_DASH;
    ((uint8_t *)at->block->kinds.data)[place] = (uint8_t)(kind + 16 * unit);
    if (kind != VFL_CELL_MISSING && (levels || !vfl_cell_has_value(kind, table->decimal)))
        slot->text = levels && table->columns[column].role >= VFL_ROLE_FEATURE
                         ? keep_level(at, text, length)
                         : keep_text(at, text, length);
}

static void keep_raw(cursor *at, size_t field, const char *text, size_t length)
{
    for (size_t k = 0; k < VFL_RAW_FIELDS; k++) {
        size_t zeros = 0;
        if (at->reader->raw_fields[k] != field)
            continue;
        if (k < VFL_MAX_ID_PARTS && at->reader->options->id_zeros == VFL_ZEROS_IGNORE &&
            !vfl_reads_keys(at->reader) && length > 0 && strspn(text, "0123456789") == length)
            zeros = vfl_min(strspn(text, "0"), length - 1);
        at->raw[k][0] = keep_text(at, text + zeros, length - zeros);
        at->raw[k][1] = length - zeros;
    }
}

/* Two stray quotes make one cell of all the rows between them. */
static void check_quoted(cursor *at, const char *text, size_t length)
{
    const size_t ends = vfl_count_lines(text, length);
    size_t separators = 0;

    for (size_t i = 0; i < length && ends > 0; i++)
        separators += text[i] == at->reader->table->separator;
    if (ends > 0 && at->reader->options->quotes == VFL_QUOTES_CHECK &&
        separators >= ends * vfl_max(1, at->reader->fields.count - 1) &&
        at->block->status == VFL_OK) {
        FAIL(at, VFL_EINPUT, "a quote (\") makes one cell of what seem to be whole rows");
        at->block->closing_line = at->block->lines + 1 + at->inner_ends + ends;
    }
    at->inner_ends += ends;
}

static inline void take_cell(void *cell, size_t length, void *context)
{
    cursor *at = context;
    const char *text = vfl_cell_trim(cell, &length);

    if (at->quotes)
        check_quoted(at, text, length);
    if (at->reader->row_names && !at->named && strcmp(text, at->reader->fields.items[0]) != 0) {
        at->named = true;
        return;
    }
    const size_t field = at->field++;
    at->named = true;
    at->remark = field == 0 && memchr(text, ' ', length) != NULL;
    at->filled |= length > 0;
    if (field >= at->reader->fields.count) {
        at->overflows |= length > 0;
        return;
    }
    if (at->like_header == field && strcmp(text, at->reader->fields.items[field]) == 0)
        at->like_header++;
    if (at->reader->is_raw[field])
        keep_raw(at, field, text, length);
    else if (at->reader->field_column[field] != VFL_NO_CODE)
        keep_cell(at, at->reader->field_column[field], text, length);
}

/* False if a part of the id is empty. */
static bool place_raw(cursor *at)
{
    const vfl_table *table = at->reader->table;
    vfl_text_block *block = at->block;
    vfl_slot *slots = (vfl_slot *)block->slots.data + block->rows;
    bool whole = at->raw[0][1] > 0;

    slots->text = table->id_parts > 1 ? block->pool.bytes : at->raw[0][0];
    for (size_t k = 0; k < table->id_parts && table->id_parts > 1 && block->status == VFL_OK; k++) {
        char *part = VFL_EXTEND(&block->pool, char, at->raw[k][1] + 1);
        whole &= at->raw[k][1] > 0;
        if (part == NULL)
            FAIL(at, VFL_ENOMEM, "out of memory");
        else
            *(char *)mempcpy(part, (char *)block->pool.data + at->raw[k][0], at->raw[k][1]) =
                k + 1 < table->id_parts ? VFL_ID_JOINT : '\0';
    }
    for (size_t c = 1; c < table->column_count && table->columns[c].role < VFL_ROLE_LABEL; c++)
        slots[c * block->capacity].text = at->raw[VFL_MAX_ID_PARTS + table->columns[c].role - 1][0];
    return whole;
}

static bool may_lack_id(const vfl_reader *reader)
{
    return vfl_reads_keys(reader) ||
           (reader->options->loose_ids && reader->options->match.count > 0);
}

static void keep_row(cursor *at)
{
    const vfl_reader *reader = at->reader;
    vfl_text_block *block = at->block;

    if (reader->table->sparse && at->field < reader->fields.count)
        FAIL(at, VFL_EINPUT, "the line has no \"%s\" before its index:value pairs",
             vfl_excerpt_of(reader->fields.items[at->field]).text);
    else if (!reader->table->sparse &&
             (at->field < reader->fields.count || at->field > reader->widest || at->overflows))
        FAIL(at, VFL_EINPUT,
             "the row has %zu cell%s, but the header on line %zu names %zu columns. "
             "Quote any cell that holds the separator, or set \"separator\", \"header_line\", "
             "\"row_names\" or \"format\"",
             at->field, at->field == 1 ? "" : "s", reader->table->header_line,
             reader->fields.count);
    else if (!place_raw(at) && !may_lack_id(reader))
        FAIL(at, VFL_EINPUT,
             "the row has no id. Remove any row of units, notes or totals. To join on a column "
             "that may be blank, list it in \"match\"");
    if (block->status == VFL_OK)
        ((uint32_t *)block->row_lines.data)[block->rows++] = (uint32_t)block->lines + 1;
}

static void end_row(int terminator, void *context)
{
    cursor *at = context;

    /* Exports that were joined end to end repeat the header. */
    const bool header = at->like_header == at->reader->fields.count && at->like_header > 1;
    if (at->remark && at->reader->fields.count > 1 && !at->reader->table->sparse) {
        if (at->block->footer_line == 0)
            at->block->footer_line = at->block->lines + 1;
    } else if (at->filled && !header) {
        keep_row(at);
    }
    if (at->field > 0 || terminator != '\n' || at->last_end != '\r')
        at->block->lines += 1 + at->inner_ends;
    *at = (cursor){at->block, at->reader, at->quotes, .last_end = terminator};
}

/* With no quote to mind, a row is a line and a cell ends at the next separator. */
static void parse_plain(cursor *at)
{
    const char separator = at->reader->table->separator;

    for (char *text = at->block->text.data; at->block->status == VFL_OK;) {
        char *end = text;
        while (*end != separator &&
               ((unsigned char)*end > '\r' || (*end != '\0' && *end != '\n' && *end != '\r')))
            end++;
        const char last = *end;
        if (end > text || last == separator || at->named)
            take_cell(text, (size_t)(end - text), at);
        if (last != separator && (last != '\0' || at->named))
            end_row(last, at);
        if (last == '\0')
            break;
        text = end + 1;
    }
}

static void parse_table(cursor *at)
{
    const vfl_buffer *text = &at->block->text;
    struct csv_parser parser;

    at->quotes = at->reader->source.quotes && memchr(text->data, '"', text->bytes) != NULL;
    if (!at->quotes && !at->block->unfinished) {
        parse_plain(at);
        return;
    }
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_APPEND_NULL);
    csv_set_delim(&parser, (unsigned char)at->reader->table->separator);
    csv_set_blk_size(&parser, 1 << 16);
    const bool parsed =
        csv_parse(&parser, text->data, text->bytes, take_cell, end_row, at) == text->bytes;
    if (csv_error(&parser) == CSV_ENOMEM)
        FAIL(at, VFL_ENOMEM, "out of memory");
    else if (!parsed)
        FAIL(at, VFL_EINPUT,
             "a quote (\") is out of place. A cell that holds one must be quoted, "
             "with the quote doubled; or set \"quotes\" to \"none\"");
    else if (at->block->unfinished)
        FAIL(at, VFL_EINPUT,
             "a quote (\") is never closed, or the row is over the limit of %d "
             "bytes",
             VFL_MAX_ROW_BYTES);
    else if (csv_fini(&parser, take_cell, end_row, at) != 0)
        FAIL(at, VFL_EINPUT, "a quote (\") is never closed");
    csv_free(&parser);
}

static void take_pair(cursor *at, char *text)
{
    char *colon = strrchr(text, ':');
    vfl_pair pair = {.row = (uint32_t)at->block->rows};

    if (colon == NULL || colon == text || !vfl_cell_number(&pair.value, colon + 1, '.')) {
        FAIL(at, VFL_EINPUT, "\"%s\" is not index:value, with a number for the value",
             vfl_excerpt_of(text).text);
        return;
    }
    *colon = '\0';
    pair.name = (uint32_t)keep_text(at, text, (size_t)(colon - text));
    if (!vfl_buffer_append(&at->block->pairs, &pair, sizeof pair))
        FAIL(at, VFL_ENOMEM, "out of memory");
}

static void parse_sparse(cursor *at)
{
    if (at->block->unfinished)
        FAIL(at, VFL_EINPUT, "the row is over the limit of %d bytes", VFL_MAX_ROW_BYTES);
    for (char *text = at->block->text.data; at->block->status == VFL_OK;) {
        const size_t length = strcspn(text, VFL_SPARSE_SEPARATORS "\r\n");
        const char end = text[length];
        text[length] = '\0';
        if (length > 0 && at->field >= at->reader->fields.count)
            take_pair(at, text);
        else if (at->field > 0 && strchr(text, ':') != NULL)
            keep_row(at); /* which refuses it, as too short */
        else if (length > 0)
            take_cell(text, length, at);
        if (end == '\r' || end == '\n' || (end == '\0' && at->filled))
            end_row(end, at);
        if (end == '\0')
            break;
        text += length + 1;
    }
}

void vfl_text_block_parse(vfl_text_block *block, const vfl_reader *reader)
{
    const char *text = block->text.data;
    const size_t bytes = block->text.bytes;
    const size_t valid = block->unfinished ? strlen(text) : vfl_text_prefix(text, bytes);
    cursor at = {.block = block, .reader = reader};

    block->status = VFL_OK;
    block->rows = block->lines = block->footer_line = block->closing_line = block->pool.bytes =
        block->pairs.bytes = 0;
    if (valid != bytes) {
        block->lines = vfl_count_lines(text, valid);
        FAIL(&at, VFL_EINPUT, VFL_NOT_TEXT);
        return;
    }

    /* A row that is kept takes a line, and a byte or more for each field. One more is being read.
     */
    block->capacity = vfl_min(vfl_count_lines(text, bytes), bytes / reader->fields.count) + 2;
    const size_t cells = block->capacity * reader->table->column_count;
    if (!vfl_buffer_reserve(&block->slots, cells * sizeof(vfl_slot)) ||
        !vfl_buffer_reserve(&block->kinds, cells) ||
        !vfl_buffer_reserve(&block->row_lines, block->capacity * sizeof(uint32_t)))
        FAIL(&at, VFL_ENOMEM, "out of memory");
    else if (reader->table->sparse)
        parse_sparse(&at);
    else
        parse_table(&at);
}

void vfl_text_block_free(vfl_text_block *block)
{
    vfl_buffer_free(&block->text);
    vfl_buffer_free(&block->slots);
    vfl_buffer_free(&block->kinds);
    vfl_buffer_free(&block->row_lines);
    vfl_buffer_free(&block->pool);
    vfl_buffer_free(&block->pairs);
}
