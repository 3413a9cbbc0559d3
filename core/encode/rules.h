/* What an encoder holds, private to core/encode: a rule for each column that gives features.
 * fit.c learns the rules, apply.c follows them, and store.c saves and loads them. */
#ifndef VFL_ENCODE_RULES_H
#define VFL_ENCODE_RULES_H

#include "core/encode/encoder.h"
#include "core/impute/impute.h"
#include "core/table/columns.h"

#define VFL_MAX_LEVELS 10000
#define VFL_MAX_FEATURES VFL_MAX_COLUMNS
#define VFL_OTHER "(other)" /* the level of pooled texts, and the class of all but the event */

typedef struct {
    const char *name;
    vfl_column_kind kind;
    size_t first_feature;
    size_t missing;     /* cells in the training rows */
    double mean, scale; /* of the one feature of a number or a sparse column */

    /* A number is clipped to [lower, upper]. The mean and deviation of its observed cells are
     * `fill` and `spread`. */
    double lower, upper, fill, spread;

    /* Text has a feature for each level but the first. "" is the missing cell. */
    vfl_names levels;
    double *shares; /* of the training rows, beside the levels */
    bool pooled;    /* the last level is VFL_OTHER, and takes every text that is not listed */
} vfl_rule;

struct vfl_encoder {
    vfl_arena arena;
    bool sparse;
    vfl_missing_rule missing;
    size_t rule_count, number_count; /* the numbers come first */
    vfl_rule *rules;
    vfl_low_rank low_rank; /* over (number - fill) / spread; the rank is 0 if there is none */
    vfl_names constants, bases;
    size_t feature_count;
    vfl_feature *features;
};

/* List the features of finished rules. */
VFL_MUST_USE vfl_status vfl_encoder_finish(vfl_encoder *encoder, vfl_error *err);

/* The numbers in the units of the low-rank model, with NaN for a missing one. */
void vfl_encoder_gather(const vfl_encoder *encoder, vfl_gaps out, const vfl_table *table,
                        vfl_rows rows);

/* NaN stays NaN. */
static inline double vfl_rule_clip(const vfl_rule *rule, double value)
{
    value = value < rule->lower ? rule->lower : value;
    return value > rule->upper ? rule->upper : value;
}

/* Whether this much work repays the start of threads. */
static inline bool vfl_worth_threads(size_t rows, size_t columns)
{
    return rows * columns > 200000;
}

#endif
