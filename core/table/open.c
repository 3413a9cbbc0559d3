/* Opening a file, up to its header. Of the files in a zip archive, exactly one must fit the job. */
#include "core/table/reader.h"

#include "core/table/unpack.h"

/* The job's keys for text do not describe the CSV of a typed table, which has one form. */
static vfl_status adopt_conversion(vfl_reader *reader, const vfl_converted *converted,
                                   vfl_error *err)
{
    vfl_arena *arena = &reader->table->arena;
    vfl_table_options *options = VFL_NEW(arena, vfl_table_options, 1);

    VFL_TRY(vfl_arena_check(arena, err));
    *options = *reader->options;
    options->format = "table";
    options->separator = ",";
    options->quotes = VFL_QUOTES_STANDARD;
    options->row_names = false;
    options->header_line = converted->header_line;
    options->categorical = vfl_names_join(arena, options->categorical, converted->categorical);
    reader->options = options;
    reader->table->format = converted->format;
    if (reader->schema != NULL && reader->schema->sparse)
        return vfl_fail(err, VFL_EINPUT, "%s is %s, but the model was trained on index:value pairs",
                        reader->table->path, converted->format);
    return vfl_arena_check(arena, err);
}

static vfl_status open_member(vfl_reader *reader, const char *path, size_t member, vfl_error *err)
{
    vfl_bytes **file = &reader->source.file;

    VFL_TRY(vfl_bytes_open(file, path, reader->table->path, member, reader->options, reader->schema,
                           err));
    if (vfl_bytes_converted(*file) != NULL)
        VFL_TRY(adopt_conversion(reader, vfl_bytes_converted(*file), err));
    return vfl_header_find(reader, err);
}

/* Messages call a file in a zip archive "loans.zip/loans.csv". */
static vfl_status name_member(vfl_table *table, const char *member, vfl_error *err)
{
    table->path =
        vfl_arena_printf(&table->arena, "%s/%s", table->path, vfl_excerpt_of(member).text);
    return vfl_arena_check(&table->arena, err);
}

typedef enum {
    NO_ID,
    ID_ALONE,
    ID_AND_MARKER, /* or the id, where there is no marker column */
} header_fit;

/* A file that cannot be read may be the table, or a part of it, so that is a failure. */
static vfl_status try_member(header_fit *fit, const vfl_reader *reader, const char *path,
                             vfl_names members, size_t member, vfl_error *err)
{
    const char *marker = vfl_marker_column(reader->options, reader->schema);
    vfl_table table = *reader->table;
    vfl_reader trial = {.table = &table, .options = reader->options, .schema = reader->schema};

    table.arena = (vfl_arena){0};
    vfl_status status = name_member(&table, members.items[member], err);
    if (status == VFL_OK)
        status = open_member(&trial, path, member, err);
    *fit = NO_ID;
    if (status == VFL_OK)
        *fit = marker == NULL || vfl_names_hold(trial.fields, marker) ? ID_AND_MARKER : ID_ALONE;
    if (trial.headless || vfl_bytes_has_no_table(trial.source.file))
        status = VFL_OK;
    vfl_text_source_close(&trial.source);
    vfl_arena_free(&table.arena);
    return status;
}

static vfl_status choose_member(size_t *chosen, const vfl_reader *reader, const char *path,
                                vfl_names members, vfl_error *err)
{
    const vfl_table *table = reader->table;
    const char *marker = vfl_marker_column(reader->options, reader->schema);
    vfl_listing fitting = {0}, others = {0}, wanted = {0};
    header_fit found[VFL_MAX_ZIP_FILES];
    /* Matching needs no label, so then the id will do, unless some file has more. */
    header_fit needed = reader->ids_only ? ID_ALONE : ID_AND_MARKER;
    size_t count = 0;

    for (size_t member = 0; member < members.count; member++) {
        VFL_TRY(try_member(&found[member], reader, path, members, member, err));
        if (found[member] > needed)
            needed = found[member];
    }
    for (size_t member = 0; member < members.count; member++) {
        const bool fits = found[member] == needed;
        vfl_listing_add(fits ? &fitting : &others, members.items[member], 0);
        if (fits) {
            *chosen = member;
            count++;
        }
    }
    vfl_listing_add(&wanted, table->asked[VFL_ROLE_ID], 0);
    if (marker != NULL && needed == ID_AND_MARKER)
        vfl_listing_add(&wanted, marker, 0);
    if (count == 0)
        return vfl_refuse(err, "no file in its zip archive fits the job",
                          "%s holds no table with the job's columns (%s). Its files are: %s",
                          table->path, wanted.text, others.text);
    if (count > 1)
        return vfl_refuse(err, "its zip archive holds several tables",
                          "%s holds several tables with the job's columns (%s): %s. Unpack the one "
                          "that is meant, or join them if they are parts of one",
                          table->path, wanted.text, fitting.text);
    if (reader->notes != NULL)
        vfl_note(reader->notes, "%s: only %s has the job's columns (%s), so these are skipped: %s",
                 table->path, fitting.text, wanted.text, others.text);
    return VFL_OK;
}

vfl_status vfl_reader_open(vfl_reader *reader, const char *path, vfl_error *err)
{
    vfl_table *table = reader->table;
    vfl_names members = {0};
    size_t chosen = 0;

    VFL_TRY(vfl_zip_members(&members, &table->arena, path, table->path, err));
    if (members.count > 1)
        VFL_TRY(choose_member(&chosen, reader, path, members, err));
    if (members.count > 0)
        VFL_TRY(name_member(table, members.items[chosen], err));
    VFL_TRY(open_member(reader, path, chosen, err));

    const vfl_converted *converted = vfl_bytes_converted(reader->source.file);
    if (converted == NULL || reader->notes == NULL)
        return VFL_OK;
    for (size_t i = 0; i < converted->notes.count; i++)
        vfl_note(reader->notes, "%s: %s", table->path, converted->notes.items[i]);
    for (size_t i = 0; i < converted->warnings.count; i++)
        vfl_warn(reader->notes, "%s: %s", table->path, converted->warnings.items[i]);
    return VFL_OK;
}
