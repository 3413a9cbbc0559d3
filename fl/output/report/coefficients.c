/* The party's coefficients, strongest first. The weaker ones of a wide model go to the end of the
 * page, where they hide nothing and can still be printed. */
#include "fl/output/report/chart.h"
#include "fl/output/report/sections.h"

#include <stdlib.h>
#include <string.h>

/* Rows that the outcomes share out, in the main table and on the whole page. */
enum {
    MAIN_ROWS = 40,
    PAGE_ROWS = 2500,
    LEAST_ROWS = 5,
};

static size_t rows_within(const vfl_model *model, size_t budget)
{
    const size_t share = vfl_max(budget / vfl_labels_outcomes(&model->labels), LEAST_ROWS);

    return vfl_min(share, vfl_model_estimates(model));
}

static int strongest_first(const void *left, const void *right)
{
    const vfl_estimate *a = left, *b = right;
    const double gap = fabs(b->value * b->scale) - fabs(a->value * a->scale);

    return gap != 0 ? (gap > 0) - (gap < 0) : strcmp(a->name, b->name);
}

/* Centred on 0. One huge interval may not flatten the rest, so it is cut off. */
static vfl_range plot_range(const vfl_estimate *sorted, size_t count)
{
    const double strongest = fabs(sorted->value * sorted->scale);
    double reach = strongest;

    for (const vfl_estimate *one = sorted; one < sorted + count; one++)
        reach = fmax(reach, fmax(fabs(one->low), fabs(one->high)) * one->scale);
    reach = fmin(reach, 3 * strongest);
    return (vfl_range){-reach, reach};
}

static void write_row(FILE *page, const vfl_estimate *one, vfl_range range, bool inference)
{
    const double effect = one->value * one->scale;

    vfl_html_between(page, "<tr><th>", one->name, "</th>");
    if (one->scale == 0)
        fputs("<td class='plot muted'>constant</td>", page);
    else if (inference)
        vfl_chart_interval(page, range, effect,
                           (vfl_range){one->low * one->scale, one->high * one->scale});
    else
        vfl_chart_bar(page, range, effect);
    fprintf(page, "<td>%s</td><td>%s</td>", vfl_show_metric(effect).text,
            vfl_show(one->value).text);
    if (inference && isfinite(one->error))
        fprintf(page, "<td>%s</td><td>%s to %s</td><td>%s%.4f</td>", vfl_show(one->error).text,
                vfl_show(one->low).text, vfl_show(one->high).text, one->p < 1e-4 ? "&lt; " : "",
                fmax(one->p, 1e-4));
    else if (inference)
        fputs("<td>–</td><td>–</td><td>–</td>", page);
    fputs("</tr>\n", page);
}

/* The outcome's estimates from rank `first` up to `end`. */
static void write_table(FILE *page, vfl_arena *arena, const vfl_model *model, size_t outcome,
                        size_t first, size_t end)
{
    const size_t count = vfl_model_estimates(model);
    const bool inference = model->standard_errors != NULL;
    vfl_estimate *sorted = VFL_NEW(arena, vfl_estimate, count);

    if (sorted == NULL || first == end)
        return;
    for (size_t j = 0; j < count; j++)
        sorted[j] = vfl_model_estimate(model, outcome, j);
    qsort(sorted, count, sizeof *sorted, strongest_first);

    fputs("<div class='table'><table><thead><tr><th>Column</th><th class='plot'></th>"
          "<th>Effect</th><th>Coefficient</th>",
          page);
    if (inference)
        fputs("<th>Standard error</th><th>95% interval</th><th>p</th>", page);
    fputs("</tr></thead><tbody>\n", page);
    const vfl_range range = plot_range(sorted, count);
    for (size_t j = first; j < end; j++)
        write_row(page, &sorted[j], range, inference);
    fputs("</tbody></table></div>\n", page);
}

static void name_outcome(FILE *page, const vfl_model *model, size_t outcome)
{
    if (vfl_labels_outcomes(&model->labels) > 1)
        vfl_html_between(page, "<h3>Class ", model->labels.classes.items[outcome], "</h3>\n");
}

static void write_offset(FILE *page, const vfl_model *model, size_t outcome)
{
    const double error = vfl_model_intercept_error(model, outcome);

    fprintf(page, "<p class='muted'>The %s is %s.", model->guest ? "guest’s intercept" : "offset",
            vfl_show(vfl_model_offset(model, outcome)).text);
    if (model->hosts > 0)
        fputs(" The pooled intercept is the guest’s plus every host’s offset.", page);
    if (isfinite(error))
        fprintf(page, " Its standard error is %s.", vfl_show(error).text);
    fputs("</p>\n", page);
}

static void name_bases(FILE *page, vfl_names bases)
{
    if (bases.count == 0)
        return;
    fputs("<p class='muted'>A category’s levels are measured from its base level", page);
    for (size_t i = 0; i < vfl_min(bases.count, MAIN_ROWS); i++)
        vfl_html_between(page, i == 0 ? ": " : ", ", bases.items[i], "");
    fputs(bases.count > MAIN_ROWS ? ", and more in model.json.</p>\n" : ".</p>\n", page);
}

static void introduce(FILE *page, const vfl_model *model)
{
    const vfl_names classes = model->labels.classes;

    fprintf(page, "<h2>Coefficients</h2>\n<p class='muted'>A coefficient is the change in the %s",
            model->labels.family == VFL_BINOMIAL   ? "log-odds"
            : model->labels.family == VFL_GAUSSIAN ? "prediction"
                                                   : "logarithm of the rate");
    if (classes.count == 2)
        vfl_html_between(page, " of the label “", classes.items[1], "”");
    fputs(" for one unit of the column; its effect is the change for one standard deviation, or "
          "across one step between bins.",
          page);
    if (model->standard_errors != NULL && model->l2 > 1e-3)
        fputs(" The penalty shrinks coefficients, so intervals and p-values are only a guide.",
              page);
    if (model->dispersion >= 0)
        fprintf(page, " The dispersion is %s.", vfl_show(model->dispersion).text);
    if (model->hosts > 0)
        fputs(" These are this party’s own columns.", page);
    fputs("</p>\n", page);
}

void vfl_report_coefficients(FILE *page, vfl_arena *arena, const vfl_results *results)
{
    const vfl_model *model = results->model;
    const size_t count = vfl_model_estimates(model), shown = rows_within(model, MAIN_ROWS);

    if (!vfl_model_has_coefficients(model)) {
        fputs("<h2>Coefficients</h2>\n<p class='muted'>The guest holds them, in a form that scores "
              "only together with our model.json. It gives us ours if it sets "
              "guest.share_model.</p>\n",
              page);
        return;
    }
    introduce(page, model);
    name_bases(page, vfl_encoder_bases(model->encoder));
    if (shown < count)
        fprintf(
            page,
            "<p>These are the strongest %zu of %s coefficients. <a href='#others'>The others</a> "
            "are at the end.</p>\n",
            shown, vfl_show((double)count).text);
    for (size_t k = 0; k < vfl_labels_outcomes(&model->labels); k++) {
        name_outcome(page, model, k);
        write_table(page, arena, model, k, 0, shown);
        write_offset(page, model, k);
    }
}

void vfl_report_other_coefficients(FILE *page, vfl_arena *arena, const vfl_results *results)
{
    const vfl_model *model = results->model;
    const size_t first = rows_within(model, MAIN_ROWS), end = rows_within(model, PAGE_ROWS);

    if (first == end || !vfl_model_has_coefficients(model))
        return;
    fputs("<h2 id='others'>The other coefficients</h2>\n", page);
    if (end < vfl_model_estimates(model))
        fprintf(page, "<p>The weakest %s are in model.json only.</p>\n",
                vfl_show((double)(vfl_model_estimates(model) - end)).text);
    for (size_t k = 0; k < vfl_labels_outcomes(&model->labels); k++) {
        name_outcome(page, model, k);
        write_table(page, arena, model, k, first, end);
    }
}
