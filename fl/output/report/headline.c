/* The top of the page: whether the fit can be trusted, and whether the model beats its rivals. */
#include "core/encode/bins.h"
#include "fl/output/report/sections.h"
#include "fl/output/verdict.h"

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

static void write_verdict(FILE *page, const vfl_results *results, const vfl_model_verdict *verdict)
{
    const vfl_gain advantage = results->advantage;
    size_t challengers = 0;

    for (size_t c = 0; c < VFL_CHALLENGERS; c++)
        challengers += results->validation.challengers[c] != NULL;
    vfl_html_between(page, "<h1 class='title'>", verdict->claim, ": ");
    fprintf(page, "%s %s against %s</h1>\n<p>",
            vfl_main_figure(results->model->labels.family)->title,
            vfl_show_metric(advantage.with).text, vfl_show_metric(advantage.alone).text);
    if (challengers > 1)
        fprintf(page, "That is the best of %zu challengers that need no partner. ", challengers);
    fprintf(page, "The gain over it is %s", vfl_show_metric(advantage.gain).text);
    if (isfinite(advantage.low))
        fprintf(page, ", with a 95%% interval from %s to %s", vfl_show_metric(advantage.low).text,
                vfl_show_metric(advantage.high).text);
    fputs(".</p>\n", page);
}

static void write_advice(FILE *page, const vfl_model_verdict *verdict)
{
    if (verdict->advice_count == 0)
        return;
    fputs("<div class='advice'><b>What to try</b><ul>\n", page);
    for (size_t i = 0; i < verdict->advice_count; i++)
        vfl_html_between(page, "<li>", verdict->advice[i], "</li>\n");
    fputs("</ul></div>\n", page);
}

/* Without held-out rows there is no challenger, but only the same model without the hosts. */
static void write_headline(FILE *page, const vfl_results *results, const vfl_figure *figure)
{
    const vfl_evaluation *judged = vfl_results_judged(results);
    const double with = vfl_figure_value(figure, judged->model);
    const double alone =
        results->record->revisits ? NAN : vfl_figure_value(figure, judged->baseline);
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
    const vfl_metrics *metrics = vfl_results_judged(results)->model;

    fprintf(page, "<p class='muted'>Measured on %s %s rows", vfl_show((double)metrics->rows).text,
            vfl_report_judged_name(results));
    fputs(results->validation.model != NULL ? ", which the fit did not see."
                                            : ", which flatters a model. Set validation.fraction "
                                              "for a fair figure, against stronger challengers.",
          page);
    if (results->record->revisits)
        fputs(
            isfinite(results->uplift.gain)
                ? " But it saw those people, so the figures above come from a trial: a second fit, "
                  "which learnt from half of the people and was measured on the others’ later rows."
                : " But it saw those people, which flatters any partner: set validation.fraction "
                  "to measure what the partner adds.",
            page);
    if (metrics->rough_baseline != NULL && results->model->labels.family == VFL_BINOMIAL)
        fputs(" Two parties see only coarse scores, so the challengers’ are rounded too, and each "
              "AUC varies a little between runs. The best challenger is chosen before rounding.",
              page);
    if (metrics->by_class != NULL)
        fputs(" Figures are means over the classes.", page);
    if (isfinite(results->uplift.low) && results->uplift.alone != results->advantage.alone)
        fprintf(page,
                " Against the same model without the hosts’ columns, the gain is %s, with a 95%% "
                "interval from %s to %s.",
                vfl_show_metric(results->uplift.gain).text,
                vfl_show_metric(results->uplift.low).text,
                vfl_show_metric(results->uplift.high).text);
    if (results->record->noisy)
        fprintf(
            page,
            " The joint model has the noise that protects the labels, and so has the guest’s own "
            "model where it shows what the hosts add. That noise takes it from an AUC of %s to %s.",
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
    if (results->unmatched != NULL && isfinite(results->all_guest_rows.gain))
        fprintf(page, "<div><b>%s</b>gain in %s over the whole book, against the guest alone</div>",
                vfl_show_metric(results->all_guest_rows.gain).text,
                vfl_main_figure(results->model->labels.family)->title);
    fputs("</div>\n", page);
}

static void write_tiles(FILE *page, vfl_arena *arena, const vfl_results *results)
{
    const vfl_run_record *record = results->record;
    const vfl_model *model = results->model;
    const size_t columns = vfl_encoder_columns(model->encoder);
    size_t bins = 0;

    for (size_t c = 0; c < columns; c++) {
        const vfl_column_summary column = vfl_column_about(model->encoder, c);
        for (size_t b = 0; b < column.bins && column.coding != VFL_PLAIN; b++)
            bins += vfl_bin_about(model->encoder, arena, c, b).label != NULL;
    }
    fputs("<div class='tiles'>", page);
    write_tile(page, vfl_show((double)record->rows), "common rows used");
    write_tile(page, vfl_show((double)columns),
               model->guest ? "guest’s columns" : "host’s columns");
    if (bins > 0)
        write_tile(page, vfl_show((double)bins), "bins in those columns");
    write_tile(page, vfl_show((double)model->hosts), model->hosts == 1 ? "host" : "hosts");
    if (record->federated && results->job->cipher == VFL_CIPHER_LATTICE)
        fputs("<div><b>Lattice</b>cipher</div>", page);
    else if (record->federated)
        fprintf(page, "<div><b>%u-bit</b>Paillier key</div>", results->job->key_bits);
    write_tile(page, vfl_show_seconds(record->total_seconds), "total time");
    fputs("</div>\n", page);
}

void vfl_report_headline(FILE *page, vfl_arena *arena, const vfl_results *results)
{
    const vfl_model *model = results->model;
    const vfl_figure *figure =
        known_figure(vfl_results_judged(results)->model, model->labels.family);
    const vfl_model_verdict verdict = vfl_verdict_of(results);

    write_badges(page, results->record, model);
    if (verdict.claim[0] != '\0')
        write_verdict(page, results, &verdict);
    else if (figure != NULL)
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
    write_advice(page, &verdict);
    if (model->guest && model->hosts > 0 && results->record->coverage.rows > 0)
        write_coverage(page, results);
    write_tiles(page, arena, results);
}
