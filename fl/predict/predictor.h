/* A data party's saved model at work, for `vfl predict` and `vfl serve`. */
#ifndef VFL_PREDICT_PREDICTOR_H
#define VFL_PREDICT_PREDICTOR_H

#include "fl/mpc/party.h"
#include "fl/net/launch.h"
#include "fl/output/predictions.h"

/* Free it even after a failure. */
typedef struct {
    const vfl_job *job;
    size_t self;
    vfl_arena arena;
    vfl_model model;
    size_t wanted; /* reasons for a row, which the caller sets */
    /* The guest's: what a reason may name. Its own model's columns come first, then those of its
     * model alone, each host's that are disclosed, and last the hosts that disclose none. */
    vfl_names reasons;
    size_t first_reason[VFL_MAX_PARTIES + 1];
    /* Whether each host discloses no reasons; and at the guest, the lowest score that it gives. */
    bool silent[VFL_MAX_PARTIES];
    double best[VFL_MAX_PARTIES];
    size_t silent_hosts;
} vfl_scorer;

/* For a command's main: vfl_launch, or for a job with no hosts `alone`, which needs no network. */
int vfl_scorer_launch(const vfl_command *command, vfl_status (*alone)(vfl_job *, vfl_error *),
                      vfl_names arguments);

/* Read the model, and check that the job can use it. */
VFL_MUST_USE vfl_status vfl_scorer_open(vfl_scorer *out, const vfl_job *job, size_t self,
                                        vfl_error *err);
void vfl_scorer_free(vfl_scorer *scorer);

/* The data parties check that their models are of one run, and the guest learns what reasons can
 * be. */
VFL_MUST_USE vfl_status vfl_scorer_meet(vfl_scorer *scorer, vfl_party *party, vfl_error *err);

/* The same for a guest whose job has no hosts. */
VFL_MUST_USE vfl_status vfl_scorer_go_alone(vfl_scorer *scorer, vfl_error *err);

/* Our part of some rows' scores and reasons, in `arena`. The table was read by the encoder of
 * `drift`, which the rows are added to. That may be the encoder of the guest's model alone. A
 * host's part is as it lets it out: rounded. */
VFL_MUST_USE vfl_status vfl_scorer_score(vfl_predicted *out, vfl_arena *arena,
                                         const vfl_scorer *scorer, vfl_table *table, vfl_rows rows,
                                         vfl_drift *drift, vfl_notes *notes, vfl_error *err);

/* The guest adds what a host disclosed to a row's reasons. False if that names no column. */
bool vfl_scorer_add_reasons(const vfl_scorer *scorer, vfl_reason *own, size_t host,
                            const vfl_reason *theirs);

/* The hosts that disclose no reasons count as one. Its cost is their part of a row's score above
 * the best that they could give, as a column's is. Where no host discloses any, the guest finds
 * that from the hosts' summed score. Otherwise each silent host's is rounded as a disclosed
 * column's would be, so that the sum does not give its score apart from the others'. */
static inline bool vfl_scorer_is_mixed(const vfl_scorer *scorer)
{
    return scorer->silent_hosts > 0 &&
           scorer->silent_hosts < scorer->job->party_count - VFL_FIRST_HOST;
}

/* A host's term of that rounded sum, from its score for a row. 0 unless it is silent. */
double vfl_scorer_silent_cost(const vfl_scorer *scorer, size_t host, double score);

/* After their reasons, the guest adds the hosts' summed score, which is 0 for an average row.
 * `silent_cost` is the sum of their terms, and is read only if the hosts are mixed. */
void vfl_scorer_add_hosts(const vfl_scorer *scorer, vfl_predicted *own, size_t at, double score,
                          double silent_cost);

#endif
