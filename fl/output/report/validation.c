/* What a validator looks for: a table to choose a cut-off from, the segments, and stability. */
#include "fl/output/validation.h"
#include "core/encode/bins.h"
#include "fl/output/report/chart.h"
#include "fl/output/report/sections.h"

#include <stdlib.h>

#define MOST_COLUMNS 20

static void write_cutoff(FILE *page, const vfl_job *job, const vfl_cutoff *band)
{
    const double probability = vfl_family_of(VFL_BINOMIAL)->mean(band->riskiest);

    if (!isfinite(band->riskiest))
        fputs(job->scorecard.wanted ? "<th>the rest</th><td>–</td>" : "<th>the rest</th>", page);
    else if (job->scorecard.wanted)
        fprintf(page, "<th>%.1f</th><td>%s</td>", vfl_points(job, band->riskiest),
                vfl_show_share(probability).text);
    else
        fprintf(page, "<th>%s</th>", vfl_show_share(probability).text);
}

void vfl_report_cutoffs(FILE *page, const vfl_results *results)
{
    vfl_cutoff bands[VFL_BINS];
    const size_t count = vfl_cutoffs(bands, results);
    vfl_range range = {0, 0};

    if (count == 0)
        return;
    for (size_t b = 0; b < count; b++)
        vfl_range_include(&range, bands[b].events / bands[b].rows);
    fprintf(page,
            "<h2>Cut-offs</h2>\n<p class='muted'>The %s rows in bands of score, the safest first. "
            "A cut-off accepts its own band and those above it in the table.%s%s</p>\n"
            "<div class='table'><table><thead><tr>%s<th>Probability up to</th><th>Accepted</th>"
            "<th>Event rate, accepted</th><th>Rows in band</th><th>Events in band</th>"
            "<th>Event rate in band</th><th class='plot'></th><th>Predicted</th></tr></thead>"
            "<tbody>\n",
            vfl_report_judged_name(results),
            results->record->federated && results->job->two_party
                ? " Two parties see only coarse scores, so a few rows near an edge fall on its "
                  "other side."
                : "",
            results->job->parties[VFL_GUEST].event_rate > 0
                ? " The cut-offs are shifted to guest.event_rate, and the other figures are not."
                : "",
            results->job->scorecard.wanted ? "<th>Points from</th>" : "");
    for (const vfl_cutoff *band = bands; band < bands + count; band++) {
        fputs("<tr>", page);
        write_cutoff(page, results->job, band);
        fprintf(page, "<td>%s</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td>",
                vfl_show_share(band->accepted).text, vfl_show_share(band->event_rate).text,
                vfl_show(band->rows).text, vfl_show(band->events).text,
                vfl_show_share(band->events / band->rows).text);
        vfl_chart_bar(page, range, band->events / band->rows);
        fprintf(page, "<td>%s</td></tr>\n", vfl_show_share(band->predicted).text);
    }
    fputs("</tbody></table></div>\n", page);
}

static void start_segments(FILE *page, const vfl_results *results, const char *column)
{
    const vfl_figure *figure = vfl_main_figure(results->model->labels.family);

    vfl_html_between(page, "<div class='table'><table><thead><tr><th>", column,
                     "</th><th>Rows</th>");
    if (results->model->labels.classes.count == 2)
        fputs("<th>Event rate</th><th>Predicted</th>", page);
    fprintf(page, "<th class='title'>%s</th>", figure->title);
    for (size_t c = 0; c < VFL_CHALLENGERS; c++)
        if (results->validation.challengers[c] != NULL)
            fprintf(page, "<th>%s</th>", vfl_challengers_named[c].title);
    fputs("</tr></thead><tbody>\n", page);
}

static void write_segment(FILE *page, const vfl_results *results, size_t slice)
{
    const vfl_slice *segment = &results->record->slices[slice];
    const vfl_evaluation *found = &results->slices[slice];
    const vfl_figure *figure = vfl_main_figure(results->model->labels.family);
    const vfl_segment_means means = vfl_means_of_segment(results, slice);

    vfl_html_between(page, "<tr><th>", segment->level, "</th>");
    fprintf(page, "<td>%s</td>",
            vfl_show(segment->withheld ? NAN : (double)segment->rows.count).text);
    if (results->model->labels.classes.count == 2)
        fprintf(page, "<td>%s</td><td>%s</td>", vfl_show_share(means.observed).text,
                vfl_show_share(means.predicted).text);
    fprintf(page, "<td class='marked'>%s</td>",
            vfl_show_metric(vfl_figure_value(figure, found->model)).text);
    for (size_t c = 0; c < VFL_CHALLENGERS; c++)
        if (results->validation.challengers[c] != NULL)
            fprintf(page, "<td>%s</td>",
                    vfl_show_metric(vfl_figure_value(figure, found->challengers[c])).text);
    fputs("</tr>\n", page);
}

void vfl_report_segments(FILE *page, const vfl_results *results)
{
    const vfl_run_record *record = results->record;
    const vfl_slice *slices = record->slices;

    if (record->segments.count == 0)
        return;
    fprintf(page,
            "<h2>Segments</h2>\n<p class='muted'>The model’s %s on the validation rows, and then "
            "each challenger’s. A dash marks a figure that would rest on too few people.</p>\n",
            vfl_main_figure(results->model->labels.family)->title);
    for (size_t p = record->slice_count - record->segments.count; p < record->slice_count; p++) {
        if (p == 0 || slices[p - 1].division != slices[p].division)
            start_segments(page, results, slices[p].column);
        write_segment(page, results, p);
        if (p + 1 == record->slice_count || slices[p + 1].division != slices[p].division)
            fputs("</tbody></table></div>\n", page);
    }
}

typedef struct {
    const char *name;
    double index;
} drifted;

static int largest_first(const void *left, const void *right)
{
    const drifted *a = left, *b = right;

    return (a->index < b->index) - (a->index > b->index);
}

static void write_index(FILE *page, const char *start, drifted one, vfl_range range)
{
    vfl_html_between(page, start, one.name, "</th>");
    vfl_chart_bar(page, range, one.index);
    fprintf(page, "<td>%.4f</td></tr>\n", one.index);
}

void vfl_report_stability(FILE *page, vfl_arena *arena, const vfl_results *results)
{
    const vfl_encoder *encoder = results->model->encoder;
    const drifted score = {"The model’s score", vfl_results_stability(results)};
    drifted *columns = VFL_NEW(arena, drifted, vfl_encoder_columns(encoder));
    vfl_range range = {0, 0.25};
    size_t count = 0;

    if (results->record->drift == NULL || columns == NULL)
        return;
    vfl_range_include(&range, score.index);
    for (size_t c = 0; c < vfl_encoder_columns(encoder); c++) {
        const double index = results->record->drift[c];
        vfl_range_include(&range, index);
        if (isfinite(index))
            columns[count++] = (drifted){vfl_column_about(encoder, c).name, index};
    }
    qsort(columns, count, sizeof *columns, largest_first);
    fprintf(page,
            "<h2>Stability</h2>\n<p class='muted'>The population stability index (PSI) of the "
            "validation rows against the training rows, for the score and the guest’s columns. "
            "Under 0.1 is commonly taken as stable, and over 0.25 as a shift.%s%s</p>\n"
            "<div class='table'><table class='narrow'><tbody>\n",
            isfinite(score.index) && !vfl_stability_is_exact(results)
                ? " The score’s is estimated from its bands, and is rough if the score takes only "
                  "a few dozen values."
                : "",
            count > MOST_COLUMNS ? " These columns moved most, and stability.csv has the rest."
                                 : "");
    if (isfinite(score.index))
        write_index(page, "<tr class='marked'><th>", score, range);
    for (size_t c = 0; c < vfl_min(count, MOST_COLUMNS); c++)
        write_index(page, "<tr><th>", columns[c], range);
    fputs("</tbody></table></div>\n", page);
}
