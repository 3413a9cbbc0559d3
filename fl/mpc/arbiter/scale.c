/* The product of a shared x and one party's f. The arbiter gets x + r and f + s, and multiplies
 * them. It also gets x s + r f + r s + t, in parts, which leaves it x f - t. From that it takes
 * each host's new share, which comes from the host's seed, and the guest adds t to the rest. Every
 * part has a mask of its own: r and t are their sums. */
#include "fl/mpc/arbiter/arbiter.h"

#define SPARE_BITS 40 /* by which a host's share is wider than the result */

typedef struct {
    vfl_party *party;
    const vfl_scaling *by;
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
    for (size_t at = 0; at < p->length; at += p->by->words)
        (subtract ? mpn_sub_n : mpn_add_n)(sums + at, sums + at, more + at,
                                           (mp_size_t)p->by->words);
}

/* Into `scratch`, before the division. */
static void draw_host_shares(const product *p, size_t host)
{
    const size_t words = p->by->words;

    vfl_party_stream(p->party, p->scratch, p->length * sizeof *p->scratch,
                     &p->party->host_seeds[host - VFL_FIRST_HOST], 0);
    for (size_t at = 0; at < p->length; at += words) {
        const vfl_wide share = vfl_wide_shifted(
            p->scratch + at, words, 64 * words - p->by->shift - p->by->result_bits - SPARE_BITS);
        memcpy(p->scratch + at, share.word, words * sizeof *share.word);
    }
}

static vfl_status submit(const product *p, const vfl_wide *shares, vfl_error *err)
{
    vfl_party *party = p->party;
    const size_t words = p->by->words, bytes = p->length * sizeof *p->s;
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
        mp_limb_t *correction = p->message + CORRECTION * p->length + at;
        mpn_add_n(p->message + at, p->message + at, shares[i].word, (mp_size_t)words);
        vfl_wide_add_product(correction, shares[i].word, p->s + at, words, false);
        if (owns) {
            mp_limb_t *factor = p->message + FACTOR * p->length + at;
            mpn_add_n(factor, vfl_wide_of_double(p->by->factors[i], p->by->factor_bits).word,
                      p->s + at, (mp_size_t)words);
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
    const size_t words = p->by->words;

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

static vfl_status take(const product *p, vfl_wide *shares, vfl_error *err)
{
    const size_t words = p->by->words;
    const vfl_wide half = vfl_wide_of(1, p->by->shift - 1);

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
        shares[i] = vfl_wide_shifted(p->scratch + i * words, words, p->by->shift);
    }
    return VFL_OK;
}

vfl_status vfl_dealer_scale(vfl_party *party, vfl_wide *shares, size_t count, const vfl_scaling *by,
                            vfl_error *err)
{
    const size_t length = count * by->words;
    vfl_arena arena = {0};
    mp_limb_t *room = VFL_NEW(&arena, mp_limb_t, 7 * length);

    VFL_TRY(vfl_arena_check(&arena, err));
    const product p = {party,
                       by,
                       count,
                       length,
                       room,
                       room + 3 * length,
                       room + 4 * length,
                       room + 5 * length,
                       room + 6 * length};
    party->uses++;
    vfl_status status = vfl_has_data(party) ? submit(&p, shares, err) : deal(&p, err);
    if (status == VFL_OK && vfl_has_data(party))
        status = take(&p, shares, err);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_dealer_weigh(vfl_party *party, vfl_i128 *shares, size_t count, size_t owner,
                            const double *factors, unsigned bits, vfl_error *err)
{
    const size_t own = vfl_has_data(party) ? count : 0;
    vfl_arena arena = {0};
    vfl_wide *wide = VFL_NEW(&arena, vfl_wide, own);

    (void)bits;
    VFL_TRY(vfl_arena_check(&arena, err));
    for (size_t i = 0; i < own; i++)
        wide[i] = vfl_wide_of(shares[i], 0);
    const vfl_status status = vfl_dealer_scale(
        party, wide, count,
        &(vfl_scaling){owner, factors, VFL_FEATURE_BITS, 2, VFL_FEATURE_BITS, VFL_SHARE_BITS + 24},
        err);
    for (size_t i = 0; i < own; i++)
        shares[i] = vfl_wide_low(&wide[i]);
    vfl_arena_free(&arena);
    return status;
}
