/* Each host tells the guest the little that it must know. The guest checks that the job is sound
 * and safe for its labels, and announces the problem. */
#include "fl/protocol/privacy.h"
#include "fl/train/trainer.h"

#include <sodium.h>
#include <string.h>

#define MAX_CLASS_BYTES ((size_t)1 << 24)

typedef struct {
    uint64_t columns, singled_out_rows, allows_scoring, has_validation_file;
} profile;

static vfl_status send_profile(vfl_trainer *trainer, vfl_error *err)
{
    vfl_party *party = trainer->party;
    const vfl_job_party *own = &party->job->parties[party->self];
    size_t singled_out = 0;

    if (party->leader)
        VFL_TRY(vfl_privacy_singled_out(&singled_out, trainer->data.dense,
                                        &trainer->data.training.x, err));
    const profile mine = {trainer->columns, singled_out, own->allow_scoring,
                          own->validation != NULL};
    return vfl_net_send(party->net, VFL_GUEST, "profile", &mine, 1, sizeof mine, err);
}

/* Gradients with and without a fold differ by a sum over that fold alone. */
static vfl_status check_batches(const vfl_party *party, size_t rows, const char *host,
                                size_t columns, vfl_error *err)
{
    const vfl_job *job = party->job;
    const size_t batches = vfl_batch_count(job, rows);
    const size_t parts = job->validation.folds > 0 ? job->validation.folds : batches;
    const char *part = job->validation.folds > 0 ? "fold" : "mini-batch";

    if (rows < parts * job->shards)
        return vfl_fail(err, VFL_EINPUT, "%zu rows are too few for this many %s", rows,
                        parts > rows ? "validation.folds" : "shards");
    if (parts > 1 && rows / parts < vfl_privacy_min_rows(columns) &&
        !job->parties[VFL_GUEST].allow_small_batches)
        return vfl_fail(
            err, VFL_EINPUT,
            "a %s of %zu rows could reveal its labels to %s, whose %zu columns call for "
            "%zu rows or more; change %s, or set guest.allow_small_batches to accept "
            "the risk",
            part, rows / parts, host, columns, vfl_privacy_min_rows(columns),
            job->validation.folds > 0 ? "validation.folds" : "train.batch_size");
    vfl_privacy_warn_small(party->notes, host, rows, columns);
    return VFL_OK;
}

static vfl_status hear_host(vfl_trainer *trainer, size_t host, vfl_error *err)
{
    vfl_party *party = trainer->party;
    const vfl_job *job = party->job;
    const char *name = job->parties[host].name;
    vfl_terms *terms = &trainer->problem.terms;
    const bool validates =
        terms->validation_files || job->validation.fraction > 0 || job->validation.folds > 0;
    profile theirs;

    VFL_TRY(vfl_net_receive(party->net, host, "profile", &theirs, 1, sizeof theirs, err));
    trainer->problem.columns[host] = theirs.columns;
    if (theirs.has_validation_file != terms->validation_files)
        return vfl_fail(
            err, VFL_EINPUT,
            "only one of the guest and %s has a \"validation\" file: give one for every "
            "data party, or for none",
            name);
    if (!theirs.allows_scoring && validates)
        return vfl_fail(err, VFL_EINPUT,
                        "%s refuses scoring (allow_scoring), and validation needs it", name);
    if (!theirs.allows_scoring) {
        vfl_note(party->notes, "%s refuses scoring, so the metrics will hold only the loss", name);
        terms->scoring = false;
    }
    vfl_privacy_warn_singled_out(party->notes, name, theirs.singled_out_rows);
    return check_batches(party, terms->rows, name, theirs.columns, err);
}

static vfl_status draft_terms(vfl_trainer *trainer, vfl_error *err)
{
    const vfl_job *job = trainer->party->job;
    vfl_terms *terms = &trainer->problem.terms;
    uint8_t run[(VFL_RUN_ID_BYTES - 1) / 2];

    randombytes_buf(run, sizeof run);
    sodium_bin2hex(terms->run, sizeof terms->run, run, sizeof run);
    terms->rows = trainer->data.training.x.rows;
    terms->outcomes = vfl_labels_outcomes(&trainer->data.labels);
    terms->scoring = true;
    terms->validation_files = job->parties[VFL_GUEST].validation != NULL;
    trainer->problem.columns[VFL_GUEST] = trainer->columns;
    VFL_TRY(vfl_scale_labels(trainer, err));
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        VFL_TRY(hear_host(trainer, host, err));
    return VFL_OK;
}

/* A host's model file has its coefficients by class. */
static vfl_status name_classes(vfl_trainer *trainer, vfl_error *err)
{
    vfl_party *party = trainer->party;
    const size_t count = trainer->problem.terms.outcomes;
    const char **names = VFL_NEW(&party->arena, const char *, count);

    for (size_t k = 0; k < count; k++) {
        size_t length = trainer->guest ? strlen(trainer->data.labels.classes.items[k]) : 0;

        if (!trainer->guest)
            VFL_TRY(vfl_net_peek(party->net, VFL_GUEST, "class", &length, MAX_CLASS_BYTES, 1, err));
        char *name = VFL_NEW(&party->arena, char, length + 1);
        VFL_TRY(vfl_arena_check(&party->arena, err));
        if (trainer->guest)
            memcpy(name, trainer->data.labels.classes.items[k], length + 1);
        VFL_TRY(vfl_announce(party, VFL_FIRST_HOST, "class", name, length, 1, err));
        names[k] = name;
    }
    trainer->data.labels.classes = (vfl_names){count, names};
    return VFL_OK;
}

/* A host does not take the guest's word for what is its own to decide. */
static vfl_status check_terms(const vfl_trainer *trainer, vfl_error *err)
{
    const vfl_party *party = trainer->party;
    const vfl_job_party *own = &party->job->parties[party->self];
    const vfl_problem *problem = &trainer->problem;

    if (problem->terms.rows != trainer->data.training.x.rows ||
        problem->columns[party->self] != trainer->columns ||
        problem->terms.validation_files != (own->validation != NULL) ||
        ((problem->terms.scoring || problem->plan.folds > 0) && !own->allow_scoring))
        return vfl_out_of_range(party, VFL_GUEST, "terms", err);
    for (size_t lane = 0; lane < problem->lanes; lane++) {
        const vfl_lane_terms *terms = &trainer->lane_terms[lane];
        if (!(terms->weight > 0 && terms->weight <= 2 * (double)problem->terms.rows &&
              terms->variance > 0 && terms->variance <= 1))
            return vfl_out_of_range(party, VFL_GUEST, "lane-terms", err);
    }
    return VFL_OK;
}

vfl_status vfl_settle_terms(vfl_trainer *trainer, vfl_error *err)
{
    vfl_party *party = trainer->party;
    const vfl_job *job = party->job;
    vfl_problem *problem = &trainer->problem;

    trainer->columns = vfl_matrix_columns(&trainer->data.training.x);
    if (trainer->columns > VFL_MAX_GRAM_COLUMNS &&
        (job->train.solver != VFL_SOLVER_MINIBATCH || job->model.standard_errors))
        return vfl_fail(
            err, VFL_EINPUT,
            "%zu encoded columns are over the limit of %d a party; pool rare levels "
            "(min_level_rows), or use a mini-batch train.solver without standard errors",
            trainer->columns, VFL_MAX_GRAM_COLUMNS);
    VFL_TRY(trainer->guest ? draft_terms(trainer, err) : send_profile(trainer, err));
    VFL_TRY(vfl_problem_agree(problem, party, err));
    if (problem->terms.outcomes > 1)
        VFL_TRY(name_classes(trainer, err));

    trainer->lane_terms = VFL_NEW(&party->arena, vfl_lane_terms, problem->lanes);
    VFL_TRY(vfl_arena_check(&party->arena, err));
    if (trainer->guest)
        VFL_TRY(vfl_describe_lanes(trainer, err));
    VFL_TRY(vfl_announce(party, VFL_FIRST_HOST, "lane-terms", trainer->lane_terms, problem->lanes,
                         sizeof *trainer->lane_terms, err));
    return check_terms(trainer, err);
}
