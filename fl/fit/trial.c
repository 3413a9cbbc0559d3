#include "fl/fit/trial.h"

/* Without validation.fraction, both lists number the people alike and in order. */
bool vfl_dataset_revisits(const vfl_dataset *data)
{
    const vfl_placed trained = data->training_rows, later = data->held_out_rows;
    size_t known = 0;

    if (later.group == NULL || later.month == NULL || data->job->validation.fraction > 0 ||
        data->job->party_count == VFL_FIRST_HOST)
        return false;
    for (size_t i = 0, at = 0; i < later.rows.count; i++) {
        while (at + 1 < trained.rows.count && trained.group[at] < later.group[i])
            at++;
        known += trained.group[at] == later.group[i];
    }
    return 50 * known > later.rows.count;
}

static size_t rows_learnt(const vfl_dataset *data)
{
    const size_t parts = vfl_trial_parts(data->job);

    return vfl_placed_fold(data->training_rows, (parts + 1) / 2, parts).first;
}

static vfl_placed strangers(const vfl_dataset *data, size_t learnt)
{
    const vfl_placed later = data->held_out_rows;
    size_t first = 0;

    while (first < later.rows.count && later.group[first] <= data->training_rows.group[learnt - 1])
        first++;
    return (vfl_placed){
        {later.rows.count - first, later.rows.index + first}, later.group + first, NULL};
}

bool vfl_dataset_can_try(const vfl_dataset *data)
{
    const size_t learnt = vfl_dataset_revisits(data) ? rows_learnt(data) : 0,
                 least = vfl_max(VFL_LEAST_PORTION, data->job->shards);

    return learnt >= least && strangers(data, learnt).rows.count >= least;
}

vfl_status vfl_dataset_trial(vfl_dataset *out, vfl_dataset *whole, vfl_error *err)
{
    const size_t learnt = rows_learnt(whole);
    vfl_job *job = VFL_NEW(&out->arena, vfl_job, 1);

    VFL_TRY(vfl_arena_check(&out->arena, err));
    *job = *whole->job; /* by which the guest divides its unmatched people likewise */
    job->validation.fraction = 1 - (double)learnt / (double)whole->training_rows.rows.count;
    out->job = job;
    vfl_dataset_borrow(out, whole);
    out->training_rows =
        (vfl_placed){{learnt, whole->training_rows.rows.index}, whole->training_rows.group, NULL};
    out->held_out_rows = strangers(whole, learnt);
    return VFL_OK;
}
