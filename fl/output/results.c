#include "fl/output/results.h"

#include "core/metrics/bands.h"
#include "core/metrics/influence.h"

#include <math.h>
#include <string.h>

enum {
    AUC,
    GINI,
    KS,
    LOG_LOSS,
    BRIER,
    ACCURACY,
    R2,
    RMSE,
    DEVIANCE
};

const vfl_figure vfl_figures[VFL_FIGURES] = {
    [AUC] = {"auc", "AUC", true, true, offsetof(vfl_metrics, overall.auc)},
    [GINI] = {"gini", "Gini", true, true, offsetof(vfl_metrics, overall.gini)},
    [KS] = {"ks", "KS", true, true, offsetof(vfl_metrics, overall.ks)},
    [LOG_LOSS] = {"log_loss", "log-loss", true, false, offsetof(vfl_metrics, overall.log_loss)},
    [BRIER] = {"brier", "Brier score", true, false, offsetof(vfl_metrics, overall.brier)},
    [ACCURACY] = {"accuracy", "accuracy", true, true, offsetof(vfl_metrics, accuracy)},
    [R2] = {"r2", "R²", false, true, offsetof(vfl_metrics, overall.r2)},
    [RMSE] = {"rmse", "RMSE", false, false, offsetof(vfl_metrics, overall.rmse)},
    [DEVIANCE] = {"deviance", "deviance", false, false, offsetof(vfl_metrics, overall.deviance)},
};

const vfl_challenger_names vfl_challengers_named[VFL_CHALLENGERS] = {
    [VFL_GUEST_ALONE] = {"guest", "Guest alone", "the guest's own model"},
    [VFL_GUEST_BINNED] = {"guest_binned", "Guest alone, binned", "the guest's own binned model"},
    [VFL_INCUMBENT] = {"incumbent", "Incumbent", "the incumbent score"},
};

double vfl_figure_value(const vfl_figure *figure, const vfl_metrics *metrics)
{
    double value = NAN;

    if (metrics != NULL)
        memcpy(&value, (const char *)metrics + figure->offset, sizeof value);
    return value;
}

const vfl_figure *vfl_main_figure(vfl_family_kind family)
{
    if (family == VFL_BINOMIAL)
        return &vfl_figures[AUC];
    return &vfl_figures[family == VFL_GAUSSIAN ? R2 : DEVIANCE];
}

/* Under a log link, bands are of the weight times the exposure. */
static vfl_crowd crowd_in_bands(vfl_arena *arena, const vfl_labels *labels,
                                const vfl_scored *scored)
{
    const vfl_target *target = &scored->target;
    const vfl_rows all = {target->rows, NULL};

    if (target->offset == NULL || !vfl_family_of(labels->family)->log_link)
        return vfl_crowd_of(target->weight, scored->group, all);
    double *weights = VFL_NEW(arena, double, target->rows);
    for (size_t i = 0; i < target->rows && weights != NULL; i++)
        weights[i] = (target->weight != NULL ? target->weight[i] : 1) * exp(target->offset[i]);
    return vfl_crowd_of(weights, scored->group, all);
}

/* *out is left as it is if there is nothing to measure. */
static vfl_status measure(vfl_metrics **out, vfl_arena *arena, const vfl_labels *labels,
                          const vfl_scored *rows, const double *scores, vfl_error *err)
{
    if (scores == NULL || rows->target.y == NULL || rows->target.rows == 0)
        return VFL_OK;

    const vfl_crowd crowd = crowd_in_bands(arena, labels, rows);
    *out = VFL_NEW(arena, vfl_metrics, 1);
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_metrics_of_scores(*out, arena, labels, &rows->target, scores, err));
    vfl_metrics_widen_bands(*out, vfl_labels_outcomes(labels),
                            rows->one_band ? VFL_ONE_BAND : crowd.few_share);
    return VFL_OK;
}

static void copy_ranking(vfl_outcome_metrics *to, const vfl_outcome_metrics *from)
{
    to->auc = from->auc;
    to->gini = from->gini;
    to->ks = from->ks;
}

/* A model that the job's is compared with. If that was ranked only roughly, so is this one. */
static vfl_status measure_other(const vfl_metrics **out, vfl_arena *arena, const vfl_labels *labels,
                                const vfl_scored *rows, const double *scores,
                                const vfl_metrics *rough, vfl_error *err)
{
    vfl_metrics *metrics = NULL;

    VFL_TRY(measure(&metrics, arena, labels, rows, scores, err));
    *out = metrics;
    if (metrics == NULL || rough == NULL)
        return VFL_OK;
    copy_ranking(&metrics->overall, &rough->overall);
    for (size_t k = 0; k < labels->classes.count && rough->by_class != NULL; k++)
        copy_ranking(&metrics->by_class[k], &rough->by_class[k]);
    return VFL_OK;
}

static vfl_status evaluate(vfl_evaluation *out, vfl_arena *arena, const vfl_labels *labels,
                           const vfl_scored *scored, vfl_error *err)
{
    static const vfl_metrics exact;
    vfl_metrics *model = NULL;

    VFL_TRY(measure(&model, arena, labels, scored, scored->scores, err));
    *out = (vfl_evaluation){.model = model != NULL ? model : scored->metrics};
    const vfl_metrics *ranked = out->model != NULL ? out->model : &exact;
    VFL_TRY(measure_other(&out->baseline, arena, labels, scored, scored->baseline,
                          ranked->rough_baseline, err));
    for (size_t c = 0; c < VFL_CHALLENGERS; c++) {
        if (scored->challengers[c] == scored->baseline)
            out->challengers[c] = out->baseline;
        else
            VFL_TRY(measure_other(&out->challengers[c], arena, labels, scored,
                                  scored->challengers[c], ranked->rough_challengers[c], err));
    }
    return VFL_OK;
}

/* Some rows' scores, out of `count` for each outcome. NULL if `all` is, or memory runs out. */
static const double *scores_of(vfl_arena *arena, const double *all, size_t count, vfl_rows rows,
                               size_t outcomes)
{
    double *some = all != NULL ? VFL_NEW(arena, double, (outcomes * rows.count)) : NULL;

    if (some == NULL)
        return NULL;
    for (size_t k = 0; k < outcomes; k++)
        for (size_t i = 0; i < rows.count; i++)
            some[k * rows.count + i] = all[k * count + rows.index[i]];
    return some;
}

vfl_scored vfl_scored_select(vfl_arena *arena, const vfl_scored *all, vfl_rows rows,
                             size_t outcomes)
{
    uint32_t *group = all->group != NULL ? VFL_NEW(arena, uint32_t, rows.count) : NULL;

    for (size_t i = 0; i < rows.count && group != NULL; i++)
        group[i] = all->group[rows.index[i]];
    vfl_scored some = {.target = vfl_target_select(arena, &all->target, rows),
                       .scores = scores_of(arena, all->scores, all->target.rows, rows, outcomes),
                       .baseline =
                           scores_of(arena, all->baseline, all->target.rows, rows, outcomes),
                       .group = group};
    for (size_t c = 0; c < VFL_CHALLENGERS; c++)
        some.challengers[c] =
            all->challengers[c] == all->baseline
                ? some.baseline
                : scores_of(arena, all->challengers[c], all->target.rows, rows, outcomes);
    return some;
}

static vfl_status evaluate_some(vfl_evaluation *out, vfl_arena *arena, const vfl_labels *labels,
                                const vfl_scored *all, vfl_rows rows, bool segment,
                                const vfl_metrics *known, vfl_error *err)
{
    vfl_scored some = vfl_scored_select(arena, all, rows, vfl_labels_outcomes(labels));

    VFL_TRY(vfl_arena_check(arena, err));
    some.metrics = known;
    some.one_band = segment;
    return evaluate(out, arena, labels, &some, err);
}

static vfl_gain gain_between(const vfl_figure *figure, double with, double alone)
{
    const double gain = figure->higher_is_better ? with - alone : alone - with;

    return (vfl_gain){.with = with, .alone = alone, .gain = gain, .low = NAN, .high = NAN};
}

vfl_gain vfl_gain_of(const vfl_results *results, const vfl_metrics *with,
                     const vfl_metrics *without)
{
    const vfl_figure *figure = vfl_main_figure(results->model->labels.family);

    return gain_between(figure, vfl_figure_value(figure, with), vfl_figure_value(figure, without));
}

/* The other side of a comparison is a challenger, by its number, or this. */
#define BASELINE VFL_CHALLENGERS

static const vfl_metrics *other_in(const vfl_evaluation *evaluation, size_t other)
{
    return other == BASELINE ? evaluation->baseline : evaluation->challengers[other];
}

/* Half the width of the gain's interval: DeLong's, by person. Training opens no scores, and finds
 * the squares itself. */
static vfl_status find_auc_reach(double *out, const vfl_results *results, size_t other,
                                 vfl_arena *arena, vfl_error *err)
{
    const vfl_scored *rows = &results->record->validation;
    const vfl_labels *labels = &results->model->labels;
    const vfl_metrics *model = results->validation.model;
    const size_t count = rows->target.rows;
    double squares = other == BASELINE ? model->gain_squares : model->advantage_squares;

    if (rows->scores != NULL) {
        const double *others = other == BASELINE ? rows->baseline : rows->challengers[other];
        double *influences = VFL_NEW(arena, double, count);
        VFL_TRY(vfl_arena_check(arena, err));
        VFL_TRY(vfl_add_auc_influences(influences, 1, labels, &rows->target, rows->scores, err));
        VFL_TRY(vfl_add_auc_influences(influences, -1, labels, &rows->target, others, err));
        squares = vfl_squares_by_person(influences, rows->group, count);
    }
    *out = vfl_interval_reach(
        squares, vfl_crowd_of(rows->target.weight, rows->group, (vfl_rows){count, NULL}).people);
    return VFL_OK;
}

/* The weighted squares of some rows' labels about `mean`. A NULL index stands for the first rows.
 */
static double squares_about(double mean, const vfl_target *target, vfl_rows rows)
{
    double squares = 0;

    for (size_t i = 0; i < rows.count; i++) {
        const size_t row = rows.index != NULL ? rows.index[i] : i;
        squares +=
            (target->weight != NULL ? target->weight[row] : 1) * pow(target->y[row] - mean, 2);
    }
    return squares;
}

/* The blocks hold different people, so their falls in deviance vary as independent samples do. A
 * gain in R2 is the whole fall over the labels' squares, and a block has its part in both. */
static double deviance_reach(const vfl_results *results, size_t other, double gain)
{
    const vfl_run_record *record = results->record;
    const vfl_target *target = &record->validation.target;
    const double mean = vfl_target_mean(target);
    const double total = squares_about(mean, target, (vfl_rows){target->rows, NULL});
    double squares = 0;
    size_t blocks = 0;

    while (blocks < record->slice_count && record->slices[blocks].division == VFL_BLOCKS)
        blocks++;
    for (size_t b = 0; b < blocks; b++) {
        const double fall =
            vfl_figure_value(&vfl_figures[DEVIANCE], other_in(&results->slices[b], other)) -
            vfl_figure_value(&vfl_figures[DEVIANCE], results->slices[b].model);
        if (results->model->labels.family == VFL_GAUSSIAN)
            squares +=
                pow((fall - gain * squares_about(mean, target, record->slices[b].rows)) / total, 2);
        else
            squares += pow(fall - gain / (double)blocks, 2);
    }
    return vfl_interval_reach(squares, blocks);
}

/* The gain on the rows that are judged, with its interval if those are held out. */
static vfl_status compare(vfl_gain *out, const vfl_results *results, size_t other, vfl_arena *arena,
                          vfl_error *err)
{
    const vfl_evaluation *judged = vfl_results_judged(results);
    double reach = NAN;

    *out = vfl_gain_of(results, judged->model, other_in(judged, other));
    if (results->validation.model == NULL || other_in(judged, other) == NULL)
        return VFL_OK;
    if (results->model->labels.family == VFL_BINOMIAL)
        VFL_TRY(find_auc_reach(&reach, results, other, arena, err));
    else
        reach = deviance_reach(results, other, out->gain);
    out->low = out->gain - reach;
    out->high = out->gain + reach;
    return VFL_OK;
}

static vfl_status find_noise_cost(vfl_results *results, vfl_arena *arena, vfl_error *err)
{
    const vfl_run_record *record = results->record;
    const vfl_scored *rows =
        results->validation.model != NULL ? &record->validation : &record->training;
    vfl_metrics *exact = NULL, *noisy = NULL;

    if (record->noiseless_baseline != NULL) {
        VFL_TRY(
            measure(&exact, arena, &results->model->labels, rows, record->noiseless_baseline, err));
        VFL_TRY(measure(&noisy, arena, &results->model->labels, rows, rows->baseline, err));
    }
    results->noise_cost = vfl_gain_of(results, exact, noisy);
    return VFL_OK;
}

double *vfl_all_guest_rows_scores(vfl_arena *arena, const vfl_run_record *record,
                                  const double *joined, size_t rows, size_t outcomes)
{
    const size_t all = record->all_guest_rows.target.rows;
    double *scores = VFL_NEW(arena, double, (outcomes * all));

    if (scores == NULL)
        return NULL;
    memcpy(scores, record->all_guest_rows.baseline, outcomes * all * sizeof *scores);
    for (size_t k = 0; k < outcomes; k++)
        memcpy(scores + k * all, joined + k * rows, rows * sizeof *scores);
    return scores;
}

/* An amount's figure follows from the deviances of the two kinds of row. */
static vfl_status evaluate_all_guest_rows(vfl_results *results, vfl_arena *arena, vfl_error *err)
{
    const vfl_run_record *record = results->record;
    const vfl_labels *labels = &results->model->labels;
    const vfl_scored *joined =
        record->all_guest_rows_held_out ? &record->validation : &record->training;
    vfl_scored all_guest_rows = record->all_guest_rows;
    const uint32_t *index = vfl_all_rows(arena, all_guest_rows.target.rows).index;
    vfl_evaluation whole = {0}, unmatched = {0};

    if (joined->scores != NULL)
        all_guest_rows.scores = vfl_all_guest_rows_scores(
            arena, record, joined->scores, joined->target.rows, vfl_labels_outcomes(labels));
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(evaluate(&whole, arena, labels, &all_guest_rows, err));
    VFL_TRY(evaluate_some(
        &unmatched, arena, labels, &record->all_guest_rows,
        (vfl_rows){all_guest_rows.target.rows - joined->target.rows, index + joined->target.rows},
        false, NULL, err));
    results->unmatched = unmatched.baseline;
    results->all_guest_rows = vfl_gain_of(results, whole.model, whole.baseline);
    if (labels->family == VFL_BINOMIAL || whole.baseline == NULL)
        return VFL_OK;
    const vfl_outcome_metrics *alone = &whole.baseline->overall;
    const vfl_evaluation judged =
        record->all_guest_rows_held_out ? results->validation : results->training;
    double with = vfl_figure_value(&vfl_figures[DEVIANCE], judged.model);
    if (unmatched.baseline != NULL)
        with += unmatched.baseline->overall.deviance;
    if (labels->family == VFL_GAUSSIAN) /* its figure is R2 */
        with = 1 - (1 - alone->r2) * with / alone->deviance;
    results->all_guest_rows =
        gain_between(vfl_main_figure(labels->family), with, results->all_guest_rows.alone);
    return VFL_OK;
}

static vfl_status evaluate_record(vfl_results *results, vfl_arena *arena, vfl_error *err)
{
    const vfl_labels *labels = &results->model->labels;
    const vfl_run_record *record = results->record;

    VFL_TRY(evaluate(&results->training, arena, labels, &record->training, err));
    VFL_TRY(evaluate(&results->validation, arena, labels, &record->validation, err));
    results->slices = VFL_NEW(arena, vfl_evaluation, record->slice_count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t p = 0; p < record->slice_count; p++)
        if (!record->slices[p].withheld)
            VFL_TRY(evaluate_some(&results->slices[p], arena, labels, &record->validation,
                                  record->slices[p].rows, record->slices[p].column != NULL,
                                  record->slice_metrics != NULL ? &record->slice_metrics[p] : NULL,
                                  err));
    results->best_challenger = record->best_challenger;
    VFL_TRY(compare(&results->uplift, results, BASELINE, arena, err));
    VFL_TRY(compare(&results->advantage, results, record->best_challenger, arena, err));
    results->all_guest_rows = results->uplift;
    results->all_guest_rows.low = results->all_guest_rows.high = NAN;
    VFL_TRY(find_noise_cost(results, arena, err));
    for (size_t host = 0; host < results->model->hosts; host++)
        results->hosts[host] =
            vfl_gain_of(results, vfl_results_judged(results)->model, record->without[host]);
    return record->all_guest_rows.target.rows > 0 ? evaluate_all_guest_rows(results, arena, err)
                                                  : VFL_OK;
}

vfl_status vfl_results_evaluate(vfl_results *results, vfl_arena *arena, vfl_error *err)
{
    static const vfl_run_record no_trial;
    const vfl_run_record *record = results->record;
    vfl_results trial = {.job = results->job,
                         .model = results->model,
                         .record = record->trial != NULL ? record->trial : &no_trial};

    if (!results->model->guest)
        return VFL_OK;
    VFL_TRY(evaluate_record(results, arena, err));
    if (!record->revisits)
        return VFL_OK;
    VFL_TRY(evaluate_record(&trial, arena, err));
    results->uplift = trial.uplift;
    results->advantage = trial.advantage;
    results->best_challenger = trial.best_challenger;
    results->all_guest_rows = trial.all_guest_rows;
    memcpy(results->hosts, trial.hosts, sizeof trial.hosts);
    return VFL_OK;
}
