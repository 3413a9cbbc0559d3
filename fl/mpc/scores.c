/* Call a host's encoded columns Z. An open host, which discloses sums or its model, serves Z
 * itself. A closed host serves U = Z B. Its secret basis B whitens the columns and turns them by a
 * random rotation, new for each fit. A host with hundreds of sparse columns turns them in blocks
 * of 64, so that U stays sparse. It names the few directions that this leaves nearly flat, for the
 * solver. The guest holds v, the coefficients of the served columns.
 *
 * The guest and its partner get shares of the hosts' summed score U v.
 *
 * - With an arbiter, a host sends the guest U - A once, where it shares the mask A with the
 *   arbiter. In each pass the guest sends the arbiter v - b, for a fresh mask b that the host
 *   knows, and the host sends it A b under another mask.
 * - Between two parties, for a very large host, or on GPUs for one with many bins, the guest sends
 * v encrypted. The host raises that to its cells, with many rows in each ciphertext, and adds a
 * uniform mask. The guest decrypts its share.
 *
 * FIXED POINT AND LANES
 *
 * Features are rounded once, to 24 fractional bits, and shares have 32. Labels that are amounts
 * are first divided by a power of two near their spread or mean. A plaintext holds many sums or
 * scores side by side, in lanes. */
#include "fl/mpc/scores.h"

#include "core/link/wide.h"
#include "fl/mpc/arbiter/masked_columns.h"
#include "fl/mpc/packed_rows.h"

#include <string.h>

#define EXTRA_BITS (VFL_MASKED_BITS - VFL_SHARE_BITS)
#define KEPT_BYTES (sizeof(vfl_u128) - EXTRA_BITS / 8)
#define PARALLEL 50000 /* rows that are worth a team of threads */

/* How many of a host's further rows are scored. */
static size_t extra_rows(const vfl_session *session, size_t host)
{
    return session->design->blocks[host].penalty_rows +
           vfl_session_tail_rows(session) / vfl_party_hosts(session->party);
}

static vfl_packed_product packed_product(const vfl_session *session, size_t host, const double *v)
{
    return (vfl_packed_product){
        .host = host,
        .columns = session->design->blocks[host].columns,
        .pieces = {{session->rows.x, session->rows.span},
                   {&session->design->extra, {0, extra_rows(session, host)}}},
        .v = v};
}

/* The host hands its part to the arbiter under a mask c, which the guest adds to its own. The bits
 * that would be rounded away afterwards do not travel. */
static vfl_status hand_to_arbiter(vfl_u128 *part, vfl_session *session, size_t host, size_t count,
                                  vfl_error *err)
{
    vfl_party *party = session->party;
    vfl_u128 *masks = (vfl_u128 *)session->scratch[1];
    uint8_t *wire = (uint8_t *)session->scratch[2];

    party->uses++;
    if (party->self == VFL_ARBITER) {
        VFL_TRY(vfl_net_receive(party->net, host, "masked-scores", wire, count, KEPT_BYTES, err));
#pragma omp parallel for if (count > PARALLEL)
        for (size_t i = 0; i < count; i++)
            part[i] += (vfl_shortened_number(wire, i, KEPT_BYTES) << EXTRA_BITS) +
                       ((vfl_u128)1 << (EXTRA_BITS - 1));
    }
    if (party->self != host && party->self != VFL_GUEST)
        return VFL_OK;
    vfl_party_stream(party, masks, count * sizeof *masks, &party->mask_seed, 0);
#pragma omp parallel for if (count > PARALLEL)
    for (size_t i = 0; i < count; i++)
        part[i] += party->self == host ? -masks[i] : masks[i];
    if (party->self != host)
        return VFL_OK;
    vfl_shorten_numbers(wire, part, count, EXTRA_BITS / 8, KEPT_BYTES);
    return vfl_net_send(party->net, VFL_ARBITER, "masked-scores", wire, count, KEPT_BYTES, err);
}

/* The guest's and the arbiter's shares of one host's scores, modulo 2^128, with VFL_MASKED_BITS. */
static vfl_status share_one_host(vfl_u128 *part, vfl_session *session, size_t host, const double *v,
                                 vfl_error *err)
{
    const size_t self = session->party->self, extra = extra_rows(session, host);
    const size_t count = session->rows.span.count + extra;
    const vfl_masked_columns *masked = session->design->masked[host];

    if (masked != NULL) {
        VFL_TRY(vfl_masked_columns_multiply(part, masked, &session->rows, extra, v, err));
    } else if (self == VFL_GUEST || self == host) {
        const vfl_packed_product product = packed_product(session, host, v);
        VFL_TRY(vfl_packed_rows_multiply((vfl_i128 *)part, session->party, &product, err));
        for (size_t i = 0; i < count; i++)
            part[i] <<= EXTRA_BITS;
    } else if (self == VFL_ARBITER) {
        memset(part, 0, count * sizeof *part);
    }
    return hand_to_arbiter(part, session, host, count, err);
}

/* The guest rounds down and the arbiter up, so that the error has no bias. */
static vfl_i128 rounded(const vfl_session *session, vfl_u128 share)
{
    return ((vfl_i128)share >> EXTRA_BITS) + (session->party->self == VFL_ARBITER);
}

/* The rows' shares add up over the hosts, and each host's further rows go to their own places. */
static void collect(vfl_session *session, const vfl_u128 *part, size_t host)
{
    const size_t rows = session->rows.span.count;
    const size_t penalty = session->design->blocks[host].penalty_rows;
    const size_t tail = extra_rows(session, host) - penalty;
    const bool last = host + 1 == session->party->job->party_count;
    vfl_i128 *scores = session->scores;
    vfl_i128 *penalties = scores + rows + vfl_penalty_rows_before(session->design, host);
    vfl_i128 *tails =
        scores + rows + vfl_session_penalty_rows(session) + (host - VFL_FIRST_HOST) * tail;

#pragma omp parallel for if (rows > PARALLEL)
    for (size_t i = 0; i < rows; i++) {
        const vfl_u128 sum = part[i] + (host > VFL_FIRST_HOST ? (vfl_u128)scores[i] : 0);
        scores[i] = last ? rounded(session, sum) : (vfl_i128)sum;
    }
    for (size_t j = 0; j < penalty; j++)
        penalties[j] = rounded(session, part[rows + j]);
    for (size_t i = 0; i < tail; i++)
        tails[i] = rounded(session, part[rows + penalty + i]);
}

static vfl_status share_with_arbiter(vfl_session *session, const double *v, vfl_error *err)
{
    const vfl_party *party = session->party;
    vfl_u128 *part = (vfl_u128 *)session->scratch[0];

    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        const double *own = v != NULL ? v + vfl_host_columns_before(session->design, host) : NULL;
        VFL_TRY(share_one_host(part, session, host, own, err));
        if (vfl_holds_scores(party))
            collect(session, part, host);
    }
    return VFL_OK;
}

static vfl_status share_scores(vfl_session *session, const vfl_request *request, const double *v,
                               vfl_error *err)
{
    if (request->design == VFL_FOR_STATISTICS)
        return vfl_bad_request(session->party, err);
    VFL_TRY(vfl_session_select(session, request, err));
    session->scored = true;
    if (!session->party->job->two_party)
        return share_with_arbiter(session, v, err);
    const vfl_packed_product product = packed_product(session, VFL_FIRST_HOST, v);
    return vfl_packed_rows_start(&session->scoring, session->scores, session->party, &product, err);
}

vfl_status vfl_ask_scores(vfl_session *session, vfl_design_slot design, uint32_t part,
                          const double *v, vfl_error *err)
{
    const vfl_request request = {.kind = VFL_ASK_SCORES, .design = design, .part = part};

    VFL_TRY(vfl_request_send(session->party, &request, err));
    return share_scores(session, &request, v, err);
}

vfl_status vfl_ask_spaced_scores(vfl_session *session, vfl_design_slot design, size_t count,
                                 const double *v, vfl_error *err)
{
    const vfl_request request = {
        .kind = VFL_ASK_SCORES, .design = design, .part = VFL_SPACED_ROWS, .count = count};

    VFL_TRY(vfl_request_send(session->party, &request, err));
    return share_scores(session, &request, v, err);
}

vfl_status vfl_answer_scores(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    return share_scores(session, request, NULL, err);
}

vfl_status vfl_await_scores(vfl_session *session, vfl_error *err)
{
    return vfl_packed_rows_await(session->scoring, SIZE_MAX, err);
}
