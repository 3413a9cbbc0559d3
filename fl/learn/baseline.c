#include "fl/learn/baseline.h"

#include "core/table/columns.h"
#include "fl/data/apply_weights.h"

#include <assert.h>
#include <math.h>
#include <omp.h>
#include <string.h>

#define PASSES 100

/* The guest's labelled rows that did not join. It also fills in self->coverage. */
static vfl_status find_unmatched(vfl_rows *out, vfl_baseline *self, vfl_error *err)
{
    const vfl_dataset *guest = self->guest;
    const size_t rows = guest->table->rows;
    uint32_t *index = VFL_NEW(&self->arena, uint32_t, rows);
    vfl_target matched, others;

    VFL_TRY(vfl_arena_check(&self->arena, err));
    for (size_t i = 0; i < guest->joined.count; i++)
        index[guest->joined.index[i]] = 1;
    *out = (vfl_rows){0, index};
    for (uint32_t row = 0; row < rows; row++)
        if (index[row] == 0)
            index[out->count++] = row;
    VFL_TRY(vfl_target_read(&matched, &self->arena, guest->table, guest->joined, &guest->labels,
                            false, err));
    self->coverage = (vfl_coverage){
        .rows = rows, .matched = guest->joined.count, .matched_mean = vfl_target_mean(&matched)};
    VFL_TRY(vfl_target_read(&others, &self->arena, guest->table, *out, &guest->labels, false, err));
    memcpy(self->coverage.by_key, guest->by_key, sizeof guest->by_key);
    self->coverage.unmatched_mean = vfl_target_mean(&others);
    out->count = 0;
    for (size_t i = 0; i < others.rows; i++)
        if (!isnan(others.y[i]))
            index[out->count++] = index[i];
    return VFL_OK;
}

/* One list of rows after another. The first's people get even numbers and the second's odd ones, so
 * that they stay apart. */
static vfl_status concatenate(vfl_grouped_rows *out, vfl_arena *arena, vfl_grouped_rows first,
                              vfl_grouped_rows second, vfl_error *err)
{
    const size_t count = first.rows.count + second.rows.count;
    uint32_t *index = VFL_NEW(arena, uint32_t, 2 * count);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t i = 0; i < count; i++) {
        const vfl_grouped_rows *from = i < first.rows.count ? &first : &second;
        const size_t at = i < first.rows.count ? i : i - first.rows.count;
        assert(from->rows.index != NULL);
        index[i] = from->rows.index[at];
        index[count + i] = from->group != NULL ? 2 * from->group[at] + (from == &second) : 0;
    }
    *out = (vfl_grouped_rows){.rows = {.count = count, .index = index}};
    if (first.group != NULL)
        out->group = index + count;
    return VFL_OK;
}

static vfl_status encode_all_guest_rows(vfl_baseline *self, vfl_error *err)
{
    const vfl_dataset *guest = self->guest;
    vfl_dataset *all_guest_rows = &self->all_guest_rows;
    vfl_grouped_rows training = {0}, held = {0};
    vfl_row_groups row_groups;
    vfl_rows unmatched;

    VFL_TRY(find_unmatched(&unmatched, self, err));
    if (unmatched.count == 0)
        return VFL_OK;
    VFL_TRY(vfl_row_groups_find(&row_groups, &self->arena, guest->job, guest->table, unmatched,
                                NULL, err));
    VFL_TRY(vfl_row_groups_divide(&training, &held, &self->arena, guest->job, unmatched, row_groups,
                                  err));
    VFL_TRY(concatenate(&all_guest_rows->training_rows, &self->arena, guest->training_rows,
                        training, err));
    VFL_TRY(
        concatenate(&all_guest_rows->held_out_rows, &self->arena, guest->held_out_rows, held, err));
    VFL_TRY(vfl_dataset_learn(all_guest_rows, VFL_CPU, err));
    return vfl_datasets_apply_weights(all_guest_rows, 1, err);
}

vfl_status vfl_baseline_prepare(vfl_baseline *baseline, vfl_dataset *guest, vfl_error *err)
{
    vfl_dataset *all_guest_rows = &baseline->all_guest_rows;

    baseline->guest = guest;
    *all_guest_rows = (vfl_dataset){.job = guest->job,
                                    .party = VFL_GUEST,
                                    .notes = &baseline->unspoken,
                                    .table = guest->table,
                                    .borrowed = true,
                                    .labels = guest->labels};
    const vfl_status status = encode_all_guest_rows(baseline, err);
    if (status != VFL_EINPUT)
        return status;
    vfl_warn(guest->notes, "the guest's own model leaves out the rows that a host lacks: %s",
             err->message);
    vfl_dataset_free(all_guest_rows);
    *all_guest_rows = (vfl_dataset){0};
    return VFL_OK;
}

static vfl_status fit_outcomes(vfl_lone_fit *out, vfl_baseline *self, const vfl_dataset *data,
                               vfl_glm_cache *cache, vfl_error *err)
{
    const vfl_encoded *training = &data->training, *validation = &data->validation;
    const vfl_glm_problem problem = {
        .x = &training->x, .max_passes = PASSES, .cache = cache, .signs = out->signs};
    const size_t outcomes = vfl_labels_outcomes(&data->labels),
                 columns = vfl_matrix_columns(&training->x);
    vfl_numbers spectrum = {0};

    out->l2 = self->l2;
    out->converged = true;
    out->w = VFL_NEW(&self->arena, double, (outcomes * columns));
    VFL_TRY(vfl_arena_check(&self->arena, err));
    if (out->l2 == VFL_L2_AUTO && vfl_evidence_matters(vfl_evidence_of(data, columns)))
        VFL_TRY(vfl_add_spectrum(&spectrum, &self->arena, data, err));
    if (out->l2 == VFL_L2_AUTO)
        VFL_TRY(vfl_choose_l2(&out->l2, data, self->l1, problem, spectrum, VFL_CPU, err));
    for (size_t k = 0; k < outcomes; k++) {
        const vfl_planned_model planned = {.outcome = k, .l2 = out->l2, .l1 = self->l1};
        vfl_glm_result fit;
        VFL_TRY(vfl_fit_in_plaintext(&fit, &self->arena, data, planned, problem, VFL_CPU, err));
        memcpy(out->w + k * columns, fit.w, columns * sizeof *out->w);
        out->converged &= fit.converged;
    }
    if (validation->x.rows > 0)
        VFL_TRY(vfl_encoded_scores(&out->validation, &self->arena, validation,
                                   (vfl_span){0, validation->x.rows}, out->w, outcomes, err));
    return vfl_encoded_scores(&out->training, &self->arena, training,
                              (vfl_span){0, training->x.rows}, out->w, outcomes, err);
}

static vfl_status fit_one(vfl_lone_fit *out, vfl_baseline *self, const vfl_dataset *data)
{
    vfl_glm_cache cache = {0};
    const vfl_status status = fit_outcomes(out, self, data, &cache, &self->error);

    vfl_glm_cache_free(&cache);
    return status;
}

static void *fit_both(void *baseline)
{
    vfl_baseline *self = baseline;

    omp_set_num_threads(self->threads);
    self->status = fit_one(&self->joined, self, self->guest);
    if (self->status == VFL_OK && self->all_guest_rows.encoder != NULL)
        self->status = fit_one(&self->whole, self, &self->all_guest_rows);
    return NULL;
}

vfl_status vfl_baseline_start(vfl_baseline *baseline, double l2, double l1, vfl_error *err)
{
    baseline->l2 = l2;
    baseline->l1 = l1;
    baseline->threads = omp_get_max_threads();
    baseline->joined.signs = vfl_dataset_signs(baseline->guest);
    baseline->whole.signs = vfl_dataset_signs(&baseline->all_guest_rows);
    if (baseline->joined.signs == NULL || baseline->whole.signs == NULL)
        return vfl_no_memory(err);
    baseline->running = pthread_create(&baseline->thread, NULL, fit_both, baseline) == 0;
    return baseline->running ? VFL_OK : vfl_no_memory(err);
}

static void wait_for(vfl_baseline *baseline)
{
    if (baseline->running)
        pthread_join(baseline->thread, NULL);
    baseline->running = false;
}

/* The model of all the guest's rows is judged on the held-out ones, if there are any. */
static void record_all_guest_rows(vfl_run_record *record, const vfl_baseline *self)
{
    record->all_guest_rows_held_out = self->all_guest_rows.validation.x.rows > 0;
    if (record->all_guest_rows_held_out)
        record->all_guest_rows = (vfl_scored){.target = self->all_guest_rows.validation.target,
                                              .baseline = self->whole.validation,
                                              .group = self->all_guest_rows.held_out_rows.group};
    else
        record->all_guest_rows = (vfl_scored){.target = self->all_guest_rows.training.target,
                                              .baseline = self->whole.training,
                                              .group = self->all_guest_rows.training_rows.group};
}

vfl_status vfl_baseline_finish(vfl_baseline *baseline, vfl_run_record *record, const char *run,
                               vfl_error *err)
{
    const bool whole = baseline->all_guest_rows.encoder != NULL;
    const vfl_lone_fit *fit = whole ? &baseline->whole : &baseline->joined;
    vfl_model *model = &baseline->model;

    wait_for(baseline);
    if (baseline->status != VFL_OK) {
        *err = baseline->error;
        return baseline->status;
    }
    record->training.target = baseline->guest->training.target;
    record->training.baseline = baseline->joined.training;
    record->validation.target = baseline->guest->validation.target;
    record->validation.baseline = baseline->joined.validation;
    record->training.group = baseline->guest->training_rows.group;
    record->validation.group = baseline->guest->held_out_rows.group;
    record->coverage = baseline->coverage;
    if (whole)
        record_all_guest_rows(record, baseline);
    VFL_TRY(vfl_dataset_model(model, whole ? &baseline->all_guest_rows : baseline->guest, run,
                              fit->l2, baseline->l1, err));
    model->hosts = 0;
    model->w = fit->w;
    model->standard_errors = NULL;
    model->converged = fit->converged;
    return VFL_OK;
}

void vfl_baseline_free(vfl_baseline *baseline)
{
    wait_for(baseline);
    vfl_dataset_free(&baseline->all_guest_rows);
    vfl_notes_free(&baseline->unspoken);
    vfl_arena_free(&baseline->arena);
}
