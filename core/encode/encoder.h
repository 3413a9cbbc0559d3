/* From a table's columns to standardised features: one-hot categories, bins, filled-in missing
 * cells, winsorising and scaling. An encoder is learnt from the training rows, saved in the model,
 * and applied in the same way to any later rows, matching columns by name. */
#ifndef VFL_ENCODE_ENCODER_H
#define VFL_ENCODE_ENCODER_H

#include "core/dense/matrix.h"
#include "core/device/device.h"
#include "core/solver/sign.h"
#include "core/table/table.h"

#include <cjson/cJSON.h>

typedef enum {
    VFL_MISSING_MEAN, /* the column's mean, or a level of its own */
    VFL_MISSING_REFUSE,
    VFL_MISSING_LOW_RANK,
} vfl_missing_rule;

#define VFL_MAX_BINS 100

/* A job's setting for one column, or for "*": all that it does not name. */
typedef struct {
    const char *column;
    const char *text;
    size_t count;
    vfl_numbers numbers; /* increasing */
} vfl_column_setting;

typedef struct {
    size_t count;
    vfl_column_setting *items;
} vfl_by_column;

/* How a column's bins become features. Those of the first three are centred but not scaled, so that
 * a penalty falls evenly on the jumps between neighbouring bins. */
typedef enum {
    VFL_STEPS, /* a 0/1 feature for each cut, or for each level of text but the base */
    VFL_LINES, /* a ramp across each bin */
    VFL_WOE,   /* one feature: the bin's weight of evidence */
    VFL_PLAIN, /* a standardised number, or standardised levels */
} vfl_coding;

/* What keeps one column from picking out a row. {0} limits nothing. */
typedef struct {
    double most_leverage;  /* unless 0, the largest share of a number's variance that a row holds */
    size_t least_rows;     /* rarer levels, special bins and missing bins are pooled */
    vfl_numbers lost_cuts; /* the cut nearest to each of these is taken away */
    bool left_out;
} vfl_column_limit;

/* What privacy adds to a job's own settings. {0} limits nothing. */
typedef struct {
    vfl_column_limit *columns; /* beside the table's columns, or NULL */
    /* Levels and bins of fewer people are pooled. A number that is the same for all but fewer
     * people is left out. */
    size_t least_people;
} vfl_encoder_limits;

typedef struct {
    vfl_missing_rule missing;
    size_t imputation_rank; /* 0 leaves it to the encoder */
    size_t min_level_rows;  /* rarer levels and bins are pooled; 0 pools none */
    double winsorise;       /* the fraction clipped at each end; 0 clips none */
    vfl_by_column base_levels, bins, special_values, monotone;
    vfl_coding binning;
    double min_iv;
    double min_bin_share; /* negative if it is not given */
    vfl_encoder_limits limits;
    /* NULL, or a person's number for each of the rows, in which each person's follow one another.
     */
    const uint32_t *people;
    /* NULL, or a weight for each of the rows that are fitted on. Quantiles, winsorising and the
     * commonest level follow them; what is too rare to stand alone is still counted in rows. */
    const double *weights;
} vfl_encoder_options;

/* Whether a setting of "bins", which may be NULL, is "auto": fine bins, which the counts of events
 * then merge (merge.h). */
static inline bool vfl_bins_are_auto(const vfl_column_setting *bins)
{
    return bins != NULL && bins->text != NULL;
}

/* Whether any column's "bins" or "monotone" is "auto". */
bool vfl_any_auto(vfl_by_column settings);

/* The least share of the rows in one of the bins that "auto" leaves. */
double vfl_min_bin_share(const vfl_encoder_options *options);

/* The matrix holds (raw - mean) / scale, where scale is the population standard deviation. */
typedef struct {
    const char *name; /* "column", or "column=level" */
    double mean, scale;
    vfl_sign sign;
    size_t column; /* as in bins.h */
} vfl_feature;

typedef struct vfl_encoder vfl_encoder;

VFL_MUST_USE vfl_status vfl_encoder_fit(vfl_encoder **out, const vfl_table *table, vfl_rows rows,
                                        const vfl_encoder_options *options,
                                        const vfl_device *device, vfl_notes *notes, vfl_error *err);
void vfl_encoder_free(vfl_encoder *encoder); /* accepts NULL */

/* Warn of those of a job key's `names` that are neither the encoder's columns nor in `except`. A
 * sparse file's indices are not judged. */
void vfl_encoder_warn_of_unused(const vfl_encoder *encoder, const char *key, vfl_names names,
                                vfl_names except, vfl_notes *notes);

/* The features, in the order of the matrix's columns. There may be none. */
size_t vfl_encoder_features(const vfl_encoder *encoder, const vfl_feature **features);

/* Columns dropped as constant, and the features of those that were dropped before the fit. They are
 * reported with a coefficient of 0. */
vfl_names vfl_encoder_constants(const vfl_encoder *encoder);

/* The level of each text column that has no feature, as "column=level". */
vfl_names vfl_encoder_bases(const vfl_encoder *encoder);

/* The decimal mark of the training file, or 0 if it showed none; and whether it was sparse. */
char vfl_encoder_decimal(const vfl_encoder *encoder);
bool vfl_encoder_is_sparse(const vfl_encoder *encoder);

/* Read a later file (validation or prediction), taking each column as it was taken in training. */
VFL_MUST_USE vfl_status vfl_encoder_read_table(const vfl_encoder *encoder, vfl_table **out,
                                               const char *path, const vfl_table_options *options,
                                               vfl_notes *notes, vfl_error *err);

/* Encode rows. With `intercept`, column 0 is all ones and the features follow it. */
VFL_MUST_USE vfl_status vfl_encoder_apply(const vfl_encoder *encoder, vfl_matrix *out,
                                          const vfl_table *table, vfl_rows rows, bool intercept,
                                          vfl_notes *notes, vfl_error *err);

/* VFL_EINPUT, naming the cell, if a few of the rows' cells in a column are so huge that the rest
 * all but vanish when it is standardised. */
VFL_MUST_USE vfl_status vfl_encoder_check_extremes(const vfl_encoder *encoder,
                                                   const vfl_table *table, vfl_rows rows,
                                                   vfl_error *err);

/* A number that is the same for rows with the same id and the same values in the encoder's columns.
 */
uint64_t vfl_encoder_fingerprint(const vfl_encoder *encoder, const vfl_table *table, size_t row);

/* The model file's "preprocessing". Saving gives NULL when memory runs out. */
cJSON *vfl_encoder_to_json(const vfl_encoder *encoder);
VFL_MUST_USE vfl_status vfl_encoder_from_json(vfl_encoder **out, const cJSON *json, vfl_error *err);

#endif
