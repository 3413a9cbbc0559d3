/* The guest's labels, row weights and exposures. Results live in the caller's arena. */
#ifndef VFL_ENCODE_TARGET_H
#define VFL_ENCODE_TARGET_H

#include "core/family/family.h"
#include "core/table/table.h"

#define VFL_MAX_CLASSES 64

/* What a label means. A binomial label has its classes in sorted order, except that of two the
 * event comes last. Other families have none. */
typedef struct {
    vfl_family_kind family;
    vfl_names classes;
    double parameter; /* the family's */
    bool proportions; /* a binomial label is the share of some trials that were events */
} vfl_labels;

static inline vfl_distribution vfl_labels_distribution(const vfl_labels *labels)
{
    return (vfl_distribution){labels->family, labels->parameter};
}

typedef struct {
    size_t rows;
    double *y;      /* the value, or the index of the class; NULL if the file has no labels */
    double *weight; /* finite, not negative, and not all 0; NULL if there is no such column */
    double *offset; /* that column plus the logarithm of the exposure; NULL with neither */
} vfl_target;

/* Start `out` with its family, parameter and `proportions`. Learn the classes from these rows, and
 * say which is the event. `event` may be NULL; given with more than two classes, it is set against
 * all the others. */
VFL_MUST_USE vfl_status vfl_labels_fit(vfl_labels *out, vfl_arena *arena, const vfl_table *table,
                                       vfl_rows rows, const char *event, vfl_notes *notes,
                                       vfl_error *err);

/* Unless `required`, a file without the label or weight column is accepted, and a missing or
 * unknown label is NaN, as is that of a row with a bad weight. */
VFL_MUST_USE vfl_status vfl_target_read(vfl_target *out, vfl_arena *arena, const vfl_table *table,
                                        vfl_rows rows, const vfl_labels *labels, bool required,
                                        vfl_error *err);

/* Some of the rows, in `arena`, which the caller checks. */
vfl_target vfl_target_select(vfl_arena *arena, const vfl_target *all, vfl_rows rows);

/* One after the other. Both have the same columns. */
vfl_target vfl_target_join(vfl_arena *arena, const vfl_target *first, const vfl_target *second);

/* The weighted mean of the labels that are known, and their weight. */
double vfl_target_mean(const vfl_target *target);
double vfl_target_weight(const vfl_target *target);

/* How many models the label takes: one, or one for each of more than two classes. */
static inline size_t vfl_labels_outcomes(const vfl_labels *labels)
{
    return labels->classes.count > 2 ? labels->classes.count : 1;
}

/* What model number `outcome` is fitted to, for a row with this y. */
static inline double vfl_labels_response(const vfl_labels *labels, size_t outcome, double y)
{
    return labels->classes.count > 2 ? (double)(y == (double)outcome) : y;
}

#endif
