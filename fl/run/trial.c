#include "fl/run/trial.h"

#include "fl/data/trial.h"
#include "fl/run/uplift.h"

static vfl_status fit_and_review(vfl_trial *trial, vfl_stage *stage, const vfl_stage *own,
                                 vfl_penalty penalty, vfl_error *err)
{
    vfl_party *party = own->problem.party;
    const bool speaks = party->self == VFL_GUEST && party->leader;

    trial->data = (vfl_dataset){party->job, party->self, &trial->unspoken,
                                .labels = own->problem.data->labels};
    if (vfl_has_data(party))
        VFL_TRY(vfl_dataset_trial(&trial->data, own->problem.data, err));
    if (speaks)
        vfl_note(party->notes, "later rows are of people who are trained on, so the hosts are "
                               "judged by a trial on half of the people");
    VFL_TRY(vfl_stage_open(stage, party, &trial->data, err));
    stage->how = (vfl_solving){.rough = true, .silent = true};
    if (speaks)
        VFL_TRY(vfl_baseline_prepare(&trial->baseline, &trial->data, err));
    VFL_TRY(vfl_stage_bind(stage, &penalty, 1, 0, err));
    if (speaks)
        VFL_TRY(vfl_stage_start_baseline(stage, &trial->baseline, penalty, err));
    VFL_TRY(vfl_stage_solve(stage, err));
    if (speaks)
        VFL_TRY(vfl_baseline_finish(&trial->baseline, &trial->record, own->checkpoint->run, err));
    return vfl_review_hosts(&trial->record, stage, err);
}

vfl_status vfl_trial_hold(vfl_trial *trial, vfl_run_record *record, vfl_stage *own,
                          vfl_penalty penalty, vfl_error *err)
{
    vfl_party *party = own->problem.party;
    const vfl_dataset *data = own->problem.data;
    vfl_checkpoint none = {.party = party};
    vfl_stage stage = {.checkpoint = &none};
    const bool possible = vfl_dataset_can_try(data);
    uint8_t wanted = vfl_may_train_twice(party->job) && possible;

    record->revisits = vfl_dataset_revisits(data);
    VFL_TRY(vfl_announce(party, "choice", &wanted, 1, 1, err));
    if (!wanted)
        return VFL_OK;
    if (vfl_has_data(party) && !possible)
        return vfl_out_of_range(party, VFL_GUEST, "choice", err);
    const vfl_status status = fit_and_review(trial, &stage, own, penalty, err);
    vfl_stage_close(&stage);
    own->checkpoint->course.rows_evaluated += none.course.rows_evaluated;
    record->trial = &trial->record;
    return status;
}

void vfl_trial_free(vfl_trial *trial)
{
    vfl_baseline_free(&trial->baseline);
    vfl_dataset_free(&trial->data);
    vfl_notes_free(&trial->unspoken);
}
