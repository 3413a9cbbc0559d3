/* What the hosts' columns are worth: over all the guest's rows, host by host, and month by month.
 */
#include "core/table/dates.h"
#include "fl/output/report/sections.h"

#include <math.h>

static void write_gain(FILE *page, const char *before, const char *name, vfl_gain gain)
{
    fprintf(page, "<tr><th>%s", before);
    vfl_html_between(page, "", name, "</th>");
    fprintf(page, "<td>%s</td><td>%s</td><td>%s</td></tr>\n", vfl_show_metric(gain.alone).text,
            vfl_show_metric(gain.with).text, vfl_show_metric(gain.gain).text);
}

static void write_disclosed(FILE *page, const char *host, vfl_names columns)
{
    if (columns.count == 0)
        return;
    vfl_html_between(page, "<p class='muted'>The columns that ", host,
                     " discloses, with + where a larger value raises the score, - where it lowers "
                     "it, and ~ where it does both");
    for (size_t c = 0; c < columns.count; c++)
        vfl_html_between(page, c == 0 ? ": " : "; ", columns.items[c], "");
    fputs(".</p>\n", page);
}

void vfl_report_worth(FILE *page, const vfl_results *results)
{
    const vfl_run_record *record = results->record;
    const vfl_figure *figure = vfl_main_figure(results->model->labels.family);

    if (results->model->hosts == 0 && results->job->validation.after == NULL)
        return;
    fprintf(page,
            "<h2>What the hosts add</h2>\n<p class='muted'>This compares the job’s model with and "
            "without the hosts’ columns, under the same settings.</p>\n"
            "<div class='table'><table><thead><tr><th class='title'>%s</th><th>Without</th>"
            "<th>With</th><th>Gain</th></tr></thead><tbody>\n",
            figure->title);
    write_gain(page, record->revisits ? "In the trial: matched " : "Matched ",
               results->validation.model != NULL ? "validation rows" : "training rows",
               results->uplift);
    if (record->all_guest_rows.target.rows > 0)
        write_gain(page, "The whole book’s ",
                   record->all_guest_rows_held_out ? "validation rows" : "training rows",
                   results->all_guest_rows);
    for (size_t host = 0; host < results->model->hosts; host++)
        if (record->without[host] != NULL)
            write_gain(page, "Beside the other hosts: ",
                       results->job->parties[VFL_FIRST_HOST + host].name, results->hosts[host]);
    for (size_t p = 0; p < record->slice_count; p++)
        if (record->slices[p].month > 0 && !record->slices[p].withheld)
            write_gain(page, record->revisits ? "Known people, in " : "Rows of ",
                       vfl_month_named(record->slices[p].month).text,
                       vfl_gain_of(results, results->slices[p].model, results->slices[p].baseline));
    fputs("</tbody></table></div>\n", page);
    if (results->unmatched != NULL)
        fprintf(page,
                "<p class='muted'>In the whole book, the guest’s own model scores the rows that a "
                "host lacks. On those %s rows its %s is %s.</p>\n",
                vfl_show((double)results->unmatched->rows).text, figure->title,
                vfl_show_metric(vfl_figure_value(figure, results->unmatched)).text);
    for (size_t host = 0; host < results->model->hosts; host++)
        write_disclosed(page, results->job->parties[VFL_FIRST_HOST + host].name,
                        record->disclosed[host]);
}
