/* What the serving guest replies. Each function gives an HTTP status, and JSON that the caller
 * deletes, or NULL when memory runs out. */
#ifndef VFL_PREDICT_ANSWERS_H
#define VFL_PREDICT_ANSWERS_H

#include "fl/predict/lookup_queue.h"

/* Start it as {0}, with the queue started. */
typedef struct {
    vfl_lookup_queue queue;
    pthread_mutex_t lock; /* over the rest */
    vfl_drift all, recent;
    bool stopped; /* by what the recent rows showed */
    vfl_error why;
} vfl_service;

unsigned vfl_answer_score(cJSON **out, vfl_service *service, const char *body, size_t length);
unsigned vfl_answer_health(cJSON **out, vfl_service *service);
unsigned vfl_answer_drift(cJSON **out, vfl_service *service);
unsigned vfl_answer_error(cJSON **out, unsigned status, const char *message);

#endif
