/* What a party writes, all of it under OUTPUT/NAME/. A file appears whole or not at all. */
#ifndef VFL_OUTPUT_OUTPUT_H
#define VFL_OUTPUT_OUTPUT_H

#include "core/link/link.h"
#include "core/metrics/views.h"
#include "fl/job/row_groups.h"
#include "fl/net/kinds.h"
#include "fl/output/model.h"
#include "fl/output/record.h"
#include "fl/output/scorecard.h"

/* The guest's view of some scored rows. Scores are on the link's scale, with any exposure in them,
 * and outcome k's start at k * target.rows. */
typedef struct {
    vfl_target target;
    const double *scores;       /* NULL in training, which opens none */
    const vfl_metrics *metrics; /* and has these instead */
    const double *baseline;     /* the guest-only model's; may be NULL */
    const uint32_t *group;      /* each row's person, whose rows follow one another; may be NULL */
    const double *challengers[VFL_CHALLENGERS]; /* of held-out rows; each may be NULL */
    bool one_band; /* the rows are a segment, which is not cut into bands of score */
} vfl_scored;

/* The ways in which the held-out rows are divided. */
enum {
    VFL_BLOCKS, /* of people, for the interval of an amount's gain */
    VFL_MONTHS,
    VFL_FIRST_SEGMENT_COLUMN
};

/* Some held-out rows, by their positions. The slices of one division do not overlap. */
typedef struct {
    size_t division;
    uint32_t month;
    const char *column, *level; /* a segment's */
    vfl_rows rows;
    bool withheld; /* it gets no figures */
} vfl_slice;

typedef struct {
    size_t count;
    vfl_slice *items;
} vfl_slices;

/* One pair of penalties in cross-validation: the held-out mean loss, and its standard error over
 * the folds. */
typedef struct {
    double l2, l1, loss, loss_error;
    bool chosen;
} vfl_candidate;

typedef struct {
    const char *name;
    double seconds;
} vfl_phase;

/* How many of the guest's rows every host holds, and the mean label of those and of the others. */
typedef struct {
    size_t rows, matched, by_key[VFL_MAX_MATCH_KEYS];
    double matched_mean, unmatched_mean;
} vfl_coverage;

/* The noise that protects the labels. The epsilon and the delta are summed over the runs on these
 * rows that the guest remembers. */
typedef struct {
    double deviation, epsilon, delta;
    size_t runs;
} vfl_budget;

/* How a run went. A host fills in what it knows: not the loss, the scores or the candidates. */
typedef struct vfl_run_record {
    bool federated;         /* false for `vfl fit` */
    vfl_layout_kind layout; /* the one that training took; the job names the protocol */
    size_t rows;            /* joined, with any that were held out */
    size_t passes;      /* evaluations of the gradient, on all the training rows or on a sample */
    double full_passes; /* the rows evaluated in all, divided by `rows` */
    bool converged;
    vfl_numbers loss;    /* the objective after each pass, averaged over the outcomes */
    vfl_scored training; /* its target has no rows at a host */
    vfl_scored validation;
    size_t best_challenger; /* the one of the validation rows' that the model must beat */
    vfl_ids held_out;       /* the guest's */
    /* For each of the guest's columns, its stability index in the held-out rows. It may be NULL. */
    const double *drift;
    vfl_slices segments; /* as they were read; the slices below end with them */
    /* The held-out rows again, in order of division. Training gives their metrics, since it has no
     * scores.
     */
    size_t slice_count;
    const vfl_slice *slices;
    const vfl_metrics *slice_metrics;
    const vfl_metrics
        *without[VFL_MAX_HOSTS]; /* of the model with one host fewer, if there are several */
    vfl_coverage coverage;
    /* The judged rows and then the unmatched ones, which the guest's own model scores; or none. */
    vfl_scored all_guest_rows;
    bool all_guest_rows_held_out;
    /* If the held-out rows are of people who were trained on, only a trial can judge the hosts. */
    bool revisits;
    const struct vfl_run_record *trial; /* may be NULL even so */
    vfl_names disclosed[VFL_MAX_HOSTS]; /* a host's columns, each after its sign and a space */
    vfl_host_bins host_bins;
    vfl_budget budget;
    bool noisy;
    /* With noise, the baselines above have the same noise as the model. These are the scores of the
     * guest's own model with none, on the rows that are judged. */
    const double *noiseless_baseline;
    const vfl_traffic *traffic; /* this party's, in a federated run */
    vfl_origin *origin;
    size_t candidate_count;
    const vfl_candidate *candidates;
    const char *device, *back_end, *hardware;
    double total_seconds, pass_seconds; /* the second is the median pass */
    size_t phase_count;
    const vfl_phase *phases;
    uint64_t bytes_sent; /* by all parties */
    const vfl_notes *notes;
} vfl_run_record;

/* Some of the rows, by their increasing positions, with no metrics. The caller checks `arena`. */
vfl_scored vfl_scored_select(vfl_arena *arena, const vfl_scored *all, vfl_rows rows,
                             size_t outcomes);

/* The scores of all the guest's rows, in `arena`: these for the joined rows, and then the guest's
 * own model's. */
double *vfl_all_guest_rows_scores(vfl_arena *arena, const vfl_run_record *record,
                                  const double *joined, size_t rows, size_t outcomes);

#endif
