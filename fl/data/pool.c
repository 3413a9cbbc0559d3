#include "fl/data/pool.h"

#include "fl/data/apply_weights.h"
#include "fl/data/join.h"
#include "fl/data/slices.h"
#include "fl/data/trial.h"

/* Read every member's data file, or its validation file, and give each one's common rows. */
static vfl_status join(vfl_rows *rows, vfl_row_groups *row_groups, vfl_pool *pool, bool validation,
                       vfl_error *err)
{
    for (size_t m = 0; m < pool->count; m++)
        VFL_TRY(validation ? vfl_dataset_read_validation(&pool->members[m], err)
                           : vfl_dataset_read(&pool->members[m], err));
    VFL_TRY(vfl_join(rows, pool->members, err));
    return vfl_dataset_group_rows(row_groups, pool->members, rows[0], err);
}

static vfl_status put_side_by_side(vfl_pool *pool, bool validation, vfl_error *err)
{
    vfl_encoded *out = validation ? &pool->validation : &pool->training;
    vfl_matrix *parts[VFL_MAX_MEMBERS];

    *out = validation ? pool->members[0].validation : pool->members[0].training;
    if (pool->count == 1 || out->x.rows == 0)
        return VFL_OK;
    for (size_t m = 0; m < pool->count; m++)
        parts[m] = validation ? &pool->members[m].validation.x : &pool->members[m].training.x;
    const bool joined = vfl_matrix_join(&out->x, parts, pool->count);
    for (size_t m = 1; m < pool->count; m++)
        vfl_matrix_free(parts[m]);
    return joined ? VFL_OK : vfl_no_memory(err);
}

/* Fill in pool->place. */
static vfl_status place_columns(vfl_pool *pool, vfl_error *err)
{
    size_t dense = 0, sparse = 0;

    for (size_t m = 0; m < pool->count; m++)
        sparse += pool->members[m].training.x.dense_columns;
    for (size_t m = 0; m < pool->count; m++) {
        vfl_dataset *member = &pool->members[m];

        pool->place[m] = VFL_NEW(&member->arena, size_t, vfl_dataset_columns(member));
        VFL_TRY(vfl_arena_check(&member->arena, err));
        for (size_t j = 0; j < vfl_dataset_columns(member); j++)
            pool->place[m][j] = j < member->training.x.dense_columns ? dense++ : sparse++;
    }
    return VFL_OK;
}

vfl_status vfl_pool_load(vfl_pool *out, const vfl_job *job, vfl_error *err)
{
    vfl_rows rows[VFL_MAX_MEMBERS] = {0};
    vfl_row_groups row_groups;

    *out = (vfl_pool){.count = job->party_count - VFL_GUEST};
    for (size_t m = 0; m < out->count; m++) {
        out->notes[m].speaker = job->parties[VFL_GUEST + m].name;
        out->members[m] =
            (vfl_dataset){.job = job, .party = VFL_GUEST + m, .notes = &out->notes[m]};
    }
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        VFL_TRY(
            vfl_check_validation_file(job, host, job->parties[VFL_GUEST].validation != NULL, err));
    VFL_TRY(join(rows, &row_groups, out, false, err));
    for (size_t m = 0; m < out->count; m++)
        VFL_TRY(vfl_dataset_split(&out->members[m], rows[m], row_groups, err));
    return VFL_OK;
}

vfl_status vfl_pool_fold(vfl_pool *out, vfl_pool *whole, size_t fold, vfl_error *err)
{
    *out = (vfl_pool){.count = whole->count};
    for (size_t m = 0; m < out->count; m++) {
        out->members[m] = (vfl_dataset){
            .job = whole->members->job, .party = VFL_GUEST + m, .notes = &out->notes[m]};
        VFL_TRY(fold == VFL_THE_TRIAL
                    ? vfl_dataset_trial(&out->members[m], &whole->members[m], err)
                    : vfl_dataset_fold(&out->members[m], &whole->members[m], fold, err));
    }
    return VFL_OK;
}

vfl_status vfl_pool_encode(vfl_pool *pool, const vfl_device *device, vfl_error *err)
{
    for (size_t m = 0; m < pool->count; m++) {
        VFL_TRY(vfl_dataset_learn(&pool->members[m], device, err));
        VFL_TRY(vfl_dataset_check_extremes(&pool->members[m], err));
        if (vfl_labels_outcomes(&pool->members[0].labels) > 1)
            pool->members[m].labels = pool->members[0].labels;
    }
    return vfl_datasets_apply_weights(pool->members, pool->count, err);
}

vfl_status vfl_pool_combine(vfl_pool *pool, vfl_error *err)
{
    const bool validation_files =
        pool->members->job->parties[VFL_GUEST].validation != NULL && !pool->members->borrowed;
    vfl_rows rows[VFL_MAX_MEMBERS] = {0};
    vfl_row_groups row_groups = {0};

    if (validation_files)
        VFL_TRY(join(rows, &row_groups, pool, true, err));
    for (size_t m = 0; m < pool->count; m++) {
        if (validation_files)
            VFL_TRY(vfl_dataset_encode_validation(&pool->members[m], rows[m], row_groups, err));
        vfl_dataset_drop_table(&pool->members[m]);
    }
    if (!pool->members->borrowed)
        VFL_TRY(vfl_check_held_out_weights(pool->members, err));
    VFL_TRY(place_columns(pool, err));
    VFL_TRY(put_side_by_side(pool, false, err));
    return put_side_by_side(pool, true, err);
}

vfl_sign *vfl_pool_signs(vfl_pool *pool, size_t absent)
{
    vfl_sign *signs =
        VFL_NEW(&pool->members->arena, vfl_sign, vfl_matrix_columns(&pool->training.x));

    if (signs == NULL)
        return NULL;
    for (size_t m = 0; m < pool->count; m++) {
        for (size_t j = 0; j < vfl_dataset_columns(&pool->members[m]); j++) {
            const vfl_feature *feature = vfl_dataset_feature(&pool->members[m], j);
            if (feature != NULL)
                signs[pool->place[m][j]] = m == absent ? VFL_SIGN_ZERO : feature->sign;
        }
    }
    return signs;
}

void vfl_pool_free(vfl_pool *pool)
{
    if (pool->count > 1) { /* or else these are the guest's own */
        vfl_matrix_free(&pool->training.x);
        vfl_matrix_free(&pool->validation.x);
    }
    for (size_t m = 0; m < pool->count; m++) {
        vfl_dataset_free(&pool->members[m]);
        vfl_notes_free(&pool->notes[m]);
    }
}
