/* What the guest writes after `vfl predict`. */
#include "fl/output/files.h"
#include "fl/output/summary.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHUNK_ROWS 8192
#define SUMMARY_FILE "prediction_summary.json"

typedef struct {
    const vfl_model *model;
    vfl_ids ids;
    const vfl_scored *scored;
    size_t *position; /* of each of the file's rows among the scored ones, from 1; or 0 */
} predictions;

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

/* One cell: `prefix`, which is our own, and then the user's text. */
static void write_cell(FILE *csv, const char *prefix, const char *text)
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

static void write_header(FILE *csv, const predictions *all)
{
    const vfl_labels *labels = &all->model->labels;

    fputs(all->scored->target.y != NULL ? "id,prediction,label" : "id,prediction", csv);
    for (size_t k = 0; vfl_labels_outcomes(labels) > 1 && k < labels->classes.count; k++) {
        fputc(',', csv);
        write_cell(csv, "probability_", labels->classes.items[k]);
    }
    fputc('\n', csv);
}

static void write_label(FILE *csv, const vfl_labels *labels, double y)
{
    fputc(',', csv);
    if (isnan(y))
        return;
    if (labels->family == VFL_BINOMIAL)
        write_cell(csv, "", labels->classes.items[(size_t)y]);
    else
        fprintf(csv, "%.15g", y);
}

static void write_row(FILE *csv, const predictions *all, size_t file_row)
{
    const vfl_labels *labels = &all->model->labels;
    const vfl_family *family = vfl_family_of(labels->family);
    const vfl_target *target = &all->scored->target;
    const double *scores = all->scored->scores;
    const size_t outcomes = vfl_labels_outcomes(labels), row = all->position[file_row] - 1;

    write_cell(csv, "", all->ids.text + all->ids.start[file_row]);
    if (outcomes == 1)
        fprintf(csv, ",%.15g", family->mean(scores[row]));
    else
        write_label(csv, labels, (double)vfl_predicted_class(labels, scores, target->rows, row));
    if (target->y != NULL)
        write_label(csv, labels, target->y[row]);
    for (size_t k = 0; outcomes > 1 && k < outcomes; k++)
        fprintf(csv, ",%.15g", family->mean(scores[k * target->rows + row]));
    fputc('\n', csv);
}

/* The text of the rows from `first`, which the caller frees, even after a failure. */
static bool format_chunk(char **text, size_t *length, const predictions *all, size_t first)
{
    FILE *memory = open_memstream(text, length);

    if (memory == NULL)
        return false;
    for (size_t i = first; i < vfl_min(first + CHUNK_ROWS, all->ids.count); i++)
        if (all->position[i] != 0)
            write_row(memory, all, i);
    const bool whole = !ferror(memory);
    return fclose(memory) == 0 && whole && *text != NULL;
}

/* Printing numbers is the slow part, so every thread takes a share. */
static vfl_status write_rows(FILE *csv, const predictions *all, vfl_error *err)
{
    bool whole = true;

#pragma omp parallel for ordered schedule(dynamic) if (all->ids.count > CHUNK_ROWS)
    for (size_t first = 0; first < all->ids.count; first += CHUNK_ROWS) {
        char *text = NULL;
        size_t length = 0;
        const bool formatted = format_chunk(&text, &length, all, first);
#pragma omp ordered
        {
            whole &= formatted;
            if (formatted)
                fwrite(text, 1, length, csv);
        }
        free(text);
    }
    return whole ? VFL_OK : vfl_no_memory(err);
}

static void write_unmatched(FILE *csv, const predictions *all)
{
    fputs("id\n", csv);
    for (size_t i = 0; i < all->ids.count; i++) {
        if (all->position[i] != 0)
            continue;
        write_cell(csv, "", all->ids.text + all->ids.start[i]);
        fputc('\n', csv);
    }
}

static vfl_status write_summary(vfl_files *files, vfl_arena *arena, const predictions *all,
                                vfl_notes *notes, vfl_error *err)
{
    const vfl_labels *labels = &all->model->labels;
    const vfl_target *target = &all->scored->target;
    const vfl_figure *figure = vfl_main_figure(labels->family);
    vfl_metrics metrics;

    VFL_TRY(vfl_metrics_of_scores(&metrics, arena, labels, target, all->scored->scores, err));
    if (isfinite(vfl_figure_value(figure, &metrics)))
        vfl_note(notes, "%s %.4f on the %zu rows that have a label", figure->title,
                 vfl_figure_value(figure, &metrics), metrics.rows);
    cJSON *json = vfl_prediction_summary(all->model, target->rows, all->ids.count - target->rows,
                                         &metrics, notes);
    return vfl_files_add_json(files, SUMMARY_FILE, json, err);
}

static vfl_status write_files(vfl_files *files, vfl_arena *arena, const predictions *all,
                              vfl_notes *notes, vfl_error *err)
{
    FILE *csv = NULL;

    if (all->scored->target.y != NULL)
        VFL_TRY(write_summary(files, arena, all, notes, err));
    VFL_TRY(vfl_files_add(files, &csv, "unmatched.csv", err));
    write_unmatched(csv, all);
    VFL_TRY(vfl_files_add(files, &csv, "predictions.csv", err));
    write_header(csv, all);
    return write_rows(csv, all, err);
}

vfl_status vfl_output_predictions(const vfl_job *job, const vfl_model *model, vfl_ids ids,
                                  vfl_rows rows, const vfl_scored *scored, vfl_notes *notes,
                                  vfl_error *err)
{
    vfl_files files = {.output = job->output, .party = model->party};
    vfl_arena arena = {0};
    const predictions all = {model, ids, scored, VFL_NEW(&arena, size_t, ids.count)};
    const char *summary =
        vfl_arena_printf(&arena, "%s/%s/" SUMMARY_FILE, job->output, model->party);
    vfl_status status = vfl_arena_check(&arena, err);

    if (status != VFL_OK)
        goto done;
    for (size_t i = 0; i < rows.count; i++)
        all.position[rows.index[i]] = i + 1;
    if (rows.count < ids.count)
        vfl_warn(notes,
                 "%zu of %zu ids were not scored, because a host lacks them: see unmatched.csv",
                 ids.count - rows.count, ids.count);
    status = vfl_files_finish(&files, write_files(&files, &arena, &all, notes, err), err);
    if (status != VFL_OK)
        goto done;
    if (scored->target.y == NULL)
        unlink(summary); /* an earlier one describes other predictions */
    vfl_note(notes, "wrote %zu predictions to %s/%s/predictions.csv", rows.count, job->output,
             model->party);
done:
    vfl_arena_free(&arena);
    return status;
}
