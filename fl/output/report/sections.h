/* The parts of the report, in the page's order. One that has nothing to show writes nothing. */
#ifndef VFL_REPORT_SECTIONS_H
#define VFL_REPORT_SECTIONS_H

#include "fl/output/report/html.h"
#include "fl/output/results.h"

void vfl_report_headline(FILE *page, vfl_arena *arena, const vfl_results *results);
void vfl_report_curves(FILE *page, vfl_arena *arena, const vfl_results *results);
void vfl_report_metrics(FILE *page, const vfl_results *results);
void vfl_report_worth(FILE *page, const vfl_results *results);
void vfl_report_cutoffs(FILE *page, const vfl_results *results);
void vfl_report_segments(FILE *page, const vfl_results *results);
void vfl_report_stability(FILE *page, vfl_arena *arena, const vfl_results *results);
void vfl_report_cross_validation(FILE *page, const vfl_results *results);
void vfl_report_scorecard(FILE *page, vfl_arena *arena, const vfl_results *results);
void vfl_report_bins(FILE *page, vfl_arena *arena, const vfl_results *results);
void vfl_report_coefficients(FILE *page, vfl_arena *arena, const vfl_results *results);
void vfl_report_settings(FILE *page, vfl_arena *arena, const vfl_results *results);
void vfl_report_disclosure(FILE *page, const vfl_results *results);
void vfl_report_other_coefficients(FILE *page, vfl_arena *arena, const vfl_results *results);

static inline const char *vfl_report_judged_name(const vfl_results *results)
{
    return results->validation.model != NULL ? "validation" : "training";
}

static inline const char *vfl_report_model_name(const vfl_results *results)
{
    return results->model->hosts > 0 ? "Joint model" : "The model";
}

#endif
