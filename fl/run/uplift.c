#include "fl/run/uplift.h"

#include "fl/data/slices.h"
#include "fl/learn/models.h"
#include "fl/run/evaluate.h"

#include <math.h>
#include <string.h>

#define EVERY_HOST 0

static vfl_judged judged_rows(const vfl_run_record *record, const vfl_problem *problem,
                              bool held_out)
{
    const vfl_dataset *data = problem->data;

    if (held_out)
        return (vfl_judged){&data->validation, problem->terms.held_out_rows,
                            .baseline = record->validation.baseline,
                            .group = data->held_out_rows.group};
    return (vfl_judged){&data->training, problem->terms.rows, .baseline = record->training.baseline,
                        .group = data->training_rows.group};
}

static vfl_status measure_portion(vfl_run_record *record, size_t p, vfl_objective *objective,
                                  size_t size, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    vfl_arena arena = {0};
    vfl_encoded some = {0};
    vfl_scored own = {0};
    vfl_status status = VFL_OK;

    if (problem->guest && problem->party->leader && record->portions != NULL)
        own = vfl_scored_select(&arena, &record->validation, record->portions[p].rows,
                                problem->outcomes);
    if (vfl_has_data(problem->party) && record->portions != NULL)
        status = vfl_encoded_select(&some, &arena, &problem->data->validation,
                                    record->portions[p].rows, err);
    if (status == VFL_OK)
        status =
            vfl_measure(&record->portion_metrics[p], objective,
                        (vfl_judged){&some, size, .baseline = own.baseline, .group = own.group},
                        NULL, false, err);
    vfl_matrix_free(&some.x);
    vfl_arena_free(&arena);
    return status;
}

/* A host takes no part in a figure over too few people, whatever the guest asks. */
static bool may_measure(const vfl_run_record *record, size_t p, size_t size,
                        const vfl_problem *problem)
{
    if (!vfl_has_data(problem->party))
        return size <= problem->terms.held_out_rows;
    return record->portions != NULL && p < record->portion_count &&
           size == record->portions[p].rows.count &&
           vfl_crowd_of(NULL, problem->data->held_out_rows.group, record->portions[p].rows)
                   .people >= VFL_LEAST_PEOPLE;
}

/* The guest tells the number of blocks, and each portion's size: 0 if it is withheld. */
static vfl_status measure_portions(vfl_run_record *record, vfl_objective *objective, vfl_error *err)
{
    vfl_party *party = objective->problem->party;
    vfl_dataset *data = objective->problem->data;
    uint64_t blocks = 0, sizes[VFL_MAX_PORTION_BLOCKS + VFL_MAX_MONTHS] = {0};
    vfl_portion *portions = NULL;

    if (party->self == VFL_GUEST) {
        VFL_TRY(vfl_portions_choose(&portions, &record->portion_count, data, err));
        for (size_t p = 0; p < record->portion_count; p++) {
            blocks += portions[p].month == 0;
            sizes[p] = portions[p].withheld ? 0 : portions[p].rows.count;
        }
    }
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "portions", &blocks, 1, sizeof blocks, err));
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "portions", sizes, VFL_COUNT(sizes),
                          sizeof *sizes, err));
    if (blocks > VFL_MAX_PORTION_BLOCKS)
        return vfl_out_of_range(party, VFL_GUEST, "portions", err);
    if (party->self >= VFL_FIRST_HOST)
        VFL_TRY(vfl_portions_list(&portions, &record->portion_count, data, blocks, err));
    record->portions = portions;
    record->portion_metrics = VFL_NEW(&data->arena, const vfl_metrics *, VFL_COUNT(sizes));
    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (size_t p = 0; p < VFL_COUNT(sizes); p++) {
        if (sizes[p] == 0)
            continue;
        if (!may_measure(record, p, sizes[p], objective->problem))
            return vfl_out_of_range(party, VFL_GUEST, "portions", err);
        VFL_TRY(measure_portion(record, p, objective, sizes[p], err));
    }
    return VFL_OK;
}

/* A rough fit from the model, in which one host or EVERY_HOST holds its coefficients at 0. It takes
 * the place of objective->is, which the caller puts back. */
static vfl_status fit_without(vfl_stage *stage, size_t host, vfl_error *err)
{
    vfl_objective *objective = &stage->objective;
    vfl_problem *problem = &stage->problem;
    const vfl_party *party = problem->party;
    vfl_arena *arena = &problem->arena;
    const size_t size = problem->lanes * problem->columns;
    const double *fitted = objective->is.w;
    const vfl_sign *signs = problem->signs;
    vfl_sign *zeros = VFL_NEW(arena, vfl_sign, problem->columns);
    vfl_solving how = {.rough = true, .silent = true, .gram = stage->how.gram};

    objective->is = (vfl_fit_state){.w = VFL_NEW(arena, double, size),
                                    .states = VFL_NEW(arena, uint8_t, problem->lanes),
                                    .values = VFL_NEW(arena, double, problem->lanes),
                                    .history = VFL_NEW(arena, double, party->job->train.max_passes),
                                    .moments = VFL_NEW(arena, vfl_moments, size),
                                    .best = INFINITY};
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t j = 0; j < problem->columns; j++)
        zeros[j] = VFL_SIGN_ZERO;
    if (party->self >= VFL_FIRST_HOST && (host == EVERY_HOST || host == party->self))
        problem->signs = zeros;
    else
        memcpy(objective->is.w, fitted, size * sizeof *fitted);
    if (party->job->train.solver == VFL_SOLVER_MINIBATCH)
        VFL_TRY(vfl_descend_minibatch(objective, &how, err));
    else
        VFL_TRY(vfl_descend(objective, &how, err));
    problem->signs = signs;
    return VFL_OK;
}

static vfl_status leave_out(vfl_run_record *record, vfl_stage *stage, size_t host, vfl_error *err)
{
    const vfl_problem *problem = &stage->problem;
    const vfl_fit_state fitted = stage->objective.is;

    VFL_TRY(fit_without(stage, host, err));
    VFL_TRY(vfl_measure(&record->without[host - VFL_FIRST_HOST], &stage->objective,
                        judged_rows(record, problem, problem->terms.held_out_rows > 0), NULL, false,
                        err));
    stage->objective.is = fitted;
    return VFL_OK;
}

static vfl_status take_as_baseline(vfl_run_record *record, const vfl_objective *objective,
                                   vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    vfl_dataset *data = problem->data;
    const bool held_out = problem->terms.held_out_rows > 0;
    double *training = NULL, *validation = NULL;

    record->noiseless_baseline = judged_rows(record, problem, held_out).baseline;
    VFL_TRY(vfl_own_scores(&training, &data->arena, objective, &data->training, err));
    if (held_out)
        VFL_TRY(vfl_own_scores(&validation, &data->arena, objective, &data->validation, err));
    record->training.baseline = training;
    record->validation.baseline = validation;
    const vfl_judged joined = judged_rows(record, problem, record->book_is_held_out);
    if (record->book.target.rows > 0)
        record->book.baseline =
            vfl_book_scores(&data->arena, record, joined.baseline, joined.rows, problem->outcomes);
    return vfl_arena_check(&data->arena, err);
}

/* Under label privacy, the hosts are judged against the guest's columns with the same noisy sums
 * and the same ridge. That fit uses nothing new of the labels, so it spends nothing. */
static vfl_status fit_noisy_baseline(vfl_run_record *record, vfl_stage *stage, vfl_error *err)
{
    const vfl_fit_state fitted = stage->objective.is;

    VFL_TRY(fit_without(stage, EVERY_HOST, err));
    if (stage->problem.guest && stage->problem.party->leader)
        VFL_TRY(take_as_baseline(record, &stage->objective, err));
    stage->objective.is = fitted;
    return VFL_OK;
}

static vfl_status measure_book(vfl_run_record *record, vfl_objective *objective, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    uint64_t book[2] = {record->book.target.rows, record->book_is_held_out};

    VFL_TRY(vfl_broadcast(problem->party, VFL_GUEST, VFL_ARBITER, "row-counts", book, 2,
                          sizeof *book, err));
    const vfl_judged joined = judged_rows(record, problem, book[1] != 0);
    if (book[0] > 0 && (book[0] < joined.rows || book[0] > UINT32_MAX || joined.rows == 0))
        return vfl_out_of_range(problem->party, VFL_GUEST, "row-counts", err);
    return book[0] > 0 ? vfl_measure_book(record, objective, joined, book[0], err) : VFL_OK;
}

static vfl_status hear_disclosures(vfl_run_record *record, vfl_party *party, vfl_dataset *data,
                                   const vfl_model *model, vfl_error *err)
{
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        vfl_names *names = &record->disclosed[host - VFL_FIRST_HOST];
        if (!party->stances[host].disclose_columns)
            continue;
        if (party->self == host)
            *names = vfl_dataset_disclosure(data, model);
        VFL_TRY(vfl_arena_check(&data->arena, err));
        VFL_TRY(vfl_pass_names(party, host, VFL_GUEST, "column-names", names, &data->arena, err));
        for (size_t c = 0; c < names->count; c++)
            if (strlen(names->items[c]) < 2 || strchr("+-~", *names->items[c]) == NULL ||
                names->items[c][1] != ' ')
                return vfl_out_of_range(party, host, "column-names", err);
    }
    return VFL_OK;
}

vfl_status vfl_review_hosts(vfl_run_record *record, vfl_stage *stage, vfl_error *err)
{
    vfl_objective *objective = &stage->objective;
    const vfl_problem *problem = &stage->problem;
    const vfl_party *party = problem->party;
    const vfl_job *job = party->job;

    if (problem->terms.held_out_rows > 0) {
        VFL_TRY(vfl_measure(&record->validation.metrics, objective,
                            judged_rows(record, problem, true), NULL, true, err));
        VFL_TRY(measure_portions(record, objective, err));
    }
    for (size_t host = VFL_FIRST_HOST; host < job->party_count && vfl_party_hosts(party) > 1 &&
                                       job->train.solver != VFL_SOLVER_MINIBATCH;
         host++)
        VFL_TRY(leave_out(record, stage, host, err));
    return party->leader && job->model.family == VFL_BINOMIAL ? measure_book(record, objective, err)
                                                              : VFL_OK;
}

vfl_status vfl_review(vfl_run_record *record, vfl_stage *stage, const vfl_model *model,
                      const double *losses, vfl_error *err)
{
    const vfl_problem *problem = &stage->problem;

    if (problem->terms.noisy)
        VFL_TRY(fit_noisy_baseline(record, stage, err));
    VFL_TRY(vfl_measure(&record->training.metrics, &stage->objective,
                        judged_rows(record, problem, false), losses, true, err));
    VFL_TRY(vfl_review_hosts(record, stage, err));
    return problem->party->leader
               ? hear_disclosures(record, problem->party, problem->data, model, err)
               : VFL_OK;
}
