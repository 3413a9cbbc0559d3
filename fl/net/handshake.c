#include "fl/net/handshake.h"

#include "fl/net/frame.h"
#include "fl/net/rank.h"

#include <sodium.h>
#include <string.h>
#include <strings.h>

#define VERSION "vfl " VFL_VERSION

static bool is_pinned(const vfl_job_party *party, const uint8_t *public_key)
{
    return strcasecmp(party->identity, vfl_identity_show(public_key).text) == 0;
}

vfl_status vfl_handshake_start(vfl_handshake *out, const vfl_job *job, size_t rank,
                               vfl_notes *notes, vfl_error *err)
{
    const vfl_job_party *party = &job->parties[rank / job->shards];

    *out = (vfl_handshake){.job = job, .rank = rank, .hello.version = VERSION};
    vfl_key_pair_new(&out->fresh);
    memcpy(out->hello.fresh_key, out->fresh.public_key, VFL_IDENTITY_BYTES);
    if (party->identity == NULL)
        return VFL_OK;

    if (party->identity_file == NULL)
        return vfl_fail(err, VFL_EINPUT, "the job pins identities, but gives %s no identity_file",
                        party->name);
    VFL_TRY(vfl_identity_read(&out->identity, party->identity_file, notes, err));
    if (!is_pinned(party, out->identity.public_key))
        return vfl_fail(err, VFL_EINPUT, "%s holds the identity %s, but the job pins %s for %s",
                        party->identity_file, vfl_identity_show(out->identity.public_key).text,
                        party->identity, party->name);
    memcpy(out->hello.identity, out->identity.public_key, VFL_IDENTITY_BYTES);
    return VFL_OK;
}

static vfl_status parse_hello(vfl_hello *out, const vfl_job *job, size_t peer, const uint8_t *bytes,
                              size_t length, vfl_error *err)
{
    const vfl_job_party *party = &job->parties[peer / job->shards];
    const vfl_rank_name sender = vfl_rank_named(job, peer);

    *out = (vfl_hello){0};
    memcpy(out, bytes, vfl_min(length, sizeof *out));
    const bool readable = vfl_is_printable(out->version, sizeof out->version);
    if (readable && strcmp(out->version, VERSION) != 0)
        return vfl_fail(err, VFL_EPROTO, "%s runs \"%s\", but this is \"%s\"", sender.text,
                        out->version, VERSION);
    if (!readable || length != sizeof *out)
        return vfl_fail(err, VFL_EPROTO, "%s sent a malformed hello", sender.text);

    const bool we_pin = party->identity != NULL;
    const bool they_pin = !sodium_is_zero(out->identity, sizeof out->identity);
    if (we_pin != they_pin)
        return vfl_fail(err, VFL_EINPUT, "the job pins %s here, but %s at %s",
                        we_pin ? "identities" : "no identity", we_pin ? "none" : "does so",
                        sender.text);
    if (we_pin && !is_pinned(party, out->identity))
        return vfl_fail(err, VFL_EINPUT, "%s shows the identity %s, but the job here pins %s",
                        sender.text, vfl_identity_show(out->identity).text, party->identity);
    return VFL_OK;
}

vfl_status vfl_handshake_finish(const vfl_handshake *ours, vfl_direction *sending,
                                vfl_direction *receiving, size_t peer, const uint8_t *hello,
                                size_t length, vfl_error *err)
{
    /* Both sides fill it in alike: the lower rank's things first. */
    struct {
        uint64_t ranks[2];
        vfl_hello hellos[2];
        uint8_t fresh[crypto_scalarmult_BYTES], identities[2][crypto_scalarmult_BYTES];
    } shared = {0};
    uint8_t secrets[2][sizeof sending->secret];
    const size_t us = ours->rank > peer, them = 1 - us;
    const vfl_hello *theirs = &shared.hellos[them];

    VFL_TRY(parse_hello(&shared.hellos[them], ours->job, peer, hello, length, err));
    shared.hellos[us] = ours->hello;
    shared.ranks[us] = ours->rank;
    shared.ranks[them] = peer;
    int weak = crypto_scalarmult(shared.fresh, ours->fresh.secret_key, theirs->fresh_key);
    if (ours->job->parties[VFL_ARBITER].identity != NULL) {
        weak |=
            crypto_scalarmult(shared.identities[us], ours->identity.secret_key, theirs->fresh_key);
        weak |=
            crypto_scalarmult(shared.identities[them], ours->fresh.secret_key, theirs->identity);
    }
    crypto_generichash((uint8_t *)secrets, sizeof secrets, (const uint8_t *)&shared, sizeof shared,
                       NULL, 0);
    *sending = *receiving = (vfl_direction){0};
    memcpy(sending->secret, secrets[us], sizeof sending->secret);
    memcpy(receiving->secret, secrets[them], sizeof receiving->secret);
    sodium_memzero(&shared, sizeof shared);
    sodium_memzero(secrets, sizeof secrets);
    if (weak)
        return vfl_fail(err, VFL_EPROTO, "%s sent a weak key",
                        vfl_rank_named(ours->job, peer).text);
    return VFL_OK;
}

char *vfl_settings_pack(vfl_arena *arena, size_t *length, const char *command, const vfl_job *job)
{
    const char *first = vfl_arena_printf(arena, "the command=%s", command);

    if (first == NULL)
        return NULL;
    *length = strlen(first) + 1;
    for (size_t i = 0; i < job->agreed.count; i++)
        *length += strlen(job->agreed.items[i]) + 1;
    char *packed = VFL_NEW(arena, char, *length);
    if (packed == NULL)
        return NULL;
    char *end = stpcpy(packed, first) + 1;
    for (size_t i = 0; i < job->agreed.count; i++)
        end = stpcpy(end, job->agreed.items[i]) + 1;
    return packed;
}

vfl_status vfl_settings_compare(const char *ours, size_t our_length, const char *theirs,
                                size_t their_length, const char *sender, vfl_error *err)
{
    size_t at = 0;

    for (; at < our_length && at < their_length; at += strlen(ours + at) + 1) {
        const char *our_line = ours + at, *their_line = theirs + at;
        const size_t key = strcspn(our_line, "=");

        if (!vfl_is_printable(their_line, their_length - at) ||
            strncmp(our_line, their_line, key + 1) != 0)
            break;
        if (strcmp(our_line, their_line) != 0)
            return vfl_fail(err, VFL_EINPUT,
                            "the parties' jobs differ: %.*s is %s here, but %s at %s", (int)key,
                            our_line, our_line + key + 1, their_line + key + 1, sender);
    }
    if (at != our_length || at != their_length)
        return vfl_fail(err, VFL_EPROTO, "%s sent a malformed list of settings", sender);
    return VFL_OK;
}
