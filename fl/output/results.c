#include "fl/output/results.h"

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
    static const size_t main_figure[] = {
        [VFL_BINOMIAL] = AUC,
        [VFL_GAUSSIAN] = R2,
        [VFL_POISSON] = DEVIANCE,
    };

    return &vfl_figures[main_figure[family]];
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

vfl_status vfl_results_evaluate(vfl_results *results, vfl_arena *arena, vfl_error *err)
{
    const vfl_labels *labels = &results->model->labels;
    const vfl_run_record *record = results->record;

    if (!results->model->guest)
        return VFL_OK;
    VFL_TRY(evaluate(&results->training, arena, labels, &record->training, err));
    return evaluate(&results->validation, arena, labels, &record->validation, err);
}
