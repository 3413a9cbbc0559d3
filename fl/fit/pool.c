#include "fl/fit/pool.h"

#include "core/link/link.h"
#include "core/model/plan.h"
#include "fl/fit/join.h"

#include <stdlib.h>
#include <string.h>

#define MAX_MEMBERS (1 + VFL_MAX_HOSTS)

static vfl_table *table_of(const vfl_member *member, bool validation_file)
{
    return validation_file ? member->validation : member->table;
}

static vfl_status join(vfl_rows *rows, vfl_pool *pool, const vfl_job *job, bool validation_files,
                       vfl_error *err)
{
    vfl_ids ids[MAX_MEMBERS] = {0};
    const char *paths[MAX_MEMBERS];

    for (size_t m = 0; m < pool->member_count; m++) {
        const vfl_member *member = &pool->members[m];
        ids[m] = vfl_table_ids(table_of(member, validation_files));
        paths[m] = validation_files ? member->entry->validation : member->entry->data;
    }
    VFL_TRY(vfl_join(rows, &pool->arena, ids, paths, pool->member_count, job->same_order, err));
    for (size_t m = 0; m < pool->member_count; m++)
        if (rows[m].count < ids[m].count)
            vfl_note(&pool->members[m].notes, "%zu of the %zu ids in %s are common to all parties",
                     rows[m].count, ids[m].count, paths[m]);
    return VFL_OK;
}

static size_t stored_values(const vfl_matrix *x)
{
    return x->sparse_columns > 0 ? x->start[x->sparse_columns] : 0;
}

static vfl_status allocate_pooled(vfl_matrix *x, const vfl_matrix *parts, size_t count,
                                  vfl_error *err)
{
    size_t values = 0;

    x->rows = parts[0].rows;
    for (size_t m = 0; m < count; m++) {
        x->dense_columns += parts[m].dense_columns;
        x->sparse_columns += parts[m].sparse_columns;
        values += stored_values(&parts[m]);
    }
    x->dense = calloc(x->rows * x->dense_columns + 1, sizeof *x->dense);
    if (x->sparse_columns == 0)
        return x->dense != NULL ? VFL_OK : vfl_no_memory(err);
    x->start = calloc(x->sparse_columns + 1, sizeof *x->start);
    x->row = calloc(values + 1, sizeof *x->row);
    x->value = calloc(values + 1, sizeof *x->value);
    x->centre = calloc(x->sparse_columns, sizeof *x->centre);
    return x->dense && x->start && x->row && x->value && x->centre ? VFL_OK : vfl_no_memory(err);
}

static void copy_parts(vfl_matrix *x, vfl_pool *pool, const vfl_matrix *parts)
{
    size_t dense = 0;
    size_t sparse = 0;

    for (size_t m = 0; m < pool->member_count; m++) {
        const vfl_matrix *part = &parts[m];
        size_t *place = pool->members[m].place;

#pragma omp parallel for if (x->rows > 100000)
        for (size_t j = 0; j < part->dense_columns; j++) {
            memcpy(x->dense + (dense + j) * x->rows, part->dense + j * x->rows,
                   x->rows * sizeof *x->dense);
            place[j] = dense + j;
        }
        dense += part->dense_columns;
        for (size_t k = 0; k < part->sparse_columns && sparse < x->sparse_columns; k++, sparse++) {
            const size_t from = part->start[k];
            const size_t count = part->start[k + 1] - from;
            memcpy(x->row + x->start[sparse], part->row + from, count * sizeof *x->row);
            memcpy(x->value + x->start[sparse], part->value + from, count * sizeof *x->value);
            x->start[sparse + 1] = x->start[sparse] + count;
            x->centre[sparse] = part->centre[k];
            place[part->dense_columns + k] = x->dense_columns + sparse;
        }
    }
}

static vfl_status encode(vfl_pooled_sample *out, vfl_pool *pool, const vfl_rows *rows,
                         bool validation_files, vfl_error *err)
{
    const bool alone = pool->member_count == 1;
    vfl_matrix parts[MAX_MEMBERS] = {0};
    vfl_status status =
        vfl_target_read(&out->target, &pool->arena, table_of(&pool->members[0], validation_files),
                        rows[0], &pool->labels, true, err);

    for (size_t m = 0; status == VFL_OK && m < pool->member_count; m++) {
        vfl_member *member = &pool->members[m];
        status = vfl_encoder_apply(member->encoder, &parts[m], table_of(member, validation_files),
                                   rows[m], m == 0, &member->notes, err);
    }
    if (status == VFL_OK && !alone)
        status = allocate_pooled(&out->x, parts, pool->member_count, err);
    if (status == VFL_OK && !alone)
        copy_parts(&out->x, pool, parts);
    *(alone ? &out->x : &out->guest_x) = parts[0];
    for (size_t m = 1; m < pool->member_count; m++)
        vfl_matrix_free(&parts[m]);
    return status;
}

static vfl_status learn_encoder(vfl_pool *pool, size_t m, vfl_rows rows, const vfl_device *device,
                                vfl_error *err)
{
    vfl_member *member = &pool->members[m];

    VFL_TRY(vfl_encoder_fit(&member->encoder, member->table, rows, &member->entry->encoding, device,
                            &member->notes, err));
    member->columns = vfl_encoder_features(member->encoder, NULL) + (m == 0);
    member->place = VFL_NEW(&pool->arena, size_t, member->columns);
    VFL_TRY(vfl_arena_check(&pool->arena, err));
    for (size_t j = 0; j < member->columns; j++)
        member->place[j] = j;
    return VFL_OK;
}

static vfl_status load_validation_files(vfl_pool *pool, const vfl_job *job, vfl_error *err)
{
    vfl_rows rows[MAX_MEMBERS] = {0};

    for (size_t m = 0; m < pool->member_count; m++) {
        vfl_member *member = &pool->members[m];
        if (member->entry->validation == NULL)
            return vfl_fail(err, VFL_EINPUT,
                            "\"%s\" has no validation file: give one for every party, or for none",
                            member->entry->name);
        VFL_TRY(vfl_encoder_read_table(member->encoder, &member->validation,
                                       member->entry->validation, &member->entry->table,
                                       &member->notes, err));
    }
    VFL_TRY(join(rows, pool, job, true, err));
    return encode(&pool->validation, pool, rows, true, err);
}

static vfl_status load(vfl_pool *pool, const vfl_job *job, const vfl_device *device, vfl_error *err)
{
    const bool shuffle = job->validation.folds > 0;
    vfl_member *guest = &pool->members[0];
    vfl_rows training[MAX_MEMBERS] = {0};
    vfl_rows held_out[MAX_MEMBERS] = {0};
    bool validation_files = false;

    for (size_t m = 0; m < pool->member_count; m++) {
        vfl_member *member = &pool->members[m];
        VFL_TRY(vfl_job_need_data(job, VFL_GUEST + m, err));
        VFL_TRY(vfl_table_read(&member->table, member->entry->data, &member->entry->table,
                               &member->notes, err));
        validation_files |= member->entry->validation != NULL;
    }
    VFL_TRY(join(training, pool, job, false, err));
    pool->joined_rows = training[0].count;
    for (size_t m = 0; m < pool->member_count; m++) {
        VFL_TRY(vfl_plan_rows(&training[m], &held_out[m], &pool->arena, training[m],
                              job->validation.fraction, shuffle, job->train.seed, err));
        VFL_TRY(learn_encoder(pool, m, training[m], device, err));
    }
    VFL_TRY(vfl_labels_fit(&pool->labels, &pool->arena, guest->table, training[0],
                           job->model.family, guest->entry->event, &guest->notes, err));
    VFL_TRY(encode(&pool->training, pool, training, false, err));
    if (validation_files)
        return load_validation_files(pool, job, err);
    return held_out[0].count > 0 ? encode(&pool->validation, pool, held_out, false, err) : VFL_OK;
}

vfl_status vfl_pool_load(vfl_pool *out, const vfl_job *job, const vfl_device *device,
                         vfl_error *err)
{
    const size_t count = job->party_count - VFL_GUEST;

    *out = (vfl_pool){0};
    out->members = VFL_NEW(&out->arena, vfl_member, count);
    VFL_TRY(vfl_arena_check(&out->arena, err));
    out->member_count = count;
    for (size_t m = 0; m < count; m++) {
        out->members[m].entry = &job->parties[VFL_GUEST + m];
        out->members[m].notes.speaker = out->members[m].entry->name;
    }
    return load(out, job, device, err);
}

void vfl_pool_free(vfl_pool *pool)
{
    for (size_t m = 0; m < pool->member_count; m++) {
        vfl_encoder_free(pool->members[m].encoder);
        vfl_table_free(pool->members[m].table);
        vfl_table_free(pool->members[m].validation);
        vfl_notes_free(&pool->members[m].notes);
    }
    vfl_matrix_free(&pool->training.x);
    vfl_matrix_free(&pool->training.guest_x);
    vfl_matrix_free(&pool->validation.x);
    vfl_matrix_free(&pool->validation.guest_x);
    vfl_arena_free(&pool->arena);
}
