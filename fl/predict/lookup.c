#include "fl/predict/lookup.h"

#include "fl/job/match_keys.h"

#include <sodium.h>
#include <string.h>

static vfl_status pass_seed(vfl_party *party, vfl_seed *seed, vfl_error *err)
{
    if (vfl_party_hosts(party) == 1)
        return VFL_OK;
    return vfl_broadcast(party, VFL_ARBITER, VFL_FIRST_HOST, "share-seed", seed, 1, sizeof *seed,
                         err);
}

vfl_status vfl_lookup_deal_seed(vfl_party *arbiter, vfl_error *err)
{
    vfl_seed seed;

    randombytes_buf(&seed, sizeof seed);
    const vfl_status status = pass_seed(arbiter, &seed, err);
    sodium_memzero(&seed, sizeof seed);
    return status;
}

vfl_status vfl_lookup_open(vfl_lookup_session *out, vfl_predictor *predictor, vfl_party *party,
                           bool batch, vfl_error *err)
{
    *out = (vfl_lookup_session){.party = party,
                                .predictor = predictor,
                                .batch = batch,
                                .sharing = {.party = party, .model = &predictor->model}};
    VFL_TRY(vfl_match_agree(&predictor->rules, party->job, party->self, party->options, err));
    VFL_TRY(vfl_predictor_meet(predictor, party, err));
    if (batch)
        VFL_TRY(pass_seed(party, &out->mask_seed, err));
    VFL_TRY(vfl_score_sharing_open(&out->sharing, err));
    out->numbers = out->sharing.outcomes + vfl_predictor_is_mixed(predictor);
    return VFL_OK;
}

void vfl_lookup_close(vfl_lookup_session *session)
{
    vfl_arena_free(&session->sharing.arena);
    sodium_memzero(&session->mask_seed, sizeof session->mask_seed);
}

/* Each pair of hosts has a mask for the part of the id that both hold. One of them adds it, and the
 * other takes it away. */
void vfl_lookup_mask(const vfl_lookup_session *session, vfl_u128 *numbers, const char *id)
{
    const vfl_party *party = session->party;
    uint8_t key[crypto_stream_chacha20_KEYBYTES];
    vfl_u128 masks[VFL_MAX_CLASSES + 1];

    for (size_t other = VFL_FIRST_HOST; other < party->job->party_count; other++) {
        if (other == party->self || !session->batch)
            continue;
        const size_t parts =
            vfl_min(party->options[party->self].id_parts, party->options[other].id_parts);
        const uint64_t pair = (UINT64_C(1) << party->self) | (UINT64_C(1) << other);
        crypto_generichash(key, sizeof key, (const uint8_t *)id, vfl_id_prefix(id, parts),
                           session->mask_seed.bytes, sizeof session->mask_seed.bytes);
        crypto_stream_chacha20((uint8_t *)masks, session->numbers * sizeof *masks,
                               (const uint8_t *)&pair, key);
        for (size_t k = 0; k < session->numbers; k++)
            numbers[k] += party->self < other ? masks[k] : -masks[k];
    }
}

bool vfl_lookup_shows_ids(const vfl_lookup_session *session, size_t host)
{
    const vfl_party_options *options = session->party->options;
    const bool trusting = options[VFL_GUEST].one_machine && options[host].one_machine &&
                          session->predictor->model.shared;

    return options[host].logged || (session->batch && trusting);
}

size_t vfl_record_reasons(const vfl_lookup_session *session, size_t host)
{
    return session->predictor->silent[host] ? 0 : session->party->options[VFL_GUEST].reasons;
}

size_t vfl_record_bytes(const vfl_lookup_session *session, size_t host)
{
    return session->numbers * sizeof(vfl_u128) +
           vfl_record_reasons(session, host) * sizeof(vfl_reason);
}

void vfl_record_seal(uint8_t *record, size_t bytes, const uint8_t output[VFL_OPRF_BYTES],
                     uint64_t nonce)
{
    crypto_stream_chacha20_xor(record, record, bytes, (const uint8_t *)&nonce,
                               output + VFL_OPRF_BYTES - crypto_stream_chacha20_KEYBYTES);
}

int vfl_compare_tags(const void *a, const void *b)
{
    return memcmp(a, b, VFL_TAG_BYTES);
}
