/* What a scorecard's reviewer looks for: each column's bins, with their rows and events. */
#include "core/encode/bins.h"
#include "fl/output/report/chart.h"
#include "fl/output/report/sections.h"

#define MOST_COLUMNS 200
#define MOST_BINS 40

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
