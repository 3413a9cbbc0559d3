#include "fl/privacy/clip_and_pool.h"

#include "core/encode/limits.h"
#include "core/privacy/exposure.h"
#include "fl/data/trial.h"

#include <math.h>
#include <string.h>

#define MOST_ROUNDS 40
#define LOPSIDED 0.25 /* the leverage that a row gets from its weight alone */

size_t vfl_batch_count(const vfl_job *job, size_t rows)
{
    return job->train.solver == VFL_SOLVER_MINIBATCH ? vfl_max(1, rows / job->train.batch_size) : 1;
}

static size_t part_count(const vfl_dataset *guest)
{
    const vfl_job *job = guest->job;

    if (vfl_may_train_twice(job) && vfl_dataset_can_try(guest))
        return vfl_fold_count(job);
    return vfl_max(job->validation.folds, vfl_batch_count(job, guest->training_rows.rows.count));
}

/* The sums over a fold, or over the rows that a trial leaves, are the difference of two that are
 * shown. */
static vfl_span part_of(const vfl_dataset *guest, size_t part, size_t parts)
{
    if (guest->job->train.solver == VFL_SOLVER_MINIBATCH)
        return vfl_span_part((vfl_span){0, guest->training_rows.rows.count}, part, parts);
    return vfl_fold_rows(guest->training_rows, part, parts);
}

static double effective_people(const vfl_dataset *guest, vfl_span rows)
{
    const double *weight = guest->training.target.weight;
    const uint32_t *group = guest->training_rows.group;

    if (weight != NULL)
        weight += rows.first;
    if (group != NULL)
        group += rows.first;
    return vfl_crowd_of(weight, group, (vfl_rows){rows.count, NULL}).effective;
}

static bool is_lopsided(const double *weight, vfl_span rows)
{
    double largest = 0, sum = 0;

    if (weight == NULL)
        return false;
    for (size_t i = rows.first; i < rows.first + rows.count; i++) {
        largest = fmax(largest, weight[i] * weight[i]);
        sum += weight[i] * weight[i];
    }
    return largest > LOPSIDED * sum;
}

/* The features that are tested in one round, and what the test finds. */
typedef struct {
    const vfl_encoder *encoder;
    const vfl_matrix *x;  /* starts with the intercept */
    vfl_matrix by_person; /* each person's mean row, if people have several */
    bool *at_fault;       /* beside x's columns */
    vfl_encoder *steps;   /* these two stand in for weights of evidence */
    vfl_matrix steps_x;
    vfl_arena arena;
} round_of_tests;

/* Weights of evidence come from the labels, later on. Whatever they are, they are sums of the
 * column's steps, so the steps are tested. */
static vfl_status encode_as_steps(round_of_tests *round, const vfl_dataset *guest, vfl_error *err)
{
    const vfl_rows rows = guest->training_rows.rows;
    vfl_encoder_options options = guest->job->parties[VFL_GUEST].encoding;
    vfl_notes unspoken = {0};

    options.binning = VFL_STEPS;
    options.limits = guest->limits;
    options.people = guest->training_rows.group;
    options.weights = guest->training.target.weight;
    vfl_status status =
        vfl_encoder_fit(&round->steps, guest->table, rows, &options, VFL_CPU, &unspoken, err);
    if (status == VFL_OK)
        status = vfl_encoder_apply(round->steps, &round->steps_x, guest->table, rows, true,
                                   &unspoken, err);
    vfl_notes_free(&unspoken);
    round->encoder = round->steps;
    round->x = &round->steps_x;
    return status;
}

static vfl_status test_parts(vfl_exposure *out, round_of_tests *round, const vfl_dataset *guest,
                             size_t parts, vfl_error *err)
{
    const vfl_grouped_rows grouped_rows = guest->training_rows;
    const double *weight = guest->training.target.weight;
    size_t people_so_far = 0;

    round->at_fault = VFL_NEW(&round->arena, bool, vfl_matrix_columns(round->x));
    VFL_TRY(vfl_arena_check(&round->arena, err));
    if (grouped_rows.group != NULL &&
        !vfl_matrix_average(&round->by_person, round->x, grouped_rows.group))
        return vfl_no_memory(err);

    *out = (vfl_exposure){.people = INFINITY};
    for (size_t part = 0; part < parts; part++) {
        const vfl_span rows = part_of(guest, part, parts);
        size_t by_row = 0, by_person = 0;
        VFL_TRY(vfl_columns_at_fault(&by_row, round->at_fault, round->x, rows, weight, err));
        if (grouped_rows.group != NULL && rows.count > 0) {
            /* A batch may start among one person's rows. */
            if (rows.first > 0 &&
                grouped_rows.group[rows.first] == grouped_rows.group[rows.first - 1])
                people_so_far--;
            const vfl_span people = {people_so_far, vfl_count_people(grouped_rows, rows)};
            VFL_TRY(vfl_columns_at_fault(&by_person, round->at_fault, &round->by_person, people,
                                         NULL, err));
            people_so_far += people.count;
        }
        out->singled_out += vfl_max(by_row, by_person);
        out->by_weight |= by_row > 0 && is_lopsided(weight, rows);
        out->people = fmin(out->people, effective_people(guest, rows));
    }
    return VFL_OK;
}

/* Test the guest's encoded rows, and tighten its limits if that may help. *again says if it did. */
static vfl_status test_and_tighten(bool *again, vfl_exposure *out, round_of_tests *round,
                                   vfl_dataset *guest, vfl_error *err)
{
    if (guest->job->parties[VFL_GUEST].encoding.binning == VFL_WOE)
        VFL_TRY(encode_as_steps(round, guest, err));
    const size_t features = vfl_matrix_columns(round->x) - 1;
    VFL_TRY(test_parts(out, round, guest, part_count(guest), err));

    const bool *at_fault = round->at_fault + 1;
    *again = memchr(at_fault, true, features) != NULL && !out->by_weight &&
             out->people >= VFL_LEAST_PEOPLE;
    if (!*again)
        return VFL_OK;
    const vfl_learnt learnt = {
        .encoder = round->encoder,
        .table = guest->table,
        .rows = guest->training_rows.rows,
        .parts = part_count(guest),
    };
    return vfl_limits_tighten(&guest->limits, &guest->arena, learnt, at_fault, err);
}

static vfl_status run_round(bool *again, vfl_exposure *out, vfl_dataset *guest, vfl_error *err)
{
    round_of_tests round = {.encoder = guest->encoder, .x = &guest->training.x};
    const vfl_status status = test_and_tighten(again, out, &round, guest, err);

    vfl_matrix_free(&round.by_person);
    vfl_matrix_free(&round.steps_x);
    vfl_encoder_free(round.steps);
    vfl_arena_free(&round.arena);
    return status;
}

vfl_status vfl_test_batches(vfl_exposure *out, const vfl_dataset *guest, vfl_error *err)
{
    const size_t batches = vfl_batch_count(guest->job, guest->training_rows.rows.count);
    round_of_tests round = {.x = &guest->training.x};
    const vfl_status status = test_parts(out, &round, guest, batches, err);

    vfl_matrix_free(&round.by_person);
    vfl_arena_free(&round.arena);
    return status;
}

static vfl_status learn_afresh(vfl_dataset *data, const vfl_device *device, vfl_error *err)
{
    vfl_encoder_free(data->encoder);
    data->encoder = NULL;
    VFL_TRY(vfl_dataset_learn(data, device, err));
    VFL_TRY(vfl_dataset_check_width(data, err));
    return vfl_dataset_encode(data, false, err);
}

vfl_status vfl_dataset_prepare(vfl_dataset *data, const vfl_device *device, vfl_error *err)
{
    VFL_TRY(learn_afresh(data, device, err));
    return vfl_dataset_check_extremes(data, err);
}

/* Each round clears guest->notes, so that the last round's remain. */
static vfl_status run_rounds(vfl_exposure *out, vfl_dataset *guest, const vfl_device *device,
                             double people_a_column, vfl_error *err)
{
    bool again = true;

    for (size_t round = 0; again && round < MOST_ROUNDS; round++) {
        vfl_notes_free(guest->notes);
        VFL_TRY(learn_afresh(guest, device, err));
        VFL_TRY(run_round(&again, out, guest, err));
        const bool too_wide = out->people < people_a_column * (double)vfl_dataset_columns(guest);
        if (!again && too_wide && guest->limits.least_people == 0) {
            guest->limits.least_people = VFL_LEAST_PEOPLE;
            again = true;
        }
    }
    return vfl_dataset_check_extremes(guest, err);
}

vfl_status vfl_clip_and_pool(vfl_exposure *out, vfl_dataset *guest, const vfl_device *device,
                             double people_a_column, vfl_error *err)
{
    vfl_notes *notes = guest->notes;
    vfl_notes last = {0};

    guest->notes = &last;
    const vfl_status status = run_rounds(out, guest, device, people_a_column, err);
    guest->notes = notes;
    vfl_notes_pass_on(notes, &last);
    return status;
}
