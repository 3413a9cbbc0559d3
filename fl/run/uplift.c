#include "fl/run/uplift.h"

vfl_status vfl_review_hosts(vfl_run_record *record, vfl_fit *fit, vfl_error *err)
{
    vfl_metrics *metrics = VFL_NEW(&fit->problem.data->arena, vfl_metrics, 1);

    VFL_TRY(vfl_arena_check(&fit->problem.data->arena, err));
    *metrics = vfl_metrics_unknown(&record->validation.target);
    record->validation.metrics = record->validation.target.rows > 0 ? metrics : NULL;
    record->book.target.rows = 0;
    return VFL_OK;
}

vfl_status vfl_review(vfl_run_record *record, vfl_fit *fit, const double *losses, vfl_error *err)
{
    vfl_metrics *metrics = VFL_NEW(&fit->problem.data->arena, vfl_metrics, 1);

    VFL_TRY(vfl_arena_check(&fit->problem.data->arena, err));
    *metrics = vfl_metrics_unknown(&record->training.target);
    vfl_metrics_set_losses(metrics, &fit->problem.data->labels, &record->training.target, losses,
                           0);
    record->training.metrics = metrics;
    return vfl_review_hosts(record, fit, err);
}
