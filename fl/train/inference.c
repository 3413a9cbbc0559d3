/* A data party's standard errors, from its diagonal block of the inverse Hessian. The arbiter also
 * sends that block of the projection on the Hessian's null space, which shows the columns whose
 * coefficients the data cannot tell apart. covariance.c is the arbiter's side. */
#include "core/solver/vector.h"
#include "fl/train/trainer.h"

#include <stdio.h>

#define NAMED_COLUMNS 12

/* A combination with more than this part of its squared length in the null space has no error. */
#define NULL_PART 1e-6

void vfl_warn_of_columns(const vfl_trainer *trainer, const bool *marked, const char *before,
                         const char *after)
{
    char names[1024] = "";
    size_t used = 0;
    size_t count = 0;

    for (size_t j = 0; j < trainer->columns; j++)
        if (marked[j] && count++ < NAMED_COLUMNS)
            used +=
                (size_t)snprintf(names + used, sizeof names - used, "%s%.72s",
                                 count > 1 ? ", " : "", vfl_data_column_name(&trainer->data, j));
    if (count > NAMED_COLUMNS)
        snprintf(names + used, sizeof names - used, " and %zu more", count - NAMED_COLUMNS);
    if (count > 0)
        vfl_warn(trainer->party->notes, "%s %s%s", before, names, after);
}

/* The pooled intercept on the raw scale is centring . w, summed over the parties. The guest's
 * message starts with what turns the inverse of the working Hessian into a covariance. */
static vfl_status send_centring(vfl_trainer *trainer, double *message, size_t lane,
                                double mean_loss, vfl_error *err)
{
    const vfl_feature *features = NULL;
    const size_t count = vfl_encoder_features(trainer->data.encoder, &features);
    double *centring = trainer->sums;

    for (size_t j = 0; j < count; j++)
        centring[trainer->guest + j] = -features[j].mean / features[j].scale;
    if (trainer->guest) {
        centring[0] = 1;
        message[0] = trainer->party->job->model.family == VFL_GAUSSIAN
                         ? 2 * fmax(mean_loss, 0)
                         : 1 / (trainer->weight_total * trainer->problem.terms.scale);
    }
    vfl_basis_hide(&trainer->bases[lane], message + 1, centring);
    return vfl_net_send(trainer->party->net, VFL_ARBITER, "hidden-centring", message,
                        1 + trainer->columns, sizeof *message, err);
}

static vfl_status find_errors(vfl_trainer *trainer, vfl_arena *arena, double *out, size_t lane,
                              double mean_loss, vfl_error *err)
{
    vfl_party *party = trainer->party;
    const vfl_basis *basis = &trainer->bases[lane];
    const size_t size = trainer->columns;
    double *message = VFL_NEW(arena, double, 1 + size);
    double *covariance = VFL_NEW(arena, double, (2 * size * size));
    bool *entangled = VFL_NEW(arena, bool, size);
    double intercept[2]; /* its variance, and its part in the null space */

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(send_centring(trainer, message, lane, mean_loss, err));
    VFL_TRY(
        vfl_receive_numbers(party, VFL_ARBITER, "covariance", covariance, 2 * size * size, err));
    for (size_t j = trainer->guest; j < size; j++) {
        const double *axis = basis->map + j * size;
        entangled[j] = vfl_quadratic(covariance + size * size, axis, size) >
                       NULL_PART * vfl_dot(axis, axis, size);
        out[j] =
            entangled[j] || basis->collinear[j] ? NAN : sqrt(vfl_quadratic(covariance, axis, size));
    }
    if (trainer->guest) {
        VFL_TRY(vfl_receive_numbers(party, VFL_ARBITER, "covariance", intercept, 2, err));
        out[0] = intercept[1] > NULL_PART ? NAN : sqrt(intercept[0]);
    }
    vfl_warn_of_columns(trainer, entangled, "no standard error exists for",
                        ": collinear with another party's columns, or separating the labels");
    return VFL_OK;
}

vfl_status vfl_standard_errors(vfl_trainer *trainer, double *out, size_t lane, double mean_loss,
                               vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = find_errors(trainer, &arena, out, lane, mean_loss, err);

    vfl_arena_free(&arena);
    return status;
}
