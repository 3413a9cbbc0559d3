#include "fl/protocol/checkpoint.h"

#include "core/base/file.h"

#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "vfl checkpoint\n"
#define FORMAT 1
#define SLOTS 2

/* Which checkpoint a file is. Pass 0 stands for none. */
typedef struct {
    uint64_t pass;
    char run[40];
} mark;

typedef struct {
    char magic[16];
    uint64_t format;
    mark mark;
    uint8_t settings[VFL_DIGEST_BYTES], data[VFL_DIGEST_BYTES];
} header;

struct vfl_state {
    crypto_generichash_state digest;
    FILE *stream;
    bool loading, cut_short;
};

void vfl_state_field(vfl_state *state, void *field, size_t bytes)
{
    if (state->loading)
        state->cut_short |= fread(field, 1, bytes, state->stream) != bytes;
    else
        fwrite(field, 1, bytes, state->stream); /* vfl_file_commit reports a failure */
    crypto_generichash_update(&state->digest, field, bytes);
}

static void slot_path(char *path, const vfl_party *party, uint64_t pass)
{
    snprintf(path, PATH_MAX, "%s/%s/checkpoint.%u", party->job->output, party->name,
             (unsigned)(pass % SLOTS));
}

/* These may differ when a run is resumed. */
static bool shapes_the_state(const char *setting)
{
    static const char *const free_to_change[] = {"--resume=", "timeout=", "shards="};

    for (size_t i = 0; i < VFL_COUNT(free_to_change); i++)
        if (strncmp(setting, free_to_change[i], strlen(free_to_change[i])) == 0)
            return false;
    return true;
}

static header own_header(const vfl_checkpoint *checkpoint)
{
    const vfl_names agreed = checkpoint->party->job->agreed;
    header head = {.magic = MAGIC, .format = FORMAT, .mark.pass = checkpoint->pass};
    crypto_generichash_state digest;

    snprintf(head.mark.run, sizeof head.mark.run, "%s", checkpoint->run);
    memcpy(head.data, checkpoint->data_digest, sizeof head.data);
    crypto_generichash_init(&digest, NULL, 0, sizeof head.settings);
    for (size_t i = 0; i < agreed.count; i++)
        if (shapes_the_state(agreed.items[i]))
            crypto_generichash_update(&digest, (const uint8_t *)agreed.items[i],
                                      strlen(agreed.items[i]) + 1);
    crypto_generichash_final(&digest, head.settings, sizeof head.settings);
    return head;
}

vfl_status vfl_checkpoint_advance(vfl_checkpoint *checkpoint, vfl_error *err)
{
    char path[PATH_MAX];
    uint8_t digest[VFL_DIGEST_BYTES];
    vfl_file file;

    checkpoint->pass++;
    header head = own_header(checkpoint);
    slot_path(path, checkpoint->party, checkpoint->pass);
    VFL_TRY(vfl_file_create(&file, err, "%s", path));

    vfl_state state = {.stream = file.stream};
    crypto_generichash_init(&state.digest, NULL, 0, sizeof digest);
    vfl_state_field(&state, &head, sizeof head);
    vfl_status status = checkpoint->walk(checkpoint->context, &state, err);
    crypto_generichash_final(&state.digest, digest, sizeof digest);
    fwrite(digest, 1, sizeof digest, file.stream);
    if (status == VFL_OK)
        status = vfl_file_commit(&file, err);
    vfl_file_discard(&file);
    return status;
}

/* Whether the file ends with the digest of what comes before. */
static bool intact(FILE *stream)
{
    vfl_state state = {.stream = stream, .loading = true};
    uint8_t block[4096];
    uint8_t digest[VFL_DIGEST_BYTES];
    struct stat about;

    if (fstat(fileno(stream), &about) != 0 ||
        (size_t)about.st_size < sizeof(header) + sizeof digest)
        return false;
    rewind(stream);
    crypto_generichash_init(&state.digest, NULL, 0, sizeof digest);
    for (size_t left = (size_t)about.st_size - sizeof digest; left > 0;) {
        const size_t bytes = vfl_min(left, sizeof block);
        vfl_state_field(&state, block, bytes);
        left -= bytes;
    }
    crypto_generichash_final(&state.digest, digest, sizeof digest);
    const bool same = fread(block, 1, sizeof digest, stream) == sizeof digest &&
                      memcmp(block, digest, sizeof digest) == 0;
    sodium_memzero(block, sizeof block);
    return same;
}

/* Say which checkpoint a slot holds, if it is whole and was made from this data and job. */
static vfl_status inspect(const vfl_checkpoint *checkpoint, mark *out, uint64_t slot,
                          vfl_error *err)
{
    const header own = own_header(checkpoint);
    header head = {0};
    char path[PATH_MAX];

    slot_path(path, checkpoint->party, slot);
    FILE *stream = fopen(path, "rb");
    if (stream == NULL)
        return VFL_OK;
    const bool ours = fread(&head, sizeof head, 1, stream) == 1 &&
                      memcmp(head.magic, own.magic, sizeof own.magic) == 0;
    const bool whole = ours && intact(stream);
    fclose(stream);

    if (ours && head.format > FORMAT)
        return vfl_fail(err, VFL_EINPUT, "%s comes from a newer vfl", path);
    if (!whole) {
        vfl_warn(checkpoint->party->notes, "%s is damaged, and is passed over", path);
        return VFL_OK;
    }
    const bool same_job = memcmp(head.settings, own.settings, sizeof own.settings) == 0;
    if (!same_job || memcmp(head.data, own.data, sizeof own.data) != 0)
        return vfl_fail(err, VFL_EINPUT,
                        "cannot resume from %s: the %s changed since it was saved; leave out "
                        "--resume to start again",
                        path, same_job ? "data, or how it is read, has" : "job's settings have");
    *out = head.mark;
    return VFL_OK;
}

/* The guest strikes out whichever of its two a peer lacks, and names the later of the rest. */
static vfl_status agree(vfl_party *party, mark *chosen, mark *held, vfl_error *err)
{
    if (party->self != VFL_GUEST)
        VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "checkpoints", held, SLOTS, sizeof *held, err));
    for (size_t peer = 0; party->self == VFL_GUEST && peer < party->job->party_count; peer++) {
        mark theirs[SLOTS];
        if (peer == VFL_GUEST)
            continue;
        VFL_TRY(vfl_net_receive(party->net, peer, "checkpoints", theirs, SLOTS, sizeof *held, err));
        for (size_t slot = 0; slot < SLOTS; slot++)
            if (memcmp(&held[slot], &theirs[slot], sizeof *held) != 0)
                held[slot].pass = 0;
    }
    *chosen = held[held[1].pass > held[0].pass];
    VFL_TRY(vfl_announce(party, VFL_ARBITER, "checkpoints", chosen, 1, sizeof *chosen, err));
    if (chosen->pass > party->job->train.max_passes ||
        (chosen->pass > 0 && memcmp(chosen, &held[chosen->pass % SLOTS], sizeof *chosen) != 0))
        return vfl_out_of_range(party, VFL_GUEST, "checkpoints", err);
    return VFL_OK;
}

static vfl_status load(vfl_checkpoint *checkpoint, vfl_error *err)
{
    char path[PATH_MAX];
    header head;

    slot_path(path, checkpoint->party, checkpoint->pass);
    vfl_state state = {.stream = fopen(path, "rb"), .loading = true};
    if (state.stream == NULL)
        return vfl_fail(err, VFL_EIO, "cannot read %s", path);
    crypto_generichash_init(&state.digest, NULL, 0, VFL_DIGEST_BYTES);
    vfl_state_field(&state, &head, sizeof head);
    const vfl_status status = checkpoint->walk(checkpoint->context, &state, err);
    fclose(state.stream);
    if (status == VFL_OK && state.cut_short)
        return vfl_fail(err, VFL_EINPUT, "%s does not belong to this job", path);
    return status;
}

vfl_status vfl_checkpoint_begin(vfl_checkpoint *checkpoint, vfl_error *err)
{
    vfl_party *party = checkpoint->party;
    mark held[SLOTS] = {0};
    mark chosen;

    if (!party->job->resume) {
        vfl_checkpoint_remove(party);
        return VFL_OK;
    }
    for (uint64_t slot = 0; slot < SLOTS; slot++)
        VFL_TRY(inspect(checkpoint, &held[slot], slot, err));
    VFL_TRY(agree(party, &chosen, held, err));
    checkpoint->pass = chosen.pass;
    if (party->self == VFL_GUEST && chosen.pass > 0)
        vfl_note(party->notes, "resuming after pass %zu", (size_t)chosen.pass);
    else if (party->self == VFL_GUEST)
        vfl_note(party->notes, "the parties have no checkpoint in common, so training starts anew");
    return chosen.pass > 0 ? load(checkpoint, err) : VFL_OK;
}

void vfl_checkpoint_remove(const vfl_party *party)
{
    char path[PATH_MAX];

    for (uint64_t slot = 0; slot < SLOTS; slot++) {
        slot_path(path, party, slot);
        unlink(path);
    }
}
