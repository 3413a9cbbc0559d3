#include "fl/protocol/keys.h"

#include <sodium.h>
#include <string.h>

vfl_status vfl_deal_seeds(vfl_party *party, vfl_error *err)
{
    const size_t size = sizeof(vfl_seed);

    if (party->self == VFL_ARBITER) {
        randombytes_buf(party->host_seeds, sizeof party->host_seeds);
        for (size_t host = 0; host < vfl_party_hosts(party); host++)
            VFL_TRY(vfl_net_send(party->net, VFL_FIRST_HOST + host, "share-seed",
                                 &party->host_seeds[host], 1, size, err));
        return VFL_OK;
    }
    if (party->self == VFL_GUEST) {
        randombytes_buf(&party->mask_seed, size);
        randombytes_buf(&party->sum_seed, size);
    } else {
        VFL_TRY(vfl_net_receive(party->net, VFL_ARBITER, "share-seed",
                                &party->host_seeds[party->self - VFL_FIRST_HOST], 1, size, err));
    }
    VFL_TRY(vfl_announce(party, VFL_FIRST_HOST, "mask-seed", &party->mask_seed, 1, size, err));
    return vfl_announce(party, VFL_FIRST_HOST, "mask-seed", &party->sum_seed, 1, size, err);
}

static vfl_status make_key(vfl_party *party, uint8_t *wire, size_t bytes, vfl_error *err)
{
    VFL_TRY(vfl_private_key_generate(&party->private_key, party->job->key_bits, err));
    vfl_public_key_export(&party->private_key->pub, wire);
    for (size_t peer = VFL_GUEST; peer < party->job->party_count; peer++)
        VFL_TRY(vfl_net_send(party->net, peer, "public-key", wire, 1, bytes, err));
    return VFL_OK;
}

vfl_status vfl_deal_key(vfl_party *party, vfl_error *err)
{
    const size_t bytes = 3 * (size_t)party->job->key_bits / 8;
    uint8_t *wire = VFL_NEW(&party->arena, uint8_t, bytes);
    uint8_t *guests = VFL_NEW(&party->arena, uint8_t, bytes);

    VFL_TRY(vfl_arena_check(&party->arena, err));
    if (party->self == VFL_ARBITER)
        return party->leader ? make_key(party, wire, bytes, err) : VFL_OK;

    if (party->leader) {
        VFL_TRY(vfl_net_receive(party->net, VFL_ARBITER, "public-key", wire, 1, bytes, err));
        memcpy(guests, wire, bytes);
        VFL_TRY(vfl_announce(party, VFL_FIRST_HOST, "public-key", guests, 1, bytes, err));
        if (memcmp(guests, wire, bytes) != 0)
            return vfl_fail(err, VFL_EPROTO, "the arbiter gave the guest a different public key");
    }
    VFL_TRY(vfl_share(party, "public-key", wire, 1, bytes, err));
    return vfl_public_key_parse(&party->public_key, wire, party->job->key_bits, err);
}

static size_t ciphertext_bytes(const vfl_party *party)
{
    return 2 * party->cipher->key->words * sizeof(uint64_t);
}

vfl_status vfl_start_cipher(vfl_party *party, size_t encryptions, size_t capacity, vfl_error *err)
{
    const vfl_private_key *secret = party->private_key;

    VFL_TRY(vfl_cipher_open(&party->cipher, &party->device,
                            secret != NULL ? &secret->pub : party->public_key, secret, encryptions,
                            err));
    VFL_TRY(party->cipher->ops->vector_new(party->cipher, &party->mine, capacity, err));
    VFL_TRY(party->cipher->ops->vector_new(party->cipher, &party->theirs, capacity, err));
    VFL_TRY(party->cipher->ops->vector_new(party->cipher, &party->total, capacity, err));
    party->wire = vfl_device_buffer_new(&party->device, capacity * ciphertext_bytes(party));
    return party->wire != NULL ? VFL_OK : vfl_no_memory(err);
}

vfl_status vfl_send_ciphertexts(vfl_party *party, size_t peer, const char *kind,
                                const vfl_vector *vector, size_t count, vfl_error *err)
{
    VFL_TRY(party->cipher->ops->to_wire(party->cipher, party->wire, vector, count, err));
    return vfl_send_again(party, peer, kind, count, err);
}

vfl_status vfl_send_again(vfl_party *party, size_t peer, const char *kind, size_t count,
                          vfl_error *err)
{
    return vfl_net_send(party->net, peer, kind, party->wire, count, ciphertext_bytes(party), err);
}

vfl_status vfl_receive_ciphertexts(vfl_party *party, size_t peer, const char *kind, vfl_vector *out,
                                   size_t count, vfl_error *err)
{
    VFL_TRY(
        vfl_net_receive(party->net, peer, kind, party->wire, count, ciphertext_bytes(party), err));
    return party->cipher->ops->from_wire(party->cipher, out, party->wire, count, err);
}
