#include "core/metrics/metrics.h"

#include "core/metrics/rank.h"

#include <math.h>
#include <stdlib.h>

#define PARALLEL_ROWS 50000 /* fewer do not repay the threads */

static const vfl_outcome_metrics undefined = {
    .auc = NAN,
    .gini = NAN,
    .ks = NAN,
    .log_loss = NAN,
    .brier = NAN,
    .rmse = NAN,
    .r2 = NAN,
    .deviance = NAN,
};

/* Weighted sums over some rows. */
typedef struct {
    double weight, y, prediction, squared_error, deviance;
} sums;

static double ratio(double above, double below)
{
    return below != 0 ? above / below : NAN;
}

/* 0 for a row without a label. */
static double weight_of(const vfl_target *target, size_t row)
{
    if (isnan(target->y[row]))
        return 0;
    return target->weight != NULL ? target->weight[row] : 1;
}

/* The sum of squares about the mean, by Welford's method, which is exactly 0 for equal labels. */
static double total_squares(const vfl_target *target)
{
    double total = 0, mean = 0, squares = 0;

    for (size_t i = 0; i < target->rows; i++) {
        const double weight = weight_of(target, i);
        if (weight == 0)
            continue;
        const double step = target->y[i] - mean;
        total += weight;
        mean += step * (weight / total);
        squares += weight * step * (target->y[i] - mean);
    }
    return squares;
}

/* Add up the rows from `first` that have its score, and give the row after them. */
static size_t sum_tie(double *weight, double *events, const vfl_ranked *rows, size_t count,
                      size_t first)
{
    size_t i = first;

    *weight = *events = 0;
    do {
        *weight += rows[i].weight;
        *events += rows[i].weight * rows[i].y;
    } while (++i < count && rows[i].score == rows[first].score);
    return i;
}

/* A tie is a straight stretch of the curve, which counts each tied pair as half right. */
static void trace_roc(vfl_outcome_metrics *out, const vfl_ranked *rows, size_t count)
{
    double events = 0, others = 0;

    for (size_t i = 0; i < count; i++) {
        events += rows[i].weight * rows[i].y;
        others += rows[i].weight * (1 - rows[i].y);
    }
    if (events == 0 || others == 0)
        return;

    double hits = 0, alarms = 0, area = 0, ks = 0, drawn = 0;
    out->roc[out->roc_count++] = (vfl_point){0, 0};
    for (size_t i = 0; i < count;) {
        double weight, tied_events;
        i = sum_tie(&weight, &tied_events, rows, count, i);
        area += (weight - tied_events) / others * (hits + tied_events / 2);
        hits += tied_events;
        alarms += weight - tied_events;

        const vfl_point point = {alarms / others, hits / events};
        if (fabs(point.y - point.x) > ks)
            ks = fabs(point.y - point.x);
        const bool far = point.x + point.y - drawn >= 2.0 / VFL_ROC_STEPS;
        if (i == count || (far && out->roc_count <= VFL_ROC_STEPS)) {
            out->roc[out->roc_count++] = point;
            drawn = point.x + point.y;
        }
    }
    out->auc = area / events;
    out->gini = 2 * out->auc - 1;
    out->ks = ks;
}

/* Bin b is the rows from edges[b] to edges[b + 1]. A tie goes where its middle falls. */
static void cut_bins(size_t edges[VFL_BINS + 1], const vfl_ranked *rows, size_t count)
{
    double total = 0, above = 0;
    size_t bin = 0;

    for (size_t i = 0; i < count; i++)
        total += rows[i].weight;
    edges[0] = 0;
    for (size_t i = 0; i < count;) {
        double weight, events;
        const size_t end = sum_tie(&weight, &events, rows, count, i);
        while (bin + 1 < VFL_BINS && (above + weight / 2) * VFL_BINS >= (double)(bin + 1) * total)
            edges[++bin] = i;
        above += weight;
        i = end;
    }
    while (bin < VFL_BINS)
        edges[++bin] = count;
}

static sums sum_rows(vfl_distribution kind, const vfl_ranked *rows, size_t count)
{
    const vfl_family *family = vfl_family_of(kind.kind);
    sums sum = {0};

    for (const vfl_ranked *row = rows; row < rows + count; row++) {
        const double mean = family->mean(row->score);
        /* A binomial row may be a share of trials, or a histogram's cell. Its trials are judged. */
        const bool trials = kind.kind == VFL_BINOMIAL;
        const double excess =
            vfl_loss(kind, row->score, row->y) - (trials ? 0 : vfl_least_loss(kind, row->y));
        sum.weight += row->weight;
        sum.y += row->weight * row->y;
        sum.prediction += row->weight * mean;
        sum.squared_error += row->weight * ((row->y - mean) * (row->y - mean) +
                                            (trials ? row->y * (1 - row->y) : 0));
        sum.deviance += row->weight * 2 * excess;
    }
    return sum;
}

/* The number with the fewest binary digits near the middle of a gap. Between coarse scores, the
 * middle is where the true ones divide. */
static double roundest_between(double low, double high)
{
    const double middle = (low + high) / 2, reach = (high - low) / 32;

    for (int digits = 0; digits < 48; digits++) {
        const double rounded = ldexp(rint(ldexp(middle, digits)), -digits);
        if (fabs(rounded - middle) <= reach)
            return rounded;
    }
    return middle;
}

/* Fill in the bins, and give the sums over all of them. */
static sums fill_bins(vfl_outcome_metrics *out, vfl_distribution family, const vfl_ranked *rows,
                      size_t count)
{
    size_t edges[VFL_BINS + 1];
    sums in[VFL_BINS], all = {0};

    cut_bins(edges, rows, count);
#pragma omp parallel for schedule(dynamic) if (count > PARALLEL_ROWS)
    for (size_t b = 0; b < VFL_BINS; b++)
        in[b] = sum_rows(family, rows + edges[b], edges[b + 1] - edges[b]);

    for (const sums *bin = in; bin < in + VFL_BINS; bin++) {
        if (bin->weight == 0)
            continue;
        all.weight += bin->weight;
        all.y += bin->y;
        all.squared_error += bin->squared_error;
        all.deviance += bin->deviance;
        const size_t end = edges[bin - in + 1];
        out->bins[out->bin_count++] =
            (vfl_bin){.share = bin->weight,
                      .predicted = bin->prediction / bin->weight,
                      .observed = bin->y / bin->weight,
                      .lift = all.y / all.weight,
                      .lowest = end < count ? roundest_between(rows[end].score, rows[end - 1].score)
                                            : -INFINITY};
    }
    for (vfl_bin *bin = out->bins; bin < out->bins + out->bin_count; bin++) {
        bin->share /= all.weight;
        bin->lift = family.kind == VFL_GAUSSIAN ? NAN : ratio(bin->lift, all.y / all.weight);
    }
    return all;
}

/* Of the curve of the amounts' share against the weight's, from the highest scores down: twice its
 * area above the diagonal. */
static double gini_of_amounts(const vfl_ranked *rows, size_t count)
{
    double weight = 0, amount = 0, area = 0;

    for (size_t i = 0; i < count;) {
        double tied_weight, tied_amount;
        i = sum_tie(&tied_weight, &tied_amount, rows, count, i);
        area += tied_weight * (amount + tied_amount / 2);
        weight += tied_weight;
        amount += tied_amount;
    }
    return 2 * ratio(area, weight * amount) - 1;
}

/* A long exposure is not a high risk, so rows are ranked and binned by their rates. */
static vfl_status rank_by_rate(vfl_outcome_metrics *out, vfl_ranked *rows, const vfl_labels *labels,
                               const vfl_target *target, const double *scores, vfl_error *err)
{
    size_t count = 0;

    for (size_t i = 0; i < target->rows; i++)
        if (weight_of(target, i) > 0) {
            const double exposure = exp(target->offset[i]);
            /* Rounded, so that equal rates stay equal. */
            rows[count++] = (vfl_ranked){rint((scores[i] - target->offset[i]) * 0x1p32) * 0x1p-32,
                                         target->y[i] / exposure, weight_of(target, i) * exposure};
        }
    VFL_TRY(vfl_rank(rows, count, err));
    out->bin_count = 0;
    fill_bins(out, vfl_labels_distribution(labels), rows, count);
    return VFL_OK;
}

/* `rows` is room for every row of the target. */
static vfl_status measure_outcome(vfl_outcome_metrics *out, vfl_ranked *rows,
                                  const vfl_labels *labels, const vfl_target *target,
                                  const double *scores, size_t outcome, vfl_error *err)
{
    size_t count = 0;

    for (size_t i = 0; i < target->rows; i++)
        if (weight_of(target, i) > 0)
            rows[count++] = (vfl_ranked){scores[outcome * target->rows + i],
                                         vfl_labels_response(labels, outcome, target->y[i]),
                                         weight_of(target, i)};
    VFL_TRY(vfl_rank(rows, count, err));

    *out = undefined;
    const sums all = fill_bins(out, vfl_labels_distribution(labels), rows, count);
    if (labels->family == VFL_BINOMIAL) {
        out->log_loss = ratio(all.deviance / 2, all.weight);
        out->brier = ratio(all.squared_error, all.weight);
        trace_roc(out, rows, count);
    } else if (count > 0) {
        out->rmse = sqrt(all.squared_error / all.weight);
        out->r2 = 1 - ratio(all.squared_error, total_squares(target));
        out->deviance = all.deviance;
    }
    if (!vfl_family_of(labels->family)->log_link)
        return VFL_OK;
    if (target->offset != NULL)
        VFL_TRY(rank_by_rate(out, rows, labels, target, scores, err));
    out->gini = gini_of_amounts(rows, count);
    return VFL_OK;
}

static vfl_outcome_metrics mean_over_classes(const vfl_outcome_metrics *by_class, size_t classes)
{
    vfl_outcome_metrics mean = undefined;
    double auc = 0, ks = 0, ranked = 0;

    mean.log_loss = mean.brier = 0;
    for (const vfl_outcome_metrics *one = by_class; one < by_class + classes; one++) {
        mean.log_loss += one->log_loss / (double)classes;
        mean.brier += one->brier / (double)classes;
        if (isnan(one->auc))
            continue;
        auc += one->auc;
        ks += one->ks;
        ranked++;
    }
    mean.auc = ratio(auc, ranked);
    mean.gini = 2 * mean.auc - 1;
    mean.ks = ratio(ks, ranked);
    return mean;
}

size_t vfl_predicted_class(const vfl_labels *labels, const double *scores, size_t rows, size_t row)
{
    const size_t outcomes = vfl_labels_outcomes(labels);
    size_t best = 0;

    if (outcomes == 1)
        return scores[row] > 0;
    for (size_t k = 1; k < outcomes; k++)
        if (scores[k * rows + row] > scores[best * rows + row])
            best = k;
    return best;
}

static void classify(vfl_metrics *out, const vfl_labels *labels, const vfl_target *target,
                     const double *scores)
{
    double right = 0, total = 0;

    for (size_t i = 0; i < target->rows; i++) {
        const double weight = weight_of(target, i);
        if (weight == 0)
            continue;
        const size_t truth = (size_t)target->y[i];
        const size_t predicted = vfl_predicted_class(labels, scores, target->rows, i);
        const double share = target->y[i] - (double)truth; /* of trials that were events */
        out->confusion[truth * labels->classes.count + predicted] += weight * (1 - share);
        if (share > 0)
            out->confusion[labels->classes.count + predicted] += weight * share;
        right += weight * (truth == predicted ? 1 - share : share);
        total += weight;
    }
    out->accuracy = ratio(right, total);
}

static vfl_metrics start_metrics(const vfl_target *target)
{
    vfl_metrics metrics = {
        .overall = undefined, .accuracy = NAN, .gain_squares = NAN, .advantage_squares = NAN};

    for (size_t i = 0; i < target->rows; i++)
        metrics.rows += isnan(target->y[i]) ? 0 : 1;
    return metrics;
}

vfl_status vfl_metrics_of_scores(vfl_metrics *out, vfl_arena *arena, const vfl_labels *labels,
                                 const vfl_target *target, const double *scores, vfl_error *err)
{
    const size_t outcomes = vfl_labels_outcomes(labels), classes = labels->classes.count;

    *out = start_metrics(target);
    if (outcomes > 1)
        out->by_class = VFL_NEW(arena, vfl_outcome_metrics, outcomes);
    if (labels->family == VFL_BINOMIAL)
        out->confusion = vfl_arena_alloc(arena, classes * classes, sizeof(double));
    VFL_TRY(vfl_arena_check(arena, err));

    vfl_ranked *rows = calloc(target->rows + 1, sizeof *rows);
    vfl_outcome_metrics *each = outcomes > 1 ? out->by_class : &out->overall;
    vfl_status status = rows != NULL ? VFL_OK : vfl_no_memory(err);
    for (size_t k = 0; k < outcomes && status == VFL_OK; k++)
        status = measure_outcome(&each[k], rows, labels, target, scores, k, err);
    free(rows);
    VFL_TRY(status);

    if (outcomes > 1)
        out->overall = mean_over_classes(out->by_class, outcomes);
    if (labels->family == VFL_BINOMIAL)
        classify(out, labels, target, scores);
    return VFL_OK;
}

vfl_metrics vfl_metrics_unknown(const vfl_target *target)
{
    return start_metrics(target);
}

void vfl_metrics_set_classes(vfl_metrics *metrics, vfl_outcome_metrics *by_class, size_t classes)
{
    metrics->by_class = by_class;
    metrics->overall = mean_over_classes(by_class, classes);
}

void vfl_metrics_set_losses(vfl_metrics *metrics, const vfl_labels *labels,
                            const vfl_target *target, const double *losses, double squared_error)
{
    const size_t outcomes = vfl_labels_outcomes(labels);
    double deviance = 0, weight = 0;

    for (size_t k = 0; k < outcomes && labels->family == VFL_BINOMIAL; k++)
        (outcomes > 1 ? &metrics->by_class[k] : &metrics->overall)->log_loss = losses[k];
    if (outcomes > 1)
        metrics->overall = mean_over_classes(metrics->by_class, outcomes);
    if (labels->family == VFL_BINOMIAL)
        return;
    for (size_t i = 0; i < target->rows; i++) {
        weight += weight_of(target, i);
        deviance += weight_of(target, i) * 2 *
                    (*losses - vfl_least_loss(vfl_labels_distribution(labels), target->y[i]));
    }
    squared_error = labels->family == VFL_GAUSSIAN ? 2 * *losses : squared_error;
    metrics->overall.deviance = deviance;
    metrics->overall.rmse = sqrt(squared_error);
    metrics->overall.r2 = 1 - ratio(weight * squared_error, total_squares(target));
}
