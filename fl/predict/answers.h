/* What the serving guest replies to POST /score. */
#ifndef VFL_PREDICT_ANSWERS_H
#define VFL_PREDICT_ANSWERS_H

#include "fl/predict/rollover.h"
#include "fl/service/http.h"

/* How a row came by its answer. */
typedef enum {
    VFL_BY_ALL,      /* every party's columns */
    VFL_BY_GUEST,    /* the guest's own model, because a host lacks the id */
    VFL_BY_FALLBACK, /* the same, because a host was away */
    VFL_BY_NONE,     /* it has no prediction */
    VFL_BY_END,
} vfl_answered_by;

/* The context of the guest's HTTP server. */
typedef struct {
    vfl_rollover rollover;
    pthread_mutex_t lock; /* over the rest */
    uint64_t rows[VFL_BY_END];
    double unlogged; /* when a decision last could not be logged; 0 if one has been since */
    vfl_error why_unlogged;
} vfl_service;

vfl_http_answer vfl_answer_score;

#endif
