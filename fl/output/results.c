#include "fl/output/results.h"

#include "core/base/student.h"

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

double vfl_figure_value(const vfl_figure *figure, const vfl_metrics *metrics)
{
    double value = NAN;

    if (metrics != NULL)
        memcpy(&value, (const char *)metrics + figure->offset, sizeof value);
    return value;
}

const vfl_figure *vfl_main_figure(vfl_family_kind family)
{
    return &vfl_figures[family == VFL_BINOMIAL ? AUC : family == VFL_GAUSSIAN ? R2 : DEVIANCE];
}

static vfl_status measure(const vfl_metrics **out, vfl_arena *arena, const vfl_labels *labels,
                          const vfl_target *target, const double *scores, vfl_error *err)
{
    if (scores == NULL || target->y == NULL || target->rows == 0)
        return VFL_OK;

    vfl_metrics *metrics = VFL_NEW(arena, vfl_metrics, 1);
    VFL_TRY(vfl_arena_check(arena, err));
    *out = metrics;
    return vfl_metrics_of_scores(metrics, arena, labels, target, scores, err);
}

static vfl_status evaluate(vfl_evaluation *out, vfl_arena *arena, const vfl_labels *labels,
                           const vfl_scored *scored, vfl_error *err)
{
    out->model = scored->metrics;
    VFL_TRY(measure(&out->model, arena, labels, &scored->target, scored->scores, err));
    return measure(&out->baseline, arena, labels, &scored->target, scored->baseline, err);
}

static const double *scores_of(vfl_arena *arena, const double *all, size_t count, vfl_rows rows,
                               size_t outcomes)
{
    double *some = all != NULL ? VFL_NEW(arena, double, (outcomes * rows.count)) : NULL;

    for (size_t at = 0; at < outcomes * rows.count && some != NULL; at++)
        some[at] = all[at / rows.count * count + rows.index[at % rows.count]];
    return some;
}

static vfl_status evaluate_some(vfl_evaluation *out, vfl_arena *arena, const vfl_labels *labels,
                                const vfl_scored *all, vfl_rows rows, const vfl_metrics *known,
                                vfl_error *err)
{
    const size_t outcomes = vfl_labels_outcomes(labels);
    const vfl_scored some = {vfl_target_select(arena, &all->target, rows),
                             scores_of(arena, all->scores, all->target.rows, rows, outcomes), known,
                             scores_of(arena, all->baseline, all->target.rows, rows, outcomes)};

    VFL_TRY(vfl_arena_check(arena, err));
    return evaluate(out, arena, labels, &some, err);
}

static vfl_gain gain_between(const vfl_figure *figure, double with, double alone)
{
    return (vfl_gain){with, alone, figure->higher_is_better ? with - alone : alone - with, NAN,
                      NAN};
}

vfl_gain vfl_gain_of(const vfl_results *results, vfl_evaluation evaluation)
{
    const vfl_figure *figure = vfl_main_figure(results->model->labels.family);

    return gain_between(figure, vfl_figure_value(figure, evaluation.model),
                        vfl_figure_value(figure, evaluation.baseline));
}

/* The blocks hold different people, so their gains vary as independent samples do. */
static void find_interval(vfl_results *results)
{
    const vfl_run_record *record = results->record;
    double blocks = 0, mean = 0, squares = 0;

    for (size_t p = 0; p < record->portion_count; p++) {
        const double gain = vfl_gain_of(results, results->portions[p]).gain, step = gain - mean;
        if (record->portions[p].month > 0 || isnan(gain))
            continue;
        mean += step / ++blocks;
        squares += step * (gain - mean);
    }
    const bool summed = vfl_main_figure(results->model->labels.family) == &vfl_figures[DEVIANCE];
    const double reach = blocks < 3
                             ? NAN
                             : vfl_student_95(blocks - 1) *
                                   sqrt(squares / (blocks - 1) * (summed ? blocks : 1 / blocks));
    results->uplift.low = results->uplift.gain - reach;
    results->uplift.high = results->uplift.gain + reach;
}

double *vfl_book_scores(vfl_arena *arena, const vfl_run_record *record, const double *joined,
                        size_t rows, size_t outcomes)
{
    const size_t all = record->book.target.rows;
    double *scores = VFL_NEW(arena, double, (outcomes * all));

    for (size_t at = 0; at < outcomes * all && scores != NULL; at++)
        scores[at] =
            at % all < rows ? joined[at / all * rows + at % all] : record->book.baseline[at];
    return scores;
}

/* An amount's figure follows from the deviances of the two kinds of row. */
static vfl_status evaluate_book(vfl_results *results, vfl_arena *arena, vfl_error *err)
{
    const vfl_run_record *record = results->record;
    const vfl_labels *labels = &results->model->labels;
    const vfl_scored *joined = record->book_is_held_out ? &record->validation : &record->training;
    vfl_scored book = record->book;
    uint32_t *index = VFL_NEW(arena, uint32_t, book.target.rows);
    vfl_evaluation whole = {0}, unmatched = {0};

    if (joined->scores != NULL)
        book.scores = vfl_book_scores(arena, record, joined->scores, joined->target.rows,
                                      vfl_labels_outcomes(labels));
    VFL_TRY(vfl_arena_check(arena, err));
    for (uint32_t i = 0; i < book.target.rows; i++)
        index[i] = i;
    VFL_TRY(evaluate(&whole, arena, labels, &book, err));
    VFL_TRY(evaluate_some(
        &unmatched, arena, labels, &record->book,
        (vfl_rows){book.target.rows - joined->target.rows, index + joined->target.rows}, NULL,
        err));
    results->unmatched = unmatched.baseline;
    results->book = vfl_gain_of(results, whole);
    if (labels->family == VFL_BINOMIAL || whole.baseline == NULL)
        return VFL_OK;
    const vfl_outcome_metrics *alone = &whole.baseline->overall;
    const double deviance =
        vfl_figure_value(
            &vfl_figures[DEVIANCE],
            (record->book_is_held_out ? results->validation : results->training).model) +
        (unmatched.baseline != NULL ? unmatched.baseline->overall.deviance : 0);
    results->book = gain_between(vfl_main_figure(labels->family),
                                 labels->family == VFL_GAUSSIAN
                                     ? 1 - (1 - alone->r2) * deviance / alone->deviance
                                     : deviance,
                                 results->book.alone);
    return VFL_OK;
}

static vfl_status evaluate_record(vfl_results *results, vfl_arena *arena, vfl_error *err)
{
    const vfl_labels *labels = &results->model->labels;
    const vfl_run_record *record = results->record;

    VFL_TRY(evaluate(&results->training, arena, labels, &record->training, err));
    VFL_TRY(evaluate(&results->validation, arena, labels, &record->validation, err));
    results->portions = VFL_NEW(arena, vfl_evaluation, record->portion_count);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t p = 0; p < record->portion_count; p++)
        VFL_TRY(evaluate_some(
            &results->portions[p], arena, labels, &record->validation, record->portions[p].rows,
            record->portion_metrics != NULL ? record->portion_metrics[p] : NULL, err));
    results->book = results->uplift = vfl_gain_of(results, *vfl_results_judged(results));
    find_interval(results);
    for (size_t host = 0; host < results->model->hosts; host++)
        results->hosts[host] = vfl_gain_of(
            results, (vfl_evaluation){vfl_results_judged(results)->model, record->without[host]});
    return record->book.target.rows > 0 ? evaluate_book(results, arena, err) : VFL_OK;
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
    results->book = trial.book;
    memcpy(results->hosts, trial.hosts, sizeof trial.hosts);
    return VFL_OK;
}
