#include "fl/learn/challengers.h"

#include "core/encode/bins.h"
#include "core/encode/codes.h"
#include "core/model/additive.h"
#include "core/model/calibration.h"
#include "core/table/columns.h"
#include "fl/data/segments.h"
#include "fl/output/results.h"

#include <math.h>
#include <omp.h>

#define BINS 16
#define CUTTING_ROWS 32768   /* from which the bins are learnt */
#define TRAINING_ROWS 262144 /* beyond which a model of bins gains next to nothing */

/* At most `most` of the rows, evenly spaced. A NULL index stands for their positions. The caller
 * checks `arena`. */
static vfl_rows spaced(vfl_arena *arena, vfl_rows all, size_t most)
{
    const size_t taken = vfl_min(all.count, most);
    uint32_t *index = VFL_NEW(arena, uint32_t, taken);

    for (size_t i = 0; i < taken && index != NULL; i++) {
        const size_t position = i * all.count / taken;
        index[i] = all.index != NULL ? all.index[position] : (uint32_t)position;
    }
    return (vfl_rows){taken, index};
}

/* Whatever the job says of bins, every column gets them here. *out is NULL if the columns cannot
 * have any, as in a sparse file. */
static vfl_status learn_bins(vfl_encoder **out, const vfl_challengers *self, vfl_arena *scratch,
                             vfl_error *err)
{
    const vfl_table *table = self->training_table;
    const vfl_encoder_options *asked = &vfl_dataset_party(self->guest)->encoding;
    const vfl_rows rows = spaced(scratch, self->guest->training_rows.rows, CUTTING_ROWS);
    vfl_column_setting every_column = {.column = "*", .count = BINS};
    const vfl_encoder_options options = {
        .bins = {1, &every_column},
        .special_values = asked->special_values,
        .min_level_rows = 2,
        .limits.columns = VFL_NEW(scratch, vfl_column_limit, table->column_count)};
    vfl_notes unspoken = {0};

    VFL_TRY(vfl_arena_check(scratch, err));
    /* A validation file is read only for the columns that the job's model has. */
    for (size_t c = 0; c < table->column_count; c++) {
        const vfl_column *later = vfl_table_column(self->held_out_table, table->columns[c].name);
        options.limits.columns[c].left_out = later == NULL || later->role != VFL_ROLE_FEATURE;
    }
    const vfl_status status = vfl_encoder_fit(out, table, rows, &options, VFL_CPU, &unspoken, err);
    vfl_notes_free(&unspoken);
    return status == VFL_EINPUT ? VFL_OK : status;
}

static vfl_status code_columns(vfl_binned_column *out, const vfl_challengers *self,
                               const vfl_encoder *encoder, vfl_arena *scratch, vfl_error *err)
{
    const vfl_rows training = spaced(scratch, self->guest->training_rows.rows, TRAINING_ROWS);
    const vfl_rows held_out = self->guest->held_out_rows.rows;
    const size_t count = vfl_encoder_columns(encoder);
    bool ok = true;

    for (size_t c = 0; c < count; c++)
        out[c] = (vfl_binned_column){
            .bins = vfl_column_about(encoder, c).bins + 1,
            .intervals = vfl_column_intervals(encoder, c),
            .of_row = VFL_NEW(scratch, uint16_t, training.count + held_out.count)};
    VFL_TRY(vfl_arena_check(scratch, err));
#pragma omp parallel for schedule(dynamic) reduction(&& : ok) if (training.count > CUTTING_ROWS)
    for (size_t c = 0; c < count; c++)
        ok = ok &&
             vfl_column_bin_codes(out[c].of_row, encoder, c, self->training_table, training) &&
             vfl_column_bin_codes(out[c].of_row + training.count, encoder, c, self->held_out_table,
                                  held_out);
    return ok ? VFL_OK : vfl_no_memory(err);
}

static vfl_status fit_binned(vfl_challengers *self, const vfl_encoder *encoder, vfl_arena *scratch,
                             vfl_error *err)
{
    const vfl_dataset *guest = self->guest;
    const vfl_target *held_out = &guest->validation.target;
    const size_t outcomes = vfl_labels_outcomes(&guest->labels);
    const vfl_rows sample =
        spaced(scratch, (vfl_rows){guest->training.target.rows, NULL}, TRAINING_ROWS);

    VFL_TRY(vfl_arena_check(scratch, err));
    const vfl_target training = vfl_target_select(scratch, &guest->training.target, sample);
    vfl_binned_column *columns = VFL_NEW(scratch, vfl_binned_column, vfl_encoder_columns(encoder));
    vfl_additive_problem problem = {.columns = columns,
                                    .column_count = vfl_encoder_columns(encoder),
                                    .labels = &guest->labels,
                                    .training = &training,
                                    .later_rows = held_out->rows};
    double *scores = VFL_NEW(&self->arena, double, (outcomes * held_out->rows));

    VFL_TRY(vfl_arena_check(scratch, err));
    VFL_TRY(vfl_arena_check(&self->arena, err));
    VFL_TRY(code_columns(columns, self, encoder, scratch, err));
    self->scores[VFL_GUEST_BINNED] = scores;
    for (; problem.outcome < outcomes; problem.outcome++, scores += held_out->rows) {
        VFL_TRY(vfl_additive_scores(scores, &problem, err));
        for (size_t i = 0; i < held_out->rows && held_out->offset != NULL; i++)
            scores[i] += held_out->offset[i];
    }
    return VFL_OK;
}

static vfl_status score_binned(vfl_challengers *self, vfl_error *err)
{
    vfl_arena scratch = {0};
    vfl_encoder *encoder = NULL;
    vfl_status status = learn_bins(&encoder, self, &scratch, err);

    if (status == VFL_OK && encoder != NULL && vfl_encoder_columns(encoder) > 0)
        status = fit_binned(self, encoder, &scratch, err);
    vfl_encoder_free(encoder);
    vfl_arena_free(&scratch);
    return status;
}

static vfl_status score_incumbent(vfl_challengers *self, vfl_error *err)
{
    const vfl_labels *labels = &self->guest->labels;
    const vfl_target *target = &self->guest->validation.target;

    self->scores[VFL_INCUMBENT] =
        VFL_NEW(&self->arena, double, vfl_labels_outcomes(labels) * target->rows);
    VFL_TRY(vfl_arena_check(&self->arena, err));
    return vfl_calibrate(self->scores[VFL_INCUMBENT], labels, target, self->incumbent, err);
}

static vfl_status find_drift(vfl_challengers *self, vfl_error *err)
{
    const vfl_encoder *encoder = self->guest->encoder;
    vfl_drift drift = {.encoder = encoder};

    self->drift = VFL_NEW(&self->arena, double, vfl_encoder_columns(encoder));
    VFL_TRY(vfl_arena_check(&self->arena, err));
    const vfl_status status =
        vfl_drift_add(&drift, self->held_out_table, self->guest->held_out_rows.rows, err);
    for (size_t c = 0; c < vfl_encoder_columns(encoder) && status == VFL_OK; c++)
        self->drift[c] = vfl_drift_index(&drift, c);
    vfl_drift_free(&drift);
    return status;
}

static vfl_status measure(vfl_challengers *self, size_t challenger, const double *scores,
                          vfl_error *err)
{
    const vfl_dataset *guest = self->guest;
    const vfl_figure *figure = vfl_main_figure(guest->labels.family);
    vfl_metrics metrics;

    if (scores == NULL)
        return VFL_OK;
    VFL_TRY(vfl_metrics_of_scores(&metrics, &self->arena, &guest->labels, &guest->validation.target,
                                  scores, err));
    self->figures[challenger] =
        vfl_figure_value(figure, &metrics) * (figure->higher_is_better ? 1 : -1);
    return VFL_OK;
}

static vfl_status work(vfl_challengers *self, vfl_error *err)
{
    if (!self->guest->borrowed)
        VFL_TRY(find_drift(self, err));
    if (self->guest->job->party_count > VFL_FIRST_HOST)
        VFL_TRY(score_binned(self, err));
    vfl_dataset_free_kept_tables(self->guest);
    if (self->incumbent != NULL)
        VFL_TRY(score_incumbent(self, err));
    for (size_t c = 0; c < VFL_CHALLENGERS; c++)
        VFL_TRY(measure(self, c, self->scores[c], err));
    return VFL_OK;
}

static void *run(void *challengers)
{
    vfl_challengers *self = challengers;

    omp_set_num_threads(self->threads);
    self->status = work(self, &self->error);
    return NULL;
}

void vfl_challengers_prepare(vfl_challengers *self, vfl_dataset *guest)
{
    const vfl_job_party *keys = vfl_dataset_party(guest);

    if (guest->held_out_rows.rows.count > 0 || keys->validation != NULL) {
        self->guest = guest;
        self->training_table = guest->table;
        guest->keeps_tables = true;
    } else if (keys->table.incumbent != NULL || keys->table.segments.count > 0) {
        vfl_warn(guest->notes, "guest.incumbent and guest.segments are measured on held-out rows, "
                               "and this job has none: set validation.fraction");
    }
}

static vfl_status read_incumbent(vfl_challengers *self, vfl_error *err)
{
    const vfl_table *table = self->held_out_table;
    const vfl_column *column = vfl_table_role(table, VFL_ROLE_INCUMBENT);
    const vfl_excerpt name = vfl_excerpt_of(vfl_dataset_party(self->guest)->table.incumbent);
    const vfl_rows rows = self->guest->held_out_rows.rows;
    double *cells = VFL_NEW(&self->arena, double, rows.count);
    size_t blanks = 0;

    VFL_TRY(vfl_arena_check(&self->arena, err));
    if (column == NULL)
        return vfl_fail(err, VFL_EINPUT, "%s has no column \"%s\", which \"incumbent\" names",
                        table->path, name.text);
    for (size_t i = 0; i < rows.count; i++) {
        cells[i] = vfl_column_numbers(column)[rows.index[i]];
        blanks += isnan(cells[i]) ? 1 : 0;
    }
    if (blanks == rows.count)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: column \"%s\", which \"incumbent\" names, has no number in any "
                        "held-out row",
                        table->path, name.text);
    if (blanks > 0)
        vfl_warn(self->guest->notes,
                 "%s: %zu of the %zu held-out rows have no incumbent score in \"%s\", and count as "
                 "one grade of it",
                 table->path, blanks, rows.count, name.text);
    self->incumbent = cells;
    return VFL_OK;
}

vfl_status vfl_challengers_start(vfl_challengers *self, vfl_run_record *record, vfl_error *err)
{
    vfl_dataset *guest = self->guest;

    if (guest == NULL)
        return VFL_OK;
    self->held_out_table = guest->kept[1] != NULL ? guest->kept[1] : self->training_table;
    if (vfl_dataset_party(guest)->table.incumbent != NULL)
        VFL_TRY(read_incumbent(self, err));
    if (!guest->borrowed)
        VFL_TRY(vfl_segments_read(&record->segments, guest, self->held_out_table, err));
    self->threads = omp_get_max_threads();
    self->running = pthread_create(&self->thread, NULL, run, self) == 0;
    return self->running ? VFL_OK : vfl_no_memory(err);
}

static void wait_for(vfl_challengers *self)
{
    if (self->running)
        pthread_join(self->thread, NULL);
    self->running = false;
}

vfl_status vfl_challengers_finish(vfl_challengers *self, vfl_run_record *record, vfl_error *err)
{
    const double **scores = record->validation.challengers;

    if (self->guest == NULL)
        return VFL_OK;
    wait_for(self);
    if (self->status != VFL_OK) {
        *err = self->error;
        return self->status;
    }
    record->drift = self->drift;
    record->validation.group = self->guest->held_out_rows.group;
    for (size_t c = 0; c < VFL_CHALLENGERS; c++)
        scores[c] = c == VFL_GUEST_ALONE ? record->validation.baseline : self->scores[c];
    VFL_TRY(measure(self, VFL_GUEST_ALONE, scores[VFL_GUEST_ALONE], err));

    size_t best = VFL_GUEST_ALONE;
    for (size_t c = 0; c < VFL_CHALLENGERS; c++)
        if (scores[c] != NULL && (scores[best] == NULL || self->figures[c] > self->figures[best]))
            best = c;
    record->best_challenger = best;
    return VFL_OK;
}

void vfl_challengers_free(vfl_challengers *self)
{
    wait_for(self);
    vfl_arena_free(&self->arena);
}
