#include "fl/output/report/report.h"

#include "fl/output/report/chart.h"
#include "fl/output/report/sections.h"

static void write_head(FILE *page, const vfl_results *results)
{
    const vfl_model *model = results->model;
    const bool taylor = model->labels.family == VFL_BINOMIAL && results->job->model.taylor &&
                        results->record->federated;

    fputs("<!DOCTYPE html>\n<html lang='en'>\n<head>\n<meta charset='utf-8'>\n"
          "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
          "<meta http-equiv='Content-Security-Policy' "
          "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
          page);
    vfl_html_between(page, "<title>vfl report for ", model->party, "</title>\n");
    vfl_html_style(page);
    vfl_html_between(page, "</head>\n<body>\n<div class='muted'><b>vfl</b> report for ",
                     model->party, " · ");
    fprintf(page, "%s regression%s%s", vfl_family_of(model->labels.family)->title,
            vfl_labels_outcomes(&model->labels) > 1 ? ", one-vs-rest" : "",
            taylor ? ", with the Taylor approximation" : "");
    if (vfl_model_has_coefficients(model))
        fprintf(page, " · l2 = %g, l1 = %g", model->l2, model->l1);
    const vfl_timestamp now = vfl_timestamp_now();
    fprintf(page, " · <time>%.10s %.5s UTC</time></div>\n", now.text, now.text + 11);
}

static void write_time(FILE *page, const vfl_run_record *record, bool guest)
{
    const char *const places[] = {record->device, record->back_end, record->hardware};
    const char *const titles[] = {" Device: ", " Back end: ", " Hardware: "};

    fprintf(page, "<h2>Time</h2>\n<p class='muted'>The run took %s.",
            vfl_show_seconds(record->total_seconds).text);
    if (record->pass_seconds > 0)
        fprintf(page, " The median pass took %s.", vfl_show_seconds(record->pass_seconds).text);
    if (guest && record->bytes_sent > 0)
        fprintf(page, " The parties sent %s.", vfl_show_bytes((double)record->bytes_sent).text);
    for (size_t i = 0; i < VFL_COUNT(places); i++)
        if (places[i] != NULL && *places[i] != '\0')
            vfl_html_between(page, titles[i], places[i], ".");
    fputs("</p>\n<div class='table'><table class='narrow'><tbody>\n", page);
    for (size_t i = 0; i < record->phase_count; i++) {
        const vfl_phase *phase = &record->phases[i];
        vfl_html_between(page, "<tr><th class='title'>", phase->name, "</th>");
        vfl_chart_bar(page, (vfl_range){0, record->total_seconds}, phase->seconds);
        fprintf(page, "<td>%s</td></tr>\n", vfl_show_seconds(phase->seconds).text);
    }
    fputs("</tbody></table></div>\n", page);
}

static void list_notes(FILE *page, const vfl_notes *notes, bool warnings)
{
    fputs(warnings ? "<ul class='warnings'>\n" : "<ul>\n", page);
    for (const vfl_note_entry *note = notes->first; note != NULL; note = note->next)
        if (note->warning == warnings)
            vfl_html_between(page, warnings ? "<li class='bad'>" : "<li>", note->text, "</li>\n");
    fputs("</ul>\n", page);
}

vfl_status vfl_report_write(FILE *page, const vfl_results *results, vfl_error *err)
{
    const vfl_notes *notes = results->record->notes;
    vfl_arena arena = {0};

    write_head(page, results);
    vfl_report_headline(page, &arena, results);
    if (results->model->guest) {
        vfl_report_curves(page, &arena, results);
        vfl_report_metrics(page, results);
        vfl_report_worth(page, results);
        vfl_report_cutoffs(page, results);
        vfl_report_segments(page, results);
        vfl_report_stability(page, &arena, results);
        vfl_report_cross_validation(page, results);
    }
    vfl_report_scorecard(page, &arena, results);
    vfl_report_bins(page, &arena, results);
    vfl_report_coefficients(page, &arena, results);
    vfl_report_settings(page, &arena, results);
    write_time(page, results->record, results->model->guest);
    if (notes->first != NULL) {
        fputs("<h2 id='notes'>Warnings and notes</h2>\n", page);
        list_notes(page, notes, true);
        list_notes(page, notes, false);
    }
    vfl_report_disclosure(page, results);
    vfl_report_other_coefficients(page, &arena, results);
    vfl_html_between(page, "<footer>vfl " VFL_VERSION " · run ", results->model->run,
                     "</footer>\n</body>\n</html>\n");

    const vfl_status status = vfl_arena_check(&arena, err);
    vfl_arena_free(&arena);
    return status;
}
