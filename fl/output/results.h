/* All that a party knows at the end of training, from which its summary and report are written. */
#ifndef VFL_OUTPUT_RESULTS_H
#define VFL_OUTPUT_RESULTS_H

#include "core/metrics/metrics.h"
#include "fl/output/output.h"

/* Metrics on one set of rows. Each is NULL if it is not known. */
typedef struct {
    const vfl_metrics *model, *baseline;
} vfl_evaluation;

typedef struct {
    const vfl_job *job;
    const vfl_model *model;
    const vfl_run_record *record;
    vfl_evaluation training, validation;
} vfl_results;

/* One of the single numbers in a vfl_metrics. */
typedef struct {
    const char *key, *title;
    bool binomial; /* it belongs to this family, or else to the other two */
    bool higher_is_better;
    size_t offset;
} vfl_figure;

#define VFL_FIGURES 9
extern const vfl_figure vfl_figures[VFL_FIGURES];

static inline bool vfl_figure_applies(const vfl_figure *figure, vfl_family_kind family)
{
    return figure->binomial == (family == VFL_BINOMIAL);
}

/* NaN if `metrics` is NULL. */
double vfl_figure_value(const vfl_figure *figure, const vfl_metrics *metrics);

/* The figure that a family's models are compared by: AUC, R2 or deviance. */
const vfl_figure *vfl_main_figure(vfl_family_kind family);

/* Work out the metrics, in `arena`. */
VFL_MUST_USE vfl_status vfl_results_evaluate(vfl_results *results, vfl_arena *arena,
                                             vfl_error *err);

#endif
