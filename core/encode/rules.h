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

typedef struct vfl_rule {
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

    /* Text has a bin for each level. A number has the intervals [a, b) between its cuts, then its
     * special values, and then the missing cell; a plain one has them only to be described by. */
    vfl_coding coding;
    vfl_sign trend;
    vfl_numbers cuts, specials;
    double ends[2]; /* the outer knots of lines */
    size_t base;    /* the interval in which every feature is 0 */
    size_t least;   /* a special or missing bin with fewer rows counts as the base */
    size_t bin_count;
    double *rows; /* in each bin, in training; NULL in a format 1 model, and if sparse */
    double *weights, *events; /* from bin statistics, or NULL */
    double *woe;
    double log_mean, log_spread; /* of the sizes of a number's cells, but for 0; else NaN */
    const char *dropped;         /* why its coefficients are 0; NULL if they are not */

    /* What the counts of events decide (merge.h). */
    bool unmerged, finds_trend; /* as `fine` and `finds_trend` in its outline */
    bool featureless;           /* it was dropped before the fit, and has no features at all */
    uint32_t *homes;            /* once its bins are merged: the bin that each counts as */
    uint32_t *groups;           /* then, for text: each level's group, numbered by their homes */
    size_t group_count;
    const struct vfl_rule *fine; /* a number as it was before that; it is not saved */
    const uint32_t *bin_of_fine; /* where each of those bins went */
} vfl_rule;

struct vfl_encoder {
    vfl_arena arena;
    bool sparse;
    vfl_missing_rule missing;
    size_t rule_count, number_count; /* the plain numbers come first, and then the binned */
    vfl_rule *rules;
    vfl_low_rank low_rank; /* over (number - fill) / spread; the rank is 0 if there is none */
    vfl_names constants, bases;
    vfl_names zeros; /* the constants, and the features that featureless columns would have had */
    bool may_shrink; /* as vfl_statistics_may_shrink says; it is not saved */
    bool binned;     /* the job gave bins, so every column's are counted */
    bool limited;    /* as vfl_encoder_is_limited says; it is not saved */
    bool verbatim;   /* levels were not normalised, as in format 1 */
    char decimal;    /* as in vfl_schema */
    vfl_names missing_values, not_missing;
    size_t feature_count;
    vfl_feature *features;
};

/* List the features of finished rules. */
VFL_MUST_USE vfl_status vfl_encoder_finish(vfl_encoder *encoder, vfl_error *err);

/* The numbers in the units of the low-rank model, with NaN for a missing one. */
void vfl_encoder_gather(const vfl_encoder *encoder, vfl_gaps out, const vfl_table *table,
                        vfl_rows rows);

/* A column's own setting, or else that of "*", or NULL. A name that is no column's exactly matches
 * in any letter case. */
const vfl_column_setting *vfl_setting_for(vfl_by_column settings, const vfl_table *table,
                                          const char *column);

/* The same for its bins. NULL if it gets none. */
const vfl_column_setting *vfl_bins_for(const vfl_encoder_options *options, const vfl_table *table,
                                       const char *column);

/* VFL_EINPUT if a setting names a column to which it cannot apply. */
VFL_MUST_USE vfl_status vfl_settings_check(const vfl_encoder_options *options,
                                           const vfl_table *table, vfl_rows rows, vfl_notes *notes,
                                           vfl_error *err);

/* How a number is to be cut. */
typedef struct {
    const vfl_column_setting *asked; /* NULL for a plain number */
    bool every_row;                  /* is counted, and not just a sample */
    const double *weights;           /* beside the rows, or NULL */
    const double *person_shares;     /* likewise: 1 / the number of that person's rows */
    size_t least_rows;               /* in any bin that has some */
    double least_share;              /* of the rows, in any interval that has some */
    size_t fine_bins;                /* the quantiles of "auto" */
    size_t least_people;
    vfl_column_limit limit;
} vfl_cutting;

/* Learn a number's bins. *limited is set if `least_people` or the limit pools any. False when
 * memory runs out. */
bool vfl_rule_cut(vfl_rule *rule, bool *limited, vfl_arena *arena, const double *numbers,
                  vfl_rows rows, const vfl_cutting *how);

/* `people` is a sum of persons' shares, which is at most their number, and has rounding errors. */
static inline bool vfl_is_too_few(double people, size_t least_people)
{
    return people < (double)least_people - 1e-6;
}

static inline double vfl_weight_at(const double *weights, size_t i)
{
    return weights != NULL ? weights[i] : 1;
}

static inline size_t vfl_rule_intervals(const vfl_rule *rule)
{
    return rule->cuts.count + 1;
}

/* The bin that a number is in, and the one that a bin counts as. */
size_t vfl_rule_bin(const vfl_rule *rule, double value);

static inline size_t vfl_rule_home(const vfl_rule *rule, size_t bin)
{
    if (rule->homes != NULL)
        return rule->homes[bin];
    return rule->kind == VFL_COLUMN_NUMBER && bin >= vfl_rule_intervals(rule) &&
                   rule->rows[bin] < (double)rule->least
               ? rule->base
               : bin;
}

/* Group the levels of text. `homes` must last as long as the rule, and each is its group's first
 * level. The caller checks the arena. */
void vfl_rule_set_homes(vfl_rule *rule, vfl_arena *arena, uint32_t *homes);

/* Where the ramps start and end, for `knot` up to the number of intervals; and how far along its
 * bin's a value is, from 0 to 1. */
double vfl_rule_knot(const vfl_rule *rule, size_t knot);
double vfl_rule_along(const vfl_rule *rule, size_t bin, double value);

/* A bin's features that are not 0 follow one another, and are 1 but for the first and the last. */
typedef struct {
    size_t first, count; /* among the rule's */
    double head, tail;
} vfl_run;

vfl_run vfl_rule_run(const vfl_rule *rule, size_t bin, double along);
size_t vfl_rule_features(const vfl_rule *rule);
size_t vfl_rule_ordered_features(const vfl_rule *rule); /* of those, a number's steps or ramps */

static inline double vfl_run_value(vfl_run run, size_t k)
{
    return (k == 0 ? run.head : 1) * (k + 1 == run.count ? run.tail : 1);
}

/* For each code of a text column, the rule's level, or VFL_NO_CODE if the rule lists none like it.
 * NULL when memory runs out. */
uint32_t *vfl_rule_match_levels(const vfl_rule *rule, vfl_arena *arena, const vfl_table *table,
                                const vfl_column *column);

/* A level as it is shown. */
static inline const char *vfl_rule_level(const vfl_rule *rule, size_t level)
{
    return *rule->levels.items[level] != '\0' ? rule->levels.items[level] : "(missing)";
}

/* The level that takes a text which the rule does not list. */
static inline size_t vfl_rule_other(const vfl_rule *rule)
{
    return rule->pooled ? rule->levels.count - 1 : 0;
}

/* Narrow [*lower, *upper] until no value holds over `most` of the clipped values' variance, or none
 * is left. It sorts them. */
void vfl_clip_to_leverage(double *lower, double *upper, double *values, size_t count, double most);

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
