/* The top of the page: whether the fit can be trusted, and what the partners' data adds. */
#include "fl/output/report/sections.h"

#include <math.h>
#include <string.h>

static void write_badges(FILE *page, const vfl_run_record *record)
{
    size_t warnings = 0;

    fprintf(page, "<span class='badge %s after %zu pass%s</span>",
            record->converged ? "good'>Converged" : "bad'>Not converged: stopped", record->passes,
            record->passes == 1 ? "" : "es");
    for (const vfl_note_entry *note = record->notes->first; note != NULL; note = note->next)
        warnings += note->warning;
    if (warnings > 0)
        fprintf(page, "<a class='badge bad' href='#notes'>%zu warning%s</a>", warnings,
                warnings == 1 ? "" : "s");
    if (!record->federated)
        fputs("<span class='badge bad'>Plaintext fit</span>", page);
}

/* The family's main figure, or failing that the first one that is known. */
static const vfl_figure *known_figure(const vfl_metrics *metrics, vfl_family_kind family)
{
    if (isfinite(vfl_figure_value(vfl_main_figure(family), metrics)))
        return vfl_main_figure(family);
    for (const vfl_figure *figure = vfl_figures; figure < vfl_figures + VFL_FIGURES; figure++)
        if (vfl_figure_applies(figure, family) && isfinite(vfl_figure_value(figure, metrics)))
            return figure;
    return NULL;
}

static void write_headline(FILE *page, const vfl_results *results, const vfl_figure *figure)
{
    const vfl_evaluation *judged = vfl_report_judged(results);
    const double with = vfl_figure_value(figure, judged->model);
    const double alone = vfl_figure_value(figure, judged->baseline);
    const vfl_shown to = vfl_show_metric(with), from = vfl_show_metric(alone);
    const char *whose = results->model->hosts == 1 ? "partner’s" : "partners’";

    if (!isfinite(alone))
        fprintf(page, "<h1>The model’s %s is %s</h1>\n", figure->title, to.text);
    else if (strcmp(from.text, to.text) == 0)
        fprintf(page, "<h1>The %s data leaves %s at %s</h1>\n", whose, figure->title, to.text);
    else
        fprintf(page, "<h1>The %s data %s %s from %s to %s</h1>\n", whose,
                (with > alone) == figure->higher_is_better ? "improves" : "worsens", figure->title,
                from.text, to.text);
}

static void write_caveats(FILE *page, const vfl_results *results)
{
    const vfl_metrics *metrics = vfl_report_judged(results)->model;

    fprintf(page, "<p class='muted'>Measured on %s %s rows", vfl_show((double)metrics->rows).text,
            vfl_report_judged_name(results));
    fputs(results->validation.model != NULL
              ? ", which the fit did not see."
              : ", which flatters a model: validation rows give a fairer figure.",
          page);
    if (metrics->by_class != NULL)
        fputs(" Figures are means over the classes.", page);
    if (results->record->training.scores == NULL)
        fputs(" A host refused scoring, so only what follows from the loss is known.", page);
    fputs("</p>\n", page);
}

static void write_tile(FILE *page, vfl_shown value, const char *label)
{
    fprintf(page, "<div><b>%s</b>%s</div>", value.text, label);
}

static void write_tiles(FILE *page, const vfl_results *results)
{
    const vfl_run_record *record = results->record;
    const vfl_model *model = results->model;
    const size_t columns = vfl_model_estimates(model);

    fputs("<div class='tiles'>", page);
    write_tile(page, vfl_show((double)record->rows), "rows in common");
    write_tile(page, vfl_show((double)columns),
               model->guest ? "guest’s columns" : "host’s columns");
    write_tile(page, vfl_show((double)model->hosts), model->hosts == 1 ? "host" : "hosts");
    if (record->federated)
        fprintf(page, "<div><b>%u-bit</b>Paillier key</div>", results->job->key_bits);
    write_tile(page, vfl_show_seconds(record->total_seconds), "total time");
    fputs("</div>\n", page);
}

void vfl_report_verdict(FILE *page, const vfl_results *results)
{
    const vfl_model *model = results->model;
    const vfl_figure *figure =
        known_figure(vfl_report_judged(results)->model, model->labels.family);

    write_badges(page, results->record);
    if (figure != NULL)
        write_headline(page, results, figure);
    else
        vfl_html_between(page, "<h1>The part of the model that ", model->party, " holds</h1>\n");
    if (model->guest)
        write_caveats(page, results);
    else
        fputs("<p class='muted'>The guest has the labels, so only its report says how well the "
              "model predicts.</p>\n",
              page);
    if (!results->record->converged)
        fputs("<p><b>The coefficients may be far from the optimum.</b></p>\n", page);
    write_tiles(page, results);
}
