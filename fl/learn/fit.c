#include "fl/learn/fit.h"

#include "core/solver/vector.h"
#include "fl/data/apply_weights.h"
#include "fl/learn/bin_statistics.h"
#include "fl/learn/curvature.h"
#include "fl/learn/inference.h"
#include "fl/learn/models.h"
#include "fl/learn/start.h"
#include "fl/mpc/sum.h"

#include <string.h>

#define MOST_COEFFICIENT 0x1p13 /* on the working scale */

static vfl_status pass_done(void *context, const vfl_objective *objective, double passes_left,
                            vfl_error *err)
{
    vfl_stage *stage = context;

    VFL_TRY(vfl_checkpoint_save(stage->checkpoint, objective, err));
    if (stage->problem.guest && stage->problem.party->notes->speaker != NULL)
        vfl_progress_pass(&stage->progress, objective->is.passes,
                          objective->is.history[objective->is.passes - 1], passes_left);
    return VFL_OK;
}

vfl_status vfl_stage_open(vfl_stage *stage, vfl_party *party, vfl_dataset *data, vfl_error *err)
{
    vfl_noisy_labels noisy = {0};

    stage->how = (vfl_solving){
        pass_done, stage, .silent = stage->checkpoint->course.stage < party->job->validation.folds};
    if (vfl_has_data(party) && data->encoder == NULL) {
        if (party->leader)
            VFL_TRY(vfl_dataset_learn(data, &party->device, err));
        VFL_TRY(vfl_data_share_encoder(data, party, err));
    }
    VFL_TRY(
        vfl_survey_all(&noisy, &stage->budget, data, party, stage->checkpoint->noise_secret, err));
    VFL_TRY(vfl_problem_open(&stage->problem, party, data, noisy, err));
    return vfl_data_digest(stage->checkpoint->data_digest, &data->training, party, err);
}

/* An anchor holds each column's covariance with the label. */
static vfl_status warn_of_copies(const vfl_stage *stage, vfl_error *err)
{
    const vfl_problem *problem = &stage->problem;
    vfl_party *party = problem->party;
    double *covariances = stage->objective.sums, mean = 0;

    if (problem->terms.classes != 2 || problem->terms.noisy || party->job->model.balanced ||
        !party->leader || !vfl_has_data(party) || stage->how.silent)
        return VFL_OK;
    mean = problem->guest ? vfl_target_mean(&problem->data->training.target) : 0;
    double deviation = exp2(round(256 * log2(mean * (1 - mean))) / 512);
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "variances", &deviation, 1, sizeof deviation,
                          err));
    memset(covariances, 0, problem->columns * sizeof *covariances);
    for (size_t batch = 0; batch < problem->batches; batch++)
        vfl_add_scaled(covariances, 1 / deviation / (double)problem->batches,
                       vfl_row_of(&stage->objective, stage->objective.anchors, batch),
                       problem->columns);
    return vfl_dataset_warn_of_copies(problem->data, covariances, err);
}

vfl_status vfl_stage_bind(vfl_stage *stage, const vfl_penalty *penalties, size_t count,
                          size_t candidate, vfl_error *err)
{
    const vfl_job *job = stage->problem.party->job;
    const bool by_batches = job->train.solver == VFL_SOLVER_MINIBATCH;

    VFL_TRY(vfl_problem_bind(&stage->problem, penalties, count, err));
    VFL_TRY(vfl_objective_open(&stage->objective, &stage->problem, err));
    VFL_TRY(vfl_warm_start(&stage->objective, err));
    VFL_TRY(vfl_checkpoint_restore(stage->checkpoint, &stage->objective, candidate, err));
    VFL_TRY(vfl_objective_anchor(&stage->objective, err));
    VFL_TRY(warn_of_copies(stage, err));
    if (!by_batches || job->model.standard_errors || job->model.max_vif > 0)
        VFL_TRY(vfl_own_gram(&stage->how.gram, &stage->problem, err));
    if (!by_batches)
        VFL_TRY(vfl_sample_draw(&stage->objective.sample, &stage->problem, stage->how.gram, err));
    return job->model.max_vif > 0 ? vfl_drop_inflated(&stage->objective, stage->how.gram, err)
                                  : VFL_OK;
}

/* It needs no ridge against noise. */
vfl_status vfl_stage_start_baseline(const vfl_stage *stage, vfl_baseline *baseline,
                                    vfl_penalty penalty, vfl_error *err)
{
    const vfl_party *party = stage->problem.party;
    const double l2 = vfl_l2_is_chosen(party->job, vfl_any_bins(party)) ? VFL_L2_AUTO
                      : penalty.l2 < 0 ? vfl_default_l2(stage->problem.data)
                                       : penalty.l2;

    return vfl_baseline_start(baseline, l2, penalty.l1, err);
}

static void warn_of_ending(const vfl_objective *objective)
{
    const vfl_party *party = objective->problem->party;
    const size_t lanes = objective->problem->lanes, passes = objective->is.passes;

    if (memchr(objective->is.states, VFL_LBFGS_UNBOUNDED, lanes) != NULL)
        vfl_warn(party->notes, "no optimum exists, because some columns separate the labels (each "
                               "party names its own); set model.l2 above 0, or exclude them");
    if (memchr(objective->is.states, VFL_LBFGS_STOPPED, lanes) != NULL &&
        !(party->job->train.solver == VFL_SOLVER_MINIBATCH && party->job->train.passes_given))
        vfl_warn(party->notes, "not converged after %zu pass%s: %s", passes,
                 passes == 1 ? "" : "es",
                 passes == party->job->train.max_passes
                     ? "raise train.max_passes, or go on from here with train.warm_start"
                 : objective->clipped
                     ? "the parties' scores are too large, or cancel, as when one has a near copy "
                       "of another's column; drop that, or raise model.l2"
                     : "the loss no longer falls, as when columns all but separate the labels; "
                       "raise model.l2");
}

static void set_l2(vfl_stage *stage, double l2)
{
    stage->checkpoint->course.l2 = l2;
    for (size_t k = 0; k < stage->problem.candidates; k++)
        stage->problem.penalties[k].l2 = l2;
    memset(stage->objective.is.states, VFL_LBFGS_RUNNING, stage->problem.lanes);
}

/* The guest learns the hosts' summed freedom and squared coefficients, and chooses. */
static vfl_status move_l2(double choice[2], vfl_stage *stage, vfl_numbers spectrum, vfl_error *err)
{
    const vfl_problem *problem = &stage->problem;
    const vfl_objective *objective = &stage->objective;
    double sums[2] = {vfl_evidence_freedom(spectrum, problem->terms.curvature, choice[0]), 0};

    for (size_t lane = 0; lane < problem->lanes; lane++)
        sums[1] += pow(vfl_norm(vfl_row_of(objective, objective->is.w, lane) + problem->guest,
                                problem->columns - problem->guest),
                       2) /
                   (double)problem->lanes;
    VFL_TRY(vfl_sum_numbers(problem->party, VFL_GUEST, "masked-penalties", sums, 2, err));
    if (problem->guest)
        choice[1] = vfl_evidence_next(
            choice, vfl_evidence_of(problem->data, 0), sums[0],
            sums[1] * problem->terms.unit * problem->terms.unit /
                vfl_rough_dispersion(&problem->data->labels,
                                     vfl_true_loss(problem, objective->is.values[0])));
    return VFL_OK;
}

/* By rough fits, each from the one before (core/model/evidence.h). */
static vfl_status choose_l2(vfl_stage *stage, vfl_error *err)
{
    vfl_problem *problem = &stage->problem;
    vfl_party *party = problem->party;
    vfl_solving rough = stage->how;
    vfl_numbers spectrum = {0};
    double choice[2] = {stage->checkpoint->course.l2 > 0 ? stage->checkpoint->course.l2
                                                         : problem->terms.l2,
                        1}; /* and whether to go on */

    rough.rough = rough.silent = true;
    if (party->leader)
        VFL_TRY(vfl_evidence_spectrum(&spectrum, &problem->arena, rough.gram, problem->columns,
                                      problem->guest, err));
    for (size_t round = 0; round < VFL_EVIDENCE_ROUNDS && choice[1] != 0; round++) {
        set_l2(stage, choice[0]);
        VFL_TRY(vfl_descend(&stage->objective, &rough, err));
        if (party->leader)
            VFL_TRY(move_l2(choice, stage, spectrum, err));
        VFL_TRY(vfl_announce(party, "choice", choice, 2, sizeof *choice, err));
        if (!isnormal(choice[0]) || choice[0] < 0)
            return vfl_out_of_range(party, VFL_GUEST, "choice", err);
    }
    set_l2(stage, choice[0]);
    return VFL_OK;
}

/* An optimum is not the true one if scores were clipped, or if coefficients cancel so finely that
 * the rounding of the columns shows. */
static vfl_status doubt_optimum(vfl_stage *stage, vfl_error *err)
{
    vfl_objective *objective = &stage->objective;
    vfl_problem *problem = &stage->problem;
    vfl_party *party = problem->party;
    uint8_t doubts[VFL_MAX_PARTIES] = {0}, *own = &doubts[party->self];
    bool *huge = VFL_NEW(&problem->arena, bool, problem->columns);

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    *own = objective->clipped;
    for (size_t at = 0; at < problem->lanes * problem->columns; at++)
        *own |= huge[at % problem->columns] |= fabs(objective->is.w[at]) > MOST_COEFFICIENT;
    if (vfl_has_data(party) && !stage->how.silent)
        vfl_dataset_warn_of_columns(problem->data, huge,
                                    "these columns are so nearly collinear with others, perhaps "
                                    "another party's, that their coefficients are inexact");
    VFL_TRY(vfl_report(party, VFL_GUEST, "verdict", doubts, 1, err));
    *own = memchr(doubts, 1, sizeof doubts) != NULL;
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "verdict", own, 1, 1, err));
    objective->clipped = *own != 0;
    for (size_t lane = 0; lane < problem->lanes && objective->clipped; lane++)
        if (objective->is.states[lane] == VFL_LBFGS_CONVERGED)
            objective->is.states[lane] = VFL_LBFGS_STOPPED;
    return VFL_OK;
}

vfl_status vfl_stage_solve(vfl_stage *stage, vfl_error *err)
{
    vfl_party *party = stage->problem.party;
    vfl_objective *objective = &stage->objective;
    const bool by_batches = party->job->train.solver == VFL_SOLVER_MINIBATCH;

    vfl_progress_start(&stage->progress);
    if (stage->problem.terms.tuned)
        VFL_TRY(choose_l2(stage, err));
    VFL_TRY((by_batches ? vfl_descend_minibatch : vfl_descend)(objective, &stage->how, err));
    if (party->leader)
        VFL_TRY(doubt_optimum(stage, err));
    if (vfl_has_data(party))
        warn_of_ending(objective);
    return VFL_OK;
}

void vfl_stage_close(vfl_stage *stage)
{
    stage->checkpoint->course.rows_evaluated += stage->objective.rows_evaluated;
    stage->checkpoint->course.l2 = 0;
    vfl_objective_close(&stage->objective);
    vfl_problem_close(&stage->problem);
}
