/* All that a party knows at the end of training, from which its summary and report are written. */
#ifndef VFL_OUTPUT_RESULTS_H
#define VFL_OUTPUT_RESULTS_H

#include "core/metrics/metrics.h"
#include "fl/output/output.h"

/* Metrics on one set of rows. Each is NULL if it is not known. */
typedef struct {
    const vfl_metrics *model, *baseline;
    const vfl_metrics *challengers[VFL_CHALLENGERS];
} vfl_evaluation;

/* The main figure with the hosts' columns and without, and a 95% interval of the gain. A gain is
 * positive where the hosts help. Any may be NaN. */
typedef struct {
    double with, alone, gain, low, high;
} vfl_gain;

typedef struct {
    const vfl_job *job;
    const vfl_model *model;
    const vfl_run_record *record;
    vfl_evaluation training, validation;
    vfl_evaluation *slices; /* beside the record's */
    vfl_gain uplift;        /* on the rows that are judged */
    /* The same against the best challenger, on held-out rows. Its gain is NaN without one. */
    vfl_gain advantage;
    size_t best_challenger;
    /* If there are unmatched rows: the guest's own model on those, and the uplift over all rows. */
    const vfl_metrics *unmatched;
    vfl_gain all_guest_rows;
    vfl_gain hosts[VFL_MAX_HOSTS]; /* what each adds to the others, if that was measured */
    /* Under label privacy: the guest's own model `with` no noise, and `alone` with it. */
    vfl_gain noise_cost;
} vfl_results;

/* One of the single numbers in a vfl_metrics. */
typedef struct {
    const char *key, *title;
    bool binomial; /* it belongs to this family, or else to the others */
    bool higher_is_better;
    size_t offset;
} vfl_figure;

#define VFL_FIGURES 9
extern const vfl_figure vfl_figures[VFL_FIGURES];

static inline bool vfl_figure_applies(const vfl_figure *figure, vfl_family_kind family)
{
    return figure->binomial == (family == VFL_BINOMIAL) ||
           (figure->offset == offsetof(vfl_metrics, overall.gini) &&
            vfl_family_of(family)->log_link);
}

/* A challenger's key in the summary, its name in a table, and its name in a sentence. */
typedef struct {
    const char *key, *title, *phrase;
} vfl_challenger_names;

extern const vfl_challenger_names vfl_challengers_named[VFL_CHALLENGERS];

/* NaN if `metrics` is NULL. */
double vfl_figure_value(const vfl_figure *figure, const vfl_metrics *metrics);

/* The figure that a family's models are compared by: AUC, R2 or deviance. */
const vfl_figure *vfl_main_figure(vfl_family_kind family);

/* The rows that the model is judged on: the validation rows, if they were scored. */
static inline const vfl_evaluation *vfl_results_judged(const vfl_results *results)
{
    return results->validation.model != NULL ? &results->validation : &results->training;
}

/* The gain in the main figure, with no interval. Either may be NULL. */
vfl_gain vfl_gain_of(const vfl_results *results, const vfl_metrics *with,
                     const vfl_metrics *without);

/* Work out the metrics, in `arena`. */
VFL_MUST_USE vfl_status vfl_results_evaluate(vfl_results *results, vfl_arena *arena,
                                             vfl_error *err);

#endif
