#include "fl/learn/problem.h"

#include "core/cost/cost.h"
#include "fl/learn/models.h"

#include <math.h>
#include <string.h>

#define MAX_COLUMNS 10000000 /* beyond what any party can read, yet safe to allocate for */
#define NOISE_RIDGE 3

bool vfl_lane_is_kinked(const vfl_problem *problem, size_t lane)
{
    bool kinked = vfl_lane_penalty(problem, lane).l1 > 0;

    for (size_t party = VFL_GUEST; party < problem->party->job->party_count; party++)
        kinked |= problem->party->stances[party].monotone != 0;
    return kinked;
}

vfl_penalty vfl_lane_penalty(const vfl_problem *problem, size_t lane)
{
    const vfl_penalty given = problem->penalties[lane % problem->candidates];

    return (vfl_penalty){given.l2 / problem->terms.scale,
                         given.l1 / problem->terms.scale / problem->terms.unit};
}

bool vfl_term_is_factored(const vfl_problem *problem, const vfl_term *term)
{
    return problem->terms.weighted || term->a1 != 0 || term->shape == VFL_SHAPE_EXP ||
           (term->shape != VFL_SHAPE_LINE && term->a0 != problem->terms.scale);
}

static bool plausible(const vfl_terms *terms)
{
    for (size_t party = 0; party < VFL_COUNT(terms->columns); party++)
        if (terms->columns[party] > (party == VFL_ARBITER ? 0 : MAX_COLUMNS))
            return false;
    return terms->rows > 0 && (terms->rows | terms->held_out_rows) <= UINT32_MAX &&
           terms->classes <= VFL_MAX_CLASSES && terms->columns[VFL_GUEST] > 0 &&
           (terms->weighted | terms->offset | terms->noisy | terms->grouped | terms->tuned) <= 1 &&
           terms->l2 >= 0 && isfinite(terms->l2 + terms->curvature) && terms->factor_bits <= 30 &&
           isnormal(terms->scale) && terms->scale > 0 && isnormal(terms->unit) && terms->unit > 0;
}

/* A host's model file has its coefficients by class. The arbiter needs only their number. */
static vfl_status name_classes(vfl_problem *problem, vfl_error *err)
{
    vfl_party *party = problem->party;
    vfl_dataset *data = problem->data;

    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count && problem->outcomes > 1;
         host++)
        VFL_TRY(vfl_pass_names(party, VFL_GUEST, host, "classes", &data->labels.classes,
                               &data->arena, err));
    if (problem->outcomes > 1 && vfl_has_data(party) &&
        data->labels.classes.count != problem->outcomes)
        return vfl_out_of_range(party, VFL_GUEST, "classes", err);
    return vfl_has_data(party) ? vfl_check_two_classes(party->job, &data->labels, err) : VFL_OK;
}

/* Noise can put the sums where no labels could, and a ridge of a few times its size keeps the fit
 * sound. */
static void draft_penalty(vfl_problem *problem)
{
    const vfl_party *party = problem->party;
    vfl_terms *terms = &problem->terms;
    const vfl_evidence_terms evidence =
        vfl_evidence_of(problem->data, vfl_columns_before(terms->columns, party->job->party_count));
    const bool chosen = vfl_l2_is_chosen(party->job, vfl_any_bins(party)) && !terms->noisy;

    terms->l2 = party->job->model.l2 >= 0 ? party->job->model.l2
                : terms->noisy ? NOISE_RIDGE * problem->noisy.deviation / (double)terms->rows
                : chosen       ? vfl_evidence_first(evidence)
                               : vfl_default_l2(problem->data);
    terms->curvature = chosen ? evidence.curvature : 0;
    terms->tuned = chosen && vfl_evidence_matters(evidence) &&
                   party->job->train.solver != VFL_SOLVER_MINIBATCH;
}

static vfl_status draft_terms(vfl_problem *problem, vfl_error *err)
{
    vfl_party *party = problem->party;
    const vfl_matrix *x = &problem->data->training.x;
    vfl_terms *terms = &problem->terms;
    const size_t stored =
        x->dense_columns + (x->sparse_columns > 0 ? x->start[x->sparse_columns] / x->rows : 0);
    uint64_t shapes[VFL_MAX_PARTIES][2] = {0};

    shapes[party->self][0] = problem->columns;
    shapes[party->self][1] = stored;
    VFL_TRY(vfl_report(party, VFL_GUEST, "column-counts", shapes, sizeof *shapes, err));
    if (!problem->guest)
        return VFL_OK;
    *terms = (vfl_terms){.rows = x->rows,
                         .held_out_rows = problem->data->validation.x.rows,
                         .classes = problem->data->labels.classes.count,
                         .noisy = party->stances[VFL_GUEST].noisy != 0,
                         .grouped = problem->data->training_rows.group != NULL};
    for (size_t p = VFL_GUEST; p < party->job->party_count; p++) {
        terms->columns[p] = shapes[p][0];
        terms->stored += shapes[p][1];
    }
    problem->outcomes = vfl_labels_outcomes(&problem->data->labels);
    draft_penalty(problem);
    return vfl_scale_labels(problem, err);
}

vfl_status vfl_problem_open(vfl_problem *out, vfl_party *party, vfl_dataset *data,
                            vfl_noisy_labels noisy, vfl_error *err)
{
    const vfl_job *job = party->job;
    const vfl_terms *terms = &out->terms;

    *out = (vfl_problem){.party = party,
                         .data = data,
                         .scheme = vfl_scheme_of(job),
                         .guest = party->self == VFL_GUEST,
                         .form = job->model.taylor ? vfl_taylor_form
                                                   : vfl_form_of(vfl_job_distribution(job)),
                         .noisy = noisy,
                         .signs = vfl_dataset_signs(data),
                         .columns = vfl_matrix_columns(&data->training.x)};
    VFL_TRY(vfl_arena_check(&data->arena, err));
    vfl_matrix_quantise(&data->training.x);
    VFL_TRY(draft_terms(out, err));
    VFL_TRY(
        vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "terms", &out->terms, 1, sizeof *terms, err));
    if (!plausible(terms) || terms->columns[party->self] != out->columns ||
        (vfl_has_data(party) && terms->rows != data->training.x.rows))
        return vfl_out_of_range(party, VFL_GUEST, "terms", err);
    out->outcomes = terms->classes > 2 ? terms->classes : 1;
    out->batches = vfl_batch_count(job, terms->rows);
    if (terms->rows < out->batches * job->shards)
        return vfl_fail(err, VFL_EINPUT, "%zu rows are too few for this many shards",
                        (size_t)terms->rows);
    return name_classes(out, err);
}

vfl_status vfl_problem_bind(vfl_problem *problem, const vfl_penalty *penalties, size_t count,
                            vfl_error *err)
{
    vfl_party *party = problem->party;
    const vfl_terms *terms = &problem->terms;
    const vfl_matrix *x = &problem->data->training.x;
    const vfl_term *first = problem->form.terms;

    problem->candidates = count;
    problem->lanes = problem->outcomes * count;
    problem->penalties = VFL_NEW(&problem->arena, vfl_penalty, count);
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    for (size_t k = 0; k < count; k++)
        problem->penalties[k] =
            (vfl_penalty){penalties[k].l2 < 0 ? terms->l2 : penalties[k].l2, penalties[k].l1};
    if (vfl_has_data(party))
        VFL_TRY(vfl_dense_open(&problem->dense,
                               vfl_device_for_algebra(&party->device, x, party->notes), x, err));

    const vfl_binding binding = {x,
                                 terms->rows,
                                 problem->batches,
                                 problem->lanes,
                                 terms->columns,
                                 first->shape == VFL_SHAPE_SIGMOID &&
                                     !vfl_term_is_factored(problem, first),
                                 false};
    return vfl_layout_open(&problem->layout, vfl_layout_choose(party->job, &binding, terms->stored),
                           party, binding, err);
}

void vfl_problem_close(vfl_problem *problem)
{
    vfl_layout_free(problem->layout);
    vfl_dense_close(problem->dense);
    vfl_arena_free(&problem->arena);
    *problem = (vfl_problem){0};
}
