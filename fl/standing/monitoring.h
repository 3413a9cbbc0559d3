/* A standing party's GET /health and GET /metrics. The context is the vfl_supervisor. */
#ifndef VFL_STANDING_MONITORING_H
#define VFL_STANDING_MONITORING_H

#include "fl/service/http.h"

/* 200 if its files can be read and its state can be written, and otherwise 503. */
vfl_http_answer vfl_standing_health;

void vfl_standing_metrics(FILE *out, void *context);

#endif
