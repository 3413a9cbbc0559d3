/* The top of the page: whether the fit can be trusted, and what the partners' data adds. */
#include "fl/output/report/sections.h"

#include <math.h>
#include <string.h>

static void write_badges(FILE *page, const vfl_run_record *record, const vfl_model *model)
{
    size_t warnings = 0;

    fprintf(page, "<span class='badge %s after %zu pass%s</span>",
            !vfl_model_has_coefficients(model) ? "good'>Finished"
            : record->converged                ? "good'>Converged"
            : model->settled                   ? "good'>Finished its mini-batches"
                                               : "bad'>Not converged: stopped",
            record->passes, record->passes == 1 ? "" : "es");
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
    const vfl_evaluation *judged = vfl_results_judged(results);
    const bool tried = results->record->revisits && isfinite(results->uplift.gain);
    const double with = tried ? results->uplift.with : vfl_figure_value(figure, judged->model);
    const double alone = results->record->revisits ? results->uplift.alone
                                                   : vfl_figure_value(figure, judged->baseline);
    const vfl_shown to = vfl_show_metric(with), from = vfl_show_metric(alone);
    const char *whose = results->model->hosts == 1 ? "partner’s" : "partners’";

    if (!isfinite(alone))
        fprintf(page, "<h1>The model’s %s is %s</h1>\n", figure->title, to.text);
    else if (results->uplift.low <= 0 && results->uplift.high >= 0)
        fprintf(
            page,
            "<h1>The %s data makes no clear difference: %s is %s with it, and %s without</h1>\n",
            whose, figure->title, to.text, from.text);
    else if (strcmp(from.text, to.text) == 0)
        fprintf(page, "<h1>The %s data leaves %s at %s</h1>\n", whose, figure->title, to.text);
    else
        fprintf(page, "<h1>The %s data %s %s from %s to %s</h1>\n", whose,
                (with > alone) == figure->higher_is_better ? "improves" : "worsens", figure->title,
                from.text, to.text);
}

static void write_caveats(FILE *page, const vfl_results *results)
{
    const vfl_metrics *metrics = vfl_results_judged(results)->model;

    fprintf(page, "<p class='muted'>Measured on %s %s rows", vfl_show((double)metrics->rows).text,
            vfl_report_judged_name(results));
    fputs(results->validation.model != NULL
              ? ", which the fit did not see."
              : ", which flatters a model: validation rows give a fairer figure.",
          page);
    if (results->record->revisits)
        fputs(
            isfinite(results->uplift.gain)
                ? " But it saw those people, so the figures above come from a trial: a second fit, "
                  "which learnt from half of the people and was measured on the others’ later rows."
                : " But it saw those people, which flatters any partner: set validation.fraction "
                  "to measure what the partner adds.",
            page);
    if (metrics->by_class != NULL)
        fputs(" Figures are means over the classes.", page);
    if (isfinite(results->uplift.low))
        fprintf(page, " The gain is %s, with a 95%% interval from %s to %s.",
                vfl_show_metric(results->uplift.gain).text,
                vfl_show_metric(results->uplift.low).text,
                vfl_show_metric(results->uplift.high).text);
    if (results->record->noisy)
        fprintf(page,
                " Both models have the noise that protects the labels. That noise takes the "
                "guest’s own "
                "model from an AUC of %s to %s.",
                vfl_show_metric(results->noise_cost.with).text,
                vfl_show_metric(results->noise_cost.alone).text);
    fputs("</p>\n", page);
}

static void write_tile(FILE *page, vfl_shown value, const char *label)
{
    fprintf(page, "<div><b>%s</b>%s</div>", value.text, label);
}

static void write_coverage(FILE *page, const vfl_results *results)
{
    const vfl_coverage *coverage = &results->record->coverage;
    const size_t classes = results->model->labels.classes.count;

    fprintf(page, "<div class='tiles'><div><b>%.1f%%</b>of the guest’s rows match</div>",
            100.0 * (double)coverage->matched / (double)coverage->rows);
    for (size_t unmatched = 0; unmatched < 2 && classes <= 2; unmatched++) {
        const double mean = unmatched ? coverage->unmatched_mean : coverage->matched_mean;
        if (isfinite(mean) && classes == 2)
            fprintf(page, "<div><b>%.1f%%</b>event rate, %smatched rows</div>", 100 * mean,
                    unmatched ? "un" : "");
        else if (isfinite(mean))
            write_tile(page, vfl_show(mean),
                       unmatched ? "mean label, unmatched rows" : "mean label, matched rows");
    }
    if (isfinite(results->all_guest_rows.gain))
        fprintf(page, "<div><b>%s</b>gain in %s over the whole book</div>",
                vfl_show_metric(results->all_guest_rows.gain).text,
                vfl_main_figure(results->model->labels.family)->title);
    fputs("</div>\n", page);
}

static void write_tiles(FILE *page, const vfl_results *results)
{
    const vfl_run_record *record = results->record;
    const vfl_model *model = results->model;
    const size_t columns = vfl_model_estimates(model);

    fputs("<div class='tiles'>", page);
    write_tile(page, vfl_show((double)record->rows), "common rows used");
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
        known_figure(vfl_results_judged(results)->model, model->labels.family);

    write_badges(page, results->record, model);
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
    if (!results->record->converged && vfl_model_has_coefficients(model))
        fputs("<p><b>The coefficients may be far from the optimum.</b></p>\n", page);
    if (model->guest && model->hosts > 0 && results->record->coverage.rows > 0)
        write_coverage(page, results);
    write_tiles(page, results);
}
