/* The ROC, calibration and lift curves, and the loss by pass. */
#include "fl/output/report/chart.h"
#include "fl/output/report/sections.h"

/* The lines of a chart: the model and its best rival, or one for each class. */
typedef struct {
    size_t count;
    const vfl_outcome_metrics *metrics[VFL_MAX_CLASSES];
    vfl_chart_series series[VFL_MAX_CLASSES];
    vfl_point points[VFL_MAX_CLASSES][VFL_BINS];
} lines;

static void add_line(lines *all, const vfl_outcome_metrics *metrics, const char *name, bool dashed)
{
    all->metrics[all->count] = metrics;
    all->series[all->count++] = (vfl_chart_series){.name = name, .dashed = dashed};
}

static void choose_lines(lines *all, const vfl_results *results)
{
    const vfl_evaluation *judged = vfl_results_judged(results);
    const vfl_names classes = results->model->labels.classes;
    const size_t best = results->best_challenger;

    if (judged->model->by_class != NULL) {
        for (size_t k = 0; k < classes.count; k++)
            add_line(all, &judged->model->by_class[k], classes.items[k], false);
    } else if (judged->model->overall.bin_count > 0) {
        add_line(all, &judged->model->overall, vfl_report_model_name(results), false);
        if (judged->challengers[best] != NULL)
            add_line(all, &judged->challengers[best]->overall, vfl_challengers_named[best].title,
                     true);
        else if (judged->baseline != NULL)
            add_line(all, &judged->baseline->overall, "Guest alone", true);
    }
}

static void draw(FILE *page, const lines *all, vfl_chart chart)
{
    chart.series_count = all->count;
    chart.series = all->series;
    vfl_chart_lines(page, &chart);
}

static void draw_roc(FILE *page, lines *all)
{
    for (size_t s = 0; s < all->count; s++) {
        all->series[s].count = all->metrics[s]->roc_count;
        all->series[s].points = all->metrics[s]->roc;
    }
    draw(page, all,
         (vfl_chart){"ROC", "False positive rate", "True positive rate",
                     "Nearer the top left is better.", .diagonal = true});
}

static void draw_calibration(FILE *page, lines *all)
{
    for (size_t s = 0; s < all->count; s++) {
        const vfl_outcome_metrics *metrics = all->metrics[s];
        for (size_t b = 0; b < metrics->bin_count; b++)
            all->points[s][b] = (vfl_point){metrics->bins[b].predicted, metrics->bins[b].observed};
        all->series[s].count = metrics->bin_count;
        all->series[s].points = all->points[s];
    }
    draw(page, all,
         (vfl_chart){"Calibration", "Mean prediction", "Mean label",
                     "A dot is one band of scores. On the diagonal, predictions come true.",
                     .diagonal = true, .dots = true});
}

static void draw_lift(FILE *page, lines *all)
{
    for (size_t s = 0; s < all->count; s++) {
        const vfl_outcome_metrics *metrics = all->metrics[s];
        double taken = 0;
        for (size_t b = 0; b < metrics->bin_count; b++) {
            taken += 100 * metrics->bins[b].share;
            all->points[s][b] = (vfl_point){taken, metrics->bins[b].lift};
        }
        all->series[s].count = metrics->bin_count;
        all->series[s].points = all->points[s];
    }
    draw(page, all,
         (vfl_chart){"Lift", "Highest-scoring rows, %", "Lift",
                     "The top rows’ mean label, as a multiple of the average.", .dots = true});
}

static void draw_loss(FILE *page, vfl_arena *arena, vfl_numbers loss)
{
    vfl_point *points = VFL_NEW(arena, vfl_point, loss.count);
    const vfl_chart_series series = {.count = loss.count, .points = points};

    if (points == NULL)
        return;
    for (size_t i = 0; i < loss.count; i++)
        points[i] = (vfl_point){(double)i + 1, loss.items[i]};
    vfl_chart_lines(page, &(vfl_chart){"Loss", "Pass", "Loss + penalty",
                                       "The objective on the training rows, after each pass.",
                                       .dots = loss.count <= 30, .whole_x = true, .series_count = 1,
                                       .series = &series});
}

void vfl_report_curves(FILE *page, vfl_arena *arena, const vfl_results *results)
{
    lines all = {0};

    choose_lines(&all, results);
    if (all.count == 0 && results->record->loss.count == 0)
        return;
    fputs("<h2>How well it fits</h2>\n<div class='charts'>\n", page);
    draw_roc(page, &all);
    draw_calibration(page, &all);
    draw_lift(page, &all);
    draw_loss(page, arena, results->record->loss);
    fputs("</div>\n", page);
}
