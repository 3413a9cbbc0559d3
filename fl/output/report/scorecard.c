/* Points by bin: the party's own, and at the guest those of each host that discloses its model. */
#include "core/encode/bins.h"
#include "fl/output/report/sections.h"
#include "fl/output/sql.h"

#include <math.h>
#include <string.h>

#define MOST_COLUMNS 200
#define MOST_LINES 60

static void write_column(FILE *page, vfl_arena *arena, const vfl_job *job, const vfl_model *model,
                         size_t column)
{
    vfl_card_line *lines = NULL;
    const size_t count =
        vfl_column_card(&lines, arena, model->encoder, column, model->w + model->guest);

    vfl_html_between(page, "<table><thead><tr><th>", vfl_column_about(model->encoder, column).name,
                     "</th><th>Points</th></tr></thead><tbody>\n");
    for (size_t k = 0; k < vfl_min(count, MOST_LINES) && !arena->failed; k++) {
        const double points = vfl_part_points(job, lines[k].score);
        vfl_html_between(page, "<tr><th>", lines[k].label, "</th>");
        if (strcmp(lines[k].label, "(per unit)") == 0)
            fprintf(page, "<td>%s</td></tr>\n", vfl_show(points).text);
        else
            fprintf(page, "<td>%.1f</td></tr>\n", rint(points * 10) / 10 + 0.0);
    }
    if (count > MOST_LINES)
        fprintf(page, "<tr><th class='muted'>%zu more in the CSV file</th><td></td></tr>\n",
                count - MOST_LINES);
    fputs("</tbody></table>\n", page);
}

static void write_party(FILE *page, vfl_arena *arena, const vfl_job *job, const vfl_model *model,
                        const char *name)
{
    size_t count = 0;

    vfl_html_between(page, "<h3>The columns of ", name, "</h3>\n<div class='cards'>\n");
    for (size_t c = 0; c < vfl_encoder_columns(model->encoder); c++)
        if (vfl_column_about(model->encoder, c).dropped == NULL && ++count <= MOST_COLUMNS)
            write_column(page, arena, job, model, c);
    fputs("</div>\n", page);
    if (count > MOST_COLUMNS)
        fprintf(page, "<p class='muted'>%zu more columns are in the CSV file.</p>\n",
                count - MOST_COLUMNS);
}

void vfl_report_scorecard(FILE *page, vfl_arena *arena, const vfl_results *results)
{
    const vfl_job *job = results->job;
    const vfl_model *model = results->model;

    if (!job->scorecard.wanted || !vfl_model_has_coefficients(model))
        return;
    fputs("<h2>Scorecard</h2>\n<p class='muted'>", page);
    if (model->guest)
        fprintf(page,
                "An applicant starts with <b>%.1f points</b>, and each column adds some. %g points "
                "stand for odds of %g to 1 against the event. ",
                vfl_base_points(job, model), job->scorecard.points, job->scorecard.odds);
    fprintf(page, "Every %g points double the odds.%s</p>\n", job->scorecard.pdo,
            vfl_scorecard_has_sql(job, model) ? " The query in scorecard.sql gives the same points."
                                              : "");
    write_party(page, arena, job, model, model->party);
    for (size_t h = 0; h < model->hosts && model->guest; h++) {
        const char *name = job->parties[VFL_FIRST_HOST + h].name;
        if (model->host_parts[h].disclosed != NULL)
            write_party(page, arena, job, model->host_parts[h].disclosed, name);
        else
            vfl_html_between(page, "<p class='muted'>The points of ", name,
                             " are added too. They are shown here if it sets “disclose”: "
                             "“model”.</p>\n");
    }
}
