#include "fl/learn/problem.h"

#include "core/cost/cost.h"
#include "core/dense/indicators.h"
#include "core/solver/vector.h"
#include "fl/learn/label_noise.h"
#include "fl/learn/models.h"
#include "fl/learn/ties.h"
#include "fl/privacy/guards.h"

#include <string.h>

#define LEAST_RIDGE 1e-7     /* keeps the entries of B'B within a design's range */
#define NONSMOOTH_RIDGE 1e-4 /* with it, no column counts as collinear */
#define MOST_RIDGE 64
#define TYPICAL_VARIANCE 0.25 /* of a binomial label */

/* A guess at the penalty over a row's curvature. It only affects how soon a fit converges, and it
 * goes to the hosts, so it comes from the job's settings alone. */
static double public_ridge(const vfl_party *party, size_t rows)
{
    const vfl_job *job = party->job;
    const vfl_numbers tried = job->validation.l2;
    const double variance = job->model.family == VFL_BINOMIAL ? TYPICAL_VARIANCE : 1;
    double l2 = job->model.l2, least = 0;

    if (vfl_l2_is_chosen(job, vfl_any_bins(party)) || (l2 < 0 && job->privacy.epsilon > 0))
        l2 = vfl_evidence_first((vfl_evidence_terms){.rows = (double)rows, .curvature = variance});
    else if (l2 < 0)
        l2 = 1 / (double)rows;
    if (tried.count > 0)
        l2 = 1;
    for (size_t k = 0; k < tried.count; k++)
        l2 *= pow(fmax(tried.items[k], LEAST_RIDGE), 1 / (double)tried.count);
    if (l2 > 0)
        least = LEAST_RIDGE;
    for (size_t p = VFL_GUEST; p < job->party_count; p++)
        if (job->model.l1 > 0 || job->validation.l1.count > 0 || party->options[p].monotone)
            least = NONSMOOTH_RIDGE;
    return fmin(fmax(l2 / variance, least), MOST_RIDGE);
}

vfl_columns_request vfl_columns_wanted(const vfl_party *party, bool part, size_t stage, size_t rows)
{
    const vfl_job *job = party->job;
    const bool by_batches = job->train.solver == VFL_SOLVER_MINIBATCH;
    vfl_columns_request asked = {.stage = (uint32_t)stage, .ridge = public_ridge(party, rows)};

    if (part)
        asked.options |= VFL_PART;
    if (by_batches)
        asked.options |= VFL_ROTATED;
    if (!by_batches || job->model.standard_errors || job->model.max_vif > 0)
        asked.options |= VFL_WITH_GRAM;
    return asked;
}

vfl_status vfl_problem_encode(vfl_problem *problem, vfl_error *err)
{
    vfl_dataset *data = problem->data;
    const vfl_cover *cover = &problem->training.cover;
    vfl_notes unspoken = {0};
    vfl_status status = VFL_OK;

    problem->rows = cover->shown.rows.count;
    problem->shown.target = vfl_cover_target(cover, &problem->arena, &data->training.target);
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    vfl_matrix_quantise(&data->training.x);
    if (cover->position == NULL) {
        const bool found = vfl_indicators_find(&data->training.x);
        problem->shown.x = data->training.x;
        return found ? VFL_OK : vfl_no_memory(err);
    }
    status = vfl_encoder_apply(data->encoder, &problem->shown.x, data->table, cover->shown.rows,
                               true, &unspoken, err);
    vfl_notes_free(&unspoken);
    VFL_TRY(status);
    vfl_matrix_keep_rows(&problem->shown.x, problem->shown.target.weight);
    vfl_matrix_quantise(&problem->shown.x);
    return vfl_indicators_find(&problem->shown.x) ? VFL_OK : vfl_no_memory(err);
}

static void add_block(vfl_problem *problem, size_t party, vfl_party_block block)
{
    block.first = problem->size;
    block.served_first = problem->served;
    problem->blocks[party] = block;
    problem->size += block.size;
    problem->served += block.served;
}

static vfl_status add_own_block(vfl_problem *problem, vfl_error *err)
{
    const vfl_party *party = problem->session->party;
    const vfl_encoded *shown = &problem->shown;
    const size_t size = vfl_matrix_columns(&shown->x);
    const bool with_gram = problem->asked.options & VFL_WITH_GRAM;
    double *gram = with_gram ? VFL_NEW(&problem->arena, double, (size * size)) : NULL;

    add_block(problem, VFL_GUEST,
              (vfl_party_block){.size = size,
                                .served = size,
                                .signs = vfl_dataset_signs(problem->data),
                                .gram = gram,
                                .centring = vfl_dataset_centring(problem->data)});
    VFL_TRY(vfl_arena_check(&problem->data->arena, err));
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    VFL_TRY(vfl_dense_open(&problem->dense,
                           vfl_device_for_algebra(&party->device, &shown->x, party->notes),
                           &shown->x, err));
    if (with_gram) {
        VFL_TRY(vfl_dense_gram(problem->dense, gram, NULL, err));
        vfl_scale(gram, 1 / (double)problem->training.cover.used, gram, size * size);
    }
    vfl_digest_matrix(problem->digest, &shown->x);
    const double *vectors[] = {shown->target.y, shown->target.weight, shown->target.offset};
    for (size_t k = 0; k < VFL_COUNT(vectors); k++)
        vfl_digest_bytes(problem->digest, vectors[k], problem->rows * sizeof(double));
    return VFL_OK;
}

static vfl_status add_host_block(vfl_problem *problem, size_t host, vfl_error *err)
{
    vfl_host_columns heard;

    VFL_TRY(vfl_hear_columns(&heard, &problem->arena, problem->session->party, host, problem->asked,
                             err));
    add_block(problem, host,
              (vfl_party_block){.size = heard.columns,
                                .served = heard.columns,
                                .closed = heard.closed,
                                .gain = heard.gain,
                                .flat = heard.flat,
                                .signs = heard.signs,
                                .whole = heard.whole,
                                .gram = heard.gram,
                                .centring = heard.centring});
    vfl_digest_bytes(problem->digest, heard.digest, sizeof heard.digest);
    return VFL_OK;
}

static vfl_status open_design(vfl_problem *problem, vfl_design_plan plan, vfl_error *err)
{
    const vfl_design *design = &problem->session->designs[plan.slot];

    VFL_TRY(vfl_ask_design(problem->session, plan, err));
    for (size_t host = VFL_FIRST_HOST; host < vfl_problem_job(problem)->party_count; host++)
        if (design->blocks[host].columns != problem->blocks[host].served ||
            (design->blocks[host].closed != 0) != problem->blocks[host].closed)
            return vfl_out_of_range(design->party, host, "column-counts", err);
    return VFL_OK;
}

static vfl_status open_designs(vfl_problem *problem, vfl_error *err)
{
    const vfl_term *term = problem->form.terms;
    const vfl_cover *trained = &problem->training.cover, *held = &problem->held_out.cover;
    const bool bounded = vfl_problem_job(problem)->model.family == VFL_BINOMIAL &&
                         term->shape == VFL_SHAPE_SIGMOID && !problem->weighted;

    VFL_TRY(open_design(
        problem,
        (vfl_design_plan){.slot = VFL_TRAINING,
                          .own = {.x = &problem->shown.x, .group = trained->shown.group},
                          .rows = problem->rows,
                          .batches = problem->batches,
                          .fits = problem->fits * problem->outcomes,
                          .options = VFL_WITH_SUMS | (bounded ? VFL_BOUNDED : 0)},
        err));
    /* Where the hosts see all the joined rows, one design serves for both. */
    if (held->used == 0 || held->shown.rows.index == trained->shown.rows.index)
        return VFL_OK;
    problem->held_out.slot = VFL_VALIDATION;
    return open_design(problem,
                       (vfl_design_plan){.slot = VFL_VALIDATION,
                                         .own = {.group = held->shown.group},
                                         .rows = held->shown.rows.count,
                                         .batches = 1},
                       err);
}

/* A resumed fit has the hosts' bases again. So changed data must be refused before any sum is
 * opened, or the difference from the earlier sums would be a row. */
static vfl_status check_resumed(const vfl_problem *problem, vfl_error *err)
{
    const vfl_party *party = problem->session->party;

    if (problem->saved_digest == NULL ||
        memcmp(problem->saved_digest, problem->digest, sizeof problem->digest) == 0)
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "cannot resume from the checkpoint in %s/%s: some party's data, or how it is "
                    "read, has changed since it was saved; leave out --resume to start again",
                    party->job->output, party->name);
}

vfl_status vfl_problem_open(vfl_problem *problem, vfl_error *err)
{
    vfl_party *party = problem->session->party;
    const vfl_job *job = party->job;
    vfl_dataset *data = problem->data;

    VFL_TRY(vfl_ask_columns(party, problem->asked, err));
    problem->form = job->model.taylor ? vfl_taylor_form : vfl_form_of(vfl_job_distribution(job));
    problem->outcomes = vfl_labels_outcomes(&data->labels);
    problem->batches = vfl_batch_count(job, problem->rows);
    problem->training.used = &data->training;
    problem->training.group = data->training_rows.group;
    problem->held_out.used = &data->validation;
    problem->held_out.group = data->held_out_rows.group;
    VFL_TRY(vfl_scale_labels(problem, err));
    VFL_TRY(add_own_block(problem, err));
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        VFL_TRY(add_host_block(problem, host, err));
    VFL_TRY(check_resumed(problem, err));
    problem->dropped = VFL_NEW(&problem->arena, double, problem->served);
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    VFL_TRY(open_designs(problem, err));
    VFL_TRY(vfl_tie_columns(problem, err));
    return job->privacy.epsilon > 0 ? vfl_find_noisy_sums(problem, err) : VFL_OK;
}

void vfl_problem_close(vfl_problem *problem)
{
    for (size_t slot = 0; slot < VFL_DESIGNS && problem->session != NULL; slot++)
        vfl_design_close(&problem->session->designs[slot]);
    vfl_dense_close(problem->dense);
    if (problem->training.cover.position != NULL)
        vfl_matrix_free(&problem->shown.x);
    vfl_arena_free(&problem->arena);
    *problem = (vfl_problem){0};
}

static vfl_tie tie_of(const vfl_party_block *block, size_t column)
{
    return block->map != NULL ? block->map[column] : (vfl_tie){column, 1};
}

void vfl_to_served(const vfl_problem *problem, double *out, const double *w)
{
    for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++) {
        const vfl_party_block *block = &problem->blocks[party];
        for (size_t j = 0; j < block->served; j++) {
            const vfl_tie tie = tie_of(block, j);
            out[block->served_first + j] = tie.factor * w[block->first + tie.coefficient];
        }
    }
}

void vfl_from_served_sums(const vfl_problem *problem, double *out, const double *sums)
{
    memset(out, 0, problem->size * sizeof *out);
    for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++) {
        const vfl_party_block *block = &problem->blocks[party];
        for (size_t j = 0; j < block->served; j++) {
            const vfl_tie tie = tie_of(block, j);
            out[block->first + tie.coefficient] += tie.factor * sums[block->served_first + j];
        }
    }
}

/* No column has two coefficients, so each coefficient is fitted apart. */
void vfl_from_served(const vfl_problem *problem, double *out, const double *served)
{
    vfl_from_served_sums(problem, out, served);
    for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++) {
        const vfl_party_block *block = &problem->blocks[party];
        for (size_t k = 0; k < block->size && block->map != NULL; k++) {
            double square = 0;
            for (size_t j = 0; j < block->served; j++)
                if (block->map[j].coefficient == k)
                    square += block->map[j].factor * block->map[j].factor;
            out[block->first + k] /= square > 0 ? square : 1;
        }
    }
}
