#include "fl/mpc/curvature.h"

#include "core/dense/blas.h"
#include "core/dense/indicators.h"
#include "core/paillier/fixed_point.h"
#include "core/solver/vector.h"
#include "fl/mpc/lattice/lattice.h"
#include "fl/mpc/scheme.h"
#include "fl/mpc/two_party/two_party.h"

#include <stdlib.h>
#include <string.h>

#define PENALTY_BITS 36 /* fractional, of B'B and of its weight */
#define WEIGHT_BITS 44  /* whole ones, of that weight and of the product */
#define COLUMN_BITS 20  /* fractional, of a column that multiplies the residuals */
#define DROPPED_BITS (VFL_SHARE_BITS - VFL_FEATURE_BITS)

/* One request's work. */
typedef struct {
    vfl_session *session;
    vfl_party *party;
    vfl_design *design;
    const vfl_request *request;
    const vfl_curvature_task *guests;
    bool opened;
    size_t size, own;  /* all the columns, and ours */
    const double *map; /* from our coefficients in u to those of the columns that we encoded */
    vfl_matrix turned; /* u, if it is not the columns as served */
    vfl_hessian_task task;
    vfl_arena arena;
} curvature;

/* Our u. In a matrix that stays closed, an open host too uses its secret basis. */
static vfl_status find_columns(curvature *c, vfl_error *err)
{
    const vfl_matrix *x = c->task.rows.x;
    const bool as_served = c->opened || c->design->own.closed || c->own == 0;

    c->map = c->party->self == VFL_GUEST ? c->guests->map : c->design->own.basis;
    if (c->opened ? c->design->own.closed : c->map == NULL)
        return vfl_bad_request(c->party, err);
    c->task.u = x->dense;
    c->task.indicators = vfl_indicators_for(x, c->task.rows.span.count);
    if (as_served && x->sparse_columns == 0)
        return VFL_OK;
    if (!as_served) {
        VFL_TRY(vfl_matrix_in_basis(&c->turned, x, c->map, err));
        c->task.u = c->turned.dense;
        c->task.indicators = vfl_indicators_for(&c->turned, c->task.rows.span.count);
        return VFL_OK;
    }
    double *u = VFL_NEW(&c->arena, double, (c->own * x->rows));
    VFL_TRY(vfl_arena_check(&c->arena, err));
    c->task.u = u;
    vfl_matrix_expand(x, u, 0, x->rows);
    return VFL_OK;
}

static vfl_status start(curvature *c, vfl_session *session, const vfl_request *request,
                        const vfl_curvature_task *guests, vfl_error *err)
{
    const bool weighted = request->options & VFL_WEIGHTED;
    vfl_design *design = &session->designs[VFL_TRAINING];

    *c = (curvature){.session = session,
                     .party = session->party,
                     .design = design,
                     .request = request,
                     .guests = guests,
                     .opened = request->options & VFL_OPENED,
                     .task = {.design = design, .shares = session->values, .weighted = weighted}};
    if (!vfl_design_subset(&c->task.rows, design, request->part) || c->task.rows.span.count == 0 ||
        (c->opened && !vfl_design_is_open(design)))
        return vfl_bad_request(c->party, err);
    if (weighted &&
        (!session->linked || session->design != design || session->rows.part != request->part))
        return vfl_bad_request(c->party, err);
    c->size = vfl_design_columns(design);
    c->own = design->blocks[c->party->self].columns;
    return vfl_has_data(c->party) ? find_columns(c, err) : VFL_OK;
}

static vfl_status new_matrix(vfl_shared_matrix *out, curvature *c, vfl_error *err)
{
    *out = (vfl_shared_matrix){c->size, VFL_NEW(&c->arena, vfl_u128, (c->size * c->size)), 0};
    return vfl_arena_check(&c->arena, err);
}

/* Add shares with PENALTY_BITS to a party's own block. */
static void add_block(vfl_shared_matrix *matrix, const curvature *c, size_t owner,
                      const vfl_i128 *shares)
{
    const size_t first = vfl_columns_before(c->design, owner),
                 size = c->design->blocks[owner].columns;

    for (size_t at = 0; at < size * size; at++)
        matrix->entries[(first + at / size) * matrix->size + first + at % size] +=
            (vfl_u128)shares[at] << (matrix->fraction_bits - PENALTY_BITS);
}

/* One party's penalty. A host's is its B'B times the guest's weight. */
static vfl_status add_penalty(vfl_shared_matrix *hessian, curvature *c, size_t owner,
                              vfl_error *err)
{
    const size_t size = c->design->blocks[owner].columns, self = c->party->self;
    double *numbers = VFL_NEW(&c->arena, double, (size * size));
    vfl_i128 *shares = VFL_NEW(&c->arena, vfl_i128, (size * size));
    const vfl_weighing by = {.owner = VFL_GUEST,
                             .factors = numbers,
                             .whole_bits = WEIGHT_BITS,
                             .fraction_bits = PENALTY_BITS,
                             .result_bits = PENALTY_BITS + WEIGHT_BITS};

    VFL_TRY(vfl_arena_check(&c->arena, err));
    if (self == owner && owner != VFL_GUEST && size > 0)
        cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (int)size, (int)size, (int)size, 1,
                    c->map, (int)size, c->map, (int)size, 0, numbers, (int)size);
    const double *block = owner == VFL_GUEST ? c->guests->own_penalty : numbers;
    for (size_t at = 0; at < size * size && self == owner; at++)
        shares[at] = vfl_to_fixed(block[at], PENALTY_BITS);
    if (owner != VFL_GUEST) {
        for (size_t at = 0; at < size * size && self == VFL_GUEST; at++)
            numbers[at] = c->guests->penalty;
        VFL_TRY(vfl_weigh_shares(c->party, shares, size * size, by, err));
    }
    if (vfl_has_data(c->party))
        add_block(hessian, c, owner, shares);
    return VFL_OK;
}

static vfl_status share_hessian(vfl_shared_matrix *out, curvature *c, vfl_error *err)
{
    VFL_TRY(new_matrix(out, c, err));
    VFL_TRY(vfl_scheme_of(c->party)->hessian(out, &c->task, err));
    if (c->request->options & VFL_PENALISED && !c->opened)
        for (size_t owner = VFL_GUEST; owner < c->party->job->party_count; owner++)
            VFL_TRY(add_penalty(out, c, owner, err));
    return VFL_OK;
}

static vfl_request request_for(vfl_request_kind kind, const vfl_curvature_task *task, bool opened)
{
    vfl_request request = {.kind = kind, .part = task->part};

    request.options |= task->weighted ? VFL_WEIGHTED : 0;
    request.options |= opened ? VFL_OPENED : 0;
    request.options |= !opened && task->penalty > 0 ? VFL_PENALISED : 0;
    return request;
}

/* The guest's `out` is the opened matrix; or else `least`, and then `null`. */
static vfl_status find_curvature(double *out, curvature *c, double unit, vfl_error *err)
{
    vfl_party *party = c->party;
    vfl_shared_matrix shares;

    if (party->job->two_party && !c->task.weighted && c->opened)
        return vfl_two_party_gram(out, &c->task, err);
    VFL_TRY(share_hessian(&shares, c, err));
    if (c->opened)
        return vfl_open_matrix(out, party, VFL_GUEST, shares, err);
    if (party->job->two_party && vfl_uses_lattice(party))
        return vfl_lattice_invert(&c->session->inverse, out, party, shares, c->task.rows.span.count,
                                  unit, err);
    if (party->job->two_party)
        return vfl_two_party_invert(&c->session->inverse, out, party, shares, unit, err);

    const bool arbiter = party->self == VFL_ARBITER;
    double *matrix = VFL_NEW(&c->arena, double, (arbiter ? c->size * c->size : 0));
    double *summary = arbiter ? VFL_NEW(&c->arena, double, 1 + c->size) : out;
    VFL_TRY(vfl_arena_check(&c->arena, err));
    VFL_TRY(vfl_open_matrix(matrix, party, VFL_ARBITER, shares, err));
    VFL_TRY(
        vfl_hand_over(party, VFL_GUEST, VFL_ARBITER, "hessian-scale", &unit, 1, sizeof unit, err));
    if (arbiter) {
        vfl_scale(matrix, unit, matrix, c->size * c->size);
        VFL_TRY(vfl_metric_set(&c->session->metric, summary + 1, matrix, c->size, err));
        summary[0] = c->session->metric.least;
    }
    return vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "null-direction", summary, 1 + c->size,
                         sizeof *summary, err);
}

static vfl_status run_curvature(double *out, vfl_session *session, const vfl_request *request,
                                const vfl_curvature_task *task, double unit, vfl_error *err)
{
    curvature c;
    vfl_status status = start(&c, session, request, task, err);

    if (status == VFL_OK)
        status = find_curvature(out, &c, unit, err);
    vfl_matrix_free(&c.turned);
    vfl_arena_free(&c.arena);
    return status;
}

vfl_status vfl_ask_open_curvature(double *out, vfl_session *session, const vfl_curvature_task *task,
                                  vfl_error *err)
{
    const vfl_request request = request_for(VFL_ASK_CURVATURE, task, true);

    VFL_TRY(vfl_request_send(session->party, &request, err));
    return run_curvature(out, session, &request, task, 1, err);
}

vfl_status vfl_ask_metric(double *least, double *null, vfl_session *session,
                          const vfl_curvature_task *task, double unit, vfl_error *err)
{
    const vfl_request request = request_for(VFL_ASK_CURVATURE, task, false);
    const size_t size = vfl_design_columns(&session->designs[VFL_TRAINING]);
    double *summary = calloc(1 + size, sizeof *summary);

    if (summary == NULL)
        return vfl_no_memory(err);
    vfl_status status = vfl_request_send(session->party, &request, err);
    if (status == VFL_OK)
        status = run_curvature(summary, session, &request, task, unit, err);
    *least = summary[0];
    memcpy(null, summary + 1, size * sizeof *null);
    free(summary);
    return status;
}

vfl_status vfl_answer_curvature(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    return run_curvature(NULL, session, request, &(vfl_curvature_task){0}, 0, err);
}

vfl_status vfl_ask_newton_step(double *out, vfl_session *session, const double *gradient,
                               vfl_error *err)
{
    vfl_party *party = session->party;
    const size_t size = vfl_design_columns(&session->designs[VFL_TRAINING]);

    VFL_TRY(vfl_request_send(party, &(vfl_request){.kind = VFL_ASK_NEWTON_STEP}, err));
    if (party->job->two_party)
        return vfl_two_party_newton_step(out, &session->inverse, party, gradient, err);
    VFL_TRY(
        vfl_net_send(party->net, VFL_ARBITER, "hidden-gradient", gradient, size, sizeof *out, err));
    return vfl_net_receive(party->net, VFL_ARBITER, "newton-step", out, size, sizeof *out, err);
}

vfl_status vfl_answer_newton_step(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    vfl_net *net = session->party->net;
    const size_t size = session->metric.size;

    (void)request;
    if (session->inverse.size > 0)
        return vfl_two_party_newton_step(NULL, &session->inverse, session->party, NULL, err);
    if (size == 0)
        return vfl_bad_request(session->party, err);
    double *gradient = calloc(2 * size, sizeof *gradient);
    if (gradient == NULL)
        return vfl_no_memory(err);
    vfl_status status =
        vfl_net_receive(net, VFL_GUEST, "hidden-gradient", gradient, size, sizeof *gradient, err);
    vfl_metric_solve(&session->metric, gradient + size, gradient);
    if (status == VFL_OK)
        status = vfl_net_send(net, VFL_GUEST, "newton-step", gradient + size, size,
                              sizeof *gradient, err);
    free(gradient);
    return status;
}

static size_t count_clusters(const vfl_design *design)
{
    size_t clusters = design->rows;

    for (size_t i = 1; i < design->rows && design->own.group != NULL; i++)
        clusters -= design->own.group[i] == design->own.group[i - 1];
    return clusters;
}

/* Add the residuals times one of the owner's columns to their clusters' sums. */
static vfl_status sum_column(vfl_i128 *sums, curvature *c, size_t owner, size_t column,
                             vfl_error *err)
{
    const size_t rows = c->design->rows;
    const uint32_t *group = c->design->own.group;
    vfl_i128 *products = c->session->scratch[0];
    const vfl_weighing by = {.owner = owner,
                             .factors = owner == c->party->self ? c->task.u + column * rows : NULL,
                             .whole_bits = (unsigned)ilogb((double)rows) / 2 + 2,
                             .fraction_bits = COLUMN_BITS,
                             .result_bits = VFL_SHARE_BITS + 24};

    memcpy(products, c->session->losses, rows * sizeof *products);
    VFL_TRY(vfl_weigh_shares(c->party, products, rows, by, err));
    for (size_t i = 0; i < rows && vfl_has_data(c->party); i++) {
        sums += i > 0 && (group == NULL || group[i] != group[i - 1]);
        *sums += (products[i] + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS;
    }
    return VFL_OK;
}

static vfl_status share_meat(vfl_shared_matrix *out, curvature *c, vfl_error *err)
{
    const size_t clusters = c->request->count, own = vfl_has_data(c->party) ? clusters : 0;

    if (vfl_has_data(c->party) && clusters != count_clusters(c->design))
        return vfl_bad_request(c->party, err);
    vfl_i128 *shares = VFL_NEW(&c->arena, vfl_i128, (own * c->size));
    VFL_TRY(new_matrix(out, c, err));
    for (size_t owner = VFL_GUEST; owner < c->party->job->party_count; owner++)
        for (size_t j = 0; j < c->design->blocks[owner].columns; j++)
            VFL_TRY(sum_column(shares + (vfl_columns_before(c->design, owner) + j) * own, c, owner,
                               j, err));
    return vfl_scheme_of(c->party)->square(out, c->party, (vfl_cluster_gradients){clusters, shares},
                                           err);
}

/* A host's go after those of the run's earlier models. */
static vfl_status make_room_for_variances(double **out, curvature *c, vfl_error *err)
{
    vfl_session *session = c->session;
    double *all = realloc(session->variances, (session->variance_count + c->own + 1) * sizeof *all);

    if (all == NULL)
        return vfl_no_memory(err);
    session->variances = all;
    *out = all + session->variance_count;
    session->variance_count += c->request->options & VFL_SHARED ? c->own : 0;
    return VFL_OK;
}

static vfl_status find_variances(vfl_variance_request *asked, curvature *c, vfl_error *err)
{
    const bool guest = c->party->self == VFL_GUEST, robust = c->request->options & VFL_ROBUST;
    const double *centring = guest ? asked->centring : c->design->own.centring;
    double *turned = VFL_NEW(&c->arena, double, c->own);
    vfl_variance_task task = {.design = c->design,
                              .queries = c->map,
                              .centring = turned,
                              .shared = c->request->options & VFL_SHARED,
                              .variances = asked->variances};

    if (!c->task.weighted || c->task.rows.span.count < c->design->rows)
        return vfl_bad_request(c->party, err);
    VFL_TRY(share_hessian(&task.hessian, c, err));
    if (robust)
        VFL_TRY(share_meat(&task.meat, c, err));
    if (c->opened) {
        VFL_TRY(vfl_open_matrix(asked->hessian, c->party, VFL_GUEST, task.hessian, err));
        return robust ? vfl_open_matrix(asked->meat, c->party, VFL_GUEST, task.meat, err) : VFL_OK;
    }
    for (size_t j = 0; j < c->own && centring != NULL; j++)
        vfl_add_scaled(turned, centring[j], c->map + j * c->own, c->own);
    if (!guest)
        VFL_TRY(make_room_for_variances(&task.variances, c, err));
    VFL_TRY(vfl_scheme_of(c->party)->variances(&task, err));
    asked->rank = task.rank;
    return VFL_OK;
}

static vfl_status run_variances(vfl_variance_request *asked, vfl_session *session,
                                const vfl_request *request, const vfl_curvature_task *task,
                                vfl_error *err)
{
    curvature c;
    vfl_status status = start(&c, session, request, task, err);

    if (status == VFL_OK)
        status = find_variances(asked, &c, err);
    vfl_matrix_free(&c.turned);
    vfl_arena_free(&c.arena);
    return status;
}

vfl_status vfl_ask_variances(vfl_variance_request *asked, vfl_session *session,
                             const vfl_curvature_task *task, vfl_error *err)
{
    const vfl_design *design = &session->designs[VFL_TRAINING];
    vfl_request request = request_for(VFL_ASK_VARIANCES, task, vfl_design_is_open(design));

    request.options |= asked->robust ? VFL_ROBUST : 0;
    request.options |= asked->shared ? VFL_SHARED : 0;
    request.count = asked->robust ? count_clusters(design) : 0;
    VFL_TRY(vfl_request_send(session->party, &request, err));
    return run_variances(asked, session, &request, task, err);
}

vfl_status vfl_answer_variances(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    return run_variances(&(vfl_variance_request){0}, session, request, &(vfl_curvature_task){0},
                         err);
}
