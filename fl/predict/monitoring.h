/* What the serving guest says of itself: GET /health, /drift and /metrics. The context of each is a
 * vfl_service. */
#ifndef VFL_PREDICT_MONITORING_H
#define VFL_PREDICT_MONITORING_H

#include "fl/predict/answers.h"

vfl_http_answer vfl_answer_health, vfl_answer_drift;
void vfl_write_guest_metrics(FILE *out, void *context);

#endif
