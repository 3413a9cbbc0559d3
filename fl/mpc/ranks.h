/* How well the summed scores rank the labels, found so that nobody gets a known row's score.
 *
 * The scores are shuffled before they are opened: to the arbiter (arbiter/ranks.c), or coarsely to
 * the guest (two_party/ranks.c). One exchange covers all the rows of a design, and gives every view
 * of them (core/metrics/views.h). So a host is not told which rows are used or in which month, nor
 * how many months, segments or unmatched rows there are. */
#ifndef VFL_MPC_RANKS_H
#define VFL_MPC_RANKS_H

#include "core/metrics/views.h"
#include "fl/mpc/session.h"

/* A row's score is its own in `list`, plus `unit` times the hosts'. */
typedef struct {
    const vfl_labels *labels;
    vfl_design_slot design;
    /* The design's rows, and then any unmatched ones, which have no score from the hosts. */
    vfl_score_list list;
    vfl_views views;
    const double *v;            /* the hosts' coefficients, for one outcome after another */
    double unit, centre;        /* (score - centre) / unit is of moderate size */
    const double *host_spreads; /* by outcome: about the deviation of the hosts' scores */

    /* The scores to compare with, laid out as the list's: of the guest's own model, and of the one
     * that it is judged by among all the guest's rows. */
    const double *baseline, *all_guest_rows_baseline;
    /* Likewise the challengers', each of which may be NULL. With `paired`, the best is not. */
    const double *challengers[VFL_CHALLENGERS];
    size_t best_challenger;
    /* These two follow from the job's settings, since the hosts see them. */
    bool held_out; /* the rows deserve a larger sample */
    bool paired;   /* find the joined view's `gain_squares` and `advantage_squares` */
    bool guarded;  /* or else the guest may see scores of fewer than VFL_LEAST_PEOPLE */
} vfl_ranking;

/* `out` gets the metrics of each view, with their arrays in `arena`. The caller counts their
 * `rows`. A figure that the protocol cannot give is NaN. Of a label that is an amount, only the
 * bands and the Gini can be relied on. */
VFL_MUST_USE vfl_status vfl_ask_ranks(vfl_metrics *out, vfl_arena *arena, vfl_session *session,
                                      const vfl_ranking *task, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_ranks(vfl_session *session, const vfl_request *request,
                                         vfl_error *err);

/* Those two, under each protocol. What they keep in `scratch` is dead when they return. */
VFL_MUST_USE vfl_status vfl_arbiter_ask_ranks(vfl_metrics *out, vfl_arena *arena,
                                              vfl_arena *scratch, vfl_session *session,
                                              const vfl_ranking *task, vfl_error *err);
VFL_MUST_USE vfl_status vfl_arbiter_answer_ranks(vfl_arena *scratch, vfl_session *session,
                                                 const vfl_request *request, vfl_error *err);
VFL_MUST_USE vfl_status vfl_two_party_ask_ranks(vfl_metrics *out, vfl_arena *arena,
                                                vfl_arena *scratch, vfl_session *session,
                                                const vfl_ranking *task, vfl_error *err);
VFL_MUST_USE vfl_status vfl_two_party_answer_ranks(vfl_arena *scratch, vfl_session *session,
                                                   const vfl_request *request, vfl_error *err);

#endif
