#include "fl/mpc/sums.h"

#include "core/paillier/fixed_point.h"
#include "fl/mpc/layout.h"
#include "fl/mpc/link.h"
#include "fl/mpc/scheme.h"
#include "fl/mpc/scores.h"
#include "fl/mpc/sum.h"

#include <math.h>
#include <string.h>

#define PENALTY_ROW_BITS (VFL_SHARE_BITS + 36) /* bounds B'B v */
#define WEIGHT_BITS 44                         /* whole ones, of the penalty's factors */
#define PENALTY_BITS (VFL_SUM_BITS + 30)       /* bounds the results */
#define PARALLEL 50000

/* A host's shares of another host's gradient go to the guest. The owner's own still hide it. */
static vfl_status gather_penalty(vfl_session *session, vfl_error *err)
{
    vfl_party *party = session->party;
    vfl_i128 *theirs = session->scratch[0];

    for (size_t owner = VFL_FIRST_HOST; owner < party->job->party_count; owner++) {
        const size_t count = session->design->blocks[owner].penalty_rows;
        vfl_i128 *ours = session->penalty + vfl_penalty_rows_before(session->design, owner);
        for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
            if (host == owner || count == 0)
                continue;
            VFL_TRY(vfl_hand_over(party, host, VFL_GUEST, "penalty-shares",
                                  party->self == VFL_GUEST ? theirs : ours, count, sizeof *ours,
                                  err));
            for (size_t j = 0; j < count && party->self == VFL_GUEST; j++)
                ours[j] += theirs[j];
        }
    }
    return VFL_OK;
}

/* The scores of the penalty rows are B'B v. They are multiplied by the weight for the gradient, and
 * a copy by weight * v / 2 for the loss. The guest has put those factors in its last scratch. */
static vfl_status share_penalty(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = session->party;
    const vfl_scaling by = {.owner = VFL_GUEST,
                            .factors = session->scratch[2],
                            .factor_bits = WEIGHT_BITS + VFL_SUM_BITS + 2,
                            .shift = VFL_SHARE_BITS,
                            .result_bits = PENALTY_BITS};
    vfl_i128 *shares = session->penalty;

    if (!(request->options & VFL_PENALISED))
        return VFL_OK;
    if (!session->scored || vfl_session_penalty_rows(session) == 0)
        return vfl_bad_request(party, err);
    const size_t count = vfl_session_penalty_rows(session);
    VFL_TRY(vfl_await_scores(session, err));
    memcpy(shares, session->scores + session->rows.span.count, count * sizeof *shares);
    VFL_TRY(vfl_to_data_parties(party, shares, count, PENALTY_ROW_BITS, err));
    memcpy(shares + count, shares, count * sizeof *shares);
    VFL_TRY(vfl_scheme_of(party)->scale(party, shares, 2 * count, &by, err));
    for (size_t j = 0; j < count && request->options & VFL_AS_LOSS; j++)
        session->loss += (vfl_u128)shares[count + j];
    return gather_penalty(session, err);
}

static vfl_i128 penalty_factor(double value)
{
    return vfl_to_fixed(fmax(fmin(value, ldexp(1, WEIGHT_BITS)), -ldexp(1, WEIGHT_BITS)),
                        VFL_SUM_BITS);
}

/* The guest's. It gives the request's option: VFL_PENALISED, or 0 if there is nothing to share. */
static uint32_t prepare_penalty(vfl_session *session, vfl_closed_penalty penalty)
{
    const vfl_design *design = session->design;
    const size_t count = vfl_session_penalty_rows(session);
    vfl_i128 *factors = session->scratch[2];

    if (count == 0 || penalty.weight == 0)
        return 0;
    for (size_t host = VFL_FIRST_HOST, at = 0; host < session->party->job->party_count; host++) {
        const double *v = penalty.v + vfl_host_columns_before(design, host);
        for (size_t j = 0; j < design->blocks[host].penalty_rows; j++, at++) {
            factors[at] = penalty_factor(penalty.weight);
            factors[count + at] = penalty_factor(penalty.weight * v[j] / 2);
        }
    }
    return VFL_PENALISED;
}

static vfl_status total_loss(double *out, vfl_session *session, const vfl_request *request,
                             vfl_error *err)
{
    const size_t rows = request->options & VFL_ADD ? session->rows.span.count : 0;
    vfl_u128 sum = 0;

    if (request->options & VFL_ADD && !session->linked)
        return vfl_bad_request(session->party, err);
    if (vfl_has_data(session->party)) {
#pragma omp parallel for reduction(+ : sum) if (rows > PARALLEL)
        for (size_t i = 0; i < rows; i++)
            sum += (vfl_u128)session->losses[i];
    }
    session->loss += sum << (VFL_SUM_BITS - VFL_SHARE_BITS);
    if (!(request->options & VFL_OPENED))
        return VFL_OK;
    VFL_TRY(vfl_sum_integers(session->party, VFL_GUEST, "loss-shares", &session->loss, 1, err));
    if (out != NULL)
        *out = ldexp((double)(vfl_i128)session->loss, -VFL_SUM_BITS);
    session->loss = 0;
    return VFL_OK;
}

static vfl_status multiply(double *out, vfl_session *session, const vfl_request *request,
                           vfl_error *err)
{
    const bool known = request->options & VFL_GUESTS_OWN;
    const bool penalised = !known && request->options & VFL_PENALISED;
    vfl_layout *layout = session->design->layout;
    const vfl_product_task task = {.rows = session->rows,
                                   .from = known ? VFL_GUEST : VFL_EVERYONE,
                                   .shares = session->values,
                                   .extra = penalised ? session->penalty : NULL,
                                   .out = out};

    if (layout == NULL || session->rows.span.count == 0)
        return vfl_bad_request(session->party, err);
    return layout->ops->multiply(layout, &task, err);
}

/* The penalty comes before the link's ending, so that one round trip serves for both. */
static vfl_status open_sums(double *out, double *loss, vfl_session *session,
                            const vfl_request *request, vfl_error *err)
{
    VFL_TRY(share_penalty(session, request, err));
    VFL_TRY(vfl_end_link(session, err));
    VFL_TRY(multiply(out, session, request, err));
    return total_loss(loss, session, request, err);
}

vfl_status vfl_ask_sums(double *out, vfl_session *session, const vfl_sums_task *task,
                        vfl_error *err)
{
    vfl_request request = {.kind = VFL_ASK_SUMS,
                           .options = prepare_penalty(session, task->penalty)};

    request.options |= task->adds_loss ? VFL_ADD | VFL_AS_LOSS : 0;
    request.options |= task->loss != NULL ? VFL_OPENED : 0;
    VFL_TRY(vfl_request_send(session->party, &request, err));
    return open_sums(out, task->loss, session, &request, err);
}

vfl_status vfl_ask_known_sums(double *out, vfl_session *session, vfl_design_slot design,
                              uint32_t part, const double *numbers, vfl_error *err)
{
    const vfl_request request = {
        .kind = VFL_ASK_SUMS, .options = VFL_GUESTS_OWN, .design = design, .part = part};

    VFL_TRY(vfl_request_send(session->party, &request, err));
    VFL_TRY(vfl_session_select(session, &request, err));
#pragma omp parallel for if (session->rows.span.count > PARALLEL)
    for (size_t i = 0; i < session->rows.span.count; i++)
        session->values[i] = vfl_to_fixed(numbers[i], VFL_SHARE_BITS);
    return multiply(out, session, &request, err);
}

vfl_status vfl_answer_sums(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    if (request->options & VFL_GUESTS_OWN) {
        VFL_TRY(vfl_session_select(session, request, err));
        return multiply(NULL, session, request, err);
    }
    if (!session->linked && !session->lookup.begun)
        return vfl_bad_request(session->party, err);
    return open_sums(NULL, NULL, session, request, err);
}

static vfl_status open_loss(double *out, vfl_session *session, const vfl_request *request,
                            vfl_error *err)
{
    VFL_TRY(share_penalty(session, request, err));
    return total_loss(out, session, request, err);
}

vfl_status vfl_ask_loss(double *out, vfl_session *session, uint32_t options, vfl_error *err)
{
    const vfl_request request = {.kind = VFL_ASK_LOSS, .options = options | VFL_OPENED};

    VFL_TRY(vfl_request_send(session->party, &request, err));
    return open_loss(out, session, &request, err);
}

vfl_status vfl_ask_penalty(double *out, vfl_session *session, vfl_closed_penalty penalty,
                           vfl_error *err)
{
    return vfl_ask_loss(out, session, prepare_penalty(session, penalty) | VFL_AS_LOSS, err);
}

vfl_status vfl_answer_loss(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    return open_loss(NULL, session, request, err);
}
