#include "core/table/reader.h"

#include "core/table/file_name.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static vfl_status keep_options(vfl_table *table, const char *path, const vfl_table_options *options,
                               vfl_error *err)
{
    const char *asked[VFL_ROLE_FEATURE] = {options->id.count > 0 ? options->id.items[0] : "id",
                                           options->group,
                                           options->date,
                                           options->label,
                                           options->weight,
                                           options->exposure,
                                           options->offset,
                                           options->incumbent};

    table->missing_values = vfl_names_join(&table->arena, options->missing_values, (vfl_names){0});
    table->not_missing = vfl_names_join(&table->arena, options->not_missing, (vfl_names){0});
    table->id_parts = vfl_max(1, options->id.count);
    if (table->id_parts > VFL_MAX_ID_PARTS)
        return vfl_fail(err, VFL_EINPUT, "\"id\" lists more than %d columns, which is the limit",
                        VFL_MAX_ID_PARTS);
    table->path = vfl_arena_printf(&table->arena, "%s", vfl_file_name(path).text);
    if (options->date_format != NULL)
        table->date_format = vfl_arena_printf(&table->arena, "%s", options->date_format);
    table->decimal = options->decimal != NULL && options->decimal[0] == ',' ? ',' : '.';
    for (size_t role = 0; role < VFL_ROLE_FEATURE; role++)
        if (asked[role] != NULL)
            table->asked[role] = vfl_arena_printf(&table->arena, "%s", asked[role]);
    return vfl_arena_check(&table->arena, err);
}

/* Whether the last row holds the sum of some column, which dwarfs its other cells. */
static bool ends_in_totals(const vfl_table *table)
{
    static const char *words[] = {"total", "totals", "grand total", "sum"};
    const size_t last = table->rows - 1;
    const char *id = vfl_id_at(vfl_table_ids(table), last);

    for (const vfl_column *c = table->columns;
         c < table->columns + table->column_count && strpbrk(id, "0123456789") == NULL; c++) {
        double sum = 0, largest = 0;
        for (size_t i = 0; i < last && c->kind == VFL_COLUMN_NUMBER; i++) {
            sum += isnan(vfl_column_numbers(c)[i]) ? 0 : vfl_column_numbers(c)[i];
            largest = fmax(largest, fabs(vfl_column_numbers(c)[i]));
        }
        if (fabs(sum) > 2 * largest && fabs(vfl_column_numbers(c)[last] - sum) < 1e-3 * fabs(sum))
            return true;
    }
    return vfl_names_hold((vfl_names){VFL_COUNT(words), words}, id);
}

/* Rounding gives different people the same id, so such ids would join the wrong rows. */
static vfl_status check_rounding(const vfl_table *table, vfl_error *err)
{
    const vfl_ids ids = vfl_table_ids(table);
    const vfl_buffer *all = &table->columns[0].text;

    if (memchr(all->data, '.', all->bytes) == NULL && memchr(all->data, ',', all->bytes) == NULL)
        return VFL_OK;
    for (size_t row = 0; row < ids.count; row++) {
        for (const char *part = vfl_id_at(ids, row); *part != '\0'; part += *part != '\0') {
            const size_t length = vfl_id_prefix(part, 1);
            if (vfl_id_is_rounded(part, length))
                return vfl_fail(err, VFL_EINPUT,
                                "%s, line %zu: the id \"%s\" has been rounded, so it could join "
                                "another person. Export the ids again, as text",
                                table->path, vfl_table_line(table, row),
                                vfl_excerpt_of(vfl_id_at(ids, row)).text);
            part += length;
        }
    }
    return VFL_OK;
}

/* Whether a host goes on without the rows whose ids are repeated. */
static vfl_status allow_repeats(const vfl_reader *reader, vfl_error *err)
{
    vfl_table *table = reader->table;
    size_t repeated = 0;

    table->loose_ids = reader->options->loose_ids && reader->options->lines != NULL;
    if (!reader->options->loose_ids || table->loose_ids)
        return VFL_OK;
    VFL_TRY(vfl_ids_count_repeated(&repeated, vfl_table_ids(table), err));
    table->loose_ids = vfl_repeats_are_few(repeated, table->rows);
    return VFL_OK;
}

static vfl_status check_ids(const vfl_reader *reader, vfl_error *err)
{
    const vfl_table *table = reader->table;
    const vfl_ids ids = vfl_table_ids(table);
    size_t earlier = 0, later = 0;

    if (table->rows == 0)
        return vfl_fail(err, VFL_EINPUT, "%s has no rows of data", table->path);
    if (ends_in_totals(table))
        return vfl_fail(err, VFL_EINPUT, "%s, line %zu: this is a row of totals: remove it",
                        table->path, vfl_table_line(table, table->rows - 1));
    reader->table->loose_ids = reader->options->loose_ids && reader->options->match.count > 0;
    if (table->loose_ids)
        return VFL_OK;
    VFL_TRY(check_rounding(table, err));
    VFL_TRY(vfl_ids_find_repeat(&earlier, &later, ids, err));
    if (later < ids.count)
        VFL_TRY(allow_repeats(reader, err));
    if (later == ids.count || table->loose_ids)
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "%s: the id \"%s\" is on line %zu and again on line %zu. If several columns "
                    "together identify a row, list them as \"id\"",
                    table->path, vfl_excerpt_of(vfl_id_at(ids, later)).text,
                    vfl_table_line(table, earlier), vfl_table_line(table, later));
}

static vfl_status open_file(vfl_reader *reader, const char *path, vfl_error *err)
{
    vfl_table *table = reader->table;

    VFL_TRY(keep_options(table, path, reader->options, err));
    if (vfl_reads_keys(reader))
        table->id_parts = reader->options->match.count;
    table->later = reader->schema != NULL;
    VFL_TRY(vfl_reader_open(reader, path, err));
    return vfl_select_columns(reader, err);
}

static vfl_status read_file(vfl_reader *reader, const char *path, vfl_error *err)
{
    vfl_table *table = reader->table;

    VFL_TRY(open_file(reader, path, err));
    if (reader->ids_only) {
        VFL_TRY(vfl_load_rows(reader, false, err));
        return check_ids(reader, err);
    }

    /* The first rows nearly always show what the columns are. If not, the file is read again. */
    VFL_TRY(vfl_load_rows(reader, true, err));
    vfl_judge_kinds(reader);
    VFL_TRY(vfl_load_rows(reader, false, err));
    if (vfl_judge_kinds(reader))
        VFL_TRY(vfl_load_rows(reader, false, err));

    VFL_TRY(check_ids(reader, err));
    VFL_TRY(vfl_judge_cells(reader, err));
    if (table->header_line > 1 && reader->options->header_line == 0)
        vfl_note(reader->notes, "%s: the header is on line %zu, and what is above it is skipped",
                 table->path, table->header_line);
    if (reader->footer_line > 0)
        vfl_note(reader->notes, "%s: the remarks from line %zu on are skipped", table->path,
                 reader->footer_line);
    return table->sparse ? vfl_select_indices(reader, err) : VFL_OK;
}

static vfl_status read_table(vfl_table **out, vfl_reader reader, const char *path, vfl_error *err)
{
    *out = NULL;
    reader.table = calloc(1, sizeof(vfl_table));
    if (reader.table == NULL)
        return vfl_no_memory(err);
    const vfl_status status = read_file(&reader, path, err);
    vfl_text_source_close(&reader.source);
    if (status == VFL_OK)
        *out = reader.table;
    else
        vfl_table_free(reader.table);
    return status;
}

vfl_status vfl_table_read_as(vfl_table **out, const char *path, const vfl_table_options *options,
                             const vfl_schema *schema, vfl_notes *notes, vfl_error *err)
{
    return read_table(out, (vfl_reader){.options = options, .schema = schema, .notes = notes}, path,
                      err);
}

vfl_status vfl_table_read_ids(vfl_table **out, const char *path, const vfl_table_options *options,
                              vfl_notes *notes, vfl_error *err)
{
    return read_table(out, (vfl_reader){.options = options, .notes = notes, .ids_only = true}, path,
                      err);
}

typedef struct {
    vfl_reader reader;
    vfl_batch_reader *read;
    void *context;
    size_t rows;
} scan;

static vfl_status check_batch(void *context, vfl_ids keys, const uint32_t *lines, vfl_error *err)
{
    scan *self = context;

    self->rows += keys.count;
    if (!vfl_reads_keys(&self->reader))
        VFL_TRY(check_rounding(self->reader.table, err));
    return self->read(self->context, keys, lines, err);
}

vfl_status vfl_table_scan_keys(const char *path, const vfl_table_options *options,
                               vfl_batch_reader *read, void *context, vfl_error *err)
{
    scan self = {.reader = {.table = calloc(1, sizeof(vfl_table)),
                            .options = options,
                            .ids_only = true,
                            .on_batch = check_batch,
                            .context = &self},
                 .read = read,
                 .context = context};
    vfl_status status =
        self.reader.table != NULL ? open_file(&self.reader, path, err) : vfl_no_memory(err);

    if (status == VFL_OK)
        status = vfl_load_rows(&self.reader, false, err);
    if (status == VFL_OK && self.rows == 0)
        status = vfl_fail(err, VFL_EINPUT, "%s has no rows of data", self.reader.table->path);
    vfl_text_source_close(&self.reader.source);
    vfl_table_free(self.reader.table);
    return status;
}

vfl_status vfl_table_read(vfl_table **out, const char *path, const vfl_table_options *options,
                          vfl_notes *notes, vfl_error *err)
{
    return vfl_table_read_as(out, path, options, NULL, notes, err);
}

void vfl_table_free(vfl_table *table)
{
    if (table == NULL)
        return;
    for (size_t c = 0; c < table->column_count; c++) {
        vfl_buffer_free(&table->columns[c].cells);
        vfl_buffer_free(&table->columns[c].text);
        vfl_dictionary_free(&table->columns[c].levels);
    }
    vfl_dictionary_free(&table->names);
    vfl_dictionary_free(&table->indices);
    vfl_buffer_free(&table->lines);
    vfl_buffer_free(&table->entry_start);
    vfl_buffer_free(&table->entries);
    vfl_arena_free(&table->arena);
    free(table);
}

size_t vfl_table_column_count(const vfl_table *table)
{
    return table->column_count;
}

vfl_ids vfl_table_ids(const vfl_table *table)
{
    return vfl_table_texts(table, VFL_ROLE_ID);
}

vfl_ids vfl_table_texts(const vfl_table *table, vfl_column_role role)
{
    const vfl_column *column = vfl_table_role(table, role);

    return column != NULL ? (vfl_ids){table->rows, column->text.data, column->cells.data}
                          : (vfl_ids){0};
}

const vfl_column *vfl_table_column(const vfl_table *table, const char *name)
{
    const uint32_t code = vfl_dictionary_find(&table->names, name);

    return code == VFL_NO_CODE ? NULL : &table->columns[code];
}

const vfl_column *vfl_table_role(const vfl_table *table, vfl_column_role role)
{
    for (size_t c = 0; c < vfl_min(table->column_count, VFL_ROLE_FEATURE); c++)
        if (table->columns[c].role == role)
            return &table->columns[c];
    return NULL;
}

const char *vfl_role_key(vfl_column_role role)
{
    static const char *const keys[] = {"id",       "group",  "date",      "label",   "weight",
                                       "exposure", "offset", "incumbent", "columns", "segments"};

    return keys[role];
}
