#include "fl/data/trial.h"

/* Without validation.fraction, both lists number the people alike and in order. */
bool vfl_dataset_revisits(const vfl_dataset *data)
{
    const vfl_grouped_rows trained = data->training_rows, later = data->held_out_rows;
    size_t known = 0;

    if (data->job->party_count == VFL_FIRST_HOST || data->job->validation.fraction > 0)
        return false;
    if (later.rows.count == 0 || later.group == NULL)
        return false;
    if (later.place == NULL || later.place->month == 0) /* the rows are not held out by date */
        return false;
    for (size_t i = 0, at = 0; i < later.rows.count; i++) {
        while (at + 1 < trained.rows.count && trained.group[at] < later.group[i])
            at++;
        known += trained.group[at] == later.group[i];
    }
    return 50 * known > later.rows.count;
}

/* The trial learns from the first half of the folds. */
static size_t folds_learnt(const vfl_job *job)
{
    return (vfl_fold_count(job) + 1) / 2;
}

static size_t rows_learnt(const vfl_dataset *data)
{
    return vfl_fold_rows(data->training_rows, folds_learnt(data->job), vfl_fold_count(data->job))
        .first;
}

/* The later rows of the people whom the trial does not learn from. */
static vfl_grouped_rows strangers(const vfl_dataset *data)
{
    const vfl_grouped_rows later = data->held_out_rows;
    const size_t first =
        vfl_fold_rows(later, folds_learnt(data->job), vfl_fold_count(data->job)).first;

    return (vfl_grouped_rows){
        .rows = {.count = later.rows.count - first, .index = later.rows.index + first},
        .group = later.group + first};
}

bool vfl_dataset_can_try(const vfl_dataset *data)
{
    if (!vfl_dataset_revisits(data))
        return false;
    const vfl_grouped_rows judged = strangers(data);
    const size_t least = vfl_max(VFL_LEAST_PEOPLE, data->job->shards);

    return vfl_count_people(data->training_rows, (vfl_span){0, rows_learnt(data)}) >= least &&
           vfl_count_people(judged, (vfl_span){0, judged.rows.count}) >= least;
}

vfl_status vfl_dataset_trial(vfl_dataset *out, vfl_dataset *whole, vfl_error *err)
{
    const size_t learnt = rows_learnt(whole);
    vfl_job *job = VFL_NEW(&out->arena, vfl_job, 1);

    VFL_TRY(vfl_arena_check(&out->arena, err));
    *job = *whole->job; /* by which the guest divides its unmatched people likewise */
    job->validation.fraction = 1 - (double)folds_learnt(job) / (double)vfl_fold_count(job);
    out->job = job;
    vfl_dataset_borrow(out, whole);
    out->training_rows =
        (vfl_grouped_rows){.rows = {.count = learnt, .index = whole->training_rows.rows.index},
                           .group = whole->training_rows.group};
    out->held_out_rows = strangers(whole);
    return VFL_OK;
}
