/* The working scale (problem.h). A gaussian label becomes (y - centre) / scale, which divides the
 * coefficients by the scale and the loss by its square. A Poisson label becomes y / scale, which
 * moves the intercept by the scale's logarithm. */
#include "core/solver/vector.h"
#include "fl/train/trainer.h"

#define MIN_VARIANCE 0x1p-16 /* keeps whitened columns within the range of an exponent */

static vfl_family_kind family(const vfl_trainer *trainer)
{
    return trainer->party->job->model.family;
}

static double nearest_power_of_two(double value)
{
    return value > 0 ? exp2(round(log2(value))) : 1;
}

double vfl_response(const vfl_trainer *trainer, size_t outcome, size_t row)
{
    const vfl_data *data = &trainer->data;

    return (vfl_labels_response(&data->labels, outcome, data->training.target.y[row]) -
            trainer->centre) /
           trainer->problem.terms.scale;
}

const uint64_t *vfl_row_weights(const vfl_trainer *trainer, size_t outcome)
{
    if (trainer->weights == NULL || !trainer->party->job->model.balanced)
        return trainer->weights;
    return trainer->weights + outcome * trainer->problem.terms.rows;
}

static vfl_status quantise_weights(vfl_trainer *trainer, vfl_error *err)
{
    const vfl_target *target = &trainer->data.training.target;
    const bool balanced = trainer->party->job->model.balanced;
    const size_t sets = balanced ? trainer->problem.terms.outcomes : 1;
    double *weights = VFL_NEW(&trainer->party->arena, double, target->rows);

    trainer->weights = VFL_NEW(&trainer->party->arena, uint64_t, (sets * target->rows));
    VFL_TRY(vfl_arena_check(&trainer->party->arena, err));
    for (size_t set = 0; set < sets; set++) {
        vfl_plan_weights(weights, target, &trainer->data.labels, set, balanced);
        trainer->weight_total = vfl_norm_1(weights, target->rows);
        for (size_t i = 0; i < target->rows; i++)
            trainer->weights[set * target->rows + i] = (uint64_t)vfl_to_fixed(
                weights[i] / trainer->weight_total * (double)target->rows, VFL_WEIGHT_BITS);
    }
    return VFL_OK;
}

vfl_status vfl_scale_labels(vfl_trainer *trainer, vfl_error *err)
{
    const vfl_target *target = &trainer->data.training.target;
    vfl_terms *terms = &trainer->problem.terms;
    double mean = 0;
    double square = 0;

    terms->weighted = target->weight != NULL || trainer->party->job->model.balanced;
    trainer->weight_total = (double)target->rows;
    if (terms->weighted)
        VFL_TRY(quantise_weights(trainer, err));

    for (size_t i = 0; i < target->rows; i++)
        mean += target->y[i] / (double)target->rows;
    for (size_t i = 0; i < target->rows; i++)
        square += (target->y[i] - mean) * (target->y[i] - mean) / (double)target->rows;
    if (!isfinite(square))
        return vfl_fail(err, VFL_EINPUT, "the labels are too large: their variance overflows");
    terms->scale = 1;
    if (family(trainer) == VFL_GAUSSIAN) {
        trainer->centre = mean;
        terms->scale = nearest_power_of_two(sqrt(square));
    } else if (family(trainer) == VFL_POISSON) {
        terms->scale = nearest_power_of_two(mean);
    }
    return VFL_OK;
}

/* Weighted sums over a lane's rows. */
typedef struct {
    double weight, y, y_squared, y_offset, exposure;
} sums;

static sums sum_lane(const vfl_trainer *trainer, vfl_lane lane)
{
    const vfl_target *target = &trainer->data.training.target;
    const uint64_t *weights = vfl_row_weights(trainer, lane.outcome);
    sums sum = {0};

    for (size_t i = 0; i < target->rows; i++) {
        if (vfl_span_holds(lane.held_out, i))
            continue;
        const double weight = weights != NULL ? (double)weights[i] / (1 << VFL_WEIGHT_BITS) : 1;
        const double y = vfl_response(trainer, lane.outcome, i);
        sum.weight += weight;
        sum.y += weight * y;
        sum.y_squared += weight * y * y;
        sum.y_offset += target->offset != NULL ? weight * y * target->offset[i] : 0;
        sum.exposure += target->offset != NULL ? weight * exp(target->offset[i]) : weight;
    }
    return sum;
}

vfl_status vfl_describe_lanes(vfl_trainer *trainer, vfl_error *err)
{
    const vfl_problem *problem = &trainer->problem;

    trainer->lane_labels = VFL_NEW(&trainer->party->arena, vfl_lane_labels, problem->lanes);
    VFL_TRY(vfl_arena_check(&trainer->party->arena, err));
    for (size_t lane = 0; lane < problem->lanes; lane++) {
        const sums sum = sum_lane(trainer, vfl_problem_lane(problem, lane));
        vfl_lane_labels *labels = &trainer->lane_labels[lane];
        double variance = 1;

        if (sum.weight == 0)
            return vfl_fail(err, VFL_EINPUT, "all the weight lies in one of the validation.folds");
        labels->mean = sum.y / sum.weight;
        if (family(trainer) == VFL_GAUSSIAN) {
            labels->intercept = labels->mean;
            labels->constant = sum.y_squared / sum.weight / 2;
        } else if (family(trainer) == VFL_POISSON) {
            labels->intercept = log(fmax(sum.y, 0.5) / sum.exposure);
            labels->constant = -sum.y_offset / sum.weight;
        } else {
            const double least = 0.5 / (double)problem->terms.rows; /* a fold may lack a class */
            const double mean = fmin(fmax(labels->mean, least), 1 - least);
            const bool taylor = problem->sharing == VFL_BY_SUM;
            labels->intercept = taylor ? 4 * (mean - 0.5) : log(mean / (1 - mean));
            labels->constant = M_LN2;
            variance = taylor ? 0.25 : fmax(nearest_power_of_two(mean * (1 - mean)), MIN_VARIANCE);
        }
        trainer->lane_terms[lane] = (vfl_lane_terms){sum.weight, variance};
    }
    return VFL_OK;
}

double vfl_true_loss(const vfl_trainer *trainer, size_t lane, double working_loss)
{
    const double scale = trainer->problem.terms.scale;

    if (family(trainer) == VFL_POISSON)
        return scale * (working_loss - log(scale) * trainer->lane_labels[lane].mean);
    return scale * scale * working_loss;
}

/* A true coefficient is slope * working, and the intercept adds `shift`. */
static double slope(const vfl_trainer *trainer)
{
    return family(trainer) == VFL_GAUSSIAN ? trainer->problem.terms.scale : 1;
}

static double shift(const vfl_trainer *trainer)
{
    return family(trainer) == VFL_POISSON ? log(trainer->problem.terms.scale) : trainer->centre;
}

void vfl_true_coefficients(const vfl_trainer *trainer, double *out, const double *w)
{
    vfl_scale(out, slope(trainer), w, trainer->columns);
    if (trainer->guest)
        out[0] += shift(trainer);
}

void vfl_working_coefficients(const vfl_trainer *trainer, double *w)
{
    if (trainer->guest)
        w[0] -= shift(trainer);
    vfl_scale(w, 1 / slope(trainer), w, trainer->columns);
}
