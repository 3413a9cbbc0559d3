#include "fl/output/validation.h"

#include "core/encode/bins.h"
#include "core/metrics/stability.h"
#include "fl/output/csv.h"

#include <math.h>

/* A share times the whole is off in its last places. */
static double tidy(double count)
{
    return rint(count * 1e4) / 1e4;
}

size_t vfl_cutoffs(vfl_cutoff out[VFL_BINS], const vfl_results *results)
{
    const vfl_run_record *record = results->record;

    if (!results->model->guest || results->model->labels.classes.count != 2)
        return 0;
    const vfl_outcome_metrics *metrics = &vfl_results_judged(results)->model->overall;
    const vfl_scored *rows =
        results->validation.model != NULL ? &record->validation : &record->training;
    const double weight = vfl_target_weight(&rows->target);
    const double shift = vfl_recalibration(results->job, results->model);
    double accepted = 0, events = 0;

    for (size_t k = 0; k < metrics->bin_count; k++) {
        const vfl_bin *band = &metrics->bins[metrics->bin_count - 1 - k];
        accepted += band->share;
        events += band->share * band->observed;
        out[k] = (vfl_cutoff){.safest = band->lowest + shift,
                              .riskiest = band > metrics->bins ? band[-1].lowest + shift : INFINITY,
                              .rows = tidy(weight * band->share),
                              .events = tidy(weight * band->share * band->observed),
                              .predicted = band->predicted,
                              .accepted = band > metrics->bins ? accepted : 1,
                              .event_rate = events / accepted};
    }
    return metrics->bin_count;
}

bool vfl_stability_is_exact(const vfl_results *results)
{
    return results->record->validation.scores != NULL && results->model->labels.classes.count == 2;
}

double vfl_results_stability(const vfl_results *results)
{
    const vfl_scored *held_out = &results->record->validation;

    if (results->training.model == NULL || results->validation.model == NULL)
        return NAN;
    const vfl_outcome_metrics *training = &results->training.model->overall;
    if (vfl_stability_is_exact(results))
        return vfl_score_stability(training, &held_out->target, held_out->scores);
    return vfl_estimate_stability(training, &results->validation.model->overall);
}

/* The guest has the labels, so their mean needs nothing of the ranking. */
static double mean_label(const vfl_target *target, vfl_rows rows)
{
    double total = 0, sum = 0;

    for (size_t i = 0; i < rows.count; i++) {
        const double weight = target->weight != NULL ? target->weight[rows.index[i]] : 1;
        total += weight;
        sum += weight * target->y[rows.index[i]];
    }
    return sum / total;
}

vfl_segment_means vfl_means_of_segment(const vfl_results *results, size_t slice)
{
    const vfl_slice *segment = &results->record->slices[slice];
    const vfl_metrics *metrics = results->slices[slice].model;

    if (metrics != NULL && metrics->overall.bin_count == 1)
        return (vfl_segment_means){.observed = metrics->overall.bins[0].observed,
                                   .predicted = metrics->overall.bins[0].predicted};
    if (segment->withheld || results->model->labels.classes.count != 2)
        return (vfl_segment_means){.observed = NAN, .predicted = NAN};
    return (vfl_segment_means){.observed =
                                   mean_label(&results->record->validation.target, segment->rows),
                               .predicted = NAN};
}

/* In the unit of the predictions: points if they have those, and otherwise the probability. */
static void write_range(FILE *csv, const vfl_job *job, const vfl_cutoff *band)
{
    double from = vfl_family_of(VFL_BINOMIAL)->mean(band->safest);
    double to = vfl_family_of(VFL_BINOMIAL)->mean(band->riskiest);

    if (job->scorecard.wanted) {
        from = vfl_points(job, band->riskiest);
        to = vfl_points(job, band->safest);
    }
    if (isfinite(from))
        fprintf(csv, "%.15g", from);
    vfl_csv_number(csv, isfinite(to) ? to : NAN);
}

void vfl_write_cutoffs(FILE *csv, const vfl_results *results)
{
    vfl_cutoff bands[VFL_BINS];
    const size_t count = vfl_cutoffs(bands, results);

    fputs("from,to,rows,events,accepted,event_rate\n", csv);
    for (const vfl_cutoff *band = bands; band < bands + count; band++) {
        write_range(csv, results->job, band);
        vfl_csv_number(csv, band->rows);
        vfl_csv_number(csv, band->events);
        vfl_csv_number(csv, band->accepted);
        vfl_csv_number(csv, band->event_rate);
        fputc('\n', csv);
    }
}

void vfl_write_segments(FILE *csv, const vfl_results *results)
{
    const vfl_run_record *record = results->record;
    const vfl_figure *figure = vfl_main_figure(results->model->labels.family);

    fprintf(csv, "column,level,rows,observed,predicted,%s", figure->key);
    for (size_t c = 0; c < VFL_CHALLENGERS; c++)
        if (results->validation.challengers[c] != NULL)
            fprintf(csv, ",%s_%s", figure->key, vfl_challengers_named[c].key);
    fputc('\n', csv);
    for (size_t p = 0; p < record->slice_count; p++) {
        const vfl_slice *segment = &record->slices[p];
        const vfl_evaluation *found = &results->slices[p];
        if (segment->column == NULL || segment->withheld)
            continue;
        vfl_csv_cell(csv, "", segment->column);
        fputc(',', csv);
        vfl_csv_cell(csv, "", segment->level);
        vfl_csv_number(csv, (double)segment->rows.count);
        const vfl_segment_means means = vfl_means_of_segment(results, p);
        vfl_csv_number(csv, means.observed);
        vfl_csv_number(csv, means.predicted);
        vfl_csv_number(csv, vfl_figure_value(figure, found->model));
        for (size_t c = 0; c < VFL_CHALLENGERS; c++)
            if (results->validation.challengers[c] != NULL)
                vfl_csv_number(csv, vfl_figure_value(figure, found->challengers[c]));
        fputc('\n', csv);
    }
}

void vfl_write_stability(FILE *csv, const vfl_results *results)
{
    const vfl_encoder *encoder = results->model->encoder;

    fputs("column,psi\n(score)", csv);
    vfl_csv_number(csv, vfl_results_stability(results));
    for (size_t c = 0; fputc('\n', csv) != EOF && c < vfl_encoder_columns(encoder); c++) {
        vfl_csv_cell(csv, "", vfl_column_about(encoder, c).name);
        vfl_csv_number(csv, results->record->drift[c]);
    }
}
