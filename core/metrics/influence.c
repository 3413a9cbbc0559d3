#include "core/metrics/influence.h"

#include "core/base/student.h"
#include "core/metrics/rank.h"

#include <math.h>
#include <stdlib.h>

/* Some rows' weight as events, and as other rows. */
typedef struct {
    double events, others;
} split;

/* One class against the rest. The `y` of each ranked row is its number in the target. */
typedef struct {
    const vfl_labels *labels;
    const vfl_target *target;
    size_t outcome;
    vfl_ranked *rows;
    size_t count;
} ranking;

static split split_of(const ranking *r, size_t first, size_t end)
{
    split sum = {0};

    for (const vfl_ranked *row = r->rows + first; row < r->rows + end; row++) {
        const double y = vfl_labels_response(r->labels, r->outcome, r->target->y[(size_t)row->y]);
        sum.events += row->weight * y;
        sum.others += row->weight * (1 - y);
    }
    return sum;
}

/* An event's placement is the share of the others below it, and another row's is the share of the
 * events above it. Ties count as half. The mean of either kind is the AUC. This gives false if
 * there is no AUC. */
static bool add_outcome(double *influences, const ranking *r)
{
    const split all = split_of(r, 0, r->count);
    split above = {0};
    double auc = 0;

    if (all.events == 0 || all.others == 0)
        return false;
    for (size_t first = 0, end = 0; first < r->count; first = end) {
        do
            end++;
        while (end < r->count && r->rows[end].score == r->rows[first].score);
        const split tie = split_of(r, first, end);
        const double of_event = 1 - (above.others + tie.others / 2) / all.others;
        const double of_other = (above.events + tie.events / 2) / all.events;
        for (size_t i = first; i < end; i++) {
            const split own = split_of(r, i, i + 1);
            influences[(size_t)r->rows[i].y] +=
                own.events / all.events * of_event + own.others / all.others * of_other;
        }
        auc += tie.events / all.events * of_event;
        above.events += tie.events;
        above.others += tie.others;
    }
    for (size_t i = 0; i < r->count; i++) {
        const split own = split_of(r, i, i + 1);
        influences[(size_t)r->rows[i].y] -=
            auc * (own.events / all.events + own.others / all.others);
    }
    return true;
}

vfl_status vfl_add_auc_influences(double *influences, double factor, const vfl_labels *labels,
                                  const vfl_target *target, const double *scores, vfl_error *err)
{
    ranking r = {
        .labels = labels, .target = target, .rows = calloc(target->rows + 1, sizeof *r.rows)};
    double *sums = calloc(target->rows + 1, sizeof *sums);
    vfl_status status = r.rows != NULL && sums != NULL ? VFL_OK : vfl_no_memory(err);
    size_t ranked = 0;

    for (; r.outcome < vfl_labels_outcomes(labels) && status == VFL_OK; r.outcome++) {
        r.count = 0;
        for (size_t i = 0; i < target->rows; i++)
            if (!isnan(target->y[i]))
                r.rows[r.count++] = (vfl_ranked){scores[r.outcome * target->rows + i], (double)i,
                                                 target->weight != NULL ? target->weight[i] : 1};
        status = vfl_rank(r.rows, r.count, err);
        ranked += status == VFL_OK && add_outcome(sums, &r);
    }
    for (size_t i = 0; i < target->rows && ranked > 0; i++)
        influences[i] += factor * sums[i] / (double)ranked;
    free(r.rows);
    free(sums);
    return status;
}

double vfl_squares_by_person(const double *influences, const uint32_t *group, size_t rows)
{
    double person = 0, squares = 0;

    for (size_t i = 0; i < rows; i++) {
        person += influences[i];
        if (group != NULL && i + 1 < rows && group[i + 1] == group[i])
            continue;
        squares += person * person;
        person = 0;
    }
    return squares;
}

double vfl_interval_reach(double squares, size_t count)
{
    const double freedom = (double)count - 1;

    return count < 3 ? NAN : vfl_student_95(freedom) * sqrt(squares * (double)count / freedom);
}
