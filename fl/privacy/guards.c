#include "fl/privacy/guards.h"

#include "core/encode/bins.h"
#include "core/encode/survey.h"
#include "core/privacy/exposure.h"
#include "core/solver/vector.h"
#include "fl/data/trial.h"

#define FIRST_LEVERAGE 0.25
#define TAMINGS 4

size_t vfl_batch_count(const vfl_job *job, size_t rows)
{
    return job->train.solver == VFL_SOLVER_MINIBATCH ? vfl_max(1, rows / job->train.batch_size) : 1;
}

static size_t part_count(const vfl_dataset *data)
{
    if (vfl_may_train_twice(data->job) && vfl_dataset_can_try(data))
        return vfl_fold_count(data->job);
    return vfl_max(data->job->validation.folds,
                   vfl_batch_count(data->job, data->training_rows.rows.count));
}

/* The sums over a fold, or over the rows that a trial leaves, are the difference of two that are
 * shown. */
static vfl_span part_of(const vfl_dataset *data, size_t part)
{
    return data->job->train.solver != VFL_SOLVER_MINIBATCH
               ? vfl_placed_fold(data->training_rows, part, part_count(data))
               : vfl_span_part((vfl_span){0, data->training_rows.rows.count}, part,
                               part_count(data));
}

static vfl_status count_singled_out(size_t *total, const vfl_dataset *data, const vfl_matrix *x,
                                    vfl_matrix *people, vfl_error *err)
{
    const vfl_placed placed = data->training_rows;

    if (placed.group != NULL && !vfl_matrix_average(people, x, placed.group))
        return vfl_no_memory(err);
    *total = 0;
    for (size_t part = 0; part < part_count(data); part++) {
        const vfl_span rows = part_of(data, part);
        size_t by_row = 0, by_person = 0;
        VFL_TRY(vfl_rows_singled_out(&by_row, x, rows, data->training.target.weight, err));
        if (placed.group != NULL) {
            const size_t count = vfl_placed_people(placed, rows),
                         end = vfl_placed_people(placed, (vfl_span){0, rows.first + rows.count});
            VFL_TRY(vfl_rows_singled_out(&by_person, people, (vfl_span){end - count, count}, NULL,
                                         err));
        }
        *total += vfl_max(by_row, by_person);
    }
    return VFL_OK;
}

/* Bins are surveyed one by one, whatever features they become. */
static vfl_status test_columns(vfl_exposure *out, vfl_dataset *data, vfl_error *err)
{
    const bool binned = vfl_encoder_is_binned(data->encoder);
    vfl_matrix basis = {0}, people = {0};
    size_t count = 0, sums = 0;
    vfl_status status = binned ? vfl_survey_matrix(&basis, data->encoder, VFL_SURVEY_BASIS,
                                                   data->table, data->training_rows.rows, 0, err)
                               : VFL_OK;

    if (status == VFL_OK)
        status = count_singled_out(&count, data, binned ? &basis : &data->training.x, &people, err);
    for (size_t k = 0; k < basis.sparse_columns && status == VFL_OK; k++)
        sums += basis.start[k + 1] > basis.start[k];
    out->singled_out = (double)count;
    out->sums = (double)(binned ? sums - vfl_min(sums, vfl_encoder_columns(data->encoder))
                                : vfl_dataset_columns(data));
    vfl_matrix_free(&basis);
    vfl_matrix_free(&people);
    return status;
}

static double binary_entropy(double share)
{
    return share > 0 && share < 1 ? -share * log2(share) - (1 - share) * log2(1 - share) : 0;
}

/* An amount counts for a bit, unless it is mostly 0. */
double vfl_label_entropy(const vfl_dataset *guest, vfl_span rows)
{
    double least = 1;

    for (size_t k = 0; k < vfl_labels_outcomes(&guest->labels); k++) {
        double share = 0;
        for (size_t i = rows.first; i < rows.first + rows.count; i++)
            share += vfl_labels_response(&guest->labels, k, guest->training.target.y[i]) != 0;
        share /= (double)rows.count;
        least =
            fmin(least, binary_entropy(guest->labels.classes.count > 0 && !guest->labels.proportions
                                           ? share
                                           : fmin(share, 0.5)));
    }
    return least;
}

static void test_labels(vfl_exposure *out, const vfl_dataset *guest)
{
    out->people = out->label_bits = INFINITY;
    for (size_t part = 0; part < part_count(guest); part++) {
        const vfl_span rows = part_of(guest, part);
        const double people = vfl_effective_rows(guest->training.target.weight, rows) *
                              (double)vfl_placed_people(guest->training_rows, rows) /
                              (double)rows.count;
        out->people = fmin(out->people, people);
        out->label_bits = fmin(out->label_bits, people * vfl_label_entropy(guest, rows));
    }
}

static vfl_status try_encoder(vfl_exposure *out, vfl_dataset *data, const vfl_device *device,
                              vfl_error *err)
{
    VFL_TRY(vfl_dataset_learn(data, device, err));
    VFL_TRY(vfl_dataset_check_width(data, err));
    VFL_TRY(vfl_dataset_encode(data, false, err));
    return test_columns(out, data, err);
}

vfl_status vfl_dataset_guard(vfl_exposure *out, vfl_dataset *data, const vfl_device *device,
                             bool tame, vfl_error *err)
{
    vfl_notes *notes = data->notes, last = {0};
    vfl_status status = VFL_OK;

    *out = (vfl_exposure){0};
    data->notes = &last;
    for (size_t round = 0; status == VFL_OK; round++) {
        status = try_encoder(out, data, device, err);
        if (status != VFL_OK || out->singled_out == 0 || !tame || round == TAMINGS)
            break;
        data->most_leverage =
            round == 0 ? FIRST_LEVERAGE / (double)part_count(data) : data->most_leverage / 4;
        if (data->most_leverage * (double)data->training_rows.rows.count < 16)
            break; /* nothing would be left of the columns */
        vfl_encoder_free(data->encoder);
        data->encoder = NULL;
        vfl_notes_free(&last);
    }
    for (const vfl_note_entry *note = last.first; note != NULL; note = note->next)
        (note->warning ? vfl_warn : vfl_note)(notes, "%s", note->text);
    vfl_notes_free(&last);
    data->notes = notes;
    VFL_TRY(status);
    VFL_TRY(vfl_dataset_check_extremes(data, err));
    if (data->party != VFL_GUEST)
        return vfl_row_bits(&out->row_bits, &data->training.x, err);
    test_labels(out, data);
    return VFL_OK;
}

static const char *part_name(const vfl_job *job)
{
    return job->validation.folds > 0                   ? "a fold"
           : job->train.solver == VFL_SOLVER_MINIBATCH ? "a batch"
           : job->validation.after != NULL && job->validation.fraction == 0
               ? "the training set (or half of it, if its people recur in later rows)"
               : "the training set";
}

static const char *more_rows(const vfl_job *job)
{
    return job->validation.folds > 0                   ? "fewer validation.folds"
           : job->train.solver == VFL_SOLVER_MINIBATCH ? "a larger train.batch_size"
                                                       : "more rows";
}

vfl_status vfl_guard_labels(const vfl_job *job, vfl_exposure guest, vfl_exposure host,
                            const char *name, vfl_error *err)
{
    if (job->privacy.epsilon > 0)
        return VFL_OK;
    if (guest.label_bits < VFL_BITS_A_COLUMN * host.sums)
        return vfl_refuse(err,
                          "the hosts have too many columns for so few rows and events, and could "
                          "work out the labels",
                          "%s could work out labels: it would get %.0f sums of them, but the "
                          "labels in %s hold only %.0f bits, enough for %.0f. Use %s, fewer "
                          "columns at %s, or privacy.label_epsilon",
                          name, host.sums, part_name(job), guest.label_bits,
                          floor(guest.label_bits / VFL_BITS_A_COLUMN), more_rows(job), name);
    if (host.singled_out > 0)
        return vfl_refuse(err, "a host's columns single out rows, whose labels it could read",
                          "%s could read labels: its columns together single out %.0f rows or "
                          "people in %s, which pooling and clipping did not cure. Use %s or "
                          "privacy.label_epsilon, or have it use bins or fewer columns",
                          name, host.singled_out, part_name(job), more_rows(job));
    return VFL_OK;
}

vfl_status vfl_guard_host(const vfl_job *job, vfl_exposure guest, vfl_exposure host, vfl_error *err)
{
    if (guest.people * host.row_bits < VFL_BITS_A_COLUMN * guest.sums && host.row_bits > 0)
        return vfl_refuse(
            err,
            "the guest has too many columns for so few rows, and could work out a host's scores",
            "the guest could work out our scores: it would get %.0f sums of them, but our rows in "
            "%s hold only %.0f bits, enough for %.0f. Use %s, or fewer columns at the guest",
            guest.sums, part_name(job), guest.people * host.row_bits,
            floor(guest.people * host.row_bits / VFL_BITS_A_COLUMN), more_rows(job));
    if (guest.people < VFL_LEAST_PEOPLE)
        return vfl_refuse(err,
                          "there are so few people that the guest could work out a host's scores",
                          "the guest could work out our scores: %s counts as %.0f people, and no "
                          "figure may cover fewer than %d. Use %s",
                          part_name(job), guest.people, VFL_LEAST_PEOPLE, more_rows(job));
    if (guest.singled_out > 0)
        return vfl_refuse(
            err, "the guest's columns or weights single out rows, whose scores it could read",
            "the guest could read our scores: its columns or weights single out %.0f rows or "
            "people in %s, which pooling and clipping did not cure. Use %s, or have it use bins, "
            "fewer columns or more even weights",
            guest.singled_out, part_name(job), more_rows(job));
    return VFL_OK;
}

vfl_status vfl_guard_apply(vfl_status verdict, const vfl_job *job, vfl_notes *notes, vfl_error *err)
{
    if (verdict != VFL_EINPUT)
        return verdict;
    if (!job->privacy.warn)
        return vfl_fail(err, verdict, "%s. For public data, set privacy.policy to \"warn\"",
                        err->message);
    vfl_warn(notes, "%s", err->message);
    return VFL_OK;
}
