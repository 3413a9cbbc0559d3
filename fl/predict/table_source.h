/* The newest score table of a serving host's file. A thread of low priority makes it, and makes it
 * again whenever the file has changed and then been still for a second. If the new file is bad, the
 * earlier table stays. Any thread may call these. */
#ifndef VFL_PREDICT_TABLE_SOURCE_H
#define VFL_PREDICT_TABLE_SOURCE_H

#include "fl/predict/score_table.h"

#include <pthread.h>

/* Start it as {0}. */
typedef struct {
    const vfl_predictor *predictor;
    pthread_t watcher;
    bool watching;
    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t changed;
    vfl_score_table *newest;
    vfl_status status; /* why there is none, once the file has been tried */
    vfl_error error;
    bool stopping;
} vfl_table_source;

/* The predictor must outlive it. */
VFL_MUST_USE vfl_status vfl_table_source_start(vfl_table_source *out,
                                               const vfl_predictor *predictor, vfl_error *err);

/* Wait until the file has been tried, and give the newest table, which the caller releases. */
VFL_MUST_USE vfl_status vfl_table_source_get(vfl_score_table **out, vfl_table_source *source,
                                             vfl_error *err);

/* Whether the file was bad when it was last tried. */
bool vfl_table_source_is_stale(vfl_table_source *source);

/* It waits for a table that is being made. */
void vfl_table_source_stop(vfl_table_source *source);

#endif
