/* Each share is divided by about a 17th of the range, and cut into its low 5 bits and the rest. If
 * the score is small, the two high parts cancel but for the carry out of the low ones, which a
 * look-up shares. So the parties hold equal lists unless a score is too large. They compare hashes
 * of those by Diffie-Hellman, so that unequal lists show nothing else.
 *
 * The next step needs a bound on scores that nobody sees. Each host declares coarse lengths for
 * its rows, which give a loose bound. The guest then tries tighter ones. A test compares blinded
 * hashes of the shares' high parts, and tells the guest one bit. From 4,096 rows on, it usually
 * covers only a host's tail, the longest 64th of its rows. If the range is still wide, look-ups
 * clamp the extreme scores first.
 *
 * A test leaves a little of its range to spare. So later passes need none, for as long as their
 * steps are too short to carry the longest row out of the range. */
#include "fl/mpc/range.h"

#include "core/link/wide.h"
#include "core/solver/vector.h"
#include "core/transfer/lookup.h"
#include "fl/mpc/scores.h"
#include "fl/mpc/transfers.h"

#include <sodium.h>

#define LOW_BITS 5
#define CELLS (1 << LOW_BITS)
#define HIGH_BYTES 5       /* a score beyond the range passes with a chance of about 2^-40 */
#define PROVEN (63.0 / 64) /* of its range, by a test that holds */
#define ROUNDING 1e-3      /* bounds how far a shared score is from the true one */
#define INVERSE_BITS 32    /* fractional, of the cells in a unit of score */
#define NARROW 8 /* no range is less: finer ones would show more of the fit than they save */
#define NARROW_SAMPLE 12  /* on which a wider link costs less than a second test */
#define LOOSE 48          /* and one this large is worth testing on every row */
#define MOST_DRIFT 16     /* by which a sample's range may grow untested */
#define STEP 1.2          /* from one guess to the next */
#define STEPS_TO_DOUBLE 4 /* guesses, after which each is twice the last */

typedef struct {
    uint8_t bytes[crypto_core_ristretto255_BYTES];
} point;

uint32_t vfl_coarse_range(double bound)
{
    double grain = 2;

    bound = fmin(bound, VFL_MAX_SCORE_RANGE);
    while (bound > 8 * grain)
        grain *= 2;
    return (uint32_t)(grain * fmax(1, ceil(bound / grain)));
}

static void fill_carries(const void *context, vfl_i128 *table, size_t row)
{
    const size_t low = (size_t)((const vfl_i128 *)context)[row] % CELLS;

    for (size_t cell = 0; cell < CELLS; cell++)
        table[cell] = low + cell >= CELLS;
}

static vfl_lookup_choice choose_low_part(const void *context, size_t row)
{
    return (vfl_lookup_choice){.index = (size_t)((const vfl_i128 *)context)[row] % CELLS};
}

/* Our list, hashed to a point. */
static vfl_status hash_high_parts(point *out, vfl_session *session, const vfl_request *request,
                                  vfl_error *err)
{
    const bool guest = session->party->self == VFL_GUEST, tail = request->options & VFL_TAIL;
    const size_t rows = session->rows.span.count;
    const size_t count = tail ? vfl_session_tail_rows(session) : rows;
    const vfl_i128 *scores =
        session->scores + (tail ? rows + vfl_session_penalty_rows(session) : 0);
    const uint64_t inverse =
        (uint64_t)ceil(ldexp(CELLS / 2.0 + 1, INVERSE_BITS) / (PROVEN * request->range));
    vfl_i128 *cells = session->scratch[0], *carries = session->scratch[1];
    uint64_t *list = (uint64_t *)session->scratch[2];
    vfl_lookup lookup = {.index_bits = LOW_BITS,
                         .values = 1,
                         .bytes = HIGH_BYTES,
                         .out = {carries},
                         .fill = fill_carries,
                         .choose = choose_low_part,
                         .context = cells};
    uint8_t hash[crypto_core_ristretto255_HASHBYTES];

    VFL_TRY(tail ? vfl_packed_rows_await_rest(session->scoring, err)
                 : vfl_await_scores(session, err));
    for (size_t i = 0; i < count; i++)
        cells[i] = vfl_share_times(scores[i], inverse, VFL_SHARE_BITS + INVERSE_BITS) +
                   (guest ? CELLS / 2 : 0);
    vfl_lookup_plan(&lookup);
    VFL_TRY(vfl_transfers_run(session->party, VFL_GUEST, &lookup.steps, count, err));
    for (size_t i = 0; i < count; i++) {
        const uint64_t high = (uint64_t)((cells[i] >> LOW_BITS) + carries[i]);
        list[i] = (guest ? high : -high) % (UINT64_C(1) << 8 * HIGH_BYTES);
    }
    crypto_generichash(hash, sizeof hash, (const uint8_t *)list, count * sizeof *list, NULL, 0);
    crypto_core_ristretto255_from_hash(out->bytes, hash);
    return VFL_OK;
}

/* Multiply points by a secret. False if any is no point. */
static bool blind(point *points, size_t count,
                  const uint8_t secret[crypto_core_ristretto255_SCALARBYTES])
{
    bool valid = true;

    for (size_t k = 0; k < count; k++) {
        const point before = points[k];
        valid &= crypto_scalarmult_ristretto255(points[k].bytes, secret, before.bytes) == 0;
    }
    return valid;
}

vfl_status vfl_ask_range(bool *holds, vfl_session *session, uint32_t range, uint32_t options,
                         vfl_error *err)
{
    vfl_party *party = session->party;
    const vfl_request request = {.kind = VFL_ASK_RANGE, .options = options, .range = range};
    uint8_t secret[crypto_core_ristretto255_SCALARBYTES];
    point ours, reply[2]; /* ours under both secrets, and theirs under their own */

    VFL_TRY(vfl_request_send(party, &request, err));
    VFL_TRY(hash_high_parts(&ours, session, &request, err));
    crypto_core_ristretto255_scalar_random(secret);
    bool valid = blind(&ours, 1, secret);
    VFL_TRY(vfl_net_send(party->net, party->partner, "blinded-hashes", &ours, 1, sizeof ours, err));
    VFL_TRY(
        vfl_net_receive(party->net, party->partner, "blinded-hashes", reply, 2, sizeof ours, err));
    valid &= blind(&reply[1], 1, secret);
    sodium_memzero(secret, sizeof secret);
    *holds = memcmp(&reply[0], &reply[1], sizeof ours) == 0;
    return valid ? VFL_OK : vfl_out_of_range(party, party->partner, "blinded-hashes", err);
}

vfl_status vfl_answer_range(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = session->party;
    uint8_t secret[crypto_core_ristretto255_SCALARBYTES];
    point reply[2];

    if (!session->scored || request->range == 0)
        return vfl_bad_request(party, err);
    VFL_TRY(hash_high_parts(&reply[1], session, request, err));
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "blinded-hashes", reply, 1, sizeof *reply, err));
    crypto_core_ristretto255_scalar_random(secret);
    const bool valid = blind(reply, 2, secret);
    sodium_memzero(secret, sizeof secret);
    if (!valid)
        return vfl_out_of_range(party, VFL_GUEST, "blinded-hashes", err);
    return vfl_net_send(party->net, VFL_GUEST, "blinded-hashes", reply, 2, sizeof *reply, err);
}

/* What follows from the lengths of the hosts' rows and coefficients. */
typedef struct {
    double length;        /* of the coefficients, summed over the hosts */
    double longest, body; /* bounds on every score, and on those outside the tails */
} bounds;

static bounds bounds_of(const vfl_design *design, const double *v)
{
    bounds out = {0};

    for (size_t host = VFL_FIRST_HOST; host < design->party->job->party_count; host++) {
        const vfl_block *block = &design->blocks[host];
        const double length = vfl_norm(v + vfl_host_columns_before(design, host), block->columns);
        out.length += length;
        out.longest += length * block->longest;
        out.body += length * block->body;
    }
    return out;
}

double vfl_loose_range(const vfl_design *design, const double *v)
{
    return bounds_of(design, v).longest;
}

/* The range that follows from the last search, if its scores may have moved by `drift`. A row may
 * be in one host's tail, and in the others' bodies or tails. */
static uint32_t range_after(const vfl_design *design, const double *v, double drift)
{
    const double moved = design->tested.bound + drift;
    double bound = design->tested.tails ? 0 : fmin(moved, vfl_loose_range(design, v));

    for (size_t host = VFL_FIRST_HOST;
         host < design->party->job->party_count && design->tested.tails; host++) {
        const vfl_block *block = &design->blocks[host];
        const double length = vfl_norm(v + vfl_host_columns_before(design, host), block->columns);
        bound += fmax(length * block->body, fmin(moved, length * block->longest));
    }
    return bound < VFL_MAX_SCORE_RANGE ? vfl_coarse_range(fmax(bound + ROUNDING, NARROW)) : 0;
}

static bool tests_tails(const vfl_session *session, bounds known)
{
    return vfl_session_tail_rows(session) > 0 && known.body < LOOSE;
}

/* No narrower range is worth a test. */
static double least_range(const vfl_session *session, bounds known)
{
    const double hosts = (double)vfl_party_hosts(session->party);

    return fmax(session->rows.part == VFL_THE_SAMPLE ? NARROW_SAMPLE : NARROW,
                tests_tails(session, known) ? known.body / hosts : 0);
}

/* It sets the bound of design->tested, and what is known of it. */
static vfl_status search_bound(vfl_session *session, const double *v, vfl_error *err)
{
    vfl_design *design = session->design;
    const bounds known = bounds_of(design, v);
    const bool tails = tests_tails(session, known);
    const double least = least_range(session, known);
    double guess = fmax(least, design->range_ratio * known.length / STEP);

    for (size_t tries = 0; guess * STEP < known.longest; tries++) {
        const uint32_t tested = vfl_coarse_range(guess);
        bool holds = false;
        VFL_TRY(vfl_ask_range(&holds, session, tested, tails ? VFL_TAIL : 0, err));
        if (holds) {
            design->range_ratio = guess > least ? tested / known.length : 0;
            design->tested.bound = PROVEN * tested;
            design->tested.tight = tries > 0 && tries <= STEPS_TO_DOUBLE;
            design->tested.tails = tails;
            return VFL_OK;
        }
        if (tested == VFL_MAX_SCORE_RANGE)
            break;
        guess = tries < STEPS_TO_DOUBLE ? tested + 1 : 2 * tested;
    }
    design->range_ratio = known.length > 0 ? fmin(guess, known.longest) / known.length : 0;
    design->tested.bound = known.longest;
    design->tested.tight = design->tested.tails = false;
    return VFL_OK;
}

/* On the sample, a wider link costs less than a test, so its range may grow untested. */
vfl_status vfl_find_range(uint32_t *out, vfl_session *session, const double *v, vfl_error *err)
{
    vfl_design *design = session->design;
    const size_t size = vfl_design_columns(design) - design->blocks[VFL_GUEST].columns;
    const uint32_t part =
        session->rows.span.count == design->rows ? VFL_ALL_ROWS : session->rows.part;

    if (design->tested.v == NULL)
        design->tested.v = VFL_NEW(&design->arena, double, (2 * size));
    VFL_TRY(vfl_arena_check(&design->arena, err));
    if (design->tested.range > 0 && design->tested.part == part) {
        double *change = design->tested.v + size;
        for (size_t j = 0; j < size; j++)
            change[j] = v[j] - design->tested.v[j];
        const double drift = vfl_loose_range(design, change);
        *out = range_after(design, v, drift);
        const bool closest =
            design->tested.tight
                ? *out == design->tested.range
                : *out == vfl_coarse_range(least_range(session, bounds_of(design, v)));
        if (closest || (part == VFL_THE_SAMPLE && drift <= MOST_DRIFT))
            return VFL_OK;
    }
    VFL_TRY(search_bound(session, v, err));
    memcpy(design->tested.v, v, size * sizeof *v);
    design->tested.part = part;
    design->tested.range = *out = range_after(design, v, 0);
    return VFL_OK;
}
