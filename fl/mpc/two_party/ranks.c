/* Metrics between two parties. For each outcome, the guest gets a shuffled list that has a coarse
 * score and a tag for each row.
 *
 * 1. The guest scales the host's coefficients, so that a cell is a sixteenth of the scores' spread.
 *    No request shows that unit. It clamps its own most extreme scores, so that none of them marks
 *    a row.
 * 2. A look-up turns each shared score into shares of its *level*: a step of a quarter of the
 *    spread, within four spreads of the middle. Rows that are not used all get one level.
 * 3. A tag (core/privacy/tags.h) stands for a row's class, month, segments and weight, and is of at
 * least VFL_LEAST_PEOPLE people. Tags and levels are shuffled in an order that the host draws.
 * 4. The guest has only an estimate of the spread, which a few far scores can inflate. If the list
 *    shows that the levels were much too wide, it starts again with narrower ones.
 *
 * So the guest learns how each crowd's coarse scores are spread, and not whose any of them is. It
 * can guess by matching them to its own scores. That works where the host's part is small beside a
 * level, and then says little of that part; it fails where that part is large. In between, a small
 * crowd gives a hint of it, no finer than a level. The host receives only transfers. It learns
 * whether a few of its scores are so far out that they must be clamped, and whether the guest
 * starts again.
 *
 * Levels and tags cost a little AUC, so the guest rounds its own model's scores, and its
 * challengers', in the very same way, and a host that adds nothing changes nothing. For the gain's
 * interval, a second look-up shares each row's influence, and only the sum of the people's squares
 * is opened. The guest then moves its shares from its own model to its best challenger, and that
 * sum is opened too. */
#include "fl/mpc/ranks.h"
#include "core/metrics/influence.h"
#include "core/privacy/crowd.h"
#include "core/privacy/tags.h"
#include "core/solver/vector.h"
#include "fl/mpc/range.h"
#include "fl/mpc/scores.h"
#include "fl/mpc/two_party/rank_steps.h"
#include "fl/mpc/two_party/segments.h"

#include <stdlib.h>
#include <string.h>

#define LEVELS (1 << VFL_LEVEL_BITS)
#define CELLS_A_SPREAD 16
#define MOST_OWN 0x1p20 /* cells */
#define RANGE_STEP 4
#define MOST_TRIES 3
#define HELD_OUT_SAMPLE_ROWS 262143
#define INFLUENCE_UNIT 0x1p-31 /* times the number of outcomes; squares that sum to under 4 fit */

/* One outcome at a time, the guest ranks the joint model, the baseline, and each challenger. */
enum {
    JOINT,
    BASELINE,
    FIRST_CHALLENGER,
    MODELS = FIRST_CHALLENGER + VFL_CHALLENGERS
};

typedef struct {
    vfl_session *session;
    const vfl_ranking *task;
    vfl_arena *arena;
    vfl_request request;
    size_t outcome;
    vfl_labels labels; /* of that outcome alone */
    vfl_tagging tagging;
    vfl_tag_shares segments;
    vfl_leveling rows;
    /* The sampled rows, as their tags have them, and then the unmatched ones as they are. */
    vfl_score_list list;
    uint32_t *tags; /* of the list's entries */
    /* The weight of the other rows at each level of the joint model, and then of the events. */
    double totals[2 * LEVELS];
    double *sorted; /* room for a number a row */
    vfl_gain_squares gains;
    bool withheld; /* a view of some outcome has got no figures */
} ranking;

/* How scores become cells. */
typedef struct {
    double lowest, highest; /* the guest's scores are clamped to these */
    double median, spread;
    double centre, cell;
} scale;

static vfl_status tag_sample(ranking *r, vfl_error *err)
{
    const vfl_score_list *all = &r->task->list;
    const size_t count = r->request.count, shown = r->session->designs[r->task->design].rows;
    const size_t listed = count + all->target.rows - shown;
    vfl_score_list *list = &r->list;

    *list = (vfl_score_list){.target = {.rows = listed,
                                        .y = VFL_NEW(r->arena, double, listed),
                                        .weight = VFL_NEW(r->arena, double, listed)},
                             .scores = VFL_NEW(r->arena, double, listed),
                             .view = VFL_NEW(r->arena, uint8_t, listed)};
    r->sorted = VFL_NEW(r->arena, double, count);
    r->tags = VFL_NEW(r->arena, uint32_t, listed);
    uint8_t *segments = VFL_NEW(r->arena, uint8_t, (all->segment_columns * count));
    const vfl_tag_request request = {
        .target = {.rows = count, .y = list->target.y, .weight = list->target.weight},
        .view = list->view,
        .segments = segments,
        .segment_columns = all->segment_columns,
        .person = vfl_number_ranked_people(r->arena, r->session, &r->request),
        .classes = r->labels.family == VFL_BINOMIAL && !r->labels.proportions,
        .least_people = r->task->guarded ? VFL_LEAST_PEOPLE : 1};
    VFL_TRY(vfl_arena_check(r->arena, err));
    for (size_t i = 0; i < listed; i++) {
        const size_t row =
            i < count ? vfl_ranked_row(r->session, &r->request, i) : i - count + shown;
        const double y = all->target.y[row];
        list->target.y[i] = isnan(y) ? y : vfl_labels_response(r->task->labels, r->outcome, y);
        list->target.weight[i] = all->target.weight != NULL ? all->target.weight[row] : 1;
        if (i < count)
            list->target.weight[i] *= (double)shown / (double)count;
        else
            list->scores[i] = all->scores[r->outcome * all->target.rows + row];
        list->view[i] = all->view[row];
    }
    for (size_t c = 0; c < all->segment_columns; c++)
        for (size_t i = 0; i < count; i++)
            segments[c * count + i] =
                all->segments[c * all->target.rows + vfl_ranked_row(r->session, &r->request, i)];
    VFL_TRY(vfl_tag_rows(&r->tagging, r->arena, &request, err));
    return vfl_share_out_tags(&r->segments, r->arena, &request, &r->tagging, &r->task->views, err);
}

/* One of the task's lists of scores, at a sampled row. */
static double score_at(const ranking *r, const double *scores, size_t i)
{
    return scores[r->outcome * r->task->list.target.rows +
                  vfl_ranked_row(r->session, &r->request, i)];
}

/* Where the scores of the sampled rows with a tag lie, once they are in the list. */
static scale statistics_list(const ranking *r)
{
    double *sorted = r->sorted;
    size_t count = 0;

    for (size_t i = 0; i < r->request.count; i++)
        if (!isnan(r->list.target.y[i]))
            sorted[count++] = r->list.scores[i];
    if (count == 0)
        return (scale){0};
    qsort(sorted, count, sizeof *sorted, vfl_compare_numbers);
    const size_t crowd = vfl_min(VFL_LEAST_PEOPLE, count / 8);
    const double lowest = sorted[crowd], highest = sorted[count - 1 - crowd];
    /* The quartiles of a normal distribution are 1.35 deviations apart. They may also be equal. */
    const double quartiles = sorted[count * 3 / 4] - sorted[count / 4];
    return (scale){.lowest = r->task->guarded ? lowest : -INFINITY,
                   .highest = r->task->guarded ? highest : INFINITY,
                   .median = sorted[count / 2],
                   .spread = fmax(quartiles / 1.35, fmin(highest - lowest, 8) / 6)};
}

/* The same for one of the task's lists of scores. */
static scale statistics_scores(const ranking *r, const double *scores)
{
    for (size_t i = 0; i < r->request.count; i++) {
        r->list.target.y[i] = r->tagging.tags[r->tagging.of_row[i]].y;
        r->list.scores[i] = score_at(r, scores, i);
    }
    return statistics_list(r);
}

static unsigned level_width(const ranking *r)
{
    return r->task->guarded ? 4 : 2;
}

/* A score of 0, which divides the predicted classes, lies between two levels. */
static void set_cell(scale *s, const ranking *r, double spread)
{
    s->cell = fmax(spread, 1e-6) / CELLS_A_SPREAD;
    s->centre = s->cell * level_width(r) * rint(s->median / s->cell / level_width(r));
}

static double in_cells(const scale *s, double score)
{
    const double cells = (fmin(fmax(score, s->lowest), s->highest) - s->centre) / s->cell;

    return fmin(fmax(cells, -MOST_OWN), MOST_OWN);
}

static void set_entry(const ranking *r, size_t i, uint32_t tag, size_t level, const scale *s)
{
    const double cells = ((double)level + 0.5) * level_width(r) - VFL_LEVEL_REACH;

    r->tags[i] = tag;
    r->list.target.y[i] = r->tagging.tags[tag].y;
    r->list.target.weight[i] = r->tagging.tags[tag].weight;
    r->list.view[i] = r->tagging.tags[tag].view;
    r->list.scores[i] = s->centre + s->cell * cells;
}

/* Share the host's scores in cells, and bound them. */
static vfl_status share_cells(ranking *r, const scale *s, vfl_error *err)
{
    const vfl_design *design = &r->session->designs[r->task->design];
    const size_t columns = design->blocks[VFL_FIRST_HOST].columns;
    double *v = VFL_NEW(r->arena, double, columns);
    uint32_t range = VFL_UNCLAMPED_RANGE;
    bool holds = false;

    VFL_TRY(vfl_arena_check(r->arena, err));
    vfl_scale(v, r->task->unit / s->cell, r->task->v + r->outcome * columns, columns);
    VFL_TRY(vfl_ask_spaced_scores(r->session, r->task->design, r->request.count, v, err));
    while (range < vfl_loose_range(design, v) && range * RANGE_STEP <= VFL_MAX_SCORE_RANGE) {
        VFL_TRY(vfl_ask_range(&holds, r->session, range, 0, err));
        if (holds)
            break;
        range *= RANGE_STEP;
    }
    r->request.range = range;
    return VFL_OK;
}

static vfl_status open_list(ranking *r, const scale *s, vfl_error *err)
{
    vfl_party *party = r->session->party;
    double *own = VFL_NEW(r->arena, double, r->request.count);
    uint32_t *opened = NULL;

    VFL_TRY(vfl_arena_check(r->arena, err));
    for (size_t i = 0; i < r->request.count; i++)
        own[i] = in_cells(s, score_at(r, r->task->list.scores, i));
    VFL_TRY(share_cells(r, s, err));
    r->rows = vfl_leveling_of(r->session, &r->request);
    r->rows.scores.own = own;
    r->rows.width = level_width(r);
    r->rows.tags = r->tagging.of_row;
    VFL_TRY(vfl_request_send(party, &r->request, err));
    VFL_TRY(vfl_list_levels(&opened, &r->rows, r->arena, r->session, &r->request, err));

    memset(r->totals, 0, sizeof r->totals);
    for (size_t i = 0; i < r->request.count; i++) {
        const uint32_t tag = opened[i] % (1 << VFL_TAG_BITS), level = opened[i] >> VFL_TAG_BITS;
        if (tag >= r->tagging.count || level >= LEVELS)
            return vfl_out_of_range(party, VFL_FIRST_HOST, "shuffled-levels", err);
        set_entry(r, i, tag, level, s);
        if (tag == 0)
            continue;
        r->totals[level] += r->list.target.weight[i] * (1 - r->list.target.y[i]);
        r->totals[LEVELS + level] += r->list.target.weight[i] * r->list.target.y[i];
    }
    return VFL_OK;
}

/* Make the list that of the joint model. */
static vfl_status list_joint(ranking *r, scale *s, vfl_error *err)
{
    *s = statistics_scores(r, r->task->list.scores);
    double spread = hypot(s->spread, r->task->unit * r->task->host_spreads[r->outcome]);

    for (size_t tries = 0; tries < MOST_TRIES; tries++) {
        set_cell(s, r, spread);
        VFL_TRY(open_list(r, s, err));
        const scale seen = statistics_list(r);
        if (seen.spread >= spread / 2 || r->tagging.count == 1)
            break;
        spread = fmax(seen.spread, spread / 8);
        s->median = seen.median;
    }
    return VFL_OK;
}

/* Make it that of a baseline, in the rows' own order. One of about the joint model's spread gets
 * the very same levels. Any other gets those that it would have with no host. */
static void list_baseline(const ranking *r, const double *scores, const scale *joint)
{
    const double joint_spread = joint->cell * CELLS_A_SPREAD;
    scale s = statistics_scores(r, scores);

    const bool alike = s.spread > 0.7 * joint_spread && 0.7 * s.spread < joint_spread;
    set_cell(&s, r, alike ? joint_spread : s.spread);
    for (size_t i = 0; i < r->request.count; i++) {
        const size_t level = vfl_level_of(&r->rows, i, in_cells(&s, score_at(r, scores, i)));
        set_entry(r, i, r->tagging.of_row[i], level, &s);
    }
}

typedef struct {
    const vfl_target *target;
    double joint[2 * LEVELS]; /* the influence of a unit of weight, laid out as the totals */
    const double *baseline;   /* by row */
    double unit;
} influences;

static void fill_gains(const void *context, int64_t *gains, size_t row)
{
    const influences *of = context;
    const double y = of->target->y[row], weight = of->target->weight[row];

    for (size_t level = 0; level < LEVELS; level++) {
        const double joint = weight * ((1 - y) * of->joint[level] + y * of->joint[LEVELS + level]);
        gains[level] = isnan(y) ? 0 : llrint((joint - of->baseline[row]) / of->unit);
    }
}

static double influence_unit(const vfl_ranking *task)
{
    return INFLUENCE_UNIT * (double)vfl_labels_outcomes(task->labels);
}

/* Share each row's influence on the gain in AUC, given those on the others' AUCs. */
static vfl_status share_gains(ranking *r, const double *baseline, const double *challenger,
                              vfl_error *err)
{
    vfl_request request = r->request;
    double y[2 * LEVELS], levels[2 * LEVELS];
    const vfl_target by_level = {.rows = VFL_COUNT(y), .y = y, .weight = r->totals};
    influences of = {
        .target = &r->list.target, .baseline = baseline, .unit = influence_unit(r->task)};

    for (size_t at = 0; at < VFL_COUNT(y); at++) {
        y[at] = at >= LEVELS;
        levels[at] = (double)(at % LEVELS);
    }
    VFL_TRY(vfl_add_auc_influences(of.joint, 1, &r->labels, &by_level, levels, err));
    for (size_t at = 0; at < VFL_COUNT(y); at++)
        of.joint[at] /= r->totals[at] > 0 ? r->totals[at] : 1;
    for (size_t i = 0; i < r->request.count; i++)
        r->gains.moves[i] += llrint((baseline[i] - challenger[i]) / of.unit);

    request.options = VFL_GROUPED;
    if (r->outcome > 0)
        request.options |= VFL_ADD;
    if (r->outcome + 1 == vfl_labels_outcomes(r->task->labels))
        request.options |= VFL_OPENED;
    VFL_TRY(vfl_request_send(r->session->party, &request, err));
    return vfl_share_influences(&r->gains, r->arena, r->session, &request, fill_gains, &of, err);
}

/* The metrics of the list as it stands. Segments are the last views, and follow from the tags. */
static vfl_status measure_list(vfl_metrics *out, vfl_arena *arena, const ranking *r,
                               vfl_views views, vfl_error *err)
{
    for (size_t view = r->segments.first_view; view < views.count; view++)
        views.band_share[view] = NAN;
    VFL_TRY(vfl_measure_views(out, arena, &r->labels, &r->list, &views, err));
    return vfl_measure_segments(out, arena, &r->labels, &r->list, r->tags, &r->segments, err);
}

/* Each sampled row's influence on the AUC of the list, which is in the rows' own order. */
static vfl_status find_influences(double **out, const ranking *r, vfl_error *err)
{
    vfl_target sample = r->list.target;

    sample.rows = r->request.count;
    *out = VFL_NEW(r->arena, double, sample.rows);
    VFL_TRY(vfl_arena_check(r->arena, err));
    return vfl_add_auc_influences(*out, 1, &r->labels, &sample, r->list.scores, err);
}

/* The model whose metrics a challenger has: itself, or the baseline. */
static size_t model_of(const vfl_ranking *task, size_t challenger)
{
    return task->challengers[challenger] == task->baseline ? BASELINE
                                                           : FIRST_CHALLENGER + challenger;
}

/* The scores of one of the guest's own models, or NULL if it need not be ranked. */
static const double *scores_of(const vfl_ranking *task, size_t model)
{
    if (model == BASELINE)
        return task->baseline;
    const size_t challenger = model - FIRST_CHALLENGER;
    return model_of(task, challenger) == model ? task->challengers[challenger] : NULL;
}

static vfl_status rank_all_guest_rows(vfl_metrics *out, vfl_arena *arena, const ranking *r,
                                      double band_share, const scale *joint, vfl_error *err)
{
    const vfl_views views = {.count = VFL_VIEW_ALL_GUEST_ROWS + 1, .band_share = {NAN, band_share}};
    vfl_metrics found[VFL_VIEW_ALL_GUEST_ROWS + 1];

    list_baseline(r, r->task->all_guest_rows_baseline, joint);
    VFL_TRY(vfl_measure_views(found, arena, &r->labels, &r->list, &views, err));
    *out = found[VFL_VIEW_ALL_GUEST_ROWS];
    return VFL_OK;
}

/* `out` gets each view's metrics for this outcome, model after model, with their arrays in `arena`.
 */
static vfl_status rank_outcome(vfl_metrics *out, vfl_arena *arena, ranking *r, vfl_error *err)
{
    const vfl_ranking *task = r->task;
    const size_t best = model_of(task, task->best_challenger);
    vfl_views views = task->views;
    double *influences_of[MODELS] = {NULL};
    scale s;

    VFL_TRY(tag_sample(r, err));
    for (size_t view = 0; view < views.count; view++)
        if ((r->tagging.lost[view] || r->segments.blurred[view]) &&
            !isnan(views.band_share[view])) {
            views.band_share[view] = NAN;
            r->withheld = true;
        }
    VFL_TRY(list_joint(r, &s, err));
    VFL_TRY(measure_list(out + JOINT * views.count, arena, r, views, err));

    const double share_of_all = views.band_share[VFL_VIEW_ALL_GUEST_ROWS];
    views.band_share[VFL_VIEW_ALL_GUEST_ROWS] = NAN;
    for (size_t model = BASELINE; model < MODELS; model++) {
        if (scores_of(task, model) == NULL)
            continue;
        list_baseline(r, scores_of(task, model), &s);
        VFL_TRY(measure_list(out + model * views.count, arena, r, views, err));
        if (task->paired && (model == BASELINE || model == best))
            VFL_TRY(find_influences(&influences_of[model], r, err));
    }
    if (task->all_guest_rows_baseline != NULL)
        VFL_TRY(rank_all_guest_rows(out + BASELINE * views.count + VFL_VIEW_ALL_GUEST_ROWS, arena,
                                    r, share_of_all, &s, err));
    return task->paired ? share_gains(r, influences_of[BASELINE], influences_of[best], err)
                        : VFL_OK;
}

/* One view's metrics, from each outcome's, which lie `stride` apart. */
static vfl_status join_outcomes(vfl_metrics *out, vfl_arena *arena, const vfl_metrics *each,
                                size_t outcomes, size_t stride, vfl_error *err)
{
    if (outcomes == 1) {
        *out = *each;
        return VFL_OK;
    }
    vfl_outcome_metrics *by_class = VFL_NEW(arena, vfl_outcome_metrics, outcomes);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t k = 0; k < outcomes; k++)
        by_class[k] = each[k * stride].overall;
    *out = vfl_metrics_unknown(&(vfl_target){0});
    vfl_metrics_set_classes(out, by_class, outcomes);
    return VFL_OK;
}

/* A view's metrics, and the other models' beside them. `found` points at its first outcome's. */
static vfl_status join_view(vfl_metrics *out, vfl_arena *arena, const vfl_ranking *task,
                            const vfl_metrics *found, vfl_error *err)
{
    const size_t outcomes = vfl_labels_outcomes(task->labels), views = task->views.count;
    vfl_metrics *rough[MODELS] = {NULL};

    VFL_TRY(join_outcomes(out, arena, found + JOINT * views, outcomes, MODELS * views, err));
    if (isnan(out->overall.gini))
        return VFL_OK;
    for (size_t model = BASELINE; model < MODELS; model++) {
        if (scores_of(task, model) == NULL)
            continue;
        rough[model] = VFL_NEW(arena, vfl_metrics, 1);
        VFL_TRY(vfl_arena_check(arena, err));
        VFL_TRY(join_outcomes(rough[model], arena, found + model * views, outcomes, MODELS * views,
                              err));
    }
    out->rough_baseline = rough[BASELINE];
    for (size_t c = 0; c < VFL_CHALLENGERS; c++)
        out->rough_challengers[c] = rough[model_of(task, c)];
    return VFL_OK;
}

vfl_status vfl_two_party_ask_ranks(vfl_metrics *out, vfl_arena *arena, vfl_arena *scratch,
                                   vfl_session *session, const vfl_ranking *task, vfl_error *err)
{
    const size_t outcomes = vfl_labels_outcomes(task->labels), views = task->views.count;
    const vfl_family_kind family = task->labels->family;
    const size_t stride = MODELS * views; /* between outcomes */
    vfl_metrics *found = VFL_NEW(scratch, vfl_metrics, (outcomes * stride));
    ranking r = {.session = session,
                 .task = task,
                 .request = {.kind = VFL_ASK_RANKS,
                             .design = task->design,
                             .count = vfl_min(session->designs[task->design].rows,
                                              task->held_out ? HELD_OUT_SAMPLE_ROWS
                                                             : VFL_LEAST_RANKED_ROWS)},
                 .labels = *task->labels};
    size_t ranked = 0; /* the outcomes that have an AUC, whose mean is the figure */

    r.gains.moves = VFL_NEW(scratch, int64_t, r.request.count);
    VFL_TRY(vfl_arena_check(scratch, err));
    if (family != VFL_BINOMIAL && family != VFL_POISSON && family != VFL_NEGATIVE_BINOMIAL)
        return VFL_OK;
    r.labels.classes.count = vfl_min(r.labels.classes.count, 2);
    for (size_t k = 0; k < outcomes; k++) {
        vfl_arena of_outcome = {0};
        r.arena = &of_outcome;
        r.outcome = k;
        const vfl_status status = rank_outcome(found + k * stride, arena, &r, err);
        vfl_arena_free(&of_outcome);
        VFL_TRY(status);
        if (!isnan(found[k * stride].overall.auc))
            ranked++;
    }
    if (r.withheld)
        vfl_note(session->party->notes,
                 "some %s rows get no AUC or bands: without an arbiter, each class needs %d people "
                 "in them, and in each month or segment",
                 task->held_out ? "held-out" : "training", VFL_LEAST_PEOPLE);

    for (size_t view = 0; view < views; view++)
        VFL_TRY(join_view(&out[view], arena, task, found + view, err));
    if (task->paired && ranked > 0) {
        const double unit = pow(influence_unit(task) / (double)ranked, 2);
        out->gain_squares = (double)r.gains.baseline_squares * unit;
        out->advantage_squares = (double)r.gains.challenger_squares * unit;
    }
    return VFL_OK;
}
