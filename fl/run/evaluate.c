#include "fl/run/evaluate.h"

#include "core/metrics/bands.h"
#include "core/solver/vector.h"
#include "fl/learn/losses.h"
#include "fl/learn/models.h"
#include "fl/mpc/ranks.h"
#include "fl/privacy/consent.h"

#include <string.h>

_Static_assert(VFL_FIRST_SLICE + VFL_MAX_MONTHS + VFL_MAX_SEGMENTS <= VFL_MAX_VIEWS,
               "each month and segment is a view");
_Static_assert(VFL_MAX_MONTHS < VFL_MAX_SLICES, "and a slice");
_Static_assert(VFL_MAX_SEGMENTS < VFL_MAX_SLICES, "and a slice");

/* One evaluation. Its views are the joined rows, all the guest's rows, and then each of the slices.
 */
typedef struct {
    vfl_judging how;
    const vfl_problem *problem;
    const vfl_labels *labels;
    const vfl_row_set *rows;
    const vfl_scored *joined, *all_guest_rows; /* the second may be NULL */
    const vfl_slice *slices;
    size_t slice_count, best_challenger;
    vfl_metrics *views;
    vfl_arena *scratch;
} evaluation;

vfl_status vfl_own_scores(double **out, vfl_arena *arena, const vfl_problem *problem,
                          const vfl_fit_state *states, const vfl_encoded *rows, vfl_error *err)
{
    const size_t own = problem->blocks[VFL_GUEST].size;
    double *w = VFL_NEW(arena, double, (problem->outcomes * own + problem->size));

    VFL_TRY(vfl_arena_check(arena, err));
    /* The guest's coefficients come first, so each outcome's overwrite the last one's hosts'. */
    for (size_t k = 0; k < problem->outcomes; k++)
        vfl_true_coefficients(problem, w + k * own, states[k].w);
    return vfl_encoded_scores(out, arena, rows, (vfl_span){0, rows->x.rows}, w, problem->outcomes,
                              err);
}

/* Where a used row lies among the shown ones. The guest's unmatched rows follow all of those. */
static size_t place_of(const vfl_cover *cover, size_t row)
{
    if (row >= cover->used)
        return row - cover->used + cover->shown.rows.count;
    return vfl_cover_place(cover, row);
}

static size_t listed_rows(const evaluation *e)
{
    return place_of(&e->rows->cover,
                    (e->all_guest_rows != NULL ? e->all_guest_rows : e->joined)->target.rows);
}

/* With an exposure, rows are ranked as rates that weigh as much as their exposures. This gives the
 * logarithms of the exposures, or else NULL. */
static const double *exposures_of(const evaluation *e)
{
    return vfl_family_of(e->labels->family)->log_link ? e->joined->target.offset : NULL;
}

/* Scores of the first `count` judged rows, at their places in the list. It is NULL when memory runs
 * out. */
static double *list_scores(const evaluation *e, const double *scores, size_t count)
{
    const size_t listed = listed_rows(e);
    const double *exposures = exposures_of(e);
    double *out = VFL_NEW(e->scratch, double, (e->problem->outcomes * listed));

    for (size_t k = 0; k < e->problem->outcomes && out != NULL; k++)
        for (size_t i = 0; i < count; i++)
            out[k * listed + place_of(&e->rows->cover, i)] =
                scores[k * count + i] - (exposures != NULL ? exposures[i] : 0);
    return out;
}

/* The same rows as e->all_guest_rows or e->joined, with rates for labels where there is an
 * exposure. */
static vfl_target ranked_target(const evaluation *e)
{
    const vfl_target *given = &(e->all_guest_rows != NULL ? e->all_guest_rows : e->joined)->target;
    const double *exposures = exposures_of(e);

    if (exposures == NULL)
        return *given;
    const vfl_target rates = {.rows = given->rows,
                              .y = VFL_NEW(e->scratch, double, given->rows),
                              .weight = VFL_NEW(e->scratch, double, given->rows)};
    for (size_t i = 0; i < rates.rows && !e->scratch->failed; i++) {
        rates.y[i] = given->y[i] / exp(exposures[i]);
        rates.weight[i] = (given->weight != NULL ? given->weight[i] : 1) * exp(exposures[i]);
    }
    return rates;
}

static size_t segment_columns(const evaluation *e)
{
    const size_t last = e->slice_count > 0 ? e->slices[e->slice_count - 1].division : VFL_BLOCKS;

    return last >= VFL_FIRST_SEGMENT_COLUMN ? last + 1 - VFL_FIRST_SEGMENT_COLUMN : 0;
}

/* Each slice becomes a view. A segment gets no bands, which would cut it into smaller groups. */
static vfl_status list_slices(vfl_ranking *task, const evaluation *e, const double *weights,
                              vfl_error *err)
{
    vfl_score_list *list = &task->list;

    list->segment_columns = segment_columns(e);
    list->segments = VFL_NEW(e->scratch, uint8_t, (list->segment_columns * list->target.rows));
    VFL_TRY(vfl_arena_check(e->scratch, err));
    for (const vfl_slice *slice = e->slices; slice < e->slices + e->slice_count; slice++) {
        const size_t view = task->views.count++;
        double share = VFL_ONE_BAND;
        uint8_t *view_of_row = list->view;
        if (slice->division == VFL_MONTHS) {
            share = vfl_crowd_of(weights, e->rows->group, slice->rows).few_share;
        } else {
            view_of_row =
                list->segments + (slice->division - VFL_FIRST_SEGMENT_COLUMN) * list->target.rows;
            task->views.segments++;
        }
        task->views.band_share[view] = slice->withheld ? NAN : share;
        for (size_t i = 0; i < slice->rows.count && !slice->withheld; i++)
            view_of_row[place_of(&e->rows->cover, slice->rows.index[i])] = (uint8_t)view;
    }
    return VFL_OK;
}

static vfl_status list_labels(vfl_ranking *task, const evaluation *e, vfl_error *err)
{
    const vfl_cover *cover = &e->rows->cover;
    const vfl_target given = ranked_target(e);
    const size_t listed = listed_rows(e);
    vfl_target *target = &task->list.target;

    *target = (vfl_target){.rows = listed, .y = VFL_NEW(e->scratch, double, listed)};
    if (given.weight != NULL)
        target->weight = VFL_NEW(e->scratch, double, listed);
    task->list.view = VFL_NEW(e->scratch, uint8_t, listed);
    VFL_TRY(vfl_arena_check(e->scratch, err));
    for (size_t i = 0; i < listed; i++)
        target->y[i] = NAN;
    for (size_t i = 0; i < given.rows; i++) {
        target->y[place_of(cover, i)] = given.y[i];
        if (given.weight != NULL)
            target->weight[place_of(cover, i)] = given.weight[i];
        if (i >= cover->used)
            task->list.view[place_of(cover, i)] = VFL_VIEW_ALL_GUEST_ROWS;
    }

    double *shares = task->views.band_share;
    shares[VFL_VIEW_JOINED] =
        vfl_crowd_of(given.weight, e->rows->group, (vfl_rows){cover->used, NULL}).few_share;
    /* All the guest's rows together get no bands: the guest could take its own rows out of them. */
    shares[VFL_VIEW_ALL_GUEST_ROWS] = e->all_guest_rows != NULL ? VFL_ONE_BAND : NAN;
    task->views.count = VFL_FIRST_SLICE;
    if (e->slices == NULL || e->labels->family != VFL_BINOMIAL)
        return VFL_OK;
    return list_slices(task, e, given.weight, err);
}

static vfl_status list_own_scores(vfl_ranking *task, const evaluation *e, vfl_error *err)
{
    const vfl_cover *cover = &e->rows->cover;
    const size_t listed = listed_rows(e), shown = cover->shown.rows.count;
    double *own = NULL;

    VFL_TRY(vfl_own_scores(&own, e->scratch, e->problem, e->how.states, e->rows->used, err));
    task->list.scores = list_scores(e, own, cover->used);
    task->baseline = list_scores(e, e->joined->baseline, cover->used);
    for (size_t c = 0; c < VFL_CHALLENGERS && e->how.in_full; c++) {
        const double *scores = e->joined->challengers[c];
        if (scores == e->joined->baseline)
            task->challengers[c] = task->baseline;
        else if (scores != NULL)
            task->challengers[c] = list_scores(e, scores, cover->used);
    }
    if (e->all_guest_rows != NULL)
        task->all_guest_rows_baseline =
            list_scores(e, e->all_guest_rows->baseline, e->all_guest_rows->target.rows);
    VFL_TRY(vfl_arena_check(e->scratch, err));
    for (size_t k = 0; k < e->problem->outcomes && e->all_guest_rows != NULL; k++)
        memcpy(task->list.scores + k * listed + shown,
               task->all_guest_rows_baseline + k * listed + shown, (listed - shown) * sizeof *own);
    return VFL_OK;
}

/* A closed host's columns are white, so its scores spread about as far as its coefficients are
 * long.
 */
static double hosts_spread(const vfl_problem *problem, const double *w)
{
    double variance = 0;

    for (size_t host = VFL_FIRST_HOST; host < vfl_problem_job(problem)->party_count; host++) {
        const vfl_party_block *block = &problem->blocks[host];
        if (block->gram != NULL)
            variance += vfl_quadratic(block->gram, w + block->first, block->size);
        else
            variance += vfl_dot(w + block->first, w + block->first, block->size);
    }
    return sqrt(fmax(variance, 0));
}

static vfl_status rank(const evaluation *e, vfl_error *err)
{
    const vfl_problem *problem = e->problem;
    const size_t own = problem->blocks[VFL_GUEST].served, columns = problem->served - own;
    double *served = VFL_NEW(e->scratch, double, problem->served);
    double *v = VFL_NEW(e->scratch, double, (problem->outcomes * columns));
    double spreads[VFL_MAX_CLASSES];
    vfl_ranking task = {.labels = e->labels,
                        .design = e->rows->slot,
                        .v = v,
                        .unit = problem->unit,
                        .centre = problem->centre,
                        .host_spreads = spreads,
                        .best_challenger = e->best_challenger,
                        .held_out = e->how.held_out,
                        .paired =
                            e->how.held_out && e->how.in_full && e->labels->family == VFL_BINOMIAL,
                        .guarded = !vfl_is_trusting(problem->session->party)};

    VFL_TRY(vfl_arena_check(e->scratch, err));
    for (size_t k = 0; k < problem->outcomes; k++) {
        vfl_to_served(problem, served, e->how.states[k].w);
        memcpy(v + k * columns, served + own, columns * sizeof *v);
        spreads[k] = hosts_spread(problem, e->how.states[k].w);
    }
    VFL_TRY(list_labels(&task, e, err));
    VFL_TRY(list_own_scores(&task, e, err));
    return vfl_ask_ranks(e->views, &problem->data->arena, problem->session, &task, err);
}

/* An amount's figures, in the whole and in each slice, follow from its mean loss there. */
static vfl_status measure_amounts(const evaluation *e, vfl_error *err)
{
    vfl_row_work *work = &e->how.fit->work;
    vfl_rows *slices = VFL_NEW(e->scratch, vfl_rows, e->slice_count);
    double *losses = VFL_NEW(e->scratch, double, 1 + e->slice_count);
    const bool by_month = vfl_problem_job(e->problem)->validation.after != NULL;
    vfl_division divisions[VFL_FIRST_SEGMENT_COLUMN + VFL_MAX_SEGMENT_COLUMNS] = {0};
    vfl_loss_request request = {.rows = e->rows, .w = e->how.states->w, .divisions = divisions};
    size_t count = 0;
    double squared_error = NAN;

    VFL_TRY(vfl_arena_check(e->scratch, err));
    /* The hosts see how many divisions there are, so that follows from the job's settings. */
    for (size_t d = 0; d < VFL_FIRST_SEGMENT_COLUMN + segment_columns(e) && e->slices != NULL;
         d++) {
        if (d == VFL_MONTHS && !by_month)
            continue;
        vfl_division *division = &divisions[request.division_count++];
        division->slices = slices + count;
        for (size_t p = 0; p < e->slice_count; p++)
            if (e->slices[p].division == d && !e->slices[p].withheld)
                slices[count + division->count++] = e->slices[p].rows;
        count += division->count;
    }
    if (e->how.losses != NULL)
        losses[0] = e->how.losses[0];
    else
        VFL_TRY(vfl_mean_losses(losses, work, &request, err));
    if (e->how.in_full && vfl_family_of(e->labels->family)->log_link)
        VFL_TRY(vfl_mean_squared_error(&squared_error, work, e->rows, request.w, 0, err));

    vfl_metrics_set_losses(e->views, e->labels, &e->joined->target, losses++, squared_error);
    for (size_t p = 0; p < e->slice_count; p++) {
        if (e->slices[p].withheld)
            continue;
        const vfl_target some =
            vfl_target_select(e->scratch, &e->joined->target, e->slices[p].rows);
        VFL_TRY(vfl_arena_check(e->scratch, err));
        vfl_metrics_set_losses(&e->views[VFL_FIRST_SLICE + p], e->labels, &some, losses++, NAN);
    }
    return VFL_OK;
}

/* Two parties rank coarse scores, so they find the log-loss from exact sums. */
static vfl_status measure_log_loss(const evaluation *e, vfl_error *err)
{
    double losses[VFL_MAX_CLASSES];

    for (size_t k = 0; k < e->problem->outcomes; k++) {
        const vfl_loss_request request = {.rows = e->rows, .outcome = k, .w = e->how.states[k].w};
        if (e->how.losses != NULL)
            losses[k] = e->how.losses[k];
        else
            VFL_TRY(vfl_mean_losses(&losses[k], &e->how.fit->work, &request, err));
    }
    vfl_metrics_set_losses(e->views, e->labels, &e->joined->target, losses, NAN);
    return VFL_OK;
}

static vfl_status measure(const evaluation *e, vfl_error *err)
{
    const bool binomial = e->labels->family == VFL_BINOMIAL;

    for (size_t view = 0; view < VFL_FIRST_SLICE + e->slice_count; view++)
        e->views[view] = vfl_metrics_unknown(&(vfl_target){0});
    if (binomial || e->how.in_full)
        VFL_TRY(rank(e, err));
    e->views[VFL_VIEW_JOINED].rows = e->joined->target.rows;
    e->views[VFL_VIEW_ALL_GUEST_ROWS].rows =
        e->all_guest_rows != NULL ? e->all_guest_rows->target.rows : 0;
    for (size_t p = 0; p < e->slice_count; p++)
        e->views[VFL_FIRST_SLICE + p].rows = e->slices[p].rows.count;
    if (!binomial)
        return measure_amounts(e, err);
    if (e->how.in_full && vfl_problem_job(e->problem)->two_party)
        return measure_log_loss(e, err);
    return VFL_OK;
}

vfl_status vfl_evaluate_model(const vfl_metrics **out, vfl_run_record *record, vfl_judging how,
                              vfl_error *err)
{
    const vfl_problem *problem = &how.fit->problem;
    vfl_dataset *data = problem->data;
    vfl_arena scratch = {0};
    evaluation e = {.how = how,
                    .problem = problem,
                    .labels = &data->labels,
                    .rows = how.held_out ? &problem->held_out : &problem->training,
                    .joined = how.held_out ? &record->validation : &record->training,
                    .best_challenger = record->best_challenger,
                    .scratch = &scratch};

    if (how.in_full && how.held_out) {
        e.slices = record->slices;
        e.slice_count = record->slice_count;
    }
    /* An amount's figure for all the guest's rows follows from the joined rows'
     * (fl/output/results.c). */
    if (how.in_full && how.held_out == record->all_guest_rows_held_out &&
        record->all_guest_rows.target.rows > 0 && data->labels.family == VFL_BINOMIAL)
        e.all_guest_rows = &record->all_guest_rows;
    e.views = VFL_NEW(&data->arena, vfl_metrics, VFL_FIRST_SLICE + e.slice_count);
    VFL_TRY(vfl_arena_check(&data->arena, err));

    const vfl_status status = measure(&e, err);
    vfl_arena_free(&scratch);
    *out = &e.views[VFL_VIEW_JOINED];
    if (e.all_guest_rows != NULL)
        record->all_guest_rows.metrics = &e.views[VFL_VIEW_ALL_GUEST_ROWS];
    if (e.slices != NULL)
        record->slice_metrics = &e.views[VFL_FIRST_SLICE];
    return status;
}
