/* An encoder's columns and their bins, as tables and scorecards show them. Columns are numbered
 * from 0, and leave out the constant ones. `w` is a coefficient for each of the encoder's features.
 */
#ifndef VFL_ENCODE_BINS_H
#define VFL_ENCODE_BINS_H

#include "core/encode/encoder.h"

typedef struct {
    const char *name;
    const char *dropped; /* why, or NULL */
    bool text;
    vfl_coding coding;
    size_t first_feature, features, bins;
    double iv; /* NaN without bin statistics */
} vfl_column_summary;

size_t vfl_encoder_columns(const vfl_encoder *encoder);
bool vfl_encoder_is_binned(const vfl_encoder *encoder);
vfl_column_summary vfl_column_about(const vfl_encoder *encoder, size_t column);

/* Hold a column's coefficients at 0. */
VFL_MUST_USE vfl_status vfl_column_drop(vfl_encoder *encoder, size_t column, const char *why,
                                        vfl_error *err);

typedef struct {
    double woe, iv;
} vfl_evidence;

/* WOE is log(share of non-events / share of events). Where a bin has none of either, half a row
 * stands in for them in the logarithm. An empty bin has no evidence. */
vfl_evidence vfl_bin_evidence(double weight, double events, double all_weight, double all_events);

typedef struct {
    const char *label;   /* NULL if the bin counts as another, whose label names it too */
    double rows, events; /* weighted; without bin statistics, the events and the evidence are NaN */
    vfl_evidence evidence;
} vfl_bin_summary;

/* The label lives in `arena`. */
vfl_bin_summary vfl_bin_about(const vfl_encoder *encoder, vfl_arena *arena, size_t column,
                              size_t bin);

/* What a column adds to the score, as the lines of a scorecard: one for each bin; for lines, one
 * for each knot and special bin; and for a plain number, its value at 0 and its slope. */
typedef struct {
    const char *label;
    double score;
} vfl_card_line;

/* Gives their number. They live in `arena`. */
size_t vfl_column_card(vfl_card_line **out, vfl_arena *arena, const vfl_encoder *encoder,
                       size_t column, const double *w);

/* 1 if a larger number never lowers the score, -1 if it never raises it, and otherwise 0. */
int vfl_column_trend(const vfl_encoder *encoder, size_t column, const double *w);

/* Warn of the columns that "monotone" has left flat, since the rows go against their trend. */
void vfl_warn_of_flat_trends(const vfl_encoder *encoder, const double *w, bool lasso,
                             vfl_notes *notes);

/* The lowest score that a column gives: for a plain number, as far from the mean as the best tenth
 * of a normal distribution. */
double vfl_column_best(const vfl_encoder *encoder, size_t column, const double *w);

#endif
