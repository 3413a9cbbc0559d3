#include "fl/train/review.h"

#include "fl/fit/models.h"
#include "fl/train/scoring.h"

#include <string.h>

#define MOST_BLOCKS 64

static vfl_judged judged_rows(const vfl_problem *problem, bool held_out)
{
    return held_out ? (vfl_judged){&problem->data->validation, problem->terms.held_out_rows, false}
                    : (vfl_judged){&problem->data->training, problem->terms.rows, false};
}

static vfl_status measure_portion(const vfl_metrics **out, vfl_objective *objective, vfl_rows rows,
                                  vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    vfl_arena arena = {0};
    vfl_encoded some = {0};
    vfl_status status =
        vfl_has_data(problem->party)
            ? vfl_encoded_select(&some, &arena, &problem->data->validation, rows, err)
            : VFL_OK;

    if (status == VFL_OK)
        status =
            vfl_measure(out, objective, (vfl_judged){&some, rows.count, false}, NULL, false, err);
    vfl_matrix_free(&some.x);
    vfl_arena_free(&arena);
    return status;
}

/* A portion of a few rows would give their scores away, and gets no figures. */
static vfl_status measure_portions(vfl_run_record *record, vfl_objective *objective, vfl_error *err)
{
    vfl_party *party = objective->problem->party;
    vfl_dataset *data = objective->problem->data;
    uint64_t blocks = party->self == VFL_GUEST ? vfl_block_count(data) : 0,
             sizes[MOST_BLOCKS + VFL_MAX_MONTHS] = {0};
    vfl_portion *portions = NULL;

    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "portions", &blocks, 1, sizeof blocks, err));
    if (blocks > MOST_BLOCKS)
        return vfl_out_of_range(party, VFL_GUEST, "portions", err);
    VFL_TRY(vfl_placed_portions(&portions, &record->portion_count, &data->arena,
                                data->held_out_rows, blocks, err));
    for (size_t p = 0; p < record->portion_count; p++)
        sizes[p] = portions[p].rows.count;
    VFL_TRY(
        vfl_hand_over(party, VFL_GUEST, party->solver, "portions", sizes, 1, sizeof sizes, err));
    record->portions = portions;
    record->portion_metrics = VFL_NEW(&data->arena, const vfl_metrics *, VFL_COUNT(sizes));
    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (size_t p = 0; p < VFL_COUNT(sizes); p++) {
        if (sizes[p] > objective->problem->terms.held_out_rows)
            return vfl_out_of_range(party, VFL_GUEST, "portions", err);
        if (sizes[p] >= vfl_max(VFL_LEAST_PORTION, party->job->shards))
            VFL_TRY(measure_portion(
                &record->portion_metrics[p], objective,
                vfl_has_data(party) ? portions[p].rows : (vfl_rows){sizes[p], NULL}, err));
    }
    return VFL_OK;
}

/* A rough fit from the model, in which one host holds its coefficients at 0. */
static vfl_status leave_out(vfl_run_record *record, vfl_stage *stage, size_t host, vfl_error *err)
{
    vfl_objective *objective = &stage->objective;
    vfl_problem *problem = &stage->problem;
    vfl_arena *arena = &problem->arena;
    const size_t size = problem->lanes * problem->columns;
    const vfl_fit_state fitted = objective->is;
    const vfl_sign *signs = problem->signs;
    vfl_sign *zeros = VFL_NEW(arena, vfl_sign, problem->columns);
    vfl_solving how = {.rough = true, .silent = true, .gram = stage->how.gram};

    objective->is =
        (vfl_fit_state){.w = VFL_NEW(arena, double, size),
                        .states = VFL_NEW(arena, uint8_t, problem->lanes),
                        .values = VFL_NEW(arena, double, problem->lanes),
                        .history = VFL_NEW(arena, double, problem->party->job->train.max_passes)};
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t j = 0; j < problem->columns; j++)
        zeros[j] = VFL_SIGN_ZERO;
    if (problem->party->self == host)
        problem->signs = zeros;
    else
        memcpy(objective->is.w, fitted.w, size * sizeof *fitted.w);
    VFL_TRY(vfl_descend(objective, &how, err));
    VFL_TRY(vfl_measure(&record->without[host - VFL_FIRST_HOST], objective,
                        judged_rows(problem, problem->terms.held_out_rows > 0), NULL, false, err));
    objective->is = fitted;
    problem->signs = signs;
    return VFL_OK;
}

static vfl_status measure_book(vfl_run_record *record, vfl_objective *objective, vfl_error *err)
{
    const vfl_problem *problem = objective->problem;
    uint64_t book[2] = {record->book.target.rows, record->book_is_held_out};

    VFL_TRY(vfl_broadcast(problem->party, VFL_GUEST, VFL_ARBITER, "row-counts", book, 2,
                          sizeof *book, err));
    const vfl_judged joined = judged_rows(problem, book[1] != 0);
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
        VFL_TRY(vfl_measure(&record->validation.metrics, objective, judged_rows(problem, true),
                            NULL, true, err));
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

    VFL_TRY(vfl_measure(&record->training.metrics, &stage->objective, judged_rows(problem, false),
                        losses, true, err));
    VFL_TRY(vfl_review_hosts(record, stage, err));
    return problem->party->leader
               ? hear_disclosures(record, problem->party, problem->data, model, err)
               : VFL_OK;
}
