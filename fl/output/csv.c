#include "fl/output/csv.h"

#include "core/table/columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A spreadsheet runs a cell that starts with one of these signs, unless it is just a number. */
static bool is_formula(const char *text)
{
    const char *start = text + strspn(text, " \t\r\n");
    char *end;

    if (*start == '\0' || strchr("=+-@", *start) == NULL)
        return false;
    strtod(start, &end);
    return *end != '\0' || start[strspn(start, "+-.0123456789eE")] != '\0';
}

void vfl_csv_cell(FILE *csv, const char *prefix, const char *text)
{
    /* Some spreadsheets also split at semicolons and tabs, and some readers trim spaces. */
    const bool quoted = strpbrk(text, "\",;\t\r\n") != NULL || text[0] == ' ' ||
                        (text[0] != '\0' && text[strlen(text) - 1] == ' ');

    if (quoted)
        fputc('"', csv);
    fputs(*prefix == '\0' && is_formula(text) ? "'" : prefix, csv);
    for (; *text != '\0'; text++) {
        if (*text == '"')
            fputc_unlocked('"', csv);
        fputc_unlocked(*text, csv);
    }
    if (quoted)
        fputc('"', csv);
}

void vfl_csv_id(FILE *csv, const char *id)
{
    for (size_t length = 0; id[length = vfl_id_prefix(id, 1)] != '\0'; id += length + 1) {
        char part[VFL_MAX_CELL_BYTES + 1];
        snprintf(part, sizeof part, "%.*s", (int)length, id);
        vfl_csv_cell(csv, "", part);
        fputc(',', csv);
    }
    vfl_csv_cell(csv, "", id);
}

void vfl_csv_id_header(FILE *csv, vfl_names parts)
{
    for (size_t k = 0; k < parts.count; k++) {
        fputs(k > 0 ? "," : "", csv);
        vfl_csv_cell(csv, "", parts.count > 1 ? parts.items[k] : "id");
    }
}

void vfl_csv_number(FILE *csv, double value)
{
    fprintf(csv, isnan(value) ? "," : ",%.15g", value + 0.0);
}
