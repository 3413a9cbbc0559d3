#include "fl/mpc/sums.h"

#include "core/paillier/fixed_point.h"
#include "fl/mpc/layout.h"
#include "fl/mpc/scheme.h"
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
 * a copy by weight * v / 2 for the loss. */
static vfl_status share_penalty(vfl_session *session, const vfl_request *request,
                                const vfl_i128 *factors, vfl_error *err)
{
    vfl_party *party = session->party;
    const size_t count = vfl_session_penalty_rows(session);
    const vfl_scaling by = {.owner = VFL_GUEST,
                            .factors = factors,
                            .factor_bits = WEIGHT_BITS + VFL_SUM_BITS + 2,
                            .shift = VFL_SHARE_BITS,
                            .result_bits = PENALTY_BITS};
    vfl_i128 *shares = session->penalty;

    memcpy(shares, session->scores + session->rows.span.count, count * sizeof *shares);
    VFL_TRY(vfl_to_data_parties(party, shares, count, PENALTY_ROW_BITS, err));
    memcpy(shares + count, shares, count * sizeof *shares);
    VFL_TRY(vfl_scheme_of(party)->scale(party, shares, 2 * count, &by, err));
    for (size_t j = 0; j < count && request->options & VFL_AS_LOSS; j++)
        session->loss += (vfl_u128)shares[count + j];
    session->penalised = true;
    return gather_penalty(session, err);
}

static vfl_i128 penalty_factor(double value)
{
    return vfl_to_fixed(fmax(fmin(value, ldexp(1, WEIGHT_BITS)), -ldexp(1, WEIGHT_BITS)),
                        VFL_SUM_BITS);
}

vfl_status vfl_ask_penalty(vfl_session *session, const double *v, double weight, uint32_t options,
                           vfl_error *err)
{
    const vfl_request request = {.kind = VFL_ASK_PENALTY, .options = options};
    const vfl_design *design = session->design;
    const size_t count = vfl_session_penalty_rows(session);
    vfl_i128 *factors = session->scratch[2];

    if (count == 0)
        return VFL_OK;
    for (size_t host = VFL_FIRST_HOST, at = 0; host < session->party->job->party_count; host++) {
        for (size_t j = 0; j < design->blocks[host].penalty_rows; j++, at++) {
            factors[at] = penalty_factor(weight);
            factors[count + at] =
                penalty_factor(weight * v[vfl_host_columns_before(design, host) + j] / 2);
        }
    }
    VFL_TRY(vfl_request_send(session->party, &request, err));
    return share_penalty(session, &request, factors, err);
}

vfl_status vfl_answer_penalty(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    return session->scored ? share_penalty(session, request, NULL, err)
                           : vfl_bad_request(session->party, err);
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

static vfl_status multiply(double *out, vfl_session *session, size_t from, vfl_error *err)
{
    vfl_layout *layout = session->design->layout;
    const vfl_product_task task = {.rows = session->rows,
                                   .from = from,
                                   .shares = session->values,
                                   .extra = session->penalised ? session->penalty : NULL,
                                   .out = out};

    if (layout == NULL || session->rows.span.count == 0)
        return vfl_bad_request(session->party, err);
    session->penalised = false;
    return layout->ops->multiply(layout, &task, err);
}

static vfl_status open_sums(double *out, double *loss, vfl_session *session,
                            const vfl_request *request, vfl_error *err)
{
    VFL_TRY(multiply(out, session, VFL_EVERYONE, err));
    return total_loss(loss, session, request, err);
}

vfl_status vfl_ask_sums(double *out, double *loss, vfl_session *session, vfl_error *err)
{
    const vfl_request request = {.kind = VFL_ASK_SUMS, .options = loss != NULL ? VFL_OPENED : 0};

    VFL_TRY(vfl_request_send(session->party, &request, err));
    return open_sums(out, loss, session, &request, err);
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
    return multiply(out, session, VFL_GUEST, err);
}

vfl_status vfl_answer_sums(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    if (request->options & VFL_GUESTS_OWN) {
        VFL_TRY(vfl_session_select(session, request, err));
        return multiply(NULL, session, VFL_GUEST, err);
    }
    return session->linked ? open_sums(NULL, NULL, session, request, err)
                           : vfl_bad_request(session->party, err);
}

vfl_status vfl_ask_loss(double *out, vfl_session *session, uint32_t options, vfl_error *err)
{
    const vfl_request request = {.kind = VFL_ASK_LOSS,
                                 .options = options | (out != NULL ? VFL_OPENED : 0)};

    VFL_TRY(vfl_request_send(session->party, &request, err));
    return total_loss(out, session, &request, err);
}

vfl_status vfl_answer_loss(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    return total_loss(NULL, session, request, err);
}
