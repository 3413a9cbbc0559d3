#include "fl/predict/request.h"

#include "core/base/decimal.h"
#include "core/base/json.h"
#include "core/encode/bins.h"
#include "core/table/columns.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unistr.h>

#define ROW_NUMBER "(row)" /* the table's id, since a request may ask for one id twice */
#define MOST_CELLS 5000000
#define LARGEST_NUMERIC_ID 1e15

/* cJSON ends a string at \u0000, and at a \u without four hexadecimal digits, which it reads as
 * that. What was left of an id could be another person's. */
static bool cuts_a_string(const char *json)
{
    for (const char *at = strchr(json, '\\'); at != NULL && at[1] != '\0';
         at = strchr(at + 2, '\\')) {
        size_t digits = 0;
        if (at[1] != 'u')
            continue;
        while (digits < 4 && isxdigit((unsigned char)at[2 + digits]))
            digits++;
        if (digits < 4 || strncmp(at + 2, "0000", 4) == 0)
            return true;
    }
    return false;
}

vfl_status vfl_request_parse(cJSON **out, const char *body, size_t length, vfl_error *err)
{
    *out = NULL;
    if (u8_check((const uint8_t *)body, length) != NULL)
        return vfl_fail(err, VFL_EINPUT, "the request is not UTF-8 text");
    VFL_TRY(vfl_json_parse(out, body, length, "the request", err));
    if (!cuts_a_string(body))
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "the request has \\u0000, or a \\u without four hexadecimal digits");
}

/* Finds a column by a row's key, as in a file's header: exactly or, failing that, in another
 * letter case. */
typedef struct {
    vfl_dictionary exact, folded;
    uint32_t *folded_column; /* by code. An exact name's code is its column */
} key_index;

/* If allocation fails, it gives "", and the caller must check the arena. */
static const char *lower_case(vfl_arena *arena, const char *text)
{
    char *lower = vfl_arena_printf(arena, "%s", text);

    for (char *at = lower; at != NULL && *at != '\0'; at++)
        *at = (char)tolower((unsigned char)*at);
    return lower != NULL ? lower : "";
}

/* A name that is there already is not added again. */
static vfl_status add_column(vfl_score_request *request, key_index *index, const char *name,
                             vfl_error *err)
{
    if (name == NULL || vfl_dictionary_find(&index->exact, name) != VFL_NO_CODE)
        return VFL_OK;
    const uint32_t column = vfl_dictionary_add(&index->exact, name);
    const uint32_t code = vfl_dictionary_add(&index->folded, lower_case(&request->arena, name));
    if (column == VFL_NO_CODE || code == VFL_NO_CODE)
        return vfl_no_memory(err);
    index->folded_column[code] = column;
    request->columns.items[request->columns.count++] = name;
    return vfl_arena_check(&request->arena, err);
}

/* Every row needs the columns of the guest's own model too, if that may score any, so that a row's
 * answer does not depend on the others. */
static vfl_status list_columns(vfl_score_request *request, key_index *index,
                               const vfl_predictor *predictor, vfl_error *err)
{
    const vfl_job_party *guest = &predictor->job->parties[VFL_GUEST];
    const bool may_go_alone = guest->guest_only || predictor->job->fallback;
    const vfl_model *models[] = {&predictor->model, may_go_alone ? predictor->model.alone : NULL};
    size_t most = guest->table.id.count + 2;

    for (size_t m = 0; m < VFL_COUNT(models) && models[m] != NULL; m++)
        most += vfl_encoder_columns(models[m]->encoder);
    request->columns.items = VFL_NEW(&request->arena, const char *, most);
    index->folded_column = VFL_NEW(&request->arena, uint32_t, most);
    VFL_TRY(vfl_arena_check(&request->arena, err));
    for (size_t k = 0; k < guest->table.id.count; k++)
        VFL_TRY(add_column(request, index, guest->table.id.items[k], err));
    request->id_columns = request->columns.count;
    for (size_t m = 0; m < VFL_COUNT(models) && models[m] != NULL; m++)
        for (size_t c = 0; c < vfl_encoder_columns(models[m]->encoder); c++)
            VFL_TRY(add_column(request, index, vfl_column_about(models[m]->encoder, c).name, err));
    VFL_TRY(add_column(request, index, guest->table.offset, err));
    return add_column(request, index, guest->table.exposure, err);
}

static vfl_status find_cells(const cJSON **cells, vfl_score_request *request,
                             const key_index *index, const cJSON *row, size_t number,
                             vfl_error *err)
{
    for (const cJSON *cell = row->child; cell != NULL; cell = cell->next) {
        const uint32_t column = vfl_dictionary_find(&index->exact, cell->string);
        if (column != VFL_NO_CODE)
            cells[column] = cell;
    }
    for (const cJSON *cell = row->child; cell != NULL; cell = cell->next) {
        if (vfl_dictionary_find(&index->exact, cell->string) != VFL_NO_CODE)
            continue;
        const uint32_t code =
            vfl_dictionary_find(&index->folded, lower_case(&request->arena, cell->string));
        if (code == VFL_NO_CODE)
            continue;
        const uint32_t column = index->folded_column[code];
        const char *name = request->columns.items[column];
        if (cells[column] == NULL)
            cells[column] = cell;
        else if (strcmp(cells[column]->string, name) != 0)
            return vfl_fail(err, VFL_EINPUT, "row %zu has \"%s\" twice, in different letter cases",
                            number, vfl_excerpt_of(name).text);
    }
    return vfl_arena_check(&request->arena, err);
}

/* Without an exposure in any row, the predictions are rates. */
static void drop_unused_exposure(vfl_score_request *request, const char *exposure, size_t rows)
{
    const size_t last = request->columns.count - 1;
    bool given = false;

    for (size_t i = 0; i < rows; i++)
        given |= vfl_request_cell(request, i, last) != NULL;
    request->used_columns =
        request->columns.count - (!given && request->columns.items[last] == exposure);
}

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

static vfl_status read_id(const char **out, vfl_score_request *request, size_t row,
                          const vfl_table_options *options, vfl_error *err)
{
    vfl_arena *arena = &request->arena;

    *out = NULL;
    for (size_t k = 0; k < request->id_columns; k++) {
        const cJSON *value = vfl_request_cell(request, row, k);
        const char *name = request->columns.items[k];
        const double number = cJSON_IsNumber(value) ? value->valuedouble : 0;
        /* As a number, the id 1.10 could not be told from 1.1, nor a long one from the next. */
        if (number != floor(number) || fabs(number) >= LARGEST_NUMERIC_ID)
            return vfl_fail(err, VFL_EINPUT,
                            "\"%s\" in row %zu must be text, in quotes, unless it is a whole "
                            "number of at most 15 digits",
                            name, row + 1);
        const bool usable = cJSON_IsString(value) || cJSON_IsNumber(value);
        char *part = vfl_arena_printf(arena, "%s", usable ? text_of(arena, value, '.') : "");
        VFL_TRY(vfl_arena_check(arena, err));
        size_t length = strlen(part);
        part = vfl_cell_trim(part, &length);
        if (length == 0 || length > VFL_MAX_CELL_BYTES || strchr(part, VFL_ID_JOINT) != NULL)
            return vfl_fail(err, VFL_EINPUT, "row %zu needs \"%s\", as text of at most %d bytes",
                            row + 1, name, VFL_MAX_CELL_BYTES);
        if (options->id_zeros == VFL_ZEROS_IGNORE && strspn(part, "0123456789") == length)
            part += vfl_min(strspn(part, "0"), length - 1);
        *out = k == 0 ? part : vfl_arena_printf(arena, "%s%c%s", *out, VFL_ID_JOINT, part);
    }
    return vfl_arena_check(arena, err);
}

/* A key is found as any column is, but may be left out. */
static vfl_status read_key(char out[VFL_MATCH_KEY_BYTES], const cJSON *row, size_t number,
                           const vfl_match_rules *rules, size_t k, vfl_error *err)
{
    const char *name = rules->keys.items[k].column;
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(row, name);

    if (value == NULL)
        value = cJSON_GetObjectItem(row, name);
    /* As a number, a phone or a code would have lost its leading zeros. */
    if (value != NULL && !cJSON_IsNull(value) && !cJSON_IsString(value))
        return vfl_fail(err, VFL_EINPUT, "\"%s\" in row %zu must be text, in quotes, or null",
                        vfl_excerpt_of(name).text, number);
    const char *cell = value != NULL && cJSON_IsString(value) ? value->valuestring : "";
    vfl_match_key_of(out, rules, k, cell, strlen(cell));
    return VFL_OK;
}

static vfl_status read_keys(const char **out, vfl_arena *arena, const cJSON *row, size_t number,
                            const vfl_match_rules *rules, vfl_error *err)
{
    char *text = vfl_arena_alloc(arena, rules->keys.count, VFL_MATCH_KEY_BYTES);
    bool named = false;

    VFL_TRY(vfl_arena_check(arena, err));
    *out = text;
    for (size_t k = 0; k < rules->keys.count; k++) {
        VFL_TRY(read_key(text, row, number, rules, k, err));
        named |= cJSON_HasObjectItem(row, rules->keys.items[k].column) != 0;
        text += strlen(text);
        *text++ = k + 1 < rules->keys.count ? VFL_ID_JOINT : '\0';
    }
    if (named)
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT, "row %zu has no key of \"match\", such as \"%s\"", number,
                    vfl_excerpt_of(rules->keys.items[0].column).text);
}

vfl_status vfl_request_keys(vfl_names *out, vfl_score_request *request,
                            const vfl_match_rules *rules, vfl_error *err)
{
    const cJSON *row = request->rows->child;

    *out = request->ids;
    if (rules->keys.count == 0)
        return VFL_OK;
    out->items = VFL_NEW(&request->arena, const char *, out->count);
    VFL_TRY(vfl_arena_check(&request->arena, err));
    for (size_t i = 0; i < out->count; i++, row = row->next)
        VFL_TRY(read_keys(&out->items[i], &request->arena, row, i + 1, rules, err));
    return VFL_OK;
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

static vfl_status write_rows(FILE *csv, vfl_score_request *request, vfl_error *err)
{
    fputs(ROW_NUMBER, csv);
    for (size_t c = request->id_columns; c < request->used_columns; c++)
        write_quoted(csv, request->columns.items[c]);
    for (size_t i = 0; i < request->ids.count; i++) {
        fprintf(csv, "\n%zu", i + 1);
        for (size_t c = request->id_columns; c < request->used_columns; c++) {
            const char *text =
                text_of(&request->arena, vfl_request_cell(request, i, c), request->decimal);
            if (text == NULL)
                return vfl_fail(err, VFL_EINPUT,
                                "\"%s\" in row %zu must be a number, text, true, false or null",
                                vfl_excerpt_of(request->columns.items[c]).text, i + 1);
            write_quoted(csv, text);
        }
    }
    fputc('\n', csv);
    return vfl_arena_check(&request->arena, err);
}

static vfl_status write_file(vfl_score_request *request, vfl_error *err)
{
    char *text = NULL;
    size_t length = 0;
    FILE *csv = open_memstream(&text, &length);

    if (csv == NULL)
        return vfl_no_memory(err);
    const vfl_status status = write_rows(csv, request, err);
    const bool whole = fclose(csv) == 0 &&
                       (request->file = memfd_create("request", MFD_CLOEXEC)) >= 0 &&
                       write(request->file, text, length) == (ssize_t)length;
    free(text);
    return status == VFL_OK && !whole ? vfl_no_memory(err) : status;
}

static vfl_status read_rows(vfl_score_request *out, key_index *index, const cJSON *rows,
                            const vfl_predictor *predictor, vfl_error *err)
{
    const vfl_table_options *options = &predictor->job->parties[VFL_GUEST].table;
    const size_t count = cJSON_IsArray(rows) ? (size_t)cJSON_GetArraySize(rows) : 0;

    if (count == 0 || count > VFL_MOST_REQUEST_ROWS)
        return vfl_fail(err, VFL_EINPUT, "the request must be {\"rows\": [...]}, with 1 to %d rows",
                        VFL_MOST_REQUEST_ROWS);
    out->rows = rows;
    VFL_TRY(list_columns(out, index, predictor, err));
    if (count * out->columns.count > MOST_CELLS)
        return vfl_fail(err, VFL_EINPUT, "the rows would have more than %d cells", MOST_CELLS);
    out->ids.items = VFL_NEW(&out->arena, const char *, count);
    out->cells = VFL_NEW(&out->arena, const cJSON *, (count * out->columns.count));
    VFL_TRY(vfl_arena_check(&out->arena, err));
    for (const cJSON *row = rows->child; row != NULL; row = row->next) {
        const size_t i = out->ids.count++;
        if (!cJSON_IsObject(row))
            return vfl_fail(err, VFL_EINPUT, "row %zu must be an object, in { }", i + 1);
        VFL_TRY(find_cells(out->cells + i * out->columns.count, out, index, row, i + 1, err));
        VFL_TRY(read_id(&out->ids.items[i], out, i, options, err));
    }
    drop_unused_exposure(out, options->exposure, count);
    return write_file(out, err);
}

vfl_status vfl_request_read(vfl_score_request *out, const cJSON *json,
                            const vfl_predictor *predictor, vfl_error *err)
{
    const char *given = predictor->job->parties[VFL_GUEST].table.decimal;
    const char learnt = vfl_encoder_decimal(predictor->model.encoder);
    key_index index = {0};

    out->decimal = (char)(given != NULL ? *given : learnt != 0 ? learnt : '.');
    const vfl_status status =
        read_rows(out, &index, cJSON_GetObjectItemCaseSensitive(json, "rows"), predictor, err);
    vfl_dictionary_free(&index.exact);
    vfl_dictionary_free(&index.folded);
    return status;
}

/* In the file, a key that was left out would pass for a missing cell, and be filled in. */
static vfl_status check_whole(const vfl_score_request *request, vfl_error *err)
{
    for (size_t i = 0; i < request->ids.count; i++)
        for (size_t c = request->id_columns; c < request->used_columns; c++)
            if (vfl_request_cell(request, i, c) == NULL)
                return vfl_fail(err, VFL_EINPUT,
                                "row %zu has no \"%s\", which the model needs. A missing cell is "
                                "null",
                                i + 1, vfl_excerpt_of(request->columns.items[c]).text);
    return VFL_OK;
}

vfl_status vfl_request_table(vfl_table **out, const vfl_score_request *request,
                             const vfl_predictor *predictor, const vfl_encoder *encoder,
                             vfl_notes *notes, vfl_error *err)
{
    static const char *id[] = {ROW_NUMBER};
    const vfl_table_options *job = &predictor->job->parties[VFL_GUEST].table;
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

    VFL_TRY(check_whole(request, err));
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

void vfl_request_free(vfl_score_request *request)
{
    if (request->file >= 0)
        close(request->file);
    vfl_arena_free(&request->arena);
}
