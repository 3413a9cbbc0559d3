#include "fl/learn/bin_statistics.h"

#include "fl/data/apply_weights.h"

vfl_status vfl_take_surveys(vfl_problem *problem, vfl_error *err)
{
    vfl_dataset *data = problem->data;

    if (data->training.x.rows > 0 && data->training.target.weight == NULL &&
        !vfl_any_bins(problem->session->party))
        return VFL_OK;
    return vfl_datasets_weigh(data, 1, err);
}
