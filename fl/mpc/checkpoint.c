/* What each party saves, so that a run can be resumed:
 *
 *   Party        Saves                                    When
 *   -----------  ---------------------------------------  ----------------------------------------
 *   The guest    Every party's coefficients, the folds'   After each pass, in the two files by
 *                losses, and the secret from which any    turns
 *                label noise is drawn
 *
 *   A host       The secret from which its basis is       Once, at the start
 *                drawn
 *
 *   The arbiter  Nothing
 *
 * For a warm start, a host maps the old coefficients into its new basis under encryption. */
#include "fl/mpc/checkpoint.h"

#include "core/base/file.h"
#include "core/solver/minibatch.h"

#include <errno.h>
#include <limits.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "vfl checkpoint\n"
#define SLOTS 2

/* Which checkpoint a file is. Save 0 stands for none. */
typedef struct {
    uint64_t save;
    char run[40];
} mark;

typedef struct {
    char magic[16];
    uint64_t format;
    mark mark;
    uint8_t settings[VFL_CHECKPOINT_DIGEST_BYTES], data[VFL_CHECKPOINT_DIGEST_BYTES];
} header;

static void slot_path_in(char *path, const char *output, const char *party, uint64_t save)
{
    snprintf(path, PATH_MAX, "%s/%s/checkpoint.%u", output, party, (unsigned)(save % SLOTS));
}

static void slot_path(char *path, const vfl_party *party, uint64_t save)
{
    slot_path_in(path, party->job->output, party->name, save);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* A setting counts only if it shapes the fit. The job lists no key that is newer than format 1
 * until it is used. `old_defaults` has a bit for each setting whose default has changed since then.
 */
static void digest_settings(uint8_t *out, const vfl_job *job, uint64_t format,
                            unsigned old_defaults)
{
    static const char *const free_to_change[] = {
        "--resume=", "shards=", "protocol=", "crypto.layout=", "crypto.cipher="};
    static const char *const changed[][2] = {{"model.l2=default", "model.l2=0.01"},
                                             {"train.max_score=4096", "train.max_score=512"}};
    crypto_generichash_state digest;

    crypto_generichash_init(&digest, NULL, 0, VFL_CHECKPOINT_DIGEST_BYTES);
    for (size_t i = 0; i < job->agreed.count; i++) {
        const char *line = job->agreed.items[i];
        bool counts = true;
        for (size_t k = 0; k < VFL_COUNT(free_to_change); k++)
            counts &= !starts_with(line, free_to_change[k]);
        for (size_t k = 0; k < VFL_COUNT(changed); k++)
            line =
                (old_defaults >> k & 1) && strcmp(line, changed[k][0]) == 0 ? changed[k][1] : line;
        if (counts)
            crypto_generichash_update(&digest, (const uint8_t *)line, strlen(line) + 1);
    }
    /* Coefficients that were fitted with less noise, or none, must not be shared as private ones.
     */
    if (format == VFL_CHECKPOINT_FORMAT && job->privacy.epsilon > 0) {
        const double privacy[] = {job->privacy.epsilon, job->privacy.delta};
        crypto_generichash_update(&digest, (const uint8_t *)privacy, sizeof privacy);
    }
    crypto_generichash_final(&digest, out, VFL_CHECKPOINT_DIGEST_BYTES);
}

static void put(FILE *stream, crypto_generichash_state *digest, const void *bytes, size_t length)
{
    fwrite(bytes, 1, length, stream); /* vfl_file_commit reports a failure */
    crypto_generichash_update(digest, bytes, length);
}

vfl_status vfl_checkpoint_save(vfl_checkpoint *checkpoint, const uint8_t *data_digest,
                               const void *state, size_t bytes, vfl_error *err)
{
    header head = {
        .magic = MAGIC, .format = VFL_CHECKPOINT_FORMAT, .mark.save = ++checkpoint->saves};
    crypto_generichash_state digest;
    uint8_t last[VFL_CHECKPOINT_DIGEST_BYTES];
    char path[PATH_MAX];
    vfl_file file;

    memcpy(head.mark.run, checkpoint->run, sizeof head.mark.run);
    digest_settings(head.settings, checkpoint->party->job, head.format, 0);
    memcpy(head.data, data_digest, sizeof head.data);
    slot_path(path, checkpoint->party, head.mark.save);
    VFL_TRY(vfl_file_create(&file, err, "%s", path));
    crypto_generichash_init(&digest, NULL, 0, sizeof last);
    put(file.stream, &digest, &head, sizeof head);
    put(file.stream, &digest, checkpoint->secret, sizeof checkpoint->secret);
    put(file.stream, &digest, state, bytes);
    crypto_generichash_final(&digest, last, sizeof last);
    fwrite(last, 1, sizeof last, file.stream);
    const vfl_status status = vfl_file_commit(&file, err);
    vfl_file_discard(&file);
    return status;
}

typedef struct {
    header head;
    vfl_unread state;
} contents;

/* Read a slot, if it is whole and was made by this job. */
static vfl_status inspect(vfl_checkpoint *checkpoint, contents *out, uint64_t slot, vfl_error *err)
{
    uint8_t digest[VFL_CHECKPOINT_DIGEST_BYTES];
    char path[PATH_MAX];
    struct stat about;
    header head = {0};

    slot_path(path, checkpoint->party, slot);
    FILE *stream = stat(path, &about) == 0 ? fopen(path, "rb") : NULL;
    if (stream == NULL)
        return VFL_OK;
    uint8_t *bytes = VFL_NEW(&checkpoint->arena, uint8_t, (size_t)about.st_size);
    const size_t length = bytes != NULL ? fread(bytes, 1, (size_t)about.st_size, stream) : 0;
    fclose(stream);
    VFL_TRY(vfl_arena_check(&checkpoint->arena, err));
    if (length >= sizeof head + sizeof digest) {
        memcpy(&head, bytes, sizeof head);
        crypto_generichash(digest, sizeof digest, bytes, length - sizeof digest, NULL, 0);
    }
    const bool ours = memcmp(head.magic, MAGIC, sizeof head.magic) == 0;
    if (ours && head.format > VFL_CHECKPOINT_FORMAT)
        return vfl_fail(err, VFL_EINPUT, "%s comes from a newer vfl", path);
    if (!ours || head.format == 0 ||
        memcmp(digest, bytes + length - sizeof digest, sizeof digest) != 0) {
        vfl_warn(checkpoint->party->notes, "%s is damaged, and is passed over", path);
        return VFL_OK;
    }
    for (unsigned old_defaults = 0; old_defaults < (head.format == 1 ? 4 : 1); old_defaults++) {
        digest_settings(digest, checkpoint->party->job, head.format, old_defaults);
        if (memcmp(digest, head.settings, sizeof digest) == 0) {
            *out = (contents){head, {bytes + sizeof head, bytes + length - sizeof digest}};
            return VFL_OK;
        }
    }
    return vfl_fail(err, VFL_EINPUT,
                    "cannot resume from %s: the job's settings have changed since it was saved; "
                    "leave out --resume to start again",
                    path);
}

void vfl_unread_take(vfl_unread *unread, void *out, size_t bytes)
{
    if (unread->at != NULL && bytes > (size_t)(unread->end - unread->at))
        unread->at = NULL;
    if (unread->at == NULL)
        return;
    if (out != NULL)
        memcpy(out, unread->at, bytes);
    unread->at += bytes;
}

/* A host's file of format 3 serves for every save of its run, and is told with this number. */
#define EVERY_SAVE UINT64_MAX

static bool covers(mark held, mark wanted)
{
    return memcmp(held.run, wanted.run, sizeof held.run) == 0 &&
           (held.save == wanted.save || held.save == EVERY_SAVE);
}

/* The guest strikes out whichever of its two a host has no part in, and names the later of the
 * rest. */
static vfl_status choose(mark *chosen, vfl_party *party, const mark own[SLOTS], vfl_error *err)
{
    mark held[VFL_MAX_PARTIES][SLOTS] = {0};

    memcpy(held[party->self], own, sizeof *held);
    VFL_TRY(vfl_gather_to(party, VFL_GUEST, "checkpoints", held, sizeof *held, err));
    *chosen = (mark){0};
    for (size_t slot = 0; slot < SLOTS && party->self == VFL_GUEST; slot++) {
        bool common = own[slot].save > chosen->save;
        for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
            common &= covers(held[host][0], own[slot]) || covers(held[host][1], own[slot]);
        if (common)
            *chosen = own[slot];
    }
    return vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "checkpoints", chosen, 1, sizeof *chosen,
                         err);
}

static vfl_status find_common(vfl_checkpoint *checkpoint, vfl_error *err)
{
    vfl_party *party = checkpoint->party;
    contents slots[SLOTS] = {0};
    mark own[SLOTS], chosen;

    for (uint64_t slot = 0; slot < SLOTS; slot++) {
        VFL_TRY(inspect(checkpoint, &slots[slot], slot, err));
        own[slot] = slots[slot].head.mark;
        if (party->self != VFL_GUEST && slots[slot].head.format == VFL_CHECKPOINT_FORMAT)
            own[slot].save = EVERY_SAVE;
    }
    VFL_TRY(choose(&chosen, party, own, err));
    if (chosen.save == 0 && party->self == VFL_GUEST)
        vfl_note(party->notes, "the parties have no checkpoint in common, so training starts anew");
    if (chosen.save == 0)
        return VFL_OK;
    const size_t slot = covers(own[0], chosen) ? 0 : 1;
    if (!covers(own[slot], chosen))
        return vfl_out_of_range(party, VFL_GUEST, "checkpoints", err);

    checkpoint->saves = chosen.save;
    checkpoint->format = slots[slot].head.format;
    checkpoint->state = slots[slot].state;
    memcpy(checkpoint->data_digest, slots[slot].head.data, sizeof checkpoint->data_digest);
    if (checkpoint->format == VFL_CHECKPOINT_FORMAT) {
        memcpy(checkpoint->run, chosen.run, sizeof chosen.run);
        vfl_unread_take(&checkpoint->state, checkpoint->secret, sizeof checkpoint->secret);
    }
    return VFL_OK;
}

vfl_status vfl_checkpoint_open(vfl_checkpoint *checkpoint, const char *run, vfl_error *err)
{
    static const uint8_t no_digest[VFL_CHECKPOINT_DIGEST_BYTES];
    vfl_party *party = checkpoint->party;

    snprintf(checkpoint->run, sizeof checkpoint->run, "%s", run);
    randombytes_buf(checkpoint->secret, sizeof checkpoint->secret);
    if (party->job->resume)
        VFL_TRY(find_common(checkpoint, err));
    if (checkpoint->format == 0)
        vfl_checkpoint_remove(party);
    if (party->self == VFL_GUEST || checkpoint->format == VFL_CHECKPOINT_FORMAT)
        return VFL_OK;
    const vfl_status status = vfl_checkpoint_save(checkpoint, no_digest, "", 0, err);
    checkpoint->saves--; /* the guest has yet to make that one */
    return status;
}

/* Format 2 had the fit that was under way: its place among the folds, the folds' losses, and a
 * model for each outcome. Format 1 had a model for each lane of core/model/plan.h. */
bool vfl_checkpoint_read_released(const vfl_checkpoint *checkpoint, double *w, size_t columns,
                                  size_t outcomes, size_t candidate)
{
    const vfl_job *job = checkpoint->party->job;
    const bool by_batches = job->train.solver == VFL_SOLVER_MINIBATCH;
    vfl_plan plan = {.outcomes = outcomes,
                     .folds = job->validation.folds,
                     .l2_count = vfl_max(job->validation.l2.count, 1),
                     .l1_count = vfl_max(job->validation.l1.count, 1)};
    vfl_unread unread = checkpoint->state;
    uint64_t fold = plan.folds, passes = checkpoint->saves;

    if (checkpoint->format == 2) {
        const size_t losses =
            plan.folds > 0 ? vfl_plan_model_count(&plan) / outcomes * VFL_MAX_CLASSES : 0;
        vfl_unread_take(&unread, &fold, sizeof fold);
        vfl_unread_take(&unread, NULL, (2 + losses) * sizeof(double));
        vfl_unread_take(&unread, &passes, sizeof passes);
        plan = (vfl_plan){.outcomes = outcomes, .l2_count = 1, .l1_count = 1};
        candidate = 0;
    } else {
        vfl_unread_take(&unread, NULL, 32); /* the seed of the bases */
    }
    const size_t lanes = vfl_plan_model_count(&plan);
    vfl_unread_take(&unread, NULL, lanes);
    for (size_t lane = 0, k = 0; lane < lanes; lane++) {
        const bool wanted = k < outcomes && lane == vfl_plan_index(&plan, k, candidate, plan.folds);
        vfl_unread_take(&unread, wanted ? w + columns * k++ : NULL, columns * sizeof *w);
    }
    vfl_unread_take(&unread, NULL, (lanes + passes * vfl_plan_candidates(&plan)) * sizeof(double));
    if (by_batches)
        vfl_unread_take(&unread, NULL, lanes * columns * sizeof(vfl_moments));

    /* The best loss and a count of passes may follow, or in format 1 the solver's own numbers. */
    const bool fits = checkpoint->format < VFL_CHECKPOINT_FORMAT && fold == job->validation.folds &&
                      unread.at != NULL &&
                      (checkpoint->format == 1 || unread.end - unread.at <= 16);
    if (!fits)
        memset(w, 0, outcomes * columns * sizeof *w);
    return fits;
}

void vfl_checkpoint_run_in(char out[VFL_CALL_RUN_BYTES], const char *output, const char *party)
{
    char path[PATH_MAX];
    header head;

    out[0] = '\0';
    for (uint64_t slot = 0; slot < SLOTS; slot++) {
        slot_path_in(path, output, party, slot);
        FILE *stream = fopen(path, "rbe");
        if (stream == NULL)
            continue;
        if (fread(&head, sizeof head, 1, stream) == 1 &&
            memchr(head.mark.run, '\0', sizeof head.mark.run) != NULL &&
            vfl_is_run_id(head.mark.run))
            snprintf(out, VFL_CALL_RUN_BYTES, "%s", head.mark.run);
        fclose(stream);
    }
}

vfl_status vfl_checkpoint_carry(const char *output, const char *earlier, const char *party,
                                vfl_error *err)
{
    char from[PATH_MAX], to[PATH_MAX];

    VFL_TRY(vfl_folder_prepare(output, party, err));
    for (uint64_t slot = 0; slot < SLOTS; slot++) {
        slot_path_in(from, earlier, party, slot);
        slot_path_in(to, output, party, slot);
        if (link(from, to) != 0 && errno != ENOENT && errno != EEXIST)
            return vfl_fail(err, VFL_EIO, "cannot write %s: %s", to, strerror(errno));
    }
    return VFL_OK;
}

void vfl_checkpoint_remove_in(const char *output, const char *party)
{
    char path[PATH_MAX];

    for (uint64_t slot = 0; slot < SLOTS; slot++) {
        slot_path_in(path, output, party, slot);
        unlink(path);
    }
}

void vfl_checkpoint_remove(const vfl_party *party)
{
    vfl_checkpoint_remove_in(party->job->output, party->name);
}

void vfl_checkpoint_close(vfl_checkpoint *checkpoint)
{
    sodium_memzero(checkpoint->secret, sizeof checkpoint->secret);
    vfl_arena_free(&checkpoint->arena);
}
