/* What a scorecard's reviewer looks for: each column's bins, and the rows by band of score. */
#include "core/encode/bins.h"
#include "fl/output/report/chart.h"
#include "fl/output/report/sections.h"

#define MOST_COLUMNS 200
#define MOST_BINS 40

void vfl_report_bands(FILE *page, const vfl_results *results)
{
    const vfl_outcome_metrics *metrics = &vfl_results_judged(results)->model->overall;
    double rate = 0, taken = 0, events = 0;

    if (results->model->labels.classes.count != 2 || metrics->bin_count == 0)
        return;
    for (size_t b = 0; b < metrics->bin_count; b++)
        rate += metrics->bins[b].share * metrics->bins[b].observed;
    fputs("<h3>By band of score, the riskiest first</h3>\n<div "
          "class='table'><table><thead><tr><th>Band</th><th class='plot'></th><th>Event "
          "rate</th><th>Predicted</th><th>Rows so far</th><th>Events so "
          "far</th><th>KS</th></tr></thead><tbody>\n",
          page);
    for (size_t b = 0; b < metrics->bin_count; b++) {
        const vfl_bin *band = &metrics->bins[b];
        taken += band->share;
        events += band->share * band->observed;
        fprintf(page, "<tr><th>%zu</th>", b + 1);
        vfl_chart_bar(page, (vfl_range){0, fmax(metrics->bins->observed, band->observed)},
                      band->observed);
        fprintf(
            page, "<td>%s</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
            vfl_show_metric(band->observed).text, vfl_show_metric(band->predicted).text,
            vfl_show_metric(taken).text, vfl_show_metric(events / rate).text,
            vfl_show_metric(rint(1e6 * (events / rate - (taken - events) / (1 - rate))) / 1e6 + 0.0)
                .text);
    }
    fputs("</tbody></table></div>\n", page);
}

static void write_column(FILE *page, vfl_arena *arena, const vfl_encoder *encoder, size_t c)
{
    const vfl_column_summary column = vfl_column_about(encoder, c);
    const size_t shown = vfl_min(column.bins, MOST_BINS);
    vfl_bin_summary bins[MOST_BINS];
    vfl_range range = {0, 0};

    for (size_t b = 0; b < shown; b++) {
        bins[b] = vfl_bin_about(encoder, arena, c, b);
        vfl_range_include(&range, isnan(column.iv) ? bins[b].rows : bins[b].events / bins[b].rows);
    }
    vfl_html_between(page, "<h3>", column.name, "");
    fprintf(page, " <span class='muted'>IV %s</span></h3>\n", vfl_show_metric(column.iv).text);
    if (column.dropped != NULL)
        vfl_html_between(page, "<p>Dropped: ", column.dropped, ".</p>\n");
    fputs("<div class='table'><table><thead><tr><th>Bin</th><th class='plot'></th><th>Event "
          "rate</th><th>Rows</th><th>WOE</th></tr></thead><tbody>\n",
          page);
    for (const vfl_bin_summary *bin = bins; bin < bins + shown; bin++) {
        if (bin->label == NULL)
            continue;
        vfl_html_between(page, "<tr><th>", bin->label, "</th>");
        vfl_chart_bar(page, range, isnan(column.iv) ? bin->rows : bin->events / bin->rows);
        fprintf(page, "<td>%s</td><td>%s</td><td>%s</td></tr>\n",
                vfl_show_metric(bin->events / bin->rows).text, vfl_show(bin->rows).text,
                vfl_show_metric(bin->evidence.woe).text);
    }
    fprintf(page, "</tbody></table></div>\n%s",
            shown < column.bins ? "<p class='muted'>bins.csv has the rest.</p>\n" : "");
}

void vfl_report_bins(FILE *page, vfl_arena *arena, const vfl_results *results)
{
    const vfl_encoder *encoder = results->model->encoder;

    if (!vfl_encoder_is_binned(encoder))
        return;
    fprintf(page, "<h2>Bins</h2>\n<p class='muted'>On the training rows.%s</p>\n",
            results->record->noisy
                ? " The counts of events carry the noise that protects the labels."
                : "");
    for (size_t c = 0; c < vfl_min(vfl_encoder_columns(encoder), MOST_COLUMNS); c++)
        write_column(page, arena, encoder, c);
}
