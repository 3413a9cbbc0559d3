#include "fl/run/checkpoint.h"

#include "core/base/file.h"
#include "fl/learn/models.h"

#include <limits.h>
#include <math.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "vfl checkpoint\n"
#define FORMAT 3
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
    uint8_t settings[VFL_DIGEST_BYTES], data[VFL_DIGEST_BYTES];
} header;

static void slot_path(char *path, const vfl_party *party, uint64_t save)
{
    snprintf(path, PATH_MAX, "%s/%s/checkpoint.%u", party->job->output, party->name,
             (unsigned)(save % SLOTS));
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* A setting counts only if it shapes the fit. The job lists no key that is newer than format 1
 * until it is used. `old_defaults` has a bit for each setting whose default has changed since then.
 */
static void digest_settings(uint8_t *out, const vfl_job *job, unsigned old_defaults)
{
    static const char *const free_to_change[] = {
        "--resume=", "shards=", "protocol=", "crypto.layout="};
    static const char *const changed[][2] = {{"model.l2=default", "model.l2=0.01"},
                                             {"train.max_score=4096", "train.max_score=512"}};
    crypto_generichash_state digest;

    crypto_generichash_init(&digest, NULL, 0, VFL_DIGEST_BYTES);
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
    crypto_generichash_final(&digest, out, VFL_DIGEST_BYTES);
}

static void put(FILE *stream, crypto_generichash_state *digest, const void *bytes, size_t length)
{
    fwrite(bytes, 1, length, stream); /* vfl_file_commit reports a failure */
    crypto_generichash_update(digest, bytes, length);
}

static size_t moment_bytes(const vfl_problem *problem)
{
    return problem->party->job->train.solver == VFL_SOLVER_MINIBATCH
               ? problem->lanes * problem->columns * sizeof(vfl_moments)
               : 0;
}

vfl_status vfl_checkpoint_save(vfl_checkpoint *checkpoint, const vfl_objective *objective,
                               vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const vfl_fit_state *is = &objective->is;
    header head = {MAGIC, FORMAT, .mark.save = ++checkpoint->saves};
    vfl_course course = checkpoint->course;
    crypto_generichash_state digest;
    uint8_t last[VFL_DIGEST_BYTES];
    char path[PATH_MAX];
    vfl_file file;

    snprintf(head.mark.run, sizeof head.mark.run, "%s", checkpoint->run);
    digest_settings(head.settings, problem->party->job, 0);
    memcpy(head.data, checkpoint->data_digest, sizeof head.data);
    course.rows_evaluated += objective->rows_evaluated;
    slot_path(path, checkpoint->party, head.mark.save);
    VFL_TRY(vfl_file_create(&file, err, "%s", path));
    crypto_generichash_init(&digest, NULL, 0, sizeof last);
    put(file.stream, &digest, &head, sizeof head);
    put(file.stream, &digest, checkpoint->noise_secret, sizeof checkpoint->noise_secret);
    put(file.stream, &digest, &course, sizeof course);
    put(file.stream, &digest, checkpoint->fold_losses,
        checkpoint->fold_loss_count * sizeof(double));
    put(file.stream, &digest, &is->passes, sizeof is->passes);
    put(file.stream, &digest, is->states, problem->lanes);
    put(file.stream, &digest, is->w, problem->lanes * problem->columns * sizeof *is->w);
    put(file.stream, &digest, is->values, problem->lanes * sizeof *is->values);
    put(file.stream, &digest, is->history, is->passes * sizeof *is->history);
    put(file.stream, &digest, is->moments, moment_bytes(problem));
    put(file.stream, &digest, &is->best, sizeof is->best);
    put(file.stream, &digest, &is->stalled, sizeof is->stalled);
    crypto_generichash_final(&digest, last, sizeof last);
    fwrite(last, 1, sizeof last, file.stream);
    const vfl_status status = vfl_file_commit(&file, err);
    vfl_file_discard(&file);
    return status;
}

typedef struct {
    header head;
    const uint8_t *state, *end;
} contents;

/* Whether this job's training rows, their order or their noise differ from those that a checkpoint
 * before format 3 was fitted to. */
static bool drew_otherwise(const vfl_party *party)
{
    const vfl_job *job = party->job;

    return job->validation.fraction > 0 || job->validation.folds > 0 ||
           job->validation.after != NULL || party->stances[VFL_GUEST].noisy;
}

/* Read a slot, if it is whole and was made by this job. */
static vfl_status inspect(vfl_checkpoint *checkpoint, contents *out, uint64_t slot, vfl_error *err)
{
    uint8_t digest[VFL_DIGEST_BYTES];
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
    if (ours && head.format > FORMAT)
        return vfl_fail(err, VFL_EINPUT, "%s comes from a newer vfl", path);
    if (!ours || head.format == 0 ||
        memcmp(digest, bytes + length - sizeof digest, sizeof digest) != 0) {
        vfl_warn(checkpoint->party->notes, "%s is damaged, and is passed over", path);
        return VFL_OK;
    }
    if (head.format < 3 && drew_otherwise(checkpoint->party)) {
        vfl_note(checkpoint->party->notes,
                 "%s is from a vfl that drew held-out rows, folds and noise otherwise, and is "
                 "passed over",
                 path);
        return VFL_OK;
    }
    for (unsigned old_defaults = 0; old_defaults < (head.format == 1 ? 4 : 1); old_defaults++) {
        digest_settings(digest, checkpoint->party->job, old_defaults);
        if (memcmp(digest, head.settings, sizeof digest) == 0) {
            *out = (contents){head, bytes + sizeof head, bytes + length - sizeof digest};
            return VFL_OK;
        }
    }
    return vfl_fail(err, VFL_EINPUT,
                    "cannot resume from %s: the job's settings have changed since it was saved; "
                    "leave out --resume to start again",
                    path);
}

/* Past the end, `unread` becomes NULL. A NULL `out` skips. */
static void take(vfl_checkpoint *checkpoint, void *out, size_t length)
{
    if (checkpoint->unread != NULL && length > (size_t)(checkpoint->end - checkpoint->unread))
        checkpoint->unread = NULL;
    if (checkpoint->unread == NULL)
        return;
    if (out != NULL)
        memcpy(out, checkpoint->unread, length);
    checkpoint->unread += length;
}

/* The guest strikes out whichever of its two a host lacks, and names the later of the rest. */
static vfl_status find_common(vfl_checkpoint *checkpoint, vfl_error *err)
{
    vfl_party *party = checkpoint->party;
    contents slots[SLOTS] = {0};
    mark held[VFL_MAX_PARTIES][SLOTS] = {0}, *own = held[party->self];

    for (uint64_t slot = 0; slot < SLOTS; slot++) {
        VFL_TRY(inspect(checkpoint, &slots[slot], slot, err));
        own[slot] = slots[slot].head.mark;
    }
    VFL_TRY(vfl_report(party, VFL_GUEST, "checkpoints", held, sizeof *held, err));
    for (size_t at = (size_t)SLOTS * VFL_FIRST_HOST;
         at < SLOTS * party->job->party_count && party->self == VFL_GUEST; at++)
        if (memcmp(&own[at % SLOTS], &held[at / SLOTS][at % SLOTS], sizeof *own) != 0)
            own[at % SLOTS].save = 0;
    mark chosen = own[own[1].save > own[0].save];
    VFL_TRY(
        vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "checkpoints", &chosen, 1, sizeof chosen, err));
    if (chosen.save == 0 && party->self == VFL_GUEST)
        vfl_note(party->notes, "the parties have no checkpoint in common, so training starts anew");
    if (chosen.save == 0)
        return VFL_OK;
    const contents *found = &slots[chosen.save % SLOTS];
    if (memcmp(&chosen, &found->head.mark, sizeof chosen) != 0)
        return vfl_out_of_range(party, VFL_GUEST, "checkpoints", err);

    checkpoint->saves = checkpoint->first_save = chosen.save;
    checkpoint->format = found->head.format;
    checkpoint->unread = found->state;
    checkpoint->end = found->end;
    memcpy(checkpoint->saved_digest, found->head.data, VFL_DIGEST_BYTES);
    if (checkpoint->format > 2)
        take(checkpoint, checkpoint->noise_secret, sizeof checkpoint->noise_secret);
    if (checkpoint->format > 1) {
        take(checkpoint, &checkpoint->course, sizeof checkpoint->course);
        take(checkpoint, checkpoint->fold_losses, checkpoint->fold_loss_count * sizeof(double));
    }
    return VFL_OK;
}

vfl_status vfl_checkpoint_open(vfl_checkpoint *checkpoint, vfl_error *err)
{
    vfl_party *party = checkpoint->party;

    randombytes_buf(checkpoint->noise_secret, sizeof checkpoint->noise_secret);
    if (!party->job->resume && party->leader)
        vfl_checkpoint_remove(party);
    if (!party->job->resume)
        return VFL_OK;
    if (party->leader && vfl_has_data(party))
        VFL_TRY(find_common(checkpoint, err));
    VFL_TRY(
        vfl_announce(party, "checkpoints", &checkpoint->format, 1, sizeof checkpoint->format, err));
    VFL_TRY(vfl_announce(party, "checkpoints", &checkpoint->course.stage, 1,
                         sizeof checkpoint->course.stage, err));
    VFL_TRY(vfl_announce(party, "checkpoints", &checkpoint->course.l2, 1,
                         sizeof checkpoint->course.l2, err));
    if (checkpoint->course.stage > party->job->validation.folds || !(checkpoint->course.l2 >= 0))
        return vfl_out_of_range(party, VFL_GUEST, "checkpoints", err);
    return VFL_OK;
}

/* Its lanes were those of core/model/plan.h, and a Poisson intercept was for labels divided by a
 * power of two near their mean. Only a mini-batch fit can be taken as finished. */
static void take_format_1(vfl_checkpoint *checkpoint, vfl_objective *objective, size_t candidate)
{
    const vfl_problem *problem = objective->problem;
    const vfl_job *job = problem->party->job;
    const vfl_plan plan = vfl_plan_of_job(job, problem->terms.rows, problem->outcomes);
    const vfl_target *target = &problem->data->training.target;
    const size_t lanes = vfl_plan_lanes(&plan), candidates = vfl_plan_candidates(&plan);
    vfl_fit_state *is = &objective->is;
    double mean = 0;

    for (size_t i = 0; i < target->rows && job->model.family == VFL_POISSON; i++)
        mean += target->y[i] / (double)target->rows;
    take(checkpoint, NULL, 32); /* the seed of the bases */
    take(checkpoint, moment_bytes(problem) > 0 ? is->states : NULL, lanes);
    for (size_t lane = 0, k = 0; lane < lanes; lane++) {
        const bool wanted =
            k < problem->outcomes && lane == vfl_plan_index(&plan, k, candidate, plan.folds);
        double *w = wanted ? vfl_row_of(objective, is->w, k++) : NULL;
        take(checkpoint, w, problem->columns * sizeof *w);
        if (wanted && problem->guest && mean > 0)
            w[0] += M_LN2 * round(log2(mean));
    }
    take(checkpoint, lanes == problem->lanes ? is->values : NULL, lanes * sizeof *is->values);
    for (size_t at = 0; at < is->passes * candidates; at++)
        take(checkpoint, at % candidates == candidate ? &is->history[at / candidates] : NULL,
             sizeof *is->history);
}

static vfl_status take_state(vfl_checkpoint *checkpoint, vfl_objective *objective, size_t candidate,
                             vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    const vfl_party *party = problem->party;
    vfl_fit_state *is = &objective->is;

    if (memcmp(checkpoint->saved_digest, checkpoint->data_digest, VFL_DIGEST_BYTES) != 0)
        return vfl_fail(err, VFL_EINPUT,
                        "cannot resume from the checkpoint in %s/%s: the data, or how it is read, "
                        "has changed since it was saved; leave out --resume to start again",
                        party->job->output, party->name);
    is->passes = checkpoint->first_save;
    if (checkpoint->format > 1)
        take(checkpoint, &is->passes, sizeof is->passes);
    if (is->passes > party->job->train.max_passes) {
        checkpoint->unread = NULL;
    } else if (checkpoint->format > 1) {
        take(checkpoint, is->states, problem->lanes);
        take(checkpoint, is->w, problem->lanes * problem->columns * sizeof *is->w);
        take(checkpoint, is->values, problem->lanes * sizeof *is->values);
        take(checkpoint, is->history, is->passes * sizeof *is->history);
    } else {
        take_format_1(checkpoint, objective, candidate);
    }
    if (moment_bytes(problem) > 0) {
        take(checkpoint, is->moments, moment_bytes(problem));
        take(checkpoint, &is->best, sizeof is->best);
        take(checkpoint, &is->stalled, sizeof is->stalled);
    }
    if (checkpoint->unread == NULL)
        return vfl_fail(err, VFL_EINPUT, "the checkpoint in %s/%s does not belong to this job",
                        party->job->output, party->name);
    if (problem->guest)
        vfl_note(party->notes, "resuming after pass %zu", (size_t)is->passes);
    return VFL_OK;
}

/* Format 1 knew no guards and no weighted scaling, so its coefficients may be for other columns. */
static vfl_status pass_over_format_1(vfl_checkpoint *checkpoint, const vfl_problem *problem,
                                     vfl_error *err)
{
    vfl_party *party = checkpoint->party;
    uint8_t recoded[VFL_MAX_PARTIES] = {0};

    recoded[party->self] = problem->data->most_leverage > 0 || party->stances[VFL_GUEST].weighted;
    if (party->leader)
        VFL_TRY(vfl_report(party, VFL_GUEST, "checkpoints", recoded, 1, err));
    *recoded = memchr(recoded, 1, sizeof recoded) != NULL;
    VFL_TRY(vfl_announce(party, "checkpoints", recoded, 1, 1, err));
    if (*recoded && problem->guest)
        vfl_note(
            party->notes,
            "the checkpoint's columns were pooled or scaled otherwise, so the fit starts anew");
    checkpoint->format = !*recoded;
    return VFL_OK;
}

vfl_status vfl_checkpoint_restore(vfl_checkpoint *checkpoint, vfl_objective *objective,
                                  size_t candidate, vfl_error *err)
{
    vfl_party *party = checkpoint->party;
    vfl_fit_state *is = &objective->is;

    if (checkpoint->format == 0 ||
        (checkpoint->format == 1 && checkpoint->course.stage < party->job->validation.folds))
        return VFL_OK;
    if (checkpoint->format == 1)
        VFL_TRY(pass_over_format_1(checkpoint, objective->problem, err));
    if (checkpoint->format == 0)
        return VFL_OK;
    if (party->leader && vfl_has_data(party))
        VFL_TRY(take_state(checkpoint, objective, candidate, err));
    checkpoint->format = 0;
    is->cold = false;
    VFL_TRY(vfl_announce(party, "checkpoints", &is->passes, 1, sizeof is->passes, err));
    VFL_TRY(vfl_announce(party, "checkpoints", is->states, 1, objective->problem->lanes, err));
    return is->passes <= party->job->train.max_passes
               ? VFL_OK
               : vfl_out_of_range(party, VFL_GUEST, "checkpoints", err);
}

void vfl_checkpoint_remove(const vfl_party *party)
{
    char path[PATH_MAX];

    for (uint64_t slot = 0; slot < SLOTS; slot++) {
        slot_path(path, party, slot);
        unlink(path);
    }
}

void vfl_checkpoint_close(vfl_checkpoint *checkpoint)
{
    sodium_memzero(checkpoint->noise_secret, sizeof checkpoint->noise_secret);
    vfl_arena_free(&checkpoint->arena);
}
