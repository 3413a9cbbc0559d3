/* The file passes through in batches of blocks. The threads parse one batch a block each, while
 * one of them reads the next; then they append it to the table a column each. */
#include "core/table/reader.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#define SAMPLE_BYTES (1 << 15)
#define BLOCK_BYTES (1 << 18)
#define BLOCKS_PER_THREAD 4

typedef struct {
    vfl_text_block *blocks;
    size_t count;
} batch;

typedef struct {
    vfl_reader *reader;
    size_t block_bytes, most_blocks;
    batch now, next;
    size_t lines, footer_line; /* of the file */
    bool choosing;             /* only some lines are wanted */
    size_t lines_read;         /* counted only then */
    vfl_buffer last_row;       /* for each index of a sparse file, 1 + the last row that had it */
} loader;

static vfl_status read_batch(loader *load, batch *to, vfl_error *err)
{
    for (to->count = 0; to->count < load->most_blocks; to->count++) {
        vfl_text_block *block = &to->blocks[to->count];
        VFL_TRY(vfl_text_source_next(&load->reader->source, block, load->block_bytes, err));
        if (block->text.bytes == 0)
            break;
        block->lines_before = load->lines_read;
        if (load->choosing)
            load->lines_read += vfl_count_lines(block->text.data, block->text.bytes);
        if (block->unfinished) { /* it will be refused */
            to->count++;
            break;
        }
    }
    return VFL_OK;
}

static void count_cell(vfl_column *column, vfl_cell_kind kind, const char *text, size_t line)
{
    vfl_tally *tally = &column->tally[kind];

    if (tally->count++ == 0) {
        tally->line = line;
        tally->first = vfl_excerpt_of(text);
    } else if (kind > VFL_CELL_COMMA && kind < VFL_CELL_DASH && !column->several_words) {
        column->several_words = strcmp(tally->first.text, vfl_excerpt_of(text).text) != 0;
    }
}

/* One column of one block. */
typedef struct {
    size_t rows;
    const vfl_slot *slots;
    const uint8_t *kinds;
    const uint32_t *lines;
    const char *pool;
} strip;

static bool append_raw(vfl_column *column, strip from)
{
    size_t *start = VFL_EXTEND(&column->cells, size_t, from.rows);

    for (size_t i = 0; start != NULL && i < from.rows; i++) {
        const char *id = from.pool + from.slots[i].text;
        start[i] = column->text.bytes;
        if (!vfl_buffer_append(&column->text, id, strlen(id) + 1))
            return false;
    }
    return start != NULL;
}

static bool append_text(vfl_column *column, strip from)
{
    uint32_t *codes = VFL_EXTEND(&column->cells, uint32_t, from.rows);

    if (codes == NULL || vfl_dictionary_add(&column->levels, "") == VFL_NO_CODE)
        return false;
    for (size_t i = 0; i < from.rows; i++) {
        const char *text =
            from.kinds[i] % 16 == VFL_CELL_MISSING ? "" : from.pool + from.slots[i].text;
        count_cell(column, from.kinds[i] % 16, text, from.lines[i]);
        codes[i] = vfl_dictionary_add(&column->levels, text);
        if (codes[i] == VFL_NO_CODE)
            return false;
    }
    return true;
}

static bool append_numbers(vfl_column *column, strip from, char decimal)
{
    if (column->kind == VFL_COLUMN_DATE)
        column->cells.bytes = 0;

    double *numbers = VFL_EXTEND(&column->cells, double, from.rows);
    for (size_t i = 0; numbers != NULL && i < from.rows; i++) {
        const vfl_cell_kind kind = from.kinds[i] % 16;
        const bool has_value = vfl_cell_has_value(kind, decimal);
        const bool has_text = !has_value && kind != VFL_CELL_MISSING;
        column->units |= (unsigned)(has_value && from.slots[i].number != 0) << from.kinds[i] / 16;
        numbers[i] = has_value ? from.slots[i].number : NAN;
        if (has_value && column->tally[kind].count > 0)
            column->tally[kind].count++;
        else
            count_cell(column, kind, has_text ? from.pool + from.slots[i].text : "", from.lines[i]);
    }
    return numbers != NULL;
}

static bool append_column(vfl_table *table, size_t c, const vfl_text_block *block)
{
    vfl_column *column = &table->columns[c];
    const strip from = {.rows = block->rows,
                        .slots = (const vfl_slot *)block->slots.data + c * block->capacity,
                        .kinds = (const uint8_t *)block->kinds.data + c * block->capacity,
                        .lines = block->row_lines.data,
                        .pool = block->pool.data};

    if (column->role < VFL_ROLE_LABEL)
        return append_raw(column, from);
    if (column->kind == VFL_COLUMN_TEXT)
        return append_text(column, from);
    return append_numbers(column, from, table->decimal);
}

static vfl_status append_pair(loader *load, const char *name, double value, size_t row,
                              vfl_error *err)
{
    static const uint32_t never = 0;
    vfl_table *table = load->reader->table;
    const vfl_entry entry = {value, vfl_dictionary_add(&table->indices, name)};

    if (entry.index == VFL_NO_CODE || !vfl_buffer_append(&table->entries, &entry, sizeof entry) ||
        (entry.index == load->last_row.bytes / sizeof never &&
         !vfl_buffer_append(&load->last_row, &never, sizeof never)))
        return vfl_no_memory(err);
    if (entry.index >= VFL_MAX_COLUMNS)
        return vfl_fail(err, VFL_EINPUT, "%s, line %zu: the indices are over the limit of %d",
                        table->path, vfl_table_line(table, row), VFL_MAX_COLUMNS);

    uint32_t *last = (uint32_t *)load->last_row.data + entry.index;
    if (*last == row + 1)
        return vfl_fail(err, VFL_EINPUT, "%s, line %zu: the index \"%s\" appears twice",
                        table->path, vfl_table_line(table, row), vfl_excerpt_of(name).text);
    *last = (uint32_t)row + 1;
    return VFL_OK;
}

static vfl_status append_pairs(loader *load, const vfl_text_block *block, vfl_error *err)
{
    vfl_table *table = load->reader->table;
    const vfl_pair *pairs = block->pairs.data;
    const size_t count = block->pairs.bytes / sizeof *pairs;
    size_t *ends = VFL_EXTEND(&table->entry_start, size_t, block->rows);

    if (ends == NULL)
        return vfl_no_memory(err);
    for (size_t row = 0, i = 0; row < block->rows; row++) {
        for (; i < count && pairs[i].row == row; i++)
            VFL_TRY(append_pair(load, (const char *)block->pool.data + pairs[i].name,
                                pairs[i].value, table->rows + row, err));
        ends[row] = table->entries.bytes / sizeof(vfl_entry);
    }
    return VFL_OK;
}

/* Give a block its place in the file, which its failure or its rows need. */
static vfl_status place_block(loader *load, vfl_text_block *block, vfl_error *err)
{
    vfl_table *table = load->reader->table;
    uint32_t *lines = block->row_lines.data;

    if (block->closing_line > 0)
        return vfl_refuse(err, "a quote in its file makes one cell of several rows",
                          "%s, line %zu: %s, up to another on line %zu. Set \"quotes\" to \"none\" "
                          "if they are just characters, or to \"standard\" if that is one cell",
                          table->path, load->lines + block->failed_line, block->failure.message,
                          load->lines + block->closing_line);
    if (block->status != VFL_OK) {
        *err = block->failure;
        return vfl_fail(err, block->status, "%s, line %zu: %s", table->path,
                        load->lines + block->failed_line, err->message);
    }
    if (load->footer_line == 0 && block->footer_line > 0)
        load->footer_line = load->lines + block->footer_line;
    if (load->footer_line > 0 && block->rows > 0 &&
        load->lines + lines[block->rows - 1] > load->footer_line)
        return vfl_fail(
            err, VFL_EINPUT,
            "%s, line %zu: the row has 1 cell, but the header on line %zu names %zu columns",
            table->path, load->footer_line, table->header_line, load->reader->fields.count);
    if (load->lines + block->lines > VFL_MAX_LINES)
        return vfl_fail(err, VFL_EINPUT, "%s is over the limit of %d lines", table->path,
                        VFL_MAX_LINES);
#pragma omp simd
    for (size_t i = 0; i < block->rows; i++)
        lines[i] += (uint32_t)load->lines;
    if (!vfl_buffer_append(&table->lines, lines, block->rows * sizeof *lines))
        return vfl_no_memory(err);
    if (table->sparse && !load->reader->ids_only)
        VFL_TRY(append_pairs(load, block, err));
    load->lines += block->lines;
    table->rows += block->rows;
    return VFL_OK;
}

static vfl_status append_batch(loader *load, vfl_error *err)
{
    vfl_table *table = load->reader->table;
    const batch now = load->now;
    bool ok = true;

    for (size_t b = 0; b < now.count; b++)
        VFL_TRY(place_block(load, &now.blocks[b], err));
#pragma omp parallel for schedule(dynamic) reduction(&& : ok) if (now.count > 1)
    for (size_t c = 0; c < table->column_count; c++)
        for (size_t b = 0; b < now.count; b++)
            ok = ok && append_column(table, c, &now.blocks[b]);
    if (!ok)
        return vfl_no_memory(err);

    for (const vfl_column *c = table->columns; c < table->columns + table->column_count; c++)
        if (c->levels.count > VFL_MAX_DISTINCT + 1)
            return vfl_fail(err, VFL_EINPUT,
                            "%s: column \"%s\" has more than %d different texts, "
                            "which is the limit. If it is an identifier, list it in \"exclude\"",
                            table->path, vfl_excerpt_of(c->name).text, VFL_MAX_DISTINCT);
    return VFL_OK;
}

static bool clear(vfl_table *table)
{
    static const size_t first_entry = 0;

    for (vfl_column *c = table->columns; c < table->columns + table->column_count; c++) {
        c->cells.bytes = c->text.bytes = c->units = 0;
        c->several_words = false;
        memset(c->tally, 0, sizeof c->tally);
        vfl_dictionary_free(&c->levels);
    }
    vfl_dictionary_free(&table->indices);
    table->rows = table->lines.bytes = 0;
    table->entries.bytes = table->entry_start.bytes = 0;
    return vfl_buffer_append(&table->entry_start, &first_entry, sizeof first_entry);
}

static vfl_status hand_on(const vfl_reader *reader, vfl_error *err)
{
    vfl_table *table = reader->table;

    if (table->rows > 0)
        VFL_TRY(reader->on_batch(reader->context, vfl_table_ids(table), table->lines.data, err));
    return clear(table) ? VFL_OK : vfl_no_memory(err);
}

static vfl_status run(loader *load, bool sample, vfl_error *err)
{
    VFL_TRY(read_batch(load, &load->now, err));
    while (load->now.count > 0) {
        const batch now = load->now;
        vfl_status read = VFL_OK;

#pragma omp parallel for schedule(dynamic) if (now.count > 1)
        for (size_t task = 0; task <= now.count; task++) {
            if (task > 0 && load->choosing)
                vfl_text_block_keep_chosen(&now.blocks[task - 1], load->reader);
            if (task > 0)
                vfl_text_block_parse(&now.blocks[task - 1], load->reader);
            else if (!sample)
                read = read_batch(load, &load->next, err);
        }
        VFL_TRY(append_batch(load, err));
        VFL_TRY(read);
        if (load->reader->on_batch != NULL)
            VFL_TRY(hand_on(load->reader, err));
        load->now = load->next;
        load->next = now;
    }
    return VFL_OK;
}

vfl_status vfl_load_rows(vfl_reader *reader, bool sample, vfl_error *err)
{
    const size_t most = sample ? 1 : BLOCKS_PER_THREAD * (size_t)omp_get_max_threads();

    VFL_TRY(vfl_text_source_seek(&reader->source, reader->data_offset, err));
    vfl_text_block *blocks = clear(reader->table) ? calloc(2 * most, sizeof *blocks) : NULL;
    if (blocks == NULL)
        return vfl_no_memory(err);

    loader load = {.reader = reader,
                   .block_bytes = sample ? SAMPLE_BYTES : BLOCK_BYTES,
                   .most_blocks = most,
                   .now.blocks = blocks,
                   .next.blocks = blocks + most,
                   .lines = reader->data_line,
                   .choosing = !sample && reader->options->lines != NULL,
                   .lines_read = reader->data_line};
    const vfl_status status = run(&load, sample, err);
    reader->footer_line = load.footer_line;
    for (size_t b = 0; b < 2 * most; b++)
        vfl_text_block_free(&blocks[b]);
    free(blocks);
    vfl_buffer_free(&load.last_row);
    return status;
}
