/* How training measures a model. Losses are sums of shares, and an oblivious shuffle hides which
 * rows make up a month. For the AUC and the bands, an arbiter gets the summed scores and the
 * labels, in an order that the other parties have shuffled. Between two parties, look-ups round
 * each shared score to a coarse level, and the host shuffles the levels obliviously before the
 * guest sees them. An uplift's interval comes from each person's influence on both models' AUCs,
 * of which the guest learns only the sum of squares.
 *
 *                                   With an arbiter                 two_party
 *   ------------------------------  ------------------------------  ------------------------------
 *   The list goes to                The arbiter                     The guest
 *
 *   Its rows                        All                             At most 65,535 training or
 *                                                                   262,143 held-out rows, evenly
 *                                                                   spaced
 *
 *   Its scores                      Exact to 1e-6                   In steps of a quarter of their
 *                                                                   spread; an eighth on one
 *                                                                   machine
 *
 *   Its labels and weights          Exact, but amounts are blurred  The means of rows that are
 *                                   to three bits                   alike: between companies, of
 *                                                                   at least 20 people
 *
 *   The challengers' AUC, Gini and  Exact                           Rounded in the same way, so
 *   KS                                                              that the models compare fairly
 *
 *   Gaussian, gamma and Tweedie     Get bins                        Get no bins or Gini
 *   labels
 */
#include "fl/mpc/ranks.h"

vfl_status vfl_ask_ranks(vfl_metrics *out, vfl_arena *arena, vfl_session *session,
                         const vfl_ranking *task, vfl_error *err)
{
    vfl_arena scratch = {0};

    for (size_t view = 0; view < task->views.count; view++)
        out[view] = vfl_metrics_unknown(&(vfl_target){0});
    const vfl_status status =
        session->party->job->two_party
            ? vfl_two_party_ask_ranks(out, arena, &scratch, session, task, err)
            : vfl_arbiter_ask_ranks(out, arena, &scratch, session, task, err);
    vfl_arena_free(&scratch);
    return status;
}

vfl_status vfl_answer_ranks(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    vfl_arena scratch = {0};
    const vfl_status status = session->party->job->two_party
                                  ? vfl_two_party_answer_ranks(&scratch, session, request, err)
                                  : vfl_arbiter_answer_ranks(&scratch, session, request, err);
    vfl_arena_free(&scratch);
    return status;
}
