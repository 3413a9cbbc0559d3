#include "fl/output/report/publish.h"

#include "fl/output/report/report.h"
#include "fl/output/summary.h"

#include <math.h>
#include <stdlib.h>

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
                record->converged ? "converged" : "stopped without converging", record->passes,
                record->passes == 1 ? "" : "es", record->rows, record->total_seconds);
    announce_figure(text, speaker, figure, "training", &results->training);
    announce_figure(text, speaker, figure, "validation", &results->validation);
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

static vfl_status write_files(vfl_files *files, const vfl_results *results, vfl_error *err)
{
    FILE *page = NULL;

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
        status = write_files(&out->files, &results, err);
    if (status == VFL_OK && record->notes->speaker != NULL)
        status = word_announcement(&out->announcement, &results, err);
    vfl_arena_free(&arena);
    return status == VFL_OK ? vfl_files_flush(&out->files, err) : status;
}

vfl_status vfl_output_publish(vfl_staged *staged, vfl_status status, vfl_error *err)
{
    status = vfl_files_finish(&staged->files, status, err);
    if (status == VFL_OK && staged->announcement != NULL)
        fputs(staged->announcement, stderr);
    free(staged->announcement);
    return status;
}
