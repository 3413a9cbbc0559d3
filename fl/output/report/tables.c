/* The metrics, the confusion matrix and cross-validation, as tables. */
#include "fl/output/report/chart.h"
#include "fl/output/report/sections.h"

#define MAX_CONFUSION_CLASSES 12 /* more would not fit across a page */

static void write_figures(FILE *page, vfl_family_kind family, const char *rows, const char *model,
                          const vfl_metrics *metrics, bool marked)
{
    if (metrics == NULL)
        return;
    fprintf(page, "<tr%s><th>%s, %s rows</th>", marked ? " class='marked'" : "", model, rows);
    for (const vfl_figure *figure = vfl_figures; figure < vfl_figures + VFL_FIGURES; figure++)
        if (vfl_figure_applies(figure, family))
            fprintf(page, "<td>%s</td>", vfl_show_metric(vfl_figure_value(figure, metrics)).text);
    fputs("</tr>\n", page);
}

static void write_comparison(FILE *page, const vfl_results *results)
{
    const vfl_family_kind family = results->model->labels.family;
    const vfl_evaluation *training = &results->training, *validation = &results->validation;
    const char *name = vfl_report_model_name(results);

    fputs("<div class='table'><table><thead><tr><th>Model</th>", page);
    for (const vfl_figure *figure = vfl_figures; figure < vfl_figures + VFL_FIGURES; figure++)
        if (vfl_figure_applies(figure, family))
            fprintf(page, "<th class='title'>%s</th>", figure->title);
    fputs("</tr></thead><tbody>\n", page);
    write_figures(page, family, "validation", name, validation->model, true);
    for (size_t c = 0; c < VFL_CHALLENGERS; c++) {
        const vfl_metrics *metrics = validation->challengers[c];
        /* Under label privacy, the baseline has the noise and the challenger has none. */
        if (c == VFL_GUEST_ALONE && metrics != validation->baseline)
            write_figures(page, family, "validation", "Guest alone, with the noise",
                          validation->baseline, false);
        write_figures(page, family, "validation", vfl_challengers_named[c].title, metrics, false);
    }
    write_figures(page, family, "training", name, training->model, validation->model == NULL);
    write_figures(page, family, "training", "Guest alone", training->baseline, false);
    fputs("</tbody></table></div>\n", page);
}

static void write_classes(FILE *page, const vfl_evaluation *judged, vfl_names classes)
{
    fputs("<h3>Each class against the rest</h3>\n<div class='table'><table><thead><tr>"
          "<th>Class</th><th>AUC</th><th>AUC, guest alone</th><th>KS</th><th>Log-loss</th>"
          "<th>Brier score</th></tr></thead><tbody>\n",
          page);
    for (size_t k = 0; k < classes.count; k++) {
        const vfl_outcome_metrics *one = &judged->model->by_class[k];
        const double alone = judged->baseline != NULL ? judged->baseline->by_class[k].auc : NAN;
        vfl_html_between(page, "<tr><th>", classes.items[k], "</th>");
        fprintf(page, "<td>%s</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
                isnan(one->auc) ? "undefined" : vfl_show_metric(one->auc).text,
                vfl_show_metric(alone).text, vfl_show_metric(one->ks).text,
                vfl_show_metric(one->log_loss).text, vfl_show_metric(one->brier).text);
    }
    fputs("</tbody></table></div>\n", page);
}

static void write_confusion(FILE *page, const double *confusion, vfl_names classes,
                            const char *rows)
{
    fprintf(page,
            "<h3>Confusion matrix</h3>\n<p class='muted'>Each of the %s rows is given its "
            "most likely class.</p>\n<div class='table'><table class='narrow'><thead><tr>"
            "<th>Label</th>",
            rows);
    for (size_t p = 0; p < classes.count; p++)
        vfl_html_between(page, "<th>Predicted ", classes.items[p], "</th>");
    fputs("</tr></thead><tbody>\n", page);
    for (size_t t = 0; t < classes.count; t++) {
        vfl_html_between(page, "<tr><th>", classes.items[t], "</th>");
        for (size_t p = 0; p < classes.count; p++)
            fprintf(page, "<td%s>%s</td>", p == t ? " class='marked'" : "",
                    vfl_show(confusion[t * classes.count + p]).text);
        fputs("</tr>\n", page);
    }
    fputs("</tbody></table></div>\n", page);
}

void vfl_report_metrics(FILE *page, const vfl_results *results)
{
    const vfl_evaluation *judged = vfl_results_judged(results);
    const vfl_names classes = results->model->labels.classes;

    write_comparison(page, results);
    if (judged->model->by_class != NULL)
        write_classes(page, judged, classes);
    if (judged->model->confusion != NULL && classes.count <= MAX_CONFUSION_CLASSES)
        write_confusion(page, judged->model->confusion, classes, vfl_report_judged_name(results));
}

static vfl_range spread(const vfl_candidate *candidate)
{
    return (vfl_range){candidate->loss - candidate->loss_error,
                       candidate->loss + candidate->loss_error};
}

void vfl_report_cross_validation(FILE *page, const vfl_results *results)
{
    const vfl_candidate *candidates = results->record->candidates;
    const size_t count = results->record->candidate_count;
    vfl_range range = VFL_NO_RANGE;

    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        vfl_range_include(&range, candidates[i].loss);
        vfl_range_include(&range, spread(&candidates[i]).low);
        vfl_range_include(&range, spread(&candidates[i]).high);
    }
    fprintf(page,
            "<h2>Cross-validation</h2>\n<p class='muted'>The mean loss on held-out rows, over %zu "
            "folds. Lower is better.</p>\n<div class='table'><table><thead><tr><th>Penalties</th>"
            "<th class='plot'>Loss, ± one standard error</th><th>Loss</th>"
            "<th>Standard error</th></tr></thead><tbody>\n",
            results->job->validation.folds);
    for (const vfl_candidate *one = candidates; one < candidates + count; one++) {
        fprintf(page, "<tr%s><th>l2 = %g, l1 = %g%s</th>", one->chosen ? " class='marked'" : "",
                one->l2, one->l1, one->chosen ? " (chosen)" : "");
        vfl_chart_interval(page, range, one->loss, spread(one));
        fprintf(page, "<td>%s</td><td>%s</td></tr>\n", vfl_show_metric(one->loss).text,
                vfl_show_metric(one->loss_error).text);
    }
    fputs("</tbody></table></div>\n", page);
}
