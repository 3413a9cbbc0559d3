#include "fl/train/problem.h"

#include "core/cost/cost.h"
#include "core/dense/matrix.h"

#include <math.h>
#include <string.h>

#define MAX_COLUMNS 10000000 /* beyond what any party can read, yet safe to allocate for */

/* Where the mean is not a probability, residuals get this many bits above the point. Scores that
 * would pass it are refused before they are encrypted. */
#define RESIDUAL_BITS 26

size_t vfl_batch_count(const vfl_job *job, size_t rows)
{
    return job->train.solver == VFL_SOLVER_MINIBATCH ? vfl_max(1, rows / job->train.batch_size) : 1;
}

vfl_span vfl_problem_batch(const vfl_problem *problem, size_t batch)
{
    return vfl_span_part((vfl_span){0, problem->terms.rows}, batch, problem->batches);
}

/* A standardised column has sum |x| <= rows and |x| <= sqrt(rows), and weights sum to `rows`. */
static void lay_out_lanes(vfl_problem *problem)
{
    const unsigned parties = (unsigned)problem->job->party_count - 1;
    const unsigned row_bits = 64 - (unsigned)__builtin_clzll(problem->terms.rows);
    const bool weighted = problem->terms.weighted;
    const bool bounded = problem->sharing == VFL_BY_SERIES && !weighted;
    const unsigned whole = 2 + row_bits + (weighted ? row_bits : 0);
    unsigned mean = VFL_SHARE_BITS;
    unsigned variance = problem->sharing == VFL_BY_SERIES ? VFL_VARIANCE_BITS : 0;

    if (problem->sharing == VFL_BY_PRODUCT) { /* the weight is part of the guest's factor */
        mean = variance = VFL_SHARE_BITS * parties;
    } else if (weighted) {
        mean += VFL_WEIGHT_BITS;
        variance += VFL_WEIGHT_BITS;
    }
    mean += VFL_FEATURE_BITS;
    variance += 2 * VFL_FEATURE_BITS;
    problem->gradient = (vfl_lanes){mean + whole + (bounded ? 0 : RESIDUAL_BITS), mean};
    problem->hessian = (vfl_lanes){variance + whole + RESIDUAL_BITS, variance};
}

static bool plausible(const vfl_problem *problem)
{
    const vfl_terms *terms = &problem->terms;

    for (size_t party = 0; party < VFL_COUNT(problem->columns); party++)
        if (problem->columns[party] > MAX_COLUMNS)
            return false;
    return terms->rows > 0 && terms->rows <= UINT32_MAX && terms->outcomes > 0 &&
           terms->outcomes <= VFL_MAX_CLASSES && problem->columns[VFL_GUEST] > 0 &&
           (terms->weighted | terms->scoring | terms->validation_files) <= 1 &&
           isnormal(terms->scale) && terms->scale > 0 &&
           strnlen(terms->run, sizeof terms->run) == 32;
}

vfl_status vfl_problem_agree(vfl_problem *problem, vfl_party *party, vfl_error *err)
{
    const vfl_job *job = party->job;
    const vfl_numbers l2 = job->validation.l2;
    const vfl_numbers l1 = job->validation.l1;

    VFL_TRY(vfl_announce(party, VFL_ARBITER, "terms", &problem->terms, 1, sizeof(vfl_terms), err));
    VFL_TRY(vfl_announce(party, VFL_ARBITER, "column-counts", problem->columns, job->party_count,
                         sizeof *problem->columns, err));
    if (!plausible(problem))
        return vfl_out_of_range(party, VFL_GUEST, "terms", err);

    problem->job = job;
    problem->sharing = VFL_BY_SUM;
    if (job->model.family == VFL_POISSON)
        problem->sharing = VFL_BY_PRODUCT;
    else if (job->model.family == VFL_BINOMIAL && !job->model.taylor)
        problem->sharing = VFL_BY_SERIES;
    problem->plan = (vfl_plan){.rows = problem->terms.rows,
                               .outcomes = problem->terms.outcomes,
                               .folds = job->validation.folds,
                               .l2_count = vfl_max(1, l2.count),
                               .l1_count = vfl_max(1, l1.count),
                               .l2 = l2.count > 0 ? l2.items : &job->model.l2,
                               .l1 = l1.count > 0 ? l1.items : &job->model.l1};
    problem->lanes = vfl_plan_lanes(&problem->plan);
    problem->batches = vfl_batch_count(job, problem->terms.rows);
    lay_out_lanes(problem);
    if (party->self == VFL_GUEST && vfl_lanes_capacity(problem->hessian, job->key_bits) == 0)
        return vfl_fail(err, VFL_EINPUT, "a Poisson model of %zu hosts needs more crypto.key_bits",
                        vfl_party_hosts(party));
    return VFL_OK;
}

vfl_status vfl_problem_open_device(const vfl_problem *problem, vfl_party *party, vfl_error *err)
{
    const vfl_job *job = problem->job;
    const vfl_workload work =
        vfl_workload_of_training(problem->terms.rows / job->shards,
                                 vfl_problem_offset(problem, job->party_count), job->key_bits);

    return vfl_cost_open_device(&party->device, job->device, vfl_net_local_rank(party->net), &work,
                                party->notes, err);
}

vfl_lane vfl_problem_lane(const vfl_problem *problem, size_t index)
{
    vfl_lane lane = vfl_plan_lane(&problem->plan, index);

    lane.l1 /= problem->terms.scale;
    if (problem->sharing == VFL_BY_PRODUCT)
        lane.l2 /= problem->terms.scale;
    return lane;
}

size_t vfl_problem_final_lane(const vfl_problem *problem, size_t outcome, size_t candidate)
{
    return vfl_plan_index(&problem->plan, outcome, candidate, problem->plan.folds);
}

/* The lanes of a ciphertext share its exponent: a Poisson factor, or a weight. Balanced weights
 * differ from one outcome to the next. */
bool vfl_problem_next_group(const vfl_problem *problem, const uint8_t *active, vfl_group *group)
{
    const size_t per_outcome = problem->lanes / problem->terms.outcomes;
    const size_t capacity = problem->sharing == VFL_BY_PRODUCT
                                ? 1
                                : vfl_lanes_capacity(problem->gradient, problem->job->key_bits);

    group->count = 0;
    for (; group->next < problem->lanes && group->count < vfl_min(capacity, VFL_MAX_GROUP);
         group->next++) {
        if (problem->job->model.balanced && group->count > 0 && group->next % per_outcome == 0)
            break;
        if (active[group->next])
            group->lane[group->count++] = group->next;
    }
    return group->count > 0;
}

bool vfl_problem_sweeps_loss(const vfl_problem *problem)
{
    return problem->sharing == VFL_BY_SERIES && problem->terms.weighted;
}

size_t vfl_problem_offset(const vfl_problem *problem, size_t party)
{
    size_t offset = 0;

    for (size_t before = VFL_GUEST; before < party; before++)
        offset += problem->columns[before];
    return offset;
}

bool vfl_problem_needs_final_loss(const vfl_problem *problem)
{
    const vfl_job *job = problem->job;

    return !problem->terms.scoring ||
           (job->model.standard_errors && job->model.family == VFL_GAUSSIAN);
}

bool vfl_problem_next_block(const vfl_problem *problem, size_t *owner, vfl_span *columns)
{
    const size_t capacity = vfl_lanes_capacity(problem->hessian, problem->job->key_bits);

    columns->first += columns->count;
    while (*owner < problem->job->party_count &&
           (*owner == VFL_ARBITER || columns->first == problem->columns[*owner])) {
        ++*owner;
        columns->first = 0;
    }
    if (*owner == problem->job->party_count)
        return false;
    columns->count = vfl_min(capacity, problem->columns[*owner] - columns->first);
    return true;
}

double vfl_problem_hessian_unit(const vfl_problem *problem)
{
    return (problem->job->model.taylor ? 0.25 : 1) / (double)problem->terms.rows;
}

vfl_status vfl_problem_agree_on_candidate(const vfl_problem *problem, vfl_party *party,
                                          uint64_t *candidate, vfl_error *err)
{
    if (problem->plan.folds == 0)
        return VFL_OK;
    if (party->leader)
        VFL_TRY(vfl_announce(party, VFL_ARBITER, "choice", candidate, 1, sizeof *candidate, err));
    VFL_TRY(vfl_share(party, "choice", candidate, 1, sizeof *candidate, err));
    if (*candidate >= vfl_plan_candidates(&problem->plan))
        return vfl_out_of_range(party, VFL_GUEST, "choice", err);
    return VFL_OK;
}
