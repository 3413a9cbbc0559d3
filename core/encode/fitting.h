/* An encoder that is being learnt, private to core/encode. fit_numbers.c and fit_levels.c draft a
 * rule for each column, and fit.c keeps those that give features. */
#ifndef VFL_ENCODE_FITTING_H
#define VFL_ENCODE_FITTING_H

#include "core/encode/rules.h"

#include <math.h>

#define VFL_LEAST_FINE_ROWS 20 /* in each bin or level that "auto" starts from */

typedef struct {
    vfl_encoder *encoder;
    const vfl_table *table;
    vfl_rows rows;
    const vfl_encoder_options *options;
    vfl_notes *notes;
    vfl_rule *drafts; /* one for each of the table's columns; a constant keeps a scale of 0 */
    vfl_listing lone; /* columns with levels that only one row has */
    bool *limited;    /* beside the drafts: whether the limits changed it */
    vfl_listing clipped, pooled, left_out; /* those columns, by what became of them */
    double *person_shares;                 /* as in vfl_cutting */
    vfl_arena scratch;
} vfl_fitting;

static inline vfl_column_limit vfl_fitting_limit(const vfl_fitting *fit, const vfl_column *column)
{
    const vfl_column_limit *limits = fit->options->limits.columns;

    return limits != NULL ? limits[column - fit->table->columns] : (vfl_column_limit){0};
}

/* What a column's bins must each have before any labels are seen. Fine bins reach min_bin_share
 * later, as they are merged. */
static inline size_t vfl_fitting_least_rows(const vfl_fitting *fit, const vfl_rule *rule)
{
    return vfl_max(fit->options->min_level_rows, rule->unmerged ? VFL_LEAST_FINE_ROWS : 0);
}

static inline double vfl_fitting_least_share(const vfl_fitting *fit, const vfl_rule *rule)
{
    return rule->unmerged ? 0 : fmax(fit->options->min_bin_share, 0);
}

/* Fill in the drafts of a table's numbers, or of a sparse file's indices. */
VFL_MUST_USE vfl_status vfl_fit_numbers(vfl_fitting *fit, vfl_error *err);
VFL_MUST_USE vfl_status vfl_fit_sparse(vfl_fitting *fit, vfl_error *err);

/* Fill in the draft of one column of text. */
VFL_MUST_USE vfl_status vfl_fit_levels(vfl_fitting *fit, vfl_rule *rule, const vfl_column *column,
                                       vfl_error *err);

/* Once the encoder has its rules, learn how to estimate a missing number from the row's others. */
VFL_MUST_USE vfl_status vfl_fit_low_rank(vfl_fitting *fit, const vfl_device *device,
                                         vfl_error *err);

#endif
