/* Metrics at the arbiter. It gets the summed scores with their labels, weights and views, in an
 * order that it does not know. It holds no id and no column to tie them to, and gives the guest
 * only the figures.
 *
 * The arbiter has shares of the scores in the rows' own order, and would recognise those. So it
 * first hands them on to the data parties, who shuffle theirs by the seed that it lacks, and add
 * fresh masks that cancel. Labels that are amounts are blurred, so that none can be recognised. A
 * host receives nothing but the requests. */
#include "fl/mpc/ranks.h"
#include "core/metrics/influence.h"
#include "core/paillier/fixed_point.h"
#include "core/transfer/shuffle.h"
#include "fl/mpc/scheme.h"
#include "fl/mpc/scores.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

#define LABEL_BITS 3 /* leading ones that are kept */
#define SCORE_BITS 64
#define MOST_OWN 0x1p30
#define TIE 0x1p-20    /* the shares of equal scores differ in their last bits */
#define PARALLEL 50000 /* rows that are worth a team of threads */

/* What the guest tells the arbiter alone. */
typedef struct {
    uint64_t unmatched, classes, weighted, paired, segment_columns;
    double unit, centre;
    vfl_views views;
} outline;

/* An exchange under way. Every party has the first five fields. */
typedef struct {
    vfl_session *session;
    vfl_party *party;
    vfl_arena *arena;
    size_t outcomes, rows; /* the design's */
    size_t listed;         /* with the unmatched ones, at the guest and the arbiter */
    uint32_t *order;       /* the data parties': the row at each place in the list */
    uint64_t *words, *masks;
} exchange;

static vfl_status start(exchange *out, vfl_arena *arena, vfl_session *session,
                        const vfl_request *request, size_t unmatched, vfl_error *err)
{
    vfl_party *party = session->party;
    const size_t rows = session->designs[request->design].rows, listed = rows + unmatched;

    *out = (exchange){.session = session,
                      .party = party,
                      .arena = arena,
                      .outcomes = request->models,
                      .rows = rows,
                      .listed = listed,
                      .order = VFL_NEW(arena, uint32_t, listed),
                      .words = VFL_NEW(arena, uint64_t, listed),
                      .masks = VFL_NEW(arena, uint64_t, listed)};
    VFL_TRY(vfl_arena_check(arena, err));
    party->uses++;
    if (!vfl_has_data(party))
        return VFL_OK;
    vfl_party_stream(party, out->words, rows * sizeof *out->words, &party->mask_seed, 0);
    randombytes_buf(out->words + rows, unmatched * sizeof *out->words);
    vfl_order_from_draws(out->order, out->words, 0, rows);
    vfl_order_from_draws(out->order, out->words, rows, listed);
    return VFL_OK;
}

/* The scores of the next outcome become the data parties', modulo 2^SCORE_BITS. A host then has
 * its shuffled shares in `words` under its mask, and the guest its own less all those masks. */
static vfl_status reshare(const exchange *x, vfl_error *err)
{
    vfl_party *party = x->party;
    const vfl_i128 *shares = x->session->scores;

    VFL_TRY(vfl_to_data_parties(party, x->session->scores, x->rows, SCORE_BITS, err));
    x->session->scored = false;
    party->uses++;
    if (!vfl_has_data(party))
        return VFL_OK;
#pragma omp parallel for if (x->rows > PARALLEL)
    for (size_t i = 0; i < x->rows; i++)
        x->words[i] = (uint64_t)shares[x->order[i]];
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        if (party->self != host && party->self != VFL_GUEST)
            continue;
        vfl_party_stream(party, x->masks, x->rows * sizeof *x->masks, &party->mask_seed, host);
        for (size_t i = 0; i < x->rows; i++)
            x->words[i] += party->self == host ? x->masks[i] : -x->masks[i];
    }
    return VFL_OK;
}

/* The figures of one view go to the guest, which has made room for them. */
static vfl_status pass_figures(vfl_metrics *metrics, const exchange *x, size_t classes,
                               vfl_error *err)
{
    vfl_party *party = x->party;
    const size_t by_class = x->outcomes > 1 ? x->outcomes : 0;
    double whole[] = {metrics->accuracy, metrics->gain_squares, metrics->advantage_squares};

    VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "metrics", whole, VFL_COUNT(whole),
                          sizeof *whole, err));
    VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "metrics", &metrics->overall, 1,
                          sizeof metrics->overall, err));
    if (by_class > 0)
        VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "metrics", metrics->by_class, by_class,
                              sizeof *metrics->by_class, err));
    if (classes > 0)
        VFL_TRY(vfl_hand_over(party, VFL_ARBITER, VFL_GUEST, "metrics", metrics->confusion,
                              classes * classes, sizeof *metrics->confusion, err));
    metrics->accuracy = whole[0];
    metrics->gain_squares = whole[1];
    metrics->advantage_squares = whole[2];
    if (whole[0] < 0 || whole[0] > 1 + 1e-9 || whole[1] < 0 || whole[2] < 0)
        return vfl_out_of_range(party, VFL_ARBITER, "metrics", err);
    for (size_t k = 0; k <= by_class; k++) {
        const vfl_outcome_metrics *figures = k == 0 ? &metrics->overall : &metrics->by_class[k - 1];
        if (figures->bin_count > VFL_COUNT(figures->bins) ||
            figures->roc_count > VFL_COUNT(figures->roc))
            return vfl_out_of_range(party, VFL_ARBITER, "metrics", err);
    }
    return VFL_OK;
}

/* The guest's part. */

static vfl_status send_scores(const exchange *x, const vfl_ranking *task, size_t outcome,
                              vfl_error *err)
{
    const vfl_design *design = &x->session->designs[task->design];
    const size_t columns = vfl_host_columns_before(design, x->party->job->party_count);
    const double *own = task->list.scores + outcome * x->listed;

    VFL_TRY(
        vfl_ask_scores(x->session, task->design, VFL_ALL_ROWS, task->v + outcome * columns, err));
    VFL_TRY(reshare(x, err));
    memset(x->words + x->rows, 0, (x->listed - x->rows) * sizeof *x->words);
#pragma omp parallel for if (x->listed > PARALLEL)
    for (size_t i = 0; i < x->listed; i++) {
        const double score = (own[x->order[i]] - task->centre) / task->unit;
        x->words[i] +=
            (uint64_t)vfl_to_fixed(fmax(fmin(score, MOST_OWN), -MOST_OWN), VFL_SHARE_BITS);
        /* The hosts' masks stay on a row that is not used. */
        if (isnan(task->list.target.y[x->order[i]]))
            x->words[i] = 0;
    }
    return vfl_net_send(x->party->net, VFL_ARBITER, "shuffled-scores", x->words, x->listed,
                        sizeof *x->words, err);
}

/* Rounded up or down by chance, so that means keep their value. */
static double blurred(double value, uint64_t chance)
{
    const double grain = value != 0 && !isnan(value) ? ldexp(1, ilogb(value) + 1 - LABEL_BITS) : 1;

    return grain * floor(value / grain + (double)(chance >> 11) * 0x1p-53);
}

static vfl_status send_shuffled(const exchange *x, const char *kind, const double *numbers,
                                bool blur, vfl_error *err)
{
    double *list = (double *)x->words;

    if (blur)
        randombytes_buf(x->masks, x->listed * sizeof *x->masks);
#pragma omp parallel for if (x->listed > PARALLEL)
    for (size_t i = 0; i < x->listed; i++)
        list[i] = blur ? blurred(numbers[x->order[i]], x->masks[i]) : numbers[x->order[i]];
    return vfl_net_send(x->party->net, VFL_ARBITER, kind, list, x->listed, sizeof *list, err);
}

static vfl_status send_views(const exchange *x, const char *kind, const uint8_t *of_row,
                             vfl_error *err)
{
    uint8_t *views = (uint8_t *)x->words;

    for (size_t i = 0; i < x->rows; i++)
        views[i] = of_row[x->order[i]];
    return vfl_net_send(x->party->net, VFL_ARBITER, kind, views, x->rows, 1, err);
}

static vfl_status send_labels(const exchange *x, const vfl_ranking *task, vfl_error *err)
{
    const vfl_target *target = &task->list.target;

    VFL_TRY(send_shuffled(x, "shuffled-labels", target->y, task->labels->classes.count == 0, err));
    if (target->weight != NULL)
        VFL_TRY(send_shuffled(x, "shuffled-weights", target->weight, false, err));
    for (size_t c = 0; c < task->list.segment_columns; c++)
        VFL_TRY(send_views(x, "shuffled-segments", task->list.segments + c * x->listed, err));
    if (task->views.count > VFL_FIRST_SLICE + task->views.segments)
        VFL_TRY(send_views(x, "shuffled-months", task->list.view, err));
    return VFL_OK;
}

/* Each row's influence on the AUC of a model that the guest has by itself. */
static vfl_status send_influences(const exchange *x, const vfl_ranking *task, const double *scores,
                                  vfl_error *err)
{
    double *influences = VFL_NEW(x->arena, double, x->listed);

    VFL_TRY(vfl_arena_check(x->arena, err));
    const vfl_target joined = vfl_view_target((double *)x->masks, &task->list, VFL_VIEW_JOINED);
    VFL_TRY(vfl_add_auc_influences(influences, 1, task->labels, &joined, scores, err));
    return send_shuffled(x, "shuffled-baseline", influences, false, err);
}

/* Each row's person. People are numbered as they first appear in the list. */
static vfl_status send_people(const exchange *x, const vfl_ranking *task, vfl_error *err)
{
    const uint32_t *group = x->session->designs[task->design].own.group;
    uint32_t *first_row = VFL_NEW(x->arena, uint32_t, x->rows);
    uint32_t *people = VFL_NEW(x->arena, uint32_t, x->rows);
    uint32_t *number = VFL_NEW(x->arena, uint32_t, x->rows); /* from 1, by first row */
    uint32_t count = 0;

    VFL_TRY(vfl_arena_check(x->arena, err));
    const vfl_target joined = vfl_view_target((double *)x->masks, &task->list, VFL_VIEW_JOINED);
    for (uint32_t row = 0; row < x->rows; row++) {
        const bool same = row > 0 && group != NULL && group[row] == group[row - 1];
        first_row[row] = same ? first_row[row - 1] : row;
    }
    for (size_t i = 0; i < x->rows; i++) {
        uint32_t *person = &number[first_row[x->order[i]]];
        if (isnan(joined.y[x->order[i]]))
            continue;
        if (*person == 0)
            *person = ++count;
        people[i] = *person - 1;
    }
    return vfl_net_send(x->party->net, VFL_ARBITER, "shuffled-people", people, x->rows,
                        sizeof *people, err);
}

vfl_status vfl_arbiter_ask_ranks(vfl_metrics *out, vfl_arena *arena, vfl_arena *scratch,
                                 vfl_session *session, const vfl_ranking *task, vfl_error *err)
{
    const size_t classes = task->labels->classes.count;
    const vfl_request request = {.kind = VFL_ASK_RANKS,
                                 .design = task->design,
                                 .models = (uint32_t)vfl_labels_outcomes(task->labels)};
    const outline told = {.unmatched = task->list.target.rows - session->designs[task->design].rows,
                          .classes = classes,
                          .weighted = task->list.target.weight != NULL,
                          .paired = task->paired,
                          .segment_columns = task->list.segment_columns,
                          .unit = task->unit,
                          .centre = task->centre,
                          .views = task->views};
    exchange x;

    VFL_TRY(vfl_request_send(session->party, &request, err));
    VFL_TRY(
        vfl_net_send(session->party->net, VFL_ARBITER, "list-outline", &told, 1, sizeof told, err));
    VFL_TRY(start(&x, scratch, session, &request, told.unmatched, err));
    for (size_t k = 0; k < x.outcomes; k++)
        VFL_TRY(send_scores(&x, task, k, err));
    VFL_TRY(send_labels(&x, task, err));
    if (task->paired) {
        VFL_TRY(send_people(&x, task, err));
        VFL_TRY(send_influences(&x, task, task->baseline, err));
        VFL_TRY(send_influences(&x, task, task->challengers[task->best_challenger], err));
    }

    for (size_t view = 0; view < task->views.count; view++) {
        if (isnan(task->views.band_share[view]))
            continue;
        if (x.outcomes > 1)
            out[view].by_class = VFL_NEW(arena, vfl_outcome_metrics, x.outcomes);
        if (classes > 0)
            out[view].confusion = VFL_NEW(arena, double, (classes * classes));
        VFL_TRY(vfl_arena_check(arena, err));
        VFL_TRY(pass_figures(&out[view], &x, classes, err));
    }
    return VFL_OK;
}

/* The others' parts. Within the exchange, the guest asks for each outcome's scores in turn. */

static vfl_status answer_scores(const exchange *x, const vfl_request *ranks, vfl_error *err)
{
    vfl_request request;

    VFL_TRY(vfl_request_receive(&request, x->party, err));
    if (request.kind != VFL_ASK_SCORES || request.design != ranks->design ||
        request.part != VFL_ALL_ROWS)
        return vfl_bad_request(x->party, err);
    VFL_TRY(vfl_answer_scores(x->session, &request, err));
    return reshare(x, err);
}

static vfl_status answer_as_host(vfl_arena *arena, vfl_session *session, const vfl_request *request,
                                 vfl_error *err)
{
    exchange x;

    VFL_TRY(start(&x, arena, session, request, 0, err));
    for (size_t k = 0; k < x.outcomes; k++) {
        VFL_TRY(answer_scores(&x, request, err));
        VFL_TRY(vfl_net_send(x.party->net, VFL_ARBITER, "shuffled-scores", x.words, x.rows,
                             sizeof *x.words, err));
    }
    return VFL_OK;
}

static vfl_status receive_outline(outline *out, vfl_labels *labels, vfl_party *party,
                                  const vfl_request *request, vfl_error *err)
{
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "list-outline", out, 1, sizeof *out, err));
    *labels = (vfl_labels){.family = party->job->model.family,
                           .classes.count = out->classes,
                           .parameter = vfl_job_distribution(party->job).parameter};
    bool valid = out->unmatched <= INT32_MAX && out->views.count <= VFL_MAX_VIEWS &&
                 out->segment_columns <= VFL_MAX_SEGMENT_COLUMNS &&
                 vfl_labels_outcomes(labels) == request->models &&
                 (labels->family == VFL_BINOMIAL ? out->classes >= 2 : out->classes == 0) &&
                 isfinite(out->unit) && isfinite(out->centre);
    for (size_t view = 0; view < VFL_MAX_VIEWS; view++)
        valid &= !(out->views.band_share[view] < 0);
    return valid ? VFL_OK : vfl_out_of_range(party, VFL_GUEST, "list-outline", err);
}

static vfl_status receive_scores(double *out, const exchange *x, const outline *told,
                                 vfl_error *err)
{
    vfl_net *net = x->party->net;

    VFL_TRY(vfl_net_receive(net, VFL_GUEST, "shuffled-scores", x->words, x->listed,
                            sizeof *x->words, err));
    for (size_t host = VFL_FIRST_HOST; host < x->party->job->party_count; host++) {
        VFL_TRY(vfl_net_receive(net, host, "shuffled-scores", x->masks, x->rows, sizeof *x->masks,
                                err));
        for (size_t i = 0; i < x->rows; i++)
            x->words[i] += x->masks[i];
    }
    for (size_t i = 0; i < x->listed; i++) {
        const double score = (double)(int64_t)x->words[i] * ldexp(1, -VFL_SHARE_BITS);
        out[i] = told->centre + told->unit * TIE * rint(score / TIE);
    }
    return VFL_OK;
}

static vfl_status receive_labels(const vfl_score_list *list, const exchange *x, const outline *told,
                                 vfl_error *err)
{
    vfl_net *net = x->party->net;
    double *y = list->target.y;

    VFL_TRY(vfl_net_receive(net, VFL_GUEST, "shuffled-labels", y, x->listed, sizeof *y, err));
    for (size_t i = 0; i < x->listed && told->classes > 0; i++)
        if (y[i] < 0 || y[i] > (double)told->classes - 1 ||
            (told->classes > 2 && y[i] > floor(y[i])))
            return vfl_out_of_range(x->party, VFL_GUEST, "shuffled-labels", err);
    if (told->weighted)
        VFL_TRY(vfl_net_receive(net, VFL_GUEST, "shuffled-weights", list->target.weight, x->listed,
                                sizeof(double), err));
    for (size_t c = 0; c < list->segment_columns; c++)
        VFL_TRY(vfl_net_receive(net, VFL_GUEST, "shuffled-segments", list->segments + c * x->listed,
                                x->rows, 1, err));
    if (told->views.count > VFL_FIRST_SLICE + told->views.segments)
        VFL_TRY(vfl_net_receive(net, VFL_GUEST, "shuffled-months", list->view, x->rows, 1, err));
    memset(list->view + x->rows, VFL_VIEW_ALL_GUEST_ROWS, x->listed - x->rows);
    return VFL_OK;
}

/* The squares of a difference of AUCs: the list's, whose `influences` these are, less that of the
 * model that the guest sends next. */
static vfl_status find_squares(double *out, const exchange *x, const double *influences,
                               const uint32_t *people, vfl_error *err)
{
    double *others = (double *)x->words;
    double *by_person = VFL_NEW(x->arena, double, x->rows);

    VFL_TRY(vfl_arena_check(x->arena, err));
    VFL_TRY(vfl_net_receive(x->party->net, VFL_GUEST, "shuffled-baseline", others, x->listed,
                            sizeof *others, err));
    for (size_t i = 0; i < x->rows; i++) {
        if (people[i] >= x->rows || !isfinite(influences[i] - others[i]))
            return vfl_out_of_range(x->party, VFL_GUEST, "shuffled-baseline", err);
        by_person[people[i]] += influences[i] - others[i];
    }
    *out = vfl_squares_by_person(by_person, NULL, x->rows);
    return VFL_OK;
}

/* The joined rows' squares, against the guest's baseline and then its best challenger. */
static vfl_status compare(vfl_metrics *out, const exchange *x, const vfl_labels *labels,
                          const vfl_score_list *list, vfl_error *err)
{
    double *influences = VFL_NEW(x->arena, double, x->listed);
    uint32_t *people = VFL_NEW(x->arena, uint32_t, x->rows);

    VFL_TRY(vfl_arena_check(x->arena, err));
    VFL_TRY(vfl_net_receive(x->party->net, VFL_GUEST, "shuffled-people", people, x->rows,
                            sizeof *people, err));
    const vfl_target joined = vfl_view_target((double *)x->masks, list, VFL_VIEW_JOINED);
    VFL_TRY(vfl_add_auc_influences(influences, 1, labels, &joined, list->scores, err));
    VFL_TRY(find_squares(&out->gain_squares, x, influences, people, err));
    return find_squares(&out->advantage_squares, x, influences, people, err);
}

static vfl_status answer_as_arbiter(vfl_arena *arena, vfl_session *session,
                                    const vfl_request *request, vfl_error *err)
{
    vfl_labels labels;
    outline told;
    exchange x;

    VFL_TRY(receive_outline(&told, &labels, session->party, request, err));
    VFL_TRY(start(&x, arena, session, request, told.unmatched, err));
    vfl_metrics *found = VFL_NEW(arena, vfl_metrics, VFL_MAX_VIEWS);
    vfl_score_list list = {.target = {.rows = x.listed, .y = VFL_NEW(arena, double, x.listed)},
                           .scores = VFL_NEW(arena, double, (x.outcomes * x.listed)),
                           .view = VFL_NEW(arena, uint8_t, x.listed),
                           .segments = VFL_NEW(arena, uint8_t, (told.segment_columns * x.listed)),
                           .segment_columns = told.segment_columns};
    if (told.weighted)
        list.target.weight = VFL_NEW(arena, double, x.listed);
    VFL_TRY(vfl_arena_check(arena, err));

    for (size_t k = 0; k < x.outcomes; k++) {
        VFL_TRY(answer_scores(&x, request, err));
        VFL_TRY(receive_scores(list.scores + k * x.listed, &x, &told, err));
    }
    VFL_TRY(receive_labels(&list, &x, &told, err));
    VFL_TRY(vfl_measure_views(found, arena, &labels, &list, &told.views, err));
    if (told.paired)
        VFL_TRY(compare(&found[VFL_VIEW_JOINED], &x, &labels, &list, err));
    for (size_t view = 0; view < told.views.count; view++)
        if (!isnan(told.views.band_share[view]))
            VFL_TRY(pass_figures(&found[view], &x, told.classes, err));
    return VFL_OK;
}

vfl_status vfl_arbiter_answer_ranks(vfl_arena *scratch, vfl_session *session,
                                    const vfl_request *request, vfl_error *err)
{
    if (session->designs[request->design].party == NULL || request->models == 0 ||
        request->models > VFL_MAX_CLASSES)
        return vfl_bad_request(session->party, err);
    if (session->party->self == VFL_ARBITER)
        return answer_as_arbiter(scratch, session, request, err);
    return answer_as_host(scratch, session, request, err);
}
