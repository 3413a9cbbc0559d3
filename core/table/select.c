/* Which of the file's columns are read, and as what. A name in the job matches the header's
 * exactly or, failing that, in another letter case. */
#include "core/table/reader.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name; /* as the table will know it */
    bool taken, chosen, excluded, categorical;
    vfl_column_role role;
} field;

typedef struct {
    vfl_reader *reader;
    vfl_names names;
    field *fields;
    vfl_dictionary exact, folded;
    uint32_t *exact_field, *folded_field; /* by code; VFL_NO_CODE where several share it */
    vfl_arena arena;
} selection;

typedef struct {
    char text[VFL_MAX_CELL_BYTES + 2];
} folded_name;

static const char *fold(folded_name *out, const char *name)
{
    size_t i = 0;

    for (; name[i] != '\0' && i + 1 < sizeof out->text; i++)
        out->text[i] = (char)tolower((unsigned char)name[i]);
    out->text[i] = '\0';
    return out->text;
}

static bool enter(vfl_dictionary *dictionary, uint32_t *fields, const char *name, uint32_t at)
{
    const size_t known = dictionary->count;
    const uint32_t code = vfl_dictionary_add(dictionary, name);

    if (code != VFL_NO_CODE)
        fields[code] = code == known ? at : VFL_NO_CODE;
    return code != VFL_NO_CODE;
}

static vfl_status index_names(selection *s, vfl_error *err)
{
    folded_name folded;

    s->fields = VFL_NEW(&s->arena, field, s->names.count);
    s->exact_field = VFL_NEW(&s->arena, uint32_t, s->names.count);
    s->folded_field = VFL_NEW(&s->arena, uint32_t, s->names.count);
    VFL_TRY(vfl_arena_check(&s->arena, err));
    for (uint32_t i = 0; i < s->names.count; i++) {
        const char *name = s->names.items[i];
        s->fields[i] = (field){.name = name, .role = VFL_ROLE_FEATURE};
        if (!enter(&s->exact, s->exact_field, name, i) ||
            !enter(&s->folded, s->folded_field, fold(&folded, name), i))
            return vfl_no_memory(err);
    }
    return VFL_OK;
}

static vfl_status named_twice(const vfl_table *table, const char *name, vfl_error *err)
{
    return vfl_fail(err, VFL_EINPUT, "%s, line %zu: two columns are called \"%s\": rename one",
                    table->path, table->header_line, vfl_excerpt_of(name).text);
}

/* *out is NULL if there is no such name. */
static vfl_status find(field **out, const selection *s, const char *name, vfl_error *err)
{
    const uint32_t *fields = s->exact_field;
    uint32_t code = vfl_dictionary_find(&s->exact, name);
    folded_name folded;

    *out = NULL;
    if (code == VFL_NO_CODE) {
        fields = s->folded_field;
        code = vfl_dictionary_find(&s->folded, fold(&folded, name));
    }
    if (code == VFL_NO_CODE)
        return VFL_OK;
    if (fields[code] == VFL_NO_CODE)
        return named_twice(s->reader->table, name, err);
    *out = &s->fields[fields[code]];
    return VFL_OK;
}

/* `key` is the job key that gave the name, or NULL for the model. */
static vfl_status need(field **out, const selection *s, const char *name, const char *key,
                       vfl_error *err)
{
    const char *path = s->reader->table->path;
    vfl_listing names = {0};

    VFL_TRY(find(out, s, name, err));
    if (*out != NULL)
        return VFL_OK;
    if (key == NULL)
        return vfl_fail(err, VFL_EINPUT, "%s has no column \"%s\", which the model was trained on",
                        path, vfl_excerpt_of(name).text);
    for (size_t i = 0; i < s->names.count; i++)
        vfl_listing_add(&names, s->names.items[i], 0);
    return vfl_fail(err, VFL_EINPUT, "%s has no column \"%s\", which \"%s\" names. %s: %s", path,
                    vfl_excerpt_of(name).text, key,
                    s->names.items == s->reader->fields.items && s->reader->table->sparse
                        ? "Before its index:value pairs, a line has only"
                        : "It has",
                    names.text);
}

/* A later file needs no group or date. */
static vfl_status mark_raw(selection *s, vfl_error *err)
{
    vfl_reader *reader = s->reader;
    const vfl_table *table = reader->table;

    reader->is_raw = VFL_NEW(&reader->table->arena, bool, s->names.count);
    VFL_TRY(vfl_arena_check(&table->arena, err));
    for (size_t k = 0; k < VFL_RAW_FIELDS; k++) {
        const vfl_column_role role =
            k < VFL_MAX_ID_PARTS ? VFL_ROLE_ID : (vfl_column_role)(k + 1 - VFL_MAX_ID_PARTS);
        const char *name = k == 0 || role != VFL_ROLE_ID ? table->asked[role] : NULL;
        if (k < table->id_parts && vfl_reads_keys(reader))
            name = reader->options->match.items[k].column;
        else if (k > 0 && k < table->id_parts)
            name = reader->options->id.items[k];
        field *found = NULL;
        if (name != NULL && role == VFL_ROLE_ID && vfl_reads_keys(reader))
            VFL_TRY(need(&found, s, name, "match", err));
        else if (name != NULL)
            VFL_TRY(role == VFL_ROLE_ID || (reader->schema == NULL && !reader->ids_only)
                        ? need(&found, s, name, vfl_role_key(role), err)
                        : find(&found, s, name, err));
        reader->raw_fields[k] = found != NULL ? (uint32_t)(found - s->fields) : VFL_NO_CODE;
        if (found != NULL && !found->taken)
            *found = (field){found->name, .taken = true, .role = role};
        if (found != NULL)
            reader->is_raw[found - s->fields] = true;
    }
    return VFL_OK;
}

static vfl_status mark_roles(selection *s, vfl_error *err)
{
    const vfl_table *table = s->reader->table;

    VFL_TRY(mark_raw(s, err));
    for (vfl_column_role role = VFL_ROLE_LABEL; role < VFL_ROLE_FEATURE; role++) {
        field *found = NULL;
        if (table->asked[role] == NULL || s->reader->ids_only)
            continue;
        if (s->reader->schema == NULL)
            VFL_TRY(need(&found, s, table->asked[role], vfl_role_key(role), err));
        else
            VFL_TRY(find(&found, s, table->asked[role], err));
        if (found == NULL)
            continue;
        if (found->taken)
            return vfl_fail(err, VFL_EINPUT, "%s: \"%s\" and \"%s\" name the same column",
                            table->path, vfl_role_key(found->role), vfl_role_key(role));
        found->taken = true;
        found->role = role;
    }
    return VFL_OK;
}

/* pandas gives such a name to the index of a file that it wrote and read back. */
static bool is_nameless(const char *name)
{
    return name[0] == '\0' || fnmatch("Unnamed: [0-9]*", name, 0) == 0;
}

/* The features that the job chooses. */
static vfl_status mark_chosen(selection *s, vfl_error *err)
{
    const vfl_table_options *options = s->reader->options;
    field *found = NULL;

    for (size_t i = 0; i < options->columns.count; i++) {
        VFL_TRY(need(&found, s, options->columns.items[i], "columns", err));
        found->chosen = true;
    }
    for (size_t i = 0; i < options->exclude.count; i++) {
        VFL_TRY(need(&found, s, options->exclude.items[i], "exclude", err));
        found->excluded = true;
    }
    for (size_t i = 0; i < options->match.count && !s->reader->table->sparse; i++) {
        VFL_TRY(need(&found, s, options->match.items[i].column, "match", err));
        found->excluded |= !found->chosen;
    }
    for (size_t i = 0; i < options->categorical.count; i++) {
        VFL_TRY(need(&found, s, options->categorical.items[i], "categorical", err));
        found->categorical = true;
    }
    for (field *f = s->fields; f < s->fields + s->names.count; f++) {
        if (f->taken || f->excluded || (options->columns.count > 0 && !f->chosen))
            continue;
        f->taken = f->chosen || !is_nameless(f->name);
        if (!f->taken)
            vfl_warn(s->reader->notes, "%s: column %td has no name, and is left out",
                     s->reader->table->path, f - s->fields + 1);
    }
    return VFL_OK;
}

/* The features that the model needs, under its spelling. */
static vfl_status mark_trained(selection *s, vfl_names names, bool text, vfl_error *err)
{
    for (size_t i = 0; i < names.count; i++) {
        field *found = NULL;
        VFL_TRY(need(&found, s, names.items[i], NULL, err));
        if (found->taken)
            return vfl_fail(err, VFL_EINPUT, "%s: the model needs \"%s\" as a feature of its own",
                            s->reader->table->path, vfl_excerpt_of(names.items[i]).text);
        found->name = vfl_arena_printf(&s->reader->table->arena, "%s", names.items[i]);
        found->taken = true;
        found->categorical = text;
    }
    return vfl_arena_check(&s->reader->table->arena, err);
}

/* The segments that are not features. A later file may lack them. */
static vfl_status mark_segments(selection *s, vfl_error *err)
{
    const vfl_names names = s->reader->options->segments;

    for (size_t i = 0; i < names.count; i++) {
        field *found = NULL;
        if (s->reader->schema == NULL)
            VFL_TRY(need(&found, s, names.items[i], "segments", err));
        else
            VFL_TRY(find(&found, s, names.items[i], err));
        if (found != NULL && !found->taken)
            *found =
                (field){found->name, .taken = true, .categorical = true, .role = VFL_ROLE_SEGMENT};
    }
    return VFL_OK;
}

static vfl_status add_column(vfl_table *table, vfl_column column, vfl_error *err)
{
    const uint32_t code = vfl_dictionary_add(&table->names, column.name);

    if (code == VFL_NO_CODE)
        return vfl_no_memory(err);
    if (code != table->column_count)
        return named_twice(table, column.name, err);
    table->columns[table->column_count++] = column;
    return VFL_OK;
}

static vfl_status make_columns(selection *s, vfl_error *err)
{
    vfl_reader *reader = s->reader;
    vfl_table *table = reader->table;

    table->columns = VFL_NEW(&table->arena, vfl_column, s->names.count + 2);
    reader->field_column = VFL_NEW(&table->arena, uint32_t, s->names.count);
    VFL_TRY(vfl_arena_check(&table->arena, err));
    memset(reader->field_column, 0xff, s->names.count * sizeof(uint32_t));
    for (vfl_column_role role = 0; role < VFL_ROLE_LABEL; role++) {
        /* The group's or the date's own name may be the id's too. */
        const uint32_t at =
            reader->raw_fields[role == VFL_ROLE_ID ? 0 : VFL_MAX_ID_PARTS + role - 1];
        const char *name = at == VFL_NO_CODE ? NULL
                                             : vfl_arena_printf(&table->arena, "%s%*s",
                                                                s->fields[at].name, (int)role, "");
        VFL_TRY(vfl_arena_check(&table->arena, err));
        if (name != NULL)
            VFL_TRY(add_column(
                table,
                (vfl_column){.name = name, .role = role, .kind = VFL_COLUMN_TEXT, .settled = true},
                err));
    }
    for (vfl_column_role role = VFL_ROLE_LABEL; role <= VFL_ROLE_SEGMENT; role++) {
        for (size_t i = 0; i < s->names.count; i++) {
            const field *f = &s->fields[i];
            if (!f->taken || f->role != role)
                continue;
            const bool amount = role != VFL_ROLE_LABEL && role < VFL_ROLE_FEATURE;
            const bool text = f->categorical && !amount;
            const bool trained = role == VFL_ROLE_FEATURE && reader->schema != NULL;
            const vfl_column column = {.name = f->name,
                                       .role = role,
                                       .kind = text ? VFL_COLUMN_TEXT : VFL_COLUMN_NUMBER,
                                       .settled = text || amount || trained};
            reader->field_column[i] = (uint32_t)table->column_count;
            VFL_TRY(add_column(table, column, err));
        }
    }
    return VFL_OK;
}

static vfl_status select_columns(selection *s, vfl_error *err)
{
    const vfl_schema *schema = s->reader->schema;

    VFL_TRY(index_names(s, err));
    VFL_TRY(mark_roles(s, err));
    if (s->reader->table->sparse || s->reader->ids_only)
        return make_columns(s, err);
    if (schema == NULL) {
        VFL_TRY(mark_chosen(s, err));
    } else {
        VFL_TRY(mark_trained(s, schema->numbers, false, err));
        VFL_TRY(mark_trained(s, schema->text, true, err));
    }
    VFL_TRY(mark_segments(s, err));
    return make_columns(s, err);
}

/* Shorter names first, which puts indices in the order of their numbers. */
static int compare_indices(const void *a, const void *b)
{
    const char *left = *(const char *const *)a, *right = *(const char *const *)b;

    if (strlen(left) != strlen(right))
        return strlen(left) < strlen(right) ? -1 : 1;
    return strcmp(left, right);
}

static vfl_status select_indices(selection *s, vfl_error *err)
{
    vfl_table *table = s->reader->table;
    const size_t count = table->indices.count;
    vfl_column *columns = VFL_NEW(&table->arena, vfl_column, table->column_count + count);

    s->names = (vfl_names){count, VFL_NEW(&s->arena, const char *, count)};
    if (columns == NULL || s->names.items == NULL)
        return vfl_no_memory(err);
    table->columns = memcpy(columns, table->columns, table->column_count * sizeof *columns);
    for (size_t i = 0; i < count; i++)
        s->names.items[i] = vfl_dictionary_text(&table->indices, i);
    qsort(s->names.items, count, sizeof *s->names.items, compare_indices);

    VFL_TRY(index_names(s, err));
    if (s->reader->schema == NULL)
        VFL_TRY(mark_chosen(s, err));
    for (const field *f = s->fields; f < s->fields + count; f++) {
        if (f->categorical)
            return vfl_fail(err, VFL_EINPUT,
                            "%s: the values of a sparse file are numbers, so "
                            "\"categorical\" does not apply",
                            table->path);
        const vfl_column column = {.name = f->name,
                                   .role = VFL_ROLE_FEATURE,
                                   .kind = VFL_COLUMN_SPARSE,
                                   .index = vfl_dictionary_find(&table->indices, f->name)};
        if (f->taken || s->reader->schema != NULL)
            VFL_TRY(add_column(table, column, err));
    }
    return VFL_OK;
}

static vfl_status finish(selection *s, vfl_status status)
{
    vfl_dictionary_free(&s->exact);
    vfl_dictionary_free(&s->folded);
    vfl_arena_free(&s->arena);
    return status;
}

vfl_status vfl_select_columns(vfl_reader *reader, vfl_error *err)
{
    selection s = {.reader = reader, .names = reader->fields};

    return finish(&s, select_columns(&s, err));
}

vfl_status vfl_select_indices(vfl_reader *reader, vfl_error *err)
{
    selection s = {.reader = reader};

    return finish(&s, select_indices(&s, err));
}
