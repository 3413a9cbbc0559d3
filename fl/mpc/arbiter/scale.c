/* The product of a shared x and one party's f. The arbiter gets x + r and f + s, and multiplies
 * them. It also gets x s + r f + r s + t, in parts, which leaves it x f - t. From that it takes
 * each host's new share, which comes from the host's seed, and the guest adds t to the rest. Every
 * part has a mask of its own: r and t are their sums. */
#include "fl/mpc/arbiter/arbiter.h"

#include "core/link/wide.h"

#define SPARE_BITS 40 /* by which a host's share is wider than the result */
#define HOST_BITS 6   /* by which the sum of all the hosts' shares may be wider than one */
#define SUM_BITS 6    /* by which the sum of all the hosts' shares may be wider still */

typedef struct {
    vfl_party *party;
    const vfl_scaling *by;
    size_t words;         /* products are modulo 2^(64 words) */
    size_t count, length; /* rows, and words in an array of them */
    mp_limb_t *message, *r, *s, *t, *scratch;
} product;

enum {
    PART,
    CORRECTION,
    FACTOR
};

static void add_all(const product *p, mp_limb_t *sums, const mp_limb_t *more, bool subtract)
{
    for (size_t at = 0; at < p->length; at += p->words)
        (subtract ? mpn_sub_n : mpn_add_n)(sums + at, sums + at, more + at, (mp_size_t)p->words);
}

/* Into `scratch`, before the division. */
static void draw_host_shares(const product *p, size_t host)
{
    const size_t words = p->words;

    vfl_party_stream(p->party, p->scratch, p->length * sizeof *p->scratch,
                     &p->party->host_seeds[host - VFL_FIRST_HOST], 0);
    for (size_t at = 0; at < p->length; at += words) {
        const vfl_wide share = vfl_wide_shifted(
            p->scratch + at, words, 64 * words - p->by->shift - p->by->result_bits - SPARE_BITS);
        memcpy(p->scratch + at, share.word, words * sizeof *share.word);
    }
}

static vfl_status submit(const product *p, const vfl_i128 *shares, vfl_error *err)
{
    vfl_party *party = p->party;
    const size_t words = p->words, bytes = p->length * sizeof *p->s;
    const bool owns = party->self == p->by->owner;

    vfl_party_stream(party, p->s, bytes, &party->mask_seed, 0);
    for (size_t index = (size_t)2 * VFL_GUEST; index < 2 * party->job->party_count; index++) {
        mp_limb_t *mask =
            index / 2 == party->self ? p->message + index % 2 * p->length : p->scratch;
        vfl_party_stream(party, mask, bytes, &party->mask_seed, index);
        add_all(p, index % 2 == PART ? p->r : p->t, mask, false);
    }
#pragma omp parallel for
    for (size_t i = 0; i < p->count; i++) {
        const size_t at = i * words;
        const vfl_wide share = vfl_wide_of(shares[i], 0);
        mp_limb_t *correction = p->message + CORRECTION * p->length + at;
        mpn_add_n(p->message + at, p->message + at, share.word, (mp_size_t)words);
        vfl_wide_add_product(correction, share.word, p->s + at, words, false);
        if (owns) {
            mp_limb_t *factor = p->message + FACTOR * p->length + at;
            mpn_add_n(factor, vfl_wide_of(p->by->factors[i], 0).word, p->s + at, (mp_size_t)words);
            vfl_wide_add_product(correction, p->r + at, factor, words, false);
        }
    }
    return vfl_net_send(party->net, VFL_ARBITER, "masked-factors", p->message,
                        (2 + owns) * p->count, words * sizeof *p->s, err);
}

/* The arbiter keeps x + r in `r`, f + s in `s`, and the guest's rest in `t`. */
static vfl_status deal(const product *p, vfl_error *err)
{
    vfl_party *party = p->party;
    const size_t words = p->words;

    for (size_t from = VFL_GUEST; from < party->job->party_count; from++) {
        const bool owns = from == p->by->owner;
        VFL_TRY(vfl_net_receive(party->net, from, "masked-factors", p->message,
                                (2 + owns) * p->count, words * sizeof *p->s, err));
        add_all(p, p->r, p->message, false);
        add_all(p, p->t, p->message + CORRECTION * p->length, true);
        if (owns)
            memcpy(p->s, p->message + FACTOR * p->length, p->length * sizeof *p->s);
        if (from == VFL_GUEST)
            continue;
        draw_host_shares(p, from);
        add_all(p, p->t, p->scratch, true);
    }
#pragma omp parallel for
    for (size_t i = 0; i < p->count; i++)
        vfl_wide_add_product(p->t + i * words, p->r + i * words, p->s + i * words, words, false);
    return vfl_net_send(party->net, VFL_GUEST, "remainders", p->t, p->count, words * sizeof *p->s,
                        err);
}

static vfl_status take(const product *p, vfl_i128 *shares, vfl_error *err)
{
    const size_t words = p->words;
    const vfl_wide half = vfl_wide_of((vfl_i128)1 << p->by->shift >> 1, 0);

    if (p->party->self == VFL_GUEST) {
        VFL_TRY(vfl_net_receive(p->party->net, VFL_ARBITER, "remainders", p->scratch, p->count,
                                words * sizeof *p->s, err));
        add_all(p, p->scratch, p->t, false);
    } else {
        draw_host_shares(p, p->party->self);
    }
#pragma omp parallel for
    for (size_t i = 0; i < p->count; i++) {
        mpn_add_n(p->scratch + i * words, p->scratch + i * words, half.word, (mp_size_t)words);
        const vfl_wide share = vfl_wide_shifted(p->scratch + i * words, words, p->by->shift);
        shares[i] = vfl_wide_low(&share);
    }
    return VFL_OK;
}

vfl_status vfl_arbiter_scale(vfl_party *party, vfl_i128 *shares, size_t count,
                             const vfl_scaling *by, vfl_error *err)
{
    const size_t words = vfl_ceil_div(by->shift + by->result_bits + SPARE_BITS + SUM_BITS, 64);
    const size_t length = count * words;
    vfl_arena arena = {0};
    mp_limb_t *room = VFL_NEW(&arena, mp_limb_t, 7 * length);

    VFL_TRY(vfl_arena_check(&arena, err));
    const product p = {.party = party,
                       .by = by,
                       .words = words,
                       .count = count,
                       .length = length,
                       .message = room,
                       .r = room + 3 * length,
                       .s = room + 4 * length,
                       .t = room + 5 * length,
                       .scratch = room + 6 * length};
    party->uses++;
    vfl_status status = vfl_has_data(party) ? submit(&p, shares, err) : deal(&p, err);
    if (status == VFL_OK && vfl_has_data(party))
        status = take(&p, shares, err);
    vfl_arena_free(&arena);
    return status;
}

static void add_host_shares(vfl_party *party, vfl_i128 *shares, vfl_i128 *drawn, size_t count,
                            unsigned bits, size_t host)
{
    const bool subtract = party->self == VFL_ARBITER;

    vfl_party_stream(party, drawn, count * sizeof *drawn, &party->host_seeds[host - VFL_FIRST_HOST],
                     0);
#pragma omp parallel for if (count > 50000)
    for (size_t i = 0; i < count; i++) {
        const vfl_i128 share = vfl_share_narrow(drawn[i], bits + SPARE_BITS);
        shares[i] = subtract ? (vfl_i128)((vfl_u128)shares[i] - (vfl_u128)share) : share;
    }
}

/* Each host's new share comes from its seed. The arbiter takes those from its own share, and sends
 * the guest the rest. */
vfl_status vfl_arbiter_reshare(vfl_party *party, vfl_i128 *shares, size_t count, unsigned bits,
                               vfl_error *err)
{
    const size_t bytes = vfl_min(sizeof *shares, vfl_ceil_div(bits + SPARE_BITS + HOST_BITS, 8));
    vfl_arena arena = {0};
    vfl_i128 *more = VFL_NEW(&arena, vfl_i128, count + 1);
    uint8_t *wire = (uint8_t *)more;

    VFL_TRY(vfl_arena_check(&arena, err));
    party->uses++;
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        if (party->self == VFL_ARBITER || party->self == host)
            add_host_shares(party, shares, more, count, bits, host);
    if (party->self == VFL_ARBITER)
        vfl_shorten_numbers(wire, (const vfl_u128 *)shares, count, 0, bytes);
    const vfl_status status =
        vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "remainders", wire, count, bytes, err);
    if (party->self == VFL_GUEST) {
#pragma omp parallel for if (count > 50000)
        for (size_t i = 0; i < count; i++)
            shares[i] = vfl_share_narrow(
                (vfl_i128)((vfl_u128)shares[i] + vfl_shortened_number(wire, i, bytes)),
                8 * (unsigned)bytes);
    }
    vfl_arena_free(&arena);
    return status;
}
