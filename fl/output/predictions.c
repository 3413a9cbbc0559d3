#include "fl/output/predictions.h"

#include "core/base/json.h"
#include "core/encode/bins.h"
#include "core/table/cell.h"
#include "fl/output/csv.h"
#include "fl/output/files.h"
#include "fl/output/scorecard.h"
#include "fl/output/summary.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define CHUNK_ROWS 8192
#define SUMMARY_FILE "prediction_summary.json"
#define SHIFTED 0.25 /* the usual mark for a stability index */

typedef struct {
    vfl_predictions is;
    const vfl_job_party *guest;
    size_t *position; /* of each of the file's rows among the matched and then the others, from 1;
                         or 0 */
} predictions;

static void write_header(FILE *csv, const predictions *all)
{
    const vfl_labels *labels = &all->is.model->labels;

    vfl_csv_id_header(csv, all->guest->table.id);
    fputs(all->is.matched.target.y != NULL ? ",prediction,label" : ",prediction", csv);
    for (size_t k = 0; vfl_labels_outcomes(labels) > 1 && k < labels->classes.count; k++) {
        fputc(',', csv);
        vfl_csv_cell(csv, "probability_", labels->classes.items[k]);
    }
    fputs(all->is.job->scorecard.wanted ? ",points" : "", csv);
    fputs(all->guest->guest_only ? ",matched" : "", csv);
    for (size_t k = 0; k < all->guest->reasons; k++)
        fprintf(csv, ",reason_%zu", k + 1);
    fputc('\n', csv);
}

static void write_label(FILE *csv, const vfl_labels *labels, double y, bool is_class)
{
    vfl_csv_number(csv, is_class ? NAN : y);
    if (is_class && !isnan(y))
        vfl_csv_cell(csv, "", labels->classes.items[(size_t)y]);
}

double vfl_prediction_at(const vfl_labels *labels, const vfl_predicted *predicted, size_t row)
{
    if (vfl_labels_outcomes(labels) > 1)
        return (double)vfl_predicted_class(labels, predicted->scores, predicted->rows.count, row);
    return vfl_family_of(labels->family)->mean(predicted->scores[row]);
}

static void write_row(FILE *csv, const predictions *all, size_t file_row)
{
    const vfl_labels *labels = &all->is.model->labels;
    const bool matched = all->position[file_row] <= all->is.matched.rows.count;
    const vfl_predicted *from = matched ? &all->is.matched : &all->is.alone;
    const size_t outcomes = vfl_labels_outcomes(labels),
                 row = all->position[file_row] - 1 - (matched ? 0 : all->is.matched.rows.count);

    vfl_csv_id(csv, vfl_id_at(all->is.ids, file_row));
    write_label(csv, labels, vfl_prediction_at(labels, from, row), outcomes > 1);
    if (from->target.y != NULL)
        write_label(csv, labels, from->target.y[row],
                    labels->family == VFL_BINOMIAL && !labels->proportions);
    for (size_t k = 0; outcomes > 1 && k < outcomes; k++)
        vfl_csv_number(
            csv, vfl_family_of(labels->family)->mean(from->scores[k * from->rows.count + row]));
    if (all->is.job->scorecard.wanted)
        vfl_csv_number(csv, vfl_points(all->is.job, from->scores[row]));
    if (all->guest->guest_only)
        fputs(matched ? ",true" : ",false", csv);
    for (size_t k = 0; k < all->guest->reasons; k++) {
        const uint32_t column = from->reasons[row * all->guest->reasons + k].column;
        fputc(',', csv);
        vfl_csv_cell(csv, "", column != VFL_NO_REASON ? all->is.reasons.items[column] : "");
    }
    fputc('\n', csv);
}

/* The text of the rows from `first`, which the caller frees, even after a failure. */
static bool format_chunk(char **text, size_t *length, const predictions *all, size_t first)
{
    FILE *memory = open_memstream(text, length);

    if (memory == NULL)
        return false;
    for (size_t i = first; i < vfl_min(first + CHUNK_ROWS, all->is.ids.count); i++)
        if (all->position[i] != 0)
            write_row(memory, all, i);
    const bool whole = !ferror(memory);
    return fclose(memory) == 0 && whole && *text != NULL;
}

/* Printing numbers is the slow part, so every thread takes a share. */
static vfl_status write_rows(FILE *csv, const predictions *all, vfl_error *err)
{
    bool whole = true;

#pragma omp parallel for ordered schedule(dynamic) if (all->is.ids.count > CHUNK_ROWS)
    for (size_t first = 0; first < all->is.ids.count; first += CHUNK_ROWS) {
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
    vfl_csv_id_header(csv, all->guest->table.id);
    fputc('\n', csv);
    for (size_t i = 0; i < all->is.ids.count; i++) {
        if (all->position[i] != 0 && all->position[i] <= all->is.matched.rows.count)
            continue;
        vfl_csv_id(csv, vfl_id_at(all->is.ids, i));
        fputc('\n', csv);
    }
}

static vfl_status write_summary(vfl_files *files, vfl_arena *arena, const vfl_predictions *all,
                                vfl_notes *notes, vfl_error *err)
{
    const vfl_labels *labels = &all->model->labels;
    const vfl_figure *figure = vfl_main_figure(labels->family);
    vfl_metrics metrics, alone;

    VFL_TRY(vfl_metrics_of_scores(&metrics, arena, labels, &all->matched.target,
                                  all->matched.scores, err));
    if (all->alone.rows.count > 0)
        VFL_TRY(vfl_metrics_of_scores(&alone, arena, labels, &all->alone.target, all->alone.scores,
                                      err));
    if (isfinite(vfl_figure_value(figure, &metrics)))
        vfl_note(notes, "%s %.4f on the %zu rows that have a label", figure->title,
                 vfl_figure_value(figure, &metrics), metrics.rows);
    cJSON *json = vfl_prediction_summary(all->model, all->matched.rows.count,
                                         all->ids.count - all->matched.rows.count, &metrics,
                                         all->alone.rows.count > 0 ? &alone : NULL, notes);
    return vfl_files_add_json(files, SUMMARY_FILE, json, err);
}

static vfl_status write_record(vfl_files *files, const vfl_predictions *all, vfl_error *err)
{
    cJSON *json = vfl_record_json(all->job, "predict", all->model->run, all->origin);
    bool ok = true;
    cJSON *drift = vfl_json_put(&ok, json, "stability_index", cJSON_CreateObject());

    for (size_t party = VFL_GUEST; party < all->job->party_count; party++)
        vfl_json_put_number(&ok, drift, all->job->parties[party].name, all->drift[party]);
    if (ok)
        return vfl_files_add_json(files, "prediction_record.json", json, err);
    cJSON_Delete(json);
    return vfl_no_memory(err);
}

static vfl_status write_files(vfl_files *files, vfl_arena *arena, const predictions *all,
                              vfl_notes *notes, vfl_error *err)
{
    FILE *csv = NULL;

    if (all->is.matched.target.y != NULL)
        VFL_TRY(write_summary(files, arena, &all->is, notes, err));
    VFL_TRY(write_record(files, &all->is, err));
    VFL_TRY(vfl_files_add(files, &csv, "unmatched.csv", err));
    write_unmatched(csv, all);
    VFL_TRY(vfl_files_add(files, &csv, "predictions.csv", err));
    write_header(csv, all);
    return write_rows(csv, all, err);
}

static vfl_files files_of(const vfl_job *job, const char *party)
{
    return (vfl_files){.output = job->predictions != NULL ? job->predictions : job->output,
                       .party = party};
}

static vfl_status output(const vfl_predictions *given, vfl_arena *arena, vfl_notes *notes,
                         vfl_error *err)
{
    vfl_files files = files_of(given->job, given->model->party);
    const size_t ids = given->ids.count, matched = given->matched.rows.count,
                 scored = matched + given->alone.rows.count;
    const predictions all = {*given, &given->job->parties[VFL_GUEST], VFL_NEW(arena, size_t, ids)};
    const char *summary = vfl_arena_printf(arena, "%s/%s/" SUMMARY_FILE, files.output, files.party);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < scored; i++)
        all.position[i < matched ? given->matched.rows.index[i]
                                 : given->alone.rows.index[i - matched]] = i + 1;
    if (scored < ids)
        vfl_warn(notes,
                 "%zu of %zu ids were not scored, because a host lacks them: see unmatched.csv",
                 ids - scored, ids);
    if (matched < scored)
        vfl_note(notes,
                 "%zu of %zu ids were scored by the guest's own model, because a host lacks them",
                 scored - matched, ids);
    VFL_TRY(vfl_files_finish(&files, write_files(&files, arena, &all, notes, err), err));
    if (given->matched.target.y == NULL)
        unlink(summary); /* an earlier one describes other predictions */
    vfl_note(notes, "wrote %zu predictions to %s/%s/predictions.csv", scored, files.output,
             files.party);
    return VFL_OK;
}

vfl_status vfl_output_predictions(const vfl_predictions *all, vfl_notes *notes, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = output(all, &arena, notes, err);

    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_output_drift(const vfl_job *job, const char *party, const vfl_drift *drift,
                            vfl_notes *notes, vfl_error *err)
{
    vfl_files files = files_of(job, party);
    vfl_listing shifted = {0};
    FILE *csv = NULL;
    const vfl_status status = vfl_files_add(&files, &csv, "drift.csv", err);

    if (status == VFL_OK)
        fputs("column,stability_index\n", csv);
    for (size_t c = 0; c < vfl_encoder_columns(drift->encoder) && status == VFL_OK; c++) {
        const vfl_column_summary column = vfl_column_about(drift->encoder, c);
        vfl_csv_cell(csv, "", column.name);
        vfl_csv_number(csv, vfl_drift_index(drift, c));
        fputc('\n', csv);
        if (vfl_drift_index(drift, c) > SHIFTED + 3 * (double)column.bins / drift->rows &&
            drift->rows >= VFL_DRIFT_ROWS)
            vfl_listing_add(&shifted, column.name, 0);
    }
    if (shifted.count > 0)
        vfl_warn(notes, "these columns %s (see drift.csv): %s",
                 drift->whole_file
                     ? "differ between the whole file and the rows that were trained on"
                     : "have shifted since training",
                 shifted.text);
    return vfl_files_finish(&files, status, err);
}
