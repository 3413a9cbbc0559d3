#include "fl/protocol/decrypt.h"

#include "fl/protocol/keys.h"

#include <sodium.h>

#define MASK_SPARE_WORDS 2 /* reducing this much more than n leaves a bias of 2^-128 */

static vfl_status submit(vfl_party *party, const char *kind, const uint64_t *extra, size_t count,
                         vfl_error *err)
{
    vfl_cipher *cipher = party->cipher;

    if (!party->leader)
        return vfl_send_ciphertexts(party, vfl_net_sibling(party->net, 0), "partial-sums",
                                    party->total, count, err);
    for (size_t shard = 1; shard < party->job->shards; shard++) {
        VFL_TRY(vfl_receive_ciphertexts(party, vfl_net_sibling(party->net, shard), "partial-sums",
                                        party->theirs, count, err));
        VFL_TRY(cipher->ops->add(cipher, party->total, party->total, party->theirs, count, err));
    }
    VFL_TRY(
        cipher->ops->encrypt(cipher, party->mine, extra, cipher->key->words, count, VFL_FULL, err));
    VFL_TRY(cipher->ops->add(cipher, party->total, party->total, party->mine, count, err));
    return vfl_send_ciphertexts(party, VFL_ARBITER, kind, party->total, count, err);
}

/* The plaintexts replace the ciphertexts in party->wire. */
static vfl_status decrypt_from(vfl_party *party, size_t peer, const char *kind, size_t count,
                               vfl_error *err)
{
    VFL_TRY(vfl_receive_ciphertexts(party, peer, kind, party->theirs, count, err));
    return party->cipher->ops->decrypt(party->cipher, party->wire, party->theirs, count, err);
}

/* Read the plaintexts in party->wire, less `masks` if there are any. */
static vfl_status unpack(vfl_party *party, double *out, const uint64_t *masks, size_t count,
                         vfl_lanes lanes, size_t lane_count, vfl_error *err)
{
    const vfl_public_key *key = party->cipher->key;
    bool sound = true;
    mpz_t value;
    mpz_t mask;

    mpz_inits(value, mask, NULL);
    for (size_t j = 0; j < count && sound; j++) {
        vfl_number_read(value, party->wire + j * key->words, key->words);
        if (masks != NULL)
            vfl_number_read_signed(mask, masks + j * key->words, key->words);
        mpz_sub(value, value, mask);
        sound = vfl_lanes_unpack(out + j, count, lane_count, lanes, value, key);
    }
    mpz_clears(value, mask, NULL);
    if (!sound)
        return vfl_fail(err, VFL_EPROTO,
                        "a decrypted sum is past its bound: a ciphertext was garbled, or the "
                        "arbiter holds the wrong key");
    return VFL_OK;
}

static void draw_masks(uint64_t *masks, size_t count, const vfl_public_key *key)
{
    uint64_t random[VFL_MAX_KEY_WORDS + MASK_SPARE_WORDS];
    mpz_t mask;

    mpz_init(mask);
    for (size_t j = 0; j < count; j++) {
        randombytes_buf(random, (key->words + MASK_SPARE_WORDS) * sizeof *random);
        vfl_number_read(mask, random, key->words + MASK_SPARE_WORDS);
        vfl_plain_from_residue(masks + j * key->words, mask, key);
    }
    mpz_clear(mask);
    sodium_memzero(random, sizeof random);
}

static vfl_status reveal_under(vfl_party *party, double *out, uint64_t *masks, size_t count,
                               vfl_lanes lanes, size_t lane_count, vfl_error *err)
{
    const vfl_public_key *key = party->cipher->key;

    draw_masks(masks, count, key);
    VFL_TRY(submit(party, "masked-sums", masks, count, err));
    VFL_TRY(vfl_net_receive(party->net, VFL_ARBITER, "decrypted-sums", party->wire, count,
                            key->words * sizeof *masks, err));
    return unpack(party, out, masks, count, lanes, lane_count, err);
}

vfl_status vfl_reveal(vfl_party *party, double *out, size_t count, vfl_lanes lanes,
                      size_t lane_count, vfl_error *err)
{
    vfl_arena arena = {0};

    if (!party->leader)
        return submit(party, NULL, NULL, count, err);
    uint64_t *masks = VFL_NEW(&arena, uint64_t, (count * party->cipher->key->words));
    VFL_TRY(vfl_arena_check(&arena, err));
    const vfl_status status = reveal_under(party, out, masks, count, lanes, lane_count, err);
    vfl_arena_free(&arena);
    return status;
}

vfl_status vfl_reveal_serve(vfl_party *party, size_t peer, size_t count, vfl_error *err)
{
    if (!party->leader)
        return VFL_OK;
    VFL_TRY(decrypt_from(party, peer, "masked-sums", count, err));
    return vfl_net_send(party->net, peer, "decrypted-sums", party->wire, count,
                        party->cipher->key->words * sizeof *party->wire, err);
}

vfl_status vfl_disclose(vfl_party *party, const uint64_t *extra, size_t count, vfl_error *err)
{
    return submit(party, "hessian-block", extra, count, err);
}

vfl_status vfl_disclose_take(vfl_party *party, size_t peer, double *out, size_t count,
                             vfl_lanes lanes, size_t lane_count, vfl_error *err)
{
    VFL_TRY(decrypt_from(party, peer, "hessian-block", count, err));
    return unpack(party, out, NULL, count, lanes, lane_count, err);
}
