/* The guest's summaries as JSON. The caller deletes them; NULL means that memory ran out. */
#ifndef VFL_OUTPUT_SUMMARY_H
#define VFL_OUTPUT_SUMMARY_H

#include "fl/output/results.h"

cJSON *vfl_training_summary(const vfl_results *results);

cJSON *vfl_prediction_summary(const vfl_model *model, size_t scored, size_t unmatched,
                              const vfl_metrics *metrics, const vfl_metrics *alone,
                              const vfl_notes *notes);

#endif
