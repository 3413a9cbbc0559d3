/* What the serving guest replies. Each function gives an HTTP status, and JSON that the caller
 * deletes, or NULL when memory runs out. */
#ifndef VFL_PREDICT_ANSWERS_H
#define VFL_PREDICT_ANSWERS_H

#include "fl/predict/lookup_queue.h"
#include "fl/service/http.h"

/* Start it as {0}, with the queue started. */
typedef struct {
    vfl_lookup_queue queue;
    pthread_mutex_t lock; /* over the rest */
    vfl_drift all, recent;
    bool stopped; /* by what the recent rows showed */
    vfl_error why;
} vfl_service;

vfl_http_answer vfl_answer_score, vfl_answer_health, vfl_answer_drift;

#endif
