/* A data party's saved model at work, for `vfl predict` and `vfl serve`. */
#ifndef VFL_PREDICT_PREDICTOR_H
#define VFL_PREDICT_PREDICTOR_H

#include "core/match/normalise.h"
#include "fl/mpc/party.h"
#include "fl/net/launch.h"
#include "fl/output/predictions.h"

/* Free it even after a failure. */
typedef struct {
    const vfl_job *job;
    size_t self;
    vfl_arena arena;
    const char *folder; /* the output folder that has the model */
    vfl_model model;
    vfl_match_rules rules; /* by our copy of the job, until the parties have met */
    size_t wanted;         /* reasons for a row. A host's caller sets it */
    /* The guest's: what a reason may name. Its own model's columns come first, then those of its
     * model alone, each host's that are disclosed, and last the hosts that disclose none. */
    vfl_names reasons;
    size_t first_reason[VFL_MAX_PARTIES + 1];
    /* If the guest wants reasons: whether each host names none of its columns among them, and at
     * the guest and at that host, the lowest score that it gives. */
    bool silent[VFL_MAX_PARTIES];
    double best[VFL_MAX_PARTIES];
    size_t silent_hosts;
} vfl_predictor;

/* For a command's main: vfl_launch, or for a job with no hosts `alone`, which needs no network. */
int vfl_predictor_launch(const vfl_command *command, vfl_status (*alone)(vfl_job *, vfl_error *),
                         vfl_names arguments);

/* Read the model, and check that the job can use it. */
VFL_MUST_USE vfl_status vfl_predictor_open(vfl_predictor *out, const vfl_job *job, size_t self,
                                           vfl_notes *notes, vfl_error *err);

/* The same for the model of a run, which may be one that the output folder keeps (runs.h). NULL
 * stands for the latest. */
VFL_MUST_USE vfl_status vfl_predictor_open_run(vfl_predictor *out, const vfl_job *job, size_t self,
                                               const char *run, vfl_notes *notes, vfl_error *err);
void vfl_predictor_free(vfl_predictor *predictor);

/* The data parties check that their models are of one run, and the guest learns what reasons can
 * be. */
VFL_MUST_USE vfl_status vfl_predictor_meet(vfl_predictor *predictor, vfl_party *party,
                                           vfl_error *err);

/* The same for a guest whose job has no hosts. */
VFL_MUST_USE vfl_status vfl_predictor_go_alone(vfl_predictor *predictor, vfl_error *err);

/* Our part of some rows' scores and reasons, in `arena`. The table was read by the encoder of
 * `drift`, which the rows are added to. That may be the encoder of the guest's model alone. A
 * host's part is as it lets it out: rounded. */
VFL_MUST_USE vfl_status vfl_predictor_score(vfl_predicted *out, vfl_arena *arena,
                                            const vfl_predictor *predictor, vfl_table *table,
                                            vfl_rows rows, vfl_drift *drift, vfl_notes *notes,
                                            vfl_error *err);

/* The same rows' features, for a host that has no coefficients. Free `out` even after a failure. */
VFL_MUST_USE vfl_status vfl_predictor_encode(vfl_matrix *out, const vfl_predictor *predictor,
                                             vfl_table *table, vfl_rows rows, vfl_drift *drift,
                                             vfl_notes *notes, vfl_error *err);

/* A party's summed stability index, as others may know it. */
double vfl_shown_drift(const vfl_drift *drift);

/* The hosts' part of the predictions for some of the guest's ids. */
typedef struct {
    bool *matched;       /* all the hosts hold the id; the rest means nothing otherwise */
    double *scores;      /* ids x outcomes */
    vfl_reason *reasons; /* ids x wanted */
} vfl_host_scores;

/* They start as a job with no hosts has them: matched, and adding nothing. */
VFL_MUST_USE vfl_status vfl_host_scores_new(vfl_host_scores *out, vfl_arena *arena,
                                            const vfl_predictor *predictor, size_t count,
                                            vfl_error *err);
vfl_host_scores vfl_host_scores_from(const vfl_predictor *predictor, vfl_host_scores all,
                                     size_t first);

/* Add them to the guest's own, whose rows say which id each is. */
void vfl_predictor_add_hosts(const vfl_predictor *predictor, vfl_predicted *own,
                             vfl_host_scores hosts);

/* The guest adds what a host disclosed to a row's reasons. False if that names no column. */
bool vfl_predictor_add_reasons(const vfl_predictor *predictor, vfl_reason *own, size_t host,
                               const vfl_reason *theirs);

/* The hosts that disclose no reasons count as one. Its cost is their part of a row's score above
 * the best that they could give, as a column's is. Where no host discloses any, the guest finds
 * that from the hosts' summed score. Otherwise each silent host's is rounded as a disclosed
 * column's would be, so that the sum does not give its score apart from the others'. */
static inline bool vfl_predictor_is_mixed(const vfl_predictor *predictor)
{
    return predictor->silent_hosts > 0 &&
           predictor->silent_hosts < predictor->job->party_count - VFL_FIRST_HOST;
}

/* A host's term of that rounded sum, from its score for a row. 0 unless it is silent. */
double vfl_predictor_silent_cost(const vfl_predictor *predictor, double score);

/* The guest offers that one reason, after the others. `score` is the hosts' sum, which is 0 for an
 * average row. `silent_cost` is the sum of their terms, and is read only if the hosts are mixed. */
void vfl_predictor_add_silent_hosts(const vfl_predictor *predictor, vfl_reason *reasons,
                                    double score, double silent_cost);

#endif
