#include "fl/output/report/publish.h"

#include "core/base/log.h"
#include "core/encode/bins.h"
#include "fl/output/csv.h"
#include "fl/output/report/report.h"
#include "fl/output/runs.h"
#include "fl/output/scorecard.h"
#include "fl/output/sql.h"
#include "fl/output/summary.h"
#include "fl/output/validation.h"
#include "fl/output/verdict.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void announce_figure(FILE *text, const char *speaker, const vfl_figure *figure,
                            const char *rows, const vfl_evaluation *evaluation)
{
    const double value = vfl_figure_value(figure, evaluation->model);
    const double alone = vfl_figure_value(figure, evaluation->baseline);
    char aside[64] = "";

    if (isfinite(alone))
        snprintf(aside, sizeof aside, " (%.4f from the guest's columns alone)", alone);
    if (isfinite(value))
        fprintf(text, "%s: %s %.4f on the %s rows%s\n", speaker, figure->title, value, rows, aside);
}

static void announce_verdict(FILE *text, const char *speaker, const vfl_results *results)
{
    const vfl_model_verdict verdict = vfl_verdict_of(results);
    const vfl_gain advantage = results->advantage;

    if (verdict.claim[0] == '\0')
        return;
    fprintf(text, "%s: %s, with %s %.4f against %.4f", speaker, verdict.claim,
            vfl_main_figure(results->model->labels.family)->title, advantage.with, advantage.alone);
    if (isfinite(advantage.low))
        fprintf(text, " (95%% interval of the gain: %.4g to %.4g)", advantage.low, advantage.high);
    fputc('\n', text);
    if (verdict.advice_count > 0)
        fprintf(text, "%s: %s\n", speaker, verdict.advice[0]);
}

static vfl_status word_announcement(char **out, const vfl_results *results, vfl_error *err)
{
    const vfl_run_record *record = results->record;
    const vfl_figure *figure = vfl_main_figure(results->model->labels.family);
    const char *speaker = record->notes->speaker, *party = results->model->party;
    size_t length = 0;
    FILE *text = open_memstream(out, &length);

    if (text == NULL)
        return vfl_no_memory(err);
    if (results->model->guest)
        fprintf(text, "%s: %s after %zu pass%s on %zu rows, in %.2f s\n", speaker,
                record->converged         ? "converged"
                : results->model->settled ? "finished its mini-batches"
                                          : "stopped without converging",
                record->passes, record->passes == 1 ? "" : "es", record->rows,
                record->total_seconds);
    announce_figure(text, speaker, figure, "training", &results->training);
    announce_figure(text, speaker, figure, "validation", &results->validation);
    if (results->model->guest && isfinite(results->uplift.low))
        fprintf(text, "%s: the hosts' columns gain %.4g in %s (95%% interval: %.4g to %.4g)%s\n",
                speaker, results->uplift.gain, figure->title, results->uplift.low,
                results->uplift.high, record->revisits ? ", in a trial on unseen people" : "");
    else if (results->model->guest && record->revisits)
        fprintf(text,
                "%s: the later rows are of people who were trained on, so they cannot show what "
                "the hosts add; set validation.fraction too\n",
                speaker);
    if (results->model->guest && record->noisy)
        fprintf(text,
                "%s: both models have the labels' noise, which takes the guest's own from an AUC "
                "of %.4f to %.4f\n",
                speaker, results->noise_cost.with, results->noise_cost.alone);
    announce_verdict(text, speaker, results);
    fprintf(text, "%s: wrote model.json%s and report.html in %s/%s\n", speaker,
            results->model->guest ? ", summary.json" : "", results->job->output, party);
    return fclose(text) == 0 ? VFL_OK : vfl_no_memory(err);
}

/* JSON cannot hold such a number, and the previous model is worth more than this one. */
static vfl_status check_finite(const vfl_model *model, vfl_error *err)
{
    for (size_t k = 0; k < vfl_labels_outcomes(&model->labels); k++)
        if (!isfinite(vfl_model_offset(model, k)))
            return vfl_fail(err, VFL_ENUMERIC, "the coefficients of %s are not finite numbers",
                            model->party);
    return VFL_OK;
}

static vfl_status write_tables(vfl_files *files, vfl_arena *arena, const vfl_results *results,
                               vfl_error *err)
{
    const vfl_model *model = results->model;
    const vfl_ids held_out = results->record->held_out;
    FILE *csv = NULL;

    if (vfl_encoder_is_binned(model->encoder)) {
        VFL_TRY(vfl_files_add(files, &csv, "bins.csv", err));
        vfl_write_bins(csv, arena, model->encoder);
    }
    if (results->record->host_bins.count > 0) {
        VFL_TRY(vfl_files_add(files, &csv, "host_bins.csv", err));
        vfl_write_host_bins(csv, results->job, results->record->host_bins);
    }
    if (results->job->scorecard.wanted && vfl_model_has_coefficients(model)) {
        VFL_TRY(vfl_files_add(files, &csv, "scorecard.csv", err));
        vfl_write_scorecard(csv, arena, results->job, model);
    }
    if (vfl_has_host_scorecard(results->job, model)) {
        VFL_TRY(vfl_files_add(files, &csv, "host_scorecard.csv", err));
        vfl_write_host_scorecard(csv, arena, results->job, model);
    }
    if (model->guest && held_out.count > 0) {
        VFL_TRY(vfl_files_add(files, &csv, "held_out.csv", err));
        vfl_csv_id_header(csv, results->job->parties[VFL_GUEST].table.id);
        for (size_t i = 0; fputc('\n', csv) != EOF && i < held_out.count; i++)
            vfl_csv_id(csv, vfl_id_at(held_out, i));
    }
    return vfl_arena_check(arena, err);
}

/* The guest's other files for a validator. */
static vfl_status write_validation(vfl_files *files, const vfl_results *results, vfl_error *err)
{
    FILE *file = NULL;

    if (results->model->labels.classes.count == 2) {
        VFL_TRY(vfl_files_add(files, &file, "cutoffs.csv", err));
        vfl_write_cutoffs(file, results);
    }
    if (results->record->segments.count > 0) {
        VFL_TRY(vfl_files_add(files, &file, "segments.csv", err));
        vfl_write_segments(file, results);
    }
    if (results->record->drift != NULL) {
        VFL_TRY(vfl_files_add(files, &file, "stability.csv", err));
        vfl_write_stability(file, results);
    }
    if (!vfl_scorecard_has_sql(results->job, results->model))
        return VFL_OK;
    VFL_TRY(vfl_files_add(files, &file, "scorecard.sql", err));
    return vfl_write_scorecard_sql(file, results->job, results->model, err);
}

static vfl_status write_files(vfl_files *files, vfl_arena *arena, const vfl_results *results,
                              vfl_error *err)
{
    const vfl_run_record *record = results->record;
    FILE *page = NULL;

    VFL_TRY(write_tables(files, arena, results, err));
    if (results->model->guest)
        VFL_TRY(write_validation(files, results, err));
    if (record->origin != NULL)
        VFL_TRY(
            vfl_files_add_json(files, "record.json",
                               vfl_record_json(results->job, record->federated ? "train" : "fit",
                                               results->model->run, record->origin),
                               err));

    VFL_TRY(vfl_files_add(files, &page, "report.html", err));
    VFL_TRY(vfl_report_write(page, results, err));
    if (results->model->guest)
        VFL_TRY(vfl_files_add_json(files, "summary.json", vfl_training_summary(results), err));
    /* Last, so that any failure leaves the previous model. */
    return vfl_files_add_json(files, "model.json", vfl_model_to_json(results->model), err);
}

vfl_status vfl_output_stage(vfl_staged *out, const vfl_job *job, const vfl_model *model,
                            const vfl_run_record *record, vfl_error *err)
{
    vfl_results results = {.job = job, .model = model, .record = record};
    vfl_arena arena = {0};

    *out = (vfl_staged){.files = {.output = job->output, .party = model->party}};
    VFL_TRY(check_finite(model, err));
    vfl_status status = vfl_results_evaluate(&results, &arena, err);
    if (status == VFL_OK)
        status = write_files(&out->files, &arena, &results, err);
    if (status == VFL_OK && record->notes->speaker != NULL)
        status = word_announcement(&out->announcement, &results, err);
    vfl_arena_free(&arena);
    VFL_TRY(status);
    VFL_TRY(vfl_files_flush(&out->files, err));
    return vfl_run_keep(job->output, model->party, err);
}

/* What described the earlier model goes, and its predictions are kept under another name. */
static void clear_stale(const vfl_files *files)
{
    static const char *const tables[] = {
        "bins.csv",    "host_bins.csv", "scorecard.csv", "host_scorecard.csv", "scorecard.sql",
        "cutoffs.csv", "segments.csv",  "stability.csv", "held_out.csv",       "drift.csv"};
    static const char *const kept[] = {"predictions.csv", "unmatched.csv",
                                       "prediction_summary.json", "prediction_record.json"};
    char path[PATH_MAX], stale[PATH_MAX];

    for (size_t k = 0; k < VFL_COUNT(tables); k++) {
        bool fresh = false;
        snprintf(path, sizeof path, "%s/%s/%s", files->output, files->party, tables[k]);
        for (size_t i = 0; i < files->count; i++)
            fresh |= strcmp(files->items[i].path, path) == 0;
        if (!fresh)
            unlink(path);
    }
    for (size_t k = 0; k < VFL_COUNT(kept); k++) {
        snprintf(path, sizeof path, "%s/%s/%s", files->output, files->party, kept[k]);
        snprintf(stale, sizeof stale, "%s/%s/stale_%s", files->output, files->party, kept[k]);
        rename(path, stale);
    }
}

/* Each line starts with its speaker. */
static void announce(char *lines)
{
    for (char *line = NULL; (line = strsep(&lines, "\n")) != NULL && line[0] != '\0';) {
        const char *speaker = strsep(&line, ":");
        vfl_log(speaker, "%s", line + 1);
    }
}

vfl_status vfl_output_publish(vfl_staged *staged, vfl_status status, vfl_error *err)
{
    status = vfl_files_finish(&staged->files, status, err);
    if (status == VFL_OK && staged->files.count > 0)
        clear_stale(&staged->files);
    if (status == VFL_OK && staged->announcement != NULL)
        announce(staged->announcement);
    free(staged->announcement);
    return status;
}
