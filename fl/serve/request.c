#include "fl/serve/request.h"

#include "core/base/decimal.h"
#include "core/table/columns.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ROW_NUMBER "(row)" /* the table's id, since a request may ask for one id twice */
#define MOST_CELLS 5000000

/* NULL for a list or an object. */
static const char *text_of(vfl_arena *arena, const cJSON *value, char decimal)
{
    if (!cJSON_IsNumber(value))
        return cJSON_IsString(value)                  ? value->valuestring
               : cJSON_IsBool(value)                  ? (cJSON_IsTrue(value) ? "true" : "false")
               : value == NULL || cJSON_IsNull(value) ? ""
                                                      : NULL;
    char *text = vfl_arena_printf(arena, "%s", vfl_decimal_of(value->valuedouble).text);
    if (text != NULL && strchr(text, '.') != NULL)
        *strchr(text, '.') = decimal;
    return text != NULL ? text : "";
}

static vfl_status read_id(const char **out, vfl_arena *arena, const cJSON *row, size_t number,
                          const vfl_table_options *options, vfl_error *err)
{
    *out = NULL;
    for (size_t k = 0; k < options->id.count; k++) {
        const cJSON *value = cJSON_GetObjectItem(row, options->id.items[k]);
        const bool exact = cJSON_IsString(value) || fabs(cJSON_GetNumberValue(value)) < 1e15;
        char *part = vfl_arena_printf(arena, "%s", exact ? text_of(arena, value, '.') : "");
        VFL_TRY(vfl_arena_check(arena, err));
        size_t length = strlen(part);
        part = vfl_cell_trim(part, &length);
        if (length == 0 || length > VFL_MAX_CELL_BYTES || strchr(part, VFL_ID_JOINT) != NULL)
            return vfl_fail(err, VFL_EINPUT, "row %zu needs \"%s\", as text of at most %d bytes",
                            number, options->id.items[k], VFL_MAX_CELL_BYTES);
        if (options->id_zeros == VFL_ZEROS_IGNORE && strspn(part, "0123456789") == length)
            part += vfl_min(strspn(part, "0"), length - 1);
        *out = k == 0 ? part : vfl_arena_printf(arena, "%s%c%s", *out, VFL_ID_JOINT, part);
    }
    return vfl_arena_check(arena, err);
}

static void write_quoted(FILE *csv, const char *text)
{
    fputs(*text ? ",\"" : ",", csv);
    for (const char *at = text; *at != '\0'; at++) {
        if (*at == '"')
            fputc_unlocked('"', csv);
        fputc_unlocked(*at, csv);
    }
    fputs(*text ? "\"" : "", csv);
}

static vfl_status write_rows(FILE *csv, vfl_request *request, vfl_dictionary *names, vfl_error *err)
{
    size_t number = 0;

    for (const cJSON *row = request->rows->child; row != NULL; row = row->next)
        for (const cJSON *cell = row->child; cell != NULL; cell = cell->next)
            if (vfl_dictionary_add(names, cell->string) == VFL_NO_CODE)
                return vfl_no_memory(err);
    if (names->count > VFL_MAX_COLUMNS || names->count * request->ids.count > MOST_CELLS)
        return vfl_fail(err, VFL_EINPUT, "the rows have more than %d columns, or %d cells",
                        VFL_MAX_COLUMNS, MOST_CELLS);
    const char **cells = VFL_NEW(&request->arena, const char *, names->count);
    VFL_TRY(vfl_arena_check(&request->arena, err));
    fputs(ROW_NUMBER, csv);
    for (size_t c = 0; c < names->count; c++)
        write_quoted(csv, vfl_dictionary_text(names, c));
    for (const cJSON *row = request->rows->child; row != NULL; row = row->next) {
        fprintf(csv, "\n%zu", ++number);
        memset((void *)cells, 0, names->count * sizeof *cells);
        for (const cJSON *cell = row->child; cell != NULL; cell = cell->next)
            if ((cells[vfl_dictionary_find(names, cell->string)] =
                     text_of(&request->arena, cell, request->decimal)) == NULL)
                return vfl_fail(err, VFL_EINPUT,
                                "\"%s\" in row %zu must be a number, text, true, false or null",
                                vfl_excerpt_of(cell->string).text, number);
        for (size_t c = 0; c < names->count; c++)
            write_quoted(csv, cells[c] != NULL ? cells[c] : "");
    }
    fputc('\n', csv);
    return vfl_arena_check(&request->arena, err);
}

vfl_status vfl_request_read(vfl_request *out, const cJSON *json, const vfl_scorer *scorer,
                            vfl_error *err)
{
    const vfl_table_options *options = &scorer->job->parties[VFL_GUEST].table;
    const char learnt = vfl_encoder_decimal(scorer->model.encoder);
    vfl_dictionary names = {0};

    out->rows = cJSON_GetObjectItemCaseSensitive(json, "rows");
    out->decimal = (char)(options->decimal != NULL ? *options->decimal
                          : learnt != 0            ? learnt
                                                   : '.');
    const size_t count = cJSON_IsArray(out->rows) ? (size_t)cJSON_GetArraySize(out->rows) : 0;
    if (count == 0 || count > VFL_MOST_REQUEST_ROWS)
        return vfl_fail(err, VFL_EINPUT, "the request must be {\"rows\": [...]}, with 1 to %d rows",
                        VFL_MOST_REQUEST_ROWS);
    out->ids.items = VFL_NEW(&out->arena, const char *, count);
    VFL_TRY(vfl_arena_check(&out->arena, err));
    for (const cJSON *row = out->rows->child; row != NULL; row = row->next, out->ids.count++) {
        if (!cJSON_IsObject(row))
            return vfl_fail(err, VFL_EINPUT, "row %zu must be an object, in { }",
                            out->ids.count + 1);
        VFL_TRY(read_id(&out->ids.items[out->ids.count], &out->arena, row, out->ids.count + 1,
                        options, err));
    }

    char *text = NULL;
    size_t length = 0;
    FILE *csv = open_memstream(&text, &length);
    if (csv == NULL)
        return vfl_no_memory(err);
    vfl_status status = write_rows(csv, out, &names, err);
    const bool whole = fclose(csv) == 0 &&
                       (out->file = memfd_create("request", MFD_CLOEXEC)) >= 0 &&
                       write(out->file, text, length) == (ssize_t)length;
    free(text);
    vfl_dictionary_free(&names);
    return status == VFL_OK && !whole ? vfl_no_memory(err) : status;
}

vfl_status vfl_request_table(vfl_table **out, const vfl_request *request, const vfl_scorer *scorer,
                             const vfl_encoder *encoder, vfl_notes *notes, vfl_error *err)
{
    static const char *id[] = {ROW_NUMBER};
    const vfl_table_options *job = &scorer->job->parties[VFL_GUEST].table;
    const vfl_table_options options = {.id = {1, id},
                                       .exposure = job->exposure,
                                       .offset = job->offset,
                                       .format = "table",
                                       .separator = ",",
                                       .decimal = request->decimal == ',' ? "," : ".",
                                       .header_line = 1,
                                       .quotes = VFL_QUOTES_STANDARD,
                                       .missing_values = job->missing_values,
                                       .not_missing = job->not_missing};
    char path[32];
    const size_t length = (size_t)snprintf(path, sizeof path, "/proc/self/fd/%d", request->file);
    const vfl_status status = vfl_encoder_read_table(encoder, out, path, &options, notes, err);

    if (status == VFL_OK) {
        (*out)->path = "the request";
    } else if (strncmp(err->message, path, length) == 0) {
        char *rest = err->message + length;
        const unsigned long line = strncmp(rest, ", line ", strlen(", line ")) == 0
                                       ? strtoul(rest + strlen(", line "), &rest, 10)
                                       : 0;
        const vfl_error cause = *err;
        if (line > 1)
            vfl_explain(err, "row %lu%s", line - 1, cause.message + (rest - err->message));
        else
            vfl_explain(err, "the request%s", cause.message + (rest - err->message));
    }
    return status;
}

void vfl_request_free(vfl_request *request)
{
    if (request->file >= 0)
        close(request->file);
    vfl_arena_free(&request->arena);
}
