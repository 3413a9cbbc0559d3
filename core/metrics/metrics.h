/* How well scores predict labels. Every figure uses the row weights, if there are any. A row whose
 * label is NaN is left out. A figure that is undefined, or is not the family's, is NaN. */
#ifndef VFL_METRICS_METRICS_H
#define VFL_METRICS_METRICS_H

#include "core/base/arena.h"
#include "core/encode/target.h"

#define VFL_BINS 10
#define VFL_ROC_STEPS 256

typedef struct {
    double x, y;
} vfl_point;

/* About a tenth of the rows' weight. Rows with equal scores share a bin. */
typedef struct {
    double share;               /* of all the weight */
    double predicted, observed; /* the mean prediction, and the mean label */
    double lift; /* the mean label in this bin and the higher ones, over that of all rows */
    /* A round score between this bin's and the next one's, and no row's own. -INFINITY in the last.
     */
    double lowest;
} vfl_bin;

/* The figures of one model, or of one class against the rest. */
typedef struct {
    double auc, gini, ks, log_loss, brier; /* binomial; a log link has a Gini too */
    double rmse, r2, deviance;             /* the others; the deviance is a sum over rows */
    size_t bin_count;
    vfl_bin bins[VFL_BINS]; /* the highest scores first */
    size_t roc_count;
    vfl_point roc[VFL_ROC_STEPS + 2]; /* false and true positive rates, thinned for drawing */
} vfl_outcome_metrics;

/* The models that one is set against, on held-out rows. */
enum {
    VFL_GUEST_ALONE,  /* the job's model, on the guest's columns */
    VFL_GUEST_BINNED, /* a model of those columns in bins */
    VFL_INCUMBENT,    /* the score in use today */
    VFL_CHALLENGERS
};

/* Its arrays live in the caller's arena. */
typedef struct vfl_metrics {
    size_t rows; /* that have a label */
    /* Under one-vs-rest, each figure is the mean over the classes for which it is defined, and
     * there are no curves. */
    vfl_outcome_metrics overall;
    vfl_outcome_metrics *by_class; /* NULL unless one-vs-rest */
    double accuracy;
    /* Binomial, else NULL: the weight of true class t predicted as p, at [t * classes + p]. */
    double *confusion;
    /* What a protocol finds in the place of the scores, when it compares this model's AUC with the
     * baseline's and with the best challenger's: the squares of core/metrics/influence.h, or NaN.
     */
    double gain_squares, advantage_squares;
    /* If the rows were ranked only roughly: the others' rankings, just as rough. Else NULL. */
    const struct vfl_metrics *rough_baseline, *rough_challengers[VFL_CHALLENGERS];
} vfl_metrics;

/* Scores are on the link's scale, and outcome k's start at k * target->rows. */
VFL_MUST_USE vfl_status vfl_metrics_of_scores(vfl_metrics *out, vfl_arena *arena,
                                              const vfl_labels *labels, const vfl_target *target,
                                              const double *scores, vfl_error *err);

/* No figure but the number of rows. */
vfl_metrics vfl_metrics_unknown(const vfl_target *target);

/* Give it these figures by class, and their means. */
void vfl_metrics_set_classes(vfl_metrics *metrics, vfl_outcome_metrics *by_class, size_t classes);

/* Replace what follows from each outcome's mean loss: log-loss, or deviance. RMSE and R2 follow
 * from it too for the gaussian family, and from the mean `squared_error` for the others. */
void vfl_metrics_set_losses(vfl_metrics *metrics, const vfl_labels *labels,
                            const vfl_target *target, const double *losses, double squared_error);

/* The class with the highest score, or of two the event if it is more likely than not. */
size_t vfl_predicted_class(const vfl_labels *labels, const double *scores, size_t rows, size_t row);

#endif
